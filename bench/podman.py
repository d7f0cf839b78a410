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
ROOTLESS = """
set -e
mount -t tmpfs tmpfs /tmp; mount -t tmpfs tmpfs /dev/shm; cd /tmp
export HOME=/tmp XDG_RUNTIME_DIR=/tmp _CONTAINERS_USERNS_CONFIGURED=done _CONTAINERS_ROOTLESS_UID=1000
"""
ROOT_ON_USR = """
mkdir -p root/usr; for name in bin lib lib64; do ln -s usr/$name root/$name; done
podman="podman --runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none"
on_usr="--network none --pids-limit 0 --volume /usr:/usr:ro --rootfs /tmp/root"
"""
SET_UP = ROOT_ON_USR + "$podman run --detach --name live $on_usr sleep infinity >/dev/null\n"
EXEC = "$podman exec live bash -c 'echo 1' >said; cat said"


@contextmanager
def rootless_shell(set_up: str) -> Iterator[Callable[[str], str]]:
    """Gives a function that runs shell text and returns its line of output. Containers end with the shell."""
    command = ["unshare", "--map-root-user", "--mount-proc", "--pid", "--fork", "--kill-child", "sh"]
    if os.getuid() == 0:
        command[:0] = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    pipe, environment = subprocess.PIPE, {"PATH": os.environ["PATH"]}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment, cwd="/") as shell:
        script, output = shell.stdin, shell.stdout
        if not script or not output:
            raise SystemExit("bench: the shell has no pipes")
        script.write(ROOTLESS + set_up)

        def execute(text: str) -> str:
            print(text, file=script, flush=True)
            return output.readline()

        yield execute


@contextmanager
def command_in_container(scratch: Path) -> Iterator[Row]:
    flags = ("--backends", "podman", "--podman-runtime", "runc", "--pool", "0")
    with serving(scratch, *flags) as server, rootless_shell(SET_UP) as execute:
        path = f"{server.create()}/run"

        def ours() -> None:
            result = server.call("POST", path, command="echo 1")
            require("a run", (result["backend"], result["stdout"]), ("podman", "1\n"))

        yield Row(
            work="A command in a live Podman sandbox",
            peer_name="podman exec",
            ours=lambda: milliseconds(ours),
            peer=lambda: milliseconds(lambda: require("podman exec", execute(EXEC), "1\n")),
            samples=40,
            target=1 / 30,
        )


ROWS = {"podman": command_in_container}
