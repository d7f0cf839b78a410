"""Turning the engine's jobs, which are written for a local sandbox, into processes on this machine."""

from __future__ import annotations

import errno
import fcntl
import os
import resource
import signal
import sys
import termios
from typing import NamedTuple, NoReturn

import frames
import installs
from session import Message

RUNTIME = "/run/sandlot"
CODE = "/run/code"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
SHELLS_OWN_VARIABLES = ("PWD", "OLDPWD", "SHLVL", "_")


def image_variables() -> dict[str, str]:
    """As the service gave them. To os.environ, Python may have added a locale."""
    with open("/proc/self/environ", "rb") as environ:
        given = (os.fsdecode(variable).partition("=") for variable in environ.read().split(b"\0"))
    return {name: value for name, _, value in given if name and name not in SHELLS_OWN_VARIABLES}


class Job(NamedTuple):
    cwd: str
    argv: list[str]
    env: dict[str, str]
    has_stdin: bool
    has_socket: bool
    on_terminal: bool


class Jobs:
    def __init__(self, settings: Message, runtime: str, proxy_port: int | None) -> None:
        self._settings = settings
        self._runtime = runtime
        self._their_proxy = f"http://127.0.0.1:{settings['proxy_port']}"
        self._our_proxy = proxy_port and f"http://127.0.0.1:{proxy_port}"
        self._defaults = self._default_environment()

    def unpack(self, data: bytes) -> Job:
        """Also saves the job's script."""
        header = frames.JOB_HEADER.unpack(data)
        tag, argument_count = header["tag"], header["argument_count"]
        string_count = 2 + argument_count + header["variable_count"]
        *strings, script = data[frames.JOB_HEADER.size :].split(b"\0", string_count)
        cwd, script_name, *words = map(os.fsdecode, strings)
        if not os.path.isdir(cwd):
            number = errno.ENOTDIR if os.path.exists(cwd) else errno.ENOENT
            raise OSError(number, f"cwd {cwd}: {os.strerror(number)}")
        os.makedirs(f"{CODE}/{tag}", exist_ok=True)
        if script_name:
            with open(f"{CODE}/{tag}/{script_name}", "wb") as saved:
                saved.write(script)
        env = dict(variable.split("=", 1) for variable in words[argument_count:])
        flags = header["has_stdin"], header["has_driver_socket"], header["on_terminal"]
        return Job(cwd, self._adapt_command(words[:argument_count]), self._adapt_environment(env), *flags)

    def _adapt_command(self, argv: list[str]) -> list[str]:
        """The engine names the drivers and Python by the paths that they have in a local sandbox."""
        if argv[:2] == ["bash", "-c"] and argv[4:5] == [self._settings["python"]]:  # a script with no driver
            return [*argv[:4], sys.executable, *argv[5:]]
        at = next((at for at, word in enumerate(argv) if at and not word.startswith("-")), 0)
        driver = self._runtime + argv[at].removeprefix(RUNTIME)
        if not argv[at].startswith(RUNTIME + "/") or not os.path.isfile(driver):
            return argv
        program = sys.executable if argv[0] == self._settings["python"] else argv[0]
        return [program, *argv[1:at], driver, *argv[at + 1 :]] if at else [driver, *argv[1:]]

    def _default_environment(self) -> dict[str, str]:
        """The image's variables, and others in place of what a local sandbox has in /etc."""
        env = {
            "PIP_BREAK_SYSTEM_PACKAGES": "1",
            "GIT_CONFIG_SYSTEM": f"{self._runtime}/gitconfig",
            **image_variables(),
        }
        if not self._our_proxy:
            return env
        # The gateway's links name its own port, which may not be ours.
        return env | {
            "PIP_INDEX_URL": f"{self._their_proxy}/_pip/",
            "PIP_PROXY": self._our_proxy,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "NPM_CONFIG_REGISTRY": f"{self._our_proxy}/",
            "NPM_CONFIG_REPLACE_REGISTRY_HOST": "npmjs" if self._our_proxy == self._their_proxy else "always",
            "NPM_CONFIG_AUDIT": "false",
            "NPM_CONFIG_OMIT_LOCKFILE_REGISTRY_RESOLVED": "true",
        }

    def _adapt_environment(self, env: dict[str, str]) -> dict[str, str]:
        # The image's own folders come after the home directory's, and `python` is the one that runs cells.
        first, _, rest = env.get("PATH", "").partition(":")
        if rest.endswith(f":{RUNTIME}/bin"):
            env["PATH"] = ":".join(
                [first, f"{self._runtime}/bin", os.environ["PATH"], rest.rpartition(":")[0]]
            )
        if env.get("NODE_PATH") == f"{installs.PREFIX}/lib/node_modules" and "NODE_PATH" in self._defaults:
            env["NODE_PATH"] += ":" + self._defaults["NODE_PATH"]
        if env.get("BASH_ENV") == f"{RUNTIME}/pipeline.sh":
            env["BASH_ENV"] = f"{self._runtime}/pipeline.sh"
            env["SANDLOT_BASH_ENV"] = env.get("SANDLOT_BASH_ENV") or self._defaults.get("BASH_ENV", "")
        for name in PROXY_VARIABLES:
            if env.get(name) == self._their_proxy:
                del env[name]
                env.update({name: self._our_proxy} if self._our_proxy else {})
        return self._defaults | env

    def exec_job(self, job: Job, fds: list[int], gate_fd: int) -> NoReturn:
        """In a new child: takes `fds` as 0, 1, 2 and so on, and runs the job once the gate opens."""
        status = 126
        try:
            os.setsid()
            for target, fd in enumerate([fcntl.fcntl(fd, fcntl.F_DUPFD, 8) for fd in (*fds, gate_fd)]):
                os.dup2(fd, target)
            os.closerange(len(fds) + 1, os.sysconf("SC_OPEN_MAX"))
            if os.read(len(fds), 1):
                os.close(len(fds))
                self._confine(job)
                os.execvpe(job.argv[0], job.argv, job.env)
        except OSError as error:
            status = 127 if error.errno == errno.ENOENT else 126
            cause = "command not found" if status == 127 else error.strerror
            os.write(2, os.fsencode(f"{job.argv[0]}: {cause}\n"))
        finally:
            os._exit(status)

    def _confine(self, job: Job) -> None:
        os.chdir(job.cwd)
        if job.on_terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for limit, name in ((resource.RLIMIT_DATA, "memory_bytes"), (resource.RLIMIT_FSIZE, "disk_bytes")):
            most = min({self._settings[name], resource.getrlimit(limit)[1]} - {resource.RLIM_INFINITY})
            resource.setrlimit(limit, (most, most))
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
