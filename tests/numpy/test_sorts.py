"""Sorts and searches of every real type."""

import numpy as np
from random_views import any_operand, around, awkward_values, pick, random_axis, random_shape
from session import REALS, TYPES, Case, plain


def stable_order(values, axis, descending):
    if not descending:
        return np.argsort(plain(values), axis, kind="stable")
    backward = np.argsort(np.flip(plain(values), axis), axis, kind="stable")
    return values.shape[axis] - 1 - np.flip(backward, axis)


class Sorts(Case):
    def check(self, pair, axis, descending=False):
        handle, values = pair
        flat, along = (values.ravel(), 0) if axis is None else (values, axis)
        order = stable_order(flat, along, descending)
        self.assert_same(self.tool("sorted", handle, axis, descending, True), order)
        result = self.tool("sorted", handle, axis, descending, False)
        self.assert_identical(result, np.take_along_axis(flat, order, along))

    def operand(self, rng, shape, dtype=None):
        return any_operand(self, rng, dtype or pick(rng, REALS), shape, awkward_values)

    def test_every_type(self):
        rng = next(self.rounds(1))
        for index, dtype in enumerate(REALS):
            for shape in [(70, 7), (17000,)]:
                values = awkward_values(rng, dtype, shape)
                self.check((self.put(values), values), -1, index % 3 == 0)

    def test_views(self):
        for rng in self.rounds(30):
            shape = random_shape(rng, 20000)
            self.check(self.operand(rng, shape), random_axis(rng, len(shape)), rng.random() < 0.3)

    def test_lengths_around_each_edge(self):
        rng = next(self.rounds(1))
        for length in around(1, 32, 64, 128, 256, 512, 2048, 4096, 6144, 12288, 16384, 200000):
            for rows in (0, 1, 3) if length < 20000 else (1,):
                values = awkward_values(rng, np.dtype("float32"), (rows, length))
                self.check((self.put(values), values), 1)

    def test_by_key_and_top_k(self):
        for rng in self.rounds(20):
            shape = random_shape(rng, 5000, 1)
            axis, descending = random_axis(rng, len(shape), False), rng.random() < 0.5
            keys = self.operand(rng, shape, np.dtype(pick(rng, ["int16", "float32"])))
            values = any_operand(self, rng, pick(rng, TYPES), shape)
            order = stable_order(keys.values, axis, descending)
            both = self.tool("sorted_by_key", keys.handle, values.handle, axis, descending)
            for result, pair in zip(both, (keys, values), strict=True):
                self.assert_identical(result, np.take_along_axis(pair.values, order, axis))

            count = int(rng.integers(shape[axis] + 1))
            top, positions = self.tool("top_k", keys.handle, count, axis, descending)
            self.assert_same(positions, order.take(range(count), axis))
            self.assert_same(top, np.take_along_axis(keys.values, self.get(positions), axis))

            vector = self.operand(rng, (shape[axis],), keys.values.dtype)
            moved = self.tool("sorted_by_key", vector.handle, values.handle, axis, False)[1]
            self.assert_same(moved, values.values.take(stable_order(vector.values, 0, False), axis))

    def test_top_k_of_any_shape(self):
        for rng in self.rounds(8):
            length = int(np.exp(rng.uniform(0, 10.5)))
            count = int(np.exp(rng.uniform(0, np.log(length + 1))))
            shape = [int(rng.integers(1, 2 + min(20, 40000 // length))), 1]
            axis, descending = int(rng.integers(3)), rng.random() < 0.5
            shape.insert(axis, length)
            values = awkward_values(rng, pick(rng, REALS), tuple(shape))
            if rng.random() < 0.3:
                values = np.take_along_axis(
                    values, stable_order(values, axis, not descending), axis
                )
            order = stable_order(values, axis, descending).take(range(count), axis)
            top, positions = self.tool("top_k", self.put(values), count, axis, descending)
            self.assert_same(positions, order)
            self.assert_identical(top, np.take_along_axis(values, order, axis))

    def test_searchsorted(self):
        for rng in self.rounds(50):
            dtype, length = pick(rng, REALS), pick(rng, [0, 1, 2, 3, 7, 8, 9, 1000])
            table = np.sort(plain(awkward_values(rng, dtype, (length,)))).astype(dtype)
            handle = self.put(table)
            if rng.random() < 0.5:
                handle = self.make("flip", self.put(table[::-1]), None)
            values = self.operand(rng, random_shape(rng), dtype if rng.random() < 0.6 else None)
            for side in ("left", "right"):
                pair = [plain(table), plain(values.values)]
                if all(each.dtype.kind in "iu" for each in pair):  # NumPy may go through double
                    pair = [each.astype(object) for each in pair]
                expected = np.searchsorted(*pair, side)
                self.assert_same(
                    self.tool("searched", handle, values.handle, side == "right"), expected
                )

    def test_unique(self):
        for rng in self.rounds(20):
            handle, values = self.operand(rng, random_shape(rng, 20000))
            found, *positions = np.unique(plain(values), True, True, True)
            actual = self.tool("unique_parts", handle, True, True)
            for result, expected in zip(
                actual, [found.astype(values.dtype), *positions], strict=True
            ):
                self.assert_same(result, expected)
            alone = self.tool("unique_parts", handle, False, False)[0]
            self.assert_same(alone, found.astype(values.dtype))
