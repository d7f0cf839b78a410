"""The near end of a remote sandbox. It lives in the local box that holds the copy of the files.

To the engine it is the guest. It has the far end run processes, and leaves files and sockets to the real
guest beside it. Standard input and output are the link. Usage: near.py SETTINGS_JSON
"""

from __future__ import annotations

import json
import os
import signal
import socket
import sys
import threading

import frames
from ducts import Ducts
from link import Broken, Link, Message, detach
from near_files import Files
from near_runs import Runs
from tunnel import Tunnel

HOST_SOCKET_FD = 3


class Near:
    def __init__(self, settings: Message) -> None:
        with socket.socket(fileno=HOST_SOCKET_FD) as host:
            self.control, self.guest = (socket.socket(fileno=fd) for fd in socket.recv_fds(host, 1, 2)[1])
        self.settings = settings
        self.held = threading.Lock()
        self.link = Link(0, 1, "n")
        ducts = Ducts(self.link)
        tunnel = Tunnel(ducts)
        self.files = Files(self.link, self.guest, settings)
        self.runs = Runs(ducts, self.files)
        self.link.handlers.update(
            hello=lambda *_: self.greet(), ports=lambda message, _: tunnel.show_only(set(message["ports"]))
        )

    def greet(self) -> None:
        del self.link.handlers["hello"]
        try:
            self.files.check_size()
            frames.send(self.control, frames.greeting(True, frames.error()))
        except OSError as error:
            frames.send(self.control, frames.greeting(False, frames.error_of(error)))

    def follow_link(self) -> None:
        cause = self.link.serve(self.settings["patience"])
        # The engine now takes the box for dead, but can still ask for its files.
        frames.send(self.control, frames.greeting(False, frames.error(frames.UNAVAILABLE, cause)))
        self.control.shutdown(socket.SHUT_WR)
        os.dup2(2, 1)
        self.runs.abandon()

    def serve(self) -> None:
        while True:
            request, fds, _, _ = socket.recv_fds(self.control, frames.MAX_FRAME_BYTES, 8)
            if not request:
                return
            detach(self.attend, request, fds)

    def attend(self, request: bytes, fds: list[int]) -> None:
        op, tag, pid, timeout_ms = frames.REQUEST.unpack_from(request)
        with self.held:
            pass
        if op in (frames.DRAIN, frames.TERMINAL, frames.SOCKET):
            socket.send_fds(self.guest, [request], fds)
            os.close(fds[0])
            return
        with socket.socket(fileno=fds[0]) as channel:
            if op == frames.SPAWN:
                self.runs.spawn(channel, tag, timeout_ms, fds[1], fds[2:])
            elif op == frames.WATCH:
                self.runs.watch(channel, tag, timeout_ms, pid)
            elif op == frames.FILE:
                self.files.serve(channel, request)
            elif op == frames.SWEEP:
                self.link.call("sweep", {"tag": tag})
            elif op == frames.CENSUS:
                frames.send(channel, frames.census(self.link.call("census", {})[0]["processes"]))
            elif op == frames.READING:
                frames.send(channel, frames.reading(**self.link.call("reading", {})[0]))
            elif op == frames.HOLD:
                self.hold(channel)
            elif op == frames.SETTLE:
                self.settle(channel)

    def hold(self, channel: socket.socket) -> None:
        with self.held:
            self.link.call("hold", {})
            try:
                self.files.settle()
                frames.send(channel, b"\0")
                frames.receive(channel)
            finally:
                self.link.call("release", {})

    def settle(self, channel: socket.socket) -> None:
        try:
            frames.send(channel, frames.greeting(True, frames.error(message=self.files.settle())))
        except (Broken, OSError):
            frames.send(channel, frames.greeting(False, frames.error()))


if __name__ == "__main__":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    near = Near(json.loads(sys.argv[1]))
    detach(near.follow_link)
    near.serve()
    os._exit(0)
