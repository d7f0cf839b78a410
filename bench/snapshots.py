"""The row for a new sandbox from a large snapshot, beside a plain copy of the same tree."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .measure import Row, milliseconds, output_of, require
from .server import serving

FILES = 20_000
FILE_BYTES = 50_000
FILL = f"""
import os
for i in range({FILES}):
    os.makedirs(f"d{{i // 100}}", exist_ok=True)
    with open(f"d{{i // 100}}/f{{i}}", "wb") as file:
        file.write(os.urandom({FILE_BYTES}))
"""


def check(folder: Path) -> None:
    sizes = [path.stat().st_size for path in folder.glob("workspace/d*/f*")]
    require("files copied", sizes, [FILE_BYTES] * FILES)


@contextmanager
def from_snapshot(scratch: Path) -> Iterator[Row]:
    state = scratch / "state"
    with serving(scratch, "--pool", "0") as server:

        def delete(sandbox: str) -> None:
            """Lets the disk finish one side's work before the other side is timed."""
            server.call("DELETE", sandbox)
            while any((state / "scratch").iterdir()):
                time.sleep(0.05)
            os.sync()

        source = server.create()
        require("filling", server.call("POST", source + "/run", code=FILL, timeout=0)["outcome"], "ok")
        snapshot = server.call("POST", source + "/snapshot")["id"]
        delete(source)

        def ours() -> float:
            made: dict[str, str] = {}
            taken = milliseconds(lambda: made.update(server.call("POST", "/v1/sandboxes", snapshot=snapshot)))
            check(state / "sandboxes" / made["id"])
            delete(f"/v1/sandboxes/{made['id']}")
            return taken

        def peer() -> float:
            tree, copy = state / "snapshots" / snapshot / "files", state / "copy"
            taken = milliseconds(lambda: output_of(["cp", "-a", "--reflink=auto", str(tree), str(copy)]))
            check(copy)
            shutil.rmtree(copy)
            os.sync()
            return taken

        yield Row("from a snapshot, 1 GB in 20,000 files", "cp -a", ours, peer, samples=5, target=1.1)


ROWS: dict[str, Callable[[Path], AbstractContextManager[Row]]] = {"snapshot": from_snapshot}
