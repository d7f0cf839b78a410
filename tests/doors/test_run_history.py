"""GET /v1/runs: the server's record of its latest runs."""


def headlines(client, **query):
    return [run["headline"] for run in client.call("GET", "/v1/runs", **query)["items"]]


def latest(server):
    return server.call("GET", f"/v1/runs/{server.call('GET', '/v1/runs')['items'][0]['id']}")


def test_runs_are_remembered_newest_first_within_bounds_and_for_their_key_alone(start_server):
    server = start_server("--history", "3")
    sandbox = server.create()
    server.run(command="echo forgotten")
    server.run(code="\n  \nprint(1)\nprint(2)")
    server.run(sandbox, code="1 / 0", context="default", env={"TOKEN": "hunter2"})
    run = latest(server)
    assert (run["kind"], run["sandbox"], run["outcome"]) == ("cell", sandbox, "error")
    assert run["result"]["error"]["name"] == "ZeroDivisionError" and "hunter2" not in str(run)

    server.run(sandbox, command="seq 100000 #" + "é" * 50000)
    assert [line[:10] for line in headlines(server)] == ["seq 100000", "1 / 0", "print(1)"]
    assert len(headlines(server, sandbox=sandbox)) == 2 and len(headlines(server, limit=1)) == 1
    run = latest(server)
    assert run["clipped"] and run["code"].endswith("é") and len(run["code"].encode()) <= 32 << 10
    output = run["result"]["stdout"]
    assert run["result"]["truncated"] and len(output) < 40000 and output.endswith("100000\n")

    stranger = server.new_tenant()
    assert headlines(stranger) == []
    assert stranger.request("GET", f"/v1/runs/{run['id']}").status == 404


def test_history_can_be_switched_off(start_server):
    server = start_server("--history", "0")
    server.run(command="true")
    assert headlines(server) == []
