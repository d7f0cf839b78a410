"""Finds the series, bars, boxes and wedges among the artists of one plot."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from matplotlib import collections, colors, container, lines, patches

from .chart_axis import Axis, number, short, text

MAX_SERIES = 200
BOX_FIELDS = {
    "min": "whislo",
    "first_quartile": "q1",
    "median": "med",
    "third_quartile": "q3",
    "max": "whishi",
}

Element = dict[str, Any]


class Plot:
    """One set of axes. Each reader returns at most about `budget` values, and notes when it left some out."""

    def __init__(self, axes: Any, budget: int) -> None:
        self.axes = axes
        self.budget = budget
        self.truncated = False
        self.x = Axis(axes.xaxis)
        self.y = Axis(axes.yaxis)
        self._legend = _legend_by_colour(axes)

    def wedges(self) -> list[Element]:
        wedges = [patch for patch in self.axes.patches if isinstance(patch, patches.Wedge)]
        return [
            {
                "label": _own_label(wedge) or self._legend.get(_colour(wedge), f"Slice {index}"),
                "angle": number(round(abs(float(wedge.theta2 - wedge.theta1)), 4)),
                "radius": number(wedge.r),
            }
            for index, wedge in enumerate(self._first(wedges, self.budget), 1)
        ]

    def boxes(self) -> list[Element]:
        medians = self._first([line for line in self.axes.lines if hasattr(line, "sandlot_box")], MAX_SERIES)
        return [self._box(median, self.budget // len(medians)) for median in medians]

    def _box(self, median: Any, budget: int) -> Element:
        statistics, box = median.sandlot_box
        xs, ys = median.get_data()
        axis, span = (self.y, ys) if xs[0] == xs[-1] or math.isnan(xs[0]) else (self.x, xs)
        return {
            "label": axis.name(float(span[0] + span[-1]) / 2),
            "group": self._legend.get(_colour(box)),
            **{field: number(statistics[key]) for field, key in BOX_FIELDS.items()},
            "outliers": [number(value) for value in self._thin(statistics.get("fliers", []), budget)],
        }

    def bars(self) -> list[Element]:
        groups = [group for group in self.axes.containers if isinstance(group, container.BarContainer)]
        groups = self._first([group for group in groups if any(map(_is_placed, group))], MAX_SERIES)
        return [
            bar
            for index, group in enumerate(groups, 1)
            for bar in self._bars(group, f"Series {index}", self.budget // len(groups))
        ]

    def _bars(self, group: Any, default_name: str, budget: int) -> Iterator[Element]:
        bars = self._first(group.patches, budget)
        if group.orientation == "horizontal":
            axis, shapes = self.y, [(bar.get_y(), bar.get_height(), bar.get_width()) for bar in bars]
        else:
            axis, shapes = self.x, [(bar.get_x(), bar.get_width(), bar.get_height()) for bar in bars]
        spans = [(float(start), float(start + width)) for start, width, _ in shapes]
        if bins := getattr(group, "sandlot_edges", None):
            spans = list(zip(bins, bins[1:]))
        binned = axis.scale != "categorical" and (bins or _are_bins(spans))
        name = _own_label(group) or (_own_label(bars[0]) if not _own_label(bars[-1]) else None)
        for bar, (start, end), (_, _, value) in zip(bars, spans, shapes):
            element = {
                "label": axis.name((start + end) / 2),
                "group": name or self._legend.get(_colour(bar)) or _own_label(bar) or default_name,
                "value": number(value),
            }
            if binned:
                edges = [axis.value(start), axis.value(end)]
                label = " to ".join(f"{edge:.6g}" if isinstance(edge, float) else str(edge) for edge in edges)
                element.update(label=label, start=edges[0], end=edges[1])
            yield element

    def series(self) -> list[Element]:
        found = self._first([series for series in self._find_series() if len(series[2])], MAX_SERIES)
        elements = []
        for index, (kind, label, points) in enumerate(found, 1):
            xs, ys = self._thin(points, self.budget // len(found)).T.tolist()
            pairs = [list(pair) for pair in zip(self.x.values(xs), self.y.values(ys))]
            elements.append({"label": label or f"Series {index}", "kind": kind, "points": pairs})
        return elements

    def _find_series(self) -> Iterator[tuple[str, str | None, Any]]:
        error_bars = [bars for bars in self.axes.containers if isinstance(bars, container.ErrorbarContainer)]
        caps = {cap for bars in error_bars for cap in bars.lines[1]}
        labels = {bars.lines[0]: _own_label(bars) for bars in error_bars}
        for artist in self.axes.get_children():
            if not artist.get_visible() or artist in caps:
                continue
            if isinstance(artist, collections.PathCollection):
                yield from self._scatters(artist)
            # Rules such as axhline() are placed partly by the frame, and are not data.
            elif isinstance(artist, lines.Line2D) and artist.get_transform() == self.axes.transData:
                label = _own_label(artist) or labels.get(artist) or self._legend.get(_colour(artist))
                yield "scatter" if artist.get_linestyle() == "None" else "line", label, artist.get_xydata()

    def _scatters(self, dots: Any) -> Iterator[tuple[str, str | None, Any]]:
        points = dots.get_offsets().astype(float)
        points = points.filled(math.nan) if hasattr(points, "filled") else points
        faces = dots.get_facecolors()
        if self._legend and len(faces) == len(points) > 1:
            # seaborn draws every hue in one collection; only the colours tell them apart.
            masks = {label: abs(faces[:, :3] - rgb).max(axis=1) < 1e-3 for rgb, label in self._legend.items()}
            matches: Any = sum(masks.values())
            if (matches == 1).all():
                yield from (("scatter", label, points[mask]) for label, mask in masks.items())
                return
        yield "scatter", _own_label(dots) or self._legend.get(_colour(dots)), points

    def _first(self, items: list[Any], limit: int) -> list[Any]:
        self.truncated |= len(items) > limit
        return items[: max(limit, 1)]

    def _thin(self, items: Any, limit: int) -> Any:
        """Evenly spaced items, the first and the last among them."""
        limit = max(limit, 2)
        if len(items) <= limit:
            return items
        self.truncated = True
        return items[[index * (len(items) - 1) // (limit - 1) for index in range(limit)]]


def _is_placed(bar: Any) -> bool:
    """seaborn draws bars of no size or no position, to pick a colour or to fill its legend."""
    return bool(bar.get_width() or bar.get_height()) and not (
        math.isnan(bar.get_x()) and math.isnan(bar.get_height())
    )


def _are_bins(spans: list[tuple[float, float]]) -> bool:
    """Whether bars touch as a histogram's do, other than by standing one on each whole number."""
    touching = all(
        abs(end - following) <= abs(end - start) * 1e-6
        for (start, end), (following, _) in zip(spans, spans[1:])
    )
    discrete = all(short(end - start) == "1" and short((start + 0.5) % 1) == "0" for start, end in spans)
    return len(spans) > 1 and touching and not discrete


def _own_label(artist: Any) -> str | None:
    label = text(artist.get_label() or "")
    return label if label and not label.startswith("_") else None


def _colour(artist: Any) -> tuple[float, ...]:
    """An artist's one colour, without opacity; empty if it has none or many."""
    if isinstance(artist, lines.Line2D):
        found = colors.to_rgba_array(artist.get_color())
    elif isinstance(artist, (patches.Patch, collections.Collection)):
        found = colors.to_rgba_array(artist.get_facecolor())
    else:
        return ()
    if not len(found) or (found != found[0]).any():
        return ()
    return tuple(round(float(part), 4) for part in found[0][:3])


def _legend_by_colour(axes: Any) -> dict[tuple[float, ...], str]:
    """Names that exist only in a legend, as seaborn's and those of legend(["a", "b"]) do."""
    legend = axes.get_legend() or next(iter(axes.figure.legends), None)
    if legend is None:
        return {}
    handles = legend.legend_handles if hasattr(legend, "legend_handles") else legend.legendHandles
    entries = [(_colour(handle), text(label.get_text())) for handle, label in zip(handles, legend.texts)]
    colours = [colour for colour, _ in entries]
    return {colour: label for colour, label in entries if colour and colours.count(colour) == 1}
