"""Every elementwise function on every type that it takes, at ordinary and at special values."""

import ctypes
import itertools
import pathlib
import re

import mpmath
import numpy as np
from session import (
    BFLOAT16,
    COMPLEXES,
    FLOATS,
    INTEGERS,
    TYPES,
    Case,
    WeftError,
    cast,
    kind,
    ml_dtypes,
)

HEADER = pathlib.Path(__file__).parents[2] / "include/weft/core/operation.hpp"
ROWS = re.findall(r'X\((\w+), +(\d), +(\w+), +\w+, +"(\w+)"\)', HEADER.read_text())

INEXACT = """pow rsqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2
    sin cos tan asin acos atan atan2 sinc deg2rad rad2deg sinh cosh tanh asinh acosh atanh
    erf erfc gamma lgamma angle""".split()
COMPLEX_INEXACT = [
    *INEXACT,
    "multiply",
    "square",
    "divide",
    "true_divide",
    "reciprocal",
    "abs",
    "sign",
    "sqrt",
]
# The manual's bounds, in units in the last place; 4 for the rest.
ULPS = {"erfc": 5, "gamma": 10, "lgamma": 6, "sinc": 8}
COMPLEX_ULPS = 8
# These cancel, so their error is relative to 1 where the result is smaller.
ABSOLUTE = ["logaddexp", "logaddexp2", "lgamma"]


def from_libm(name):
    function = getattr(ctypes.CDLL("libm.so.6"), name)
    function.restype, function.argtypes = ctypes.c_longdouble, [ctypes.c_longdouble]
    return np.vectorize(lambda x: function(float(x)), [np.longdouble])


def truncated_quotient(a, b):
    return (
        a / b
        if kind(a.dtype) > 1
        else a // b + ((a % b != 0) & ((a < 0) != (b < 0))).astype(a.dtype)
    )


def power(a, b):
    if kind(a.dtype) > 1:
        return a**b
    return np.where((b < 0) & (a != 1) & (a != -1), 0, a ** np.where(b < 0, b & 1, b)).astype(
        a.dtype
    )


def sinc(x):
    """NumPy's rounds the product with pi, and so has no digits near a whole number."""
    with mpmath.workprec(80):
        exact = [mpmath.sincpi(float(each)) if np.isfinite(each) else np.nan for each in x]
        return np.array([str(each) for each in exact], np.longdouble)


REFERENCES = {
    "sinc": sinc,
    "divide": truncated_quotient,
    "pow": power,
    "reciprocal": lambda a: truncated_quotient(np.ones_like(a), a),
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "fma": lambda a, b, c: a * b + c,
    "make_complex": lambda a, b: np.stack([a, b], -1).view(np.result_type(a, 1j))[:, 0],
    "erf": from_libm("erfl"),
    "erfc": from_libm("erfcl"),
    "gamma": from_libm("tgammal"),
    "lgamma": from_libm("lgammal"),
}


def special_values(dtype):
    if kind(dtype) == 0:
        return np.array([False, True])
    if kind(dtype) == 1:
        limits = np.iinfo(dtype)
        small = np.array([0, 1, -1, 2, -2, 7, -9, limits.bits - 1, limits.bits]).astype(dtype)
        return np.concatenate([small, np.array([limits.min, limits.max], dtype)])
    if kind(dtype) == 3:
        parts = [0.0, -0.0, 1, -1, 0.5, -2, 1e-20, 1e12]
        return np.array([complex(x, y) for x in parts for y in parts]).astype(dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [
        0,
        float(info.smallest_subnormal),
        float(info.tiny),
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        float(info.max),
        np.inf,
    ]
    return np.array([*sizes, *np.negative(sizes), np.nan]).astype(dtype)


def samples(rng, dtype, arity):
    specials = special_values(dtype)[:: 1 if arity < 3 else 2]
    columns = [grid.ravel() for grid in np.meshgrid(*[specials] * arity)]

    def ordinary():
        if kind(dtype) < 2:
            return np.concatenate(
                [rng.integers(-20, 20, 301), rng.integers(-(2**63), 2**63, 300)]
            ).astype(dtype)
        real, imaginary = rng.normal(size=(2, 601)) * 10 ** rng.uniform(-3, 1.5, (2, 601))
        return (real + 1j * imaginary if kind(dtype) == 3 else real).astype(dtype)

    return [np.concatenate([column, ordinary()]) for column in columns]


def hard_arguments(rng, dtype):
    """Of every size, and near where some function has a zero or a pole, overflows or underflows."""
    info, count = np.finfo(dtype), 3000
    sizes = 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.001, count)
    edges = np.log([info.max, info.tiny, info.smallest_subnormal], dtype="float64")
    marks = [
        np.arange(45.0),
        np.arange(45.0, 190),
        np.arange(1, 99) * np.pi / 2,
        np.ones(1),
        np.concatenate([edges, edges / np.log(2), np.sqrt(np.abs(edges))]),
    ]
    near = [
        rng.choice(each, count) + rng.normal(size=count) * 2 ** -rng.uniform(0, info.nmant, count)
        for each in marks
    ]
    spread = [rng.uniform(0, end, count) for end in (1, 4, 45, 190, 750)]
    values = np.concatenate([sizes, *near, *spread, [31.5, 9.0000131006351829]]).astype(dtype)
    return np.concatenate([values, -values])


def letter(dtype):
    return "h" if kind(dtype) == 2 and dtype.itemsize == 2 else "bifc"[kind(dtype)]


class Functions(Case):
    def check_exact(self, name, inputs, handle):
        dtype = inputs[0].dtype
        plain = [a.astype("float32") if letter(a.dtype) == "h" else a for a in inputs]
        expected = np.asarray((REFERENCES.get(name) or getattr(np, name))(*plain))
        if letter(dtype) == "h" and kind(expected.dtype) == 2:
            expected = expected.astype(dtype)
        self.assert_same(handle, expected, *inputs)
        if kind(expected.dtype) == 2 and name not in ("minimum", "maximum", "fmin", "fmax"):
            actual = self.get(handle)
            self.assert_where(
                (np.signbit(actual) == np.signbit(expected)) | np.isnan(actual),
                actual,
                expected,
                *inputs,
            )

    def check_inexact(self, name, inputs, handle):
        is_complex = kind(inputs[0].dtype) == 3
        wide = [
            a.astype(np.clongdouble) if is_complex else a.astype("float64").astype(np.longdouble)
            for a in inputs
        ]
        exact, actual = (REFERENCES.get(name) or getattr(np, name))(*wide), self.get(handle)
        info = ml_dtypes.finfo(actual.dtype)
        size = np.maximum(np.abs(exact), 1 if name in ABSOLUTE else float(info.tiny))
        ulps = np.full(
            exact.shape,
            COMPLEX_ULPS if is_complex else 1 if name == "fma" else ULPS.get(name, 4),
            float,
        )
        if is_complex and name in ("pow", "exp2"):
            # They compute in double, whose roundings the exponent magnifies.
            growth = np.abs(wide[-1])
            if name == "pow":
                growth += np.abs(wide[1].imag * np.log(np.where(wide[0] == 0, 1, np.abs(wide[0]))))
            ulps *= 1 + growth * np.finfo("float64").eps / float(info.eps)
            self.assertLess(np.max(ulps) * float(info.eps), 0.1)
        if is_complex and name in ("expm1", "log1p"):
            exact = np.where(
                np.abs(wide[0]) < 1e-9,
                wide[0] + wide[0] ** 2 / (2 if name == "expm1" else -2),
                exact,
            )
            size = np.maximum(np.abs(exact), float(info.tiny))
            ulps += 1e-19 / float(info.eps) / np.maximum(np.abs(wide[0]), 1e-9)  # NumPy's own error
        got = actual.astype("complex128" if kind(actual.dtype) == 3 else "float64")
        if kind(actual.dtype) == 2:  # infinity is the neighbour of the largest number
            got = np.clip(got, -float(info.max), float(info.max))
        close = np.abs(got - exact) <= ulps * float(info.eps) * 2 ** np.floor(np.log2(size))
        rounded = exact.astype(got.dtype).astype(actual.dtype)
        good = close | (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
        if is_complex:
            good |= ~np.isfinite(actual) & ~np.isfinite(rounded)
        self.assert_where(good, actual, exact, *inputs)

    def check_types(self, dtypes):
        rng = next(self.rounds(1))
        for (name, arity, rule, letters), dtype in itertools.product(ROWS, dtypes):
            if letter(dtype) not in letters and rule != "truth":
                continue
            with self.subTest(name=name, dtype=dtype):
                self.log = []
                inputs = samples(rng, dtype, int(arity))
                if name == "ldexp":
                    inputs[1] = rng.integers(-300, 300, inputs[0].size, "int32")
                handle = self.op(name, *map(self.put, inputs))
                inexact = [[], [], [*INEXACT, "fma"], COMPLEX_INEXACT][kind(dtype)]
                (self.check_inexact if name in inexact else self.check_exact)(name, inputs, handle)

    def test_integers(self):
        self.check_types([np.dtype(bool), *INTEGERS])

    def test_floats(self):
        self.check_types(FLOATS)

    def test_floats_at_hard_arguments(self):
        for rng in self.rounds(1):
            for (name, arity, _, _), dtype in itertools.product(ROWS, ["float32", "float64"]):
                if name not in INEXACT:
                    continue
                step = 50 if name == "sinc" else 1  # whose reference is slow
                with self.subTest(name=name, dtype=dtype):
                    self.log = []
                    inputs = [
                        rng.permutation(hard_arguments(rng, dtype))[::step]
                        for _ in range(int(arity))
                    ]
                    self.check_inexact(name, inputs, self.op(name, *map(self.put, inputs)))

    def test_complexes(self):
        self.check_types(COMPLEXES)

    def test_complexes_near_their_poles_and_branch_points(self):
        names = "sqrt log log1p asin acos atan asinh acosh atanh".split()
        for rng in self.rounds(1):
            for name, dtype in itertools.product(names, COMPLEXES):
                with self.subTest(name=name, dtype=dtype):
                    self.log = []
                    sizes = 2 ** -rng.uniform(0, 80, (2, 4000)) * rng.integers(-1, 2, (2, 4000))
                    z = (rng.choice([1, -1, 1j, -1j], 4000) + [1, 1j] @ sizes).astype(dtype)
                    self.check_inexact(name, [z], self.op(name, self.put(z)))

    def test_complex_powers_that_are_exact(self):
        """Each part by itself: an error that is small beside the modulus may be a vast number."""
        cases = [
            (-1e10, 5, -1e50),
            (-2, 201, -(2.0**201)),
            (1e10j, 4, 1e40),
            (2j, -301, -(2.0**-301) * 1j),
            (-4, 0.5, 2j),
            (complex(-4, -0.0), 1.5, 8j),
            (1 + 1j, 6, -8j),
            (3 - 4j, 3, -117 - 44j),
            (1 + 1j, -4, -0.25),
            (-1e200, 3, -np.inf),
        ]
        for dtype in COMPLEXES:
            base, exponent, exact = np.array(cases).T
            actual = self.get(
                self.op("pow", *(self.put(x.astype(dtype)) for x in (base, exponent)))
            )
            fits = np.isfinite(base.astype(dtype))
            for part in (np.real, np.imag):
                wanted = part(exact.astype(dtype))[fits]
                np.testing.assert_allclose(part(actual)[fits], wanted, 4 * np.finfo(dtype).eps)

    def test_complex_infinities_and_nan(self):
        """A part may be NaN where C's is not, but only if C's other part is."""
        parts = [0.0, 1, -2, np.inf, -np.inf, np.nan]
        z = np.array([complex(x, y) for x in parts for y in parts])
        z = z[~np.isfinite(z)]
        for (
            name
        ) in "sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split():
            actual, expected = self.get(self.op(name, self.put(z))), getattr(np, name)(z)
            good = np.isclose(actual.real, expected.real) & np.isclose(actual.imag, expected.imag)
            self.assert_where(good | np.isnan(actual) & np.isnan(expected), actual, expected, z)

    def test_casts(self):
        rng = next(self.rounds(1))
        for old, new in itertools.product(TYPES, TYPES):
            with self.subTest(old=old, new=new):
                values = samples(rng, old, 1)[0]
                self.assert_same(
                    self.make("cast", self.put(values), new), cast(values, new), values
                )

    def test_every_16_bit_float(self):
        """Each widens exactly, and each point between two rounds once, to even."""
        for dtype in (np.dtype("float16"), BFLOAT16):
            values = np.arange(2**16).astype("uint16").view(dtype)
            self.assert_same(
                self.make("cast", self.put(values), "float32"), values.astype("float32")
            )
            finite = values[: np.argmax(np.isinf(values))]
            low, high = finite[:-1], finite[1:]
            middle = (low.astype("float64") + high.astype("float64")) / 2
            even = np.where(low.view("uint16") % 2 == 0, low, high)
            for wide in (middle, middle.astype("float32")):
                points = np.concatenate([np.nextafter(wide, -1), wide, np.nextafter(wide, np.inf)])
                self.assert_same(
                    self.make("cast", self.put(points), dtype),
                    np.concatenate([low, even, high]),
                    points,
                )

    def test_result_types_are_numpys(self):
        """Of empty arrays, so that nothing is compiled."""
        types = [dtype for dtype in TYPES if dtype != BFLOAT16]
        empty = {dtype: self.put(np.zeros(0, dtype)) for dtype in types}
        for a, b in itertools.product(types, [*types, True, 2, 2.5, 1j]):
            is_array = isinstance(b, np.dtype)
            expected = np.result_type(a, b)
            if is_array and sorted(map(kind, (a, b))) in ([1, 2], [1, 3]):
                expected = max(a, b, key=kind)
            self.assertEqual(
                self.get(self.op("add", empty[a], empty[b] if is_array else b)).dtype,
                expected,
                (a, b),
            )
        for dtype, name in itertools.product(
            types, ["sin", "abs", "square", "rint", "real", "isnan"]
        ):
            self.assertEqual(
                self.get(self.op(name, empty[dtype])).dtype,
                getattr(np, name)(np.zeros(0, dtype)).dtype,
            )

    def test_integers_compare_by_value(self):
        signed = np.array([-1, 2**63 - 1, 2**62 + 1, 0], "int64")
        unsigned = np.array([2**64 - 1, 2**63, 2**62, 0], "uint64")
        small = np.array([0, 44, 255], "uint8")
        for name in ("equal", "less", "greater_equal"):
            function = getattr(np, name)
            self.assert_same(
                self.op(name, self.put(signed), self.put(unsigned)), function(signed, unsigned)
            )
            self.assert_same(
                self.op(name, self.put(unsigned), self.put(signed)), function(unsigned, signed)
            )
            for values, scalar in itertools.product(
                (small, signed, unsigned), (300, -1, 2**64 - 1)
            ):
                self.assert_same(self.op(name, self.put(values), scalar), function(values, scalar))
        with self.assertRaisesRegex(WeftError, "300 is outside the range of uint8"):
            self.op("add", self.put(small), 300)
