"""A real `sandlot server` on a free loopback port, and a keep-alive client for it."""

import http.client
import json
import re
import select
import signal
import threading
import urllib.parse
from dataclasses import dataclass

from support.host_processes import Sleeper, family_of, status_of
from support.program import TIMEOUT_SECONDS, output_of, parse_lines


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def message(self):
        return self.json["error"]["message"]


def read_events(response):
    """Yields the (name, data) of each server-sent event, and (None, None) for a keep-alive."""
    name = None
    for line in response:
        field, _, value = line.decode().rstrip("\n").partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)
        elif field == ":":
            yield None, None


class Client:
    """Sends requests with one API key. Each thread keeps its own connection. Keywords become the query."""

    def __init__(self, server, key):
        self.server = server
        self.key = key
        self._local = threading.local()

    def _send(self, connection, method, path, body, headers, query):
        if query:
            path += "?" + urllib.parse.urlencode(query, doseq=True)
        authorization = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        data = json.dumps(body).encode() if isinstance(body, (dict, list)) else body
        connection.request(method, path, data, authorization | (headers or {}))

    def _kept_connection(self):
        kept = getattr(self._local, "connection", None)
        # A connection that is readable between requests has been closed by the server.
        if kept is None or kept.sock is None or select.select([kept.sock], [], [], 0)[0]:
            if kept:
                kept.close()
            kept = self._local.connection = self.server.connect()
        return kept

    def request(self, method, path, /, body=None, headers=None, **query):
        """The Reply, whatever its status. A dict or list is sent as JSON; bytes or an iterable as it is."""
        connection = self._kept_connection()
        self._send(connection, method, path, body, headers, query)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())

    def call(self, method, path, /, body=None, headers=None, **query):
        """The JSON, or None, of a request that has to succeed."""
        reply = self.request(method, path, body, headers, **query)
        assert reply.status < 300, (reply.status, reply.body)
        return reply.json if reply.body else None

    def send(self, method, path, /, body=None, headers=None, **query):
        """Sends a request on a new connection and returns that, to `getresponse()` or to `close()`."""
        connection = self.server.connect()
        self._send(connection, method, path, body, headers, query)
        return connection

    def events(self, method, path, /, body=None, headers=None, **query):
        """Yields as `read_events` does. Closing the generator hangs up."""
        connection = self.send(method, path, body, headers, **query)
        try:
            with connection.getresponse() as response:
                assert response.status == 200, (response.status, response.read())
                assert response.headers["Content-Type"].startswith("text/event-stream")
                yield from read_events(response)
        finally:
            connection.close()

    def create(self, **fields):
        """The id of a new sandbox."""
        return self.call("POST", "/v1/sandboxes", fields)["id"]

    def get(self, sandbox):
        return self.call("GET", f"/v1/sandboxes/{sandbox}")

    def act(self, sandbox, action, /, **fields):
        """The JSON of a POST to one of a sandbox's routes, such as "pause" or "fork"."""
        return self.call("POST", f"/v1/sandboxes/{sandbox}/{action}", fields)

    def run(self, sandbox=None, /, **fields):
        """The result of a run in `sandbox`, or in one of its own."""
        return self.call("POST", run_path(sandbox), fields)

    def stream(self, sandbox=None, /, **fields):
        """The events of a streamed run."""
        return self.events("POST", run_path(sandbox), fields | {"stream": True})

    def sh(self, sandbox, command, /, **fields):
        """The stdout of a command that has to succeed."""
        return output_of(self.run(sandbox, command=command, **fields))

    def ids(self, **query):
        return [item["id"] for item in self.call("GET", "/v1/sandboxes", **query)["items"]]

    def delete_all(self):
        while ids := self.ids():
            for sandbox in ids:
                self.request("DELETE", f"/v1/sandboxes/{sandbox}")


def run_path(sandbox):
    return f"/v1/sandboxes/{sandbox}/run" if sandbox else "/v1/run"


class Server(Client):
    """The server's process, and a client with its first key. `prefix` is a command to start it under."""

    def __init__(self, sandlot, *flags, env=None, prefix=(), tls=None):
        super().__init__(self, None)
        self.sandlot = sandlot
        self.state_dir = sandlot.state_dir
        self.log_path = sandlot.home / "server.log"
        self.flags, self.env, self.prefix, self.tls = flags, env or {}, prefix, tls
        self.start()

    def start(self):
        command = [*self.prefix, self.sandlot.program, "server", "--listen", "127.0.0.1:0", *self.flags]
        with self.log_path.open("ab") as log:
            self.process = self.sandlot.popen_outside(*command, env=self.env, stderr=log)
        self.banner = ""
        while "curl" not in self.banner:
            line = self.process.stdout.readline()
            assert line, f"the server did not start: {self.log_path.read_text()}"
            self.banner += line
        self.url = re.search(r"SANDLOT_URL=(\S+)", self.banner)[1]
        self.port = urllib.parse.urlsplit(self.url).port
        self.key = self.env.get("SANDLOT_API_KEY")
        if not self.key:
            with open(re.search(r"cat '(.*)'", self.banner)[1]) as file:
                self.key = file.read().strip()

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=TIMEOUT_SECONDS, context=self.tls
            )
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)

    def stop(self, number=signal.SIGTERM):
        """Returns its exit status."""
        self.process.send_signal(number)
        return self.process.wait(TIMEOUT_SECONDS)

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, number=signal.SIGTERM):
        """Stops the server with a signal, and starts it again on another port."""
        self.stop(number)
        self.start()

    def client(self, key):
        return Client(self, key)

    def new_tenant(self):
        """A client with a new key."""
        return self.client(self.call("POST", "/v1/keys")["key"])

    def guest_of(self, sandbox):
        """The host's pid for the sandbox's PID 1."""
        sleeper = Sleeper()
        self.sh(sandbox, f"{sleeper.command} &")
        [pid] = sleeper.wait_started()
        assert pid in family_of(self.process.pid)
        while status_of(pid)["NSpid"][-1] != "1":
            pid = int(status_of(pid)["PPid"][0])
        return pid

    def log(self):
        return parse_lines(self.log_path.read_text())

    def close(self):
        if self.process.poll() is None:
            assert self.stop() == 0, self.log_path.read_text()[-2000:]
