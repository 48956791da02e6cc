"""The special functions against mpmath and SciPy. The bounds are those of docs/special.md."""

import itertools

import numpy as np
import scipy.special
from differences import orders
from mpmath import mp
from session import FLOATS, ROUNDS, ml_dtypes
from special_meanings import derivatives_of_one, incomplete, third_derivative
from test_slopes import Slopes, anywhere, spacing

HALF, BFLOAT16, SINGLE, DOUBLE = FLOATS
UNARY = "j0 j1 y0 y1 i0 i1 i0e i1e k0 k1 k0e k1e digamma erfinv erfcinv".split()
INCOMPLETE = {"gammainc": 2, "betainc": 3}

# In units in the last place: of a value, a slope and a curvature.
ULPS = (8, 16, 32)
SCALED_ULPS = (8, 512, 32768)
INCOMPLETE_ULPS = (64, 128, 256)
SINGLE_INCOMPLETE_ULPS = (1, 1, 16)


def neighbours(values, dtype):
    values = np.asarray(values, dtype)
    return [*np.nextafter(values, -np.inf), *values, *np.nextafter(values, np.inf)]


def unary_points(name, rng, dtype):
    """Random ones of every size, the ends of the range, the zeros, and where methods meet."""
    info, count = ml_dtypes.finfo(dtype), max(int(6 * ROUNDS), 2)
    wide = [*anywhere(rng, dtype, count), info.smallest_subnormal, info.tiny, info.max]
    usual = [*rng.uniform(0, 4, count), *2 ** rng.uniform(1, 6, count)]
    if name.startswith("erf"):
        tails = [*float(info.eps) ** rng.random(2 * count), info.eps / 2]
        points = np.array([*wide, *rng.uniform(-1, 1, count), *(1 - np.array(tails))])
        points = points if name == "erfinv" else np.array([*np.abs(wide), *(1 - points), *tails])
        low = -1 if name == "erfinv" else 0
        points = points.astype(dtype).astype("float64")
        return points[(points > low) & (points < low + 2)]
    if name == "digamma":
        chosen = neighbours([1.4616321449683622, -0.5040830082644554, -1, -100], dtype)
    elif name[0] in "jy":
        zeros = (scipy.special.jn_zeros if name[0] == "j" else scipy.special.yn_zeros)(
            int(name[1]), 99
        )
        chosen = [
            *neighbours(zeros[:2], dtype),
            *zeros[[2, 9, 98]],
            3,
            *2 ** rng.uniform(6, 50, count),
        ]
    else:
        chosen = [1, 8, np.log(info.max) + 2.5, -np.log(info.tiny) - 12]
    points = np.array([*wide, *usual, *chosen]).astype(dtype).astype("float64")
    if name[0] in "yk":
        return np.abs(points)
    points = np.concatenate([points, -points[-len(chosen) - 2 * count :: 3]])
    return points[(points > 0) | (points != np.rint(points)) | (name != "digamma")]


def least_unit(name, x):
    """Near a zero that is not a factor, the error is in ulp of this."""
    size = np.abs(x)
    if name[0] in "jy":
        return np.where(size < 3, 0, np.minimum(size**-3 + size / 2**45, 1) / np.sqrt(size))
    return np.where((x < 0) & (name == "digamma"), 1 + np.log1p(size), 0)


def distribution_points(rng, dtype, arity, count, decades):
    """Rows of parameters and an `x`, which is near the mean, in a tail, or anywhere."""
    reach = rng.choice([1, 3, decades], (count, 1))
    shapes = (
        (10 ** (reach * rng.uniform(-1, 1, (count, arity - 1)))).astype(dtype).astype("float64")
    )
    shapes = np.where(rng.random(shapes.shape) < 0.15, np.ceil(shapes), shapes)
    a, b = shapes[:, 0], shapes[:, -1]
    # The reference is slow within half a deviation of the mean of a narrow distribution.
    deviations = rng.choice([-1, 1], count) * 2 ** rng.uniform(-1, rng.choice([2.5, 5], count))
    odds = (1 + a) * np.exp(deviations * np.sqrt(1 / (1 + a) + (arity == 3) / (1 + b)))
    odds = np.where(rng.random(count) < 0.2, 10 ** rng.uniform(-decades, decades, count), odds)
    x = (odds if arity == 2 else odds / (odds + 1 + b)).astype(dtype)
    gap = x - a if arity == 2 else (a + b) * x - a
    is_quick = (shapes.min(1) < 1e4) | (np.abs(gap) > 0.4 * np.sqrt(shapes.min(1)))
    return np.column_stack([shapes, x])[(x > 0) & (x < (np.inf if arity == 2 else 1)) & is_quick]


def logarithmic(size):
    """The factor by which the bounds grow in a tail."""
    return 1 + np.abs(np.log(np.maximum(size, 1e-320))) / 8


class Special(Slopes):
    def assert_ulps(self, label, actual, exact, ulps, dtype, unit, *inputs):
        allowed = ulps * spacing(np.fmax(np.abs(exact), unit), dtype)
        with self.subTest(label, dtype=dtype):
            self.assert_within(np.asarray(actual, "float64"), exact, allowed, dtype, *inputs)

    def values_of(self, calls):
        """Of each pair of a name and its arguments, in one traced function."""
        handles = [[self.put(each) for each in arguments] for _, arguments in calls]
        with self.recording(itertools.chain(*handles)) as function:
            function.results = [self.op(n, *h) for (n, _), h in zip(calls, handles, strict=True)]
        return self.replay(["jit"], function, function.parameters)


class OfOneArgument(Special):
    def check(self, dtype):
        rng = next(self.rounds(1))
        seed = rng.integers(1 << 30)
        points = [unary_points(name, np.random.default_rng(seed), dtype) for name in UNARY]
        # Arrays of one length share a kernel.
        points = [np.resize(x, max(map(len, points))) for x in points]
        function, total = self.recorded(
            lambda *x: [self.op(*each) for each in zip(UNARY, x, strict=True)],
            [x.astype(dtype) for x in points],
        )
        ones = [np.ones(len(x), dtype) for x in points]
        found = [self.derived([], function), self.derived(["grad"], total)]
        found.append(self.derived(["grad", "jvp"], total, ones))
        for name, x, *actual in zip(UNARY, points, *found, strict=True):
            exact = np.transpose([derivatives_of_one(name, float(each)) for each in x])
            fits = np.ones(len(x), bool)
            for order, ulps in enumerate(SCALED_ULPS if name.endswith("e") else ULPS):
                unit = least_unit(name, x)
                if order > 0:
                    fits &= np.abs(exact[order - 1]) <= float(ml_dtypes.finfo(dtype).max)
                    fits &= (order == 1) | (
                        np.abs(exact[order]) <= float(ml_dtypes.finfo(dtype).max)
                    )
                    crosses = name[0] in "jyd" or name == "i1e"
                    unit = np.abs(exact[order + 1]) * np.minimum(np.abs(x), 1) if crosses else 0
                wanted = np.where(fits, exact[order], np.nan)
                self.assert_ulps(f"{name} {order}", actual[order], wanted, ulps, dtype, unit, x)

    def test_floats(self):
        self.check(SINGLE)

    def test_doubles(self):
        self.check(DOUBLE)


class Incomplete(Special):
    def check_values(self, dtype):
        rng = next(self.rounds(1))
        for name, arity in INCOMPLETE.items():
            points = np.concatenate(
                [
                    distribution_points(rng, dtype, arity, int(count * ROUNDS), decades)
                    for count, decades in [
                        (120, 10),
                        (30, 30),
                        (12, 35 if dtype == SINGLE else 300),
                    ]
                ]
            )
            exact = [incomplete(tuple(point)) for point in points.tolist()]
            columns = list(points.T.astype(dtype))
            found = self.values_of([(name, columns), (name + "c", columns)])
            for side, actual in zip(["below", "above"], found, strict=True):
                wanted = np.array([each[side] for each in exact])
                ulps = INCOMPLETE_ULPS[0] * logarithmic(wanted)
                if dtype == SINGLE:
                    ulps = SINGLE_INCOMPLETE_ULPS[0]
                self.assert_ulps(f"{name} {side}", actual, wanted, ulps, dtype, 0, *points.T)

    def test_floats(self):
        self.check_values(SINGLE)

    def test_doubles(self):
        self.check_values(DOUBLE)

    def test_the_reference_is_mpmaths(self):
        next(self.rounds(1))
        for a, b, x in [(0.01, 3, 0.2), (2.5, 40, 0.1), (300, 200.5, 0.55)]:
            expected = mp.betainc(a, b, 0, x, regularized=True), mp.gammainc(a, b, regularized=True)
            found = incomplete((a, b, x))["below"], incomplete((a, b))["above"]
            np.testing.assert_allclose(found, np.array(expected, float), 1e-15)

    def test_at_the_mean_of_a_narrow_distribution(self):
        next(self.rounds(1))
        a = np.array([1e6, 1e10, 1e20, 1e100, 1.7e308])
        gamma, beta = self.values_of([("gammainc", [a, a]), ("betainc", [a, a, a * 0 + 0.5])])
        ramanujan = 0.5 + (1 / 3 + 1 / 540 / a) / np.sqrt(2 * np.pi) / np.sqrt(a)
        self.assert_ulps("gammainc", gamma, ramanujan, INCOMPLETE_ULPS[0], DOUBLE, 0, a)
        self.assert_ulps("betainc", beta, 0.5, INCOMPLETE_ULPS[0], DOUBLE, 0, a)

    def unit_of(self, axes, exact, points):
        """The size of the terms that cancel in a second derivative."""
        if len(axes) == 1:
            return 0
        *shapes, x = points.T
        first, second = axes
        if second < len(shapes):
            return np.abs(
                exact[first,] / np.minimum(exact["below"], exact["above"]) * exact[second,]
            )
        density, y = exact[second,], 1 - x if len(shapes) == 2 else 1
        if first == second:
            return density * (np.abs(shapes[0] - 1) / x + np.abs(shapes[-1] - 1) / y + 1)
        return density * (1 + np.abs(np.log([x, y + 0 * x][first])) + np.log1p(sum(shapes)))

    def check_derivatives(self, name, dtype):
        rng, arity = next(self.rounds(1)), INCOMPLETE[name]
        points = distribution_points(rng, dtype, arity, int(24 * ROUNDS), 10)
        rows = [incomplete(tuple(point), orders(arity)) for point in points.tolist()]
        exact = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        tail = np.minimum(exact["below"], exact["above"])
        columns = list(np.tile(points.T, arity).astype(dtype))
        _, total = self.recorded(lambda *x: [self.op(name, *x)], columns)
        directions = np.repeat(np.eye(arity, dtype=dtype), len(points), 1)
        found = [self.derived(["grad"], total), self.derived(["grad", "jvp"], total, directions)]
        slopes, curvatures = np.reshape(found, (2, arity, arity, -1))
        cases = [((i,), slopes[i, 0]) for i in range(arity)]
        cases += [(tuple(sorted(i)), curvatures[i]) for i in np.ndindex(arity, arity)]
        for axes, actual in cases:
            ulps = INCOMPLETE_ULPS[len(axes)] * logarithmic(tail)
            if dtype == SINGLE:
                ulps = SINGLE_INCOMPLETE_ULPS[len(axes)]
            wanted = np.where(tail > 1e18 * ml_dtypes.finfo(dtype).tiny, exact[axes], np.nan)
            unit = self.unit_of(axes, exact, points)
            self.assert_ulps(f"{name} {axes}", actual, wanted, ulps, dtype, unit, *points.T)

    def test_derivatives_of_gammainc(self):
        self.check_derivatives("gammainc", DOUBLE)

    def test_derivatives_of_betainc(self):
        self.check_derivatives("betainc", DOUBLE)

    def test_derivatives_of_floats(self):
        for name in INCOMPLETE:
            self.check_derivatives(name, SINGLE)

    def test_third_derivatives(self):
        """At a point for each method. `grad` of a gradient differentiates its first element."""
        next(self.rounds(1))
        points = [(0.5, 3, 0.2), (4, 2, 0.8), (300, 200, 0.61)]
        for order, point in itertools.product([(0, 1, 2), (1, 0, 2)], points):
            inputs = [np.array(point[axis], DOUBLE) for axis in order]
            function, _ = self.recorded(
                lambda *x, order=order: [self.op("betainc", *(x[axis] for axis in order))], inputs
            )
            exact = [third_derivative(point, (order[0], order[0], axis)) for axis in order]
            np.testing.assert_allclose(self.derived(["grad"] * 3, function), exact, 1e-10)


class Everywhere(Special):
    def test_special_values_are_scipys(self):
        next(self.rounds(1))
        ends = [np.nan, -np.inf, -2, -1, -0.0, 0.0, 1, 2, np.inf]
        grids = {n: np.reshape(np.meshgrid(*[[*ends, 0.5]] * n), (n, -1)) for n in (2, 3)}
        calls = [(name, [np.array(ends)]) for name in UNARY]
        calls += [(name + c, list(grids[n])) for name, n in INCOMPLETE.items() for c in ("", "c")]
        for (name, arguments), actual in zip(calls, self.values_of(calls), strict=True):
            expected = getattr(scipy.special, name)(*arguments)
            good = np.isclose(actual, expected, 1e-13, 0, equal_nan=True)
            good &= np.isnan(expected) | (np.signbit(actual) == np.signbit(expected))
            with self.subTest(name):
                self.assert_where(good, actual, expected, *arguments)

    def test_slopes_at_limits(self):
        next(self.rounds(1))
        inf, tiny = np.inf, (1, 1e-200, 0.25)
        at_tiny = incomplete(tiny, [(0,), (1,), (2,)])
        cases = [
            ("j1", [[0]], [[0.5]]),
            ("i1", [[0, 800]], [[0.5, inf]]),
            ("i1e", [[0, inf]], [[0.5, 0]]),
            ("y1", [[0, -0.0]], [[inf, inf]]),
            ("k1e", [[0, inf]], [[-inf, 0]]),
            ("digamma", [[0, inf]], [[inf, 0]]),
            ("erfinv", [[-1, 1]], [[inf, inf]]),
            ("gammainc", [[0.5, 1, 2, 2], [0, 0, 0, inf]], [[0, 0, 0, 0], [inf, 1, 0, 0]]),
            ("gammainc", [[0, -1], [1, 1]], [[-scipy.special.exp1(1), np.nan], [0, np.nan]]),
            ("betainc", [[1, 3], [5, 1], [0, 1]], [[0, 0], [0, 0], [5, 3]]),
            ("betainc", [[a] for a in tiny], [[at_tiny[axis,]] for axis in range(3)]),
        ]
        for name, arguments, expected in cases:
            inputs = list(np.array(arguments, DOUBLE))
            _, total = self.recorded(lambda *x, name=name: [self.op(name, *x)], inputs)
            with self.subTest(name):
                np.testing.assert_allclose(self.derived(["grad"], total), expected, 1e-12)

    def test_short_floats_and_integers(self):
        rng = next(self.rounds(1))
        for dtype, result in [(HALF, HALF), (BFLOAT16, BFLOAT16), (np.dtype("int8"), DOUBLE)]:
            a, x = rng.uniform(1, 9, (2, 20)).astype(dtype)
            calls = [("j1", [x]), ("gammainc", [a, x])]
            for (name, arguments), actual in zip(calls, self.values_of(calls), strict=True):
                exact = getattr(scipy.special, name)(*np.array(arguments).astype("float64"))
                self.assertEqual(actual.dtype, result)
                self.assert_ulps(name, actual, exact, 512 if result == DOUBLE else 1, result, 0)

    def test_export(self):
        rng = next(self.rounds(1))
        x = np.array([0.01, 0.5, 0.9, 1.9, 3.3, 30, 1e15, -0.3, 0, np.nan])
        points = distribution_points(rng, DOUBLE, 3, 40, 10).T
        for names, inputs in [(UNARY, [x.astype(SINGLE)]), (["betainc"], list(points))]:
            function, _ = self.recorded(lambda *x, n=names: [self.op(e, *x) for e in n], inputs)
            exported = self.by_xla([], function, function.parameters, optimised=True)
            for name, actual in zip(names, exported, strict=True):
                expected = getattr(scipy.special, name)(*np.array(inputs, "float64"))
                tolerance = 1e-5 if actual.dtype == SINGLE else 1e-9
                if name[0] in "jy":  # SciPy loses the phase of a huge argument
                    expected[6] = derivatives_of_one(name, float(inputs[0][6]))[0]
                with self.subTest(name):
                    np.testing.assert_allclose(
                        actual, expected.astype(actual.dtype), tolerance, 1e-290
                    )

    def test_export_of_a_batch_of_gradients(self):
        points = distribution_points(next(self.rounds(1)), DOUBLE, 2, 20, 10)
        _, total = self.recorded(lambda *x: [self.op("gammaincc", *x)], list(points.T))
        rows = [incomplete(tuple(point), [(0,), (1,)]) for point in points.tolist()]
        for axis, actual in enumerate(self.by_xla(["grad", "vmap_bb"], total, total.parameters)):
            np.testing.assert_allclose(actual, [-row[axis,] for row in rows], 1e-10, 1e-290)
