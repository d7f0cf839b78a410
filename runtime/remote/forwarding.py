"""Forwards bytes between descriptors at the two ends of a session, with flow control.

A forwarder carries one process's streams, or one TCP connection. It has the same name at both ends.
"""

from __future__ import annotations

import contextlib
import os
import queue
import select
import socket
import threading

from session import (
    PIECE_BYTES,
    WINDOW_BYTES,
    Message,
    Session,
    in_pieces,
    is_readable,
    start_thread,
    write_all,
)

# The streams of a forwarder. Each has a source descriptor at one end and a sink at the other.
STDOUT, STDERR, STDIN, SOCKET = range(4)


def shut_down(fd: int, how: int) -> None:
    """Does nothing if `fd` is not a socket."""
    with contextlib.suppress(OSError):
        wrapper = socket.socket(fileno=fd)
        try:
            wrapper.shutdown(how)
        finally:
            wrapper.detach()


def read_some(fd: int) -> bytes:
    try:
        return os.read(fd, PIECE_BYTES)  # more than a pipe holds
    except OSError:  # a reset, or a terminal that has hung up
        return b""


class Forwarders:
    """The open forwarders of one session."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.open: dict[str, Forwarder] = {}
        session.handlers.update(data=self._dispatch, credit=self._dispatch)

    def _dispatch(self, message: Message, payload: bytes) -> None:
        if forwarder := self.open.get(message["forwarder"]):
            forwarder.receive(message, payload)


class Forwarder:
    """Reads its sources and writes its sinks, which it duplicates. What is sent arrives in order.

    Lower-numbered streams are sent first, so a driver's message that a cell is done follows the cell's
    output.
    """

    def __init__(
        self, forwarders: Forwarders, name: str, sources: dict[int, int], sinks: dict[int, int]
    ) -> None:
        self._forwarders = forwarders
        self._name = name
        self._sources = {stream: os.dup(fd) for stream, fd in sources.items()}
        self._sinks = {stream: os.dup(fd) for stream, fd in sinks.items()}
        self._reading = threading.Lock()
        self._changed = threading.Condition()
        self._credit = forwarders.session.window_bytes
        self._arrived: queue.SimpleQueue[tuple[int, bytes]] = queue.SimpleQueue()
        self._received = self._written = 0
        forwarders.open[name] = self

    def start(self) -> None:
        """Call once the other end has its forwarder, or will have before our next message."""
        if self._sources:
            start_thread(self._read)
        if self._sinks:
            start_thread(self._write)

    def receive(self, message: Message, payload: bytes) -> None:
        with self._changed:
            if message["kind"] == "credit":
                self._credit += message["bytes"]
                self._changed.notify_all()
            else:
                self._received += 1
                self._arrived.put((message["stream"], payload))

    def send_waiting(self, ends_too: bool = False) -> None:
        """Sends what can be read now. Only the thread that polls the sources may close them."""
        with self._reading:
            found = [
                (stream, read_some(fd))
                for stream, fd in sorted(self._sources.items(), reverse=True)
                if is_readable(fd)
            ]
            for stream, data in reversed(found):
                for piece in in_pieces([data]):
                    with self._changed:
                        self._changed.wait_for(lambda: self._credit > 0)
                        self._credit -= len(piece)
                    self._forwarders.session.send("data", piece, forwarder=self._name, stream=stream)
                if not data and ends_too:
                    os.close(self._sources.pop(stream))
                    self._forwarders.session.send("data", forwarder=self._name, stream=stream)

    def await_written(self) -> None:
        """Returns once what has arrived so far is in the sinks."""
        with self._changed:
            received = self._received
            self._changed.wait_for(lambda: self._written >= received or not self._sinks)

    def _read(self) -> None:
        while self._sources:
            poll = select.poll()
            for fd in self._sources.values():
                poll.register(fd, select.POLLIN)
            poll.poll()
            self.send_waiting(ends_too=True)
        self._leave_if_done()

    def _write(self) -> None:
        owed = 0
        while self._sinks:
            stream, data = self._arrived.get()
            if not data:
                shut_down(self._sinks[stream], socket.SHUT_WR)
                os.close(self._sinks.pop(stream))
            else:
                try:
                    write_all(self._sinks[stream], data)
                except OSError:
                    shut_down(self._sinks[stream], socket.SHUT_RDWR)
            with self._changed:
                self._written += 1
                self._changed.notify_all()
            owed += len(data)
            if owed >= WINDOW_BYTES // 2:
                self._forwarders.session.send("credit", forwarder=self._name, bytes=owed)
                owed = 0
        self._leave_if_done()

    def _leave_if_done(self) -> None:
        if not self._sources and not self._sinks:
            self._forwarders.open.pop(self._name, None)
