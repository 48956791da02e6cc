"""Slopes and curvatures against mpmath, over the whole range of each type.

The bounds are those of docs/derivatives.md.
"""

import functools
import itertools
import math

import numpy as np
from differences import derivatives_at, gradient_and_curvature, real_value
from meanings import (
    MEANINGS,
    PARAMETER,
    exp,
    layer_norm,
    log_softmax,
    meaning,
    norm,
    variance,
)
from mpmath import mp, mpf
from programs import Programs
from session import COMPLEXES, FLOATS, ROUNDS, Handle, ml_dtypes
from test_functions import ROWS

HALF, _, SINGLE, DOUBLE = FLOATS
ACTIVATIONS = ["relu", "leaky_relu", "elu", "gelu", "silu", "sigmoid", "softplus"]

# In units in the last place: of a slope, and of a curvature.
USUAL_ULPS = (20, 32)
ULPS = {"gamma": (32, 64)}
# Of an activation's value, of a complex slope, and of all that a function of rows gives.
ACTIVATION_ULPS = 16
COMPLEX_ULPS = 32
ROW_ULPS = 32
# These slopes pass through 0 by cancellation.
CROSSING = ["sinc", "gamma", "lgamma", "gelu", "silu"]
# These have no limit at infinity.
PERIODIC = ["sin", "cos", "tan", "fmod", "mod"]


ARITIES = {
    name: int(arity)
    for name, arity, rule, letters in ROWS
    if "f" in letters
    and rule not in ("compared", "choice", "scaled")
    and name not in ("isnan", "isinf", "isfinite", "signbit", "make_complex")
} | dict.fromkeys(ACTIVATIONS, 1)


def anywhere(rng, dtype, count):
    """Every binade is as likely as any other."""
    info = ml_dtypes.finfo(dtype)
    sizes = 2 ** rng.uniform(math.log2(info.smallest_subnormal), math.log2(info.max), count)
    return rng.choice([-1, 1], count) * sizes


def ordinary(rng, dtype, count):
    """As far as the exponential stays in range."""
    reach = math.log2(math.log(ml_dtypes.finfo(dtype).max))
    return rng.choice([-1, 1], count) * 2 ** rng.uniform(-3, reach, count)


def points_of(rng, dtype, arity):
    """As rows of doubles that the type holds exactly."""
    info, count = ml_dtypes.finfo(dtype), max(int(12 * ROUNDS), 2)
    wide, usual = (lambda draw=draw: draw(rng, dtype, count) for draw in (anywhere, ordinary))
    if arity == 1:
        eps = float(info.eps)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1 - eps / 2, 1, 1 + eps, info.max]
        specials = [sign * float(size) for size in [*sizes, np.inf] for sign in (1, -1)]
        near_one = np.sign(usual()) * (1 + np.sign(usual()) * eps ** rng.random(count))
        columns = [np.concatenate([specials, wide(), usual(), usual(), near_one])]
    elif arity == 2:
        specials = itertools.product([0, 1, -2, 0.25, np.inf, -np.inf], repeat=2)
        pairs = [np.transpose([pair for pair in specials if not np.all(np.isinf(pair))])]
        scale = wide()
        pairs += [(wide(), wide()), (usual(), usual()), (scale, scale * rng.normal(size=count))]
        pairs += [(wide(), rng.normal(size=count)), (usual(), np.rint(usual() / 8))]
        columns = np.concatenate(pairs, 1)
    else:
        columns = [np.concatenate([wide(), usual()]) for _ in range(arity)]
    return np.transpose(columns).astype(dtype).astype("float64")


def spacing(size, dtype):
    """A unit in the last place. Near underflow, float and double may lose ten more bits."""
    info = ml_dtypes.finfo(dtype)
    least = float(info.tiny) * (1 if dtype == HALF else 1024)
    return float(info.eps) * 2 ** np.floor(np.log2(np.clip(size, least, float(info.max))))


class Slopes(Programs):
    def recorded(self, build, inputs):
        """The function that `build` makes of the arrays, and the sum of all its results."""
        handles = [self.put(values) for values in inputs]
        with self.recording(handles) as function:
            function.results = build(*handles)
        with self.recording(handles) as total:
            pass
        # These lines are only replayed, since to run them here would compile a kernel for each.
        total.start, total.lines, last = function.start, [*function.lines], total.start - 1
        for count, result in enumerate(function.results):
            total.lines.append(f"reduce {result} sum None 0 0")
            if count > 0:
                total.lines.append(f"op add value {last} value {last + 1}")
            last += 2 if count > 0 else 1
        total.results = [Handle(last)]
        return function, total

    def derived(self, how, function, directions=()):
        arguments = [*function.parameters, *map(self.put, directions)]
        return [each.astype("float64") for each in self.replay([*how, "jit"], function, arguments)]

    def assert_within(self, actual, exact, allowed, dtype, *inputs):
        """Of the elements whose exact value is not NaN. Infinity is next to the largest number."""
        largest = float(ml_dtypes.finfo(dtype).max)
        error = np.abs(np.clip(actual, -largest, largest) - np.clip(exact, -largest, largest))
        self.log = []
        self.assert_where(
            (error <= allowed) | np.isnan(exact), actual, exact, *inputs, error / allowed
        )


class Elementwise(Slopes):
    def apply(self, name, *operands):
        if name in ACTIVATIONS:
            return self.tool("activation_of", *operands, ACTIVATIONS.index(name), PARAMETER)
        return self.op(name, *operands)

    def exact_derivatives(self, name, points, dtype):
        """NaN where there is none, and where the function itself overflows."""
        function, rows = meaning(name), []
        for point in map(tuple, points):
            is_finite = all(map(math.isfinite, point))
            value = real_value(function, map(mpf, point)) if is_finite else 0
            value = mp.nan if name in PERIODIC and math.isinf(point[0]) else value
            fits = abs(value) <= float(ml_dtypes.finfo(dtype).max)
            rows.append(derivatives_at(function, point) if fits else {})
        axes = {axes for row in rows for axes in row}
        return {key: np.array([float(row.get(key, mp.nan)) for row in rows]) for key in axes}

    def allowed_error(self, name, points, exact, axes, dtype):
        """Where a derivative passes through 0, the unit is that of the terms that cancel."""
        x, terms = np.abs(points[:, 0]), 0
        if name in CROSSING and axes == (0,):
            terms = exact[0, 0] * np.minimum(x, 1)
        elif name == "sinc":
            terms = exact[0,]
        elif name == "silu":
            terms = np.where(x < 4, 0.1, 0)
        elif name == "pow" and axes == (0, 1):
            terms = x ** (points[:, 1] - 1)
        size = np.fmax(np.abs(exact[axes]), np.abs(terms))
        ulps = ULPS.get(name, USUAL_ULPS)[len(axes) - 1]
        if dtype.itemsize == 2:
            return spacing(np.abs(exact[axes]), dtype) + ulps * spacing(size, SINGLE)
        return ulps * spacing(size, dtype)

    def check(self, dtype, arity, points):
        """The points stand once for each argument, beside the direction along that argument."""
        names = [
            name
            for name in ARITIES
            if ARITIES[name] == arity and (name != "nextafter" or dtype.itemsize > 2)
        ]
        columns = list(np.tile(points.T, arity).astype(dtype))
        directions = list(np.repeat(np.eye(arity), len(points), 1).astype(dtype)) * len(names)
        function, total = self.recorded(
            lambda *x: [self.apply(n, *x[i * arity :][:arity]) for i, n in enumerate(names)],
            columns * len(names),
        )
        shape = (len(names), -1, arity, len(points))
        found = {"grad": np.reshape(self.derived(["grad"], total), shape)}
        found["jvp"] = np.reshape(self.derived(["jvp"], function, directions), shape)
        for outer in ["jvp", "vjp"][: 1 if dtype.itemsize == 2 else 2]:
            found[f"{outer} of grad"] = np.reshape(
                self.derived(["grad", outer], total, directions), shape
            )
        for number, name in enumerate(names):
            exact = self.exact_derivatives(name, points, dtype)
            self.assertGreater(np.isfinite(exact[0,]).sum(), len(points) / 10, name)
            for how, results in found.items():
                with self.subTest(name=name, how=how, dtype=dtype):
                    self.compare(name, how, results[number], points, exact, dtype)
            if name in ACTIVATIONS:
                self.compare_values(name, function.results[number], points[:, 0], dtype)

    def compare_values(self, name, handle, points, dtype):
        with mp.workprec(100):
            exact = [meaning(name)(mpf(x)) if math.isfinite(x) else mp.nan for x in points]
        exact = np.array(exact, "float64")
        allowed = (1 if dtype.itemsize == 2 else ACTIVATION_ULPS) * spacing(np.abs(exact), dtype)
        with self.subTest(name=name, how="value", dtype=dtype):
            self.assert_within(self.get(handle).astype("float64"), exact, allowed, dtype, points)

    def compare(self, name, how, results, points, exact, dtype):
        arity = points.shape[1]
        for row, along in itertools.product(range(len(results)), range(arity)):
            terms = [
                (row,) if how == "grad" else (i,) if how == "jvp" else tuple(sorted((row, i)))
                for i in range(arity)
            ]
            axes = terms.pop(along)
            wanted = exact[axes]
            # A zero in the direction makes NaN of an infinity, and a curvature may overflow to NaN.
            for other in {*terms, axes} if len(axes) == 2 else set(terms) - {axes}:
                fits = np.abs(exact[other]) <= float(ml_dtypes.finfo(dtype).max)
                wanted = np.where(fits, wanted, np.nan)
            allowed = self.allowed_error(name, points, exact, axes, dtype)
            self.assert_within(results[row, along], wanted, allowed, dtype, *points.T)

    def check_type(self, dtype):
        rng = next(self.rounds(1))
        for arity in sorted(set(ARITIES.values())):
            self.check(dtype, arity, points_of(rng, dtype, arity))

    def test_export(self):
        """XLA's own functions are less exact, so this holds only that it gets the same formulas."""
        values = next(self.rounds(1)).uniform(0.1, 0.9, (3, 8))
        inputs = [x + (name == "acosh") for name in ARITIES for x in values[: ARITIES[name]]]

        def build(*handles):
            rest = iter(handles)
            return [self.apply(name, *itertools.islice(rest, n)) for name, n in ARITIES.items()]

        _, total = self.recorded(build, inputs)
        for how, more in [(["grad"], []), (["grad", "jvp"], total.parameters[::-1])]:
            arguments = [*total.parameters, *more]
            expected = self.replay([*how, "jit"], total, arguments)
            self.assert_alike(self.by_xla(how, total, arguments), expected, 1000)

    def test_float16(self):
        self.check_type(FLOATS[0])

    def test_bfloat16(self):
        self.check_type(FLOATS[1])

    def test_float(self):
        self.check_type(SINGLE)

    def test_double(self):
        self.check_type(DOUBLE)


class Complex(Slopes):
    def test_slopes(self):
        """Against the modulus. The points keep off the axes, where the branch cuts lie."""
        rng = next(self.rounds(1))
        names = [row[0] for row in ROWS if "c" in row[3] and row[1:3] == ("1", "floating")]
        names = [name for name in names if name not in ("rint", "angle")]
        count = max(int(8 * ROUNDS), 2)
        for dtype, real in zip(COMPLEXES, (SINGLE, DOUBLE), strict=True):
            sizes = np.concatenate([anywhere(rng, real, count), ordinary(rng, real, count)])
            points = sizes * np.exp(1j * rng.uniform(0.01, 1.56, 2 * count) * np.sign(sizes[::-1]))
            points = points[np.abs(points) > np.finfo(real).tiny * 1e3].astype(dtype)
            handles = [self.put(points) for _ in names]
            with self.recording(handles) as function:
                function.results = list(map(self.op, names, handles))
            ones = [self.put(np.ones_like(points))] * len(names)
            tangents = self.replay(["jvp", "jit"], function, [*handles, *ones])
            for name, actual in zip(names, tangents, strict=True):
                exact = np.array([complex_slope(name, z, real) for z in points.tolist()])
                allowed = COMPLEX_ULPS * spacing(np.abs(exact), real)
                if name == "exp2":
                    allowed *= 1 + np.abs(points) * np.finfo(DOUBLE).eps / np.finfo(real).eps
                with self.subTest(name=name, dtype=dtype):
                    self.log = []
                    good = (np.abs(actual - exact) <= allowed) | np.isnan(exact)
                    self.assert_where(good, actual, exact, points)


def complex_slope(name, z, real):
    """NaN where the function or its slope overflows, and far out for the exponential ones."""
    function = {"exp2": lambda w: mp.exp(w * mp.ln2), "log2": MEANINGS["log2"]}.get(name)
    function = function or getattr(mp, name)
    if abs(z) > 1e4 and not name.startswith(("a", "log", "sqrt")):
        return complex(np.nan)
    with mp.workprec(1300 + 2 * abs(mp.mag(z))):
        step = abs(z) * mpf(2) ** -80
        before, after = function(z - step), function(z + step)
        slope = (after - before) / (2 * step)
    return complex(slope if max(abs(slope), abs(after)) < np.finfo(real).max / 2 else np.nan)


def reduction(name, command="reduce"):
    return lambda c, x: c.make(command, x, name, [1], 1, 0)


def norm_of_order(order):
    ours = lambda c, x: c.tool("norm_of_order", x, str(order).encode(), [1], True)  # noqa: E731
    return ours, lambda x: norm(x, order)


def layer_norm_with(epsilon):
    ours = lambda c, x: c.tool("normalised", x, [WIDTH], None, None, epsilon)  # noqa: E731
    return ours, lambda x: layer_norm(x, epsilon)


WIDTH = 5
ROW_TYPES = [HALF, SINGLE, DOUBLE]
NORMS = {f"norm {order}": norm_of_order(order) for order in (2, 3, 1.5, -2)}
STATISTICS = {
    "var": (reduction("var"), lambda x: [variance(x)]),
    "stddev": (reduction("stddev"), lambda x: [mp.sqrt(variance(x))]),
    "nanstd": (reduction("stddev", "nanreduce"), lambda x: [mp.sqrt(variance(x))]),
}
LAYER_NORMS = {f"layer_norm {epsilon}": layer_norm_with(epsilon) for epsilon in (1e-5, 0.0)}
SOFTMAXES = {
    "softmax": (
        lambda c, x: c.tool("softmax", x, 1, False),
        lambda x: map(exp, log_softmax(x)),
    ),
    "log_softmax": (lambda c, x: c.tool("softmax", x, 1, True), log_softmax),
}


def offset_rows(rng, dtype, spreads):
    """For each spread, a row about 0 and a row about an offset that leaves it only a few bits."""
    rows = rng.normal(size=(2, len(spreads), WIDTH))
    rows[1] += rng.choice([-1, 1], (len(spreads), 1)) / float(ml_dtypes.finfo(dtype).eps) / 16
    rows = np.reshape(rows * np.reshape(spreads, (-1, 1)), (-1, WIDTH)).astype(dtype)
    return rows[np.isfinite(rows).all(1) & (rows != 0).all(1) & (rows != rows[:, :1]).any(1)]


def cancelling_terms(name, is_curvature, points, values):
    """For each row, the size of the terms of a derivative, for weights of 1."""
    if name in SOFTMAXES:  # the probability that the largest logit leaves to the rest
        rest = np.exp(np.sort(points - points.max(1, keepdims=True))[:, :-1]).sum(1, keepdims=True)
        return rest / (1 + rest)
    return 1 / values if name in NORMS and is_curvature else 0


class Rows(Slopes):
    """Functions of whole rows. An error is measured against the largest element of its row."""

    def spreads(self, rng, dtype, share=1.0):
        """From both ends of so much of the type's range, and from between."""
        info = ml_dtypes.finfo(dtype)
        ends = np.log2([float(info.tiny) * 64, float(info.max) / 4]) * share
        return [1, *2**ends, *2 ** rng.uniform(*ends, max(int(3 * ROUNDS), 1))]

    def check(self, rng, functions, rows, units, weights=None):
        dtype, points = rows.dtype, rows.astype("float64")
        weights = rng.normal(size=rows.shape) if weights is None else weights
        weights, directions = (
            each.astype(dtype) for each in (weights, rng.normal(size=rows.shape))
        )
        for name, (ours, theirs) in functions.items():
            with mp.workprec(2400):
                values = np.array([[*map(float, theirs([*map(mpf, row)]))] for row in points])
            own = weights[:, : values.shape[1]]
            exact = [
                gradient_and_curvature(
                    lambda x, w=w, theirs=theirs: mp.fdot(w, theirs(x)), row, direction, unit
                )
                for row, w, direction, unit in zip(
                    *(each.astype("float64").tolist() for each in (rows, own, directions)),
                    units,
                    strict=True,
                )
            ]
            slopes, curvatures = np.array(exact, "float64").transpose(1, 0, 2)
            factor, plain = self.put(own), []

            def weighted(x, ours=ours, factor=factor, plain=plain):
                plain.append(ours(self, x))
                return [self.op("multiply", plain[0], factor)]

            function, total = self.recorded(weighted, [rows])
            function.results = plain
            fits = np.abs(values).max(1, keepdims=True) <= float(ml_dtypes.finfo(dtype).max)
            self.assertGreater(fits.sum(), 2, name)
            found = {
                "value": (self.get(plain[0]).astype("float64"), values),
                "grad": (self.derived(["grad"], total)[0], slopes),
                "jvp of grad": (self.derived(["grad", "jvp"], total, [directions])[0], curvatures),
            }
            for how, (actual, wanted) in found.items():
                with self.subTest(name=name, how=how, dtype=dtype):
                    size = np.abs(wanted).max(1, keepdims=True)
                    if wanted is not values:
                        share = cancelling_terms(name, wanted is curvatures, points, values)
                        size = np.fmax(size, np.abs(own.astype("float64")).max(1)[:, None] * share)
                    allowed = ROW_ULPS * spacing(size, max(dtype, SINGLE, key=lambda t: t.itemsize))
                    allowed += 2 * spacing(size, dtype) * (dtype.itemsize == 2)
                    wanted = np.where(
                        fits & (size <= float(ml_dtypes.finfo(dtype).max)), wanted, np.nan
                    )
                    self.assert_within(actual, wanted, allowed, dtype, points)

    def test_norms(self):
        rng = next(self.rounds(1))
        for dtype in ROW_TYPES:
            rows = offset_rows(rng, dtype, self.spreads(rng, dtype))
            self.check(rng, NORMS, rows, np.abs(rows.astype("float64")).min(1))

    def test_statistics(self):
        rng = next(self.rounds(1))
        for dtype in ROW_TYPES:
            for name, functions in STATISTICS.items():
                # Doubles have no wider type for their variance, or for their sum.
                share = 1 if dtype != DOUBLE else 0.49 if name == "var" else 0.99
                rows = offset_rows(rng, dtype, self.spreads(rng, dtype, share))
                units = rows.astype(np.longdouble).std(1).astype("float64")
                self.check(rng, {name: functions}, rows, units)

    def test_layer_norm(self):
        rng = next(self.rounds(1))
        for dtype in ROW_TYPES:
            rows = offset_rows(rng, dtype, self.spreads(rng, dtype))
            self.check(rng, LAYER_NORMS, rows, rows.astype(np.longdouble).std(1).astype("float64"))

    def test_softmax_and_cross_entropy(self):
        """The logits lie on a grid, so that their differences are exact."""
        rng = next(self.rounds(1))
        for dtype in ROW_TYPES:
            reach = math.log(ml_dtypes.finfo(dtype).max)
            rows = offset_rows(
                rng, dtype, [1, 4, *rng.uniform(3, reach / 3, max(int(2 * ROUNDS), 1))]
            )
            rows = (np.rint(rows.astype("float64") * 64) / 64).astype(dtype)
            labels = np.eye(WIDTH)[rows.astype("float64").argmax(1)]
            weights = np.concatenate([rng.normal(size=rows.shape), -labels])
            self.check(rng, SOFTMAXES, np.tile(rows, (2, 1)), np.ones(len(weights)), weights)


class Cases(Slopes):
    """Single points at which a plain formula, or the chain rule through one, goes wrong."""

    def check(self, build, inputs, dtype, slopes, directions=None, curvatures=None):
        """Of the sum of the result. The expected values are worked out by hand."""
        inputs = [np.array(values, dtype) for values in inputs]
        _, total = self.recorded(lambda *x: [build(*x)], inputs)
        found = [(self.derived(["grad"], total), slopes)]
        if directions is not None:
            directions = [np.array(values, dtype) for values in directions]
            found.append((self.derived(["grad", "jvp"], total, directions), curvatures))
        ulps = 1 if dtype == HALF else 12
        for actual, expected in found:
            np.testing.assert_allclose(actual, expected, ulps * float(ml_dtypes.finfo(dtype).eps))

    def norm(self, x, order="None"):
        return self.tool("norm_of_order", x, str(order).encode(), None, False)

    def stddev(self, x):
        return self.make("reduce", x, "stddev", None, 0, 0)

    def test_logaddexp_of_large_and_infinite_numbers(self):
        pair = functools.partial(self.op, "logaddexp")
        ties = [-1e9, 3e38, -np.inf, np.inf]
        self.check(pair, [ties, ties], SINGLE, [[0.5] * 4] * 2)
        self.check(lambda a, b, c: pair(pair(a, b), c), [-np.inf, -np.inf, 1], SINGLE, [0, 0, 1])

    def test_atan2_where_the_squares_leave_the_range(self):
        atan2 = functools.partial(self.op, "atan2")
        self.check(atan2, [300, 400], HALF, [0.0016, -0.0012])
        self.check(atan2, [3e-24, 4e-24], SINGLE, [1.6e23, -1.2e23])

    def test_sinc_near_zero(self):
        sinc, curvature = functools.partial(self.op, "sinc"), -(np.pi**2) / 3
        self.check(sinc, [1e-4], SINGLE, [1e-4 * curvature])
        self.check(sinc, [1e-9], DOUBLE, [1e-9 * curvature], [1], [curvature])

    def test_constant_exponents(self):
        for exponent in (3.0, 0.5, 0.1, -1.5, 0.0):
            x, b = np.array([1e-10, 0.7, 1e10], SINGLE).astype(DOUBLE), float(SINGLE.type(exponent))
            slopes, curvatures = b * x ** (b - 1), b * (b - 1) * x ** (b - 2)
            build = lambda a, b=b: self.op("pow", a, b)  # noqa: E731
            self.check(build, [x], SINGLE, [slopes], [[1, 1, 1]], [curvatures])

    def test_a_16_bit_slope_may_exceed_the_type(self):
        """The slope is a million, and the cotangent brings it back."""
        scaled = lambda x: self.op("multiply", self.op("reciprocal", x), 2.0**-10)  # noqa: E731
        self.check(scaled, [2.0**-10], HALF, [-1024])

    def test_a_norm_curves_at_a_zero_element(self):
        for dtype in (SINGLE, DOUBLE):
            self.check(self.norm, [[0, 3, 4]], dtype, [[0, 0.6, 0.8]], [[1, 0, 0]], [[0.2, 0, 0]])

    def test_an_infinite_element_has_all_of_a_norm(self):
        for dtype, order in itertools.product((SINGLE, DOUBLE), (2, 3)):
            norm = functools.partial(self.norm, order=order)
            self.check(norm, [[1, -np.inf]], dtype, [[0, -1]], [[1, 1]], [[0, 0]])

    def test_a_length_has_no_slope_at_its_kink(self):
        lengths = [functools.partial(self.norm, order=order) for order in (2, 3, 1.5, 0.5)]
        for length in [*lengths, functools.partial(self.op, "abs")]:
            self.check(length, [[0, 0, 0]], DOUBLE, [[0, 0, 0]], [[1, 2, 3]], [[0, 0, 0]])
        for dtype in (SINGLE, DOUBLE):
            rows = [[0.1] * 3, [-1e30] * 3, [np.finfo(dtype).max] * 3]
            self.check(lambda x: reduction("stddev")(self, x), [rows], dtype, np.zeros((1, 3, 3)))

    def test_the_square_of_a_length_is_smooth(self):
        def both_abs(x):
            return self.op("multiply", self.op("abs", x), self.op("abs", x))

        def squared(length):
            return lambda *x: self.op("square", length(*x))

        zeros, direction = [[0, 0]], [[1, 3]]
        for dtype in (SINGLE, DOUBLE):
            for build in (squared(functools.partial(self.op, "abs")), both_abs, squared(self.norm)):
                self.check(build, zeros, dtype, zeros, direction, [[2, 6]])
            self.check(squared(self.stddev), [[0.1, 0.1]], dtype, zeros, direction, [[-1, 1]])
        hypot = functools.partial(self.op, "hypot")
        self.check(squared(hypot), [0, 0], DOUBLE, [0, 0], [1, 3], [2, 6])
        modulus = lambda x, y: self.op("abs", self.op("make_complex", x, y))  # noqa: E731
        self.check(squared(modulus), [0, 0], DOUBLE, [0, 0], [1, 3], [2, 6])

    def test_layer_norm_with_a_large_offset(self):
        steps = np.arange(4.0)
        for dtype, offset in [(SINGLE, 1e7), (DOUBLE, 2.0**52)]:
            result = self.tool(
                "normalised", self.put((offset + steps).astype(dtype)), [4], None, None, 1e-5
            )
            self.assert_near(result, (steps - 1.5) / np.sqrt(1.25 + 1e-5), dtype)

    def test_long_rows_that_differ_in_their_last_bits(self):
        rng = next(self.rounds(1))
        steps = np.array([rng.integers(0, 4, 3000), np.arange(3000) < 30], "float64")
        deviations = steps.std(1, keepdims=True)
        for dtype in (SINGLE, DOUBLE):
            rows = self.put((1.7 / np.finfo(dtype).eps // 1 + steps).astype(dtype))
            self.assert_near(reduction("stddev")(self, rows), deviations, dtype, ulps=ROW_ULPS)
            exact = (steps - steps.mean(1, keepdims=True)) / deviations
            result = self.tool("normalised", rows, [3000], None, None, 0)
            self.assert_near(result, exact, dtype, np.abs(exact).max(1, keepdims=True), ROW_ULPS)

    def test_exported_layer_norm_keeps_its_range(self):
        steps = np.arange(4.0)
        rows = np.array([1e7 + steps, steps * 2.0**120], SINGLE)
        function, _ = self.recorded(
            lambda x: [self.tool("normalised", x, [4], None, None, 0)], [rows]
        )
        expected = np.tile((steps - 1.5) / np.sqrt(1.25), (2, 1)).astype(SINGLE)
        self.assert_alike(self.by_xla([], function, function.parameters), [expected], 4)

    def test_layer_norm_of_a_constant(self):
        for dtype in (SINGLE, DOUBLE):
            rows = np.outer([0, 0.1, -1e30, np.finfo(dtype).max], np.ones(3)).astype(dtype)
            layer = lambda x: self.tool("normalised", x, [3], None, None, 0.25)  # noqa: E731
            self.assert_same(layer(self.put(rows)), np.zeros_like(rows))
            first = lambda x, layer=layer: self.make("slice", layer(x), "ellipsis", "at", 0)  # noqa: E731
            self.check(first, [rows], dtype, [[[4 / 3, -2 / 3, -2 / 3]] * 4])

    def test_a_product_whose_parts_overflow(self):
        product = lambda x: self.make("reduce", x, "prod", None, 0, 0)  # noqa: E731
        factors = 2.0 ** np.array([100, 100, 1, -100, -100])
        self.check(product, [factors], SINGLE, [2 / factors])

    def test_activations_at_the_ends(self):
        ends = np.array([-np.inf, -1e30, 1e30, np.inf], SINGLE)
        for name in ("gelu", "silu", "softplus"):
            result = self.tool("activation_of", self.put(ends), ACTIVATIONS.index(name), 0)
            self.assert_same(result, np.maximum(ends, 0))
