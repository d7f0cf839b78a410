"""`run`, `exec` and `shell` with --sandbox."""

import os
import signal
import subprocess
import termios

import pytest

from support.cli_client import complaint, connect, succeed
from support.program import wait_until
from support.terminal import Terminal, stderr_on_terminal


@pytest.fixture
def box(sandlot, server):
    connect(sandlot, server)
    return server.create(name="work")


def processes(server, box):
    return server.call("GET", f"/v1/sandboxes/{box}/processes")["items"]


@pytest.mark.parametrize(
    "args",
    [
        ["exec", "-c", r"printf 'a\377\0'; cat; echo b >&2; exit 3"],
        ["exec", "--", "printf", "%s|", "a b", "$HOME", ""],
        ["exec", "--", "no-such-program"],
        ["exec", "-c", "kill -TERM $$"],
        ["exec", "--cwd", "/tmp", "-e", "A=b=c", "-c", "echo $A $PWD $1", "--", "one"],
        ["exec", "--expect", "report", "--", "true"],
        ["exec", "--timeout", "0.2", "--", "sleep", "30"],
        ["run", "named.py", "--", "x"],
        ["run", "--language", "bash", "-"],
        ["run", "-c", ""],
        ["shell"],
    ],
    ids=" ".join,
)
def test_streams_and_status_are_those_of_a_local_run(sandlot, box, args):
    sandlot.file("named.py", "import os, sys; print(os.path.basename(__file__), sys.argv[1:], input())")
    local, remote = (
        sandlot.cli(args[0], *flags, *args[1:], input=b"echo $((6 * 7))\n", text=False)
        for flags in ([], ["--sandbox", box])
    )
    assert (remote.returncode, remote.stdout, remote.stderr) == (local.returncode, local.stdout, local.stderr)


def test_json_has_the_same_fields_and_files_stay(sandlot, server, box):
    result = sandlot.sh("echo hi | tee made", "--sandbox", "work")
    assert result.keys() == sandlot.sh("true").keys()
    assert (result["stdout"], server.sh(box, "cat made")) == ("hi\n", "hi\n")


def test_a_person_gets_the_hint_and_no_warning_of_lost_files(sandlot, box):
    code = "open('made', 'w'); import yaml_missing"
    shown = stderr_on_terminal(sandlot, "run", "-s", box, "-c", code).stderr
    assert "sandlot: " in shown and "pip install" in shown and "not kept" not in shown


def test_output_keeps_new_files_and_charts(sandlot, server, box):
    server.sh(box, "touch old gone")
    code = "import os, matplotlib.pyplot as p; p.plot([1]); os.system('rm gone; mkdir d; echo 1 >d/new')"
    succeed(sandlot, "run", "-s", box, "--output", "out", "-c", code)
    assert sorted(path.name for path in (sandlot.home / "out").rglob("*")) == ["chart-1.png", "d", "new"]


def test_output_keeps_every_file_that_a_local_run_would(sandlot, box):
    text = r"mkdir -p .git/a node_modules/b; touch {1..300} .git/a/x node_modules/b/y $'\xff'; ln -s 1 link"
    succeed(sandlot, "exec", "-s", box, "--output", "far", "-c", text)
    succeed(sandlot, "exec", "--output", "near", "-c", text)
    far, near = ({p.relative_to(top) for p in top.rglob("*")} for top in map(sandlot.folder, ["far", "near"]))
    assert (len(far), far) == (308, near)


@pytest.mark.parametrize("is_kept_sandbox", [False, True])
def test_output_keeps_the_links_that_stay_in_the_workspace(sandlot, box, is_kept_sandbox):
    text = "mkdir d; echo x >f; ln -s f near; ln -s ../f d/up; ln -s $PWD/f d/full; ln -s ../../f d/out"
    done = sandlot.cli("exec", *["-s", box] * is_kept_sandbox, "--output", "out", "-c", text)
    assert (done.returncode, "not kept: 1 symbolic link" in done.stderr) == (0, True)
    top = sandlot.home / "out"
    links = {str(path.relative_to(top)): os.readlink(path) for path in top.rglob("*") if path.is_symlink()}
    assert links == {"near": "f", "d/up": "../f", "d/full": "../f"}


def test_a_file_that_cannot_be_fetched_fails_the_command_but_spares_the_rest(sandlot, box):
    done = sandlot.cli("exec", "-s", box, "--output", "out", "-c", "touch a b; chmod 0 a")
    assert (done.returncode, "keep a in out" in done.stderr) == (125, True)
    assert os.listdir(sandlot.home / "out") == ["b"]


def test_more_than_the_server_keeps_passes_both_ways(sandlot, box):
    data = os.urandom(9_000_000)
    assert succeed(sandlot, "exec", "-s", box, "--", "cat", input=data, text=False) == data


def test_a_reader_that_stalls_holds_the_program_back_and_loses_nothing(sandlot, server, box):
    child = sandlot.popen("exec", "-s", box, "-c", "yes | head -c 40000000", text=False)
    [process] = wait_until(lambda: processes(server, box), "it has started")
    path = f"/v1/sandboxes/{box}/processes/{process['id']}"
    assert server.call("GET", path, wait=2)["state"] == "running"
    assert len(child.stdout.read()) == 40_000_000


def test_a_program_may_end_before_its_input(sandlot, box):
    assert succeed(sandlot, "exec", "-s", box, "--", "head", "-c1", input="x" * 5_000_000) == "x"


def test_ctrl_c_reaches_the_program(sandlot, box):
    text = "trap 'echo caught; exit 7' INT; echo ready; read"
    child = sandlot.popen("exec", "-s", box, "-c", text, stdin=subprocess.PIPE)
    assert child.stdout.readline() == "ready\n"
    child.send_signal(signal.SIGINT)
    assert (child.stdout.read(), child.wait(30)) == ("caught\n", 7)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stubborn_program_ends_with_the_command(sandlot, server, box, number):
    child = sandlot.popen("exec", "-s", box, "-c", "trap '' INT; echo ready; sleep 600")
    assert child.stdout.readline() == "ready\n"
    child.send_signal(number)
    assert child.wait(30) == -number
    wait_until(lambda: processes(server, box)[0]["outcome"] == "cancelled", "the run is cancelled")


def test_what_cannot_be_done_is_said(sandlot, box):
    sandlot.file("latin.py", b"# \xe9\n")
    assert "UTF-8" in complaint(sandlot, "run", "-s", box, "latin.py")
    assert "sandlot ls" in complaint(sandlot, "exec", "-s", "nosuch", "--", "true")


def test_shell_is_a_terminal_that_resizes_interrupts_and_is_restored(sandlot, box):
    with Terminal(rows=31, columns=97) as terminal:
        before = termios.tcgetattr(terminal.slave)
        child = sandlot.popen("shell", "--sandbox", "work", **terminal.as_controlling())
        terminal.type("stty size\n")
        terminal.expect("31 97")
        terminal.resize(40, 120)
        terminal.type("until stty size | grep '^40'; do sleep 0.1; done\n")
        terminal.expect("40 120")
        terminal.type("sh -c 'echo $((6 * 7))nd; exec sleep 600'\n")
        terminal.expect("42nd")
        terminal.type("\x03")
        terminal.expect("^C")
        terminal.type("exit 9\n")
        assert child.wait(30) == 9
        assert termios.tcgetattr(terminal.slave) == before
