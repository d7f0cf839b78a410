"""The row for a new sandbox on an OCI image."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .measure import Row, milliseconds, output_of, require, whole_process
from .podman import rootless_shell
from .programs import SANDLOT

ROOT = Path(__file__).resolve().parent.parent

# With one id, Podman has to be told to ignore the owners of the image's files.
SET_UP = """
podman="podman --runtime runc --cgroup-manager cgroupfs --events-backend none --root {folder}/store \\
    --storage-driver overlay --storage-opt overlay.ignore_chown_errors=true"
$podman import --quiet {folder}/debian.tar debian >/dev/null
"""
RUN = "$podman run --rm --network none --pids-limit 0 debian true 2>log; echo $?"


@contextmanager
def start_on_image(_scratch: Path) -> Iterator[Row]:
    archive = ROOT / "build/test-images/debian.tar"
    if not archive.exists():
        archive.parent.mkdir(exist_ok=True)
        as_root = ["sudo"] if os.getuid() else []
        subprocess.run([*as_root, str(ROOT / "scripts/test-image"), str(archive)], check=True)

    # Both stores are on the same disk, where Podman's user can reach its own.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        Path(folder).chmod(0o777)
        shutil.copy(archive, folder)
        state = ("--state-dir", f"{folder}/state")
        output_of([SANDLOT, "image", "import", *state, "--name", "debian", str(archive)])
        with rootless_shell(SET_UP.format(folder=folder)) as ask:
            yield Row(
                work="exec --image -- true, whole process",
                peer_name="podman run",
                ours=whole_process([SANDLOT, "exec", *state, "--image", "debian", "--", "true"], b""),
                peer=lambda: milliseconds(lambda: require("podman run", ask(RUN), "0\n")),
                samples=30,
                target=1 / 25,
            )
        output_of([SANDLOT, "image", "rm", *state, "debian"])


ROWS = {"image": start_on_image}
