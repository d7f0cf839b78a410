"""The row for `pip install` through the gateway."""

import contextlib
import functools
import http.server
import os
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path

from .measure import Row, whole_process
from .programs import PYTHON, SANDLOT

PROJECTS = 6
MODULES = 20


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def add_project(index: Path, number: int) -> None:
    """About the shape of Flask and what it needs: each project requires the one before."""
    name = f"part{number}"
    folder = index / name
    folder.mkdir(parents=True)
    wheel_name = f"{name}-1.0-py3-none-any.whl"
    requires = f"Requires-Dist: part{number - 1}\n" if number else ""
    with zipfile.ZipFile(folder / wheel_name, "w", zipfile.ZIP_DEFLATED) as wheel:
        for module in range(MODULES):
            source = "".join(
                f"def f{n}(x):\n    return [x + {n} for _ in range({module})]\n" for n in range(100)
            )
            wheel.writestr(f"{name}/m{module}.py", source)
        about = f"{name}-1.0.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{requires}")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")
    (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{wheel_name}">{wheel_name}</a>')


@contextlib.contextmanager
def pip(scratch: Path) -> Iterator[Row]:
    for number in range(PROJECTS):
        add_project(scratch / "index", number)
    handler = functools.partial(QuietHandler, directory=str(scratch / "index"))
    index = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=index.serve_forever, daemon=True).start()

    host = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={scratch}", f"PIP_CONFIG_FILE={os.devnull}"]
    host.append(f"PIP_INDEX_URL=http://127.0.0.1:{index.server_port}/")
    install = f"{PYTHON} -m pip install -q --user --break-system-packages --disable-pip-version-check"
    script = (
        f"{install} --root-user-action ignore part{PROJECTS - 1} && {PYTHON} -c 'import part0.m0; print(1)'"
    )
    yield Row(
        work=f"pip install, {PROJECTS} wheels from loopback",
        peer_name="no sandbox",
        ours=whole_process([*host, SANDLOT, "exec", "-c", script], b"1\n"),
        peer=whole_process([*host, "sh", "-c", f"HOME=$(mktemp -dp {scratch}); {script}"], b"1\n"),
        samples=7,
        target=1.2,
    )
    index.shutdown()


ROWS = {"pip": pip}
