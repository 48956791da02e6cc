"""Printing and .npy files, against what NumPy prints, writes and reads."""

import itertools
import pathlib
import tempfile

import numpy as np
from random_views import pick, random_shape, strided_view
from session import BFLOAT16, TYPES, Case, WeftError, kind, random_values

NUMPY_TYPES = [dtype for dtype in TYPES if dtype != BFLOAT16]


class Printing(Case):
    def test_random_arrays(self):
        for rng in self.rounds(600):
            dtype, shape = (
                pick(rng, NUMPY_TYPES),
                random_shape(rng, pick(rng, [1, 8, 100, 100, 6000])),
            )
            values = random_values(rng, dtype, shape)
            if kind(dtype) > 1:
                wide = np.round(values.astype("complex128"), pick(rng, [0, 1, 3, 20]))
                wide = np.asarray(
                    wide * 10.0 ** pick(rng, [0, 0, 0, 0, 2, 3, 5, 7, 15, -3, -6, 120])
                )
                wide[rng.random(shape) < pick(rng, [0, 0, 0.2])] = pick(
                    rng, [np.nan, np.inf, -np.inf, -0.0]
                )
                values = (wide if kind(dtype) == 3 else wide.real).astype(dtype)
            printed = bytes.fromhex(self.ask("str", self.put(values))[1:]).decode()
            self.assertEqual(printed, str(values), self.log)


class Files(Case):
    def setUp(self):
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = pathlib.Path(folder.name) / "an array; $(with) 'odd' é.npy"

    def load(self, dtype):
        return self.make("load", dtype, "device", bytes(self.path))

    def test_numpy_reads_what_weft_writes(self):
        for rng in self.rounds(40):
            shape = pick(rng, [(0,), (0, 3), (2, 0, 4), (), random_shape(rng), random_shape(rng)])
            handle, values = strided_view(self, rng, pick(rng, TYPES), shape, "cpu")[0]
            self.ask("save", handle, bytes(self.path))
            loaded = np.load(self.path)
            self.assertEqual((loaded.shape, loaded.tobytes()), (values.shape, values.tobytes()))
            self.assertEqual(loaded.dtype, "V2" if values.dtype == BFLOAT16 else values.dtype)

    def test_weft_reads_what_numpy_writes(self):
        rng = next(self.rounds(1))
        shapes = itertools.cycle([(3, 4, 5), (), (0, 3), (7,), (2, 3)])
        for dtype, version, byte_order, order in itertools.product(TYPES, (1, 2, 3), "<>", "CF"):
            values = random_values(rng, dtype, next(shapes))
            with self.path.open("wb") as file:
                stored = dtype if dtype == BFLOAT16 else dtype.newbyteorder(byte_order)
                np.lib.format.write_array(file, values.astype(stored, order), (version, 0))
            self.assert_same(self.load(dtype), values)

    def test_loading_allows_numpys_safe_casts_only(self):
        for old, new in itertools.product(NUMPY_TYPES, NUMPY_TYPES):
            values = np.array([1, 0, 100][: 3 if new == "float64" else 0]).astype(old)
            np.save(self.path, values)
            if np.can_cast(old, new):
                self.assert_same(self.load(new), values.astype(new))
            else:
                with self.assertRaisesRegex(WeftError, f"as {new}: it holds {old}"):
                    self.load(new)

    def test_files_that_hold_no_numbers(self):
        for values, cause in [
            (np.array(["text"]), '"U4" is none of Weft'),
            (np.array([None]), '"O" is none of Weft'),
            (np.zeros(2, [("a", "f4")]), "records"),
        ]:
            np.save(self.path, values)
            with self.assertRaisesRegex(WeftError, cause):
                self.load("float64")
        with self.path.open("wb") as file:
            np.savez(file, a=np.zeros(2))
        with self.assertRaisesRegex(WeftError, "npz"):
            self.load("float64")
