"""A context's socket to the engine."""

from __future__ import annotations

import json
import os
import select
import threading
from typing import Any

from . import events
from .interrupts import Interrupts

DESCRIPTOR = 3
READ_BYTES = 1 << 16


class Channel:
    def __init__(self, interrupts: Interrupts) -> None:
        self.is_forked_copy = False
        self._interrupts = interrupts
        self._lock = threading.RLock()
        self._input = bytearray()
        self._mid_line = False
        os.set_inheritable(DESCRIPTOR, False)
        os.set_blocking(DESCRIPTOR, True)

    def abandon(self) -> None:
        """For a child that the user's code forked, which must not write to the socket or hold it open."""
        if not self.is_forked_copy:
            self.is_forked_copy = True
            os.close(DESCRIPTOR)

    def reset_lock(self) -> None:
        """For a standby, in which the thread that held the lock at the fork does not exist."""
        self._lock = threading.RLock()

    def send(self, *batch: dict[str, Any], start_new_line: bool = False) -> None:
        if self.is_forked_copy:
            return
        lines = b"".join(map(events.encode, batch))
        with self._interrupts, self._lock:
            # A signal handler of the user's, such as an alarm, can still raise in the middle of a line.
            rest = memoryview(b"\n" + lines if start_new_line or self._mid_line else lines)
            self._mid_line = True
            try:
                while rest:
                    rest = rest[os.write(DESCRIPTOR, rest) :]
            except ConnectionError:
                pass  # The next read finds the end of the socket.
            self._mid_line = False

    def wait(self, seconds: float | None, also: int | None = None) -> bool:
        """Whether there is something to receive. Returns early if the descriptor `also` becomes readable."""
        return bool(self._input) or _poll(select.POLLIN, seconds, also)

    def wait_for_end(self, also: int) -> bool:
        """Waits, without reading, for this socket to end or `also` to be readable. True if it ended."""
        return _poll(select.POLLRDHUP, None, also)

    def receive(self) -> dict[str, Any] | None:
        """The next request meant for this process, or None when the context is over."""
        while True:
            searched = 0
            while (end := self._input.find(b"\n", searched)) < 0:
                searched = len(self._input)
                if not (chunk := self._read()):
                    return None
                self._input += chunk
            line = self._input[:end]
            del self._input[: end + 1]
            try:
                request: dict[str, Any] = json.loads(line)
            except ValueError:
                continue  # The tail of a request that the dead interpreter had begun to read.
            if request["pid"] == os.getpid():
                return request

    def discard_input(self) -> None:
        """Drops a request meant for the interpreter that died: the engine takes `restored` as its answer."""
        self._input.clear()
        while self.wait(0) and self._read():
            pass

    def _read(self) -> bytes:
        try:
            return os.read(DESCRIPTOR, READ_BYTES)
        except ConnectionError:
            return b""


def _poll(condition: int, seconds: float | None, also: int | None) -> bool:
    poll = select.poll()
    poll.register(DESCRIPTOR, condition)
    if also is not None:
        poll.register(also, select.POLLIN)
    return DESCRIPTOR in dict(poll.poll(None if seconds is None else seconds * 1000))
