"""Quantiles, bins, and reductions that leave out NaN."""

import warnings

import numpy as np
from random_views import any_operand, awkward_values, pick, random_shape
from session import FLOATS, REALS, TYPES, Case, WeftError, kind, plain, random_values, widened
from test_reductions import position_of


def with_nans(rng, dtype, shape):
    values = random_values(rng, dtype, shape)
    if kind(dtype) < 2:
        return values
    return np.where(rng.random(shape) < pick(rng, [0, 0.02, 0.5, 0.9]), dtype.type(np.nan), values)


def inexact(dtype):
    return dtype if kind(dtype) >= 2 else np.dtype("float64")


class Statistics(Case):
    def setUp(self):
        super().setUp()
        warnings.simplefilter("ignore", RuntimeWarning)

    def random_axes(self, rng, rank):
        return [int(axis) for axis in rng.permutation(rank) if rng.random() < 0.6] or [0]

    def test_quantiles(self):
        for rng in self.rounds(40):
            shape, dtype = random_shape(rng, 3000, 1), pick(rng, [*REALS, *FLOATS])
            handle, values = any_operand(self, rng, dtype, shape, with_nans)
            axes, keep, skips = self.random_axes(rng, len(shape)), *(rng.random(2) < 0.5).tolist()
            q = pick(rng, [0.5, 0.5, 0.0, 1.0, rng.random(), [0.25, rng.random(), 1.0]])
            words = [np.size(q), *np.ravel(q), isinstance(q, list), axes, keep, skips]
            wide = plain(values).astype("float64")
            if values.size:
                function = np.nanquantile if skips else np.quantile
                exact = function(wide, q, tuple(axes), keepdims=keep)
            else:
                exact = np.full(np.shape(q) + wide.sum(tuple(axes), keepdims=keep).shape, np.nan)
            scale = np.nanmax(np.abs(wide), initial=0) if inexact(dtype) == "float64" else None
            self.assert_near(self.tool("quantiles", handle, *words), exact, inexact(dtype), scale)

    def test_reductions_without_nan(self):
        names = ["sum", "prod", "mean", "var", "stddev", "min", "max", "argmin", "argmax"]
        for index, rng in self.numbered_rounds(54):
            name = names[index % len(names)]
            dtype = pick(rng, [*FLOATS, *(TYPES[-2:] if index % len(names) < 5 else [])])
            shape = tuple(max(n, 1) for n in random_shape(rng, 12 if name == "prod" else 3000, 1))
            handle, values = any_operand(self, rng, dtype, shape, with_nans)
            axes, ddof = self.random_axes(rng, len(shape)), int(rng.integers(2))
            words = ["nanreduce", handle, name, axes, 0, ddof if name in names[3:5] else 0]
            function = getattr(np, "nan" + name.removesuffix("dev"))
            if name.startswith("arg") and np.isnan(values).all(tuple(axes)).any():
                with self.assertRaisesRegex(WeftError, f"nan{name}: all the elements"):
                    self.get(self.make(*words))
            elif name.startswith("arg"):
                self.assert_same(
                    self.make(*words), position_of(function, plain(values), axes, False)
                )
            elif name in names[3:5]:
                exact = function(widened(values), tuple(axes), ddof=ddof)
                self.assert_near(self.make(*words), exact, values.real.dtype, ulps=8)
            else:
                exact, scale = (
                    function(v, tuple(axes)) for v in (widened(values), np.abs(widened(values)))
                )
                self.assert_near(self.make(*words), exact, dtype, scale, 8)

    def assert_sums(self, result, bins, count, weights):
        exact, scale = (
            np.zeros((count, *weights.shape[1:]), widened(weights).dtype) for _ in range(2)
        )
        if kind(weights.dtype) < 2:
            exact = exact.astype(np.sum(weights).dtype)
            np.add.at(exact, bins, weights)
            self.assert_same(result, exact)
            return
        np.add.at(exact, bins, widened(weights))
        np.add.at(scale, bins, np.abs(widened(weights)))
        self.assert_near(
            result,
            exact,
            weights.dtype,
            np.abs(scale),
            16 if weights.real.dtype == "float64" else 1,
        )

    def test_segment_sums(self):
        for rng in self.rounds(24):
            shape, count = random_shape(rng, 20000, 1), pick(rng, [1, 3, 255, 256, 1000])
            values = any_operand(self, rng, pick(rng, TYPES), shape)
            segments = rng.integers(count, size=shape[0]).astype(pick(rng, ["int16", "uint64"]))
            result = self.tool("segment_sums", values.handle, self.put(segments), count)
            self.assert_sums(result, segments, count, values.values)

    def test_bincount(self):
        for rng in self.rounds(20):
            bins = rng.integers(pick(rng, [1, 10, 5000]), size=pick(rng, [0, 1, 257, 20000, 70001]))
            least, weights = pick(rng, [0, 0, 20]), rng.normal(size=bins.shape)
            counts = np.bincount(bins, minlength=least)
            self.assert_same(self.tool("bin_counts", self.put(bins), None, least), counts)
            sums = self.tool("bin_counts", self.put(bins), self.put(weights), least)
            self.assert_sums(sums, bins, counts.size, weights)

    def test_histograms(self):
        for rng in self.rounds(30):
            form, bins = pick(rng, ["auto", "range", "edges"]), pick(rng, [1, 2, 10, 64, 1000])
            fill = random_values if form == "auto" else pick(rng, [random_values, awkward_values])
            handle, values = any_operand(
                self, rng, pick(rng, REALS), random_shape(rng, 50000), fill
            )
            wide = plain(values).astype("float64").ravel()
            if form == "edges":
                edges = np.sort(rng.integers(-9, 9, bins + 1)).astype("float64")
                words = ["histogram_between", handle, self.put(edges)]
            else:
                span = (-4.0, 6.0) if form == "range" else None
                edges = np.histogram_bin_edges(wide, bins, span)
                words = ["even_histogram", handle, bins, span is not None, *(span or ())]
            counts, made = self.tool(*words, None)
            self.assert_same(made, edges)
            self.assert_same(counts, np.histogram(wide, edges)[0])
            weights = rng.integers(-9, 9, values.shape).astype(pick(rng, ["int64", "float32"]))
            sums = self.tool(*words, self.put(weights))[0]
            self.assert_same(sums, np.histogram(wide, edges, weights=weights.ravel())[0])

    def test_values_beside_the_edges_of_even_bins(self):
        for rng in self.rounds(30):
            low, bins = rng.normal() * 100, int(rng.integers(1, 300))
            high = low + abs(low) * 10 ** rng.uniform(-14, 1)
            edges = np.linspace(low, high, bins + 1)
            values = np.concatenate([edges, *(np.nextafter(edges, s * np.inf) for s in (-1, 1))])
            counts = self.tool("even_histogram", self.put(values), bins, True, low, high, None)[0]
            self.assert_same(counts, np.histogram(values, edges)[0])
