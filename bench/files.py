"""Saves and loads one large array with Weft and with NumPy. files.cpp is Weft's side."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import targets
from machine import Machine
from report import WRONG, Row, Table

COLUMNS = ["workload", "weft", "numpy", "ratio", "target", "numpy, flushed", "ratio, flushed"]
COLUMNS += ["processor ratio", "extra memory", "verdict"]
NOTE = (
    "Each time is the least of its rounds. "
    "Weft waits until a saved file is on the disk, and NumPy does not, so `flushed` adds an fsync "
    "to NumPy's time. Extra memory is a fraction of the array's size, and must stay below "
    f"{targets.FILES_MEMORY}."
)


def timed(name: str, call: Callable[[], object]) -> dict[str, float]:
    start, processor = time.perf_counter(), time.process_time()
    call()
    return {
        f"{name}_seconds": time.perf_counter() - start,
        f"{name}_processor": time.process_time() - processor,
    }


def one_round(machine: Machine, suffix: str, count: int) -> dict[str, float]:
    """Each side loads what the other saved, from the system's cache."""
    import numpy as np

    values = (np.arange(count, dtype="int32") % 65521).astype("float32")
    loaded = []
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = (Path(folder, f"{side}.{suffix}") for side in ("ours", "theirs"))

        def save() -> None:
            return np.savez(theirs, values) if suffix == "npz" else np.save(theirs, values)

        def flush() -> None:
            with theirs.open("rb") as file:
                os.fsync(file.fileno())

        def load() -> None:
            found = np.load(ours)
            loaded.append(found["arr_0"] if suffix == "npz" else found)

        save()  # as in files.cpp, the second call is timed
        theirs.unlink()
        figures = timed("numpy_save", save) | timed("flush", flush)
        weft = machine.figures("weft_files", str(count), str(ours), str(theirs))
        if "load_processor" not in weft:
            return {}
        load()
        loaded.clear()
        figures |= weft | timed("numpy_load", load)
    return figures | {"is_right": float(np.array_equal(loaded[0], values))}


def row_of(action: str, suffix: str, rounds: list[dict[str, float]], size: int) -> Row:
    def least(*names: str) -> float:
        return min(sum(figures[name] for name in names) for figures in rounds)

    weft, numpy = least(f"{action}_seconds"), least(f"numpy_{action}_seconds")
    extra = max(figures[f"{action}_bytes"] for figures in rounds) / size - (action == "load")
    is_met = weft <= targets.FILES_TIME * numpy and extra < targets.FILES_MEMORY
    is_right = all(figures["is_right"] for figures in rounds)
    row: Row = {
        "workload": f"{action}_{suffix}",
        "weft": 1e6 * weft,
        "numpy": 1e6 * numpy,
        "ratio": weft / numpy,
        "target": targets.FILES_TIME,
        "processor ratio": least(f"{action}_processor") / least(f"numpy_{action}_processor"),
        "extra memory": max(extra, 0),
        "verdict": targets.verdict(is_met) if is_right else WRONG,
    }
    if action == "save":
        flushed = least("numpy_save_seconds", "flush_seconds")
        row |= {"numpy, flushed": 1e6 * flushed, "ratio, flushed": weft / flushed}
    return row


def table(machine: Machine, small: bool) -> Table:
    count, repeats = (1 << 16, 1) if small else (1 << 28, 5)
    rows: list[Row] = []
    for suffix in ("npz", "npy"):
        rounds = [one_round(machine, suffix, count) for _ in range(repeats)]
        if all(rounds):
            rows += [row_of(action, suffix, rounds, 4 * count) for action in ("save", "load")]
    if any(row["verdict"] == WRONG for row in rows):
        machine.failures.append("NumPy read other values than Weft saved")
    return Table("Files, against NumPy", COLUMNS, rows, notes=[NOTE])
