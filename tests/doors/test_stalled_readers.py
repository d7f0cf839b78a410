"""A client that stops reading holds up its program's output, but no signal, cancel or timeout."""

import contextlib
import json
import os
import signal

import pytest

from support.host_processes import Sleeper, living, status_of
from support.program import wait_until
from support.raw_protocols import E2BSandbox, open_websocket, read_envelope, read_until, text_frame, toolbox
from support.sandbox_routes import SandboxRoutes
from support.server import read_events

# Far less than the minute after which a stalled reader is dropped anyway.
TIMEOUT_SECONDS = 10
GAP = "bytes left out …]".encode()


class Flood:
    """A shell command that prints until nothing takes its output."""

    def __init__(self):
        self.marker = Sleeper()
        self.command = f"{self.marker.command} & exec yes"
        self.cell = f"import subprocess\nsubprocess.run({self.command!r}, shell=True)"

    def wait_blocked(self):
        [child] = self.marker.wait_started()
        self.pid = int(status_of(child)["PPid"][0])
        seen = []

        def has_stopped():
            status = status_of(self.pid)
            seen.append((status["Name"], status["State"][0], status["voluntary_ctxt_switches"]))
            return seen[-1][:2] == (["yes"], "S") and seen[-10:] == [seen[-1]] * 10

        wait_until(has_stopped, "the output backs up")

    def wait_killed(self):
        wait_until(lambda: not living([self.pid]), "the program is killed", TIMEOUT_SECONDS)


@pytest.fixture
def box(server):
    return SandboxRoutes(server)


@pytest.fixture
def flood():
    return Flood()


def stream(box, route, **fields):
    return contextlib.closing(box.client.send("POST", box.url(route), fields | {"stream": True}))


def only_process(box):
    [process] = box.call("GET", "processes")["items"]
    return f"processes/{process['id']}"


@pytest.mark.parametrize(
    ("fields", "number"),
    [({}, signal.SIGKILL), ({}, signal.SIGTERM), ({"terminal": True}, signal.SIGKILL), ({"shell": "s"}, 9)],
    ids=["kill", "term", "terminal", "shell"],
)
def test_a_signal_is_delivered_and_the_reader_still_gets_everything(box, flood, fields, number):
    command = f"({flood.command})" if "shell" in fields else flood.command
    with stream(box, "processes", command=command, **fields) as connection:
        flood.wait_blocked()
        route = only_process(box)
        box.call("POST", f"{route}/signal", {"signal": int(number)})
        flood.wait_killed()
        assert box.call("GET", route, wait=TIMEOUT_SECONDS)["state"] == "ended"

        *events, (last, result) = (event for event in read_events(connection.getresponse()) if event[0])
    assert (last, "dropped" in dict(events)) == ("result", False)
    assert sum(len(data["text"]) for name, data in events if name == "stdout") == result["stdout_bytes"]


def test_a_background_cell_is_stopped_at_its_timeout(box, flood):
    with stream(box, "processes", code=flood.cell, context="default", timeout=2):
        route = wait_until(lambda: box.call("GET", "processes")["items"], "it starts") and only_process(box)
        assert box.call("GET", route, wait=TIMEOUT_SECONDS)["outcome"] == "timeout"


@pytest.mark.parametrize("name", ["SIGNAL_SIGKILL", "SIGNAL_SIGTERM"])
def test_e2b_signals_a_command(server, flood, name):
    sandbox = E2BSandbox(server)
    start = {"process": {"cmd": "bash", "args": ["-c", flood.command]}}
    with contextlib.closing(sandbox.open_stream("Start", start)) as connection:
        response = connection.getresponse()
        pid = read_envelope(response)["event"]["start"]["pid"]
        flood.wait_blocked()
        reply = sandbox.post("/process.Process/SendSignal", {"process": {"pid": pid}, "signal": name})
        assert reply.status == 200, reply.body
        flood.wait_killed()


def test_daytona_kills_a_terminal(server, box, flood):
    terminals = f"{toolbox(box.sandbox)}/process/pty"
    with open_websocket(server, f"{terminals}/create-connect?id=t") as sock:
        sock.sendall(text_frame(f"{flood.command}\n".encode()))
        [child] = flood.marker.wait_started()
        flood.pid = int(status_of(child)["PPid"][0])
        route = only_process(box)
        wait_until(lambda: box.call("GET", route)["first_offset"] > 6 << 20, "the reader falls behind")
        server.call("DELETE", f"{terminals}/t")
        flood.wait_killed()
        assert GAP in read_until(sock, GAP)


def test_a_follower_of_daytonas_logs_is_told_what_it_missed(server, box):
    session = f"{toolbox(box.sandbox)}/process/session"
    server.call("POST", session, {"sessionId": "s"})
    done = server.call("POST", f"{session}/s/exec", {"command": "yes | head -c 5000000"})
    with open_websocket(server, f"{session}/s/command/{done['cmdId']}/logs?follow=true") as sock:
        assert done["stdout"].splitlines()[0].encode() in read_until(sock, GAP)
    assert GAP.decode() in done["stdout"]


def test_the_command_line_passes_on_a_signal(server, box, flood, sandlot):
    env = {"SANDLOT_URL": server.url, "SANDLOT_API_KEY": server.key}
    client = sandlot.popen("exec", "--sandbox", box.sandbox, "--timeout", 60, "-c", flood.command, env=env)
    flood.wait_blocked()
    route = only_process(box)
    # Signal the newest thread: ThreadSanitizer delays a signal to a thread that is blocked in write.
    os.kill(int(os.listdir(f"/proc/{client.pid}/task")[-1]), signal.SIGTERM)
    assert box.call("GET", route, wait=TIMEOUT_SECONDS)["result"]["signal"] == signal.SIGTERM


def test_a_foreground_run_is_cancelled(box, flood):
    with stream(box, "run", command=flood.command, timeout=60):
        flood.wait_blocked()
        assert box.call("POST", "cancel") == {"cancelled": 1}
        flood.wait_killed()


@pytest.mark.parametrize(
    ("door", "action"), [("native", "interrupt"), ("e2b", "restart"), ("daytona", "interrupt")]
)
def test_a_foreground_cell_is_stopped(server, flood, door, action):
    sandbox = E2BSandbox(server)
    path = f"/v1/sandboxes/{sandbox.id}"
    if door == "native":
        reader = server.send(
            "POST", f"{path}/run", {"code": flood.cell, "context": "default", "stream": True}
        )
    elif door == "e2b":
        reader = server.send("POST", "/execute", {"code": flood.cell}, sandbox.headers)
    else:
        reader = open_websocket(server, f"{toolbox(sandbox.id)}/process/interpreter/execute")
        reader.sendall(text_frame(json.dumps({"code": flood.cell}).encode()))
    with contextlib.closing(reader):
        flood.wait_blocked()
        server.call("POST", f"{path}/contexts/default/{action}")
        flood.wait_killed()


@pytest.mark.parametrize("door", ["native", "daytona"])
def test_a_foreground_cell_is_interrupted_at_its_timeout_and_frees_its_context(server, flood, door):
    sandbox = E2BSandbox(server)
    server.run(sandbox.id, context="default", code="kept = []")
    cell = {"code": f"kept.append(1)\n{flood.cell}", "timeout": 1}
    if door == "native":
        path = f"/v1/sandboxes/{sandbox.id}/run"
        reader = server.send("POST", path, cell | {"context": "default", "stream": True})
    else:
        reader = open_websocket(server, f"{toolbox(sandbox.id)}/process/interpreter/execute")
        reader.sendall(text_frame(json.dumps(cell).encode()))
    with contextlib.closing(reader):
        flood.marker.wait_started()
        box = f"/v1/sandboxes/{sandbox.id}/processes"
        after = server.call("POST", box, {"context": "default", "code": "print(kept)"})
        ended = server.call("GET", f"{box}/{after['id']}", wait=TIMEOUT_SECONDS)
        assert (ended["state"], ended["result"]["stdout"]) == ("ended", "[1]\n")
