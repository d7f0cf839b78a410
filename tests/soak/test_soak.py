"""Long load, for `make soak`. SANDLOT_SOAK_SHARE=0.1 does a tenth of it."""

import contextlib
import http.client
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.host_processes import family_of, status_of
from support.program import wait_until

SHARE = float(os.environ.get("SANDLOT_SOAK_SHARE", "1"))
RUNS = round(100_000 * SHARE)
KILLS = round(200 * SHARE)
CLIENTS = 64
ROUNDS = 10


def mixed_run(server, sandbox, number):
    """One of several kinds of run, each with an answer that only this run could give."""
    said = f"print({number} * 3)"
    answer = {"outcome": "ok", "stdout": f"{number * 3}\n"}
    place, fields, expected = random.Random(number).choice(
        [
            (None, {"code": said}, answer),
            (None, {"command": "cat in; ls", "files": {"in": f"{number} "}}, {"stdout": f"{number} in\n"}),
            (None, {"code": f"{said}; exit(7)"}, answer | {"outcome": "error", "exit_code": 7}),
            (sandbox, {"code": said}, answer),
            (sandbox, {"code": f"n = {number}; n * 3", "context": "default"}, {"value": f"{number * 3}"}),
            (sandbox, {"code": f"{said}; 1 / 0", "context": "default"}, answer | {"outcome": "error"}),
            (sandbox, {"command": f"echo $(({number} * 3))", "shell": "one"}, answer | {"state": "kept"}),
            (sandbox, {"command": "tee note", "stdin": f"{number * 3}\n"}, answer),
            (sandbox, {"command": "sleep 30 & wait", "timeout": 0.02}, {"outcome": "timeout"}),
        ]
    )
    result = server.run(place, **{"timeout": 60} | fields)
    assert result == result | expected, (fields, result)


def resources_held(server):
    """What the server and its launcher hold, once the last sandboxes have been cleared away."""
    time.sleep(3)
    family = family_of(server.process.pid)
    ours = [pid for pid in family[:3] if status_of(pid)["Name"][0].startswith("sandlot")]
    groups = [name for _, names, _ in os.walk("/sys/fs/cgroup") for name in names]
    return {
        "processes": len(family),
        "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in ours),
        "threads": sum(len(os.listdir(f"/proc/{pid}/task")) for pid in ours),
        "mounts": sum(Path(f"/proc/{pid}/mountinfo").read_text().count("\n") for pid in ours),
        "cgroups": sum(name.startswith(f"sandlot-{pid}-") for name in groups for pid in ours),
        "files": sum(1 for _ in server.state_dir.rglob("*")),
        "store_kib": sum(path.stat().st_size for path in server.state_dir.glob("sandlot.db*")) >> 10,
        "memory_kib": sum(int(status_of(pid)["RssAnon"][0]) for pid in ours),
    }


def test_mixed_runs_are_all_right_and_nothing_grows(start_server):
    server = start_server("--log-level", "warning")
    each = RUNS // ROUNDS

    def work(numbers):
        client = server.client(server.key)
        sandbox = client.create()
        for number in numbers:
            mixed_run(client, sandbox, number)
        client.call("DELETE", f"/v1/sandboxes/{sandbox}")

    seen = []
    for first in range(0, ROUNDS * each, each):
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(work, (range(first + i, first + each, CLIENTS) for i in range(CLIENTS))))
        seen.append(resources_held(server))
        print(first + each, seen[-1], flush=True)

    # A pooled box may have a Python waiting in it. The store's log fills to 4 MiB before it is reused.
    slack = {"processes": 6, "descriptors": 8, "store_kib": 4500, "memory_kib": 8192}
    grown = {name: last - seen[1][name] for name, last in seen[-1].items()}
    assert {name: growth for name, growth in grown.items() if growth > slack.get(name, 0)} == {}


def test_kills_at_random_moments_lose_nothing_that_was_acknowledged(start_server):
    server = start_server("--log-level", "warning")
    acknowledged = {}
    numbers = itertools.count()

    def work(killed):
        client = server.client(server.key)
        with contextlib.suppress(OSError, http.client.HTTPException):
            while not killed.is_set():
                sandbox = client.create()
                files = acknowledged[sandbox] = {}
                for number in itertools.islice(numbers, 3):
                    name, content = f"f{number}", f"{number}\n" * (1 + number % 5000)
                    if number % 2:
                        client.call("PUT", f"/v1/sandboxes/{sandbox}/files", content.encode(), path=name)
                    elif client.run(sandbox, command=f"cat >{name}", stdin=content)["outcome"] != "ok":
                        break
                    files[name] = content

    checked = 0
    for _ in range(KILLS):
        killed = threading.Event()
        with ThreadPoolExecutor(4) as clients:
            workers = [clients.submit(work, killed) for _ in range(4)]
            time.sleep(random.uniform(0, 0.4))
            server.kill()
            killed.set()
        for worker in workers:
            worker.result()
        server.start()
        for sandbox, files in acknowledged.items():
            assert server.get(sandbox)["state"] == "running"
            for name, content in files.items():
                assert (
                    server.request("GET", f"/v1/sandboxes/{sandbox}/files", path=name).body
                    == content.encode()
                )
                checked += 1
        acknowledged.clear()
        server.delete_all()

    print(f"{checked} acknowledged files outlived {KILLS} kills")
    assert checked > 0
    wait_until(lambda: not list(server.state_dir.glob("sandboxes/*")), "every sandbox's files are gone")
