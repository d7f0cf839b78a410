"""Rows for a server reached through a slot port, beside the same one on the host, reached directly."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from .measure import Row, output_of, require
from .server import serving

CLIENTS = 8
BULK_BYTES = 500 << 20
WEB_SERVER = f"""
const block = Buffer.alloc(1 << 20);
const server = require("http").createServer(async (request, reply) => {{
  if (request.url === "/") return reply.writeHead(200, {{ "Content-Length": 2 }}).end("ok");
  reply.setHeader("Content-Length", {BULK_BYTES});
  for (let sent = 0; sent < {BULK_BYTES}; sent += block.length)
    if (!reply.write(block)) await require("events").once(reply, "drain");
  reply.end();
}});
server.keepAliveTimeout = 0;
server.listen(process.env.PORT, "127.0.0.1", () => console.log(`http://127.0.0.1:${{server.address().port}}`));
"""


@contextmanager
def compare(work: str, unit: str, measure: Callable[[str], float], scratch: Path) -> Iterator[Row]:
    command, environment = ["node", "-e", WEB_SERVER], {**os.environ, "PORT": "0"}
    with (
        serving(scratch) as server,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as node,
    ):
        try:
            direct = node.stdout.readline().decode().strip() if node.stdout else ""
            service = server.call(
                "POST", server.create() + "/services", code=WEB_SERVER, language="javascript"
            )
            yield Row(
                work=work,
                peer_name="direct",
                ours=lambda: measure(service["url"]),
                peer=lambda: measure(direct),
                samples=5,
                target=0.5,
                unit=unit,
                higher_is_better=True,
            )
        finally:
            node.terminate()


def request_rate(url: str, count: int, *flags: str) -> float:
    report = output_of(["ab", "-q", "-n", str(count), "-c", str(CLIENTS), *flags, url + "/"]).decode()
    figures = dict(re.findall(r"^(.+?): +([\d.]+)", report, re.MULTILINE))
    require("bytes received", figures["HTML transferred"], str(count * len("ok")))
    require("kept-alive requests", figures.get("Keep-Alive requests"), str(count) if flags else None)
    return float(figures["Requests per second"])


def megabytes_a_second(url: str) -> float:
    figures = "%{size_download} %{speed_download}"
    size, speed = output_of(
        ["curl", "-sf", "--noproxy", "*", "-o", os.devnull, "-w", figures, url + "/bulk"]
    ).split()
    require("bytes received", int(size), BULK_BYTES)
    return float(speed) / 1e6


ROWS: dict[str, Callable[[Path], AbstractContextManager[Row]]] = {
    "slot": partial(
        compare, f"slot, {CLIENTS} kept-alive clients", "/s", lambda url: request_rate(url, 10000, "-k")
    ),
    "connect": partial(compare, "slot, a connection a request", "/s", lambda url: request_rate(url, 2000)),
    "bulk": partial(compare, "slot, a download of 500 MiB", "MB/s", megabytes_a_second),
}
