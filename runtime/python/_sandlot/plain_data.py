"""Turns Python values into JSON values that any reader takes: bounded, shallow, with 64-bit integers."""

from __future__ import annotations

import sys
from typing import Any

MAX_DEPTH = 32
MAX_ROWS = 1000
MAX_COLUMNS = 100
# Counted for each value, so that the limit on size also limits the time spent on a long list.
VALUE_BYTES = 32


def convert(value: Any, room: int) -> tuple[Any, int]:
    """Returns the JSON value and roughly its size. Raises ValueError if there is none that fits in `room`."""
    used = 0

    def visit(item: Any, depth: int) -> Any:
        nonlocal used
        used += VALUE_BYTES + _size(item)
        if used > room or depth > MAX_DEPTH:
            raise ValueError("too large")
        if isinstance(item, dict):
            return {_key(visit(key, depth + 1)): visit(inner, depth + 1) for key, inner in item.items()}
        if isinstance(item, (list, tuple)):
            return [visit(inner, depth + 1) for inner in item]
        return _scalar(item)

    return visit(value, 0), used


def columns(frame: Any) -> dict[str, list[Any]]:
    """The start of a DataFrame, as {column: [values]}."""
    corner = frame.iloc[:MAX_ROWS, :MAX_COLUMNS]
    table: dict[str, list[Any]] = {}
    for position, label in enumerate(corner.columns):
        column = corner.iloc[:, position]
        name = f"{label}.{position}" if str(label) in table else str(label)
        table[name] = [
            None if absent else _cell(item) for item, absent in zip(column.tolist(), column.isna())
        ]
    return table


def shape_if_cut(frame: Any) -> dict[str, int] | None:
    """The size of a DataFrame of which `columns` gives only a part."""
    height, width = frame.shape
    return {"rows": height, "columns": width} if height > MAX_ROWS or width > MAX_COLUMNS else None


def _size(item: Any) -> int:
    if not isinstance(item, str):
        return 0
    return len(item) if item.isascii() else len(item.encode("ascii", "backslashreplace"))


def _scalar(item: Any) -> Any:
    numpy: Any = sys.modules.get("numpy")
    if hasattr(numpy, "generic") and isinstance(item, numpy.generic) and item.dtype.kind in "biuf":
        item = item.item()
    if item is None or isinstance(item, (str, float)) or (isinstance(item, int) and -(2**63) <= item < 2**63):
        return item
    raise ValueError(f"JSON cannot hold this {type(item).__name__}")


def _key(key: Any) -> str:
    if isinstance(key, list) or "\0" in str(key):
        raise ValueError("not a JSON key")
    return str(key)


def _cell(item: Any) -> Any:
    try:
        return _scalar(item)
    except ValueError:
        return item.isoformat() if hasattr(item, "isoformat") else str(item)
