"""Charts for the drivers. Every run imports this, so the work lives in modules that load with matplotlib."""

from __future__ import annotations

from .import_hooks import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

_emit: Callable[[dict[str, Any]], None] | None = None
_hooked = False


def watch(emit: Callable[[dict[str, Any]], None]) -> None:
    """Sends `chart` events to `emit` from now on, whenever matplotlib is imported."""
    global _emit
    if _emit is None:
        when_imported("matplotlib.figure", _hook)
        when_imported("matplotlib.pyplot", _hook)
    _emit = emit


def flush() -> None:
    """Ends a run: emits its figures that are not yet emitted, and closes them."""
    if _hooked:
        from . import figure_tracker

        figure_tracker.end_run()


def preload() -> None:
    """Draws and describes one chart, so that forks find the modules and fonts loaded."""
    from matplotlib import pyplot

    from . import charts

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
    global _hooked
    from . import figure_tracker

    figure_tracker.hook(module, _send)
    _hooked = True
