"""Gathers, scatters and masks, over random views."""

import numpy as np
from random_views import (
    Pair,
    any_operand,
    around,
    pick,
    random_axis,
    random_shape,
    random_step,
    strided_view,
)
from session import INTEGERS, TYPES, Case, WeftError, kind
from test_formulas import Formulas

PUT, ADD, PUT_ALONG, ADD_ALONG, MIN, MAX = range(6)


def whole_numbers(rng, dtype, shape):
    """Whose sums are exact in any order, even in 16 bits."""
    values = rng.integers(-1, 2, shape) + (
        1j * rng.integers(-1, 2, shape) if kind(dtype) == 3 else 0
    )
    return np.asarray(values).astype(dtype)


class Indexing(Case):
    def indices(self, rng, extent, shape, wraps=False):
        dtype = pick(rng, [t for t in INTEGERS if np.iinfo(t).max >= extent])
        low = -extent if wraps and dtype.kind == "i" else 0
        return any_operand(
            self,
            rng,
            dtype,
            shape,
            lambda rng, dtype, shape: np.asarray(rng.integers(low, max(extent, 1), shape)).astype(
                dtype
            ),
        )

    def taken(self, rng, source):
        axis = random_axis(rng, source.values.ndim)
        extent = source.values.size if axis is None else source.values.shape[axis]
        shape = random_shape(rng, 70)[:2] if extent else (0,)
        indices = self.indices(rng, extent, shape, True)
        expected = np.asarray(source.values.take(indices.values.astype(int), axis))
        return Pair(self.make("take", source.handle, indices.handle, axis), expected)

    def test_take_of_every_type(self):
        rng = next(self.rounds(1))
        for dtype in TYPES:
            self.assert_same(*self.taken(rng, any_operand(self, rng, dtype, (20, 36))))

    def test_take_fuses_with_formulas_on_both_sides(self):
        for rng in self.rounds(60):
            pair = self.taken(rng, Formulas(self, rng).make(random_shape(rng, 600), 1))
            for _ in range(rng.integers(3)):
                pair = random_step(self, rng, pair, True)
            if pair.values.size < 2000 and rng.random() < 0.5:
                pair = self.taken(rng, pair)
            self.assert_same(*pair)
            axes = [axis for axis in range(pair.values.ndim) if rng.random() < 0.5]
            counted = self.make("reduce", pair.handle, "count_nonzero", axes, 0, 0)
            self.assert_same(counted, np.sum(pair.values != 0, tuple(axes)))

    def test_take_along_axis(self):
        for rng in self.rounds(30):
            shape = random_shape(rng, 3000, 1)
            axis = random_axis(rng, len(shape), False)
            own = [[pick(rng, [1, n, n]) for n in shape] for _ in range(2)]
            own[0][axis], own[1][axis] = shape[axis], pick(rng, [1, 5, 40]) if shape[axis] else 0
            source = any_operand(self, rng, pick(rng, TYPES), tuple(own[0]))
            indices = self.indices(rng, shape[axis], tuple(own[1]))
            self.assert_same(
                self.make("take_along_axis", source.handle, indices.handle, axis),
                np.take_along_axis(source.values, indices.values.astype(int), axis),
            )

    def check_scatter(self, rng, form, dtype, shape, count):
        target, base = strided_view(self, rng, dtype, shape, fill=whole_numbers)
        axis = int(rng.integers(len(shape)))
        count = count if shape[axis] else 0
        if form not in (PUT_ALONG, ADD_ALONG):
            own = pick(rng, [(count,), (count,), (2, count // 2), () if count else (0,)])
            indices = self.indices(rng, shape[axis], own)
            key = (*[slice(None)] * axis, indices.values.astype(int))
        else:
            own = [count if k == axis else pick(rng, [1, n, n]) for k, n in enumerate(shape)]
            indices = self.indices(rng, shape[axis], tuple(own))
            key = list(np.indices(shape, sparse=True))
            key[axis] = indices.values.astype(int)
            key = tuple(key)
        points = np.shape(target.values[key])
        values = any_operand(self, rng, dtype, points if rng.random() < 0.8 else (), whole_numbers)
        self.tool("scatter", form, target.handle, indices.handle, values.handle, axis)
        # Flat and contiguous, NumPy writes in order, so the last value stays.
        where = np.arange(target.values.size).reshape(shape)[key].ravel()
        flat, each = target.values.flatten(), np.broadcast_to(values.values, points).flatten()
        if form in (PUT, PUT_ALONG):
            flat[where] = each
        else:
            {MIN: np.minimum, MAX: np.maximum}.get(form, np.add).at(flat, where, each)
        target.values[...] = flat.reshape(shape)
        self.assert_same(*base)

    def test_scatters_of_every_type(self):
        rng = next(self.rounds(1))
        for dtype in TYPES:
            for form in (pick(rng, [PUT, PUT_ALONG]), pick(rng, [ADD, ADD_ALONG])):
                self.check_scatter(rng, form, dtype, (9, 14), 30)

    def test_scatters_into_views(self):
        for rng in self.rounds(40):
            shape, count = random_shape(rng, 500, 1), pick(rng, [0, 1, 7, 100, 300])
            self.check_scatter(rng, int(rng.integers(4)), pick(rng, TYPES), shape, count)

    def test_extrema_of_every_real_type(self):
        rng = next(self.rounds(1))
        for dtype in filter(lambda dtype: kind(dtype) < 3, TYPES):
            self.check_scatter(rng, pick(rng, [MIN, MAX]), dtype, random_shape(rng, 200, 1), 30)

    def test_extrema_of_many_values_keep_nan(self):
        rng = next(self.rounds(1))
        for form, theirs, dtype in [(MIN, np.minimum, "float64"), (MAX, np.maximum, "float16")]:
            indices, values = rng.integers(300, size=20000), rng.normal(size=20000).astype(dtype)
            expected = rng.normal(size=301).astype(dtype)
            values[::999], values[7::1500], expected[5] = np.nan, -np.inf, np.nan
            target = self.put(expected)
            self.tool("scatter", form, target, self.put(indices), self.put(values), 0)
            with np.errstate(invalid="ignore"):
                theirs.at(expected, indices, values)
            self.assert_same(target, expected)

    def test_scatters_around_each_edge(self):
        rng = next(self.rounds(1))
        for extent, count in zip(
            around(2, 256, 4096, 65536), around(1024, 16384, 4096 * 64, 2048), strict=True
        ):
            for form, dtype in [
                (PUT, "int32"),
                (ADD, "int32"),
                (ADD, "float64"),
                (ADD, "complex64"),
            ]:
                indices, expected = rng.integers(extent, size=count), np.ones(extent, dtype)
                values, target = rng.integers(-9, 9, count).astype(dtype), self.put(expected)
                self.tool("scatter", form, target, self.put(indices), self.put(values), 0)
                (np.put if form == PUT else np.add.at)(expected, indices, values)
                self.assert_same(target, expected)

    def test_a_bad_index_anywhere_is_reported(self):
        for rng in self.rounds(24):
            dtype, extent = pick(rng, INTEGERS), int(rng.integers(1, 100))
            indices = rng.integers(extent, size=pick(rng, [1, 5, 3000])).astype(dtype)
            bad = pick(
                rng, [extent, np.iinfo(dtype).max, *([-extent - 1] if dtype.kind == "i" else [])]
            )
            indices[rng.integers(indices.size)] = bad
            source, message = self.put(np.zeros(extent)), f"index {min(bad, 2**39 - 1)} .*outside"
            with self.assertRaisesRegex(WeftError, "take: " + message):
                self.get(self.make("take", source, self.put(indices), 0))
            with self.assertRaisesRegex(WeftError, "scatter.*: " + message):
                values = self.put(np.ones(indices.size))
                self.tool("scatter", pick(rng, [PUT, ADD]), source, self.put(indices), values, 0)
                self.get(source)
            with self.assertRaisesRegex(WeftError, "scatter.*: " + message):
                self.get(self.op("greater", source, 0))

    def mask(self, rng, shape):
        share = pick(rng, [0, 0.01, 0.5, 0.5, 1])
        dtype = np.dtype(pick(rng, ["bool", "bool", "int8", "float32"]))
        return any_operand(
            self,
            rng,
            dtype,
            shape,
            lambda rng, dtype, shape: np.asarray(rng.random(shape) < share).astype(dtype),
        )

    def test_masks_choose_elements(self):
        for rng in self.rounds(30):
            shape = random_shape(rng, 30000, 1)
            source, mask = any_operand(self, rng, pick(rng, TYPES), shape), self.mask(rng, shape)
            self.assert_same(
                self.tool("extracted", mask.handle, source.handle), source.values[mask.values != 0]
            )
            self.assert_same(self.tool("flat_positions", mask.handle), np.flatnonzero(mask.values))
            self.assert_same(self.tool("coordinate_rows", mask.handle), np.argwhere(mask.values))
            handles = np.ravel(self.tool("coordinates", mask.handle))
            for handle, expected in zip(handles, np.nonzero(mask.values), strict=True):
                self.assert_same(handle, expected)
            axis = random_axis(rng, len(shape))
            row = self.mask(rng, (source.values.size if axis is None else shape[axis],))
            self.assert_same(
                self.tool("compressed", row.handle, source.handle, axis),
                np.compress(row.values, source.values, axis),
            )

    def test_masked_assignment(self):
        for rng in self.rounds(20):
            shape, dtype = random_shape(rng, 20000, 1), pick(rng, TYPES)
            target, base = strided_view(self, rng, dtype, shape)
            mask, values = self.mask(rng, shape), any_operand(self, rng, dtype, shape[-1:])
            self.tool("put_where", target.handle, mask.handle, values.handle)
            np.copyto(target.values, values.values, where=mask.values != 0)
            self.assert_same(*base)
            mask = self.mask(rng, shape)
            values = any_operand(self, rng, dtype, (int(np.count_nonzero(mask.values)),))
            self.tool("place_values", target.handle, mask.handle, values.handle)
            target.values[mask.values != 0] = values.values
            self.assert_same(*base)
