"""The far end's output on Daytona, whose session copies it, a byte at a time, to a log that only grows.

Small messages are printed. The rest are gathered in a file, and a bell is printed in their place, at which
src/backend/remote/daytona.c downloads the file. The next is written once the near end has had that one.
"""

from __future__ import annotations

import ctypes
import os
import threading

from session import Session, start_thread, write_all

BELL_LINE = b"\a\n"  # no message has this byte
MAX_PRINTED_LINE_BYTES = 8 << 10
TRIM_LOG_EVERY_BYTES = 128 << 10
WINDOW_BYTES = 4 << 20  # each file costs two round trips, so it has to carry much
FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE = 1, 2


def open_log() -> int:
    """Daytona's daemon keeps the log beside the named pipe that is our output. -1 if there is none."""
    try:
        return os.open(os.path.dirname(os.readlink("/proc/self/fd/1")) + "/output.log", os.O_WRONLY)
    except OSError:
        return -1


class Outbox:
    """Takes over the output of a session."""

    def __init__(self, session: Session, path: str) -> None:
        self._session = session
        self._path = path
        self._changed = threading.Condition()
        self._gathered: list[bytes] = []
        self._printed_bytes = 0  # since the latest file
        self._received = threading.Semaphore(0)
        self._log_fd = open_log()
        session.write = self._write
        session.window_bytes = WINDOW_BYTES
        session.handlers["receipt"] = lambda *_: self._received.release()
        start_thread(self._send_files)

    def _write(self, line: bytes) -> None:
        with self._changed:
            if (
                self._gathered
                or len(line) > MAX_PRINTED_LINE_BYTES
                or self._printed_bytes > TRIM_LOG_EVERY_BYTES
            ):
                self._gathered.append(line)
                self._changed.notify()
            else:
                self._printed_bytes += len(line)
                write_all(1, line)

    def _send_files(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._gathered)
            self._session.send("ask_receipt")
            logged_bytes = os.fstat(self._log_fd).st_size if self._log_fd >= 0 else 0
            self._send_file()
            self._received.acquire()
            if logged_bytes:
                # The daemon reads on from where it is, so the log must keep its length.
                mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
                ctypes.CDLL(None).fallocate(
                    self._log_fd, mode, ctypes.c_int64(0), ctypes.c_int64(logged_bytes)
                )

    def _send_file(self) -> None:
        with self._changed:
            try:
                with open(self._path + "~", "wb") as file:
                    # With a line end first, what a failed download left of a line spoils no other.
                    file.writelines([b"\n", *self._gathered])
                os.rename(self._path + "~", self._path)
            except OSError as error:
                write_all(2, f"its output could not be stored: {error.strerror}\n".encode())
                os._exit(1)
            self._gathered, self._printed_bytes = [], 0
            write_all(1, BELL_LINE)
