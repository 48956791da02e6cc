"""Drives interpreter.cpp, and holds what the comparisons with NumPy share."""

import ast
import os
import pathlib
import subprocess
import tempfile
import unittest
import zlib

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype("float16"), BFLOAT16, np.dtype("float32"), np.dtype("float64")]
COMPLEXES = [np.dtype("complex64"), np.dtype("complex128")]
TYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEXES]
REALS = [np.dtype(bool), *INTEGERS, *FLOATS]
PAD_MODES = ["constant", "edge", "wrap", "reflect", "symmetric"]
SEED = int(os.environ.get("WEFT_TEST_SEED", "1"))
ROUNDS = float(os.environ.get("WEFT_TEST_ROUNDS", "1"))
PART, PARTS = map(int, os.environ.get("WEFT_TEST_PART", "0/1").split("/"))
SHARD, SHARDS = map(int, os.environ.get("WEFT_TEST_SHARD", "0/1").split("/"))


class WeftError(Exception):
    pass


class Handle(int):
    """A view or formula in the interpreter."""


class HostNumber(int):
    """The index of a number that the interpreter reads from its host state."""


def spell(word):
    if isinstance(word, (list, tuple)):
        return " ".join(["[", *map(spell, word), "]"])
    return "x" + word.hex() if isinstance(word, bytes) else str(word)


def operand(value):
    if isinstance(value, Handle):
        return f"value {value}"
    if isinstance(value, HostNumber):
        return f"host {value}"
    if isinstance(value, bool):
        return f"bool {int(value)}"
    if isinstance(value, complex):
        return f"complex {value.real!r} {value.imag!r}"
    return f"{type(value).__name__} {value!r}"


def subscript(key):
    if isinstance(key, Handle):
        return operand(key)
    if isinstance(key, slice):
        return f"range {key.start} {key.stop} {key.step or 1}"
    return "newaxis" if key is None else "ellipsis" if key is ... else f"at {key}"


def kind(dtype):
    """0 for bool, then integer, floating and complex."""
    return 2 if dtype == BFLOAT16 else {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}[dtype.kind]


def promote(a, b):
    """NumPy's promotion, with the manual's two exceptions."""
    low, high = sorted((a, b), key=kind)
    if kind(low) <= 1 < kind(high):
        return high
    if a != b:
        a, b = (np.dtype("float32") if t == BFLOAT16 else t for t in (a, b))
    return np.promote_types(a, b)


def cast(values, dtype):
    """astype, with the manual's rules where NumPy leaves the result open."""
    values = np.asarray(values)
    if values.dtype == BFLOAT16:
        values = values.astype("float32")
    if kind(values.dtype) == 3 and kind(dtype) in (1, 2):
        values = values.real
    if kind(values.dtype) == 2 and kind(dtype) == 1:
        limits = np.iinfo(dtype)
        whole = np.nan_to_num(np.trunc(values.astype(np.longdouble)))
        values = np.clip(whole, np.longdouble(limits.min), np.longdouble(limits.max))
    return np.asarray(values).astype(dtype)


def random_values(rng, dtype, shape):
    if kind(dtype) == 0:
        return np.asarray(rng.random(shape) < 0.5)
    if kind(dtype) == 1:
        return np.asarray(rng.integers(-50, 50, shape)).astype(dtype)
    values = rng.normal(size=shape) * 4
    return np.asarray(values + 1j * rng.normal(size=shape) if kind(dtype) == 3 else values).astype(
        dtype
    )


def plain(values):
    """NumPy's own functions misorder bfloat16, so they get it as float."""
    return values.astype("float32") if values.dtype == BFLOAT16 else values


def widened(values):
    return plain(values).astype(np.clongdouble if kind(values.dtype) == 3 else np.longdouble)


class Case(unittest.TestCase):
    """One interpreter serves a class of tests, on the device that WEFT_DEVICE names."""

    @classmethod
    def setUpClass(cls):
        np.seterr(all="ignore")
        command = [os.environ["WEFT_BUILD"] + "/bin/weft_interpreter"]
        cls.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    @classmethod
    def tearDownClass(cls):
        cls.process.communicate()
        assert cls.process.returncode == 0

    def setUp(self):
        self.log = []

    def temporary_path(self, name):
        """In a new folder, which is removed after the test."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return pathlib.Path(folder.name) / name

    def numbered_rounds(self, count):
        """Each round's number in the whole run, whatever part this is, and its own generator.

        A test of one round cannot be cut into parts, so its name assigns it to one shard.
        """
        if count == 1 and zlib.crc32(self._testMethodName.encode()) % SHARDS != SHARD:
            self.skipTest("another shard runs it")
        indices = range(int(count * ROUNDS))
        for index in indices[PART::PARTS] or indices:
            self.ask("clear")
            self.log = [f"seed {SEED}, round {index}"]
            yield index, np.random.default_rng([SEED, index, *self._testMethodName.encode()])

    def rounds(self, count):
        """A generator for each round, seeded so that a failing round can be run alone."""
        return (rng for _, rng in self.numbered_rounds(count))

    def ask(self, *words):
        line = " ".join(map(spell, words))
        self.log = [*self.log[-60:], line if len(line) < 200 else f"{line[:40]} ... {line[-60:]}"]
        print(line, file=self.process.stdin, flush=True)
        status, _, reply = self.process.stdout.readline().rstrip("\n").partition(" ")
        if status != "ok":
            raise WeftError("\n".join([reply or "the interpreter died", *self.log]))
        return reply

    def make(self, *words):
        return Handle(self.ask(*words))

    def tool(self, name, *arguments):
        """Calls one of the interpreter's TOOL functions, and gives its result or a list of them."""
        results = [Handle(word) for word in self.ask("tool", name, *arguments).split()]
        return results[0] if len(results) == 1 else results

    def put(self, values, place="device"):
        return self.make("array", values.dtype, place, values.tobytes(), values.shape)

    def op(self, name, *operands):
        return self.make("op", name, *map(operand, operands))

    def get(self, handle):
        name, shape, digits = self.ask("get", handle).split(";")
        return np.frombuffer(bytes.fromhex(digits[1:]), np.dtype(name)).reshape(
            ast.literal_eval(shape)
        )

    def assert_where(self, good, actual, expected, *inputs):
        if not np.all(good):
            rows = [
                np.broadcast_to(a, np.shape(good))[~np.asarray(good)][:6]
                for a in (actual, expected, *inputs)
            ]
            self.fail("\n".join(["actual, expected, inputs:", *map(repr, rows), *self.log[-40:]]))

    def assert_same(self, handle, expected, *inputs):
        actual, expected = self.get(handle), np.asarray(expected)
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape), self.log)
        same = (actual == expected) | ((actual != actual) & (expected != expected))
        self.assert_where(same, actual, expected, *inputs)

    def assert_identical(self, handle, expected):
        """Zeros and NaNs must have their own bits too."""
        self.assert_same(handle, expected)
        self.assertEqual(self.get(handle).tobytes(), np.asarray(expected).tobytes(), self.log)

    def assert_near(self, handle, exact, dtype, scale=None, ulps=2):
        """Within so many roundings of `scale`, by default the exact result itself."""
        actual, exact = self.get(handle), np.asarray(exact)
        self.assertEqual((actual.dtype, actual.shape), (dtype, exact.shape), self.log)
        info, wide = ml_dtypes.finfo(dtype), actual.astype(np.complex128)
        allowed = ulps * float(info.eps) * (np.abs(exact) if scale is None else scale)
        beyond = ~(np.abs(exact) <= float(info.max)) & ~np.isfinite(wide)
        beyond &= (np.isnan(wide) == np.isnan(exact)) | (kind(dtype) == 3)
        close = np.abs(wide - exact) <= allowed + float(info.tiny)
        self.assert_where(close | beyond, actual, exact)
