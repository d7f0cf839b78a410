"""Which addresses a sandbox may reach, and `--network open`, tried in network namespaces of our own."""

import contextlib
import json
import subprocess

import pytest

from support.gateway import kill_gateway
from support.host_processes import family_of, living, status_of
from support.network_namespaces import HOST, PORT, PRIVATE, PRIVATE6, PUBLIC, PUBLIC6, IsolatedNetwork
from support.program import PYTHON, output_of, unused_uid, wait_until

CLIENTS = f"""
import errno, os, socket, threading, time

def direct(host, kind=socket.SOCK_STREAM, device=None, port={PORT}):
    with socket.socket(socket.AF_INET, kind) as link:
        link.settimeout(20)
        if device:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
        try:
            link.connect((host, port))
            link.send(b"echo")
            return link.recv(4).decode()
        except OSError as error:
            return errno.errorcode.get(error.errno, repr(error))

def proxied(host):
    with socket.create_connection(("127.0.0.1", 47100)) as link, link.makefile("rb") as replies:
        link.sendall(f"CONNECT {{host}}:{PORT} HTTP/1.1\\r\\n\\r\\necho".encode())
        status = replies.readline().split()[1].decode()
        return replies.read(6)[2:].decode() if status == "200" else status
"""


@pytest.fixture
def make_netns(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda tun_mode="666": IsolatedNetwork(stack, tmp_path, tun_mode)


@pytest.fixture
def netns(make_netns):
    return make_netns()


def command_on(netns, sandlot, *args):
    user = ["--setuid", sandlot.uid, "--setgid", sandlot.uid]
    return [*netns.prefix, *user, sandlot.program, *args]


def try_on(netns, sandlot, code, *flags):
    command = command_on(netns, sandlot, "run", "--json", "-c", CLIENTS + code, *flags)
    return sandlot.outside(*command, user=0, group=0)


def run_on(netns, sandlot, code, *flags):
    done = try_on(netns, sandlot, code, *flags)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_open_carries_tcp_udp_and_dns(netns, any_user):
    code = f"""
print(direct("www.example.test"), direct("{PUBLIC}", socket.SOCK_DGRAM), proxied("[{PUBLIC6}]"))
data = os.urandom(4 << 20)
def echoes():
    with socket.create_connection(("{PUBLIC}", {PORT}), timeout=30) as link:
        threading.Thread(target=link.sendall, args=(data,)).start()
        return link.makefile("rb").read(len(data)) == data
# Only some transfers meet a lost segment.
print(all(echoes() for _ in range(8)))
"""
    result = run_on(netns, any_user, code, "--network", "open")
    assert (output_of(result), result["hint"]) == ("echo echo echo\nTrue\n", None)


def test_open_refuses_private_addresses_and_the_hosts_own(netns, any_user):
    code = f"""
for host in ("{HOST}", "inner.example.test"):
    print(direct(host), direct(host, socket.SOCK_DGRAM), direct(host, device=b"eth0"))
print(direct("127.0.0.1"))
"""
    result = run_on(netns, any_user, code, "--network", "open")
    assert output_of(result) == "EHOSTUNREACH EHOSTUNREACH EHOSTUNREACH\n" * 2 + "ECONNREFUSED\n"
    assert f"--allow {PRIVATE}" in result["hint"]


def test_a_range_on_the_hosts_loopback_is_all_the_hosts_own(netns, sandlot):
    subprocess.run([*netns.prefix, "ip", "address", "add", "203.0.113.1/24", "dev", "lo"], check=True)
    code = 'print(direct("203.0.113.9"), proxied("203.0.113.9"))'
    assert output_of(run_on(netns, sandlot, code, "--network", "open")) == "EHOSTUNREACH 403\n"


def test_open_does_not_take_its_gateway_for_the_host(netns, sandlot):
    code = 'print(direct("169.254.73.1"))'
    assert output_of(run_on(netns, sandlot, code, "--network", "open")) == "EHOSTUNREACH\n"


def test_the_operator_opens_a_private_address_on_one_port(netns, sandlot):
    code = f'print(direct("{PRIVATE}"), direct("{PRIVATE}", port={PORT + 1}), direct("{HOST}"))'
    result = run_on(netns, sandlot, code, "--network", "open", "--allow", f"10.99.0.0/24:{PORT}")
    assert output_of(result) == "echo EHOSTUNREACH EHOSTUNREACH\n"


@pytest.mark.parametrize("flags", [("--network", "open"), ("--allow", "*,0.0.0.0/0,::/0")])
def test_the_proxy_judges_the_resolved_address(netns, sandlot, flags):
    closed = [PRIVATE, HOST, "127.0.0.1", "localhost", f"[{PRIVATE6}]", f"[::ffff:{PRIVATE}]"]
    closed += ["host.example.test", "inner.example.test"]
    result = run_on(netns, sandlot, f"print(*map(proxied, {['www.example.test', *closed]}))", *flags)
    assert output_of(result).split() == ["echo"] + ["403"] * len(closed)
    assert f"inner.example.test ({PRIVATE})" in result["hint"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("*.example.test", "echo 403 403"),
        ("WWW.Example.Test.", "echo 403 403"),
        ("www.example.test:443", "403 403 403"),
        ("inner.example.test", "403 echo 403"),
        ("198.51.100.0/24", "403 403 echo"),
    ],
)
def test_allow_opens_only_what_it_lists(netns, sandlot, rule, expected):
    code = f'print(proxied("www.example.test"), proxied("inner.example.test"), proxied("{PUBLIC}"))'
    assert output_of(run_on(netns, sandlot, code, "--allow", rule)) == expected + "\n"


def test_a_direct_connection_needs_open(netns, sandlot):
    result = run_on(netns, sandlot, f'socket.create_connection(("{PUBLIC}", {PORT}))', "--allow", PUBLIC)
    assert "unreachable" in result["stderr"]
    assert "--network open" in result["hint"]


def test_passt_is_not_root_and_goes_with_sandlot(netns, sandlot):
    command = command_on(netns, sandlot, "exec", "--network", "open", "-c", "echo; sleep 30")
    child = sandlot.popen_outside(*command)
    child.stdout.readline()
    family = family_of(child.pid)
    [passt] = [status for status in map(status_of, family) if status["Name"][0].startswith("passt")]
    assert "0" not in passt["Uid"] + passt["Gid"]
    child.kill()
    wait_until(lambda: not living(family), "the gateway and passt are gone")


def test_open_is_refused_where_the_user_may_not_make_an_interface(make_netns, open_sandlot):
    netns = make_netns("600")
    with open_sandlot(unused_uid()) as sandlot:
        done = try_on(netns, sandlot, "print('ran')", "--network", "open")
    assert done.returncode == 125
    assert "/dev/net/tun" in done.stderr + done.stdout
    assert "ran\\n" not in done.stdout


def open_server(netns, start_server):
    """Returns `call(method, path, body)` for a server on the netns that permits `open`, and `get(url)`."""
    server = start_server("--max-network", "open", prefix=netns.prefix)

    def get(*args):
        return server.sandlot.outside(*netns.prefix, "curl", "-sS", "--noproxy", "*", *args).stdout

    def call(method, path, body):
        key = f"Authorization: Bearer {server.key}"
        return json.loads(get("-X", method, "-H", key, server.url + path, "-d", json.dumps(body)))

    call.server = server
    return call, get


def test_an_open_sandbox_serves_on_the_hosts_loopback_alone(netns, start_server):
    call, get = open_server(netns, start_server)
    path = "/v1/sandboxes/" + call("POST", "/v1/sandboxes", {"network": "open"})["id"]
    request = {"command": "python3 -m http.server $PORT", "files": {"a": "served"}}
    service = call("POST", f"{path}/services", request)
    assert get(service["url"] + "/a") == get(service["preview_url"] + "a") == "served"
    assert get(f"http://{HOST}:{service['host_port']}/a") == get(f"http://{HOST}:47200/a") == ""
    assert (
        output_of(call("POST", f"{path}/run", {"code": CLIENTS + f'print(direct("{PUBLIC}"))'})) == "echo\n"
    )
    call("PATCH", path, {"network": "none"})
    assert get(service["url"] + "/a") == "served"


def test_with_every_slot_taken_a_service_is_sent_to_its_preview(netns, start_server, sandlot):
    """In a network namespace of its own, since the test occupies a port of every slot."""
    call, get = open_server(netns, start_server)
    hold = "held = [socket.create_server(('127.0.0.1', 10004 + 100 * n)) for n in range(100)]"
    code = f"import signal, socket; {hold}; print(flush=True); signal.pause()"
    assert sandlot.popen_outside(*netns.prefix, PYTHON, "-c", code).stdout.readline()
    path = f"/v1/sandboxes/{call('POST', '/v1/sandboxes', {})['id']}/services"
    request = {"command": "python3 -m http.server $PORT", "files": {"a": "served"}}
    assert "all 100 slots are taken" in call("POST", path, request)["error"]["message"]
    assert get(call("POST", path, request | {"port": 8000})["url"] + "a") == "served"


@pytest.mark.backends("default", "podman")
def test_a_live_sandbox_is_opened_and_closed(netns, start_server):
    call, _ = open_server(netns, start_server)
    path = "/v1/sandboxes/" + call("POST", "/v1/sandboxes", {"allow": [PRIVATE]})["id"]
    probe = {"code": CLIENTS + f'print(direct("{PUBLIC}"), proxied("{PUBLIC}"), proxied("{PRIVATE}"))'}
    closed, opened = "ENETUNREACH 403 403\n", "echo echo 403\n"
    for mode, expected in [("open", opened), ("packages", closed), ("open", opened), ("none", closed)]:
        assert call("PATCH", path, {"network": mode})["network"] == mode
        assert output_of(call("POST", f"{path}/run", probe)) == expected


def test_an_open_sandbox_has_its_interface_again_after_the_gateway_dies(netns, start_server):
    call, _ = open_server(netns, start_server)
    path = "/v1/sandboxes/" + call("POST", "/v1/sandboxes", {"network": "open"})["id"]
    kill_gateway(call.server)
    result = call("POST", f"{path}/run", {"code": CLIENTS + f'print(direct("{PUBLIC}"))'})
    assert (output_of(result), result["hint"]) == ("echo\n", None)


def test_doctor_tries_the_gateway_and_open(netns, sandlot):
    done = sandlot.outside(*command_on(netns, sandlot, "doctor", "--json"))
    checks = {check["name"]: check["status"] for check in json.loads(done.stdout)["checks"]}
    assert (checks["gateway"], checks["open"]) == ("ok", "ok")
