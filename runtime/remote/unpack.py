"""The file that is uploaded to a new remote sandbox, followed by a call of main() with the drivers' text."""

from __future__ import annotations

import os
import sys
from typing import Any

FOLDERS = ("/workspace", "/home/user", "/run/code")
RUNTIME = "/run/code/.sandlot"


def make_folders() -> None:
    """Gives the service's image the paths that a local sandbox has."""
    for folder in FOLDERS:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError:
            os.spawnlp(os.P_WAIT, "sudo", "sudo", "-n", "install", "-d", "-o", str(os.getuid()), folder)
        if not os.access(folder, os.W_OK):
            sys.exit(f"its image needs {folder} to be writable, or sudo without a password")


def main(files: dict[str, str], settings: dict[str, Any]) -> None:
    os.unlink(sys.argv[0])
    make_folders()
    files["bin/python"] = files["bin/python3"] = f'#!/bin/bash\nexec "{sys.executable}" "$@"\n'
    files["bin/pip"] = f'#!/bin/bash\nexec "{sys.executable}" -m pip "$@"\n'
    # Later lines win, so the image's own settings do.
    files["gitconfig"] = settings["gitconfig"] + "[include]\npath = /etc/gitconfig\n"
    for name, text in files.items():
        path = f"{RUNTIME}/{name}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755), "w", encoding="utf-8") as file:
            file.write(text)

    sys.path.insert(0, f"{RUNTIME}/remote")
    import far

    far.main(settings, RUNTIME)
