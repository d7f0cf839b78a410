"""Runs one script as `python3 script.py` would. Every cold start compiles this file, so it stays small."""

import builtins
import os
import sys

from _sandlot import figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# What counts towards the recursion limit beneath the script: main.py, run, _execute and, until 3.12, exec.
DRIVER_DEPTH = 3 if sys.version_info >= (3, 12) else 4
INTERRUPTED = -2

# Known once the script has ended: its exit status, or INTERRUPTED.
status: "int | None" = None
# Set in a warm worker: called once the script has ended, and may exit faster than Python would.
shortcut: "Callable[[], None] | None" = None


def run(report: str, argv: list[str]) -> None:
    """Runs argv[0], appending its events to the file `report`. Ends by raising what makes Python exit."""
    global status
    pid = os.getpid()

    def emit(event: dict[str, object]) -> None:
        from _sandlot.events import append

        if os.getpid() == pid:
            append(report, event)

    path = argv[0] if argv[0].startswith("/") else f"{os.getcwd()}/{argv[0]}"
    sys.argv = argv
    if sys.version_info >= (3, 10):
        sys.orig_argv = [sys.orig_argv[0], *argv]
    sys.path[:1] = [] if getattr(sys.flags, "safe_path", False) else [import_folder(path)]
    figures.watch(emit)
    ending = _execute(path)
    if ending is None:
        status = 0
    else:
        from _sandlot.uncaught import handle

        status = handle(*ending, emit)
        del ending
    figures.flush()
    if status == INTERRUPTED:
        # Python dies by SIGINT, once finalised, only if this exception reaches it. It has been shown already.
        sys.excepthook = lambda *_: None
        raise KeyboardInterrupt
    if shortcut:
        shortcut()
    raise SystemExit(status)


def import_folder(path: str) -> str:
    """Returns the folder that the script at `path` imports from first."""
    return os.getcwd() if path.startswith("/run/code/") else os.path.dirname(os.path.realpath(path))


def _execute(path: str) -> "tuple[BaseException, str] | None":
    """Returns the exception that ended the script, if any, and the stage it came from."""
    source = _read(path)
    main = sys.modules["__main__"] = type(sys)("__main__")
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", path)
    vars(main).update(__loader__=loader, __annotations__={}, __builtins__=builtins, __file__=path)
    if sys.version_info >= (3, 14):
        del main.__annotations__
    if sys.version_info < (3, 15):
        vars(main)["__cached__"] = None
    stage = "compile"
    try:
        code = compile(source, path, "exec", dont_inherit=True)
        stage = "run"
        # Python 3.11 would specialise a plain call in a warm parent, and stop counting its depth.
        exec(*(code, vars(main)))
    except BaseException as exc:
        return exc, stage
    return None


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        # Python knows how to run a folder, and how to say that a file is missing.
        os.execv(sys.executable, [sys.executable, *sys.argv])


def _discount_driver_depth() -> None:
    """Lets the script recurse as deep as the limit it sees allows under plain Python."""
    get_limit, set_limit = sys.getrecursionlimit, sys.setrecursionlimit

    def getrecursionlimit() -> int:
        limit = get_limit()
        return limit - DRIVER_DEPTH if limit < 2**30 else limit

    def setrecursionlimit(limit: int, /) -> None:
        set_limit(limit + DRIVER_DEPTH if 0 < limit < 2**30 else limit)

    setrecursionlimit(get_limit())
    sys.getrecursionlimit, sys.setrecursionlimit = getrecursionlimit, setrecursionlimit


_discount_driver_depth()
