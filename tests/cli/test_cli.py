"""The command line: arguments, streams, exit statuses and settings."""

import json
import signal
import subprocess

import pytest

from support.host_processes import Sleeper
from support.program import ROOT, output_of, parse_lines

RUN_OPTIONS = [
    *("--timeout", "--memory", "--cpus", "--processes", "--disk", "--env", "--cwd", "--workspace"),
    *("--mount", "--output", "--expect", "--json"),
]
AWKWARD_ARGUMENTS = ["a b", "", "--json", "-c", "$HOME `id` 'q' \"q\"", "日本\n語"]
PRINT_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ([], ["run", "exec", "shell", "batch", "doctor"]),
        (["run"], [*RUN_OPTIONS, "--language", "--python", "sandlot run"]),
        (["exec"], [*RUN_OPTIONS, "sandlot exec"]),
        (["shell"], ["--workspace", "sandlot shell"]),
        (["batch"], ["--jobs", "--shard", "--cold", "--memory", "sandlot batch"]),
        (["doctor"], ["--json", "sandlot doctor"]),
    ],
)
def test_help_names_every_option(sandlot, command, words):
    done = sandlot.cli(*command, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert [word for word in words if word not in done.stdout] == []


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["frobnicate"], "frobnicate"),
        (["run", "--frobnicate", "-c", "print('ran')"], "--frobnicate"),
        (["run", "absent.py"], "absent.py"),
        (["run", "-xy", "job.py"], "option -x"),
        (["run", "job.py", "--verbose"], "put -- before it"),
        (["run", "--", "job.py"], "FILE before any --"),
        (["batch", "absent.jsonl"], "absent.jsonl"),
        (["exec"], "exec"),
    ],
)
def test_usage_error_names_its_cause(sandlot, args, cause):
    done = sandlot.cli(*args)
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--timeout", "soon", "timeout"),
        ("--timeout", "-1", "timeout"),
        ("--timeout", "nan", "timeout"),
        ("--memory", "lots", "memory"),
        ("--memory", "-5M", "memory"),
        ("--memory", "99999999999999999999G", "memory"),
        ("--cpus", "-1", "cpus"),
        ("--processes", "1.5", "processes"),
        ("--disk", "4X", "disk"),
        ("--env", "=value", "env"),
        ("--language", "cobol", "cobol"),
        ("--mount", "absent:/data", "absent"),
        ("--mount", ".:/data:sideways", "sideways"),
        ("--mount", ".:/usr/zz-absent", "/usr is read-only"),
        ("--mount", ".:/lib/data", "mount elsewhere"),
        ("--workspace", "absent", "absent"),
        ("--python", "absent", "absent"),
    ],
)
def test_bad_option_value_runs_nothing(sandlot, option, value, cause):
    done = sandlot.cli("run", option, value, "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr


def test_example_runs(any_user):
    done = any_user.cli("run", any_user.file("hello.py", (ROOT / "examples/hello.py").read_text()))
    assert (done.returncode, done.stderr) == (0, "")
    assert "/workspace" in done.stdout


def test_the_chart_and_batch_examples_run(sandlot):
    assert sandlot.cli("run", "--output", "out", ROOT / "examples/plot.py").returncode == 0
    assert (sandlot.home / "out/chart-1.png").read_bytes().startswith(b"\x89PNG")
    results = parse_lines(sandlot.cli("batch", ROOT / "examples/jobs.jsonl").stdout)
    assert [(result["outcome"], result["stdout"]) for result in results] == [("ok", "hello\n"), ("ok", "")]


def test_code_comes_from_a_file_an_argument_or_stdin(sandlot):
    code = "print(6 * 7)"
    assert sandlot.cli("run", sandlot.file("my script.py", code)).stdout == "42\n"
    assert sandlot.cli("run", "-c", code).stdout == "42\n"
    assert sandlot.cli("run", "-", input=code).stdout == "42\n"


def test_code_may_be_larger_than_an_argument(sandlot):
    code = f"print(len('{'x' * 5_000_000}'))"
    assert sandlot.cli("run", "-", input=code).stdout == "5000000\n"


@pytest.mark.parametrize(
    "command", [["run", "-c", PRINT_ARGUMENTS, "--"], ["exec", "--", "python3", "-c", PRINT_ARGUMENTS]]
)
def test_arguments_arrive_verbatim(sandlot, command):
    assert json.loads(sandlot.cli(*command, *AWKWARD_ARGUMENTS).stdout) == AWKWARD_ARGUMENTS


def test_streams_pass_byte_for_byte(any_user):
    data = bytes(range(256)) * 12_000
    done = any_user.cli("exec", "-c", "tee copy; cat copy >&2", input=data, text=False)
    assert done.returncode == 0
    assert done.stdout == data
    assert done.stderr == data


def test_output_streams_while_the_program_runs(sandlot):
    child = sandlot.popen("run", "-c", "print('ready'); print(input()[::-1])", stdin=subprocess.PIPE)
    assert child.stdout.readline() == "ready\n"
    assert child.communicate("olleh\n", timeout=30) == ("hello\n", "")


def test_program_may_leave_its_input_unread(sandlot):
    done = sandlot.cli("exec", "--", "head", "-c", "2", input="x" * 5_000_000)
    assert (done.returncode, done.stdout, done.stderr) == (0, "xx", "")


def test_open_stdin_does_not_hold_the_run(sandlot):
    assert sandlot.popen("exec", "--", "true", stdin=subprocess.PIPE).wait(timeout=30) == 0


@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.parametrize(
    ("args", "status"),
    [
        (["-c", "true"], 0),
        (["-c", "exit 7"], 7),
        (["-c", "kill -TERM $$"], 143),
        (["--timeout", "0.2", "-c", "sleep 30"], 124),
        (["--expect", "absent", "-c", "true"], 123),
        (["--", "zz_absent_tool"], 127),
        (["--", "/etc/passwd"], 126),
    ],
)
def test_exit_status(sandlot, flags, args, status):
    assert sandlot.cli("exec", *flags, *args).returncode == status


def test_env_and_cwd(sandlot):
    flags = ["--env", "A=x=1 'y'", "--env", "EMPTY=", "--cwd", "/tmp"]
    result = sandlot.sh('echo "$A|${EMPTY-unset}|$PWD"', *flags)
    assert (output_of(result), result["cwd"]) == ("x=1 'y'||/tmp\n", "/tmp")


def test_missing_cwd_is_named(sandlot):
    done = sandlot.cli("exec", "--cwd", "/nowhere", "-c", "echo ran")
    assert done.returncode != 0
    assert done.stdout == ""
    assert "/nowhere" in done.stderr


def test_ctrl_c_reaches_the_program(sandlot):
    # Python sleeps through a signal that comes just as a sleep begins, so the sleeps are short.
    code = "import time\ntry:\n print('ready')\n while True: time.sleep(0.05)\nfinally:\n print('tidied')"
    child = sandlot.popen("run", "-c", code)
    assert child.stdout.readline() == "ready\n"
    child.send_signal(signal.SIGINT)
    stdout, stderr = child.communicate(timeout=15)
    assert (child.returncode, stdout) == (-signal.SIGINT, "tidied\n")
    assert "KeyboardInterrupt" in stderr


def test_ctrl_c_kills_a_program_that_ignores_it(any_user):
    sleeper = Sleeper()
    child = any_user.popen("exec", "-c", f"trap '' INT; {sleeper.command}")
    sleeper.wait_started()
    child.send_signal(signal.SIGINT)
    assert child.wait(timeout=15) == -signal.SIGINT
    sleeper.wait_gone()


def test_closed_stdout_ends_it_quietly(sandlot):
    child = sandlot.popen("exec", "--timeout", "30", "--", "yes")
    assert child.stdout.readline() == "y\n"
    child.stdout.close()
    assert child.wait(timeout=15) == -signal.SIGPIPE
    assert child.stderr.read() == ""


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_unwritable_stdout_is_a_failure(sandlot, flags):
    with open("/dev/full", "w") as full:
        done = sandlot.cli("exec", *flags, "-c", "echo lost", stdout=full)
    assert done.returncode == 125
    assert "No space left" in done.stderr


def test_timeout_holds_while_nobody_reads_the_output(sandlot):
    sleeper = Sleeper()
    sandlot.popen("exec", "--timeout", "2", "-c", f"yes & {sleeper.command}")
    sleeper.wait_started()
    sleeper.wait_gone()


def timeout_in_force(sandlot, *flags, **env):
    result = sandlot.sh("sleep 20", *flags, env=env)
    assert result["outcome"] == "timeout"
    return result["hint"]


def test_flag_beats_variable_beats_file(sandlot):
    sandlot.file(".config/sandlot/sandlot.ini", "[sandlot]\ntimeout = 0.11\n")
    other = sandlot.file("other.ini", "[sandlot]\ntimeout = 0.12\n")
    assert "0.11" in timeout_in_force(sandlot)
    assert "0.12" in timeout_in_force(sandlot, SANDLOT_CONFIG=str(other))
    assert "0.13" in timeout_in_force(sandlot, SANDLOT_TIMEOUT="0.13")
    assert "0.14" in timeout_in_force(sandlot, "--timeout", "0.14", SANDLOT_TIMEOUT="0.13")


def test_settings_file_as_people_save_it(sandlot):
    sandlot.file(".config/sandlot/sandlot.ini", "\ufeff# Mine\r\n\r\n[sandlot]\r\ntimeout=0.11")
    assert "0.11" in timeout_in_force(sandlot)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"SANDLOT_MEMORY": "lots"}, "lots"),
        ({"SANDLOT_CONFIG": "absent.ini"}, "absent.ini"),
        ({"SANDLOT_CONFIG": "broken.ini"}, "broken.ini"),
    ],
)
def test_bad_setting_runs_nothing(sandlot, env, cause):
    sandlot.file("broken.ini", "[sandlot\nmemory\n")
    done = sandlot.cli("exec", "-c", "echo ran", env=env)
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr


@pytest.mark.parametrize("written", ["~/elsewhere", '"~/elsewhere"', "'{home}/elsewhere'"])
def test_settings_file_takes_paths_as_people_write_them(sandlot, written):
    text = f"[sandlot]\nmemory =\nstate-dir = {written.format(home=sandlot.home)}\n"
    sandlot.file(".config/sandlot/sandlot.ini", text)
    output_of(sandlot.sh("true", env={"SANDLOT_STATE_DIR": ""}))
    assert sorted(path.name for path in sandlot.home.iterdir()) == [".config", "elsewhere"]


def test_a_shared_folder_needs_no_environment(any_user):
    command = [any_user.program, "run", "--workspace", any_user.folder("work"), "-c", "print(1)"]
    assert any_user.outside("env", "-i", *command).stdout == "1\n"
