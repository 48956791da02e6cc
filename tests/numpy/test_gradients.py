"""Derivatives against JAX's, and against finite differences."""

import array_functions as table
import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from derivatives import Derivatives, noise
from programs import script
from random_programs import Author, arguments_for
from random_views import Pair
from session import operand
from test_functions import ROWS

THEIRS = {
    "erf": jax.scipy.special.erf,
    "erfc": jax.scipy.special.erfc,
    "gamma": jax.scipy.special.gamma,
    "lgamma": jax.lax.lgamma,
    "fma": lambda a, b, c: a * b + c,
    "rsqrt": jax.lax.rsqrt,
    "make_complex": lambda a, b: a + 1j * b,
    # JAX differentiates its own across the branch cut.
    "acosh": lambda z: jnp.log(z + jnp.sqrt(z + 1) * jnp.sqrt(z - 1)),
    "nextafter": lambda a, b: a + 0 * b,
    "sign": lambda z: z / jnp.abs(z) if jnp.iscomplexobj(z) else jnp.sign(z),
}
POSITIVE = ["pow", "sqrt", "rsqrt", "log", "log2", "log10", "log1p"]


class Rules(Derivatives):
    def check_operations(self, dtype, letter):
        rng = next(self.rounds(1))
        for name, arity, rule, letters in ROWS:
            shapes = [(3, 5), (5,), (3, 1)][: int(arity)]
            inputs = [noise(rng, dtype, shape) for shape in shapes]
            if letter not in letters or rule in ("compared", "choice", "scaled"):
                continue
            if name.startswith("is") or name == "signbit":
                continue
            if letter == "f" and name in [*POSITIVE, "acosh"]:
                inputs[0] = np.abs(inputs[0]) + (name == "acosh")
            with self.subTest(name):
                theirs = THEIRS.get(name) or getattr(jnp, name)
                self.check(rng, lambda c, *x, name=name: c.op(name, *x), theirs, inputs)

    def test_real_operations(self):
        self.check_operations("float64", "f")

    def test_complex_operations(self):
        self.check_operations("complex128", "c")

    def check_functions(self, dtype, functions):
        rng = next(self.rounds(1))
        for name, (ours, theirs) in functions.items():
            with self.subTest(name):
                self.check(rng, ours, theirs, [noise(rng, dtype, table.SHAPE)], True)

    def test_functions_of_real_arrays(self):
        self.check_functions("float64", table.OF_ANY | table.OF_REALS)

    def test_functions_of_complex_arrays(self):
        self.check_functions("complex128", table.OF_ANY)

    def test_transforms(self):
        for path in ("own", "vendor"):
            self.ask("setting", "WEFT_FFT", path)
            self.check_functions("float64", table.REAL_TRANSFORMS)
            self.check_functions("complex128", table.COMPLEX_TRANSFORMS)

    def test_ties_and_zeros(self):
        rng = next(self.rounds(1))
        values = rng.integers(-1, 3, table.SHAPE).astype("float64")
        for name in ("max", "min", "prod", "cumprod", "sort", "scatter_max", "logsumexp"):
            self.check(rng, *(table.OF_ANY | table.OF_REALS)[name], [values])
        for name in ("maximum", "minimum"):
            ours = lambda c, *x, name=name: c.op(name, *x)  # noqa: E731
            self.check(rng, ours, getattr(jnp, name), [values, values[0]])

    def test_second_derivatives(self):
        rng = next(self.rounds(1))
        functions = table.OF_ANY | table.OF_REALS | table.REAL_TRANSFORMS
        for name in (
            "steps pad_reflect take scatter prod stddev cumprod cummax sort rfftn logsumexp".split()
        ):
            ours, theirs = functions[name]

            def loss(c, x, ours=ours):
                return c.make("reduce", c.op("abs", c.op("sin", ours(c, x))), "sum", None, 0, 0)

            x, direction = noise(rng, "float64", (2, *table.SHAPE))
            function = self.recorded(loss, [x])
            gradient = jax.grad(lambda x, theirs=theirs: jnp.abs(jnp.sin(theirs(x))).sum())
            expected = [jax.jvp(jax.jit(gradient), [x], [direction])[1]]
            arguments = [*function.parameters, self.put(direction)]
            for outer in ("jvp", "vjp"):
                actual = self.replay(["grad", outer], function, arguments)
                self.assert_alike(actual, expected, 1e4, name)


class Loops(Derivatives):
    STEPS = 23

    def trajectory(self, form, count, forcing):
        """Each step reads a row of the forcing, and adds to a row of the history."""
        history, k = self.make("evaluate", self.op("sin", forcing)), self.put(np.array(0))
        with self.body() as step:
            before = self.make("elements_at", history, "value", self.op("subtract", k, 1))
            force = self.make("elements_at", forcing, "value", k)
            term = self.op("sin", self.op("multiply", before, force))
            self.ask("update_at", history, "add", operand(term), "value", k)
            self.ask("assign", k, self.op("add", k, 1))
        self.ask(form, count, script(step.lines))
        return self.make("reduce", self.op("square", history), "sum", None, 0, 0)

    def test_checkpoints_match_jax_when_exported(self):
        def theirs(forcing):
            def step(k, history):
                return history.at[k].add(jnp.sin(history[k - 1] * forcing[k]))

            return jnp.sum(jax.lax.fori_loop(0, self.STEPS, step, jnp.sin(forcing)) ** 2)

        rng = next(self.rounds(1))
        x, direction = noise(rng, "float64", (2, self.STEPS + 1, 2))
        slope, curvature = jax.jit(lambda a, d: jax.jvp(jax.grad(theirs), [a], [d]))(x, direction)
        for form, how in [("repeat", "grad"), ("while", "grad"), ("while", "grad_128")]:
            with self.recording([self.put(x)]) as function:
                count = self.STEPS if form == "repeat" else self.put(np.array(self.STEPS))
                function.results = [self.trajectory(form, count, *function.parameters)]
            self.assert_alike(self.replay([how], function, function.parameters), [slope], 1000)
            self.assert_alike(self.by_xla([how], function, function.parameters), [slope], 1000)
            arguments = [*function.parameters, self.put(direction)]
            self.assert_alike(self.by_xla([how, "jvp"], function, arguments), [curvature], 1e4)


class RandomPrograms(Derivatives):
    def test_against_finite_differences(self):
        dtype = np.dtype("float64")
        for rng in self.rounds(20):
            views, _ = arguments_for(self, rng.integers(1 << 30), dtype, may_alias=False)
            inputs = [noise(rng, dtype, view.values.shape) for view in views]
            own = [Pair(self.put(values), values) for values in inputs]
            with self.recording([pair.handle for pair in own]) as function:
                author = Author(self, rng, dtype, own)
                for _ in range(rng.integers(2, 6)):
                    author.statement()
                total = 0.0
                for pair in author.arrays:
                    part = self.make("reduce", self.op("sin", pair.handle), "sum", None, 0, 0)
                    total = self.op("add", total, part)
                function.results = [total]
            directions = [noise(rng, dtype, values.shape) for values in inputs]

            def run(how, step=0, more=(), function=function, pairs=(inputs, directions)):
                moved = [x + step * d for x, d in zip(*pairs, strict=True)]
                return self.replay(how, function, [self.put(x) for x in [*moved, *more]])

            note = "\n".join(function.lines)
            gradient = run(["grad", "jit"])
            slope = sum(np.vdot(g, d) for g, d in zip(gradient, directions, strict=True))
            scale = 1 + sum(np.linalg.norm(g) for g in gradient)
            measured = (run([], 1e-8)[0] - run([], -1e-8)[0]) / 2e-8
            self.assertAlmostEqual(slope, measured, delta=1e-4 * scale, msg=note)
            tangent = run(["jvp"], more=directions)[0]
            self.assertAlmostEqual(slope, tangent, delta=1e-10 * scale, msg=note)
            exported = self.by_xla(["grad"], function, [self.put(x) for x in inputs])
            for ours, theirs in zip(gradient, exported, strict=True):
                np.testing.assert_allclose(ours, theirs, 0, 1e-9 * scale, err_msg=note)
