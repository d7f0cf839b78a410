"""A run cut short by the server's shutdown is reported as the server's fault, not the code's."""

import contextlib
import json

from support.cli_client import connect
from support.cluster import Cluster, owner_of
from support.host_processes import Sleeper
from support.program import TIMEOUT_SECONDS, wait_until
from support.scripted_model import ScriptedModel
from support.server import run_path

NO_GRACE = ("--shutdown-grace", "0")
BLAME = "Sandlot was shut down during the run"


def reply_on(connection):
    with contextlib.closing(connection), connection.getresponse() as response:
        return response.status, json.load(response)


def assert_our_fault(result):
    assert (result["outcome"], result["cause"]) == ("unavailable", "infrastructure"), result
    assert BLAME in result["hint"]
    assert result["stdout"] == "begun\n"


def test_each_kind_of_run_gets_its_result(start_server, sandlot):
    server = start_server(*NO_GRACE)
    sandbox, sleeper = server.create(), Sleeper()
    command = f"echo begun; {sleeper.command}"
    cell = f"import os; os.system({command!r})"
    waiting = [
        server.send("POST", run_path(place), fields | {"idempotent": True})
        for place, fields in [
            (None, {"command": command}),
            (sandbox, {"command": command}),
            (sandbox, {"command": command, "shell": "default"}),
            (sandbox, {"code": cell, "context": "default"}),
        ]
    ]
    streams = [server.stream(place, command=command) for place in (None, sandbox)]
    for stream in streams:
        assert next(stream)[0] == "start"
    client = connect(sandlot, server).popen("exec", "--sandbox", sandbox, "--", "sh", "-c", command)
    sleeper.wait_started(len(waiting) + len(streams) + 1)

    assert server.stop() == 0
    for connection in waiting:
        status, result = reply_on(connection)
        assert status == 200
        assert_our_fault(result)
    for stream in streams:
        name, result = list(stream)[-1]
        assert name == "result"
        assert_our_fault(result)
    stdout, stderr = client.communicate(timeout=TIMEOUT_SECONDS)
    assert (client.returncode, stdout) == (125, "begun\n")
    assert BLAME in stderr
    assert not sleeper.pids()


def test_so_does_an_agent_that_waits_for_its_model(start_server):
    with contextlib.closing(ScriptedModel()) as model:
        server = start_server(*NO_GRACE, env={"SANDLOT_MODEL_URL": model.url})
        paths = ["/v1/agent", f"/v1/sandboxes/{server.create()}/agent"]
        waiting = [server.send("POST", path, {"task": "wait"}) for path in paths]
        wait_until(lambda: len(model.asked) == len(paths), "the model is asked")
        assert server.stop() == 0
    for connection in waiting:
        result = reply_on(connection)[1]
        assert (result["outcome"], result["cause"]) == ("unavailable", "infrastructure")
        assert "Sandlot was shut down" in result["hint"]


def test_in_a_cluster_whichever_server_stops(open_sandlot):
    with Cluster(open_sandlot, *NO_GRACE).start(3) as cluster:
        cluster.wait_for_states()
        sandbox, sleeper = cluster[0].create(), Sleeper()
        owner = owner_of(sandbox)
        leaving, staying = (server for number, server in enumerate(cluster.servers) if number != owner)
        body = {"command": f"echo begun; {sleeper.command}"}
        waiting = [entry.send("POST", run_path(sandbox), body) for entry in (leaving, staying)]
        sleeper.wait_started(2)

        assert leaving.stop() == 0
        status, refusal = reply_on(waiting[0])
        assert status == 503
        assert "is shutting down" in refusal["error"]["message"]
        assert cluster[owner].stop() == 0
        assert_our_fault(reply_on(waiting[1])[1])
