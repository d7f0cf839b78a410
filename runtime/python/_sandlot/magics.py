"""What `!command`, `%name` and `%%name` do. magic_syntax.py turns them into calls of `Magics`."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any

from . import display, import_paths
from .cell_settings import flush_output
from .cells import Interpreter

PLACEHOLDER = r"\{\{(.*?)\}\}|(?<!\$)\{([A-Za-z_][^{}]*)\}|(?<![\\$])\$([A-Za-z_]\w*)"
TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9))


class UsageError(Exception):
    __module__ = "builtins"


class Call:
    """One use of a magic, with the variables of the code around it."""

    def __init__(self, interpreter: Interpreter, arguments: str, body: str | None = None) -> None:
        frame = sys._getframe(2)
        self.interpreter = interpreter
        self.arguments = arguments
        self.body = body
        self.scope = (frame.f_globals, frame.f_locals)
        self.line = frame.f_lineno

    def expanded(self) -> str:
        """The arguments with Python values for {expression} and $name. Other braces are the shell's."""
        return re.sub(PLACEHOLDER, self._fill, self.arguments)

    def _fill(self, match: re.Match[str]) -> str:
        if match[1] is not None:
            return "{" + match[1] + "}"
        if match[3] and self.arguments.count("'", 0, match.start()) % 2:
            return match[0]
        try:
            value = eval(match[2] or match[3], *self.scope)
        except Exception:
            return match[0]
        return match[0] if callable(value) else str(value)

    def words(self) -> list[str]:
        import shlex

        return shlex.split(self.expanded())


class Magics:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter

    def shell(self, command: str) -> None:
        _spawn(["bash", "-c", Call(self._interpreter, command).expanded()])

    def capture(self, command: str) -> list[str]:
        import subprocess

        arguments = ["bash", "-c", Call(self._interpreter, command).expanded()]
        output: str = _spawn(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
        return output.splitlines()

    def line(self, name: str, arguments: str) -> Any:
        return _find(LINE_MAGICS, "%", name)(Call(self._interpreter, arguments))

    def cell(self, name: str, arguments: str, body: str) -> Any:
        return _find(CELL_MAGICS, "%%", name)(Call(self._interpreter, arguments, body))


def _find(table: dict[str, Callable[[Call], Any]], sign: str, name: str) -> Callable[[Call], Any]:
    if name not in table:
        raise UsageError(f"there is no {sign}{name}; there are {', '.join(sign + known for known in table)}")
    return table[name]


def _spawn(arguments: list[str], **options: Any) -> Any:
    import subprocess

    flush_output()
    finished = subprocess.run(arguments, encoding="utf-8", errors="replace", **options)
    import_paths.refresh()
    return finished


def _spawn_checked(name: str, arguments: list[str], **options: Any) -> None:
    import subprocess

    if status := _spawn(arguments, **options).returncode:
        raise subprocess.CalledProcessError(status, name)


def _pip(call: Call) -> None:
    _spawn_checked("pip", ["pip", *call.words()])


def _bash(call: Call) -> None:
    import tempfile

    # From a file, the script may be of any size, and its commands cannot swallow it as their input.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sh") as script:
        script.write(call.body or "")
        script.flush()
        _spawn_checked("bash", ["bash", script.name, *[word for word in call.words() if word != "-s"]])


def _program(name: str) -> Callable[[Call], None]:
    def run(call: Call) -> None:
        _spawn(["bash", "-c", f"{name} {call.expanded()}"])

    return run


def _run(call: Call) -> None:
    import runpy

    words = call.words()
    if not words or words[0].startswith("-"):
        raise UsageError("usage: %run PATH [ARGS]")
    argv, path = sys.argv, sys.path[:]
    sys.argv = words
    sys.path.insert(0, os.path.dirname(os.path.abspath(words[0])))
    try:
        names = runpy.run_path(words[0], run_name="__main__")
    finally:
        sys.argv, sys.path[:] = argv, path
    call.scope[0].update({name: value for name, value in names.items() if not name.startswith("__")})


def _config(call: Call) -> None:
    if not call.arguments.startswith("InlineBackend."):
        raise UsageError("%config takes only InlineBackend's settings, and ignores them")


def _cd(call: Call) -> None:
    os.chdir(os.path.expanduser(" ".join(word for word in call.words() if word != "-q") or "~"))
    print(os.getcwd())


def _env(call: Call) -> Any:
    if not call.arguments:
        return dict(os.environ)
    name, *value = re.split(r"\s*=\s*|\s+", call.expanded(), maxsplit=1)
    if value:
        os.environ[name] = value[0]
    elif name not in os.environ:
        raise UsageError(f"the environment has no {name}")
    return None if value else os.environ[name]


def _write_file(call: Call) -> None:
    words = call.words()
    paths = [word for word in words if word not in ("-a", "--append")]
    if len(paths) != 1:
        raise UsageError("usage: %%writefile [-a] PATH")
    append = len(words) > 1
    with open(os.path.expanduser(paths[0]), "a" if append else "w", encoding="utf-8") as file:
        file.write((call.body or "").removesuffix("\n") + "\n")
    print("Appending to" if append else "Writing", paths[0])


def _time(call: Call) -> Any:
    if call.body is None:
        cell = call.interpreter.compile(call.arguments, "<timed>")
    else:
        cell = call.interpreter.compile("\n" * call.line + call.body, call.interpreter.filename)
    wall, cpu = time.perf_counter(), time.process_time()
    value = call.interpreter.run(cell, call.scope)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"CPU time: {_duration(cpu)}\nWall time: {_duration(wall)}")
    return None if cell.silent else value


def _timeit(call: Call) -> None:
    import statistics
    import timeit

    code, counts = call.arguments, {"n": 0, "r": 7}
    while option := re.match(r"-([nr])\s*([1-9]\d*)\s*", code):
        counts[option[1]], code = int(option[2]), code[option.end() :]
    statement, setup = (code, "") if call.body is None else (call.body, code)
    timer = timeit.Timer(statement, setup or "pass", globals={**call.scope[0], **call.scope[1]})
    loops = counts["n"] or timer.autorange()[0]
    times = [total / loops for total in timer.repeat(counts["r"], loops)]
    mean, spread = _duration(statistics.fmean(times)), _duration(statistics.pstdev(times))
    print(f"{mean} +- {spread} per loop (mean +- std. dev. of {len(times)} runs, {loops:,} loops each)")


def _duration(seconds: float) -> str:
    unit, size = next((pair for pair in TIME_UNITS if seconds >= pair[1]), TIME_UNITS[-1])
    return f"{seconds / size:.4g} {unit}"


LINE_MAGICS: dict[str, Callable[[Call], Any]] = {
    **{name: _program(name) for name in ("cat", "cp", "ls", "mkdir", "mv", "rm")},
    "cd": _cd,
    "config": _config,
    "env": _env,
    # Figures are always returned as charts, whatever the back end asked for.
    "matplotlib": lambda call: None,
    "pip": _pip,
    "pwd": lambda call: os.getcwd(),
    "run": _run,
    "time": _time,
    "timeit": _timeit,
}
CELL_MAGICS: dict[str, Callable[[Call], Any]] = {
    "bash": _bash,
    "html": lambda call: display.publish({"text/html": call.body}),
    "sh": _bash,
    "time": _time,
    "timeit": _timeit,
    "writefile": _write_file,
}
