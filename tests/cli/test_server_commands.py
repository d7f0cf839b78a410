"""The commands that manage a server (`create`, `ls`, `rm`, `logs`, `key`), and how they find it."""

import json
import socket

import pytest

from support.cli_client import complaint, connect, succeed
from support.program import parse_lines


@pytest.fixture
def user(sandlot, server):
    return connect(sandlot, server)


def test_create_sends_what_was_asked_for_and_leaves_the_rest_to_the_server(sandlot, start_server):
    server = start_server("--cpus", "1")
    flags = "--name", "a b/é", "--memory", "256M", "--label", "k=v=w", "-e", "A=1", "--lifetime", "600"
    made = server.get(succeed(connect(sandlot, server), "create", "--network", "none", *flags).strip())
    expected = {"name": "a b/é", "memory_mb": 256, "labels": {"k": "v=w"}, "env": {"A": "1"}, "lifetime": 600}
    assert made == made | expected | {"cpus": 1, "network": "none"}
    assert "already named" in complaint(sandlot, "create", "--name", "a b/é")


def test_ls_filters_and_prints_a_table_that_holds_no_control_characters(user, server):
    first = server.create(name="red\x1b[31m", labels={"team": "a&b"})
    second = server.create()
    head, *rows = succeed(user, "ls").splitlines()
    assert [row.split()[:3] for row in rows] == [[first, "red\\x1b[31m", "running"], [second, "-", "running"]]
    assert {row.index("running") for row in rows} == {head.index("STATE")}
    assert json.loads(succeed(user, "ls", "--json", "--label", "team=a&b")) == [server.get(first)]


def test_using_a_stopped_sandbox_starts_it(user, server):
    sandbox = server.create()
    server.sh(sandbox, "echo kept >note")
    for use in (["exec", "--sandbox", sandbox, "cat", "note"], ["cp", f"{sandbox}:note", "-"]):
        server.call("POST", f"/v1/sandboxes/{sandbox}/stop")
        assert succeed(user, *use) == "kept\n"


def test_rm_takes_ids_and_names_and_goes_on_past_a_missing_one(user, server):
    by_id, kept = server.create(), server.create()
    server.create(name="..")
    assert '"nosuch"; see `sandlot ls`' in complaint(user, "rm", by_id, "nosuch", "..")
    assert server.ids() == [kept]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["rm"], "sandlot rm --help"),
        (["rm", ""], "empty"),
        (["ls", "extra"], '"extra"'),
        (["create", "--label", "plain"], "--label plain"),
        (["create", "--lifetime", "soon"], "--lifetime soon"),
        (["key"], "create, ls or revoke"),
        (["key", "revoke", "nosuch"], "no key has that id"),
        (["ls", "--url", "127.0.0.1:1"], "such as http://"),
        (["cp", "a", "b"], "SANDBOX:PATH"),
        (["cp", "a:x", "b:y"], "SANDBOX:PATH"),
        (["run", "--sandbox", "a", "--memory", "1G", "-c", "1"], "--memory does not go with --sandbox"),
    ],
)
def test_bad_usage_names_the_cause(user, args, said):
    assert said in complaint(user, *args)


@pytest.mark.parametrize("command", ["ls", "create", "rm", "cp", "logs", "key"])
def test_help_has_an_example(sandlot, command):
    assert f"\n  {command} " in succeed(sandlot, "--help")
    assert f"\n  sandlot {command}" in succeed(sandlot, command, "--help")


def test_a_key_is_made_used_listed_and_revoked(user, server):
    server.create()
    as_tenant = {"SANDLOT_API_KEY": succeed(user, "key", "create", "--name", "made here")}
    assert succeed(user, "ls", "--json", env=as_tenant) == "[]\n"
    assert "first key" in complaint(user, "key", "ls", env=as_tenant)
    [row] = [line for line in succeed(user, "key", "ls").splitlines() if "made here" in line]
    succeed(user, "key", "revoke", "--purge", row.split()[0])
    assert "refused the key in SANDLOT_API_KEY" in complaint(user, "ls", env=as_tenant)
    assert "made here" not in succeed(user, "key", "ls", "--json")


def test_the_local_key_is_found_and_goes_only_to_loopback(sandlot, server):
    assert "set SANDLOT_API_KEY" in complaint(sandlot, "ls", "--url", server.url)
    assert succeed(server.sandlot, "ls", "--json", "--url", f"http://localhost:{server.port}/") == "[]\n"
    # Not a loopback address, though a connection to it would reach this very server.
    elsewhere = f"http://0.0.0.0:{server.port}"
    assert "only to a loopback address" in complaint(server.sandlot, "ls", "--url", elsewhere)


def test_a_private_certificate_is_trusted_only_when_it_is_named(sandlot, start_server):
    certificate, key = sandlot.home / "cert.pem", sandlot.home / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    sandlot.outside("openssl", *request.split(), "-out", certificate, "-keyout", key, check=True)
    connect(sandlot, start_server("--tls-cert", certificate, "--tls-key", key))
    assert "certificate" in complaint(sandlot, "ls")
    assert succeed(sandlot, "ls", "--json", "--ca-cert", certificate) == "[]\n"


def test_ls_reads_every_page(user, server):
    made = [server.create() for _ in range(101)]
    assert [each["id"] for each in json.loads(succeed(user, "ls", "--json"))] == made


def test_a_server_that_is_down_is_named(user):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"cannot reach {url}; start `sandlot server`" in complaint(user, "ls", "--url", url)


def test_logs_follow_a_process_and_keep_its_bytes_and_streams(user, server):
    box = server.create()
    command = r"printf 'a\377\0\n'; read; echo b >&2"
    processes = f"/v1/sandboxes/{box}/processes"
    process = server.call("POST", processes, {"command": command, "keep_stdin": True})["id"]
    follower = user.popen("logs", "--follow", box, process, text=False)
    assert follower.stdout.readline() == b"a\xff\0\n"
    assert succeed(user, "logs", box, process, text=False) == b"a\xff\0\n"
    assert succeed(user, "logs", box).splitlines()[1].split()[:3] == [process, "-", "running"]

    server.call("POST", f"{processes}/{process}/input", b"\n")
    assert (*follower.communicate(timeout=30), follower.returncode) == (b"", b"b\n", 0)
    chunks = parse_lines(succeed(user, "logs", "--json", box, process))
    assert [chunk["stream"] for chunk in chunks] == ["stdout", "stderr"]


def test_logs_say_how_much_is_no_longer_kept(user, server):
    box = server.create()
    process = server.run(box, command="yes | head -c 6000000", background=True)["id"]
    server.call("GET", f"/v1/sandboxes/{box}/processes/{process}", wait=50)
    done = user.cli("logs", box, process)
    assert f"{6000000 - len(done.stdout)} bytes are left out" in done.stderr
