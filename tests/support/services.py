"""Web applications to run in sandboxes, and ways to start and fetch them as services and previews."""

import contextlib
import http.client
import random
import socket
import urllib.parse

from support.program import TIMEOUT_SECONDS
from support.server import Reply

FLASK_APP = """
import hashlib, os, threading
from flask import Flask, Response, redirect, request, url_for

app = Flask(__name__)
proceed = threading.Event()

@app.get("/")
def page():
    return f'<link href="{url_for("static", filename="a.css")}"><script src="static/a.js"></script>'

@app.get("/api/health")
def health():
    return {"status": "ok", "pid": os.getpid()}

@app.route("/seen/<path:rest>", methods=["GET", "POST"])
def seen(rest):
    return {"target": request.environ["RAW_URI"], "headers": dict(request.headers)}

@app.put("/upload")
def upload():
    digest = hashlib.sha256()
    while piece := request.stream.read(1 << 16):
        digest.update(piece)
    return digest.hexdigest()

@app.get("/download")
def download():
    return Response((bytes([n]) * (1 << 20) for n in range(64)), mimetype="application/octet-stream")

@app.get("/events")
def events():
    def steps():
        yield "data: first\\n\\n"
        proceed.wait(60)
        yield "data: second\\n\\n"
    return Response(steps(), mimetype="text/event-stream")

@app.post("/proceed")
def let_proceed():
    proceed.set()
    return "", 204

@app.get("/away")
def away():
    return redirect(url_for("health", _external="external" in request.args))

app.run(port=int(os.environ["PORT"]))
"""
STATIC_FILES = {"static/a.css": "p { background: url(/static/a.js) }", "static/a.js": "let a = 1"}

WEBSOCKET_ECHO = """
import asyncio, os, websockets
async def echo(socket):
    # websockets 14 moved the path into the request.
    await socket.send(getattr(socket, "request", socket).path)
    async for message in socket:
        await socket.send(message)
async def main():
    async with websockets.serve(echo, "127.0.0.1", int(os.environ["PORT"]), max_size=None):
        await asyncio.Future()
asyncio.run(main())
"""

# Answers each connection with the bytes of the file `reply`.
CANNED = """
import os, socket
listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
while True:
    with listener.accept()[0] as client:
        if client.recv(65536):
            client.sendall(open("reply", "rb").read())
"""


@contextlib.contextmanager
def reserved_slot_base():
    """A port for `--slot-base`, with room for five slots.

    A listener on a nearby port, which no slot uses, acts as a lock against tests that run in parallel.
    """
    for base in random.sample(range(20000, 32000, 500), 24):
        with contextlib.suppress(OSError):
            lock = socket.create_server(("127.0.0.1", base + 99))
            break
    else:
        raise AssertionError("no slot base is free")
    with lock:
        yield base


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def services(sandbox):
    return f"/v1/sandboxes/{sandbox}/services"


def serve(client, sandbox, **fields):
    reply = client.request("POST", services(sandbox), fields)
    assert reply.status == 201, reply.body
    return reply.json


def serve_flask(client, sandbox, **fields):
    return serve(
        client, sandbox, command="python3 app.py", files={"app.py": FLASK_APP} | STATIC_FILES, **fields
    )


@contextlib.contextmanager
def opened(url, method="GET", body=None, headers=None):
    """The response from loopback, whatever host `url` names."""
    parts = urllib.parse.urlsplit(url)
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", parts.port, TIMEOUT_SECONDS)
    ) as connection:
        target = url.partition(parts.netloc)[2] or "/"
        connection.request(method, target, body, {"Host": parts.netloc} | (headers or {}))
        yield connection.getresponse()


def fetch(url, method="GET", body=None, headers=None):
    with opened(url, method, body, headers) as response:
        return Reply(response.status, response.headers, response.read())
