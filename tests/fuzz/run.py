"""Run fuzz targets, one after another, each in a new folder that holds all that it writes.

A target's NAME.dict is its dictionary, and the entries called `seed` are also its first inputs. What a timed
run learns is kept in BUILD/corpus for the next, and an input that fails is kept in BUILD.
"""

import argparse
import codecs
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGETS = sorted(path.stem for path in HERE.glob("*.dict"))
# Otherwise GLib's own allocator would hide small blocks from AddressSanitizer.
ENVIRONMENT = {"G_SLICE": "always-malloc", "UBSAN_OPTIONS": "print_stacktrace=1"}


def write_seeds(dictionary, folder):
    folder.mkdir()
    for number, seed in enumerate(re.findall(r'^seed="(.*)"$', dictionary.read_text(), re.MULTILINE)):
        (folder / str(number)).write_bytes(codecs.decode(seed, "unicode_escape").encode("latin-1"))


def fuzz(name, options):
    """Prints a line of figures, and returns whether nothing was found."""
    build, dictionary = options.build.resolve(), HERE / f"{name}.dict"
    command = [build / name, f"-dict={dictionary}", f"-artifact_prefix={build}/{name}-"]
    command += ["-max_len=4096", "-timeout=60", "-print_final_stats=1"]
    if options.runs:
        command += [f"-runs={options.runs}", "-seed=1"]
    else:
        (build / "corpus" / name).mkdir(parents=True, exist_ok=True)
        command += [f"-max_total_time={options.seconds}", build / "corpus" / name]

    started, cpu_before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory(prefix="sandlot-fuzz-") as folder:
        write_seeds(dictionary, Path(folder, "seeds"))
        done = subprocess.run(
            [*command, "seeds"], cwd=folder, env=os.environ | ENVIRONMENT, capture_output=True
        )
    log = done.stderr.decode(errors="replace")
    if done.returncode:
        print(f"{name}: FAILED\n{log[-8000:]}{done.stdout.decode(errors='replace')}", flush=True)
        return False
    executions = int(re.search(r"number_of_executed_units: (\d+)", log)[1])
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
    print(
        f"{name}: {executions:,} runs in {time.monotonic() - started:.0f} s, {cpu:.1f} s of CPU", flush=True
    )
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, metavar="BUILD", help="the folder of the built targets")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--runs", type=int, help="instead, this many inputs, from the seeds alone")
    options = parser.parse_intermixed_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no target named {', '.join(unknown)}: choose from {', '.join(TARGETS)}")
    passed = [fuzz(name, options) for name in options.targets or TARGETS]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
