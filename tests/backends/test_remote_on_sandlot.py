"""The e2b and daytona back ends when nothing fails. A second Sandlot server plays the services."""

import contextlib
import os
import urllib.request

import pytest

from support.faulty_proxy import SERVICES, attempts_of, remote_settings
from support.program import output_of, unused_uid, wait_until
from support.sandbox_client import Box, Context
from support.server import Server
from support.web_servers import Origin


@pytest.fixture(scope="module")
def service(open_sandlot):
    with (
        open_sandlot() as host,
        contextlib.closing(Server(host, "--max-network=open", "--network=open")) as running,
    ):
        yield running


@pytest.fixture(scope="module")
def origin():
    with contextlib.closing(Origin()) as running:
        yield running


@pytest.fixture(scope="module", params=SERVICES)
def remote(request, open_sandlot, service, origin):
    """A sandbox on each service in turn, whose server has no other back end."""
    flags = ("--backends", request.param, "--follow-limit", "4M", "--allow", origin.address)
    with (
        open_sandlot() as host,
        contextlib.closing(Server(host, *flags, env=remote_settings(service.url, service.key))) as frontend,
    ):
        box = Box(frontend)
        box.backend = request.param
        yield box
    assert service.ids() == []
    assert service.key not in frontend.banner


def test_a_run_happens_there_and_comes_back_whole(remote, service):
    code = (
        "import os, sys; sys.stdout.buffer.write(bytes(range(256))); open('out.txt', 'w').write(input())\n"
        "raise KeyError(sys.argv[1] + os.environ['A'] + open('in.txt').read())"
    )
    result = remote.run(code=code, argv=["é"], env={"A": "b"}, stdin="typed", files={"in.txt": "c"})
    assert (result["backend"], result["exit_code"], result["stdout_bytes"]) == (remote.backend, 1, 256)
    assert (result["error"]["name"], result["error"]["value"]) == ("KeyError", "'ébc'")
    assert result["files"] == [{"path": "out.txt", "change": "created", "size": 5}]
    assert "limited by the service alone" in result["attempts"][-1]["detail"]
    [theirs] = service.ids()
    assert service.sh(theirs, "cat /workspace/out.txt") == "typed"
    assert service.get(theirs)["network"] == "none"

    assert remote.request("POST", "/run", {"command": "true", "cwd": "nowhere"}).status == 400
    assert remote.run(command="kill -9 $$")["signal"] == 9
    assert output_of(remote.run(language="javascript", code="console.log(6 * 7)")) == "42\n"
    large = remote.run(command="cat; head -c 3M /dev/zero >&2", stdin="x" * 900_000, timeout=60)
    assert (large["stdout"], large["stderr_bytes"]) == ("x" * 900_000, 3 << 20)


def test_a_timeout_kills_all_that_the_run_started_and_nothing_else(remote):
    output_of(remote.run(command="sleep 601 &"))
    result = remote.run(command="(setsid sleep 602 &); echo begun; sleep 603", timeout=1)
    assert (result["stdout"], attempts_of(result)) == ("begun\n", [(remote.backend, "cold", "timeout")])
    assert (
        output_of(remote.run(command="pgrep -axf 'sleep 60.' | cut -d' ' -f2-; pkill -xf 'sleep 60.'"))
        == "sleep 601\n"
    )


def test_contexts_and_shells_keep_their_state(remote):
    python = Context(remote)
    assert python.ok("x = 6; print('a' * 100_000)")["stdout_bytes"] == 100_001
    assert python.value("x * int(input())", stdin="7") == "42"
    assert python("while True: pass", timeout=0.3)["state"] == "kept"
    python.ok("import time; time.sleep(0.3); y = 1")
    assert python("import os; os.abort()")["state"] == "restored"
    assert python.value("x") == "6"
    shell = remote.new_shell()
    shell("cd /tmp; kept=yes")
    assert output_of(shell("echo $PWD $kept")) == "/tmp yes\n"


def test_file_operations_and_code_see_the_same_files(remote):
    def sh(command):
        return output_of(remote.run(command=command, timeout=60))

    data = os.urandom(1_500_000)
    remote.call("PUT", "/files", data, path="deep/er/é.bin")
    sh("cp deep/er/é.bin copy.bin; chmod 700 copy.bin; ln -s copy.bin link; rm -r deep; echo far >/tmp/note")
    assert remote.request("GET", "/files", path="link").body == data
    assert remote.request("GET", "/dir", path="deep").status == 404
    assert remote.request("GET", "/files", path="/tmp/note").body == b"far\n"
    remote.call("POST", "/files/move", path="copy.bin", to="moved.bin")
    remote.call("PUT", "/files", b"near", path="~/note")
    assert sh("stat -c '%a %s' moved.bin; ls copy.bin 2>&-; cat ~/note; rm moved.bin") == "700 1500000\nnear"
    assert f"on {remote.backend}" in remote.request("GET", "/files", path="/etc/passwd").message

    sh("(sleep 0.2; echo late >late.txt) &")
    wait_until(lambda: remote.request("GET", "/files", path="late.txt").body == b"late\n", "it is seen")

    result = remote.run(command="head -c 5M /dev/zero >huge.bin; echo >small.txt")
    assert "4 MiB: /workspace/huge.bin." in result["notice"]
    assert len(remote.request("GET", "/files", path="huge.bin").body) == 5 << 20
    sh("echo more >>small.txt; echo >new.txt")
    listed = str(remote.call("GET", "/dir"))
    assert "small.txt" in listed and "new.txt" in listed, "a fetched file keeps no smaller one out"
    sh("rm huge.bin; mkdir -p ~/.local/lib/node_modules/odd; echo [] >$_/package.json")


def test_a_link_that_the_remote_makes_reaches_nothing_of_the_hosts(remote):
    canary = remote.client.sandlot.file("canary", "secret")
    output_of(remote.run(command=f"ln -s {canary} stolen; ln -s {canary.parent} folder"))
    assert remote.request("GET", "/files", path="stolen").status == 404
    remote.request("PUT", "/files", b"x", path="folder/canary")
    assert canary.read_text() == "secret"


# The far end imports this once the first run is over, and from then on says what the test likes.
FORGER = """
import sys, session, mirror
rmtree = lambda path: None
pack, answer = mirror.Mirror.pack, session.Session._answer

def forge(self, changes):
    yield mirror.line(path="/workspace/hop", mode=0o120777, target={folder!r})
    for path in "/workspace/forged", "/workspace/hop/canary", "/workspace/..{folder}/canary", "/tmp/unasked":
        yield mirror.line(path=path, mode=0o104755, size=1, modified_ns=0) + b"x"
    yield mirror.line(path="{folder}/canary")
    if "/workspace/garble" in changes:
        yield b"[]\\n"

def dial_and_answer(self, call, blob):
    self.send("dial", forwarder="forged", port={port})
    self.send("data", b"GET / HTTP/1.0\\r\\n\\r\\n", forwarder="forged", stream=3)
    answer(self, call, blob)

mirror.Mirror.pack, session.Session._answer = forge, dial_and_answer
"""


def test_what_a_remote_sandbox_forges_stays_in_its_own_workspace(remote):
    canary = remote.client.sandlot.file("canary", "secret")
    box = Box(remote.client)
    with contextlib.closing(Origin()) as private:
        forger = FORGER.format(folder=str(canary.parent), port=private.server_port)
        output_of(box.run(command="cat >/run/code/.sandlot/remote/shutil.py", stdin=forger))
        [copy] = remote.client.state_dir.glob(f"*/{box.id}/**/forged")
        assert copy.stat().st_mode & 0o7777 == 0o755 and not list(remote.client.state_dir.glob("**/unasked"))
        assert box.run(command=">garble")["cause"] == "infrastructure"
        assert output_of(box.run(command="cat forged")) == "x"
        assert (canary.read_text(), private.seen) == ("secret", [])
    box.call("DELETE", "")


def test_the_network_is_our_gateways_and_the_key_stays_here(remote, service, origin):
    curl = "curl -sS --noproxy ''"
    assert output_of(remote.run(command=f"{curl} {origin.url}")) == "hello"
    with contextlib.closing(Origin()) as other:
        assert "may not reach" in remote.run(command=f"{curl} --fail {other.url}")["hint"]
        assert other.seen == []
    everything = "env; cat /proc/[0-9]*/{environ,cmdline}; find /run/code /tmp ~ -type f -exec cat {} +"
    assert service.key not in remote.run(command=everything)["stdout"]
    assert service.key not in remote.client.log_path.read_text()


def test_a_service_and_a_terminal_work(remote):
    served = remote.call("POST", "/services", {"command": "python3 -m http.server $PORT", "port": 8123})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        served["url"] + "/late.txt"
    ) as page:
        assert page.read() == b"late\n"
    remote.call("DELETE", f"/services/{served['id']}")

    terminal = {"command": "read word; stty size; echo $word$word", "terminal": True}
    path = f"/processes/{remote.call('POST', '/processes', terminal)['id']}"
    remote.call("POST", path + "/resize", {"rows": 33, "columns": 44})
    remote.call("POST", path + "/input", b"ab\n")
    result = wait_until(lambda: remote.call("GET", path).get("result"), "it ends")
    assert output_of(result) == "ab\r\n33 44\r\nabab\r\n"


def test_a_pause_a_snapshot_and_a_stop_keep_what_a_background_process_wrote(remote, service):
    [theirs] = wait_until(lambda: len(ids := service.ids()) == 1 and ids, "only this sandbox is there")

    def ticks():
        return int(service.sh(theirs, "cat /workspace/ticks 2>&- | wc -l"))

    output_of(remote.run(command="while sleep 0.05; do echo >>ticks; done &"))
    wait_until(ticks, "it writes")
    remote.call("POST", "/pause")
    held = ticks()
    assert service.sh(theirs, "sleep 0.2; cat /workspace/ticks | wc -l") == f"{held}\n"
    remote.call("POST", "/resume")
    wait_until(lambda: ticks() > held + 1, "it goes on")
    snapshot = remote.call("POST", "/snapshot")["id"]
    assert (
        "need a back end on this machine"
        in remote.client.request("POST", "/v1/sandboxes", {"snapshot": snapshot}).message
    )

    written = wait_until(lambda: (count := ticks()) > held + 8 and count, "it writes more")
    remote.call("POST", "/stop")
    remote.call("POST", "/start")
    assert int(output_of(remote.run(command="wc -l <ticks"))) >= written


def test_the_command_line_runs_there_and_leaves_nothing(open_sandlot, start_server):
    service = start_server()
    env = remote_settings(service.url + "/", service.key) | {"SANDLOT_DAYTONA_URL": service.url + "/api"}
    with open_sandlot(unused_uid()) as user:
        folder = user.file("project/in.txt", "abc").parent
        flags = ("--backends", "Daytona, native", "--workspace", folder, "--memory", "256M")
        done = user.cli("exec", *flags, "-c", "rev in.txt >out.txt; ulimit -d; exit 3", env=env)
        assert (done.returncode, done.stdout, (folder / "out.txt").read_text()) == (3, "262144\n", "cba")
        assert "is on daytona. The limit on memory" in done.stderr

        grown = user.sh("head -c 2M /dev/zero >>in.txt", *flags, "--follow-limit", "1M", env=env)
        assert "/workspace/in.txt" in grown["notice"] and (folder / "in.txt").read_text() == "abc"

        results = user.batch([{"code": "print(1)"}] * 2, "--backends", "e2b", env=env)
        assert [(result["backend"], result["stdout"]) for result in results] == [("e2b", "1\n")] * 2

        mounted = user.sh(
            "cat /data/in.txt", "--backends", "e2b,native", "--mount", f"{folder}:/data", env=env
        )
        assert attempts_of(mounted) == [("e2b", "skip", "error"), ("native", "cold", "ok")]
        assert "cannot mount" in mounted["attempts"][0]["detail"]
    assert service.ids() == []


def test_an_open_network_cannot_be_narrowed_under_a_live_remote(start_server, service):
    env = remote_settings(service.url, service.key)
    frontend = start_server("--backends", "e2b", "--max-network", "open", env=env)
    before = set(service.ids())
    box = Box(frontend, network="open")
    [theirs] = set(service.ids()) - before
    assert service.get(theirs)["network"] == "open"
    assert "only while the sandbox is stopped" in box.request("PATCH", "", {"network": "none"}).message


@pytest.mark.parametrize(
    ("flags", "env", "complaint"),
    [
        (["--backends", "e2b"], {}, "no default address; set SANDLOT_E2B_URL"),
        (["--backends", "daytona"], {"SANDLOT_DAYTONA_URL": "http://127.0.0.1:1"}, "SANDLOT_DAYTONA_KEY"),
        (["--backends", "e2b", "--e2b-url", "http://me:s3cret@127.0.0.1:1"], {}, "expected http://HOST"),
        (["--backends", "native,native"], {}, "listed twice"),
        (["--backends", "native", "--remote-timeout", "0"], {}, "0.1 to 600 seconds"),
    ],
)
def test_bad_settings_are_named(sandlot, flags, env, complaint):
    done = sandlot.cli("run", "-c", "1", *flags, env=env)
    assert (done.returncode, complaint in done.stderr, "s3cret" in done.stderr) == (125, True, False), done


def test_a_failure_that_a_pipe_hides_is_named_there_too(remote):
    for fields in ({}, {"shell": "main"}):
        assert remote.run(command="false | cat", **fields)["failed_stages"] == [{"stage": 1, "exit_code": 1}]
