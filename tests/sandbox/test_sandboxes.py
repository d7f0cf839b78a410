"""Long-lived sandboxes: making, finding, changing and ending them."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from support.host_processes import Sleeper
from support.program import output_of, wait_until


def path_of(sandbox):
    return f"/v1/sandboxes/{sandbox}"


def is_gone(server, sandbox):
    return server.request("GET", path_of(sandbox)).status == 404


def wait_stopped(server, sandbox):
    wait_until(lambda: server.get(sandbox)["state"] == "stopped", "the sandbox is stopped")


def test_a_sandbox_keeps_its_files_until_it_is_deleted(any_user_server):
    server = any_user_server
    reply = server.request("POST", "/v1/sandboxes")
    sandbox = reply.json["id"]
    assert (reply.status, reply.json["state"], reply.json["expires_at"]) == (201, "running", None)
    assert re.fullmatch("0[a-z0-9]+", sandbox)
    assert abs(datetime.fromisoformat(reply.json["created_at"]).timestamp() - time.time()) < 60

    sleeper = Sleeper()
    server.sh(sandbox, f"echo kept >note; mkdir shut; touch shut/in; chmod 0 shut; {sleeper.command} &")
    sleeper.wait_started()
    assert server.sh(sandbox, "cat note") == "kept\n"
    assert server.run(server.create(), command="cat note")["exit_code"] == 1

    assert server.request("DELETE", path_of(sandbox)).status == 204
    assert not sleeper.pids()
    assert is_gone(server, sandbox)
    assert server.request("DELETE", path_of(sandbox)).status == 404
    wait_until(lambda: not list(server.state_dir.glob(f"*/{sandbox}")), "its files are gone")


def test_the_fields_given_are_reported_and_enforced(server):
    fields = {"name": "売上", "language": "bash", "labels": {"a": "b"}, "memory_mb": 128, "cpus": 0.5}
    sandbox = server.create(**fields)
    assert fields.items() <= server.get(sandbox).items()
    assert output_of(server.run(sandbox, code="echo $((6 * 7))")) == "42\n"
    assert server.run(sandbox, language="python", code="x = b'1' * 2**30")["outcome"] == "memory"
    assert server.run(sandbox, command="kill -9 $$")["outcome"] == "signal"
    assert server.sh(sandbox, "echo ok") == "ok\n"


@pytest.mark.parametrize(
    "way",
    [
        {"command": 'echo "$V"'},
        {"command": 'echo "$V"', "shell": "main"},
        {"code": "import os; print(os.environ['V'])"},
        {"code": "import os; print(os.environ['V'])", "context": "default"},
        {"code": "console.log(process.env.V)", "language": "javascript"},
        {"code": "console.log(process.env.V)", "language": "javascript", "context": "default"},
    ],
)
def test_variables_are_the_same_every_way_and_an_override_lasts_one_call(server, way):
    sandbox = server.create(env={"V": "a b'c"})
    printed = [output_of(server.run(sandbox, **way, env=env)) for env in ({}, {"V": "once"}, {})]
    assert printed == ["a b'c\n", "once\n", "a b'c\n"]


def test_an_idempotency_key_makes_one_sandbox(server):
    def create(body):
        return server.request("POST", "/v1/sandboxes", body, {"Idempotency-Key": "order-1"})

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(create, [{"env": {"A": "1", "B": "2"}}, {"env": {"B": "2", "A": "1"}}] * 4))
    assert {reply.status for reply in replies} == {201}
    assert [*{reply.json["id"] for reply in replies}] == server.ids()

    other = create({"env": {"A": "2"}})
    assert (other.status, other.json["error"]["code"]) == (409, "conflict")
    server.delete_all()
    assert create({"env": {"A": "2"}}).status == 201


def test_a_name_is_unique_and_can_be_looked_up(server):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: server.request("POST", "/v1/sandboxes", {"name": "one"}), range(4)))
    assert sorted(reply.status for reply in replies) == [201, 409, 409, 409]
    server.create(name="two")
    assert server.ids(name="one") == [reply.json["id"] for reply in replies if reply.status == 201]


def test_lists_filter_by_label_and_state(server):
    both = server.create(labels={"team": "a=b", "job": "é"})
    one = server.create(labels={"team": "a=b"})
    bare = server.create()
    server.call("POST", f"{path_of(one)}/stop")
    assert server.ids() == [both, one, bare]
    assert server.ids(label="team=a=b") == [both, one]
    assert server.ids(label=["team=a=b", "job=é"]) == [both]
    assert server.ids(label=["team=other", "team=a=b"]) == []
    assert server.ids(state="stopped") == [one]


def test_paging_survives_a_deletion(server):
    made = [server.create() for _ in range(4)]
    first = server.call("GET", "/v1/sandboxes", limit=2)
    server.call("DELETE", path_of(made[1]))
    second = server.call("GET", "/v1/sandboxes", limit=2, cursor=first["next"])
    assert [item["id"] for item in first["items"] + second["items"]] == made
    assert second["next"] is None


def test_an_update_replaces_labels_and_merges_variables(server):
    sandbox = server.create(labels={"old": "1"}, env={"A": "1", "B": "2"})
    updated = server.call("PATCH", path_of(sandbox), {"labels": {"new": "2"}, "env": {"B": None, "C": "3"}})
    assert (updated["labels"], updated["env"]) == ({"new": "2"}, {"A": "1", "C": "3"})
    assert server.sh(sandbox, "echo $A-$B-$C") == "1--3\n"


def test_a_refused_update_changes_nothing(server):
    sandbox = server.create(env={f"V{i}": "" for i in range(4096)})
    before = server.get(sandbox)
    for field, value, status in [("lifetime", "soon", 400), ("memory_mb", 64, 409), ("env", {"W": ""}, 400)]:
        reply = server.request("PATCH", path_of(sandbox), {"labels": {"a": "b"}, field: value})
        assert (reply.status, f"`{field}`" in reply.message) == (status, True)
    assert server.get(sandbox) == before


def test_limits_change_while_stopped(server):
    sandbox = server.create()
    server.call("POST", f"{path_of(sandbox)}/stop")
    server.call("PATCH", path_of(sandbox), {"memory_mb": 64})
    server.call("POST", f"{path_of(sandbox)}/start")
    assert server.run(sandbox, code="x = b'1' * 2**28")["outcome"] == "memory"


def test_a_request_cannot_pass_the_operators_ceilings(start_server):
    server = start_server("--max-memory", "256M", "--max-cpus", "1.5", "--processes", "20000")
    sandbox = server.create()
    most = {"memory_mb": 256, "cpus": 1.5, "processes": 20000, "disk_mb": 1 << 20}
    assert server.get(sandbox).items() >= (most | {"disk_mb": 4096}).items()
    server.call("POST", f"{path_of(sandbox)}/stop")
    routes = [
        ("POST", "/v1/sandboxes", {}),
        ("POST", "/v1/run", {"code": "1"}),
        ("PATCH", path_of(sandbox), {}),
    ]
    for field, value in most.items():
        for method, path, body in routes:
            reply = server.request(method, path, body | {field: value + 1})
            assert (reply.status, f"`{field}` may be at most {value} " in reply.message) == (400, True)
    server.call("PATCH", path_of(sandbox), most)

    server.flags = ("--max-memory", "128M")
    server.restart()
    assert server.call("PATCH", path_of(sandbox), {"labels": {"a": "b"}})["memory_mb"] == 256
    done = server.sandlot.cli("server", "--memory", "2G", "--max-memory", "1G")
    assert (done.returncode, "--memory 2G: --max-memory is only 1G" in done.stderr) == (125, True)


@pytest.mark.backends("default", "podman")
def test_stopping_ends_processes_and_keeps_files(server):
    sandbox = server.create()
    sleeper = Sleeper()
    for _ in range(4):
        server.sh(sandbox, f"echo r >>log; {sleeper.command} &")
        sleeper.wait_started()
        for _ in range(2):
            assert server.call("POST", f"{path_of(sandbox)}/stop")["state"] == "stopped"
        assert not sleeper.pids()
        refusal = server.request("POST", f"{path_of(sandbox)}/run", {"command": "true"})
        assert (refusal.status, "stopped" in refusal.message) == (409, True)
        for _ in range(2):
            assert server.call("POST", f"{path_of(sandbox)}/start")["state"] == "running"
    result = server.run(sandbox, command="cat log")
    assert (result["stdout"], "stopped" in result["notice"]) == ("r\n" * 4, True)
    assert server.run(sandbox, command="true")["notice"] is None


@pytest.mark.parametrize(
    ("method", "suffix", "word"), [("POST", "/stop", "stopped"), ("DELETE", "", "deleted")]
)
@pytest.mark.parametrize("way", [{}, {"shell": "main"}])
def test_ending_a_sandbox_cancels_its_run(server, method, suffix, word, way):
    sandbox = server.create()
    events = server.stream(sandbox, command="echo up; sleep 40", timeout=50, idempotent=True, **way)
    next(data for name, data in events if name == "stdout")
    server.call(method, path_of(sandbox) + suffix)
    name, result = list(events)[-1]
    assert (name, result["outcome"], result["stdout"]) == ("result", "cancelled", "up\n")
    assert word in result["hint"]


def test_a_lifetime_ends_even_a_busy_or_stopped_sandbox(server):
    busy, stopped, reprieved = (server.create(lifetime=1.5) for _ in range(3))
    server.call("POST", f"{path_of(stopped)}/stop")
    assert server.call("PATCH", path_of(reprieved), {"lifetime": 0})["expires_at"] is None
    assert server.run(busy, command="sleep 40", timeout=50)["outcome"] == "cancelled"
    wait_until(lambda: not (server.state_dir / "sandboxes" / stopped).exists(), "its files are gone")
    time.sleep(0.5)
    assert server.ids() == [reprieved]


def test_an_idle_sandbox_stops_though_interpreters_wait_in_it(server):
    sandbox = server.create()
    server.run(sandbox, code="k = 1", context="default")
    server.run(sandbox, code="k = 1", context="default", language="javascript")
    server.sh(sandbox, "echo kept >note", shell="main")
    server.call("PATCH", path_of(sandbox), {"idle_timeout": 0.5})
    wait_stopped(server, sandbox)
    server.call("PATCH", path_of(sandbox), {"idle_timeout": 0})
    server.call("POST", f"{path_of(sandbox)}/start")
    assert server.sh(sandbox, "cat note") == "kept\n"


UNTIL_TOLD = "until [ -e told ]; do sleep 0.1; done"
THREAD = """import os, threading, time
def work():
  while not os.path.exists('told'): sum(range(10**5)); time.sleep(0.01)
threading.Thread(target=work).start()"""
FORK = (
    "import os, time\nif not os.fork():\n  while not os.path.exists('told'): time.sleep(0.1)\n  os._exit(0)"
)


def test_the_idle_rule_spares_work_that_was_left_running(server):
    ways = [
        {"command": f"setsid sh -c '{UNTIL_TOLD}' &"},
        {"command": f"({UNTIL_TOLD}) &", "shell": "main"},
        {"code": FORK, "context": "default"},
        {"code": THREAD, "context": "default"},
    ]
    sandboxes = [server.create() for _ in ways]
    for sandbox, way in zip(sandboxes, ways, strict=True):
        output_of(server.run(sandbox, **way))
        server.call("PATCH", path_of(sandbox), {"idle_timeout": 0.3})
    assert server.sh(server.create(idle_timeout=1), "sleep 2; echo done") == "done\n"
    for sandbox in sandboxes:
        assert server.get(sandbox)["state"] == "running"
        server.sh(sandbox, "touch told")
    for sandbox in sandboxes:
        wait_stopped(server, sandbox)
