"""Rows for `sandlot mcp`, driven a line at a time, so that no client library is timed."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .measure import Row, milliseconds, require, whole_process
from .programs import BUBBLEWRAP, PYTHON, SANDLOT


class Session:
    def __init__(self, state_dir: Path) -> None:
        command = [SANDLOT, "mcp", "--state-dir", str(state_dir)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        opened = self.ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
        require("initialize", opened["serverInfo"]["name"], "sandlot")

    def ask(self, method: str, params: dict[str, object]) -> Any:
        assert self.process.stdin and self.process.stdout
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())["result"]

    def close(self) -> None:
        self.process.communicate()


@contextmanager
def first_reply(scratch: Path) -> Iterator[Row]:
    def ours() -> float:
        sessions: list[Session] = []
        elapsed = milliseconds(lambda: sessions.append(Session(scratch)))
        sessions[0].close()
        return elapsed

    yield Row(
        work="mcp, from start to first reply",
        peer_name="",
        ours=ours,
        peer=None,
        samples=30,
        target=30,
        is_absolute=True,
    )


@contextmanager
def run_code(scratch: Path) -> Iterator[Row]:
    def call() -> None:
        result = session.ask("tools/call", {"name": "run_code", "arguments": {"code": "print(1)"}})
        require("run_code", result["content"][0]["text"].partition("Outcome")[0], "STDOUT:\n1\n")

    with closing(Session(scratch)) as session:
        yield Row(
            work="mcp, a warm run_code of print(1)",
            peer_name="bubblewrap",
            ours=lambda: milliseconds(call),
            peer=whole_process([*BUBBLEWRAP, PYTHON, "-c", "print(1)"], b"1\n"),
            samples=100,
            target=0.25,
        )


ROWS = {"mcp": first_reply, "mcp-run": run_code}
