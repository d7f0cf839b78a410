"""Reads one axis of a plot, and turns its coordinates back into numbers, dates or category names."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

from matplotlib import category, dates, ticker

MAX_TEXT = 200
MAX_TICKS = 1000
UNIT = re.compile(r"\s\(([^()]+)\)\s*$|\[([^\[\]]+)\]\s*$")


def text(value: object) -> str:
    return str(value)[:MAX_TEXT]


def number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def short(value: float) -> str:
    # Rounding removes what is left of adding half a bar's width to its edge.
    return f"{round(value, 12) + 0.0:.10g}"


class Axis:
    def __init__(self, axis: Any) -> None:
        self.label = text(axis.get_label_text()) or None
        locator, formatter = axis.get_major_locator(), axis.get_major_formatter()
        ticks = [float(tick) for tick in axis.get_majorticklocs()]
        labels = dict(zip(ticks, map(text, formatter.format_ticks(ticks))))
        low, high = sorted(axis.get_view_interval())
        slack = (high - low) * 1e-9
        self.ticks = {tick: labels[tick] for tick in ticks[:MAX_TICKS] if low - slack <= tick <= high + slack}
        # pandas plots a regular time series by the numbers of its periods, not by matplotlib's dates.
        self._period = getattr(axis.axes, "freq", None) if axis.axis_name == "x" else None
        self._names: dict[float, str] = {}
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        if self._period or isinstance(locator, dates.DateLocator) or "Date" in type(converter).__name__:
            self.scale = "datetime"
        elif _has_own_labels(formatter) and any(name != short(tick) for tick, name in labels.items()):
            self.scale = "categorical"
            self._names = {tick: name for tick, name in labels.items() if name}
        else:
            self.scale = text(axis.get_scale())

    def fields(self, prefix: str) -> dict[str, Any]:
        unit = UNIT.search(self.label or "")
        return {
            f"{prefix}_label": self.label,
            f"{prefix}_unit": (unit[1] or unit[2]) if unit else None,
            f"{prefix}_scale": self.scale,
            f"{prefix}_ticks": [self.value(tick) for tick in self.ticks],
            f"{prefix}_tick_labels": list(self.ticks.values()),
        }

    def value(self, position: float) -> float | str | None:
        if self.scale != "datetime" or not math.isfinite(position):
            return number(position)
        if self._period:
            period = sys.modules["pandas"].Period(ordinal=round(position), freq=self._period)
            return str(period.start_time.isoformat())
        return str(dates.num2date(position).replace(tzinfo=None).isoformat())

    def values(self, positions: Sequence[float]) -> list[Any]:
        """Category names only if every position has one, so that a series holds one kind of value."""
        if self._names and all(at in self._names or not math.isfinite(at) for at in positions):
            return [self._names.get(at) for at in positions]
        return [self.value(at) for at in positions]

    def name(self, position: float) -> str:
        """What to call a bar or a box here. Those of one group stand around their category's tick."""
        if position in self._names:
            return self._names[position]
        nearest = min(self._names, key=lambda tick: abs(tick - position), default=math.inf)
        if abs(nearest - position) <= 0.5:
            return self._names[nearest]
        value = self.value(position)
        return value if isinstance(value, str) else short(position)


def _has_own_labels(formatter: Any) -> bool:
    # set_ticklabels() installs a partial; any other function only formats numbers, as currency for instance.
    return isinstance(formatter, (category.StrCategoryFormatter, ticker.FixedFormatter)) or isinstance(
        getattr(formatter, "func", None), functools.partial
    )
