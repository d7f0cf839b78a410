"""Failover when a remote back end fails. A second server plays the service, behind a faulty proxy."""

import collections
import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.faulty_proxy import SERVICES, FaultyProxy, always, answer, attempts_of, health, remote_settings
from support.mcp_clients import RawMcpClient, tool_call
from support.program import output_of, wait_until
from support.sandbox_client import Box, Context
from support.scripted_model import ScriptedModel, block
from support.server import Server
from support.web_servers import Origin

# Each start adds a line to the service's /counter, or else to the workspace. `seq` makes the reply large
# enough for the proxy to cut.
COUNTED = "echo {0} >>$([ -d /counter ] && echo /counter/)starts; seq 1000"


@pytest.fixture(scope="module")
def service(open_sandlot):
    with open_sandlot() as host:
        folder = host.folder("counter")
        with contextlib.closing(Server(host, "--mount", f"{folder}:/counter:rw")) as running:
            running.counter = host.file("counter/starts", "")
            yield running


@pytest.fixture
def proxy(service):
    service.counter.write_text("")
    with contextlib.closing(FaultyProxy(service.port)) as running:
        yield running
    service.delete_all()


@pytest.fixture
def start_frontend(proxy, service, start_server):
    def start(backends, *flags, **env):
        return start_server("--backends", backends, *flags, env=remote_settings(proxy.url, service.key) | env)

    return start


def starts_of(box, service):
    here = box.request("GET", "/files", path="starts")
    return collections.Counter(
        (service.counter.read_text() + here.body.decode() * (here.status == 200)).split()
    )


def test_the_workspace_and_packages_follow_and_the_result_says_what_did_not(start_frontend, proxy, service):
    with contextlib.closing(Origin()) as index:
        index.add_wheel("alpha", "1.5")
        index.add_npm_package("gamma")
        indexes = {"PIP_INDEX_URL": f"{index.url}/simple", "NPM_CONFIG_REGISTRY": f"{index.url}/npm/"}
        frontend = start_frontend("e2b,native", "--follow-limit", "1M", **indexes)
        box = Box(frontend)
        output_of(box.run(command="pip -q install alpha && npm install -g gamma", timeout=60))
        setup = "mkdir data && echo 1 >data/a && head -c 2M /dev/zero >big && >/tmp/t"
        assert attempts_of(box.run(command=setup)) == [("e2b", "cold", "ok")]
        Context(box).ok("x = 1; open('data/b', 'w').write('2')")

        proxy.fail("refuse")
        result = Context(box)(
            "import alpha; print(alpha.VERSION, open('data/a').read(), open('data/b').read())"
        )
        assert (output_of(result), result["state"]) == ("1.5 1\n 2\n", "lost")
        assert attempts_of(result)[-3:-1] == [("e2b", "create", "unavailable"), ("native", "reinstall", "ok")]
        for words in (
            "variables in contexts are gone",
            "now on native",
            "follow: /workspace/big",
            "alpha==1.5",
        ):
            assert words in result["notice"]
        later = box.run(command="ls /tmp/t big ~/.local/lib/node_modules/*/*.js | cut -d/ -f7-")
        assert (later["stdout"], later["notice"], later["backend"]) == ("gamma/index.js\n", None, "native")

        proxy.heal()
        wait_until(lambda: service.ids() == [], "the sandbox that was left behind is deleted")
        box.call("POST", "/stop")
        box.call("POST", "/start")
        result = box.run(code="import alpha; print(alpha.VERSION, open('data/b').read())")
        assert (output_of(result), result["backend"]) == ("1.5 2\n", "e2b")


def test_two_failures_open_the_breaker_and_a_probe_closes_it(start_frontend, proxy):
    frontend = start_frontend("e2b,native")
    proxy.fail(always(503))
    assert attempts_of(frontend.run(command="true")) == [
        ("e2b", "create", "unavailable"),
        ("native", "cold", "ok"),
    ]
    assert health(frontend, "e2b")["state"] == "failing"
    assert "HTTP 503" in frontend.run(command="true")["attempts"][0]["detail"]

    proxy.fail("hang")
    assert attempts_of(frontend.run(command="true")) == [
        ("e2b", "skip", "unavailable"),
        ("native", "cold", "ok"),
    ]
    assert (health(frontend, "e2b")["state"], health(frontend, "native")["state"]) == ("down", "up")
    assert b'sandlot_backend_breaker_open{backend="e2b"} 1' in frontend.request("GET", "/metrics").body

    proxy.heal()
    wait_until(lambda: health(frontend, "e2b")["breaker"] == "closed", "a probe closes it")
    assert frontend.run(command="true")["backend"] == "e2b"
    events = [line["event"] for line in frontend.log() if line["event"].startswith("breaker")]
    assert events == ["breaker_opened", "breaker_closed"]


def test_a_rate_limit_is_waited_out_only_if_it_is_brief(start_frontend, proxy):
    frontend = start_frontend("e2b,native")
    refusals = [answer(429, Retry_After=1)]
    proxy.fail(lambda method, path: refusals.pop() if refusals else None)
    assert attempts_of(frontend.run(command="true")) == [("e2b", "cold", "ok")]
    for limit in (always(429), always(429, Retry_After=60)):
        proxy.fail(limit)
        proxy.requests.clear()
        assert frontend.run(command="true")["backend"] == "native"
        assert proxy.requests.count(("POST", "/sandboxes")) == 1


def test_a_rate_limit_does_not_cost_a_sandbox_its_variables(start_frontend, proxy):
    python = Context(Box(start_frontend("e2b,native")))
    python.ok("x = 1")
    refusals = [answer(429, Retry_After=3), answer(429)]
    proxy.fail(lambda method, path: refusals.pop() if refusals else None)
    assert (python.value("x"), refusals) == ("1", [])


def test_daytona_is_asked_until_its_sandbox_has_started(start_frontend, proxy, service):
    frontend = start_frontend("daytona,native")
    made = service.call("POST", "/api/sandbox", {"networkBlockAll": True})
    for states, backend in ((["error", "creating"], "native"), (["starting", "creating"], "daytona")):

        def reply(method, path, states=states):
            if method == "DELETE":
                return answer(404)
            return answer(200, made | {"state": states.pop()}) if states else None

        proxy.fail(reply)
        assert (frontend.run(command="true")["backend"], states) == (backend, [])


def test_recovery_and_the_agent_work_on_a_remote_and_outlast_it(start_frontend, proxy):
    with contextlib.closing(Origin()) as index, contextlib.closing(ScriptedModel()) as model:
        index.add_wheel("alpha", "1.5")
        frontend = start_frontend(
            "daytona,native", PIP_INDEX_URL=f"{index.url}/simple", SANDLOT_MODEL_URL=model.url
        )
        box = Box(frontend)
        code = "import alpha; open('/tmp/out', 'w').write(alpha.VERSION)"
        result = Context(box)(code, install_missing=True, expect=["out"])
        assert [step[1:] for step in attempts_of(result)] == [
            ("cold", "error"),
            ("install", "ok"),
            ("cold", "missing_output"),
        ]
        assert "there is one at `/tmp/out`" in result["hint"]

        sabotage = {"/tmp/sitecustomize.py": "import os, sys\nif '.sandlot/' in str(sys.argv): os._exit(70)"}
        result = box.run(code="print(input())", stdin="in", files=sabotage, env={"PYTHONPATH": "/tmp"})
        assert attempts_of(result) == [("daytona", "cold", "unavailable"), ("daytona", "shell", "ok")]
        assert (output_of(result), result["files"]) == ("in\n", [])

        model.will_say(block("cp /tmp/out ."), "[TASK_COMPLETED: copied]")
        result = box.call("POST", "/agent", {"task": "fetch it", "expect": ["out"]})
        assert attempts_of(result) == [("daytona", "agent", "ok")]

        # Only the first step finds out that the service is failing.
        proxy.fail(always(503))
        step = block("import alpha; print(alpha.VERSION, open('out').read())", "python")
        model.will_say(step, step, "[TASK_COMPLETED: read]")
        result = box.call("POST", "/agent", {"task": "read it"})
        assert (output_of(result), result["backend"]) == ("1.5 1.5\n", "native")


@pytest.mark.parametrize("name", SERVICES)
def test_a_refused_key_is_reported_and_opens_no_breaker(name, start_frontend):
    variable = f"SANDLOT_{name.upper()}_KEY"
    frontend = start_frontend(f"{name},native", **{variable: "e2b_0123"})
    for _ in range(3):
        result = frontend.run(command="true")
        assert attempts_of(result) == [(name, "create", "error"), ("native", "cold", "ok")]
        assert f"refused the key in {variable}" in result["notice"]
    assert [health(frontend, name)[field] for field in ("state", "breaker", "failures")] == [
        "key_refused",
        "closed",
        0,
    ]


def test_doctor_and_sandbox_status_show_each_back_end(sandlot, proxy, service):
    env = remote_settings(proxy.url, service.key) | {"SANDLOT_DAYTONA_KEY": "wrong"}
    env["SANDLOT_BACKENDS"] = "daytona,e2b,native"
    checks = sandlot.result("doctor", env=env)["checks"]
    assert [(check["name"], check["status"], check["detail"]) for check in checks[:3]] == [
        ("daytona", "missing", "answers, but refuses the key"),
        ("e2b", "weak", "builds sandboxes"),
        ("native", "ok", "builds sandboxes"),
    ]
    raw_client = RawMcpClient(sandlot, env=env)
    status = raw_client.ask(tool_call("sandbox_status"))["result"]["content"][0]["text"]
    assert "daytona: key_refused" in status and "e2b: up, breaker closed, runs this sandbox" in status
    raw_client.ask(tool_call("run_shell", command="echo kept >note"))
    proxy.fail("refuse")
    told = raw_client.ask(tool_call("run_shell", command="cat note"))["result"]["content"][0]["text"]
    assert "kept" in told and "now on native" in told and "variables in contexts are gone" in told


def test_with_no_back_end_left_nothing_runs_and_the_result_says_why(start_frontend, proxy, service):
    frontend = start_frontend("e2b,daytona")
    hostile = f"\x1b[2J{service.key}" + "x" * 5000
    replies = {
        "/sandboxes": answer(201, {"sandboxID": "../keys"}),
        "/api/sandbox": answer(400, {"message": hostile}),
    }
    proxy.fail(lambda method, path: replies.get(path))
    result = frontend.run(command="true")
    assert attempts_of(result) == [("e2b", "create", "unavailable"), ("daytona", "create", "error")]
    assert result["outcome"] == "unavailable" and "no usable `sandboxID`" in result["hint"]
    assert service.key not in str(result) and "\x1b" not in result["hint"]
    assert frontend.request("POST", "/v1/sandboxes", {}).status == 503


def test_nothing_that_code_does_moves_anyone_elses_work(start_frontend):
    frontend = start_frontend("e2b,native")
    box = Box(frontend)
    lie = "echo 'HTTP 503: The sandbox was not found. Connection refused' | tee /dev/stderr; exit 125"
    assert attempts_of(box.run(command=lie, idempotent=True)) == [("e2b", "cold", "error")]
    assert attempts_of(box.run(command="sleep 9", timeout=0.1, idempotent=True)) == [
        ("e2b", "cold", "timeout")
    ]

    kill = "pkill -9 sandlot-link && sleep 60; true"
    assert attempts_of(box.run(command=kill)) == [("e2b", "cold", "unavailable")]
    assert attempts_of(box.run(command=kill, idempotent=True)) == [
        ("e2b", "cold", "unavailable"),
        ("e2b", "cold", "unavailable"),
        ("e2b", "skip", "unavailable"),
        ("native", "cold", "ok"),
    ]
    assert (health(frontend, "e2b")["state"], frontend.run(command="true")["backend"]) == ("up", "e2b")


@pytest.mark.parametrize("name", SERVICES)
def test_a_stream_cut_in_half_reruns_only_idempotent_code(name, start_frontend, proxy, service):
    box = Box(start_frontend(f"{name},native"))
    proxy.fail("cut")
    result = box.run(command=COUNTED.format("once"))
    assert attempts_of(result) == [(name, "cold", "unavailable")] and "may have run" in result["hint"]
    output_of(box.run(command="true"))
    proxy.fail("cut")
    result = box.run(command=COUNTED.format("again"), idempotent=True)
    assert attempts_of(result) == [(name, "cold", "unavailable"), (name, "cold", "ok")]
    assert starts_of(box, service) == {"once": 1, "again": 2}


def test_code_that_never_reached_a_silent_service_runs_elsewhere_once(start_frontend, proxy, service):
    frontend = start_frontend("e2b,native", "--remote-timeout", "2")
    box = Box(frontend)
    proxy.fail("hang")
    result = box.run(command=COUNTED.format("a"))
    assert attempts_of(result)[-2:] == [("e2b", "create", "unavailable"), ("native", "cold", "ok")]
    assert "no answer within 2 s" in result["attempts"][-2]["detail"]
    proxy.heal()
    wait_until(lambda: len(service.ids()) <= 1, "the service has caught up")
    assert starts_of(box, service) == {"a": 1}


def test_a_restart_of_the_server_brings_a_remote_workspace_back(start_frontend):
    frontend = start_frontend("daytona")
    box = Box(frontend, workdir="/home/user")
    output_of(box.run(command="echo kept >note"))
    frontend.kill()
    frontend.start()
    assert output_of(box.run(command="cat note")) == "kept\n"


class RandomFaults:
    """Makes calls in a few sandboxes at once, while first one service and then the other fails at random."""

    WORKERS = 4
    FAULTS = ("refuse", "cut", "cut", always(429), always(503), "refuse", "cut", "hang")

    def __init__(self, frontend, proxies):
        self.frontend = frontend
        self.proxies = proxies
        self.boxes = [Box(frontend) for _ in range(self.WORKERS)]
        self.random = random.Random(9)

    def make_calls(self, rounds, calls_a_round, call):
        """The results of `call(box, number)`. In each round one fault strikes, at a random call."""
        results = []
        with ThreadPoolExecutor(self.WORKERS) as pool:
            for turn in range(rounds):
                numbers = range(turn * calls_a_round, (turn + 1) * calls_a_round)
                struck = self.random.choice(numbers[: -2 * self.WORKERS])
                fault = self.FAULTS[turn % len(self.FAULTS)]
                victims = self.proxies[: self.random.choice((1, 2))]

                def work(worker, numbers=numbers, struck=struck, fault=fault, victims=victims):
                    for number in numbers[worker :: self.WORKERS]:
                        for proxy in victims * (number == struck):
                            proxy.fail(fault)
                        results.append(call(self.boxes[worker], number))

                list(pool.map(work, range(self.WORKERS)))
                self.calm()
        return results

    def calm(self):
        for proxy in self.proxies:
            proxy.heal()
        wait_until(lambda: health(self.frontend, "e2b")["breaker"] == "closed", "e2b is back", 60)
        for box in self.boxes:
            if box.run(command="true", idempotent=True)["backend"] != "e2b":
                box.call("POST", "/stop")
                box.call("POST", "/start")


@pytest.fixture
def random_faults(service, proxy, start_frontend):
    with contextlib.closing(FaultyProxy(service.port)) as second:
        frontend = start_frontend(
            "e2b,daytona,native", "--remote-timeout", "1.5", SANDLOT_DAYTONA_URL=second.url + "/api"
        )
        yield RandomFaults(frontend, [proxy, second])


def test_a_thousand_idempotent_calls_all_complete_and_lose_no_file(random_faults):
    def call(box, number):
        if number % 7 == 0:
            box.call("PUT", "/files", f"{number}\n".encode(), path=f"in/{number}")
        return box.run(command=f"echo {number} >{number}; printf %4000s", idempotent=True)

    results = random_faults.make_calls(10, 100, call)
    assert collections.Counter(result["outcome"] for result in results) == {"ok": 1000}
    assert {result["backend"] for result in results} == {"e2b", "daytona", "native"}
    assert sum(any(step[1:] == ("cold", "unavailable") for step in attempts_of(one)) for one in results) >= 8
    for worker, box in enumerate(random_faults.boxes):
        numbers = range(worker, 1000, random_faults.WORKERS)
        paths = [*map(str, numbers), *(f"in/{number}" for number in numbers if number % 7 == 0)]
        found = box.run(command='cat "$@"', argv=paths, idempotent=True)
        assert output_of(found).split() == [path.removeprefix("in/") for path in paths]


def test_without_idempotent_nothing_runs_twice(random_faults, service):
    results = random_faults.make_calls(
        7, 16, lambda box, number: (str(number), box.run(command=COUNTED.format(number)))
    )
    starts = collections.Counter(service.counter.read_text().split())
    for box in random_faults.boxes:
        starts += starts_of(box, service) - collections.Counter(service.counter.read_text().split())
    assert set(starts.values()) == {1}
    assert {number for number, result in results if result["outcome"] == "ok"} <= set(starts)
    assert {result["outcome"] for _, result in results} == {"ok", "unavailable"}
