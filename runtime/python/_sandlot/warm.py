"""The warm parent: imports modules once, then forks a worker into each sandbox.

A worker's cost is mostly the pages it copies by touching the parent's objects, so all that can be worked out
before the fork is.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import importlib
import os
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import find_spec
from types import CodeType

from _sandlot import figures, script, teardown
from _sandlot.worker import Worker

LIBRARY = "/run/sandlot/warm.so"
# Enough for the interpreter to specialise the bytecode that a worker runs.
WARM_UP_RUNS = 20
# A worker that has waited this long for a run has time for a warm-up. In a busy pool none waits so long.
SPARE_TIME_MS = 30

# No module here imports threading, as the context driver does: threading's fork and exit handlers would
# add a seventh to the time of a small run.
BARE = (
    *(
        "_sandlot.events",
        "_sandlot.uncaught",
        "bisect",
        "collections.abc",
        "contextlib",
        "copy",
        "dataclasses",
    ),
    *(
        "datetime",
        "decimal",
        "enum",
        "fractions",
        "functools",
        "heapq",
        "itertools",
        "json",
        "math",
        "operator",
    ),
    *("random", "re", "string", "textwrap", "traceback", "typing"),
)
DATA = (*BARE, "_sandlot.context", "numpy", "numpy.random", "pandas", "matplotlib.pyplot")
# A prestarted Python is its own worker, so whatever it loads is paid for by every run.
PRELOADS = {"bare": BARE, "data": DATA, "prestarted": ()}

# Freeing the parent's objects in a worker would write to a page for each thing that they hold.
_kept: list[object] = []
_compiled: dict[str, CodeType | None] = {}


class ImportLog:
    """Notes each module looked for. A missing one matters too: pandas works differently with pyarrow."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        self.names.add(name)


class CompiledAhead(SourceFileLoader):
    """Loads the driver's modules that the parent must not import, and a first cell should not compile."""

    def get_code(self, fullname: str) -> CodeType | None:
        return _compiled.get(fullname) or super().get_code(fullname)


def become_worker(kind: str) -> None:
    """Returns only in a worker that has accepted a run, with sys.argv as a cold start would have it."""
    # Registered first, so that it runs last.
    atexit.register(teardown.exit_early)
    worker = Worker(kind, _preload(PRELOADS[kind]))
    _compile_ahead()
    library = ctypes.PyDLL(LIBRARY)
    serve, accept, decline = (
        library.sandlot_warm_serve,
        library.sandlot_warm_accept,
        library.sandlot_warm_decline,
    )
    is_kept_waiting = library.sandlot_warm_is_kept_waiting
    receive = library.sandlot_warm_receive
    receive.restype = ctypes.POINTER(ctypes.c_char)
    size = ctypes.c_size_t()
    size_pointer = ctypes.byref(size)
    after_fork = ctypes.pythonapi.PyOS_AfterFork_Child
    if kind == "prestarted":
        teardown.mark_preloaded()
        library.sandlot_warm_become_worker()
    else:
        _stop_library_threads()
        teardown.mark_preloaded()
        gc.collect()
        gc.freeze()
        _warm_up(worker, WARM_UP_RUNS)
        _forget_this_process()
        _kept.extend(locals().values())
        gc.freeze()

        ctypes.pythonapi.PyOS_BeforeFork()
        serve()
        after_fork()
        worker.reseed()
        if is_kept_waiting(SPARE_TIME_MS):
            _warm_up(worker, 1)
            gc.freeze()
    if not worker.adopt(receive(size_pointer)[: size.value]):
        decline()
    script.shortcut = teardown.go_to_exit_handlers
    accept()


def _preload(modules: tuple[str, ...]) -> frozenset[str]:
    """Imports the modules. Returns the top-level module names that a file in the sandbox could shadow."""
    log = ImportLog()
    sys.meta_path.insert(0, log)
    for name in modules:
        if find_spec(name.partition(".")[0]):
            importlib.import_module(name)
    if "matplotlib.pyplot" in sys.modules:
        figures.preload()
    sys.meta_path.remove(log)
    return frozenset(name.partition(".")[0] for name in log.names.union(sys.modules))


def _compile_ahead() -> None:
    folder = os.path.dirname(__file__)
    for file in os.listdir(folder):
        name = f"{__package__}.{file.removesuffix('.py')}"
        if file.endswith(".py") and name not in sys.modules:
            _compiled[name] = SourceFileLoader(name, os.path.join(folder, file)).get_code(name)
    sys.path_importer_cache[folder] = FileFinder(folder, (CompiledAhead, [".py"]))


def _forget_this_process() -> None:
    """Drops what libraries have cached about the parent's files, which a worker does not share."""
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            del sys.path_importer_cache[folder]
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile).update(tempdir=None, _name_sequence=None)
    # Loaded fonts hold descriptors. A worker closing them later would close whatever had taken their numbers.
    if font_manager := sys.modules.get("matplotlib.font_manager"):
        font_manager._get_font.cache_clear()


def _warm_up(worker: Worker, times: int) -> None:
    """Runs a small program as a real run would.

    In the parent, that resolves lazy bindings, fills method caches and specialises bytecode. In a worker,
    it copies the pages that the real run will write to.
    """
    main, path = sys.modules["__main__"], sys.path.copy()
    program = os.path.join(os.path.dirname(__file__), "warm_up.py")
    request = os.fsencode(f"5\0python3\0main.py\0script\0{os.devnull}\0{program}\0") + worker.environment
    for _ in range(times):
        worker.adopt(request)
        with contextlib.suppress(SystemExit):
            script.run(os.devnull, [program])
        teardown.flush_streams()
        teardown.is_finished()
    sys.modules["__main__"], sys.path[:], script.status = main, path, None


def _stop_library_threads() -> None:
    """OpenBLAS stops its threads in a fork handler, and starts them again on demand."""
    pid = os.fork()
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)
