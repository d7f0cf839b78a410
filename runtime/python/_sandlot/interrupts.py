"""SIGINT in a context: it raises KeyboardInterrupt in a cell's code, and never in the driver's."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
from threading import get_ident, main_thread
from types import FrameType


class Interrupts:
    """As a context manager, defers an interrupt until the block has ended."""

    def __init__(self) -> None:
        self.allowed = False
        self.happened = False
        self._deferring = False
        self._pending = False
        self.install()

    def install(self) -> None:
        """Also takes the signal back from a cell that set its own handler."""
        # The signal module's wrapper, which looks for enums, costs more than a small cell does.
        _signal.signal(_signal.SIGINT, self._handle)

    def reset(self) -> None:
        self.happened = self._pending = False

    def allow(self) -> None:
        self.allowed = True
        self._raise_if_due()

    def __enter__(self) -> None:
        if get_ident() == main_thread().ident:
            self._deferring = True

    def __exit__(self, *_error: object) -> None:
        if get_ident() == main_thread().ident:
            self._deferring = False
            self._raise_if_due()

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        self.happened = self._pending = True
        self._raise_if_due()

    def _raise_if_due(self) -> None:
        if self._pending and self.allowed and not self._deferring:
            self._pending = False
            raise KeyboardInterrupt
