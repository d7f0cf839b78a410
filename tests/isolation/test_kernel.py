"""Corners of the kernel's interfaces, which an unusual host or an unusual program reaches."""

import contextlib
import json
import secrets
import signal
from pathlib import Path

import pytest

from support.program import output_of, unused_uid, wait_until

TRACE_ME = "import ctypes, os, signal\nassert ctypes.CDLL(None).ptrace(0, 0, 0, 0) == 0\n"


@pytest.mark.parametrize("times", ["noatime", "strictatime", "nodiratime"])
def test_the_hosts_proc_may_keep_access_times_in_any_way(any_user, times):
    remount = f'mount -o remount,bind,{times} /proc && exec "$@"'
    become = ["setpriv", "--reuid", any_user.uid, "--regid", any_user.uid, "--clear-groups"]
    command = [*become, any_user.program, "exec", "-c", "cat /proc/self/comm"]
    done = any_user.outside("unshare", "--mount", "sh", "-c", remount, "sh", *command, user=0, group=0)
    assert done.stdout == "cat\n", done.stderr


@pytest.mark.parametrize(
    "code",
    [
        "signal.signal(signal.SIGUSR1, lambda *_: print('on')); signal.raise_signal(signal.SIGUSR1)",
        "os.execlp('echo', 'echo', 'on')",
    ],
    ids=["signal", "exec"],
)
def test_a_program_that_asks_to_be_traced_runs_on(sandlot, code):
    assert output_of(sandlot.run(TRACE_ME + code)) == "on\n"


def test_a_program_that_asks_to_be_traced_dies_of_its_signal(sandlot):
    result = sandlot.run(TRACE_ME + "signal.raise_signal(signal.SIGTRAP)")
    assert result["signal"] == signal.SIGTRAP, result


def test_a_child_that_borrows_its_parents_memory_is_not_charged_for_it(any_user):
    """posix_spawn uses vfork, and this child stays in it until the FIFO is opened."""
    code = """if True:
        import os, subprocess
        os.mkfifo("gate")
        subprocess.Popen("sleep 1; : >gate", shell=True)
        held = b"1" * 80 * 2**20
        wait = [(os.POSIX_SPAWN_OPEN, 0, "gate", os.O_RDONLY, 0)]
        os.waitpid(os.posix_spawn("/bin/echo", ["echo", "spawned"], {}, file_actions=wait), 0)
    """
    assert output_of(any_user.run(code, "--memory", "128M")) == "spawned\n"


def test_memory_is_enforced_for_a_member_of_many_groups(open_sandlot):
    code = "import time; held = b'1' * 200 * 2**20; time.sleep(3)"
    with open_sandlot(unused_uid()) as sandlot:
        result = sandlot.run(code, "--memory", "64M", extra_groups=range(70000, 72000))
    assert result["outcome"] == "memory", result


HOLD_UNNAMED = """
import os, tempfile, time
held = [{} for _ in range(8)]
for file in held:
    file.write(bytes(4 * 2**20))
time.sleep(3)
"""


def test_deleted_files_in_shared_memory_are_not_charged_to_the_disk(any_user):
    code = HOLD_UNNAMED.format("tempfile.TemporaryFile(dir='/dev/shm')")
    assert any_user.run(code, "--disk", "16M")["outcome"] == "ok"


def test_a_memfd_is_charged_to_the_disk_only_without_cgroups(sandlot):
    code = HOLD_UNNAMED.format("open(os.memfd_create(''), 'wb')")
    assert sandlot.run(code, "--disk", "16M")["outcome"] == "ok"
    assert sandlot.run(code + "time.sleep(10)", "--disk", "16M", "--cgroups", "off")["limit"] == "disk"


@pytest.fixture
def without_oom_killer():
    """Runs a command in a cgroup beneath ours, with the OOM killer off. Cgroup v2 has no such switch."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((path for _, controllers, path in entries if controllers == "memory"), None)
    if own is None:
        yield []
        return
    group = Path(f"/sys/fs/cgroup/memory{own}/test-{secrets.token_hex(4)}")
    group.mkdir()
    (group / "memory.oom_control").write_text("1")
    yield ["sh", "-c", f'echo 0 >{group}/cgroup.procs && exec "$@"', "sh"]

    def remove():
        with contextlib.suppress(OSError):
            group.rmdir()
        return not group.exists()

    wait_until(remove, "the group is empty")


def test_memory_is_enforced_beneath_a_group_that_has_the_killer_off(sandlot, without_oom_killer):
    code = "import time; held = b'1' * 200 * 2**20; time.sleep(3)"
    flood = [sandlot.program, "run", "--json", "--memory", "64M", "--timeout", "10", "-c", code]
    result = json.loads(sandlot.outside(*without_oom_killer, *flood).stdout)
    assert result["outcome"] == "memory", result
