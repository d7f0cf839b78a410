"""The forked copy of an interpreter that takes over when the interpreter dies.

The two share a socket pair, and the standby waits for the other end to close. The interpreter writes ARM
once the previous standby is dismissed, and DISMISS when it has a newer one. A standby takes over only if it
reads ARM and nothing more, so two never do.

The standby is the child of a child that has exited. The sandbox's PID 1 adopts it, and os.wait() in a cell
does not see it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import warnings
from _socket import MSG_DONTWAIT, MSG_NOSIGNAL, MSG_PEEK, socket, socketpair
from threading import get_ident

from . import cell_settings
from .channel import DESCRIPTOR, Channel
from .standby_files import ParkedDescriptors
from .standby_tasks import Tasks

READY = b"r"
ARM = b"a"
DISMISS = b"d"
ALL_SIGNALS = signal.valid_signals()
# A standby blocks every signal but this one. The launcher recognises a standby by that mask, and has it
# killed first at the memory limit.
OPEN_SIGNAL = 63


class Standby:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        # What the latest takeovers could not keep, as phrases for the user.
        self.losses: list[str] = []
        self._watch_socket: socket | None = None
        self._forking_thread: int | None = None
        os.register_at_fork(after_in_child=self._after_fork)

    def renew(self) -> bool:
        """Replaces the standby, or keeps the old one if no process can be made.

        Like setjmp, this may return twice: false at once, and true in the new standby if it takes over.
        """
        # With signals blocked across the fork, the standby runs no user's handler and gets no interrupt.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ALL_SIGNALS)
        self._forking_thread = get_ident()
        try:
            return self._replace()
        except (OSError, MemoryError):
            return False
        finally:
            self._forking_thread = None
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def dismiss(self) -> None:
        if self._watch_socket:
            with contextlib.suppress(OSError):
                self._watch_socket.send(DISMISS, MSG_NOSIGNAL)
        self._drop_watch_socket()

    def descriptor(self) -> int | None:
        """Becomes readable if the standby dies."""
        return self._watch_socket.fileno() if self._watch_socket else None

    def has_died(self) -> bool:
        try:
            return self._watch_socket is not None and not self._watch_socket.recv(1, MSG_PEEK | MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _replace(self) -> bool:
        random = sys.modules.get("random")
        random_state = random.getstate() if random and hasattr(random, "_inst") else None
        interpreter, tasks = os.getpid(), Tasks()
        ours, theirs = socketpair()
        ours.setblocking(True)
        theirs.setblocking(True)
        try:
            child = _fork()
            if child == 0:
                ours.close()
                self._wait_to_take_over(theirs, interpreter, tasks)
                # The random module reseeds itself in every forked child.
                if random and random_state:
                    random.setstate(random_state)
                return True
            theirs.close()
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child, 0)
            # If a request came during the fork, the new standby counts as that cell's process, which an
            # interrupt would kill. The old standby is kept then.
            if ours.recv(1) == READY and not (self._watch_socket and self._channel.wait(0)):
                self.dismiss()
                ours.send(ARM, MSG_NOSIGNAL)
                self._watch_socket = ours
            return False
        finally:
            theirs.close()
            if ours is not self._watch_socket:
                ours.close()

    def _wait_to_take_over(self, watch_socket: socket, interpreter: int, tasks: Tasks) -> None:
        """Returns only to take over. Any other way out skips the exit handlers and unwritten buffers."""
        taking_over = False
        try:
            self._drop_watch_socket()
            backups = (backup for backup, _ in cell_settings.backups.values())
            parked = ParkedDescriptors({0, 1, 2, DESCRIPTOR, watch_socket.fileno(), *backups}, interpreter)
            if _fork() != 0:
                return
            os.setpgid(0, 0)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {OPEN_SIGNAL})
            watch_socket.send(READY, MSG_NOSIGNAL)
            for expected in (ARM, b""):
                if self._channel.wait_for_end(also=watch_socket.fileno()) or watch_socket.recv(1) != expected:
                    return
            signal.pthread_sigmask(signal.SIG_BLOCK, {OPEN_SIGNAL})
            self.losses = [*self.losses, *tasks.abandon(), *parked.reopen()]
            self._channel.reset_lock()
            while signal.sigtimedwait(ALL_SIGNALS, 0):
                pass
            taking_over = True
        finally:
            if not taking_over:
                os._exit(0)

    def _after_fork(self) -> None:
        """A child of the user's code must not keep the watch socket or the engine's socket from ending."""
        if self._forking_thread != get_ident():
            self._drop_watch_socket()
            self._channel.abandon()

    def _drop_watch_socket(self) -> None:
        if self._watch_socket:
            with contextlib.suppress(OSError):
                self._watch_socket.close()
        self._watch_socket = None


def _fork() -> int:
    # From 3.12 Python warns of a fork beside other threads, which the user's code did not ask for.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()
