"""The far end of a remote sandbox: the one process that Sandlot starts through the service's own API."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import sys
import time
from typing import IO

import installs
from far_jobs import Jobs
from far_processes import has_children
from far_runs import Runs
from forwarding import Forwarders
from mirror import MAX_LISTED, Changes, Mirror, Scope, followed_scopes, is_covered, is_within, size_of
from outbox import Outbox
from session import Answer, Message, Session, start_thread
from tunnel import Tunnel, listening_ports

PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 15, 36
PORT_POLL_SECONDS = 0.2


class Files:
    """Applies the near end's changes to files, and answers with this end's."""

    def __init__(self, settings: Message) -> None:
        self._settings = settings
        self._mirror = Mirror(yields=True)
        self._followed = followed_scopes(settings["workdir"])
        self._preinstalled = installs.distributions(sys.path)

    def exchange(self, request: Message, batch: IO[bytes]) -> Answer:
        scopes = request["scopes"]
        self._mirror.unwritten.clear()
        self._mirror.apply(batch, scopes)
        answer: Message = {
            "unwritten": sorted(self._mirror.unwritten)[:MAX_LISTED],
            "is_active": has_children(),
        }
        if not request["pulls"]:
            return answer, ()
        changes, unreadable = self._mirror.compare(scopes)
        left_out = [*unreadable, *self._drop_oversized(changes, request["needed"])]
        missed = {os.fsencode(path).decode(errors="replace") for path in left_out if self._follows(path)}
        answer["left_out"] = sorted(missed)[:MAX_LISTED]
        added = installs.distributions(sys.path) - self._preinstalled
        answer["packages"] = sorted(installs.find(added))[:MAX_LISTED]
        return answer, self._mirror.pack(changes)

    def _follows(self, path: str) -> bool:
        return any(is_covered(path, scope) for scope in self._followed)

    def _drop_oversized(self, changes: Changes, needed: Scope | None) -> list[str]:
        """Drops each change that, added to all smaller files, is past the limit. Returns their paths.

        Smallest first, and with the folders that follow a failover counted apart, so that neither a large
        file that was uploaded or read by name, nor /tmp, keeps a small file out.
        """
        if not any(changes.values()):
            return []
        agreed = self._mirror.agreed
        room = self._settings["disk_bytes"] - sum(map(size_of, agreed.values()))
        totals = [0, 0]  # bytes outside the followed scopes, and inside them
        left_out = []
        for size, path in sorted((size_of(stamp), path) for path, stamp in (agreed | changes).items()):
            follows = self._follows(path)
            totals[follows] += size
            if not changes.get(path):
                continue
            is_needed = needed and is_within(path, needed)
            # On its way in, a file is on the near end's disk twice.
            if 2 * size <= room and (is_needed or totals[follows] <= self._settings["follow_bytes"]):
                room -= 2 * size
                continue
            if is_needed:
                raise OSError(errno.EFBIG, f"{path} is too large to fetch within the disk limit")
            left_out.append(path)
            del changes[path]
            # An older copy would mislead, so it goes; but one in the user's own folder may be the only one.
            if path in agreed and not self._settings["host_folder"]:
                changes[path] = None
        return left_out


def send_heartbeats(session: Session, timeout_s: float, own_ports: set[int]) -> None:
    """Tells the near end that this end is alive, and which ports have servers."""
    ports: set[int] = set()
    last_beat = time.monotonic()
    while True:
        time.sleep(min(PORT_POLL_SECONDS, timeout_s / 4))
        if ports != (ports := listening_ports() - own_ports if has_children() else set()):
            session.send("ports", ports=sorted(ports)[:MAX_LISTED])
        elif time.monotonic() - last_beat >= timeout_s / 4:
            session.send("heartbeat")
            last_beat = time.monotonic()


def listen_for_egress(tunnel: Tunnel, port: int) -> int:
    try:
        return tunnel.listen(port, port)
    except OSError:  # the service is itself a Sandlot
        return tunnel.listen(0, port)


def main(settings: Message, runtime: str) -> None:
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(PR_SET_NAME, b"sandlot-link", 0, 0, 0)  # out of the way of `pkill python`
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGCHLD})

    if "must_not_reach" in settings:
        from network_block import await_block

        await_block(settings["must_not_reach"], settings["timeout_s"])

    session = Session(0, 1, "f")
    if "outbox" in settings:
        Outbox(session, settings["outbox"])
    forwarders = Forwarders(session)
    tunnel = Tunnel(forwarders)
    proxy_port = None if settings["open_network"] else listen_for_egress(tunnel, settings["proxy_port"])
    runs = Runs(forwarders, Jobs(settings, runtime, proxy_port))
    session.services["exchange"] = Files(settings).exchange
    own_ports = listening_ports()
    os.write(1, b"\n")  # after whatever a login shell has printed
    session.send("hello")
    start_thread(runs.reap)
    start_thread(send_heartbeats, session, settings["timeout_s"], own_ports)
    session.serve(None)
    os._exit(0)
