"""Create, run and delete through E2B's Python SDK, beside the start of the kernel that E2B uses."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .latency import PRELOAD_SECONDS
from .measure import Row, milliseconds, require
from .server import serving


def kernel_start() -> float:
    from jupyter_client.manager import start_new_kernel

    start = time.perf_counter()
    manager, client = start_new_kernel(kernel_name="python3", stderr=subprocess.DEVNULL)
    elapsed = time.perf_counter() - start
    client.stop_channels()
    manager.shutdown_kernel(now=True)
    return elapsed * 1000


@contextmanager
def create_run_delete(scratch: Path) -> Iterator[Row]:
    from e2b_code_interpreter import Sandbox

    with serving(scratch) as server:
        os.environ.update(E2B_API_URL=server.url, E2B_SANDBOX_URL=server.url, E2B_API_KEY=server.key)

        def live() -> None:
            with Sandbox.create() as sandbox:
                require("the E2B SDK", sandbox.run_code("1+1").text, "2")

        live()
        time.sleep(PRELOAD_SECONDS)
        yield Row(
            work="E2B SDK: create, run_code, kill",
            peer_name="Jupyter",
            ours=lambda: milliseconds(live),
            peer=kernel_start,
            samples=15,
            target=0.05,
        )


ROWS = {"e2b": create_run_delete}
