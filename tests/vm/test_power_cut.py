"""What was acknowledged holds across a power cut. This stops the machine, and scripts/test-vm boots it again.

A flush covers all that came before it, so each case has a filesystem and a server to itself, and makes its
change last. A case is a generator: it prepares, yields, makes its change, and yields the next boot's check.
"""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from support.images import entry, import_image, layer, oci_archive
from support.program import Sandlot
from support.server import Server

# The only disk that keeps its content across boots.
KEPT = Path("/srv")
CHECKS = KEPT / "checks.json"
CONTENT = "kept " * 20_000


def holds(path, text, key=None):
    return {"path": path, "status": 200, "text": text, "key": key}


def lacks(path, status=404, key=None):
    return {"path": path, "status": status, "text": "", "key": key}


def file_of(sandbox, path):
    return f"/v1/sandboxes/{sandbox}/files?path={path}"


def unflushed_write(server):
    """The control: without a flush, the cut does lose a file."""
    sandbox = server.create()
    yield
    server.sh(sandbox, "echo lost >f")
    yield lacks(file_of(sandbox, "f"))


def create(server):
    yield
    yield holds(f"/v1/sandboxes/{server.create()}/dir", "items")


def upload(server, path="new/folder/f", **fields):
    sandbox = server.create(**fields)
    yield
    server.call("PUT", file_of(sandbox, path), CONTENT.encode())
    yield holds(file_of(sandbox, path), CONTENT)


def upload_to_an_images_root(server):
    import_image(server.sandlot, "bare", oci_archive(layer(entry("etc/motd", "hello"))))
    yield from upload(server, "/opt/f", image="bare")


def upload_by_e2b(server):
    made = server.call("POST", "/v2/sandboxes", {"timeout": 86400})
    yield
    headers = {"E2b-Sandbox-Id": made["sandboxID"], "X-Access-Token": made["envdAccessToken"]}
    server.call("POST", "/files", CONTENT.encode(), headers, path="f")
    yield holds(file_of(made["sandboxID"], "f"), CONTENT)


def narrow_the_network(server):
    own = f"/v1/sandboxes/{server.create(network='packages')}"
    yield
    server.call("PATCH", own, {"network": "none"})
    yield holds(own, '"network":"none"')


def delete(server):
    own = f"/v1/sandboxes/{server.create()}"
    yield
    server.call("DELETE", own)
    yield lacks(own)


def make_a_key(server):
    yield
    yield holds("/v1/sandboxes", "items", server.call("POST", "/v1/keys")["key"])


def revoke_a_key(server):
    made = server.call("POST", "/v1/keys")
    yield
    server.call("DELETE", f"/v1/keys/{made['id']}")
    yield lacks("/v1/sandboxes", 401, made["key"])


def make_a_snapshot(server):
    sandbox = server.create()
    yield
    server.act(sandbox, "snapshot", name="saved")
    yield holds("/v1/snapshots/saved", sandbox)


def delete_a_snapshot(server):
    server.act(server.create(), "snapshot", name="saved")
    yield
    server.call("DELETE", "/v1/snapshots/saved")
    yield lacks("/v1/snapshots/saved")


def roll_back(server):
    sandbox = server.create()
    server.call("PUT", file_of(sandbox, "f"), CONTENT.encode())
    server.act(sandbox, "snapshot", name="saved")
    server.call("PUT", file_of(sandbox, "f"), b"later")
    yield
    server.act(sandbox, "rollback", snapshot="saved")
    yield holds(file_of(sandbox, "f"), CONTENT)


def fork(server):
    sandbox = server.create()
    server.call("PUT", file_of(sandbox, "f"), CONTENT.encode())
    yield
    yield holds(file_of(server.act(sandbox, "fork")["id"], "f"), CONTENT)


CASES = [
    unflushed_write,
    create,
    upload,
    upload_to_an_images_root,
    upload_by_e2b,
    narrow_the_network,
    delete,
    make_a_key,
    revoke_a_key,
    make_a_snapshot,
    delete_a_snapshot,
    roll_back,
    fork,
]


@contextlib.contextmanager
def serving(program, case):
    disk, folder = KEPT / f"{case.__name__}.img", Path("/var/tmp", case.__name__)
    if not disk.exists():
        subprocess.run(["mkfs.ext4", "-q", "-b", "4096", disk, "256M"], check=True)
    folder.mkdir()
    with contextlib.closing(Sandlot(program, folder)) as sandlot:
        subprocess.run(["mount", "-o", "loop,commit=3600", disk, sandlot.state_dir], check=True)
        with contextlib.closing(Server(sandlot, "--pool", 0, "--disk", "32M")) as server:
            yield server


def change_and_cut_the_power(program):
    # Left alone, the kernel would write everything within half a minute, and so hide a missing flush.
    Path("/proc/sys/vm/dirty_writeback_centisecs").write_text("0")
    with contextlib.ExitStack() as stack:
        steps = {case.__name__: case(stack.enter_context(serving(program, case))) for case in CASES}
        for step in steps.values():
            next(step)
        os.sync()
        with CHECKS.open("w") as file:
            json.dump({name: next(step) for name, step in steps.items()}, file)
            file.flush()
            os.fsync(file.fileno())
        Path("/dev/kmsg").write_text("<0>the power is cut\n")
        # This resets the processor at once, with nothing written or unmounted, and QEMU then exits.
        Path("/proc/sysrq-trigger").write_text("b")


@pytest.fixture(scope="module")
def checks(program):
    if not CHECKS.exists():
        change_and_cut_the_power(program)
    return json.loads(CHECKS.read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_after_a_power_cut(program, checks, case):
    check = checks[case.__name__]
    with serving(program, case) as server:
        reply = server.client(check["key"] or server.key).request("GET", check["path"])
    assert (reply.status, check["text"] in reply.body.decode()) == (check["status"], True), reply.body[:200]
