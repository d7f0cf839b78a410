"""What is particular to Podman with gVisor's runsc. Other modules mark the tests that also run on it."""

import pytest

from support.program import output_of, unused_uid
from support.sandbox_client import Context

pytestmark = pytest.mark.backends("gvisor")
COUNT_SLEEPERS = "cat /proc/[0-9]*/comm | grep -c sleep"


def test_an_ordinary_user_gets_gvisors_kernel(open_sandlot):
    with open_sandlot(unused_uid()) as user:
        result = user.sh("id -u; cat /proc/mounts; echo kept >file", "--output", "out")
        assert output_of(result).startswith("1000\n") and " 9p " in result["stdout"]
        assert (user.home / "out/file").read_text() == "kept\n"


def test_a_timeout_kills_its_own_processes_and_no_others(box):
    box.run(command="sleep 60 &")
    result = box.run(command="(ulimit -m 1; setsid sleep 60 &); echo up; sleep 60", timeout=2)
    assert (result["outcome"], result["stdout"]) == ("timeout", "up\n")
    assert output_of(box.run(command=COUNT_SLEEPERS)) == "1\n"


def test_a_context_is_restored_and_errors_are_reported(box):
    cell = Context(box)
    cell.ok("x = 6")
    assert cell("import os; os._exit(3)")["state"] == "restored"
    assert cell.value("x * 7") == "42"
    assert box.run(code="1 / 0")["error"]["name"] == "ZeroDivisionError"


def test_a_breach_is_named_and_the_sandbox_survives_it(server):
    sandbox = server.create(memory_mb=64, disk_mb=4)
    server.sh(sandbox, "echo same >/dev/shm/life")
    flood = "import time\nheld = [b'x' * 2**20 for _ in range(200)]\ntime.sleep(30)"
    assert server.run(sandbox, code=flood)["outcome"] == "memory"
    fill = "for f in a b c d; do head -c 2M /dev/zero >$f; done; sleep 30"
    assert server.run(sandbox, command=fill, timeout=40)["limit"] == "disk"
    assert server.sh(sandbox, "cat /dev/shm/life") == "same\n"


def test_turning_core_dumps_off_succeeds(box):
    assert output_of(box.run(command="ulimit -c 0 && echo done")) == "done\n"


def test_doctor_says_which_limits_are_weaker(sandlot):
    report = sandlot.result("doctor")
    checks = {check["name"]: check["status"] for check in report["checks"]}
    assert report["ok"] and "gvisor" in checks and "landlock" not in checks
    assert (checks["memory"], checks["processes"]) == ("weak", "weak")
    assert "missing" not in checks.values()
