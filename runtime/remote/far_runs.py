"""Runs, at the far end. Each is started in two steps, so that a link lost in the first has run nothing."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import resource
import signal
import socket
import struct
import termios
import threading
from typing import IO

import frames
from ducts import SOCKET, STDERR, STDIN, STDOUT, Duct, Ducts
from far_jobs import CODE, Job, Jobs
from far_processes import Clock, set_tag, signal_bearers, signal_each, take_census, take_reading
from link import Answer, Message, detach
from mirror import remove

START_ALLOWANCE_MS = 20
REPORT_MAX_BYTES = 32 << 20
# As in src/base/layout.h.
DRIVER_FILES = {".report", ".report.cjs", "program", "package.json", "__pycache__"}
FILES_LEFT_LINE = b'{"type":"files_left"}\n'


def resize(terminal_fd: int, window: list[int]) -> None:
    fcntl.ioctl(terminal_fd, termios.TIOCSWINSZ, struct.pack("HH4x", *window))


class Plumbing:
    """A job's descriptors, and our ends of them."""

    def __init__(self, job: Job, merged: bool, takes_cells: bool) -> None:
        self.sources: dict[int, int] = {}
        self.sinks: dict[int, int] = {}
        if job.on_terminal:
            self.sources[STDOUT], terminal = os.openpty()
            self.sinks[STDIN] = self.sources[STDOUT]
            self.theirs = [terminal] * 3
            return
        self.sources[STDOUT], stdout = os.pipe()
        stderr = stdout
        if not merged:
            self.sources[STDERR], stderr = os.pipe()
        if job.has_stdin:
            stdin, self.sinks[STDIN] = os.pipe()
        else:
            stdin = os.open(os.devnull, os.O_RDONLY)
        self.theirs = [stdin, stdout, stderr]
        if job.has_socket:
            ours, theirs = (end.detach() for end in socket.socketpair())
            self.sources[SOCKET] = ours
            if takes_cells:
                self.sinks[SOCKET] = ours
            self.theirs.append(theirs)

    def close(self) -> None:
        for fd in {*self.sources.values(), *self.sinks.values(), *self.theirs}:
            os.close(fd)


class Run:
    def __init__(self, tag: int, pid: int, duct: str) -> None:
        self.tag = tag
        self.pid = pid
        self.duct = duct
        self.gate_fd = self.terminal_fd = -1
        self.timed_out = False
        self.begun = threading.Event()
        self.over = threading.Event()

    def kill(self) -> None:
        # An interpreter bears the tag of its latest call, which may not be this run's.
        signal_each([self.pid], signal.SIGKILL)
        signal_bearers(self.tag, signal.SIGKILL)

    def keep_deadline(self, clock: Clock, timeout_ms: int) -> None:
        deadline = clock.now() + (timeout_ms + START_ALLOWANCE_MS) / 1000
        while not self.over.wait(max(deadline - clock.now(), START_ALLOWANCE_MS / 1000)):
            if clock.now() >= deadline:
                self.timed_out = True
                self.kill()
                return


class Runs:
    def __init__(self, ducts: Ducts, jobs: Jobs) -> None:
        self._ducts = ducts
        self._jobs = jobs
        self._clock = Clock()
        self._lock = threading.Lock()  # no child is reaped between its birth and its entry here
        self._runs: dict[int, Run] = {}  # by tag
        self._sessions: dict[int, str] = {}  # the duct of each interpreter's session
        ducts.link.handlers.update(go=self._go, order=self._obey)
        ducts.link.services.update(
            prepare=self._prepare, watch=self._watch, sweep=self._sweep, census=take_census
        )
        ducts.link.services.update(reading=take_reading, hold=self._clock.hold, release=self._clock.release)

    def reap(self) -> None:
        while True:
            signal.sigwait({signal.SIGCHLD})
            with self._lock, contextlib.suppress(ChildProcessError):
                while (ended := os.wait4(-1, os.WNOHANG))[0]:
                    for run in list(self._runs.values()):
                        if run.pid == ended[0] and not run.over.is_set():
                            run.over.set()
                            detach(self._finish, run, *ended[1:])

    def _prepare(self, order: Message, data: IO[bytes]) -> Answer:
        tag = order["tag"]
        job = self._jobs.unpack(data.read())
        with contextlib.closing(Plumbing(job, order["merged"], order["takes_cells"])) as plumbing, self._lock:
            gate, opener = os.pipe()
            if (pid := os.fork()) == 0:
                self._jobs.become(job, plumbing.theirs, gate)
            os.close(gate)
            set_tag(pid, tag)
            run = self._runs[tag] = Run(tag, pid, str(tag))
            run.gate_fd = opener
            if job.on_terminal:
                run.terminal_fd = os.dup(plumbing.sinks[STDIN])
                resize(run.terminal_fd, order["window"])
            if order["takes_cells"]:
                self._sessions[pid] = run.duct
            Duct(self._ducts, run.duct, plumbing.sources, plumbing.sinks)
        return {"pid": pid}, ()

    def _watch(self, order: Message, blob: IO[bytes]) -> Answer:
        tag, pid = order["tag"], order["pid"]
        with self._lock:
            try:
                duct = self._sessions.get(os.getsid(pid), "")
                set_tag(pid, tag)
            except OSError:
                raise OSError(errno.ESRCH, f"process {pid} has gone") from None
            self._runs[tag] = Run(tag, pid, duct)
        return {"pid": pid}, ()

    def _sweep(self, order: Message, blob: IO[bytes]) -> Answer:
        signal_bearers(order["tag"], signal.SIGKILL)
        return {}, ()

    def _go(self, message: Message, payload: bytes) -> None:
        run = self._runs[message["tag"]]
        if run.gate_fd >= 0:
            self._ducts.open[run.duct].start()
            with contextlib.suppress(OSError):
                os.write(run.gate_fd, b"!")
            os.close(run.gate_fd)
        if message["timeout_ms"]:
            detach(run.keep_deadline, self._clock, message["timeout_ms"])
        run.begun.set()

    def _obey(self, message: Message, payload: bytes) -> None:
        run = self._runs.get(message["tag"])
        order, number = message["order"], message["signal"]
        if not run or run.over.is_set():
            # The end of a shell's input may overtake the order that is to kill its jobs.
            if order == frames.SIGNAL_GROUP:
                signal_each([-message["pid"]], number)
            return
        with contextlib.suppress(OSError):
            if order == frames.SIGNAL:
                os.kill(run.pid, number)
            elif order == frames.SIGNAL_GROUP:
                os.kill(-run.pid if os.getpgid(run.pid) == run.pid else run.pid, number)
            elif order == frames.SIGNAL_CHILDREN:
                signal_bearers(run.tag, number, spared=run.pid)
            elif order == frames.RESIZE:
                if run.terminal_fd >= 0:
                    resize(run.terminal_fd, message["window"])
            elif order == frames.RELEASE:
                self._runs.pop(run.tag).over.set()
            else:
                run.kill()

    def _finish(self, run: Run, wait_status: int, usage: resource.struct_rusage) -> None:
        run.begun.wait()
        self._runs.pop(run.tag, None)
        if duct := self._ducts.open.get(run.duct):
            duct.send_waiting()
        if run.terminal_fd >= 0:
            os.close(run.terminal_fd)
        report = b""
        with contextlib.suppress(OSError):
            if os.path.isfile(path := f"{CODE}/{run.tag}/.report"):
                with open(path, "rb") as events:
                    report = events.read(REPORT_MAX_BYTES)
            if len(set(os.listdir(f"{CODE}/{run.tag}")) - DRIVER_FILES) > 1:  # one is the script
                report = FILES_LEFT_LINE + report
            else:
                remove(f"{CODE}/{run.tag}")
        notice = {
            "wait_status": wait_status,
            "timed_out": run.timed_out,
            "cpu_us": int((usage.ru_utime + usage.ru_stime) * 1e6),
            "peak_memory_bytes": usage.ru_maxrss << 10,
        }
        self._ducts.link.tell("exit", {"tag": run.tag, "duct": run.duct, "notice": notice}, [report])
