"""Listing, searching and watching a sandbox's folders through the server."""

from pathlib import Path

import pytest

from support.program import wait_until
from support.sandbox_routes import SandboxRoutes


@pytest.fixture
def files(server):
    return SandboxRoutes(server)


def test_a_listing_has_a_depth_and_a_limit(files):
    files.sh("mkdir -p a/b; touch a/b/c .hidden; ln -s a link; mkfifo pipe")
    types = {item["name"]: item["type"] for item in files.call("GET", "dir")["items"]}
    assert types == {".hidden": "file", "a": "directory", "link": "symlink", "pipe": "fifo"}
    assert files.names(depth=2) == [".hidden", "a", "a/b", "link", "pipe"]
    assert files.names(path="link", depth=2) == ["link/b", "link/b/c"]
    assert len(files.names(limit=4)) == 4
    cut = files.call("GET", "dir", limit=3)
    assert (len(cut["items"]), cut["truncated"]) == (3, True)
    assert files.request("GET", "dir", path="pipe").status == 400
    assert files.request("GET", "dir", path="missing").status == 404


def test_what_could_not_be_read_is_counted(files):
    files.sh(
        "mkdir shut blind; echo x | tee open hidden shut/f blind/f; chmod 0 shut hidden; chmod 400 blind"
    )
    found = files.call("GET", "files/search", text="x")
    assert ([item["name"] for item in found["items"]], found["unreadable"]) == (["open"], 3)
    assert files.call("GET", "files/search", glob="f")["unreadable"] == 2
    assert files.call("GET", "dir")["unreadable"] == 0


def test_a_huge_tree_is_cut(files):
    found = files.call("GET", "dir", path="/", depth=128)
    assert (len(found["items"]), found["truncated"]) == (1000, True)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"glob": "*.py"}, ["a.py", "src/b.py", "src/deep/c.py"]),
        ({"glob": "*.py", "depth": 1}, ["a.py"]),
        ({"glob": "*.txt", "ignore_case": True}, ["src/D.TXT"]),
        ({"glob": "src/*.py"}, ["src/b.py"]),
        ({"glob": "src/**/*.py"}, ["src/b.py", "src/deep/c.py"]),
        ({"glob": "**/[ac].p?"}, ["a.py", "src/deep/c.py"]),
        ({"glob": "src/deep/**"}, ["src/deep/c.py"]),
    ],
)
def test_search_by_name(files, query, expected):
    files.sh("mkdir -p src/deep; touch a.py src/b.py src/deep/c.py src/D.TXT")
    assert files.names("files/search", **query) == expected


def matches(files, **query):
    items = files.call("GET", "files/search", **query)["items"]
    return [(item["name"], item["line"], item["text"]) for item in items]


def test_search_by_content(files):
    files.put("a.txt", b"one\r\nthe n.edle, the n.edle\r\n\r\nlast N.EDLE")
    files.put("b.py", b"needle\n" * 30000 + b"n.edle\n")
    files.put("binary", b"n.edle\0")
    files.sh("mkfifo pipe; ln -s /dev/zero zero; ln -s . loop; truncate -s 500M sparse")
    first = ("a.txt", 2, "the n.edle, the n.edle")
    assert matches(files, text="n.edle") == [first, ("b.py", 30001, "n.edle")]
    assert matches(files, text="n.edle", glob="*.txt", ignore_case=True) == [
        first,
        ("a.txt", 4, "last N.EDLE"),
    ]


def test_a_search_goes_by_characters(files):
    files.put("É.txt", "ΟΔΟΣ\nÉcole\necole\n".encode() + b"\xff\xc3\xa9COLE")
    files.put(b"\xff.txt", b"")
    assert len(files.names("files/search", glob="?.txt")) == 2
    assert files.names("files/search", glob="é.*", ignore_case=True) == ["É.txt"]
    for text, lines in [("éCOLE", [2, 4]), ("οδος", [1])]:
        assert [line for _, line, _ in matches(files, text=text, ignore_case=True)] == lines


@pytest.mark.parametrize("lead", [65530, 65533, 200000])
def test_a_match_is_found_once_in_a_long_line(files, lead):
    files.put("long", b"x" * lead + b"needle" + b"y" * 100000 + b"\nneedle")
    (_, line, text), second = matches(files, text="needle")
    assert (line, "needle" in text, len(text) < 2000, second) == (1, True, True, ("long", 2, "needle"))


def start_watch(files, **query):
    events = files.events("files/watch", **query)
    assert next(events) == ("start", {})
    return events


def changes_until(events, last):
    seen = []
    for _, data in events:
        assert data, f"{last} was not reported, only {seen}"
        seen.append((data["type"], data["path"].removeprefix("/workspace/")))
        if seen[-1] == last:
            break
    return seen


@pytest.mark.backends("default", "podman")
def test_a_watch_reports_each_kind_of_change(files):
    files.sh("mkdir inner")
    events = start_watch(files)
    files.sh("echo unseen > inner/file; echo 1 > a; chmod 600 a; mv a b; rm b")
    assert changes_until(events, ("removed", "b")) == [
        ("created", "a"),
        ("written", "a"),
        ("attributes", "a"),
        ("moved_from", "a"),
        ("moved_to", "b"),
        ("removed", "b"),
    ]


def test_a_watch_sees_an_upload_only_once_it_is_whole(files):
    events = start_watch(files)
    files.put("a", b"new")
    assert changes_until(events, ("written", "a")) == [("created", "a"), ("written", "a")]
    files.put("a", b"again")
    files.call("DELETE", "files", path="a")
    assert changes_until(events, ("removed", "a")) == [("written", "a"), ("removed", "a")]


def test_a_recursive_watch_follows_new_and_moved_folders(any_user_server):
    files = SandboxRoutes(any_user_server)
    files.sh("mkdir -p old/inner")
    events = start_watch(files, recursive=True)
    files.sh("mkdir -p new/a/b; : > new/a/b/file")
    changes_until(events, ("created", "new/a/b/file"))
    files.sh("mv old renamed")
    changes_until(events, ("moved_to", "renamed"))
    files.sh(": > renamed/inner/file")
    assert changes_until(events, ("created", "renamed/inner/file")) == [("created", "renamed/inner/file")]


def overflow_then(files, command):
    """Runs `command` while the watch is stopped, and the kernel's queue for it is full."""
    count = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1
    signal = "for ((p = 2; p < $$; p++)); do kill -{} $p 2> /dev/null; done"
    flood = f"for ((n = 0; n < {count}; n++)); do echo >&3; echo >&4; done 3> watched/a 4> watched/b"
    files.sh(f"{signal.format('STOP')}; {flood}; {command}; {signal.format('CONT')}; true")


def test_a_watch_finds_its_folders_again_after_an_overflow(files):
    files.sh("mkdir -p watched/old watched/leaving")
    events = start_watch(files, path="watched", recursive=True)
    overflow_then(files, "mv watched/old watched/new; mv watched/leaving left")
    assert "overflow" in (data["type"] for _, data in events)
    files.sh(": > left/file; : > watched/new/file; : > watched/end")
    assert changes_until(events, ("created", "watched/end")) == [
        ("created", "watched/new/file"),
        ("created", "watched/end"),
    ]


def test_a_watch_ends_with_a_folder_that_went_during_an_overflow(files):
    files.sh("mkdir watched")
    events = start_watch(files, path="watched")
    overflow_then(files, "rm -r watched; mkdir watched")
    assert list(events)[-1][1]["error"]["code"] == "not_found"


def test_a_watch_ends_with_its_folder(files):
    assert files.request("GET", "files/watch", path="folder").status == 404
    files.sh("mkdir folder")
    events = start_watch(files, path="folder")
    files.sh("rmdir folder")
    [(name, data)] = events
    assert (name, data["error"]["code"]) == ("failure", "not_found")


def test_a_watch_ends_with_its_sandbox(files):
    events = start_watch(files)
    files.call("POST", "stop")
    assert [name for name, _ in events] == ["failure"]


@pytest.mark.backends("default", "gvisor")
def test_a_watch_ends_with_its_client(files):
    events = start_watch(files, recursive=True)
    assert files.workers() == 1
    events.close()
    wait_until(lambda: not files.workers(), "the watch's worker ends", seconds=10)
