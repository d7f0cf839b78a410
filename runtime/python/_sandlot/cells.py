"""Compiles cells and runs them in a `__main__` of their own."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextlib
import itertools
import linecache
import sys
from types import CodeType, ModuleType
from typing import Any

from . import awaiting, magic_syntax
from .import_hooks import when_imported

FUTURE_FLAGS = __future__.annotations.compiler_flag
SHORT_CELL = 200


class Cell:
    """Groups of code objects to evaluate in order. The last one gives the cell's value."""

    def __init__(self, groups: list[list[CodeType]], silent: bool) -> None:
        self.groups = groups
        self.silent = silent


class Interpreter:
    def __init__(self) -> None:
        main = ModuleType("__main__")
        self.namespace = vars(main)
        self.namespace["__builtins__"] = builtins
        self.filename = ""
        self._flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._class_files: dict[str, str] = {}
        sys.modules["__main__"] = main
        when_imported("inspect", self._patch_inspect)
        when_imported("multiprocessing.context", _fork_by_default)

    def compile_cell(self, source: str, number: int) -> Cell:
        source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.filename = f"<cell {number}>"
        # With no modification time, an entry is never checked against the disk and dropped.
        lines = [line + "\n" for line in source.split("\n")]
        linecache.cache[self.filename] = (len(source), None, lines, self.filename)
        return self.compile(source, self.filename)

    def compile(self, source: str, filename: str) -> Cell:
        # A short expression needs no syntax tree, and building one would be most of its cost. With a
        # backslash, a failed try could repeat the warning about an invalid escape.
        if len(source) <= SHORT_CELL and "\\" not in source:
            with contextlib.suppress(SyntaxError):
                return Cell([[compile(source, filename, "eval", self._flags, dont_inherit=True)]], False)
        source, statements = self._parse(source, filename)
        for statement in statements:
            if isinstance(statement, ast.ClassDef):
                self._class_files[statement.name] = filename
        last = statements[-1] if statements else None
        codes = self._compile_group(statements, filename, last)
        groups = [codes]
        if awaiting.is_needed(codes) and "asyncio.run" in source:
            # asyncio.run() refuses to start inside the loop that the cell's other statements need.
            parts = itertools.groupby(statements, _starts_own_loop)
            groups = [self._compile_group(list(part), filename, last) for _, part in parts]
        return Cell(groups, last is not None and _ends_in_semicolon(source, last))

    def run(self, cell: Cell, scope: tuple[dict[str, Any], Any] | None = None) -> Any:
        names = scope or (self.namespace, self.namespace)
        value = None
        for codes in cell.groups:
            if awaiting.is_needed(codes):
                value = awaiting.run(codes, *names)
            else:
                for code in codes:
                    value = eval(code, *names)
        return value

    def _parse(self, source: str, filename: str) -> tuple[str, list[ast.stmt]]:
        """Only what is not Python is searched for magics, so valid Python is never rewritten."""
        flags = self._flags | ast.PyCF_ONLY_AST
        try:
            return source, compile(source, filename, "exec", flags, dont_inherit=True).body
        except SyntaxError:
            translated = magic_syntax.translate(source)
            if translated == source:
                raise
        return translated, compile(translated, filename, "exec", flags, dont_inherit=True).body

    def _compile_group(self, statements: list[ast.stmt], filename: str, last: object) -> list[CodeType]:
        tail = statements[-1] if statements else None
        expression = tail.value if tail is last and isinstance(tail, ast.Expr) else None
        body = statements[:-1] if expression else statements
        codes = []
        if body:
            codes.append(compile(ast.Module(body, []), filename, "exec", self._flags, dont_inherit=True))
            self._flags |= codes[0].co_flags & FUTURE_FLAGS
        if expression:
            codes.append(
                compile(ast.Expression(expression), filename, "eval", self._flags, dont_inherit=True)
            )
        return codes

    def _patch_inspect(self, inspect: Any) -> None:
        """inspect looks for a class in its module's file, but this `__main__` has a file for each cell."""
        original = inspect.getfile

        def getfile(object: Any) -> Any:
            if isinstance(object, type) and object.__module__ == "__main__":
                return self._class_files.get(object.__qualname__.partition(".")[0]) or original(object)
            return original(object)

        inspect.getfile = getfile


def _fork_by_default(context: Any) -> None:
    """Keeps fork as multiprocessing's default, as before Python 3.14: only a fork has the cells' functions.

    Calling set_start_method() here would make the user's own call fail, so this sets the private default.
    """
    context._default_context._default_context = context.ForkContext()


def _starts_own_loop(statement: ast.stmt) -> bool:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(ast.unparse(call.func) == "asyncio.run" for call in calls)


def _ends_in_semicolon(source: str, last: ast.stmt) -> bool:
    if ";" not in source:
        return False
    line = source.split("\n")[(last.end_lineno or 1) - 1]
    return line.encode()[last.end_col_offset :].lstrip().startswith(b";")
