"""Runs of the suite that were made one side at a time, and saved in files."""

from pathlib import Path

from machine import MODULES, Times, described, parse_times


class SavedRuns:
    """What `weft_bench` and peers.py printed. A later file's figure replaces an earlier one's."""

    def __init__(self, paths: list[Path]) -> None:
        lines = [line for path in paths for line in path.read_text(errors="replace").splitlines()]
        self.times: Times = parse_times(lines)
        info = {line[2:18].strip(): line[18:] for line in lines if line.startswith("# ")}
        if "default device" not in info:
            raise OSError("None of the files holds the output of weft_bench --suite.")
        self.description = described(info)
        device = info["default device"]
        self.cpu = device == "cpu"
        self.peers = [peer for peer in MODULES if any(side == peer for _, side in self.times)]
        ours = f"{device} {info.get(device, '')}"
        self.warnings = [
            f"Weft ran on {device}, but {peer} ran on another device: {theirs}."
            for peer in self.peers
            if (theirs := info.get(peer, "").partition(" on ")[2]) not in ours
        ]
