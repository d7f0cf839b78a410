"""The events that describe a run, and their encoding."""

from __future__ import annotations

import sys
from _json import encode_basestring_ascii

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import TracebackType
    from typing import Any

DRIVER_FOLDER = __file__.rsplit("/", 2)[0] + "/"
ENOMEM = 12
MAX_ERRNO = 4096
NAME_LIMIT = 256
VALUE_LIMIT = 16 * 1024
TRACEBACK_LIMIT = 64 * 1024
REPORT_MAX_BYTES = 32 << 20  # the host reads no further
LEFT_OUT = b'{"type":"left_out"}\n'

# The offsets of the chart events at the end of the report, which can be cut off to make room.
_last_charts: list[int] = []


def encode(event: Mapping[str, object]) -> bytes:
    """Returns one line of ASCII JSON. NaN and infinities become null, and lone surrogates U+FFFD."""
    return (_to_json(event) + "\n").encode("ascii")


def append(path: str, event: Mapping[str, object]) -> None:
    """Adds an event to a script's report. If room runs out, charts are dropped and the report says so."""
    line = encode(event)
    if event["type"] == "chart":
        start = _write(path, line)
        if start is not None:
            _last_charts.append(start)
            return
        line = LEFT_OUT
    if _write(path, line) is not None:
        if line != LEFT_OUT:
            _last_charts.clear()
        return
    while _last_charts:
        if _write(path, LEFT_OUT + line, _last_charts.pop()) is not None:
            _last_charts.clear()


def _write(path: str, lines: bytes, start: int | None = None) -> int | None:
    """Ends the report with all of `lines` or none, from `start` if given. Returns where they begin."""
    try:
        with open(path, "ab", buffering=0) as report:
            start = report.tell() if start is None else report.truncate(start)
            # The last bytes are kept for saying that a later chart did not fit.
            room = REPORT_MAX_BYTES - start - (0 if lines == LEFT_OUT else len(LEFT_OUT))
            if len(lines) <= room and report.write(lines) == len(lines):
                return start
            report.truncate(start)
    except OSError:
        pass
    return None


# Not the json module: it cannot replace NaN or lone surrogates, takes longer to import than a small script
# takes to run, and may be shadowed by a file of the user's.
def _to_json(value: object) -> str:
    if isinstance(value, str):
        return encode_basestring_ascii(value if value.isascii() else _without_surrogates(value))
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return float.__repr__(value) if abs(value) <= sys.float_info.max else "null"
    if isinstance(value, dict):
        return "{" + ",".join([f"{_to_json(str(key))}:{_to_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(_to_json, value)) + "]"
    if value is None:
        return "null"
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def _without_surrogates(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def error_event(exc: BaseException, stage: str, text: str | None = None) -> dict[str, Any]:
    """Describes an uncaught exception. `text` is its traceback, if the caller has already rendered it."""
    if text is None:
        import traceback

        strip_driver_frames(exc)
        text = "".join(traceback.format_exception(type(exc), exc, exc.__traceback__))
    try:
        value = str(exc)
    except Exception:
        value = "<exception str() failed>"
    return {
        "type": "error",
        "name": _clip(type(exc).__name__, NAME_LIMIT),
        "value": _clip(value, VALUE_LIMIT),
        "traceback": _clip(text, TRACEBACK_LIMIT),
        "stage": stage,
        **_cause(exc),
    }


def _cause(exc: BaseException) -> dict[str, object]:
    if isinstance(exc, ModuleNotFoundError) and isinstance(exc.name, str):
        # A package that has the name of a standard module is something else, and must not be installed.
        is_standard = exc.name.partition(".")[0] in getattr(sys, "stdlib_module_names", ())
        return {"import": {"installer": None if is_standard else "pip", "module": exc.name[:NAME_LIMIT]}}
    if isinstance(exc, OSError) and isinstance(exc.errno, int) and 0 < exc.errno < MAX_ERRNO:
        return {"errno": exc.errno}
    return {"errno": ENOMEM} if isinstance(exc, MemoryError) else {}


def strip_driver_frames(exc: BaseException) -> None:
    """Removes the drivers' frames from the tracebacks of `exc`, its causes and its group's members."""
    pending: list[object] = [exc]
    seen = set()
    while pending:
        error = pending.pop()
        if not isinstance(error, BaseException) or id(error) in seen:
            continue
        seen.add(id(error))
        # Plain assignment would fail on an exception that is a frozen dataclass.
        BaseException.with_traceback(error, _user_frames(error.__traceback__))
        pending += (error.__cause__, error.__context__)
        if sys.version_info >= (3, 11) and isinstance(error, BaseExceptionGroup):  # noqa: F821
            pending += error.exceptions


def _user_frames(entry: TracebackType | None) -> TracebackType | None:
    kept = []
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(DRIVER_FOLDER):
            kept.append(entry)
        entry = entry.tb_next
    head = None
    for entry in reversed(kept):
        entry.tb_next = head
        head = entry
    return head


def _clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
