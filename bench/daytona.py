"""Create, run and delete through Daytona's Python SDK, beside a bare start of Python under bubblewrap."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .latency import PLAIN, PRELOAD_SECONDS
from .measure import Row, milliseconds, require, whole_process
from .programs import BUBBLEWRAP, PYTHON
from .server import serving


@contextmanager
def create_run_delete(scratch: Path) -> Iterator[Row]:
    from daytona import Daytona

    with serving(scratch) as server:
        os.environ.update(
            DAYTONA_API_URL=f"{server.url}/api", DAYTONA_API_KEY=server.key, DAYTONA_OTEL_ENABLED="false"
        )
        client = Daytona()

        def live() -> None:
            sandbox = client.create()
            require("the Daytona SDK", sandbox.process.code_run(PLAIN).result, "1\n")
            sandbox.delete()

        live()
        time.sleep(PRELOAD_SECONDS)
        yield Row(
            work="Daytona SDK: create, code_run, delete",
            peer_name="bubblewrap",
            ours=lambda: milliseconds(live),
            peer=whole_process([*BUBBLEWRAP, PYTHON, "-c", PLAIN], b"1\n"),
            samples=50,
            target=1,
        )


ROWS = {"daytona": create_run_delete}
