"""Packages that were installed, as lines such as "pip six==1.16.0"; as a program, installs them again.

They are found on disk, so it does not matter how they came. The program prints those that failed.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator

PREFIX = "/home/user/.local"

# A record comes from a sandbox: nothing in it may pass for an option, a path or a URL.
PLAIN = r"pip \w[\w.-]*==\w[\w.+!-]*|npm (@\w[\w.-]*/)?\w[\w.-]*@\w[\w.+-]*"
INSTALLERS = {
    "pip": [sys.executable, "-m", "pip", "install", "--quiet"],
    "npm": ["npm", "install", "--global", "--silent"],
}


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def distributions(folders: Iterable[str]) -> set[str]:
    """The paths of what pip keeps about each package in these folders."""
    return {
        f"{folder}/{name}" for folder in folders for name in _names_in(folder) if name.endswith(".dist-info")
    }


def _node_packages(folder: str) -> Iterator[str]:
    for entry in _names_in(folder):
        if entry.startswith("@"):
            yield from _node_packages(f"{folder}/{entry}")
        with (
            contextlib.suppress(OSError, ValueError, KeyError, TypeError),
            open(f"{folder}/{entry}/package.json") as text,
        ):
            yield "npm {name}@{version}".format_map(json.load(text))


def find(other_distributions: Iterable[str] = ()) -> set[str]:
    """Those in the home directory, and these others. What came only as a dependency is left out."""
    own = distributions(f"{PREFIX}/lib/{name}/site-packages" for name in _names_in(f"{PREFIX}/lib"))
    found = set(_node_packages(f"{PREFIX}/lib/node_modules"))
    for path in own.union(other_distributions):
        if os.path.exists(f"{path}/REQUESTED"):
            name, _, version = os.path.basename(path).removesuffix(".dist-info").rpartition("-")
            found.add(f"pip {name}=={version}")
    return found


def _install(tool: str, packages: list[str]) -> bool:
    import subprocess

    try:
        return subprocess.call(INSTALLERS[tool] + packages, stdout=sys.stderr) == 0
    except OSError:
        return False


def main() -> None:
    wanted = [line.split() for line in sys.argv[1:] if re.fullmatch(PLAIN, line, re.ASCII)]
    for tool in INSTALLERS:
        packages = [package for its_tool, package in wanted if its_tool == tool]
        # One that cannot be had must not keep the others out.
        if packages and not _install(tool, packages):
            for package in packages:
                if len(packages) == 1 or not _install(tool, [package]):
                    print(package)


if __name__ == "__main__":
    main()
