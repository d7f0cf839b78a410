"""Entry point of the Python drivers. docs/drivers.md gives the command lines.

This folder is read-only, so a cold start compiles every module it imports: each mode loads only its own.
"""

import os
import sys

# PYTHONSAFEPATH leaves this folder out of sys.path. Each mode replaces sys.path[0], so it must be there.
if getattr(sys.flags, "safe_path", False):
    sys.path.insert(0, __file__.rpartition("/")[0])

if sys.argv[1:2] == ["warm"]:
    from _sandlot import warm

    # Returns in a worker, whose sys.argv is now that of a cold start in one of the modes below.
    warm.become_worker(sys.argv[2])

if sys.argv[1:2] == ["script"]:
    from _sandlot import script

    # From here on the code may have run, and the engine will not try it again.
    os.write(3, b"!")
    os.close(3)
    script.run(sys.argv[2], sys.argv[3:])
elif sys.argv[1:2] == ["context"]:
    from _sandlot.context import serve

    serve()
else:
    sys.exit(
        "usage: main.py script REPORT SCRIPT [ARG...] | context | warm bare | warm data | warm prestarted"
    )
