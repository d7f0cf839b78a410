"""Ends a warm script: finalises what the script made, and leaves the preloaded modules as they are.

Python has already joined the threads and run the other exit handlers. The rest of its finalisation would
write to every page shared with the parent, which costs many times more than a small script does.
"""

from __future__ import annotations

import _thread
import atexit
import ctypes
import gc
import io
import os
import sys
from _io import _IOBase
from itertools import takewhile

from _sandlot import script

# A file closes before the file that it writes to. Wrappers such as GzipFile go between text and buffer.
CLOSING_ORDER = (
    (io.TextIOWrapper, 1),
    (io.FileIO, 4),
    ((io.BufferedWriter, io.BufferedRandom), 3),
    (_IOBase, 2),
)

_libc = ctypes.PyDLL(None)
_c_exit, _c_flush = _libc.exit, _libc.fflush
_preloaded: set[str] = set()


def mark_preloaded() -> None:
    _preloaded.update(sys.modules)


def go_to_exit_handlers() -> None:
    """Runs the exit handlers directly, if Python's own exit path would only flush the streams first.

    That path writes to pages that no warm-up run can copy ahead of time.
    """
    if atexit._ncallbacks() == 1 and "threading" not in sys.modules and _flush("stderr", "stdout"):
        atexit._run_exitfuncs()


def exit_early() -> None:
    """The last exit handler. If it returns, Python finalises in full."""
    # Only Python itself can stop daemon threads, which would otherwise run on among finalised objects.
    if script.status is None or script.status == script.INTERRUPTED or _thread._count():
        return
    # Python will fail to flush too, say why, and exit with 120.
    if not flush_streams():
        return
    if is_finished():
        os._exit(script.status)
    _release_modules()
    _finalise_survivors()
    flush_streams()
    # Unlike _exit, this runs the exit handlers of the libraries that the script loaded.
    _c_exit(script.status)


def flush_streams() -> bool:
    if not _flush("stdout", "stderr"):
        return False
    _c_flush(None)
    return True


def _flush(*names: str) -> bool:
    try:
        for name in names:
            stream = getattr(sys, name)
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
    except Exception:
        return False
    return True


def is_finished() -> bool:
    """Whether the script left nothing to finalise, as most small ones do."""
    if len(sys.modules) != len(_preloaded):
        return False
    # The parent's objects are frozen, so these are the script's alone.
    return not any(hasattr(kind, "__del__") for kind in set(map(type, gc.get_objects())))


def _release_modules() -> None:
    """Follows Python's own steps, so that objects are finalised in the same order."""
    # Besides freeing, a collection puts each container ahead of its contents, so buffers close before files.
    gc.collect()
    vars(sys).update(last_exc=None, last_type=None, last_value=None, last_traceback=None)
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    # The script's imports come last. Reading the earlier names would write to the pages that they are on.
    imported = list(takewhile(lambda name: name not in _preloaded, reversed(sys.modules)))
    for name in ["__main__", *reversed(imported)]:
        sys.modules.pop(name, None)
    gc.collect()


def _finalise_survivors() -> None:
    """Finalises the script's objects that a preloaded module keeps alive, as typing's caches do."""
    survivors = [item for item in gc.get_objects() if hasattr(type(item), "__del__")]
    for item in sorted(survivors, key=_closing_rank):
        try:
            if not gc.is_finalized(item) and not _is_standard_stream(item):
                type(item).__del__(item)
        except Exception as exc:
            sys.__excepthook__(type(exc), exc, exc.__traceback__)


def _closing_rank(item: object) -> int:
    return next((rank for kinds, rank in CLOSING_ORDER if isinstance(item, kinds)), 0)


def _is_standard_stream(item: object) -> bool:
    return any(
        item is stream or item is getattr(stream, "buffer", None) for stream in (sys.stdout, sys.stderr)
    )
