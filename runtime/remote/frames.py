"""The guest protocol's frames, for the two ends of a remote sandbox.

This repeats parts of src/base/protocol.h, file_protocol.h, job.h and error.h. Every Layout, and every integer
with a public upper-case name, has the name that it has in C. scripts/check_frames.py turns them all into
static assertions, so the build fails if this file and the headers disagree.
"""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import struct
from typing import Any

GUEST_SPAWN, GUEST_WATCH, GUEST_DRAIN, GUEST_TERMINAL, GUEST_FILE, GUEST_SOCKET, GUEST_KILL_TAG = range(7)
GUEST_LIST_PROCESSES, GUEST_USAGE, GUEST_FREEZE = range(7, 10)
GUEST_OP_COUNT = 10  # a new request needs a branch in near.py
NEAR_SYNC_FILES = 1000  # from src/backend/remote/remote_box.h

FILE_STAT, FILE_MAKE_FOLDER, FILE_MOVE, FILE_REMOVE, FILE_CHMOD, FILE_READ, FILE_WRITE = range(7)
FILE_LIST, FILE_WATCH, FILE_READ_ATTRIBUTES, FILE_MAKE_LINK = range(7, 11)
FILE_OP_COUNT = 11  # near_files.py must know whether a new operation writes, and how deep it reaches

RUN_ACTION_SIGNAL, RUN_ACTION_SIGNAL_GROUP, RUN_ACTION_SIGNAL_CHILDREN = range(3)
RUN_ACTION_KILL, RUN_ACTION_RELEASE, RUN_ACTION_RESIZE = range(3, 6)
RUN_STARTED, RUN_REFUSED, RUN_EXITED = range(3)
ERROR_INVALID, ERROR_TOO_LARGE, ERROR_UNAVAILABLE = 1, 5, 8

EVERY_TAG = 0
PROCESS_LIST_MAX = 512
REPORT_MAX_BYTES = 32 << 20

_MAX_FRAME_BYTES = 1 << 17
_MAX_FDS = 8


class Layout:
    """A C struct: its size, and the offset and `struct` format of each field that the two ends use."""

    def __init__(self, name: str, size: int, fields: dict[str, tuple[int, str]]) -> None:
        self.name = name
        self.size = size
        self.fields = fields

    def size_of(self, field: str) -> int:
        return struct.calcsize("=" + self.fields[field][1])

    def pack(self, **values: object) -> bytes:
        """The fields that are not given are zero."""
        frame = bytearray(self.size)
        for field, value in values.items():
            offset, form = self.fields[field]
            struct.pack_into("=" + form, frame, offset, value)
        return bytes(frame)

    def unpack(self, frame: bytes) -> dict[str, Any]:
        return {
            field: struct.unpack_from("=" + form, frame, offset)[0]
            for field, (offset, form) in self.fields.items()
        }


ERROR = Layout("error", 776, {"kind": (0, "I"), "number": (4, "i"), "message": (8, "768s")})
GREETING = Layout("greeting", 780, {"pid": (0, "i"), "error": (4, "776s")})
GUEST_REQUEST = Layout(
    "guest_request", 40, {"op": (0, "I"), "tag": (4, "I"), "pid": (8, "i"), "timeout_ms": (16, "q")}
)
JOB_HEADER = Layout(
    "job_header",
    16,
    {
        "tag": (0, "I"),
        "argument_count": (4, "I"),
        "variable_count": (8, "I"),
        "has_stdin": (12, "?"),
        "has_driver_socket": (13, "?"),
        "on_terminal": (14, "?"),
    },
)
RUN_ACTION = Layout(
    "run_action",
    12,
    {"kind": (0, "I"), "signal": (4, "i"), "window.rows": (8, "H"), "window.columns": (10, "H")},
)
RUN_STATUS = Layout(
    "run_status",
    808,
    {
        "kind": (0, "I"),
        "pid": (4, "i"),
        "wait_status": (8, "i"),
        "timed_out": (12, "H"),
        "cpu_us": (16, "Q"),
        "peak_memory_bytes": (24, "Q"),
        "error": (32, "776s"),
    },
)
LISTED_PROCESS = Layout(
    "listed_process",
    16,
    {"pid": (0, "i"), "session": (4, "i"), "blocks_all_signals": (8, "I"), "cpu_us": (12, "I")},
)
PROCESS_LIST = Layout("process_list", 8196, {"count": (0, "I"), "processes": (4, "8192s")})
BOX_USAGE = Layout("box_usage", 24, {"cpu_us": (0, "Q"), "memory_bytes": (8, "Q"), "processes": (16, "I")})
FILE_REQUEST = Layout(
    "file_request",
    10280,
    {"op": (0, "I"), "depth": (12, "I"), "path": (40, "4096s"), "destination": (4136, "4096s")},
)
FILE_REPLY = Layout("file_reply", 4920, {"failed": (0, "I"), "error": (48, "776s")})


def error(kind: int = 0, message: str = "", number: int = 0) -> bytes:
    text = os.fsencode(message)[: ERROR.size_of("message") - 1]
    return ERROR.pack(kind=kind, number=number, message=text)


def error_of(failure: OSError) -> bytes:
    kinds = {errno.ESRCH: ERROR_UNAVAILABLE, errno.EAGAIN: ERROR_UNAVAILABLE, errno.EFBIG: ERROR_TOO_LARGE}
    return error(kinds.get(failure.errno or 0, ERROR_INVALID), failure.strerror or "", failure.errno or 0)


def greeting(succeeded: bool, detail: bytes) -> bytes:
    """The host only asks whether the pid is 0."""
    return GREETING.pack(pid=succeeded, error=detail)


def run_status(kind: int, **fields: object) -> bytes:
    return RUN_STATUS.pack(kind=kind, **fields)


def file_refusal(refusal: bytes) -> bytes:
    return FILE_REPLY.pack(failed=True, error=refusal)


def process_list(processes: list[dict[str, int]]) -> bytes:
    listed = [LISTED_PROCESS.pack(**process) for process in processes[:PROCESS_LIST_MAX]]
    return PROCESS_LIST.pack(count=len(listed), processes=b"".join(listed))


def send(channel: socket.socket, frame: bytes) -> None:
    """Never fails, since whoever made the request may have gone."""
    with contextlib.suppress(OSError):
        channel.send(frame)


def receive(channel: socket.socket) -> bytes:
    """A peer that leaves frames unread is reported as a reset, once, ahead of its last ones."""
    try:
        return channel.recv(_MAX_FRAME_BYTES)
    except ConnectionResetError:
        return channel.recv(_MAX_FRAME_BYTES)


def receive_with_fds(channel: socket.socket) -> tuple[bytes, list[int]]:
    return socket.recv_fds(channel, _MAX_FRAME_BYTES, _MAX_FDS)[:2]
