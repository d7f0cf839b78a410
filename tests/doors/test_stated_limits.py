"""The limits on counts and sizes in docs/server.md: each is refused by name, and the server carries on."""

import contextlib
import json
import resource
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.host_processes import status_of
from support.program import wait_until
from support.raw_protocols import toolbox
from support.sandbox_routes import SandboxRoutes
from support.services import serve, services

KIB = 1 << 10


@pytest.fixture
def start_server(start_server):
    """Each server may take only 2 GiB more than it starts with, thread stacks included."""

    def start(*flags):
        server = start_server(*flags)
        cap = int(status_of(server.process.pid)["VmData"][0]) * KIB + (2 << 30)
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        return server

    return start


@pytest.fixture
def server(start_server):
    return start_server("--pool", "0")


def named(count, value=""):
    return {f"n{number}": value for number in range(count)}


def refusal(reply, words):
    return reply.status, words in reply.body.decode()


def test_a_sandboxs_fields_pass_at_their_limits_and_not_beyond(server):
    path = f"/v1/sandboxes/{server.create()}"
    for field, most, beyond in [
        ("labels", named(64), named(65)),
        ("labels", {"a": "x" * 1000}, {"a": "x" * (KIB + 1)}),
        ("annotations", {"a": "x" * (63 * KIB)}, {"b": "x" * KIB}),
        ("env", {"A": "x" * (127 * KIB)}, {"A": "x" * (128 * KIB)}),
    ]:
        server.call("PATCH", path, {field: most})
        assert refusal(server.request("PATCH", path, {field: beyond}), field) == (400, True)

    changes = [{f"V{turn}_{n}": "x" * (100 * KIB) for n in range(30)} for turn in range(3)]
    replies = [server.request("PATCH", path, {"env": env}) for env in changes]
    assert [refusal(reply, "8 MiB") for reply in replies] == [(200, False), (200, False), (413, True)]


def test_a_request_past_a_limit_is_refused_by_name(server):
    rules = [f"h{number}.invalid" for number in range(101)]
    for path, body, status, words in [
        ("/v1/run", {"command": "true", "files": named(10_001)}, 400, "10000"),
        ("/v1/run", {"command": "true", "expect": list(named(10_001))}, 400, "10000"),
        ("/v1/run", {"argv": ["true", "x" * (128 * KIB)]}, 400, "argv"),
        ("/v1/sandboxes", {"allow": rules}, 400, "100"),
    ]:
        assert refusal(server.request("POST", path, body), words) == (status, True), list(body)


@pytest.mark.parametrize(("path", "most"), [("/v1/sandboxes", 4 << 20), ("/v1/images/build", 64 << 20)])
def test_a_body_past_its_limit_is_refused_before_it_is_sent(start_server, path, most):
    server = start_server("--pool", "0", "--image-rights", "build")
    with contextlib.closing(server.send("POST", path, b"", {"Content-Length": str(most + 1)})) as sent:
        reply = sent.getresponse()
        assert (reply.status, str(most) in reply.read().decode()) == (413, True)


def test_an_mcp_batch_holds_64_messages(server):
    pings = [{"jsonrpc": "2.0", "id": number, "method": "ping"} for number in range(65)]
    headers = {"MCP-Protocol-Version": "2025-03-26"}
    assert len(server.request("POST", "/mcp", pings[:64], headers).json) == 64
    assert "64" in server.request("POST", "/mcp", pings, headers).json["error"]["message"]


def test_a_form_holds_100000_files(server):
    part = b'--b\r\nContent-Disposition: form-data; name="files[%d].path"\r\n\r\np\r\n'
    reply = server.request(
        "POST",
        f"{toolbox(server.create())}/files/bulk-upload",
        b"".join(part % number for number in range(100_002)) + b"--b--\r\n",
        {"Content-Type": "multipart/form-data; boundary=b"},
    )
    assert refusal(reply, "100000 files") == (413, True)


def test_a_sandbox_has_32_shells(server):
    box = SandboxRoutes(server)
    replies = [box.request("POST", "run", {"shell": name, "command": "true"}) for name in named(33)]
    assert [reply.status for reply in replies] == [200] * 32 + [409]


def test_64_runs_wait_for_a_shell(server):
    box = SandboxRoutes(server)
    box.call("POST", "processes", {"shell": "s", "command": "touch begun; sleep 40"})
    wait_until(lambda: "begun" in box.names(), "the shell is busy")
    with ThreadPoolExecutor(65) as pool:
        runs = [pool.submit(box.request, "POST", "run", {"shell": "s", "command": "true"}) for _ in range(65)]
        wait_until(lambda: any(run.done() for run in runs), "one is refused")
        box.call("POST", "shells/s/interrupt")
        assert sorted(run.result().status for run in runs) == [200] * 64 + [429]


def test_a_sandbox_has_32_services_and_keeps_the_end_of_each_log(server):
    sandbox = server.create()
    code = "import os, socket, time; s = socket.create_server(('', int(os.environ['PORT']))); time.sleep(60)"
    listen = f'exec python3 -IS -c "{code}"'
    noisy = serve(server, sandbox, command=f"seq 200000; {listen}", port=9000)
    for port in range(9001, 9032):
        serve(server, sandbox, command=listen, port=port)
    reply = server.request("POST", services(sandbox), {"command": "true", "port": 9032})
    assert refusal(reply, "32 services") == (409, True)
    logs = f"{services(sandbox)}/{noisy['id']}/logs"
    wait_until(lambda: server.call("GET", logs)["text"].endswith("200000\n"), "it has printed")
    assert 0 < len(server.call("GET", logs)["text"]) <= 256 * KIB


@pytest.fixture
def in_memory():
    """A folder for thousands of files, which a disk can take a minute to delete."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_a_key_that_has_too_many_snapshots_can_use_them_but_not_add(start_server, in_memory):
    server = start_server("--pool", "0", "--max-buffer-memory", "1M")

    def add(client, name):
        return client.request("POST", f"/v1/sandboxes/{client.create()}/snapshot", {"name": name})

    folder = server.state_dir / "snapshots"
    record = json.loads((folder / add(server, "first").json["id"] / "record.json").read_text())
    for name in named(10_000):
        (in_memory / name).mkdir()
        (folder / name).symlink_to(in_memory / name)
        (folder / name / "record.json").write_text(json.dumps(record | {"id": name, "name": name}))
    assert server.call("GET", "/v1/snapshots/n7")["name"] == "n7"
    assert refusal(server.request("GET", "/v1/snapshots"), "buffer memory") == (413, True)
    server.call("DELETE", "/v1/snapshots/n0")
    assert refusal(add(server, "more"), "10000 snapshots") == (507, True)
    assert add(server.new_tenant(), "more").status == 201
    server.call("DELETE", "/v1/snapshots/n1")
    assert add(server, "more").status == 201


def test_a_key_has_10000_volumes(server, in_memory):
    folder = server.state_dir / "volumes"
    first = server.call("POST", "/v1/volumes", {"name": "first"})["id"]
    record = json.loads((folder / first / "record.json").read_text())
    for name in named(9_999):
        (in_memory / name).mkdir()
        (folder / name).symlink_to(in_memory / name)
        (folder / name / "record.json").write_text(json.dumps(record | {"id": name, "name": name}))
    assert refusal(server.request("POST", "/v1/volumes", {"name": "more"}), "10000 volumes") == (507, True)
    server.call("DELETE", "/v1/volumes/first")
    assert server.request("POST", "/v1/volumes", {"name": "more"}).status == 201


def test_the_history_forgets_its_oldest_runs_past_32_mib(server):
    # Each run has a value of over 1 MiB.
    code = "from IPython.display import HTML; HTML('x' * (1 << 20))"
    sandbox = server.create()
    for _ in range(40):
        server.run(sandbox, code=code, context="default")
    assert 8 < len(server.call("GET", "/v1/runs", limit=100)["items"]) < 32


def test_keys_are_limited_until_some_are_purged(start_server):
    server = start_server("--pool", "0")
    server.stop()
    with contextlib.closing(sqlite3.connect(server.state_dir / "sandlot.db")) as store, store:
        store.executemany(
            "INSERT INTO keys (tenant, id, prefix, sha256, created_us, revoked_us)"
            " VALUES (?, ?, '', ?, 1, 1)",
            ((number, f"key{number}", str(number)) for number in range(2, 100_002)),
        )
    server.start()
    assert refusal(server.request("POST", "/v1/keys", {}), "100000 keys") == (507, True)
    server.call("DELETE", "/v1/keys/key2", purge="true")
    assert server.request("POST", "/v1/keys", {}).status == 201


def test_e2bs_list_counts_as_buffer_memory(start_server):
    server = start_server("--pool", "0", "--max-buffer-memory", "256K")
    for _ in range(4):
        server.create(labels=named(64, "x" * 1000))
    assert refusal(server.request("GET", "/v2/sandboxes"), "buffer memory") == (413, True)
    assert len(server.call("GET", "/v2/sandboxes", limit=1)) == 1
