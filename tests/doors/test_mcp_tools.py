"""What each MCP tool does and says, through the official Python client."""

import base64
import json
import re

import pytest

from support.host_processes import Sleeper
from support.mcp_clients import blocks_of, over_stdio, text_of

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


@pytest.fixture(scope="module")
def shared_agent(open_sandlot):
    with open_sandlot() as sandlot, over_stdio(sandlot, "--structured-content", "on") as agent:
        yield agent


@pytest.fixture
def agent(shared_agent):
    yield shared_agent
    shared_agent.ok("reset_sandbox")
    shared_agent.sh("find /workspace -mindepth 1 -delete")


def test_a_clean_run_is_told_in_few_words(agent):
    assert agent.ok("run_code", code="print(6 * 7)") == (
        "STDOUT:\n42\nOutcome: ok\nCwd: /workspace\nVerification: VERIFIED exit=0"
    )


def test_structured_content_is_the_result_object(agent, sandlot):
    assert agent.call("run_code", code="1").structured_content.keys() == sandlot.run("1").keys()


def test_a_failed_run_has_its_streams_apart_and_a_hint(agent):
    text = agent.fails("run_code", code="print('before')\nimport zz_absent")
    assert re.match(
        r"STDERR:\nTraceback.*zz_absent'\nSTDOUT:\nbefore\nExit code: 1\nOutcome: error", text, re.S
    )
    assert "Hint: The module `zz_absent` is not installed" in text
    assert text.endswith("Verification: UNVERIFIED exit=1 (error)")


def test_verification_goes_by_exit_codes_and_points_out_stderr(agent):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test(self): assert {}\n"
    agent.ok("write_file", path="test_it.py", content=test.format(False))
    assert agent.ok("run_shell", command="python3 -m unittest 2>&1 | tail -3").endswith(
        "Verification: UNVERIFIED exit=0 (stage 1 of the last pipeline exited with 1)"
    )
    agent.ok("write_file", path="test_it.py", content=test.format(True))
    assert agent.ok("run_shell", command="python3 -m unittest").endswith(
        "Verification: VERIFIED exit=0 (stderr is not empty, so read it)"
    )


def test_a_timeout_keeps_the_output(agent):
    text = agent.fails("run_shell", command="echo begun; sleep 30", timeout=0.3)
    assert text.startswith("begun\nOutcome: timeout\n")


@pytest.mark.parametrize(
    ("language", "code"), [("JS", "console.log(6 * 7)"), ("node", "console.log(42)"), ("sh", "echo 42")]
)
def test_languages_go_by_their_usual_names(agent, language, code):
    assert agent.ok("run_code", code=code, language=language).startswith("STDOUT:\n42\n")


def test_arguments_are_passed_as_data(agent):
    agent.sh("mkdir sub")
    code = "import os, sys; print(sys.argv[1:], os.environ['A'], os.getcwd(), input())"
    text = agent.ok("run_code", code=code, argv=["$(x) y"], env={"A": "'b"}, cwd="workspace/sub", stdin="in")
    assert "['$(x) y'] 'b /workspace/sub in" in text
    assert "Cwd: /workspace/sub" in text


def test_an_empty_optional_argument_is_an_absent_one(agent):
    assert agent.ok("run_code", code="print(1)", language="", cwd="", stdin="").startswith("STDOUT:\n1\n")
    assert agent.sh("pwd", shell="") == "/workspace\n"
    assert agent.cell("2", context="")["value"] == "2"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import sys; print('ValueError ignored', file=sys.stderr); raise ValueError('a' + 'bc')"),
        ("javascript", "console.error('Error ignored'); throw new Error('a' + 'bc')"),
    ],
)
def test_an_exception_is_told_once_whatever_else_stderr_holds(agent, language, code):
    assert agent.cell(code, language=language)["stderr"].count("Error: abc") == 1
    assert agent.fails("run_code", code=code, language=language).count("Error: abc") == 1


def test_run_code_forgets_variables_and_a_cell_keeps_them(agent):
    agent.ok("run_code", code="x = 1")
    assert "NameError" in agent.fails("run_code", code="x")
    assert agent.cell("x = 20; print('set')")["stdout"] == "set\n"
    failed = agent.cell("1 / 0")
    assert (failed["success"], failed["exit_code"]) == (False, 1)
    assert "ZeroDivisionError" in failed["stderr"]
    kept = agent.cell("x + 22")
    assert (kept["success"], kept["exit_code"], kept["value"]) == (True, 0, "42")
    assert kept["message"] == "Verification: VERIFIED exit=0"
    assert kept["sandbox_id"]


def test_a_printed_artifact_is_exported(agent):
    code = (
        "open('/tmp/a b.csv', 'w').write('1,2'); print('ARTIFACT_PATH:/tmp/a b.csv\\nARTIFACT_PATH:/tmp/no')"
    )
    result = agent.call("execute_code_sandbox", code=code)
    told = json.loads(text_of(result))
    assert (told["downloaded_artifacts"], told["missing_artifacts"]) == (["/tmp/a b.csv"], ["/tmp/no"])
    assert agent.read(blocks_of(result, "resource_link")[0].uri).text == "1,2"


def test_an_artifact_amid_long_output_is_exported(agent):
    code = "open('f', 'w').write('1'); print('x' * 9000, 'ARTIFACT_PATH:f', 'x' * 9000, sep='\\n')"
    assert agent.cell(code)["downloaded_artifacts"] == ["/workspace/f"]


def test_contexts_keep_their_variables_apart(agent):
    context = agent.call("contexts", action="create").structured_content["id"]
    agent.cell("x = 'own'", context=context)
    agent.cell("x = 'default'")
    assert agent.cell("x", context=context)["value"] == "'own'"
    assert f"Context {context}: python, 2 cells" in agent.ok("contexts")
    agent.ok("contexts", action="delete", context=context)
    assert context in agent.fails("execute_code_sandbox", code="x", context=context)
    assert agent.cell("x")["value"] == "'default'"


def test_run_shell_is_bash_with_heredocs(agent):
    text = agent.ok("run_shell", command="python3 - <<'EOF'\nprint('$HOME')\nEOF\n[[ a ]] && echo warn >&2")
    assert text.startswith("$HOME\n[STDERR]\nwarn\nOutcome: ok")
    assert agent.ok("run_shell", command="true").startswith("(no output)\n")


def test_only_a_named_shell_keeps_its_directory(agent):
    agent.sh("cd /tmp")
    agent.sh("cd /tmp", shell="main")
    assert (agent.sh("pwd"), agent.sh("pwd", shell="main")) == ("/workspace\n", "/tmp\n")


def test_long_output_keeps_its_ends_and_names_the_whole(agent):
    result = agent.call("sandbox_exec", command="seq 500000 | sed 's/$/é/'; seq 5000 >&2")
    text, told = text_of(result), result.structured_content
    assert len(text) < 21000
    assert told["stdout"].startswith("1é\n") and told["stdout"].endswith("500000é\n")
    assert "\ufffd" not in text
    assert (told["truncated"], told["files"]) == (True, [])
    assert f"Full output: {told['stdout_file']} ({told['stdout_bytes']} B), {told['stderr_file']}" in text
    agent.sh(
        f"seq 500000 | sed 's/$/é/' | cmp - {told['stdout_file']} && seq 5000 | cmp - {told['stderr_file']}"
    )


def test_old_saved_output_is_removed(agent):
    for _ in range(12):
        agent.sh("seq 3000; seq 3000 >&2")
    assert 19 <= int(agent.sh("ls /tmp/sandlot-output | wc -l")) <= 21


def test_bytes_that_are_not_text_do_not_break_the_client(agent):
    assert agent.ok("run_shell", command=r"printf 'a\xff\0b'; touch $'\xfe'").startswith("a\ufffd\0b\n")
    assert "\ufffd" in agent.ok("list_dir")


def test_image_files_are_shown_and_others_linked(agent):
    result = agent.call(
        "run_shell", command=f"base64 -d <<<{PIXEL} >a.png; echo no >fake.png; echo hi >'b #1.txt'"
    )
    assert [(image.mime_type, image.data) for image in blocks_of(result, "image")] == [("image/png", PIXEL)]
    assert [agent.read(link.uri).text for link in blocks_of(result, "resource_link")] == ["hi\n", "no\n"]
    assert "Files: a.png (created, 70 B), b #1.txt (created, 3 B)" in text_of(result)
    assert blocks_of(agent.call("read_file", path="a.png"), "image")[0].data == PIXEL


def linked(result):
    return [link.name for link in blocks_of(result, "resource_link")]


def test_links_go_to_likely_outputs(agent):
    agent.sh(
        "git init -q /tmp/origin && cd /tmp/origin && mkdir -p .github docs && "
        f"base64 -d <<<{PIXEL} >docs/logo.png && for i in {{1..30}}; do echo >.github/$i.md; done && "
        "echo >README.md && git add . && git -c user.name=a -c user.email=a@example.org commit -qm first"
    )
    cloned = agent.call("run_shell", command="git clone -q /tmp/origin && echo 1 >summary.txt")
    assert (linked(cloned), blocks_of(cloned, "image")) == (["summary.txt"], [])
    assert "Files: summary.txt (created, 2 B), origin/" in text_of(cloned)
    assert linked(agent.call("run_shell", command="git clone -q --bare /tmp/origin")) == []

    cache = "mkdir -p .pytest_cache/v && echo >.pytest_cache/v/lastfailed && echo >origin/notes.md"
    assert linked(agent.call("run_shell", command=cache)) == ["notes.md"]
    build = "mkdir a; for i in {1..30}; do echo >a/$i.o; done; echo >a/z.PDF; echo >/tmp/asked.bin"
    assert linked(agent.call("run_shell", command=build, expect=["/tmp/asked.bin"])) == ["asked.bin", "z.PDF"]


def test_pictures_that_find_no_room_are_counted(agent):
    code = f"""
import base64
class Picture:
    def __init__(self, n): self.n = n
    def _repr_png_(self): return base64.b64decode('{PIXEL}') + bytes(self.n)
for n in range(20): display(Picture(n))"""
    result = agent.call("execute_code_sandbox", code=code)
    assert (len(blocks_of(result, "image")), len(linked(result))) == (8, 10)
    assert "no room for 2 of the pictures" in json.loads(text_of(result))["notice"]


def test_a_chart_too_large_to_show_is_linked(agent):
    code = "import numpy, matplotlib.pyplot as p\n"
    code += "p.figure(figsize=(9, 9)).figimage(numpy.random.rand(900, 900, 3))"
    result = agent.call("run_code", code=code)
    assert len(result.model_dump_json()) < 1 << 20
    assert base64.b64decode(agent.read(blocks_of(result, "resource_link")[0].uri).blob).startswith(b"\x89PNG")


def test_a_file_is_the_same_to_every_tool(agent):
    assert agent.ok("write_file", path="workspace/d/é.txt", content="é\r\n") == (
        "Wrote 3 characters to /workspace/d/é.txt"
    )
    assert agent.ok("read_file", path="d/é.txt") == agent.sh("cat d/é.txt") == "é\r\n"
    assert agent.ok("read_file", file_path="/workspace/d/é.txt", filetype="txt") == "é\r\n"
    assert re.search(r"^-rw-r--r-- +4 \S+ \S+ é.txt$", agent.ok("workspace_ls", path="workspace/d"), re.M)
    assert re.search(r"^drwx.* d\n.* d/é.txt$", agent.ok("list_dir", depth=2), re.M)
    assert "absent" in agent.fails("read_file", path="absent")


def test_a_write_has_the_users_own_rights(agent):
    agent.sh("echo old >shut; chmod 444 shut; mkdir box; touch box/open; chmod 555 box")
    assert "Permission denied" in agent.fails("write_file", path="shut", content="new")
    assert "Permission denied" in agent.fails("edit_file", path="shut", old_string="old", new_string="new")
    agent.ok("write_file", path="box/open", content="new")
    assert agent.sh("cat shut box/open; chmod 755 box") == "old\nnew\n"


def test_a_long_file_is_read_in_pages(agent):
    content, read, offset = "a" + "é" * 70000, "", 0
    agent.ok("write_file", path="long", content=content)
    while more := re.search(
        r"\n\[.*offset=(\d+)]$", page := agent.ok("read_file", path="long", offset=offset)
    ):
        read, offset = read + page[: more.start()], int(more[1])
    assert offset and read + page == content
    assert "past the end" in agent.fails("read_file", path="long", offset=200_000)


def test_an_edit_must_be_unambiguous(agent):
    agent.sh("printf 'a a b' >f; chmod 750 f; ln -s f link")
    assert "2 times" in agent.fails("edit_file", path="f", old_string="a", new_string="x")
    assert "does not hold" in agent.fails("edit_file", path="f", old_string="z", new_string="x")
    assert "empty" in agent.fails("edit_file", path="f", old_string="", new_string="x")
    agent.ok("edit_file", path="link", old_string=" b", new_string="")
    assert "2 occurrences" in agent.ok(
        "edit_file", path="f", old_string="a", new_string="aa", replace_all=True
    )
    assert agent.sh("cat f; stat -c ' %a' f") == "aa aa 750\n"


def test_an_edit_keeps_a_files_line_ends_and_mark(agent):
    agent.ok("write_file", path="f", content="\ufeffone\r\ntwo\r\n")
    agent.ok("edit_file", path="f", old_string="one\ntwo", new_string="1\n2\n3")
    assert agent.ok("read_file", path="f") == "\ufeff1\r\n2\r\n3\r\n"


def test_edits_sent_together_all_take_effect(agent):
    agent.ok("write_file", path="f", content="abcdefghij")
    calls = [agent.start("edit_file", path="f", old_string=c, new_string=c.upper()) for c in "abcdefghij"]
    assert not any(call.result().is_error for call in calls)
    assert agent.ok("read_file", path="f") == "ABCDEFGHIJ"


def start_job(agent, command):
    return agent.call("run_shell", command=command, background=True).structured_content["job_id"]


def test_a_job_runs_on_while_its_log_is_read(agent):
    job = start_job(agent, "echo one; until [ -e go ]; do sleep 0.02; done; echo two >&2; exit 3")
    assert f"Job {job}: running" in agent.ok("sandbox_status")
    assert f"Job {job}: running" in agent.ok("job_logs", job_id=job)
    agent.sh("touch go")
    assert "STDOUT:\none\nSTDERR:\ntwo\n" in agent.fails("job_logs", job_id=job, wait=30)
    rest = agent.call("job_logs", job_id=job, offset=4).structured_content
    assert (rest["output"], rest["exit_code"], rest["running"]) == ("two\n", 3, False)


def test_a_logs_tail_begins_at_a_character(agent):
    job = start_job(agent, "printf '日%.0s' {1..9000}")
    assert agent.call("job_logs", job_id=job, wait=30).structured_content["output"] == "日" * 3333


SERVER = "python3 -m http.server -b 127.0.0.1"


def test_interrupting_a_servers_job_stops_the_server(agent):
    job = agent.call("serve", code="", command=f"{SERVER} $PORT").structured_content["process"]
    assert f"Job {job}: ended" in agent.ok("job_interrupt", job_id=job)
    assert agent.call("sandbox_status").structured_content["services"] == []


def test_a_server_can_be_stopped_by_its_host_port(agent):
    port = agent.call("serve", command=f"{SERVER} $PORT").structured_content["host_port"]
    assert "47200" in agent.ok("stop_serve", port=port)


def test_fetch_url_reaches_a_server_that_a_command_started(agent):
    agent.sh(r"echo started >app.log; printf 'a\0' >app.bin")
    agent.sh(f"{SERVER} 8000 &>/dev/null & until curl -s localhost:8000; do sleep 0.02; done")
    assert agent.ok("fetch_url", url="http://localhost:8000/app.log") == "started\n"
    assert "not text" in agent.fails("fetch_url", url="http://localhost:8000/app.bin")


@pytest.mark.parametrize("prelude", ["", "trap '' INT; "])
def test_a_job_can_be_interrupted(agent, prelude):
    sleeper = Sleeper()
    job = start_job(agent, prelude + sleeper.command)
    sleeper.wait_started()
    assert f"Job {job}: ended" in agent.ok("job_interrupt", job_id=job)
    sleeper.wait_gone()


def test_a_reset_ends_processes_and_keeps_files(agent):
    sleeper = Sleeper()
    start_job(agent, sleeper.command)
    agent.cell("x = open('kept', 'w').write('yes')")
    sleeper.wait_started()
    agent.ok("reset_sandbox")
    sleeper.wait_gone()
    assert agent.ok("read_file", path="kept") == "yes"
    assert "NameError" in agent.cell("x")["stderr"]


@pytest.mark.parametrize(
    ("tool", "arguments", "complaint"),
    [
        ("run_code", {}, "`code` is required"),
        ("run_code", {"code": 1}, "`code` must be a string"),
        ("run_code", {"code": "1", "timeout": -1}, "`timeout` must be"),
        ("run_code", {"code": "1", "language": "cobol"}, "choose one of python"),
        ("run_code", {"code": "1", "argv": [1]}, "`argv` must be"),
        ("run_code", {"code": "1", "sandbox": "other"}, "other"),
        ("run_shell", {"cmd": "ls"}, "no argument `cmd`; this tool takes command"),
        ("read_file", {"path": "a\0b"}, "without NUL"),
        ("write_file", {"path": "/usr/x", "content": ""}, "Read-only"),
        ("serve", {"code": "1", "port": 5}, "index from 0 to 4"),
        ("serve", {"code": "raise SystemExit('gave up')"}, "gave up"),
        ("stop_serve", {"slot_id": 3}, "no server"),
        ("fetch_url", {"url": "ftp://localhost/x"}, "must begin with http"),
        ("job_logs", {"job_id": "absent"}, "absent"),
        ("contexts", {"action": "dance"}, "`action` must be"),
    ],
)
def test_a_bad_argument_is_named(shared_agent, tool, arguments, complaint):
    assert complaint in shared_agent.fails(tool, **arguments)
