"""Write the C file that embeds a folder's sources and the given files, as NAMEs[] and NAME_count.

Usage: embed.py OUTPUT NAME FOLDER FILE...
"""

import hashlib
import sys
from pathlib import Path

SOURCE_SUFFIXES = {".css", ".html", ".js", ".mjs", ".py", ".sh", ".svg"}


def source_for(name: str, files: dict[str, Path]) -> str:
    lines = ['#include "base/asset.h"']
    rows = []
    for index, (place, path) in enumerate(sorted(files.items())):
        start, end = f"{name}_{index}", f"{name}_{index}_end"
        # The digest changes this file, and so rebuilds it, whenever an asset changes.
        lines.append(f"/* {hashlib.sha256(path.read_bytes()).hexdigest()} */")
        lines.append(
            f'__asm__(".pushsection .rodata; {start}: .incbin \\"{path.resolve()}\\"; {end}: .popsection");'
        )
        lines.append(f'extern const char __attribute__((visibility("hidden"))) {start}[], {end}[];')
        rows.append(f'{{ "{place}", {start}, {end} }},')
    lines += [f"const struct asset {name}s[] = {{", *rows, "};", f"const size_t {name}_count = {len(rows)};"]
    return "\n".join(lines) + "\n"


def main() -> None:
    output, name, folder = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    files = {path.name: path for path in map(Path, sys.argv[4:])}
    for path in folder.rglob("*"):
        if path.suffix in SOURCE_SUFFIXES:
            files[path.relative_to(folder).as_posix()] = path
    source = source_for(name, files)
    if not output.exists() or output.read_text() != source:
        output.write_text(source)


if __name__ == "__main__":
    main()
