"""Looks around from inside a sandbox. Run it with: sandlot run examples/hello.py"""

import getpass
import glob
import os
import platform
import socket

print(f"Hello from Python {platform.python_version()} in a sandbox.")
print(f"  user:      {getpass.getuser()}")
print(f"  directory: {os.getcwd()}")
print(f"  processes: {len(glob.glob('/proc/[0-9]*/status'))} visible")
print(f"  network:   {', '.join(name for _, name in socket.if_nameindex())}")
print(f"  /usr:      {'writable' if os.access('/usr', os.W_OK) else 'read-only'}")
