#!/usr/bin/env python3
"""Measures what a program's first run, with an empty kernel cache, takes more than its second.

    bench/first_run.py build/bin [OTHER/bin] [--program "shallow_water jet 42"]...

The programs are examples, from each folder that is named. With two folders, such as builds of two
commits, the table also has the first's time over the second's. WEFT_DEVICE chooses the device, and
`taskset` the number of cores.
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import targets

PROGRAMS = ["classifier", "conjugate_gradients", "fit_diffusion", "sparse_state", "zonal_spectrum"]


class Seconds(NamedTuple):
    wall: float
    processor: float  # of the process and the compilers that it runs


class Measurement(NamedTuple):
    pause: Seconds
    second_run: Seconds
    compiled: int


def run(command: list[str], folder: Path) -> Seconds:
    def processor_time() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    settings = {**os.environ, "WEFT_CACHE_DIR": str(folder / "cache")}
    before = Seconds(time.perf_counter(), processor_time())
    subprocess.run(command, cwd=folder, env=settings, stdout=subprocess.DEVNULL, check=True)
    return Seconds(time.perf_counter() - before.wall, processor_time() - before.processor)


def measure(command: list[str]) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first = run(command, folder)
        kernels = set(folder.glob("cache/*.weft-kernel"))
        second = run(command, folder)
        if set(folder.glob("cache/*.weft-kernel")) != kernels:
            raise SystemExit(f"The second run of {command[0]} compiled a kernel.")
    pause = Seconds(first.wall - second.wall, first.processor - second.processor)
    return Measurement(pause, second, len(kernels))


def median(measurements: list[Measurement]) -> Measurement:
    def middle(times: list[Seconds]) -> Seconds:
        return Seconds(*map(statistics.median, zip(*times, strict=True)))

    pauses, second_runs = [it.pause for it in measurements], [it.second_run for it in measurements]
    return Measurement(middle(pauses), middle(second_runs), measurements[0].compiled)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a build's programs")
    parser.add_argument("other", type=Path, nargs="?", help="those of a build to compare with")
    parser.add_argument("--program", action="append", help="a name, with any arguments")
    parser.add_argument("--repeats", type=int, default=3, help="the median of so many is shown")
    options = parser.parse_args()
    folders = [folder.resolve() for folder in (options.folder, options.other) if folder]

    print("| program | build | kernels compiled | pause, s | processor, s | second run, s |")
    print("|---|---|--:|--:|--:|--:|")
    for program in options.program or PROGRAMS:
        name, *arguments = program.split()
        rounds = [
            [measure([str(folder / name), *arguments]) for folder in folders]
            for _ in range(options.repeats)
        ]
        results = [median(list(column)) for column in zip(*rounds, strict=True)]
        rows = [(it.compiled, *it.pause, it.second_run.wall) for it in results]
        for folder, (count, *times) in zip(folders, rows, strict=True):
            print(f"| {program} | {folder} | {count} |", *(f"{t:.3f} |" for t in times), flush=True)
        if len(rows) == 2:
            ratios = (f"{a / b:.2f} |" for a, b in zip(rows[0][1:], rows[1][1:], strict=True))
            print(f"| {program} | ratio | |", *ratios, flush=True)
    if options.other:
        print(f"\nAgainst commit 68f3adc, the target for a pause is {targets.FIRST_RUN}.")


if __name__ == "__main__":
    main()
