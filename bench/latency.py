"""Rows for how long the server takes to answer: a run in a new sandbox, and a cell in a context."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from .measure import Row, Sample, milliseconds, require, whole_process
from .programs import BUBBLEWRAP, PYTHON
from .server import Server, serving

PLAIN = "print(1)"
SCIENTIFIC = "import pandas, matplotlib.pyplot; print(1)"
# The server loads numpy, pandas and matplotlib once, in the background, after it starts.
PRELOAD_SECONDS = 5
# Many times the pool's size, so that the sandboxes already in the pool barely affect the mean.
BURST = 100


def one_run(server: Server, code: str) -> Sample:
    def run() -> None:
        require("POST /v1/run", server.call("POST", "/v1/run", code=code)["stdout"], "1\n")

    run()
    time.sleep(PRELOAD_SECONDS)
    return lambda: milliseconds(run)


def burst(sample: Sample, count: int) -> Sample:
    """The mean of samples taken with no pause between them."""
    return lambda: sum(sample() for _ in range(count)) / count


@contextmanager
def run(scratch: Path) -> Iterator[Row]:
    with serving(scratch) as server:
        yield Row(
            work="POST /v1/run, print(1), pool ready",
            peer_name="bubblewrap",
            ours=one_run(server, PLAIN),
            peer=whole_process([*BUBBLEWRAP, PYTHON, "-c", PLAIN], b"1\n"),
            samples=100,
            target=0.2,
            stretch=0.1,
        )


@contextmanager
def run_back_to_back(scratch: Path) -> Iterator[Row]:
    with serving(scratch) as server:
        yield Row(
            work=f"The same, {BURST} back to back",
            peer_name="bubblewrap",
            ours=burst(one_run(server, PLAIN), BURST),
            peer=burst(whole_process([*BUBBLEWRAP, PYTHON, "-c", PLAIN], b"1\n"), BURST),
            samples=5,
            target=None,
        )


@contextmanager
def pandas(scratch: Path) -> Iterator[Row]:
    """The peer keeps matplotlib's font cache, which the warm-up round fills."""
    cache = scratch / "matplotlib"
    cache.mkdir()
    peer = [*BUBBLEWRAP, "--bind", str(cache), "/cache", "--setenv", "HOME", "/cache"]
    for needed in ("/etc/alternatives", "/etc/ld.so.cache", "/etc/matplotlibrc", "/etc/fonts"):
        peer += ["--ro-bind-try", needed, needed]
    with serving(scratch) as server:
        yield Row(
            work="The same, importing pandas and pyplot",
            peer_name="bubblewrap",
            ours=one_run(server, SCIENTIFIC),
            peer=whole_process([*peer, PYTHON, "-c", SCIENTIFIC], b"1\n"),
            samples=20,
            target=1 / 40,
            stretch=1 / 80,
        )


@contextmanager
def jupyter_cell() -> Iterator[Sample]:
    """Speaks to the kernel's sockets directly, which spares it the client library's event loop."""
    import zmq
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(kernel_name="python3", stderr=subprocess.DEVNULL)
    shell: zmq.Socket[bytes] = zmq.Socket.shadow(client.shell_channel.socket.underlying)
    published: zmq.Socket[bytes] = zmq.Socket.shadow(client.iopub_channel.socket.underlying)

    def cell() -> None:
        request = client.session.send(shell, "execute_request", {"code": "1+1", "silent": False})
        value = None
        while True:
            message = client.session.recv(published, mode=0)[1]
            if message["msg_type"] == "execute_result":
                value = message["content"]["data"]["text/plain"]
            is_ours = message["parent_header"].get("msg_id") == request["header"]["msg_id"]
            if is_ours and message["content"].get("execution_state") == "idle":
                break
        client.session.recv(shell, mode=0)
        require("the Jupyter kernel", value, "2")

    try:
        yield lambda: milliseconds(cell)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@contextmanager
def cells(
    scratch: Path,
    work: str,
    pause_seconds: float,
    samples: int,
    target: float | None = None,
    stretch: float | None = None,
) -> Iterator[Row]:
    with serving(scratch) as server, jupyter_cell() as peer:
        path = f"{server.create()}/run"

        def cell() -> None:
            require("a cell", server.call("POST", path, code="1+1", context="default")["value"], "2")

        cell()
        time.sleep(PRELOAD_SECONDS)
        yield Row(
            work=work,
            peer_name="Jupyter",
            ours=lambda: milliseconds(cell),
            peer=peer,
            samples=samples,
            target=target,
            stretch=stretch,
            pause_seconds=pause_seconds,
        )


ROWS: dict[str, Callable[[Path], AbstractContextManager[Row]]] = {
    "run": run,
    "burst": run_back_to_back,
    "pandas": pandas,
    # Nothing is torn down after a cell, so there is nothing to wait for.
    "cell": partial(cells, work="1+1 in a context", pause_seconds=0, samples=500, target=0.2, stretch=0.1),
    # After 50 ms of quiet a context forks a new standby, and its next cell copies the pages that it touches.
    "paused": partial(cells, work="The same, after 0.2 s of quiet", pause_seconds=0.2, samples=30),
}
