"""Runs through the REST API: whole and streamed, bad requests, and clients that misbehave."""

import base64
import hashlib
import os
import time

import pytest

from support.host_processes import Sleeper
from support.program import output_of, wait_until
from support.server import run_path


@pytest.fixture(params=["one-shot", "long-lived"])
def sandbox(request, server):
    return server.create() if request.param == "long-lived" else None


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"command": "sleep 40 & echo up"}, {"outcome": "ok", "stdout": "up\n"}),
        ({"command": "zz_absent_tool"}, {"outcome": "error", "exit_code": 127}),
        ({"command": "if ! false; then echo 'x != y!'; fi"}, {"stdout": "x != y!\n"}),
        (
            {"code": "cat <(echo in); echo e >/dev/stderr", "language": "bash"},
            {"stdout": "in\n", "stderr": "e\n"},
        ),
        ({"command": r"printf 'a\377\000b'"}, {"stdout_base64": base64.b64encode(b"a\xff\0b").decode()}),
        ({"command": "seq 5000000"}, {"truncated": True, "stdout_bytes": 38888896}),
        (
            {"code": "import time; print('step 1'); time.sleep(20)", "timeout": 1},
            {"outcome": "timeout", "stdout": "step 1\n"},
        ),
        ({"command": "echo o; echo e >&2; exit 3"}, {"stdout": "o\n", "stderr": "e\n", "exit_code": 3}),
        ({"code": "import json,ssl,sqlite3,uuid; print(uuid.uuid1().version)"}, {"stdout": "1\n"}),
        ({"code": "console.log(process.env.V)", "language": "js", "env": {"V": "a b"}}, {"stdout": "a b\n"}),
        ({"command": 'cat "$1"', "argv": ["a b"], "files": {"a b": "text"}}, {"stdout": "text"}),
    ],
)
def test_a_run_gives_its_result(server, sandbox, fields, expected):
    result = server.run(sandbox, **fields)
    assert {name: result[name] for name in expected} == expected


def test_a_timeout_kills_descendants(server):
    sleeper = Sleeper()
    result = server.run(server.create(), command=f"setsid {sleeper.command} & sleep 30", timeout=0.5)
    assert result["outcome"] == "timeout"
    sleeper.wait_gone()


def test_large_input_arrives_whole(server):
    text = os.urandom(1000).hex() * 30000
    assert server.sh(None, "sha256sum", stdin=text).split()[0] == hashlib.sha256(text.encode()).hexdigest()


def test_a_one_shot_run_takes_a_sandboxs_fields_and_leaves_nothing(server):
    assert server.run(code="x = b'1' * 2**30", memory_mb=128)["outcome"] == "memory"
    assert server.sh(None, "ls; touch left") + server.sh(None, "ls") == ""
    assert server.ids() == []


def test_warm_runs_share_no_random_state(server):
    results = [server.run(code="import random; print(random.getrandbits(64))") for _ in range(4)]
    assert len({output_of(result) for result in results}) == 4
    assert results[-1]["attempts"][-1]["method"] == "warm"


def test_a_stream_never_splits_a_character(server, sandbox):
    events = list(server.stream(sandbox, command=r"printf '\346\227'; sleep 0.3; printf '\245'"))
    assert [name for name, _ in events] == ["start", "stdout", "result"]
    assert events[1][1] == {"text": "日"}
    assert events[2][1]["stdout"] == "日"


def test_a_stream_carries_bytes_that_are_not_text(server):
    chunks = [data for name, data in server.stream(command=r"printf 'a\377\r\n\346' >&2") if name == "stderr"]
    pieces = [
        base64.b64decode(data["base64"]) if "base64" in data else data["text"].encode() for data in chunks
    ]
    assert b"".join(pieces) == b"a\xff\r\n\xe6"


def test_a_stream_is_live_and_kept_alive(server):
    sandbox = server.create()
    code = "import os, time\nprint('up')\nwhile not os.path.exists('go'): time.sleep(0.05)\n1 / 0"
    events = server.stream(sandbox, code=code)
    printed = "".join(data["text"] for name, data in iter(events.__next__, (None, None)) if name == "stdout")
    assert printed == "up\n"
    server.sh(sandbox, "touch go")
    *_, (name, error), (last, result) = events
    assert (name, error["name"], last, result["exit_code"]) == ("error", "ZeroDivisionError", "result", 1)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_run(server, sandbox, stream):
    sleeper = Sleeper()
    fields = {"command": sleeper.command, "timeout": 0, "stream": stream}
    connection = server.send("POST", run_path(sandbox), fields)
    sleeper.wait_started()
    connection.close()
    sleeper.wait_gone()


def test_a_client_that_stops_reading_costs_nobody_else(server):
    sandbox = server.create()
    sleeper = Sleeper()
    fields = {"command": f"{sleeper.command} & yes | head -c 200M; touch end", "timeout": 50, "stream": True}
    connection = server.send("POST", run_path(sandbox), fields)
    sleeper.wait_started()
    time.sleep(0.5)
    assert server.sh(sandbox, "ls") == ""
    server.call("DELETE", f"/v1/sandboxes/{sandbox}")
    assert not sleeper.pids()
    connection.close()


def test_a_sandbox_that_saturates_its_processors_can_be_controlled(server):
    sandbox = server.create(cpus=0.25)
    server.sh(sandbox, "for i in 1 2 3 4 5 6; do timeout 30 sh -c 'while :; do :; done' & done")
    assert server.sh(None, "echo other") == "other\n"
    assert server.run(sandbox, command="while :; do :; done", timeout=0.5)["outcome"] == "timeout"
    assert server.call("POST", f"/v1/sandboxes/{sandbox}/stop")["state"] == "stopped"


@pytest.mark.parametrize(
    ("method", "path", "body", "named"),
    [
        ("POST", "/v1/run", {"code": "1", "timout": 1}, "timout"),
        ("POST", "/v1/run", {"code": 1}, "code"),
        ("POST", "/v1/run", {"code": "1", "timeout": -1}, "timeout"),
        ("POST", "/v1/run", {"code": "1", "language": "cobol"}, "language"),
        ("POST", "/v1/run", {"code": "1", "context": "default"}, "context"),
        ("POST", "/v1/run", {"stream": True}, "code"),
        ("POST", "/v1/run", {"code": "1", "cwd": "absent", "stream": True}, "absent"),
        ("POST", "/v1/run", b'{"code": ', "line 1"),
        ("POST", "/v1/run", [], "object"),
        ("POST", "/v1/run", b"[" * 100000, "nest"),
        ("POST", "/v1/run?stream=1", {"code": "1"}, "stream"),
        ("POST", "/v1/sandboxes", {"code": "1"}, "code"),
        ("POST", "/v1/sandboxes", {"name": ""}, "name"),
        ("POST", "/v1/sandboxes", {"labels": {"a": 1}}, "labels"),
        ("GET", "/v1/sandboxes?limit=0", None, "limit"),
        ("GET", "/v1/sandboxes?cursor=x", None, "cursor"),
        ("GET", "/v1/sandboxes?label=x", None, "label"),
        ("GET", "/v1/sandboxes?state=asleep", None, "state"),
        ("GET", "/v1/sandboxes?%ff=1", None, "unknown query parameter"),
        ("POST", "/v1/sandboxes/ID/run", {"code": "1", "memory_mb": 64}, "memory_mb"),
        ("POST", "/v1/sandboxes/ID/stop", {"force": True}, "force"),
        ("PATCH", "/v1/sandboxes/ID", {"id": "other"}, "id"),
        ("PATCH", "/v1/sandboxes/ID", [], "object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_a_400_that_names_the_cause(server, method, path, body, named):
    reply = server.request(method, path.replace("ID", server.create()), body)
    assert (reply.status, reply.json["error"]["code"]) == (400, "invalid")
    assert named in reply.message


def test_a_body_past_the_limit_is_refused_before_it_is_sent(server):
    connection = server.send("POST", "/v1/run", b"", {"Content-Length": str(1 << 30)})
    assert connection.getresponse().status == 413
    connection.close()


def test_metrics_count_runs_and_sandboxes(server):
    def read():
        lines = server.request("GET", "/metrics").body.decode().splitlines()
        return {name: float(value) for name, value in (line.split(" ") for line in lines if line[0] != "#")}

    before = read()
    sandbox = server.create()
    server.run(sandbox, command="false")
    after = read()
    for name in ['sandlot_runs_total{outcome="error"}', 'sandlot_sandboxes{state="running"}']:
        assert after[name] == before[name] + 1
    labels = 'method="POST",route="/v1/sandboxes/{id}/run",status="200"'
    series = f"sandlot_http_request_duration_seconds_count{{{labels}}}"
    wait_until(lambda: read().get(series, 0) > before.get(series, 0), "the request is counted")
