"""However Sandlot ends, it leaves no process, mount, cgroup or file behind."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from support.host_processes import Sleeper, family_of, living, sandlot_cgroups_of, status_of
from support.program import json_lines, output_of, wait_until
from support.server import Server


def scratch_of(sandlot):
    return list(sandlot.state_dir.glob("scratch/*"))


class Running:
    """A sandbox caught in mid-run, and all that it holds on the host."""

    def __init__(self, sandlot, subcommand):
        self.sandlot = sandlot
        self.sleeper = Sleeper()
        text = f"echo x >file; setsid {self.sleeper.command} & {self.sleeper.command}"
        code = f"import os; os.system({text!r})"
        jobs = sandlot.file("jobs.jsonl", json_lines([{"code": "pass"}] * 3 + [{"code": code}]))
        self.child = sandlot.popen(*{"run": ["run", "-c", code], "batch": ["batch", jobs]}[subcommand])
        self.cgroups = sandlot_cgroups_of(self.sleeper.wait_started(count=2)[0])
        self.family = family_of(self.child.pid)
        assert scratch_of(sandlot)
        assert self.cgroups or sandlot.uid != 0

    def wait_processes_gone(self):
        self.sleeper.wait_gone()
        wait_until(lambda: not living(self.family), "every process is gone")
        assert str(self.sandlot.state_dir) not in Path("/proc/self/mountinfo").read_text()

    def wait_cleared(self):
        wait_until(lambda: not scratch_of(self.sandlot), "the files are gone")
        wait_until(lambda: not any(map(Path.exists, self.cgroups)), "the cgroups are gone")


@pytest.mark.parametrize("subcommand", ["run", "batch"])
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_killed_sandlot_leaves_nothing(any_user, subcommand, signal_number):
    running = Running(any_user, subcommand)
    running.child.send_signal(signal_number)
    assert running.child.wait(timeout=15) == -signal_number
    running.wait_processes_gone()
    running.wait_cleared()


@pytest.mark.parametrize("next_is_server", [False, True])
@pytest.mark.backends("default", "podman")
def test_next_start_clears_what_a_killed_launcher_left(any_user, next_is_server):
    running = Running(any_user, "run")
    # Stopped first, so that none of them sees another die and tidies up.
    for signal_number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in running.family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal_number)
    running.wait_processes_gone()
    assert scratch_of(any_user)
    if next_is_server:
        with contextlib.closing(Server(any_user, "--pool", "0")):
            running.wait_cleared()
    else:
        output_of(any_user.sh("true"))
        running.wait_cleared()


def test_next_start_leaves_a_living_sandbox_alone(any_user):
    gate = any_user.folder("gate")
    text = "echo kept >file; echo ready; until [ -e /gate/open ]; do sleep 0.05; done; cat file"
    child = any_user.popen("exec", "--timeout", "30", "--mount", f"{gate}:/gate", "-c", text)
    assert child.stdout.readline() == "ready\n"
    output_of(any_user.sh("sleep 0.2"))
    any_user.file("gate/open", "")
    assert child.communicate(timeout=30) == ("kept\n", "")


def test_a_start_in_another_pid_namespace_leaves_a_living_sandbox_its_cgroups(server, sandlot):
    sandbox, sleeper = server.create(), Sleeper()
    server.sh(sandbox, f"{sleeper.command} &")
    [pid] = sleeper.wait_started()
    cgroups = sandlot_cgroups_of(pid)
    # Only an empty group can be removed.
    os.kill(pid, signal.SIGKILL)
    sleeper.wait_gone()
    container = ("unshare", "--pid", "--fork", "--mount-proc")
    assert sandlot.outside(*container, sandlot.program, "exec", "-c", "sleep 0.2").returncode == 0
    assert cgroups and all(map(Path.exists, cgroups))
    assert server.sh(sandbox, "echo alive") == "alive\n"


def test_awkward_files_are_removed_and_links_are_not_followed(any_user):
    canary = any_user.file("secret/canary", "alive")
    code = f"""if True:
        import os
        os.symlink("{canary.parent}", "link")
        os.makedirs("shut/inner")
        os.chmod("shut", 0)
        for _ in range(400):  # past PATH_MAX, and three times what one pass of the removal descends
            os.mkdir("deep" * 5)
            os.chdir("deep" * 5)
        os.chmod("/home/user", 0)
    """
    output_of(any_user.run(code))
    wait_until(lambda: not scratch_of(any_user), "the files are gone")
    assert canary.read_text() == "alive"


def test_host_folders_outlive_the_sandbox(any_user):
    kept = [any_user.file("work/a", "a"), any_user.file("data/b", "b")]
    output_of(any_user.sh("true", "--workspace", "work", "--mount", "data:/home/user/data:rw"))
    wait_until(lambda: not scratch_of(any_user), "the files are gone")
    assert [path.read_text() for path in kept] == ["a", "b"]


def test_an_ignored_sigchld_is_not_inherited(sandlot):
    """With SIGCHLD ignored, the kernel would discard the status of every program that Sandlot waits for."""
    sleeper = Sleeper()
    child = sandlot.popen(
        "exec", "-c", sleeper.command, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    )
    sleeper.wait_started()
    assert not int(status_of(child.pid)["SigIgn"][0], 16) & 1 << (signal.SIGCHLD - 1)
