"""Persistent shells, through the server."""

import base64
import hashlib
from unittest.mock import ANY

import pytest

from support.program import wait_until
from support.sandbox_client import Box


@pytest.fixture
def sh(box):
    return box.new_shell()


def kept(result):
    assert result["state"] == "kept", result
    return result["exit_code"], result["stdout"]


@pytest.mark.backends("default", "podman", "gvisor")
def test_state_persists(sh):
    sh("mkdir 'a \"b\\'; cd a*; A=1; declare -A M=([k]=v); f() { echo f$1; }; alias g='f 2'")
    sh("exec 3>log; false")
    result = sh("echo $? $A ${M[k]}; g; echo x >&3; cat log")
    assert kept(result) == (0, "1 1 v\nf2\nx\n")
    assert (result["cwd"], result["cell"], result["stderr"]) == ('/workspace/a "b\\', 3, "")


def test_shells_are_separate(box, sh):
    sh("A=1; cd /tmp")
    assert kept(box.new_shell()("echo $A $PWD")) == (0, "/workspace\n")


def test_text_arrives_unchanged(sh):
    assert kept(sh("cat <<'Z'\n$HOME \"q\" \\n\nZ")) == (0, '$HOME "q" \\n\n')
    assert kept(sh("if ! false; then echo 'x != y!' \"!! é\x01\x7f\"; fi")) == (0, "x != y! !! é\x01\x7f\n")
    assert kept(sh("cat <(echo in); echo e >/dev/stderr")) == (0, "in\n")
    assert kept(sh("")) == (0, "")


def test_large_command(sh):
    text = "é'\\ line\n" * 150_000
    assert sh(f"sha256sum <<'Z'\n{text}Z")["stdout"].split()[0] == hashlib.sha256(text.encode()).hexdigest()


def test_binary_output(sh):
    assert base64.b64decode(sh(r"printf 'a\377\000b'")["stdout_base64"]) == b"a\xff\0b"
    assert kept(sh("echo ok")) == (0, "ok\n")


def test_strict_mode_and_exit(sh):
    results = [
        kept(sh(text)) for text in ("A=a; set -eu; false; echo no", "echo $A", "exit 9; echo no", "echo b")
    ]
    assert results == [(1, ""), (0, "a\n"), (9, ""), (0, "b\n")]
    assert kept(sh("f() { (exit 3); echo no; }; for i in 1 2; do f; done")) == (3, "")
    assert kept(sh("false || echo a; x=$(exit 4) || echo $?; false && true")) == (1, "a\n4\n")
    assert kept(sh("set +e; (exit 5); exit")) == (5, "")


@pytest.mark.parametrize(
    "text",
    [
        "if then",
        "echo 'open",
        "cat <<Z\nnever closed",
        "echo $(",
        "echo \\",
        "echo ${unset?}",
        "set -u; echo $unset",
        "set -xv",
        "set -a",
        "set -n",
        "set -o posix",
        "set -C -f -o pipefail; shopt -s nullglob extglob nocasematch",
        "exec >/dev/null 2>&1 </dev/zero",
        "exec <&- >&- 2>&-",
        'for n in {3..55} 255; do eval "exec $n>&-"; done',
        'for n in {3..55}; do eval "exec $n>/dev/null"; done',
        "exec zz_absent",
        "return 3",
        "break; continue",
        "trap '' INT TERM 64; trap : DEBUG RETURN CHLD; trap - ERR",
        "printf() { :; }; source() { :; }; eval() { :; }; read() { :; }; trap() { :; }; cd() { :; }",
        "builtin() { :; }; unset() { :; }; command() { :; }; enable() { :; }",
        "alias builtin=: printf=: source=: __sandlot_end=:",
        "enable -n printf source builtin",
        "PATH=; IFS=0123456789; LC_ALL=C; unset PWD HOME",
        "PS1='$(echo p)' PS2=q PROMPT_COMMAND='echo p'",
        "unset -f $(compgen -A function); unset $(compgen -v | grep -vx K)",
        "cat; read line",
        "mkdir $'\\377\\n'; cd $'\\377\\n'; rmdir \"$PWD\"",
        "kill $$; kill -INT $$",
        "ulimit -f 0 -n 64",
    ],
)
def test_shell_survives(sh, text):
    sh("K=8")
    assert sh(text)["outcome"] in ("ok", "error")
    assert kept(sh('echo "$K"; (exit 3)')) == (3, "8\n")


def test_programs_get_no_spare_copy_of_the_output(sh):
    assert kept(sh("ls /proc/self/fd; TMOUT=1"))[1].split() == ["0", "1", "2", "3", "56", "57"]
    assert kept(sh("echo ${TMOUT-gone}")) == (0, "gone\n")


def test_trace_shows_only_the_command(sh):
    assert sh("set -x")["stderr"] == ""
    assert [line.lstrip("+") for line in sh("false; echo a")["stderr"].splitlines()] == [" false", " echo a"]


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("exec sh -c 'sleep 0.1; exit 4'", ("error", 4, None, "")),
        ("trap 'echo bye' EXIT; exit 5", ("error", 5, None, "bye\n")),
        ("trap 'echo bye $?' EXIT; set -e; f() { (exit 6); }; f; echo on", ("error", 6, None, "bye 6\n")),
        ("exec 58>&- 59>/dev/null", ("ok", 0, None, "")),
        ("ulimit -n 20", ("ok", 0, None, "")),
        ("builtin exit 0", ("ok", 0, None, "")),
        ("set -eu; echo $unset", ("error", 1, None, "")),
        ("kill -9 $$", ("signal", None, 9, "")),
    ],
)
def test_restart_is_stated_and_keeps_directory_and_jobs(sh, text, ending):
    job = sh("K=8; cd /tmp; (while sleep 0.05; do echo >&2; done) & echo $!")["stdout"]
    result = sh(text)
    assert tuple(result[name] for name in ("outcome", "exit_code", "signal", "stdout")) == ending
    assert result["state"] == "lost"
    assert "variables" in result["hint"]
    assert kept(sh(f"sleep 0.15; echo $K $PWD; kill {job}")) == (0, "/tmp\n")


def test_death_between_commands_is_told(box, sh):
    pid = sh("mkdir gone; cd gone; echo $$")["stdout"].strip()
    box.run(command=f"rmdir gone; kill -9 {pid}; while kill -0 {pid}; do :; done")
    result = sh("pwd")
    assert (result["outcome"], result["state"], result["stdout"]) == ("ok", "lost", "/workspace\n")


def test_a_shell_whose_folder_has_gone_starts_again_in_the_workdir(server):
    sh = Box(server, workdir="/tmp").new_shell()
    pid = sh("mkdir gone; cd gone; echo $$")["stdout"].strip()
    assert sh(f"rmdir $PWD; kill -9 {pid}")["state"] == "lost"
    assert sh("pwd")["stdout"] == "/tmp\n"


@pytest.mark.parametrize(
    "text",
    [
        "while :; do :; done",
        "sleep 30",
        "while :; do sleep 30; done >/dev/null",
        "f() { while :; do x=$(sleep 30 | cat); done; }; f",
        "trap '' INT; while :; do :; done",
        "set -e; sleep 30",
        "sleep 30 & wait",
        "mkfifo p; read line <>p",
    ],
)
def test_timeout_keeps_state(sh, text):
    sh("K=8")
    result = sh(f"echo before\n{text}\necho after", timeout=0.2)
    assert (result["outcome"], *kept(result)) == ("timeout", None, "before\n")
    assert kept(sh("echo $K")) == (0, "8\n")


def test_timeout_kills_only_that_commands_processes(sh):
    sh("sleep 30 & OLD=$!")
    assert sh("(setsid sleep 30 & echo $! >new); sleep 30", timeout=0.3)["outcome"] == "timeout"
    wait_until(lambda: sh("kill -0 $(<new)")["exit_code"], "the new process is gone")
    assert kept(sh("kill $OLD")) == (0, "")


def test_shell_that_cannot_be_interrupted_is_replaced(sh):
    result = sh("kill -STOP $$", timeout=0.1)
    assert (result["outcome"], result["state"]) == ("timeout", "lost")
    assert kept(sh("echo ok")) == (0, "ok\n")


def test_settings_last_one_command(sh):
    sh("L=local; cd /usr; cd /workspace")
    probe = 'echo "$L|$(printenv L V)|$PWD|$*|$(cat)"; echo e >&2; echo z'
    before = sh(probe)
    assert (before["stdout"], before["stderr"]) == ("local||/workspace||\nz\n", "e\n")
    during = sh(
        probe, env={"L": "l", "V": "a b'c"}, cwd="/tmp", argv=["x y", "$z"], stdin="in", merge_output=True
    )
    assert (during["stdout"], during["cwd"]) == ("l|l\na b'c|/tmp|x y $z|in\ne\nz\n", "/tmp")
    assert sh(probe)["stdout"] == before["stdout"]
    assert sh("echo $OLDPWD")["stdout"] == "/usr\n"


def test_binary_stdin(sh):
    data = bytes(range(256)) * 8000
    result = sh("sha256sum", stdin={"base64": base64.b64encode(data).decode()})
    assert result["stdout"].split()[0] == hashlib.sha256(data).hexdigest()
    assert sh("ls /run/code | grep stdin")["stdout"] == ""


def test_background_output_neither_blocks_nor_piles_up(box, sh):
    sh("mkfifo go; (read <go; seq 200000; touch printed) &")
    assert (
        box.run(command="echo >go; until [ -e printed ]; do sleep 0.02; done; sleep 0.1")["outcome"] == "ok"
    )
    output = sh("echo mine")["stdout"]
    assert output.endswith("\n200000\nmine\n")
    assert len(output) < 20_000


def test_bash_code_in_a_context(box):
    box.run(context="default", language="bash", code="\ufeffA=1\r\n")
    assert kept(box.run(context="default", language="bash", code="echo $A")) == (0, "1\n")


def test_list_restart_and_delete(box):
    job = box.run(shell="a b/c", command="cd /tmp; K=1; sleep 30 & echo $!")["stdout"]
    listed = {"id": "a b/c", "language": "bash", "cwd": "/tmp", "cells": 1, "busy": False, "created_at": ANY}
    assert box.call("GET", "/shells")["items"] == [listed]
    assert box.request("POST", "/shells/a%20b%2Fc/restart").status == 204
    assert kept(box.run(shell="a b/c", command="echo $K $PWD")) == (0, "/workspace\n")
    wait_until(lambda: box.run(command=f"kill -0 {job}")["exit_code"], "the shell's job is gone")
    assert [box.request("DELETE", "/shells/a%20b%2Fc").status for _ in range(2)] == [204, 404]
    assert box.call("GET", "/shells")["items"] == []


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"shell": ""}, "`shell`"),
        ({"shell": "s" * 129}, "`shell`"),
        ({"command": "echo \0"}, "NUL"),
        ({"env": {"A;touch x": "1"}}, "A;touch x"),
        ({"cwd": "absent"}, "/workspace/absent"),
    ],
)
def test_bad_request(box, fields, named):
    reply = box.request("POST", "/run", {"shell": "s", "command": "true", **fields})
    assert reply.status == 400
    assert named in reply.message
