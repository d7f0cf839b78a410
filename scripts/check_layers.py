"""Checks the includes in src/ against the table of folders in docs/architecture.md.

A folder may include only itself and the folders above it in that table, so no two include each other.
A folder that both programs link may include none that is marked as being in sandlot-http alone.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROW = re.compile(r"^\| `src/([\w/]+)/`( \*)? \|", re.MULTILINE)
INCLUDE = re.compile(r'#\s*include "([^"]+)"')


@dataclass(frozen=True)
class Layer:
    rank: int
    http_only: bool


def read_layers(page: Path) -> dict[Path, Layer]:
    rows = ROW.findall(page.read_text(encoding="utf-8"))
    return {Path(folder): Layer(rank, bool(mark)) for rank, (folder, mark) in enumerate(rows)}


def check_includes(source: Path, own: Layer, layers: dict[Path, Layer]) -> Iterator[str]:
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if not (include := INCLUDE.match(line)):
            continue
        used = layers.get(Path(include[1]).parent)
        if not used:
            yield f"{source}:{number}: {include[1]} does not start with a folder that is in the table"
        elif used.rank > own.rank:
            yield f"{source}:{number}: {include[1]} is in a folder that is further down the table"
        elif used.http_only and not own.http_only:
            yield f"{source}:{number}: {include[1]} is in sandlot-http alone, and this file is not"


def check_build_file(folder: Path, own: Layer) -> Iterator[str]:
    build_file = folder / "meson.build"
    if not build_file.is_file():
        yield f"{folder}: has no meson.build"
    elif ("http_sources +=" in build_file.read_text(encoding="utf-8")) != own.http_only:
        yield f"{build_file}: disagrees with the table on whether the folder is in sandlot-http alone"


def find_faults() -> Iterator[str]:
    src = Path("src")
    layers = read_layers(Path("docs/architecture.md"))
    folders = {source.parent.relative_to(src) for source in src.rglob("*.[ch]")}
    for folder in sorted(folders - layers.keys()):
        yield f"{src / folder}: is not in the table"
    for folder, own in layers.items():
        if folder not in folders:
            yield f"{src / folder}: is in the table, but has no source"
            continue
        yield from check_build_file(src / folder, own)
        for source in sorted((src / folder).glob("*.[ch]")):
            yield from check_includes(source, own, layers)


if __name__ == "__main__":
    faults = list(find_faults())
    if faults:
        sys.exit("\n".join([*faults, "The table is under `Source` in docs/architecture.md."]))
