"""Describes a matplotlib figure as a chart."""

from __future__ import annotations

from typing import Any

from . import chart_picture


def describe(figure: Any) -> dict[str, Any]:
    return {"type": "unknown", "title": None, "elements": [], "png": chart_picture.render(figure)}
