"""A slow or failing operation in one sandbox delays nothing else. The unit tests have more cases."""

import contextlib
import ctypes
import os
import select
import socket
import struct

import pytest

from support.host_processes import Sleeper, living
from support.program import TIMEOUT_SECONDS, output_of, unused_uid, wait_until
from support.services import fetch, reserved_slot_base, serve

FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_OPEN_PERM = 0x4, 0x1, 0x10000

# Makes the sandbox reinstall a package at its next start, and makes the reinstall run `command`.
SLOW_REINSTALL = """
import json, os, site
os.makedirs(site.USER_SITE, exist_ok=True)
with open(site.USER_SITE + "/usercustomize.py", "w") as file:
    file.write("import os, sys; 'installs.py' in sys.argv[0] and os.system({command!r})")
with open(os.path.expanduser("~/.sandlot-remote"), "w") as file:
    json.dump({{"packages": ["pip humanize==4.0.0"]}}, file)
"""


def status_on(connection):
    with contextlib.closing(connection), connection.getresponse() as response:
        return response.status


@contextlib.contextmanager
def opening_blocked(path):
    """Blocks every open of `path`. Yields a function that returns the pid of the next process to try one."""
    libc = ctypes.CDLL(None, use_errno=True)
    group = libc.fanotify_init(FAN_CLASS_CONTENT, os.O_RDONLY)
    assert group >= 0, os.strerror(ctypes.get_errno())
    assert libc.fanotify_mark(group, FAN_MARK_ADD, ctypes.c_uint64(FAN_OPEN_PERM), -1, bytes(path)) == 0

    def next_opener():
        assert select.select([group], [], [], TIMEOUT_SECONDS)[0]
        file, pid = struct.unpack_from("ii", os.read(group, 24), 16)
        os.close(file)
        return pid

    try:
        yield next_opener
    finally:
        os.close(group)


def interrupt(server, sandbox, how):
    """Cuts a call short in the way that `how` names, and returns the status that the call should get."""
    if how == "shutdown":
        assert server.stop() == 0
        return 503
    server.call("DELETE", f"/v1/sandboxes/{sandbox}")
    return 404


@pytest.mark.parametrize("how", ["delete", "shutdown"])
def test_a_reinstall_is_cut_short(start_server, how):
    server = start_server("--shutdown-grace", "0")
    sandbox, sleeper = server.create(), Sleeper()
    output_of(server.run(sandbox, code=SLOW_REINSTALL.format(command=sleeper.command)))
    server.restart()
    waiting = server.send("GET", f"/v1/sandboxes/{sandbox}/contexts")
    sleeper.wait_started()
    server.call("PATCH", f"/v1/sandboxes/{sandbox}", {"labels": {"is": "changeable"}})
    assert sleeper.pids()
    expected = interrupt(server, sandbox, how)
    assert status_on(waiting) == expected


@pytest.mark.parametrize("how", ["delete", "shutdown"])
def test_a_snapshot_is_cut_short_and_leaves_nothing(start_server, how):
    server = start_server("--shutdown-grace", "0", "--pool", 0)
    sandbox = server.create()
    server.sh(sandbox, "echo data >slow")
    with opening_blocked(server.state_dir / "sandboxes" / sandbox / "workspace/slow") as next_opener:
        waiting = server.send("POST", f"/v1/sandboxes/{sandbox}/snapshot", {})
        copier = next_opener()
        assert server.call("GET", f"/v1/sandboxes/{sandbox}/usage", disk="false")["cpu_percent"] == 0
        expected = interrupt(server, sandbox, how)
        assert status_on(waiting) == expected
        wait_until(lambda: not living([copier]), "the copier has ended")
    wait_until(lambda: not list(server.state_dir.glob("s[cn]*/*")), "the half-made copy is gone")


def test_a_git_call_leaves_the_news_of_a_loss_to_the_next_run(server):
    sandbox = server.create()
    server.act(sandbox, "stop")
    server.act(sandbox, "start")
    server.call("POST", f"/api/toolbox/{sandbox}/git/init", {"path": "repository"})
    assert "stopped and started again" in server.run(sandbox, command="test -d repository/.git")["notice"]


@contextlib.contextmanager
def without_new_threads(server):
    """Stops the server from starting threads. Its launcher and its sandboxes keep their own limits."""
    limit = server.sandlot.outside(
        "prlimit", "--pid", server.process.pid, "--nproc", "-o", "SOFT", "--raw", "--noheadings"
    )
    assert server.sandlot.outside("prlimit", "--pid", server.process.pid, "--nproc=1:").returncode == 0
    yield
    server.sandlot.outside("prlimit", "--pid", server.process.pid, f"--nproc={limit.stdout.strip()}:")


def test_a_server_that_can_start_no_thread_fails_only_what_needs_one(start_server):
    with reserved_slot_base() as base:
        server = start_server("--slot-base", base, "--pool", 0, uid=unused_uid())
        sandbox, mortal = server.create(), server.create()
        service = serve(server, sandbox, command="python3 -m http.server $PORT -b 127.0.0.1")
        with without_new_threads(server):
            for port in (server.port, service["host_port"]):
                with socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as refused:
                    assert refused.recv(1) == b""
            reply = server.request("POST", f"/v1/sandboxes/{sandbox}/processes", {"command": "true"})
            assert (reply.status, "thread" in reply.message) == (429, True)
            assert server.sh(sandbox, "echo on") == "on\n"
            server.call("PATCH", f"/v1/sandboxes/{mortal}", {"lifetime": 0.1})
            wait_until(lambda: not (server.state_dir / "sandboxes" / mortal).exists(), "it has expired")
        assert fetch(service["url"]).status == 200
        with without_new_threads(server):
            assert server.stop() == 0
