"""TCP across the session: the remote reaches the host's gateway, and the host the remote's servers."""

from __future__ import annotations

import contextlib
import socket

from forwarding import SOCKET, Forwarder, Forwarders
from session import Message, start_thread

LOOPBACK = "127.0.0.1"
LISTENING = "0A"


def listening_ports() -> set[int]:
    ports = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as rows:
            for _, address, _, state, *_ in map(str.split, rows):
                if state == LISTENING:
                    ports.add(int(address.rpartition(":")[2], 16))
    return ports


class Tunnel:
    def __init__(self, forwarders: Forwarders) -> None:
        self._forwarders = forwarders
        self._listeners: dict[int, socket.socket] = {}
        forwarders.session.handlers["dial"] = self._dial

    def listen(self, port: int, their_port: int) -> int:
        """Leads connections to a port here, any free one for 0, to a port of the other end."""
        listener = socket.create_server((LOOPBACK, port))
        port = int(listener.getsockname()[1])
        self._listeners[port] = listener
        start_thread(self._accept, listener, their_port)
        return port

    def expose_only(self, ports: set[int]) -> None:
        """Makes these ports of the other end, and no others, answer here."""
        for port in self._listeners.keys() - ports:
            self._listeners.pop(port).shutdown(socket.SHUT_RDWR)
        for port in ports - self._listeners.keys():
            with contextlib.suppress(OSError):
                self.listen(port, port)

    def _forward(self, name: str, connection: socket.socket) -> Forwarder:
        with connection:
            connection.setblocking(True)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return Forwarder(
                self._forwarders, name, {SOCKET: connection.fileno()}, {SOCKET: connection.fileno()}
            )

    def _accept(self, listener: socket.socket, their_port: int) -> None:
        session = self._forwarders.session
        with listener, contextlib.suppress(OSError):
            while True:
                name = session.new_id()
                forwarder = self._forward(name, listener.accept()[0])
                session.send("dial", forwarder=name, port=their_port)
                forwarder.start()

    def _dial(self, message: Message, payload: bytes) -> None:
        for host in (LOOPBACK, "::1"):
            with contextlib.suppress(OSError):
                self._forward(
                    message["forwarder"], socket.create_connection((host, message["port"]), 1)
                ).start()
                return
        start_thread(
            lambda: self._forwarders.session.send("data", forwarder=message["forwarder"], stream=SOCKET)
        )
