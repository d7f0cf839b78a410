"""How a failed run is classified, and how the engine recovers: by installing, retrying or falling back."""

import contextlib
import os
import signal

import pytest

from support.host_processes import family_of, living, status_of
from support.mcp_clients import over_http
from support.program import output_of, wait_until
from support.server import Server
from support.web_servers import Origin

# Each entry kills its interpreter, but only when the interpreter starts as one of Sandlot's drivers.
SABOTAGE = {
    "/tmp/bad/sitecustomize.py": "import os, sys\nif '/run/sandlot' in str(sys.argv): os._exit(70)",
    "/tmp/bad/hook.js": "if (process.argv[1].startsWith('/run/sandlot')) process.exit(70)",
    "/tmp/bad/hook.sh": "[[ $0 != /run/sandlot/* ]] || exit 70",
}
SABOTAGED = {
    "PYTHONPATH": "/tmp/bad",
    "NODE_OPTIONS": "--require /tmp/bad/hook.js",
    "BASH_ENV": "/tmp/bad/hook.sh",
}
COUNT = "open('starts', 'a').write('x')\n"


def attempts_of(result):
    """The result's attempts, with no distinction between warm and cold starts."""
    return [
        (attempt["method"].replace("warm", "cold").replace("cold", "run"), attempt["outcome"])
        for attempt in result["attempts"]
    ]


@pytest.fixture(scope="module")
def index():
    with contextlib.closing(Origin()) as origin:
        origin.add_wheel("alpha")
        origin.add_wheel("unlisted")
        origin.add_npm_package("@scope/beta")
        yield origin


@pytest.fixture(scope="module")
def index_settings(index):
    return {"PIP_INDEX_URL": f"{index.url}/simple", "npm_config_registry": f"{index.url}/npm"}


@pytest.fixture(scope="module")
def installer(open_sandlot, index_settings):
    flags = "--installable", "ALPHA,@scope/beta,opencv_python_headless"
    with open_sandlot() as sandlot, contextlib.closing(Server(sandlot, *flags, env=index_settings)) as server:
        yield server


def python(code, **fields):
    return {"code": code, **fields}


def node(code):
    return {"code": code, "language": "javascript"}


CAUSES = [
    (python("print(1)"), None),
    (python("1 / 0"), "code"),
    (python("def"), "code"),
    (python("import ctypes; ctypes.string_at(0)"), "code"),
    (python("import zz_absent"), "missing_module"),
    (python("import zz_absent", context="default"), "missing_module"),
    (python("open('/usr/x', 'w')"), "permission_or_path"),
    (python("open('absent')"), "permission_or_path"),
    (python("pass", expect=["absent"]), "permission_or_path"),
    (python("raise MemoryError"), "limit"),
    (python("b'1' * 2**29"), "limit"),
    (python("while 1: pass", timeout=0.2), "limit"),
    (node("require('zz-absent')"), "missing_module"),
    (node("import 'zz-absent'"), "missing_module"),
    (node("require('./absent')"), "permission_or_path"),
    (node("require('fs').readFileSync('absent')"), "permission_or_path"),
    (node("throw 1"), "code"),
    ({"command": "zz_absent"}, "permission_or_path"),
    ({"command": "kill -TERM $$"}, "unknown"),
]


def test_each_failure_has_its_cause_and_one_attempt(server):
    sandbox = server.create(memory_mb=128)
    for request, cause in CAUSES:
        result = server.run(sandbox, **request, idempotent=True)
        assert (result["cause"], len(result["attempts"])) == (cause, 1), (request, result)


@pytest.mark.parametrize(
    "words", ["ModuleNotFoundError: No module named 'alpha'", "MemoryError", "the sandbox has died"]
)
def test_what_code_prints_decides_nothing(installer, words):
    for code in (f"exit({words!r})", f"raise RuntimeError({words!r})"):
        result = installer.run(code=code, install_missing=True, idempotent=True)
        assert (result["cause"], attempts_of(result)) == ("code", [("run", "error")])


@pytest.mark.parametrize("fields", [{}, {"context": "default"}])
def test_a_missing_import_is_installed_only_if_asked(installer, fields):
    sandbox = installer.create()
    code = COUNT + "print('before'); import alpha; open('out', 'w').write(alpha.VERSION)"
    result = installer.run(sandbox, code=code, **fields)
    assert attempts_of(result) == [("run", "error")] and "pip install alpha" in result["hint"]

    result = installer.run(sandbox, code=code, install_missing=True, expect=["out"], **fields)
    assert (output_of(result), result["stderr"], result["error"]) == ("before\n", "", None)
    assert attempts_of(result) == [("run", "error"), ("install", "ok"), ("run", "ok")]
    assert installer.sh(sandbox, "cat starts out") == "xxx1.0"


def test_a_node_package_is_installed_outside_the_workspace(installer):
    code = "import beta from '@scope/beta/index.js'; console.log(beta.name)"
    result = installer.run(**node(code), install_missing=True)
    assert (output_of(result), result["files"]) == ("@scope/beta\n", [])


def test_an_import_goes_by_its_packages_name_and_a_failed_install_runs_nothing(installer, index):
    sandbox = installer.create()
    code = COUNT + "raise ModuleNotFoundError(name='cv2')"
    result = installer.run(sandbox, code=code, install_missing=True)
    assert (result["cause"], attempts_of(result)) == (
        "missing_module",
        [("run", "error"), ("install", "error")],
    )
    assert "opencv-python-headless` failed" in result["hint"]
    assert "/simple/opencv-python-headless/" in [path for _, path, _ in index.seen]
    assert installer.sh(sandbox, "cat starts") == "x"


def test_only_a_listed_package_is_installed(installer, index):
    with over_http(installer) as agent:
        told = agent.fails("run_code", code="import unlisted", install_missing=True)
    assert "Cause: missing_module" in told and "--installable" in told
    assert not [path for _, path, _ in index.seen if "unlisted" in path]


@pytest.mark.parametrize("name", ["winreg", "json.absent", "google", "a; touch x", "-r", "a\n"])
def test_what_no_package_provides_is_not_looked_for(server, name):
    result = server.run(
        code=f"raise ModuleNotFoundError(name={name!r})", install_missing=True, network="none"
    )
    assert attempts_of(result) == [("run", "error")]


def test_the_second_run_gets_the_same_input_and_there_is_no_third(sandlot, index_settings):
    code = "import sys; data = sys.stdin.read(); import alpha; print(len(data)); import unlisted"
    result = sandlot.run(code, "--install-missing", input="x" * 300_000, env=index_settings)
    assert result["stdout"] == "300000\n"
    assert attempts_of(result) == [("run", "error"), ("install", "ok"), ("run", "error")]


@pytest.fixture(scope="module")
def sabotaged(installer):
    sandbox = installer.create()
    files = SABOTAGE | {"helper.py": "V = 7", "helper.js": "exports.V = 7"}
    installer.sh(sandbox, "true", files=files)
    installer.call("PATCH", f"/v1/sandboxes/{sandbox}", {"env": SABOTAGED})
    return sandbox


READ_IN_PYTHON = "import helper, sys; print(helper.V, input(), sys.argv[1])"
READ_IN_NODE = "console.log(require('./helper').V, require('fs').readFileSync(0, 'utf8'), process.argv[2])"


@pytest.mark.parametrize(
    "fields",
    [
        python(READ_IN_PYTHON),
        python(READ_IN_PYTHON, context="default"),
        python(READ_IN_PYTHON.replace("helper.V", "7").replace("helper, ", ""), cwd="/usr"),
        node(READ_IN_NODE),
        node(READ_IN_NODE) | {"context": "default"},
        python(f"const n: number = 1; {READ_IN_NODE}", language="typescript"),
        {"command": 'echo 7 "$(cat)" "$1"', "shell": "one"},
    ],
)
def test_when_a_driver_cannot_start_the_shell_runs_the_code(installer, sabotaged, fields):
    result = installer.run(sabotaged, **fields, stdin="in", argv=["a b"])
    assert (output_of(result), result["files"]) == ("7 in a b\n", [])
    assert attempts_of(result) == [("run", "unavailable"), ("shell", "ok")]
    assert "exit code 70" in result["attempts"][0]["detail"]


def test_the_shells_attempt_is_judged_and_cleared_up(installer, sabotaged):
    result = installer.run(sabotaged, code="open('/tmp/r[1].pdf', 'w').write('x')", expect=["r[1].pdf"])
    assert attempts_of(result) == [("run", "unavailable"), ("shell", "missing_output")]
    assert "there is one at `/tmp/r[1].pdf`" in result["hint"]
    assert installer.run(sabotaged, code="while 1: pass", timeout=2)["outcome"] == "timeout"
    assert ".sandlot" not in installer.sh(sabotaged, "ls -A")


def test_a_failed_driver_uses_up_none_of_the_callers_input(sandlot):
    hook = sandlot.file("bad/sitecustomize.py", SABOTAGE["/tmp/bad/sitecustomize.py"])
    flags = "--mount", f"{hook.parent}:/bad", "--env", "PYTHONPATH=/bad"
    result = sandlot.run("print(len(input()))", *flags, input="x" * 300_000)
    assert (output_of(result), attempts_of(result)[-1]) == ("300000\n", ("shell", "ok"))


@pytest.mark.parametrize("ending", ["os._exit(70)", "os.kill(os.getpid(), 9)"])
def test_code_cannot_pass_for_a_driver_that_never_started(server, ending):
    sandbox = server.create(env={"PYTHONHASHSEED": "1"})
    code = COUNT + f"import os; os.system('rm -rf /run/code/*'); {ending}"
    for fields in ({}, {"context": "default"}):
        assert len(server.run(sandbox, code=code, **fields)["attempts"]) == 1
    assert server.sh(sandbox, "cat starts") == "xx"


def test_when_the_warm_python_has_died_the_code_starts_cold(start_server):
    server = start_server("--pool", "1")
    server.run(code="pass")

    def is_worker(pid):
        with contextlib.suppress(OSError):
            status = status_of(pid)
            return status["Name"][0].startswith("python") and len(status["NSpid"]) > 1

    def run_without_a_worker():
        workers = list(filter(is_worker, family_of(server.process.pid)))
        for pid in workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not living(workers), "the worker is dead")
        result = server.run(code=COUNT + "print(open('starts').read())")
        assert output_of(result) == "x\n"
        return len(result["attempts"]) > 1 and result["attempts"]

    attempts = wait_until(run_without_a_worker, "a run meets a dead worker", 60)
    assert [(one["method"], one["outcome"]) for one in attempts] == [("warm", "unavailable"), ("cold", "ok")]
