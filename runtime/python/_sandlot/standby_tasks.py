"""The threads, child processes and timers of an interpreter, none of which its standby inherits."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from typing import Any, NoReturn

TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)


class Tasks:
    """Made in the interpreter, just before the fork."""

    def __init__(self) -> None:
        current = threading.current_thread()
        self._threads = [thread.name for thread in threading.enumerate() if thread is not current]
        self._has_timer = any(signal.getitimer(timer)[0] for timer in TIMERS)
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            self._has_children = True
        except ChildProcessError:
            self._has_children = False

    def abandon(self) -> list[str]:
        """For a standby that takes over. Returns a phrase for each thing that is not as it was."""
        losses = []
        if self._threads:
            losses.append(f"threads have ended, so make any pool again ({', '.join(self._threads[:5])})")
        if self._has_children:
            losses.append("child processes cannot be waited for")
            _disown_subprocesses()
        if self._has_timer:
            losses.append("alarms are cancelled")
        return losses


def _disown_subprocesses() -> None:
    """Popen takes a process that is not its child for one that has exited with status 0."""
    if subprocess := sys.modules.get("subprocess"):
        for process in gc.get_objects():
            if issubclass(type(process), subprocess.Popen) and getattr(process, "returncode", 0) is None:
                _disown(process)


def _disown(process: Any) -> None:
    def wait(timeout: float | None = None) -> NoReturn:
        raise ChildProcessError(
            f"the exit status of process {process.pid} was lost with the interpreter that started it"
        )

    # kill() and terminate() poll first, and should still reach a process that runs.
    def poll() -> None:
        if not os.path.exists(f"/proc/{process.pid}"):
            wait()

    process.wait, process.poll = wait, poll
