"""Runs the benchmark's programs, and says what they run on."""

import importlib.metadata
import importlib.util
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
MODULES = {
    "numpy": "numpy",
    "cupy": "cupy",
    "torch": "torch",
    "inductor": "torch",
    "graphs": "torch",
    "jax": "jax",
}
Times = dict[tuple[str, str], float | None]
"""Microseconds by workload and side, or None for a failure. A side such as `jax.checksum` holds
that other figure of a run."""


def parse_times(lines: list[str]) -> Times:
    """Parses `workload side time` lines, skips comments, and passes any other line through."""
    times: Times = {}
    for line in lines:
        if line.startswith("# "):
            continue
        try:
            name, side, value = line.split()
            times[name, side] = None if value == "failed" else float(value)
        except ValueError:
            print(line, file=sys.stderr)
    return times


def described(info: dict[str, str]) -> dict[str, str]:
    """The hardware and the versions that `weft info` found, with no paths."""
    return {
        label: value.partition(", /")[0]
        for label, value in info.items()
        if label and label != "kernel cache" and not value.startswith("not found")
    }


class Machine:
    """A program that fails is noted, and what it printed until then is kept."""

    def __init__(self, binaries: Path) -> None:
        self.binaries = binaries
        self.failures: list[str] = []
        info = subprocess.check_output([binaries / "weft", "info"], text=True).splitlines()
        self.info = {line[:16].strip(): line[16:] for line in info}
        self.cpu = self.info["default device"] == "cpu"

    def has(self, program: str) -> bool:
        return (self.binaries / program).exists()

    def lines(self, program: str, *arguments: str, **settings: str) -> list[str]:
        """Runs a program with an empty kernel cache, unless the settings name another."""
        is_script = program.endswith(".py")
        command = [sys.executable, HERE / program] if is_script else [self.binaries / program]
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "WEFT_CACHE_DIR": cache, **settings}
            try:
                done = subprocess.run(
                    [*map(str, command), *arguments],
                    env=environment,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            except OSError as error:
                self.failures.append(f"{program}: {error.strerror}")
                return []
        if done.returncode != 0:
            self.failures.append(f"{program} ended with status {done.returncode}")
        return done.stdout.splitlines()

    def times(self, program: str, *arguments: str, **settings: str) -> Times:
        return parse_times(self.lines(program, *arguments, **settings))

    def figures(self, program: str, *arguments: str, **settings: str) -> dict[str, float]:
        lines = self.lines(program, *arguments, **settings)
        return {name: float(value) for name, value in map(str.split, lines)}

    def workloads(self, *options: str) -> list[str]:
        return " ".join(self.lines("weft_bench", "--list", *options)).split()

    def installed_peers(self) -> list[str]:
        unfit = ["cupy", "graphs"] if self.cpu else ["numpy"]
        return [
            p
            for p, module in MODULES.items()
            if p not in unfit and importlib.util.find_spec(module)
        ]

    def description(self, peers: list[str]) -> dict[str, str]:
        found = described(self.info)
        found["Python"] = platform.python_version()
        packages = importlib.metadata.packages_distributions() if peers else {}
        for module in sorted({MODULES[peer] for peer in peers} & set(packages)):
            found[module] = importlib.metadata.version(packages[module][0])
        return found
