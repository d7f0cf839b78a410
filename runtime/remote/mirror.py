"""Keeps the files at the two ends in step. Each end sends what has changed since they last agreed.

A batch of changes is, for each, a line of JSON and then a file's content. It is applied only once all of it
has arrived, so a session that breaks leaves the copy as it was.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO, Any

from session import PIECE_BYTES

WORKSPACE = "/workspace"
HOME = "/home/user"
ANY_DEPTH = 1 << 20
MAX_LISTED = 100  # of paths, packages or ports in one message

# The installed packages and the files left out, which the engine reads when the sandbox next starts, on any
# back end. This file is never copied.
RECORD = f"{HOME}/.sandlot-remote"

# What one machine's Python or installer made does not suit another's, and Daytona keeps its logs at home.
# These are copied only where a scope names them.
CACHE_NAME = "__pycache__"
MACHINE_FOLDERS = {f"{HOME}/.local", f"{HOME}/.cache", f"{HOME}/.daytona"}

Scope = tuple[str, int]  # a path, and how many levels beneath it
Stamp = tuple[int, int, int, int, int]  # mode, size, time of the content, time of the inode, inode
Changes = dict[str, "Stamp | None"]  # None for a removal


def is_within(path: str, scope: Scope) -> bool:
    root, depth = scope
    return path == root or (path.startswith(root + "/") and path.count("/", len(root)) <= depth)


def is_covered(path: str, scope: Scope) -> bool:
    """Whether a scan of the scope would come to the path."""
    root = scope[0]
    return (
        is_within(path, scope)
        and CACHE_NAME not in path[len(root) :].split("/")
        and not any(len(folder) > len(root) and path.startswith(folder + "/") for folder in MACHINE_FOLDERS)
    )


def followed_scopes(workdir: str) -> list[Scope]:
    """The workspace; and the working directory if that is elsewhere, so relative paths keep their meaning."""
    is_apart = is_within(workdir, (HOME, ANY_DEPTH)) or is_within(workdir, ("/tmp", ANY_DEPTH))
    return [(WORKSPACE, ANY_DEPTH), *[(workdir, ANY_DEPTH)] * is_apart]


def stamp_of(path: str) -> Stamp | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, 0, 0, 0, 0
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
        return None
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def size_of(stamp: Stamp | None) -> int:
    """What an entry counts for against a limit: an empty one is not free."""
    return max(stamp[1], 1024) if stamp else 0


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        import shutil

        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def read_exactly(source: IO[bytes], size: int) -> Iterator[bytes]:
    """Pads a file that shrinks meanwhile. Its stamp has changed too, so it is sent again."""
    for offset in range(0, size, PIECE_BYTES):
        wanted = min(size - offset, PIECE_BYTES)
        yield source.read(wanted).ljust(wanted, b"\0")


def line(**fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"


class Mirror:
    def __init__(self, yields: bool) -> None:
        """Where both ends changed a path, the one that `yields` takes the other's."""
        self.agreed: dict[str, Stamp] = {}
        self.unwritten: set[str] = set()
        self._yields = yields

    def compare(self, scopes: Iterable[Scope]) -> tuple[Changes, list[str]]:
        """What has changed here, and the paths that cannot be read."""
        changes: Changes = {}
        unreadable: list[str] = []
        for scope in scopes:
            found = self._scan(scope, unreadable)
            changes.update((path, stamp) for path, stamp in found.items() if self.agreed.get(path) != stamp)
            for path in self.agreed.keys() - found.keys():
                if is_covered(path, scope) and not any(
                    is_within(path, (one, ANY_DEPTH)) for one in unreadable
                ):
                    changes[path] = None
        for path, stamp in list(changes.items()):
            if stamp and stat.S_ISREG(stamp[0]) and not os.access(path, os.R_OK):
                unreadable.append(path)
                del changes[path]
        return changes, unreadable

    def pack(self, changes: Changes) -> Iterator[bytes]:
        for path in sorted((path for path in changes if not changes[path]), reverse=True):
            del self.agreed[path]
            yield line(path=path)
        for path, stamp in sorted((path, stamp) for path, stamp in changes.items() if stamp):
            mode, size, modified_ns, *_ = stamp
            with contextlib.suppress(OSError):  # it has gone since the scan
                if stat.S_ISREG(mode):
                    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
                        yield line(path=path, mode=mode, size=size, modified_ns=modified_ns)
                        yield from read_exactly(source, size)
                else:
                    yield line(path=path, mode=mode, target=stat.S_ISLNK(mode) and os.readlink(path))
                self.agreed[path] = stamp

    def apply(self, batch: IO[bytes], scopes: list[Scope]) -> None:
        while head := batch.readline():
            entry = json.loads(head)
            path, end = entry["path"], batch.tell() + entry.get("size", 0)
            is_asked = os.path.normpath(path) == path and any(is_within(path, scope) for scope in scopes)
            if (
                is_asked
                and not path.startswith(RECORD)
                and (self._yields or stamp_of(path) in (None, self.agreed.get(path)))
            ):
                self.unwritten.discard(path)
                try:
                    self._put(path, entry, batch)
                except OSError:
                    self.unwritten.add(path)
            batch.seek(end)

    @staticmethod
    def _scan(scope: Scope, unreadable: list[str]) -> dict[str, Stamp]:
        found = {}
        pending = [scope]
        while pending:
            path, depth = pending.pop()
            if path.startswith(RECORD) or not (stamp := stamp_of(path)):
                continue
            found[path] = stamp
            if not stat.S_ISDIR(stamp[0]) or not depth or (path in MACHINE_FOLDERS and path != scope[0]):
                continue
            try:
                os.lstat(f"{path}/.")
                pending += ((f"{path}/{name}", depth - 1) for name in os.listdir(path) if name != CACHE_NAME)
            except (FileNotFoundError, NotADirectoryError):  # it has gone meanwhile
                continue
            except OSError:
                unreadable.append(path)
        return found

    def _put(self, path: str, entry: dict[str, Any], batch: IO[bytes]) -> None:
        mode = entry.get("mode", 0)
        was_folder = os.path.isdir(path) and not os.path.islink(path)
        if was_folder and not stat.S_ISDIR(mode) and not self._yields:
            # What is left in it is new here, and must not be lost.
            self.agreed.pop(path, None)
            remove(f"{path}/{CACHE_NAME}")
            if os.listdir(path):
                return
        if not mode or was_folder != stat.S_ISDIR(mode):
            self.agreed.pop(path, None)
            remove(path)
        if not mode:
            return

        os.makedirs(path if stat.S_ISDIR(mode) else os.path.dirname(path), exist_ok=True)
        if not stat.S_ISDIR(mode):
            self._replace(path, entry, batch)
        elif path.count("/") > 1:  # the modes of /workspace and /tmp are each machine's own
            os.chmod(path, mode & 0o777 | 0o700)
        if stamp := stamp_of(path):
            self.agreed[path] = stamp

    @staticmethod
    def _replace(path: str, entry: dict[str, Any], batch: IO[bytes]) -> None:
        temporary = f"{os.path.dirname(path)}/.sandlot-{os.urandom(6).hex()}"
        try:
            if stat.S_ISLNK(entry["mode"]):
                os.symlink(entry["target"], temporary)
            else:
                with open(temporary, "xb") as copy:
                    copy.writelines(read_exactly(batch, entry["size"]))
                os.chmod(temporary, entry["mode"] & 0o777)
                os.utime(temporary, ns=(entry["modified_ns"],) * 2)
            os.rename(temporary, path)
        finally:
            remove(temporary)
