"""Compares a function of Weft with one of JAX: its values and its derivatives."""

import jax
import numpy as np
from programs import Programs


def noise(rng, dtype, shape):
    parts = rng.uniform(0.2, 0.9, (2, *shape)) * rng.choice([-1, 1], (2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


def pulled_back(function, inputs, cotangent):
    """JAX's convention for complex numbers is the conjugate of Weft's."""
    pull = jax.jit(lambda x, g: jax.vjp(function, *x)[1](g))
    return [np.conj(each) for each in pull(inputs, np.conj(cotangent))]


class Derivatives(Programs):
    def recorded(self, ours, inputs):
        handles = [self.put(values) for values in inputs]
        with self.recording(handles) as function:
            function.results = [ours(self, *handles)]
        return function

    def check(self, rng, ours, theirs, inputs, is_exported=False):
        function = self.recorded(ours, inputs)
        result = self.get(function.results[0])
        cotangent = noise(rng, result.dtype, result.shape)
        arguments = [*function.parameters, self.put(cotangent)]
        expected = pulled_back(theirs, inputs, cotangent)
        self.assert_alike(self.replay(["vjp"], function, arguments), expected, 1000)
        if is_exported:
            self.assert_alike(self.by_xla(["vjp"], function, arguments), expected, 1000)
        directions = [noise(rng, each.dtype, each.shape) for each in inputs]
        self.assert_alike(
            self.replay(["jvp", "jit"], function, [*arguments[:-1], *map(self.put, directions)]),
            [jax.jit(lambda x, d: jax.jvp(theirs, x, d)[1])(inputs, directions)],
            1000,
        )

    def check_all_ways(self, rng, ours, theirs, inputs):
        """The result untraced, traced and exported, and then the derivatives."""
        function = self.recorded(ours, inputs)
        expected = [jax.jit(theirs)(*inputs)]
        self.assert_alike([self.get(function.results[0])], expected, 1000)
        self.assert_alike(self.replay(["jit"], function, function.parameters), expected, 1000)
        self.assert_alike(self.by_xla([], function, function.parameters), expected, 1000)
        self.check(rng, ours, theirs, inputs, True)
