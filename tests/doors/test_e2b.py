"""E2B's Python SDKs in one sandbox: commands, terminals, files and the interpreter."""

import asyncio
import base64
import contextlib
import gzip
import io
import json
import urllib.parse

import e2b
import pytest
from e2b import CommandExitException, FilesystemEventType, FileType, PtySize, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

from support.e2b_sdk import pointed_at
from support.program import wait_until


@pytest.fixture(scope="module")
def sandbox(shared_server):
    with pointed_at(shared_server), Sandbox.create(envs={"V": "a b'c"}, timeout=900) as made:
        yield made


@pytest.fixture
def anonymous(shared_server):
    return shared_server.client(None)


def failure_of(sandbox, command, **options):
    with pytest.raises(CommandExitException) as caught:
        sandbox.commands.run(command, **options)
    return caught.value


def test_commands_run_as_user_at_home(sandbox):
    said = sandbox.commands.run('echo "$(id -un) $PWD $V $W $E2B_SANDBOX_ID"', envs={"W": "w"}, user="user")
    assert said.stdout == f"user /home/user a b'c w {sandbox.sandbox_id}\n"
    assert sandbox.commands.run("pwd", cwd="/tmp").stdout == "/tmp\n"
    with pytest.raises(e2b.InvalidArgumentException, match="made as `user`"):
        sandbox.commands.run("true", user="root")
    with pytest.raises(e2b.InvalidArgumentException, match="absent"):
        sandbox.commands.run("true", cwd="absent")


def test_a_hint_names_the_sdks_own_setting(sandbox):
    assert "to `allow_out`" in failure_of(sandbox, "curl -sf https://api.example.invalid").error
    cell = sandbox.run_code("import urllib.request as r; r.urlopen('https://api.example.invalid')")
    assert "to `allow_out`" in cell.error.traceback


def test_a_failed_command_keeps_its_streams_apart(sandbox):
    failed = failure_of(sandbox, "echo o; echo e >&2; exit 3")
    assert (failed.stdout, failed.stderr, failed.exit_code, failed.error) == (
        "o\n",
        "e\n",
        3,
        "exit status 3",
    )
    assert failure_of(sandbox, "zz_absent_tool").exit_code == 127


def test_long_output_arrives_whole(sandbox):
    assert sandbox.commands.run("seq 1000000").stdout == "".join(f"{n}\n" for n in range(1, 1000001))
    assert sandbox.commands.run(r"printf '\346\227'; sleep 0.2; printf '\245'").stdout == "日"


def test_a_timeout_kills_descendants_and_an_exit_does_not(sandbox):
    sandbox.commands.run("sleep 901 & echo up")
    with pytest.raises(TimeoutException):
        sandbox.commands.run("setsid sleep 902 & sleep 903", timeout=1)
    wait_until(
        lambda: sandbox.commands.run("pgrep -axf 'sleep 90.' | cut -d' ' -f3").stdout == "901\n",
        "only the first sleep is left",
    )


def test_a_background_command_takes_input_and_can_be_rejoined(sandbox):
    first = sandbox.commands.run("cat; exit 6", background=True, stdin=True, envs={"A": "1"})
    [listed] = [process for process in sandbox.commands.list() if process.pid == first.pid]
    assert (listed.cmd, listed.args[-1], listed.envs) == ("/bin/bash", "cat; exit 6", {"A": "1"})
    first.disconnect()
    second = sandbox.commands.connect(first.pid)
    second.send_stdin("ty")
    sandbox.commands.stream_input(first.pid, ["p", b"ed"])
    second.close_stdin()
    with pytest.raises(CommandExitException) as caught:
        second.wait()
    assert (caught.value.stdout, caught.value.exit_code) == ("typed", 6)


def test_a_killed_command_is_gone(sandbox):
    running = sandbox.commands.run("sleep 600", background=True)
    assert running.kill()
    assert not running.kill()
    with pytest.raises(CommandExitException, match="-1") as caught:
        running.wait()
    assert caught.value.error.startswith("signal: killed")
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.connect(999999)
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.stream_input(running.pid, ["late"])


def test_a_terminal_is_resized(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.resize(terminal.pid, PtySize(rows=33, cols=111))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    screen = []
    assert terminal.wait(on_pty=screen.append).exit_code == 0
    assert b"33 111" in b"".join(screen)


@pytest.mark.parametrize("how", [{}, {"use_octet_stream": True}, {"gzip": True}])
def test_files_round_trip(sandbox, how):
    for name, content in {'d/売上 #2 100%+é".csv': bytes(range(256)) * 2000, "empty": b""}.items():
        written = sandbox.files.write(name, io.BytesIO(content), **how)
        assert written.path == f"/home/user/{name}"
        assert sandbox.files.read(name, format="bytes") == content


def test_a_write_has_the_users_own_rights(sandbox):
    sandbox.commands.run("echo old >shut; chmod 444 shut; mkdir box; touch box/open; chmod 555 box")
    with pytest.raises(e2b.SandboxException, match="Permission denied"):
        sandbox.files.write("shut", "new")
    sandbox.files.write("box/open", "new", metadata={"who": "me"})
    assert sandbox.commands.run("cat shut box/open").stdout == "old\nnew"
    assert sandbox.files.get_info("box/open").metadata == {"who": "me"}


def test_names_are_listed_moved_and_removed(sandbox):
    files = sandbox.files
    names = ['tree/a "q" \\ é', "tree/sub/b"]
    files.write_files([{"path": name, "data": name} for name in names], metadata={"Who": "me"})
    sandbox.commands.run("ln -s sub tree/link")
    listed = files.list("tree", depth=2)
    assert [entry.name for entry in listed] == ['a "q" \\ é', "link", "sub", "b"]
    assert [entry.type for entry in listed] == [FileType.FILE, FileType.SYMLINK, FileType.DIR, FileType.FILE]
    assert (listed[1].symlink_target, listed[3].metadata) == ("/home/user/tree/sub", {"who": "me"})

    moved = files.rename("tree/sub/b", "~/tree/new/c")
    facts = moved.path, moved.size, moved.mode, moved.permissions, moved.owner, moved.metadata
    assert facts == ("/home/user/tree/new/c", 10, 0o644, "-rw-r--r--", "user", {"who": "me"})
    files.write("tree/new/c", "again")
    assert files.get_info("tree/new/c").metadata is None
    assert [files.make_dir("tree/d"), files.make_dir("tree/d"), files.exists("tree/new/c/x")] == [1, 0, 0]
    with pytest.raises(e2b.InvalidArgumentException):
        files.make_dir("tree/new/c")
    files.remove("tree")
    files.remove("tree")
    with pytest.raises(e2b.FileNotFoundException):
        files.read("tree/new/c")


def test_a_watcher_is_polled(sandbox):
    sandbox.files.make_dir("watched/deep")
    watcher = sandbox.files.watch_dir("watched", recursive=True, include_entry=True)
    sandbox.files.write("watched/deep/f", "x")
    created = wait_until(watcher.get_new_events, "the watcher reports")[0]
    assert (created.type, created.name, created.entry.size) == (FilesystemEventType.CREATE, "deep/f", 1)
    watcher.stop()


def test_signed_addresses_open_one_file_for_one_purpose(sandbox, anonymous):
    def ask(method, url, *rest):
        return anonymous.request(method, "/files?" + urllib.parse.urlsplit(url).query, *rest)

    upload, download = sandbox.upload_url("s +é"), sandbox.download_url("s +é", "user", 600)
    packed = gzip.compress(b"sig") + gzip.compress(b"ned")
    assert ask("POST", upload, packed, {"Content-Encoding": "gzip"}).status == 200
    assert b"cut short" in ask("POST", upload, packed[:-4], {"Content-Encoding": "gzip"}).body
    assert ask("GET", download).body == b"signed"
    assert ask("GET", upload).status == ask("POST", download, b"").status == 401
    assert ask("GET", download.replace("path=s", "path=t")).status == 401
    expired = ask("GET", sandbox.download_url("s +é", use_signature_expiration=-5))
    assert expired.json == {"code": 401, "message": "signature is already expired"}


def test_a_sandbox_opens_only_to_its_own_token(sandbox, anonymous):
    def status(path, headers):
        named = {"E2b-Sandbox-Id": sandbox.sandbox_id} | headers
        return anonymous.request("POST", path, {"code": "1", "path": "."}, named).status

    traffic = sandbox.traffic_access_token
    with Sandbox.create() as other:
        wrong = [{}, {"X-Access-Token": other._envd_access_token}, {"X-Access-Token": traffic}]
    for path in "/execute", "/files?path=x", "/filesystem.Filesystem/Stat", "/process.Process/List":
        assert {status(path, headers) for headers in [*wrong, {"E2B-Traffic-Access-Token": traffic}]} == {401}
    assert {status("/contexts", headers) for headers in wrong} == {401}


def test_a_malformed_stream_gets_its_error_in_the_last_message(sandbox, anonymous):
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": sandbox._envd_access_token}
    headers["Content-Type"] = "application/connect+json"
    for body in b"", b"\0\0\0\0\x09{}", b"\0\0\0\0\x02{}", b"\1\0\0\0\x02{}", b"\0\xff\xff\xff\xff":
        reply = anonymous.request("POST", "/process.Process/Start", body, headers)
        assert (reply.status, reply.body[0]) == (200, 2)
        assert json.loads(reply.body[5:])["error"]["code"] == "invalid_argument"


def test_a_stream_says_that_its_sandbox_was_killed(sandbox, anonymous):
    doomed = Sandbox.create()
    headers = {"E2b-Sandbox-Id": doomed.sandbox_id, "X-Access-Token": doomed._envd_access_token}
    start = b'{"process": {"cmd": "sleep", "args": ["600"]}}'
    framed = len(start).to_bytes(5, "big") + start
    with contextlib.closing(anonymous.send("POST", "/process.Process/Start", framed, headers)) as connection:
        response = connection.getresponse()
        doomed.kill()
        last = response.read().rpartition(b"\2\0\0\0")[2][1:]
    assert json.loads(last)["error"]["code"] == "unavailable"


def test_cells_keep_state_and_send_whole_lines(sandbox):
    first = sandbox.run_code("import os, sys; x = 6; print('a', 'b\u2028'); print('e', file=sys.stderr)")
    assert (first.logs.stdout, first.logs.stderr, first.results) == (["a b\u2028\n"], ["e\n"], [])
    second = sandbox.run_code("f\"{x * 7} {os.getcwd()} {os.environ['V']}\"", envs={"V": "once"})
    assert (second.text, second.execution_count) == ("42 /home/user once", first.execution_count + 1)
    assert sandbox.run_code("os.environ['V']").text == "a b'c"
    failed = sandbox.run_code("print('before', end=''); 1 / 0")
    assert (failed.logs.stdout, failed.error.name) == (["before"], "ZeroDivisionError")
    assert "1 / 0" in failed.error.traceback


def test_each_language_has_a_context(sandbox):
    assert sandbox.run_code("await Promise.resolve({a: [1]})", language="js").results[0].json == {"a": [1]}
    assert sandbox.run_code("const n: number = 6; n * 7", language="ts").text == "42"
    sandbox.run_code("A=kept", language="bash")
    assert sandbox.run_code("echo $A $PWD", language="bash").logs.stdout == ["kept /home/user\n"]
    assert sandbox.run_code("(exit 4)", language="bash").error.value == "4"
    with pytest.raises(e2b.SandboxException, match="choose one of"):
        sandbox.run_code("1", language="java")


def test_contexts_are_made_restarted_and_removed(sandbox):
    context = sandbox.create_code_context(cwd="/tmp")
    *defaults, newest = sandbox.list_code_contexts()
    assert (newest.id, newest.language, newest.cwd) == (context.id, "python", "/tmp")
    [javascript] = [each for each in defaults if each.language == "javascript"]
    assert sandbox.run_code("typeof process", context=javascript).text == "object"
    assert sandbox.run_code("y = 1; y", context=context).text == "1"
    sandbox.restart_code_context(context)
    assert sandbox.run_code("y", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    with pytest.raises(e2b.NotFoundException):
        sandbox.run_code("1", context=context)


def test_rich_results(sandbox):
    code = """
import matplotlib.pyplot as plt, pandas
figure, (left, right) = plt.subplots(1, 2)
left.bar(["u", "v"], [2, 7]); right.plot([1, 2], [3, 4]); plt.show()
display({"text/markdown": "*m*", "x/y": "z"}, raw=True)
pandas.DataFrame({"a": [1, 2]})
"""
    figure, shown, frame = sandbox.run_code(code).results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    bars, line = figure.chart.elements
    assert ([bar.value for bar in bars.elements], line.elements[0].points) == ([2, 7], [(1, 3), (2, 4)])
    assert (shown.markdown, shown.extra, shown.is_main_result) == ("*m*", {"x/y": "z"}, False)
    assert (frame.data, "<table" in frame.html, frame.is_main_result) == ({"a": [1, 2]}, True, True)


def test_a_dataframe_that_is_cut_short_says_so(sandbox):
    whole, cut = (
        sandbox.run_code(f"import pandas; pandas.DataFrame({{'n': range({n})}})") for n in (1000, 1001)
    )
    assert whole.results[0].data == cut.results[0].data and whole.logs.stderr == []
    assert "only the start of a DataFrame of 1001 rows" in "".join(cut.logs.stderr)


def test_a_client_that_leaves_interrupts_its_cell_and_a_crash_is_told(sandbox):
    context = sandbox.create_code_context()
    sandbox.run_code("k = 8", context=context)
    with pytest.raises(TimeoutException):
        sandbox.run_code("while True: pass", context=context, timeout=1)
    assert sandbox.run_code("k", context=context).text == "8"
    crashed = sandbox.run_code("import os; os.kill(os.getpid(), 9)", context=context)
    assert crashed.error.name == "UnexpectedEndOfExecution"
    assert sandbox.run_code("k", context=context).text == "8"


def test_the_asynchronous_sdk(sandbox):
    async def use():
        async with await AsyncSandbox.create() as box:
            events = asyncio.Queue()
            watch = await box.files.watch_dir("~", events.put_nowait)
            await box.files.write("f", "6")
            assert (await asyncio.wait_for(events.get(), 60)).name == "f"
            await watch.stop()
            command, cell = await asyncio.gather(box.commands.run("cat f"), box.run_code("6 * 7"))
            assert (command.stdout, cell.text) == ("6", "42")

            started = asyncio.Event()
            running = await box.commands.run("sleep 600", background=True)
            code = "import time; print(1); time.sleep(600)"
            sleeping = asyncio.create_task(box.run_code(code, on_stdout=lambda _: started.set()))
            await asyncio.wait_for(started.wait(), 60)
        for cut_short in running.wait(), sleeping:
            with pytest.raises(TimeoutException, match="killed"):
                await cut_short

    asyncio.run(use())


def test_smolagents_runs_its_code_here(sandbox):
    from smolagents import AgentLogger, E2BExecutor, FinalAnswerTool, LogLevel

    executor = E2BExecutor([], AgentLogger(LogLevel.OFF))
    try:
        # The tool's source names Pillow and NumPy, which the sandbox has; nothing may be fetched.
        executor.installed_packages = ["PIL", "numpy"]
        executor.send_tools({"final_answer": FinalAnswerTool()})
        executor.send_variables({"numbers": (6, 7)})
        step = executor("product = numbers[0] * numbers[1]; print('thinking'); product")
        assert (step.output, step.logs, step.is_final_answer) == ("42", "thinking\n", False)
        answer = executor("final_answer({'is': product})")
        assert (answer.output, answer.is_final_answer) == ({"is": 42}, True)
    finally:
        executor.cleanup()
