#!/usr/bin/env python3
"""Runs Weft and its peers, and prints Markdown tables of Weft's times beside its targets.

A time is in microseconds, and a ratio is Weft's time over the best rival's. With no section named,
it runs --operations, --programs (on a GPU), --kernels and --costs.

The sides of the suite, or of --gradients, can also run separately, and be compared later:

    weft_bench --suite > weft.txt
    bench/peers.py --suite --peers jax > jax.txt
    bench/compare.py --load weft.txt jax.txt
"""

import argparse
import datetime
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import costs
import files
import targets
import trends
from machine import HERE, MODULES, Machine, Times
from races import Races, run_all
from report import Report, Table, markdown
from saved import SavedRuns

SECTIONS = {
    "operations": "single operations; on the CPU, also against Eigen and a threaded loop",
    "programs": "whole programs",
    "suite": "the suite of programs: time loops, stencils, particles, algebra and networks",
    "gradients": "gradients against JAX's, and those of kernels against their forward time",
    "kernels": "a user's kernels, against CUDA C++",
    "grow": "the time for an element at ten times the size",
    "scaling": "Weft and a threaded loop on 1 to 16 threads of the CPU",
    "layouts": "random shapes, types and layouts, against a copy",
    "planning": "the time to trace and plan up to 100,000 nodes",
    "sweeps": "ever-new FFT lengths",
    "recording": "a warm call of 150 operations, against `frozen`",
    "files": "saving and loading 1 GiB in $TMPDIR, against NumPy",
    "costs": "compiles, peak memory and the header's compile time",
}


def make_parser() -> argparse.ArgumentParser:
    def words(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(
        description=__doc__,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--cpu", action="store_true", help="compare on the CPU")
    parser.add_argument("--only", type=words, default=[], help="workloads, with commas")
    parser.add_argument("--peers", type=words, help=f"of {', '.join(MODULES)}, with commas")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the figures")
    parser.add_argument(
        "--small", action="store_true", help="try it out: small arrays, and peers only if named"
    )
    parser.add_argument("--untraced", action="store_true", help="also time the suite without jit")
    parser.add_argument(
        "--load", type=Path, nargs="+", metavar="FILE", help="compare saved runs of the suite"
    )
    parser.add_argument("--binaries", type=Path, default=HERE.parent / "build/bin")
    group = parser.add_argument_group("sections")
    for name, what in SECTIONS.items():
        group.add_argument(f"--{name}", action="store_true", help=what)
    return parser


def chosen_sections(args: argparse.Namespace, cpu: bool) -> list[str]:
    if named := [name for name in SECTIONS if getattr(args, name)]:
        return named
    if args.only:
        return ["operations", "programs", "suite", "gradients", "kernels"]
    return ["operations", "costs"] if cpu else ["operations", "programs", "kernels", "costs"]


def section_of(workload: str) -> str:
    if workload.startswith("kernel_"):
        return "kernels"
    if workload in targets.SUITE:
        return "suite"
    if workload in targets.GRADIENTS or workload in targets.PULLBACKS:
        return "gradients"
    return "programs" if workload in targets.PROGRAMS else "operations"


def judged(races: Races, failures: list[str]) -> list[Table]:
    failures += [f"the checksums of {name} differ" for name in races.differing]
    return races.tables()


def tables(
    machine: Machine, args: argparse.Namespace, sections: list[str], raced: list[str]
) -> Iterator[Table]:
    sizes = ["--small"] if args.small else []
    known: Times = {}
    if raced:
        known = run_all(machine, raced, args.peers, args.small, args.untraced)
        yield from judged(Races(known, raced, args.peers, machine.cpu), machine.failures)
    others = {
        "grow": lambda: trends.growth(machine, args.only, sizes, known),
        "scaling": lambda: trends.scaling(machine, args.only, sizes),
        "layouts": lambda: costs.layouts(machine, sizes),
        "planning": lambda: trends.planning(machine, args.small),
        "sweeps": lambda: costs.sweeps(machine),
        "recording": lambda: costs.warm_calls(machine),
        "files": lambda: files.table(machine, args.small),
        "costs": lambda: costs.footprint(machine),
    }
    yield from (others[name]() for name in sections if name in others)


def command_of(args: argparse.Namespace) -> str:
    """A command that repeats the run, without any of this machine's paths."""
    words = [f"--{name}" for name in ["cpu", "small", "untraced", *SECTIONS] if getattr(args, name)]
    words += [f"--{n}={','.join(getattr(args, n))}" for n in ("only", "peers") if getattr(args, n)]
    return shlex.join(["scripts/bench", *words])


def publish(report: Report, new_tables: Iterable[Table], path: Path | None) -> None:
    print("".join(f"- {label}: {value}\n" for label, value in report.machine.items()), flush=True)
    # Saving first finds a bad path at once, and saving often keeps a run that is cut short.
    if path:
        report.save(path)
    for table in new_tables:
        if table.rows or table.notes:
            report.tables.append(table)
            print(markdown(table), flush=True)
            if path:
                report.save(path)


def compare_saved(args: argparse.Namespace) -> list[str]:
    """Returns what went wrong."""
    saved = SavedRuns(args.load)
    known = [*targets.SUITE, *targets.GRADIENTS, *targets.PULLBACKS]
    names = [name for name in args.only or known if (name, "weft") in saved.times]
    if missing := set(args.only) - set(names):
        sys.exit(f"The files have no time of Weft's for {min(missing)}.")
    peers = [peer for peer in saved.peers if not args.peers or peer in args.peers]
    failures = [
        f"{name} failed in {side}"
        for (name, side), time in saved.times.items()
        if time is None and name in names and side in ["weft", *peers]
    ]
    found = judged(Races(saved.times, names, peers, saved.cpu), failures)
    for table in found:
        table.notes += saved.warnings if table.rows else []
    flags = [*dict.fromkeys(map(section_of, names)), *["cpu"] * saved.cpu]
    command = " --".join(["scripts/bench", *flags])
    publish(Report(command, today(), saved.description), found, args.json)
    return failures


def today() -> str:
    return datetime.date.today().isoformat()


def run(args: argparse.Namespace) -> list[str]:
    """Returns what went wrong."""
    command = command_of(args)
    if args.cpu:
        os.environ["WEFT_DEVICE"] = "cpu"
    machine = Machine(args.binaries)
    workloads = machine.workloads()
    for kind, given, known in [("workload", args.only, workloads), ("peer", args.peers, MODULES)]:
        if unknown := set(given or []) - set(known):
            sys.exit(f"There is no {kind} {min(unknown)}. There are: {' '.join(known)}")
    sections = chosen_sections(args, machine.cpu)
    raced = [name for name in args.only or workloads if section_of(name) in sections]
    needs_peers = (args.peers or not args.small) and any(
        name in targets.WORKLOADS for name in raced
    )
    args.peers = (args.peers or machine.installed_peers()) if needs_peers else []
    if needs_peers and not args.peers:
        sys.exit("No peer is installed: this Python needs NumPy, CuPy, PyTorch or JAX.")

    report = Report(command, today(), machine.description(args.peers))
    publish(report, tables(machine, args, sections, raced), args.json)
    return machine.failures


if __name__ == "__main__":
    try:
        arguments = make_parser().parse_args()
        if problems := (compare_saved if arguments.load else run)(arguments):
            sys.exit("Figures are missing or wrong: " + "; ".join(problems))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
