"""The settings that last for one cell, and the standard streams around it."""

from __future__ import annotations

import fcntl
import os
import sys
from contextlib import ExitStack, suppress
from typing import Any, TextIO

STREAMS = (("stdin", "r", "strict"), ("stdout", "w", "strict"), ("stderr", "w", "backslashreplace"))
# Above the descriptor numbers that code usually picks for itself.
FIRST_BACKUP_FD = 56

# For each standard descriptor: a duplicate, and its fstat, which shows whether code has replaced it.
backups: dict[int, tuple[int, os.stat_result]] = {}


def apply(request: dict[str, Any], undo: ExitStack) -> None:
    for field, setter in _SETTERS.items():
        if request.get(field):
            setter(request[field], undo)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            stream.flush()  # type: ignore[union-attr]
        except Exception:
            continue


def back_up_descriptors() -> None:
    for descriptor in range(len(STREAMS)):
        backups[descriptor] = (
            fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, FIRST_BACKUP_FD),
            os.fstat(descriptor),
        )


def _reopen_descriptors() -> None:
    """Closing a file such as `open(1, "w")` closes descriptor 1, and later cells could not print."""
    for descriptor, (backup, status) in backups.items():
        try:
            os.get_inheritable(descriptor)
        except OSError:
            with suppress(OSError):
                if os.path.samestat(os.fstat(backup), status):
                    os.dup2(backup, descriptor)


def restore_streams() -> None:
    """Makes stdout line-buffered, and reopens any stream that a cell closed, as exit() closes stdin."""
    _reopen_descriptors()
    for descriptor, (name, mode, errors) in enumerate(STREAMS):
        try:
            if getattr(sys, name).closed:
                stream = open(descriptor, mode, 1, "utf-8", errors, closefd=False)  # noqa: SIM115
                vars(sys).update({name: stream, f"__{name}__": stream})
            elif name == "stdout" and not sys.stdout.line_buffering:
                sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        except Exception:
            continue  # A cell may have put anything in a stream's place.


def _change_env(changes: dict[str, str | None], _undo: ExitStack) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _set_env(env: dict[str, str], undo: ExitStack) -> None:
    for name, value in env.items():
        before = os.environ.get(name)
        os.environ[name] = value
        if before is None:
            undo.callback(os.environ.pop, name, None)
        else:
            undo.callback(os.environ.__setitem__, name, before)


def _set_cwd(cwd: str, undo: ExitStack) -> None:
    before = os.open(".", os.O_PATH)
    undo.callback(os.close, before)
    os.chdir(cwd)
    undo.callback(os.fchdir, before)


def _set_argv(argv: list[str], undo: ExitStack) -> None:
    undo.callback(setattr, sys, "argv", sys.argv)
    sys.argv = ["", *argv]


def _set_stdin(path: str, undo: ExitStack) -> None:
    with open(path, "rb") as file:
        os.unlink(path)
        _redirect(0, file.fileno(), undo)
    undo.callback(setattr, sys, "stdin", sys.stdin)
    stdin: TextIO = open(0, encoding="utf-8", newline="\n", closefd=False)  # noqa: SIM115
    sys.stdin = undo.enter_context(stdin)


def _merge_output(_merge: bool, undo: ExitStack) -> None:
    _redirect(2, 1, undo)


def _redirect(descriptor: int, target: int, undo: ExitStack) -> None:
    before = os.dup(descriptor)
    undo.callback(os.close, before)
    os.dup2(target, descriptor)
    undo.callback(os.dup2, before, descriptor)


_SETTERS: dict[str, Any] = {
    "env_changes": _change_env,
    "env": _set_env,
    "cwd": _set_cwd,
    "argv": _set_argv,
    "stdin_path": _set_stdin,
    "merge_output": _merge_output,
}
