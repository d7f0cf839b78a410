"""A Python context: takes cells from the engine, one at a time, as docs/drivers.md describes."""

from __future__ import annotations

import builtins
import contextlib
import os
import resource
import sys
import time
import traceback
from signal import SIGKILL
from typing import Any

from . import awaiting, cell_settings, display, events, figures, import_paths
from .cells import Interpreter
from .channel import Channel
from .interrupts import Interrupts
from .magic_syntax import HANDLE
from .magics import Magics
from .standby import Standby

QUIET_SECONDS = 0.05
SLOW_SECONDS = 0.05
# A new variable is worth a fork at once, but not for every cell of a client that sends them back to back.
EARLY_RENEWALS = 3


def serve() -> None:
    _Context().serve()


class _Context:
    def __init__(self) -> None:
        self._interrupts = Interrupts()
        self._channel = Channel(self._interrupts)
        self._standby = Standby(self._channel)
        self._interpreter = Interpreter()
        self._cell = 0
        self._running = False
        # The time taken by the cells that ran since the standby was forked; None if there were none.
        self._unsaved_seconds: float | None = None
        self._early_renewals = 0
        self._idle_since = 0.0
        sys.argv = [""]
        import_paths.prepare()
        cell_settings.back_up_descriptors()
        cell_settings.restore_streams()
        setattr(builtins, HANDLE, Magics(self._interpreter))
        display.install(self._emit)
        figures.watch(self._emit)

    def serve(self) -> None:
        if not self._renew_standby():
            self._channel.send({"type": "ready", "pid": os.getpid()})
        while (request := self._next_request()) is not None:
            self._serve_cell(request)
        self._standby.dismiss()
        with contextlib.suppress(OSError):
            os.killpg(os.getpid(), SIGKILL)

    def _next_request(self) -> dict[str, Any] | None:
        while True:
            quiet = None if self._unsaved_seconds is None else QUIET_SECONDS
            try:
                arrived = self._channel.wait(quiet, also=self._standby.descriptor())
            except BaseException:
                continue  # From a signal handler that a cell left behind, such as an alarm's.
            if arrived:
                # Before reading: the engine takes an interrupt sent after the read as delivered.
                self._interrupts.reset()
                return self._channel.receive()
            if self._standby.has_died():
                self._standby.dismiss()
                self._unsaved_seconds = self._unsaved_seconds or 0
            elif self._unsaved_seconds is not None:
                self._renew_standby()

    def _renew_standby(self) -> bool:
        """Returns true in a standby that has taken over, once it has told the engine."""
        took_over = False
        # A standby that takes over needs a standby of its own, which also returns here if it takes over.
        while self._standby.renew():
            took_over = True
            awaiting.replace_loop()
        self._unsaved_seconds = None
        if took_over:
            self._channel.discard_input()
            losses, self._standby.losses = self._standby.losses, []
            restored = {"type": "restored", "pid": os.getpid(), "cell": self._cell, "losses": losses}
            self._channel.send(restored, start_new_line=True)
        return took_over

    def _serve_cell(self, request: dict[str, Any]) -> None:
        self._cell = request["cell"]
        names, started = len(self._interpreter.namespace), time.monotonic()
        cpu_before, peak_before, faults_before = _usage()
        self._running = True
        # The value goes out in one write with `done`, which wakes the engine once.
        ending: list[dict[str, Any]] = []
        with contextlib.ExitStack() as settings:
            exit_code = self._run(request, settings, ending)
            figures.flush()
            cwd = _cwd()
            cell_settings.flush_output()
        self._running = False
        if self._channel.is_forked_copy:
            os._exit(exit_code)
        cell_settings.restore_streams()
        cpu_after, peak_bytes, faults_after = _usage()
        faults = faults_after - faults_before if peak_bytes > peak_before else 0
        if (
            self._needs_standby_now(started, len(self._interpreter.namespace) > names)
            and self._renew_standby()
        ):
            return
        self._idle_since = time.monotonic()
        self._channel.send(
            *ending,
            {
                "type": "done",
                "cell": self._cell,
                "cwd": cwd,
                "exit_code": exit_code,
                "cpu_ms": round((cpu_after - cpu_before) * 1000),
                "peak_memory_bytes": peak_bytes,
                "page_faults": faults,
            },
        )

    def _needs_standby_now(self, started: float, made_variable: bool) -> bool:
        """Accounts for a cell that has ended, and says whether its result should wait for a new standby."""
        self._unsaved_seconds = (self._unsaved_seconds or 0) + time.monotonic() - started
        if started - self._idle_since >= QUIET_SECONDS:
            self._early_renewals = 0
        self._early_renewals += made_variable
        early = made_variable and self._early_renewals <= EARLY_RENEWALS
        # The engine kills every process that started during an interrupted cell, a new standby included.
        return (early or self._unsaved_seconds >= SLOW_SECONDS) and not self._interrupts.happened

    def _run(
        self, request: dict[str, Any], settings: contextlib.ExitStack, ending: list[dict[str, Any]]
    ) -> int:
        stage = "run"
        try:
            try:
                cell_settings.apply(request, settings)
                self._interrupts.allow()
                if "import" in request["code"]:
                    import_paths.refresh()
                stage = "compile"
                cell = self._interpreter.compile_cell(request["code"], self._cell)
                stage = "run"
                value = self._interpreter.run(cell)
                if value is not None and not cell.silent:
                    vars(builtins)["_"] = value
                    data = display.bundle(value)
                    ending.append({"type": "value", "text": data["text/plain"], "data": data})
            finally:
                self._interrupts.allowed = False
        except SystemExit as stop:
            return _exit_code(stop.code)
        except BaseException as error:
            if self._channel.is_forked_copy:
                events.strip_driver_frames(error)
                traceback.print_exc()
            self._emit(events.error_event(error, "run" if self._interrupts.happened else stage))
            return 1
        finally:
            self._interrupts.install()
        return 0

    def _emit(self, event: dict[str, Any]) -> None:
        # A thread that displays something between cells has no result to add it to.
        if self._running:
            cell_settings.flush_output()
            self._channel.send(event)


def _exit_code(code: object) -> int:
    if code is None or isinstance(code, int):
        return int(code or 0) if abs(code or 0) < 2**31 else 255
    with contextlib.suppress(Exception):
        print(code, file=sys.stderr)
    return 1


def _cwd() -> str:
    try:
        return os.getcwd()
    except OSError:
        return os.readlink("/proc/self/cwd").removesuffix(" (deleted)")


def _usage() -> tuple[float, int, int]:
    """CPU seconds, peak memory in bytes and minor page faults so far, with those of children waited for."""
    own, children = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime
    return seconds, max(own.ru_maxrss, children.ru_maxrss) * 1024, own.ru_minflt + children.ru_minflt
