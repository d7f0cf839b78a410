"""What a cell of a Python context can do, through the server."""

import base64
import time

import pytest


@pytest.fixture
def cell(box):
    return box.new_context("python")


def quiet():
    time.sleep(0.2)


CRASH = "import os, signal; os.kill(os.getpid(), signal.SIGSEGV)"


@pytest.mark.parametrize(
    "code, text",
    [
        ("1+1", "2"),
        ("", None),
        ("# nothing", None),
        ("None", None),
        ("x = 3", None),
        ("'é';", None),
        ("1; # note", None),
        ("1; 2", "2"),
        ("1 # note;", "1"),
        ("'a;'", "'a;'"),
        ("__name__", "'__main__'"),
        ("\ufeffx = 1\r\nx + 1\r\n", "2"),
        ("\n    x = 2\n    if x:\n        x += 1\n    x\n", "3"),
        ("x = (7\n%4)\nx", "3"),
        ("x = (7\n!= 4)\nx", "True"),
        ("%matplotlib inline\ns = '''\n!a\n%b'''\ns", r"'\n!a\n%b'"),
        ("%matplotlib inline\nb = 4\nx = (7 # it's (\n%b)\nx", "3"),
        ("x = !echo a; echo b\nx", "['a', 'b']"),
        ("n = 4\nx = !echo {n + 1} $n '$n' ${NONE}z\nx", "['5 4 $n z']"),
        ("x = !echo a b | awk '{print $2}' | awk '{print}'\nx", "['b']"),
        ("def f(n):\n    x = !echo {n} \\\n  z\n    return x\nf(3)", "['3 z']"),
        ("%env A=b c\n%env A", "'b c'"),
        ("x = %time 6 * 7\nx", "42"),
        ("%%time\ny = 2\ny * 2", "4"),
        ("import asyncio\nawait asyncio.sleep(0, 5)", "5"),
        ("import asyncio\nasyncio.run(asyncio.sleep(0, 6))", "6"),
        ("import asyncio\na = await asyncio.sleep(0, 1)\nb = asyncio.run(asyncio.sleep(0, 2))\na + b", "3"),
        ("import asyncio\nt = asyncio.create_task(asyncio.sleep(0, 7))\nawait t", "7"),
        ("%%time\nimport asyncio\nawait asyncio.sleep(0, 8)", "8"),
        ("def f(a: int): pass\nf.__annotations__", "{'a': <class 'int'>}"),
        ("import argparse\nargparse.ArgumentParser().parse_args()", "Namespace()"),
    ],
)
def test_value(cell, code, text):
    assert cell.value(code) == text


def test_variables_and_last_value_persist(cell):
    cell.ok("k = 5\nk + 1")
    assert cell.value("_ + k") == "11"


def test_main_is_real(cell):
    source = "@dataclasses.dataclass\nclass P:\n    x: int\n"
    cell.ok(
        f"import dataclasses, inspect, pickle, multiprocessing\n{source}def double(n):\n    return 2 * n\n"
    )
    assert cell.value("pickle.loads(pickle.dumps(P(1)))") == "P(x=1)"
    assert cell.value("inspect.getsource(double)") == repr("def double(n):\n    return 2 * n\n")
    assert cell.value("inspect.getsource(P)") == repr(source)
    assert cell.value("with multiprocessing.Pool(2) as p: r = p.map(double, [1, 2])\nr") == "[2, 4]"
    executor = "import concurrent.futures as f\nlist(f.ProcessPoolExecutor(2).map(double, [3]))"
    assert cell.value(executor) == "[6]"


def test_a_cell_may_choose_how_processes_start(cell):
    cell.ok("import multiprocessing as m; m.set_start_method('spawn')")
    assert cell.value("m.get_start_method()") == "'spawn'"


def test_traceback_shows_only_the_users_lines(cell):
    cell.ok("def f():\n    return 1 / 0")
    for code in ("!true\nf()", "import asyncio; await asyncio.sleep(0)\nf()", "%%time\nf()"):
        result = cell(code)
        error = result["error"]
        assert (result["exit_code"], error["name"], result["stage"]) == (1, "ZeroDivisionError", "run")
        assert "return 1 / 0" in error["traceback"] and "line 2, in <module>\n    f()" in error["traceback"]
        assert ".py" not in error["traceback"]


def test_syntax_error_runs_nothing(cell):
    for code in ("print(1)\nx = = 2", "print(1)\nreturn 2", "!echo 1\nx = = 2"):
        result = cell(code)
        assert (result["error"]["name"], result["stage"], result["stdout"]) == ("SyntaxError", "compile", "")
        assert "line 2" in result["error"]["traceback"] and ".py" not in result["error"]["traceback"]


def test_input_meets_end_of_file(cell):
    assert cell("k = 5; input('?')")["error"]["name"] == "EOFError"
    assert cell.value("k") == "5"


def test_exit_ends_only_the_cell(cell):
    assert [cell(code)["exit_code"] for code in ("k = 1; exit(3)", "exit()", "raise SystemExit('no')")] == [
        3,
        0,
        1,
    ]
    assert cell("input()")["error"]["name"] == "EOFError"
    cell.ok("import sys; sys.stdout.close()")
    assert cell.ok("print(k, end='')")["stdout"] == "1"


def test_closed_descriptors_are_back_for_the_next_cell(cell):
    for _ in range(2):
        cell.ok("open(0).read()\nwith open(1, 'w'), open(2, 'w'): pass")
        result = cell("import os; print('out'); os.system('echo err >&2'); input()", timeout=5)
        assert (result["stdout"], result["stderr"], result["error"]["name"]) == ("out\n", "err\n", "EOFError")
        assert cell(CRASH)["state"] == "restored"


def test_running_a_file_and_the_usual_preamble(cell):
    cell.ok("%config InlineBackend.figure_format = 'retina'\n%mkdir sub")
    cell.ok("%%writefile sub/s.py\nimport sys\nk = sys.argv[1], __name__\ndef f(): return k")
    result = cell.ok("%run sub/s.py 'a b'\n%ls sub\nf(), sys.argv")
    assert (result["stdout"], result["value"]) == ("s.py\n", "(('a b', '__main__'), [''])")


def test_settings_last_one_cell(cell):
    probe = "import os, sys; os.environ.get('V'), os.getcwd(), sys.argv[1:], sys.stdin.readline()"
    before = cell.value(probe)
    during = cell.value(probe, env={"V": "a b'c"}, cwd="/tmp", argv=["x y"], stdin="é\nrest")
    assert during == repr(("a b'c", "/tmp", ["x y"], "é\n"))
    assert cell.value(probe) == before
    assert cell.ok("!cat", stdin="for a child")["stdout"] == "for a child"
    both = "print(1); print(2, file=sys.stderr); print(3)"
    assert cell.ok(both, merge_output=True)["stdout"] == "1\n2\n3\n"
    assert cell.ok(both)["stderr"] == "2\n"
    assert cell.value("sys.stdin.buffer.read()", stdin={"base64": "/wA="}) == repr(b"\xff\0")


def test_magics(cell):
    assert cell.ok("print('a', end='')\n!echo \"it's\" b\nprint('c')")["stdout"] == "ait's b\nc\n"
    cell.ok("!mkdir 'a b'\n%cd 'a b'")
    assert cell.ok("%%writefile made.py\nX = '''\n!x'''")["cwd"].endswith("/a b")
    assert cell.value("import made; made.X") == r"'\n!x'"
    assert cell.ok("%%bash\ncat\necho $((2 + 3))")["stdout"] == "5\n"
    assert cell("%%bash\nexit 4")["error"]["name"] == "CalledProcessError"
    assert "2 runs, 3 loops" in cell.ok("v = 1\n%timeit -n 3 -r2 v + 1")["stdout"]
    assert "%nope" in cell("%nope")["error"]["value"]


def test_library_pip_install_is_found(cell):
    assert cell("import fresh")["error"]["name"] == "ModuleNotFoundError"
    cell.ok(r"""
import zipfile
with zipfile.ZipFile('fresh-1-py3-none-any.whl', 'w') as wheel:
    wheel.writestr('fresh.py', 'X = 9')
    wheel.writestr('fresh-1.dist-info/METADATA', 'Metadata-Version: 2.1\nName: fresh\nVersion: 1\n')
    wheel.writestr('fresh-1.dist-info/WHEEL', 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n')
    wheel.writestr('fresh-1.dist-info/RECORD', '')
""")
    assert cell.value("%pip install -q --no-index fresh-1-py3-none-any.whl\nimport fresh\nfresh.X") == "9"


def test_rich_output(cell):
    cell.ok(
        "class R:\n def _repr_html_(s): return '<b>'\n def _repr_png_(s): return b'\\0', {}\n"
        " def _repr_latex_(s): 1 / 0\n def __repr__(s): return 'r'\n"
        "class B:\n def _repr_mimebundle_(s, **_): return {'text/plain': 'b', 'x/y+json': {'a': 1}}"
    )
    assert cell.ok("display(R(), B(), R)")["displays"] == [
        {"text/html": "<b>", "image/png": "AA==", "text/plain": "r"},
        {"text/plain": "b", "x/y+json": {"a": 1}},
        {"text/plain": "<class '__main__.R'>"},
    ]
    shown = cell.ok("c = []; c.append(c)\ndisplay({1: [float('nan'), (2,)]}, [2**70], [{1}], c, {'\\0': 1})")[
        "displays"
    ]
    assert [data.get("application/json") for data in shown] == [{"1": [None, [2]]}, None, None, None, None]
    assert len(cell.value("'x' * 10**7")) < 300_000


def test_library_displays(cell):
    frame, long, image, shown, html = cell.ok("""
import pandas as pd
from PIL import Image
from IPython.display import HTML, display as show
display(pd.DataFrame({'a': [1, None], 'd': pd.to_datetime(['2020-01-02', None])}))
display(pd.DataFrame({'n': range(5000)}))
display(Image.new('RGB', (2, 2)))
Image.new('RGB', (2, 2)).show()
show(HTML('<i>'))
""")["displays"]
    table = "application/vnd.sandlot.dataframe+json"
    assert (
        frame[table] == {"a": [1, None], "d": ["2020-01-02T00:00:00", None]}
        and "<table" in frame["text/html"]
    )
    assert len(long[table]["n"]) == 1000
    assert (
        base64.b64decode(image["image/png"]).startswith(b"\x89PNG")
        and shown["image/png"] == image["image/png"]
    )
    assert html["text/html"] == "<i>"


def test_library_charts_do_not_come_back(cell):
    (chart,) = cell.ok("import matplotlib.pyplot as p; p.bar(['u', 'v'], [2, 7]); p.show()")["charts"]
    assert [bar["value"] for bar in chart["elements"]] == [2, 7]
    assert cell.ok("print(0)")["charts"] == []
    assert len(cell.ok("f, a = p.subplots(); a.plot([1, 2]); f")["charts"]) == 1
    assert cell.ok("p.show(); f.savefig('f.png')")["charts"] == []
    assert len(cell.ok("a.set_title('again'); f")["charts"]) == 1
    assert len(cell("p.plot([1, 2]); 1 / 0")["charts"]) == 1
    assert cell(CRASH)["state"] == "restored"
    assert len(cell.ok("p.plot([1, 2])")["charts"]) == 1


@pytest.mark.parametrize(
    "code", ["while 1: pass", "import asyncio\nawait asyncio.sleep(30)", "while 1: display('x' * 200000)"]
)
def test_timeout_keeps_variables(cell, code):
    cell.ok("k = 8")
    result = cell(code, timeout=0.3)
    assert (result["outcome"], result["state"], result["error"]["name"]) == (
        "timeout",
        "kept",
        "KeyboardInterrupt",
    )
    assert cell.value("import asyncio\nawait asyncio.sleep(0, k)") == "8"


@pytest.mark.parametrize(
    "code", [CRASH, "import os; os._exit(0)", "import os; os.kill(os.getpid(), 9)", "sum(range(10**13))"]
)
def test_standby_takes_over_again_and_again(cell, code):
    cell.ok("k = 8")
    for _ in range(2):
        result = cell("k = 0\n" + code, timeout=0.3)
        assert result["state"] == "restored"
    assert cell.value("k") == "8"


def test_standby_is_renewed_after_quiet_and_after_slow_cells(cell):
    cell.ok("import time; k = 1")
    cell.ok("k = 2")
    quiet()
    assert cell(CRASH)["restored_cell"] == 2
    assert cell.value("k") == "2"
    cell.ok("k = 3; time.sleep(0.1)")
    assert cell(CRASH)["restored_cell"] == 5
    assert cell.value("k") == "3"


def test_first_cell_may_crash(cell):
    assert cell(CRASH)["restored_cell"] == 0
    assert cell.value("1") == "1"


def test_standby_keeps_random_state_files_and_await(cell):
    cell.ok(
        "import asyncio, random, tempfile; random.seed(1); await asyncio.to_thread(int)\n"
        "f = tempfile.TemporaryFile(buffering=0); f.write(b'abcd'); f.seek(1)"
    )
    cell("random.random(); f.read()\n" + CRASH)
    assert cell.value("random.random() == random.Random(1).random(), f.read()") == "(True, b'bcd')"
    assert cell.value("await asyncio.sleep(0.01, 1)", timeout=5) == "1"


@pytest.mark.parametrize("mode", ["w", "a", "a+"])
def test_a_restore_neither_overwrites_nor_repeats_what_was_written(cell, mode):
    cell.ok(f"f = open('log', {mode!r}); f.write('flushed '); f.flush(); f.write('buffered ')")
    for word in ("one", "two"):
        result = cell(f"f.write('{word} '); f.flush()\n" + CRASH)
        assert "/workspace/log keeps what was written since" in result["hint"]
    assert cell.value("f.write('end'); f.close(); open('log').read()") == "'flushed buffered one two end'"


def test_a_file_that_was_changed_in_place_raises_after_a_restore(cell):
    cell.ok("f = open('table', 'w+b', 0); f.write(b'....'); f.seek(0); g = open('same', 'w'); g.write('x')")
    hint = cell("f.write(b'lost cell')\n" + CRASH)["hint"]
    assert ("/workspace/table has changed since" in hint, "same" in hint) == (True, False)
    assert cell("f.write(b'next')")["error"]["name"] == "OSError"
    assert cell.value("g.close(); open('table').read(), open('same').read()") == "('lost cell', 'x')"


def test_what_a_restore_lost_is_named_and_raises(cell):
    assert "Not restored" not in cell(CRASH)["hint"]
    cell.ok("""
import fcntl, os, signal, socket, subprocess, threading, time
ended, running = subprocess.Popen('exit 7', shell=True), subprocess.Popen(['sleep', '30'])
reader, writer = os.pipe(); near, far = socket.socketpair()
lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)
threading.Thread(target=time.sleep, args=[30], name='helper', daemon=True).start(); signal.alarm(100)
""")
    hint = cell(CRASH)["hint"]
    for named in ("(helper)", "child processes", "alarms", "pipes", "the lock on /workspace/lock"):
        assert named in hint
    for use in ("ended.wait()", "running.communicate()", "while ended.poll() is None: pass"):
        assert cell(use)["error"]["name"] == "ChildProcessError"
    for use in ("os.read(reader, 1)", "os.write(writer, b'x')", "near.send(b'x')"):
        assert cell(use)["error"]["name"] == "OSError"
    assert cell("running.kill()\nwhile running.poll() is None: pass")["error"]["name"] == "ChildProcessError"


def test_standby_holds_no_pipe_port_or_lock(cell):
    cell.ok("""
import fcntl, socket, subprocess
p = subprocess.Popen('cat', stdin=-1, stdout=-1)
s = socket.create_server(('127.0.0.1', 0)); address = s.getsockname()
f = open('lock', 'w'); fcntl.flock(f, fcntl.LOCK_EX)
""")
    assert (
        cell.value(
            """
s.close(); socket.create_server(address).close()
f.close(); fcntl.flock(open('lock'), fcntl.LOCK_EX | fcntl.LOCK_NB)
p.communicate(b'x')[0]
""",
            timeout=5,
        )
        == "b'x'"
    )


def test_standby_is_unseen_and_silent(cell):
    cell.ok(
        "import atexit, os, warnings; warnings.simplefilter('always'); atexit.register(print, 'bye')\n"
        "import threading, time; threading.Thread(target=time.sleep, args=[9], daemon=True).start()\n"
        "f = open('once', 'w'); f.write('x')"
    )
    assert cell.ok("a = 1")["stderr"] == ""
    quiet()
    result = cell("os.wait()")
    assert (result["error"]["name"], result["stdout"], result["stderr"]) == ("ChildProcessError", "", "")
    assert cell.value("f.close(); open('once').read()") == "'x'"


def test_forked_child_neither_answers_nor_blocks_recovery(cell):
    assert cell.value("import os, time\npid = os.fork()\nif pid: os.waitpid(pid, 0)\nbool(pid)") == "True"
    assert cell("if not os.fork(): time.sleep(3); os._exit(0)\n" + CRASH, timeout=2)["outcome"] != "timeout"
    assert cell.value("bool(pid)") == "True"


def test_alarm_left_behind_costs_nothing(cell):
    cell.ok("import signal; signal.signal(signal.SIGALRM, lambda *_: 1 / 0); signal.setitimer(0, 0.15)")
    quiet()
    assert cell.value("1") == "1"


def test_interrupt_between_cells_is_ignored(box, cell):
    pid = cell.value("import os, signal; signal.signal(signal.SIGINT, signal.SIG_DFL); os.getpid()")
    box.run(command=f"kill -INT {pid}")
    assert cell.value("os.getpid(), os.get_inheritable(3)") == f"({pid}, False)"


def test_a_format_that_is_too_large_is_named(cell):
    result = cell.ok("class Photo:\n def _repr_png_(self): return bytes(9 << 20)\ndisplay(Photo())")
    assert result["displays"][0]["text/plain"].endswith("[image/png left out: a display holds at most 8 MiB]")
