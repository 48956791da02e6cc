"""Arrays made from others, and measures of whole arrays."""

import numpy as np
from random_views import any_operand, awkward_values, pick, random_axis, random_shape
from session import TYPES, Case, cast, kind, plain, promote, widened


class Assembling(Case):
    def operand(self, rng, least_rank=0, shape=None):
        shape = random_shape(rng, 2000, least_rank) if shape is None else shape
        return any_operand(self, rng, pick(rng, TYPES), shape)

    def test_tile_and_repeat(self):
        for rng in self.rounds(25):
            handle, values = self.operand(rng)
            repeats = [pick(rng, [0, 1, 1, 1, 2, 2, 3]) for _ in range(rng.integers(1, 4))]
            self.assert_same(self.tool("tiled", handle, repeats), np.tile(values, repeats))
            axis = random_axis(rng, values.ndim)
            self.assert_same(
                self.tool("repeated", handle, repeats[0], axis), np.repeat(values, repeats[0], axis)
            )
            counts = rng.integers(4, size=values.size if axis is None else values.shape[axis])
            self.assert_same(
                self.tool("repeated_by", handle, self.put(counts), axis),
                np.repeat(values, counts, axis),
            )

    def test_meshgrid(self):
        for rng in self.rounds(10):
            shapes = [(pick(rng, [0, 1, 3, 33]),) for _ in range(rng.integers(1, 4))]
            pairs, indexing = [self.operand(rng, shape=s) for s in shapes], pick(rng, ["xy", "ij"])
            grids = np.ravel(self.tool("grids", [pair.handle for pair in pairs], indexing == "xy"))
            expected = np.meshgrid(*(pair.values for pair in pairs), indexing=indexing)
            for result, grid in zip(grids, expected, strict=True):
                self.assert_same(result, grid)

    def test_triangles_and_differences(self):
        for rng in self.rounds(25):
            handle, values = self.operand(rng, 1)
            diagonal, upper = int(rng.integers(-4, 5)), rng.random() < 0.5
            self.assert_same(
                self.tool("triangle", handle, diagonal, upper),
                (np.triu if upper else np.tril)(values, diagonal),
            )
            order, axis = pick(rng, [0, 1, 1, 2, 6]), random_axis(rng, values.ndim, False)
            self.assert_same(
                self.tool("differences", handle, order, axis), np.diff(values, order, axis)
            )

    def test_append(self):
        for rng in self.rounds(15):
            first = self.operand(rng)
            axis, shape = random_axis(rng, first.values.ndim), list(first.values.shape)
            if axis is not None:
                shape[axis] = pick(rng, [0, 1, 5])
            second = self.operand(rng, shape=None if axis is None else tuple(shape))
            dtype = promote(first.values.dtype, second.values.dtype)
            expected = np.append(cast(first.values, dtype), cast(second.values, dtype), axis)
            self.assert_same(self.tool("appended", first.handle, second.handle, axis), expected)

    def test_products_and_norms(self):
        for rng in self.rounds(30):
            shape = (pick(rng, [0, 1, 3, 257, 5000]),)
            a, b = self.operand(rng, shape=shape), self.operand(rng, shape=shape)
            dtype, conjugates = promote(a.values.dtype, b.values.dtype), rng.random() < 0.5
            result = self.tool("inner_product", a.handle, b.handle, conjugates)
            x, y = cast(a.values, dtype), cast(b.values, dtype)
            function = np.vdot if conjugates else np.dot
            if kind(dtype) < 2:
                self.assert_same(result, function(x, y))
            else:
                x, y = widened(x), widened(y)
                self.assert_near(result, function(x, y), dtype, np.dot(abs(x), abs(y)), 4)
            order = pick(rng, [2, 2, 1, 0, 3, 0.5, -1, np.inf, -np.inf])
            exact = np.linalg.norm(widened(a.values), order) if a.values.size else 0
            real = a.values.real.dtype if kind(a.values.dtype) >= 2 else np.dtype("float64")
            self.assert_near(self.tool("vector_norm", a.handle, True, order), exact, real, ulps=16)

    def test_allclose(self):
        for rng in self.rounds(25):
            handle, values = any_operand(
                self, rng, np.dtype("float64"), random_shape(rng), awkward_values
            )
            other = np.array(values * (1 + pick(rng, [0, 9e-6, 9e-6, 2e-5])))
            if other.size and rng.random() < 0.3:
                other.flat[rng.integers(other.size)] += pick(rng, [5e-9, 1, np.nan])
            for equal_nan in (False, True):
                expected = np.allclose(values, other, equal_nan=equal_nan)
                self.assert_same(
                    self.tool("are_close", handle, self.put(other), equal_nan), expected
                )

    def test_array_equal(self):
        for rng in self.rounds(25):
            handle, values = any_operand(
                self, rng, pick(rng, TYPES), random_shape(rng), awkward_values
            )
            other = pick(
                rng,
                [values, values, np.flip(values), values.ravel(), cast(values, pick(rng, TYPES))],
            )
            for equal_nan in (False, True):
                expected = np.array_equal(plain(values), plain(np.asarray(other)), equal_nan)
                self.assert_same(
                    self.tool("are_equal", handle, self.put(np.asarray(other)), equal_nan), expected
                )
