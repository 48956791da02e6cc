"""The report's tables that set Weft's time beside another's."""

import tempfile

import targets
from machine import Machine, Times
from report import FAILED, Row, Table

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
}


class Races:
    """Times the workloads on every side, each of which starts once."""

    def __init__(self, machine: Machine, names: list[str], peers: list[str], small: bool) -> None:
        self.cpu, self.names, self.peers = machine.cpu, names, peers
        sizes = ["--small"] if small else []
        floors = sorted(set(filter(None, map(targets.pinned_row, names))) - set(names))
        self.times: Times = {(name, "weft"): None for name in names}
        self.times |= machine.times("weft_bench", *sizes, "--only", ",".join(names + floors))
        if "first_call" in names:
            with tempfile.TemporaryDirectory() as folder:
                self.times |= machine.times("weft_bare_compile", folder)
        # Run these right beside Weft's run, while the machine is in the same state.
        if self.cpu and machine.has("weft_bench_host"):
            self.times |= machine.times("weft_bench_host", *sizes, "--only", ",".join(names))
        shared = ",".join(name for name in names if name in targets.WORKLOADS)
        if shared and peers:
            options = ["--cpu"] * self.cpu + ["--peers", ",".join(peers), "--only", shared]
            self.times |= machine.times("peers.py", *options)
        if self.cpu or small:
            return
        if any(name.startswith("kernel_") for name in names) and machine.has("weft_bench_native"):
            for (name, side), time in machine.times("weft_bench_native").items():
                self.times[name, side] = self.times[name + "_unchecked", side] = time
        if "rings" in names and machine.has("weft_bench_rings"):
            for (_, side), time in machine.times("weft_bench_rings").items():
                self.times["rings", side] = time

    def row(self, name: str, rivals: list[str], target: float | None, floor: float = 0) -> Row:
        row: Row = {"workload": name}
        for side in ["weft", *rivals]:
            if (name, side) in self.times:
                time = self.times[name, side]
                row[TITLES.get(side, side)] = FAILED if time is None else time
        ours = self.times[name, "weft"]
        best = min(filter(None, (self.times.get((name, side)) for side in rivals)), default=None)
        if ours is not None and best is not None:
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

    def against_peers(self, title: str, workloads: dict[str, tuple[str, float]]) -> Table:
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
            self.against("Eigen and a threaded loop", ["eigen", "loop"], targets.AGAINST_HOST_CODE),
            self.against("A graph of cuFFT plans", ["cufft"], targets.AGAINST_FFT_GRAPH),
            self.table("A user's kernels and CUDA C++", ["nvcc"], kernels),
        ]
