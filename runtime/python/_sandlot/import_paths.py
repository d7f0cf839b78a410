"""Lets a long-lived interpreter import what was written or installed after it started."""

from __future__ import annotations

import contextlib
import importlib
import os
import site
import sys
from importlib import machinery

_seen_path_files: set[str] = set()


def prepare() -> None:
    sys.path[0] = ""
    folder = site.getusersitepackages()
    if not site.ENABLE_USER_SITE or folder in sys.path:
        _seen_path_files.update(_path_files())
        return
    # Python leaves out a user site that does not exist yet, and would remember it as missing.
    system = site.getsitepackages()
    sys.path.insert(next((at for at, entry in enumerate(sys.path) if entry in system), len(sys.path)), folder)
    sys.path_importer_cache[folder] = machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def refresh() -> None:
    importlib.invalidate_caches()
    for name in sorted(_path_files() - _seen_path_files):
        _seen_path_files.add(name)
        site.addpackage(site.getusersitepackages(), name, None)


def _path_files() -> set[str]:
    """The user site's .pth files, which is how editable installs are found."""
    with contextlib.suppress(OSError):
        if site.ENABLE_USER_SITE:
            return {name for name in os.listdir(site.getusersitepackages()) if name.endswith(".pth")}
    return set()
