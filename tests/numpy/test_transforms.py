"""Fourier transforms, by Weft's own kernel and by the device's library."""

import math
import os

import numpy as np
from random_views import any_operand, pick, strided_view
from session import (
    COMPLEXES,
    PART,
    PARTS,
    REALS,
    TYPES,
    Case,
    WeftError,
    kind,
    random_values,
    widened,
)

KINDS = ["fft", "ifft", "rfft", "irfft"]
NORMS = ["backward", "ortho", "forward"]
PRECISIONS = [np.dtype("float32"), np.dtype("float64")]


def complex_of(real):
    return np.promote_types(real, "complex64")


def precision_of(dtype):
    return PRECISIONS[kind(dtype) < 2 or dtype.name in ("float64", "complex128")]


def operand_type(name, real):
    return real if name == "rfft" else complex_of(real)


def exact(name, values, axes, lengths=None, norm="backward"):
    """NumPy transforms long doubles as such."""
    return getattr(np.fft, name + "n")(widened(values), lengths, axes, norm)


class Checks(Case):
    def assert_spectrum(self, handle, expected, name, real, points):
        """The error, in the mean and at worst, grows no faster than the logarithm."""
        actual = self.get(handle)
        dtype = real if name == "irfft" else complex_of(real)
        self.assertEqual((actual.dtype, actual.shape), (dtype, expected.shape), self.log)
        if actual.size == 0:
            return
        allowed = np.finfo(real).eps * (1.5 + 0.25 * math.log2(points))
        error, size = np.abs(actual - expected), np.abs(expected)
        self.assertLessEqual(np.linalg.norm(error), allowed * np.linalg.norm(size), self.log)
        self.assertLessEqual(error.max(), 2 * allowed * size.max(), self.log)

    def check(self, name, pair, axes, lengths=None, norm="backward"):
        handle, values = pair
        result = self.tool(
            "transform_of", handle, KINDS.index(name), axes, lengths, NORMS.index(norm)
        )
        points = math.prod(lengths or [values.shape[axis] for axis in axes])
        expected = exact(name, values, axes, lengths, norm)
        self.assert_spectrum(result, expected, name, precision_of(values.dtype), points)
        self.assert_identical(handle, values)

    def check_shape(self, rng, shape, axes, real, names=KINDS):
        """The bins of `irfft` are arbitrary, so that what NumPy ignores in them must be ignored."""
        for name in names:
            self.ask("clear")
            given = list(shape)
            if name == "irfft":
                given[axes[-1]] = shape[axes[-1]] // 2 + 1
            values = random_values(rng, operand_type(name, real), given)
            self.check(name, (self.put(values), values), axes, [shape[axis] for axis in axes])


def random_problem(rng):
    rank = int(rng.integers(1, 6))
    extents = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 30, 67, 128, 134, 250]
    while math.prod(shape := [pick(rng, extents) for _ in range(rank)]) > 20000:
        pass
    axes = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    return shape, [int(axis) - pick(rng, [0, rank]) for axis in axes]


class EitherPath:
    def setUp(self):
        super().setUp()
        self.ask("setting", "WEFT_FFT", self.path)

    def test_every_length(self):
        rng = next(self.rounds(1))
        # Shuffled, so that each part has lengths of every kind.
        for length in np.random.default_rng(0).permutation(range(1, 1101))[PART::PARTS].tolist():
            for real in PRECISIONS:
                self.check_shape(rng, (2, length), [1], real)

    def test_long_lines_and_large_primes(self):
        rng = next(self.rounds(1))
        edges = [2048, 2049, 4096, 4098, 16384, 16385, 2 * 16807, 61**3, 3 << 16]
        for index, length in enumerate([*edges, 4099, 8191, 65537, 2 * 10007, 100003]):
            self.check_shape(rng, (length,), [0], PRECISIONS[index % 2])
        for shape, axis in [((9, 4100), 1), ((4100, 9), 0), ((5, 17000), 1), ((17000, 3), 0)]:
            self.check_shape(rng, shape, [axis], PRECISIONS[axis])

    def test_many_short_lines(self):
        rng = next(self.rounds(1))
        for shape, axis in [((70001, 2), 1), ((3, 30001), 0), ((3001, 6, 2), 1), ((7, 67, 99), 1)]:
            self.check_shape(rng, shape, [axis], PRECISIONS[0])

    def test_random_shapes_axes_and_views(self):
        for rng in self.rounds(70):
            shape, axes = random_problem(rng)
            name = pick(rng, KINDS)
            usual = PRECISIONS if name == "rfft" else COMPLEXES
            dtype = pick(rng, usual if rng.random() < 0.8 else REALS if name == "rfft" else TYPES)
            lengths = None
            if name == "irfft" or rng.random() < 0.2:
                lengths = [max(shape[axis] + pick(rng, [0, 0, 0, -1, 2]), 1) for axis in axes]
            if name == "irfft":
                lengths[-1] = max(2 * lengths[-1] - pick(rng, [1, 2]), 1)
            operand = any_operand(self, rng, dtype, tuple(shape))
            self.check(name, operand, axes, lengths, pick(rng, NORMS))

    def test_plans_write_into_any_view(self):
        for rng in self.rounds(40):
            shape, axes = random_problem(rng)
            name, real, norm = pick(rng, KINDS), pick(rng, PRECISIONS), pick(rng, NORMS)
            model = np.zeros(shape, real)
            given = np.fft.rfftn(model, axes=axes).shape if name == "irfft" else tuple(shape)
            place = pick(rng, ["device", "device", "unified"])
            source, whole = strided_view(self, rng, operand_type(name, real), given, place)
            lengths = [shape[axis] for axis in axes]
            expected = exact(name, source.values, axes, lengths, norm)
            result = source
            if name in ("rfft", "irfft") or rng.random() < 0.5:
                dtype = real if name == "irfft" else complex_of(real)
                place = pick(rng, ["device", "device", "pinned", "cpu"])
                result, whole = strided_view(self, rng, dtype, expected.shape, place)
            options = KINDS.index(name), axes, NORMS.index(norm)
            self.tool("by_plan_into", result.handle, source.handle, self.put(model), *options)
            self.assert_spectrum(result.handle, expected, name, real, math.prod(lengths))
            result.values[...] = self.get(result.handle)
            self.assert_identical(*whole)  # the gaps of the view are as they were


class OwnKernel(EitherPath, Checks):
    path = "own"


class Library(EitherPath, Checks):
    path = "vendor"

    def setUp(self):
        super().setUp()
        try:
            self.tool("transform_of", self.put(np.ones(4)), 0, None, None, 0)
        except WeftError as error:
            if "absent" not in str(error) or os.environ.get("WEFT_REQUIRE_ALL") == "1":
                raise
            self.skipTest("this device's FFT library is not installed")


class Ragged(Checks):
    def check_rows(self, rng, lengths, batch):
        name, real, norm = pick(rng, KINDS), pick(rng, PRECISIONS), pick(rng, NORMS)
        ends = np.cumsum([n // 2 + 1 if name == "irfft" else n for n in lengths])
        handle, values = any_operand(self, rng, operand_type(name, real), (*batch, int(ends[-1])))
        result = self.tool("by_ragged", handle, lengths, KINDS.index(name), NORMS.index(norm))
        rows = zip(np.split(values, ends[:-1], -1), lengths, strict=True)
        expected = np.concatenate([exact(name, row, [-1], [n], norm) for row, n in rows], -1)
        self.assert_spectrum(result, expected, name, real, max(lengths))
        self.assert_identical(handle, values)

    def test_random_rows(self):
        for rng in self.rounds(40):
            lengths = rng.integers(1, pick(rng, [4, 40, 400, 3000]), rng.integers(1, 20)).tolist()
            self.check_rows(
                rng, lengths, pick(rng, [(), (0,), (1,), (5,), (19,), (2, 3), (3, 2, 2)])
            )

    def test_rows_of_every_size_class(self):
        for rng in self.rounds(4):
            self.check_rows(rng, [5, 36000, 1031, 17011, 1, 6000, 20000, 5], pick(rng, [(), (3,)]))

    def test_octahedral_rings(self):
        half = [16 + 4 * ring for ring in range(1, 193)]
        for rng in self.rounds(4):
            self.check_rows(rng, half + half[::-1], (2,))


class Helpers(Case):
    def test_frequencies(self):
        for length in (1, 2, 7, 8, 101):
            for spacing in (1.0, 0.1, -3.0):
                for real, function in enumerate([np.fft.fftfreq, np.fft.rfftfreq]):
                    result = self.tool("frequencies_of", length, spacing, bool(real))
                    self.assert_same(result, function(length, spacing))

    def test_shifts(self):
        for rng in self.rounds(8):
            shape, axes = random_problem(rng)
            handle, values = any_operand(self, rng, pick(rng, TYPES), tuple(shape))
            axes = pick(rng, [axes, None])
            for back, function in enumerate([np.fft.fftshift, np.fft.ifftshift]):
                self.assert_same(
                    self.tool("centred", handle, axes, bool(back)), function(values, axes)
                )
