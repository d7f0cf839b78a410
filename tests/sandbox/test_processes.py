"""Background processes, through the server."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.host_processes import Sleeper
from support.program import wait_until
from support.sandbox_routes import SandboxRoutes

LOG_BYTES = 4 << 20
MAX_PROCESSES = 64


class Process:
    def __init__(self, box, route="processes", **fields):
        reply = box.request("POST", route, fields)
        assert reply.status == 201, reply.body
        self.box = box
        self.id = reply.json["id"]
        self.route = f"processes/{self.id}"

    def post(self, action, body=None, **query):
        return self.box.request("POST", f"{self.route}/{action}", body, **query)

    def get(self, **query):
        return self.box.call("GET", self.route, **query)

    def result(self):
        return self.get(wait=30)["result"]

    def output(self, **query):
        return self.box.call("GET", f"{self.route}/output", **query)

    def follow(self, **options):
        return self.box.events(f"{self.route}/output", follow=True, **options)

    def wait_for(self, text):
        wait_until(
            lambda: text in "".join(item["text"] for item in self.output()["items"]), f"{text} is printed"
        )


@pytest.fixture
def box(server):
    return SandboxRoutes(server)


def test_a_child_that_holds_the_pipes_outlives_its_run(box):
    assert box.sh("sleep 40 & echo $! >p; echo up") == "up\n"
    assert Process(box, command="sleep 40 & echo up").result()["stdout"] == "up\n"
    box.sh("kill -0 $(cat p)")


@pytest.mark.parametrize("by_header", [False, True])
def test_output_is_rejoined_with_each_line_once_and_the_true_exit(any_user_server, by_header):
    command = "for i in 1 2 3 4; do echo $i; sleep 0.2; done; until [ -e go ]; do sleep 0.05; done; exit 6"
    box = SandboxRoutes(any_user_server)
    process = Process(box, "run", command=command, background=True)
    events = process.follow()
    _, first = next(events)
    events.close()
    assert (process.get()["state"], process.get()["result"], process.output()["result"]) == (
        "running",
        None,
        None,
    )

    box.put("go", b"")
    offset = first["next_offset"]
    resume = {"headers": {"Last-Event-ID": str(offset)}, "offset": 0} if by_header else {"offset": offset}
    *chunks, (last, result) = process.follow(**resume)
    assert first["text"] + "".join(chunk["text"] for _, chunk in chunks) == "1\n2\n3\n4\n"
    assert (last, result["outcome"], result["exit_code"]) == ("result", "error", 6)


def test_events_carry_the_offset_to_resume_from(box):
    process = Process(box, command="printf abc")
    assert box.request("GET", f"{process.route}/output", follow=True).body.startswith(
        b"id: 3\nevent: stdout\n"
    )


def test_code_cells_and_shell_commands_run_in_the_background(box):
    assert Process(box, code="print(6 * 7)").result()["stdout"] == "42\n"
    assert Process(box, code="x = 5\nx", context="default").result()["value"] == "5"
    assert box.client.run(box.sandbox, code="x + 1", context="default")["value"] == "6"
    assert Process(box, command="cd /tmp", shell="main").result()["outcome"] == "ok"
    assert box.client.sh(box.sandbox, "pwd", shell="main") == "/tmp\n"


def test_a_command_queues_behind_a_busy_shell(box):
    first = Process(box, command="until [ -e go ]; do sleep 0.05; done", shell="main")
    second, third = (Process(box, command=f"touch {name}", shell="main") for name in ["second", "third"])
    assert (first.get()["state"], second.get()["state"]) == ("running", "queued")
    assert third.post("cancel").json["outcome"] == "cancelled"
    box.put("go", b"")
    assert second.result()["outcome"] == "ok"
    assert box.names() == ["go", "second"]


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({}, 400, "`code`"),
        ({"command": "true", "cwd": "missing"}, 400, "missing"),
        ({"command": "true", "stream": True, "background": True}, 400, "`stream`"),
        ({"command": "true", "rows": 5}, 400, "`terminal`"),
        ({"command": "true", "shell": "main", "terminal": True}, 400, "`terminal`"),
        ({"command": "true", "keep_stdn": True}, 400, "keep_stdn"),
        ({"code": "1", "context": "missing"}, 404, "missing"),
    ],
)
def test_a_bad_request_fails_at_once_and_leaves_no_process(box, fields, status, named):
    reply = box.request("POST", "processes", fields)
    assert (reply.status, named in reply.message) == (status, True), reply.body
    assert box.call("GET", "processes")["items"] == []


def test_streams_are_named_and_characters_are_never_split(box):
    command = r"printf 'a\xe2\x82'; read; printf '\xacb'; read; printf '\xff\0' >&2; read; printf '\xe2'"
    process = Process(box, command=command, keep_stdin=True)
    events = process.follow()
    seen = []
    for _ in range(3):
        seen.append(next(events))
        process.post("input", b"\n")
    seen.append(next(events))
    assert [(name, data["offset"], data["text"]) for name, data in seen] == [
        ("stdout", 0, "a"),
        ("stdout", 1, "€b"),
        ("stderr", 5, "\ufffd\0"),
        ("stdout", 7, "\ufffd"),
    ]
    assert [base64.b64decode(data["base64"]) for _, data in seen[2:]] == [b"\xff\0", b"\xe2"]


def test_output_is_paged_between_characters(box):
    process = Process(box, code="print('€😀' * 20, end='')")
    process.result()
    text, page = "", {"next_offset": 0, "result": None}
    while not page["result"]:
        page = process.output(offset=page["next_offset"], limit=5)
        text += "".join(item["text"] for item in page["items"])
    assert text == "€😀" * 20
    past = box.request("GET", f"{process.route}/output", offset=141, follow=True)
    assert (past.status, "`offset`" in past.message) == (400, True)


def test_a_stalled_reader_holds_nothing_up_and_is_told_what_it_missed(box):
    total = 10 * LOG_BYTES
    process = Process(box, command=f"echo go; read; yes | head -c {total - 3}", keep_stdin=True)
    events = process.follow()
    position = next(events)[1]["next_offset"]
    process.post("input", b"\n")
    assert process.result()["stdout_bytes"] == total

    page = process.output()
    kept = sum(len(item["text"]) for item in page["items"])
    assert (page["dropped_bytes"], 0.9 * LOG_BYTES < kept <= LOG_BYTES) == (total - kept, True)
    *rest, (last, _) = events
    for name, data in rest:
        assert data["offset"] == position
        position += data["bytes"] if name == "dropped" else len(data["text"])
    assert (position, last, "dropped" in dict(rest)) == (total, "result", True)


def test_input_is_streamed_and_closed(box):
    process = Process(box, command="wc -c", stdin="12", keep_stdin=True)
    assert process.post("input", bytes(3_000_000)).status == 204
    assert process.post("input", b"345", close=True).status == 204
    assert process.result()["stdout"] == "3000005\n"
    assert process.post("input", b"late").status == 409


def test_a_shell_command_has_an_input_of_its_own(box):
    process = Process(box, shell="s", command="read -r A; wc -c", keep_stdin=True)
    assert process.post("input", b"kept\n" + bytes(300_000), close=True).status == 204
    assert process.result()["stdout"] == "300000\n"
    assert box.client.sh(box.sandbox, "cat; echo $A", shell="s") == "kept\n"
    wait_until(lambda: not box.sh("pgrep sleep || true"), "nothing holds the pipe")


def test_input_is_closed_unless_it_was_kept(box):
    process = Process(box, command="cat; echo done; sleep 40")
    process.wait_for("done")
    reply = process.post("input", b"text")
    assert (reply.status, "keep_stdin" in reply.message) == (409, True)


@pytest.mark.parametrize("signal", ["SIGUSR1", "usr1", 10])
def test_a_signal_reaches_the_process(box, signal):
    process = Process(box, command="trap 'exit 7' USR1; echo ready; sleep 40 & wait")
    process.wait_for("ready")
    for bad in [{}, {"signal": "NOPE"}, {"signal": 0}, {"signal": 99}]:
        assert process.post("signal", bad).status == 400
    assert process.post("resize", {"rows": 1, "columns": 1}).status == 409
    assert process.post("signal", {"signal": signal}).status == 204
    assert process.result()["exit_code"] == 7
    assert process.post("signal", {"signal": signal}).status == 409


def test_a_shell_command_is_not_cancelled_by_a_signal_that_asks_for_something_else(box):
    process = Process(box, command="echo ready; sleep 40", shell="main")
    process.wait_for("ready")
    reply = process.post("signal", {"signal": "SIGCONT"})
    assert (reply.status, "SIGTERM" in reply.message, process.get()["state"]) == (409, True, "running")
    assert process.post("signal", {"signal": "SIGTERM"}).status == 204
    assert process.result()["outcome"] == "cancelled"


@pytest.mark.backends("default", "podman")
def test_a_terminal_has_a_size_and_takes_keys(any_user_server):
    command = "stty size; read; stty size; cat; echo after; sleep 40"
    process = Process(SandboxRoutes(any_user_server), command=command, terminal=True, rows=30, columns=100)
    process.wait_for("30 100")
    assert process.post("resize", {"rows": 40, "columns": 120}).status == 204
    process.post("input", b"\n")
    process.wait_for("40 120")
    process.post("input", close=True)
    process.wait_for("after")
    process.post("input", b"\x03")
    assert process.result()["signal"] == 2


def test_cancelling_and_deleting_kill_every_descendant(box):
    sleeper = Sleeper()
    command = f"(setsid {sleeper.command} &); {sleeper.command}"
    process = Process(box, command=command, name="pair")
    sleeper.wait_started(2)
    assert process.post("cancel").json["result"]["outcome"] == "cancelled"
    sleeper.wait_gone()

    second = Process(box, command=command)
    sleeper.wait_started(2)
    box.call("DELETE", second.route)
    sleeper.wait_gone()
    assert box.request("GET", second.route).status == 404
    [listed] = box.call("GET", "processes")["items"]
    assert (listed["id"], listed["name"], listed["command"], listed["state"]) == (
        process.id,
        "pair",
        command,
        "ended",
    )


def test_a_timeout_applies_when_given(box):
    assert Process(box, command="sleep 40", timeout=0.2).result()["outcome"] == "timeout"


def test_ended_processes_make_room_and_running_ones_do_not(box):
    ended = [Process(box, command="true")]
    ended[0].result()
    ended.append(Process(box, command="true"))
    ended[1].result()
    for _ in range(MAX_PROCESSES - 1):
        Process(box, command="exec sleep 40")
    assert [box.request("GET", process.route).status for process in ended] == [404, 200]
    Process(box, command="exec sleep 40")
    refused = box.request("POST", "processes", {"command": "true"})
    assert (refused.status, str(MAX_PROCESSES) in refused.message) == (429, True)


def test_a_follower_hears_that_the_sandbox_was_stopped(box):
    process = Process(box, command="echo up; sleep 40")
    events = process.follow()
    next(events)
    box.call("POST", "stop")
    [(name, result)] = events
    assert (name, result["outcome"]) == ("result", "cancelled")
    box.call("POST", "start")
    assert box.request("GET", process.route).status == 404


def test_the_server_shuts_down_with_processes_running(start_server):
    server, sleeper = start_server(), Sleeper()
    Process(SandboxRoutes(server), command=sleeper.command)
    sleeper.wait_started()
    assert server.stop() == 0
    sleeper.wait_gone()


@pytest.mark.parametrize("fields", [{}, {"shell": "main"}], ids=["fresh", "shell"])
def test_another_client_cancels_a_foreground_run(box, fields):
    sleeper = Sleeper()
    bystander = Process(box, command="sleep 40")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(box.client.run, box.sandbox, command=sleeper.command, timeout=30, **fields)
        sleeper.wait_started()
        assert box.call("POST", "cancel") == {"cancelled": 1}
        assert run.result()["outcome"] == "cancelled"
    sleeper.wait_gone()
    assert bystander.get()["state"] == "running"
