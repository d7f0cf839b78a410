"""Runs on the host: prints the sources that its apt would use, for the gateway."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import shlex
import subprocess
from pathlib import Path

LOGIN = re.compile(r"machine\s+(\S+)\s+login\s+(\S+)\s+password\s+(\S+)")


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def authorization(url: str, login_files: list[Path]) -> str | None:
    """As apt does, gives a login that names no scheme to HTTPS alone."""
    for path in login_files:
        with contextlib.suppress(OSError):
            for machine, user, password in LOGIN.findall(re.sub(r"(?m)^\s*#.*", "", path.read_text())):
                prefix = machine if "://" in machine else f"https://{machine}"
                if url.startswith(prefix.rstrip("/") + "/"):
                    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
    return None


def sources() -> dict[tuple[str, str], set[str]]:
    """The components of each URL and suite. A flat repository has none."""
    fields = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    listing = output_of(
        "apt-get", "indextargets", "--no-release-info", "--format", fields, "Created-By: Packages"
    )
    found: dict[tuple[str, str], set[str]] = {}
    for line in listing.splitlines():
        url, suite, component = line.split(" ")
        flat = not component or component.startswith("$")
        found.setdefault((url, suite or "./"), set()).update([] if flat else [component])
    return found


def main() -> None:
    names = ("file", "Dir::Etc::netrc/f", "parts", "Dir::Etc::netrcparts/d", "ca", "Acquire::https::CaInfo")
    settings = dict(word.split("=", 1) for word in shlex.split(output_of("apt-config", "shell", *names)))
    login_files = [Path(settings["file"]), *sorted(Path(settings["parts"]).glob("*.conf"))]
    indexes = [
        {
            "url": url,
            "suites": " ".join([suite, *sorted(parts)]),
            "authorization": authorization(url, login_files),
        }
        for (url, suite), parts in sources().items()
    ]
    print(json.dumps({"indexes": indexes, "ca_file": settings.get("ca")}))


main()
