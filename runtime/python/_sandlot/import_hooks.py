"""Adapts a library only once the user's code has imported it, so that other runs pay nothing."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_waiting: dict[str, Callable[[Any], None]] = {}


def when_imported(name: str, adapt: Callable[[Any], None]) -> None:
    """Calls `adapt` with the module: now if it is loaded, else before its first importer sees it."""
    if name in sys.modules:
        adapt(sys.modules[name])
        return
    _waiting[name] = adapt
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                if module.__name__ in _waiting:
                    _waiting.pop(module.__name__)(module)

            loader.exec_module = execute_and_adapt
        return spec


_finder = _Finder()
