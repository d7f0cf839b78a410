"""Rows for a new sandbox beside a new container of runc, gVisor or Podman, rootless on the host's /usr."""

import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from .latency import PLAIN, one_run
from .measure import Command, Row, Sample, milliseconds, require, whole_process
from .podman import ROOT_ON_USR, rootless_shell
from .programs import PYTHON, SANDLOT
from .server import serving

# Shell text that runs the bundle in the working directory, or else the words in "$@".
RUNTIMES = {
    "runc": "runc --root /tmp/runc --rootless true run box",
    "gVisor": "runsc --root /tmp/runsc --rootless --ignore-cgroups --network none run box",
    "Podman": '$podman run --rm $on_usr "$@" 2>log',
}


def bundle_config(command: Command) -> str:
    return json.dumps(
        {
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": True},
            "process": {"args": command, "cwd": "/", "env": ["PATH=/usr/bin"], "user": {"uid": 0, "gid": 0}},
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]},
            ],
            "linux": {"namespaces": [{"type": name} for name in ("pid", "mount", "network", "ipc", "uts")]},
        }
    )


@contextmanager
def new_container(runtime: str, command: Command, output: str) -> Iterator[Sample]:
    bundle = f"echo {shlex.quote(bundle_config(command))} >config.json; set -- {shlex.join(command)}\n"
    line = f'said=$({RUNTIMES[runtime]} </dev/null); echo "$? $said"'
    with rootless_shell(ROOT_ON_USR + bundle) as ask:
        yield lambda: milliseconds(lambda: require(runtime, ask(line), f"0 {output}\n"))


@contextmanager
def start(runtime: str, _scratch: Path) -> Iterator[Row]:
    with new_container(runtime, ["true"], "") as peer:
        ours = whole_process([SANDLOT, "exec", "--", "true"], b"")
        yield Row("exec -- true, whole process", runtime, ours, peer, samples=30, target=None)


@contextmanager
def run(runtime: str, scratch: Path) -> Iterator[Row]:
    with serving(scratch) as server, new_container(runtime, [PYTHON, "-c", PLAIN], "1") as peer:
        ours = one_run(server, PLAIN)
        yield Row("POST /v1/run, print(1), pool ready", runtime, ours, peer, samples=30, target=None)


ROWS: dict[str, Callable[[Path], AbstractContextManager[Row]]] = {
    f"{row.__name__}-{runtime.lower()}": partial(row, runtime) for row in (start, run) for runtime in RUNTIMES
}
