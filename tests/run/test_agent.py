"""The agent, through each door, against a scripted model."""

import contextlib
import json
import signal

import pytest

from support.host_processes import Sleeper
from support.mcp_clients import over_http, over_stdio, text_of
from support.program import TIMEOUT_SECONDS, output_of, wait_until
from support.scripted_model import HANG, HANG_UP, ScriptedModel, block, truncated
from support.server import Server

KEY = "canary-model-key-5d1c"
DONE = "[TASK_COMPLETED: all done]"


@pytest.fixture(scope="module")
def model():
    with contextlib.closing(ScriptedModel()) as scripted:
        yield scripted


@pytest.fixture(scope="module")
def settings(model):
    return {"SANDLOT_MODEL_URL": model.url + "/", "SANDLOT_MODEL": "small", "SANDLOT_MODEL_KEY": KEY + "\n"}


@pytest.fixture(scope="module")
def host(open_sandlot, settings):
    with open_sandlot() as sandlot, contextlib.closing(Server(sandlot, env=settings)) as server:
        yield server


@pytest.fixture
def delegate(host, model):
    def call(*replies, **fields):
        model.will_say(*replies)
        return host.call("POST", "/v1/agent", {"task": "do it", **fields})

    return call


def outcomes(result):
    return [step["outcome"] for step in result["agent"]["steps"]]


def test_a_model_sees_its_failure_and_fixes_it(delegate, model):
    result = delegate(
        block("print(open('in').read() / 2)", "python"),
        "Sorry.\n" + block("echo $(($(cat in) / 2)) | tee out"),
        DONE,
        files={"in": "42"},
        expect=["out"],
    )
    assert (output_of(result), outcomes(result)) == ("21\n", ["error", "ok", None])
    assert (result["agent"]["summary"], result["files"][0]["path"]) == ("all done", "out")
    assert "do it" in model.told(0) and "- out" in model.told(0)
    assert "TypeError" in model.told(1) and "21" in model.told(2)
    path, headers, body = model.asked[-1]
    assert (path, headers["Authorization"], body["model"]) == (
        "/v1/chat/completions",
        f"Bearer {KEY}",
        "small",
    )
    assert [message["role"] for message in body["messages"]] == ["system", *["user", "assistant"] * 2, "user"]


@pytest.mark.parametrize(
    ("replies", "fields", "outcome", "hint"),
    [
        ([DONE, DONE], {}, "error", "twice running"),
        ([block("exit 3") + DONE] * 2, {}, "error", "twice running"),
        ([block("cat absent; true") + DONE, "[TASK_FAILED: it is absent]"], {}, "error", "it is absent"),
        ([block("true") + block("false") + block("touch f") + DONE], {"max_steps": 1}, "error", "limit of 1"),
        ([block("touch f") * 21 + DONE], {"max_steps": 1}, "error", "limit of 1"),
        ([block("true") + f"Later I will say {DONE} to you."], {"max_steps": 1}, "error", "limit of 1"),
        ([block("true") + "Write [TASK_COMPLETED: what was done]."], {"max_steps": 1}, "error", "limit of 1"),
        ([block("true")] * 3, {"max_steps": 3}, "error", "limit of 3"),
        ([block("echo '[TASK_COMPLETED: no]'")], {"max_steps": 1}, "error", "limit of 1"),
        ([block("echo x >/tmp/f") + DONE], {"max_steps": 1, "expect": ["f"]}, "missing_output", "`/tmp/f`"),
        ([block("true"), block("touch f") + "[TASK_FAILED: no data]"], {}, "error", "gave up: no data"),
    ],
)
def test_a_claim_alone_is_no_success(delegate, model, replies, fields, outcome, hint):
    result = delegate(*replies, **fields)
    assert (result["outcome"], len(model.asked), result["files"]) == (outcome, len(replies), [])
    assert hint in result["hint"] and result["cause"]


@pytest.mark.parametrize(
    "reply",
    [
        "```Python\r\nprint('é')\r\n```\r\n",
        "1. Run:\n   ```py title=x\n   if 1:\n       print('é')\n   ```\n",
        block("no", "text") + block("echo é", "sh"),
        "~~~bash\necho é\n~~~\n",
        block("echo '</think>' >/dev/null # or </think>\necho é"),
        block(": <<Z\n<think>\nhm\n</think>\nZ\necho é"),
        block("echo é") + "That ignores `</think>`, and <think>hm</think> too.\n",
        block("echo é") + "I would write [TASK_FAILED: no] if it failed.\n",
        "````bash\n: <<'Z'\n```\nZ\necho é\n````\n",
        f"<think>{block('echo draft')}[TASK_FAILED: hm]</think>{block('echo é')}",
    ],
)
def test_a_step_is_found_as_models_write_it(delegate, reply):
    assert output_of(delegate(reply + DONE)) == "é\n"


def test_every_block_of_a_reply_runs_in_order(delegate):
    reply = block("echo a >f") + "Then:\n" + block("open('f', 'a').write('b')", "python") + block("cat f")
    result = delegate(reply + DONE)
    assert (output_of(result), outcomes(result)) == ("a\nb", ["ok"] * 3)
    assert [step["reply"] for step in result["agent"]["steps"]] == [reply + DONE, "", ""]


def test_the_model_is_told_of_each_block_and_of_those_that_a_failure_stopped(delegate, model):
    result = delegate(block("echo first") + block("exit 3") + block("touch f") + DONE, block("ls") + DONE)
    assert (output_of(result), outcomes(result)) == ("", ["ok", "error", "ok"])
    assert all(words in model.told(1) for words in ("first", "Exit code: 3", "after it did not run"))


@pytest.mark.parametrize(
    "unrun",
    [
        block("fs.writeFileSync('f', 'x')", "javascript"),
        block("touch f", ""),
        "Run ```bash touch f``` now.\n",
        "```bash\ntouch f",
    ],
)
def test_a_verdict_beside_a_block_that_did_not_run_is_not_accepted(delegate, model, unrun):
    result = delegate(f"{DONE}\n{block('true')}{unrun}", block("touch f; ls") + DONE)
    assert output_of(result) == "f\n" and "did not run" in model.told(1)


DRAFT = block("rm keep")


def test_blocks_that_a_step_only_writes_down_do_not_run(delegate):
    readme = f"Build:\n{block('make')}Clean:\n{DRAFT}"
    result = delegate(block(f"cat <<'Z' - keep\n{readme}Z") + DONE, files={"keep": "kept"})
    assert (output_of(result), outcomes(result)) == (readme + "kept", ["ok"])


@pytest.mark.parametrize(
    "reasoning",
    [
        f"Perhaps\n{DRAFT}No. [TASK_FAILED: hm]\n</think>\n\n",
        f"{DRAFT}No.</think>",
        f"{DRAFT.rstrip()}</think>\n",
        "```bash\nrm keep\n</think>\n",
        "```bash\nrm keep\nNo, wait.</think>So:\n",
        f"{DRAFT}</think>{DRAFT}</think>",
        f"Let me see.\n<Thinking>\n{DRAFT}</Thinking>\n",
        f"[THINK]{DRAFT}[/THINK]",
        f"{DRAFT}\0</think>",
    ],
)
def test_a_draft_in_the_reasoning_does_not_run(delegate, reasoning):
    result = delegate(reasoning + block("cat keep") + DONE, files={"keep": "kept"})
    assert (output_of(result), outcomes(result)) == ("kept", ["ok"])


@pytest.mark.parametrize("reply", [truncated(f"Perhaps\n{DRAFT}No, that wou"), f"Well.\n<think>\n{DRAFT}"])
def test_nothing_runs_of_reasoning_that_never_ended(delegate, reply):
    assert output_of(delegate(reply, block("cat keep") + DONE, files={"keep": "kept"})) == "kept"


def test_the_text_parts_of_a_message_are_read(delegate):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]},
        {"type": "reasoning", "text": DRAFT},
        *({"type": "text", "text": text} for text in ("So:", "```bash\ncat ", "keep\n```", DONE)),
    ]
    assert output_of(delegate(parts, files={"keep": "kept"})) == "kept"


@pytest.mark.parametrize("content", [None, "", " \n", []])
def test_no_empty_message_is_sent_back(delegate, model, content):
    assert output_of(delegate(content, block("echo 1") + DONE)) == "1\n"
    messages = model.asked[1][2]["messages"]
    assert [one["role"] for one in messages if one["content"].strip()] == [
        "system",
        "user",
        "assistant",
        "user",
    ]


@pytest.mark.parametrize(
    "replies",
    [
        [block("import warnings; warnings.warn('old'); open('f', 'w')", "python") + DONE],
        [block("echo 'WARNING: old' >&2; touch f") + DONE],
        [block("echo Cloning >&2; touch f"), DONE],
        [block("echo Cloning >&2; touch f") + DONE, DONE],
        [block("echo Cloning >&2; touch f") + DONE] * 2,
    ],
)
def test_stderr_is_no_failure_but_the_model_sees_any_that_is_not_a_warning(delegate, model, replies):
    result = delegate(*replies)
    assert (result["outcome"], result["files"][0]["path"], len(model.asked)) == ("ok", "f", len(replies))
    assert len(replies) == 1 or "Cloning" in model.told(1)


def test_a_failure_that_a_pipe_hides_does_not_complete_a_task(delegate, model):
    done = "[TASK_COMPLETED: tested]"
    result = delegate(block("false | tail") + done, block("true | tail") + done)
    assert (result["outcome"], len(model.asked)) == ("ok", 2)
    assert "Stage 1 of 2 in the last pipeline failed" in model.told(1)


def test_a_block_that_was_cut_off_does_not_run(delegate):
    assert outcomes(delegate("```bash\ntouch half", None, max_steps=2)) == [None, None]


def test_the_key_never_enters_the_sandbox(delegate):
    look = (
        "env; cat /proc/[0-9]*/{environ,cmdline} 2>/dev/null; grep -rs canary-mode[l] /run /etc ~ /tmp; true"
    )
    warm = "import os; print(os.environ, open('/proc/self/environ').read())"
    for step in (block(f"({look}) | tr '\\0' '\\n' | sort -u"), block(warm, "python")):
        result = delegate(step + DONE)
        assert "PATH=" in output_of(result) and KEY not in json.dumps(result)


def test_transient_errors_are_retried_and_the_step_runs_once(delegate, model):
    result = delegate((429, {}), HANG_UP, (503, {}), block("echo x >>f; cat f") + DONE)
    assert (output_of(result), len(model.asked)) == ("x\n", 4)


@pytest.mark.parametrize(
    ("reply", "hint"),
    [((401, {"error": {"message": f"bad key {KEY}"}}), "SANDLOT_MODEL_KEY"), ((200, [1]), "--model-url")],
)
def test_a_refusal_is_reported_at_once(delegate, model, reply, hint):
    result = delegate(block("true"), reply)
    assert (result["outcome"], result["cause"], outcomes(result)) == ("unavailable", "infrastructure", ["ok"])
    assert hint in result["hint"] and KEY not in result["hint"] and len(model.asked) == 2


def test_the_deadline_ends_a_silent_model_and_an_endless_step(delegate):
    assert delegate(HANG, timeout=0.5)["outcome"] == "timeout"
    sleeper = Sleeper()
    result = delegate(block(sleeper.command), block(f": again; {sleeper.command}"), timeout=1)
    assert (result["outcome"], result["limit"], result["exit_code"]) == ("timeout", "time", None)
    sleeper.wait_gone()


def test_a_client_that_leaves_ends_the_question(host, model):
    model.will_say(block("echo one"), HANG)
    events = host.events("POST", f"/v1/sandboxes/{host.create()}/agent", {"task": "t", "stream": True})
    texts = (data["text"] for name, data in events if name in ("stdout", "stderr"))
    assert "step 1" in next(texts) and "one\n" in texts
    wait_until(lambda: len(model.asked) == 2, "the model is asked again")
    events.close()
    assert model.caller_hung_up.wait(TIMEOUT_SECONDS)


@pytest.mark.parametrize("fields", [{}, {"context": "default"}])
def test_a_failed_run_goes_to_the_agent_only_if_asked(host, model, fields):
    request = {"code": "open('starts', 'a').write('x'); 1 / 0", "expect": ["out"], **fields}
    sandbox = host.create()
    model.will_say("[TASK_FAILED: no]", block("cp starts out; cat out") + DONE)
    assert (host.run(sandbox, **request)["agent"], model.asked) == (None, [])

    result = host.run(sandbox, **request, agent_fallback=True)
    assert (result["error"]["name"], result["agent"]["summary"]) == ("ZeroDivisionError", "no")
    assert "1 / 0" in model.told(0) and "ZeroDivisionError" in model.told(0)

    result = host.run(sandbox, **request, agent_fallback=True)
    assert output_of(result) == "xxx"
    assert [(one["method"] == "agent", one["outcome"]) for one in result["attempts"]] == [
        (False, "error"),
        (True, "ok"),
    ]
    assert output_of(host.run(sandbox, code="print(1)", agent_fallback=True)) == "1\n"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"code": "1"}, "task"),
        ({"task": ""}, "task"),
        ({"task": "t", "idempotent": True}, "idempotent"),
        ({"task": "t", "code": "1"}, "code"),
        ({"task": "t", "max_steps": 51}, "max_steps"),
    ],
)
def test_a_bad_request_is_refused(host, body, named):
    reply = host.request("POST", "/v1/agent", body)
    assert (reply.status, f"`{named}`" in reply.message) == (400, True)


def test_the_mcp_tool_shares_the_workspace_and_reports_progress(host, model):
    heard = []

    async def note(_progress, _total, message):
        heard.append(message)

    model.will_say(block("until [ -e go ]; do sleep 0.05; done; echo made | tee out"), DONE)
    with over_http(host) as client:
        call = client.start("shell_agent", note, task="make it", expect=["out"])
        wait_until(lambda: "[agent] step 1: running that in bash" in heard, "progress comes")
        client.ok("write_file", path="go", content="")
        text = text_of(call.result())
        assert client.ok("read_file", path="out") == "made\n"
    assert text.startswith("Task completed after 2 steps.\nSummary: all done\nStep 1 (bash, ok): made\n")
    assert text.endswith("Verification: VERIFIED exit=0")


def test_the_command_keeps_what_the_model_made(any_user, model, settings):
    model.will_say(block("echo 7 | tee out") + DONE, "[TASK_FAILED: too hard]")
    done = any_user.cli("agent", "--output", "kept", "--expect", "out", "make it", env=settings)
    assert (done.returncode, done.stdout, (any_user.home / "kept/out").read_text()) == (0, "7\n", "7\n")
    assert "echo 7" in done.stderr and "all done" in done.stderr
    done = any_user.cli("agent", "make it", env=settings)
    assert (done.returncode, "too hard" in done.stderr) == (1, True)


def test_the_other_commands_reach_the_model(sandlot, host, model, settings):
    model.will_say(*[f"{block('exit 1')}</think>{block('echo 7 >f')}{block('cat f')}{DONE}"] * 3)
    assert output_of(sandlot.run("1 / 0", "--agent-fallback", env=settings)) == "7\n"
    assert output_of(sandlot.batch([{"task": "t"}], env=settings)[0]) == "7\n"
    remote = {"SANDLOT_URL": host.url, "SANDLOT_API_KEY": host.key}
    assert sandlot.cli("agent", "--sandbox", host.create(), "t", env=remote).stdout == "7\n"


def test_an_interrupt_ends_the_command(sandlot, model, settings):
    model.will_say(HANG)
    child = sandlot.popen("agent", "t", env=settings)
    wait_until(lambda: model.asked, "the model is asked")
    child.send_signal(signal.SIGINT)
    assert child.wait(TIMEOUT_SECONDS) == -signal.SIGINT


def test_with_no_model_every_door_says_how_to_configure_one(sandlot, server):
    done = sandlot.cli("agent", "t")
    assert (done.returncode, "SANDLOT_MODEL_URL" in done.stderr) == (125, True)
    assert "SANDLOT_MODEL_URL" in server.request("POST", "/v1/agent", {"task": "t"}).message
    result = sandlot.run("1 / 0", "--agent-fallback")
    assert result["outcome"] == "error" and "SANDLOT_MODEL_URL" in result["attempts"][-1]["detail"]
    with over_stdio(sandlot) as client:
        assert "SANDLOT_MODEL_URL" in client.fails("shell_agent", task="t")


@pytest.mark.parametrize(
    ("padding", "limit"),
    [([0] * 100_000, "100000 values"), ("x" * (1 << 20), "limit")],
    ids=["values", "bytes"],
)
def test_a_reply_past_a_limit_fails_the_call(delegate, padding, limit):
    result = delegate((200, {"choices": [{"message": {"content": block("touch f")}}], "padding": padding}))
    assert (result["outcome"], result["files"], limit in result["hint"]) == ("unavailable", [], True), result
