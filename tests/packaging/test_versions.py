"""The source compiles against newer libraries than this machine's. `make test-all` fetches the headers."""

import itertools
import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

from support.program import BUILD, ROOT

GLIB = ROOT / "build/glib"


def test_the_source_compiles_against_the_glib_of_ubuntu_24_04():
    assert "#define GLIB_MINOR_VERSION 80\n" in (GLIB / "lib/glib-2.0/include/glibconfig.h").read_text()
    # These come ahead of the system's own.
    headers = ["-isystem", GLIB / "include/glib-2.0", "-isystem", GLIB / "lib/glib-2.0/include"]

    def complaints(entry):
        words = shlex.split(entry["command"])
        flags = itertools.dropwhile(lambda word: not word.startswith("-"), words[: words.index("-MD")])
        command = ["cc", "-fsyntax-only", "-Werror", *headers, *flags, entry["file"]]
        return subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True).stderr

    entries = json.loads((BUILD / "compile_commands.json").read_text())
    sources = {
        entry["file"]: entry
        for entry in entries
        if "glib-2.0" in entry["command"] and "../src/" in entry["file"]
    }
    assert len(sources) > 200
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert "".join(pool.map(complaints, sources.values())) == ""
