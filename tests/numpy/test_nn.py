"""The layers of neural networks, and their derivatives, against JAX's."""

import jax
import jax.numpy as jnp
import numpy as np
from derivatives import Derivatives, noise
from random_views import any_operand, pick
from session import FLOATS, kind, plain, random_values

ACTIVATIONS = ["relu", "leaky_relu", "elu", "gelu", "silu", "sigmoid", "softplus"]


def random_convolution(rng):
    """The shapes of the signal and the filter, and (stride, padding, dilation, groups)."""
    rank, groups = pick(rng, [1, 2, 2, 3]), pick(rng, [1, 1, 2, 3])
    stride, padding, dilation, taps = (
        [pick(rng, choices) for _ in range(rank)]
        for choices in ([1, 1, 2, 3], [0, 1, 1, 4], [1, 1, 2], [1, 2, 3, 3])
    )
    space = [
        max((k - 1) * d + 1 - 2 * p, 1) + int(rng.integers(7))
        for k, d, p in zip(taps, dilation, padding, strict=True)
    ]
    channels, outputs = pick(rng, [1, 2, 5]), pick(rng, [1, 3, 9])
    signal = (pick(rng, [1, 2, 3]), channels * groups, *space)
    return signal, (outputs * groups, channels, *taps), (stride, padding, dilation, groups)


def random_pooling(rng):
    """The shape of the signal, and (window, stride, padding)."""
    window = [pick(rng, [1, 2, 2, 3, 5]) for _ in range(pick(rng, [1, 2, 2, 3]))]
    stride = window if rng.random() < 0.5 else [pick(rng, [1, 2, 3]) for _ in window]
    padding = [pick(rng, [0, size // 2]) for size in window]
    return (2, 3, *(size + int(rng.integers(8)) for size in window)), (window, stride, padding)


def convolved(x, w, stride, padding, dilation, groups):
    pairs = [(each, each) for each in padding]
    return jax.lax.conv_general_dilated(x, w, stride, pairs, None, dilation, None, groups)


def pooled(name, x, window, stride, padding):
    geometry = [1, 1, *window], [1, 1, *stride], [(each, each) for each in [0, 0, *padding]]
    if name == "max":
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, *geometry)
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, *geometry) / np.prod(window)


class Layers(Derivatives):
    def paths(self, count):
        """With nothing set, the library is used where there is one."""
        for index, rng in self.numbered_rounds(count):
            self.ask("setting", "WEFT_CONV", ["", "own"][index % 2])
            yield rng

    def test_convolutions_of_views(self):
        for rng in self.paths(30):
            signal, weights, options = random_convolution(rng)
            dtype = pick(rng, [*FLOATS, *map(np.dtype, ["float32", "int32", "complex64"])])
            x, w, bias = (any_operand(self, rng, dtype, s) for s in (signal, weights, weights[:1]))
            result = self.tool("convolved", x.handle, w.handle, bias.handle, *options)
            wide = [
                plain(each.values).astype(np.result_type(plain(x.values), "float64"))
                for each in (x, w, bias)
            ]
            offsets = wide[2].reshape(-1, *[1] * (len(signal) - 2))
            exact = np.asarray(convolved(*wide[:2], *options)) + offsets
            if kind(dtype) == 1:
                self.assert_same(result, exact.astype(dtype))
                continue
            scale = np.max(convolved(*map(np.abs, wide[:2]), *options) + np.abs(offsets))
            self.assert_near(result, exact, dtype, float(scale), 2 if dtype.itemsize == 2 else 20)

    def test_convolutions_trace_export_and_differentiate(self):
        for rng in self.paths(10):
            signal, weights, options = random_convolution(rng)
            dtype = pick(rng, ["float64", "float64", "float32", "complex128"])
            self.check_all_ways(
                rng,
                lambda c, x, w, options=options: c.tool("convolved", x, w, None, *options),
                lambda x, w, options=options: convolved(x, w, *options),
                [noise(rng, dtype, shape) for shape in (signal, weights)],
            )

    def test_pooling(self):
        for rng in self.rounds(8):
            (shape, options), name = random_pooling(rng), pick(rng, ["max", "mean"])
            self.check_all_ways(
                rng,
                lambda c, x, name=name, options=options: c.tool(f"{name}_pooled", x, *options),
                lambda x, name=name, options=options: pooled(name, x, *options),
                [noise(rng, "float64", shape)],
            )

    def test_softmax_and_layer_norm(self):
        rng = next(self.rounds(1))
        x = noise(rng, "float64", (3, 4, 50)) + 800
        for axis, name in [(-1, "softmax"), (0, "softmax"), (1, "log_softmax")]:
            self.check_all_ways(
                rng,
                lambda c, x, how=(axis, name != "softmax"): c.tool("softmax", x, *how),
                lambda x, name=name, axis=axis: getattr(jax.nn, name)(x, axis),
                [x],
            )
        self.check_all_ways(
            rng,
            lambda c, x, w, b: c.tool("normalised", x, [4, 50], w, b, 0.01),
            lambda x, w, b: jax.nn.standardize(x, (1, 2), epsilon=0.01) * w + b,
            [x - 800, *noise(rng, "float64", (2, 4, 50))],
        )
        for dtype in FLOATS[:3]:
            values = random_values(rng, dtype, (5, 300))
            values[:, 7] = -np.inf
            exact = jax.nn.softmax(values.astype("float64"))
            self.assert_near(self.tool("softmax", self.put(values), 1, False), exact, dtype, 1, 2)

    def test_attention_written_out(self):
        def ours(c, q, keys, v):
            scores = c.op("multiply", c.tool("matmul", q, keys, 0), 0.5)
            return c.tool("matmul", c.tool("softmax", scores, -1, False), v, 0)

        rng = next(self.rounds(1))
        inputs = [noise(rng, "float64", shape) for shape in [(2, 17, 3), (2, 3, 19), (19, 5)]]
        self.check_all_ways(rng, ours, lambda q, k, v: jax.nn.softmax(q @ k * 0.5) @ v, inputs)

    def test_activations_stay_finite_at_large_values(self):
        rng = next(self.rounds(1))
        x = np.array([-1000, -30, -2, -1e-9, 1e-9, 0.5, 3, 30, 1000])
        theirs = {
            "leaky_relu": lambda x: jax.nn.leaky_relu(x, 0.3),
            "elu": lambda x: jax.nn.elu(x, 0.3),
            "gelu": lambda x: jax.nn.gelu(x, False),
        }
        for number, name in enumerate(ACTIVATIONS):
            ours = lambda c, x, number=number: c.tool("activation_of", x, number, 0.3)  # noqa: E731
            points = x if name == "leaky_relu" or name == "elu" else np.append(x, 0)
            self.check_all_ways(rng, ours, theirs.get(name) or getattr(jax.nn, name), [points])
            self.assertTrue(jnp.isnan(self.get(ours(self, self.put(np.array(np.nan))))))
