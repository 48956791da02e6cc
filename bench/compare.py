#!/usr/bin/env python3
"""Runs Weft and its peers, and prints Weft's time over the best peer's beside each target.

The peers that this Python has are used. Rows on compiling and on memory follow the timed ones.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The largest ratio that meets the target. 1.03 is level, where the peer is at the memory's limit.
GPU_TARGETS = {
    "first_call": 1.0,
    "sincos": 1.0,
    "stencil": 0.85,
    "softmax": 0.95,
    "cumsum": 0.9,
    "sort": 1.25,
    "normal": 1.0,
    "small_add": 0.5,
    "small_step": 0.75,
    "solve": 1.1,
    "sparse": 1.1,
    "conv": 1.1,
    "denoise_small": 0.5,
    "denoise_large": 0.9,
    "turbulence_small": 0.5,
    "turbulence_large": 0.9,
    "cg": 0.9,
    "rings": 0.005,
    "rings_against_graph": 0.45,
    "upload_dense": 0.25,
    "upload_rows": 0.25,
    "upload_column": 0.3,
    "download_dense": 0.35,
    "download_rows": 0.15,
    "download_column": 0.2,
}
CPU_TARGETS = {"small_add": 1.5, "small_step": 1.5, "fft": 1.1, "matmul": 1.1}
# A transfer also meets its target within this factor of a pinned copy of the bytes that it spans.
PINNED_FACTOR = 1.5
# `rings` also meets its target against the peers at this many microseconds.
RINGS_FLOOR = 70
SWEEP_TARGETS = {
    "lengths_seconds": 75.0,
    "lengths_device_mib": 256.0,
    "lengths_host_mib": 256.0,
    "plans_drift_mib": 16.0,
}
STANDARD_HEADERS = ["complex", "vector", "map", "memory", "functional", "iostream"]


def rows_of(command: list[str | Path], cache: str) -> list[list[str]]:
    environment = {**os.environ, "WEFT_CACHE_DIR": cache}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    if not done.stdout:
        done.check_returncode()
    return [line.split() for line in done.stdout.splitlines()]


def installed_peers(cpu: bool) -> list[str]:
    modules = {"torch": "torch", "inductor": "torch", "jax": "jax"}
    modules = {**({"numpy": "numpy"} if cpu else {"cupy": "cupy"}), **modules}
    return [peer for peer, module in modules.items() if importlib.util.find_spec(module)]


def print_row(*cells: str) -> None:
    print(f"| {cells[0]:<26} | " + " | ".join(f"{cell:>10}" for cell in cells[1:]) + " |")


def print_head(*titles: str) -> None:
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def target_for(name: str, cpu: bool) -> float:
    if name.startswith("kernel_"):
        return 1.05 if name.endswith("_unchecked") else 1.15
    return CPU_TARGETS.get(name, 1.0) if cpu else GPU_TARGETS.get(name, 1.03)


def verdict(name: str, ratio: float, target: float, weft: dict[str, float]) -> str:
    if ratio <= target:
        return "met"
    if name == "rings" and target < 1 and weft[name] <= RINGS_FLOOR:
        return "at floor"
    pinned = weft.get(name.partition("_")[0] + "_pinned", 0.0)
    return "at floor" if weft[name] <= PINNED_FACTOR * pinned else "MISSED"


def compare_times(binaries: Path, cpu: bool, only: list[str], peers: list[str]) -> None:
    flags = ["--cpu"] if cpu else []
    floors = {name.partition("_")[0] + "_pinned" for name in only if "load_" in name}
    chosen = ["--only", ",".join([*only, *floors])] if only else []
    with tempfile.TemporaryDirectory() as cache:
        rows = rows_of([binaries / "weft_bench", *flags, *chosen], cache)
        weft = {name: float(value) for name, _, value in rows}
        names = [name for name in weft if not name.endswith("_pinned") and "kernel" not in name]
        flags += ["--peers", ",".join(peers), "--only", ",".join(names)]
        rows = rows_of([sys.executable, HERE / "peers.py", *flags], cache) if names else []
        if any("kernel" in name for name in weft) and (binaries / "weft_bench_native").exists():
            native = rows_of([binaries / "weft_bench_native"], cache)
            rows += native + [[name + "_unchecked", *rest] for name, *rest in native]
            peers = [*peers, "nvcc"]
    if "rings" in weft and not cpu and (binaries / "weft_bench_rings").exists():
        rows += rows_of([binaries / "weft_bench_rings"], cache)
        weft["rings_against_graph"] = weft["rings"]
        peers = [*peers, "cufft"]
    theirs = {(name, peer): float(value) for name, peer, value in rows}

    print_head("microseconds", "weft", *peers, "ratio", "target", "")
    for name, ours in weft.items():
        times = [theirs.get((name, peer)) for peer in peers]
        cells = ["" if value is None else f"{value:,.1f}" for value in [ours, *times]]
        if not any(times) or (cpu and name == "first_call"):
            print_row(name, *cells, "", "", "")
            continue
        ratio = ours / min(filter(None, times))
        target = target_for(name, cpu)
        print_row(name, *cells, f"{ratio:.3f}", f"{target:g}", verdict(name, ratio, target, weft))


def compile_time_ratio() -> float:
    """The least of five timings of each, taken in turn."""
    with tempfile.TemporaryDirectory() as folder:
        baseline = Path(folder) / "baseline.cpp"
        baseline.write_text(
            "".join(f"#include <{name}>\n" for name in STANDARD_HEADERS) + "int main() {}\n"
        )

        def seconds(source: Path) -> float:
            options = [
                "-std=c++20",
                "-O2",
                "-c",
                "-o",
                f"{folder}/out.o",
                f"-I{HERE.parent}/include",
            ]
            start = time.perf_counter()
            subprocess.run(["g++", *options, str(source)], check=True)
            return time.perf_counter() - start

        pairs = [(seconds(HERE.parent / "examples/tour.cpp"), seconds(baseline)) for _ in range(5)]
    return min(ours for ours, _ in pairs) / min(standard for _, standard in pairs)


def print_bounded(title: str, rows: list[tuple[str, float, float]]) -> None:
    print_head(title, "weft", "target", "")
    for name, value, target in rows:
        print_row(name, f"{value:.4g}", f"{target:g}", "met" if value <= target else "MISSED")


def compare_footprint(binaries: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        rows_of([binaries / "weft_footprint"], cache)
        figures = {
            name: float(value) for name, value in rows_of([binaries / "weft_footprint"], cache)
        }
    rows = [
        ("second_process", figures.pop("compiles"), 0.0),
        ("header_compile", compile_time_ratio(), 2.0),
    ]
    print_bounded("also", [*rows, *((name, value, 1.01) for name, value in figures.items())])


def compare_sweeps(binaries: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        rows = rows_of([binaries / "weft_fft_sweep", "lengths", "6000"], cache)
        rows += rows_of([binaries / "weft_fft_sweep", "plans", "300"], cache)
    print_bounded("FFT sweeps", [(name, float(value), SWEEP_TARGETS[name]) for name, value in rows])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="compare on the CPU")
    parser.add_argument("--only", help="workloads, with commas")
    parser.add_argument("--peers", help="of numpy, cupy, torch, inductor and jax, with commas")
    parser.add_argument("--sweeps", action="store_true", help="only sweep over FFT lengths")
    parser.add_argument("--binaries", type=Path, default=HERE.parent / "build/bin")
    args = parser.parse_args()
    if args.cpu:
        os.environ["WEFT_DEVICE"] = "cpu"
    try:
        info = subprocess.check_output([args.binaries / "weft", "info"], text=True)
        cpu = "default device  cpu" in info
        if args.sweeps:
            print(info)
            compare_sweeps(args.binaries)
            return 0
        peers = args.peers.split(",") if args.peers else installed_peers(cpu)
        if not peers:
            sys.exit("No peer is installed: this Python needs NumPy, CuPy, PyTorch or JAX.")
        print(info)
        compare_times(args.binaries, cpu, args.only.split(",") if args.only else [], peers)
        if not args.only:
            print()
            compare_footprint(args.binaries)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
