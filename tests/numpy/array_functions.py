"""Functions of one array of the shape SHAPE, each as Weft's commands and as JAX's."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
from session import PAD_MODES, subscript

SHAPE = (4, 6, 6)
INDICES = np.array([[5, 0], [0, 2]])
ALONG = np.random.default_rng(0).integers(6, size=(4, 3, 6))
MASK = np.random.default_rng(1).random(SHAPE) < 0.5
ROWS = [1, 5, 8, 130]
NORMS = ["backward", "ortho", "forward"]
SEGMENTS = np.array([2, 0, 2, 4])


def cut(c, x, *keys):
    return c.make("slice", x, *map(subscript, keys))


def sliced(*keys):
    return lambda c, x: cut(c, x, *keys), lambda x: x[keys]


def made(command, *words):
    return lambda c, x: c.make(command, x, *words)


def tool(name, *words):
    return lambda c, x: c.tool(name, x, *words)


def reduced(name, axes, theirs):
    return lambda c, x: c.make("reduce", x, name, axes, 0, 0), lambda x: theirs(x, axes)


def scanned(name, axis, theirs):
    return lambda c, x: c.tool("accumulated", name, x, axis, False), lambda x: theirs(x, axis)


def padded(mode):
    ours = made("pad", [1, 2, 0, 0, 7, 3], PAD_MODES.index(mode), "int 0")
    return ours, lambda x: jnp.pad(x, [(1, 2), (0, 0), (7, 3)], mode)


def changed(change):
    """`change(case, copy, x)` writes to a copy."""

    def ours(c, x):
        own = c.make("evaluate", x)
        change(c, own, x)
        return own

    return ours


def scattered(how, indices, axis, *keys):
    return changed(
        lambda c, y, x: c.tool("scatter", how, y, c.put(indices), cut(c, x, *keys), axis)
    )


def assigned(to, source):
    ours = changed(lambda c, y, x: c.ask("assign", cut(c, y, *to), cut(c, y, *source)))
    return ours, lambda x: x.at[to].set(x[source])


def transformed(name, axes, lengths, norm):
    kind = ["fft", "ifft", "rfft", "irfft"].index(name)
    ours = tool("transform_of", kind, axes, lengths, NORMS.index(norm))
    return ours, lambda x: getattr(jnp.fft, name + "n")(x, lengths, axes, norm)


def waves(name, number, axis, length, norm):
    """JAX has only one type, so it multiplies by SciPy's matrix."""
    wave, inverse = divmod(["dct", "idct", "dst", "idst"].index(name), 2)
    matrix = getattr(scipy.fft, name)(np.eye(SHAPE[axis]), number, length, 0, norm)
    ours = tool("waves_of", wave, inverse, number, [axis], [length], NORMS.index(norm))
    return ours, lambda x: jnp.moveaxis(
        jnp.tensordot(matrix.astype(x.dtype), x, (1, axis)), 0, axis
    )


def ragged(name):
    kind = ["fft", "ifft", "rfft"].index(name)
    return (
        lambda c, x: c.tool("by_ragged", c.make("reshape", c.make("lazy", x), [-1]), ROWS, kind, 0),
        lambda x: jnp.concatenate(
            [getattr(jnp.fft, name)(row) for row in jnp.split(x.ravel(), np.cumsum(ROWS)[:-1])]
        ),
    )


s = np.s_
OF_ANY = {
    "box": sliced(s[1:], s[:], s[2:5]),
    "steps": sliced(s[::-2], 3, None, s[1::3]),
    "permute": (made("permute", [2, 0, 1]), lambda x: x.transpose(2, 0, 1)),
    "diagonal": (made("diagonal", [1, 1, 2]), lambda x: x.diagonal(1, 1, 2)),
    "broadcast": (made("broadcast_to", [2, *SHAPE]), lambda x: jnp.stack([x, x])),
    "reshape": (made("reshape", [8, -1]), lambda x: x.reshape(8, -1)),
    "roll": (made("roll", [1, -8], [0, 2]), lambda x: jnp.roll(x, (1, -8), (0, 2))),
    **{f"pad_{mode}": padded(mode) for mode in PAD_MODES},
    "concatenate": (
        lambda c, x: c.make("concatenate", [x, cut(c, x, s[:], s[:2]), x], 1),
        lambda x: jnp.concatenate([x, x[:, :2], x], 1),
    ),
    "take": (lambda c, x: c.make("take", x, c.put(INDICES - 2), 1), lambda x: x[:, INDICES - 2]),
    "take_along_axis": (
        lambda c, x: c.make("take_along_axis", x, c.put(ALONG), 1),
        lambda x: jnp.take_along_axis(x, ALONG, 1),
    ),
    "overlapping_update": assigned((s[1:], s[:], s[:-1]), (s[:-1], s[::-1], s[1:])),
    "stepped_update": assigned((s[::2], 1), (0, 2)),
    "scatter": (
        scattered(0, np.array([3, 0, 3]), 0, s[:3]),
        lambda x: x.at[3].set(x[2]).at[0].set(x[1]),
    ),
    "scatter_add": (
        scattered(1, np.array([3, 0, 3]), 0, s[:3]),
        lambda x: x.at[np.array([3, 0, 3])].add(x[:3]),
    ),
    "masked": (
        changed(lambda c, y, x: c.tool("put_where", y, c.put(MASK), c.op("square", x))),
        lambda x: jnp.where(MASK, x * x, x),
    ),
    "segment_sum": (
        lambda c, x: c.tool("segment_sums", x, c.put(SEGMENTS), 5),
        lambda x: jax.ops.segment_sum(x, SEGMENTS, 5),
    ),
    "sum": reduced("sum", (0, 2), jnp.sum),
    "prod": reduced("prod", (0, 2), jnp.prod),
    "fold": (
        tool("negated_products", [0, 2], True),
        lambda x: 3 * jnp.prod(-x, (0, 2), keepdims=True),
    ),
    "long_fold": (
        lambda c, x: c.tool(
            "negated_products", c.make("reshape", c.make("lazy", x), [12, 12]), [0], False
        ),
        lambda x: 3 * jnp.prod(-x.reshape(12, 12), 0),
    ),
    "mean": reduced("mean", None, jnp.mean),
    "var": reduced("var", (1,), jnp.var),
    "stddev": reduced("stddev", (2,), jnp.std),
    "cumsum": scanned("sum", 1, jnp.cumsum),
    "cumprod": scanned("prod", 2, jnp.cumprod),
    "exclusive_cumprod": (
        lambda c, x: c.tool("accumulated", "prod", x, 0, True),
        lambda x: jnp.cumprod(x, 0) / x,
    ),
    "tile": (tool("tiled", [2, 1, 2]), lambda x: jnp.tile(x, (2, 1, 2))),
    "repeat": (tool("repeated", 3, 1), lambda x: jnp.repeat(x, 3, 1)),
    "triu": (tool("triangle", 1, True), lambda x: jnp.triu(x, 1)),
    "diff": (tool("differences", 2, 1), lambda x: jnp.diff(x, 2, 1)),
    "vdot": (
        lambda c, x: c.tool("inner_product", x, c.op("exp", x), True),
        lambda x: jnp.vdot(x, jnp.exp(x)),
    ),
    "vecdot": (
        lambda c, x: c.tool("inner_products", x, cut(c, x, s[:1]), -2),
        lambda x: jnp.vecdot(x, x[:1], axis=-2),
    ),
    "cross": (
        lambda c, x: c.tool("cross_products", cut(c, x, s[:3]), cut(c, x, s[1:], s[:1]), 0),
        lambda x: jnp.cross(x[:3], x[1:, :1], axis=0),
    ),
    "diag": (
        lambda c, x: c.tool("diagonal_or_matrix", cut(c, x, 1, 2), -2),
        lambda x: jnp.diag(x[1, 2], -2),
    ),
    "logsumexp": (tool("log_sum_exp", [0, 2], False), lambda x: jax.nn.logsumexp(x, (0, 2))),
    "norm": (tool("vector_norm", False), lambda x: jnp.linalg.norm(x.ravel())),
}
OF_REALS = {
    "max": reduced("max", (1,), jnp.max),
    "min": reduced("min", None, jnp.min),
    "scatter_min": (
        scattered(4, np.array([3, 0, 3]), 0, s[:3]),
        lambda x: x.at[np.array([3, 0, 3])].min(x[:3]),
    ),
    "scatter_max": (
        scattered(5, np.array([3, 0, 3]), 0, s[:3]),
        lambda x: x.at[np.array([3, 0, 3])].max(x[:3]),
    ),
    "cummax": scanned("max", 2, jax.lax.cummax),
    "sort": (tool("sorted", 1, False, False), lambda x: jnp.sort(x, 1)),
    "top_k": (lambda c, x: c.tool("top_k", x, 2, 2, True)[0], lambda x: jax.lax.top_k(x, 2)[0]),
    "quantile": (
        tool("quantiles", 1, 0.3, False, [1], False, False),
        lambda x: jnp.quantile(x, 0.3, 1),
    ),
}
REAL_TRANSFORMS = {
    "rfft": transformed("rfft", [2], [6], "backward"),
    "odd_rfftn": transformed("rfft", [0, 1], [4, 7], "ortho"),
    "rfftn": transformed("rfft", [0, 1, 2], [4, 6, 6], "forward"),
    "dct": waves("dct", 2, 1, 6, "ortho"),
    "odd_idst": waves("idst", 2, 2, 7, "backward"),
    "odd_dct_4": waves("dct", 4, 0, 5, "forward"),
    "ragged_rfft": ragged("rfft"),
}
COMPLEX_TRANSFORMS = {
    "fft": transformed("fft", [1], [5], "backward"),
    "ifftn": transformed("ifft", [0, 2], [4, 6], "ortho"),
    "odd_irfft": transformed("irfft", [2], [11], "backward"),
    "irfftn": transformed("irfft", [1, 2], [6, 10], "forward"),
    "ragged_ifft": ragged("ifft"),
}
WITHOUT_DERIVATIVE = {
    "argmax": (lambda c, x: c.make("reduce", x, "argmax", [1], 0, 0), lambda x: jnp.argmax(x, 1)),
    "argmin": (lambda c, x: c.make("reduce", x, "argmin", None, 0, 0), jnp.argmin),
    "any": reduced("any", (0,), jnp.any),
    "all": reduced("all", (2,), jnp.all),
    "count_nonzero": reduced("count_nonzero", (1,), jnp.count_nonzero),
    "argsort": (tool("sorted", 1, False, True), lambda x: jnp.argsort(x, 1)),
    "searchsorted": (
        lambda c, x: c.tool("searched", c.tool("sorted", x, None, False, False), x, True),
        lambda x: jnp.searchsorted(jnp.sort(x, None), x, "right").astype("int64"),
    ),
    "isin": (
        lambda c, x: c.tool("membership", x, cut(c, x, s[::2], 1)),
        lambda x: jnp.isin(x, x[::2, 1]),
    ),
    "histogram": (
        lambda c, x: c.tool("even_histogram", x, 7, True, -3, 4, None)[0],
        lambda x: np.histogram(x, 7, (-3, 4))[0],
    ),
}
OF_FINITE = {
    "histogram_of_its_range": (
        lambda c, x: c.tool("even_histogram", x, 7, False, None)[0],
        lambda x: np.histogram(x, 7)[0],
    ),
}
