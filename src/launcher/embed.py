"""Write the C file that embeds the given programs and every file of the runtime folder.

Usage: embed.py OUTPUT RUNTIME_FOLDER PROGRAM...
"""

import hashlib
import sys
from pathlib import Path


def source_for(files: dict[str, Path]) -> str:
    lines = ['#include "launcher/assets.h"']
    rows = []
    for index, (name, path) in enumerate(sorted(files.items())):
        start, end = f"asset_{index}", f"asset_{index}_end"
        # The digest changes this file, and so rebuilds it, whenever an asset changes.
        lines.append(f"/* {hashlib.sha256(path.read_bytes()).hexdigest()} */")
        lines.append(
            f'__asm__(".pushsection .rodata; {start}: .incbin \\"{path.resolve()}\\"; {end}: .popsection");'
        )
        lines.append(f'extern const char __attribute__((visibility("hidden"))) {start}[], {end}[];')
        rows.append(f'{{ "{name}", {start}, {end} }},')
    lines += ["const struct asset assets[] = {", *rows, "};", f"const size_t asset_count = {len(rows)};", ""]
    return "\n".join(lines)


def main() -> None:
    output, runtime, *programs = map(Path, sys.argv[1:])
    files = {program.name: program for program in programs}
    for path in runtime.rglob("*"):
        if path.suffix in {".py", ".js", ".mjs", ".sh"}:
            files[path.relative_to(runtime).as_posix()] = path
    source = source_for(files)
    if not output.exists() or output.read_text() != source:
        output.write_text(source)


if __name__ == "__main__":
    main()
