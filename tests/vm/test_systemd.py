"""Tests that need systemd and cgroup v2, and so run only in `make test-vm`."""

import subprocess
from pathlib import Path

from support.program import wait_until


def systemctl(*args):
    return subprocess.run(["systemctl", *args], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def test_the_kernel_enforces_the_limits_for_root_and_for_an_ordinary_user(any_user):
    checks = {check["name"]: check for check in any_user.result("doctor")["checks"]}
    for limit in ("memory", "processes", "cpu"):
        assert (checks[limit]["status"], "cgroup v2" in checks[limit]["detail"]) == ("ok", True), checks[
            limit
        ]
    assert checks["landlock"]["status"] == "ok"


def test_the_service_confines_sandboxes_and_outlives_their_memory_kills(sandlot):
    def start(how):
        systemctl(how, "sandlot")
        wait_until(lambda: sandlot.cli("ls").returncode == 0, "the service answers", 60)

    def in_box(code):
        return sandlot.result("run", "--sandbox", "box", "-c", code)

    sandlot.env["SANDLOT_STATE_DIR"] = "/var/lib/sandlot"
    start("start")
    pid = systemctl("show", "--value", "--property=MainPID", "sandlot")
    assert Path("/var/lib/sandlot/api-key").owner() == "sandlot"
    assert sandlot.cli("create", "--name", "box", "--memory", "64M").returncode == 0
    group = Path("/sys/fs/cgroup/system.slice/sandlot.service")
    assert f"{64 << 20}\n" in [limit.read_text() for limit in group.rglob("memory.max")]

    flood = "open('note', 'w').write('kept'); held = [b'1' * 2**20 for _ in range(300)]"
    assert in_box(flood)["outcome"] == "memory"
    assert systemctl("show", "--value", "--property=MainPID", "sandlot") == pid

    start("restart")
    assert in_box("print(open('note').read())")["stdout"] == "kept\n"
    systemctl("stop", "sandlot")
    assert systemctl("show", "--value", "--property=Result", "sandlot") == "success" and not group.exists()
