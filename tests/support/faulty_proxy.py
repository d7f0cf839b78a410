"""For tests of remote back ends: a loopback proxy that injects faults, and ways to see their effect.

Behind the proxy is a second `sandlot server`, whose E2B and Daytona doors play the hosted services.
"""

import contextlib
import json
import re
import socket
import threading

REQUEST_LINE = re.compile(rb"(GET|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
SERVICES = ("e2b", "daytona")


class FaultyProxy:
    """Passes TCP to `port` until `fail()` is called. `requests` has each request's method and path."""

    def __init__(self, port):
        self.target = port
        self.requests = []
        self._fault = None
        self._passing = threading.Event()
        self._sockets = set()
        # A socket that was bound to port 0 would lose its port when "refuse" stops it listening.
        with socket.create_server(("127.0.0.1", 0)) as trial:
            self.port = trial.getsockname()[1]
        self._listener = socket.socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.bind(("127.0.0.1", self.port))
        self._acceptor = None
        self.url = f"http://127.0.0.1:{self.port}"
        self.heal()

    def fail(self, fault):
        """`fault` is one of these, and lasts until `heal()`:

        "refuse"   connections are refused, and those that are open are dropped
        "hang"     nothing passes either way
        "cut"      the next large piece of a reply is cut in half, with its connection; then all is well
        a function takes each request's method and path; returns an `answer()`, or None to pass it on
        """
        self.heal()
        self._fault = fault
        if fault == "hang":
            self._passing.clear()
        elif fault == "refuse":
            self._listener.shutdown(socket.SHUT_RD)
            self._acceptor.join()
            self._acceptor = None
            self._drop(*self._sockets)

    def heal(self):
        self._fault = None
        self._passing.set()
        if not self._acceptor:
            self._listener.listen(128)
            self._acceptor = threading.Thread(target=self._accept, daemon=True)
            self._acceptor.start()

    def close(self):
        self.fail("refuse")
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self.target))
                for source, sink, edit in ((client, server, self._request), (server, client, self._reply)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.add(source)
                    threading.Thread(target=self._pump, args=(source, sink, edit), daemon=True).start()

    def _pump(self, source, sink, edit):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 18)) and self._passing.wait() and edit(data, source, sink):
                sink.sendall(data)
        self._passing.wait()
        self._drop(source, sink)
        self._sockets.discard(source)

    def _request(self, data, client, server):
        if not (line := REQUEST_LINE.match(data)):
            return True
        request = line[1].decode(), line[2].decode()
        self.requests.append(request)
        fault = self._fault
        if not (reply := callable(fault) and fault(*request)):
            return True
        client.sendall(reply)
        client.shutdown(socket.SHUT_WR)
        # Closing with some of the request unread would reset the connection and discard the reply.
        while client.recv(1 << 18):
            pass
        return False

    def _reply(self, data, server, client):
        if self._fault != "cut" or len(data) < 2000:
            return True
        self._fault = None
        client.sendall(data[: len(data) // 2])
        return False

    @staticmethod
    def _drop(*sockets):
        for one in sockets:
            with contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)


def answer(status, body=None, **headers):
    """The bytes of an HTTP reply, for the proxy to send in the server's place."""
    text = json.dumps({"code": status, "message": "injected"} if body is None else body)
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    head = f"HTTP/1.1 {status} Fault\r\nConnection: close\r\nContent-Length: {len(text)}\r\n{lines}"
    return f"{head}\r\n{text}".encode()


def always(status, body=None, **headers):
    """A fault that gives every request the same reply."""
    return lambda method, path: answer(status, body, **headers)


def remote_settings(url, key):
    """The variables that point both remote back ends at a server."""
    return {
        "SANDLOT_E2B_URL": url,
        "SANDLOT_E2B_KEY": key,
        "SANDLOT_DAYTONA_URL": f"{url}/api",
        "SANDLOT_DAYTONA_KEY": key,
    }


def health(server, name):
    """What `server` reports of the back end `name`."""
    return next(item for item in server.call("GET", "/v1/backends")["items"] if item["name"] == name)


def attempts_of(result):
    """The (back end, method, outcome) of each attempt that a run took."""
    return [(attempt["backend"], attempt["method"], attempt["outcome"]) for attempt in result["attempts"]]
