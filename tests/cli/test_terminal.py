"""`sandlot shell`, and what is said only to a person at a terminal."""

import termios

import pytest

from support.host_processes import Sleeper
from support.program import json_lines, parse_lines
from support.terminal import Terminal, stderr_on_terminal


def test_shell_is_interactive_and_restores_the_terminal(any_user):
    with Terminal() as terminal:
        before = termios.tcgetattr(terminal.slave)
        child = any_user.popen("shell", **terminal.as_controlling())
        terminal.expect("$ ")
        terminal.type("test -t 0 && echo $((6 * 7)) $PWD\n")
        terminal.expect("42 /workspace")
        terminal.type("exit 5\n")
        assert child.wait(timeout=15) == 5
        assert termios.tcgetattr(terminal.slave) == before


@pytest.mark.backends("default", "gvisor")
def test_shell_follows_the_window_size(sandlot):
    with Terminal(rows=31, columns=97) as terminal:
        sandlot.popen("shell", **terminal.as_controlling())
        terminal.expect("$ ")
        terminal.type("while sleep 0.05; do stty size; done\n")
        terminal.expect("31 97")
        terminal.resize(40, 120)
        terminal.expect("40 120")


@pytest.mark.backends("default", "podman")
def test_ctrl_c_in_a_shell_stops_only_the_job(sandlot):
    sleeper = Sleeper()
    with Terminal() as terminal:
        sandlot.popen("shell", **terminal.as_controlling())
        terminal.expect("$ ")
        terminal.type(f"{sleeper.command}\n")
        sleeper.wait_started()
        terminal.type("\x03")
        sleeper.wait_gone()
        terminal.type("echo status $?\n")
        terminal.expect("status 130")


def test_hint_is_shown_at_a_terminal_only(sandlot):
    args = ["run", "-c", "import zz_absent"]
    assert "sandlot: " in stderr_on_terminal(sandlot, *args).stderr
    assert "sandlot: " not in sandlot.cli(*args).stderr


def test_dropped_files_are_mentioned_at_a_terminal_only(sandlot):
    args = ["exec", "-c", "echo x >report.txt"]
    shown = stderr_on_terminal(sandlot, *args).stderr
    assert "report.txt" in shown
    assert "--output" in shown
    assert sandlot.cli(*args).stderr == ""


def test_kept_files_are_not_called_dropped(sandlot):
    args = ["exec", "--workspace", sandlot.folder("work"), "-c", "echo x >report.txt"]
    assert stderr_on_terminal(sandlot, *args).stderr == ""


def test_file_names_cannot_drive_the_terminal(sandlot):
    shown = stderr_on_terminal(sandlot, "run", "-c", r"open('a\x1b]0;title\x07', 'w').write('x')").stderr
    assert "--output" in shown
    assert "\x1b]" not in shown


def test_batch_shows_progress_at_a_terminal_only(sandlot):
    jobs = json_lines([{"command": "true"}] * 3)
    done = stderr_on_terminal(sandlot, "batch", "-", input=jobs)
    assert len(parse_lines(done.stdout)) == 3
    assert "3" in done.stderr
    assert sandlot.cli("batch", "-", input=jobs).stderr == ""


def test_links_left_behind_are_mentioned(sandlot):
    shown = stderr_on_terminal(sandlot, "exec", "--output", "kept", "-c", "touch a; ln -s ../a b").stderr
    assert "not kept: 1 symbolic link" in shown


@pytest.mark.parametrize(
    ("name", "code", "wanted"),
    [
        ("main.py", "import helper", "app/helper.py"),
        ("main.py", "open('data.csv')", "data.csv"),
        ("main.js", "require('./helper')", "app/./helper.js"),
        ("main.js", "require('fs').readFileSync('data.csv')", "data.csv"),
        ("main.c", '#include "helper.h"', "app/helper.h"),
        ("main.sh", "cat data.csv", "data.csv"),
        ("main.sh", "ls data.csv", "data.csv"),
    ],
)
def test_file_that_was_not_shared_is_pointed_out(sandlot, name, code, wanted):
    script = sandlot.file(f"app/{name}", code).relative_to(sandlot.home)
    assert "--workspace" not in stderr_on_terminal(sandlot, "run", script).stderr
    sandlot.file(wanted, "")
    shown = stderr_on_terminal(sandlot, "run", script).stderr
    assert f"`{wanted}` is on the host" in shown
    assert "install" not in shown


def test_result_does_not_tell_what_is_on_the_host(sandlot):
    sandlot.file("data.csv", "")
    assert sandlot.sh("cat data.csv")["hint"] is None


def test_shell_does_not_advise_on_old_errors_as_it_exits(sandlot):
    with Terminal() as terminal:
        child = sandlot.popen("shell", **terminal.as_controlling())
        terminal.expect("$ ")
        terminal.type("touch /usr/x; exit 3\n")
        terminal.expect("Read-only")
        assert child.wait(timeout=15) == 3
        assert "sandlot: " not in terminal.screen()
