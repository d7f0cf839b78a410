"""Services and their slots, through a real server."""

import concurrent.futures
import contextlib
import os
import re
import signal
import socket

import pytest

from support.program import TIMEOUT_SECONDS, unused_uid, wait_until
from support.services import FLASK_APP, fetch, is_free, reserved_slot_base, serve, serve_flask, services
from support.web_servers import Origin

FILE_SERVER = "python3 -m http.server $PORT -b 127.0.0.1"
ECHO_AT_END = """
import os, socket, threading
def answer(client):
    with client, client.makefile("rb") as stream:
        client.sendall(stream.read())
listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])), backlog=512)
while True:
    threading.Thread(target=answer, args=[listener.accept()[0]]).start()
"""


@pytest.fixture
def base():
    with reserved_slot_base() as reserved:
        yield reserved


@pytest.fixture
def host(start_server, base):
    return start_server("--slot-base", base, "--pool", 0)


def state_of(host, sandbox, service):
    return host.call("GET", f"{services(sandbox)}/{service['id']}")


def stop(host, sandbox, service):
    assert host.request("DELETE", f"{services(sandbox)}/{service['id']}").status == 204


def listed(host, sandbox):
    return host.call("GET", services(sandbox))["items"]


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_flask_app_answers_inside_and_on_the_host_until_it_is_stopped(start_server, base, user):
    host = start_server("--slot-base", base, uid=0 if user == "root" else unused_uid())
    sandbox = host.create()
    service = serve_flask(host, sandbox, port=47200)
    assert (service["port"], service["slot"], service["host_port"]) == (47200, 0, base)
    assert (service["url"], service["state"]) == (f"http://127.0.0.1:{base}", "running")
    assert '"ok"' in host.sh(sandbox, "curl -sf localhost:47200/api/health")
    assert fetch(service["url"] + "/api/health").json["status"] == "ok"
    assert fetch(service["preview_url"] + "api/health").json["status"] == "ok"
    assert listed(host, sandbox) == [service]
    logs = f"{services(sandbox)}/{service['id']}/logs"
    wait_until(lambda: "GET /api/health" in host.call("GET", logs)["text"], "the request is logged")

    stop(host, sandbox, service)
    assert is_free(base)
    assert listed(host, sandbox) == []
    assert host.run(sandbox, command="curl -s localhost:47200")["exit_code"] == 7
    assert host.sh(sandbox, "ls app.py") == "app.py\n"
    assert host.request("GET", logs).status == 404
    assert serve_flask(host, sandbox, port=47200)["host_port"] == base


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_an_absent_package_is_installed_and_then_served(start_server, base, user):
    app = "import alpha; alpha.app.run(port=47200)"
    with contextlib.closing(Origin()) as index:
        index.add_wheel("alpha", source=FLASK_APP.rpartition("app.run")[0])
        env = {"PIP_INDEX_URL": f"{index.url}/simple"}
        host = start_server("--slot-base", base, uid=0 if user == "root" else unused_uid(), env=env)
        sandbox = host.create()
        absent = host.run(sandbox, code=app)
        assert absent["outcome"] == "error"
        host.sh(sandbox, re.search("`(pip install .*)`", absent["hint"])[1], timeout=TIMEOUT_SECONDS)
    service = serve(host, sandbox, code=app, port=47200)
    inside = host.sh(sandbox, "curl -sf localhost:47200/api/health | tee health.json")
    assert fetch(f"http://127.0.0.1:{base}/api/health").body.decode() == inside
    stop(host, sandbox, service)
    assert is_free(base)
    assert host.sh(sandbox, "python -c 'import alpha' && cat health.json") == inside


@pytest.mark.backends("default", "podman")
def test_every_kind_of_binding_is_reached_and_one_slot_serves_them_all(host, base):
    sandbox = host.create(network="none")
    addresses = ["127.0.0.1", "0.0.0.0", "::1", "::"]
    started = [serve(host, sandbox, command=f"python3 -m http.server $PORT -b {at}") for at in addresses]
    assert [(s["port"], s["host_port"]) for s in started] == [(47200 + n, base + n) for n in range(4)]
    assert [fetch(service["url"]).status for service in started] == [200] * 4
    stop(host, sandbox, started[0])
    assert fetch(started[1]["url"]).status == 200


@pytest.mark.backends("default", "gvisor")
def test_code_is_served_and_a_port_outside_the_slot_has_only_a_preview(host, base):
    code = "require('http').createServer((_, reply) => reply.end(process.env.PORT)).listen(process.env.PORT)"
    service = serve(host, host.create(), code=code, language="javascript", port=3000)
    assert (service["slot"], service["host_port"], service["url"]) == (None, None, service["preview_url"])
    assert fetch(service["url"]).body == b"3000"
    assert is_free(base)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"code": "print('x' * 9999); raise SystemExit('bad config')"}, ["exited with code 1", "bad config"]),
        ({"code": "import no_such_module"}, ["pip install", "ModuleNotFoundError"]),
        (
            {"command": "echo waiting; sleep 600", "start_timeout": 1},
            ["did not listen on port 47200", "waiting"],
        ),
        ({"command": "sleep 600 & exit 0"}, ["exited with code 0", "wrote nothing"]),
        ({"command": "true", "port": 70000}, ["`port`"]),
        ({"command": "true", "shell": "a"}, ["`shell`"]),
        ({"port": 47200}, ["`code` or `command`"]),
    ],
)
def test_a_failed_start_says_why_and_leaves_nothing(host, base, fields, said):
    sandbox = host.create()
    reply = host.request("POST", services(sandbox), fields)
    assert reply.status == 400
    assert all(words in reply.message for words in said), reply.message
    assert listed(host, sandbox) == []
    assert is_free(base)
    wait_until(lambda: host.run(sandbox, command="pgrep -x sleep")["exit_code"] == 1, "nothing is left")


def test_a_taken_port_is_refused(host):
    sandbox = host.create()
    first = serve(host, sandbox, command=FILE_SERVER)
    reply = host.request("POST", services(sandbox), {"command": FILE_SERVER, "port": 47200})
    assert reply.status == 409
    assert first["id"] in reply.message

    host.sh(
        sandbox, "python3 -m http.server 47201 &>/dev/null & until curl -s localhost:47201; do sleep .1; done"
    )
    reply = host.request("POST", services(sandbox), {"command": FILE_SERVER, "port": 47201})
    assert reply.status == 409
    assert "another process" in reply.message
    assert serve(host, sandbox, command=FILE_SERVER)["port"] == 47202


def test_a_client_that_leaves_abandons_the_start(host, base):
    sandbox = host.create()
    with contextlib.closing(host.send("POST", services(sandbox), {"command": "sleep 600"})):
        wait_until(
            lambda: [item["state"] for item in listed(host, sandbox)] == ["starting"], "it is starting"
        )
    wait_until(lambda: not listed(host, sandbox), "the start is abandoned")
    assert is_free(base)


def test_a_service_that_dies_is_restarted_without_its_leftovers(host):
    sandbox = host.create()
    command = f"echo $$ >pid; cat note; {FILE_SERVER} & wait"
    service = serve(host, sandbox, command=command, files={"note": "first\n"})
    host.sh(sandbox, "echo edited >note; kill -9 $(cat pid)")

    def is_back():
        now = state_of(host, sandbox, service)
        return (now["restarts"], now["state"]) == (1, "running")

    wait_until(is_back, "it runs again")
    assert fetch(service["url"] + "/note").body == b"edited\n"
    assert host.call("GET", f"{services(sandbox)}/{service['id']}/logs")["text"].startswith("first\n")
    assert host.sh(sandbox, "pgrep -cx python3") == "1\n"


def test_restarts_are_bounded(host, base):
    sandbox = host.create()
    service = serve(host, sandbox, command=f"test -e pid && exit 3; echo $$ >pid; exec {FILE_SERVER}")
    host.sh(sandbox, "kill $(cat pid)")
    wait_until(lambda: state_of(host, sandbox, service)["state"] == "restarting", "it is restarting")
    wait_until(lambda: state_of(host, sandbox, service)["state"] == "failed", "it has failed", 40)
    assert state_of(host, sandbox, service)["restarts"] == 5
    assert is_free(base)
    stop(host, sandbox, service)


def test_slots_go_in_order_past_those_whose_ports_are_taken(host, base):
    with socket.create_server(("127.0.0.1", base + 103)):
        started = [serve(host, host.create(), command=FILE_SERVER, port=47201, files={"n": n}) for n in "ab"]
        assert [(s["slot"], s["host_port"]) for s in started] == [(0, base + 1), (2, base + 201)]
        assert [fetch(service["url"] + "/n").body for service in started] == [b"a", b"b"]
        assert is_free(base + 100)


def guests_of(pid):
    """The descendants that are the first process of a PID namespace."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        with open(f"/proc/{pid}/status") as status:
            numbers = next(line for line in status if line.startswith("NSpid")).split()[1:]
        if len(numbers) > 1 and numbers[-1] == "1":
            yield pid
            return
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children") as children:
                for child in children.read().split():
                    yield from guests_of(int(child))


@pytest.mark.parametrize("end", ["stop", "delete", "death", "shutdown"])
def test_the_end_of_a_sandbox_frees_its_slot_and_drops_its_connections(host, base, end):
    sandbox = host.create()
    serve(host, sandbox, command=FILE_SERVER)
    with socket.create_connection(("127.0.0.1", base), TIMEOUT_SECONDS) as client:
        if end == "stop":
            host.call("POST", f"/v1/sandboxes/{sandbox}/stop")
        elif end == "delete":
            host.call("DELETE", f"/v1/sandboxes/{sandbox}")
        elif end == "death":
            for guest in list(guests_of(host.process.pid)):
                os.kill(guest, signal.SIGKILL)
        else:
            assert host.stop() == 0
        with contextlib.suppress(ConnectionResetError):
            assert client.recv(1) == b""
    wait_until(lambda: is_free(base), "the slot is free")


def test_slots_are_off_with_several_keys_unless_turned_on(host, start_server, base):
    tenant = host.new_tenant()
    sandbox = tenant.create()
    service = serve(tenant, sandbox, command=FILE_SERVER)
    assert service["slot"] is None
    assert is_free(base)
    assert fetch(service["url"]).status == 200
    assert host.request("GET", services(sandbox)).status == 404

    off = start_server("--slot-base", base, "--slots", "off")
    assert serve(off, off.create(), command=FILE_SERVER)["slot"] is None
    tenant = start_server("--slot-base", base, "--slots", "on").new_tenant()
    assert serve(tenant, tenant.create(), command=FILE_SERVER)["host_port"] == base


def echo_after_half_close(client, data):
    client.sendall(data)
    client.shutdown(socket.SHUT_WR)
    with client, client.makefile("rb") as stream:
        return stream.read()


@pytest.mark.parametrize("size", [5, 32 << 20])
def test_a_half_closed_connection_still_gets_its_answer(host, base, size):
    serve(host, host.create(), code=ECHO_AT_END)
    data = os.urandom(size)
    assert echo_after_half_close(socket.create_connection(("127.0.0.1", base), TIMEOUT_SECONDS), data) == data


def test_connections_past_the_limit_wait_their_turn(host, base):
    sandbox = host.create()
    serve(host, sandbox, code=ECHO_AT_END)
    clients = [socket.create_connection(("127.0.0.1", base), TIMEOUT_SECONDS) for _ in range(300)]
    established = r"grep -c '^ *[0-9]*: 0100007F:B860 [0-9A-F:]* 01' /proc/net/tcp"
    wait_until(lambda: int(host.run(sandbox, command=established)["stdout"]) >= 256, "the slot is full")
    assert host.sh(sandbox, established) == "256\n"
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(echo_after_half_close, clients, [b"x"] * 300)) == [b"x"] * 300


@pytest.mark.parametrize(
    "flags", [["--slots", "maybe"], ["--slot-base", "65000"], ["--preview-domain", "a/b"]]
)
def test_a_bad_setting_is_named(sandlot, flags):
    done = sandlot.cli("server", "--listen", "127.0.0.1:0", *flags)
    assert done.returncode == 125
    assert flags[1] in done.stderr
