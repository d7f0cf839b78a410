"""Named volumes, through the native API."""

import contextlib
import signal

import pytest

from support.program import output_of, wait_until


@pytest.fixture
def client(any_user_module_server):
    """A key of its own, with the volume "data"."""
    client = any_user_module_server.new_tenant()
    client.call("POST", "/v1/volumes", {"name": "data"})
    yield client
    client.delete_all()


def at(path, **more):
    return {"volume": "data", "path": path, **more}


def test_sandboxes_share_a_volume_each_in_its_own_way(client):
    writer = client.create(volumes=[at("/data"), at("/mnt/deep/er/", subpath="/team/./a")])
    reader = client.create(volumes=[at("/workspace/in", subpath="team", read_only=True), at("/home/all")])
    output_of(client.run(writer, code="open('/mnt/deep/er/f', 'w').write('warm')"))
    client.call("PUT", f"/v1/sandboxes/{writer}/files", b"up", path="/data/team/g")
    assert client.sh(reader, "cat in/a/f in/g /home/all/team/g; touch ~/mine") == "warmupup"
    assert "Read-only" in client.run(reader, command="touch in/new")["stderr"]
    assert client.sh(None, "cat /v/team/g", volumes=[at("/v")]) == "up"

    # Making room for a mount point opens nothing else, and shows in no other sandbox.
    assert client.run(writer, command="touch /new || touch /mnt/new || touch /usr/new")["exit_code"] == 1
    plain = client.sh(None, "ls /").split()
    assert sorted(client.sh(writer, "ls /").split()) == sorted([*plain, "data", "mnt"])


def test_a_volume_is_outside_snapshots_and_shared_with_forks(client):
    box = client.create(volumes=[at("/workspace/v")])
    client.sh(box, "echo old >v/f")
    snapshot = client.act(box, "snapshot")["id"]
    client.sh(client.act(box, "fork")["id"], "echo new >v/f")
    client.act(box, "rollback", snapshot=snapshot)
    assert client.sh(box, "cat v/f") == "new\n"
    assert client.sh(None, "ls v", snapshot=snapshot) == ""


def test_a_planted_link_leads_no_mount_anywhere(client):
    canary = client.server.sandlot.file("host/canary", "the host's")
    box = client.create(volumes=[at("/data")])
    client.sh(box, f"ln -s {canary.parent} /data/out; ln -s .. /data/up; ln -s /usr link")
    for subpath in "out", "up", "up/files":
        reply = client.request("POST", "/v1/sandboxes", {"volumes": [at("/v", subpath=subpath)]})
        assert reply.status == 400 and subpath in reply.message
    assert (
        client.request("POST", f"/v1/sandboxes/{box}/fork", {"volumes": [at("/workspace/link")]}).status
        == 400
    )
    assert client.ids() == [box]


def test_writing_to_a_volume_counts_against_the_disk_limit(client):
    flood = "for i in $(seq 12); do head -c 4M /dev/zero >/data/$i; done; sleep 30"
    result = client.run(command=flood, timeout=40, disk_mb=8, volumes=[at("/data")])
    assert (result["limit"], "writable volumes" in result["hint"]) == ("disk", True)


def fill(prefix, mib):
    return f"for i in $(seq {mib}); do head -c 1M /dev/zero >/data/{prefix}$i; done"


@pytest.mark.parametrize("subpath", ["", "inner"])
def test_a_sandbox_is_not_killed_for_what_another_writes_to_a_volume(client, subpath):
    reader = client.create(disk_mb=8, volumes=[at("/data")])
    mounts = [at("/data", subpath=subpath)]
    # First while the reader has no process, from a sandbox that is gone before the reader has one.
    client.sh(None, fill("a", 16), volumes=mounts)
    client.sh(reader, "echo note >note; sleep 1")

    wait = f"until [ -e /data/{subpath}/done ]; do sleep 0.05; done; sleep 1"
    with contextlib.closing(client.stream(reader, command=wait, timeout=30)) as events:
        next(events)
        client.sh(client.create(volumes=mounts), fill("b", 16) + "; touch /data/done")
        _, result = list(events)[-1]
    assert (result["outcome"], result["limit"]) == ("ok", None)


@pytest.mark.parametrize(
    "flood",
    [fill("mine", 24), "cd /data; seq 6000 | xargs touch"],
    ids=["bytes", "empty files"],
)
def test_a_writer_keeps_its_disk_limit_on_a_volume_that_another_writes_to(client, flood):
    writer = client.create(disk_mb=8, volumes=[at("/data")])
    client.sh(client.create(volumes=[at("/data")]), fill("theirs", 32))
    client.sh(writer, "sleep 1")
    assert client.run(writer, command=f"{flood}; sleep 30", timeout=40)["limit"] == "disk"


def test_deleting_its_own_files_frees_a_sandboxs_room_on_a_shared_volume(client):
    box = client.create(disk_mb=8, volumes=[at("/data")])
    client.sh(client.create(volumes=[at("/data")]), fill("theirs", 24))
    client.sh(box, "sleep 1")
    churn = "for i in 1 2 3 4; do head -c 5M /dev/zero >/data/mine; sleep 1.3; rm /data/mine; sleep 1.3; done"
    assert client.run(box, command=churn, timeout=40)["outcome"] == "ok"


def test_hidden_writes_gain_no_more_than_a_neighbour_could_have_written(client):
    hider = client.create(disk_mb=8, volumes=[at("/data")])
    client.sh(hider, "for i in $(seq 40); do : >/data/f$i; done")
    # The neighbour is never charged for files that are older than itself.
    neighbour = client.create(disk_mb=8, volumes=[at("/data")])
    churn = "for i in $(seq 100); do head -c 2M /dev/zero >/tmp/x; sleep 0.05; done"
    # The kernel drops the count of a child that nobody waits for.
    hide = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for i in range(1, 41):
    if os.fork() == 0:
        with open(f"/data/f{i}", "wb") as file:
            file.write(bytes(1 << 20))
        os._exit(0)
    time.sleep(0.1)
time.sleep(20)
"""
    with contextlib.closing(client.stream(neighbour, command=churn, timeout=40)) as events:
        next(events)
        assert client.run(hider, code=hide, timeout=40)["limit"] == "disk"


def test_a_volume_can_be_deleted_only_when_nothing_mounts_it(client):
    box = client.create(volumes=[at("/data")])
    client.sh(box, "mkdir /data/d; touch /data/d/f; chmod 0 /data/d")
    client.act(box, "stop")
    refused = client.request("DELETE", "/v1/volumes/data")
    assert refused.status == 409 and box in refused.message
    client.call("PATCH", f"/v1/sandboxes/{box}", {"volumes": []})
    events = client.stream(command="sleep 600", volumes=[at("/data")], timeout=0)
    next(events)
    assert client.request("DELETE", "/v1/volumes/data").status == 409
    events.close()
    volume = client.call("GET", "/v1/volumes/data")["id"]
    wait_until(lambda: client.request("DELETE", "/v1/volumes/data").status == 204, "the run has let go")
    wait_until(lambda: not [*client.server.state_dir.glob(f"*/{volume}")], "its files are gone")


def test_a_volume_is_one_keys_and_outlives_the_server(start_server):
    server = start_server()
    volume = server.call("POST", "/v1/volumes", {"name": "data"})
    assert server.request("POST", "/v1/volumes", {"name": "data"}).status == 409
    box = server.create(volumes=[at("/data")])
    server.sh(box, "echo kept >/data/f")
    server.restart(signal.SIGKILL)
    assert server.sh(box, "cat /data/f") == "kept\n"
    assert server.call("GET", "/v1/volumes")["items"] == [volume]

    stranger = server.new_tenant()
    assert stranger.call("GET", "/v1/volumes")["items"] == []
    assert stranger.request("DELETE", f"/v1/volumes/{volume['id']}").status == 404
    mounts = [at("/data", volume=volume["id"])]
    theirs = stranger.create()
    stranger.act(theirs, "stop")
    assert stranger.request("POST", "/v1/sandboxes", {"volumes": mounts}).status == 404
    assert stranger.request("POST", "/v1/run", {"code": "1", "volumes": mounts}).status == 404
    assert stranger.request("PATCH", f"/v1/sandboxes/{theirs}", {"volumes": mounts}).status == 404


def test_a_bad_mount_is_refused_by_its_cause(server):
    for mounts, cause in [
        ([at("data")], "absolute"),
        ([at("/")], "would hide"),
        ([at("/home")], "would hide"),
        ([at("//usr/./lib")], "would hide"),
        ([at("/data/../proc")], '".."'),
        ([at("/data", subpath="..")], '".."'),
        ([at("/" + "x" * 300)], "256 bytes"),
        ([at("/a"), at("/a/b")], "overlap"),
        ([at("/a", mode="ro")], "`mode`"),
        (["data:/a"], "an object"),
        ([at(f"/{i}") for i in range(9)], "at most 8"),
    ]:
        reply = server.request("POST", "/v1/sandboxes", {"volumes": mounts})
        assert reply.status == 400 and cause in reply.message, mounts
