"""Shell text and its processes behave as they would in a terminal's bash."""

import hashlib

import pytest

from support.host_processes import Sleeper
from support.program import output_of


@pytest.mark.parametrize(
    ("text", "stdout", "stderr"),
    [
        ("cat <<'Z'\n$HOME \"q\" \\n\nZ", '$HOME "q" \\n\n', ""),
        ("if ! false; then echo 'x != y!'; fi", "x != y!\n", ""),
        ("cat <(echo in); echo e >/dev/stderr", "in\n", "e\n"),
        ("echo o >/dev/stdout; cat /dev/stdin", "o\n", ""),
        ("yes | head -1", "y\n", ""),
    ],
    ids=["heredoc", "text-unaltered", "descriptor-paths", "reopened-streams", "default-sigpipe"],
)
def test_shell_text(any_user, text, stdout, stderr):
    result = any_user.sh(text)
    assert (output_of(result), result["stderr"]) == (stdout, stderr)


def test_unknown_command_is_named(sandlot):
    for result in (sandlot.sh("zz_absent_tool"), sandlot.result("exec", "--", "zz_absent_tool")):
        assert (result["outcome"], result["exit_code"]) == ("error", 127)
        assert "zz_absent_tool" in result["stderr"]


def test_command_may_be_larger_than_an_argument(sandlot):
    [result] = sandlot.batch([{"command": f"wc -c <<'Z'\n{'x' * 999_999}\nZ"}])
    assert output_of(result) == "1000000\n"


def test_large_stdin_arrives_whole(sandlot):
    data = "0123456789" * 6_000_000
    digest = hashlib.sha256(data.encode()).hexdigest()
    [from_batch] = sandlot.batch([{"command": "sha256sum", "stdin": data}])
    assert output_of(from_batch).split()[0] == digest
    assert output_of(sandlot.sh("sha256sum", input=data)).split()[0] == digest


def test_reading_absent_input_meets_end_of_file(sandlot):
    [result] = sandlot.batch([{"code": "input('?')"}])
    assert result["error"]["name"] == "EOFError"


def test_background_child_does_not_hold_the_run(any_user):
    sleeper = Sleeper()
    assert output_of(any_user.sh(f"{sleeper.command} & echo up", "--timeout", "20")) == "up\n"
    sleeper.wait_gone()


def test_timeout_kills_every_descendant(any_user):
    sleeper = Sleeper()
    text = f"trap '' TERM; (setsid {sleeper.command} &); {sleeper.command}"
    child = any_user.popen("exec", "--timeout", "2", "-c", text)
    sleeper.wait_started(count=2)
    assert child.wait(timeout=20) == 124
    sleeper.wait_gone()


def test_timeout_kills_a_stopped_program(any_user):
    assert any_user.sh("kill -STOP $$", "--timeout", "0.3")["outcome"] == "timeout"


def test_closing_its_streams_does_not_end_the_run(sandlot):
    assert sandlot.sh("exec >&- 2>&-; sleep 0.2; exit 4")["exit_code"] == 4


def test_environment_is_the_same_in_every_language(sandlot):
    requests = [
        {"command": 'echo "$V"'},
        {"code": "import os; print(os.environ['V'])", "env": {"V": "override"}},
        {"code": "import os; print(os.environ['V'])"},
        {"code": "console.log(process.env.V)", "language": "javascript"},
    ]
    results = sandlot.batch(requests, "--env", "V=a b'c", "--jobs", "1")
    assert list(map(output_of, results)) == ["a b'c\n", "override\n", "a b'c\n", "a b'c\n"]


@pytest.mark.parametrize("module", ["random", "numpy.random"])
def test_sandboxes_share_no_random_state(sandlot, module):
    results = sandlot.batch([{"code": f"import {module}; print({module}.random())"}] * 4)
    assert len(set(map(output_of, results))) == 4
