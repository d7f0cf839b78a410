"""Rows for the commands that need no server: `exec`, `run` and `batch`."""

import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from .measure import Command, Row, Sample, milliseconds, output_of, require, whole_process
from .programs import BUBBLEWRAP, PYTHON, SANDLOT

BATCH_SIZE = 1000
BATCH_JOBS = 2
STREAM_BYTES = 200_000_000


@contextmanager
def start(_scratch: Path) -> Iterator[Row]:
    yield Row(
        work="exec -- true, whole process",
        peer_name="bubblewrap",
        ours=whole_process([SANDLOT, "exec", "--", "true"], b""),
        peer=whole_process([*BUBBLEWRAP, "true"], b""),
        samples=100,
        target=1.0,
        stretch=0.7,
    )


@contextmanager
def batch(scratch: Path) -> Iterator[Row]:
    programs = [f"print(sum(n * n for n in range({size})))" for size in range(BATCH_SIZE)]
    answers = [f"{sum(n * n for n in range(size))}\n" for size in range(BATCH_SIZE)]
    jobs = scratch / "jobs.jsonl"
    jobs.write_text("".join(json.dumps({"code": code}) + "\n" for code in programs))

    def ours() -> None:
        lines = output_of([SANDLOT, "batch", str(jobs), "--jobs", str(BATCH_JOBS)]).splitlines()
        require("sandlot batch", [json.loads(line)["stdout"] for line in lines], answers)

    def peer() -> None:
        with ThreadPoolExecutor(BATCH_JOBS) as pool:
            outputs = pool.map(output_of, ([*BUBBLEWRAP, PYTHON, "-c", code] for code in programs))
            require("bubblewrap", [output.decode() for output in outputs], answers)

    yield Row(
        work=f"batch --jobs {BATCH_JOBS}, {BATCH_SIZE:,} Python programs",
        peer_name="bubblewrap",
        ours=lambda: BATCH_SIZE * 1000 / milliseconds(ours),
        peer=lambda: BATCH_SIZE * 1000 / milliseconds(peer),
        samples=3,
        target=3.0,
        stretch=4.0,
        unit="runs/s",
        higher_is_better=True,
    )


@contextmanager
def cpu(_scratch: Path) -> Iterator[Row]:
    code = "print(sum(n % 7 for n in range(21_000_000)))"
    yield Row(
        work="CPU-bound Python, whole process",
        peer_name="no sandbox",
        ours=whole_process([SANDLOT, "run", "-c", code], b"63000000\n"),
        peer=whole_process([PYTHON, "-c", code], b"63000000\n"),
        samples=15,
        target=1.03,
    )


def drained(command: Command) -> Sample:
    def drain() -> None:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as writer:
            count = subprocess.run(["wc", "-c"], stdin=writer.stdout, stdout=subprocess.PIPE, check=True)
        require(command[0], (writer.returncode, int(count.stdout)), (0, STREAM_BYTES))

    return lambda: milliseconds(drain)


@contextmanager
def stdout(_scratch: Path) -> Iterator[Row]:
    writer = ["head", "-c", str(STREAM_BYTES), "/dev/zero"]
    yield Row(
        work=f"{STREAM_BYTES // 10**6} MB through stdout",
        peer_name="plain pipe",
        ours=drained([SANDLOT, "exec", "--", *writer]),
        peer=drained(writer),
        samples=15,
        target=2.0,
    )


ROWS = {"start": start, "batch": batch, "cpu": cpu, "stdout": stdout}
