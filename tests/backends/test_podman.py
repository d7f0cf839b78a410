"""What is particular to the Podman back end. Other modules mark the tests that also run on it."""

import json
import os
from pathlib import Path

import pytest

from support.host_processes import Sleeper, family_of, living, status_of
from support.program import output_of, unused_uid, wait_until

pytestmark = pytest.mark.backends("podman")


def names_in(family):
    return [status_of(pid)["Name"][0] for pid in family]


def test_the_guest_is_first_in_a_container_and_nothing_is_the_hosts_root(any_user):
    sleeper = Sleeper()
    child = any_user.popen("exec", "-c", f"test -e /run/.containerenv && {sleeper.command}; true")
    sleeper.wait_started()
    family = family_of(child.pid)[1:]
    assert names_in(family) == ["sandlot-launch", "sandlot-keeper", "conmon", "guest", "bash", "sleep"]
    assert status_of(family[3])["NSpid"][-1] == "1"
    assert [pid for pid in family if "0" in status_of(pid)["Uid"] + status_of(pid)["Gid"]] == []
    child.kill()
    wait_until(lambda: not living(family), "the container is gone")
    assert os.listdir(any_user.home) == []


def test_doctor_finds_every_wall_and_limit_in_force_without_cgroups(sandlot):
    report = sandlot.result("doctor", "--cgroups", "off")
    checks = {check["name"]: check["status"] for check in report["checks"]}
    assert report["ok"] and checks["podman"] == "ok"
    assert [name for name, status in checks.items() if status == "missing"] == []
    assert checks["memory"] == "weak"


def test_the_pool_holds_containers_ready(server):
    def takes_a_container_that_was_there():
        # A container's guest exists a little before the pool offers it, so one try may miss.
        before = family_of(server.process.pid)
        sandbox = server.create()
        guest = server.guest_of(sandbox)
        server.call("DELETE", f"/v1/sandboxes/{sandbox}")
        return guest in before

    wait_until(takes_a_container_that_was_there, "a sandbox comes from the pool", seconds=60)


def test_a_pooled_container_has_python_started(server):
    def run():
        result = server.run(code="print(open('/run/.containerenv').read() or 42)")
        assert output_of(result) == "42\n"
        return result["attempts"][-1]["method"] == "warm"

    wait_until(run, "a run is warm", seconds=60)


def test_a_sandbox_moves_between_back_ends_with_its_files(start_server):
    server = start_server("--pool", "0")
    sandbox = server.create()
    assert server.run(sandbox, command="echo a >f; echo b >~/f")["backend"] == "podman"
    server.env["SANDLOT_BACKENDS"] = "native"
    server.restart()
    result = server.run(sandbox, command="cat f ~/f")
    assert (output_of(result), result["backend"]) == ("a\nb\n", "native")


@pytest.mark.parametrize(
    "settings",
    [
        '[containers]\nvolumes = ["/etc/containers/canary:/workspace/canary"]',
        '[containers]\ndefault_ulimits = ["nofile=200:200"]\numask = "0777"\ntz = "Asia/Tokyo"',
        '[containers]\ndevices = ["/dev/absent"]\ninit = true',
        '[containers]\nuserns = "auto"\npidns = "host"\nutsns = "host"',
        "[engine]\nremote = true",
    ],
    ids=["volumes", "process", "init", "namespaces", "remote"],
)
def test_the_hosts_defaults_for_containers_stay_out(sandlot, settings):
    sandlot.file("etc/canary/secret", "")
    folder = sandlot.file("etc/containers.conf", settings).parent
    look = "exec", "-c", "ls -A; ulimit -n; umask; date +%Z; hostname; echo $PPID"
    use = 'mount --bind "$0" /etc/containers && exec "$@"'
    done = sandlot.outside("unshare", "--mount", "sh", "-c", use, folder, sandlot.program, *look)
    assert (done.returncode, done.stdout) == (0, sandlot.cli(*look).stdout), done.stderr


def test_a_container_takes_none_of_its_users_keys_and_sees_none(open_sandlot):
    uid = unused_uid()

    def keys_held():
        rows = [line.split() for line in Path("/proc/key-users").read_text().splitlines()]
        return sum(int(row[3].partition("/")[0]) for row in rows if row[0] == f"{uid}:")

    with open_sandlot(uid) as user:
        sleeper = Sleeper()
        user.popen("exec", "-c", sleeper.command)
        sleeper.wait_started()
        # The kernel frees the keys of ended processes a little later.
        wait_until(lambda: keys_held() == 0, "the user holds no key")
        assert user.sh("cat /proc/keys")["stdout"] == ""


def test_a_runtime_that_is_missing_runs_no_code(sandlot):
    done = sandlot.cli("exec", "--podman-runtime", "nonesuch", "-c", "echo ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert 'runtime "nonesuch" not found' in done.stderr


def test_without_podman_the_package_is_named_or_the_next_back_end_serves(sandlot):
    done = sandlot.cli_without("podman", "doctor", "--json")
    assert done.returncode == 1
    assert "apt install podman" in json.loads(done.stdout)["checks"][0]["remedy"]
    done = sandlot.cli_without("podman", "exec", "--backends", "podman,native", "--json", "-c", "true")
    assert json.loads(done.stdout)["backend"] == "native"
