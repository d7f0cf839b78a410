"""Bytes between descriptors at the two ends of a link: a process's streams, or one TCP connection."""

from __future__ import annotations

import contextlib
import os
import queue
import select
import socket
import threading

from link import PIECE_BYTES, WINDOW_BYTES, Link, Message, detach, in_pieces, is_readable, write_all

# Each descriptor has a lane, which has the same number at both ends.
STDOUT, STDERR, STDIN, SOCKET = range(4)


def shut(fd: int, how: int) -> None:
    """Does nothing to what is no socket."""
    with contextlib.suppress(OSError):
        held = socket.socket(fileno=fd)
        try:
            held.shutdown(how)
        finally:
            held.detach()


def read_some(fd: int) -> bytes:
    try:
        return os.read(fd, PIECE_BYTES)  # more than a pipe holds
    except OSError:  # a reset, or a terminal that has hung up
        return b""


class Ducts:
    """The open ducts of one link."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.open: dict[str, Duct] = {}
        link.handlers.update(data=self._take, credit=self._take)

    def _take(self, message: Message, payload: bytes) -> None:
        if duct := self.open.get(message["duct"]):
            duct.take(message, payload)


class Duct:
    """Reads its sources and writes its sinks, keeping copies of them. What is sent arrives in order.

    A lower lane is sent before a higher, so a driver's word that a cell is done follows the cell's output.
    """

    def __init__(self, ducts: Ducts, name: str, sources: dict[int, int], sinks: dict[int, int]) -> None:
        self._ducts = ducts
        self._name = name
        self._sources = {lane: os.dup(fd) for lane, fd in sources.items()}
        self._sinks = {lane: os.dup(fd) for lane, fd in sinks.items()}
        self._reading = threading.Lock()
        self._changed = threading.Condition()
        self._credit = ducts.link.window_bytes
        self._arrived: queue.SimpleQueue[tuple[int, bytes]] = queue.SimpleQueue()
        self._taken = self._written = 0
        ducts.open[name] = self

    def start(self) -> None:
        """Call once the other end has its duct, or will have before our next message."""
        if self._sources:
            detach(self._read)
        if self._sinks:
            detach(self._write)

    def take(self, message: Message, payload: bytes) -> None:
        with self._changed:
            if message["kind"] == "credit":
                self._credit += message["bytes"]
                self._changed.notify_all()
            else:
                self._taken += 1
                self._arrived.put((message["lane"], payload))

    def send_waiting(self, ends_too: bool = False) -> None:
        """Sends what can be read now. Only the duct's own thread, which polls them, may close sources."""
        with self._reading:
            found = [
                (lane, read_some(fd))
                for lane, fd in sorted(self._sources.items(), reverse=True)
                if is_readable(fd)
            ]
            for lane, data in reversed(found):
                for piece in in_pieces([data]):
                    with self._changed:
                        self._changed.wait_for(lambda: self._credit > 0)
                        self._credit -= len(piece)
                    self._ducts.link.send("data", piece, duct=self._name, lane=lane)
                if not data and ends_too:
                    os.close(self._sources.pop(lane))
                    self._ducts.link.send("data", duct=self._name, lane=lane)

    def await_written(self) -> None:
        """Returns once what has arrived so far is in the sinks."""
        with self._changed:
            taken = self._taken
            self._changed.wait_for(lambda: self._written >= taken or not self._sinks)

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
            lane, data = self._arrived.get()
            if not data:
                shut(self._sinks[lane], socket.SHUT_WR)
                os.close(self._sinks.pop(lane))
            else:
                try:
                    write_all(self._sinks[lane], data)
                except OSError:
                    shut(self._sinks[lane], socket.SHUT_RDWR)
            with self._changed:
                self._written += 1
                self._changed.notify_all()
            owed += len(data)
            if owed >= WINDOW_BYTES // 2:
                self._ducts.link.send("credit", duct=self._name, bytes=owed)
                owed = 0
        self._leave_if_done()

    def _leave_if_done(self) -> None:
        if not self._sources and not self._sinks:
            self._ducts.open.pop(self._name, None)
