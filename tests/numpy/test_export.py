"""Each operation gives the same untraced, under jit, and exported and run by XLA."""

import itertools

import array_functions as table
import harness
import jax.numpy as jnp
import numpy as np
from programs import Programs, run_module
from session import BFLOAT16, TYPES, kind, ml_dtypes, plain, random_values
from test_functions import COMPLEX_INEXACT, INEXACT, ROWS, letter, samples


def is_ordinary(values):
    """XLA's CPU flushes subnormal numbers, and its complex functions overflow sooner."""
    if kind(values.dtype) < 2:
        return np.ones(values.shape, bool)
    if kind(values.dtype) == 3:
        return (np.abs(values) < 1e10) & is_ordinary(values.real) & is_ordinary(values.imag)
    size = np.abs(values.astype("float64"))
    return ~((size > 0) & (size < 4 * float(ml_dtypes.finfo(values.dtype).tiny)))


class Operations(Programs):
    """These compare single roundings, so XLA optimises the modules as it does for users."""

    def check_type(self, dtype):
        rng = next(self.rounds(1))
        inputs = {str(arity): samples(rng, dtype, arity) for arity in (1, 2, 3)}
        inputs["scaled"] = [inputs["1"][0], rng.integers(-300, 300, inputs["1"][0].size, "int32")]
        handles = {key: [self.put(x) for x in values] for key, values in inputs.items()}
        rows = [
            (name, rule if rule == "scaled" else arity)
            for name, arity, rule, letters in ROWS
            if letter(dtype) in letters or rule == "truth"
        ]
        with self.recording(itertools.chain(*handles.values())) as function:
            function.results = [self.op(name, *handles[key]) for name, key in rows]
        traced = self.replay(["jit"], function, function.parameters)
        exported = self.by_xla([], function, function.parameters, optimised=True)
        inexact = [[], [], [*INEXACT, "fma"], COMPLEX_INEXACT][kind(dtype)]
        self.log = []
        for (name, key), handle, ours, theirs in zip(
            rows, function.results, traced, exported, strict=True
        ):
            with self.subTest(name=name, dtype=dtype):
                self.assert_same(handle, ours, *inputs[key])
                self.assertEqual(theirs.dtype, ours.dtype)
                good = (theirs == ours) | (np.isnan(theirs) & np.isnan(ours))
                if name in inexact:
                    roundings = 2 if dtype.itemsize == 2 else 2000
                    allowed = roundings * float(ml_dtypes.finfo(ours.dtype).eps)
                    # Infinity is the neighbour of the largest number.
                    near = [np.nan_to_num(plain(each), nan=np.nan) for each in (theirs, ours)]
                    good |= np.isclose(*near, allowed, allowed * 1e-2)
                for values in (ours, *inputs[key]):
                    good |= ~is_ordinary(values)
                self.assert_where(good, theirs, ours, *inputs[key])

    def test_integers(self):
        for name in ("bool", "int8", "uint16", "int32", "uint64"):
            self.check_type(np.dtype(name))

    def test_floats(self):
        for name in ("float16", BFLOAT16, "float32", "float64"):
            self.check_type(np.dtype(name))

    def test_complexes(self):
        self.check_type(np.dtype("complex128"))

    def test_casts(self):
        rng = next(self.rounds(1))
        for old in TYPES:
            values = samples(rng, old, 1)[0]
            with self.recording([self.put(values)]) as function:
                function.results = [self.make("cast", function.parameters[0], new) for new in TYPES]
            exported = self.by_xla([], function, function.parameters, optimised=True)
            for handle, theirs in zip(function.results, exported, strict=True):
                ours = self.get(handle)
                good = (theirs == ours) | (np.isnan(theirs) & np.isnan(ours))
                good |= ~is_ordinary(values) | ~is_ordinary(ours)
                self.assertEqual(theirs.dtype, ours.dtype)
                self.assert_where(good, theirs, ours, values)


class Functions(Programs):
    def check(self, values, functions, is_jax_alike=True):
        next(self.rounds(1))
        with self.recording([self.put(values)]) as function:
            function.results = [ours(self, *function.parameters) for ours, _ in functions.values()]
        traced = self.replay(["jit"], function, function.parameters)
        exported = self.by_xla([], function, function.parameters)
        for i, (name, (_, theirs)) in enumerate(functions.items()):
            with self.subTest(name=name, dtype=values.dtype):
                plainly = self.get(function.results[i])
                self.assert_alike([traced[i], exported[i]], [plainly] * 2)
                if is_jax_alike:
                    self.assert_alike([plainly], [theirs(jnp.asarray(values))])

    def test_reals(self):
        values = next(self.rounds(1)).normal(size=table.SHAPE)
        self.check(
            values, table.OF_ANY | table.OF_REALS | table.WITHOUT_DERIVATIVE | table.OF_FINITE
        )

    def test_complexes(self):
        self.check(random_values(next(self.rounds(1)), TYPES[-1], table.SHAPE) / 4, table.OF_ANY)

    def test_integers_that_tie_and_overflow(self):
        values = next(self.rounds(1)).integers(-3, 4, table.SHAPE) * 41
        functions = table.OF_ANY | table.OF_REALS | table.WITHOUT_DERIVATIVE
        del functions["vdot"], functions["logsumexp"]
        self.check(values.astype("int8"), functions, False)

    def test_nan_infinities_and_both_zeros(self):
        choices = [np.nan, np.inf, -np.inf, 0.0, -0.0, *np.linspace(-2, 2, 9)]
        values = next(self.rounds(1)).choice(choices, table.SHAPE).astype("float32")
        self.check(values, table.OF_REALS | table.WITHOUT_DERIVATIVE, False)

    def test_transforms(self):
        rng = next(self.rounds(1))
        for path in ("own", "vendor"):
            self.ask("setting", "WEFT_FFT", path)
            self.check(rng.normal(size=table.SHAPE), table.REAL_TRANSFORMS)
            self.check(random_values(rng, TYPES[-1], table.SHAPE), table.COMPLEX_TRANSFORMS)


class State(harness.Case):
    def test_a_kernel(self):
        text = self.output(harness.BIN / "weft_scenarios", "export_kernel")
        x = np.random.default_rng(1).normal(size=40)
        bins = np.random.default_rng(2).integers(0, 4, 40, "int32")
        (sums,) = run_module(text, [x, bins])
        terms = np.where(x > 0, x * np.append(x[1:], 1), 0)
        np.testing.assert_allclose(sums, np.bincount(bins, terms), 1e-13)

    def test_draws_and_structs(self):
        text = self.output(harness.BIN / "weft_scenarios", "export")
        normal, seed, stream, position, samples = run_module(
            text, [*np.uint64([5, 2, 0]), np.zeros((9, 2), "uint32")]
        )
        np.testing.assert_allclose(normal, np.load(self.folder / "normal.npy"), 1e-14)
        self.assertEqual((seed, stream, position), (5, 2, np.load(self.folder / "position.npy")))
        np.testing.assert_array_equal(samples.ravel(), np.load(self.folder / "samples.npy"))
