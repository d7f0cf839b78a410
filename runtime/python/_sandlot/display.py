"""Rich output: `display()`, and the MIME bundle of an object."""

from __future__ import annotations

import binascii
import builtins
import contextlib
import sys
from collections.abc import Callable
from typing import Any

from . import plain_data
from .import_hooks import when_imported

DATAFRAME = "application/vnd.sandlot.dataframe+json"
DATAFRAME_SHAPE = "application/vnd.sandlot.dataframe-shape+json"
MAX_TEXT = 256 * 1024
MAX_BUNDLE_BYTES = 8 << 20
PLAIN_TYPES = (int, float, str, bool, bytes, tuple, set)
REPR_METHODS = {
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_json_": "application/json",
    "_repr_javascript_": "application/javascript",
    "_repr_pdf_": "application/pdf",
}

_emit: Callable[[dict[str, Any]], None]


def install(emit: Callable[[dict[str, Any]], None]) -> None:
    global _emit
    _emit = emit
    vars(builtins)["display"] = display
    # IPython 8 moved these functions from the second module to the first.
    when_imported("IPython.core.display_functions", _adapt_ipython)
    when_imported("IPython.core.display", _adapt_ipython)
    when_imported("PIL.Image", _adapt_pillow)


def display(*objects: Any, raw: bool = False, display_id: Any = None, **_options: Any) -> Any:
    """Adds each object to the cell's result. With `raw`, the objects are MIME bundles already."""
    for item in objects:
        if raw:
            publish(item)
        elif not _show_figure(item):
            _emit({"type": "display", "data": bundle(item)})
    ipython = sys.modules.get("IPython.display")
    return ipython.DisplayHandle(display_id) if ipython and display_id else None


def publish(data: dict[str, Any], *_arguments: Any, **_options: Any) -> None:
    _emit({"type": "display", "data": _encode_bundle(data)})


def bundle(value: Any) -> dict[str, Any]:
    """Every format that `value` offers, and always text/plain. A figure goes out as a chart instead."""
    formats = {} if type(value) in PLAIN_TYPES or _show_figure(value) else _formats(value)
    data = _encode_bundle(formats)
    text = data.get("text/plain") or repr(value)
    if len(text) > MAX_TEXT:
        text = f"{text[:MAX_TEXT]}\n[{len(text) - MAX_TEXT} characters left out]"
    for mime, content in formats.items():
        if mime not in data and isinstance(content, (str, bytes)) and len(content) > MAX_TEXT:
            text += f"\n[{mime} left out: a display holds at most {MAX_BUNDLE_BYTES >> 20} MiB]"
    data["text/plain"] = text
    return data


def _show_figure(value: Any) -> bool:
    module = sys.modules.get("matplotlib.figure")
    if module is None or not isinstance(value, module.Figure):
        return False
    from . import figure_tracker

    figure_tracker.show(value)
    return True


def _formats(value: Any) -> dict[str, Any]:
    offered = _call_repr_method(value, "_repr_mimebundle_", include=None, exclude=None)
    formats = dict(offered) if isinstance(offered, dict) else {}
    for method, mime in REPR_METHODS.items():
        # Pillow offers the same picture as both.
        if mime not in formats and not (mime == "image/jpeg" and formats.get("image/png")):
            formats[mime] = _call_repr_method(value, method)
    if isinstance(value, (list, dict)) and formats.get("application/json") is None:
        formats["application/json"] = value
    if isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        with contextlib.suppress(Exception):
            formats[DATAFRAME] = plain_data.columns(value)
            formats[DATAFRAME_SHAPE] = plain_data.shape_if_cut(value)
    return formats


def _call_repr_method(value: Any, method: str, **options: Any) -> Any:
    """Returns None if the method is missing or raises.

    It is looked up on the type, which skips classes and objects whose __getattr__ accepts any name.
    """
    try:
        answer = getattr(value, method)(**options) if hasattr(type(value), method) else None
    except Exception:
        return None
    # A pair is the content and its metadata.
    return answer[0] if isinstance(answer, tuple) and len(answer) == 2 else answer


def _encode_bundle(formats: dict[str, Any]) -> dict[str, Any]:
    """The formats that can be sent, as text, base64 or JSON, as far as they fit in one bundle."""
    data, room = {}, MAX_BUNDLE_BYTES
    for mime, content in formats.items():
        if content is None or not isinstance(mime, str) or not mime.isprintable():
            continue
        with contextlib.suppress(Exception):
            data[mime], size = _encode(mime, content, room)
            room -= size
    return data


def _encode(mime: str, content: Any, room: int) -> tuple[Any, int]:
    if mime.endswith("json"):
        return plain_data.convert(content, room)
    if isinstance(content, bytes):
        is_text = mime.startswith("text/") or mime.endswith("xml")
        content = (content if is_text else binascii.b2a_base64(content, newline=False)).decode()
    if not isinstance(content, str):
        raise TypeError(f"{mime} is neither text nor bytes")
    if mime in ("image/png", "image/jpeg"):
        content = content.strip()
    return plain_data.convert(content, room)


def _adapt_ipython(module: Any) -> None:
    replacements = {"display": display, "publish_display_data": publish, "clear_output": _clear_output}
    vars(module).update({name: function for name, function in replacements.items() if name in vars(module)})


def _clear_output(wait: bool = False) -> None:
    """Output that was sent cannot be taken back."""


def _adapt_pillow(module: Any) -> None:
    module.Image.show = lambda image, title=None: display(image)
