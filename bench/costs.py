"""The report's tables of figures that have a bound of their own, and no peer."""

import subprocess
import tempfile
import time
from pathlib import Path

import targets
from machine import HERE, Machine
from report import Row, Table

STANDARD_HEADERS = ["complex", "vector", "map", "memory", "functional", "iostream"]


def bounded(title: str, figures: list[tuple[str, float, float]], is_least: bool = False) -> Table:
    """Each figure comes with its upper bound, or its lower bound if `is_least`."""
    rows: list[Row] = []
    for name, value, bound in figures:
        verdict = targets.verdict(value >= bound if is_least else value <= bound)
        rows.append({"figure": name, "measured": value, "target": bound, "verdict": verdict})
    return Table(title, ["figure", "measured", "target", "verdict"], rows, judged="measured")


def compile_time_ratio() -> float:
    """Uses the best of five timings of each program, taken alternately."""
    with tempfile.TemporaryDirectory() as folder:
        baseline = Path(folder) / "baseline.cpp"
        baseline.write_text(
            "".join(f"#include <{name}>\n" for name in STANDARD_HEADERS) + "int main() {}\n"
        )
        options = ["-std=c++20", "-O2", "-c", "-o", f"{folder}/out.o", f"-I{HERE.parent}/include"]

        def seconds(source: Path) -> float:
            start = time.perf_counter()
            subprocess.run(["g++", *options, str(source)], check=True)
            return time.perf_counter() - start

        pairs = [(seconds(HERE.parent / "examples/tour.cpp"), seconds(baseline)) for _ in range(5)]
    return min(ours for ours, _ in pairs) / min(standard for _, standard in pairs)


def footprint(machine: Machine) -> Table:
    with tempfile.TemporaryDirectory() as cache:
        machine.figures("weft_footprint", WEFT_CACHE_DIR=cache)
        second = machine.figures("weft_footprint", WEFT_CACHE_DIR=cache)
    figures = [
        ("second_process", value, 0.0) if name == "compiles" else (name, value, 1.01)
        for name, value in second.items()
    ]
    return bounded("Other costs", [*figures, ("header_compile", compile_time_ratio(), 2.0)])


def warm_calls(machine: Machine) -> Table:
    """Reads the rows of `weft_recording` that have many operations."""
    rows = [line.strip("| ").split(" | ") for line in machine.lines("weft_recording")[2:]]
    figures = [(row[0], float(row[4]), targets.WARM_CALL) for row in rows if int(row[1]) > 1]
    return bounded("A warm call, against the same under `frozen`", figures)


def sweeps(machine: Machine) -> Table:
    with tempfile.TemporaryDirectory() as cache:
        figures = machine.figures("weft_fft_sweep", "lengths", "6000", WEFT_CACHE_DIR=cache)
        figures |= machine.figures("weft_fft_sweep", "plans", "300", WEFT_CACHE_DIR=cache)
    return bounded("FFT sweeps", [(n, value, targets.SWEEPS[n]) for n, value in figures.items()])


def layouts(machine: Machine, sizes: list[str]) -> Table:
    figures, others = [], []
    for line in machine.lines("weft_layouts", *sizes):
        name, _, value = line.partition(" ")
        if name in targets.LEAST_OF_LAYOUTS:
            figures.append((name, float(value), targets.LEAST_OF_LAYOUTS[name]))
        else:
            others.append(line)
    table = bounded("Random layouts, as a fraction of a copy's bandwidth", figures, is_least=True)
    table.notes = ["```", *others, "```"] if others else []
    return table
