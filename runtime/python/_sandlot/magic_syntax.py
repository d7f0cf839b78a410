"""Translates notebook syntax into Python, keeping every line's number."""

from __future__ import annotations

import re

# The name, among the builtins, of the object whose methods the translated code calls.
HANDLE = "__sandlot__"

# The patterns are compiled on first use, since most cells are plain Python.
CELL_MAGIC = r"(\s*)%%(\w+)[ \t]*(.*)\n?"
LINE_MAGIC = r"([ \t]*(?:[\w.][\w., \t]*=[ \t]*)?)(!|%(?=[A-Za-z_]))((?:\\\n|.)*)"
TOKEN = "|".join(
    [
        r"#[^\n]*",
        *(rf"{quote * 3}(?:\\.|[^\\])*?(?:{quote * 3}|\Z)" for quote in "'\""),
        *(rf"{quote}(?:\\.|[^\\\n{quote}])*{quote}" for quote in "'\""),
        r"\\\n|[][(){}\n]",
    ]
)
DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def translate(source: str) -> str:
    source = _dedent(source)
    if match := re.match(CELL_MAGIC, source):
        blank_lines, body = match[1].count("\n"), source[match.end() :]
        return "\n" * blank_lines + f"{HANDLE}.cell({match[2]!r}, {match[3].strip()!r}, {body!r})"
    parts, position = [], 0
    while position < len(source):
        if match := re.compile(LINE_MAGIC).match(source, position):
            parts.append(_call(*match.groups()))
            position = match.end()
        end = _end_of_statement(source, position)
        parts.append(source[position:end])
        position = end
    return "".join(parts)


def _dedent(source: str) -> str:
    """A cell pasted with all its lines indented is taken as if it were not, as in notebooks."""
    first = re.search(r"^([ \t]*)[^\s#]", source, re.MULTILINE)
    return re.sub(f"(?m)^{first[1]}", "", source) if first and first[1] else source


def _call(before: str, sign: str, text: str) -> str:
    padding = "\n" * text.count("\n")
    text = text.replace("\\\n", " ").strip()
    if sign == "!":
        return f"{before}{HANDLE}.{'capture' if '=' in before else 'shell'}({text!r}{padding})"
    name, _, arguments = text.replace("\t", " ", 1).partition(" ")
    return f"{before}{HANDLE}.line({name!r}, {arguments.strip()!r}{padding})"


def _end_of_statement(source: str, position: int) -> int:
    """Just past the next line break that is outside strings and brackets."""
    depth = 0
    for token in re.compile(TOKEN, re.DOTALL).finditer(source, position):
        depth += DEPTH.get(token[0], 0)
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(source)
