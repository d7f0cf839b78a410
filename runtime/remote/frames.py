"""The guest's frames, as src/base/protocol.h, file_protocol.h and job.c lay them out."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import struct

REQUEST = struct.Struct("=IIi4xq")  # op, tag, pid, timeout_ms
ORDER = struct.Struct("=IiHH")  # kind, signal, rows, columns
JOB_HEADER = struct.Struct("=III???x")  # tag, arguments, variables, stdin, driver's socket, terminal
FILE_REQUEST = struct.Struct("=IIII24x4096s4096s")  # op, flags, mode, depth, path, destination
CENSUS_ENTRY = struct.Struct("=iiII")

SPAWN, WATCH, DRAIN, TERMINAL, FILE, SOCKET, SWEEP, CENSUS, READING, HOLD = range(10)
EVERY_TAG = 0
SETTLE = 1000  # only a remote box knows it
SIGNAL, SIGNAL_GROUP, SIGNAL_CHILDREN, KILL, RELEASE, RESIZE = range(6)
STARTED, REFUSED, EXITED = range(3)
STAT, MAKE_FOLDER, MOVE, REMOVE, CHMOD, READ, WRITE, LIST, FILE_WATCH, READ_ATTRIBUTES = range(10)
INVALID, TOO_LARGE, UNAVAILABLE = 1, 5, 8

PROCESS_LIST_MAX = 512
MAX_FRAME_BYTES = 1 << 17


def error(kind: int = 0, message: str = "", number: int = 0) -> bytes:
    return struct.pack("=Ii767sx", kind, number or 0, os.fsencode(message))


def error_of(failure: OSError) -> bytes:
    kinds = {errno.ESRCH: UNAVAILABLE, errno.EAGAIN: UNAVAILABLE, errno.EFBIG: TOO_LARGE}
    return error(kinds.get(failure.errno or 0, INVALID), failure.strerror or "", failure.errno or 0)


def greeting(is_well: bool, detail: bytes) -> bytes:
    return struct.pack("=i", is_well) + detail


def notice(
    kind: int,
    pid: int = 0,
    wait_status: int = 0,
    timed_out: bool = False,
    cpu_us: int = 0,
    peak_memory_bytes: int = 0,
    refusal: bytes = error(),
) -> bytes:
    return struct.pack("=IiiH2xQQ", kind, pid, wait_status, timed_out, cpu_us, peak_memory_bytes) + refusal


def file_refusal(refusal: bytes) -> bytes:
    return struct.pack("=I44x", True) + refusal + bytes(4096)


def census(processes: list[list[int]]) -> bytes:
    listed = processes[:PROCESS_LIST_MAX]
    entries = b"".join(CENSUS_ENTRY.pack(*process) for process in listed)
    return struct.pack("=I", len(listed)) + entries.ljust(PROCESS_LIST_MAX * CENSUS_ENTRY.size, b"\0")


def reading(cpu_us: int, memory_bytes: int, processes: int) -> bytes:
    return struct.pack("=QQI4x", cpu_us, memory_bytes, processes)


def send(channel: socket.socket, frame: bytes) -> None:
    """Whoever asked may have gone."""
    with contextlib.suppress(OSError):
        channel.send(frame)


def receive(channel: socket.socket) -> bytes:
    """A peer that leaves frames unread is reported as a reset, once, ahead of its last ones."""
    try:
        return channel.recv(MAX_FRAME_BYTES)
    except ConnectionResetError:
        return channel.recv(MAX_FRAME_BYTES)
