"""A checkpoint's layout as NumPy sees it, and restarts, on the device that WEFT_DEVICE names."""

import random
import time

import numpy as np
import scipy.sparse
from harness import BIN, Case

RESTART = BIN / "weft_restart"
WALKER = np.dtype([("kind", "i1"), ("position", "f8")], align=True)
LAPLACIAN = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (64, 64), format="csr")

# The program's first state in format version 1, written out from the manual.
VERSION_1 = {
    "u": np.linspace(0, 1, 64),
    "tracers/0": np.ones(64, "f4"),
    "walkers": np.array([(1, 0.5)] * 64, WALKER),
    "laplacian/format": np.array("csr"),
    "laplacian/shape": np.array([64, 64]),
    "laplacian/indptr": LAPLACIAN.indptr,
    "laplacian/indices": LAPLACIAN.indices,
    "laplacian/data": LAPLACIAN.data,
    "generator/seed": np.uint64(7),
    "generator/stream": np.uint64(0),
    "generator/position": np.uint64(0),
    "energies": np.zeros(0),
    "retired/.empty": np.zeros(0, "u1"),
    "mask/.none": np.zeros(0, "u1"),
    "settings/dt": np.float64(0.125),
    "settings/title": np.array("Übung"),
    "settings/sizes/a%2Fb": np.int32(3),
    "step": np.int32(0),
}
CHANGING = {"u", "tracers/0", "walkers", "generator/position", "energies", "step"}


class Checkpoints(Case):
    def after(self, name, steps):
        self.output(RESTART, name, str(steps))
        return (self.folder / name).read_bytes()

    def test_numpy_reads_the_layout(self):
        self.after("run.npz", 1)
        with np.load(self.folder / "run.npz") as saved:
            self.assertEqual(saved.files, list(VERSION_1))
            for name, expected in VERSION_1.items():
                self.assertEqual(saved[name].dtype.descr, expected.dtype.descr, name)
                if name not in CHANGING:
                    np.testing.assert_array_equal(saved[name], expected, strict=True)
            u = VERSION_1["u"]
            for _ in range(3):
                u = u + 0.125 * (LAPLACIAN @ u)
            u[::2] += np.cbrt(0.11)
            np.testing.assert_allclose(saved["u"], u)
            np.testing.assert_allclose(saved["energies"], [u @ u])

    def test_a_run_goes_on_from_what_numpy_wrote(self):
        expected = self.after("own.npz", 2)
        np.savez(self.folder / "exact.npz", **VERSION_1)
        self.assertEqual(self.after("exact.npz", 2), expected)

        # As a script would write it: in another order, with Python's numbers and packed fields.
        casual = {**VERSION_1, "step": 0, "generator/seed": 7, "settings/sizes/a%2Fb": 3}
        casual["walkers"] = np.array([(0.5, 1)] * 64, [("position", ">f4"), ("kind", "i1")])
        del casual["mask/.none"]
        np.savez_compressed(self.folder / "casual.npz", **dict(reversed(casual.items())))
        self.assertEqual(self.after("casual.npz", 2), expected)

    def test_a_run_that_is_killed_while_it_saves_ends_with_the_same_bits(self):
        steps, chance = 40, random.Random(1)
        expected = self.after("unbroken.npz", steps)
        for _ in range(4):
            with self.start(RESTART, "killed.npz", str(steps - 1)) as process:
                for _ in range(2):
                    process.stdout.readline()  # It saves after each line.
                time.sleep(chance.uniform(0, 0.002))
                process.kill()
        self.assertEqual(self.after("killed.npz", steps), expected)
        self.assertEqual({f.name for f in self.folder.iterdir()}, {"unbroken.npz", "killed.npz"})
