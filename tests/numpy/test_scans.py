"""Scans of every type, along every axis of random views."""

import numpy as np
from random_views import any_operand, around, awkward_values, pick, random_axis, random_shape
from session import REALS, TYPES, Case, kind, plain, random_values, widened

UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def identity(name, dtype):
    if name in ("sum", "prod") or kind(dtype) == 0:
        return name in ("prod", "min")
    low, high = (
        (np.iinfo(dtype).min, np.iinfo(dtype).max) if kind(dtype) == 1 else (-np.inf, np.inf)
    )
    return high if name == "min" else low


def accumulate(name, values, axis, exclusive):
    if axis is None:
        values, axis = values.ravel(), 0
    totals = UFUNCS[name].accumulate(values, axis, values.dtype)
    if exclusive and totals.size:
        totals = np.roll(totals, 1, axis)
        np.moveaxis(totals, axis, 0)[0] = identity(name, values.dtype)
    return totals


def near_one(rng, dtype, shape):
    if kind(dtype) < 2:
        return random_values(rng, dtype, shape) | dtype.type(1)
    return np.asarray(1 + random_values(rng, dtype, shape) * 1e-3).astype(dtype)


class Scans(Case):
    def check(self, name, pair, axis, exclusive=False):
        handle, values = pair
        result = self.tool("accumulated", name, handle, axis, exclusive)
        if name in ("min", "max") or kind(values.dtype) < 2:
            expected = accumulate(name, plain(values), axis, exclusive)
            self.assert_same(result, expected.astype(values.dtype))
            return
        exact = accumulate(name, widened(values), axis, exclusive)
        scale = accumulate(name, np.abs(widened(values)), axis, exclusive)
        # Narrow types accumulate in double, and so are rounded only once.
        ulps = 1 + values.size if values.real.dtype == "float64" else 1
        self.assert_near(result, exact, values.dtype, scale, ulps)

    def operand(self, rng, name, dtype, shape):
        fill = {"sum": random_values, "prod": near_one}.get(name, awkward_values)
        return any_operand(self, rng, dtype, shape, fill)

    def test_every_type(self):
        rng = next(self.rounds(1))
        for index, dtype in enumerate(TYPES):
            for turn, name in enumerate(
                ["sum", "prod", "min", "max"][: 4 if dtype in REALS else 2]
            ):
                pair = self.operand(rng, name, dtype, (140, 70))
                self.check(name, pair, (index + turn) % 2, rng.random() < 0.3)

    def test_views(self):
        for rng in self.rounds(50):
            name, shape = pick(rng, list(UFUNCS)), random_shape(rng, 50000)
            pair = self.operand(rng, name, pick(rng, REALS), shape)
            self.check(name, pair, random_axis(rng, len(shape)), rng.random() < 0.3)

    def test_a_users_operation_and_sums_without_nan(self):
        for rng in self.rounds(12):
            shape = random_shape(rng, 20000, 1)
            axis = random_axis(rng, len(shape), False)
            handle, values = any_operand(self, rng, np.dtype("int64"), shape, awkward_values)
            expected = 77 ^ np.bitwise_xor.accumulate(values, axis)
            self.assert_same(self.tool("running_xor", handle, 77, axis), expected)
            gappy = np.where(values % 3 == 0, np.nan, values % 100)
            self.assert_same(
                self.tool("sums_without_nan", self.put(gappy), axis), np.nancumsum(gappy, axis)
            )

    def test_empty_axes(self):
        for shape in [(0,), (0, 3), (3, 0), (2, 0, 4)]:
            values = np.zeros(shape, "float32")
            for axis in [None, *range(len(shape))]:
                self.check("sum", (self.put(values), values), axis)
                self.check("max", (self.put(values), values), axis, True)

    def test_lengths_around_each_edge(self):
        """Runs, subgroups, tiles, and nodes of the tree of tiles, alone and in several rows."""
        rng = next(self.rounds(1))
        for length in around(2, 16, 32, 512, 1024, 2048, 4096, 8192, 32768, 32 * 4096, 64 * 4096):
            for rows in (1, 3, max(20000 // length, 2)):
                values = rng.integers(-1000, 1000, (rows, length))
                self.check("sum", (self.put(values), values), 1, rows == 3)
            narrow = values[0].astype("int32")
            self.check("sum", (self.put(narrow), narrow), 0)

    def test_rows_that_span_three_levels_of_tiles(self):
        """A row repeats a short one, so its sums follow from that one's."""
        period = next(self.rounds(1)).integers(-1000, 1000, 1009)
        for rows, repeats in [(1, 18000), (3, 6000)]:
            terms = self.make("broadcast_to", self.put(period), (rows, repeats, period.size))
            terms = self.make("reshape", self.make("lazy", terms), (rows, -1))
            totals = self.tool("accumulated", "sum", terms, 1, False)
            at = np.arange(0, repeats * period.size, 4001)
            expected = at // period.size * period.sum() + np.cumsum(period)[at % period.size]
            samples = self.make("slice", totals, "ellipsis", "range None None 4001")
            self.assert_same(samples, np.tile(expected, (rows, 1)))

    def test_columns_in_any_number_of_pieces(self):
        for rng in self.rounds(60):
            columns = pick(rng, [2, 3, *around(32, 64, 256, 512)])
            values = rng.integers(-1000, 1000, (int((200000 / columns) ** rng.random()), columns))
            self.check("sum", (self.put(values), values), 0, rng.random() < 0.5)
