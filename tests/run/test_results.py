"""The result object: outcomes, output, measurements and hints."""

import base64

import pytest

from support.program import output_of


def test_successful_run(any_user):
    result = any_user.run("print('é')")
    expected = {
        "outcome": "ok",
        "exit_code": 0,
        "signal": None,
        "stage": "run",
        "limit": None,
        "stdout": "é\n",
        "stderr": "",
        "stdout_bytes": 3,
        "stderr_bytes": 0,
        "truncated": False,
        "error": None,
        "charts": [],
        "cwd": "/workspace",
        "files": [],
        "files_truncated": False,
        "missing": [],
        "failed_stages": [],
        "hint": None,
        "backend": "native",
    }
    assert {name: result[name] for name in expected} == expected
    assert "stdout_base64" not in result
    [attempt] = result["attempts"]
    assert attempt.keys() >= {"backend", "method", "outcome", "detail"}
    assert (attempt["backend"], attempt["outcome"]) == ("native", "ok")


@pytest.mark.parametrize(
    ("ending", "flags", "expected"),
    [
        ("sys.exit(3)", [], {"outcome": "error", "exit_code": 3, "signal": None, "error": None}),
        ("os.kill(os.getpid(), 9)", [], {"outcome": "signal", "exit_code": None, "signal": 9, "limit": None}),
        ("time.sleep(30)", ["--timeout", "1.5"], {"outcome": "timeout", "limit": "time"}),
        ("x = b'1' * 2**30; time.sleep(9)", ["--memory", "128M"], {"outcome": "memory", "limit": "memory"}),
    ],
    ids=["exit", "signal", "timeout", "memory"],
)
def test_each_ending_has_its_outcome_and_keeps_output(any_user, ending, flags, expected):
    result = any_user.run(f"import os, sys, time; print('out'); sys.stderr.write('err'); {ending}", *flags)
    assert {name: result[name] for name in expected} == expected
    assert result["stdout"] == "out\n"
    assert result["stderr"].startswith("err")
    assert len(result["attempts"]) == 1


@pytest.mark.parametrize("status", [123, 124, 125, 137, 153])
def test_exit_status_is_never_taken_for_another_outcome(sandlot, status):
    result = sandlot.sh(f"exit {status}")
    assert (result["outcome"], result["exit_code"], result["signal"]) == ("error", status, None)
    assert (result["limit"], result["hint"]) == (None, None)


@pytest.mark.backends("default", "podman")
def test_uncaught_exception(sandlot):
    result = sandlot.run("def fail():\n    raise KeyError('nope')\nfail()")
    error = result["error"]
    assert (result["exit_code"], error["name"], error["value"]) == (1, "KeyError", "'nope'")
    assert "line 2, in fail" in error["traceback"]
    assert "/run/sandlot" not in error["traceback"]
    assert result["stderr"].endswith("KeyError: 'nope'\n")


def test_printed_traceback_is_not_an_error(sandlot):
    result = sandlot.run("import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()")
    assert (result["outcome"], result["error"]) == ("ok", None)


def test_streams_stay_apart(sandlot):
    result = sandlot.sh("echo o; echo e >&2; exit 3")
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("o\n", "e\n", 3)


def test_bytes_that_are_not_text_can_be_recovered(sandlot):
    result = sandlot.sh(r"printf 'a\377\000b'; printf '\376' >&2")
    assert output_of(result) == "a\ufffd\0b"
    assert base64.b64decode(result["stdout_base64"]) == b"a\xff\0b"
    assert base64.b64decode(result["stderr_base64"]) == b"\xfe"


def test_nul_is_text(sandlot):
    result = sandlot.sh(r"printf 'a\000b'")
    assert output_of(result) == "a\0b"
    assert "stdout_base64" not in result


def test_character_split_across_writes(sandlot):
    text = r"printf '\346\227'; sleep 0.3; printf '\245'"
    assert output_of(sandlot.sh(text)) == "日"
    assert sandlot.cli("exec", "-c", text).stdout == "日"


def test_cutting_long_output_splits_no_character(sandlot):
    result = sandlot.run("print('日' * 1_000_000, end='')")
    assert (result["truncated"], result["stdout_bytes"]) == (True, 3_000_000)
    assert result["stdout"].count("\ufffd") == 0
    assert "stdout_base64" not in list(result)


def test_time_and_memory_are_measured(any_user):
    busy = any_user.run("import time\nx = b'1' * 100_000_000\nwhile time.process_time() < 0.3: pass")
    idle = any_user.sh("sleep 0.3")
    assert idle["cpu_ms"] < 250 < busy["cpu_ms"]
    assert idle["duration_ms"] >= 300
    assert 0 < idle["peak_memory_bytes"] < 100_000_000 < busy["peak_memory_bytes"] < 300_000_000


@pytest.mark.parametrize(
    ("language", "code", "words"),
    [
        ("python", "import zz_absent.part", ["pip install zz_absent"]),
        ("python", "raise ModuleNotFoundError(\"No module named 'cv2'\", name='cv2')", ["opencv-python"]),
        ("javascript", "require('zz-absent')", ["npm install zz-absent"]),
        ("bash", "python3 -I -S -m pip install x", ["apt install python3-pip"]),
        ("bash", "PATH=/absent npm install x", ["apt install npm"]),
        ("python", "open('/usr/report.txt', 'w')", ["/workspace"]),
        ("bash", "echo x >/report.txt", ["/workspace"]),
        ("python", "open('workspace/report.txt', 'w')", ["/workspace"]),
    ],
)
def test_hint_says_what_to_do(sandlot, language, code, words):
    result = sandlot.run(code, language=language)
    assert result["outcome"] == "error"
    assert [word for word in words if word not in (result["hint"] or "")] == [], result


def test_plain_failure_has_no_hint(sandlot):
    assert sandlot.run("assert 1 == 2")["hint"] is None


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--timeout", "0.25", "-c", "while True: pass"], ["0.25", "--timeout"]),
        (["--memory", "64M", "-c", "import time; x = b'1' * 2**28; time.sleep(9)"], ["64", "--memory"]),
        (["--expect", "chart.png", "-c", "pass"], ["chart.png"]),
    ],
)
def test_status_of_our_own_is_explained_on_stderr(sandlot, args, words):
    explanation = sandlot.cli("run", *args).stderr.partition("sandlot: ")[2]
    assert [word for word in words if word not in explanation] == [], explanation
