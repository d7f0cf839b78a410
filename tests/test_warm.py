"""A warm run, a cold run and plain `python3 script.py` must not be told apart."""

import re
import shlex

import pytest

from harness import output_of
from warm_programs import PROGRAMS

USER_SITE = "import site\nprint(site.getusersitepackages(), end='')"


def as_request(program):
    return program if isinstance(program, dict) else {"code": program}


def as_reference(request):
    """The same program, as a file in the workspace that plain Python runs."""
    others = {field: value for field, value in request.items() if field not in ("code", "argv")}
    command = shlex.join(["exec", "python3", "/workspace/main.py", *request.get("argv", [])])
    return others | {"command": command, "files": request.get("files", {}) | {"main.py": request["code"]}}


def method(result):
    return result["attempts"][-1]["method"]


def observed(result):
    def normalised(text):
        return re.sub(r"/run/code/\d+/", "/workspace/", text)

    return {
        "stdout": normalised(result["stdout"]),
        "stderr": normalised(result["stderr"]),
        "exit_code": result["exit_code"],
        "signal": result["signal"],
        "files": sorted(result["files"], key=lambda file: file["path"]),
    }


@pytest.fixture(scope="module")
def results(open_sandlot):
    """Each program's results, warm, cold and plain."""
    requests = [as_request(program) for program in PROGRAMS.values()]
    with open_sandlot() as sandlot:
        ways = (
            sandlot.batch(requests, timeout=300),
            sandlot.batch(requests, "--cold", timeout=300),
            sandlot.batch(map(as_reference, requests), timeout=300),
        )
    return dict(zip(PROGRAMS, zip(*ways, strict=True), strict=True))


@pytest.mark.parametrize("name", PROGRAMS)
def test_warm_cold_and_plain_python_agree(results, name):
    warm, cold, plain = results[name]
    assert (method(warm), method(cold)) == ("warm", "cold")
    assert observed(cold) == observed(plain)
    assert observed(warm) == observed(plain)
    assert warm["outcome"] == cold["outcome"]
    assert (warm["error"] or {}).get("value") == (cold["error"] or {}).get("value")


@pytest.mark.parametrize(
    ("name", "exception"),
    [
        ("chained", "RuntimeError"),
        ("syntax_error", "SyntaxError"),
        ("recursion_error", "RecursionError"),
        ("interrupt", "KeyboardInterrupt"),
    ],
)
def test_an_uncaught_exception_is_reported_as_it_was_printed(results, name, exception):
    for result in results[name][:2]:
        assert result["error"]["name"] == exception
        assert result["error"]["traceback"] == result["stderr"]


@pytest.mark.parametrize("name", ["fork", "exit_text", "printed_traceback"])
def test_no_other_exception_is_reported(results, name):
    assert [result["error"] for result in results[name][:2]] == [None, None]


def test_a_huge_exception_is_reported_within_bounds(sandlot):
    [result] = sandlot.batch([{"code": "raise ValueError('a' + 'x' * 2_000_000 + 'z')"}])
    assert re.fullmatch(r"ax+\n\[\d+ characters left out\]\nx+z", result["error"]["value"])
    assert len(result["error"]["traceback"]) < 100_000


def test_an_exception_is_reported_when_the_library_is_shadowed(sandlot):
    shadows = {f"{name}.py": "raise SystemExit(9)" for name in ("json", "traceback", "re", "__future__")}
    [result] = sandlot.batch([{"code": "1 / 0", "files": shadows}])
    assert (result["exit_code"], result["error"]["name"]) == (1, "ZeroDivisionError")


COLD_STARTS = {
    "module": ({"code": "import random", "files": {"random.py": "print('mine')"}}, "mine"),
    "package": ({"code": "import json", "files": {"json/__init__.py": "print('mine')"}}, "mine"),
    "numpy": ({"code": "import numpy", "files": {"numpy.py": "print('mine')"}}, "mine"),
    "optimise": ({"code": "print(__debug__)", "env": {"PYTHONOPTIMIZE": "1"}}, "False"),
    "time_zone": ({"code": "import time\nprint(time.timezone)", "env": {"TZ": "XXX-1"}}, "-3600"),
    "backend": (
        {"code": "import matplotlib\nprint(matplotlib.get_backend())", "env": {"MPLBACKEND": "svg"}},
        "svg",
    ),
    "matplotlibrc": (
        {
            "code": "import matplotlib.pyplot as plt\nprint(plt.rcParams['font.size'])",
            "files": {"matplotlibrc": "font.size: 31"},
        },
        "31.0",
    ),
}


@pytest.mark.parametrize("name", COLD_STARTS)
def test_a_run_starts_cold_when_preloading_would_show(sandlot, name):
    request, printed = COLD_STARTS[name]
    results = sandlot.batch([request] * 3)
    assert [(method(result), output_of(result)) for result in results] == [("cold", printed + "\n")] * 3


@pytest.mark.parametrize(
    ("module", "files", "expected"),
    [
        ("extra", {"extra.py": "print('mine')"}, "warm"),
        ("numpy", {"numpy/__init__.py": "print('mine')"}, "cold"),
        ("os", {"start.pth": "import sys; print('mine')"}, "cold"),
    ],
)
def test_packages_installed_by_the_user_are_found(sandlot, module, files, expected):
    folder = output_of(sandlot.run(USER_SITE))
    request = {
        "code": f"import {module}, sys\nprint(sys.path)",
        "files": {f"{folder}/{name}": text for name, text in files.items()},
    }
    result, plain = sandlot.batch([request, as_reference(request)])
    assert method(result) == expected
    assert output_of(result).startswith("mine\n")
    assert output_of(result) == output_of(plain)


@pytest.mark.parametrize(
    "code",
    [
        "import random\nprint(random.getrandbits(64))",
        "import numpy\nprint(numpy.random.rand())",
        "import pandas\nprint(list(pandas.Series(range(99)).sample(20)))",
        "import matplotlib.pyplot, tempfile\nprint(tempfile.mktemp())",
    ],
)
def test_warm_runs_share_no_random_state(sandlot, code):
    results = sandlot.batch([{"code": code}] * 4)
    assert [method(result) for result in results] == ["warm"] * 4
    assert len({output_of(result) for result in results}) == 4
