"""Draws a figure as a PNG of bounded size."""

from __future__ import annotations

import base64
import io
from typing import Any

MAX_DPI = 100
MAX_SIDE_PIXELS = 2000
MAX_PNG_BYTES = 1 << 20
MARGIN_INCHES = 0.1


def render(figure: Any) -> str:
    """The picture in base64, with whatever hangs over the figure's edge, such as a legend."""
    box = _extent(figure)
    dpi = min(figure.dpi, MAX_DPI, MAX_SIDE_PIXELS / max(box.width, box.height))
    while True:
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=dpi, bbox_inches=box)
        if png.tell() <= MAX_PNG_BYTES:
            return base64.b64encode(png.getvalue()).decode()
        dpi *= 0.7


def _extent(figure: Any) -> Any:
    try:
        if figure.get_layout_engine():
            figure.draw_without_rendering()
        return figure.get_tightbbox().padded(MARGIN_INCHES)
    except (AttributeError, TypeError):
        # Before 3.6, matplotlib measures only with a renderer in hand.
        return figure.bbox_inches
