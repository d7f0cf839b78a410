"""Previews on the server's own port, by host name and by path."""

import asyncio
import hashlib
import http.client
import os
import re
import socket
import ssl
import urllib.parse

import pytest
import websockets

from support.program import wait_until
from support.services import CANNED, WEBSOCKET_ECHO, fetch, opened, serve, serve_flask

PORT = 5000


def preview_of(client, sandbox, port=PORT, **options):
    return client.call("GET", f"/v1/sandboxes/{sandbox}/previews/{port}", **options)


def address(preview, kind, target="/"):
    if kind == "path":
        return preview["path_url"] + target[1:]
    origin, _, token = preview["host_url"].partition("/?")
    return f"{origin}{target}{'&' if '?' in target else '?'}{token}"


@pytest.fixture(params=["host", "path"])
def kind(request):
    return request.param


@pytest.fixture
def flask(server):
    sandbox = server.create()
    serve_flask(server, sandbox, port=PORT)
    return preview_of(server, sandbox)


@pytest.fixture
def canned(server):
    """`canned(reply)` gives the preview of a server that answers with exactly that text."""
    sandbox = server.create()
    serve(server, sandbox, code=CANNED, port=PORT)

    def answer_with(reply):
        server.sh(sandbox, "true", files={"reply": reply})
        return preview_of(server, sandbox)

    return answer_with


def test_any_port_has_a_preview_even_without_a_service(any_user_server, kind):
    server = any_user_server
    sandbox = server.create()
    url = address(preview_of(server, sandbox, 47201), kind, "/a.txt")
    reply = fetch(url)
    assert (reply.status, reply.message) == (502, "nothing is listening on port 47201 of the sandbox")
    server.sh(sandbox, "echo hello >a.txt; python3 -m http.server 47201 -b 127.0.0.1 &>/dev/null &")
    wait_until(lambda: fetch(url).status == 200, "the server answers")
    reply, head = fetch(url), fetch(url, "HEAD")
    assert (reply.body, head.body, head.headers["Content-Length"]) == (b"hello\n", b"", "6")
    assert fetch(url, headers={"If-Modified-Since": reply.headers["Last-Modified"]}).status == 304


def test_the_address_suits_how_the_server_was_reached(server, start_server):
    sandbox = server.create()
    preview = preview_of(server, sandbox)
    assert preview["url"] == f"{server.url}/preview/{PORT}-{sandbox}/{preview['token']}/"
    by_name = preview_of(server, sandbox, headers={"Host": "localhost:81"})
    assert by_name["url"] == f"http://{PORT}-{sandbox}.localhost:81/?sandlot_token={preview['token']}"
    assert preview_of(server, sandbox, headers={"Host": "192.0.2.1"})["host_url"] is None

    named = start_server("--preview-domain", "preview.example")
    sandbox = named.create()
    url = serve(named, sandbox, command="python3 -m http.server $PORT", port=PORT)["url"]
    assert url.startswith(f"http://{PORT}-{sandbox}.preview.example:{named.port}/?")
    assert fetch(url).status == 200


def test_a_token_opens_one_port_of_one_sandbox(server, flask, kind):
    sandbox, url = server.ids()[0], address(flask, kind)
    others = [preview_of(server, sandbox, PORT + 1)["token"], preview_of(server, server.create())["token"]]
    for token in [
        "",
        flask["token"][:-1],
        flask["token"] + "0",
        "9999999999-" + flask["token"],
        server.key,
        *others,
    ]:
        assert fetch(url.replace(flask["token"], token)).status == 401, token
    assert fetch(url).status == 200
    assert server.client(None).request("GET", f"/v1/sandboxes/{sandbox}/previews/{PORT}").status == 401
    assert server.request("GET", f"/v1/sandboxes/{sandbox}/previews/0").status == 400
    server.call("DELETE", f"/v1/sandboxes/{sandbox}")
    assert fetch(url).status == 404


@pytest.mark.usefixtures("flask")
def test_a_signed_address_expires_and_cannot_be_extended(server, kind):
    signed = preview_of(server, server.ids()[0], expires_in=2)
    url, expiry = address(signed, kind), signed["token"].partition("-")[0]
    assert signed["expires_at"]
    assert fetch(url).status == 200
    assert fetch(url.replace(expiry + "-", f"{int(expiry) + 999}-")).status == 401
    assert fetch(url.replace(expiry + "-", "")).status == 401
    wait_until(lambda: fetch(url).status == 401, "the address expires")


def test_tokens_survive_a_restart_and_stay_out_of_the_log(start_server):
    server = start_server("--log-level", "debug")
    sandbox = server.create()
    token = preview_of(server, sandbox)["token"]
    server.restart()
    serve(server, sandbox, command="python3 -m http.server $PORT", port=PORT)
    preview = preview_of(server, sandbox)
    assert preview["token"] == token
    assert fetch(preview["path_url"]).status == fetch(preview["host_url"]).status == 200
    server.stop()
    log = server.log_path.read_text()
    assert '"preview"' in log
    assert token not in log


def test_the_resources_of_a_page_load(flask, kind):
    url = address(flask, kind)
    page = fetch(url)
    jar = {"Cookie": page.headers["Set-Cookie"].partition(";")[0]} if kind == "host" else {}
    style, script = (urllib.parse.urljoin(url, link) for link in re.findall(r'="(.*?)"', page.body.decode()))
    picture = urllib.parse.urljoin(
        style, re.search(r"url\((.*)\)", fetch(style, headers=jar).body.decode())[1]
    )
    assert fetch(script, headers=jar).body == fetch(picture, headers=jar).body == b"let a = 1"
    for target in ["/away", "/away?external"]:
        location = fetch(address(flask, kind, target)).headers["Location"]
        assert fetch(urllib.parse.urljoin(url, location), headers=jar).json["status"] == "ok"


def test_a_browser_trades_the_token_for_a_cookie_that_other_origins_cannot_use(flask):
    reply = fetch(address(flask, "host", "/?a=1"), headers={"Sec-Fetch-Dest": "document"})
    origin = flask["host_url"].partition("/?")[0]
    assert (reply.status, reply.headers["Location"]) == (307, origin + "/?a=1")
    assert "HttpOnly" in reply.headers["Set-Cookie"]
    jar = {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}
    assert fetch(origin, headers=jar | {"Origin": origin}).status == 200
    assert fetch(origin, headers=jar | {"Origin": "http://1-other.localhost"}).status == 403
    assert fetch(origin, headers={"X-Sandlot-Preview-Token": flask["token"]}).status == 200


def test_neither_key_nor_token_enters_the_sandbox(server, flask, kind):
    url = address(flask, kind, "/seen/a%2Fb?x=%20&y")
    secrets = {
        "Authorization": f"Bearer {server.key}",
        "X-API-Key": server.key,
        "X-Sandlot-Preview-Token": flask["token"],
        "Cookie": f"sandlot_preview={flask['token']}; own=1",
        "Referer": url,
    }
    reply = fetch(url, headers=secrets)
    assert reply.json["target"] == "/seen/a%2Fb?x=%20&y"
    assert server.key not in reply.body.decode()
    assert flask["token"] not in reply.body.decode()
    assert reply.json["headers"].get("Cookie") == {"host": "own=1", "path": None}[kind]
    own = fetch(url, headers={"Authorization": "Bearer the-app's-own"})
    assert own.json["headers"]["Authorization"] == "Bearer the-app's-own"


def test_the_api_is_closed_to_previewed_pages(server, flask):
    key = {"Authorization": f"Bearer {server.key}"}
    assert b"<title>404" in fetch(address(flask, "host", "/v1/sandboxes"), headers=key).body
    for origin in ["null", flask["host_url"].partition("/?")[0]]:
        assert server.request("GET", "/v1/sandboxes", headers={"Origin": origin}).status == 403


def test_a_page_by_path_is_confined(canned):
    forbidden = {"set-cookie": "a=1", "Service-Worker-Allowed": "/", "Clear-Site-Data": '"*"'}
    headers = "".join(f"{name}: {value}\r\n" for name, value in forbidden.items())
    early = f"HTTP/1.1 103 Early Hints\r\n{headers}\r\n"
    url = canned(f"{early}HTTP/1.1 200 OK\r\n{headers}Content-Security-Policy: img-src *\r\n\r\nhi")[
        "path_url"
    ]
    reply = fetch(url)
    assert (reply.status, reply.body) == (200, b"hi")
    assert not any(name in reply.headers for name in forbidden)
    ours, theirs = reply.headers.get_all("Content-Security-Policy")
    assert (ours.split()[0], theirs) == ("sandbox", "img-src *")
    assert "allow-same-origin" not in ours
    assert fetch(url, headers={"Service-Worker": "script"}).status == 403


def test_a_page_by_path_can_call_its_own_server(flask):
    url = address(flask, "path", "/seen/x")
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "content-type"}
    allowed = fetch(url, "OPTIONS", headers={"Origin": "null"} | asking)
    assert (allowed.status, allowed.headers["Access-Control-Allow-Headers"]) == (204, "content-type")
    reply = fetch(url, "POST", b"{}", {"Origin": "null"})
    assert reply.headers["Access-Control-Allow-Origin"] == "*"
    assert url.startswith(reply.json["headers"]["Origin"] + "/preview/")
    assert flask["path_url"].endswith(fetch(flask["path_url"][:-1]).headers["Location"])


def test_a_cookie_by_host_name_stays_with_its_preview(canned):
    cookies = "Set-Cookie: a=1; DOMAIN = localhost; Path=/\r\nSet-Cookie: sandlot_preview=x\r\n"
    preview = canned(f"HTTP/1.1 200 OK\r\nX-Empty:\r\n{cookies}\r\n")
    assert fetch(preview["host_url"]).headers.get_all("Set-Cookie")[1:] == ["a=1; Path=/"]


def test_a_broken_reply_is_never_passed_off_as_whole(canned):
    two_lengths = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab"
    endless_head = "HTTP/1.1 200 OK\r\nX: " + "x" * 100_000
    for reply in ["", "SSH-2.0\r\n", two_lengths, "HTTP/1.1 101 Unasked\r\n\r\n", endless_head]:
        assert fetch(canned(reply)["path_url"]).status == 502, reply[:80]


@pytest.mark.parametrize(
    "rest", ["Content-Length: 9\r\n\r\nab", "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"]
)
def test_a_body_cut_short_is_cut_short_for_the_client(canned, rest):
    with pytest.raises(http.client.IncompleteRead):
        fetch(canned("HTTP/1.1 200 OK\r\n" + rest)["path_url"])


def test_bytes_after_a_reply_answer_no_later_request(server, canned):
    url = canned("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na" * 2)["path_url"]
    assert server.request("GET", url.removeprefix(server.url)).body == b"a"
    assert server.call("GET", "/v1/sandboxes")["items"]


def test_events_arrive_as_they_are_sent(flask, kind):
    with opened(address(flask, kind, "/events")) as response:
        assert response.readline() == b"data: first\n"
        assert fetch(address(flask, kind, "/proceed"), "POST").status == 204
        assert response.read() == b"\ndata: second\n\n"


def test_large_bodies_go_both_ways(flask, kind):
    pieces = [os.urandom(1 << 20)] * 64
    whole = b"".join(pieces)
    for body in [whole, iter(pieces)]:
        assert (
            fetch(address(flask, kind, "/upload"), "PUT", body).body.decode()
            == hashlib.sha256(whole).hexdigest()
        )
    assert fetch(address(flask, kind, "/download")).body == b"".join(
        bytes([n]) * (1 << 20) for n in range(64)
    )


def test_a_refusal_in_the_middle_of_an_upload_gets_through(canned):
    url = canned("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")["path_url"]
    reply = fetch(url, "PUT", bytes(32 << 20))
    assert (reply.status, reply.body) == (413, b"no")


def converse(server, url, **options):
    async def talk():
        plain = socket.create_connection(("127.0.0.1", server.port))
        async with websockets.connect("ws" + url[4:], sock=plain, max_size=None, **options) as client:
            assert await client.recv() == "/chat?room=1"
            for message in ["hello", os.urandom(4 << 20)]:
                await client.send(message)
                assert await client.recv() == message
        return client.close_code

    return asyncio.run(talk())


def test_a_websocket_echoes(server, kind):
    sandbox = server.create()
    serve(server, sandbox, code=WEBSOCKET_ECHO, port=PORT)
    preview = preview_of(server, sandbox)
    url = address(preview, kind, "/chat?room=1")
    assert converse(server, url) == 1000
    with pytest.raises(websockets.InvalidHandshake, match="401"):
        converse(server, url.replace(preview["token"], "wrong"))


def test_a_websocket_works_over_tls(start_server, sandlot):
    key, certificate = sandlot.home / "key.pem", sandlot.home / "certificate.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate, *subject]
    sandlot.outside("openssl", *request, check=True)
    trust = ssl.create_default_context(cafile=certificate)
    server = start_server("--tls-cert", certificate, "--tls-key", key, tls=trust)
    url = serve(server, server.create(), code=WEBSOCKET_ECHO, port=PORT)["url"]
    assert converse(server, url + "chat?room=1", ssl=trust, server_hostname="127.0.0.1") == 1000


def test_an_open_websocket_does_not_hold_up_a_shutdown(start_server):
    server = start_server("--shutdown-grace", 0)
    sandbox = server.create()
    serve(server, sandbox, code=WEBSOCKET_ECHO, port=PORT)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    with opened(
        preview_of(server, sandbox)["url"], headers=upgrade | {"Sec-WebSocket-Key": "A" * 22 + "=="}
    ) as reply:
        assert reply.status == 101
        assert server.stop() == 0
