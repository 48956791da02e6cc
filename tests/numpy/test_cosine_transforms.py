"""Cosine, sine and Hermitian transforms."""

import itertools
import math

import numpy as np
import scipy.fft
from random_views import any_operand, pick
from session import TYPES, Case, kind, random_values, widened
from test_transforms import NORMS, PRECISIONS, complex_of, precision_of

NAMES = ["dct", "idct", "dst", "idst"]


class Transforms(Case):
    def assert_transform(self, handle, expected, real, points):
        """SciPy transforms long doubles as such."""
        actual = self.get(handle)
        dtype = complex_of(real) if kind(expected.dtype) == 3 else real
        self.assertEqual((actual.dtype, actual.shape), (dtype, expected.shape), self.log)
        allowed = np.finfo(real).eps * (2 + 0.25 * math.log2(points))
        error = np.linalg.norm(actual - expected)
        self.assertLessEqual(error, allowed * np.linalg.norm(expected), self.log)

    def check(self, name, number, pair, axes, lengths=None, norm="backward"):
        handle, values = pair
        wave, inverse = divmod(NAMES.index(name), 2)
        result = self.tool(
            "waves_of", handle, wave, inverse, number, axes, lengths, NORMS.index(norm)
        )
        expected = getattr(scipy.fft, name + "n")(widened(values), number, lengths, axes, norm)
        points = math.prod(2 * expected.shape[axis] for axis in axes)
        self.assert_transform(result, expected, precision_of(values.dtype), points)

    def test_every_type_and_norm(self):
        cases = list(itertools.product(NAMES, range(1, 5), NORMS))
        order = np.random.default_rng(0).permutation(len(cases))
        for index, rng in self.numbered_rounds(len(cases)):
            name, number, norm = cases[order[index % len(cases)]]
            shortest = 2 if number == 1 and "c" in name else 1
            for length in [rng.integers(shortest, 3), *(rng.integers(1, 9, 2) * 2 + [1, 2])]:
                values = rng.normal(size=(3, length))
                self.check(name, number, (self.put(values), values), [1], None, norm)

    def test_type_4_of_each_odd_length_modulo_8(self):
        rng = next(self.rounds(1))
        for length in range(9, 17, 2):
            values = rng.normal(size=(3, length))
            self.check("dct", 4, (self.put(values), values), [1])

    def test_long_lines_in_float(self):
        cases = list(itertools.product([10007, 1 << 15], range(1, 5)))
        for index, rng in self.numbered_rounds(len(cases)):
            length, number = cases[index % len(cases)]
            values = random_values(rng, PRECISIONS[0], length)
            self.check(pick(rng, NAMES), number, (self.put(values), values), [0])

    def test_random_views_axes_and_lengths(self):
        for rng in self.rounds(10):
            shape = [pick(rng, [2, 3, 5, 6, 8, 17]) for _ in range(rng.integers(1, 4))]
            axes = rng.permutation(len(shape))[: rng.integers(1, 3)] - pick(rng, [0, len(shape)])
            lengths = pick(rng, [None, rng.integers(2, 20, len(axes)).tolist()])
            pair = any_operand(self, rng, pick(rng, TYPES), shape)
            number = rng.integers(1, 5)
            self.check(pick(rng, NAMES), number, pair, axes.tolist(), lengths, pick(rng, NORMS))

    def test_hermitian(self):
        for index, rng in self.numbered_rounds(6):
            axis, length, norm = rng.integers(2), int(rng.integers(1, 20)), index % 3
            real = pick(rng, PRECISIONS)
            for function, number, dtype in [("ihfft", 2, real), ("hfft", 3, complex_of(real))]:
                values = random_values(rng, dtype, (7, 6))
                result = self.tool("hermitian_of", self.put(values), number, [axis], [length], norm)
                expected = getattr(scipy.fft, function)(widened(values), length, axis, NORMS[norm])
                self.assert_transform(result, expected, real, length)
