"""Web servers on loopback that play package indexes and sites on the internet."""

import base64
import contextlib
import hashlib
import http.server
import io
import json
import tarfile
import threading
import urllib.parse
import zipfile

from support.program import TIMEOUT_SECONDS


class StalledPage:
    """A page that stalls half-way until `resume` is set. With `hangs_up`, the connection closes there."""

    def __init__(self, content, hangs_up=False):
        self.content, self.hangs_up = content, hangs_up
        self.is_half_sent, self.resume = threading.Event(), threading.Event()

    def send(self, body, stream):
        stream.write(body[: len(body) // 2])
        self.is_half_sent.set()
        if not self.hangs_up and self.resume.wait(TIMEOUT_SECONDS):
            stream.write(body[len(body) // 2 :])


class Origin(http.server.ThreadingHTTPServer):
    """An origin server. `pages` maps paths to replies, and `otherwise` is the reply to any other path.

    A reply is text, bytes, a StalledPage, or (status, headers). A request's body is echoed. `seen` lists each
    request as (method, path, headers).
    """

    request_queue_size = 64

    def __init__(self, authorization=None, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.authorization = authorization
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.pages = {"/": "hello"}
        self.otherwise = (404, {})
        self.seen = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def add_wheel(self, name, version="1.0", requires=(), files=None, base="/simple", source=""):
        """Publishes a Python project whose module has `VERSION`, and returns the path of its wheel.

        The wheel is served by the Origin `files`, or else by this one.
        """
        folder = f"{name}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += "".join(f"Requires-Dist: {other}\n" for other in requires)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as wheel:
            wheel.writestr(f"{name}.py", f"VERSION = {version!r}\n{source}")
            wheel.writestr(f"{folder}/METADATA", metadata)
            wheel.writestr(
                f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            wheel.writestr(f"{folder}/RECORD", "")
        path = f"/files/{name}-{version}-py3-none-any.whl"
        (files or self).pages |= {f"{path}?a=1&b=2": buffer.getvalue(), f"{path}.metadata?a=1&b=2": metadata}
        digest = hashlib.sha256(buffer.getvalue()).hexdigest()
        link = f"{files.url if files else '..' + '/..' * base.count('/')}{path}?a=1&amp;b=2#sha256={digest}"
        anchor = f'<A data-requires-python=">=3" HREF="{link}" data-dist-info-metadata="true">x</A>'
        self.pages[f"{base}/{name}/"] = anchor
        return f"{path}?a=1&b=2"

    def add_npm_package(self, name, tarball=None, **fields):
        """Publishes an npm package that exports its own name."""
        manifest = {"name": name, "version": "1.0.0"}
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for file, text in {
                "package.json": json.dumps(manifest),
                "index.js": f"exports.name={name!r}",
            }.items():
                entry = tarfile.TarInfo(f"package/{file}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        tarball = tarball or f"/npm/{name}/-/{name.rpartition('/')[2]}-1.0.0.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(buffer.getvalue()).digest()).decode()
        version = manifest | {"dist": {"tarball": self.url + tarball, "integrity": integrity}}
        document = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}} | fields
        self.pages |= {f"/npm/{name}": json.dumps(document), tarball: buffer.getvalue()}


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        origin = self.server
        origin.seen.append((self.command, self.path, self.headers))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        page = sent or origin.pages.get(urllib.parse.unquote(self.path), origin.otherwise)
        if origin.authorization and self.headers["Authorization"] != origin.authorization:
            page = (401, {})
        held = page if isinstance(page, StalledPage) else None
        page = held.content if held else page
        status, headers = page if isinstance(page, tuple) else (200, {"Content-Type": "text/html"})
        body = b"" if isinstance(page, tuple) else page.encode() if isinstance(page, str) else page
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            if held:
                held.send(body, self.wfile)
            elif self.command != "HEAD":
                self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass
