"""Interpreter contexts in any language: their routes, queues, limits and recovery from crashes."""

import base64
import json
import signal
import time
from unittest.mock import ANY

import pytest

from support.program import output_of, wait_until
from support.sandbox_client import Box, Context

CRASH = "import ctypes; ctypes.string_at(0)"
SLEEP = "import time; print('asleep'); time.sleep(30)"


def is_running(box, program):
    names = output_of(box.run(command="cat /proc/[0-9]*/comm; true")).split()
    assert "bash" in names, "the listing lacks the shell that made it"
    return any(name.startswith(program) for name in names)


@pytest.fixture
def cell(box):
    return Context(box)


def start(context, code):
    """The remaining events of a cell that has printed something."""
    events = context.stream(code)
    next(name for name, _ in events if name == "stdout")
    return events


def result_of(events):
    return dict(events)["result"]


def enqueue(context, code):
    connection = context.send(code)
    time.sleep(0.1)  # No route shows the queue.
    return connection


def answer_to(connection):
    with connection.getresponse() as response:
        result = json.load(response)
    connection.close()
    return result


def test_load_in_one_cell_and_plot_in_the_next(cell):
    table = "kind,grams\n" + "finch,20\n" * 5 + "owl,900\n" * 3 + "wren,9\n"
    loaded = cell.ok("import pandas as pd\nbirds = pd.read_csv('birds.csv')", files={"birds.csv": table})
    assert loaded["attempts"][-1]["method"] == "warm"
    result = cell.ok("birds.groupby('kind').size().plot.bar().figure.savefig('b.png')", expect=["b.png"])
    [chart] = result["charts"]
    assert [(bar["label"], bar["value"]) for bar in chart["elements"]] == [
        ("finch", 5),
        ("owl", 3),
        ("wren", 1),
    ]
    assert base64.b64decode(chart["png"]).startswith(b"\x89PNG")
    assert [file["path"] for file in result["files"]] == ["b.png"]


def test_hints_and_expected_files(cell):
    assert "pip install zz_absent" in cell("import zz_absent")["hint"]
    assert cell("1", expect=["out"])["outcome"] == "missing_output"


def test_create_list_restart_and_delete(box, cell):
    box.run(command="mkdir sub")
    other = box.new_context(cwd="sub")
    cell.ok("k = 1")
    assert other.value("import os; os.getcwd(), 'k' in dir()") == "('/workspace/sub', False)"
    other.ok("os.chdir('/tmp')")
    assert box.call("GET", "/contexts")["items"] == [
        {"id": other.id, "language": "python", "cwd": "/tmp", "cells": 2, "busy": False, "created_at": ANY},
        {
            "id": "default",
            "language": "python",
            "cwd": "/workspace",
            "cells": 1,
            "busy": False,
            "created_at": ANY,
        },
    ]
    box.call("POST", other.path + "/restart")
    result = other.ok("'os' in dir()")
    assert (result["value"], result["cwd"], result["cell"]) == ("False", "/workspace/sub", 1)

    assert is_running(box, "python")
    for context in (other, cell):
        box.call("DELETE", context.path)
    assert box.request("POST", "/run", {"context": other.id, "code": "1"}).status == 404
    wait_until(lambda: not is_running(box, "python"), "no Python is left")
    assert cell.value("'k' in dir()") == "False"


@pytest.mark.parametrize(
    ("language", "code"),
    [("bash", "sleep 30 &"), ("python", "import subprocess; subprocess.Popen(['sleep', '30'])")],
)
def test_a_restart_always_takes_the_jobs_too(box, language, code):
    context = box.new_context(language)
    context.ok(code)
    wait_until(lambda: is_running(box, "sleep"), "the first job is seen")
    for _ in range(20):
        context.ok(code)
        box.call("POST", context.path + "/restart")
    wait_until(lambda: not is_running(box, "sleep"), "no job is left")


def test_each_language_has_a_default(server):
    box = Box(server, language="javascript")
    cell = Context(box)
    cell.ok("let k = 1")
    cell.ok("k = 2", language="python")
    box.call("DELETE", cell.path, language="python")
    assert (cell.value("k"), cell("k", language="python")["error"]["name"]) == ("1", "NameError")


def test_bad_requests(box):
    python = box.new_context().id
    for path, body, named in [
        ("/contexts", {"language": "c"}, "c has no contexts"),
        ("/contexts", {"cwd": "absent"}, "/workspace/absent"),
        ("/contexts", {"cwd": "/etc/passwd"}, "Not a directory"),
        ("/contexts", {"name": "x"}, "name"),
        ("/run", {"context": python, "code": "1", "language": "js"}, "runs python"),
        ("/run", {"context": python, "code": "1", "cwd": "/absent"}, "/absent"),
    ]:
        reply = box.request("POST", path, body)
        assert (reply.status, named in reply.message) == (400, True), reply.message


def test_contexts_are_limited(box, cell):
    made = [box.new_context() for _ in range(32)]
    reply = box.request("POST", "/contexts", {})
    assert (reply.status, "at most 32" in reply.message) == (409, True)
    assert cell.value("1") == "1"
    box.call("DELETE", made[0].path)
    assert box.new_context().value("2") == "2"


def test_environment_is_the_same_everywhere(server):
    box = Box(server, env={"V": "a b'c"})
    for fields in [
        {"command": 'echo "$V"', "shell": "s"},
        {"code": "import os; print(os.environ['V'])", "context": "default"},
        {"code": "console.log(process.env.V)", "context": "default", "language": "javascript"},
    ]:
        printed = [box.run(**fields, env=env)["stdout"] for env in ({}, {"V": "once"}, {})]
        assert printed == ["a b'c\n", "once\n", "a b'c\n"]


def test_a_changed_environment_reaches_running_interpreters(server):
    box = Box(server, env={"V": "old", "GONE": "1", "OWN": "given"})
    show = "echo $V $GONE $OWN $NEW"
    cell, sh = Context(box), box.new_shell()
    cell.ok("import os; os.environ['OWN'] = 'mine'")
    cell.ok("process.env.OWN = 'mine'", language="js")
    sh("OWN=mine; set -e")
    box.call("PATCH", "", {"env": {"V": "a 'é", "GONE": None, "NEW": "n", "not-a-name": "x"}})
    spawn = f"require('child_process').execSync('{show}', {{stdio: 'inherit'}})"
    for env, first in [({"V": "once"}, "once"), ({}, "a 'é")]:
        for result in (cell(f"!{show}", env=env), cell(spawn, language="js", env=env), sh(show, env=env)):
            assert (result["state"], result["stdout"]) == ("kept", f"{first} mine n\n")
    box.call("PATCH", "", {"env": {"V": "last"}})
    assert cell(CRASH)["state"] == "restored"
    assert cell.value("os.environ['V']") == "'last'"


@pytest.mark.parametrize(
    "code", ["import random; random.getrandbits(64)", "import numpy; numpy.random.rand()"]
)
def test_warm_contexts_share_no_random_state(server, code):
    assert len({Context(Box(server)).value(code) for _ in range(4)}) == 4


def test_output_and_events_are_live(box, cell):
    events = cell.stream("import os\nprint('a'); display(1)\nwhile not os.path.exists('go'): pass\n2")
    seen = set()
    while not {"stdout", "display"} <= seen:
        seen.add(next(events)[0])
    box.run(command="touch go")
    assert [name for name, _ in events if name != "stdout"] == ["value", "result"]


def test_large_cell_and_overlong_event(cell):
    assert cell.value(f"len('{'x' * 3_000_000}')") == "3000000"
    result = cell.ok(r"""import os
os.write(3, b'{"type": "display", "data": {"a": "' + b'x' * (40 << 20) + b'"}}\n')
1""")
    assert (result["displays"], result["value"]) == ([], "1")


def test_cells_queue_in_order_and_a_caller_can_give_up(box, cell):
    running = start(cell, "order = []\n" + SLEEP)
    first, quitter, last = (enqueue(cell, f"order.append({n}); order") for n in range(3))
    quitter.close()
    assert box.new_context().value("1") == "1"
    box.call("POST", cell.path + "/interrupt")
    result = result_of(running)
    assert (result["outcome"], result["state"], result["error"]["name"]) == (
        "cancelled",
        "kept",
        "KeyboardInterrupt",
    )
    assert [answer_to(connection)["value"] for connection in (first, last)] == ["[0]", "[0, 2]"]


def test_interrupt_with_no_cell_does_nothing(box, cell):
    box.call("POST", cell.path + "/interrupt")
    assert cell.value("import time; time.sleep(0.1); 1") == "1"


def test_caller_that_leaves_interrupts_its_cell(cell):
    start(cell, "k = 3\n" + SLEEP).close()
    assert cell.value("k") == "3"


def test_restart_cancels_running_and_waiting_cells(box, cell):
    running = start(cell, "k = 1; print(); sum(range(10**13))")
    waiting = enqueue(cell, "open('ran', 'w')")
    box.call("POST", cell.path + "/restart")
    for result in (result_of(running), answer_to(waiting)):
        assert (result["outcome"], result["state"]) == ("cancelled", "lost")
    assert cell.value("import os; 'k' in dir(), os.listdir()") == "(False, [])"


@pytest.mark.backends("default", "podman")
def test_timeout_kills_only_that_cells_processes(cell):
    cell.ok("from subprocess import Popen, run; old = Popen(['sleep', '30'])")
    result = cell("new = Popen(['setsid', 'sleep', '30']); print('step'); run(['sleep', '30'])", timeout=0.3)
    assert (result["outcome"], result["limit"], result["stdout"]) == ("timeout", "time", "step\n")
    assert cell.value("new.wait(5), old.poll()") == "(-9, None)"


@pytest.mark.backends("default", "podman")
def test_standby_outlives_timeouts_and_names_its_cell(cell):
    cell.ok("k = 8")
    assert cell("while 1: pass", timeout=0.1)["state"] == "kept"
    held = cell.ok("m = 9")["cell"]
    result = cell("k = 0; sum(range(10**13))", timeout=0.1)
    assert (result["outcome"], result["state"], result["restored_cell"]) == ("timeout", "restored", held)
    assert "time limit" in result["hint"]
    assert f"after cell {held}" in result["hint"]
    assert cell.value("k, m") == "(8, 9)"


@pytest.mark.parametrize(
    ("code", "ending"), [(CRASH, ("signal", None, 11)), ("import os; os._exit(3)", ("error", 3, None))]
)
def test_death_has_its_outcome(cell, code, ending):
    cell.ok("k = 8")
    result = cell("print('last words')\n" + code)
    assert (result["outcome"], result["exit_code"], result["signal"]) == ending
    assert (result["state"], result["stdout"]) == ("restored", "last words\n")


@pytest.mark.backends("default", "podman")
def test_memory_limit_is_named_and_survived(any_user_server):
    box = Box(any_user_server, memory_mb=128)
    cell, sh = Context(box), box.new_shell()
    cell.ok("k = 8")
    result = cell("x = b'1' * 2**30")
    assert result["limit"] == "memory"
    assert (result["outcome"], result["state"]) in [("memory", "restored"), ("error", "kept")]
    assert cell.value("k") == "8"
    assert sh("python3 -c \"b'1' * 2**30\"")["limit"] == "memory"
    result = sh("kill -9 $$")
    assert (result["outcome"], result["limit"]) == ("signal", None)
    assert sh("echo ok")["stdout"] == "ok\n"
    assert cell("sum(range(10**13))", timeout=0.1)["state"] == "restored"
    assert sh("sleep 30", timeout=0.1)["state"] == "kept"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a = bytearray(b'1') * (215 << 20)", "for i in range(0, len(a), 4096): a[i] = 2"),
        ("a = [str(i) * 60 for i in range(400_000)]", "sum(len(text) for text in a)"),
        ("a = b'1' * (70 << 20)", "del a; a = b'2' * (215 << 20)"),
    ],
    ids=["overwritten", "read", "replaced"],
)
def test_what_fits_as_a_script_fits_as_cells(any_user_module_server, first, second):
    cell = Context(Box(any_user_module_server, memory_mb=256))
    cell.ok(first)
    result = cell(second + "\nraise KeyError")
    assert (result["outcome"], result["limit"], result["state"]) == ("error", None, "kept"), result
    cell.ok("k = 8")
    assert (cell(CRASH)["state"], cell.value("k, len(a) > 0")) == ("restored", "(8, True)")


def test_a_large_standby_outlives_a_cell_that_could_never_fit(any_user_module_server):
    cell = Context(Box(any_user_module_server, memory_mb=256))
    cell.ok("a = b'1' * (100 << 20)")
    result = cell("b = [b'2' * (1 << 20) for _ in range(1000)]")
    assert (result["outcome"], result["state"]) == ("memory", "restored")
    assert cell.value("len(a) >> 20") == "100"


def test_deaths_between_cells_are_told_by_the_next(box, cell):
    pid = cell.value("import os; k = 4; os.getpid()")
    box.run(command=f"kill -9 {pid}; while kill -0 {pid}; do :; done")
    result = cell("k")
    assert (result["outcome"], result["value"], result["state"], result["restored_cell"]) == (
        "ok",
        "4",
        "restored",
        1,
    )

    cell.ok("os.chdir('/tmp')")
    box.run(command="kill -STOP -1; kill -9 -1; sleep 0.1")
    result = cell("'k' in dir()")
    assert (result["outcome"], result["value"], result["state"], result["cwd"]) == (
        "ok",
        "False",
        "lost",
        "/tmp",
    )


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("process.kill(process.pid, 'SIGKILL')", "signal"),
        ("require('crypto').pbkdf2Sync('', '', 1e9, 64, 'sha512')", "timeout"),
    ],
)
def test_javascript_says_what_it_lost(box, code, outcome):
    cell = box.new_context("javascript")
    cell.ok("let k = 1")
    result = cell(code, timeout=0.3)
    assert (result["outcome"], result["state"]) == (outcome, "lost")
    assert cell.value("typeof k") == "'undefined'"


def test_thread_prints_between_cells(box, cell):
    cell.ok("""import os, threading, time
def chatter():
    while not os.path.exists('go'): time.sleep(0.01)
    print('é' * 500_000)
    open('printed', 'w')
threading.Thread(target=chatter).start()""")
    assert (
        box.run(command="touch go; until [ -e printed ]; do sleep 0.02; done; sleep 0.1")["outcome"] == "ok"
    )
    result = cell.ok("print('mine')")
    assert ("only the last 16 KiB" in result["notice"], cell.ok("1")["notice"]) == (True, None)
    output = result["stdout"]
    assert set(output.removesuffix("\nmine\n")) == {"é"}
    assert len(output) < 10_000


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_loss_of_the_sandbox_is_told(start_server, how):
    server = start_server()
    box = Box(server)
    cell, made, sh = Context(box), box.new_context(), box.new_shell()
    cell.ok("k = 1; open('file', 'w')")
    sh("K=1")
    unused, deleted = box.new_context(cwd="/tmp"), box.new_context()
    box.call("DELETE", deleted.path)
    made.ok("k = 1")
    if how == "stop":
        running = start(made, SLEEP)
        box.call("POST", "/stop")
        result = result_of(running)
        assert (result["outcome"], result["state"]) == ("cancelled", "lost")
        box.call("POST", "/start")
    else:
        server.restart(signal.SIGKILL)

    assert [cell("'k' in dir()")["state"] for _ in range(2)] == ["lost", "kept"]
    result = sh("echo $K *")
    assert (result["state"], result["stdout"]) == ("lost", "file\n")
    assert box.run(shell="never used", command="true")["state"] == "kept"
    assert [made("'k' in dir()")["state"] for _ in range(2)] == ["lost", "kept"]
    assert unused.ok("1")["cwd"] == "/tmp"
    assert box.request("POST", "/run", {"context": deleted.id, "code": "1"}).status == 404


def test_background_cell(box, cell):
    process = box.call("POST", "/run", {"context": "default", "code": "k = 6", "background": True})
    wait_until(lambda: box.call("GET", "/contexts")["items"][0]["cells"], f"{process} has run")
    assert cell.value("k") == "6"


def test_rich_output_past_the_limit_is_left_out_with_a_notice(box):
    cell = box.new_context("python")
    assert cell.ok("class Large:\n def _repr_png_(self): return bytes(5 << 20)")["notice"] is None
    result = cell.ok("for _ in range(6): display(Large())")
    assert len(result["displays"]) == 4
    assert result["notice"] == "Charts, displays and values past 32 MiB in all were left out."
