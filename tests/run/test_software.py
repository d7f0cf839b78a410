"""Ordinary software works inside, under the default limits."""

import json
import zipfile

import pytest

from support.program import output_of

PYTHON_PROGRAMS = {
    "standard-library": (
        "import bz2, ctypes, decimal, json, lzma, sqlite3, ssl, uuid; print(uuid.uuid1().version)",
        "1",
    ),
    "identity": (
        "import getpass, os, pwd; print(getpass.getuser(), pwd.getpwuid(os.getuid()).pw_dir)",
        "user /home/user",
    ),
    "own-host-name": ("import socket; print(socket.gethostbyname(socket.gethostname())[:4])", "127."),
    "certificates": ("import ssl; print(bool(ssl.create_default_context().get_ca_certs()))", "True"),
    "time-zones": (
        "import datetime, zoneinfo\n"
        "print(datetime.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo('Asia/Tokyo')).utcoffset())",
        "9:00:00",
    ),
    "asyncio": (
        "import asyncio\nasync def main():\n"
        " print(await (await asyncio.create_subprocess_shell('exit 4')).wait())\nasyncio.run(main())",
        "4",
    ),
    "pseudo-terminal": ("import os; print(os.isatty(os.openpty()[1]))", "True"),
    "shared-memory": (
        "from multiprocessing.shared_memory import SharedMemory\n"
        "block = SharedMemory(create=True, size=4096); print(block.size); block.unlink()",
        "4096",
    ),
    "threads": (
        "import threading\nbarrier = threading.Barrier(101)\n"
        "for _ in range(100): threading.Thread(target=barrier.wait).start()\nbarrier.wait(); print('met')",
        "met",
    ),
    **{
        f"process-pool-{method}": (
            "import multiprocessing\ndef square(n): return n * n\nif __name__ == '__main__':\n"
            f" with multiprocessing.get_context('{method}').Pool() as pool:\n"
            "  print(sum(pool.map(square, range(10))))",
            "285",
        )
        for method in ("fork", "spawn", "forkserver")
    },
    "data-science": (
        "import numpy, pandas, matplotlib.pyplot as plt\n"
        "frame = pandas.DataFrame(numpy.ones((300, 300)) @ numpy.ones((300, 2)))\n"
        "frame.plot(); plt.savefig('plot.png')\n"
        "print(int(frame[0].sum()), open('plot.png', 'rb').read(4)[1:].decode())",
        "90000 PNG",
    ),
}
SHELL_PROGRAMS = {
    "python-and-pip": ("python -c 'print(1)'; pip --version | cut -c-3", "1\npip"),
    "venv": (
        "python -m venv --without-pip v && v/bin/python -c 'import sys; print(sys.prefix)'",
        "/workspace/v",
    ),
    "node-workers": (
        """node -e 'new (require("worker_threads").Worker)("console.log(42 + [])", {eval: true})'""",
        "42",
    ),
    "gcc-and-make": ("echo 'int main(void) { return 6; }' >a.c; make -s a; ./a; echo $?", "6"),
    "git": (
        "git init -qb main; echo x >a; git add a\n"
        "git -c user.name=A -c user.email=a@example.com commit -qm one\n"
        "git clone -q . /tmp/copy; git -C /tmp/copy log --format=%s",
        "one",
    ),
    "sqlite": ("sqlite3 db 'pragma journal_mode=wal; create table t(n); select count(*) from t'", "wal\n0"),
    "curl": (
        "echo served >page; python -m http.server -b 127.0.0.1 8000 &>/dev/null &\n"
        "until curl -s http://localhost:8000/page; do sleep 0.05; done",
        "served",
    ),
    "archives": ("mkdir d; echo x >d/a; tar czf t.tgz d; mv d e; tar xzf t.tgz; cp -a d f; cat f/a", "x"),
    "text-tools": ("echo 'é b' | awk '{print $1}' | wc -m; whoami; ps -o comm= -p $$; true", "2\nuser\nbash"),
    "programs-in-tmp": ("cp /usr/bin/echo /tmp; /tmp/echo ran", "ran"),
}


@pytest.mark.parametrize("name", PYTHON_PROGRAMS)
def test_python_program(any_user, name):
    code, expected = PYTHON_PROGRAMS[name]
    result = any_user.run(code)
    assert (output_of(result), result["stderr"]) == (expected + "\n", "")


@pytest.mark.parametrize("name", SHELL_PROGRAMS)
def test_shell_program(any_user, name):
    text, expected = SHELL_PROGRAMS[name]
    result = any_user.sh(text, "--timeout", "40")
    assert (output_of(result), result["stderr"]) == (expected + "\n", "")


def test_pip_installs_into_the_sandbox_with_no_flag(any_user):
    with zipfile.ZipFile(any_user.folder("work") / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "def main(): print('installed')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/entry_points.txt", "[console_scripts]\ntiny = tiny:main\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    text = "pip install -q ./*.whl && tiny && python -c 'import tiny; tiny.main()'"
    assert output_of(any_user.sh(text, "--workspace", "work")) == "installed\ninstalled\n"
    assert any_user.run("import tiny")["error"]["name"] == "ModuleNotFoundError"


def test_npm_installs_into_the_sandbox_with_no_flag(any_user):
    any_user.file("work/tiny/package.json", json.dumps({"name": "tiny", "version": "1.0.0", "bin": "cli.js"}))
    any_user.file("work/tiny/cli.js", "#!/usr/bin/env node\nconsole.log('installed')")
    text = "npm install --global --offline ./tiny >&2 && tiny"
    assert output_of(any_user.sh(text, "--workspace", "work")) == "installed\n"


def test_thread_pools_are_sized_to_the_cpu_limit(any_user):
    """On a host of many cores, a thread for each would pass the process limit."""
    code = "import os, numpy; a = numpy.ones((300, 300)); a @ a; print(os.listdir('/proc/self/task'))"
    assert "," not in output_of(any_user.run(code, "--cpus", "1"))
    assert output_of(any_user.sh("nproc", "--cpus", "1")) == "1\n"
