"""The row for the time added when a call reaches its sandbox through another server of a cluster."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .measure import Row, milliseconds, require
from .server import Server, serving


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def forwarding(scratch: Path) -> Iterator[Row]:
    """A sample is the same cell's time through the other server, less its time on the owner."""
    listing = scratch / "servers"
    listing.write_text(f"0 {free_address()}\n1 {free_address()}\n")
    shared = {name: secrets.token_hex(20) for name in ("SANDLOT_API_KEY", "SANDLOT_CLUSTER_SECRET")}
    flags = ("--cluster", str(listing), "--server-number")
    with (
        serving(scratch / "0", *flags, "0", **shared) as owner,
        serving(scratch / "1", *flags, "1", **shared) as other,
    ):
        path = owner.create() + "/run"

        def cell(server: Server) -> float:
            return milliseconds(
                lambda: require(path, server.call("POST", path, code="1+1", context="default")["value"], "2")
            )

        yield Row(
            work="Added by forwarding a cell",
            peer_name="",
            ours=lambda: cell(other) - cell(owner),
            peer=None,
            samples=500,
            target=1,
            is_absolute=True,
            pause_seconds=0.002,
        )


ROWS = {"forward": forwarding}
