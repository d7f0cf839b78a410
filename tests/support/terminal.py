"""A pseudo-terminal with a program on it, for behaviour that only a person at a terminal gets."""

import fcntl
import os
import select
import termios
import time

from support.program import TIMEOUT_SECONDS


class Terminal:
    def __init__(self, rows=24, columns=80):
        self.master, self.slave = os.openpty()
        self.unread = b""
        self.resize(rows, columns)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        os.close(self.slave)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def as_controlling(self):
        """Popen options that put a program in this terminal's foreground."""
        return {
            "stdin": self.slave,
            "stdout": self.slave,
            "stderr": self.slave,
            "start_new_session": True,
            "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        }

    def type(self, text):
        os.write(self.master, text.encode())

    def _read(self, seconds):
        ready = select.select([self.master], [], [], max(seconds, 0))[0]
        if ready:
            self.unread += os.read(self.master, 65536)
        return bool(ready)

    def expect(self, text):
        """Consumes the screen up to and including `text`."""
        deadline = time.monotonic() + TIMEOUT_SECONDS / 4
        while text.encode() not in self.unread:
            assert self._read(deadline - time.monotonic()), f"no {text!r} in {self.unread!r}"
        self.unread = self.unread.partition(text.encode())[2]

    def screen(self):
        """All that has been written and not consumed."""
        while self._read(0):
            pass
        return self.unread.decode()


def stderr_on_terminal(sandlot, *args, **options):
    """Runs `sandlot ARGS`; returns the CompletedProcess with what its terminal showed as `stderr`."""
    with Terminal() as terminal:
        done = sandlot.cli(*args, stderr=terminal.slave, **options)
        done.stderr = terminal.screen()
    return done
