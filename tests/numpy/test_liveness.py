"""What is not chosen adds nothing to a derivative, and all else does.

Each input is `x + sqrt(p)`. Where `p` is 0 the slope is infinite, so the gradient by `p` is
finite only if that element is dead. Which ones are dead is found without Weft's derivatives.
"""

import array_functions as table
import jax
import jax.numpy as jnp
import numpy as np
import test_nn
from derivatives import Derivatives, noise, pulled_back
from random_programs import Author, arguments_for
from random_views import Pair, pick


def with_second(ours, theirs, shape):
    """A function of two arrays, as one of a vector that holds both."""
    size = int(np.prod(shape[0]))

    def joined(c, x):
        parts = [table.cut(c, x, part) for part in (np.s_[:size], np.s_[size:])]
        return ours(c, *(c.make("reshape", *each) for each in zip(parts, shape, strict=True)))

    return (
        joined,
        lambda x: theirs(x[:size].reshape(shape[0]), x[size:].reshape(shape[1])),
        (size + int(np.prod(shape[1])),),
    )


CONVOLUTION = [2, 1], [1, 0], [1, 2], 2
POOL = [2, 3], [2, 2], [0, 1]
PRODUCTS = {
    "conv": with_second(
        lambda c, *x: c.tool("convolved", *x, None, *CONVOLUTION),
        lambda *x: test_nn.convolved(*x, *CONVOLUTION),
        [(2, 4, 6, 7), (6, 2, 2, 2)],
    ),
    "max_pool": (
        lambda c, x: c.tool("max_pooled", x, *POOL),
        lambda x: test_nn.pooled("max", x, *POOL),
        (2, 2, 5, 6),
    ),
    "matmul": with_second(
        lambda c, *x: c.tool("by_labels", b"bij,jk->bik", list(x)),
        jnp.matmul,
        [(2, 12, 9), (9, 10)],
    ),
    "solve": with_second(
        lambda c, *x: c.tool("solution_of", *x), jnp.linalg.solve, [(4, 3, 3), (4, 3, 5)]
    ),
}


class Liveness(Derivatives):
    def behind_roots(self, ours, inputs, ps):
        """A function of the `p`s, which must be 0 or 1, that has the value of `ours(inputs)`."""
        handles = [self.put(p) for p in ps]
        rests = [self.put(x - p) for x, p in zip(inputs, ps, strict=True)]
        with self.recording(handles) as function:
            pairs = zip(rests, handles, strict=True)
            sums = [self.make("evaluate", self.op("add", x, self.op("sqrt", p))) for x, p in pairs]
            function.results = [ours(self, *sums)]
        return function

    def check_choice(self, rng, ours, theirs, shape, by_slices):
        x = noise(rng, "float64", shape)
        whole = jax.eval_shape(theirs, x).shape
        keys = tuple(pick(rng, [np.s_[1:], np.s_[:1], np.s_[::-2], np.s_[:]]) for _ in whole)
        mask = rng.random([pick(rng, [1, extent, extent]) for extent in whole]) < 0.2

        def chosen(c, x):
            y = ours(c, x)
            return table.cut(c, y, *keys) if by_slices else c.op("where", c.put(mask), y, 0.0)

        def reference(x):
            return theirs(x)[keys] if by_slices else jnp.where(mask, theirs(x), 0)

        y = jax.eval_shape(reference, x)
        cotangent = noise(rng, y.dtype, y.shape)
        [slope] = pulled_back(reference, [x], cotangent)
        is_live = np.abs(slope) > 1e-14

        # A cotangent of 0 must not hide the infinite slope of a live element.
        function = self.behind_roots(chosen, [x], [np.zeros(shape)])
        arguments = [*function.parameters, self.put(0 * cotangent)]
        for run in (self.replay, self.by_xla)[: 1 if by_slices else 2]:
            [found] = run(["vjp"], function, arguments)
            np.testing.assert_array_equal(found, np.where(is_live, np.nan, 0))

        p, direction = self.put(is_live.astype("float64")), noise(rng, "float64", shape)
        function = self.behind_roots(chosen, [x], [self.get(p)])
        [found] = self.replay(["vjp"], function, [p, self.put(cotangent)])
        np.testing.assert_allclose(found, slope / 2, 1e-9, 1e-13)
        [tangent] = self.replay(["jvp"], function, [p, self.put(direction)])
        self.assertAlmostEqual(np.vdot(tangent, cotangent).real, np.vdot(slope, direction) / 2)

    def test_through_each_function(self):
        functions = table.OF_ANY | table.OF_REALS | PRODUCTS
        functions["rfft"] = table.transformed("rfft", [2], [5], "backward")
        # These read an element and multiply it by 0, or the reference does.
        del functions["quantile"], functions["exclusive_cumprod"]
        # Slices and masks take turns, and change places in the next round.
        for index, rng in self.numbered_rounds(1):
            for number, (name, (ours, theirs, *shape)) in enumerate(functions.items()):
                with self.subTest(name):
                    shape = shape[0] if shape else table.SHAPE
                    self.check_choice(rng, ours, theirs, shape, (index + number) % 2 == 0)

    def test_random_programs(self):
        """An element is dead if a NaN there leaves the result finite; live if it has a slope."""
        dtype = np.dtype("float64")
        for rng in self.rounds(10):
            views, _ = arguments_for(self, rng.integers(1 << 30), dtype, may_alias=False)
            inputs = [noise(rng, dtype, view.values.shape) for view in views]
            seed = rng.integers(1 << 30)

            def program(c, *handles, seed=seed, inputs=inputs):
                own = [Pair(*each) for each in zip(handles, inputs, strict=True)]
                author = Author(c, np.random.default_rng(seed), dtype, own)
                for _ in range(4):
                    author.statement()
                parts = [c.op("sin", author.view().handle) for _ in range(2)]
                return c.op("add", *(c.make("reduce", each, "sum", None, 0, 0) for each in parts))

            ones = [np.ones_like(x) for x in inputs]
            function = self.behind_roots(program, inputs, ones)
            note = "\n".join(function.lines)
            slopes = self.replay(["grad"], function, function.parameters)
            zeros = [0 * each for each in ones]
            function = self.behind_roots(program, inputs, zeros)
            found = self.replay(["grad"], function, function.parameters)
            for number, (ours, slope) in enumerate(zip(found, slopes, strict=True)):
                self.assertFalse(np.isfinite(ours[slope != 0]).any(), note)
                doubtful = np.argwhere((slope == 0) & ~np.isfinite(ours))
                for place in rng.permutation(doubtful)[:3]:
                    spoiled = [each.copy() for each in zeros]
                    spoiled[number][tuple(place)] = np.nan
                    [value] = self.replay([], function, [self.put(each) for each in spoiled])
                    self.assertTrue(np.isnan(value), note)
            # The two modes agree, with an infinite slope at each dead element.
            ps = [(~np.isfinite(each)).astype(dtype) for each in found]
            directions = [noise(rng, dtype, x.shape) for x in inputs]
            function = self.behind_roots(program, inputs, ps)
            [tangent] = self.replay(
                ["jvp"], function, [*function.parameters, *map(self.put, directions)]
            )
            expected = sum(np.vdot(*each) for each in zip(slopes, directions, strict=True))
            np.testing.assert_allclose(tangent, expected, 1e-7, 1e-7, err_msg=note)
