"""What survives the death of a guest, the server or the disk's free space."""

import contextlib
import os
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path

import pytest

from support.host_processes import Sleeper, family_of, living
from support.program import wait_until
from support.server import Server


def kill_guest(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not living([pid]), "the guest is dead")


def change_store(server, sql, *values):
    with contextlib.closing(sqlite3.connect(server.state_dir / "sandlot.db")) as store, store:
        store.execute(sql, values)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_keeps_sandboxes_and_says_what_was_lost(any_user_server, number):
    server = any_user_server
    order = {"name": "n", "env": {"V": "é"}, "labels": {"a": "b"}, "cpus": 0.35, "lifetime": 1000.1}
    made = server.call("POST", "/v1/sandboxes", order, {"Idempotency-Key": "k"})
    sandbox, stopped, deleted = made["id"], server.create(), server.create()
    server.call("POST", f"/v1/sandboxes/{stopped}/stop")
    server.call("DELETE", f"/v1/sandboxes/{deleted}")
    sleeper = Sleeper()
    install = 'mkdir -p "$(python -m site --user-site)"; cd "$_"; echo "print(7)" >mine.py'
    server.sh(sandbox, f"echo kept >note; {install}; {sleeper.command} &")
    sleeper.wait_started()

    server.restart(number)
    sleeper.wait_gone()
    assert (server.ids(), server.ids(state="stopped")) == ([sandbox, stopped], [stopped])
    again = server.call("POST", "/v1/sandboxes", order, {"Idempotency-Key": "k"})
    assert again | {"active_at": None} == made | {"active_at": None}
    result = server.run(sandbox, code="import mine, os; print(open('note').read(), os.environ['V'])")
    assert (result["stdout"], "restarted" in result["notice"]) == ("7\nkept\n é\n", True)
    assert server.run(sandbox, command="true")["notice"] is None


def test_every_acknowledged_sandbox_survives_a_kill_amid_creation(start_server):
    server = start_server()
    acknowledged = []

    def create_until_killed():
        with contextlib.suppress(OSError, HTTPException):
            for _ in range(100):
                acknowledged.append(server.create())

    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(create_until_killed)
        wait_until(lambda: len(acknowledged) >= 20, "some sandboxes are made")
        server.kill()
    server.start()
    listed = set(server.ids(limit=1000))
    assert listed >= set(acknowledged)
    assert listed == {folder.name for folder in (server.state_dir / "sandboxes").iterdir()}
    assert server.sh(acknowledged[-1], "echo ok") == "ok\n"


def test_deadlines_and_renewals_survive_a_kill(start_server):
    server = start_server()
    renewed, lapsed, idle = (
        server.create(lifetime=2),
        server.create(lifetime=2),
        server.create(idle_timeout=2),
    )
    server.sh(renewed, "echo kept >note")
    server.call("PATCH", f"/v1/sandboxes/{renewed}", {"lifetime": 6})
    server.kill()
    time.sleep(2)
    server.start()
    assert lapsed not in server.ids()
    assert server.sh(renewed, "cat note") == "kept\n"
    wait_until(lambda: server.ids(state="stopped") == [idle], "the idle one is stopped")
    wait_until(lambda: os.listdir(server.state_dir / "sandboxes") == [idle], "the others' files are gone")
    assert server.ids() == [idle]


def test_a_sandbox_whose_guest_died_is_rebuilt(server):
    sandbox = server.create()
    server.run(sandbox, code="k = open('note', 'w').write('kept')", context="default")
    kill_guest(server.guest_of(sandbox))
    result = server.run(sandbox, code="print(open('note').read(), 'k' in dir())", context="default")
    assert (result["stdout"], result["state"], "crashed" in result["notice"]) == (
        "kept False\n",
        "lost",
        True,
    )


@pytest.mark.parametrize(("idempotent", "outcome", "starts"), [(False, "unavailable", 1), (True, "ok", 2)])
def test_code_that_started_runs_again_only_if_idempotent(server, idempotent, outcome, starts):
    sandbox = server.create()
    guest = server.guest_of(sandbox)
    command = "echo x >>starts; echo up; [ $(wc -l <starts) = 2 ] || sleep 40"
    events = server.stream(sandbox, command=command, timeout=50, idempotent=idempotent)
    next(data for name, data in events if name == "stdout")
    kill_guest(guest)
    _, result = list(events)[-1]
    assert (result["outcome"], len(result["attempts"])) == (outcome, starts)
    assert result["cause"] == (None if idempotent else "infrastructure")
    after = server.run(sandbox, command="cat starts")
    assert after["stdout"] == "x\n" * starts
    assert "crashed" in (result if idempotent else after)["notice"]


def test_a_background_process_does_not_run_on_unlisted_after_a_crash(server):
    sandbox = server.create()
    guest = server.guest_of(sandbox)
    path = f"/v1/sandboxes/{sandbox}/processes"
    process = server.call("POST", path, {"command": "echo up; sleep 40", "idempotent": True})
    events = server.events("GET", f"{path}/{process['id']}/output", follow="true")
    next(name for name, _ in events if name == "stdout")
    kill_guest(guest)
    assert dict(events)["result"]["outcome"] == "unavailable"


def test_half_made_and_half_deleted_sandboxes_are_cleared_but_files_never_are(start_server):
    server = start_server()
    half_made, half_deleted, forgotten, unreadable, whole = (server.create() for _ in range(5))
    server.sh(forgotten, "echo precious >note")
    server.stop()
    folders = server.state_dir / "sandboxes"
    change_store(server, "DELETE FROM sandboxes WHERE id IN (?, ?)", half_made, forgotten)
    change_store(server, "UPDATE sandboxes SET spec = '{' WHERE id = ?", unreadable)
    shutil.rmtree(folders / half_deleted)
    server.start()
    assert server.ids() == [whole]
    assert set(os.listdir(folders)) == {forgotten, unreadable, whole}
    assert {half_made, half_deleted, forgotten, unreadable} <= {
        line["sandbox"] for line in server.log() if line["level"] != "info"
    }


def test_a_store_from_a_newer_version_is_refused_untouched(start_server):
    server = start_server()
    server.stop()
    change_store(server, "PRAGMA user_version = 999")
    before = (server.state_dir / "sandlot.db").read_bytes()
    done = server.sandlot.cli("server", "--listen", "127.0.0.1:0")
    assert (done.returncode, "format 999, from a newer Sandlot" in done.stderr) == (125, True)
    assert (server.state_dir / "sandlot.db").read_bytes() == before


def test_the_server_ends_when_its_launcher_dies(start_server):
    server = start_server()
    sandbox = server.create()
    server.sh(sandbox, "echo kept >note")
    os.kill(family_of(server.process.pid)[1], signal.SIGKILL)
    assert server.process.wait(20) == 125
    assert "the launcher has died" in server.log_path.read_text()
    server.start()
    assert server.sh(sandbox, "cat note") == "kept\n"


def test_a_full_disk_is_a_clear_error_that_damages_nothing(sandlot):
    # The shell holds the mount namespace, and so the small disk, from one server to the next.
    script = 'mount -t tmpfs -o size=8m,mode=700 small "$0" && echo ready && exec sleep 120'
    holder = sandlot.popen_outside("unshare", "--mount", "sh", "-c", script, sandlot.state_dir)
    assert holder.stdout.readline() == "ready\n"
    filler = Path(f"/proc/{holder.pid}/root{sandlot.state_dir}/filler")
    inside = ["nsenter", "--mount", "--target", holder.pid]

    with contextlib.closing(Server(sandlot, env={"SANDLOT_API_KEY": "key"}, prefix=inside)) as server:
        kept, spare = server.create(labels={"a": "b"}), server.create()
        server.sh(kept, "echo kept >note")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(16 << 20))

        for method, path, body in [
            ("POST", "/v1/sandboxes", {}),
            ("PATCH", f"/v1/sandboxes/{kept}", {"labels": {}}),
            ("POST", "/v1/keys", {}),
        ]:
            reply = server.request(method, path, body)
            assert (reply.status, "disk is full" in reply.message) == (507, True)
        server.call("DELETE", f"/v1/sandboxes/{spare}")

        server.restart(signal.SIGKILL)
        assert server.ids(label="a=b") == server.ids() == [kept]
        assert server.sh(kept, "cat note") == "kept\n"
        filler.unlink()
        assert server.sh(server.create(), "echo ok") == "ok\n"
