#!/usr/bin/env python3
"""Runs Weft and its peers, and prints Markdown tables of Weft's times beside its targets.

A time is in microseconds, and a ratio is Weft's time over the best rival's. With no section named,
it runs --operations, --programs (on a GPU), --kernels and --costs.
"""

import argparse
import datetime
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import costs
import targets
import trends
from machine import HERE, MODULES, Machine, Times
from races import Races
from report import Report, Table, markdown

SECTIONS = {
    "operations": "single operations; on the CPU, also against Eigen and a threaded loop",
    "programs": "whole programs",
    "kernels": "a user's kernels, against CUDA C++",
    "grow": "the time for an element at ten times the size",
    "scaling": "Weft and a threaded loop on 1 to 16 threads of the CPU",
    "layouts": "random shapes, types and layouts, against a copy",
    "planning": "the time to trace and plan up to 100,000 nodes",
    "sweeps": "ever-new FFT lengths",
    "costs": "compiles, peak memory and the header's compile time",
}


def make_parser() -> argparse.ArgumentParser:
    def words(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--cpu", action="store_true", help="compare on the CPU")
    parser.add_argument("--only", type=words, default=[], help="workloads, with commas")
    parser.add_argument("--peers", type=words, help=f"of {', '.join(MODULES)}, with commas")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the figures")
    parser.add_argument("--small", action="store_true", help="try it out: small arrays, no peers")
    parser.add_argument("--binaries", type=Path, default=HERE.parent / "build/bin")
    group = parser.add_argument_group("sections")
    for name, what in SECTIONS.items():
        group.add_argument(f"--{name}", action="store_true", help=what)
    return parser


def chosen_sections(args: argparse.Namespace, cpu: bool) -> list[str]:
    if named := [name for name in SECTIONS if getattr(args, name)]:
        return named
    if args.only:
        return ["operations", "programs", "kernels"]
    return ["operations", "costs"] if cpu else ["operations", "programs", "kernels", "costs"]


def section_of(workload: str) -> str:
    if workload.startswith("kernel_"):
        return "kernels"
    return "programs" if workload in targets.PROGRAMS else "operations"


def tables(
    machine: Machine, args: argparse.Namespace, sections: list[str], raced: list[str]
) -> Iterator[Table]:
    sizes = ["--small"] if args.small else []
    known: Times = {}
    if raced:
        races = Races(machine, raced, args.peers, args.small)
        known = races.times
        yield from races.tables()
    others = {
        "grow": lambda: trends.growth(machine, args.only, sizes, known),
        "scaling": lambda: trends.scaling(machine, args.only, sizes),
        "layouts": lambda: costs.layouts(machine, sizes),
        "planning": lambda: trends.planning(machine, args.small),
        "sweeps": lambda: costs.sweeps(machine),
        "costs": lambda: costs.footprint(machine),
    }
    yield from (others[name]() for name in sections if name in others)


def command_of(args: argparse.Namespace) -> str:
    """A command that repeats the run, without any of this machine's paths."""
    words = [f"--{name}" for name in ["cpu", "small", *SECTIONS] if getattr(args, name)]
    words += [f"--{n}={','.join(getattr(args, n))}" for n in ("only", "peers") if getattr(args, n)]
    return shlex.join(["scripts/bench", *words])


def run(args: argparse.Namespace) -> None:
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
    needs_peers = not args.small and any(name in targets.WORKLOADS for name in raced)
    args.peers = (args.peers or machine.installed_peers()) if needs_peers else []
    if needs_peers and not args.peers:
        sys.exit("No peer is installed: this Python needs NumPy, CuPy, PyTorch or JAX.")

    report = Report(command, datetime.date.today().isoformat(), machine.description(args.peers))
    print("".join(f"- {label}: {value}\n" for label, value in report.machine.items()), flush=True)
    # Saving first finds a bad path at once, and saving often keeps a run that is cut short.
    if args.json:
        report.save(args.json)
    for table in tables(machine, args, sections, raced):
        if table.rows or table.notes:
            report.tables.append(table)
            print(markdown(table), flush=True)
            if args.json:
                report.save(args.json)
    if machine.failures:
        sys.exit("Figures are missing: " + "; ".join(machine.failures))


if __name__ == "__main__":
    try:
        run(make_parser().parse_args())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
