"""Programs that exhaust a resource end with a clear outcome. Each is bounded, in case its limit fails."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.host_processes import family_of, status_of
from support.program import output_of, wait_until
from support.server import Server

MIB = 2**20


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import time; held = [b'1' * 2**20 for _ in range(500)]; time.sleep(10)"),
        (
            "python",
            "import os, sys, time\nfor _ in range(8):\n"
            " if not os.fork(): x = b'1' * 50 * 2**20; time.sleep(10); os._exit(0)\n"
            "sys.exit(os.wait()[1] != 0)",
        ),
        (
            "python",
            "import mmap, time\nshared = mmap.mmap(-1, 400 * 2**20)\n"
            "for _ in range(400): shared.write(b'1' * 2**20)\ntime.sleep(10)",
        ),
        ("javascript", "const held = Buffer.alloc(400e6, 1); setTimeout(() => held.length, 10000)"),
    ],
    ids=["growth", "many-processes", "shared-mapping", "node"],
)
def test_memory_flood(any_user, language, code):
    result = any_user.run(code, "--memory", "128M", language=language)
    assert result["limit"] == "memory", result
    assert result["outcome"] == "memory"


def test_a_burst_past_the_memory_limit_never_passes(any_user):
    code = 'x = b"a" * (100 << 20)'
    requests = [{"code": code, "memory_mb": 64}, {"command": f"python3 -c '{code}'", "memory_mb": 64}] * 8
    assert {(r["outcome"], r["limit"]) for r in any_user.batch(requests)} == {("memory", "memory")}
    assert any_user.cli("run", "--memory", "64M", "-c", code).returncode == 137


@pytest.mark.parametrize(
    ("language", "burst"),
    [("python", 'b"a" * (160 << 20) and 0'), ("javascript", "Buffer.alloc(200 << 20, 1).length")],
)
def test_a_cell_that_passes_the_memory_limit_is_told(any_user_module_server, language, burst):
    server = any_user_module_server
    sandbox = server.create(memory_mb=96)
    context = server.act(sandbox, "contexts", language=language)["id"]
    assert server.run(sandbox, context=context, code="1")["outcome"] == "ok"
    assert server.run(sandbox, context=context, code=burst)["outcome"] == "memory"


def test_a_mapped_file_is_not_memory(any_user):
    any_user.file("in/big", bytes(150 * MIB))
    code = "import mmap; f = open('/in/big'); mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)[::4096]"
    result = any_user.run(code, "--memory", "64M", "--mount", "in:/in")
    assert (result["outcome"], result["limit"]) == ("ok", None)
    assert result["peak_memory_bytes"] > 150 * MIB


def test_a_timeout_names_the_memory_kill_that_it_came_of(any_user):
    code = """if True:
        import multiprocessing, time
        def work(_):
            held = b"a" * (200 << 20)
            time.sleep(30)
        multiprocessing.get_context("fork").Pool(2).map(work, range(2))
    """
    result = any_user.run(code, "--memory", "64M", "--timeout", "2.5")
    assert (result["outcome"], result["limit"]) == ("timeout", "memory")
    assert "memory limit" in result["hint"]
    assert "time limit" not in result["hint"]


def test_a_timeout_says_whether_the_code_was_still_compiling(sandlot):
    # The compiler waits for ever on the pipe.
    sandbox = sandlot.folder("work")
    sandlot.outside("mkfifo", sandbox / "never.h")
    result = sandlot.run('#include "never.h"', "--timeout", "0.5", "--workspace", sandbox, language="c")
    assert (result["outcome"], result["stage"]) == ("timeout", "compile")
    assert "compiled" in result["hint"]
    result = sandlot.run("int main(void) { __builtin_trap(); }", language="c")
    assert (result["outcome"], result["stage"]) == ("signal", "run")


def test_the_hosts_full_disk_is_blamed_and_not_the_code(sandlot):
    script = 'mount -t tmpfs -o size=8m,mode=700 small "$0" && echo ready && exec sleep 120'
    holder = sandlot.popen_outside("unshare", "--mount", "sh", "-c", script, sandlot.state_dir)
    assert holder.stdout.readline() == "ready\n"
    filler = Path(f"/proc/{holder.pid}/root{sandlot.state_dir}/filler")
    inside = ["nsenter", "--mount", "--target", holder.pid]
    valid_c = {"language": "c", "code": "int main(void) { return 0; }"}

    with contextlib.closing(Server(sandlot, env={"SANDLOT_API_KEY": "key"}, prefix=inside)) as server:
        sandbox = server.create()
        pretence = server.run(sandbox, command="echo No space left on device >&2; exit 1")
        assert (pretence["outcome"], pretence["cause"]) == ("error", "code")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(16 * MIB))

        for fields in [valid_c, {"code": "open('f', 'wb', 0).write(b'1')"}, {"command": "echo 1 >f"}]:
            for result in [server.run(**fields), server.run(sandbox, **fields)]:
                assert (result["outcome"], result["cause"]) == ("unavailable", "infrastructure"), result
                assert "disk is full" in result["hint"]
        for command, cause in [("echo 1 >f; true", None), ("exit 3", "code")]:
            result = server.run(sandbox, command=command)
            assert (result["cause"], "disk is full" in result["notice"]) == (cause, True)
        health = server.request("GET", "/healthz")
        assert (health.status, "disk is full" in health.message) == (503, True)
        server.call("GET", "/healthz", disk="false")

        filler.unlink()
        server.call("GET", "/healthz")
        assert server.run(sandbox, **valid_c)["outcome"] == "ok"


def test_memory_under_the_limit_is_usable(any_user):
    assert output_of(any_user.run("print(len(b'1' * 80_000_000))", "--memory", "128M")) == "80000000\n"


def test_forks_are_not_charged_twice_for_memory_they_share(any_user):
    code = "import os, time; x = b'1' * 60 * 2**20; os.fork(); os.fork(); time.sleep(0.7)"
    assert any_user.run(code, "--memory", "128M")["outcome"] == "ok"


def test_reserved_address_space_is_not_memory(any_user):
    code = "import mmap; mmap.mmap(-1, 2**36, flags=mmap.MAP_PRIVATE, prot=0)"
    assert any_user.run(code, "--memory", "128M")["outcome"] == "ok"


@pytest.mark.parametrize(
    "start",
    ["os.fork() or (time.sleep(10), os._exit(0))", "_thread.start_new_thread(time.sleep, (10,))"],
    ids=["processes", "threads"],
)
def test_process_limit(any_user, start):
    code = f"import _thread, os, time\nfor n in range(200):\n print(n)\n {start}"
    result = any_user.run(code, "--processes", "32")
    assert (result["outcome"], result["limit"]) == ("error", "processes")
    assert 24 <= int(result["stdout"].split()[-1]) <= 32
    assert "--processes" in result["hint"]


def test_a_refused_fork_is_named_however_briefly_the_sandbox_was_full(server):
    for code, limit in [
        ("import os; os.fork()", "processes"),
        ("import subprocess; subprocess.run('true')", "processes"),
        ("import os; os.read(os.pipe2(os.O_NONBLOCK)[0], 1)", None),
    ]:
        # No counter sees a refusal by this limit.
        lower = "import resource; resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))\n"
        result = server.run(code=lower + code)
        assert (result["error"]["name"], result["limit"]) == ("BlockingIOError", limit)


@pytest.mark.backends("default", "podman")
def test_fork_bomb_is_contained(any_user):
    code = """if True:
        import contextlib, glob, os, time
        leader = os.getpid()
        for _ in range(9):
            with contextlib.suppress(OSError):
                os.fork()
        if os.getpid() == leader:
            time.sleep(0.3)
            print(len(glob.glob("/proc/[0-9]*/status")))
        time.sleep(20)
    """
    result = any_user.run(code, "--processes", "40", "--timeout", "2")
    assert result["outcome"] == "timeout"
    assert int(result["stdout"]) <= 40


@pytest.mark.parametrize(
    "text",
    [
        "head -c 100M /dev/zero >big",
        "for n in $(seq 50); do head -c 2M /dev/zero >$n || exit; done",
        "for n in $(seq 50); do head -c 2M /dev/zero >~/$n || exit; done",
        "mkdir shut; cd shut; chmod 300 .; for n in $(seq 50); do head -c 2M /dev/zero >$n || exit; done",
        "for n in $(seq 10 30); do eval exec $n'>f'; rm f; head -c 4M /dev/zero >&$n || exit; done",
    ],
    ids=["one-file", "many-files", "home", "unlistable-folder", "deleted-files"],
)
def test_disk_flood(any_user, text):
    result = any_user.sh(f"{text} && sleep 6", "--disk", "16M")
    assert (result["outcome"], result["limit"]) == ("error", "disk"), result
    assert "--disk" in result["hint"]


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_temporary_folders_are_limited(any_user, folder):
    text = f"for n in $(seq 60); do head -c 4M /dev/zero >{folder}/$n || exit; done; sleep 6"
    result = any_user.sh(text, "--disk", "32M", "--memory", "64M")
    assert result["outcome"] in ("error", "memory"), result
    assert result["limit"] in ("disk", "memory"), result


@pytest.mark.backends("default", "gvisor")
def test_what_the_killed_wrote_last_is_not_held_against_the_next_run(server):
    """The writers are still at work when they are killed. They stop by themselves at 128 MiB."""
    fill = "for n in $(seq 16); do dd if=/dev/zero of=$n bs=512 count=16k & done; sleep 30"
    sandbox = server.create(disk_mb=8)
    for _ in range(6):
        assert server.run(sandbox, command=fill, timeout=40)["limit"] == "disk"
        assert server.sh(sandbox, "sleep 0.2; echo spared") == "spared\n"
        more = "for n in $(seq 100); do head -c 64K /dev/zero >>more; sleep 0.1; done"
        assert server.run(sandbox, command=more)["limit"] == "disk"
        server.sh(sandbox, "rm -- *")


def test_disk_limit_holds_in_a_sandbox_of_many_files(any_user):
    text = "seq 2000 | xargs touch; for n in $(seq 50); do head -c 2M /dev/zero >$n || exit; done; sleep 20"
    result = any_user.sh(text, "--disk", "16M")
    assert (result["outcome"], result["limit"]) == ("error", "disk"), result


def stop_walker_of(server, sandbox):
    """Stops the launcher's child that is measuring `sandbox`, and returns its pid, if there is one now."""
    _, *children = (pid for pid in family_of(server.process.pid) if is_launcher(pid))
    for pid in children:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGSTOP)
            wait_until(lambda pid=pid: status_of(pid)["State"][0] == "T", "the child stops")
            if any(f"{sandbox}/workspace" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()):
                return pid
            os.kill(pid, signal.SIGCONT)
    return None


def is_launcher(pid):
    with contextlib.suppress(OSError):
        return status_of(pid)["Name"] == ["sandlot-launch"]
    return False


def test_disk_limit_holds_while_a_neighbour_is_being_measured(start_server):
    """The neighbour has many files and is near its limit. Its walk is stopped, as if it took for ever."""
    server = start_server("--pool", "0")
    neighbour, sandbox = server.create(disk_mb=100), server.create(disk_mb=8)
    server.sh(neighbour, "seq 20000 | xargs touch")
    server.sh(neighbour, "for n in $(seq 600); do head -c 8M /dev/zero >more; rm more; sleep 0.05; done &")
    walker = wait_until(lambda: stop_walker_of(server, neighbour), "the neighbour is measured", seconds=30)
    try:
        flood = "for n in $(seq 16); do head -c 2M /dev/zero >$n; done; sleep 20"
        assert server.run(sandbox, command=flood)["limit"] == "disk"
        assert status_of(walker)["State"][0] == "T"
        server.call("DELETE", f"/v1/sandboxes/{neighbour}")
        wait_until(lambda: walker not in family_of(server.process.pid), "the walk ends with its sandbox")
    finally:
        if walker in family_of(server.process.pid):
            os.kill(walker, signal.SIGKILL)


def test_disk_under_the_limit_is_usable(any_user):
    assert any_user.sh("head -c 8M /dev/zero >fits; sleep 0.3", "--disk", "16M")["outcome"] == "ok"


def test_output_flood_keeps_head_and_tail_and_the_program_runs_on(any_user):
    result = any_user.sh("seq 5000000; seq 5000000 >&2; echo x >end", "--expect", "end")
    assert (result["outcome"], result["truncated"]) == ("ok", True)
    for stream in ("stdout", "stderr"):
        text = result[stream]
        assert result[f"{stream}_bytes"] == 38_888_896
        assert MIB / 2 < len(text) < MIB + 200
        assert (text[:4], text[-16:]) == ("1\n2\n", "4999999\n5000000\n")


def test_timeout_interrupts_an_output_flood(any_user):
    result = any_user.sh("yes | head -c 2G; sleep 20", "--timeout", "0.5")
    assert (result["outcome"], result["truncated"]) == ("timeout", True)


def test_cpu_limit(any_user):
    """The program first asks for every core, as a limit by affinity alone would let it."""
    code = """if True:
        import contextlib, os, time
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, range(1024))
        end = time.monotonic() + 0.8
        child = os.fork()
        while time.monotonic() < end:
            pass
        child and os.wait()
    """
    result = any_user.run(code, "--cpus", "1")
    assert result["outcome"] == "ok"
    assert result["cpu_ms"] < 1.3 * result["duration_ms"]


def test_sandbox_cannot_take_every_inotify_instance_from_its_sibling(any_user):
    take = "import ctypes; print(sum(ctypes.CDLL(None).inotify_init() >= 0 for _ in range({})))"
    greedy = any_user.popen("run", "-c", take.format(200) + "; input()", stdin=subprocess.PIPE)
    assert int(greedy.stdout.readline()) > 0
    assert output_of(any_user.run(take.format(1))) == "1\n"


@pytest.mark.backends("default", "podman")
def test_timeout_counts_the_processor_time_of_every_process(any_user):
    burn = "import time\nwhile time.process_time() < 0.2: pass\nprint('burnt'); time.sleep(30)"
    result = any_user.sh(f'python3 -c "{burn}"; true', "--timeout", "4")
    assert (result["outcome"], result["stdout"]) == ("timeout", "burnt\n")
    assert result["cpu_ms"] >= 200


def test_warm_run_is_not_charged_for_libraries_that_it_only_names(any_user):
    [result] = any_user.batch([{"code": "import time; time.sleep(0.5)  # pandas", "memory_mb": 16}])
    assert (result["outcome"], result["limit"]) == ("ok", None)
    assert [attempt["method"] for attempt in result["attempts"]] == ["warm"]
