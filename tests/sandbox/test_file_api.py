"""Uploading, downloading and changing a sandbox's files through the server."""

import base64
import hashlib
import itertools
import os
import subprocess

import pytest

from support.host_processes import peak_resident_bytes
from support.program import wait_until
from support.sandbox_routes import SandboxRoutes

MEGABYTE = 1 << 20


@pytest.fixture
def files(server):
    return SandboxRoutes(server)


@pytest.mark.parametrize("content", [bytes(range(256)), b"", os.urandom(3 * MEGABYTE + 1)], ids=len)
def test_bytes_make_the_round_trip(files, content):
    entry = files.put("a/b/data.bin", content)
    assert (entry["path"], entry["size"], entry["mode"]) == ("/workspace/a/b/data.bin", len(content), "0644")
    assert files.get("a/b/data.bin") == content
    assert files.sh("sha256sum < a/b/data.bin").split()[0] == hashlib.sha256(content).hexdigest()


def test_any_legal_name_is_uploaded_listed_and_downloaded(files):
    names = [name.encode() for name in ["売上 #2 100%+é.csv", "two\nlines", "-rf", " a?b&c=%2F ", "x" * 255]]
    names.append(b"latin-\xe9\xff")
    for name in names:
        files.put(name, name)
    listed = [
        base64.b64decode(item["path_base64"]) if "path_base64" in item else item["path"].encode()
        for item in files.call("GET", "dir")["items"]
    ]
    assert listed == sorted(b"/workspace/" + name for name in names)
    assert [files.get(path) for path in listed] == sorted(names)


def test_the_api_and_the_user_can_change_each_others_files(any_user_server):
    files = SandboxRoutes(any_user_server)
    files.put("api/file", b"api\n")
    files.call("POST", "dir", path="api/folder")
    files.sh("echo user >> api/file; touch api/folder/new; mkdir -m 700 own; echo old > own/file")
    assert files.get("api/file") == b"api\nuser\n"
    files.put("own/file", b"new")
    assert files.sh("cat own/file; rm -r api") == "new"
    files.call("DELETE", "files", path="own", recursive=True)
    assert files.names() == []


def test_paths_start_at_the_workspace_or_the_home_directory(files):
    assert files.put("workspace/a", b"")["path"] == "/workspace/a"
    assert files.put("~/a", b"")["path"] == "/home/user/a"
    assert files.put("/tmp/a", b"")["path"] == "/tmp/a"


@pytest.mark.backends("default", "podman")
def test_links_resolve_inside_the_sandbox(any_user_server):
    canary = any_user_server.sandlot.file("secret/canary", "host")
    files = SandboxRoutes(any_user_server)
    files.sh(f"ln -s {canary} file; ln -s {canary.parent} folder")
    for path in ["file", "folder/canary", str(canary), "../" * 9 + str(canary)]:
        assert files.request("GET", "files", path=path).status == 404
        assert files.request("PATCH", "files", path=path, mode="777").status == 404
    assert files.request("GET", "dir", path="folder").status == 404
    assert files.call("GET", "files/search", text="host")["items"] == []

    # The sandbox has a /var/tmp of its own, so the same path can be written there.
    files.put("file", b"inside", mode="600")
    files.call("DELETE", "files", path="folder/", recursive=True)
    assert files.sh(f"cat {canary}") == "inside"
    assert canary.read_text() == "host"


def test_a_link_is_written_through_and_described(files):
    files.sh("mkdir real; ln -s real/later link")
    assert files.call("GET", "files/stat", path="link")["target_type"] is None
    files.put("link", b"through")
    entry = files.call("GET", "files/stat", path="link")
    assert (entry["type"], entry["target"], entry["target_type"]) == ("symlink", "real/later", "file")
    assert files.get("real/later") == b"through"


def test_a_mode_is_set_kept_and_changed(files):
    files.put("tool", b"#!/bin/sh\necho one", mode="750")
    assert files.sh("./tool") == "one\n"
    assert files.put("tool", b"#!/bin/sh\necho two")["mode"] == "0750"
    assert files.call("PATCH", "files", path="tool", mode="0200")["mode"] == "0200"
    assert files.request("GET", "files", path="tool").status == 403


def test_an_upload_goes_as_the_users_own_write_would(files):
    files.sh("echo old >f; chmod 444 f; mkdir d; seq 99999 >d/f; chmod 555 d; echo old >one; ln one two")
    for query in ({}, {"mode": "644"}):
        assert files.request("PUT", "files", b"new", path="f", **query).status == 403
    assert files.request("POST", "run", {"command": "true", "files": {"f": "new"}}).status == 403
    assert files.request("PUT", "files", b"new", path="d/other").status == 403
    assert files.get("f") == b"old\n"
    assert files.put("f", b"new", mode="444")["size"] == 3

    for content in (os.urandom(200_001), os.urandom(MEGABYTE), b""):
        assert files.put("d/f", content)["size"] == len(content)
        assert files.get("d/f") == content
    assert files.put("one", b"both", mode="600")["mode"] == "0600"
    assert files.sh("cat two; ls -A d /tmp") == "both/tmp:\n\nd:\nf\n"


def test_a_read_only_copy_replaces_a_read_only_file_that_has_another_name(files):
    files.sh("echo old >object; chmod 444 object; ln object cloned")
    files.put("object", b"new", mode="444")
    assert (files.get("object"), files.get("cloned")) == (b"new", b"old\n")


def test_making_a_link(files):
    entry = files.call("POST", "files/link", path="a/link", target="../real")
    assert (entry["type"], entry["target"], entry["target_type"]) == ("symlink", "../real", None)
    assert files.request("POST", "files/link", path="a/link", target="other").status == 409
    assert files.request("POST", "files/link", path="a", target="other", overwrite=True).status == 400
    files.call("POST", "files/link", path="a/link", target="other", overwrite=True)
    assert files.sh("readlink a/link") == "other\n"


@pytest.mark.parametrize(
    ("asked", "status", "content", "described"),
    [
        ("2-4", 206, b"234", "bytes 2-4/10"),
        ("7-", 206, b"789", "bytes 7-9/10"),
        ("-2", 206, b"89", "bytes 8-9/10"),
        ("-99", 206, b"0123456789", "bytes 0-9/10"),
        ("8-99", 206, b"89", "bytes 8-9/10"),
        ("10-", 416, None, "bytes */10"),
        ("4-2", 200, b"0123456789", None),
        ("0-1,4-5", 200, b"0123456789", None),
    ],
)
def test_ranges(files, asked, status, content, described):
    files.put("digits", b"0123456789")
    reply = files.request("GET", "files", headers={"Range": f"bytes={asked}"}, path="digits")
    assert (reply.status, reply.headers["Content-Range"]) == (status, described)
    assert content in (None, reply.body)


def test_a_file_with_no_size_is_read_to_its_end(files):
    assert files.get("/proc/version").startswith(b"Linux")


@pytest.mark.parametrize(
    "path", ["fifo", "loop", "folder", "/dev/zero", "plain/beneath", "x" * 5000], ids=len
)
def test_what_is_not_a_regular_file_is_refused(files, path):
    files.sh("mkfifo fifo; ln -s loop loop; mkdir folder; touch plain")
    assert files.request("GET", "files", path=path).status == 400
    assert files.request("PUT", "files", b"data", path=path).status == 400


@pytest.mark.parametrize(
    ("method", "route", "query", "named"),
    [
        ("GET", "files", {}, "path"),
        ("DELETE", "files", {"path": ""}, "path"),
        ("PUT", "files", {"path": "a", "mode": "rwx"}, "mode"),
        ("PUT", "files", {"path": "a", "mode": "4755"}, "mode"),
        ("PATCH", "files", {"path": "a"}, "mode"),
        ("POST", "files/move", {"path": "a"}, "to"),
        ("GET", "dir", {"depth": "0"}, "depth"),
        ("GET", "dir", {"dept": "1"}, "dept"),
        ("GET", "files/search", {}, "glob"),
        ("GET", "files/search", {"text": "a\nb"}, "text"),
    ],
)
def test_a_bad_parameter_is_named(files, method, route, query, named):
    reply = files.request(method, route, **query)
    assert reply.status == 400
    assert f"`{named}`" in reply.message


def test_making_a_folder(files):
    made = files.request("POST", "dir", path="a/b/c", mode="700")
    assert (made.status, made.json["type"], made.json["mode"]) == (201, "directory", "0700")
    assert files.request("POST", "dir", path="a/b/c/").status == 200
    files.put("file", b"")
    assert files.request("POST", "dir", path="file").status == 409


@pytest.mark.backends("default", "gvisor")
def test_moving(files):
    files.put("a", b"first")
    files.put("b", b"second")
    assert files.request("POST", "files/move", path="a", to="b").status == 409
    assert files.request("POST", "files/move", path="missing", to="new/c").status == 404
    files.call("POST", "files/move", path="a", to="b", overwrite=True)
    assert files.call("POST", "files/move", path="b", to="deep/er/c")["path"] == "/workspace/deep/er/c"
    assert files.request("POST", "files/move", path="deep", to="deep/er/inside").status == 400
    assert files.names() == ["deep"]

    files.call("POST", "files/move", path="deep", to="/tmp/elsewhere")
    assert (files.names(), files.get("/tmp/elsewhere/er/c")) == ([], b"first")
    assert files.request("POST", "files/move", path="/usr/bin/env", to="env").status == 403
    assert files.names() == []


def test_removing(files):
    files.sh("mkdir -p full/inner kept; touch full/inner/file kept/file; ln -s ../kept full/link")
    assert files.request("DELETE", "files", path="missing", recursive=True).status == 404
    assert files.request("DELETE", "files", path="full").status == 409
    for path in ["full/inner/..", "/", "/workspace", "."]:
        assert files.request("DELETE", "files", path=path, recursive=True).status in (400, 403)
    assert files.get("full/inner/file") == b""
    files.call("DELETE", "files", path="full", recursive=True)
    assert files.names(depth=9) == ["kept", "kept/file"]


def test_a_very_deep_tree_is_listed_in_part_and_removed(files):
    files.client.run(files.sandbox, code="import os\nfor _ in range(400): os.mkdir('d'); os.chdir('d')")
    found = files.call("GET", "files/search", glob="*")
    assert (len(found["items"]), found["truncated"]) == (128, True)
    files.call("DELETE", "files", path="d", recursive=True)
    assert files.names() == []


def begin_upload(files, path):
    connection = files.client.send(
        "PUT", files.url("files"), bytes(MEGABYTE), {"Content-Length": str(9 * MEGABYTE)}, path=path
    )
    wait_until(files.workers, "the upload is under way")
    return connection


def test_an_abandoned_upload_leaves_the_old_content(files):
    files.put("file", b"old")
    connection = begin_upload(files, "file")
    assert (files.get("file"), files.names()) == (b"old", ["file"])
    connection.close()
    wait_until(lambda: not files.workers(), "the upload's worker ends")
    assert (files.get("file"), files.names()) == (b"old", ["file"])


def test_killing_the_server_during_an_upload_leaves_the_old_content(any_user_server):
    files = SandboxRoutes(any_user_server)
    files.put("file", b"old")
    connection = begin_upload(files, "file")
    any_user_server.kill()
    connection.close()
    any_user_server.start()
    assert (files.get("file"), files.names()) == (b"old", ["file"])


def curl_upload(files, path, size, *flags):
    """With curl, which heeds a reply that comes while it is still sending."""
    url = f"{files.client.url}{files.url('files')}?path={path}"
    command = [
        "curl",
        "-s",
        "-w",
        "\n%{http_code}",
        "-H",
        f"Authorization: Bearer {files.client.key}",
        *flags,
    ]
    done = subprocess.run([*command, url], input=bytes(size), capture_output=True, timeout=60)
    body, _, status = done.stdout.decode().rpartition("\n")
    return int(status), body


@pytest.mark.parametrize(
    "flags", [["-T", "-"], ["-X", "PUT", "--data-binary", "@-"]], ids=["chunked", "sized"]
)
def test_an_upload_past_the_disk_limit_harms_nothing(any_user_server, flags):
    files = SandboxRoutes(any_user_server, disk_mb=8)
    files.put("ballast", bytes(5 * MEGABYTE))
    files.put("file", b"old")
    files.sh("sleep 60 > /dev/null 2>&1 & echo $! > /tmp/pid")
    status, body = curl_upload(files, "file", 4 * MEGABYTE, *flags)
    assert (status, "disk limit of 8 MB" in body) == (507, True)
    assert (files.get("file"), files.names()) == (b"old", ["ballast", "file"])
    assert curl_upload(files, "file", 2 * MEGABYTE, *flags)[0] == 200
    files.sh("kill -0 $(cat /tmp/pid)")


def test_a_small_upload_is_held_against_what_code_has_written_since_the_last(server):
    files = SandboxRoutes(server, disk_mb=16)
    files.put("first", b"x")
    files.sh("sleep 60 > /dev/null 2>&1 & echo $! > /tmp/pid")
    files.sh("mkdir many; head -c 15500K /dev/zero | split -b 16K -a 3 - many/")
    assert files.request("PUT", "files", bytes(MEGABYTE), path="second").status == 507
    files.sh("kill -0 $(cat /tmp/pid)")


def test_many_small_uploads_stop_short_of_the_disk_limit(server):
    files = SandboxRoutes(server, disk_mb=8)
    files.sh("for place in /workspace ~ /tmp; do mkdir $place/many; touch $place/many/{1..300}; done")
    statuses = [files.request("PUT", "files", bytes(60_000), path=f"new/{n}").status for n in range(100)]
    assert (statuses[0], statuses[-1], set(statuses)) == (200, 507, {200, 507})
    assert int(files.sh("du -sk new | cut -f1")) + 900 * 4 < 8 * 1024
    files.sh("rm -r new")
    files.put("again", bytes(60_000))


def test_an_upload_to_a_full_filesystem_harms_nothing(server):
    files = SandboxRoutes(server, memory_mb=64)
    files.put("/dev/shm/file", b"old")
    blocks, size = map(int, files.sh("stat -f -c '%a %S' /dev/shm").split())
    status, body = curl_upload(files, "/dev/shm/file", blocks * size + MEGABYTE, "-T", "-")
    assert (status, "No space left" in body) == (507, True)
    assert files.sh("ls -A /dev/shm; cat /dev/shm/file") == "file\nold"


@pytest.mark.footprint
def test_a_large_file_is_streamed_in_constant_memory(start_server):
    server = start_server()
    files = SandboxRoutes(server, memory_mb=64)
    block, count = os.urandom(MEGABYTE), 128
    before = peak_resident_bytes(server.process.pid)
    assert files.put("large", itertools.repeat(block, count))["size"] == count * MEGABYTE
    response = server.send("GET", files.url("files"), path="large").getresponse()
    assert sum(piece == block for piece in iter(lambda: response.read(MEGABYTE), b"")) == count
    assert peak_resident_bytes(server.process.pid) - before < 20 * MEGABYTE


def test_another_key_sees_nothing(files):
    files.put("file", b"private")
    assert files.client.new_tenant().request("GET", files.url("files"), path="file").status == 404
