"""Daytona's Python SDK, unmodified: what runs inside one sandbox, on a server without root."""

import asyncio
import base64
import contextlib
import io
import os
import signal
import subprocess

import daytona
import pytest
import requests
import websocket
from daytona import CodeRunParams, FileDownloadRequest, FileUpload, PtySize, SessionExecuteRequest
from daytona.common import errors
from daytona_toolbox_api_client import ApiException

from support.daytona_sdk import daytona_pointed_at, environment
from support.host_processes import living
from support.program import ROOT, unused_uid, wait_until
from support.server import Server


@pytest.fixture(scope="module")
def own_server(open_sandlot):
    with (
        open_sandlot(unused_uid()) as instance,
        contextlib.closing(Server(instance)) as running,
        daytona_pointed_at(running),
    ):
        yield running


@pytest.fixture(scope="module")
def sandbox(own_server):
    return daytona.Daytona().create(daytona.CreateSandboxFromSnapshotParams(env_vars={"V": "a b'c"}))


@pytest.fixture
def session(sandbox, request):
    """Runs a command in a session named after the test."""
    name = request.node.name

    def run(command, **options):
        return sandbox.process.execute_session_command(
            name, SessionExecuteRequest(command=command, **options)
        )

    run.id = name
    sandbox.process.create_session(name)
    yield run
    sandbox.process.delete_session(name)


def test_exec_gives_both_streams_in_order_and_any_exit_code(sandbox):
    reply = sandbox.process.exec('echo 1; echo 2 >&2; echo "$PWD $V $W"; exit 3', cwd="/tmp", env={"W": "$x"})
    assert (reply.exit_code, reply.result, reply.artifacts.charts) == (3, "1\n2\n/tmp a b'c $x\n", [])
    assert sandbox.process.exec("kill -9 $$").exit_code == 137
    assert sandbox.process.exec(r"printf 'a\377\000b'").result == "a\ufffd\0b"
    assert sandbox.process.exec("seq 500000").result.split() == [str(n) for n in range(1, 500001)]
    lost = sandbox.process.exec("true", cwd="/absent")
    assert lost.exit_code == -1 and "/absent" in lost.result


def test_the_home_folder_is_the_working_one_by_either_name(sandbox):
    assert sandbox.get_work_dir() == sandbox.get_user_home_dir() == "/home/user"
    sandbox.fs.upload_file(b"found", "/home/daytona/here")
    assert sandbox.process.exec("cat here").result == "found"


def test_a_timeout_is_an_error_that_names_the_limit(sandbox):
    with pytest.raises(errors.DaytonaProcessExecutionTimeoutError, match=r"timeout.*limit of 1 s"):
        sandbox.process.exec("sleep 60", timeout=1)
    # This one call of the SDK does not wrap the errors of its generated client.
    with pytest.raises(ApiException, match="limit of 1 s"):
        sandbox.process.code_run("import time; time.sleep(60)", timeout=1)


def test_code_run_takes_arguments_and_variables(sandbox):
    code = "import os, sys; print(sys.argv[1:], os.environ['W']); 1 / 0"
    reply = sandbox.process.code_run(code, CodeRunParams(argv=["a b", "$c"], env={"W": "w"}))
    assert reply.result.startswith("['a b', '$c'] w\nTraceback") and "ZeroDivisionError" in reply.result
    assert (reply.exit_code, reply.artifacts.charts) == (1, [])


def test_every_kind_of_chart_fits_the_schema(sandbox):
    reply = sandbox.process.code_run("""
import datetime, matplotlib.pyplot as p
p.bar(['u', 'v'], [2, 7.5]); p.title('T'); p.show()
p.plot([datetime.date(2024, 1, day) for day in (1, 2, 3)], [1, float('nan'), 3]); p.show()
p.scatter(['a', 'b'], [4, 5]); p.show()
p.pie([1, 3], labels=['x', 'y']); p.show()
p.boxplot([1, 2, 3, 4, 100]); p.show()
p.subplot(121).set_title('left'); p.plot([1]); p.subplot(122); p.bar([1], [1]); p.show()
print('drawn')
""")
    assert reply.result == "drawn\n"
    bar, line, scatter, pie, box, composite = reply.artifacts.charts
    assert isinstance(bar, daytona.BarChart) and base64.b64decode(bar.png).startswith(b"\x89PNG")
    assert (bar.title, [(each.label, each.value) for each in bar.elements]) == (
        "T",
        [("u", "2"), ("v", "7.5")],
    )
    assert (line.x_scale, line.elements[0].points) == ("datetime", [[1704067200, 1], [1704240000, 3]])
    assert (scatter.x_tick_labels, scatter.elements[0].points) == (["a", "b"], [[0, 4], [1, 5]])
    assert [(each.label, round(each.angle)) for each in pie.elements] == [("x", 90), ("y", 270)]
    assert (box.elements[0].median, box.elements[0].outliers) == (3, [100])
    assert isinstance(composite, daytona.CompositeChart)
    assert [(each.type, each.title) for each in composite.elements] == [("line", "left"), ("bar", None)]


def crash(server, sandbox):
    guest = server.guest_of(sandbox.id)
    os.kill(guest, signal.SIGKILL)
    wait_until(lambda: not living([guest]), "the sandbox has died")


def test_a_session_tells_of_a_rebuilt_sandbox(own_server):
    sandbox = daytona.Daytona().create()
    sandbox.process.create_session("one")
    crash(own_server, sandbox)
    reply = sandbox.process.execute_session_command("one", daytona.SessionExecuteRequest(command="echo 42"))
    assert reply.stdout == "42\n"
    assert "rebuilt" in reply.additional_properties["notice"]


def test_the_interpreter_tells_of_a_rebuilt_sandbox(own_server):
    sandbox = daytona.Daytona().create()
    crash(own_server, sandbox)
    result = sandbox.code_interpreter.run_code("print(6 * 7)")
    assert result.stdout == "42\n"
    assert result.stderr.startswith("sandlot: ") and "rebuilt" in result.stderr


def test_the_interpreter_streams_and_keeps_its_variables(sandbox):
    run, heard = sandbox.code_interpreter.run_code, []
    result = run(
        "import os, sys; k = 8; print(os.environ['W']); sys.stderr.write('e'); raise ValueError('boom')",
        envs={"W": "日"},
        on_stdout=heard.append,
        on_stderr=heard.append,
        on_error=heard.append,
    )
    assert (result.stdout, result.stderr, result.error.name, result.error.value) == (
        "日\n",
        "e",
        "ValueError",
        "boom",
    )
    assert "raise ValueError" in result.error.traceback
    assert heard[-1] == result.error and sorted("".join(each.output for each in heard[:-1])) == sorted(
        "日\ne"
    )
    with pytest.raises(errors.DaytonaTimeoutError):
        run("while 1: pass", timeout=1)
    result = run("print(k, 'W' in os.environ); k", timeout=0)
    assert (result.stdout, result.stderr, result.error) == ("8 False\n", "", None)
    assert run("sys.exit(3)").error is None
    assert "went back" in run("os._exit(1)").error.value


def test_contexts_are_apart(sandbox):
    interpreter = sandbox.code_interpreter
    context = interpreter.create_context("/tmp")
    interpreter.run_code("import os; mine = os.getcwd()", context=context)
    assert interpreter.run_code("print(mine)", context=context).stdout == "/tmp\n"
    assert interpreter.run_code("mine").error.name == "NameError"
    assert [(each.id, each.cwd) for each in interpreter.list_contexts()] == [(context.id, "/tmp")]
    interpreter.delete_context(context)
    assert interpreter.list_contexts() == []
    with pytest.raises(errors.DaytonaNotFoundError):
        interpreter.delete_context(context)
    with pytest.raises(errors.DaytonaError, match="no context"):
        interpreter.run_code("1", context=context)


def test_a_session_keeps_its_state_and_its_commands(sandbox, session):
    session("cd /tmp; A=1")
    reply = session("echo $A $PWD; cat; echo e >&2; exit 9")
    assert (reply.exit_code, reply.stdout, reply.stderr) == (9, "1 /tmp\n", "e\n")
    assert sandbox.process.get_session_command_logs(session.id, reply.cmd_id).stdout == "1 /tmp\n"
    [listed] = sandbox.process.list_sessions()
    assert [(each.command[:2], each.exit_code) for each in listed.commands] == [("cd", 0), ("ec", 9)]
    with pytest.raises(errors.DaytonaConflictError):
        sandbox.process.create_session(session.id)
    with pytest.raises(errors.DaytonaNotFoundError):
        sandbox.process.get_session("absent")


def test_a_command_is_followed_and_given_input(sandbox, session):
    process, out, err = sandbox.process, [], []
    command = session('echo ready; read -r A; echo "got $A" >&2; head -n1', run_async=True).cmd_id
    assert process.get_session_command(session.id, command).exit_code is None
    wait_until(lambda: process.get_session_command_logs(session.id, command).stdout, "it is ready")
    process.send_session_command_input(session.id, command, "one\ntwo")
    asyncio.run(process.get_session_command_logs_async(session.id, command, out.append, err.append))
    assert ("".join(out), "".join(err)) == ("ready\none\ntwo\ntwo\n", "got one\n")
    with pytest.raises(errors.DaytonaCommandAlreadyCompletedError):
        process.send_session_command_input(session.id, command, "late")
    assert session("echo $A").stdout == "one\n"


def test_deleting_a_session_ends_what_it_started(sandbox):
    sandbox.process.create_session("doomed")
    for command in ("sleep 4001 &", "sleep 4002"):
        sandbox.process.execute_session_command(
            "doomed", SessionExecuteRequest(command=command, run_async=True)
        )
    wait_until(lambda: sandbox.process.exec("pgrep -f 'sleep 4002'").exit_code == 0, "both run")
    sandbox.process.delete_session("doomed")
    wait_until(lambda: sandbox.process.exec("pgrep -x sleep").exit_code == 1, "both have ended")


def test_a_terminal_outlives_its_socket(sandbox):
    process, seen = sandbox.process, []
    process.create_pty_session(
        "t", cwd="/tmp", envs={"W": "é?>"}, pty_size=PtySize(rows=5, cols=70)
    ).disconnect()
    with pytest.raises(errors.DaytonaError, match="already exists"):
        process.create_pty_session("t")
    info = process.resize_pty_session("t", PtySize(rows=30, cols=100))
    assert (info.cwd, info.envs, info.cols) == ("/tmp", {"W": "é?>"}, 100)
    assert [each.id for each in process.list_pty_sessions()] == ["t"]
    handle = process.connect_pty_session("t")
    handle.send_input('echo "$(stty size) $PWD $W $TERM"; exit 4\n')
    assert handle.wait(on_data=seen.append).exit_code == 4
    handle.disconnect()
    assert "30 100 /tmp é?> xterm-256color" in b"".join(seen).decode()

    handle = process.create_pty_session("t")
    handle.kill()
    assert handle.wait().exit_code == 137
    handle.disconnect()
    assert process.list_pty_sessions() == []


def test_files_travel_whole_under_any_name(sandbox):
    files = {"売上 #2 100%+é.csv": bytes(range(256)) * 2000, "deep/er/empty": b"", 'q"\\;x': b"--\r\n"}
    sandbox.fs.upload_files([FileUpload(content, name) for name, content in files.items()])
    replies = sandbox.fs.download_files([FileDownloadRequest(name) for name in [*files, "absent"]])
    assert [each.result for each in replies] == [*files.values(), None]
    assert replies[-1].error_details.status_code == 404

    progress = []
    sandbox.fs.upload_file_stream(io.BytesIO(b"x" * 300000), "streamed")
    assert b"".join(sandbox.fs.download_file_stream("streamed", on_progress=progress.append)) == b"x" * 300000
    assert progress[-1].total_bytes == 300000
    with pytest.raises(errors.DaytonaFileNotFoundError):
        sandbox.fs.download_file("absent")
    with pytest.raises(errors.DaytonaError, match="/usr/x"):
        sandbox.fs.upload_file(b"", "/usr/x")


def test_an_upload_has_the_users_own_rights(sandbox):
    sandbox.process.exec("echo old >shut; chmod 444 shut; mkdir box; touch box/open; chmod 555 box")
    with pytest.raises(errors.DaytonaError, match="Permission denied"):
        sandbox.fs.upload_file(b"new", "shut")
    sandbox.fs.upload_file(b"new", "box/open")
    assert sandbox.process.exec("cat shut box/open").result == "old\nnew"


def test_files_are_listed_searched_and_changed(sandbox):
    fs = sandbox.fs
    fs.create_folder("tree/sub", "750")
    fs.upload_file(b"one\nold old\n", "tree/sub/a.txt")
    fs.set_file_permissions("tree/sub/a.txt", mode="600")
    info = fs.get_file_info("tree/sub/a.txt")
    assert (info.name, info.size, info.mode, info.permissions, info.owner) == (
        "a.txt",
        12,
        "-rw-------",
        "0600",
        "1000",
    )
    assert [(each.name, each.is_dir, each.mode) for each in fs.list_files("tree")] == [
        ("sub", True, "drwxr-x---")
    ]
    assert [(each.line, each.content) for each in fs.find_files("tree", "old")] == [(2, "old old")]
    assert fs.search_files("tree", "*.txt").files == ["/home/user/tree/sub/a.txt"]
    assert [each.success for each in fs.replace_in_files(["tree/sub/a.txt", "absent"], "old", "new")] == [
        True,
        False,
    ]
    assert fs.replace_in_files(["tree/sub/a.txt"], "old", "new")[0].success
    fs.move_files("tree/sub/a.txt", "tree/b")
    assert fs.download_file("tree/b") == b"one\nnew new\n"
    with pytest.raises(errors.DaytonaForbiddenError, match="root"):
        fs.set_file_permissions("tree/b", owner="root")
    with pytest.raises(errors.DaytonaBadRequestError):
        fs.delete_file("tree")
    fs.delete_file("tree", recursive=True)
    with pytest.raises(errors.DaytonaFileNotFoundError):
        fs.get_file_info("tree")


def test_a_signed_url_opens_one_file_until_the_key_changes(sandbox):
    upload, download = sandbox.upload_url("signed é"), sandbox.download_url("signed é")
    assert requests.post(upload, files={"file": b"sent"}).status_code == 200
    assert requests.get(download).content == b"sent"
    for other in ("path=other&x=", "/files?path=", "/files/info?path="):
        forged = download.replace("/files/download?path=" if other[0] == "/" else "path=", other)
        assert requests.get(forged).status_code == 401
    assert requests.post(download.replace("/download", "/upload-v2"), data=b"").status_code == 401
    sandbox.rotate_signing_key()
    assert requests.get(download).status_code == 401
    assert requests.get(sandbox.download_url("signed é")).content == b"sent"


def test_previews_need_their_token_unless_public(sandbox, session):
    session("mkdir site; echo hi >site/a; python3 -m http.server 47201 -b 127.0.0.1 -d site", run_async=True)
    link = sandbox.get_preview_link(47201)
    headers = {"x-daytona-preview-token": link.token}
    wait_until(lambda: requests.get(f"{link.url}/a", headers=headers).text == "hi\n", "it serves")
    assert requests.get(f"{link.url}/a", params={"DAYTONA_SANDBOX_AUTH_KEY": link.token}).text == "hi\n"
    assert requests.get(f"{link.url}/a").status_code == 401
    sandbox.set_public(True)
    page = requests.get(link.url)
    assert page.ok and link.token not in page.text + page.url
    sandbox.set_public(False)

    revoked, kept = (sandbox.create_signed_preview_url(47201, 600) for _ in range(2))
    assert requests.get(f"{revoked.url}/a").text == "hi\n"
    sandbox.expire_signed_preview_url(47201, revoked.token)
    assert [requests.get(f"{each.url}/a").status_code for each in (revoked, kept)] == [401, 200]
    assert requests.get(f"{kept.url.replace('47201-', '47202-')}/a").status_code == 401


def test_git_from_init_to_pull(sandbox):
    git, fs, who = sandbox.git, sandbox.fs, ("A Name", "a@example.com")
    git.init("origin.git", bare=True, initial_branch="main")
    git.init("one", initial_branch="main")
    git.remote_add("one", "origin", "/home/user/origin.git")
    fs.upload_files([FileUpload(b"1", "one/a b"), FileUpload(b"2", "one/-f")])
    git.add("one", ["-f"])
    states = {each.name: each.staging for each in git.status("one").file_status}
    assert states == {"-f": "Added", "a b": "Untracked"}
    first = git.commit("one", "first", *who).sha
    git.push("one", set_upstream=True)
    git.clone("/home/user/origin.git", "two", username="u", password="secret")
    assert "secret" not in fs.download_file("two/.git/config").decode()

    git.add("one", ["."])
    git.commit("one", "second", *who)
    status = git.status("one")
    assert (status.current_branch, status.ahead, status.behind, status.branch_published) == (
        "main",
        1,
        0,
        True,
    )
    git.push("one")
    git.pull("two")
    assert fs.download_file("two/a b") == b"1"
    git.reset("two", mode="hard", target=first)
    git.commit("two", "rival", *who, allow_empty=True)
    with pytest.raises(errors.DaytonaGitPushRejectedError):
        git.push("two")
    fs.upload_file(b"spoilt", "two/-f")
    git.restore("two", ["-f"])
    assert git.status("two").file_status == []

    git.create_branch("one", "topic")
    with pytest.raises(errors.DaytonaGitBranchExistsError):
        git.create_branch("one", "topic")
    git.checkout_branch("one", "main")
    assert git.branches("one").branches == ["main", "topic"]
    git.delete_branch("one", "topic")
    with pytest.raises(errors.DaytonaGitBranchNotFoundError):
        git.checkout_branch("one", "topic")
    with pytest.raises(errors.DaytonaGitRepoNotFoundError):
        git.status("/tmp")
    with pytest.raises(errors.DaytonaBadRequestError, match="hyphen"):
        git.push("one", remote="--exec=true")
    git.configure_user(*who)
    assert (git.get_config("user.name"), git.get_config("a.b")) == ("A Name", None)
    assert git.remote_get("one", "origin") == "/home/user/origin.git"


GUARDED_REPOSITORY = """
import base64, http.server
class Guard(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers['Authorization'] == 'Basic ' + base64.b64encode(b"u:p '$x").decode():
            return super().do_GET()
        self.send_response(401); self.send_header('WWW-Authenticate', 'Basic realm=x'); self.end_headers()
server = http.server.HTTPServer(('127.0.0.1', 47202), Guard)
print('up'); server.serve_forever()
"""


def test_git_sends_the_password_it_is_given(sandbox, session):
    sandbox.fs.upload_file(GUARDED_REPOSITORY.encode(), "guard.py")
    session("git init -q --bare kept.git; git -C kept.git update-server-info")
    command = session("python3 guard.py", run_async=True).cmd_id
    wait_until(lambda: sandbox.process.get_session_command_logs(session.id, command).stdout, "it serves")
    url = "http://127.0.0.1:47202/kept.git"
    with pytest.raises(errors.DaytonaGitAuthFailedError):
        sandbox.git.clone(url, "refused", username="u", password="wrong")
    sandbox.git.clone(url, "given", username="u", password="p '$x")
    sandbox.git.dangerously_authenticate("u", "p '$x", host="127.0.0.1:47202", protocol="http")
    sandbox.git.clone(url, "stored")
    assert sandbox.git.remote_get("stored", "origin") == url


def test_what_is_absent_says_so(sandbox):
    for feature, call in {
        "LSP": sandbox.create_lsp_server("python", ".").start,
        "computer use": sandbox.computer_use.start,
        "SSH access": sandbox.create_ssh_access,
    }.items():
        with pytest.raises(errors.DaytonaError, match=f"{feature} is not supported"):
            call()


def test_the_async_sdk(own_server):
    async def story():
        async with daytona.AsyncDaytona() as client:
            box = await client.create()
            reply = await box.process.code_run("import sys; print(sys.argv[1])", CodeRunParams(argv=["x"]))
            assert (reply.result, (await box.process.exec("exit 2")).exit_code) == ("x\n", 2)
            assert (await box.code_interpreter.run_code("print(1)")).stdout == "1\n"
            with pytest.raises(errors.DaytonaTimeoutError):
                await box.code_interpreter.run_code("while 1: pass", timeout=1)
            await box.fs.upload_file(b"\xff", "é")
            assert await box.fs.download_file("é") == b"\xff"

            heard = []
            await box.process.create_session("s")
            started = await box.process.execute_session_command(
                "s", SessionExecuteRequest(command="echo o", run_async=True)
            )
            await box.process.get_session_command_logs_async("s", started.cmd_id, heard.append, heard.append)
            assert heard == ["o\n"]
            terminal = await box.process.create_pty_session("t", on_data=heard.append)
            await terminal.send_input("exit 5\n")
            assert (await terminal.wait()).exit_code == 5
            await terminal.disconnect()
            await box.stop()
            await box.delete(wait=True)

    asyncio.run(story())


def test_langchain_uses_it_as_its_sandbox(sandbox):
    # Imported here, since it takes seconds.
    from langchain_daytona import DaytonaSandbox

    backend = DaytonaSandbox(sandbox=sandbox)
    reply = backend.execute("echo o; echo e >&2; exit 3")
    assert (reply.exit_code, reply.output) == (3, "o\n\n<stderr>e</stderr>")
    assert backend.write("/tmp/notes/a.txt", "one\ntwo\n").error is None
    assert backend.edit("/tmp/notes/a.txt", "two", "three").occurrences == 1
    assert [match["line"] for match in backend.grep("three", "/tmp/notes").matches] == [2]
    found, absent = backend.download_files(["/tmp/notes/a.txt", "/tmp/absent"])
    assert (found.content, absent.error) == (b"one\nthree\n", "file_not_found")


def test_the_javascript_sdk(own_server):
    """The program leaves a sandbox alive, so it exits only if the server accepted its event socket."""
    [node] = ROOT.glob("node_modules/node-linux-*/bin/node")
    command = [node, ROOT / "tests/support/daytona_client.mjs"]
    run = subprocess.run(command, env=environment(own_server), capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stdout) == (0, "done\n"), run.stderr


def test_a_browser_opens_sockets_with_a_token(own_server, sandbox):
    def dial(port):
        query = f"DAYTONA_SANDBOX_AUTH_KEY={sandbox.get_preview_link(port).token}"
        toolbox = f"ws://127.0.0.1:{own_server.port}/api/toolbox/{sandbox.id}"
        return websocket.create_connection(f"{toolbox}/process/interpreter/execute?{query}")

    with pytest.raises(websocket.WebSocketBadStatusException, match="401"):
        dial(80)
    for sent, answer in {
        '{"code": "print(1, end=str())"}': b'"text":"1"',
        "{": b"JSON",
        "{}": b"`code`",
    }.items():
        with contextlib.closing(dial(1)) as socket:
            socket.send(sent)
            assert answer in socket.recv_data()[1]


def test_malformed_requests_are_refused_by_name(own_server, sandbox):
    toolbox, record = f"/api/toolbox/{sandbox.id}", f"/api/sandbox/{sandbox.id}"
    for method, path, body, named in [
        ("POST", "/api/sandbox", [], "object"),
        ("POST", "/api/sandbox", {"cpu": "2"}, "cpu"),
        ("POST", "/api/sandbox", {"volumes": [{}]}, "volumes"),
        ("POST", "/api/sandbox", {"autoStopInterval": 1, "autoPauseInterval": 1}, "not both"),
        ("GET", "/api/sandbox?labels=[", None, "labels"),
        ("GET", "/api/sandbox?cursor=%FF", None, "cursor"),
        ("GET", "/api/sandbox?name=%FF", None, "name"),
        ("POST", f"{record}/autostop/-1", None, "autoStopInterval"),
        ("POST", f"{record}/autoarchive/true", None, "autoArchiveInterval"),
        ("GET", f"{record}/ports/65536/preview-url", None, "port"),
        ("POST", f"{toolbox}/process/execute", {"command": ""}, "command"),
        ("POST", f"{toolbox}/process/code-run", {"code": "1", "language": "cobol"}, "language"),
        ("GET", f"{toolbox}/process/interpreter/execute", None, "WebSocket"),
        ("POST", f"{toolbox}/files/bulk-upload", b"x", "multipart"),
        ("POST", f"{toolbox}/files/folder?path=a&mode=9", None, "mode"),
        ("POST", f"{toolbox}/git/commit", {"path": "."}, "message"),
        ("GET", f"{toolbox}/git/config?key=a.b&scope=%FF", None, "scope"),
        ("POST", f"{toolbox}/git/reset", {"mode": "%"}, "mode"),
    ]:
        reply = own_server.request(method, path, body)
        assert reply.status == 400 and named in reply.json["message"], (path, reply.body)


def test_a_hint_names_the_sdks_own_setting(sandbox):
    refused = sandbox.process.exec("curl -sf https://api.example.invalid")
    assert "to the sandbox's allow list" in refused.additional_properties["hint"]
