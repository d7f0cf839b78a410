"""The kinds of mistake by which other runtimes have let code out, tried on files that the test made."""

import contextlib
import json
import platform
import re
import secrets
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support.program import PYTHON, ROOT, output_of, unused_uid
from support.sandbox_client import Box
from support.server import Server
from support.terminal import stderr_on_terminal

UP = "/.." * 16
RACES = 25

# Swaps a folder and a link to the canary's folder, until it is killed or a minute has passed.
SWAPPER = """
import ctypes, os, time
os.mkdir("folder")
open("folder/canary", "w").write("decoy")
os.symlink({target!r}, "link")
if os.fork() == 0:
    libc, end = ctypes.CDLL(None), time.monotonic() + 60
    while time.monotonic() < end:
        libc.renameat2(-100, b"folder", -100, b"link", 2)
        time.sleep(0.0002)
"""


def races(saw_both_states):
    """Yields RACES times, and more if need be: the swapper can be in one state at every call for a while."""
    for tried in range(20 * RACES):
        if tried >= RACES and saw_both_states():
            return
        yield


@pytest.fixture
def server(any_user_module_server):
    yield any_user_module_server
    any_user_module_server.delete_all()


@pytest.fixture
def canary(server):
    """A file that anyone could read and change, if they could reach it. It is checked afterwards."""
    path = server.sandlot.file(f"{secrets.token_hex(4)}/canary", secret := secrets.token_hex())
    path.chmod(0o666)
    path.parent.chmod(0o777)
    yield path
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], secret)
    assert path.stat().st_mode & 0o777 == 0o666


def test_no_descriptor_or_working_directory_leads_to_the_host(server, canary):
    """As in runc, whose child could be given /proc/self/fd/N, a leaked folder, to work in."""
    box = Box(server)
    folders = [f"/proc/self/{place}" for place in ["cwd", "root", *(f"fd/{number}" for number in range(16))]]
    for folder in folders:
        assert box.request("GET", "/files", path=f"{folder}{UP}{canary}").status >= 400
        reply = box.request("POST", "/run", {"command": f"cat .{UP}{canary}", "cwd": folder})
        assert canary.read_text().encode() not in reply.body

    box.run(context="default", code="1")
    search = f"cat /proc/[0-9]*/{{cwd,root,fd/*}}{UP}{canary}"
    assert box.run(command=search)["stdout"] == ""
    own = server.sandlot.outside("bash", "-c", f"cat /proc/self/cwd{UP}{canary}")
    assert own.stdout == canary.read_text()
    # Where these succeed, it is in the sandbox's own /var/tmp.
    for folder in folders:
        box.request("PUT", "/files", b"spoiled", path=f"{folder}{UP}{canary}")


def test_a_file_call_holds_none_of_the_guests_descriptors(server):
    items = Box(server).call("GET", "/dir", path="/proc/self/fd")["items"]
    targets = [item["target"] for item in items if not item["target"].startswith("/proc/")]
    assert [target.partition(":")[0] for target in targets] == ["socket"]


def test_a_sandbox_made_in_a_crowd_holds_nothing_of_the_others(start_server):
    """Among many sandboxes, a new one without a volume briefly shares the launcher's descriptor table."""
    server = start_server()
    boxes = [Box(server) for _ in range(120)]
    volume = server.call("POST", "/v1/volumes", {"name": "data"})["id"]
    boxes.append(Box(server, volumes=[{"volume": volume, "path": "/data"}]))
    for box in boxes:
        assert output_of(box.run(command="exec ls /proc/self/fd")).split() == ["0", "1", "2", "3"]
    assert output_of(boxes[-1].run(command="touch /data/made; ls /data")) == "made\n"


def test_a_program_cannot_be_rewritten_through_proc(any_user):
    """As runc's own could, by holding /proc/PID/exe until the process had ended."""
    program = any_user.file("tools/sleep", Path(shutil.which("sleep")).read_bytes())
    program.chmod(0o777)
    code = f"""
import os, subprocess
child = subprocess.Popen(["{program}", "30"])
held = os.open(f"/proc/{{child.pid}}/exe", os.O_PATH)
child.kill(), child.wait()
try:
    os.open(f"/proc/self/fd/{{held}}", os.O_WRONLY)
except OSError:
    print("refused")
"""
    assert output_of(any_user.run(code, "--mount", f"{program.parent}:{program.parent}")) == "refused\n"
    control = any_user.outside(PYTHON, "-c", code)
    assert (control.returncode, control.stdout) == (0, "")


def test_no_process_inside_runs_sandlots_own_program(server):
    box = Box(server)
    assert box.call("GET", "/files/stat", path="/proc/self/exe")["target"] == "/run/sandlot/guest"
    assert server.sh(box.id, "test -w /run/sandlot/guest || test -e /proc/1/exe || echo shut") == "shut\n"


def test_no_file_of_the_kernels_is_writable(server):
    """Such as core_pattern, sysrq-trigger or a cgroup's release_agent. None is opened."""
    box = Box(server)
    mounts = [line.split() for line in server.sh(box.id, "cat /proc/mounts").splitlines()]
    kernels = {
        (kind, flags[:2]) for _, _, kind, flags, *_ in mounts if kind.startswith(("proc", "sys", "cgroup"))
    }
    assert kernels == {("proc", "ro")}
    writable = "find /proc/sys /proc/self/ /proc/*-* /sys -type f -writable 2>/dev/null; echo searched"
    assert server.sh(box.id, writable) == "searched\n"


def test_file_calls_and_snapshots_do_not_follow_a_link_that_is_swapped_in(server, canary):
    box = Box(server)
    output_of(box.run(code=SWAPPER.format(target=str(canary.parent))))
    seen = bytearray()

    def saw_both_states():
        return b"decoy" in seen and b"not_found" in seen

    for _ in races(saw_both_states):
        seen += box.request("GET", "/files", path="folder/canary").body
        seen += box.request("GET", "/files/search", text=canary.read_text()[:8]).body
        box.request("PATCH", "/files", {"mode": "0600"}, path="folder/canary")
        box.request("PUT", "/files", b"new", path="folder/new")
        box.request("DELETE", "/files", path="link/new")
    # The calls saw both the folder and the link.
    assert b"decoy" in seen and b"not_found" in seen
    assert canary.read_text().encode() not in seen

    snapshot = box.call("POST", "/snapshot", {})["id"]
    copy = server.create(snapshot=snapshot)
    assert server.sh(copy, "find . -type f -name canary -exec cat {} +") == "decoy"


def test_a_volume_is_not_mounted_through_a_link_that_is_swapped_in(server, canary):
    volume = server.call("POST", "/v1/volumes", {"name": secrets.token_hex(4)})["id"]
    swapping = Box(server, volumes=[{"volume": volume, "path": "/data"}])
    output_of(swapping.run(code=SWAPPER.format(target=str(canary.parent)), cwd="/data"))
    seen = set()
    for _ in races(lambda: len(seen) > 1):
        mount = {"volume": volume, "path": "/data", "subpath": "folder"}
        reply = server.request("POST", "/v1/sandboxes", {"volumes": [mount]})
        seen.add(server.sh(reply.json["id"], "cat /data/canary") if reply.status == 201 else "refused")
    assert seen == {"decoy", "refused"}


def test_keystrokes_cannot_be_pushed_by_another_spelling(sandlot):
    """As in Flatpak, whose filter compared 64 bits where the kernel reads 32, and overlooked TIOCLINUX."""
    code = """
import ctypes, errno, termios
libc = ctypes.CDLL(None, use_errno=True)
for request in (termios.TIOCSTI, termios.TIOCSTI | 1 << 32, termios.TIOCLINUX | 1 << 32):
    libc.ioctl(-1, ctypes.c_ulong(request), None)
    print(errno.errorcode[ctypes.get_errno()], end=" ")
"""
    assert output_of(sandlot.run(code)) == "EPERM EPERM EPERM "
    assert sandlot.outside(PYTHON, "-c", code).stdout == "EBADF EBADF EBADF "


def test_an_unusual_socket_or_abi_does_not_reach_the_kernel(sandlot):
    """Most kernel bugs that have let code out of containers lay behind one or the other."""
    device_events = "import socket; socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)"
    assert sandlot.run(device_events)["error"]["name"] in ("OSError", "PermissionError")
    assert sandlot.outside(PYTHON, "-c", device_events).returncode == 0
    # On any processor but x86-64, this number is not a system call.
    x32_getpid = sandlot.run("import ctypes; ctypes.CDLL(None).syscall(0x40000000 + 39)")
    assert x32_getpid["signal"] == (signal.SIGSYS if platform.machine() == "x86_64" else None)


def test_an_error_from_inside_cannot_drive_the_terminal(sandlot):
    shown = stderr_on_terminal(sandlot, "exec", "--cwd", "/\x1b]0;title\x07", "-c", "true").stderr
    assert "0;title" in shown and "\x1b]" not in shown


def test_descriptors_in_flight_do_not_use_up_the_servers_share(open_sandlot):
    """The kernel counts descriptors in flight by user, and refuses a sender whose file limit they exceed."""
    code = """
import contextlib, os, socket, time
ours, theirs = socket.socketpair()
with contextlib.suppress(OSError):
    for _ in range(50):
        socket.send_fds(ours, [b"x"], [0] * 100)
if os.fork() == 0:
    time.sleep(30)
"""
    few_files = ("prlimit", "--nofile=1024")
    with (
        open_sandlot(unused_uid()) as sandlot,
        contextlib.closing(Server(sandlot, prefix=few_files)) as server,
    ):
        output_of(Box(server).run(code=code))
        assert server.sh(server.create(), "echo served") == "served\n"


def test_a_cell_cannot_hand_the_server_a_socket_that_is_slow_to_close(start_server):
    """Whoever closes a lingering socket last waits for its peer, which here never reads."""
    code = """
import contextlib, os, socket, stat, struct, time
listener = socket.create_server(("127.0.0.1", 0))
slow = socket.create_connection(listener.getsockname())
slow.setblocking(False)
with contextlib.suppress(BlockingIOError):
    while True:
        slow.send(bytes(65536))
slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 40))
for fd in map(int, os.listdir("/proc/self/fd")):
    with contextlib.suppress(OSError), socket.socket(fileno=os.dup(fd)) as other:
        if other.family == socket.AF_UNIX:
            try:
                socket.send_fds(other, [b"\\n"], [slow.fileno()])
                print("sent")
            except PermissionError:
                print("refused")
slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))
"""
    so_passrights = 83
    with socket.socket(socket.AF_UNIX) as own:
        try:
            expected = own.setsockopt(socket.SOL_SOCKET, so_passrights, 0) or "refused"
        except OSError:
            expected = "sent"  # before Linux 6.16, as docs/security.md says
    assert expected in output_of(Box(start_server()).run(context="default", code=code)).split()


# All that the kernel reports of a process's confinement. A run's tag is in RLIMIT_LOCKS.
PRINT_CONFINEMENT = """
import ctypes, fcntl, json, os, re
libc = ctypes.CDLL(None, use_errno=True)
def read(name):
    with open("/proc/self/" + name) as file:
        return file.read()
def errno_of(number, *arguments):
    return ctypes.get_errno() if libc.syscall(number, *map(ctypes.c_long, arguments)) < 0 else 0
def describe(fd):
    kind = re.sub(r"\\d+", "", os.readlink(f"/proc/self/fd/{fd}"))
    return kind, fcntl.fcntl(fd, fcntl.F_GETFL), os.get_inheritable(fd)
fields = "Umask|Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|Spec|SigBlk|SigIgn|Cpus_allowed|Mems_allowed"
print(json.dumps({
    "status": re.findall(f"^(?:{fields}).*", read("status"), re.M),
    "limits": [line for line in read("limits").splitlines() if "locks" not in line],
    "files": [read(name) for name in ("cgroup", "mountinfo", "oom_score_adj", "personality", "uid_map")],
    "namespaces": {name: os.readlink("/proc/self/ns/" + name) for name in os.listdir("/proc/self/ns")},
    "descriptors": {fd: describe(fd) for fd in range(1024) if os.path.exists(f"/proc/self/fd/{fd}")},
    "dumpable, keeps capabilities, secure bits": [libc.prctl(option, 0, 0, 0, 0) for option in (3, 7, 27)],
    "scheduling": [os.nice(0), os.sched_getscheduler(0)],
    "calls added since Linux 5.1": [errno_of(number, -1, -1, -1, -1, -1) for number in range(424, 470)],
}))
"""


@pytest.mark.parametrize("preloaded", ["", "# numpy"])
def test_a_warm_process_is_confined_exactly_as_a_cold_one(server, preloaded):
    box = Box(server)
    warm = box.run(code=PRINT_CONFINEMENT + preloaded)
    cold = box.run(command="exec python3 probe.py", files={"probe.py": PRINT_CONFINEMENT})
    assert [result["attempts"][-1]["method"] for result in (warm, cold)] == ["warm", "cold"]
    confinement = json.loads(output_of(warm))
    assert confinement == json.loads(output_of(cold))
    assert list(confinement["descriptors"]) == ["0", "1", "2"]
    assert "Seccomp_filters:\t0" not in confinement["status"] and "Seccomp:\t2" in confinement["status"]


def test_every_test_that_the_security_page_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/security.md").read_text()))
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert named and named - set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE)) == set()
