"""Files, at the near end. The local guest serves them from the copy, which is brought up to date first."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import select
import socket
import threading

import frames
import installs
from mirror import (
    ANY_DEPTH,
    HOME,
    MAX_LISTED,
    RECORD,
    WORKSPACE,
    Mirror,
    Scope,
    followed_scopes,
    is_covered,
    is_within,
    size_of,
)
from session import Message, Session, SessionLost

# These are copied only when a file operation names them.
OTHER_FOLDERS = (HOME, "/tmp", "/run/code")
WATCH_POLL_MS = 500
NAMED_IN_NOTE = 5
READ_ONLY = (
    frames.FILE_STAT,
    frames.FILE_READ,
    frames.FILE_LIST,
    frames.FILE_WATCH,
    frames.FILE_READ_ATTRIBUTES,
)


def name_some(paths: list[str]) -> str:
    return ", ".join(paths[:NAMED_IN_NOTE]) + " and more" * (len(paths) > NAMED_IN_NOTE)


def scope_of(raw_path: bytes, depth: int, backend: str) -> Scope:
    path = os.path.normpath("/" + os.fsdecode(raw_path.partition(b"\0")[0]).lstrip("/"))
    if not any(is_within(path, (place, ANY_DEPTH)) for place in (WORKSPACE, *OTHER_FOLDERS)):
        raise OSError(
            0,
            f"on {backend}, file operations reach only {WORKSPACE}, /tmp and the home directory; "
            f"use a command for {path[:200]}",
        )
    return path, depth


class Files:
    def __init__(self, session: Session, guest: socket.socket, settings: Message) -> None:
        self._session = session
        self._guest = guest
        self._settings = settings
        self._mirror = Mirror(yields=False)
        self._followed = followed_scopes(settings["workdir"])
        self._lock = threading.Lock()
        self._edited = True  # something here may have changed
        self._far_is_active = False  # a process there may have changed something
        self._written: list[Scope] = []  # outside the workspace, by operations that are under way
        self._left_out: list[str] = []
        self._unsent: list[str] = []
        self._packages: list[str] = []
        self._record: Message = {}
        self._open_record()

    def check_size(self) -> None:
        size = sum(map(size_of, self._mirror.compare(self._followed)[0].values()))
        if size > (limit := self._settings["follow_bytes"]):
            raise OSError(errno.EFBIG, f"the workspace is over the --follow-limit of {limit >> 20} MiB")

    def expect_changes(self) -> None:
        with self._lock:
            self._far_is_active = True

    def push(self) -> None:
        self._exchange(list(self._written), pulls=False)

    def sync(self) -> str:
        """Brings the copy and the record up to date. Returns what the caller should be told, if anything."""
        self._exchange([], pulls=self._far_is_active)
        backend, limit = self._settings["backend"], self._settings["follow_bytes"] >> 20
        with self._lock:
            is_news = self._left_out != self._record.get("left_out")
            self._save_record(backend=backend, packages=self._packages, left_out=self._left_out)
            unsent, self._unsent = self._unsent, []
        only_there = (
            f"These are only on {backend}, and would not follow a failover, being unreadable "
            f"or past the --follow-limit of {limit} MiB"
        )
        notes = {only_there: self._left_out * is_news, f"These could not be changed on {backend}": unsent}
        return " ".join(f"{heading}: {name_some(paths)}." for heading, paths in notes.items() if paths)

    def serve(self, channel: socket.socket, guest_request: bytes) -> None:
        request = frames.receive(channel)
        if not request:
            return
        fields = frames.FILE_REQUEST.unpack(request)
        op, path = fields["op"], fields["path"]
        whole = dict.fromkeys((frames.FILE_MOVE, frames.FILE_REMOVE, frames.FILE_WATCH), ANY_DEPTH)
        depth = {frames.FILE_LIST: fields["depth"] or ANY_DEPTH, **whole}.get(op, 0)
        try:
            paths = [path, fields["destination"]] if op == frames.FILE_MOVE else [path]
            scopes = [scope_of(one, depth, self._settings["backend"]) for one in paths]
            outside = [scope for scope in scopes if not any(is_covered(scope[0], f) for f in self._followed)]
            if op != frames.FILE_WRITE and scopes[0][0] != RECORD:
                self._fetch(outside, scopes[0] if op == frames.FILE_MOVE else (scopes[0][0], 0))
        except OSError as error:
            frames.send(channel, frames.file_refusal(frames.error_of(error)))
            return

        writes = op not in READ_ONLY
        self._written += outside * writes
        worker, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with worker:
            with theirs:
                socket.send_fds(self._guest, [guest_request], [theirs.fileno()])
            frames.send(worker, request)
            self._relay(channel, worker, op, outside)
        channel.close()
        if writes and (outside or self._far_is_active):
            self.push()
            for scope in outside:
                self._written.remove(scope)

    def _fetch(self, outside: list[Scope], needed: Scope | None) -> None:
        # With the session broken, the copy is all that there is.
        with contextlib.suppress(SessionLost):
            if outside or self._far_is_active or self._left_out:
                self._exchange(outside, pulls=True, needed=needed)

    def _relay(self, channel: socket.socket, worker: socket.socket, op: int, outside: list[Scope]) -> None:
        poll = select.poll()
        poll.register(channel, select.POLLIN)
        poll.register(worker, select.POLLIN)
        while True:
            ready = dict(poll.poll(WATCH_POLL_MS if op == frames.FILE_WATCH else None))
            if not ready:
                self._fetch(outside, None)
                continue
            source, target = (worker, channel) if worker.fileno() in ready else (channel, worker)
            frame = frames.receive(source)
            if op not in READ_ONLY:
                self._edited = True  # before the caller hears of it, and may start a run
            if not frame:
                return
            frames.send(target, frame)

    def _exchange(self, outside: list[Scope], pulls: bool, needed: Scope | None = None) -> None:
        scopes = [*self._followed, *outside]
        with self._lock:
            edited, self._edited = self._edited, False
            changes, _ = self._mirror.compare(scopes if edited or self._settings["host_folder"] else outside)
            if not changes and not pulls:
                return
            request = {"scopes": scopes, "pulls": pulls, "needed": needed}
            answer, batch = self._session.call("exchange", request, self._mirror.pack(changes))
            with batch:
                self._mirror.apply(batch, scopes)
            self._unsent = [*self._unsent, *answer["unwritten"]][:MAX_LISTED]
            if pulls:
                self._far_is_active = answer["is_active"]
                self._left_out = sorted({*answer["left_out"], *self._mirror.unwritten})[:MAX_LISTED]
                self._packages = answer["packages"]

    def _open_record(self) -> None:
        """Adds what was installed in this box while the sandbox was local."""
        earlier: Message = {"backend": None, "packages": [], "left_out": []}
        with contextlib.suppress(OSError, ValueError, TypeError), open(RECORD) as text:
            earlier.update(json.load(text))
        if not earlier["backend"]:
            earlier["packages"] = sorted(installs.find())
        self._save_record(**earlier)

    def _save_record(self, **record: object) -> None:
        if record == self._record:
            return
        self._record = record
        with open(RECORD + "~", "w") as temporary:
            json.dump(record, temporary)
        os.rename(RECORD + "~", RECORD)
