"""Times Sandlot and a peer in turn, so that both meet the same noise, and compares their medians."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Command = Sequence[str]
Sample = Callable[[], float]

# Both sides go on tearing a sandbox down after they exit, which would be charged to the next sample.
SETTLE_SECONDS = 0.05


@dataclass(frozen=True)
class Row:
    """One comparison. A sample is a figure in `unit`; the target is for ours over the peer's."""

    work: str
    peer_name: str
    ours: Sample
    peer: Sample | None
    samples: int
    target: float | None
    unit: str = "ms"
    higher_is_better: bool = False
    pause_seconds: float = SETTLE_SECONDS
    is_absolute: bool = False  # The target is for our own figure.
    warm_ups: int = 1
    stretch: float | None = None  # A harder target.


def medians(row: Row) -> tuple[float, float | None]:
    """Ours and the peer's, without the warm-up rounds. The sides take turns to go first."""
    ours: list[float] = []
    peer: list[float] = []
    sides = [(row.ours, ours), (row.peer, peer)] if row.peer else [(row.ours, ours)]
    for _ in range(row.warm_ups + row.samples):
        for sample, figures in sides:
            time.sleep(row.pause_seconds)
            figures.append(sample())
        sides.reverse()
    return statistics.median(ours[row.warm_ups :]), statistics.median(peer[row.warm_ups :]) if peer else None


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def output_of(command: Command) -> bytes:
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True).stdout


def require(what: str, actual: object, expected: object) -> None:
    """A run that did not do the work must not be timed as though it had."""
    if actual != expected:
        raise SystemExit(f"bench: {what}: expected {expected!r:.200}, got {actual!r:.200}")


def whole_process(command: Command, expected: bytes) -> Sample:
    return lambda: milliseconds(lambda: require(command[0], output_of(command), expected))
