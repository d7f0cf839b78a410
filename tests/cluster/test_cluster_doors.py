"""Daytona's and E2B's own SDKs, and snapshots and volumes, on servers that do not own the sandbox."""

import urllib.parse

import daytona
import pytest
from e2b import SandboxQuery
from e2b_code_interpreter import Sandbox

from support.cluster import Cluster, owner_of
from support.daytona_sdk import daytona_pointed_at
from support.e2b_sdk import pointed_at
from support.images import import_image, oci_archive, probe_layer
from support.program import wait_until
from support.services import fetch


@pytest.fixture(scope="module")
def shared_cluster(open_sandlot):
    with Cluster(
        open_sandlot,
        "--max-sandboxes",
        2,
        "--slots",
        "off",
        "--preview-domain",
        "p.localhost",
        "--image-rights",
        "pull",
    ) as cluster:
        yield cluster.start(3)


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster[0].delete_all()


def connect(server):
    with daytona_pointed_at(server):
        return daytona.Daytona()


def test_daytonas_sdk_reaches_a_sandbox_on_another_server(cluster):
    own = [cluster[0].create() for _ in range(2)]
    sdk = connect(cluster[0])
    made = sdk.create(daytona.CreateSandboxFromSnapshotParams(name="far"))
    assert owner_of(made.id) != 0
    sandbox = sdk.get("far")
    assert sandbox.code_interpreter.run_code("print(6 * 7)").stdout == "42\n"
    sandbox.fs.upload_file(b"sent", "file")
    assert sandbox.process.exec("cat file").result == "sent"
    assert fetch(sandbox.download_url("file")).body == b"sent"

    seen = []
    terminal = sandbox.process.create_pty_session("t")
    terminal.send_input("echo $((6 * 7)); exit 4\n")
    assert terminal.wait(on_data=seen.append).exit_code == 4 and b"42" in b"".join(seen)
    terminal.disconnect()

    listed = connect(cluster[1]).list(daytona.ListSandboxesQuery(limit=1))
    assert sorted(each.id for each in listed) == sorted([*own, made.id])
    sandbox.delete()
    assert cluster[2].ids() == own


def test_daytonas_snapshots_and_volumes_are_found_from_any_server(cluster):
    near, far = connect(cluster[0]), connect(cluster[1])
    source = cluster[2].create()
    cluster[2].sh(source, "echo kept > /workspace/file")
    cluster[0].call("POST", f"/api/sandbox/{source}/snapshot", {"name": "saved"})
    assert "saved" in [each.name for each in far.snapshot.list().items]
    copy = near.create(daytona.CreateSandboxFromSnapshotParams(snapshot="saved"))
    assert copy.process.exec("cat /workspace/file").result.strip() == "kept"
    far.snapshot.delete(near.snapshot.get("saved"))
    copy.delete()

    volume = near.volume.create("shared")
    mounts = [daytona.VolumeMount(volume_id=far.volume.get("shared").id, mount_path="/mnt/shared")]
    made = far.create(daytona.CreateSandboxFromSnapshotParams(volumes=mounts))
    assert made.id[0] == volume.id[0]
    made.delete()
    far.volume.delete(volume)
    assert near.volume.list() == []


def test_e2bs_sdk_mounts_a_volume_of_another_server(cluster):
    holder = int(cluster[1].call("POST", "/v1/volumes", {"name": "data"})["id"][0])
    with pointed_at(cluster[(holder + 1) % 3]), Sandbox.create(volume_mounts={"/data": "data"}) as sandbox:
        assert owner_of(sandbox.sandbox_id) == holder
    cluster[0].call("DELETE", "/v1/volumes/data")


def test_e2bs_sdk_reaches_a_sandbox_on_another_server(cluster):
    for _ in range(2):
        cluster[0].create()
    with pointed_at(cluster[0]):
        made = [Sandbox.create(metadata={"a": "b"}) for _ in range(2)]
        sandbox = Sandbox.connect(made[0].sandbox_id)
        assert owner_of(sandbox.sandbox_id) != 0
        assert sandbox.run_code("6 * 7").text == "42"
        sandbox.files.write("file", "sent")
        assert sandbox.commands.run("cat file").stdout == "sent"

        signed = "/files?" + urllib.parse.urlsplit(sandbox.download_url("file")).query
        assert [server.client(None).request("GET", signed).body for server in cluster.servers] == [
            b"sent"
        ] * 3
        assert cluster[0].client(None).request("GET", signed.replace("path=f", "path=g")).status == 401
        upload = "/files?" + urllib.parse.urlsplit(sandbox.upload_url("signed")).query
        assert cluster[0].client(None).request("POST", upload, b"bytes").status == 200

        sandbox.commands.run("python3 -m http.server 8000", background=True)
        host = {"Host": sandbox.get_host(8000)}
        wait_until(
            lambda: cluster[0].client(None).request("GET", "/file", None, host).body == b"sent", "it serves"
        )
        # Behind a proxy that ends TLS, the id holds the host token, whichever server lists it.
        lists = [
            server.call("GET", "/v2/sandboxes", None, {"X-Forwarded-Proto": "https"})
            for server in cluster.servers
        ]
        assert lists[0] == lists[1] == lists[2]
        assert f"{sandbox.sandbox_id}z{host['Host'].split('.')[1]}" in [
            each["sandboxID"] for each in lists[0]
        ]

        pages = Sandbox.list(SandboxQuery(metadata={"a": "b"}), limit=1)
        assert [each.sandbox_id for each in pages.next_items() + pages.next_items()] == [
            each.sandbox_id for each in reversed(made)
        ]
        assert made[1].kill()
        snapshot = sandbox.create_snapshot()
        assert Sandbox.create(snapshot.snapshot_id).files.read("signed") == "bytes"
        assert Sandbox.delete_snapshot(snapshot.snapshot_id)


def test_a_snapshot_is_known_everywhere_and_used_where_it_is(cluster):
    source, other = cluster[1].create(), cluster[2].create(name="taken")
    assert owner_of(other) != owner_of(source)
    cluster[0].sh(source, "echo kept > file")
    snapshot = cluster[0].call("POST", f"/v1/sandboxes/{source}/snapshot", {"name": "base"})
    assert cluster[2].call("GET", "/v1/snapshots")["items"] == [cluster[0].call("GET", "/v1/snapshots/base")]
    assert cluster[0].request("POST", f"/v1/sandboxes/{other}/snapshot", {"name": "base"}).status == 409
    assert cluster[0].request("POST", f"/v1/sandboxes/{source}/fork", {"name": "taken"}).status == 409

    assert cluster[2].sh(None, "cat file", snapshot=snapshot["id"]) == "kept\n"
    assert cluster[0].sh(cluster[2].create(snapshot="base", name="copy"), "cat file") == "kept\n"
    assert cluster[0].request("POST", "/v1/sandboxes", {"snapshot": "absent"}).status == 404
    with cluster.without(1):
        assert cluster[0].request("POST", "/v1/sandboxes", {"snapshot": "base"}).status == 503
        assert cluster[0].request("GET", "/v1/snapshots").headers["Sandlot-Missing-Servers"] == "1"
    cluster[2].call("DELETE", "/v1/snapshots/base")
    assert cluster[1].call("GET", "/v1/snapshots")["items"] == []


def test_a_keys_volumes_stay_together_and_draw_their_sandboxes(cluster):
    made = [cluster[number].call("POST", "/v1/volumes", {"name": name}) for number, name in enumerate("abc")]
    assert cluster[1].request("POST", "/v1/volumes", {"name": "a"}).status == 409
    assert cluster[2].call("GET", "/v1/volumes")["items"] == made
    mounts = [{"volume": name, "path": f"/mnt/{name}"} for name in "abc"]
    for server in cluster.servers:
        server.sh(None, "echo >> /mnt/b/marks", volumes=mounts)
    assert cluster[0].sh(cluster[1].create(volumes=mounts), "wc -l < /mnt/b/marks") == "3\n"

    elsewhere = cluster[(int(made[0]["id"][0]) + 1) % 3].create()
    snapshot = cluster[0].call("POST", f"/v1/sandboxes/{elsewhere}/snapshot")["id"]
    both = cluster[0].request("POST", "/v1/sandboxes", {"snapshot": snapshot, "volumes": mounts})
    assert both.status == 409 and "different servers" in both.message
    cluster[0].call("DELETE", f"/v1/snapshots/{snapshot}")


def test_a_sandbox_on_an_image_is_made_where_the_image_is(cluster, tmp_path):
    archive = oci_archive(probe_layer(tmp_path))
    [image] = {import_image(cluster[number].sandlot, "small", archive) for number in (1, 2)}
    assert [each["id"] for each in cluster[0].call("GET", "/v1/images")["items"]] == [image]
    assert cluster[0].call("GET", "/v1/images/small")["id"] == image
    assert sorted(owner_of(cluster[0].create(image="small")) for _ in range(4)) == [1, 1, 2, 2]
    assert cluster[0].request("POST", "/v1/sandboxes", {"image": "small"}).status == 429

    refusal = cluster[0].request("DELETE", "/v1/images/small")
    assert refusal.status == 409 and "in use" in refusal.message
    cluster[0].delete_all()
    wait_until(lambda: cluster[0].request("DELETE", "/v1/images/small").status == 204, "no sandbox holds it")
    assert cluster[0].call("GET", "/v1/images")["items"] == []
    assert cluster[1].request("DELETE", "/v1/images/small").status == 404
