"""Real servers on loopback, joined as a cluster."""

import contextlib
import select
import signal
import socket
import threading

from support.program import wait_until
from support.server import Server

KEY = "e2b_" + "1" * 40
SECRETS = {"SANDLOT_API_KEY": KEY, "SANDLOT_CLUSTER_SECRET": "s" * 32}


def owner_of(sandbox):
    """The number of the server that owns a sandbox, with which its id begins."""
    return int(sandbox.partition("k")[0])


class Relay:
    """A TCP proxy to `target_port`. `passed` records the bytes sent in both directions."""

    def __init__(self, target_port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.passed = []
        threading.Thread(target=self._accept, args=[target_port], daemon=True).start()

    def _accept(self, target_port):
        with contextlib.suppress(OSError):
            while caller := self._listener.accept()[0]:
                threading.Thread(target=self._carry, args=[caller, target_port], daemon=True).start()

    def _carry(self, caller, target_port):
        with (
            caller,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", target_port)) as called,
        ):
            while True:
                source = select.select([caller, called], [], [])[0][0]
                if not (piece := source.recv(65536)):
                    return
                self.passed.append(piece)
                (called if source is caller else caller).sendall(piece)

    def close(self):
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)


class Cluster(contextlib.ExitStack):
    """`cluster[n]` is server n."""

    def __init__(self, open_sandlot, *flags):
        super().__init__()
        self._open_sandlot, self._flags = open_sandlot, flags
        self.servers, self.peer_ports = [], []
        self.file = self.enter_context(open_sandlot()).home / "servers"

    def __getitem__(self, number):
        return self.servers[number]

    def reserve_port(self):
        """Binds a peer port without listening, so that a server can take it and other tests cannot."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.peer_ports.append(holder.getsockname()[1])

    def listing(self, draining=()):
        """The text of the cluster file."""
        return "".join(
            f"{number} 127.0.0.1:{port}{' draining' * (number in draining)}\n"
            for number, port in enumerate(self.peer_ports)
        )

    def write(self, text):
        self.file.with_suffix(".new").write_text(text)
        self.file.with_suffix(".new").replace(self.file)

    def join(self, number, file=None, env=SECRETS, listen=None):
        """Starts server `number`. The caller closes it."""
        flags = ("--cluster", file or self.file, "--server-number", number, "--pool", 0, *self._flags)
        if listen:
            flags += ("--cluster-listen", f"127.0.0.1:{listen}")
        return Server(self.enter_context(self._open_sandlot()), *flags, env=env)

    def start(self, size):
        for _ in range(size):
            self.reserve_port()
        self.write(self.listing())
        for number in range(size):
            self.servers.append(self.enter_context(contextlib.closing(self.join(number))))
        return self

    def states(self, seen_by=0):
        return [server["state"] for server in self[seen_by].call("GET", "/v1/servers")["items"]]

    def wait_for_states(self, *states):
        """Waits until every server sees the servers in these states: by default, all "ready"."""
        states = list(states) or ["ready"] * len(self.servers)
        for number in range(len(self.servers)):
            wait_until(lambda number=number: self.states(number) == states, f"the servers are {states}")

    @contextlib.contextmanager
    def without(self, number, how=signal.SIGKILL):
        self[number].stop(how)
        try:
            yield
        finally:
            self[number].start()
            self.wait_for_states()
