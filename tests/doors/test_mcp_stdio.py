"""`sandlot mcp`: its JSON-RPC messages, its settings, and what is left after it exits."""

import contextlib
import hashlib
import json
import os
import re
import signal

import pytest

from support.host_processes import Sleeper, family_of, living, status_of
from support.mcp_clients import (
    LEGACY,
    MODERN,
    RawMcpClient,
    initialize_request,
    over_stdio,
    request,
    text_of,
    tool_call,
)
from support.program import json_lines, parse_lines, unused_uid, wait_until
from support.scripted_model import ScriptedModel, block

SANDBOX_FAMILY = {"sandbox_exec", "workspace_ls"}
SHELL_FAMILY = {"run_shell", "list_dir"}


def tool_names(sandlot, *flags, **options):
    return {
        tool["name"]
        for tool in RawMcpClient(sandlot, *flags, **options).ask(request("tools/list"))["result"]["tools"]
    }


def test_nothing_is_started_until_a_tool_is_called(sandlot):
    raw_client = RawMcpClient(sandlot)
    assert raw_client.ask(initialize_request())["result"]["serverInfo"]["name"] == "sandlot"
    assert raw_client.ask(request("tools/list"))["result"]["tools"]
    assert family_of(raw_client.process.pid) == [raw_client.process.pid]
    assert list(sandlot.state_dir.iterdir()) == []


@pytest.mark.parametrize(
    ("asked", "agreed"), [("2024-11-05",) * 2, ("2025-06-18",) * 2, (MODERN, LEGACY), ("1999-01-01", LEGACY)]
)
def test_the_handshake_settles_on_a_legacy_revision(sandlot, asked, agreed):
    assert RawMcpClient(sandlot).ask(initialize_request(asked))["result"]["protocolVersion"] == agreed


def test_a_malformed_message_gets_an_error_and_the_next_is_served(sandlot):
    raw_client = RawMcpClient(sandlot)
    version = "io.modelcontextprotocol/protocolVersion"
    for message, code in [
        (b"{not json", -32700),
        (b'{"a": "\xff"}', -32700),
        (b"[" * 10000, -32700),
        ({"id": 1, "method": "ping"}, -32600),
        ({"jsonrpc": "2.0", "id": {}, "method": "ping"}, -32600),
        ([request("ping")], -32600),
        (request("no/such"), -32601),
        (request("tools/call") | {"params": []}, -32602),
        (request("tools/call", name="run_code", arguments="1"), -32602),
        (tool_call("no_such_tool"), -32602),
        (request("tools/list", cursor="page-2"), -32602),
        (request("tools/list", _meta={version: MODERN}), -32602),
        (request("tools/list", _meta={version: "2099-01-01"}), -32022),
        (request("resources/read", uri="sandlot://default/workspace/absent"), -32002),
    ]:
        assert raw_client.ask(message)["error"]["code"] == code, message
    raw_client.send({"jsonrpc": "2.0", "method": "notifications/unknown"})
    assert raw_client.ask(b'\xef\xbb\xbf\r\n{"jsonrpc": "2.0", "id": "p", "method": "ping"}\r') == {
        "jsonrpc": "2.0",
        "id": "p",
        "result": {},
    }


def test_the_error_for_an_unreadable_request_bears_its_id(sandlot):
    raw_client = RawMcpClient(sandlot)
    # The TypeScript client puts the id last, and writes half of an emoji as an escape.
    for arguments in [
        rb'{"id": 1, "code": "\"id\": 2, \\", "more": "\ud83d"}',
        b'{"timeout": 100000000000000000000}',
        b'{"code": "a", "code": "b"}',
        b"[" * 100 + b"]" * 100,
    ]:
        call = b'{"method": "tools/call", "params": {"arguments": %s}, "x": "id", "id" : "mine"}' % arguments
        reply = raw_client.ask(call)
        assert (reply["id"], reply["error"]["code"]) == ("mine", -32700)
    assert raw_client.ask(b'{"id": 7, "params": "%s"}' % (b"x" * (128 << 20)))["id"] == 7
    for nameless in [b'[{"id": 1}', b'{"id": [1', b'{"id":', b'{"id', b'{"a": "\\']:
        assert raw_client.ask(nameless)["id"] is None


def test_an_older_revision_has_batches_and_no_links(sandlot):
    raw_client = RawMcpClient(sandlot)
    raw_client.ask(initialize_request("2025-03-26"))
    ran, pinged = raw_client.ask([tool_call("run_shell", 7, command="echo >f"), request("ping", 8)])
    assert (ran["id"], pinged["id"]) == (7, 8)
    assert [block["type"] for block in ran["result"]["content"]] == ["text"]
    refused, pinged = raw_client.ask([initialize_request(), request("ping", 8)])
    assert (refused["id"], refused["error"]["code"], pinged["result"]) == (1, -32600, {})


def test_a_cancelled_call_gets_no_reply(sandlot):
    raw_client, sleeper = RawMcpClient(sandlot), Sleeper()
    raw_client.send(tool_call("run_shell", "slow", command=sleeper.command))
    sleeper.wait_started()
    raw_client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "slow"}})
    sleeper.wait_gone()
    assert raw_client.ask(tool_call("run_shell", 2, command="sleep 0.2"))["id"] == 2


def test_calls_piped_in_are_answered(sandlot):
    done = sandlot.cli(
        "mcp", input=json_lines([initialize_request(), tool_call("run_shell", 2, command="echo hi")])
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert parse_lines(done.stdout)[1]["result"]["content"][0]["text"].startswith("hi\n")


def test_structured_content_is_sent_only_on_request(sandlot):
    for call in [tool_call("run_shell", command="echo hi"), tool_call("sandbox_status")]:
        assert "structuredContent" not in RawMcpClient(sandlot).ask(call)["result"]
        assert RawMcpClient(sandlot, env={"SANDLOT_STRUCTURED_CONTENT": "on"}).ask(call)["result"][
            "structuredContent"
        ]


def test_a_call_that_sets_no_timeout_ends_with_its_output(sandlot):
    raw_client = RawMcpClient(sandlot, "--tool-timeout", "1")
    assert "Default timeout: 1 s" in raw_client.ask(initialize_request())["result"]["instructions"]
    assert raw_client.text("run_shell", command="echo partial; sleep 100").startswith(
        "partial\nOutcome: timeout"
    )


def test_a_wait_for_a_busy_context_counts_against_that_timeout(sandlot):
    raw_client = RawMcpClient(sandlot, "--tool-timeout", "1")
    raw_client.text("execute_code_sandbox", code="import time; time.sleep(100)", background=True)
    told = json.loads(raw_client.text("execute_code_sandbox", code="1"))
    assert told["outcome"] == "timeout" and "none of this ran" in told["hint"]


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("run_shell", {"command": "sleep 30", "timeout": 0.2}, "pass `background: true`"),
        (
            "run_shell",
            {"command": "curl -s http://api.example.invalid; false"},
            "ask the user to allow api.example",
        ),
        ("fetch_url", {"url": "https://api.example.invalid"}, "ask the user to allow api.example"),
        ("run_code", {"code": "raise MemoryError"}, "ask the user to raise the limit"),
        ("serve", {"code": "raise MemoryError"}, "ask the user to raise the limit"),
    ],
)
def test_a_model_is_not_told_to_pass_a_flag(sandlot, tool, arguments, advice):
    told = RawMcpClient(sandlot).text(tool, **arguments)
    assert advice in told and " --" not in told


def test_a_task_that_outlasts_its_call_goes_on_as_a_job(sandlot):
    with contextlib.closing(ScriptedModel()) as model:
        model.will_say(block("until [ -e go ]; do sleep 0.02; done; echo went") + "[TASK_COMPLETED: waited]")
        raw_client = RawMcpClient(sandlot, "--tool-timeout", "1", "--model-url", model.url, "--model", "m")
        told = raw_client.text("shell_agent", task="wait")
        job = re.match(r"Not finished yet.*\nJob ID: (\w+)", told)[1]
        raw_client.text("write_file", path="go", content="")
        told = raw_client.text("job_logs", job_id=job, wait=30)
    assert "went\n" in told and told.endswith("Verification: VERIFIED exit=0")


def test_a_run_of_several_steps_says_what_the_budget_for_logs_cost_it(sandlot):
    code = "for _ in range(8): display({'text/html': 'x' * 400_000}, raw=True)"
    raw_client = RawMcpClient(sandlot, "--max-log-memory", "1M")
    told = raw_client.text("execute_code_sandbox", code=code, install_missing=True)
    assert "displays and the value were dropped" in told


def test_what_needs_a_model_is_offered_only_with_one(sandlot):
    def listing(*flags):
        return str(RawMcpClient(sandlot, *flags).ask(request("tools/list")))

    for name in ["shell_agent", "agent_fallback"]:
        assert name not in listing()
        assert name in listing("--model-url", "http://127.0.0.1:9/v1", "--model", "m")


@pytest.mark.parametrize("leave", [lambda child: child.stdin.close(), lambda child: child.kill()])
def test_nothing_outlives_the_client(sandlot, leave):
    raw_client, sleeper = RawMcpClient(sandlot), Sleeper()
    raw_client.send(tool_call("run_shell", command=sleeper.command))
    sleeper.wait_started()
    family = family_of(raw_client.process.pid)
    leave(raw_client.process)
    wait_until(lambda: not living(family), "its processes are gone")


def test_files_survive_a_restart_and_settings_do_not(any_user):
    first = RawMcpClient(any_user)
    first.text("run_shell", command="echo work >w; echo home >~/h")
    first.process.kill()
    second = RawMcpClient(any_user, "--memory", "200M")
    assert second.text("run_shell", command="cat w ~/h").startswith("work\nhome\n")
    assert "200 MiB of memory" in second.text("sandbox_status")


def test_each_project_has_files_of_its_own(sandlot):
    one, other = sandlot.folder("one"), sandlot.folder("other")
    writer, stranger = RawMcpClient(sandlot, cwd=one), RawMcpClient(sandlot, cwd=other)
    stranger.text("checkpoint")
    writer.text("run_shell", command="echo mine >f; touch ~/g /tmp/h")
    assert stranger.text("run_shell", command="ls f ~/g /tmp/h").count("No such file") == 3
    assert "as at checkpoint 1" in stranger.text("rollback")
    assert writer.text("read_file", path="f") == "mine\n"

    (sandlot.home / "link").symlink_to(one)
    assert RawMcpClient(sandlot, "--project", "link").text("read_file", path="f") == "mine\n"
    one.rename(sandlot.home / "moved")
    assert RawMcpClient(sandlot, "--project", one).text("read_file", path="f") == "mine\n"


def test_files_stored_before_there_were_projects_stay_reachable(sandlot):
    project = sandlot.folder("project")
    digest = hashlib.sha256(bytes(project)).hexdigest()[:16]
    for name, flags in [("mcp", ["--project", "none"]), (f"mcp{digest}", ["--workspace", project])]:
        for folder in ["workspace", "home", "tmp"]:
            (sandlot.state_dir / "sandboxes" / name / folder).mkdir(parents=True)
        (sandlot.state_dir / "sandboxes" / name / "home/f").write_text(name)
        assert RawMcpClient(sandlot, *flags).text("read_file", path="~/f") == name


def test_two_clients_of_one_project_share_the_workspace(any_user):
    raw_clients = [RawMcpClient(any_user), RawMcpClient(any_user)]
    for name, raw_client in enumerate(raw_clients):
        raw_client.send(tool_call("run_shell", command=f"for i in {{1..200}}; do echo {name} >>log; done"))
    assert [raw_client.receive()["result"]["isError"] for raw_client in raw_clients] == [False, False]
    raw_clients[0].process.stdin.close()
    assert raw_clients[0].process.wait() == 0
    assert sorted(raw_clients[1].text("read_file", path="log").split()) == ["0"] * 200 + ["1"] * 200


def test_it_shares_a_state_directory_with_a_server(start_server):
    server = start_server()
    with over_stdio(server.sandlot) as agent:
        agent.ok("write_file", path="f", content="mine")
        server.restart()
        assert agent.ok("read_file", path="f") == "mine"
    assert server.ids() == []


def test_the_default_state_directory_is_in_the_home_folder(sandlot):
    RawMcpClient(sandlot, env={"SANDLOT_STATE_DIR": ""}).text("write_file", path="f", content="kept")
    [kept] = sandlot.home.glob(".local/state/sandlot/sandboxes/mcp*/workspace/f")
    assert kept.read_text() == "kept"


@pytest.mark.parametrize("env", [[], ["HOME="]])
def test_a_user_without_a_home_is_told_what_to_pass(open_sandlot, env):
    with open_sandlot(unused_uid()) as sandlot:
        call = json_lines([tool_call("run_shell", command="true")])
        done = sandlot.outside("env", "-i", *env, sandlot.program, "mcp", input=call)
        [reply] = parse_lines(done.stdout)
        assert reply["result"]["isError"] and "--state-dir" in reply["result"]["content"][0]["text"]


def test_a_state_directory_is_all_the_environment_it_needs(any_user):
    call = json_lines([tool_call("sandbox_status")])
    done = any_user.outside(
        "env", "-i", any_user.program, "mcp", "--state-dir", any_user.state_dir, input=call
    )
    assert done.stderr == ""
    assert "python (default)" in parse_lines(done.stdout)[0]["result"]["content"][0]["text"]


def test_input_that_does_not_block_is_waited_for(sandlot):
    reading, writing = os.pipe2(os.O_NONBLOCK)
    child = sandlot.popen("mcp", stdin=reading)
    for number in (1, 2, 3):
        os.write(writing, json_lines([request("ping", number)]).encode())
        assert parse_lines(child.stdout.readline())[0]["id"] == number
    os.close(writing)
    os.close(reading)
    assert child.wait() == 0


def test_the_instructions_name_the_users_folders(sandlot):
    data = sandlot.file("data/in.txt", "").parent
    told = RawMcpClient(sandlot, "--mount", f"{data}:/data").ask(initialize_request())["result"][
        "instructions"
    ]
    assert "/data is a real folder of the user's, read-only" in told
    assert "/workspace is a real" not in told


def test_a_host_folder_can_be_the_workspace(sandlot):
    project = sandlot.file("project/in.txt", "from the host").parent
    RawMcpClient(sandlot).text("run_shell", command="touch ~/elsewhere")
    with over_stdio(sandlot, "--workspace", project) as agent:
        assert "real folder" in agent.client.instructions
        assert agent.sh("cp in.txt out.txt; ls ~") == ""
    assert (project / "out.txt").read_text() == "from the host"


@pytest.mark.backends("default", "podman")
def test_a_dead_sandbox_is_rebuilt_and_the_next_call_says_so(sandlot):
    raw_client = RawMcpClient(sandlot)
    raw_client.text("execute_code_sandbox", code="x = open('f', 'w').write('kept')")
    for tool, arguments in [("read_file", {"path": "f"}), ("run_shell", {"command": "cat f"})]:
        guests = [pid for pid in family_of(raw_client.process.pid) if status_of(pid)["Name"] == ["guest"]]
        os.kill(guests[0], signal.SIGKILL)
        wait_until(lambda guests=guests: not living(guests), "the guest is gone")
        text = raw_client.text(tool, **arguments)
        assert "kept" in text.splitlines() and "Notice: The sandbox crashed and was rebuilt" in text
    assert raw_client.text("read_file", path="f") == "kept"


def test_a_host_that_cannot_make_a_sandbox_tells_the_model(sandlot):
    with over_stdio(sandlot, "--state-dir", sandlot.file("taken", "")) as agent:
        assert "state directory" in agent.fails("run_code", code="1")


def test_a_family_has_one_name_for_each_thing(sandlot):
    everything = tool_names(sandlot)
    assert everything - tool_names(sandlot, "--tools", "sandbox") == SHELL_FAMILY
    assert everything - tool_names(sandlot, env={"SANDLOT_TOOLS": "Shell"}) == SANDBOX_FAMILY
    assert tool_names(sandlot, "--tools", "run_code, read_file") == {"run_code", "read_file"}
    assert RawMcpClient(sandlot, "--tools", "shell").ask(tool_call("workspace_ls"))["error"]["code"] == -32602
    refused = sandlot.cli("mcp", "--tools", "spade")
    assert refused.returncode == 125 and "spade" in refused.stderr


def test_descriptions_follow_the_settings(sandlot):
    with over_stdio(sandlot, "--memory", "300M", "--network", "none", "--slot-base", "21000") as agent:
        for fact in ["300 MiB of memory", "Network: none", "21000 + 100", "python (default), javascript"]:
            assert fact in agent.client.instructions
            assert fact in text_of(agent.call("sandbox_status"))
        assert "Network: none" in agent.tools()["run_code"].description
        assert not any("{" in tool.description for tool in agent.tools().values())
