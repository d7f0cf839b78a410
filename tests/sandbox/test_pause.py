"""Pausing and usage: by the freezer as root, and by signals as an ordinary user."""

import signal
import time

import pytest

from support.host_processes import Sleeper, status_of
from support.program import output_of, wait_until

TICKER = """
import threading, time
def tick():
    while True:
        with open("ticks", "a") as file:
            file.write(".")
        time.sleep(0.005)
threading.Thread(target=tick).start()
"""


@pytest.fixture
def server(any_user_module_server):
    yield any_user_module_server
    any_user_module_server.delete_all()


def usage_of(server, box):
    return server.call("GET", f"/v1/sandboxes/{box}/usage")


def test_a_pause_stops_processes_and_their_timeouts_and_keeps_their_memory(server):
    box = server.create(idle_timeout=1)
    ticks = server.state_dir / "sandboxes" / box / "workspace/ticks"
    server.run(box, code=TICKER, background=True)
    server.run(box, code="kept = 41", context="default")
    wait_until(ticks.exists, "it ticks")
    waiter = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)"
    runs = []
    for context in "default", None:
        runs.append(server.stream(box, code=waiter, timeout=3, context=context))
        assert next(runs[-1])[0] == "start"

    assert server.act(box, "pause")["state"] == "paused"
    count = ticks.stat().st_size
    refused = server.request("POST", f"/v1/sandboxes/{box}/run", {"command": "true"})
    assert refused.status == 409 and "resume it" in refused.message
    time.sleep(3.2)
    assert ticks.stat().st_size == count
    assert server.ids(state="paused") == [box]

    ticks.with_name("go").touch()
    assert server.act(box, "resume")["state"] == "running"
    assert [dict(events)["result"]["outcome"] for events in runs] == ["ok", "ok"]
    assert server.run(box, code="kept + 1", context="default")["value"] == "42"
    wait_until(lambda: ticks.stat().st_size > count, "it ticks again")


def test_a_timeout_still_comes_after_a_pause_and_no_write_is_lost(server):
    box = server.create()
    events = server.stream(box, command="sleep 600", timeout=0.5)
    next(events)
    for _ in range(4):
        server.sh(box, "echo r >>log")
        for action in ("pause", "pause", "resume", "resume"):
            server.act(box, action)
    assert dict(events)["result"]["outcome"] == "timeout"
    assert server.sh(box, "wc -l <log") == "4\n"


def test_a_shell_keeps_its_job_in_the_foreground_and_a_stopped_process_stays_stopped(server):
    box = server.create()
    stopped, job = Sleeper(), Sleeper()
    server.sh(box, f"{stopped.command} &")
    [stopped_pid] = stopped.wait_started()
    server.sh(box, "pkill -STOP sleep")
    shell = server.act(box, "processes", argv=["bash", "-i"], terminal=True)["id"]
    path = f"/v1/sandboxes/{box}/processes/{shell}"
    server.call("POST", f"{path}/input", f"{job.command}; exit $?\n".encode())
    job.wait_started()
    for _ in range(3):
        server.act(box, "pause")
        server.act(box, "resume")
    server.sh(box, "pkill -n sleep")
    result = wait_until(lambda: server.call("GET", path)["result"], "the shell exits")
    assert result["exit_code"] == 128 + signal.SIGTERM
    assert status_of(stopped_pid)["State"][0] == "T"


@pytest.mark.parametrize("ending", ["stop", "delete", "lifetime"])
def test_a_paused_sandbox_can_be_ended(server, ending):
    box = server.create()
    sleeper = Sleeper()
    server.sh(box, f"{sleeper.command} &")
    sleeper.wait_started()
    server.act(box, "pause")
    if ending == "stop":
        server.act(box, "stop")
        for action in ("pause", "resume"):
            assert server.request("POST", f"/v1/sandboxes/{box}/{action}").status == 409
    elif ending == "delete":
        server.call("DELETE", f"/v1/sandboxes/{box}")
    else:
        server.call("PATCH", f"/v1/sandboxes/{box}", {"lifetime": 0.01})
    sleeper.wait_gone()


def test_a_restart_keeps_the_pause_and_the_files_and_says_what_it_lost(start_server):
    server = start_server()
    box = server.create()
    sleeper = Sleeper()
    server.sh(box, f"echo kept >f; {sleeper.command} &")
    sleeper.wait_started()
    server.act(box, "pause")
    server.restart(signal.SIGKILL)
    sleeper.wait_gone()
    assert server.get(box)["state"] == "paused"
    server.act(box, "resume")
    result = server.run(box, command="cat f")
    assert output_of(result) == "kept\n" and "restarted" in result["notice"]


def test_usage_follows_what_the_sandbox_does(server):
    box = server.create(cpus=0.25)
    assert usage_of(server, box)["processes"] == 0
    server.run(box, code="import time\nwhile time.process_time() < 0.1: pass")
    server.sh(box, "head -c 5M /dev/zero >f")
    server.run(box, code="held = b'x' * (60 << 20)", context="default")
    resting = usage_of(server, box)
    assert resting["cpu_ms"] >= 100
    assert 60 << 20 < resting["memory_bytes"] < 110 << 20
    assert 5 << 20 < resting["disk_bytes"] < 6 << 20
    brief = server.call("GET", f"/v1/sandboxes/{box}/usage", disk="false")
    assert brief["disk_bytes"] is None and brief["memory_bytes"] > 60 << 20

    server.run(box, command="while :; do :; done", background=True)
    wait_until(lambda: usage_of(server, box)["cpu_ms"] > resting["cpu_ms"] + 50, "the loop has run")
    wait_until(lambda: 10 < usage_of(server, box)["cpu_percent"] <= 100, "it is seen to be busy")
    server.act(box, "pause")
    paused = usage_of(server, box)
    assert paused["cpu_percent"] == 0 and paused["cpu_ms"] > resting["cpu_ms"]
    assert paused["memory_bytes"] > 60 << 20 and paused["processes"] >= 2
    server.act(box, "stop")
    assert usage_of(server, box) == dict.fromkeys(paused, 0) | {"disk_bytes": paused["disk_bytes"]}
