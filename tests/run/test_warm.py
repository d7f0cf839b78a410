"""A warm run, a cold run and plain `python3 script.py` must not be told apart."""

import contextlib
import platform
import re
import shlex
import time
from pathlib import Path

import pytest

from support.host_processes import family_of, status_of
from support.program import output_of, wait_until
from support.server import Server
from support.warm_programs import PROGRAMS

RECVMSG = {"x86_64": "47", "aarch64": "212"}[platform.machine()]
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
        # Only Python 3.9 says this, and its compile() places the end of the file a line earlier than it does.
        text = re.sub(r"(?s).*(?=SyntaxError: unexpected EOF while parsing)", "", text)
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


@pytest.fixture(scope="module")
def quiet_server(open_sandlot):
    with open_sandlot() as sandlot, contextlib.closing(Server(sandlot, "--pool", "1")) as server:
        yield server


def rehearsed_workers(server):
    """The pids of the pool's workers that are past the `poll` before a warm-up, and wait for a job."""

    def is_one(pid):
        with contextlib.suppress(OSError):
            in_sandbox = status_of(pid)["NSpid"][len(status_of("self")["NSpid"]) :] not in ([], ["1"])
            return in_sandbox and Path(f"/proc/{pid}/syscall").read_text().split()[0] == RECVMSG

    return list(filter(is_one, family_of(server.process.pid)))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_worker_that_had_time_to_rehearse_agrees_too(quiet_server, results, name):
    request = as_request(PROGRAMS[name])
    # The pool makes the next worker for what was last asked.
    output_of(quiet_server.run(code="".join(f"# {line}\n" for line in request["code"].splitlines())))
    wait_until(lambda: rehearsed_workers(quiet_server), "a worker has rehearsed")
    rehearsed = quiet_server.run(**request)
    assert method(rehearsed) == "warm"
    assert observed(rehearsed) == observed(results[name][2])


def test_a_waiting_worker_is_closed_to_its_neighbours(quiet_server):
    """The worker's box may go to another key. A process that is not dumpable does not own its /proc files."""
    output_of(quiet_server.run(code="pass"))
    [pid] = wait_until(lambda: rehearsed_workers(quiet_server), "a worker waits")
    assert Path(f"/proc/{pid}/mem").stat().st_uid != int(status_of(pid)["Uid"][0])


def test_a_run_takes_the_waiting_worker_of_its_kind(start_server):
    server = start_server("--pool", "2")
    born = "print(open('/proc/self/stat').read().split()[21])"
    output_of(server.run(code=born))
    wait_until(lambda: rehearsed_workers(server), "a plain worker waits")
    output_of(server.run(code=born + " # pandas"))
    wait_until(lambda: len(rehearsed_workers(server)) == 2, "one for data waits behind it")
    births = [Path(f"/proc/{pid}/stat").read_text().split()[21] for pid in rehearsed_workers(server)]
    assert output_of(server.run(code=born + " # pandas")).strip() == max(births, key=int)


def test_the_pool_gives_each_run_the_preloads_that_it_names(server):
    loaded = "import sys; print(*[name for name in ('pan' 'das', 'typing') if name in sys.modules])"
    for heavy in (True, True, False, True, False, False, False, True):
        result = server.run(code=loaded + (" # pandas" if heavy else ""))
        assert output_of(result) == ("pandas typing\n" if heavy else "typing\n")
        time.sleep(0.05)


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


def test_code_can_choose_a_preloaded_library_and_its_settings(sandlot):
    own_copy = {
        "code": "import sys; sys.path.insert(0, 'vendor'); import numpy",
        "files": {"vendor/numpy.py": "print('mine')"},
    }
    setting = "import os; os.environ['MPLBACKEND'] = 'svg'; import matplotlib as m; print(m.get_backend())"
    assert [output_of(result) for result in sandlot.batch([own_copy, {"code": setting}])] == [
        "mine\n",
        "svg\n",
    ]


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
