"""E2B's control plane through its Python SDK, and the npm SDKs from end to end."""

import ssl
import subprocess
import sys
import urllib.parse
import uuid
from datetime import datetime, timedelta, timezone

import e2b
import pytest
from e2b import ALL_TRAFFIC, SandboxQuery, SandboxState
from e2b_code_interpreter import Sandbox

from support.e2b_sdk import environment_for, fetch_host, pointed_at
from support.mcp_clients import NODE
from support.program import ROOT, wait_until

BOOT_ID = "/proc/sys/kernel/random/boot_id"

SERVE_AND_PAUSE = """
from e2b_code_interpreter import Sandbox
sandbox = Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
sandbox.run_code("open('page', 'w').write('served')")
sandbox.commands.run("python3 -m http.server 8000", background=True)
sandbox.commands.run("until curl -s 127.0.0.1:8000; do sleep 0.1; done")
assert [each.sandbox_id for each in Sandbox.list().next_items()] == [sandbox.sandbox_id]
assert Sandbox.connect(sandbox.sandbox_id).get_host(8000) == sandbox.get_host(8000)
made = sandbox.create_snapshot()
assert [each.snapshot_id for each in sandbox.list_snapshots().next_items()] == [made.snapshot_id]
assert sandbox.list_code_contexts()
sandbox.pause()
print(sandbox.get_host(8000))
"""


@pytest.fixture(autouse=True)
def sdk_on_server(server):
    with pointed_at(server):
        yield


def listed(**options):
    pages = Sandbox.list(**options)
    ids = []
    while pages.has_next:
        ids += [info.sandbox_id for info in pages.next_items()]
    return ids


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(timezone.utc)).total_seconds()


def test_the_server_prints_the_lines_to_paste(server):
    exports = [line for line in server.banner.splitlines() if line.lstrip().startswith("export")]
    script = "\n".join([*exports, "echo $E2B_API_URL $E2B_SANDBOX_URL $E2B_API_KEY"])
    said = subprocess.run(["/bin/sh", "-c", script], env={"PATH": "/usr/bin"}, capture_output=True, text=True)
    assert said.stdout.split() == [server.url, server.url, server.key]


def test_a_sandbox_and_its_tokens_outlast_a_restart(any_user_server):
    with pointed_at(any_user_server):
        before = Sandbox.create(lifecycle={"on_timeout": "pause"})
        before.files.write("f", "kept", metadata={"k": "v"})
        boot = before.files.read(BOOT_ID)
    any_user_server.restart()
    with pointed_at(any_user_server):
        after = Sandbox.connect(before.sandbox_id)
        assert after.traffic_access_token == before.traffic_access_token
        said = after.commands.run("cat f")
        assert (said.stdout, "Sandlot restarted" in said.stderr) == ("kept", True)
        assert after.files.get_info("f").metadata == {"k": "v"}
        assert after.get_info().lifecycle["on_timeout"] == "pause"
        assert uuid.UUID(after.files.read(BOOT_ID).strip()) != uuid.UUID(boot.strip())


def test_sandboxes_are_listed_by_filter_and_page(server):
    odd = {"a b": "c&d=%41+é"}
    first, second, third = (Sandbox.create(metadata=labels).sandbox_id for labels in (odd, {}, odd))
    Sandbox.pause(second)
    assert listed(limit=1) == listed(limit=2, order="asc")[::-1] == [third, second, first]
    assert listed(query=SandboxQuery(metadata=odd)) == [third, first]
    assert listed(query=SandboxQuery(state=[SandboxState.PAUSED])) == [second]
    info = Sandbox.get_info(third)
    assert (info.metadata, info.template_id, info.memory_mb) == (odd, "code-interpreter-v1", 1024)
    assert listed(query=SandboxQuery(started_after=info.started_at + timedelta(seconds=1))) == []
    assert listed(query=SandboxQuery(template="base")) == []

    stranger = server.new_tenant().key
    assert listed(api_key=stranger) == []
    assert not Sandbox.kill(first, api_key=stranger)
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 40)


def test_a_timeout_is_lengthened_by_connecting_and_ends_the_sandbox():
    sandbox = Sandbox.create(timeout=1000)
    Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert 900 < seconds_left(sandbox) <= 1000
    Sandbox.connect(sandbox.sandbox_id, timeout=2000)
    assert seconds_left(sandbox) > 1900
    sandbox.set_timeout(0)
    wait_until(lambda: not sandbox.is_running(), "it has ended")
    assert not sandbox.kill()
    with pytest.raises(e2b.SandboxNotFoundException):
        sandbox.get_info()
    with pytest.raises(e2b.TimeoutException):
        sandbox.commands.run("true")


def test_a_pause_keeps_memory_unless_asked_not_to(server):
    sandbox = Sandbox.create()
    sandbox.run_code("x = 5; open('f', 'w').write('kept')")
    assert [sandbox.pause(), sandbox.pause(), sandbox.is_running()] == [True, False, False]
    assert server.get(sandbox.sandbox_id)["expires_at"] is None
    assert sandbox.connect().run_code("x").text == "5"
    assert 200 < seconds_left(sandbox) <= 300

    boots = [sandbox.files.read(BOOT_ID)]
    sandbox.pause(mode="filesystem")
    after = sandbox.connect().run_code("'x' in globals(), open('f').read()")
    assert after.text == "(False, 'kept')"
    assert "variables in contexts are gone" in after.logs.stderr[0]
    for mode in "full", "filesystem":
        boots.append(sandbox.files.read(BOOT_ID))
        sandbox.pause(mode=mode)
        boots.append(sandbox.connect().files.read(BOOT_ID))
    assert [boots.index(boot) for boot in boots] == [0, 1, 1, 1, 4]


@pytest.mark.parametrize("auto_resume", [False, True])
def test_a_timeout_can_pause(auto_resume):
    sandbox = Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": auto_resume})
    sandbox.run_code("x = 5")
    sandbox.set_timeout(0)
    wait_until(lambda: sandbox.get_info().state == SandboxState.PAUSED, "it is paused")
    if not auto_resume:
        with pytest.raises(e2b.TimeoutException):
            sandbox.run_code("x")
        sandbox.connect()
    assert sandbox.run_code("x").text == "5"
    assert 0 < seconds_left(sandbox) <= 300


def test_copies_hold_files_and_say_that_they_hold_no_memory(server):
    sandbox = Sandbox.create(envs={"V": "v"})
    sandbox.files.write("f", "copied", metadata={"k": "v"})
    with pytest.raises(e2b.SandboxException, match="not memory"):
        sandbox.create_snapshot(mode="full")
    older, snapshot = sandbox.create_snapshot(), sandbox.create_snapshot(name="team/base:1")
    pages = sandbox.list_snapshots(limit=1)
    assert [pages.next_items(), pages.next_items(), pages.has_next] == [[snapshot], [older], False]
    assert server.call("GET", f"/v1/snapshots/{older.snapshot_id}")["idle_timeout"] == 0

    sandbox.commands.run("echo >ticks; while sleep 0.002; do echo >>ticks; done &>/dev/null &")
    forks = sandbox.fork(count=3)
    assert len({fork.files.read("ticks") for fork in forks}) == 1
    for copy in Sandbox.create("team/base:1"), *forks:
        first, second = copy.commands.run("cat f"), copy.commands.run("echo $E2B_SANDBOX_ID")
        assert (first.stdout, second.stdout, second.stderr) == ("copied", f"{copy.sandbox_id}\n", "")
        assert "only the files" in first.stderr
        assert copy.files.get_info("f").metadata == {"k": "v"}
    assert forks[0].commands.run("echo $V").stdout == "v\n"
    assert [Sandbox.delete_snapshot(each.snapshot_id) for each in (older, snapshot, older)] == [1, 1, 0]
    with pytest.raises(e2b.SandboxException, match="team/base:1"):
        Sandbox.create("team/base:1")


def test_a_volume_is_mounted_by_name(server):
    server.call("POST", "/v1/volumes", {"name": "e2b-data"})
    with Sandbox.create(volume_mounts={"/data": "e2b-data"}) as sandbox:
        sandbox.files.write("/data/f", "shared")
    with Sandbox.create(volume_mounts={"/mnt/d": "e2b-data"}) as sandbox:
        assert sandbox.files.read("/mnt/d/f") == "shared"
        assert sandbox.get_info().volume_mounts == [{"name": "e2b-data", "path": "/mnt/d"}]
    server.call("DELETE", "/v1/volumes/e2b-data")


def test_metrics_are_measured():
    sandbox = Sandbox.create()
    sandbox.run_code("held = b'1' * 50_000_000; open('f', 'wb').write(held[:5_000_000])")
    [now] = sandbox.get_metrics()
    assert 50e6 < now.mem_used < now.mem_total == 1 << 30
    assert 5e6 <= now.disk_used < now.disk_total
    assert sandbox.get_metrics(end=now.timestamp - timedelta(hours=1)) == []


@pytest.mark.parametrize("public", [True, False])
def test_get_host_leads_to_the_port(server, public):
    sandbox = Sandbox.create(network={} if public else {"allow_public_traffic": False})
    sandbox.files.write("page", "served")
    sandbox.commands.run("python3 -m http.server 8000", background=True)
    host, token = sandbox.get_host(8000), {"e2b-traffic-access-token": sandbox.traffic_access_token}
    wait_until(lambda: fetch_host(server, host, "/page", token).body == b"served", "the page is served")
    assert fetch_host(server, host, "/page").status == (200 if public else 401)
    gateway = fetch_host(server, sandbox.get_host(47100), "/", token)
    assert (gateway.status, b"closed to visitors" in gateway.body) == (403, True)


def test_what_an_operator_sees_does_not_open_a_port(start_server):
    server = start_server("--log-level", "debug")
    with pointed_at(server):
        sandbox, other = Sandbox.create(), Sandbox.create()
        sandbox.files.write("page", "served")
        sandbox.commands.run("python3 -m http.server 8000", background=True)
        host = sandbox.get_host(8000)
        wait_until(lambda: fetch_host(server, host, "/page").body == b"served", "the page is served")
        assert Sandbox.connect(sandbox.sandbox_id).get_host(8000) == host
    name, token, domain = host.split(".")
    assert name == f"8000-{sandbox.sandbox_id}"

    own = f"/v1/sandboxes/{sandbox.sandbox_id}"
    shown = ["/metrics", "/v1/sandboxes", "/v1/runs", own, f"{own}/processes", f"{own}/previews/8000"]
    replies = [server.request("GET", path) for path in shown]
    assert {reply.status for reply in replies} == {200}
    seen = server.log_path.read_text() + "".join(reply.body.decode() for reply in replies)
    assert sandbox.sandbox_id in seen and token not in seen

    stranger, wrong = server.client(None), other.get_host(8000).split(".")[1]
    for guess in (f"{name}.{domain}", f"{name}.{wrong}.{domain}", f"{name}z{wrong}.{domain}"):
        assert fetch_host(server, guess, "/page").status == 401
    assert stranger.request("GET", f"/preview/{name}/-/page").status == 401
    assert stranger.request("GET", f"/preview/{name}z{token}/-/page").body == b"served"
    # The name from get_host is given to visitors, so its token must open only ports.
    headers = {
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "E2B-Traffic-Access-Token": token,
        "X-Access-Token": token,
    }
    assert stranger.request("GET", "/contexts", None, headers).status == 401
    server.call("PATCH", own, {"public": False})
    assert fetch_host(server, host, "/page").status == 401


def test_over_tls_curl_wakes_a_sandbox_at_its_host(start_server, sandlot):
    key, certificate = sandlot.home / "key.pem", sandlot.home / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext basicConstraints=CA:FALSE -addext"
    names = "subjectAltName=IP:127.0.0.1,DNS:*.box.localhost"
    sandlot.outside("openssl", *request.split(), names, "-keyout", key, "-out", certificate, check=True)
    flags = "--tls-cert", certificate, "--tls-key", key, "--preview-domain", "box.localhost"
    server = start_server(*flags, tls=ssl.create_default_context(cafile=certificate))
    environment = environment_for(server) | {"SSL_CERT_FILE": str(certificate)}

    def output(*command):
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # The SDK reads the certificates that it trusts once, so it needs a process of its own.
    host = output(sys.executable, "-c", SERVE_AND_PAUSE).strip()
    [sandbox] = server.ids()
    assert server.get(sandbox)["state"] == "paused"
    assert output("curl", "-fsS", "--cacert", certificate, f"https://{host}/page") == "served"
    assert server.get(sandbox)["state"] == "running"

    sdk_id = host.split(".")[0].removeprefix("8000-")
    assert server.get(sdk_id)["id"] == sandbox and sdk_id not in server.log_path.read_text()
    assert fetch_host(server, host.replace(sdk_id, sandbox), "/page").status == 401


def test_no_route_opens_to_a_stranger_or_after_its_key_is_revoked(server):
    made = server.call("POST", "/v1/keys")
    sandbox = Sandbox.create(api_key=made["key"], lifecycle={"on_timeout": "pause", "auto_resume": True})
    sandbox.files.write("f", "private")
    snapshot = sandbox.create_snapshot().snapshot_id
    anonymous, own = server.client(None), f"/sandboxes/{sandbox.sandbox_id}"
    calls = [("POST", f"{own}/{verb}") for verb in ("timeout", "connect", "pause", "snapshots", "fork")]
    calls += [("POST", f"/v2{own}/connect"), ("PUT", f"{own}/network"), ("GET", f"{own}/metrics")]
    for call in *calls, ("GET", own), ("DELETE", own), ("DELETE", f"/templates/{snapshot}"):
        assert (anonymous.request(*call, {}).status, server.request(*call, {}).status) == (401, 404), call
    for path in "/sandboxes", "/v2/sandboxes", "/snapshots":
        assert anonymous.request("GET", path).status == 401
        assert sandbox.sandbox_id not in (listing := server.request("GET", path).body.decode())
        assert snapshot not in listing
    assert anonymous.request("POST", "/v2/sandboxes", {}).status == 401
    with pytest.raises(e2b.SandboxException, match="neither a snapshot nor an image"):
        Sandbox.create(snapshot)

    signed = "/files?" + urllib.parse.urlsplit(sandbox.download_url("f")).query
    sandbox.pause()
    assert anonymous.request("GET", signed).body == b"private"
    sandbox.pause()
    server.call("DELETE", f"/v1/keys/{made['id']}")
    assert anonymous.request("GET", signed).status == 502
    with pytest.raises(e2b.TimeoutException):
        sandbox.commands.run("true")
    server.call("DELETE", f"/v1/keys/{made['id']}", purge="true")


def test_network_rules_become_the_sandboxs_policy(start_server):
    server = start_server("--max-network", "allow")

    def policy():
        made = server.get(sandbox.sandbox_id)
        return made["network"], made["allow"], made["package_indexes"]

    with pointed_at(server):
        sandbox = Sandbox.create(network={"deny_out": [ALL_TRAFFIC], "allow_out": ["*.example.invalid"]})
        assert policy() == ("packages", ["*.example.invalid"], False)
        assert sandbox.get_info().network["allow_out"] == ["*.example.invalid"]
        assert "only its allowed hosts" in sandbox.commands.run("curl -s 127.0.0.1:47100/_pip/x/").stdout
        sandbox.update_network({"allow_internet_access": False})
        assert policy() == ("none", [], False)
        sandbox.update_network({})
        assert policy() == ("packages", [], True)
        with pytest.raises(e2b.SandboxException, match="--max-network"):
            sandbox.update_network({"allow_out": [ALL_TRAFFIC]})


def test_what_cannot_be_kept_is_refused(server):
    for options, cause in [
        ({"network": {"deny_out": ["192.0.2.0/24"]}}, "cannot deny only 192.0.2.0/24"),
        ({"network": {"mask_request_host": "x"}}, "maskRequestHost"),
        ({"template": "base", "mcp": {"x": {}}}, "mcp"),
    ]:
        with pytest.raises(e2b.SandboxException, match=cause):
            Sandbox.create(**options)
    assert "newRestriction" in server.request("POST", "/v2/sandboxes", {"newRestriction": 1}).json["message"]
    assert server.ids() == []


def test_the_npm_sdks(server):
    program = ROOT / "tests/support/e2b_client.mjs"
    done = subprocess.run(
        [NODE, program], env=environment_for(server), capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stdout) == (0, "all passed\n"), done.stderr
