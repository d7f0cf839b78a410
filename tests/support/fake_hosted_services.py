"""A fake of E2B's and Daytona's hosted services, which behaves as their published sources do.

Its sandboxes have only bash and Python. A second `sandlot server` can play these services too, but its
sandboxes already have our drivers, variables and settings, so it would hide a dependence on them.
"""

import base64
import contextlib
import datetime
import email
import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
import threading
import time
import urllib.parse
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.program import PYTHON

KEY = "e2b_" + "5" * 40
UID = 1234
HOME = "/home/user"
IMAGE_VARIABLES = {"PATH": "/usr/local/bin:/usr/bin", "HOME": HOME, "E2B_SANDBOX": "true"}
SERVICE_ADDRESS, SANDBOX_ADDRESS = "198.51.100.1", "198.51.100.2"

ENTER_ROOT = f"""
    root=$1; shift
    for path in /usr/lib /usr/lib64; do [ ! -d $path ] || mount --bind -o ro $path "$root$path"; done
    for path in /dev/null /dev/zero /dev/urandom; do : >"$root$path"; mount --bind $path "$root$path"; done
    mount -t proc proc "$root/proc"
    exec {shutil.which("chroot")} --userspec={UID}:{UID} "$root" "$@"
"""
JOIN_SERVICE = f"""
    ip link add sandbox type veth peer name service netns {os.getpid()}
    ip address add {SANDBOX_ADDRESS}/32 peer {SERVICE_ADDRESS} dev sandbox; ip link set sandbox up
    nsenter -t {os.getpid()} --net sh -ec '
        ip link set service up; ip route add {SANDBOX_ADDRESS} dev service metric 9'
"""


def in_background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()


class Sandbox:
    """A root folder, and the one command that runs in it, in namespaces of its own."""

    def __init__(self, service, asked):
        self.service = service
        self.asked = asked
        self.id = uuid.uuid4().hex
        self.state = "started"
        self.started = time.time()
        self.ends = self.started + asked.get("timeout", 0)
        self.process = None
        self.root = service.folder / self.id
        self.log = self.path(f"{HOME}/.daytona/sessions/sandlot/command/output.log")
        for name in "usr/lib", "usr/lib64", "usr/bin", "usr/local/bin", "dev", "proc", "etc":
            (self.root / name).mkdir(parents=True)
        for name in "tmp", "workspace", "run/code", HOME, self.log.parent.relative_to(self.root):
            self.path(str(name)).mkdir(parents=True, exist_ok=True)
            os.chown(self.path(str(name)), UID, UID)
        for name in "bin", "lib", "lib64":
            (self.root / name).symlink_to(f"usr/{name}")
        (self.root / "dev/fd").symlink_to("/proc/self/fd")
        (self.root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        shutil.copy(PYTHON, self.root / "usr/local/bin/python3")
        for name in "bash", *service.programs:
            shutil.copy(f"/usr/bin/{name}", self.root / "usr/bin")
        for path, text in service.files.items():
            self.path(path).write_text(text)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def start(self, *command):
        network = "ip link set lo up" + JOIN_SERVICE * self.service.is_reachable + '\nexec "$@"'
        self.process = subprocess.Popen(
            [
                *(
                    shutil.which("unshare"),
                    "--net",
                    "/bin/bash",
                    "-ec",
                    f"PATH=$PATH:/usr/sbin; {network}",
                    "-",
                ),
                *("unshare", "--mount", "--pid", "--kill-child", "bash", "-ec", ENTER_ROOT, "-", self.root),
                *("/bin/bash", "-c", '"$@"; exit', "-", *command),
            ],
            env=IMAGE_VARIABLES | self.service.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def end(self):
        self.state = "destroyed"
        if self.process:
            self.process.kill()
            self.process.wait()
            with contextlib.suppress(OSError):
                self.process.stdin.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def dispatch(self):
        url = urllib.parse.urlsplit(self.path)
        self.query = dict(urllib.parse.parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for pattern, name in ROUTES.items():
            if match := re.fullmatch(pattern, f"{self.command} {url.path}"):
                named = match.groupdict().get("id") or self.headers.get("E2b-Sandbox-Id")
                self.sandbox = self.server.find(named)
                if named and not self.sandbox:
                    break
                self.server.calls.append(name)
                with contextlib.suppress(OSError):
                    self.server.faults.get(name, lambda _, usual: usual())(self, getattr(self, name))
                return
        self.reply({"message": "not found"}, 404)

    do_GET = do_POST = do_DELETE = dispatch

    def reply(self, body=b"", status=200):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def make_sandbox(self):
        self.sandbox = Sandbox(self.server, json.loads(self.body))
        self.server.sandboxes.append(self.sandbox)

    def delete(self):
        self.sandbox.end()
        self.reply()

    def upload(self):
        form = email.message_from_bytes(
            f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + self.body
        )
        *named, content = (part.get_payload(decode=True) for part in form.get_payload())
        path = self.sandbox.path(self.query.get("path") or named[0].decode())
        path.write_bytes(content)
        os.chown(path, UID, UID)
        self.reply()

    def e2b_view(self, sandbox):
        times = {"startedAt": sandbox.started, "endAt": sandbox.ends}
        return {"sandboxID": sandbox.id, "metadata": sandbox.asked["metadata"]} | {
            name: datetime.datetime.fromtimestamp(time, datetime.timezone.utc).isoformat()
            for name, time in times.items()
        }

    def e2b_create(self):
        self.make_sandbox()
        self.reply({"sandboxID": self.sandbox.id}, 201)

    def e2b_list(self):
        """Lists every sandbox, ignoring the filter, to show that Sandlot deletes none that is not its own."""
        self.reply([self.e2b_view(sandbox) for sandbox in self.server.living()])

    def e2b_get(self):
        self.reply(self.e2b_view(self.sandbox))

    def e2b_renew(self):
        self.sandbox.ends = time.time() + json.loads(self.body)["timeout"]
        self.reply()

    def e2b_start(self):
        def send(**event):
            data = json.dumps({"event": event}).encode()
            self.wfile.write(struct.pack(">BI", 0, len(data)) + data)

        asked = json.loads(self.body[5:])["process"]
        self.sandbox.start(asked["cmd"], *asked["args"])
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        send(start={"pid": 2})
        with self.sandbox.process.stdout as output:
            while data := output.read1(32 << 10):
                send(data={"stdout": base64.b64encode(data).decode()})
        send(end={})

    def e2b_input(self):
        self.sandbox.send(base64.b64decode(json.loads(self.body)["input"]["stdin"]))
        self.reply()

    def daytona_create(self):
        if self.server.find(json.loads(self.body).get("name")):
            return self.reply({"message": "Sandbox with that name already exists"}, 409)
        self.make_sandbox()
        return self.daytona_get()

    def daytona_get(self):
        sandbox, toolbox = self.sandbox, f"{self.server.url}/toolbox"
        self.reply(sandbox.asked | {"id": sandbox.id, "state": sandbox.state, "toolboxProxyUrl": toolbox})

    daytona_renew = daytona_session = reply
    daytona_block = daytona_get

    def daytona_start(self):
        """As in Daytona, output goes through named pipes to a log, each line prefixed with its stream."""
        sandbox = self.sandbox

        def keep_log(pipe, mark):
            with pipe.open("rb") as lines, sandbox.log.open("ab", buffering=0) as log:
                for line in lines:
                    log.write(mark + line)

        sandbox.log.touch()
        os.chown(sandbox.log, UID, UID)
        for name, mark in ("stdout.pipe", b"\1\1\1"), ("stderr.pipe", b"\2\2\2"):
            os.mkfifo(pipe := sandbox.log.with_name(name))
            os.chown(pipe, UID, UID)
            in_background(keep_log, pipe, mark)
        folder = f"/{sandbox.log.parent.relative_to(sandbox.root)}"
        command = json.loads(self.body)["command"]
        sandbox.start("bash", "-c", f"{command} >{folder}/stdout.pipe 2>{folder}/stderr.pipe")
        sandbox.process.stdout.close()
        self.reply({"cmdId": "command"}, 202)

    def daytona_input(self):
        self.sandbox.send(json.loads(self.body)["data"].encode())
        self.reply()

    def daytona_logs(self):
        secret = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header(
            "Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(secret.encode()).digest()).decode()
        )
        self.end_headers()
        self.close_connection = True
        polls_since_exit = 0
        with self.sandbox.log.open("rb", buffering=0) as log:
            while polls_since_exit < 50:
                if data := log.read(1024):
                    if self.headers["X-Daytona-Split-Output"] != "true":
                        data = data.translate(None, b"\1\2")
                    length = bytes([len(data)]) if len(data) < 126 else struct.pack(">BH", 126, len(data))
                    self.wfile.write(b"\x82" + length + data)
                else:
                    polls_since_exit += self.sandbox.process.poll() is not None
                    time.sleep(0.005)
        self.wfile.write(b"\x88\x02" + struct.pack(">H", 1000))

    def daytona_download(self):
        self.reply(self.sandbox.path(self.query["path"]).read_bytes())


ID = r"(?P<id>[\w-]+)"
COMMAND = f"/toolbox/{ID}/process/session/sandlot/command/command"
ROUTES = {
    "POST /sandboxes": "e2b_create",
    "GET /v2/sandboxes": "e2b_list",
    f"GET /sandboxes/{ID}": "e2b_get",
    f"POST /sandboxes/{ID}/timeout": "e2b_renew",
    "POST /process.Process/Start": "e2b_start",
    "POST /process.Process/SendInput": "e2b_input",
    "POST /api/sandbox": "daytona_create",
    f"GET /api/sandbox/{ID}": "daytona_get",
    f"POST /api/sandbox/{ID}/last-activity": "daytona_renew",
    f"POST /api/sandbox/{ID}/network-settings": "daytona_block",
    f"POST /toolbox/{ID}/process/session": "daytona_session",
    f"POST /toolbox/{ID}/process/session/sandlot/exec": "daytona_start",
    f"POST {COMMAND}/input": "daytona_input",
    f"GET {COMMAND}/logs": "daytona_logs",
    f"GET /toolbox/{ID}/files/download": "daytona_download",
    f"POST (/files|/toolbox/{ID}/files/bulk-upload)": "upload",
    f"DELETE (/sandboxes|/api/sandbox)/{ID}": "delete",
}


class FakeService(ThreadingHTTPServer):
    """Serves both APIs. `calls` lists the routes that were called, by their names in ROUTES.

    `faults[name](handler, usual)` handles a route instead, and may call `usual()`. `programs`, `variables`
    and `files` are added to each new sandbox. Sandboxes can reach the service only if it listens on
    SERVICE_ADDRESS.
    """

    def __init__(self, folder, address="127.0.0.1", handler=Handler):
        super().__init__((address, 0), handler)
        self.folder = folder
        self.url = f"http://{address}:{self.server_port}"
        self.is_reachable = address == SERVICE_ADDRESS
        self.sandboxes, self.calls, self.faults = [], [], {}
        self.programs, self.variables, self.files = [], {}, {}
        in_background(self.serve_forever, 0.02)

    def living(self):
        return [sandbox for sandbox in self.sandboxes if sandbox.state != "destroyed"]

    def find(self, named):
        return next(
            (one for one in self.living() if named and named in (one.id, one.asked.get("name"))), None
        )

    def close(self):
        self.shutdown()
        self.server_close()
        for sandbox in self.sandboxes:
            sandbox.end()
            shutil.rmtree(sandbox.root)
