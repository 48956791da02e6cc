"""The filters and splines of ndimage, `interp` and sliding windows, against SciPy and NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from programs import Programs
from random_views import any_operand, pick
from scipy import ndimage
from session import WeftError, cast, kind, plain

MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-wrap"]
RANKS = ["minimum", "median", "maximum"]
TYPES = [np.dtype(name) for name in ["float32", "float64"] * 3 + ["uint8", "int32", "float16"]]
SUMMED = [*TYPES, np.dtype("complex64")]
# Lines that fill several tiles, interleaved channels, few long lines, and lines within a window.
SHAPES = [
    (37, 1100),
    (20, 150, 3),
    (2, 9000),
    (9, 21, 70),
    (3, 2),
    (1, 5),
    (7,),
    (40, 5, 2, 6),
    (70, 33),
]


def random_picture_shape(rng, most_rank=3):
    return tuple(pick(rng, [1, 2, 3, 6, 9, 17]) for _ in range(rng.integers(1, most_rank + 1)))


def random_border(rng):
    return {"mode": pick(rng, MODES), "cval": pick(rng, [0.0, 3.0])}


def random_origins(rng, size):
    return [int(rng.integers(-(n // 2), (n + 1) // 2)) * int(rng.integers(2)) for n in size]


def wide(values):
    return plain(values).astype(np.result_type(plain(values), "float64"))


def summed_type(dtype):
    return dtype if kind(dtype) > 1 else np.dtype("float32" if dtype.itemsize <= 2 else "float64")


def padded_windows(x, size, origins, mode, cval):
    """SciPy's own border is wrong for a window of several times the array's length."""
    name = {"reflect": "symmetric", "nearest": "edge", "mirror": "reflect"}.get(mode, mode)
    widths = [(n // 2 + at, (n - 1) // 2 - at) for n, at in zip(size, origins, strict=True)]
    value = {"constant_values": cval} if "constant" in mode else {}
    return sliding_window_view(np.pad(x, widths, name.removeprefix("grid-"), **value), size)


class Filters(Programs):
    def gaussian(self, x, sigma, order=(0,), mode="reflect", cval=0.0, truncate=4.0):
        sigmas = (len(sigma), *sigma)
        return self.tool("gaussian_filtered", x, *sigmas, order, mode, cval, truncate, [], [])

    def weighted(self, x, w, flips, mode="reflect", cval=0.0, origin=(0,), axis=None):
        options = (mode, cval, origin, [] if axis is None else [axis])
        return self.tool("weight_filtered", x, w, flips, axis is not None, *options)

    def ranked(self, x, name, size, footprint=None, mode="reflect", cval=0.0, origin=(0,)):
        options = (mode, cval, origin, [])
        return self.tool("rank_filtered", x, RANKS.index(name), size, footprint, *options)

    def mapped(self, x, at, order=3, mode="constant", cval=0.0, prefilter=True):
        return self.tool("spline_sampled", x, at, order, mode, cval, prefilter)

    def interp(self, x, xp, fp, dtype="float64", **given):
        options = [given.get(name) for name in ("left", "right", "period")]
        words = [word for each in options for word in ([False] if each is None else [True, each])]
        return self.tool("interpolated", x, xp, fp, dtype, *words)

    def assert_sums(self, handle, exact, source, gain=1.0, ulps=16):
        """`gain` bounds the sum of the weights' magnitudes."""
        dtype = summed_type(source.dtype)
        scale = gain * np.max(np.abs(wide(source)), initial=3, where=np.isfinite(source))
        self.assert_near(handle, exact, dtype, scale, 1 if dtype.itemsize == 2 else ulps)


class Values(Filters):
    def test_gaussians(self):
        for index, rng in self.numbered_rounds(40):
            shape = SHAPES[index % len(SHAPES)]
            x = any_operand(self, rng, pick(rng, SUMMED), shape)
            sigma = [pick(rng, [0, 0.7, 1, 1.6, 3, 3, 11, 70]) for _ in shape]
            order = [pick(rng, [0, 0, 0, 1, 2, 3]) for _ in shape]
            options = {**random_border(rng), "truncate": pick(rng, [4.0, 2.5])}
            exact = ndimage.gaussian_filter(wide(x.values), sigma, order, **options)
            result = self.gaussian(x.handle, sigma, order, **options)
            self.assert_sums(result, exact, x.values, 1 + sum(order), 64)

    def test_a_nan_spreads_only_as_far_as_the_weights(self):
        for rng in self.rounds(4):
            x = rng.normal(size=(45, 70))
            x[rng.integers(45), rng.integers(70)] = pick(rng, [np.nan, np.inf])
            sigma = [pick(rng, [0.5, 1.3, 2.5])]
            exact = ndimage.gaussian_filter(x, sigma[0])
            self.assert_sums(self.gaussian(self.put(x), sigma), exact, x)
            for size in (3, 3), (1, 12), (11, 4):
                w = rng.integers(2, size=size).astype(float)
                result = self.weighted(self.put(x), self.put(w), True)
                self.assert_sums(result, ndimage.convolve(x, w), x, w.size)

    def test_boxes_and_lines(self):
        for index, rng in self.numbered_rounds(24):
            shape, border = SHAPES[index % len(SHAPES)], random_border(rng)
            x = any_operand(self, rng, pick(rng, SUMMED), shape)
            size = [pick(rng, [1, 2, 3, 8, 9, 10, 31]) for _ in shape]
            origins, axis = random_origins(rng, size), int(rng.integers(len(shape)))
            if index // len(SHAPES) == 0:
                result = self.tool(
                    "uniform_filtered", x.handle, size, *border.values(), origins, []
                )
                exact = ndimage.uniform_filter(wide(x.values), size, origin=origins, **border)
                self.assert_sums(result, exact, x.values, ulps=200)  # SciPy's running sum drifts
                continue
            name, w = pick(rng, ["correlate1d", "convolve1d"]), rng.normal(size=size[axis])
            exact = getattr(ndimage, name)(wide(x.values), w, axis, origin=origins[axis], **border)
            place = {"origin": [origins[axis]], "axis": axis}
            result = self.weighted(x.handle, self.put(w), name == "convolve1d", **border, **place)
            self.assert_sums(result, exact, x.values, np.abs(w).sum())

    def test_convolutions_and_correlations(self):
        for rng in self.rounds(24):
            shape = pick(rng, [random_picture_shape(rng), pick(rng, SHAPES)])
            border, dtype = random_border(rng), pick(rng, SUMMED)
            size = [pick(rng, [1, 2, 3, 4, 5, 11] if extent > 2 else [1, 3]) for extent in shape]
            x = any_operand(self, rng, dtype, shape)
            w = any_operand(self, rng, pick(rng, [dtype, np.dtype("float64")]), tuple(size))
            name, origins = pick(rng, ["correlate", "convolve"]), random_origins(rng, size)
            exact = getattr(ndimage, name)(wide(x.values), wide(w.values), origin=origins, **border)
            result = self.weighted(x.handle, w.handle, name == "convolve", origin=origins, **border)
            self.assert_sums(result, exact, x.values, np.abs(wide(w.values)).sum())

    def test_rank_filters(self):
        for rng in self.rounds(24):
            shape, border, name = random_picture_shape(rng), random_border(rng), pick(rng, RANKS)
            x = any_operand(self, rng, pick(rng, TYPES), shape)
            size = [pick(rng, [1, 2, 3, 5, 8, 21 if len(shape) < 3 else 3]) for _ in shape]
            origins, is_box = random_origins(rng, size), rng.random() < 0.7
            mask = rng.random(size) < (1 if is_box else 0.6)
            mask.flat[-1] = True
            footprint = None if is_box else self.put(mask)
            result = self.ranked(x.handle, name, size, footprint, origin=origins, **border)
            windows = np.sort(padded_windows(x.values, size, origins, **border)[..., mask])
            exact = windows[..., [0, mask.sum() // 2, -1][RANKS.index(name)]]
            self.assert_same(result, exact)
            # SciPy's median of a vector ignores the gaps in a footprint.
            if all(np.less_equal(size, shape)) and (is_box or len(shape) > 1):
                theirs = getattr(ndimage, name + "_filter")
                self.assert_same(
                    result,
                    cast(theirs(wide(x.values), None, mask, origin=origins, **border), exact.dtype),
                )

    def test_a_window_with_a_nan_has_no_rank(self):
        for index, rng in self.numbered_rounds(4):
            x, size = rng.normal(size=(20, 30)), [[3, 3], [9, 7]][index % 2]
            x[4, 20] = np.nan
            name, theirs = [("median", np.median), ("maximum", np.max)][index // 2 % 2]
            exact = theirs(padded_windows(x, size, [0, 0], "reflect", 0), (2, 3))
            self.assert_same(self.ranked(self.put(x), name, size), exact)

    def test_splines(self):
        for index, rng in self.numbered_rounds(42):
            mode, order = MODES[index % 7], index // 7 % 6
            rank = pick(rng, [1, 1, 2, 2, 3, 4 if order < 4 else 1])
            prefilter = bool(rng.random() < 0.7)
            # SciPy starts its prefilter inexactly at the reflecting end of a short line.
            is_inexact = prefilter and order > 1 and mode == "reflect"
            shape = [
                pick(rng, [24, 31] if is_inexact else [1, 2, 3, 4, 7, 12]) for _ in range(rank)
            ]
            x = any_operand(self, rng, pick(rng, SUMMED), tuple(shape))
            at = np.stack([rng.uniform(-3 * n - 15, 4 * n + 15, (3, 40)) for n in shape])
            at[:, 0] = [rng.uniform(0, n - 1, 40) for n in shape]
            at[:, 1] = np.round(2 * at[:, 1] / pick(rng, [1, 4])) / 2  # knots, ends and ties
            at = at.astype(pick(rng, ["float32", "float64"]))
            options = {"order": order, "mode": mode, "cval": 2.5, "prefilter": prefilter}
            exact = ndimage.map_coordinates(wide(x.values), wide(at), **options)
            result = self.mapped(x.handle, self.put(at), **options)
            self.assert_sums(result, exact, x.values, 2**rank, 200)

    def test_interp(self):
        for rng in self.rounds(16):
            count, odd = pick(rng, [1, 2, 3, 9, 200]), [np.inf, -np.inf, np.nan]
            xp = np.sort(np.round(rng.normal(size=count) * 4, pick(rng, [0, 3])))
            x = np.concatenate([rng.normal(size=100) * 6, xp, odd])
            fp = rng.normal(size=count)
            options = {"left": pick(rng, [None, -7.0]), "right": pick(rng, [None, np.nan])}
            if rng.random() < 0.3:
                xp = rng.normal(size=count) * 4
                options["period"] = pick(rng, [3.0, -2.5])
            elif rng.random() < 0.5:
                fp = np.where(rng.random(count) < 0.4, rng.choice(odd, count), fp)
                xp[0], xp[-1] = pick(rng, [xp[0], -np.inf]), pick(rng, [xp[-1], np.inf])
            if rng.random() < 0.3:
                fp = fp + 1j * rng.normal(size=count)
            result = self.get(self.interp(*map(self.put, (x, xp, fp)), fp.dtype, **options))
            exact = np.interp(x, xp, fp, **options)
            np.testing.assert_allclose(result.view(float), exact.view(float), 1e-11, 1e-11)

    def test_interp_refuses_points_out_of_order(self):
        for rng in self.rounds(2):
            xp, at = np.arange(9.0), int(rng.integers(1, 9))
            xp[at] = pick(rng, [-1, np.nan])
            with self.assertRaisesRegex(WeftError, f"interp: xp must not .* element {at}"):
                self.get(self.interp(self.put(np.array([20.0])), self.put(xp), self.put(xp)))

    def test_sliding_windows(self):
        for rng in self.rounds(16):
            shape = random_picture_shape(rng)
            x = any_operand(self, rng, np.dtype("float32"), shape)
            axes = [int(rng.integers(-len(shape), len(shape))) for _ in range(pick(rng, [1, 2]))]
            axes, left, window = pick(rng, [axes, None]), list(shape), []
            for axis in axes or range(len(shape)):
                window.append(int(rng.integers(rng.random() < 0.9, left[axis] + 1)))
                left[axis] -= window[-1] - 1
            exact = sliding_window_view(x.values, window, axes)
            with self.recording([given := self.put(x.values)]) as function:
                function.results = [self.make("windows", given, window, axes)]
            self.assert_same(self.make("windows", x.handle, window, axes), exact)
            self.assert_alike(self.replay(["jit"], function, [given]), [exact])


def gaussian_case(rng):
    options = {"sigma": [pick(rng, [0.6, 2]), 1.1], "order": [0, pick(rng, [0, 0, 1])]}
    options |= random_border(rng)
    return (
        lambda c, x: c.gaussian(x, **options),
        lambda x: ndimage.gaussian_filter(x, **options),
        [(6, 9)],
    )


def width_case(rng):
    order, border = [pick(rng, [0, 1]), pick(rng, [0, 2])], random_border(rng)

    def ours(c, x, root):
        sigma = c.op("add", c.op("cos", root), 2.0)
        return c.tool("gaussian_filtered_by", x, sigma, order, *border.values(), 4.0, [5], [])

    return (
        ours,
        lambda x, root: ndimage.gaussian_filter(x, np.cos(root) + 2, order, radius=5, **border),
        [(6, 9), (2,)],
    )


def convolution_case(rng):
    border = random_border(rng)
    return (
        lambda c, x, w: c.weighted(x, w, True, **border),
        lambda x, w: ndimage.convolve(x, w, **border),
        [(6, 9), pick(rng, [(2, 3), (8, 7)])],
    )


def line_case(rng):
    border = random_border(rng)
    return (
        lambda c, x, w: c.weighted(x, w, False, axis=0, **border),
        lambda x, w: ndimage.correlate1d(x, w, 0, **border),
        [(6, 9), pick(rng, [(4,), (60,)])],
    )


def rank_case(rng):
    name, size, border = pick(rng, RANKS), pick(rng, [[2, 3], [7, 8]]), random_border(rng)
    return (
        lambda c, x: c.ranked(x, name, size, **border),
        lambda x: getattr(ndimage, name + "_filter")(x, size, **border),
        [(7, 9)],
    )


def spline_case(rng):
    options = {"order": pick(rng, [1, 2, 3]), **random_border(rng)}
    return (
        lambda c, x, at: c.mapped(x, at, **options),
        lambda x, at: ndimage.map_coordinates(x, at, **options),
        [(16, 17), (2, 10)],
    )


def interp_case(rng):
    options, grid = {"period": pick(rng, [None, 31.0])}, np.arange(-14.0, 15, 7)

    def ours(c, x, shifts, fp):
        return c.interp(x, c.op("add", c.op("sin", shifts), c.put(grid)), fp, **options)

    return (
        ours,
        lambda x, shifts, fp: np.interp(x, np.sin(shifts) + grid, fp, **options),
        [(12,), (5,), (5,)],
    )


def window_case(rng):
    is_lazy = rng.random() < 0.5
    return (
        lambda c, x: c.make("windows", c.op("negative", x) if is_lazy else x, [2, 4], None),
        lambda x: sliding_window_view(-x if is_lazy else x, (2, 4)),
        [(5, 6)],
    )


CASES = [
    gaussian_case, width_case, convolution_case, line_case, rank_case, spline_case, interp_case,
    window_case,
]  # fmt: skip


class Transformations(Filters):
    def cases(self, count):
        """A recorded function, SciPy's, and inputs for them."""
        for index, rng in self.numbered_rounds(count * len(CASES)):
            ours, theirs, shapes = CASES[index % len(CASES)](rng)
            inputs = [6 * rng.normal(size=shape) for shape in shapes]
            with self.recording([self.put(each) for each in inputs]) as function:
                function.results = [ours(self, *function.parameters)]
            yield rng, function, theirs, inputs

    def assert_close(self, actual, expected, tolerance=1e-9):
        scale = tolerance * np.max(np.abs(expected), initial=1)
        np.testing.assert_allclose(actual, expected, 0, scale, err_msg="\n".join(self.log))

    def test_derivatives_match_differences(self):
        for rng, function, theirs, inputs in self.cases(2):
            directions = [rng.normal(size=each.shape) for each in inputs]
            moved = [
                [x + step * d for x, d in zip(inputs, directions, strict=True)]
                for step in (1e-6, -1e-6)
            ]
            tangent = (theirs(*moved[0]) - theirs(*moved[1])) / 2e-6
            arguments = [*function.parameters, *map(self.put, directions)]
            self.assert_close(self.replay(["jvp"], function, arguments)[0], tangent, 1e-6)
            cotangent = rng.normal(size=tangent.shape)
            pulled = self.replay(["vjp"], function, [*function.parameters, self.put(cotangent)])
            total = sum(map(np.vdot, pulled, directions))
            self.assert_close(total, np.vdot(cotangent, tangent), 1e-5)

    def test_batches_and_export(self):
        for rng, function, theirs, inputs in self.cases(1):
            self.assert_close(self.by_xla([], function, function.parameters)[0], theirs(*inputs))
            marks = [pick(rng, "bu") for _ in inputs]
            marks[rng.integers(len(marks))] = "b"
            others = [x * 0.7 if mark == "b" else x for x, mark in zip(inputs, marks, strict=True)]
            stacked = [
                self.put(x if x is other else np.stack([x, other]))
                for x, other in zip(inputs, others, strict=True)
            ]
            batch = self.replay(["vmap_" + "".join(marks)], function, stacked)[0]
            self.assert_close(batch, np.stack([theirs(*inputs), theirs(*others)]))
