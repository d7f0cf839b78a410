"""The programs that are compared."""

from pathlib import Path

SANDLOT = str(Path(__file__).resolve().parent.parent / "build/sandlot")
PYTHON = "/usr/bin/python3"
BUBBLEWRAP = [
    *("bwrap", "--unshare-all", "--die-with-parent"),
    *("--ro-bind", "/usr", "/usr"),
    *("--symlink", "usr/bin", "/bin"),
    *("--symlink", "usr/lib", "/lib"),
    *("--symlink", "usr/lib64", "/lib64"),
    *("--proc", "/proc"),
    *("--dev", "/dev"),
    *("--tmpfs", "/tmp"),
]
