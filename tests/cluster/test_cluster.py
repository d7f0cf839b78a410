"""Three servers that answer as one: forwarding, placement, lists, keys, and the loss of a server."""

import asyncio
import contextlib
import hashlib
import hmac
import http.client
import itertools
import json
import os
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import websockets

from support.cluster import KEY, SECRETS, Cluster, Relay, owner_of
from support.host_processes import Sleeper
from support.mcp_clients import LEGACY, MODERN, initialize_request, over_http, tool_call
from support.program import output_of, wait_until
from support.services import WEBSOCKET_ECHO, fetch, serve

MAX_SANDBOXES = 3


@pytest.fixture(scope="module")
def shared_cluster(open_sandlot):
    with Cluster(open_sandlot, "--max-sandboxes", MAX_SANDBOXES, "--slots", "off") as cluster:
        yield cluster.start(3)


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.wait_for_states()
    yield shared_cluster
    shared_cluster[0].delete_all()


def test_any_server_answers_for_any_sandbox(cluster):
    sandbox = cluster[1].create()
    assert owner_of(sandbox) == 1
    cluster[0].run(sandbox, code="x = 6", context="default")
    assert cluster[2].run(sandbox, code="x * 7", context="default")["value"] == "42"
    assert cluster[0].request("POST", f"/v1/sandboxes/{sandbox}/run", b"{").status == 400
    assert cluster[0].client("wrong").request("GET", f"/v1/sandboxes/{sandbox}").status == 401
    assert cluster[2].request("DELETE", f"/v1/sandboxes/{sandbox}").status == 204
    for gone in (sandbox, "9x" + "0" * 18, "9" * 30 + "x", "nonsense"):
        assert cluster[0].request("GET", f"/v1/sandboxes/{gone}").status == 404


def test_files_stream_through_another_server(cluster):
    files = f"/v1/sandboxes/{cluster[1].create()}/files"
    content = os.urandom(1 << 20) * 8
    cluster[0].call("PUT", files, content, path="sized")
    cluster[0].call("PUT", files, iter([content[:5], content[5:]]), path="chunked")
    for path in ("sized", "chunked"):
        download = cluster[2].request("GET", files, path=path).body
        assert hashlib.sha256(download).digest() == hashlib.sha256(content).digest()
    assert cluster[0].client("wrong").request("PUT", files, content, path="refused").status == 401
    assert cluster[2].request("HEAD", files, path="sized").headers["Content-Length"] == str(len(content))
    assert cluster[2].request("GET", files, None, {"Range": "bytes=1-2"}, path="sized").body == content[1:3]


def test_output_streams_and_a_hangup_cancels_through_another_server(cluster):
    sleeper = Sleeper()
    events = cluster[0].stream(cluster[1].create(), command=f"echo early; {sleeper.command}", timeout=0)
    assert next(data for name, data in events if name == "stdout") == {"text": "early\n"}
    sleeper.wait_started()
    events.close()
    sleeper.wait_gone()


def test_previews_and_websockets_pass_through_another_server(cluster):
    sandbox = cluster[1].create()
    show = "import http.server as s, os\nclass H(s.BaseHTTPRequestHandler):\n def do_GET(h):\n"
    show += "  h.send_response(200); h.end_headers(); h.wfile.write(bytes(h.headers))\n"
    serve(cluster[0], sandbox, code=show + "s.HTTPServer(('', 8000), H).serve_forever()", port=8000)
    preview = cluster[2].call("GET", f"/v1/sandboxes/{sandbox}/previews/8000", expires_in=600)
    for url in (preview["host_url"], preview["path_url"]):
        assert f":{cluster[2].port}/" in url
        seen = fetch(url, headers={"X-Mine": "yes"}).body.decode()
        assert "X-Mine: yes" in seen and "sandlot-peer" not in seen.lower()
        assert "X-Forwarded-Proto" not in seen and url.startswith("http://")
        assert fetch(url.replace(preview["token"], "0" * 32)).status == 401

    async def echo(url):
        async with websockets.connect("ws" + url.removeprefix("http")) as client:
            assert await client.recv() == "/"
            await client.send("there and back")
            small = await client.recv()
            await client.send("large" * 100_000)
            return small, len(await client.recv())

    assert asyncio.run(echo(serve(cluster[0], sandbox, code=WEBSOCKET_ECHO)["url"])) == (
        "there and back",
        500_000,
    )


def test_a_full_server_passes_work_on_until_all_are_full(cluster):
    made = [cluster[0].create() for _ in range(MAX_SANDBOXES)]
    assert output_of(cluster[0].run(code="print(1)")) == "1\n"
    assert [name for name, _ in cluster[0].stream(command="true")][-1] == "result"
    with ThreadPoolExecutor(2 * MAX_SANDBOXES) as pool:
        made += pool.map(lambda _: cluster[0].create(), range(2 * MAX_SANDBOXES))
    assert sorted(map(owner_of, made)) == sorted([0, 1, 2] * MAX_SANDBOXES)
    refusal = cluster[0].request("POST", "/v1/sandboxes")
    assert (refusal.status, refusal.headers["Retry-After"]) == (429, "1")


def test_a_list_pages_through_every_server_in_order(cluster):
    made = [
        cluster[number].create(labels={"n": str(i % 2)}) for i, number in enumerate([2, 0, 0, 1, 2, 2, 1])
    ]
    cluster[0].call("POST", f"/v1/sandboxes/{made[3]}/stop")
    seen, cursor = [], {}
    for turn in range(4):
        page = cluster[turn % 3].call("GET", "/v1/sandboxes", limit=2, **cursor)
        assert "missing_servers" not in page
        seen += page["items"]
        cursor = {"cursor": page["next"]}
    assert page["next"] is None
    assert seen == [cluster[0].get(sandbox) for sandbox in made]
    assert cluster[0].ids(label="n=1") == made[1::2]
    assert cluster[0].ids(state="stopped") == [made[3]]
    assert cluster[0].new_tenant().ids() == []


def test_the_history_of_runs_covers_every_server(cluster):
    key = cluster[0].call("POST", "/v1/keys")["key"]
    clients = [server.client(key) for server in cluster.servers]
    for number in (1, 2, 0):
        clients[number].run(command=f"sleep 0.002; echo {number}")
    runs = clients[1].call("GET", "/v1/runs", limit=2)["items"]
    assert [clients[1].call("GET", f"/v1/runs/{run['id']}")["result"]["stdout"] for run in runs] == [
        "0\n",
        "2\n",
    ]


def create_everywhere(servers, body, headers=None):
    with ThreadPoolExecutor(6) as pool:
        return list(
            pool.map(
                lambda n: servers[n % len(servers)].request("POST", "/v1/sandboxes", body, headers), range(6)
            )
        )


def test_names_and_idempotency_keys_hold_across_servers_even_when_full(cluster):
    for number in [0, 1] * MAX_SANDBOXES:
        cluster[number].create()
    for name in ("a", "b"):
        assert (
            sorted(reply.status for reply in create_everywhere(cluster.servers, {"name": name}))
            == [201] + [409] * 5
        )
    repeats = create_everywhere(cluster.servers, {}, {"Idempotency-Key": "k"})
    assert len({reply.json["id"] for reply in repeats}) == 1
    assert cluster[0].request("POST", "/v1/sandboxes", {"name": "c"}, {"Idempotency-Key": "k"}).status == 409


def test_a_key_works_everywhere_and_is_revoked_everywhere(cluster):
    key = cluster[0].call("POST", "/v1/keys", {"name": "team"})
    clients = [server.client(key["key"]) for server in cluster.servers]
    sandbox = clients[1].create()
    assert clients[2].sh(sandbox, "echo mine") == "mine\n"
    assert clients[0].ids() == [sandbox]
    assert cluster[2].request("GET", f"/v1/sandboxes/{sandbox}").status == 404

    cluster[2].call("DELETE", f"/v1/keys/{key['id']}", purge="true")
    assert [client.request("GET", "/v1/sandboxes").status for client in clients] == [401] * 3
    assert not (cluster[1].state_dir / "sandboxes" / sandbox).exists()
    assert key["id"] not in [each["id"] for each in cluster[0].call("GET", "/v1/keys")["items"]]


def test_a_server_that_was_away_catches_up_on_keys_before_it_serves(cluster):
    old = cluster[2].call("POST", "/v1/keys")
    cluster[2].stop()
    new = cluster[0].call("POST", "/v1/keys")
    assert cluster[1].request("DELETE", f"/v1/keys/{old['id']}").headers["Sandlot-Missing-Servers"] == "2"
    cluster[2].start()
    assert cluster[2].client(old["key"]).request("GET", "/v1/sandboxes").status == 401
    assert cluster[2].client(new["key"]).ids() == []


def test_mcp_finds_the_one_default_sandbox_and_others_by_name(cluster):
    named = cluster[2].create(name="3d-plots")
    with contextlib.ExitStack() as stack:
        eras = zip(cluster.servers, (MODERN, LEGACY, MODERN), strict=True)
        agents = [stack.enter_context(over_http(server, era)) for server, era in eras]
        for call in [agent.start("sandbox_exec", command="echo >> marks") for agent in agents]:
            assert not call.result().is_error
        assert agents[0].sh("wc -l < marks") == "3\n"
        assert agents[1].read("sandlot://default/workspace/marks").text == "\n\n\n"
        agents[0].sh("echo hello > note", sandbox="3d-plots")
        assert agents[1].read(f"sandlot://{named}/workspace/note").text == "hello\n"
    assert len(cluster[0].ids()) == 2


@pytest.mark.parametrize("in_batch", [False, True])
def test_an_mcp_session_is_cancelled_and_ended_through_any_server(cluster, in_batch):
    session = {
        "Mcp-Session-Id": cluster[0].request("POST", "/mcp", initialize_request()).headers["Mcp-Session-Id"]
    }
    sleeper = Sleeper()
    message = tool_call("sandbox_exec", 7, command=sleeper.command, sandbox=cluster[2].create())
    with contextlib.closing(cluster[1].send("POST", "/mcp", message, session)):
        sleeper.wait_started()
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
        assert cluster[0].request("POST", "/mcp", [cancel] if in_batch else cancel, session).status == 202
        sleeper.wait_gone()
    assert cluster[1].request("DELETE", "/mcp", None, session).status == 200
    assert cluster[0].request("POST", "/mcp", message, session).status == 404


def test_the_port_for_servers_takes_nobody_else(cluster, sandlot):
    port = cluster.peer_ports[0]

    def answer(key):
        request = "GET /v1/sandboxes HTTP/1.0\r\nSandlot-Peer: f\r\n" + f"Authorization: Bearer {KEY}\r\n\r\n"
        client = "openssl", "s_client", "-quiet", "-connect", f"127.0.0.1:{port}"
        return sandlot.outside(*client, *(("-psk", key) if key else ()), input=request).stdout

    secret = SECRETS["SANDLOT_CLUSTER_SECRET"].encode()
    own_key, other_key = (hmac.new(secret, b"tls %d" % number, "sha256").hexdigest() for number in (0, 1))
    assert '"items"' in answer(own_key)
    assert answer(other_key) == answer(None) == ""
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        fetch(f"http://127.0.0.1:{port}/v1/sandboxes", headers={"Authorization": f"Bearer {KEY}"})
    assert cluster[0].request("POST", "/cluster/keys", []).status == 404


def test_nothing_between_servers_can_be_read_on_the_way(open_sandlot, sandlot):
    """Each server is reached through a relay, as behind a mapped port, which records all traffic."""
    with Cluster(open_sandlot) as cluster, contextlib.ExitStack() as stack:
        cluster.reserve_port()
        cluster.reserve_port()
        relays = [stack.enter_context(contextlib.closing(Relay(port))) for port in cluster.peer_ports]
        cluster.write("".join(f"{number} 127.0.0.1:{relay.port}\n" for number, relay in enumerate(relays)))
        entry = stack.enter_context(contextlib.closing(cluster.join(0, listen=cluster.peer_ports[0])))
        owner = stack.enter_context(contextlib.closing(cluster.join(1, listen=cluster.peer_ports[1])))
        sandbox = owner.create()
        assert entry.sh(sandbox, "echo confidential") == "confidential\n"
        passed = b"".join(piece for relay in relays for piece in relay.passed)
    assert len(passed) > 1000
    for text in (KEY, sandbox, "confidential", "HTTP/1.1", SECRETS["SANDLOT_CLUSTER_SECRET"]):
        assert text.encode() not in passed


def test_a_client_cannot_ask_a_servers_questions_while_their_settings_differ(cluster, sandlot):
    """Only the new server treats this Host as a preview's, so it forwards the request without a key."""
    cluster.reserve_port()
    listing = sandlot.file("servers", cluster.listing())
    cluster.peer_ports.pop()
    with contextlib.closing(
        cluster.join(3, listing, SECRETS | {"SANDLOT_PREVIEW_DOMAIN": "p.test"})
    ) as newcomer:
        reply = newcomer.client(None).request("POST", "/cluster/keys", b"[]", {"Host": "80-0x0.p.test"})
        assert reply.status == 403 and "only a server" in reply.message


def test_nothing_is_sent_to_a_stranger_at_a_servers_address(cluster, sandlot):
    """Neither to one that offers a certificate, nor to a server with another secret."""
    sandbox = cluster[2].create()
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out certificate.pem"
    sandlot.outside("openssl", *request.split(), check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sandlot.home / "certificate.pem", sandlot.home / "key.pem")
    handshakes = []

    def pose(listener):
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as caller:
                    try:
                        context.wrap_socket(caller, server_side=True).close()
                        handshakes.append("completed")
                    except OSError:
                        handshakes.append("failed")

    with cluster.without(2):
        with socket.create_server(("127.0.0.1", cluster.peer_ports[2])) as listener:
            poser = threading.Thread(target=pose, args=[listener])
            poser.start()
            assert cluster[0].request("GET", f"/v1/sandboxes/{sandbox}").status == 503
            listener.shutdown(socket.SHUT_RDWR)
            poser.join()
        assert set(handshakes) == {"failed"}
        with contextlib.closing(
            cluster.join(2, env=SECRETS | {"SANDLOT_CLUSTER_SECRET": "t" * 32})
        ) as stranger:
            assert cluster[0].request("GET", f"/v1/sandboxes/{sandbox}").status == 503
            assert "SANDLOT_CLUSTER_SECRET differs" in stranger.log_path.read_text()


def test_a_server_killed_under_load_costs_only_its_own_sandboxes(cluster, sandlot):
    boxes = [server.create() for server in cluster.servers]
    cluster[0].sh(boxes[2], "echo kept > file")
    stop = threading.Event()
    replies = {sandbox: [] for sandbox in [*boxes, None]}

    def load(entry, sandbox):
        path = f"/v1/sandboxes/{sandbox}/run" if sandbox else "/v1/run"
        while not stop.wait(0.01):
            replies[sandbox].append(cluster[entry].request("POST", path, {"command": "echo hi"}))

    def let_load_run():
        counts = {sandbox: len(seen) for sandbox, seen in replies.items()}
        wait_until(lambda: all(len(replies[each]) > counts[each] + 10 for each in replies), "calls ran", 60)

    sleeper = Sleeper()
    under_way = cluster[0].send(
        "POST", f"/v1/sandboxes/{boxes[2]}/run", {"command": sleeper.command, "timeout": 0}
    )
    sleeper.wait_started()
    with ThreadPoolExecutor(4) as pool, contextlib.ExitStack() as ending:
        ending.callback(stop.set)
        loads = [pool.submit(load, *pair) for pair in zip([1, 0, 1, 0], replies, strict=True)]
        let_load_run()
        with cluster.without(2):
            let_load_run()
            stop.set()
            for each in loads:
                each.result()
            check_what_is_said_of_a_missing_server(cluster, boxes, sandlot)

    with contextlib.closing(under_way):
        cut_short = under_way.getresponse()
        assert cut_short.status == 503 and b"may or may not" in cut_short.read()
    lost = replies.pop(boxes[2])
    assert {reply.status for reply in lost} == {200, 503}
    assert lost[-1].headers["Retry-After"] and "server 2" in lost[-1].message
    assert {reply.json["stdout"] for seen in replies.values() for reply in seen} == {"hi\n"}
    result = cluster[0].run(boxes[2], command="cat file")
    assert result["stdout"] == "kept\n" and "restart" in result["notice"]


def check_what_is_said_of_a_missing_server(cluster, boxes, sandlot):
    listing = cluster[1].request("GET", "/v1/sandboxes")
    assert [item["id"] for item in listing.json["items"]] == boxes[:2]
    assert (listing.json["missing_servers"], listing.headers["Sandlot-Missing-Servers"]) == ([2], "2")
    assert cluster.states() == ["ready", "ready", "missing"]
    listed = sandlot.cli("ls", "--url", cluster[0].url, env={"SANDLOT_API_KEY": KEY})
    assert boxes[1] in listed.stdout and "not answering" in listed.stderr
    reply = cluster[0].call("POST", "/mcp", tool_call("sandbox_exec", 5, command="true", sandbox=boxes[2]))
    assert reply["id"] == 5 and "server 2" in reply["error"]["message"]


def test_a_lost_server_holds_up_only_the_names_that_it_has(cluster):
    # The other servers learn the name from the regular exchange between servers. They learn the idempotency
    # key, which is made just before the loss, from the request that claims it.
    source = cluster[2].create()
    cluster[2].call("POST", f"/v1/sandboxes/{source}/fork", {"name": "theirs"})
    cluster.wait_for_states()
    for number in itertools.count():
        key = {"Idempotency-Key": f"last-{number}"}
        made = cluster[0].request("POST", "/v1/sandboxes", {}, key).json["id"]
        if owner_of(made) == 2:
            break
        cluster[0].call("DELETE", f"/v1/sandboxes/{made}")

    with cluster.without(2):
        for server in cluster.servers[:2]:
            assert server.request("POST", "/v1/sandboxes", {"name": "theirs"}).status == 503
            assert server.request("POST", "/v1/sandboxes", {}, key).status == 503
        assert cluster[0].request("GET", "/api/sandbox/theirs").status == 503
        assert cluster[0].request("GET", "/api/sandbox/nobodys").status == 404
        # The lost server is responsible for keeping some of these unique.
        for number in range(6):
            name = f"new-{number}"
            replies = create_everywhere(cluster.servers[:2], {"name": name})
            assert sorted(reply.status for reply in replies) == [201] + [409] * 5
            cluster[0].call("DELETE", f"/api/sandbox/{name}")
        newcomer = cluster[0].client(cluster[0].call("POST", "/v1/keys")["key"])
        assert (
            b"hello"
            in newcomer.request("POST", "/mcp", tool_call("sandbox_exec", 1, command="echo hello")).body
        )
        newcomer.delete_all()
    assert cluster[1].request("POST", "/v1/sandboxes", {}, key).json["id"] == made


def test_a_draining_server_keeps_its_sandboxes_and_takes_no_more(cluster):
    sandbox = cluster[2].create()
    cluster.write(cluster.listing(draining=[2]))
    try:
        cluster.wait_for_states("ready", "ready", "draining")
        made = [cluster[2].create() for _ in range(2 * MAX_SANDBOXES)]
        assert 2 not in map(owner_of, made)
        assert cluster[2].request("POST", "/v1/sandboxes").status == 429
        assert cluster[0].sh(sandbox, "echo still") == "still\n"
        assert cluster[0].call("GET", "/v1/servers")["items"][2]["running"] == 1
    finally:
        cluster.write(cluster.listing())


def test_a_new_server_is_reached_before_the_others_files_name_it(cluster, sandlot):
    cluster.reserve_port()
    untidy = "\ufeff# servers\r\n\r\n" + cluster.listing().replace(" ", " \t").replace("\n", "  # one\r\n")
    cluster.peer_ports.pop()
    with contextlib.closing(cluster.join(3, sandlot.file("servers", untidy))) as newcomer:
        sandbox = newcomer.create()
        assert cluster[0].sh(sandbox, "echo new") == "new\n"
        assert cluster[1].ids() == [sandbox]
    cluster.wait_for_states()


def test_a_bad_edit_of_the_file_is_logged_and_changes_nothing(cluster):
    cluster.write("0 nowhere\n")
    try:
        wait_until(lambda: "cluster_file_ignored" in cluster[0].log_path.read_text(), "the edit was seen")
        assert cluster.states() == ["ready"] * 3
    finally:
        cluster.write(cluster.listing())


def test_a_stopping_server_finishes_what_was_passed_to_it(cluster):
    sandbox = cluster[2].create()
    events = cluster[0].stream(sandbox, command="sleep 1; echo done")
    assert next(events)[0] == "start"
    with cluster.without(2, signal.SIGTERM):
        assert list(events)[-1][1]["stdout"] == "done\n"


@pytest.mark.parametrize(
    ("text", "env", "complaint"),
    [
        ("0 a:1\n0 b:1\n", SECRETS, "line 2: server 0 is listed twice"),
        ("0 a\n", SECRETS, "line 1: expected NUMBER HOST:PORT"),
        ("256 a:1\n", SECRETS, "from 0 to 255"),
        ("1 a:1\n", SECRETS, "no line for this server, number 0"),
        ("0 a:1\n", SECRETS | {"SANDLOT_CLUSTER_SECRET": "short"}, "SANDLOT_CLUSTER_SECRET: at least 32"),
        ("0 a:1\n", SECRETS | {"SANDLOT_API_KEY": ""}, "a cluster needs SANDLOT_API_KEY"),
    ],
)
def test_a_bad_setting_stops_the_start(sandlot, text, env, complaint):
    done = sandlot.cli(
        "server", "--listen", "127.0.0.1:0", "--cluster", sandlot.file("servers", text), env=env
    )
    assert done.returncode == 125 and complaint in done.stderr


def test_a_server_whose_reply_has_too_many_values_counts_as_missing(cluster):
    snapshot = cluster[1].call("POST", f"/v1/sandboxes/{cluster[1].create()}/snapshot", {})["id"]
    record = cluster[1].state_dir / "snapshots" / snapshot / "record.json"
    text = record.read_text()
    record.write_text(json.dumps(json.loads(text) | {"padding": [None] * 2_000_000}))
    listing = cluster[0].request("GET", "/v1/snapshots")
    record.write_text(text)
    assert (listing.status, listing.headers["Sandlot-Missing-Servers"]) == (200, "1")
    assert snapshot in cluster[0].request("GET", "/v1/snapshots").body.decode()
    cluster[0].call("DELETE", f"/v1/snapshots/{snapshot}")
