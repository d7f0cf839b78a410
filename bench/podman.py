"""The row for a command in a container that is already running."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .measure import Row, milliseconds, require
from .server import serving

NOBODY = 65534

# Rootless Podman with its namespaces made in advance, which is its quickest, and with its records in memory.
SET_UP = """
set -e
mount -t tmpfs tmpfs /tmp; mount -t tmpfs tmpfs /dev/shm; cd /tmp
mkdir -p root/usr; for name in bin lib lib64; do ln -s usr/$name root/$name; done
export HOME=/tmp XDG_RUNTIME_DIR=/tmp _CONTAINERS_USERNS_CONFIGURED=done _CONTAINERS_ROOTLESS_UID=1000
podman="podman --runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none"
$podman run --detach --name live --network none --pids-limit 0 --volume /usr:/usr:ro \\
    --rootfs /tmp/root sleep infinity >/dev/null
"""


@contextmanager
def live_container() -> Iterator[Callable[[], str]]:
    """Gives a function that has `podman exec` run a command. The container ends with its shell."""
    command = ["unshare", "--map-root-user", "--mount-proc", "--pid", "--fork", "--kill-child", "sh"]
    if os.getuid() == 0:
        command[:0] = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    pipe, environment = subprocess.PIPE, {"PATH": os.environ["PATH"]}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment, cwd="/") as shell:
        script, output = shell.stdin, shell.stdout
        if not script or not output:
            raise SystemExit("bench: the shell has no pipes")
        script.write(SET_UP)

        def execute() -> str:
            print("$podman exec live bash -c 'echo 1' >said; cat said", file=script, flush=True)
            return output.readline()

        yield execute


@contextmanager
def command_in_container(scratch: Path) -> Iterator[Row]:
    flags = ("--backends", "podman", "--podman-runtime", "runc", "--pool", "0")
    with serving(scratch, *flags) as server, live_container() as execute:
        path = f"{server.create()}/run"

        def ours() -> None:
            result = server.call("POST", path, command="echo 1")
            require("a run", (result["backend"], result["stdout"]), ("podman", "1\n"))

        yield Row(
            work="A command in a live Podman sandbox",
            peer_name="podman exec",
            ours=lambda: milliseconds(ours),
            peer=lambda: milliseconds(lambda: require("podman exec", execute(), "1\n")),
            samples=40,
            target=1 / 30,
        )


ROWS = {"podman": command_in_container}
