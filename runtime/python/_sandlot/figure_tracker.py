"""Decides when a matplotlib figure becomes a chart.

A figure is emitted once: when it is shown, or else in its last state, which is at the end of the run if it
is open, and just before it is cleared or closed if it was saved. Clearing a figure starts a new chart, and
so does changing one that has been emitted.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

MAX_CHARTS = 50
ANIMATION_FRAME_FORMATS = ("raw", "rgba")


class _Run:
    def __init__(self) -> None:
        self.emitted: weakref.WeakSet[Any] = weakref.WeakSet()
        self.saved: list[Any] = []
        self.last_shown: Any = None
        self.count = 0
        self.rendering = False


_run = _Run()
_ever_emitted: weakref.WeakSet[Any] = weakref.WeakSet()
_send: Callable[[dict[str, Any]], None]


def hook(module: Any, send: Callable[[dict[str, Any]], None]) -> None:
    """Instrument `matplotlib.figure` or `matplotlib.pyplot`."""
    global _send
    _send = send
    if module.__name__ == "matplotlib.pyplot":
        _wrap(module, show=_pyplot_show, close=_pyplot_close, savefig=_pyplot_savefig)
    else:
        _wrap(module.Figure, show=_figure_show, savefig=_figure_savefig, clear=_figure_clear)
        _wrap(module.Axes, clear=_axes_clear, cla=_axes_clear, bxp=_axes_bxp, hist=_axes_hist)
        os.register_at_fork(after_in_child=_leave_figures_to_parent)


def show(figure: Any) -> None:
    """Emit a figure unless this run already has. A failure loses the chart, but never fails the run."""
    if figure in _run.saved:
        _run.saved.remove(figure)
    _forget_if_changed(figure)
    if figure in _run.emitted or _is_blank(figure):
        return
    _run.emitted.add(figure)
    _ever_emitted.add(figure)
    _run.count += 1
    if _run.count == MAX_CHARTS + 1:
        _warn(f"only the first {MAX_CHARTS} charts of a run are returned")
    if _run.count > MAX_CHARTS:
        return
    _run.rendering = True
    try:
        from . import charts

        _send({"type": "chart", "chart": charts.describe(figure)})
    except Exception as error:
        _warn(f"a figure could not be drawn: {type(error).__name__}: {error}")
    finally:
        _run.rendering = False
        figure.stale = False


def _forget_if_changed(figure: Any) -> None:
    """matplotlib marks a figure as stale whenever anything in it is changed."""
    if figure in _run.emitted and figure.stale and not _run.rendering:
        _run.emitted.discard(figure)
        _ever_emitted.discard(figure)


def end_run() -> None:
    global _run
    with contextlib.suppress(Exception):
        _show_all()
    _run = _Run()


def _show_all() -> None:
    opened = _open_figures()
    for figure in [figure for figure in _run.saved if figure not in opened] + opened:
        show(figure)
    if opened:
        _run.last_shown = sys.modules["matplotlib.pyplot"].gcf()
        sys.modules["matplotlib.pyplot"].close("all")


def _open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = helpers.Gcf.get_all_fig_managers() if helpers else []
    return [manager.canvas.figure for manager in sorted(managers, key=lambda manager: int(manager.num))]


def _is_blank(figure: Any) -> bool:
    drawn = (figure.texts, figure.images, figure.lines, figure.patches, figure.artists, figure.legends)
    return not any(drawn) and not any(
        axes.has_data() or axes.texts or axes.tables or axes.artists or axes.get_title()
        for axes in figure.axes
    )


def _warn(text: str) -> None:
    with contextlib.suppress(Exception):
        print(f"sandlot: {text}", file=sys.stderr)


def _leave_figures_to_parent() -> None:
    """In a forked child, the figures so far are the parent's to emit."""
    for figure in _run.saved + _open_figures():
        _run.emitted.add(figure)
        figure.stale = False
    _run.saved.clear()


def _wrap(owner: Any, **replacements: Callable[..., Any]) -> None:
    """Replace functions of `owner`; each replacement gets the original as its first argument."""

    def wrap(original: Any, replacement: Callable[..., Any]) -> Any:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        return wrapper

    for name, replacement in replacements.items():
        setattr(owner, name, wrap(getattr(owner, name), replacement))


def _pyplot_show(_original: Any, *_args: Any, block: bool | None = None, **_kwargs: Any) -> None:
    # A blocking show returns when the windows are closed, so programs expect a new figure after it.
    if block is False:
        for figure in _open_figures():
            _emit_later(figure)
    else:
        _show_all()


def _pyplot_close(original: Any, *args: Any, **kwargs: Any) -> None:
    before = _open_figures()
    original(*args, **kwargs)
    for figure in before:
        if figure in _run.saved and figure not in _open_figures():
            show(figure)


def _pyplot_savefig(original: Any, *args: Any, **kwargs: Any) -> Any:
    # Without a screen, show() then savefig() saves the figure; closing it must not make that a blank page.
    if _run.last_shown is not None and not _open_figures():
        return _run.last_shown.savefig(*args, **kwargs)
    return original(*args, **kwargs)


def _figure_show(_original: Any, figure: Any, *_args: Any, **_kwargs: Any) -> None:
    show(figure)


def _figure_savefig(original: Any, figure: Any, *args: Any, **kwargs: Any) -> Any:
    _forget_if_changed(figure)
    result = original(figure, *args, **kwargs)
    # Saving changes some of the figure's settings and puts them back.
    if figure in _run.emitted:
        figure.stale = False
    if not _run.rendering and kwargs.get("format") not in ANIMATION_FRAME_FORMATS:
        _emit_later(figure)
    return result


def _emit_later(figure: Any) -> None:
    if figure not in _ever_emitted and figure not in _run.saved and len(_run.saved) <= MAX_CHARTS:
        _run.saved.append(figure)


def _start_over(figure: Any) -> None:
    if figure in _run.saved:
        show(figure)
    _run.emitted.discard(figure)
    _ever_emitted.discard(figure)


def _figure_clear(original: Any, figure: Any, *args: Any, **kwargs: Any) -> Any:
    _start_over(figure)
    return original(figure, *args, **kwargs)


def _axes_clear(original: Any, axes: Any) -> Any:
    # Axes also clear themselves while they are being built, before they have any children.
    if getattr(axes, "_children", None) and axes.figure is not None:
        _start_over(axes.figure)
    return original(axes)


def _axes_hist(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Leave the bins' edges on the bars, which are narrower when several data sets share them."""
    counts, edges, drawn = original(*args, **kwargs)
    for bars in [drawn] if hasattr(drawn, "patches") else drawn:
        if hasattr(bars, "patches"):
            bars.sandlot_edges = edges.tolist()
    return counts, edges, drawn


def _axes_bxp(original: Any, axes: Any, bxpstats: Any, *args: Any, **kwargs: Any) -> Any:
    """Leave each box's statistics on its median line: once drawn, a box is only loose lines."""
    parts = original(axes, bxpstats, *args, **kwargs)
    boxes = parts["boxes"] or [None] * len(parts["medians"])
    for median, statistics, box in zip(parts["medians"], bxpstats, boxes):
        median.sandlot_box = (statistics, box)
    return parts
