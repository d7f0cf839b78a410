"""The Podman back end: what is particular to it, and a selection of the behavioural tests run again there."""

# ruff: noqa: F401, F811
import json
import os
from pathlib import Path

import pytest

from cli.test_terminal import test_ctrl_c_in_a_shell_stops_only_the_job
from doors.test_mcp_stdio import test_a_dead_sandbox_is_rebuilt_and_the_next_call_says_so
from isolation.test_cleanup import test_next_start_clears_what_a_killed_launcher_left
from isolation.test_isolation import (
    test_dangerous_system_calls_are_filtered,
    test_the_core_limit_stays_at_one_byte,
)
from isolation.test_limits import (
    test_fork_bomb_is_contained,
    test_timeout_counts_the_processor_time_of_every_process,
)
from network.test_network import (
    new_origin,
    origin,
    test_an_allowed_host_takes_any_request,
)
from network.test_network_open import island, make_island, test_a_live_sandbox_is_opened_and_closed
from run.test_files import test_mounts, test_workspace_changes_reach_the_host_and_the_result
from run.test_results import test_uncaught_exception
from sandbox.test_contexts import (
    cell,
    test_memory_limit_is_named_and_survived,
    test_standby_outlives_timeouts_and_names_its_cell,
    test_timeout_kills_only_that_cells_processes,
)
from sandbox.test_file_api import test_links_resolve_inside_the_sandbox
from sandbox.test_file_search import files, test_a_watch_reports_each_kind_of_change
from sandbox.test_images import (
    archive,
    probe,
    roots_server,
    test_a_batch_mixes_images_with_the_hosts_system,
    test_limits_hold_whoever_root_becomes,
)
from sandbox.test_processes import test_a_terminal_has_a_size_and_takes_keys
from sandbox.test_sandboxes import test_stopping_ends_processes_and_keeps_files
from sandbox.test_services import (
    base,
    host,
    test_every_kind_of_binding_is_reached_and_one_slot_serves_them_all,
)
from sandbox.test_shells import sh, test_state_persists
from sandbox.test_snapshots import test_a_rollback_restores_files_and_ends_processes
from support.container_backend import open_sandlot, shared_server
from support.host_processes import Sleeper, family_of, living, status_of
from support.program import output_of, unused_uid, wait_until

BACKEND = "podman"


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
    def guests():
        return [
            pid for pid in family_of(server.process.pid) if Path(f"/proc/{pid}/comm").read_text() == "guest\n"
        ]

    ready = wait_until(guests, "the pool has a container")
    assert server.guest_of(server.create()) in ready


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
