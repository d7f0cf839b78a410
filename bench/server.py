"""A `sandlot server` of the benchmark's own, and a client thin enough not to show in the figures."""

import json
import os
import re
import secrets
import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .programs import SANDLOT

PIECE_BYTES = 1 << 20


class Server:
    """One keep-alive connection. http.client would add 0.2 ms a request, mostly in parsing headers."""

    def __init__(self, pid: int, connection: socket.socket, key: str) -> None:
        self.pid = pid
        self.port: int = connection.getpeername()[1]
        self.key = key
        self.url = "http://{}:{}".format(*connection.getpeername())
        self._connection = connection
        self._reader = connection.makefile("rb")
        self._headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {key}\r\n"

    def _head(self, method: str, path: str, size: int) -> bytes:
        return f"{method} {path} HTTP/1.1\r\n{self._headers}Content-Length: {size}\r\n\r\n".encode()

    def _body(self) -> Iterator[bytes]:
        status = self._reader.readline()
        headers = b"".join(iter(self._reader.readline, b"\r\n")).lower() if status else b""
        length = re.search(rb"content-length: (\d+)", headers)
        left = int(length[1]) if length else 0
        if not status.startswith(b"HTTP/1.1 2"):
            raise SystemExit(f"bench: the server answered {status + self._reader.read(left)!r}")
        while piece := self._reader.read(min(left, PIECE_BYTES)):
            left -= len(piece)
            yield piece

    def call(self, method: str, path: str, **fields: object) -> Any:
        body = json.dumps(fields).encode() if fields else b""
        self._connection.sendall(self._head(method, path, len(body)) + body)
        return json.loads(b"".join(self._body()) or b"null")

    def upload(self, path: str, size: int, pieces: Iterable[bytes]) -> None:
        self._connection.sendall(self._head("PUT", path, size))
        for piece in pieces:
            self._connection.sendall(piece)
        b"".join(self._body())

    def download(self, path: str) -> Iterator[bytes]:
        self._connection.sendall(self._head("GET", path, 0))
        return self._body()

    def create(self) -> str:
        """The path of a new sandbox."""
        return f"/v1/sandboxes/{self.call('POST', '/v1/sandboxes')['id']}"


@contextmanager
def serving(scratch: Path, *flags: str, **variables: str) -> Iterator[Server]:
    key = variables.get("SANDLOT_API_KEY") or f"e2b_{secrets.token_hex(20)}"
    place = ("--listen", "127.0.0.1:0", "--state-dir", str(scratch / "state"))
    command = [SANDLOT, "server", *place, "--log-level", "error", *flags]
    environment = {**os.environ, **variables, "SANDLOT_API_KEY": key}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline() if process.stdout else "")
            if not port:
                raise SystemExit("bench: the server did not start")
            with socket.create_connection(("127.0.0.1", int(port[1]))) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield Server(process.pid, connection, key)
        finally:
            process.terminate()
