"""Does what Python does with the exception that ends a script, and reports it."""

import io
import os
import sys

from _sandlot.script import INTERRUPTED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_display = sys.__excepthook__


def handle(exc: BaseException, stage: str, emit: "Callable[[dict[str, object]], None]") -> int:
    """Returns the script's exit status."""
    if isinstance(exc, SystemExit):
        return _exit_status(exc)
    from _sandlot.events import error_event, strip_driver_frames

    strip_driver_frames(exc)
    sys.last_type, sys.last_value, sys.last_traceback = type(exc), exc, exc.__traceback__
    if sys.version_info >= (3, 12):
        sys.last_exc = exc
    text = _render(exc)
    emit(error_event(exc, stage, text))
    try:
        _show(exc, text)
    except SystemExit as request:
        return _exit_status(request)
    except BaseException as failure:
        strip_driver_frames(failure)
        _write(f"Error in sys.excepthook:\n{_render(failure)}\nOriginal exception was:\n{text}")
    return INTERRUPTED if type(exc) is KeyboardInterrupt else 1


def _exit_status(request: SystemExit) -> int:
    code = request.code
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 0xFF if -sys.maxsize - 1 <= code <= sys.maxsize else 0xFF
    _write(code, "\n")
    return 1


def _render(exc: BaseException) -> str:
    """Returns Python's own words for `exc`, which the traceback module is slow to load and may not match."""
    stderr, sys.stderr = getattr(sys, "stderr", None), io.StringIO()
    try:
        _display(type(exc), exc, exc.__traceback__)
        return sys.stderr.getvalue()
    finally:
        sys.stderr = stderr


def _show(exc: BaseException, text: str) -> None:
    hook = getattr(sys, "excepthook", _display)
    # On a terminal, newer Pythons add colour. Elsewhere one write saves rendering it again piecemeal.
    if hook is _display and not os.isatty(2):
        _write(text)
    else:
        hook(type(exc), exc, exc.__traceback__)


def _write(*parts: object) -> None:
    try:
        for part in parts:
            sys.stderr.write(str(part))
        sys.stderr.flush()
    except Exception:
        # The script closed or replaced the stream, and there is nowhere else to say so.
        pass
