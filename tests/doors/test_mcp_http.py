"""/mcp on the server: keys, sessions, and the official conformance scenarios."""

import http.server
import json
import re
import select
import subprocess
import threading

import pytest

from support.host_processes import Sleeper
from support.mcp_clients import (
    LEGACY,
    MODERN,
    NODE,
    blocks_of,
    initialize_request,
    over_http,
    request,
    tool_call,
)
from support.program import ROOT, TIMEOUT_SECONDS, wait_until
from support.server import Client

CONFORMANCE = ROOT / "node_modules/.bin/conformance"
IN_BOTH = ["tools-list", "resources-list", "dns-rebinding-protection", "server-sse-multiple-streams"]
SCENARIOS = {
    LEGACY: [*IN_BOTH, "server-initialize", "ping", "server-session-lifecycle"],
    MODERN: [
        *IN_BOTH,
        "http-header-validation",
        "sep-2164-resource-not-found",
        "caching",
        "server-stateless",
    ],
}
# These checks need prompts, or tools that only the suite's own example server has.
NOT_APPLICABLE = {
    "caching": ["sep-2549-prompts-list-caching-hints"],
    "server-stateless": [
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
        "sep-2575-http-server-no-independent-requests-on-stream",
        "sep-2575-server-no-log-without-loglevel",
    ],
}


@pytest.fixture(scope="module")
def url_without_key(shared_server):
    """The suite cannot send a key, so this adds one, and passes all else on as it is."""

    class Relay(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = shared_server.request(self.command, self.path, body, dict(self.headers))
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                if name not in ("Transfer-Encoding", "Connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = do_DELETE = relay

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_port}/mcp"
        relay.shutdown()


@pytest.mark.parametrize(("era", "scenario"), [(era, name) for era in SCENARIOS for name in SCENARIOS[era]])
def test_conformance(url_without_key, tmp_path, era, scenario):
    excused = tmp_path / "excused.yaml"
    excused.write_text(f"server: {[f'{scenario}:{check}' for check in NOT_APPLICABLE.get(scenario, [])]}")
    options = ["--url", url_without_key, "--scenario", scenario, "--spec-version", era]
    done = subprocess.run(
        [NODE, CONFORMANCE, "server", *options, "--expected-failures", excused],
        cwd=tmp_path,
        env={},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert done.returncode == 0 and "SUCCESS" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("key", [None, "wrong"])
def test_a_key_is_needed(server, key):
    assert Client(server, key).request("POST", "/mcp", tool_call("run_code", code="1")).status == 401
    assert server.ids() == []


def test_the_default_sandbox_follows_the_key(start_server):
    server = start_server()
    other_key = server.call("POST", "/v1/keys", {})["key"]
    with over_http(server) as agent:
        agent.ok("write_file", path="f", content="first")
    with over_http(server, key=other_key) as stranger, over_http(server, LEGACY) as agent:
        assert "empty" in stranger.ok("list_dir")
        assert "no sandbox" in stranger.fails("read_file", path="f", sandbox=server.ids()[0])
        assert agent.ok("read_file", path="f") == "first"
    server.restart()
    with over_http(server) as agent:
        assert agent.ok("read_file", path="f").startswith("Notice: Sandlot restarted")
        assert agent.ok("read_file", path="f") == "first"


def test_a_stopped_default_sandbox_is_started_again(server):
    with over_http(server) as agent:
        agent.ok("write_file", path="f", content="kept")
        [sandbox] = server.ids(name="default")
        server.call("PATCH", f"/v1/sandboxes/{sandbox}", {"idle_timeout": 0.3})
        wait_until(lambda: server.get(sandbox)["state"] == "stopped", "it is stopped for being idle")
        text = agent.ok("run_shell", command="cat f")
        assert text.startswith("kept\n") and "Notice: The sandbox was stopped" in text


def test_another_sandbox_can_be_named(server):
    sandbox = server.create(name="other")
    with over_http(server) as agent:
        result = agent.call("run_shell", command="echo there >f", sandbox="other")
        assert agent.read(blocks_of(result, "resource_link")[0].uri).text == "there\n"
        assert agent.ok("read_file", path="f", sandbox=sandbox) == "there\n"
    assert server.ids() == [sandbox]


def open_session(client):
    session = client.request("POST", "/mcp", initialize_request()).headers["Mcp-Session-Id"]
    return {"Mcp-Session-Id": session, "MCP-Protocol-Version": LEGACY}


def test_a_legacy_call_is_cancelled_only_by_its_own_session(server):
    mine, theirs, sleeper = open_session(server), open_session(server), Sleeper()
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    connection = server.send("POST", "/mcp", tool_call("run_shell", command=sleeper.command), mine)
    sleeper.wait_started()
    connection.close()
    assert server.request("POST", "/mcp", cancel, theirs).status == 202
    server.call("POST", "/mcp", tool_call("run_shell", command="sleep 0.2"), theirs)
    assert sleeper.pids()
    server.request("POST", "/mcp", cancel, mine)
    sleeper.wait_gone()


def test_a_rollback_spares_the_work_of_another_live_session(server):
    with over_http(server, LEGACY) as mine:
        with over_http(server, LEGACY) as theirs:
            theirs.ok("write_file", path="before", content="theirs")
            mine.ok("checkpoint")
            mine.ok("write_file", path="mistake", content="mine")
            theirs.ok("list_dir")
            theirs.ok("run_shell", command="touch f", sandbox=server.create())
            mine.ok("rollback")

            theirs.ok("write_file", path="after", content="theirs")
            assert "another client" in mine.fails("rollback")
            with over_http(server) as sessionless:
                assert "another client" in sessionless.fails("rollback")
            assert mine.sh("ls") == "after\nbefore\n"
        mine.ok("rollback")
        assert mine.sh("ls") == "before\n"


def test_a_rollback_spares_a_call_that_another_session_has_under_way(server):
    sleeper = Sleeper()
    with over_http(server, LEGACY) as mine, over_http(server, LEGACY) as theirs:
        running = theirs.start("run_shell", command=sleeper.command)
        sleeper.wait_started()
        mine.ok("checkpoint")
        assert "another client" in mine.fails("rollback")
        assert sleeper.pids()
        running.cancel()


def job_id_in(text):
    return re.search(r"Job ID: (\w+)", text)[1]


def test_a_rollback_spares_a_job_of_another_session(server):
    sleeper = Sleeper()
    with over_http(server, LEGACY) as mine, over_http(server, LEGACY) as theirs:
        job = job_id_in(theirs.ok("run_shell", command=sleeper.command, background=True))
        short_job = job_id_in(theirs.ok("run_shell", command="true", background=True))
        theirs.ok("job_logs", job_id=short_job, wait=TIMEOUT_SECONDS)
        sleeper.wait_started()
        mine.ok("checkpoint")
        assert f"another client's job {job} is running" in mine.fails("rollback")
        assert sleeper.pids()

        mine.ok("job_interrupt", job_id=job)
        mine.ok("run_shell", command=sleeper.command, background=True)
        mine.ok("rollback")
        sleeper.wait_gone()


def test_a_rollback_spares_a_service_until_its_session_ends(server):
    with over_http(server, LEGACY) as mine:
        with over_http(server, LEGACY) as theirs:
            job = job_id_in(theirs.ok("serve", command="python3 -m http.server $PORT"))
            mine.ok("checkpoint")
            assert f"another client's server on port 47200 (job {job})" in mine.fails("rollback")

            # Their own rollback starts the service again, and it is still theirs.
            theirs.ok("rollback")
            assert "another client's server on port 47200" in mine.fails("rollback")
        mine.ok("rollback")


def test_a_checkpoint_does_not_pass_over_a_writable_volume(server):
    server.call("POST", "/v1/volumes", {"name": "data"})
    writer = server.create(volumes=[{"volume": "data", "path": "/data"}])
    reader = server.create(volumes=[{"volume": "data", "path": "/data", "read_only": True}])
    with over_http(server) as agent:
        assert "/data is a volume" in agent.fails("checkpoint", sandbox=writer)
        assert "no checkpoint" in agent.fails("rollback", sandbox=writer)
        assert "was NOT saved" in agent.ok("checkpoint", sandbox=writer, own_files_only=True)
        agent.sh("touch own /data/shared", sandbox=writer)
        assert "/data is a volume, and was NOT rolled back" in agent.ok("rollback", sandbox=writer)
        assert agent.sh("ls -A; ls /data", sandbox=writer) == "shared\n"
        assert "volume" not in agent.ok("checkpoint", sandbox=reader)


def test_a_call_too_many_fails_alone(server):
    session, sleeper = open_session(server), Sleeper()
    started = server.call("POST", "/mcp", tool_call("run_shell", command=sleeper.command, background=True))
    job = started["result"]["content"][0]["text"].rpartition("Job ID: ")[2]
    waits = [
        server.send("POST", "/mcp", tool_call("job_logs", number, job_id=job, wait=TIMEOUT_SECONDS), session)
        for number in range(129)
    ]
    [answered] = select.select([wait.sock for wait in waits], [], [], 10)[0]
    number = [wait.sock for wait in waits].index(answered)
    response = waits[number].getresponse()
    reply = json.load(response)
    assert (response.status, reply["id"]) == (200, number)
    assert "128 calls" in reply["error"]["message"]
    assert server.request("DELETE", "/mcp", headers=session).status == 200
    for wait in waits:
        wait.close()


def test_a_malformed_request_gets_a_protocol_error(server):
    for body, headers, status, code in [
        (b"{not json", {}, 400, -32700),
        (b"", {}, 400, -32700),
        ({"id": 1}, {}, 400, -32600),
        (request("ping"), {"MCP-Protocol-Version": "1999-01-01"}, 400, -32022),
        (request("ping"), {"Mcp-Session-Id": "absent"}, 404, -32600),
    ]:
        reply = server.request("POST", "/mcp", body, headers)
        assert (reply.status, reply.json["error"]["code"]) == (status, code)
    assert server.request("POST", "/mcp", tool_call("run_code", 7, code="\ud83d")).json["id"] == 7
    assert server.request("GET", "/mcp").status == 405
    assert server.call("POST", "/mcp", request("ping"))["result"] == {}


def test_a_session_is_not_ended_in_an_unknown_revision(server):
    session = open_session(server)
    refused = server.request("DELETE", "/mcp", headers=session | {"MCP-Protocol-Version": "1999-01-01"})
    assert (refused.status, refused.json["error"]["code"]) == (400, -32022)
    assert server.call("POST", "/mcp", request("ping"), session)["result"] == {}


def test_the_server_takes_the_tools_setting(start_server):
    with over_http(start_server("--tools", "run_code")) as agent:
        assert list(agent.tools()) == ["run_code"]


def test_a_stopping_server_does_not_wait_for_a_sessions_call(start_server):
    server, sleeper = start_server("--shutdown-grace", "0"), Sleeper()
    connection = server.send(
        "POST", "/mcp", tool_call("run_shell", command=sleeper.command), open_session(server)
    )
    sleeper.wait_started()
    server.process.terminate()
    assert server.process.wait(15) == 0
    connection.close()
