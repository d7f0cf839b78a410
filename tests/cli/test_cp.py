"""`sandlot cp`, with a real server and with a fake one that sends bad paths and short files."""

import http.server
import json
import os
import threading
import urllib.parse

import pytest

from support.cli_client import complaint, connect, succeed
from support.program import unused_uid


@pytest.fixture
def box(sandlot, server):
    connect(sandlot, server)
    return server.create(name="work")


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in folder.rglob("*")
    }


def test_a_folder_comes_back_as_it_went(sandlot, box):
    for name in ("a b&c=%2F#?", "line\nbreak", "deep/er/é", os.fsdecode(b"\xff"), "workspace/x", ".hidden"):
        sandlot.file(f"tree/{name}", os.urandom(3000))
    sandlot.file("tree/large", os.urandom(5_000_000)).chmod(0o755)
    sandlot.file("tree/empty", "")
    sandlot.folder("tree/hollow")
    succeed(sandlot, "cp", "tree/.", "work:")
    succeed(sandlot, "cp", f"{box}:", "back")
    assert contents(sandlot.home / "back") == contents(sandlot.home / "tree")


def test_a_source_goes_inside_a_folder_and_otherwise_takes_the_name(sandlot, server, box):
    sandlot.file("d/a:b", "1")
    sandlot.file("c", "2")
    for args in (["d", "work:"], ["d", "work:e"], ["c", "work:f/"], ["c", "./d/a:b", "work:g"]):
        succeed(sandlot, "cp", *args)
    assert server.sh(box, "echo */*") == "d/a:b e/a:b f/c g/a:b g/c\n"
    for args in (["work:f/c", "out/renamed"], ["work:f", "out"], ["work:g/c", "work:e/", "out/new"]):
        succeed(sandlot, "cp", *args)
    expected = {"renamed", "f", "f/c", "new", "new/c", "new/e", "new/e/a:b"}
    assert set(contents(sandlot.home / "out")) == expected


def test_pipes_go_in_and_out(sandlot, box):
    data = os.urandom(300_000)
    succeed(sandlot, "cp", "-", "work:piped", input=data, text=False)
    assert succeed(sandlot, "cp", "work:piped", "-", text=False) == data
    assert succeed(sandlot, "cp", "work:piped", "/dev/stdout", text=False) == data
    assert "name the file" in complaint(sandlot, "cp", "-", "work:")


def test_a_missing_source_is_named_and_nothing_is_lost(sandlot, box):
    kept = sandlot.file("kept", "mine")
    assert "absent" in complaint(sandlot, "cp", "work:absent", "kept")
    assert "absent" in complaint(sandlot, "cp", "absent", "work:")
    assert kept.read_text() == "mine"


def links_in(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path) for path in folder.rglob("*") if path.is_symlink()
    }


def test_links_within_a_folder_are_copied_both_ways(sandlot, server, box):
    real = sandlot.file("up/real.txt", "real")
    links = {"link": "real.txt", "a/b/up": "../../real.txt", "a/here": ".", "odd": os.fsdecode(b"no &\xff")}
    sandlot.folder("up/a/b")
    for name, target in {**links, "a/whole": real, "a/out": "../..", "a/sly": "here/../.."}.items():
        (real.parent / name).symlink_to(target)
    for _ in range(2):
        assert sandlot.cli("cp", "up", "work:").stderr.count("left out") == 2
    assert server.sh(box, "cd up; cat link a/b/up a/whole; ln -s $PWD/a/b/up a/b/whole") == "real" * 3
    server.sh(
        box, "cd up; ln -s ../up/link out; ln -s a/here/../.. sly; ln -s $PWD/.. parent; ln -s ${PWD}2 next"
    )
    for _ in range(2):
        done = sandlot.cli("cp", "work:up/.", "down")
        assert (done.returncode, done.stderr.count("left out")) == (0, 4)
    assert links_in(sandlot.home / "down") == {**links, "a/whole": "../real.txt", "a/b/whole": "../../a/b/up"}


def test_a_read_only_file_is_replaced_only_by_a_read_only_copy(open_sandlot, server):
    with open_sandlot(unused_uid()) as sandlot:
        connect(sandlot, server)
        server.sh(server.create(name="work"), "echo theirs | tee open >shut; chmod 444 shut")
        sandlot.file("open", "ours")
        sandlot.file("shut", "ours").chmod(0o444)
        for args in (["open", "work:shut"], ["work:open", "shut"]):
            assert "Permission denied" in complaint(sandlot, "cp", *args)
        succeed(sandlot, "cp", "shut", "work:shut")
        succeed(sandlot, "cp", "work:shut", "shut")
        assert (sandlot.home / "shut").read_text() == "ours"


def test_links_that_lead_out_are_left_out_both_ways(sandlot, server, box):
    (sandlot.folder("up") / "link").symlink_to(sandlot.file("canary", "secret"))
    assert "left out /workspace/up/link" in sandlot.cli("cp", "up", "work:").stderr
    assert server.sh(box, "ls up; ln -s / up/root; mkfifo up/pipe") == ""
    assert sandlot.cli("cp", "work:up", "down").stderr.count("left out") == 2
    assert contents(sandlot.home / "down") == {}


def test_links_in_the_destination_are_not_written_through(sandlot, server, box):
    server.sh(box, "mkdir -p z; echo new | tee file z/canary")
    canary = sandlot.file("outside/canary", "old")
    (sandlot.folder("into") / "file").symlink_to(canary)
    (sandlot.folder("into") / "z").symlink_to(canary.parent)
    assert "folder z" in complaint(sandlot, "cp", "work:", "into")
    assert (canary.read_text(), (sandlot.home / "into/file").read_text()) == ("old", "new\n")


class LyingHandler(http.server.BaseHTTPRequestHandler):
    """Every folder holds `server.entry`, and a file is `server.shortfall` bytes shorter than promised."""

    def do_GET(self):
        route = urllib.parse.urlsplit(self.path).path.rpartition("/")[2]
        replies = {"stat": {"type": "directory", "path": "/workspace"}, "dir": {"items": [self.server.entry]}}
        body = json.dumps(replies.get(route, {"id": "box", "state": "running"})).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body) + (self.server.shortfall if route == "files" else 0))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def lying_server(sandlot):
    with http.server.HTTPServer(("127.0.0.1", 0), LyingHandler) as server:
        server.url, server.key, server.shortfall = f"http://127.0.0.1:{server.server_port}", "any", 0
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        connect(sandlot, server)
        yield server
        server.shutdown()


@pytest.mark.parametrize("path", ["../canary", "{outside}/canary", "/workspace/../../canary"])
def test_a_listed_path_cannot_lead_out(sandlot, lying_server, path):
    canary = sandlot.file("outside/canary", "old")
    path = path.format(outside=canary.parent)
    lying_server.entry = {"type": "file", "name": path, "path": path, "mode": "4755"}
    succeed(sandlot, "cp", "box:", "outside/into")
    assert canary.read_text() == "old"
    assert not (canary.parent / "into/canary").stat().st_mode & 0o7000


@pytest.mark.parametrize(("path", "said"), [("a/..", "no name"), ("", "no name"), ("again", "128 deep")])
def test_a_listed_folder_cannot_lead_out_or_on_for_ever(sandlot, lying_server, path, said):
    lying_server.entry = {"type": "directory", "path": path}
    assert said in complaint(sandlot, "cp", "box:", "into")


def test_a_download_that_is_cut_short_leaves_the_old_file(sandlot, lying_server):
    old = sandlot.file("into/report", "old")
    lying_server.entry, lying_server.shortfall = {"type": "file", "path": "report", "mode": "0644"}, 10
    assert "failed" in complaint(sandlot, "cp", "box:", "into")
    assert contents(old.parent) == {"report": (b"old", 0)}
