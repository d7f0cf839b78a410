"""Points the package gateway at indexes on loopback, and finds its process."""

import base64
import contextlib
import glob
import os
import signal
from pathlib import Path

from support.host_processes import family_of, living
from support.program import wait_until

GATEWAY = "http://127.0.0.1:47100"
STATUS = "curl -s -o /dev/null --path-as-is -w '%{http_code} '"
BASIC = "Basic " + base64.b64encode(b"me:s3cret/+").decode()


def pointed_at(origin):
    return {"PIP_INDEX_URL": f"{origin.url}/simple", "NPM_CONFIG_REGISTRY": f"{origin.url}/npm/"}


def apt_source(sandlot, *lines, login_for=None):
    """The environment in which the host's apt has these sources."""
    etc = sandlot.file("apt/sources.list", "".join(f"deb {line}\n" for line in lines)).parent
    if login_for:
        sandlot.file("apt/auth.conf", f"machine {login_for.url}\nlogin me\npassword s3cret/+\n")
    return {"APT_CONFIG": str(sandlot.file("apt.conf", f'Dir::Etc "{etc}";\n'))}


def gateways_of(server):
    found = []
    for pid in family_of(server.process.pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().endswith(b"\0--gateway\0"):
                found.append(pid)
    # A child of the gateway has the same command line until it becomes one of the host's tools.
    return found[:1]


def kill_gateway(server):
    [pid] = gateways_of(server)
    os.kill(pid, signal.SIGKILL)
    # The main thread shows as dead while the others still hold the sockets open.
    threads = Path(f"/proc/{pid}/task")
    wait_until(lambda: not living([pid]) and len(glob.glob(f"{threads}/*")) <= 1, "the gateway is gone")
