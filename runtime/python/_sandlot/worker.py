"""Turns a fork of the warm parent into the interpreter that a cold start would have been, if it can."""

import os
import site
import sys

from _sandlot.script import import_folder
from _sandlot.streams import Streams

# Prefixes of the variables that are read before a script's first line, or by a preloaded module's import.
BARE_VARIABLES = (b"PYTHON", b"LD_", b"LANG=", b"LC_", b"TZ", b"HOME=", b"GLIBC_", b"MALLOC_")
DATA_VARIABLES = (
    *BARE_VARIABLES,
    *(b"OMP_", b"OPENBLAS_", b"MKL_", b"NPY_", b"NUMPY_", b"PANDAS_", b"MPL", b"MATPLOTLIB", b"XDG_"),
)
MODULE_ENDINGS = ("py", "pyc", "so")


class Worker:
    """Made in the parent, and used once in each fork."""

    def __init__(self, kind: str, modules: frozenset[str]) -> None:
        self.variables = DATA_VARIABLES if kind == "data" else BARE_VARIABLES
        self.environment = b"".join(b"%s=%s\0" % pair for pair in os.environb.items())
        self.encoding = sys.getfilesystemencoding()
        self.modules = modules
        self.user_site = site.getusersitepackages() if site.ENABLE_USER_SITE else None
        self.numpy_random = sys.modules.get("numpy.random")
        self.settings = _matplotlib_settings() if "matplotlib" in sys.modules else ()
        self.streams = Streams()

    def reseed(self) -> None:
        """The random module does this for itself, in a fork handler."""
        if self.numpy_random:
            self.numpy_random.seed()

    def adopt(self, request: bytes) -> bool:
        """Takes on the run that sandlot_warm_receive described. Returns False if it must start cold."""
        count, _, strings = request.partition(b"\0")
        environment = strings.split(b"\0", int(count))[-1]
        command = strings[: len(strings) - len(environment)]
        sys.argv = argv = command.decode(self.encoding, "surrogateescape").split("\0")[1:-1]
        try:
            self.streams.adopt()
            return (
                self._adopt_environment(environment)
                and not self._shadows(import_folder(argv[3]) if argv[1] == "script" else ".")
                and not (self.settings and any(map(os.path.exists, self.settings)))
                and self._adopt_user_site()
            )
        except OSError:
            return False

    def _adopt_environment(self, environment: bytes) -> bool:
        if environment == self.environment:
            return True
        entries = environment.split(b"\0")[:-1]
        changed = set(entries).symmetric_difference(self.environment.split(b"\0"))
        if any(entry.startswith(self.variables) for entry in changed):
            return False
        # The C environment is already the run's, so only os.environ's own dict is changed.
        variables = vars(os.environb)["_data"]
        variables.clear()
        variables.update(entry.split(b"=", 1) for entry in entries)
        return True

    def _shadows(self, folder: str) -> bool:
        for entry in os.listdir(folder):
            name, dot, ending = entry.partition(".")
            if name in self.modules and (not dot or ending.rpartition(".")[2] in MODULE_ENDINGS):
                return True
        return False

    def _adopt_user_site(self) -> bool:
        folder = self.user_site
        if folder is None or not os.access(folder, os.F_OK):
            return True
        runs_at_start = any(entry.endswith(".pth") for entry in os.listdir(folder))
        if runs_at_start or self._shadows(folder):
            return False
        if folder not in sys.path:
            system = [sys.path.index(path) for path in site.getsitepackages() if path in sys.path]
            sys.path.insert(min(system, default=len(sys.path)), folder)
        return True


def _matplotlib_settings() -> tuple[str, ...]:
    folder = sys.modules["matplotlib"].get_configdir()
    return "matplotlibrc", f"{folder}/matplotlibrc", f"{folder}/stylelib"
