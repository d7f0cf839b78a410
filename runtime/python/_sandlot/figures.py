"""Charts for the drivers. Every run imports this, so the work lives in modules that load with matplotlib."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_emit: Callable[[dict[str, Any]], None] | None = None
_unhooked = ["matplotlib.figure", "matplotlib.pyplot"]


def watch(emit: Callable[[dict[str, Any]], None]) -> None:
    """Send `chart` events to `emit` from now on, whenever matplotlib is imported."""
    global _emit
    _emit = emit
    for name in [name for name in _unhooked if name in sys.modules]:
        _hook(sys.modules[name])
    if _unhooked and _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def flush() -> None:
    """End a run: emit its figures that are not yet emitted, and close them."""
    if "matplotlib.figure" not in _unhooked:
        from . import figure_tracker

        figure_tracker.end_run()


def preload() -> None:
    """Draw and describe one chart, so that forks find the modules and fonts loaded."""
    from importlib import import_module

    from . import charts

    pyplot = import_module("matplotlib.pyplot")
    watch(_emit or (lambda event: None))
    figure, axes = pyplot.subplots()
    axes.bar(["a", "b"], [1, 2], label="c")
    axes.legend()
    charts.describe(figure)
    pyplot.close(figure)


def _send(event: dict[str, Any]) -> None:
    if _emit:
        _emit(event)


def _hook(module: ModuleType) -> None:
    from . import figure_tracker

    _unhooked.remove(module.__name__)
    figure_tracker.hook(module, _send)


class _Finder:
    """Lets the usual finders load matplotlib's modules, then hooks each before its importer sees it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _unhooked:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                if module.__name__ in _unhooked:
                    _hook(module)

            loader.exec_module = execute_and_hook
        return spec


_finder = _Finder()
