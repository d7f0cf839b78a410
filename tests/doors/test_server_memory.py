"""What a caller or a sandbox can make the server hold: each has a limit, and the memory comes back."""

import contextlib
import json
import re
import resource
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.host_processes import peak_resident_bytes, status_of
from support.program import json_lines, parse_lines, wait_until
from support.raw_protocols import E2BSandbox, open_websocket, read_envelope, read_until, text_frame, toolbox
from support.sandbox_routes import SandboxRoutes

MIB = 1 << 20
MAX_VALUES = 100_000
TOO_MANY = f"limit of {MAX_VALUES} values"


class Meter:
    """Caps a process's memory, in case a limit fails, and measures its growth from now on."""

    def __init__(self, pid):
        self.pid = pid
        resource.prlimit(pid, resource.RLIMIT_DATA, (2048 * MIB, 2048 * MIB))
        Path(f"/proc/{pid}/clear_refs").write_text("5")
        self.start = self.resident()

    def resident(self):
        return int(status_of(self.pid)["VmRSS"][0]) * 1024

    def check_peak(self, mebibytes):
        assert (peak_resident_bytes(self.pid) - self.start) / MIB < mebibytes

    def wait_returned(self, mebibytes=24):
        wait_until(lambda: self.resident() - self.start < mebibytes * MIB, "the memory returns")


@pytest.fixture
def server(start_server):
    return start_server("--pool", "0", "--history", "0")


@pytest.fixture
def small_server(start_server):
    return start_server("--pool", "0", "--max-buffer-memory", "16M", "--max-log-memory", "4M")


def gauge(server, name):
    return int(re.search(rf"^sandlot_{name} (\d+)", server.request("GET", "/metrics").body.decode(), re.M)[1])


def empty_objects(size):
    return b'{"id":7,"a":[' + b"{}," * (size // 3) + b"{}]}"


@pytest.mark.footprint
def test_every_http_door_refuses_too_many_values(server):
    sandbox = E2BSandbox(server)
    large, small = empty_objects(16 * MIB), empty_objects(3 * MIB)
    meter = Meter(server.process.pid)
    for path, body, status in [
        ("/v1/run", large, 413),
        ("/v1/sandboxes", small, 413),
        (f"/v1/sandboxes/{sandbox.id}/processes", large, 413),
        ("/mcp", large, 400),
        ("/sandboxes", small, 413),
        ("/api/sandbox", small, 413),
        (f"{toolbox(sandbox.id)}/process/execute", large, 413),
    ]:
        reply = server.request("POST", path, body)
        assert (path, reply.status, TOO_MANY in reply.body.decode()) == (path, status, True)
    for path in ["/execute", "/process.Process/SendInput"]:
        assert TOO_MANY in sandbox.post(path, large).body.decode()
    with contextlib.closing(sandbox.open_stream("Start", large)) as connection:
        assert TOO_MANY in read_envelope(connection.getresponse())["error"]["message"]
    with open_websocket(server, f"{toolbox(sandbox.id)}/process/interpreter/execute") as sock:
        sock.sendall(text_frame(large))
        assert TOO_MANY.encode() in read_until(sock, TOO_MANY.encode())
    meter.check_peak(4 * 16)
    meter.wait_returned()


def test_values_are_counted_exactly_and_not_inside_strings(server):
    def status(count):
        # The object, the array, an empty object and a string count as four values.
        body = b'{"a": [ { } , "{,[,\\","' + b",0" * (count - 4) + b"]}"
        return server.request("POST", "/v1/sandboxes", body).status

    assert (status(MAX_VALUES), status(MAX_VALUES + 1)) == (400, 413)


@pytest.mark.footprint
@pytest.mark.parametrize("command", [["mcp"], ["batch", "-"]], ids=["mcp", "batch"])
def test_a_line_of_too_many_values_is_refused_under_its_id(sandlot, command):
    child = sandlot.popen(*command, stdin=-1, text=False)

    def ask(line):
        child.stdin.write(line + b"\n")
        child.stdin.flush()
        [reply] = parse_lines(child.stdout.readline().decode())
        return reply

    ask(b"{}")
    meter = Meter(child.pid)
    reply = ask(empty_objects(16 * MIB))
    assert (reply["id"], TOO_MANY in json.dumps(reply["error"])) == (7, True)
    meter.check_peak(4 * 16)
    if command == ["mcp"]:
        assert ask(empty_objects(290_000))["id"] == 7
        meter.wait_returned(4)


def test_bodies_share_the_buffer_memory_and_small_ones_always_pass(small_server):
    server = small_server
    box = SandboxRoutes(server)
    holder = server.send("POST", "/v1/run", b" " * (15 * MIB), {"Content-Length": str(16 * MIB)})
    wait_until(lambda: gauge(server, "buffer_memory_bytes") > 14 * MIB, "the body is held")
    request = {"command": "wc -c", "stdin": "x" * (2 * MIB)}
    refused = box.request("POST", "run", request)
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    with open_websocket(server, f"{toolbox(box.sandbox)}/process/interpreter/execute") as sock:
        sock.sendall(text_frame(b" " * MIB))
        assert b"buffer memory" in read_until(sock, b"buffer memory")
    assert box.sh("echo small") == "small\n"

    holder.close()
    wait_until(lambda: gauge(server, "buffer_memory_bytes") == 0, "the body is let go")
    assert box.call("POST", "run", request)["stdout"] == f"{2 * MIB}\n"
    never = box.request("POST", "run", b" " * (17 * MIB))
    assert (never.status, "16 MiB of buffer memory" in never.message) == (413, True)


def test_background_requests_hold_buffer_memory_until_they_end(small_server):
    box = SandboxRoutes(small_server)
    request = {"command": "exec sleep 40", "stdin": "x" * (3 * MIB)}
    statuses = [box.request("POST", "processes", request).status for _ in range(6)]
    assert (statuses[0], statuses[-1]) == (201, 429)
    box.call("POST", "stop")
    wait_until(lambda: gauge(small_server, "buffer_memory_bytes") == 0, "the requests are let go")


def test_replies_that_nobody_reads_count_as_buffer_memory(small_server):
    box = SandboxRoutes(small_server)
    process = box.call("POST", "processes", {"command": "head -c 1500000 /dev/zero"})["id"]
    box.call("GET", f"processes/{process}", wait=30)
    with contextlib.closing(small_server.send("GET", box.url(f"processes/{process}/output"))):
        wait_until(lambda: gauge(small_server, "buffer_memory_bytes") > 8 * MIB, "the reply is held")
        assert box.request("GET", f"processes/{process}/output").status == 429


def test_listings_and_forms_count_as_buffer_memory(start_server):
    server = start_server("--pool", "0", "--max-buffer-memory", "1M")
    sandbox = E2BSandbox(server)
    server.sh(sandbox.id, "mkdir many; cd many; seq 1000 | xargs touch")
    listing = server.request("GET", f"/v1/sandboxes/{sandbox.id}/dir", path="/home/user/many")
    part = b'--b\r\nContent-Disposition: form-data; name="files[%d].path"\r\n\r\n' + b"p" * 4000 + b"\r\n"
    form = server.request(
        "POST",
        f"{toolbox(sandbox.id)}/files/bulk-upload",
        b"".join(part % number for number in range(400)) + b"--b--\r\n",
        {"Content-Type": "multipart/form-data; boundary=b"},
    )
    assert [(reply.status, b"buffer memory" in reply.body) for reply in (listing, form)] == [(413, True)] * 2


@pytest.mark.footprint
def test_a_sandbox_cannot_flood_the_server_through_git(server):
    box = SandboxRoutes(server, env={"PATH": "/workspace:/usr/bin:/bin"})
    box.put("git", b"#!/bin/sh\nhead -c 30000000 /dev/zero\n", mode="755")
    meter = Meter(server.process.pid)
    reply = server.request("GET", f"{toolbox(box.sandbox)}/git/history", path="/workspace")
    assert (reply.status, b"200000 entries" in reply.body) == (413, True)
    meter.check_peak(16)


def test_mcp_calls_under_way_share_the_buffer_memory(sandlot):
    child = sandlot.popen("mcp", "--max-buffer-memory", "8M", stdin=-1)
    arguments = {"command": "sleep 40"}
    params = {"name": "run_shell", "arguments": arguments, "_meta": {"padding": "x" * (3 * MIB)}}
    calls = [
        {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params} for number in range(3)
    ]
    child.stdin.write(json_lines(calls))
    child.stdin.flush()
    reply = json.loads(child.stdout.readline())
    assert (reply["id"], "buffer memory" in reply["error"]["message"]) == (2, True)


def test_sandboxes_records_have_a_limit_that_stopped_ones_count_toward(start_server):
    server = start_server("--pool", "0", "--max-record-memory", "1M", "--max-buffer-memory", "1M")
    env = {f"V{number}": "x" * 100_000 for number in range(4)}
    first, second = server.create(env=env), server.create(env=env)
    server.act(first, "stop")
    refusals = [
        server.request("POST", "/v1/sandboxes", {"env": env}),
        server.request("POST", f"/v1/sandboxes/{second}/fork", {}),
        server.request("PATCH", f"/v1/sandboxes/{first}", {"annotations": {"a": [{}] * 2000}}),
        server.request("POST", "/sandboxes", {"templateID": "base", "envVars": env}),
        server.request("POST", "/api/sandbox", {"env": env}),
    ]
    assert [(reply.status, b"delete some" in reply.body) for reply in refusals] == [(507, True)] * 5
    assert b"buffer memory" in server.request("GET", "/v1/sandboxes").body

    server.flags += ("--max-record-memory", "64K")
    server.restart()
    assert server.get(first)["env"] == env
    server.call("PATCH", f"/v1/sandboxes/{first}", {"env": {"V0": None}})
    for sandbox in (first, second):
        server.call("DELETE", f"/v1/sandboxes/{sandbox}")
    wait_until(lambda: server.request("POST", "/v1/sandboxes", {}).status == 201, "there is room")


def test_a_requests_head_and_a_sockets_messages_are_limited(server):
    padding = "x" * (64 << 10)
    for path, headers in [(f"/healthz?{padding}", {}), ("/healthz", {"X-Padding": padding})]:
        with contextlib.closing(server.send("GET", path, None, headers)) as connection:
            assert connection.getresponse().status in (414, 431)
    too_big = struct.pack(">H", 1009)
    terminal = f"{toolbox(server.create())}/process/pty/create-connect?id=t"
    for path, limit in [(terminal, 16 * MIB), ("/api/socket.io/?EIO=4&transport=websocket", 64 << 10)]:
        with open_websocket(server, path) as sock:
            sock.sendall(text_frame(bytes(limit + 1))[:100])
            assert too_big in read_until(sock, too_big)


def start_noisy(box, count, ending=""):
    """Processes that have each printed 5 MB on both streams."""
    command = f"yes | head -c 5000000; yes | head -c 5000000 >&2; {ending}"
    routes = ["processes/" + box.call("POST", "processes", {"command": command})["id"] for _ in range(count)]
    for route in routes:
        wait_until(lambda route=route: box.call("GET", route)["next_offset"] == 10_000_000, "it prints", 60)
    return routes


@pytest.mark.footprint
def test_a_sandboxs_logs_have_a_budget_and_the_memory_returns(server):
    meter = Meter(server.process.pid)
    for _ in range(2):
        box = SandboxRoutes(server)
        quiet = box.call("POST", "processes", {"command": "seq 10000"})["id"]
        start_noisy(box, 63)
        assert 48 * MIB < gauge(server, "log_memory_bytes") <= 64 * MIB
        page = box.call("GET", f"processes/{quiet}/output")
        assert (page["dropped_bytes"], page["result"]["truncated"]) == (0, False)
        server.delete_all()
        meter.wait_returned()
    meter.check_peak(192)
    assert gauge(server, "log_memory_bytes") == 0


@pytest.mark.parametrize("ending", ["", "exec sleep 40"], ids=["ended", "running"])
def test_all_logs_share_the_servers_budget_and_say_what_was_cut(small_server, ending):
    boxes = [SandboxRoutes(small_server) for _ in range(3)]
    routes = [start_noisy(box, 2, ending)[0] for box in boxes]
    assert gauge(small_server, "log_memory_bytes") <= 4 * MIB
    result = boxes[0].call("POST", f"{routes[0]}/cancel")["result"]
    assert (result["truncated"], result["stdout_bytes"]) == (True, 5_000_000)
    head, omitted, tail = re.split(r"\n\[... (\d+) bytes omitted ...]\n", result["stdout"])
    assert (len(head) + int(omitted) + len(tail), len(head) < MIB / 4) == (5_000_000, True)
    page = boxes[0].call("GET", f"{routes[0]}/output")
    kept = sum(len(item["text"]) for item in page["items"])
    assert (kept > 0, page["dropped_bytes"] + kept) == (True, 10_000_000)


def test_an_attached_reader_loses_nothing_to_the_budget(start_server):
    server = start_server("--pool", "0", "--max-log-memory", "16K")
    request = {"command": "yes € | head -c 3000000", "stream": True}
    events = list(server.events("POST", SandboxRoutes(server).url("processes"), request))
    assert "".join(data["text"] for name, data in events if name == "stdout") == "€\n" * 750_000


def test_an_ended_process_says_that_its_displays_were_dropped(small_server):
    box = SandboxRoutes(small_server)
    code = "class Page:\n    def _repr_html_(self): return 'x' * 3_000_000\ndisplay(Page())"
    route = "processes/" + box.call("POST", "processes", {"code": code, "context": "default"})["id"]
    assert len(box.call("GET", route, wait=30)["result"]["displays"]) == 1
    start_noisy(box, 1)
    result = box.call("GET", route)["result"]
    assert (result["displays"], "dropped" in result["notice"]) == ([], True)


# A cell's code can write to its driver's socket, the one that it has open.
FORGE = """
import contextlib, os, stat
def forge(line):
    for fd in range(3, 1024):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.fstat(fd).st_mode):
                with open(fd, "wb", closefd=False) as driver:
                    return driver.write(line + b"\\n")
def display_of(count):
    return b'{"type":"display","data":{"a":[' + b"{}," * count + b"{}]}}"
"""


@pytest.mark.footprint
@pytest.mark.parametrize(
    ("forgery", "kept", "peak"),
    [("forge(display_of(5_000_000))", 0, 64), ("for _ in range(20): forge(display_of(100_000))", 5, 192)],
    ids=["one", "many"],
)
def test_a_drivers_events_are_limited_by_their_size_in_memory(server, forgery, kept, peak):
    box = SandboxRoutes(server)
    server.run(box.sandbox, context="default", code=FORGE)
    meter = Meter(server.process.pid)
    result = server.run(box.sandbox, context="default", code=forgery)
    assert (result["outcome"], len(result["displays"]), "left out" in result["notice"]) == ("ok", kept, True)
    meter.check_peak(peak)
    meter.wait_returned()


@pytest.mark.footprint
def test_concurrent_cells_share_the_buffer_memory(small_server):
    box = SandboxRoutes(small_server)
    contexts = [box.call("POST", "contexts", {})["id"] for _ in range(4)]
    meter = Meter(small_server.process.pid)
    code = FORGE + "forge(b' ' * 30_000_000)"
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda name: small_server.run(box.sandbox, context=name, code=code), contexts)
        assert [(result["outcome"], "left out" in result["notice"]) for result in results] == [
            ("ok", True)
        ] * 4
    meter.check_peak(64)


def test_a_forged_error_is_cut(server):
    code = FORGE + """forge(b'{"type":"error","name":"E","traceback":"' + b"x" * 9_000_000 + b'"}');"""
    result = server.run(server.create(), context="default", code=code)
    assert len(result["error"]["traceback"]) == 257 << 10


def test_a_sandbox_has_a_limit_on_watchers(server):
    sandbox = E2BSandbox(server)
    replies = [sandbox.post("/filesystem.Filesystem/CreateWatcher", {"path": "."}) for _ in range(25)]
    assert [reply.status for reply in replies] == [200] * 24 + [429]


@pytest.mark.footprint
def test_a_keys_oldest_mcp_session_makes_room(server):
    params = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    meter = Meter(server.process.pid)
    sessions = [server.request("POST", "/mcp", hello).headers["Mcp-Session-Id"] for _ in range(4097)]
    ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
    replies = [server.request("POST", "/mcp", ping, {"Mcp-Session-Id": name}) for name in sessions[:2]]
    assert [reply.status for reply in replies] == [404, 200]
    meter.check_peak(16)


def test_the_history_leaves_out_displays_that_are_costly_to_parse(start_server):
    server = start_server("--pool", "0")
    result = server.run(server.create(), context="default", code=FORGE + "forge(display_of(100_000));")
    [run] = server.call("GET", "/v1/runs")["items"]
    remembered = server.call("GET", f"/v1/runs/{run['id']}")
    assert (len(result["displays"]), remembered["clipped"], remembered["result"]["displays"]) == (1, True, [])
