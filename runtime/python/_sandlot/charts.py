"""Describes a matplotlib figure: its picture, and the data that can be read back from it.

docs/charts.md gives the schema.
"""

from __future__ import annotations

import warnings
from typing import Any

from matplotlib import collections

from . import chart_picture
from .chart_axis import text
from .chart_elements import Element, Plot

MAX_VALUES = 10_000
MAX_PLOTS = 64

Chart = dict[str, Any]


def describe(figure: Any) -> Chart:
    """Raises only if the figure cannot be drawn."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Drawing comes first because it settles the limits, ticks and colours.
        png = chart_picture.render(figure)
        return {**_read_figure(figure), "png": png}


def _read_figure(figure: Any) -> Chart:
    title = text(figure._suptitle.get_text()) if getattr(figure, "_suptitle", None) else None
    plots = [
        axes for axes in figure.axes if axes.get_visible() and axes.has_data() and not _is_colour_bar(axes)
    ] or figure.axes[:1]
    if not plots:
        return _chart("unknown", title, [])
    shown = plots[:MAX_PLOTS]
    charts = [_read_axes(axes, MAX_VALUES // len(shown)) for axes in shown]
    if len(charts) == 1:
        return {**charts[0], "title": charts[0]["title"] or title}
    truncated = len(plots) > MAX_PLOTS or any(chart["truncated"] for chart in charts)
    return _chart("composite", title, charts, truncated)


def _read_axes(axes: Any, budget: int) -> Chart:
    title = text(axes.get_title() or axes.get_title("left") or axes.get_title("right"))
    try:
        plot = Plot(axes, budget)
        kind, elements, overlays = _classify(plot)
        chart = _chart(kind, title, elements, plot.truncated)
        if kind != "pie":
            chart.update(plot.x.fields("x"), **plot.y.fields("y"))
        if kind == "bar":
            chart["overlays"] = overlays
        return chart
    except Exception:
        # Artists can be anything at all, and the picture is still worth having.
        return _chart("unknown", title, [])


def _classify(plot: Plot) -> tuple[str, list[Element], list[Element]]:
    """The plot's type, its elements, and any series drawn over its bars."""
    drawn = plot.axes.collections
    if plot.axes.name == "3d" or plot.axes.images or any(isinstance(c, collections.QuadMesh) for c in drawn):
        return "unknown", [], []
    if wedges := plot.wedges():
        return "pie", wedges, []
    if boxes := plot.boxes():
        return "box_and_whisker", boxes, []
    series = plot.series()
    # Short strokes beside bars or filled shapes are error bars, or the insides of violins.
    curves = [one for one in series if len(one["points"]) > 2 and not _is_stroke(one["points"])]
    if bars := plot.bars():
        return "bar", bars, curves
    if not series or (not curves and any(isinstance(c, collections.PolyCollection) for c in drawn)):
        return "unknown", [], []
    return series[0]["kind"], series, []


def _is_stroke(points: list[list[Any]]) -> bool:
    """seaborn draws an error bar with caps as one line: three strokes of two points, with gaps between."""
    return len(points) == 8 and points[2] == points[5] == [None, None]


def _is_colour_bar(axes: Any) -> bool:
    return hasattr(axes, "_colorbar") or axes.get_label() == "<colorbar>"


def _chart(kind: str, title: str | None, elements: list[Element], truncated: bool = False) -> Chart:
    return {"type": kind, "title": title or None, "elements": elements, "truncated": truncated}
