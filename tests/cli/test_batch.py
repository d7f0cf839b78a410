"""`sandlot batch`: one result a request, in order, whatever the file holds."""

import base64
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.host_processes import Sleeper, peak_resident_bytes
from support.program import json_lines, output_of, parse_lines

GOOD_LINE = '{"id": "good", "command": "echo ran"}\n'


def numbered(count):
    return [{"id": n, "code": f"print({n} * 2)"} for n in range(count)]


@pytest.mark.parametrize("flags", [[], ["--cold"]], ids=["warm", "cold"])
def test_programs_are_graded(any_user, flags):
    template = "def double(n):\n    {}\nassert double({n}) == {n} + {n}"
    bodies = ["return 2 * n", "pass"] * 10
    requests = [{"id": n, "code": template.format(body, n=n)} for n, body in enumerate(bodies)]
    results = any_user.batch(requests, "--jobs", "2", *flags)
    assert [(r["id"], r["outcome"]) for r in results] == list(enumerate(["ok", "error"] * 10))


def test_results_keep_input_order(sandlot):
    requests = [{"id": "slow", "command": "sleep 0.5"}, *numbered(20)]
    assert [r["id"] for r in sandlot.batch(requests, "--jobs", "4")] == ["slow", *range(20)]


def test_jobs_run_side_by_side(sandlot):
    meeting = sandlot.folder("meeting")
    requests = [{"command": f"touch /m/{n}; until ls /m/0 /m/1 /m/2; do sleep 0.02; done"} for n in range(3)]
    results = sandlot.batch(requests, "--jobs", "3", "--mount", f"{meeting}:/m:rw")
    assert [r["outcome"] for r in results] == ["ok"] * 3


def test_id_comes_back_as_sent(sandlot):
    ids = ["a/1", '日"\n', 2**53 + 1, 0, {"task": [1, 2]}, "a/1"]
    assert [r["id"] for r in sandlot.batch([{"id": each, "command": "true"} for each in ids])] == ids


def test_each_request_gets_a_new_sandbox(any_user):
    code = """if True:
        import json, os
        marks = [folder + "/mark" for folder in ("/workspace", "/tmp", "/dev/shm", "/home/user")]
        print([mark for mark in marks if os.path.exists(mark)], hasattr(json, "mark"))
        json.mark = [open(mark, "w") for mark in marks]
    """
    assert set(map(output_of, any_user.batch([{"code": code}] * 6, "--jobs", "1"))) == {"[] False\n"}


def test_request_fields(sandlot):
    binary = base64.b64encode(bytes(range(256))).decode()
    request = {
        "code": "import os, sys\n"
        "print(sys.argv[1:], os.environ['V'], input(), os.getcwd(), open('é.txt').read())\n"
        "print(open('../b', 'rb').read() == bytes(range(256)), os.path.getsize('../empty'))\n"
        "open('out', 'w').write('x')",
        "argv": ["a b", "$x"],
        "env": {"V": "v"},
        "stdin": "typed\n",
        "cwd": "sub",
        "files": {"sub/é.txt": "text", "workspace/b": {"base64": binary}, "empty": ""},
        "expect": ["sub/out"],
    }
    [result] = sandlot.batch([request])
    assert output_of(result) == "['a b', '$x'] v typed /workspace/sub text\nTrue 0\n"
    assert [entry["path"] for entry in result["files"]] == ["sub/out"]


def test_merged_output_keeps_its_true_order(sandlot):
    [result] = sandlot.batch([{"command": "echo 1; echo 2 >&2; echo 3", "merge_output": True}])
    assert (output_of(result), result["stderr"]) == ("1\n2\n3\n", "")


def test_limits_of_one_request_leave_the_next_alone(any_user):
    hungry = "import time; x = b'1' * 2**28; time.sleep({})"
    requests = [
        {"code": hungry.format(9), "memory_mb": 64},
        {"command": "kill -9 $$"},
        {"code": "while True: pass", "timeout": 0.2},
        {"code": hungry.format(0)},
    ]
    outcomes = [r["outcome"] for r in any_user.batch(requests, "--jobs", "1")]
    assert outcomes == ["memory", "signal", "timeout", "ok"]


def test_flags_are_defaults_that_a_request_overrides(sandlot):
    requests = [{"command": "sleep 20"}, {"command": "sleep 0.4", "timeout": 0}]
    assert [r["outcome"] for r in sandlot.batch(requests, "--timeout", "0.1")] == ["timeout", "ok"]


def test_shards_cover_the_file_once(sandlot):
    shards = [[r["id"] for r in sandlot.batch(numbered(8), "--shard", f"{n}/3")] for n in range(3)]
    assert all(shards)
    assert sorted(n for shard in shards for n in shard) == list(range(8))


@pytest.mark.parametrize(
    "flags", [["--shard", "3/3"], ["--shard", "0/0"], ["--shard", "1"], ["--jobs", "0"], ["--jobs", "-2"]]
)
def test_bad_option_runs_nothing(sandlot, flags):
    done = sandlot.cli("batch", sandlot.file("jobs.jsonl", GOOD_LINE), *flags)
    assert (done.returncode, done.stdout) == (125, "")
    assert flags[0].lstrip("-") in done.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"code": "print(1)"', ""),
        (b"[1, 2]", "object"),
        (b'{"code": "\xff"}', ""),
        (b'{"command": "true"}\0junk', ""),
        (b"[" * 100_000, ""),
        (b"{}", "code"),
        (b'{"code": 5}', "code"),
        (b'{"code": "1", "command": "true"}', "command"),
        (b'{"code": "1", "language": "cobol"}', "cobol"),
        (b'{"code": "1", "timeout": "soon"}', "timeout"),
        (b'{"code": "1", "timeout": -1}', "timeout"),
        (b'{"code": "1", "memory_mb": -1}', "memory_mb"),
        (b'{"code": "1", "argv": "a b"}', "argv"),
        (b'{"code": "1", "argv": ["a\\u0000b"]}', "argv"),
        (b'{"code": "1", "env": {"A=B": "c"}}', "env"),
        (b'{"code": "1", "files": {"a": {"base64": "@@@"}}}', "base64"),
    ],
    ids=lambda value: repr(value[:40]),
)
def test_bad_line_is_reported_and_the_rest_run(sandlot, line, cause):
    jobs = sandlot.file("jobs.jsonl", GOOD_LINE.encode() + b"\n" + line + b"\n" + GOOD_LINE.encode())
    done = sandlot.cli("batch", jobs)
    before, bad, after = parse_lines(done.stdout)
    assert (done.returncode, output_of(before), output_of(after)) == (1, "ran\n", "ran\n")
    assert (bad["line"], bad["outcome"], bad["error"]["name"]) == (3, "error", "BadRequest")
    assert bad["error"]["value"].startswith("line 3: ")
    assert cause in bad["error"]["value"]


def test_bad_request_keeps_its_id(sandlot):
    assert json.loads(sandlot.cli("batch", "-", input='{"id": "mine"}').stdout)["id"] == "mine"


def test_line_past_the_limit_is_refused(sandlot):
    jobs = b'{"command": "true", "stdin": "' + b"x" * 2**27 + b'"}\n' + GOOD_LINE.encode()
    bad, good = parse_lines(sandlot.cli("batch", "-", input=jobs, text=False).stdout.decode())
    assert (bad["error"]["name"], output_of(good)) == ("BadRequest", "ran\n")
    assert "128" in bad["error"]["value"]


def test_file_as_people_save_it(sandlot):
    text = "\ufeff" + json_lines(numbered(3)).rstrip().replace("\n", "\r\n\r\n \t\r\n")
    done = sandlot.cli("batch", sandlot.file("jobs.jsonl", text))
    assert done.returncode == 0
    assert list(map(output_of, parse_lines(done.stdout))) == ["0\n", "2\n", "4\n"]


def test_empty_file(sandlot):
    assert sandlot.batch([]) == []


def test_results_come_before_the_input_ends(sandlot):
    child = sandlot.popen("batch", "-", stdin=subprocess.PIPE)
    with ThreadPoolExecutor() as pool, child.stdin:
        print(GOOD_LINE, end="", file=child.stdin, flush=True)
        assert output_of(json.loads(pool.submit(child.stdout.readline).result(timeout=20))) == "ran\n"


@pytest.mark.footprint
def test_memory_does_not_grow_with_the_file(sandlot):
    """The first job is slow, so a batch that read ahead without limit would queue all the rest."""
    line = json_lines([{"command": "true", "stdin": "x" * 500_000}])
    with open(sandlot.home / "results", "w") as results:
        child = sandlot.popen("batch", "-", "--jobs", "2", stdin=subprocess.PIPE, stdout=results)
    child.stdin.write(json_lines([{"command": "sleep 1"}]))
    child.stdin.writelines([line] * 400)
    assert peak_resident_bytes(child.pid) < 100_000_000
    child.communicate(timeout=60)
    assert (child.returncode, len(parse_lines((sandlot.home / "results").read_text()))) == (0, 401)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_batch_leaves_whole_lines(sandlot, signal_number):
    """Each result is larger than a pipe, so the signal finds one half written."""
    jobs = sandlot.file("jobs.jsonl", json_lines([{"code": "print('x' * 300_000)"}] * 200))
    child = sandlot.popen("batch", jobs, text=False, bufsize=0)
    start = child.stdout.read(1)
    child.send_signal(signal_number)
    output = (start + child.communicate(timeout=20)[0]).decode()
    assert child.returncode == -signal_number
    assert output[-1] == "\n"
    assert 0 < len(parse_lines(output)) < 200


def test_ctrl_c_stops_running_jobs(sandlot):
    sleeper = Sleeper()
    jobs = sandlot.file("jobs.jsonl", json_lines([{"command": sleeper.command, "timeout": 0}] * 4))
    child = sandlot.popen("batch", jobs, "--jobs", "2")
    sleeper.wait_started(count=2)
    child.send_signal(signal.SIGINT)
    assert child.wait(timeout=15) == -signal.SIGINT
    sleeper.wait_gone()


def test_closed_stdout_ends_it_quietly(sandlot):
    child = sandlot.popen("batch", sandlot.file("jobs.jsonl", json_lines(numbered(2000))))
    assert json.loads(child.stdout.readline())["id"] == 0
    child.stdout.close()
    assert child.wait(timeout=15) == -signal.SIGPIPE
    assert child.stderr.read() == ""


def test_unwritable_stdout_is_a_failure(sandlot):
    with open("/dev/full", "w") as full:
        done = sandlot.cli("batch", "-", input=GOOD_LINE, stdout=full)
    assert done.returncode == 125
    assert "No space left" in done.stderr
