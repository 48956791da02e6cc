"""Arrays made from others, and measures of whole arrays."""

import numpy as np
import scipy.special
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

    def test_diag(self):
        for rng in self.rounds(10):
            shape = tuple(pick(rng, [0, 1, 4, 33]) for _ in range(rng.integers(1, 3)))
            (handle, values), offset = self.operand(rng, shape=shape), int(rng.integers(-5, 6))
            self.assert_same(
                self.tool("diagonal_or_matrix", handle, offset), np.diag(values, offset)
            )

    def test_isin(self):
        def few(rng, dtype, shape):
            choices = [0, 1, 2, 100, 127, *([-0.0, 0.5, np.nan, np.inf] if kind(dtype) > 1 else [])]
            values = np.zeros(shape, dtype)
            values.real[...] = rng.choice(choices, shape)
            if kind(dtype) == 3:
                values.imag[...] = rng.choice([0, 0, 1, np.nan], shape)
            return values

        for rng in self.rounds(12):
            shapes = random_shape(rng, 500), pick(rng, [(), (0,), (3,), (2, 4), (40,)])
            x, members = (any_operand(self, rng, pick(rng, TYPES), shape, few) for shape in shapes)
            pairs = x.values.astype(complex)[..., None] == members.values.astype(complex).ravel()
            self.assert_same(self.tool("membership", x.handle, members.handle), pairs.any(-1))

    def test_vecdot_and_cross(self):
        def small(rng, dtype, shape):
            parts = rng.integers(0, 4, (2, *shape))
            return (parts[0] + 1j * parts[1] if kind(dtype) == 3 else parts[0]).astype(dtype)

        for rng in self.rounds(8):
            axis, shape = int(rng.integers(-2, 0)), [pick(rng, [0, 1, 5, 40]) for _ in range(3)]
            shapes = [shape, [pick(rng, [1, extent]) for extent in shape[1:]]]
            shapes[0][axis] = shapes[1][axis] = 3
            types = [pick(rng, [t for t in TYPES if kind(t) > 0]) for _ in shapes]
            a, b = (
                any_operand(self, rng, t, tuple(s), small)
                for t, s in zip(types, shapes, strict=True)
            )
            common = promote(*types)
            wide = [x.values.astype(complex if kind(common) == 3 else int) for x in (a, b)]
            for ours, theirs in [("inner_products", np.vecdot), ("cross_products", np.cross)]:
                expected = theirs(*wide, axis=axis).astype(common)
                result = self.get(self.tool(ours, a.handle, b.handle, axis))
                np.testing.assert_array_equal(result, expected, strict=True)

    def test_logsumexp(self):
        edges = [[-np.inf] * 2, [np.inf] * 2, [np.inf, 1], [-np.inf, 3], [np.nan, np.inf], [0, -50]]
        cases = [(np.array(edges), [1]), (np.zeros((2, 0)), [1]), (np.arange(5), None)]
        for rng in self.rounds(6):
            shape, dtype = (
                random_shape(rng, 3000, 1),
                pick(rng, ["float32", "float64", "complex128"]),
            )
            x = rng.normal(pick(rng, [0, 1e4, -1e4]), pick(rng, [1, 300]), shape).astype(dtype)
            x += 1j * rng.uniform(-1, 1, shape) if dtype == "complex128" else 0
            cases.append((x, [axis for axis in range(-x.ndim, 0) if rng.random() < 0.6]))
        for x, axes in cases:
            wide, along = x.astype(np.result_type(x, float)), axes if axes is None else tuple(axes)
            with np.errstate(all="ignore"):
                expected = scipy.special.logsumexp(wide, along, keepdims=True)
            result = self.get(self.tool("log_sum_exp", self.put(x), axes, True))
            bound = 4 * np.finfo(result.dtype).eps
            floor = 0 if x is cases[0][0] else bound
            np.testing.assert_allclose(result, expected, rtol=bound, atol=floor)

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
