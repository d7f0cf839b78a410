"""Rows for failover. A second server plays E2B, and stopping it is the outage."""

import os
import secrets
import signal
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .measure import Row, milliseconds, require
from .server import Server, serving

KEY = f"e2b_{secrets.token_hex(20)}"


def in_front_of(port: int, scratch: Path) -> AbstractContextManager[Server]:
    url = f"http://127.0.0.1:{port}"
    return serving(scratch, "--backends", "e2b,native", SANDLOT_E2B_URL=url, SANDLOT_E2B_KEY=KEY)


def run(server: Server, path: str, code: str, backend: str) -> None:
    result = server.call("POST", f"{path}/run", code=code)
    require("a run", (result["backend"], result["stdout"]), (backend, "1\n"))


@contextmanager
def breaker_open(scratch: Path) -> Iterator[Row]:
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with in_front_of(deaf.getsockname()[1], scratch / "front") as front, serving(scratch) as local:
            for _ in range(2):
                run(front, "/v1", "print(1)", "native")
            require("the breaker", front.call("GET", "/v1/backends")["items"][0]["breaker"], "open")
            yield Row(
                work="Python, with e2b's breaker open",
                peer_name="native only",
                ours=lambda: milliseconds(lambda: run(front, "/v1", "print(1)", "native")),
                peer=lambda: milliseconds(lambda: run(local, "/v1", "print(1)", "native")),
                samples=100,
                target=1.1,
                warm_ups=5,
            )


@contextmanager
def first_failover(scratch: Path) -> Iterator[Row]:
    def sample() -> float:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        with (
            serving(folder / "service", SANDLOT_API_KEY=KEY) as service,
            in_front_of(service.port, folder / "front") as front,
        ):
            path = front.create()
            run(front, path, "print(open('note', 'w').write('1'))", "e2b")
            os.kill(service.pid, signal.SIGKILL)
            return milliseconds(lambda: run(front, path, "print(open('note').read())", "native"))

    yield Row(
        "The first call after e2b goes down", "", sample, None, samples=7, target=1000, is_absolute=True
    )


ROWS: dict[str, Callable[[Path], AbstractContextManager[Row]]] = {
    "breaker": breaker_open,
    "failover": first_failover,
}
