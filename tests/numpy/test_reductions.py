"""Every reduction, over random axes of random views and formulas."""

import warnings

import numpy as np
from random_views import pick, random_shape, strided_view
from session import BFLOAT16, TYPES, Case, WeftError, kind, ml_dtypes
from test_formulas import Formulas

ORDERED = ["min", "max", "argmin", "argmax"]
NAMES = ["sum", "prod", "mean", "var", "stddev", "any", "all", "count_nonzero", *ORDERED]


def position_of(function, values, axes, keep):
    """NumPy takes one axis; over several, positions count row-major."""
    axes = sorted(axis % values.ndim for axis in axes)
    moved = np.moveaxis(values, axes, range(-len(axes), 0))
    kept = moved.shape[: values.ndim - len(axes)]
    result = function(moved.reshape(*kept, int(np.prod(moved.shape[len(kept) :]))), -1)
    return np.expand_dims(result, axes) if keep else result


class Reductions(Case):
    def check(self, name, pair, axes, keep=False, ddof=0):
        handle, values = pair
        dtype, over = values.dtype, tuple(range(values.ndim) if axes is None else axes)
        if name in ORDERED and (kind(dtype) == 3 or 0 in [values.shape[axis] for axis in over]):
            with self.assertRaisesRegex(WeftError, "no order|no elements"):
                self.make("reduce", handle, name, axes, int(keep), 0)
            return
        result = self.make("reduce", handle, name, axes, int(keep), ddof)
        plain = values.astype("float32") if dtype == BFLOAT16 else values
        function = getattr(np, "std" if name == "stddev" else name)
        if name.startswith("arg"):
            self.assert_same(result, position_of(function, plain, over, keep))
            return
        options = {
            "axis": over,
            "keepdims": keep,
            **({"ddof": ddof} if name in ("var", "stddev") else {}),
        }
        expected = np.asarray(function(plain, **options))
        if dtype == BFLOAT16 and kind(expected.dtype) == 2:
            expected = expected.astype(dtype)
        if name in ORDERED or kind(expected.dtype) < 2:
            self.assert_same(result, expected)
            return
        wide = plain.astype(np.clongdouble if kind(dtype) == 3 else np.longdouble)
        exact, actual = function(wide, **options), self.get(result)
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape), self.log)
        # The error allowed for a sum does not grow with the number of terms; a product's does.
        info, count = ml_dtypes.finfo(actual.dtype), values.size / max(actual.size, 1)
        scale = function(np.abs(wide), **options) if name in ("sum", "mean") else np.abs(exact)
        allowed = (4 * float(info.eps) + (count * 4e-16 if name == "prod" else 0)) * scale + float(
            info.tiny
        )
        close = np.abs(actual.astype(np.complex128) - exact) <= allowed
        beyond = ~(np.abs(exact) <= float(info.max)) & ~np.isfinite(actual)
        self.assert_where(close | beyond, actual, exact)

    def setUp(self):
        super().setUp()
        warnings.simplefilter("ignore", RuntimeWarning)

    def random_axes(self, rng, rank):
        axes = [
            int(axis) - pick(rng, [0, rank]) for axis in rng.permutation(rank) if rng.random() < 0.5
        ]
        return None if rng.random() < 0.2 else axes

    def near_one(self, rng, dtype, shape):
        values = (1 + rng.normal(size=shape) * 1e-3) * np.where(rng.random(shape) < 0.5, -1, 1)
        values = (
            np.asarray(values * 1.5 if kind(dtype) < 2 else values)
            .astype("int8" if kind(dtype) < 2 else dtype)
            .astype(dtype)
        )
        return self.put(values), values

    def test_every_reduction_of_every_type(self):
        rng = next(self.rounds(1))
        for dtype in TYPES:
            view = strided_view(self, rng, dtype, (37, 72))[0]
            for index, name in enumerate(NAMES):
                pair = self.near_one(rng, dtype, (37, 72)) if name == "prod" else view
                self.check(name, pair, [(index + TYPES.index(dtype)) % 2])

    def test_views(self):
        for rng in self.rounds(120):
            name, dtype, shape = pick(rng, NAMES), pick(rng, TYPES), random_shape(rng, 100000)
            pair = (
                self.near_one(rng, dtype, shape)
                if name == "prod"
                else strided_view(self, rng, dtype, shape)[0]
            )
            self.check(
                name,
                pair,
                self.random_axes(rng, len(shape)),
                rng.random() < 0.3,
                int(rng.integers(2)),
            )

    def test_a_variance_in_one_pass_loses_no_digits(self):
        """The mean is far larger than the spread, and the first elements may be far from it."""
        layouts = [((300000,), None), ((700, 400), [0]), ((18, 40, 400), [0, 2])]
        for rng in self.rounds(10):
            dtype = np.dtype(pick(rng, ["float32", "float64", "float64", "complex128"]))
            shape, axes = pick(rng, layouts)
            offset = 1 / np.finfo(dtype).eps ** 0.5
            values = offset + rng.normal(size=shape) * (1 + 2j if kind(dtype) == 3 else 1)
            values[: pick(rng, [0, 1, shape[0] // 16])] += 1000
            values = values.astype(dtype)
            exact = np.var((values - offset).astype(np.clongdouble), axes and tuple(axes), ddof=1)
            # Of doubles, the part that gives the centre may cost 4 bits.
            allowed = np.finfo(dtype).eps * (2 if dtype == "float32" else 40)
            for name, expected in [("var", exact), ("stddev", np.sqrt(exact))]:
                found = self.get(self.make("reduce", self.put(values), name, axes, 0, 1))
                np.testing.assert_allclose(found, expected.astype("float64"), allowed)

    def test_a_spread_in_one_pass_keeps_the_whole_range(self):
        unit = next(self.rounds(1)).normal(size=(40000, 1))
        scales = np.ldexp(1.0, [-1040, -600, -400, 0, 400, 495, 600, 1000])
        values = np.hstack([unit * scales, np.full((len(unit), 3), 0.1)])
        values[9, -2:] = np.inf, np.nan
        spread, variance = (
            self.get(self.make("reduce", self.put(values), name, [0], 0, 0))
            for name in ("stddev", "var")
        )
        expected = np.hstack([unit.std() * scales, [0, np.nan, np.nan]])
        np.testing.assert_allclose(spread, expected, 1e-14, 1e-322)
        np.testing.assert_allclose(variance, expected**2, 1e-14)

    def test_a_centre_far_from_the_mean_does_not_overflow(self):
        values = np.zeros((160000, 2))
        values[:10000, 0], values[0, 1] = 1e152, 1e308
        spread, variance = (
            self.get(self.make("reduce", self.put(values), name, [0], 0, 0))
            for name in ("stddev", "var")
        )
        expected = (values * 2.0**-600).std(0) * 2.0**600
        np.testing.assert_allclose(spread, expected, 1e-10)
        np.testing.assert_allclose(variance, [expected[0] ** 2, np.inf], 1e-10)

    def test_formulas(self):
        for rng in self.rounds(50):
            pair = Formulas(self, rng).make(random_shape(rng, 20000), 2)
            self.check(
                pick(rng, ["sum", "max", "argmin", "count_nonzero"]),
                pair,
                self.random_axes(rng, pair.values.ndim),
            )

    def test_sizes_that_choose_each_schedule(self):
        """Few kernels serve all of these shapes, so there can be many."""
        for rng in self.rounds(150):
            shape = [int(10 ** rng.uniform(0, 5.3)) for _ in range(2)]
            shape[rng.integers(2)] = min(*shape, 200000 // max(shape))
            shape = [n * pick(rng, [1, 4]) for n in shape]
            values = rng.integers(-1000, 1000, shape).astype("float32")
            self.check(
                pick(rng, ["sum", "argmax"]),
                (self.put(values), values),
                pick(rng, [[0], [1], None]),
            )
