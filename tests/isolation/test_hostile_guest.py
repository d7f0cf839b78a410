"""A guest that lies, floods or stalls costs the server that sandbox and nothing more.

The server is the real one, linked with the guest of tests/hostile/guest.c.
"""

import contextlib
import http.client
import json
import os
import select
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.host_processes import family_of, peak_resident_bytes
from support.program import BUILD, TIMEOUT_SECONDS, wait_until
from support.sandbox_client import Box
from support.server import Server

# More than a socket's buffer holds.
MANY = 350


@pytest.fixture(scope="module")
def open_server(open_sandlot):
    hostile = BUILD / "tests/hostile/sandlot-http"
    assert hostile.is_file(), f"{hostile} is not built: run ninja -C {BUILD} hostile"

    @contextlib.contextmanager
    def opener(*flags):
        with open_sandlot(backend="native") as sandlot:
            shutil.copy(hostile, sandlot.home)
            sandlot.program = shutil.copy(sandlot.program, sandlot.home)
            with contextlib.closing(Server(sandlot, "--pool", "0", *flags)) as server:
                yield server

    return opener


def resources_held(server):
    """Its threads and descriptors."""
    return [len(os.listdir(f"/proc/{server.process.pid}/{name}")) for name in ("task", "fd")]


@pytest.fixture(scope="module")
def bystander(open_server):
    with open_server() as server:
        box = Box(server)
        box.run(shell="kept", command="mine=42")
        yield box


@pytest.fixture
def new_hostile_box(bystander):
    """Gives sandboxes whose guests misbehave. Afterwards, deleting them must leave the server as it was."""
    server, boxes = bystander.client, []
    before = resources_held(server)

    def new_box(trick):
        boxes.append(turn_hostile(Box(server), trick))
        return boxes[-1]

    yield new_box
    assert bystander.run(shell="kept", command="echo $mine")["stdout"] == "42\n"
    for box in boxes:
        box.call("DELETE", "")
    wait_until(
        lambda: all(now <= then for now, then in zip(resources_held(server), before, strict=True)),
        f"the server is back to {before} threads and descriptors",
    )


def turn_hostile(box, trick):
    box.call("PUT", "/files", trick.encode(), path="trick")
    return box


def begin(box, method, path, /, body=None, **query):
    return box.client.send(method, box.path + path, body, **query)


def finish(connection):
    with contextlib.closing(connection), connection.getresponse() as response:
        return response.status, json.loads(response.read())


def test_nonsense_is_refused_or_passed_on_as_sound_json(new_hostile_box):
    box = new_hostile_box("babble")
    preview = box.call("GET", "/previews/80")["path_url"].removeprefix(box.client.url)
    calls = [
        ("POST", "/run", {"command": "true"}),
        ("POST", "/run", {"shell": "s", "command": "true"}),
        ("POST", "/processes", {"command": "true", "terminal": True}),
        ("GET", "/usage", None),
        ("GET", "/files/stat?path=a", None),
        ("GET", "/dir", None),
        ("POST", "/dir?path=a", None),
        ("PUT", "/files?path=a", b"content"),
    ]
    statuses = set()
    for _ in range(6):
        for method, path, body in calls:
            reply = box.request(method, path, body)
            assert isinstance(reply.json, dict)
            statuses.add(reply.status)
        assert box.client.request("GET", preview).status >= 400
    assert {200, 503} <= statuses

    box.call("POST", "/stop")
    box.call("POST", "/start")
    assert box.client.sh(box.id, "echo honest") == "honest\n"


def test_deadlines_hold_and_a_false_pid_reaches_no_process_of_the_hosts(new_hostile_box, bystander):
    canary = bystander.client.sandlot.popen_outside("sleep", "100")
    fresh, signalled = (new_hostile_box(f"pretend {canary.pid}") for _ in range(2))
    flooding = begin(new_hostile_box("flood 2"), "POST", "/run", {"command": "true", "timeout": 1})
    running = begin(fresh, "POST", "/run", {"command": "true", "timeout": 1})

    path = "/processes/" + signalled.call("POST", "/processes", {"command": "true"})["id"]
    for _ in range(MANY):
        signalled.call("POST", path + "/signal", {"signal": "SIGKILL"})
    assert signalled.call("POST", path + "/cancel")["result"]["outcome"] == "cancelled"
    assert finish(running)[1]["outcome"] == "timeout"
    flooded = finish(flooding)[1]
    assert (flooded["outcome"], flooded["truncated"]) == ("timeout", True)
    assert canary.poll() is None

    result = fresh.run(command="echo honest")
    assert (result["stdout"], "rebuilt" in result["notice"]) == ("honest\n", True)


@pytest.mark.footprint
def test_endless_files_and_listings_are_cut_off(new_hostile_box, bystander):
    before = peak_resident_bytes(bystander.client.process.pid)
    box = new_hostile_box("flood 2")
    assert box.call("GET", "/dir")["truncated"]
    with pytest.raises(http.client.HTTPException):
        finish(begin(box, "GET", "/files", path="a"))
    assert peak_resident_bytes(bystander.client.process.pid) - before < 200 << 20


def test_silence_is_given_up_on_and_stopping_ends_every_wait(new_hostile_box, bystander):
    deaf, mute = new_hostile_box("deaf"), new_hostile_box("ignore")
    waiting = [begin(box, "GET", "/files/stat", path="a") for box in [mute] + [deaf] * MANY]
    run = begin(mute, "POST", "/run", {"command": "true"})
    assert bystander.client.run(command="echo other")["stdout"] == "other\n"
    # The guest does not read, so the calls that found its socket full time out.
    answered = select.select([each.sock for each in waiting], [], [], TIMEOUT_SECONDS)[0]
    unsent = next(each for each in waiting if each.sock in answered)
    waiting.remove(unsent)
    assert finish(run)[1]["hint"] == finish(unsent)[1]["error"]["message"] == "the sandbox does not answer"

    for box in (deaf, mute):
        box.call("POST", "/stop")
    assert {status for status, _ in map(finish, waiting)} == {503}


def test_a_channel_cannot_be_kept_open_past_the_guests_death(new_hostile_box):
    box = new_hostile_box("haunt 2")
    assert box.run(command="true", timeout=0)["outcome"] == "unavailable"
    assert box.client.sh(box.id, "echo honest") == "honest\n"


def test_the_server_stops_while_a_guest_keeps_it_waiting(open_server):
    with open_server("--shutdown-grace", "0") as server, ThreadPoolExecutor() as pool:
        box = turn_hostile(Box(server), "ignore")
        family = family_of(server.process.pid)
        before = resources_held(server)[1]
        waiting = pool.submit(box.request, "GET", "/files/stat", path="a")
        wait_until(
            lambda: resources_held(server)[1] >= before + 2, "the call has its connection and its channel"
        )
        assert server.stop(signal.SIGTERM) == 0
        reply = waiting.result()
        assert (reply.status, reply.json["error"]["code"]) == (503, "unavailable")
        wait_until(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in family), "all have ended")
