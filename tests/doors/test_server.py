"""`sandlot server` itself: its start and end, keys, limits, TLS and log."""

import contextlib
import json
import re
import shutil
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.faulty_proxy import FaultyProxy, health, remote_settings
from support.host_processes import Sleeper, family_of, living, status_of
from support.program import wait_until
from support.server import Server


def test_it_starts_with_no_set_up_and_the_printed_lines_work(sandlot):
    del sandlot.env["SANDLOT_STATE_DIR"]
    with contextlib.closing(Server(sandlot)) as server:
        state_dir = sandlot.home / ".local/state/sandlot"
        assert re.fullmatch("e2b_[0-9a-f]{40}", server.key)
        assert {(state_dir / name).stat().st_mode & 0o777 for name in ["api-key", "sandlot.db"]} == {0o600}
        lines = server.banner.partition("\n")[2]
        assert json.loads(sandlot.outside("sh", "-c", lines).stdout)["stdout"] == "42\n"
        first_key = server.key
        server.restart()
        assert server.key == first_key


def test_sandlot_lists_the_server_and_says_when_its_other_half_is_missing(sandlot):
    assert re.search(r"^  server ", sandlot.cli("--help").stdout, re.MULTILINE)
    assert "--max-sandboxes" in sandlot.cli("help", "server").stdout
    done = sandlot.outside(shutil.copy(sandlot.program, sandlot.home), "server")
    assert (done.returncode, "sandlot-http" in done.stderr) == (125, True)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--max-sandboxes", "0"], "--max-sandboxes"),
        (["--log-level", "loud"], "--log-level"),
        (["--listen", "nowhere"], "nowhere"),
        (["--tls-cert", "absent.pem", "--tls-key", "absent.pem"], "absent.pem"),
        (["now"], "now"),
    ],
)
def test_a_bad_setting_is_named(sandlot, flags, named):
    done = sandlot.cli("server", "--listen", "127.0.0.1:0", *flags)
    assert (done.returncode, named in done.stderr) == (125, True)


def test_a_state_directory_has_one_server(server):
    sandbox = server.create()
    done = server.sandlot.cli("server", "--listen", "127.0.0.1:0")
    assert (done.returncode, "another Sandlot is using" in done.stderr) == (125, True)
    assert server.sh(sandbox, "echo ok") == "ok\n"


def test_settings_give_sandboxes_their_defaults(start_server):
    server = start_server("--memory", "200M", env={"SANDLOT_PROCESSES": "77"})
    sandbox = server.get(server.create(cpus=1))
    assert (sandbox["memory_mb"], sandbox["processes"], sandbox["cpus"]) == (200, 77, 1)


def test_only_health_needs_no_key(server):
    assert server.client(None).call("GET", "/healthz")["status"] == "ok"
    for key in [None, "wrong", server.key[:-1], server.key + "0"]:
        for method, path in [("POST", "/v1/run"), ("GET", "/v1/sandboxes/x"), ("GET", "/metrics")]:
            reply = server.client(key).request(method, path)
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_a_key_never_sees_anothers_sandboxes(server):
    other = server.new_tenant()
    order = ("POST", "/v1/sandboxes", {"name": "same"}, {"Idempotency-Key": "same"})
    mine, theirs = server.call(*order)["id"], other.call(*order)["id"]
    assert (server.ids(), other.ids()) == ([mine], [theirs])
    for method, suffix in [("GET", ""), ("PATCH", ""), ("DELETE", ""), ("POST", "/run"), ("POST", "/stop")]:
        assert other.request(method, f"/v1/sandboxes/{mine}{suffix}").status == 404
        assert server.request(method, f"/v1/sandboxes/{theirs}{suffix}").status == 404
    for method, path in [("GET", "/v1/keys"), ("POST", "/v1/keys"), ("DELETE", "/v1/keys/any")]:
        assert other.request(method, path).status == 403
    other.delete_all()


def test_keys_last_until_they_are_revoked(start_server):
    server = start_server()
    key = server.call("POST", "/v1/keys", {"name": "ci"})
    tenant = server.client(key.pop("key"))
    server.restart(signal.SIGKILL)
    assert server.call("GET", "/v1/keys")["items"] == [key]
    sandbox, sleeper = tenant.create(), Sleeper()
    tenant.sh(sandbox, f"{sleeper.command} &")
    sleeper.wait_started()

    server.call("DELETE", f"/v1/keys/{key['id']}")
    assert (tenant.request("GET", "/v1/sandboxes").status, sleeper.pids()) == (401, [])
    server.restart(signal.SIGKILL)
    assert tenant.request("GET", "/v1/sandboxes").status == 401
    assert server.call("GET", "/v1/keys")["items"][0]["revoked_at"]
    assert (server.state_dir / "sandboxes" / sandbox).exists()

    server.call("DELETE", f"/v1/keys/{key['id']}", purge="true")
    assert not (server.state_dir / "sandboxes" / sandbox).exists()
    assert server.request("DELETE", f"/v1/keys/{key['id']}").status == 404


def test_secrets_reach_neither_the_log_nor_the_store_nor_a_sandbox(start_server):
    server = start_server("--log-level", "debug", env={"SANDLOT_API_KEY": "given-secret"})
    tenant = server.new_tenant()
    sandbox = tenant.create(env={"TOKEN": "variable-secret"})
    seen = tenant.run(sandbox, command="cat /proc/*/environ # code-secret")["stdout"]
    assert ("variable-secret" in seen, server.key in seen) == (True, False)
    server.client("wrong-secret").request("GET", "/v1/sandboxes/path-secret?query-secret=1")
    server.stop()

    assert {"request", "sandbox_created", "key_created", "stopping"} <= {
        line["event"] for line in server.log()
    }
    printed = server.banner + server.log_path.read_text()
    assert ("secret" in printed, tenant.key in printed) == (False, False)
    stored = b"".join(path.read_bytes() for path in server.state_dir.iterdir() if path.is_file())
    assert (server.key.encode() in stored, tenant.key.encode() in stored) == (False, False)


def test_a_log_that_nobody_reads_does_not_stop_the_server(sandlot):
    unread = ["bash", "-c", 'exec "$@" 2> >(exec tail --pid $$ -s 0.1 -f /dev/null)', "-"]
    with contextlib.closing(Server(sandlot, prefix=unread)) as server:
        assert {server.request("GET", "/healthz").status for _ in range(800)} == {200}


def test_host_and_origin_are_checked(start_server):
    server = start_server("--allowed-hosts", "a.test, b.test", "--allowed-origins", "https://app.test")
    allowed = [{"Host": "b.test"}, {"Origin": "https://app.test"}, {"Origin": server.url}]
    refused = [{"Host": "c.test"}, {"Origin": "https://other.test"}]
    statuses = [server.request("GET", "/v1/sandboxes", None, headers).status for headers in allowed + refused]
    assert statuses == [200, 200, 200, 403, 403]


def test_tls(sandlot):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    sandlot.outside("openssl", "req", "-x509", *curve, *subject, "-keyout", "key.pem", "-out", "cert.pem")
    trust = ssl.create_default_context(cafile=sandlot.home / "cert.pem")
    flags = ["--tls-cert", "cert.pem", "--tls-key", "key.pem"]
    with contextlib.closing(Server(sandlot, *flags, tls=trust)) as server:
        assert server.url.startswith("https://")
        assert list(server.stream(command="echo safe"))[-1][1]["stdout"] == "safe\n"
        sleeper = Sleeper()
        connection = server.send("POST", "/v1/run", {"command": sleeper.command, "timeout": 0})
        sleeper.wait_started()
        connection.close()
        sleeper.wait_gone()

        sandlot.file("trusted/cert.pem", (sandlot.home / "cert.pem").read_bytes())
        sandlot.outside("openssl", "rehash", "trusted", check=True)
        ask = "ls", "--json", "--url", server.url, "--ca-cert"
        assert sandlot.cli(*ask, "trusted").stdout == "[]\n"
        assert "certificate" in sandlot.cli(*ask, sandlot.folder("empty")).stderr


def test_a_remote_that_does_not_speak_http_is_down(server, start_server):
    with contextlib.closing(FaultyProxy(server.port)) as proxy:
        proxy.fail(lambda method, path: b"SSH-2.0-other\r\n")
        frontend = start_server("--backends", "e2b,native", env=remote_settings(proxy.url, server.key))
        assert [frontend.run(command="true")["backend"] for _ in range(2)] == ["native"] * 2
        assert health(frontend, "e2b")["state"] == "down"


def test_at_the_limit_work_queues_briefly_and_then_gets_429(start_server):
    server = start_server("--max-sandboxes", "1")
    stopped = server.create()
    server.call("POST", f"/v1/sandboxes/{stopped}/stop")
    running = server.create()
    server.restart()
    wants = [("/v1/sandboxes", {}), ("/v1/run", {"command": "true"}), (f"/v1/sandboxes/{stopped}/start", {})]
    with ThreadPoolExecutor(3) as pool:
        for reply in pool.map(lambda want: server.request("POST", *want), wants):
            assert (reply.status, int(reply.headers["Retry-After"]) > 0) == (429, True)
        assert server.sh(running, "echo ok") == "ok\n"
        server.call("DELETE", f"/v1/sandboxes/{running}")
        assert list(pool.map(lambda _: server.sh(None, "sleep 0.1; echo ok"), range(3))) == ["ok\n"] * 3


@pytest.mark.footprint
def test_idle_sandboxes_cost_the_server_no_threads(start_server):
    server = start_server()
    server.sh(server.create(), "true")
    before = status_of(server.process.pid)
    for _ in range(50):
        server.sh(server.create(idle_timeout=600, lifetime=600), "true")
    after = status_of(server.process.pid)
    assert after["Threads"] == before["Threads"]
    assert int(after["RssAnon"][0]) - int(before["RssAnon"][0]) < 50 * 20


def test_shutdown_lets_runs_finish_then_ends_everything(start_server):
    server = start_server("--shutdown-grace", "3")
    sandbox, sleeper = server.create(), Sleeper()
    endless = server.send("POST", f"/v1/sandboxes/{sandbox}/run", {"command": sleeper.command, "timeout": 0})
    sleeper.wait_started()
    brief = server.stream(sandbox, command="sleep 0.5; echo done")
    assert next(brief)[0] == "start"
    family = family_of(server.process.pid)
    assert server.stop() == 0
    assert list(brief)[-1][1]["stdout"] == "done\n"
    wait_until(lambda: not living(family), "every process has ended")
    endless.close()
