"""A warm worker's standard streams. A stream remembers whether it can seek, so it suits one kind of file."""

import io
import os
import stat
import sys

NAMES = ("stdin", "stdout", "stderr")


class Streams:
    """Builds streams for pipes and /dev/null in the parent, which leaves most workers none to build."""

    def __init__(self) -> None:
        self.ready: dict[tuple[int, int, int], dict[str, object]] = {}
        models = (*os.pipe(), os.open(os.devnull, os.O_RDWR))
        for fd in range(len(NAMES)):
            original = os.dup(fd)
            for model in models:
                os.dup2(model, fd)
                self.ready[_kind(fd)] = _open(fd)
            os.dup2(original, fd)
            os.close(original)
        for model in models:
            os.close(model)

    def adopt(self) -> None:
        for fd in (0, 1, 2):
            sys.__dict__.update(self.ready.get(_kind(fd)) or _open(fd))


def _kind(fd: int) -> tuple[int, int, int]:
    status = os.fstat(fd)
    return fd, stat.S_IFMT(status.st_mode), status.st_rdev


def _open(fd: int) -> dict[str, object]:
    """Builds a stream as Python does under PYTHONUNBUFFERED, and returns it under both its names in sys."""
    name = NAMES[fd]
    old = getattr(sys, name)
    raw = io.FileIO(fd, "wb" if fd else "rb", closefd=False)
    raw.name = f"<{name}>"
    binary = raw if fd else io.BufferedReader(raw)
    stream = io.TextIOWrapper(binary, old.encoding, old.errors, "\n", write_through=True)
    vars(stream)["mode"] = old.mode
    return {name: stream, f"__{name}__": stream}
