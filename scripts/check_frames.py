"""Write a C file that compiles only if runtime/remote/frames.py agrees with the C headers.

The compiler does the checking and nothing is run, so it holds for the target of a cross-build too.

Usage: check_frames.py FRAMES_PY OUTPUT
"""

import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HEADERS = ["backend/remote/remote_box.h", "base/file_protocol.h", "base/job.h", "base/protocol.h"]
C_TYPES = {"?": "bool", "H": "uint16_t", "i": "int32_t", "I": "uint32_t", "q": "int64_t", "Q": "uint64_t"}


def assertion(condition: str, subject: str) -> str:
    return f'_Static_assert({condition}, "runtime/remote/frames.py has the wrong {subject}");'


def layout_assertions(layout: Any) -> Iterator[str]:
    struct = f"struct {layout.name}"
    yield assertion(f"sizeof({struct}) == {layout.size}", f"size for {struct}")
    for field, (offset, form) in layout.fields.items():
        member, subject = f"(({struct} *)0)->{field}", f"{layout.name}.{field}"
        yield assertion(f"offsetof({struct}, {field}) == {offset}", f"offset for {subject}")
        if form.endswith("s"):  # an array or a struct, which Python handles as bytes
            yield assertion(f"sizeof({member}) == {layout.size_of(field)}", f"size for {subject}")
        else:
            yield assertion(f"_Generic({member}, {C_TYPES[form]}: 1, default: 0)", f"type for {subject}")


def main() -> None:
    frames = runpy.run_path(sys.argv[1])
    lines = ["#include <stddef.h>", *(f'#include "{header}"' for header in HEADERS)]
    for name, value in frames.items():
        if isinstance(value, frames["Layout"]):
            lines += layout_assertions(value)
        elif isinstance(value, int) and name.isupper() and not name.startswith("_"):
            lines.append(assertion(f"{name} == {value}", f"value for {name}"))
    Path(sys.argv[2]).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
