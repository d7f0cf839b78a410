"""Rows for how cost grows: each job at ten times its size, beside the same job at its usual size."""

import resource
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from .latency import PLAIN, one_run
from .measure import SETTLE_SECONDS, Row, milliseconds, require
from .server import Server, serving

GROWTH = 10
# The server has four descriptors for each sandbox, and needs some for itself.
CROWD = min(5000, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 4 - 20)


def output(server: Server, size: int) -> None:
    result = server.call("POST", "/v1/run", command=f"yes | head -c {size}")
    require("a run's output", result["stdout_bytes"], size)


def files(server: Server, number: int) -> None:
    given = {f"part{n % 20}/file{n}": f"{n}\n" for n in range(number)}
    result = server.call("POST", "/v1/run", command="cat */* | wc -l", files=given)
    require("a run's files", result["stdout"], f"{number}\n")


def code(server: Server, lines: int) -> None:
    program = "n = 0\n" + "n = n + 1  # one more\n" * lines + "print(n)"
    require("a long program", server.call("POST", "/v1/run", code=program)["stdout"], f"{lines}\n")


def sandboxes(server: Server, number: int) -> None:
    paths = [server.create() for _ in range(number)]
    listed, query = 0, ""
    while query is not None:
        page = server.call("GET", f"/v1/sandboxes?limit=100{query}")
        listed += len(page["items"])
        query = page["next"] and f"&cursor={page['next']}"
    require("the list of sandboxes", listed, number)
    for path in paths:
        server.call("DELETE", path)


@contextmanager
def tenfold(
    work: str, job: Callable[[Server, int], None], usual: int, samples: int, scratch: Path
) -> Iterator[Row]:
    with serving(scratch, "--max-sandboxes", str(CROWD + 1)) as server:
        yield Row(
            work=work.format(usual * GROWTH),
            peer_name="a tenth",
            ours=lambda: milliseconds(partial(job, server, usual * GROWTH)),
            peer=lambda: milliseconds(partial(job, server, usual)),
            samples=samples,
            target=GROWTH,
            pause_seconds=1,
        )


@contextmanager
def crowd(scratch: Path) -> Iterator[Row]:
    """The two servers never run at once, as the kernel's share of the cost would fall on both."""
    turns = count()

    def latency(idle: int) -> float:
        with serving(scratch / str(next(turns)), "--max-sandboxes", str(CROWD + 1)) as server:
            for _ in range(idle):
                server.create()
            sample = one_run(server, PLAIN)
            figures = []
            for _ in range(100):
                time.sleep(SETTLE_SECONDS)
                figures.append(sample())
            return statistics.median(figures)

    yield Row(
        work=f"POST /v1/run beside {CROWD:,} idle sandboxes",
        peer_name="none idle",
        ours=partial(latency, CROWD),
        peer=partial(latency, 0),
        samples=2,
        warm_ups=0,
        target=1.2,
        pause_seconds=5,
    )


ROWS: dict[str, Callable[[Path], AbstractContextManager[Row]]] = {
    "crowd": crowd,
    "10x-output": partial(tenfold, "A run that prints {:,} bytes", output, 20_000_000, 5),
    "10x-files": partial(tenfold, "A run that is given {:,} files", files, 200, 5),
    "10x-code": partial(tenfold, "A Python program of {:,} lines", code, 5000, 5),
    "10x-count": partial(tenfold, "Create, list and delete {:,} sandboxes", sandboxes, 200, 2),
}
