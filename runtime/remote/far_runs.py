"""Runs, at the far end.

Each starts in two steps: "prepare" forks a child that waits at a gate, and "go" opens the gate. So if the
session is lost during the first, no code has run.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import resource
import signal
import socket
import struct
import termios
import threading
from typing import IO

import frames
from far_jobs import CODE, Job, Jobs
from far_processes import Clock, list_processes, read_usage, set_tag, signal_bearers, signal_each
from forwarding import SOCKET, STDERR, STDIN, STDOUT, Forwarder, Forwarders
from mirror import remove
from session import Answer, Message, start_thread

START_ALLOWANCE_MS = 20
# As in src/base/layout.h.
DRIVER_FILES = {".report", ".report.cjs", "program", "package.json", "__pycache__"}
FILES_LEFT_LINE = b'{"type":"files_left"}\n'


def resize(terminal_fd: int, window: list[int]) -> None:
    fcntl.ioctl(terminal_fd, termios.TIOCSWINSZ, struct.pack("HH4x", *window))


class JobStreams:
    """A job's descriptors, and our ends of them."""

    def __init__(self, job: Job, merged: bool, takes_cells: bool) -> None:
        self.sources: dict[int, int] = {}
        self.sinks: dict[int, int] = {}
        if job.on_terminal:
            self.sources[STDOUT], terminal = os.openpty()
            self.sinks[STDIN] = self.sources[STDOUT]
            self.theirs = [terminal] * 3
            return
        self.sources[STDOUT], stdout = os.pipe()
        stderr = stdout
        if not merged:
            self.sources[STDERR], stderr = os.pipe()
        if job.has_stdin:
            stdin, self.sinks[STDIN] = os.pipe()
        else:
            stdin = os.open(os.devnull, os.O_RDONLY)
        self.theirs = [stdin, stdout, stderr]
        if job.has_socket:
            ours, theirs = (end.detach() for end in socket.socketpair())
            self.sources[SOCKET] = ours
            if takes_cells:
                self.sinks[SOCKET] = ours
            self.theirs.append(theirs)

    def close(self) -> None:
        for fd in {*self.sources.values(), *self.sinks.values(), *self.theirs}:
            os.close(fd)


class Run:
    def __init__(self, tag: int, pid: int, forwarder: str) -> None:
        self.tag = tag
        self.pid = pid
        self.forwarder = forwarder
        self.gate_fd = self.terminal_fd = -1
        self.timed_out = False
        self.begun = threading.Event()
        self.over = threading.Event()

    def kill(self) -> None:
        # An interpreter bears the tag of its latest call, which may not be this run's.
        signal_each([self.pid], signal.SIGKILL)
        signal_bearers(self.tag, signal.SIGKILL)

    def enforce_deadline(self, clock: Clock, timeout_ms: int) -> None:
        deadline = clock.now() + (timeout_ms + START_ALLOWANCE_MS) / 1000
        while not self.over.wait(max(deadline - clock.now(), START_ALLOWANCE_MS / 1000)):
            if clock.now() >= deadline:
                self.timed_out = True
                self.kill()
                return


class Runs:
    def __init__(self, forwarders: Forwarders, jobs: Jobs) -> None:
        self._forwarders = forwarders
        self._jobs = jobs
        self._clock = Clock()
        self._lock = threading.Lock()  # no child is reaped between its birth and its entry here
        self._runs: dict[int, Run] = {}  # by tag
        self._interpreter_forwarders: dict[int, str] = {}  # by each interpreter's Unix session id
        forwarders.session.handlers.update(go=self._go, action=self._apply_action)
        forwarders.session.services.update(
            prepare=self._prepare, watch=self._watch, sweep=self._sweep, list_processes=list_processes
        )
        forwarders.session.services.update(usage=read_usage, freeze=self._clock.freeze, thaw=self._clock.thaw)

    def reap(self) -> None:
        while True:
            signal.sigwait({signal.SIGCHLD})
            with self._lock, contextlib.suppress(ChildProcessError):
                while (ended := os.wait4(-1, os.WNOHANG))[0]:
                    for run in list(self._runs.values()):
                        if run.pid == ended[0] and not run.over.is_set():
                            run.over.set()
                            start_thread(self._finish, run, *ended[1:])

    def _prepare(self, request: Message, data: IO[bytes]) -> Answer:
        tag = request["tag"]
        job = self._jobs.unpack(data.read())
        with (
            contextlib.closing(JobStreams(job, request["merged"], request["takes_cells"])) as streams,
            self._lock,
        ):
            gate, opener = os.pipe()
            if (pid := os.fork()) == 0:
                self._jobs.exec_job(job, streams.theirs, gate)
            os.close(gate)
            set_tag(pid, tag)
            run = self._runs[tag] = Run(tag, pid, str(tag))
            run.gate_fd = opener
            if job.on_terminal:
                run.terminal_fd = os.dup(streams.sinks[STDIN])
                resize(run.terminal_fd, request["window"])
            if request["takes_cells"]:
                self._interpreter_forwarders[pid] = run.forwarder
            Forwarder(self._forwarders, run.forwarder, streams.sources, streams.sinks)
        return {"pid": pid}, ()

    def _watch(self, request: Message, blob: IO[bytes]) -> Answer:
        tag, pid = request["tag"], request["pid"]
        with self._lock:
            try:
                forwarder = self._interpreter_forwarders.get(os.getsid(pid), "")
                set_tag(pid, tag)
            except OSError:
                raise OSError(errno.ESRCH, f"process {pid} has gone") from None
            self._runs[tag] = Run(tag, pid, forwarder)
        return {"pid": pid}, ()

    def _sweep(self, request: Message, blob: IO[bytes]) -> Answer:
        signal_bearers(request["tag"], signal.SIGKILL)
        return {}, ()

    def _go(self, message: Message, payload: bytes) -> None:
        run = self._runs[message["tag"]]
        if run.gate_fd >= 0:
            self._forwarders.open[run.forwarder].start()
            with contextlib.suppress(OSError):
                os.write(run.gate_fd, b"!")
            os.close(run.gate_fd)
        if message["timeout_ms"]:
            start_thread(run.enforce_deadline, self._clock, message["timeout_ms"])
        run.begun.set()

    def _apply_action(self, message: Message, payload: bytes) -> None:
        run = self._runs.get(message["tag"])
        action, number = message["action"], message["signal"]
        if not run or run.over.is_set():
            # The end of a shell's input may overtake the action that is to kill its jobs.
            if action == frames.RUN_ACTION_SIGNAL_GROUP:
                signal_each([-message["pid"]], number)
            return
        with contextlib.suppress(OSError):
            if action == frames.RUN_ACTION_SIGNAL:
                os.kill(run.pid, number)
            elif action == frames.RUN_ACTION_SIGNAL_GROUP:
                os.kill(-run.pid if os.getpgid(run.pid) == run.pid else run.pid, number)
            elif action == frames.RUN_ACTION_SIGNAL_CHILDREN:
                signal_bearers(run.tag, number, spared=run.pid)
            elif action == frames.RUN_ACTION_RESIZE:
                if run.terminal_fd >= 0:
                    resize(run.terminal_fd, message["window"])
            elif action == frames.RUN_ACTION_RELEASE:
                self._runs.pop(run.tag).over.set()
            else:
                run.kill()

    def _finish(self, run: Run, wait_status: int, usage: resource.struct_rusage) -> None:
        run.begun.wait()
        self._runs.pop(run.tag, None)
        if forwarder := self._forwarders.open.get(run.forwarder):
            forwarder.send_waiting()
        if run.terminal_fd >= 0:
            os.close(run.terminal_fd)
        report = b""
        with contextlib.suppress(OSError):
            if os.path.isfile(path := f"{CODE}/{run.tag}/.report"):
                with open(path, "rb") as events:
                    report = events.read(frames.REPORT_MAX_BYTES)
            if len(set(os.listdir(f"{CODE}/{run.tag}")) - DRIVER_FILES) > 1:  # one is the script
                report = FILES_LEFT_LINE + report
            else:
                remove(f"{CODE}/{run.tag}")
        status = {
            "wait_status": wait_status,
            "timed_out": run.timed_out,
            "cpu_us": int((usage.ru_utime + usage.ru_stime) * 1e6),
            "peak_memory_bytes": usage.ru_maxrss << 10,
        }
        self._forwarders.session.notify(
            "exit", {"tag": run.tag, "forwarder": run.forwarder, "status": status}, [report]
        )
