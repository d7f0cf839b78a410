"""Measures Sandlot beside its peers and prints each ratio with its target."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from . import one_shot
from .measure import Row, medians

ROWS = {**one_shot.ROWS}
COLUMNS = "{:<7} {:<39} {:>14} {:>14} {:<11} {:>6} {:>8}  {}"


def report(name: str, row: Row) -> str:
    ours, peer = medians(row)
    ratio = ours / peer
    target = f"{'>=' if row.higher_is_better else '<='} {row.target:.2f}"
    verdict = "met" if row.meets_target(ratio) else "UNMET"
    figures = (f"{ours:.1f} {row.unit}", f"{peer:.1f} {row.unit}")
    return COLUMNS.format(name, row.work, *figures, row.peer_name, f"{ratio:.3f}", target, verdict)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; default: all")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"no row named {unknown[0]}: choose from {', '.join(ROWS)}")

    print(f"Medians on Linux {platform.release()}, {os.cpu_count()} cores, as uid {os.getuid()}")
    print(COLUMNS.format("Row", "Work", "Sandlot", "Peer", "", "Ratio", "Target", ""), flush=True)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            print(report(name, ROWS[name](Path(scratch))), flush=True)


main()
