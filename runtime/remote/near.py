"""The near end of a remote sandbox. It lives in the local box that holds the copy of the files.

It answers the guest protocol. It has the far end run processes, and leaves files and sockets to the real
guest beside it. Standard input and output are the session. Usage: near.py SETTINGS_JSON
"""

from __future__ import annotations

import json
import os
import signal
import socket
import sys
import threading

import frames
from forwarding import Forwarders
from near_files import Files
from near_runs import Runs
from session import Message, Session, SessionLost, start_thread
from tunnel import Tunnel

HOST_SOCKET_FD = 3


class Near:
    def __init__(self, settings: Message) -> None:
        with socket.socket(fileno=HOST_SOCKET_FD) as host:
            self.control, self.guest = (socket.socket(fileno=fd) for fd in socket.recv_fds(host, 1, 2)[1])
        self.settings = settings
        self.frozen = threading.Lock()
        self.session = Session(0, 1, "n")
        forwarders = Forwarders(self.session)
        tunnel = Tunnel(forwarders)
        self.files = Files(self.session, self.guest, settings)
        self.runs = Runs(forwarders, self.files)
        self.session.handlers.update(
            hello=lambda *_: self.greet(), ports=lambda message, _: tunnel.expose_only(set(message["ports"]))
        )

    def greet(self) -> None:
        del self.session.handlers["hello"]
        try:
            self.files.check_size()
            frames.send(self.control, frames.greeting(True, frames.error()))
        except OSError as error:
            frames.send(self.control, frames.greeting(False, frames.error_of(error)))

    def follow_session(self) -> None:
        cause = self.session.serve(self.settings["timeout_s"])
        # The engine now takes the box for dead, but can still ask for its files.
        frames.send(self.control, frames.greeting(False, frames.error(frames.ERROR_UNAVAILABLE, cause)))
        self.control.shutdown(socket.SHUT_WR)
        os.dup2(2, 1)
        self.runs.abandon()

    def serve(self) -> None:
        while True:
            request, fds = frames.receive_with_fds(self.control)
            if not request:
                return
            start_thread(self.handle_request, request, fds)

    def handle_request(self, request: bytes, fds: list[int]) -> None:
        fields = frames.GUEST_REQUEST.unpack(request)
        op, tag, timeout_ms = fields["op"], fields["tag"], fields["timeout_ms"]
        with self.frozen:  # a request waits while the box is frozen
            pass
        if op in (frames.GUEST_DRAIN, frames.GUEST_TERMINAL, frames.GUEST_SOCKET):
            socket.send_fds(self.guest, [request], fds)
            os.close(fds[0])
            return
        with socket.socket(fileno=fds[0]) as channel:
            if op == frames.GUEST_SPAWN:
                self.runs.spawn(channel, tag, timeout_ms, fds[1], fds[2:])
            elif op == frames.GUEST_WATCH:
                self.runs.watch(channel, tag, timeout_ms, fields["pid"])
            elif op == frames.GUEST_FILE:
                self.files.serve(channel, request)
            elif op == frames.GUEST_KILL_TAG:
                self.session.call("sweep", {"tag": tag})
            elif op == frames.GUEST_LIST_PROCESSES:
                frames.send(
                    channel, frames.process_list(self.session.call("list_processes", {})[0]["processes"])
                )
            elif op == frames.GUEST_USAGE:
                frames.send(channel, frames.BOX_USAGE.pack(**self.session.call("usage", {})[0]))
            elif op == frames.GUEST_FREEZE:
                self.freeze(channel)
            elif op == frames.NEAR_SYNC_FILES:
                self.sync_files(channel)

    def freeze(self, channel: socket.socket) -> None:
        with self.frozen:
            self.session.call("freeze", {})
            try:
                self.files.sync()
                frames.send(channel, b"\0")
                frames.receive(channel)
            finally:
                self.session.call("thaw", {})

    def sync_files(self, channel: socket.socket) -> None:
        try:
            frames.send(channel, frames.greeting(True, frames.error(message=self.files.sync())))
        except (SessionLost, OSError):
            frames.send(channel, frames.greeting(False, frames.error()))


if __name__ == "__main__":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    near = Near(json.loads(sys.argv[1]))
    start_thread(near.follow_session)
    near.serve()
    os._exit(0)
