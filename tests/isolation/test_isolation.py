"""Each isolation mechanism, tried on a canary that the test made. Harmless probes also run outside."""

import json
import os
import secrets
import socket
import stat
import subprocess

import pytest

from support.host_processes import Sleeper, status_of
from support.program import PYTHON, output_of
from support.terminal import Terminal

# A probe that fails for any reason but a refusal is a broken test, and must not pass for a wall.
PROBE = """
import ctypes, fcntl, os, resource, socket, termios
libc = ctypes.CDLL(None, use_errno=True)
def check(status):
    if status < 0:
        raise OSError(ctypes.get_errno(), "refused")
try:
    {}
except (OSError, KeyError):
    print("refused")
else:
    print("allowed")
"""


@pytest.fixture(params=["cold", "warm"])
def inside(request, any_user):
    """Runs Python in a sandbox and returns its output. A warm run is confined by another code path."""

    def run(code, *flags, **options):
        if request.param == "cold":
            return output_of(any_user.run(code, *flags, **options))
        result = any_user.batch([{"code": "pass"}] * 3 + [{"code": code}], "--jobs", "1", *flags, **options)[
            -1
        ]
        return output_of(result)

    return run


@pytest.fixture
def refused(inside):
    return lambda statement, *flags, **options: (
        inside(PROBE.format(statement), *flags, **options) == "refused\n"
    )


@pytest.fixture
def assert_walled(any_user, refused):
    def check(statement, *flags, **options):
        assert refused(statement, *flags, **options)
        control = any_user.outside(PYTHON, "-c", PROBE.format(statement), **options)
        assert control.stdout == "allowed\n", control.stderr

    return check


@pytest.fixture
def canary(any_user):
    return any_user.file("secret/canary", secrets.token_hex())


def test_host_file_cannot_be_read(assert_walled, canary):
    assert_walled(f"open('{canary}').read()")


def test_mount_gives_no_way_to_its_neighbours(any_user, assert_walled, canary):
    shared = any_user.folder("shared")
    (shared / "link").symlink_to(canary)
    assert_walled(f"open('{shared}/link')", "--mount", f"{shared}:{shared}")
    assert_walled(f"open('{shared}/../secret/canary')", "--mount", f"{shared}:{shared}")


def test_mount_is_read_only_unless_asked(assert_walled, canary):
    assert_walled(f"open('{canary}', 'a')", "--mount", f"{canary.parent}:{canary.parent}")


def test_system_folders_are_read_only(inside):
    code = "import os; print([p for p in {} if not os.statvfs(p).f_flag & os.ST_RDONLY])"
    assert inside(code.format(["/", "/usr", "/usr/bin", "/etc", "/proc", "/run/sandlot"])) == "[]\n"


def test_host_private_folders_are_absent(inside):
    folders = ["/root", "/var/log", "/var/lib", "/usr/src", "/usr/local/etc", "/usr/etc", "/etc/ssl/private"]
    homes = "set(map(os.path.realpath, glob.glob('/home/*')))"
    code = f"import glob, os; print([p for f in {folders} for p in glob.glob(f + '/*')], {homes})"
    assert inside(code) == "[] {'/home/user'}\n"


def test_only_harmless_devices_exist(inside):
    devices = set(inside("import os; print(*os.listdir('/dev'))").split())
    harmless = "null zero full random urandom tty ptmx pts shm mqueue fd stdin stdout stderr"
    assert {"null", "urandom"} <= devices <= set(harmless.split())


def test_host_variable_is_not_inherited(assert_walled):
    assert_walled("os.environ['CANARY']", env={"CANARY": "secret"})


def test_host_variable_is_not_left_in_the_first_environment(any_user, inside):
    code = "print('CANARY' in open('/proc/self/environ').read())"
    assert inside(code, env={"CANARY": "secret"}) == "False\n"
    assert any_user.outside(PYTHON, "-c", code, env={"CANARY": "secret"}).stdout == "True\n"


def test_host_descriptor_is_not_inherited(assert_walled, inside, canary):
    with open(canary) as file:
        assert_walled(f"os.pread({file.fileno()}, 1, 0)", pass_fds=[file.fileno()])
    code = "import os; print([fd for fd in range(1024) if os.path.exists(f'/proc/self/fd/{fd}')])"
    assert inside(code) == "[0, 1, 2]\n"


def test_file_given_as_stdin_cannot_be_reopened_for_writing(any_user, canary):
    secret = canary.read_text()
    canary.chmod(0o666)
    with open(canary) as file:
        result = any_user.sh("cat; echo spoiled >/proc/self/fd/0", stdin=file)
    assert result["stdout"] == canary.read_text() == secret


def test_host_process_cannot_be_seen_or_signalled(any_user, assert_walled):
    pid = any_user.popen_outside("sleep", "45").pid
    assert_walled(f"os.kill({pid}, 0)")
    assert_walled(f"open('/proc/{pid}/cmdline')")


def test_host_loopback_cannot_be_reached(assert_walled):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert_walled(f"socket.create_connection({listener.getsockname()}, timeout=5)")


def test_host_abstract_socket_cannot_be_reached(assert_walled):
    name = f"\0canary-{secrets.token_hex(8)}"
    with socket.create_server(name, family=socket.AF_UNIX):
        assert_walled(f"socket.socket(socket.AF_UNIX).connect({name!r})")


def test_only_interface_is_loopback(inside):
    assert inside("import socket; print(socket.if_nameindex())") == "[(1, 'lo')]\n"


def test_host_shared_memory_cannot_be_reached(any_user, assert_walled):
    segment = any_user.outside("ipcmk", "--shmem", "4096", "--mode", "0666").stdout.split()[-1]
    try:
        assert_walled(f"check(libc.shmctl({segment}, 2, ctypes.create_string_buffer(512)))")
    finally:
        any_user.outside("ipcrm", "--shmem-id", segment)


def test_sandboxes_cannot_see_each_other(any_user, refused):
    code = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()); input()"
    address = any_user.popen("run", "-c", code, stdin=subprocess.PIPE).stdout.readline().strip()
    assert refused(f"socket.create_connection({address}, timeout=5)")


def test_every_namespace_is_new(inside):
    links = [f"/proc/self/ns/{name}" for name in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")]
    theirs = inside(f"import os; print(*map(os.readlink, {links}))").split()
    assert len(theirs) == len(links)
    assert set(theirs).isdisjoint(map(os.readlink, links))


def test_no_privilege_is_held_or_can_be_gained(inside):
    lines = inside("print(open('/proc/self/status').read(), end='')").splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert {int(status[f"Cap{kind}"][0], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"], status["Uid"]) == (["1"], ["2"], ["1000"] * 4)


def test_no_process_is_the_hosts_root(any_user):
    sleeper = Sleeper()
    any_user.popen("exec", "--workspace", any_user.folder("work"), "-c", sleeper.command)
    [pid] = sleeper.wait_started()
    while len((status := status_of(pid))["NSpid"]) > len(status_of("self")["NSpid"]):
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        pid = int(status["PPid"][0])
    assert pid not in sleeper.pids()


def test_new_namespace_is_refused(assert_walled):
    assert_walled("check(libc.unshare(0x10000000))")


@pytest.mark.backends("default", "podman")
def test_dangerous_system_calls_are_filtered(any_user):
    """Arguments are invalid, so a call that reaches the kernel does nothing, and says EINVAL or the like."""
    names = (
        "mount fsopen open_tree setns bpf io_uring_setup keyctl add_key perf_event_open userfaultfd clone3 "
        "open_by_handle_at request_key"
    )
    calls = "".join(f'TRY("{name}", SYS_{name});' for name in names.split())
    code = f"""
        #include <errno.h>
        #include <stdio.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        #define TRY(name, number) \\
            errno = 0; syscall(number, -1L, -1L, -1L, -1L, -1L); \\
            if (errno != EPERM && errno != ENOSYS) puts(name)
        int main(void) {{ {calls} }}
    """
    assert output_of(any_user.run(code, language="c")) == ""
    assert any_user.outside("gcc", "-o", "probe", any_user.file("probe.c", code)).returncode == 0
    assert {"mount", "setns", "clone3"} <= set(any_user.outside("./probe").stdout.split())


@pytest.mark.backends("default", "podman")
def test_the_core_limit_stays_at_one_byte(any_user):
    """At 0 the kernel would run a crash handler that the host's core_pattern names."""
    code = """
        #include <stdio.h>
        #include <sys/resource.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        static void show(long status) {
            struct rlimit now;
            getrlimit(RLIMIT_CORE, &now);
            printf("%ld:%lu ", status, now.rlim_cur);
        }
        int main(void) {
            struct rlimit none = { 0, 0 }, old;
            show(setrlimit(RLIMIT_CORE, &none));
            show(syscall(SYS_setrlimit, RLIMIT_CORE, &none));
            show(syscall(SYS_setrlimit, RLIMIT_CORE | 1L << 32, &none));
            show(syscall(SYS_prlimit64, (long)getpid(), RLIMIT_CORE | 1L << 32, &none, NULL));
            show(syscall(SYS_prlimit64, 0L, RLIMIT_CORE, &none, &old));
            show(syscall(SYS_prlimit64, 0L, RLIMIT_LOCKS, &none, NULL));
            show(syscall(SYS_prlimit64, 0L, RLIMIT_MEMLOCK, &none, &old));
        }
    """
    assert output_of(any_user.run(code, language="c")) == "0:1 0:1 0:1 0:1 -1:1 -1:1 0:1 "
    assert output_of(any_user.sh("ulimit -c 0 && prlimit --core --raw --noheadings -o SOFT,HARD")) == "1 1\n"


def test_keystrokes_cannot_be_pushed_into_the_terminal(any_user):
    push = "[fcntl.ioctl(terminal, termios.TIOCSTI, key) for key in (b'x', b'\\n')]"
    with Terminal() as terminal:
        for target in ("0", "2", "os.open('/dev/tty', os.O_RDWR)"):
            code = PROBE.format(f"terminal = {target}; {push}")
            assert any_user.cli("run", "-c", code, **terminal.as_controlling()).returncode == 0
            terminal.expect("refused")


@pytest.mark.parametrize(
    "statement",
    [
        "open('/proc/1/mem', 'rb')",
        "open('/proc/1/status')",
        "resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, 1, 19)",
        "os.sched_setscheduler(1, os.SCHED_IDLE, os.sched_param(0))",
        "check(libc.ptrace(0x4206, 1, 0, 0))",
    ],
    ids=["memory", "status", "prlimit", "priority", "scheduler", "ptrace"],
)
def test_guest_is_out_of_reach(refused, statement):
    assert refused(f"{in_own_pid_namespace()}; {statement}")


def test_guest_survives_signals(inside):
    code = f"""import contextlib, os
{in_own_pid_namespace()}
for number in range(1, 32):
    with contextlib.suppress(OSError):
        os.kill(1, number)
print("alive")"""
    assert inside(code) == "alive\n"


def in_own_pid_namespace():
    """Guards a probe of PID 1, which must never touch the host's, even if the sandbox is broken."""
    return f"assert os.readlink('/proc/self/ns/pid') != '{os.readlink('/proc/self/ns/pid')}'"


@pytest.mark.parametrize(
    "statement",
    [
        "open('a', 'w'); os.chmod('a', 0o4755)",
        "os.fchmod(os.open('a', os.O_CREAT), 0o2755)",
        "os.open('a', os.O_CREAT, 0o4755)",
    ],
)
def test_setuid_file_cannot_be_left_on_the_host(any_user, statement):
    work = any_user.folder("work")
    assert output_of(any_user.run(PROBE.format(statement), "--workspace", work)) == "refused\n"
    assert not any(path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID) for path in work.iterdir())
    assert any_user.outside(PYTHON, "-c", PROBE.format(statement), cwd=work).stdout == "allowed\n"


def test_links_left_by_the_code_are_not_followed_on_the_host(any_user, canary):
    text = f"ln -s {canary} file; ln -s {canary.parent} folder"
    result = any_user.sh(text, "--output", "kept", "--expect", "file")
    assert result["outcome"] == "missing_output"
    assert "canary" not in json.dumps(result["files"])
    copies = any_user.outside("grep", "-r", canary.read_text(), "kept")
    assert copies.stdout == ""


def test_request_files_cannot_be_written_on_the_host(any_user, canary):
    secret = canary.read_text()
    for path in (str(canary), "../" * 12 + str(canary)):
        request = json.dumps({"command": "true", "files": {path: "spoiled"}})
        assert "outcome" in json.loads(any_user.cli("batch", "-", input=request).stdout)
    assert canary.read_text() == secret
