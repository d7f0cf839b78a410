"""Keeps a standby from holding what the interpreter closes.

A copy of a descriptor would keep a pipe from ending, a port from being free and a lock from being released.
So a standby keeps only a path handle on each file, from which it opens the file anew when it takes over, and
has /dev/null in place of pipes, sockets and terminals.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat

# For each descriptor of a file: its flags and its offset.
Parked = dict[int, tuple[int, int]]


def park(keep: set[int]) -> Parked:
    parked = {}
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - keep:
        with contextlib.suppress(OSError):
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISREG(mode):
                state = fcntl.fcntl(descriptor, fcntl.F_GETFL), os.lseek(descriptor, 0, os.SEEK_CUR)
                _replace(descriptor, f"/proc/self/fd/{descriptor}", os.O_PATH)
                parked[descriptor] = state
            elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor):
                _replace(descriptor, os.devnull, os.O_RDWR)
    return parked


def reopen(parked: Parked) -> None:
    for descriptor, (flags, offset) in parked.items():
        with contextlib.suppress(OSError):
            _replace(descriptor, f"/proc/self/fd/{descriptor}", flags & ~(os.O_NOFOLLOW | os.O_TMPFILE))
            os.lseek(descriptor, offset, os.SEEK_SET)


def _replace(descriptor: int, path: str, flags: int) -> None:
    opened = os.open(path, flags)
    os.dup2(opened, descriptor, inheritable=os.get_inheritable(descriptor))
    os.close(opened)
