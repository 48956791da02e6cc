"""The report's tables of how Weft's time scales with threads, elements and graph nodes."""

import os
import tempfile

import targets
from machine import Machine, Times
from report import FAILED, Row, Table

# One workload for each memory access pattern. All thirteen would take over a minute.
SCALED = ["triad", "transpose_add", "stencil", "sum"]


def scaling(machine: Machine, only: list[str], sizes: list[str]) -> Table:
    streaming = machine.workloads("--cpu", "--grow")
    names = [name for name in only if name in streaming] if only else SCALED
    counts = [str(n) for n in (1, 2, 4, 8, 16) if n <= len(os.sched_getaffinity(0))]
    programs = ["weft_bench", *filter(machine.has, ["weft_bench_host"])] if names else []
    times: dict[str, Times] = {count: {} for count in counts}
    with tempfile.TemporaryDirectory() as cache:
        for count in counts:
            settings = {"WEFT_DEVICE": "cpu", "WEFT_THREADS": count, "WEFT_CACHE_DIR": cache}
            for program in programs:
                times[count] |= machine.times(
                    program, *sizes, "--only", ",".join(names), **settings
                )
    rows: list[Row] = []
    for name in names:
        for side, title in {"weft": "Weft", "loop": "loop"}.items():
            own = {count: times[count].get((name, side)) for count in counts}
            first, last = own[counts[0]], own[counts[-1]]
            if any(own.values()):
                gain = first / last if first and last else None
                rows.append({"workload": name, "by": title, **own, "speed-up": gain})
    return Table("Threads", ["workload", "by", *counts, "speed-up"], rows)


def growth(machine: Machine, only: list[str], sizes: list[str], known: Times) -> Table:
    """`known` has the times at the usual size that this run has taken already."""
    names = [name for name in machine.workloads("--grow") if name in only or not only]
    if missing := [name for name in names if (name, "weft") not in known]:
        known = known | machine.times("weft_bench", *sizes, "--only", ",".join(missing))
    grown = (
        machine.times("weft_bench", *sizes, "--grow", "--only", ",".join(names)) if names else {}
    )
    rows: list[Row] = []
    for name in names:
        usual, large = known.get((name, "weft")), grown.get((name, "weft"))
        rows.append({"workload": name, "1×": usual or FAILED, "10×": large or FAILED})
        if usual and large:
            ratio = large / 10 / usual
            verdict = targets.verdict(ratio <= targets.GROWTH)
            rows[-1] |= {"ratio": ratio, "target": targets.GROWTH, "verdict": verdict}
    columns = ["workload", "1×", "10×", "ratio", "target", "verdict"]
    note = "The ratio is the time for an element at ten times the size, over that at the usual one."
    return Table("Ten times the size", columns, rows, notes=[note])


def planning(machine: Machine, small: bool) -> Table:
    nodes = [100, 200] if small else [1_000, 10_000, 100_000]
    heads = [f"{count:,} nodes" for count in nodes]
    rows: list[Row] = []
    for line in machine.lines("weft_planning", "--nodes", ",".join(map(str, nodes))):
        form, *words = line.split()
        *times, ratio = map(float, words)
        target = targets.PLANNING_GROWTH
        rows.append({"graph": form, **dict(zip(heads, times, strict=True)), "ratio": ratio})
        rows[-1] |= {"target": target, "verdict": targets.verdict(ratio <= target)}
    note = "Microseconds a node to trace and plan. The ratio is the last time over the first."
    return Table("Planning", ["graph", *heads, "ratio", "target", "verdict"], rows, notes=[note])
