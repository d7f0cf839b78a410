"""Snapshots, forks and rollbacks through the REST API, the command line and MCP."""

import concurrent.futures
import contextlib
import glob
import os
import signal

import pytest

from support.cli_client import complaint, connect, succeed
from support.mcp_clients import RawMcpClient, tool_call
from support.program import output_of, wait_until
from support.server import Server

AWKWARD_FILES = r"""
import os, socket
os.makedirs("locked/inner"); open("locked/inner/f", "w").write("behind a mode")
open("one", "w").write("linked"); os.link("one", "locked/two"); os.setxattr("one", "user.note", b"\0kept")
os.setxattr("locked", "user.note", b"folder")
open("secret", "w").write("mode 0"); os.chmod("secret", 0)
open("setid", "w").close(); os.chmod("setid", 0o6755)
open(b"\xff\n name", "w").write("odd")
os.symlink(CANARY, "out"); os.symlink(os.path.dirname(CANARY), "out-folder"); os.symlink("loop", "loop")
os.mkfifo("fifo"); socket.socket(socket.AF_UNIX).bind("socket")
with open("sparse", "wb") as file:
    file.seek(1 << 30); file.write(b"middle"); file.truncate(3 << 30)
open(os.path.expanduser("~/.profile"), "w").write("home"); open("/tmp/t", "w").write("tmp")
os.utime("one", ns=(1, 1234567890123456789)); os.utime("loop", (5, 5), follow_symlinks=False)
os.chmod("locked/inner", 0); os.chmod("locked", 0o1500)
for _ in range(3000):
    os.mkdir("deep"); os.chdir("deep")
os.link("/workspace/one", "three")
"""

INVENTORY = r"""
import os, stat
for name in sorted(os.listdir(b".")):
    s = os.lstat(name)
    print(name, oct(s.st_mode), s.st_nlink, s.st_mtime_ns, s.st_uid, stat.S_ISDIR(s.st_mode) or s.st_size)
assert os.stat("sparse").st_blocks < 1000
with open("sparse", "rb") as file:
    file.seek((1 << 30) - 1); assert file.read(8) == b"\0middle\0"
assert os.stat("locked/inner").st_mode & 0o777 == 0
os.chmod("locked/inner", 0o700); os.chmod("secret", 0o600)
for name in "locked/inner/f", "secret", "/tmp/t", os.path.expanduser("~/.profile"):
    print(open(name).read())
print(os.getxattr("one", "user.note"), os.getxattr("locked", "user.note"), os.readlink("out"))
assert not os.path.exists("out")
for _ in range(3000):
    os.chdir("deep")
assert os.path.samefile("three", "/workspace/one") and os.path.samefile("three", "/workspace/locked/two")
"""

# At any instant, the number in file a equals that in file z, or is one higher.
COUNTER = """
import itertools, os
for i in range(300):
    open(f"m{i}", "w").write("filler")
a, z = (os.open(name, os.O_CREAT | os.O_WRONLY) for name in ("/workspace/a", "/tmp/z"))
for n in itertools.count():
    os.pwrite(a, b"%12d" % n, 0); os.pwrite(z, b"%12d" % n, 0)
"""


def leftovers(server):
    """What is in the scratch folder apart from the empty folders of pooled sandboxes."""
    return [name for _, _, files in os.walk(server.state_dir / "scratch") for name in files]


def test_awkward_files_come_through_a_snapshot_unchanged(any_user_module_server):
    server = any_user_module_server
    canary = server.sandlot.file("host/canary", "the host's")
    source = server.create()
    output_of(server.run(source, code=f"CANARY = {str(canary)!r}" + AWKWARD_FILES))
    snapshot = server.act(source, "snapshot")
    assert snapshot["size_bytes"] < 20 << 20
    expected = output_of(server.run(source, code=INVENTORY))
    server.call("DELETE", f"/v1/sandboxes/{source}")

    assert output_of(server.run(code=INVENTORY, snapshot=snapshot["id"])) == expected
    server.call("DELETE", f"/v1/snapshots/{snapshot['id']}")
    assert canary.read_text() == "the host's"
    wait_until(lambda: not glob.glob(f"{server.state_dir}/scratch/*/*/deep*"), "the copies are removed", 60)


def test_a_copy_is_of_one_instant_and_its_source_runs_on(any_user_module_server):
    server = any_user_module_server
    source = server.create(cpus=0.3)
    server.run(source, code=COUNTER, background=True)
    wait_until(lambda: server.run(source, command="test -s /tmp/z")["exit_code"] == 0, "it counts")
    for _ in range(3):
        fork = server.act(source, "fork")["id"]
        a, z = map(int, server.sh(fork, "cat a /tmp/z").split())
        assert a - z in (0, 1)
    wait_until(lambda: int(server.sh(source, "cat a")) > a, "it counts on")
    server.delete_all()


def test_forks_have_their_sources_settings_and_their_own_files(server):
    source = server.create(env={"A": "1"}, memory_mb=200, labels={"team": "x"}, name="source")
    server.sh(source, "echo first >f")
    fork = server.act(source, "fork", name="twin", env={"B": "2"})
    assert (fork["name"], fork["memory_mb"], fork["labels"]) == ("twin", 200, {"team": "x"})
    assert server.sh(fork["id"], "echo $A$B >>f; cat f") == "first\n12\n"
    assert server.sh(source, "cat f; rm f") == "first\n"
    for state in ("pause", "stop"):
        before = server.act(source, state)["state"]
        assert server.sh(server.act(source, "fork")["id"], "ls") == ""
        assert server.get(source)["state"] == before
    assert server.request("POST", f"/v1/sandboxes/{source}/fork", {"name": "twin"}).status == 409


def test_many_sandboxes_start_from_a_snapshot_and_outlive_it(server):
    client = server.new_tenant()
    source = client.create()
    client.sh(source, "p=$(python3 -m site --user-site); mkdir -p $p; echo 'x = 7' >$p/installed.py")
    snapshot = client.act(source, "snapshot", name="base/with space")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        copies = list(pool.map(lambda _: client.create(snapshot="base/with space"), range(4)))
    assert client.get(copies[0])["snapshot"] == snapshot["id"]
    client.call("DELETE", "/v1/snapshots/base%2Fwith%20space")
    client.act(copies[0], "stop")
    client.act(copies[0], "start")
    for copy in copies:
        assert client.sh(copy, "ls; touch mine; python3 -c 'import installed; print(installed.x)'") == "7\n"
    client.delete_all()


@pytest.mark.parametrize("how", ["fork", "create", "rollback"])
def test_a_copy_says_that_it_lacks_its_sources_variables(server, how):
    source = server.create()
    made = server.call("POST", f"/v1/sandboxes/{source}/contexts", {})["id"]
    places = [{"context": "default", "code": "x = 1"}, {"context": made, "code": "x = 1"}]
    places.append({"shell": "main", "command": "x=1"})
    for place in places:
        assert server.run(source, **place)["state"] == "kept"
    snapshot = server.act(source, "snapshot")["id"]
    if how == "fork":
        copy = server.act(source, "fork")["id"]
    elif how == "create":
        copy = server.create(snapshot=snapshot, workdir="/tmp")
    else:
        copy = server.create()
        server.act(copy, "stop")
        server.act(copy, "rollback", snapshot=snapshot)
        server.act(copy, "start")

    first = server.run(copy, context="default", code="x")
    assert (first["error"]["name"], first["state"]) == ("NameError", "lost")
    assert first["cwd"] == ("/tmp" if how == "create" else "/workspace")
    assert ("rolled back" if how == "rollback" else "only the files") in first["notice"]
    assert [server.run(copy, **place)["state"] for place in places * 2] == ["kept", "lost", "lost"] + [
        "kept"
    ] * 3
    assert server.run(copy, shell="never used", command="true")["state"] == "kept"


@pytest.mark.backends("default", "podman")
def test_a_rollback_restores_files_and_ends_processes(server):
    box = server.create()
    server.sh(box, "echo good >f")
    snapshot = server.act(box, "snapshot")["id"]
    server.run(box, code="x = 1", context="default")
    server.sh(box, "echo bad >f; touch extra ~/extra; sleep 600 &")
    events = server.stream(box, command="sleep 600", timeout=0)
    assert next(events)[0] == "start"

    assert server.act(box, "rollback", snapshot=snapshot)["state"] == "running"
    cut_short = dict(events)["result"]
    assert cut_short["outcome"] == "cancelled" and "rolled back" in cut_short["hint"]
    after = server.run(box, command="cat f; ls . ~ | grep extra; pgrep sleep; echo again >f")
    assert after["stdout"] == "good\n" and "rolled back" in after["notice"]
    assert server.run(box, code="x", context="default")["error"]["name"] == "NameError"

    for action, state in ("stop", "stopped"), ("pause", "running"):
        server.act(box, action)
        assert server.act(box, "rollback", snapshot=snapshot)["state"] == state
        server.act(box, "start")
        assert server.sh(box, "cat f; echo again >f") == "good\n"


def test_a_rollback_starts_services_again_on_the_old_files(server):
    box = server.create()
    server.sh(box, "echo good >index.html")
    snapshot = server.act(box, "snapshot")["id"]
    service = server.act(box, "services", command="python3 -m http.server $PORT", port=8000)["id"]
    server.sh(box, "echo bad >index.html")
    server.act(box, "rollback", snapshot=snapshot)
    assert server.sh(box, "curl -s localhost:8000") == "good\n"
    assert server.call("GET", f"/v1/sandboxes/{box}/services/{service}")["state"] == "running"


def test_a_service_that_a_rollback_cannot_start_again_is_named(server):
    box = server.create()
    snapshot = server.act(box, "snapshot")["id"]
    server.sh(box, "echo 'python3 -m http.server $PORT' >serve.sh")
    service = server.act(box, "services", command="sh serve.sh", port=8000)["id"]
    server.act(box, "rollback", snapshot=snapshot)
    notice = server.run(box, command="true")["notice"]
    assert "rolled back" in notice
    assert f"{service}, on port 8000, did not start again" in notice


def test_a_name_is_one_snapshots_and_one_keys(server):
    client, stranger = server.new_tenant(), server.new_tenant()
    box, theirs = client.create(), stranger.create()
    first = client.act(box, "snapshot", name="a")
    assert client.request("POST", f"/v1/sandboxes/{box}/snapshot", {"name": "a"}).status == 409
    second = client.act(box, "snapshot", name="a", replace=True)
    assert client.call("GET", "/v1/snapshots")["items"] == [client.call("GET", "/v1/snapshots/a")]
    assert client.request("GET", f"/v1/snapshots/{first['id']}").status == 404

    assert stranger.call("GET", "/v1/snapshots")["items"] == []
    for snapshot in "a", second["id"], f"../snapshots/{second['id']}":
        for path, body in ("sandboxes", {}), ("run", {"code": "1"}), (f"sandboxes/{theirs}/rollback", {}):
            assert stranger.request("POST", f"/v1/{path}", body | {"snapshot": snapshot}).status == 404
    assert stranger.request("DELETE", f"/v1/snapshots/{second['id']}").status == 404
    client.delete_all()
    stranger.delete_all()


def test_what_cannot_be_done_changes_nothing(server):
    box = server.create()
    server.sh(box, "head -c 3M /dev/zero >big; sleep 600 &")
    snapshot = server.act(box, "snapshot")["id"]
    refused = server.request("POST", "/v1/sandboxes", {"snapshot": snapshot, "disk_mb": 2})
    assert refused.status == 400 and "`disk_mb` of at least 4" in refused.message
    assert server.request("POST", f"/v1/sandboxes/{box}/rollback", {"snapshot": "none"}).status == 404
    assert server.request("POST", f"/v1/sandboxes/{box}/rollback", {}).status == 400
    assert server.request("POST", f"/v1/sandboxes/{box}/fork", {"disk_mb": 2}).status == 400
    assert server.request("POST", f"/v1/sandboxes/{box}/snapshot", {"name": ""}).status == 400
    assert server.request("PATCH", f"/v1/sandboxes/{box}", {"snapshot": snapshot}).status == 400
    assert server.ids() == [box]
    assert server.sh(box, "pgrep -c sleep") == "1\n"


def test_a_keys_snapshots_fit_its_quota(start_server):
    server = start_server("--snapshot-quota", "5M", "--pool", "0")
    other = server.new_tenant()
    box, theirs = server.create(), other.create()
    for client, sandbox in (server, box), (other, theirs):
        client.sh(sandbox, "head -c 2M /dev/zero >f")
    path = f"/v1/sandboxes/{box}/snapshot"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda name: server.request("POST", path, {"name": name}), "abcd"))
    assert sorted(reply.status for reply in replies) == [201, 201, 507, 507]
    assert "--snapshot-quota" in server.request("POST", path).message
    other.act(theirs, "snapshot")

    first, second = server.call("GET", "/v1/snapshots")["items"]
    server.act(box, "snapshot", name=first["name"], replace=True)
    server.call("DELETE", f"/v1/snapshots/{second['id']}")
    server.act(box, "snapshot")
    wait_until(lambda: not leftovers(server), "the refused copies are swept")


def test_unused_snapshots_and_a_purged_keys_are_reclaimed(server):
    key = server.call("POST", "/v1/keys")
    client = server.client(key["key"])
    box = client.create()
    assert client.act(box, "snapshot")["idle_timeout"] == 7 * 24 * 3600
    kept = client.act(box, "snapshot", name="kept")
    assert kept["idle_timeout"] == 0
    brief = client.act(box, "snapshot", idle_timeout=0.05)["id"]
    wait_until(lambda: len(client.call("GET", "/v1/snapshots")["items"]) == 2, "it lapses")
    assert not (server.state_dir / "snapshots" / brief).exists()
    volume = client.call("POST", "/v1/volumes", {"name": "v"})["id"]
    server.call("DELETE", f"/v1/keys/{key['id']}", purge="true")
    assert not [*server.state_dir.glob(f"*s/{kept['id']}"), *server.state_dir.glob(f"*s/{volume}")]


@pytest.mark.parametrize("action", ["snapshot", "fork", "rollback"])
def test_a_kill_in_the_middle_of_a_copy_leaves_nothing_half_made(start_server, action):
    server = start_server()
    box = server.create()
    server.sh(box, "seq 2000 | xargs touch")
    server.act(box, "snapshot", name="whole")
    body = {"snapshot": "whole"} if action == "rollback" else {}
    call = server.send("POST", f"/v1/sandboxes/{box}/{action}", body)
    wait_until(lambda: leftovers(server) or server.log()[-1]["event"] != "snapshot_created", "it copies")
    server.restart(signal.SIGKILL)
    call.close()

    for sandbox in server.ids():
        assert server.sh(sandbox, "ls | wc -l") == "2000\n"
    for snapshot in server.call("GET", "/v1/snapshots")["items"]:
        assert server.sh(None, "ls | wc -l", snapshot=snapshot["id"]) == "2000\n"
    assert sorted(os.listdir(server.state_dir / "sandboxes")) == sorted(server.ids())
    wait_until(lambda: not leftovers(server), "the rubbish is swept")


def test_copies_share_their_blocks_where_the_filesystem_can_and_a_full_disk_loses_nothing(start_server):
    mount = 'truncate -s 320M xfs; mkfs.xfs -q xfs; mount -o loop xfs "$SANDLOT_STATE_DIR"; exec "$@"'
    server = start_server(env={"SANDLOT_API_KEY": "key"}, prefix=("unshare", "-m", "sh", "-ec", mount, "sh"))
    box = server.create()
    server.sh(box, "head -c 100M /dev/zero >big")
    server.act(box, "snapshot", name="big")
    copies = [server.create(snapshot="big") for _ in range(4)]
    server.sh(copies[0], "echo changed | dd of=big conv=notrunc")
    assert server.sh(copies[1], "cmp -n 100M big /dev/zero; stat -c %s big") == f"{100 << 20}\n"

    server.run(box, command="seq 2000 | xargs touch; head -c 320M /dev/zero >filler")
    refused = server.request("POST", f"/v1/sandboxes/{box}/snapshot")
    assert refused.status == 507, refused.body
    assert server.sh(box, "rm filler; ls | wc -l") == "2001\n"
    assert len(server.call("GET", "/v1/snapshots")["items"]) == 1


def test_the_command_line_does_all_of_it(sandlot):
    with contextlib.closing(Server(sandlot)) as server:
        user = connect(sandlot, server)
        succeed(user, "volume", "create", "data")
        succeed(user, "create", "--name", "work", "--volume", "data:/data:subpath=in")
        succeed(user, "exec", "-s", "work", "-c", "echo good >f; echo shared >/data/g")
        snapshot = succeed(user, "snapshot", "create", "work", "--name", "base").strip()
        assert succeed(user, "snapshot", "ls").splitlines()[1].split()[:2] == [snapshot, "base"]
        succeed(user, "exec", "-s", "work", "-c", "echo bad >f")
        fork = succeed(user, "fork", "work").strip()
        succeed(user, "rollback", "work", "base")
        copy = succeed(user, "create", "--snapshot", "base").strip()
        for action, state in ("pause", "paused"), ("resume", "running"), ("pause", "paused"):
            succeed(user, action, fork)
            assert server.get(fork)["state"] == state
        contents = [succeed(user, "exec", "-s", box, "cat", "f") for box in ("work", copy, fork)]
        assert contents == ["good\n", "good\n", "bad\n"]

        one_shot = user.sh("cat f /v/in/g; touch /v/new", "--snapshot", "base", "--volume", "data:/v:ro")
        assert one_shot["stdout"] == "good\nshared\n" and "Read-only" in one_shot["stderr"]
        lines = [{"command": "cat f", "snapshot": "base"}, {"command": "ls"}]
        assert [output_of(result) for result in user.batch(lines)] == ["good\n", ""]

        assert "NAME:PATH" in complaint(user, "create", "--volume", "data")
        assert "no snapshot" in complaint(user, "exec", "--snapshot", "other", "true")
        assert "mounts this volume" in complaint(user, "volume", "rm", "data")
        succeed(user, "rm", "work", fork)
        for kind, name in ("volume", "data"), ("snapshot", "base"):
            succeed(user, kind, "rm", name)
            assert succeed(user, kind, "ls", "--json") == "[]\n"


def test_a_run_finds_its_servers_snapshots_and_volumes_from_a_state_directory_of_its_own(sandlot, tmp_path):
    del sandlot.env["SANDLOT_STATE_DIR"]
    sandlot.env["XDG_STATE_HOME"] = str(tmp_path)
    with contextlib.closing(Server(sandlot)) as server:
        server.call("POST", "/v1/volumes", {"name": "data"})
        mounts = [{"volume": "data", "path": "/data"}]
        box = server.create(volumes=mounts)
        server.sh(box, "echo one >f; echo two >/data/f")
        server.act(box, "snapshot", name="base")
    line = {"command": "cat f /data/f", "snapshot": "base", "volumes": mounts}
    assert [output_of(result) for result in sandlot.batch([line] * 2)] == ["one\ntwo\n"] * 2


def test_a_model_rolls_back_to_its_checkpoints_with_no_server(any_user):
    first = RawMcpClient(any_user)
    assert "no checkpoint" in first.text("rollback")
    first.text("write_file", path="f", content="one")
    assert "checkpoint 1: files only" in first.text("checkpoint")
    first.text("write_file", path="f", content="two")
    first.text("checkpoint", name="second try")
    first.text("run_shell", command="rm f")
    first.text("rollback")
    assert first.text("read_file", path="f") == "two"

    second = RawMcpClient(any_user)
    assert "there are: second try, 1" in second.text("rollback", name="third")
    for client in (first, second, first):
        assert "nothing was rolled back: another client" in client.text("rollback", name="1")
    assert "a rollback will be refused" in second.text("checkpoint")
    assert first.text("read_file", path="f") == "two"
    first.process.kill()
    first.process.wait()
    second.text("rollback", name="1")
    assert second.text("read_file", path="f") == RawMcpClient(any_user).text("read_file", path="f") == "one"


@pytest.mark.parametrize("flag", ["--workspace={}", "--mount={}:/data:rw"])
def test_a_checkpoint_that_would_leave_out_the_users_folder_is_refused(sandlot, flag):
    raw_client = RawMcpClient(sandlot, flag.format(sandlot.folder("project")))
    refused = raw_client.ask(tool_call("checkpoint"))["result"]
    assert refused["isError"]
    assert "real folder of the user's" in refused["content"][0]["text"]
    assert "no checkpoint" in raw_client.text("rollback")


def test_a_checkpoint_says_what_it_leaves_out_and_only_the_last_ten_stay(sandlot):
    project = sandlot.file("project/f", "the user's").parent
    RawMcpClient(sandlot).text("checkpoint", name="elsewhere")
    raw_client = RawMcpClient(sandlot, "--workspace", project)
    answers = [raw_client.text("checkpoint", own_files_only=True) for _ in range(11)]
    assert "/workspace is a real folder of the user's, and was NOT saved" in answers[0]
    assert ["Checkpoint 1 was dropped" in answer for answer in answers] == [False] * 10 + [True]
    assert "no such checkpoint" in raw_client.text("rollback", name="elsewhere")
    assert "NOT rolled back" in raw_client.text("rollback")
    assert (project / "f").read_text() == "the user's"
