"""The processes at the far end. As under the guest, those of a run bear its tag in an inherited limit."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import time
from collections.abc import Iterable
from typing import IO

import frames
from session import Answer, Message

# This limit binds only real-time processes. The guest's RLIMIT_LOCKS cannot be set where the service is
# itself a Sandlot.
TAG_RESOURCE = resource.RLIMIT_RTTIME
TAG_BASE = 1 << 40
MAX_PASSES = 100
# Fields of /proc/PID/stat.
SESSION, OWN_TIMES, ALL_TIMES, RESIDENT, BLOCKED = 6, slice(14, 16), slice(14, 18), 24, 32
ALL_STANDARD_SIGNALS = 0x7FFBFEFF  # but for the two that cannot be blocked


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def set_tag(pid: int, tag: int) -> None:
    resource.prlimit(pid, TAG_RESOURCE, (TAG_BASE + tag, resource.RLIM_INFINITY))


def tagged_processes() -> dict[int, int]:
    tags = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if (limit := resource.prlimit(pid, TAG_RESOURCE)[0]) > TAG_BASE:
                tags[pid] = limit - TAG_BASE
    return tags


def signal_each(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def signal_bearers(tag: int, number: int, spared: int = 0) -> None:
    # A process with SIGKILL pending cannot fork, so a pass that finds nobody new is the last.
    done = {spared}
    for _ in range(MAX_PASSES if number == signal.SIGKILL else 1):
        bearers = {
            pid for pid, borne in tagged_processes().items() if tag in (borne, frames.EVERY_TAG)
        } - done
        if not bearers:
            return
        signal_each(bearers, number)
        done |= bearers


def live_processes() -> dict[int, list[int]]:
    """For each process of a run, the fields of its /proc/PID/stat, at the numbers that proc(5) gives them."""
    found = {}
    for pid in tagged_processes():
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as status:
            state, *numbers = status.read().rpartition(b")")[2].split()
            if state != b"Z":
                found[pid] = [0, pid, 0, 0, *map(int, numbers)]
    return found


def microseconds(ticks: list[int]) -> int:
    return sum(ticks) * 1_000_000 // os.sysconf("SC_CLK_TCK")


def list_processes(request: Message, blob: IO[bytes]) -> Answer:
    processes = []
    for pid, fields in live_processes().items():
        blocks_all = fields[BLOCKED] & ALL_STANDARD_SIGNALS == ALL_STANDARD_SIGNALS
        cpu_us = microseconds(fields[OWN_TIMES]) % (1 << 32)
        processes.append(
            {"pid": pid, "session": fields[SESSION], "blocks_all_signals": blocks_all, "cpu_us": cpu_us}
        )
    return {"processes": processes[: frames.PROCESS_LIST_MAX]}, ()


def read_usage(request: Message, blob: IO[bytes]) -> Answer:
    alive = live_processes().values()
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_us = int((ended.ru_utime + ended.ru_stime) * 1e6) + sum(microseconds(one[ALL_TIMES]) for one in alive)
    memory_bytes = sum(one[RESIDENT] for one in alive) * resource.getpagesize()
    return {"cpu_us": cpu_us, "memory_bytes": memory_bytes, "processes": len(alive)}, ()


class Clock:
    """The time by which runs are limited. It stands still while they are frozen."""

    def __init__(self) -> None:
        self._lag = 0.0
        self._frozen_at: float | None = None
        self._stopped: list[int] = []

    def now(self) -> float:
        return (self._frozen_at or time.monotonic()) - self._lag

    def freeze(self, request: Message, blob: IO[bytes]) -> Answer:
        """Stops parents first, and thaw() resumes them last.

        A shell that saw its job stop would take back the terminal.
        """
        self._frozen_at = time.monotonic()
        for _ in range(MAX_PASSES):
            if not (running := sorted(tagged_processes().keys() - self._stopped)):
                break
            signal_each(running, signal.SIGSTOP)
            self._stopped += running
        return {}, ()

    def thaw(self, request: Message, blob: IO[bytes]) -> Answer:
        signal_each(reversed(self._stopped), signal.SIGCONT)
        self._lag, self._frozen_at, self._stopped = time.monotonic() - self.now(), None, []
        return {}, ()
