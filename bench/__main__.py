"""Measures Sandlot beside its peers and prints each ratio with its target."""

import argparse
import os
import platform
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from . import (
    cluster,
    daytona,
    e2b,
    images,
    latency,
    mcp,
    memory,
    one_shot,
    packages,
    podman,
    recovery,
    runtimes,
    scale,
    slots,
    snapshots,
)
from .measure import Row, medians

ROWS: dict[str, Callable[[Path], AbstractContextManager[Row]]] = {
    **one_shot.ROWS,
    **packages.ROWS,
    **latency.ROWS,
    **memory.ROWS,
    **slots.ROWS,
    **snapshots.ROWS,
    **mcp.ROWS,
    **daytona.ROWS,
    **e2b.ROWS,
    **images.ROWS,
    **podman.ROWS,
    **recovery.ROWS,
    **cluster.ROWS,
    **runtimes.ROWS,
    **scale.ROWS,
}
COLUMNS = "{:<12} {:<42} {:>14} {:>14} {:<11} {:>6} {:>10} {:<5} {:>9} {}"


def check_target(row: Row, target: float | None, figure: float) -> tuple[str, str]:
    """The target in words, and whether `figure` meets it."""
    if target is None:
        return "", ""
    met = figure >= target if row.higher_is_better else figure <= target
    bound = f"{'>=' if row.higher_is_better else '<='} {target:g}"
    return f"{bound} {row.unit}" if row.is_absolute else bound, "met" if met else "UNMET"


def report(name: str, row: Row) -> str:
    ours, peer = medians(row)
    figures = (f"{ours:.2f} {row.unit}", f"{peer:.2f} {row.unit}" if peer else "")
    judged = ours / peer if peer and not row.is_absolute else ours
    verdicts = (*check_target(row, row.target, judged), *check_target(row, row.stretch, judged))
    ratio = f"{ours / peer:.3f}" if peer else ""
    return COLUMNS.format(name, row.work, *figures, row.peer_name, ratio, *verdicts).rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; default: all")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"no row named {unknown[0]}: choose from {', '.join(ROWS)}")

    print(f"Medians on Linux {platform.release()}, {os.cpu_count()} cores, as uid {os.getuid()}")
    print(
        COLUMNS.format("Row", "Work", "Sandlot", "Peer", "", "Ratio", "Target", "", "Stretch", ""), flush=True
    )
    for name in names:
        with tempfile.TemporaryDirectory() as scratch, ROWS[name](Path(scratch)) as row:
            print(report(name, row), flush=True)


main()
