"""Rows for memory: what an idle sandbox holds, and what a large transfer adds to the server.

Most of an idle sandbox is in the kernel (namespaces, mounts, cgroups, page tables, stacks), where no figure
of a process shows it. So that row takes the whole machine's memory in use, file cache aside, before and
after making the sandboxes. It includes the server's and the launcher's share, and needs a quiet machine.
"""

import os
import re
import subprocess
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import repeat
from pathlib import Path

from .measure import Row, require
from .programs import BUBBLEWRAP
from .server import serving

IDLE_SANDBOXES = 2000
# Few enough for the usual limit of 1,024 open files.
IDLE_PEERS = 400
TRANSFER_MB = 1000


def kibibytes(path: str) -> dict[str, int]:
    fields = re.findall(r"^(\S+):\s+(\d+) kB", Path(path).read_text(), re.MULTILINE)
    return {name: int(size) for name, size in fields}


def machine_mib() -> float:
    sizes = kibibytes("/proc/meminfo")
    file_cache = sizes["Buffers"] + sizes["Cached"] - sizes["Shmem"]
    # Free pages that wait on a CPU's own list are left out of MemFree.
    listed_pages = sum(map(int, re.findall(r"count:\s+(\d+)", Path("/proc/zoneinfo").read_text())))
    free = sizes["MemFree"] + listed_pages * os.sysconf("SC_PAGE_SIZE") / 1024
    return (sizes["MemTotal"] - free - file_cache) / 1024


def settled_mib() -> float:
    """The kernel frees namespaces and cgroups some time after their last process has gone."""
    latest = machine_mib()
    for _ in range(30):
        time.sleep(2)
        earlier, latest = latest, machine_mib()
        if abs(latest - earlier) < 2:
            break
    return latest


def mib_each(make: Callable[[], object], count: int) -> float:
    before = settled_mib()
    for _ in range(count):
        make()
    return (settled_mib() - before) / count


def idle_bubblewrap() -> float:
    with ExitStack() as alive:

        def start() -> None:
            command = [*BUBBLEWRAP, "sh", "-c", "echo; read line"]
            peer = alive.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            require("bubblewrap", peer.stdout and peer.stdout.readline(), b"\n")

        return mib_each(start, IDLE_PEERS)


@contextmanager
def idle(scratch: Path) -> Iterator[Row]:
    def ours() -> float:
        with serving(scratch, "--max-sandboxes", str(IDLE_SANDBOXES)) as server:
            paths: list[str] = []
            figure = mib_each(lambda: paths.append(server.create()), IDLE_SANDBOXES)
            for path in paths:
                result = server.call("POST", f"{path}/run", command="echo alive")
                # A sandbox that had died would be rebuilt, and say so in its notice.
                require("an idle sandbox", (result["stdout"], result["notice"]), ("alive\n", None))
            return figure

    yield Row(
        work=f"An idle sandbox, of {IDLE_SANDBOXES:,} alive",
        peer_name="bubblewrap",
        ours=ours,
        peer=idle_bubblewrap,
        samples=1,
        warm_ups=0,
        target=1.0,
        is_absolute=True,
        unit="MiB",
    )


@contextmanager
def transfer(scratch: Path) -> Iterator[Row]:
    """The server's peak resident size, less its size before."""
    megabyte = os.urandom(10**6)

    def checksum(pieces: Iterator[bytes]) -> int:
        value = 0
        for piece in pieces:
            value = zlib.crc32(piece, value)
        return value

    with serving(scratch) as server:
        path = f"{server.create()}/files?path=large"

        def ours() -> float:
            Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Resets the peak.
            before = kibibytes(f"/proc/{server.pid}/status")["VmRSS"]
            server.upload(path, TRANSFER_MB * len(megabyte), repeat(megabyte, TRANSFER_MB))
            require("the download", checksum(server.download(path)), checksum(repeat(megabyte, TRANSFER_MB)))
            return (kibibytes(f"/proc/{server.pid}/status")["VmHWM"] - before) * 1024 / 10**6

        yield Row(
            work=f"Server growth, {TRANSFER_MB:,} MB up and down",
            peer_name="",
            ours=ours,
            peer=None,
            samples=1,
            warm_ups=0,
            target=20.0,
            is_absolute=True,
            unit="MB",
        )


ROWS = {"idle": idle, "transfer": transfer}
