"""What the host can see of the processes that a test started."""

import contextlib
import secrets
from pathlib import Path

from support.program import wait_until


def _each_process(name):
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            yield int(path.name), (path / name).read_bytes()


class Sleeper:
    """A `sleep` command that its duration identifies, and that ends by itself if nothing kills it."""

    def __init__(self):
        self.seconds = f"45.{secrets.randbelow(10**12)}"
        self.command = f"sleep {self.seconds}"

    def pids(self):
        wanted = f"sleep\0{self.seconds}\0".encode()
        return [pid for pid, cmdline in _each_process("cmdline") if cmdline == wanted]

    def wait_started(self, count=1):
        wait_until(lambda: len(self.pids()) >= count, f"{self.command} starts")
        return self.pids()

    def wait_gone(self):
        wait_until(lambda: not self.pids(), f"{self.command} is gone")


def _living_parents():
    fields = {pid: stat.rpartition(b")")[2].split() for pid, stat in _each_process("stat") if stat}
    return {pid: int(parent) for pid, (state, parent, *_) in fields.items() if state != b"Z"}


def family_of(pid):
    """`pid` and all of its living descendants, parents first."""
    parents = _living_parents()
    family = [pid]
    for member in family:
        family.extend(child for child, parent in parents.items() if parent == member)
    return family


def living(pids):
    return _living_parents().keys() & set(pids)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def peak_resident_bytes(pid):
    return int(status_of(pid)["VmHWM"][0]) * 1024


def sandlot_cgroups_of(pid):
    """The folders of the cgroups that Sandlot made for `pid`."""
    entries = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    folders = (
        Path(f"/sys/fs/cgroup/{hierarchy}{path}")
        for _, controllers, path in entries
        if "/sandlot-" in path
        for hierarchy in (controllers, "unified")
    )
    return [folder for folder in folders if folder.is_dir()]
