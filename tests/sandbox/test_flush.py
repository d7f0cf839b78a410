"""Which requests flush the disk, and how often. tests/vm/test_power_cut.py shows that the flush is enough."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.program import wait_until

# Notes each call that waits for the disk. Files in FOLDER make syncfs wait, or fail.
SHIM = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
static int noted(long call, int fd) {
    int log = open(FOLDER "/flushes", O_WRONLY | O_APPEND);
    write(log, "x", 1);
    close(log);
    return syscall(call, fd);
}
int fsync(int fd) { return noted(SYS_fsync, fd); }
int fdatasync(int fd) { return noted(SYS_fdatasync, fd); }
int syncfs(int fd) {
    int status = noted(SYS_syncfs, fd);
    while (access(FOLDER "/hold", F_OK) == 0) usleep(1000);
    return access(FOLDER "/fail", F_OK) == 0 ? (errno = EIO, -1) : status;
}
"""


@pytest.fixture
def server(start_server, sandlot):
    folder = sandlot.home
    compiler = ["gcc", "-shared", "-fPIC", f'-DFOLDER="{folder}"', "-xc", "-", "-o", folder / "shim.so"]
    subprocess.run(compiler, input=SHIM, text=True, check=True)
    (folder / "flushes").touch(0o666)
    sanitizer = sandlot.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    started = start_server(
        "--pool", 0, env={"LD_PRELOAD": str(folder / "shim.so"), "ASAN_OPTIONS": sanitizer}
    )
    started.flushes = lambda: (folder / "flushes").stat().st_size
    yield started
    (folder / "hold").unlink(missing_ok=True)


def form(*parts):
    body = "".join(f"--b\r\nContent-Disposition: form-data; {head}\r\n\r\n{text}\r\n" for head, text in parts)
    return (body + "--b--\r\n").encode(), {"Content-Type": "multipart/form-data; boundary=b"}


def test_a_change_is_flushed_once_through_every_door_and_a_run_never(server):
    def call(expected, method, path, /, *arguments, **query):
        before = server.flushes()
        reply = server.request(method, path, *arguments, **query)
        assert reply.status < 300 and b'"isError":true' not in reply.body.replace(b" ", b""), reply.body
        assert server.flushes() - before == expected, (method, path)
        return reply

    call(0, "POST", "/v1/run", {"command": "cat f", "files": {"f": "text"}})
    sandbox = call(1, "POST", "/v1/sandboxes", {}).json["id"]
    own = f"/v1/sandboxes/{sandbox}"
    call(0, "POST", f"{own}/run", {"code": "1", "context": "default"})
    call(1, "PUT", f"{own}/files", b"text", path="new/folder/f")
    call(0, "GET", f"{own}/files", path="new/folder/f")
    call(1, "DELETE", f"{own}/files", path="new/folder/f")
    call(1, "PATCH", own, {"network": "none"})
    call(1, "POST", f"{own}/fork", {})
    tool = {"name": "write_file", "arguments": {"path": "f", "content": "text", "sandbox": sandbox}}
    call(1, "POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool})
    call(1, "DELETE", own)
    call(1, "POST", "/v1/keys")

    made = call(1, "POST", "/v2/sandboxes", {}).json
    body, headers = form(*((f'name="file"; filename="{n}"', "text") for n in range(3)))
    headers |= {"E2b-Sandbox-Id": made["sandboxID"], "X-Access-Token": made["envdAccessToken"]}
    call(1, "POST", "/files", body, headers)
    call(1, "PUT", f"/sandboxes/{made['sandboxID']}/network", {"allow_internet_access": False})
    call(1, "DELETE", f"/sandboxes/{made['sandboxID']}")

    made = call(1, "POST", "/api/sandbox", {}).json
    parts = [(f'name="files[{n}].{part}"', f"f{n}") for n in range(3) for part in ("path", "file")]
    call(
        1,
        "POST",
        f"{made['toolboxProxyUrl'].removeprefix(server.url)}/{made['id']}/files/bulk-upload",
        *form(*parts),
    )
    call(1, "POST", f"/api/sandbox/{made['id']}/network-settings", {"networkBlockAll": True})
    call(1, "DELETE", f"/api/sandbox/{made['id']}")


def test_those_who_come_during_a_flush_wait_for_the_next_and_share_it(server, sandlot):
    sandbox = server.create()
    files, before = f"/v1/sandboxes/{sandbox}/files", server.flushes()
    hold = sandlot.file("hold", "")
    with ThreadPoolExecutor(9) as pool:
        calls = [pool.submit(server.create)]
        wait_until(lambda: server.flushes() > before, "a flush began")
        calls += [pool.submit(server.create) for _ in range(4)]
        calls += [pool.submit(server.call, "PUT", files, b"text", path=str(n)) for n in range(4)]
        wait_until(
            lambda: len(server.ids()) == 6 and server.sh(sandbox, "ls") == "0\n1\n2\n3\n", "all were made"
        )
        answered = [each for each in calls if each.done()]
        hold.unlink()
    assert not answered and all(each.result() for each in calls)
    # A change that was made, but had not yet asked for its flush, may have missed the second flush.
    assert 2 <= server.flushes() - before <= 3


def test_a_flush_that_fails_is_no_success(server, sandlot):
    files = f"/v1/sandboxes/{server.create()}/files"
    fail = sandlot.file("fail", "")
    reply = server.request("PUT", files, b"text", path="f")
    assert reply.status == 500 and "may not survive a power cut" in reply.message
    fail.unlink()
    assert server.request("PUT", files, b"text", path="f").status == 200
