"""Runs, at the near end: each is a channel to the engine and a forwarder to the far end."""

from __future__ import annotations

import contextlib
import os
import socket
import stat
import tty
from collections.abc import Iterable
from typing import IO

import frames
from forwarding import SOCKET, STDERR, STDIN, STDOUT, Forwarder, Forwarders
from near_files import Files
from session import Answer, Message, SessionLost, write_all


class Runs:
    def __init__(self, forwarders: Forwarders, files: Files) -> None:
        self._forwarders = forwarders
        self._session = forwarders.session
        self._files = files
        self._channels: dict[int, socket.socket] = {}  # by tag, of runs that have not ended
        self._jobs: dict[int, IO[bytes]] = {}
        self._session.services["exit"] = self._report_exit

    def spawn(self, channel: socket.socket, tag: int, timeout_ms: int, job_fd: int, fds: list[int]) -> None:
        with contextlib.ExitStack() as run, contextlib.ExitStack() as streams:
            for fd in fds:
                streams.callback(os.close, fd)
            job_file = self._jobs[tag] = run.enter_context(open(job_fd, "r+b", buffering=0))
            run.callback(self._jobs.pop, tag, None)
            job_file.seek(0)
            job = job_file.read()
            header = frames.JOB_HEADER.unpack(job)

            merged = os.path.sameopenfile(fds[0], fds[1])
            sinks = {STDOUT: fds[0]} if merged else {STDOUT: fds[0], STDERR: fds[1]}
            sources = {STDIN: fds[2]} if header["has_stdin"] else {}
            if header["has_driver_socket"]:
                sinks[SOCKET] = fds[-1]
                if stat.S_ISSOCK(os.fstat(fds[-1]).st_mode):  # a script's driver has only a pipe
                    sources[SOCKET] = fds[-1]
            window = None
            if header["on_terminal"]:
                # The far end's terminal does the echoing and the editing.
                tty.setraw(fds[0])
                window = os.get_terminal_size(fds[0])[::-1]

            request = {"tag": tag, "merged": merged, "takes_cells": SOCKET in sources, "window": window}
            if not (pid := self._begin(channel, "prepare", request, [job])):
                return
            forwarder = Forwarder(self._forwarders, str(tag), sources, sinks)
            streams.close()
            del job
            # Only now may the code start. So had the session broken earlier, none of it would have run.
            self._session.send("go", tag=tag, timeout_ms=timeout_ms)
            forwarder.start()
            self._forward_actions(channel, tag, pid)

    def watch(self, channel: socket.socket, tag: int, timeout_ms: int, pid: int) -> None:
        if self._begin(channel, "watch", {"tag": tag, "pid": pid}):
            self._session.send("go", tag=tag, timeout_ms=timeout_ms)
            self._forward_actions(channel, tag, pid)

    def abandon(self) -> None:
        for channel in list(self._channels.values()):
            with contextlib.suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)

    def _begin(self, channel: socket.socket, step: str, arguments: Message, job: Iterable[bytes] = ()) -> int:
        """Returns the process's id, or 0 if it was refused."""
        tag = arguments["tag"]
        try:
            self._files.push()
            pid = self._session.call(step, arguments, job)[0]["pid"]
        except OSError as error:
            frames.send(channel, frames.run_status(frames.RUN_REFUSED, error=frames.error_of(error)))
            return 0
        self._files.expect_changes()
        self._channels[tag] = channel
        if self._session.broken:
            del self._channels[tag]
            raise SessionLost
        frames.send(channel, frames.run_status(frames.RUN_STARTED, pid=pid))
        return int(pid)

    def _forward_actions(self, channel: socket.socket, tag: int, pid: int) -> None:
        try:
            while True:
                frame = frames.receive(channel)
                # A channel that is closed kills its run.
                fields = frames.RUN_ACTION.unpack(
                    frame or frames.RUN_ACTION.pack(kind=frames.RUN_ACTION_KILL)
                )
                action, signal = fields["kind"], fields["signal"]
                window = [fields["window.rows"], fields["window.columns"]]
                if frame or tag in self._channels:
                    self._session.send(
                        "action", tag=tag, pid=pid, action=action, signal=signal, window=window
                    )
                if not frame or action == frames.RUN_ACTION_RELEASE:
                    return
        finally:
            self._channels.pop(tag, None)

    def _report_exit(self, ending: Message, report: IO[bytes]) -> Answer:
        if forwarder := self._forwarders.open.get(ending["forwarder"]):
            forwarder.await_written()
        if channel := self._channels.pop(ending["tag"], None):
            with contextlib.suppress(KeyError, ValueError):  # the engine has let go
                job_file = self._jobs[ending["tag"]]
                job_file.truncate(job_file.seek(0))
                write_all(job_file.fileno(), report.read(frames.REPORT_MAX_BYTES))
            frames.send(channel, frames.run_status(frames.RUN_EXITED, **ending["status"]))
        return {}, ()
