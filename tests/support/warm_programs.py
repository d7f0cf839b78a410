"""Programs that must behave alike in a warm run, a cold run and plain Python.

Each is either source text or a whole request.
"""

NOISY = """
class Noisy:
    def __init__(self, name): self.name = name
    def __del__(self): print("finalised", self.name)
"""

POOL = """
import multiprocessing
def square(n): return n * n
if __name__ == "__main__":
    with multiprocessing.get_context("%s").Pool(2) as pool:
        print(pool.map(square, range(5)))
"""

IDENTITY = {
    "empty": "",
    "globals": "print({name: value for name, value in globals().items() if name != '__loader__'})",
    "loader": "print(type(__loader__).__name__, __loader__.name, __loader__.path, __file__)",
    "main_module": "import __main__\nx = 4\nprint(__main__.x, vars(__main__) is globals(), __main__)",
    "docstring": '"""Words."""\nx: int = 1\nimport __main__\nprint(__doc__, __main__.__annotations__)',
    "argv": {
        "code": "import sys\nprint(sys.argv, getattr(sys, 'orig_argv', [])[1:])",
        "argv": ["a b", "", "é", "-c"],
    },
    "path": "import sys\nprint(sys.path)",
    "flags": """
import gc, sys
print(sys.flags, sys.executable, sys.prefix, gc.isenabled(), gc.get_threshold())
""",
    "environment": {
        "code": """
import os
print(os.environ['V'], os.getenv('E'))
os.environ['W'] = 'w'
os.system('echo $V$W')
""",
        "env": {"V": "a=b 'é'", "E": ""},
    },
    "descriptors": "import os\nprint(sorted(os.listdir('/proc/self/fd')))",
    "signals": "import signal as s\nprint([s.getsignal(n) for n in range(1, 32)], s.pthread_sigmask(0, []))",
    "kernel_signals": "print([x for x in open('/proc/self/status') if x.startswith(('SigIgn', 'SigBlk'))])",
    "user": """
import getpass, os, pathlib
print(os.getuid(), getpass.getuser(), pathlib.Path.home(), os.umask(0))
""",
    "locale": "import locale, time\nprint(locale.getlocale(), locale.getpreferredencoding(), time.tzname)",
    "temporary_file": "import tempfile\nwith tempfile.TemporaryFile() as f: print(tempfile.gettempdir())",
    "local_import": {"code": "import helper\nprint(helper.__file__)", "files": {"helper.py": "print('in')"}},
    "import_of_new_file": "open('made.py', 'w').write('x = 3')\nimport made\nprint(made.x)",
    "data_named_like_a_module": {"code": "import json\nprint(json.dumps(1))", "files": {"json.txt": "x"}},
    "own_source": "import inspect\ndef f():\n    return 1\nprint(inspect.getsource(f))",
    "pickle": "import pickle\nclass P: pass\nprint(type(pickle.loads(pickle.dumps(P()))))",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass P:\n    x: 'int'\nprint(P(1))",
    "doctest": "def f():\n    '''\n    >>> f()\n    2\n    '''\nimport doctest\nprint(doctest.testmod())",
    "argparse": {"code": "import argparse\nargparse.ArgumentParser().parse_args()", "argv": ["--no"]},
    "warning": "import warnings\nwarnings.warn('old', DeprecationWarning)\nprint(1 is 1)",
    "logging": "import logging\nlogging.warning('careful')",
    "seeded_random": "import random\nrandom.seed(4)\nprint(random.random())",
}

SOURCE_TEXT = {
    "bom": "\ufeffprint('é')\nraise ValueError",
    "crlf": "x = '''a\r\nb'''\r\nprint(repr(x))\r\n1 / 0\r\n",
    "coding_line": "# coding: latin-1\nprint(ascii('é'))",
    "shebang": "#!/usr/bin/env python3\n\n\nprint(1)",
    "syntax_error": "print('never')\nx = = 1\n",
    "unclosed_bracket": "print(1,\n2\n",
    "indentation_error": "if 1:\nprint(1)\n",
    "misplaced_return": "return 1\n",
}

STREAMS = {
    "stdin": {"code": "import sys\nprint(input('? '), sys.stdin.read())", "stdin": "one\r\ntwo é\n"},
    "no_stdin": "input()",
    "stream_objects": """
import sys
for s in sys.stdin, sys.stdout, sys.stderr:
    print(s, s.errors, s.seekable(), s.isatty(), s.line_buffering, s.write_through, type(s.buffer))
print(sys.stdout is sys.__stdout__)
""",
    "bytes_out": "import os, sys\nprint('a')\nsys.stdout.buffer.write(b'\\xff\\0')\nos.write(1, b'c')",
    "rewrapped_stdout": "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer)\nprint('kept')",
    "reopened_stdout": "out = open(1, 'w', closefd=False)\nout.write('kept')",
    "detached_stdout": "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.detach())\nprint('kept')",
    "stdout_to_file": "import sys\nsys.stdout = open('out.txt', 'w')\nprint('kept')",
    "closed_stdout": "import sys\nsys.stdout.close()",
    "deleted_stdout": "import sys\nprint('kept')\ndel sys.stdout",
    "deleted_stderr": "import sys\nprint('kept')\ndel sys.stderr",
    "failed_flush": "import sys\nsys.stdout = open('/dev/full', 'w')\nprint('lost')",
    "c_stdio": """
import ctypes
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
libc.fputs(b"kept", ctypes.c_void_p(libc.fopen(b"out.txt", b"w")))
""",
}

ENDINGS = {
    "exception": "def f():\n    raise ValueError('é\\ud800')\nprint('before')\nf()",
    "chained": "try:\n    {}['k']\nexcept KeyError as e:\n    raise RuntimeError('outer') from e",
    "suggestion": "import math\nmath.sqr",
    "missing_import": "import absent_module",
    "library_frames": "import json\njson.loads('{')",
    "broken_str": "class E(Exception):\n    def __str__(self): raise TypeError\nraise E",
    "frozen_exception": """
import dataclasses
@dataclasses.dataclass(frozen=True)
class E(Exception): 0
raise E
""",
    "printed_traceback": "import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()",
    "hook": """
import sys
sys.excepthook = lambda k, e, t: print(k, t.tb_lineno, t.tb_next, sys.exc_info())
1 / 0
""",
    "failing_hook": "import sys\nsys.excepthook = lambda *a: [][0]\n1 / 0",
    "exiting_hook": "import sys\nsys.excepthook = lambda *a: sys.exit(7)\n1 / 0",
    "exit_none": "exit()",
    "exit_number": "import sys\nsys.exit(3)",
    "exit_negative": "raise SystemExit(-2)",
    "exit_wraps": "raise SystemExit(256)",
    "exit_huge": "raise SystemExit(2**80)",
    "exit_true": "raise SystemExit(True)",
    "exit_text": "raise SystemExit('gave up')",
    "exit_tuple": "raise SystemExit(1, 2)",
    "hard_exit": "import os\nopen('out.txt', 'w').close()\nos._exit(5)",
    "interrupt": "import atexit, signal\natexit.register(print, 'bye')\nsignal.raise_signal(signal.SIGINT)",
    "terminated": "import os\nprint('a')\nos.kill(os.getpid(), 15)",
    "recursion_error": "def f(): f()\nf()",
    "recursion_depth": """
import sys
def depth(n):
    try: return depth(n + 1)
    except RecursionError: return n
print(sys.getrecursionlimit(), depth(0))
sys.setrecursionlimit(200)
print(sys.getrecursionlimit(), depth(0))
""",
}

FINALISATION = {
    "atexit": "import atexit\natexit.register(print, 1)\natexit.register(print, 2)\nraise SystemExit(4)",
    "atexit_cleared": "import atexit\natexit._clear()\natexit.register(print, 1)",
    "flush_order": """
import os, sys
os.dup2(1, 2)
for name in ("stdout", "stderr"):
    getattr(sys, name).reconfigure(write_through=False, line_buffering=False)
    getattr(sys, name).write(name)
""",
    "del_order": NOISY + "a = Noisy('a')\nb = Noisy('b')\n_c = Noisy('c')",
    "del_cycle": NOISY + "a = Noisy('a')\na.me = a\ndel a",
    "del_after_exception": NOISY + "def f():\n    local = Noisy('local')\n    1 / 0\nf()",
    "del_after_exit": NOISY + "def f():\n    local = Noisy('local')\n    exit(2)\nf()",
    "del_in_import": {"code": "import helper", "files": {"helper.py": NOISY + "a = Noisy('a')"}},
    "del_held_by_typing": NOISY + "import typing\nx: typing.List[Noisy] = [Noisy('a')]",
    "generator": "def g():\n    try: yield\n    finally: print('closed')\nit = g()\nnext(it)",
    "weakref_finalize": "import weakref\nclass A: pass\na = A()\nweakref.finalize(a, print, 'gone')",
    "unclosed_file": "f = open('out.txt', 'w')\nf.write('kept')",
    "unclosed_file_in_cycle": "f = open('out.txt', 'w')\nf.write('kept')\ndef g(): pass",
    "unclosed_file_held_by_module": "import json\njson.f = open('out.txt', 'w')\njson.f.write('kept')",
    "unclosed_wrapper": "import bz2\nf = bz2.BZ2File('out.txt', 'w')\nf.write(b'kept')",
    "unclosed_database": """
import sqlite3
db = sqlite3.connect('data.db')
db.executescript('pragma journal_mode = wal; create table t (x)')
""",
    "log_file": "import logging\nlogging.basicConfig(filename='out.txt')\nlogging.error('kept')",
    "temporary_file_removed": "import tempfile\nf = tempfile.NamedTemporaryFile(dir='.')",
}

CONCURRENCY = {
    "thread_joined": "import threading\nthreading.Timer(0.05, print, ['late']).start()",
    "daemon_thread": """
import threading, time
def spin():
    while True: time.sleep(0.001)
threading.Thread(target=spin, daemon=True).start()
f = open('out.txt', 'w')
print(threading.current_thread().name, threading.active_count())
""",
    "executor": "import concurrent.futures as c\nc.ThreadPoolExecutor().submit(print, 'ran')",
    "asyncio": "import asyncio\nprint(asyncio.run(asyncio.sleep(0.01, 'slept')))",
    "subprocess": """
import subprocess, sys
print(subprocess.run([sys.executable, '-c', 'print(2)']).returncode)
""",
    "fork": "import os\nif os.fork() == 0: raise ValueError('child')\nprint(os.wait()[1])",
    "fork_reseeds": """
import os, random
read, write = os.pipe()
if os.fork() == 0:
    os.write(write, random.randbytes(8))
else:
    print(os.read(read, 8) == random.randbytes(8), os.wait()[1])
""",
    "pool_fork": POOL % "fork",
    "pool_spawn": POOL % "spawn",
    "pool_forkserver": POOL % "forkserver",
}

DATA = {
    "numpy": """
import numpy as np
np.random.seed(1)
print(np.random.rand(), np.ones((300, 300)).dot(np.eye(300)))
""",
    "numpy_warning": "import numpy as np\nprint(np.ones(1) / 0)",
    "pandas": "import pandas as pd\npd.DataFrame({'a': [1, 2]}).describe().to_csv('out.txt')",
    "pandas_error": "import pandas as pd\npd.DataFrame()['absent']",
    "pandas_unclosed_file": "import pandas as pd\nf = open('out.txt', 'w')\nf.write(str(pd.Series([1])))",
    "pyplot": """
import os
import matplotlib.pyplot as plt
print(sorted(os.listdir('/proc/self/fd')), plt.get_fignums())
plt.plot([1, 2])
plt.title('words')
plt.savefig('out.txt', format='png')
""",
}

PROGRAMS = IDENTITY | SOURCE_TEXT | STREAMS | ENDINGS | FINALISATION | CONCURRENCY | DATA
