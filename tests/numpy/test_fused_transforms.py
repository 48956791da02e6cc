"""Traced Fourier transforms, which take the formulas around them into their kernels."""

import copy
import os

import numpy as np
from programs import Programs
from random_views import Pair, permuted, pick, regrouped, sliced, strided_view
from session import PAD_MODES, kind, random_values, widened
from test_transforms import KINDS, NORMS, PRECISIONS, complex_of, exact, operand_type

# Powers of two, other radices, a prime radix, and lengths for Bluestein's algorithm.
LENGTHS = [4, 6, 13, 15, 16, 34, 37, 45, 64, 74, 100, 128, 192, 256, 384]


class Pipelines(Programs):
    """The values of a Pair are long doubles here, whatever the type of its handle."""

    def setUp(self):
        super().setUp()
        self.ask("setting", "WEFT_FFT", "own")

    def dense(self, rng, dtype, shape):
        values = random_values(rng, np.dtype(dtype), shape)
        return Pair(self.put(values), widened(values))

    def strided(self, rng, dtype, shape):
        pair, _ = strided_view(self, rng, np.dtype(dtype), tuple(shape))
        return Pair(pair.handle, widened(pair.values))

    def apply(self, name, *operands):
        handles = [each.handle if isinstance(each, Pair) else each for each in operands]
        values = [each.values if isinstance(each, Pair) else each for each in operands]
        return Pair(self.op(name, *handles), getattr(np, name)(*values))

    def transform(self, name, pair, axes, lengths=None, norm="backward"):
        options = KINDS.index(name), axes, lengths, NORMS.index(norm)
        handle = self.tool("transform_of", pair.handle, *options)
        return Pair(handle, exact(name, pair.values, axes, lengths, norm))

    def assert_close(self, actual, values, real):
        dtype = complex_of(real) if kind(values.dtype) == 3 else real
        self.assertEqual((actual.dtype, actual.shape), (dtype, values.shape), self.log)
        allowed = 16 * np.finfo(real).eps * np.abs(values).max()
        self.assertLessEqual(np.abs(actual - values).max(), allowed, self.log)

    def check_traced(self, function, results, real):
        """Gives the number of launches."""
        function.results = [result.handle for result in results]
        before = int(self.ask("launches"))
        for actual, result in zip(self.replay(["jit"], function), results, strict=True):
            self.assert_close(actual, result.values, real)
        return int(self.ask("launches")) - before


class Convolutions(Pipelines):
    def launches_of(self, rng, name, real, shape, axis, length):
        """Of a convolution that pads to the length, and cuts the result back."""
        self.ask("clear")
        bins = length // 2 + 1 if name == "rfft" else length
        x = self.dense(rng, operand_type(name, real), shape)
        h = self.dense(rng, complex_of(real), (bins,) + (1,) * (len(shape) - 1 - axis))
        with self.recording() as function:
            product = self.apply("multiply", self.transform(name, x, [axis], [length]), h)
            y = self.transform("i" + name, product, [axis], [length])
            y = sliced(self, y, (slice(None),) * axis + (slice(shape[axis]),))
        return self.check_traced(function, [y], real)

    def test_each_is_one_kernel(self):
        rng = next(self.rounds(1))
        single, double = PRECISIONS
        self.assertEqual(self.launches_of(rng, "fft", single, (2, 4096), 1, 4096), 1)
        self.assertEqual(self.launches_of(rng, "fft", double, (3, 1024), 1, 1024), 1)
        self.assertEqual(self.launches_of(rng, "rfft", single, (5, 500), 1, 1200), 1)

    def test_columns_and_awkward_lengths_are_one_kernel_on_a_gpu(self):
        if os.environ.get("WEFT_DEVICE") == "cpu":
            self.skipTest("the CPU leaves these to its other kernels")
        rng = next(self.rounds(1))
        single, double = PRECISIONS
        self.assertEqual(self.launches_of(rng, "fft", single, (2, 120, 11), 1, 120), 1)
        self.assertEqual(self.launches_of(rng, "rfft", double, (70, 41), 1, 41), 1)

    def test_long_lines_take_three_kernels_on_a_gpu(self):
        if os.environ.get("WEFT_DEVICE") == "cpu":
            self.skipTest("the CPU leaves these to its other kernels")
        rng = next(self.rounds(1))
        self.assertEqual(self.launches_of(rng, "fft", PRECISIONS[0], (2, 40000), 1, 48000), 3)


class RandomPipelines(Pipelines):
    def operand(self, rng, dtype, shape):
        """A function cannot make its own arrays, so it reuses those of a rehearsal."""
        own = np.random.default_rng(rng.integers(1 << 32))
        if self.lines is not None:
            return self.rehearsed.pop(0)
        self.rehearsed.append(pick(own, [self.dense, self.strided])(own, dtype, shape))
        return self.rehearsed[-1]

    def pointwise(self, rng, x, real):
        is_complex = kind(x.values.dtype) == 3
        shape = tuple(pick(rng, [1, extent, extent]) for extent in x.values.shape)
        other = self.operand(rng, complex_of(real) if is_complex else real, shape)
        choice = pick(rng, ["multiply", "multiply", "add", "scale", "twice", "conj", "abs"])
        if choice == "scale":
            return self.apply("multiply", x, 0.75)
        if choice == "twice":
            return self.apply("add", self.apply("multiply", x, other), x)
        if choice == "abs":
            return self.apply("multiply", self.apply("abs", x), other)
        if choice == "conj":
            return self.apply("conj" if is_complex else "negative", x)
        return self.apply(choice, x, other)

    def rearranged(self, rng, x, may_reshape):
        shape = x.values.shape
        axis = int(rng.integers(len(shape)))
        choice = pick(rng, ["roll", "slice", "pad", "flip"] + ["reshape", "permute"] * may_reshape)
        if choice == "roll":
            shift = int(rng.integers(-9, 10))
            return Pair(
                self.make("roll", x.handle, [shift], [axis]), np.roll(x.values, shift, axis)
            )
        if choice == "slice":
            start, last = sorted(rng.integers(shape[axis], size=2).tolist())
            return sliced(self, x, (slice(None),) * axis + (slice(start, last + 1),))
        if choice == "pad":
            widths = [(1, 2) if each == axis else (0, 0) for each in range(len(shape))]
            mode = int(rng.integers(3))
            handle = self.make("pad", x.handle, np.ravel(widths).tolist(), mode, "int", 0)
            return Pair(handle, np.pad(x.values, widths, PAD_MODES[mode]))
        if choice == "flip":
            return Pair(self.make("flip", x.handle, [axis]), np.flip(x.values, axis))
        if choice == "permute":
            return permuted(self, x, rng.permutation(len(shape)))
        shape = regrouped(rng, x.values.size)
        handle = self.make("reshape", self.make("lazy", x.handle), shape)
        return Pair(handle, x.values.reshape(shape))

    def formula(self, rng, x, real, rearranges, may_reshape=False):
        for _ in range(rng.integers(4)):
            if rng.random() < rearranges:
                x = self.rearranged(rng, x, may_reshape)
            else:
                x = self.pointwise(rng, x, real)
        return x

    def pipeline(self, rng, real):
        name = pick(rng, KINDS)
        shape = [pick(rng, [1, 2, 5, 8]) for _ in range(rng.integers(1, 4))]
        axes = [pick(rng, [len(shape) - 1, int(rng.integers(len(shape)))])]
        if axes[0] > 0 and rng.random() < 0.3:
            axes.insert(0, 0)
        shape[axes[-1]] = length = pick(rng, LENGTHS)
        lengths = [shape[axis] for axis in axes]
        if name == "irfft":
            shape[axes[-1]] = length // 2 + 1
        x = self.formula(rng, self.operand(rng, operand_type(name, real), shape), real, 0.4)
        results = []
        for left in reversed(range(rng.integers(1, 4))):
            x = self.transform(name, x, axes, lengths, pick(rng, NORMS))
            if rng.random() < 0.1:
                results.append(x)
            x = self.formula(rng, x, real, 0.1 if left else 0.5, may_reshape=not left)
            name = KINDS[KINDS.index(name) ^ 1]
        return [x, *results]

    def test_random_producers_and_consumers(self):
        for rng in self.rounds(12):
            real, self.rehearsed = pick(rng, PRECISIONS), []
            self.pipeline(copy.deepcopy(rng), real)
            with self.recording() as function:
                results = self.pipeline(rng, real)
            self.check_traced(function, results, real)

    def test_the_result_may_overwrite_an_operand(self):
        for index, rng in self.numbered_rounds(3):
            x = self.dense(rng, "complex64", (40, 64))
            with self.recording() as function:
                spectra = self.transform("fft", x, [1])
                rolled = Pair(self.make("roll", x.handle, [1], [0]), np.roll(x.values, 1, 0))
                factor = [x, sliced(self, x, (0,)), rolled][index % 3]
                y = self.transform("ifft", self.apply("multiply", spectra, factor), [1])
            function.lines.append(f"assign {x.handle} {y.handle}")
            self.replay(["jit"], function)
            self.assert_close(self.get(x.handle), y.values, PRECISIONS[0])
