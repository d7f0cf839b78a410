"""Confirms from inside that a service has blocked its sandbox's network, by trying to reach the service.

Daytona adds its firewall rule after the sandbox has started, and tells nobody if that fails.
"""

from __future__ import annotations

import contextlib
import ipaddress
import socket
import sys
import threading
import time

# The rule drops packets, so only silence shows it. With several tries, one lost packet is no silence.
SILENCE_SECONDS = 1.0
TRIES = 3
RETRY_SECONDS = 0.1


def _try_to_reach(host: str, port: int, reached: threading.Event) -> None:
    with contextlib.suppress(OSError), socket.create_connection((host, port), SILENCE_SECONDS) as connection:
        if not ipaddress.ip_address(connection.getpeername()[0]).is_loopback:
            reached.set()


def _is_reachable(addresses: list[tuple[str, int]]) -> bool:
    reached = threading.Event()
    tries = [
        threading.Thread(target=_try_to_reach, args=(*address, reached), daemon=True)
        for address in addresses * TRIES
    ]
    for thread in tries:
        thread.start()
    deadline = time.monotonic() + SILENCE_SECONDS
    for thread in tries:
        thread.join(0 if reached.is_set() else deadline - time.monotonic())
    return reached.is_set()


def await_block(addresses: list[tuple[str, int]], timeout_s: float) -> None:
    """Ends the process unless each host and port is out of reach within `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while _is_reachable(addresses):
        if time.monotonic() >= deadline:
            sys.exit(
                f"the service did not block the sandbox's network, which still reaches {addresses[0][0]}"
            )
        time.sleep(RETRY_SECONDS)
