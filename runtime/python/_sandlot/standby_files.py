"""Keeps a standby from holding open the files, pipes and sockets that the interpreter closes.

A copy of a descriptor would keep a pipe from ending, a port from being free and a lock from being released.
So a standby keeps only an O_PATH descriptor for each file, through which it reopens the file when it takes
over. In place of pipes, sockets and terminals it has a descriptor on which every read and write fails.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import os
import stat


class ParkedFile:
    def __init__(self, descriptor: int, status: os.stat_result, interpreter: int) -> None:
        self.flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & ~(os.O_NOFOLLOW | os.O_TMPFILE)
        self.offset = os.lseek(descriptor, 0, os.SEEK_CUR)
        self.status = status
        self.was_locked = False
        # gVisor has no such file.
        with contextlib.suppress(OSError), open(f"/proc/{interpreter}/fdinfo/{descriptor}", "rb") as info:
            self.was_locked = b"\nlock:" in info.read()

    def was_written(self, now: os.stat_result) -> bool:
        """Whether it is open for writing, and has changed since it was parked."""
        return self.flags & os.O_ACCMODE != os.O_RDONLY and (
            now.st_size != self.status.st_size or now.st_mtime_ns != self.status.st_mtime_ns
        )

    def only_appends(self) -> bool:
        at_end = self.flags & os.O_ACCMODE == os.O_WRONLY and self.offset == self.status.st_size
        return at_end or bool(self.flags & os.O_APPEND)


class ParkedDescriptors:
    def __init__(self, keep: set[int], interpreter: int) -> None:
        self._files: dict[int, ParkedFile] = {}
        self._closed: list[int] = []
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - keep:
            with contextlib.suppress(OSError):
                status = os.fstat(descriptor)
                if stat.S_ISREG(status.st_mode):
                    file = ParkedFile(descriptor, status, interpreter)
                    _replace(descriptor, f"/proc/self/fd/{descriptor}", os.O_PATH)
                    self._files[descriptor] = file
                elif stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode) or os.isatty(descriptor):
                    _disable(descriptor)
                    self._closed.append(descriptor)

    def reopen(self) -> list[str]:
        """Returns a phrase for each thing that is not as it was."""
        losses = [loss for descriptor, file in self._files.items() for loss in _reopen(descriptor, file)]
        return ["sockets, pipes and terminals are closed"] * bool(self._closed) + losses


def _reopen(descriptor: int, file: ParkedFile) -> list[str]:
    handle = f"/proc/self/fd/{descriptor}"
    name = f"descriptor {descriptor}"
    try:
        name = os.readlink(handle)
        losses = [f"the lock on {name} is released"] * file.was_locked
        if not file.was_written(os.fstat(descriptor)):
            _replace(descriptor, handle, file.flags)
            os.lseek(descriptor, file.offset, os.SEEK_SET)
            return losses
        # Its old position, and whatever a library has cached of it, would overwrite the newer data.
        if not file.only_appends():
            _disable(descriptor)
            return [f"{name} has changed since, and must be opened again"]
        with open(os.open(handle, file.flags), "wb", 0) as reopened:
            _discard_buffered(descriptor)
            os.dup2(reopened.fileno(), descriptor, inheritable=os.get_inheritable(descriptor))
        os.lseek(descriptor, 0, os.SEEK_END)
        return [f"{name} keeps what was written since, and further writes go to its end", *losses]
    except OSError:
        return [f"{name} is no longer open"]


def _discard_buffered(descriptor: int) -> None:
    """The interpreter has already written what the standby's buffers hold. It must not be written twice."""
    _replace(descriptor, os.devnull, os.O_RDWR)
    for stream in gc.get_objects():
        if issubclass(type(stream), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(Exception):
                if stream.fileno() == descriptor:
                    stream.flush()


def _disable(descriptor: int) -> None:
    """Keeps the number in use: if it were freed, the object that holds it could write to another file."""
    _replace(descriptor, os.devnull, os.O_PATH)


def _replace(descriptor: int, path: str, flags: int) -> None:
    opened = os.open(path, flags)
    os.dup2(opened, descriptor, inheritable=os.get_inheritable(descriptor))
    os.close(opened)
