"""The report's tables that set Weft's time beside another's."""

import math
import statistics
import tempfile
from collections.abc import Mapping

import targets
from machine import Machine, Times
from report import FAILED, WRONG, Row, Table, number_text

TITLES = {
    "weft": "Weft",
    "numpy": "NumPy",
    "cupy": "CuPy",
    "torch": "PyTorch",
    "inductor": "compiled",
    "graphs": "graphs",
    "jax": "JAX",
    "eigen": "Eigen",
    "cufft": "cuFFT",
    "cub": "CUB",
}


def run_all(
    machine: Machine, names: list[str], peers: list[str], small: bool, untraced: bool = False
) -> Times:
    """Times the workloads on every side, each of which starts once."""
    sizes = ["--small"] if small else []
    floors = sorted(set(filter(None, map(targets.pinned_row, names))) - set(names))
    times: Times = {(name, "weft"): None for name in names}
    options = [*sizes, *["--untraced"] * untraced, "--only", ",".join(names + floors)]
    times |= machine.times("weft_bench", *options)
    if "first_call" in names:
        with tempfile.TemporaryDirectory() as folder:
            times |= machine.times("weft_bare_compile", folder)
    # Run these right beside Weft's run, while the machine is in the same state.
    if machine.cpu and machine.has("weft_bench_host") and set(names) & set(targets.OPERATIONS):
        times |= machine.times("weft_bench_host", *sizes, "--only", ",".join(names))
    # Only the suite and the gradients have small sizes for the peers.
    known = {**targets.SUITE, **targets.GRADIENTS} if small else targets.WORKLOADS
    shared = ",".join(name for name in names if name in known)
    if shared and peers:
        options = ["--cpu"] * machine.cpu + [*sizes, "--peers", ",".join(peers), "--only", shared]
        times |= machine.times("peers.py", *options)
    if machine.cpu or small:
        return times
    if any(name.startswith("kernel_") for name in names) and machine.has("weft_bench_native"):
        for (name, side), time in machine.times("weft_bench_native").items():
            times[name, side] = times[name + "_unchecked", side] = time
    if "sort" in names and machine.has("weft_bench_sort"):
        times |= machine.times("weft_bench_sort")
    if "rings" in names and machine.has("weft_bench_rings"):
        for (_, side), time in machine.times("weft_bench_rings").items():
            times["rings", side] = time
    return times


def difference_text(difference: float | None) -> str:
    return "unchecked" if difference is None else f"{difference:.0e}" if difference else "0"


class Races:
    """Makes the tables from the times of all sides, and lists the rows whose results differ."""

    def __init__(self, times: Times, names: list[str], peers: list[str], cpu: bool) -> None:
        self.times, self.names, self.peers, self.cpu = dict(times), names, peers, cpu
        for name in names:
            base = targets.base_of(name)
            for (other, side), figure in times.items():
                if other == base and side.partition(".")[0] in peers:
                    self.times[name, side] = figure
        self.differing = [name for name in names if not self.agrees(name)]

    def checksum_difference(self, name: str) -> float | None:
        """The largest relative difference between Weft's checksum and any other side's."""
        ours = self.times.get((name, "weft.checksum"))
        others = (self.times.get((name, f"{side}.checksum")) for side in ["untraced", *self.peers])
        theirs = [checksum for checksum in others if checksum is not None]
        if ours is None or not theirs:
            return None
        if not all(map(math.isfinite, [ours, *theirs])):
            return math.inf
        return max(abs(ours - other) / (max(ours, other) or 1) for other in theirs)

    def agrees(self, name: str) -> bool:
        return (self.checksum_difference(name) or 0) <= targets.checksum_tolerance(name)

    def row(self, name: str, rivals: list[str], target: float | None, floor: float = 0) -> Row:
        row: Row = {"workload": name}
        for side in ["weft", *rivals]:
            if (name, side) in self.times:
                time = self.times[name, side]
                row[TITLES.get(side, side)] = FAILED if time is None else time
        ours = self.times[name, "weft"]
        best = min(filter(None, (self.times.get((name, side)) for side in rivals)), default=None)
        if name in self.differing:
            row["verdict"] = WRONG
        elif ours is not None and best is not None:
            row["ratio"] = ours / best
            # A rival that failed might have been the best.
            if target is not None and FAILED not in row.values():
                verdict = targets.verdict(ours / best <= target, ours <= floor)
                row |= {"target": target, "verdict": verdict}
        return row

    @staticmethod
    def table(title: str, rivals: list[str], rows: list[Row]) -> Table:
        what = ["what"] if any("what" in row for row in rows) else []
        sides = [TITLES.get(side, side) for side in ["weft", *rivals]]
        columns = ["workload", *what, *sides, "ratio", "target", "verdict"]
        return Table(title, columns, rows, is_charted=True)

    def against_peers(self, title: str, workloads: Mapping[str, tuple[str, object]]) -> Table:
        names = [name for name in workloads if name in self.names]
        peers = [peer for peer in self.peers if any((name, peer) in self.times for name in names)]
        bare = self.times.get(("first_call", "bare"))
        rows: list[Row] = []
        for name in names:
            pinned = self.times.get((targets.pinned_row(name) or "", "weft"))
            floor = 0 if self.cpu else targets.gpu_floor(name, pinned, bare)
            row = self.row(name, peers, targets.against_peers(name, self.cpu), floor)
            rows.append({**row, "what": workloads[name][0]})
        return self.table(title, peers, rows)

    def against(self, title: str, rivals: list[str], target: float) -> Table:
        names = [name for name in self.names if (name, rivals[0]) in self.times]
        return self.table(title, rivals, [self.row(name, rivals, target) for name in names])

    def checked(self, title: str, workloads: Mapping[str, tuple[str, object]]) -> Table:
        """For the programs that have checksums."""
        table = self.against_peers(title, workloads)
        for row in table.rows:
            name = str(row["workload"])
            difference = self.checksum_difference(name)
            launches = self.times.get((name, "weft.launches"))
            row["untraced"] = self.times.get((name, "untraced"))
            row["launches"] = None if launches is None else int(launches)
            row["first call, s"] = self.times.get((name, "weft.cold"))
            row["checksums differ by"] = difference_text(difference)
        if any(row["untraced"] for row in table.rows):
            table.columns.insert(table.columns.index("Weft") + 1, "untraced")
        table.columns += ["launches", "first call, s", "checksums differ by"]
        return table

    def pullbacks(self) -> Table:
        rows: list[Row] = [
            {**self.row(name, ["forward"], targets.PULLBACK_COST), "what": what}
            for name, what in targets.PULLBACKS.items()
            if name in self.names
        ]
        return self.table("A kernel's gradient over its forward time", ["forward"], rows)

    def suite(self) -> Table:
        table = self.checked("The suite of programs", targets.SUITE)
        ratios = [
            ratio
            for row in table.rows
            if isinstance(ratio := row.get("ratio"), float)
            and "." not in str(row["workload"])
            and row["workload"] not in targets.SINGLE_CALLS
        ]
        if ratios:
            mean, largest = statistics.geometric_mean(ratios), max(ratios)
            table.notes.append(
                f"Over {len(ratios)} programs, the geometric mean of the ratios is "
                f"{number_text(mean)}, and the largest is {number_text(largest)}."
            )
            if not self.cpu:
                bounds = f"{targets.SUITE_MEAN} and {targets.SUITE_LARGEST}"
                table.notes.append(f"The targets for those are {bounds}.")
        return table

    def tables(self) -> list[Table]:
        operations = self.against_peers("Operations", targets.OPERATIONS)
        floors = {
            ("upload_pinned", "weft"): "A copy of 512 MiB from pinned memory",
            ("download_pinned", "weft"): "A copy of 512 MiB to pinned memory",
            ("first_call", "bare"): "A bare compile and load of the kernel of `first_call`",
        }
        for key, what in floors.items():
            if time := self.times.get(key):
                operations.notes.append(f"{what} takes {time:,.0f}.")
        kernels = [
            self.row(name, ["nvcc"], targets.for_kernel(name))
            for name in self.names
            if name.startswith("kernel_")
        ]
        return [
            operations,
            self.against_peers("Whole programs, 100 steps", targets.PROGRAMS),
            self.suite(),
            self.checked("Gradients", targets.GRADIENTS),
            self.pullbacks(),
            self.against("Eigen and a threaded loop", ["eigen", "loop"], targets.AGAINST_HOST_CODE),
            self.against("A graph of cuFFT plans", ["cufft"], targets.AGAINST_FFT_GRAPH),
            self.against("CUB's radix sort", ["cub"], targets.AGAINST_CUB),
            self.table("A user's kernels and CUDA C++", ["nvcc"], kernels),
        ]
