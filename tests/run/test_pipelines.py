"""A failed stage of a shell's last pipeline is named, and nothing else about the run changes."""

import re
import subprocess

import pytest

FAILS = "sh -c 'exit 3'"


@pytest.fixture(params=["command", "script", "shell", "cell"])
def run(request, box):
    fields = {
        "command": lambda text: {"command": text},
        "script": lambda text: {"code": text, "language": "bash"},
        "shell": lambda text: {"command": text, "shell": "main"},
        "cell": lambda text: {"code": text, "language": "bash", "context": "default"},
    }[request.param]
    return lambda text, **more: box.run(**fields(text), **more)


def test_a_failed_stage_is_named(run):
    for text, exit_code, failed in [
        (f"{FAILS} | tail -3", 0, {1: 3}),
        (f"cd /tmp && true | {FAILS} 2>&1 | false | cat # comment", 0, {2: 3, 3: 1}),
        (f"cat >f <<EOF\n<<\nEOF\nif true; then {FAILS} | cat; fi\n", 0, {1: 3}),
        (f"{FAILS} | false", 1, {1: 3}),
        (f"{FAILS} | cat; exit", 0, {1: 3}),
        (f"LEVEL=DEBUG; set -- -v; {FAILS} | grep -v x | cat", 0, {1: 3, 2: 1}),
        (f'CC="gcc" DEBUG=1 {FAILS} | cat', 0, {1: 3}),
        ("false tests/trap -k trap set -v 'x' RETURN | cat", 0, {1: 1}),
        ("true | false", 1, {}),
        ("yes | head -1", 0, {}),
        (f"{FAILS} | cat; echo later", 0, {}),
        ("if false | grep -q x; then echo found; fi", 0, {}),
        ("false || true", 0, {}),
        ("# |", 0, {}),
        (f"set -euC; IFS=:; {FAILS} | cat", 0, {1: 3}),
    ]:
        result = run(text)
        assert {stage["stage"]: stage["exit_code"] for stage in result["failed_stages"]} == failed, text
        assert (result["exit_code"], result["stderr"]) == (exit_code, ""), text
        assert result["outcome"] == ("error" if exit_code else "ok")
        assert ("in the last pipeline failed" in (result["hint"] or "")) == bool(failed)


@pytest.mark.parametrize("field", ["command", "code"])
def test_watching_changes_nothing_that_the_text_can_see(box, field):
    box.run(command="echo 'echo started' >/tmp/start")
    for text, env in [
        ('echo "$# $1 $-"; env | sort; zz_absent', None),
        ("echo $BASH_ENV; bash -c true", {"BASH_ENV": "$HOME/../../tmp/start"}),
        ("cat <<EOF\nno end", None),
        ("echo ran; echo not &&", None),
        ("echo 'open", None),
        ("set -x; true", None),
        ("trap 'echo left $? >&2' EXIT; trap 'echo failed' ERR; false", None),
        ("set -e; false && true", None),
        ("shopt -s extglob\necho +(a)", None),
        ("(return 2>/dev/null) || kill -TERM $$", None),
    ]:
        seen = []
        for comment in ["# -", "# |"]:
            result = box.run(**{field: f"{comment}\n{text}"}, language="bash", argv=["one"], env=env)
            streams = re.sub(r"/run/code/\d+", "", result["stdout"] + "\0" + result["stderr"])
            seen.append((streams, result["exit_code"], result["signal"]))
        assert seen[0] == seen[1]


@pytest.mark.parametrize(
    "text",
    [
        "echo a | cat; echo b \\",
        "echo a | cat; echo b \\\n",
        "echo b \\\n",
        "cat <<EOF | cat\nno end\n",
        "set -v\necho a | cat",
        "set -e -o verbose\necho a | cat",
        "trap 'echo debug' DEBUG; echo a | cat",
        "true | true; trap 'exit 9' DEBUG",
        "set -T; trap 'echo returned' RETURN; echo a | cat",
        "trap -p; true | true; exit",
        "ulimit -f 0; false | true",
    ],
)
@pytest.mark.parametrize("field", ["command", "code"])
def test_the_output_and_exit_code_are_those_of_plain_bash(box, tmp_path, field, text):
    (tmp_path / "main.sh").write_text(text)
    arguments = ["-c", text] if field == "command" else [tmp_path / "main.sh"]
    plain = subprocess.run(["bash", *arguments], capture_output=True, text=True, check=False)
    result = box.run(**{field: text}, language="bash")
    assert (result["stdout"], result["exit_code"]) == (plain.stdout, plain.returncode)
    # Bash's own warnings name the script.
    assert result["stderr"].split("warning:")[-1] == plain.stderr.split("warning:")[-1]


def test_a_commands_own_exit_trap_hides_nothing(box):
    result = box.run(command=f"trap 'echo left' EXIT; {FAILS} | cat")
    assert (result["stdout"], result["failed_stages"]) == ("left\n", [{"stage": 1, "exit_code": 3}])


def test_the_command_line_keeps_the_exit_code(sandlot):
    done = sandlot.cli("exec", "--json", "-c", f"{FAILS} | cat")
    assert done.returncode == 0
    assert "Stage 1 of 2 in the last pipeline failed with exit code 3." in done.stdout
