"""Drives the real `sandlot` program, as a chosen user, with a home and a state directory of its own."""

import itertools
import json
import os
import pwd
import shutil
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SANDLOT_TEST_BUILD", ROOT / "build"))
PYTHON = os.environ.get("SANDLOT_TEST_PYTHON", "/usr/bin/python3")
TIMEOUT_SECONDS = 60
SANITIZER_VARIABLES = ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "G_SLICE")

# The settings that put sandboxes on each local back end. SANDLOT_TEST_BACKEND names the one for all tests.
BACKENDS = {
    "native": {},
    "podman": {"SANDLOT_BACKENDS": "podman", "SANDLOT_PODMAN_RUNTIME": "runc"},
    "gvisor": {"SANDLOT_BACKENDS": "podman", "SANDLOT_PODMAN_RUNTIME": "runsc"},
}


def unused_uid():
    """A uid with no account, and so no subuid range.

    Each test process gets its own, because the kernel counts processes and keys by uid.
    """
    # Where systemd runs, a user with a manager of their own can get a cgroup.
    if given := os.environ.get("SANDLOT_TEST_UID"):
        return int(given)
    taken = {account.pw_uid for account in pwd.getpwall()}
    return next(uid for uid in itertools.count(50000 + os.getpid() % 10000) if uid not in taken)


def wait_until(condition, what, seconds=15):
    """Returns the first true value of `condition()`, or fails the test naming `what` never happened."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return value


def json_lines(requests):
    return "".join(json.dumps(request) + "\n" for request in requests)


def parse_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


class Sandlot:
    """One user's view of the program. Commands start in `home`, with a clean environment and no input."""

    def __init__(self, program, folder, uid=None, backend=None):
        self.program = program
        self.uid = os.getuid() if uid is None else uid
        self._identity = {} if uid is None else {"user": uid, "group": uid, "extra_groups": []}
        self._children = []
        self.home = self._own(folder / "home", Path.mkdir)
        self.state_dir = self._own(folder / "state", Path.mkdir)
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/usr/sbin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "SANDLOT_STATE_DIR": str(self.state_dir),
            **BACKENDS[backend or os.environ.get("SANDLOT_TEST_BACKEND", "native")],
        }
        self.env |= {name: value for name, value in os.environ.items() if name in SANITIZER_VARIABLES}
        if "SANDLOT_TEST_PYTHON" in os.environ:
            self.env["SANDLOT_PYTHON"] = PYTHON
        if str(uid) == os.environ.get("SANDLOT_TEST_UID"):
            self.env["XDG_RUNTIME_DIR"] = f"/run/user/{uid}"

    def _own(self, path, create):
        create(path)
        if self._identity:
            os.chown(path, self.uid, self.uid)
        return path

    def folder(self, name):
        """Makes a folder of this user's beneath `home`."""
        path = self.home / name
        if not path.exists():
            self.folder(path.parent)
            self._own(path, Path.mkdir)
        return path

    def file(self, name, content):
        """Makes a file of this user's beneath `home`, from text or bytes."""
        path = self.home / name
        self.folder(path.parent)
        data = content.encode() if isinstance(content, str) else content
        return self._own(path, lambda new: new.write_bytes(data))

    def _options(self, env=None, text=True, **overrides):
        return {
            "cwd": self.home,
            "env": self.env | (env or {}),
            "encoding": "utf-8" if text else None,
            "stdin": subprocess.DEVNULL if overrides.get("input") is None else None,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **self._identity,
            **overrides,
        }

    def outside(self, *command, timeout=TIMEOUT_SECONDS, **options):
        """Runs any program on the host as this user. `env` adds variables; `text=False` gives bytes."""
        return subprocess.run(list(map(str, command)), timeout=timeout, **self._options(**options))

    def popen_outside(self, *command, **options):
        """Starts any program on the host as this user. It is killed when the test ends."""
        child = subprocess.Popen(list(map(str, command)), **self._options(**options))
        self._children.append(child)
        return child

    def cli(self, *args, **options):
        """Runs `sandlot ARGS` and returns the CompletedProcess."""
        return self.outside(self.program, *args, **options)

    def popen(self, *args, **options):
        """Starts `sandlot ARGS` and returns the Popen."""
        return self.popen_outside(self.program, *args, **options)

    def result(self, subcommand, *args, **options):
        """Runs `sandlot SUBCOMMAND --json ARGS` and returns what it printed, parsed."""
        done = self.cli(subcommand, "--json", *args, **options)
        assert done.stdout, f"no result; status {done.returncode}: {done.stderr}"
        return json.loads(done.stdout)

    def run(self, code, *flags, language="python", **options):
        """The result of running `code`."""
        return self.result("run", "--language", language, "-c", code, *flags, **options)

    def sh(self, text, *flags, **options):
        """The result of running shell text."""
        return self.result("exec", "-c", text, *flags, **options)

    def batch(self, requests, *flags, **options):
        """The results of `requests`, which must all be valid."""
        done = self.cli("batch", "-", *flags, input=json_lines(requests), **options)
        assert done.returncode == 0, done.stderr + done.stdout[:2000]
        return parse_lines(done.stdout)

    def cli_without(self, tool, *args):
        """Runs `sandlot ARGS` in a private mount namespace where `tool` cannot be executed."""
        path = shutil.which(tool, path=self.env["PATH"])
        hide = 'mount --bind /dev/null "$0" && exec "$@"'
        return self.outside("unshare", "--mount", "sh", "-c", hide, path, self.program, *args)

    def close(self):
        for child in self._children:
            with child:
                child.kill()


def output_of(result):
    """The stdout of a run that has to have succeeded."""
    assert result["outcome"] == "ok", result
    return result["stdout"]
