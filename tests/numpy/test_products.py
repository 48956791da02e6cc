"""matmul, einsum and their kin, against NumPy; and their derivatives against JAX's."""

import jax.numpy as jnp
import numpy as np
from derivatives import Derivatives, noise
from random_views import any_operand, pick
from session import TYPES, WeftError, kind, plain, promote, random_values, widened

EXTENTS = [0, 1, 2, 3, 9, 16, 17, 33, 64, 65, 130]
ODDS = np.array([1, 3, 2, 2, 6, 6, 6, 6, 6, 6, 6]) / 50


class Products(Derivatives):
    def assert_sums(self, handle, function, operands, ulps=8):
        """`function` sums products, so that of the sizes bounds its rounding."""
        dtype = operands[0].dtype
        for each in operands:
            dtype = promote(dtype, each.dtype)
        operands = [np.asarray(each).astype(dtype) for each in operands]
        if kind(dtype) < 2:
            self.assert_same(handle, np.asarray(function(*operands)).astype(dtype))
            return
        scale = function(*(np.abs(plain(each)).astype("float64") for each in operands))
        self.assert_near(handle, function(*map(widened, operands)), dtype, scale, ulps)

    def check_matmul(self, rng, dtype, left, right, other=None):
        a, b = any_operand(self, rng, dtype, left), any_operand(self, rng, other or dtype, right)
        result = self.tool("matmul", a.handle, b.handle, 0)
        # Halves are summed in float32, and rounded once.
        ulps = 1 if promote(dtype, other or dtype).itemsize == 2 else 8
        self.assert_sums(result, np.matmul, [a.values, b.values], ulps)
        self.assert_same(a.handle, a.values)

    def test_every_type(self):
        rng = next(self.rounds(1))
        for path in ["own", "vendor"]:
            self.ask("setting", "WEFT_MATMUL", path)
            for dtype in TYPES:
                self.check_matmul(rng, dtype, (2, 70, 37), (2, 37, 65))
        self.check_matmul(rng, np.dtype("int16"), (20, 30), (30, 20), np.dtype("complex64"))

    def test_views_vectors_and_batches(self):
        for rng in self.rounds(70):
            self.ask("setting", "WEFT_MATMUL", pick(rng, ["own", "vendor", "vendor"]))
            m, k, n = map(int, rng.choice(EXTENTS, 3, p=ODDS))
            batch = [pick(rng, [1, 2, 3]) for _ in range(pick(rng, [0, 0, 1, 2, 3]))]
            left, right = (
                (*(pick(rng, [1, e, e, e]) for e in batch[pick(rng, [0, 0, 1]) :]), *own)
                if rng.random() < 0.9
                else (k,)
                for own in [(m, k), (k, n)]
            )
            dtype = np.dtype(pick(rng, ["float32", "float32", "complex128", "int32", "float16"]))
            self.check_matmul(rng, dtype, left, right)

    def test_a_real_operand_with_a_complex_one(self):
        for rng in self.rounds(24):
            self.ask("setting", "WEFT_MATMUL", pick(rng, ["own", "vendor", "vendor"]))
            m, k, n = (pick(rng, [1, 2, 9, 17, 33, 65]) for _ in range(3))
            left, right = (pick(rng, [(), (), (1,), (3,)]) for _ in range(2))
            types = [pick(rng, ["float32", "float64"]), pick(rng, ["complex64", "complex128"])]
            first, second = map(np.dtype, rng.permutation(types))
            self.check_matmul(rng, first, (*left, m, k), (*right, k, n), second)

    def test_a_real_operand_stays_real(self):
        """Cast to complex, its zero imaginary part would turn an infinity into NaN."""
        rng = next(self.rounds(1))
        a, z = np.abs(noise(rng, "float64", (2, 12, 12))), noise(rng, "complex128", (2, 12, 12))
        z.real = np.inf
        ours = [self.put(a), self.put(z)]
        for result, wanted in [
            (self.tool("matmul", *ours, 0), a @ z.imag),
            (self.tool("matmul", *ours[::-1], 0), z.imag @ a),
            (self.tool("by_labels", b"bji,bkj->bik", ours), a.mT @ z.imag.mT),
        ]:
            self.assert_alike([self.get(result).imag], [wanted], 1000)

    def test_mixed_products_export_and_differentiate(self):
        rng = next(self.rounds(1))
        for shapes, types in [
            ([(2, 9, 10), (2, 10, 11)], ["float64", "complex128"]),
            ([(2, 1, 9, 10), (3, 10, 11)], ["complex64", "float32"]),
            ([(9, 10), (10,)], ["float64", "complex128"]),
        ]:
            inputs = [noise(rng, dtype, shape) for dtype, shape in zip(types, shapes, strict=True)]
            self.check_all_ways(rng, lambda c, *x: c.tool("matmul", *x, 0), jnp.matmul, inputs)

    def test_more_matrices_than_one_call_takes(self):
        rng = next(self.rounds(1))
        a, b = random_values(rng, np.dtype("int8"), (2, 7, 9, 9)).astype("float32")
        tiled = [self.tool("tiled", self.put(each), [9400, 1, 1]) for each in (a, b)]
        product = self.tool("matmul", *tiled, 0)
        self.assert_same(self.make("slice", product, "range -7 None 1"), a @ b)

    def check_einsum(self, text, pairs):
        result = self.tool("by_labels", text.encode(), [pair.handle for pair in pairs])
        theirs = lambda *x: np.einsum(text, *x, optimize=len(x) > 3)  # noqa: E731
        self.assert_sums(result, theirs, [pair.values for pair in pairs], 16)

    def test_random_einsums(self):
        for rng in self.rounds(50):
            extents = {letter: pick(rng, [1, 2, 3, 5, 12, 12]) for letter in "abZij"}
            dtype = np.dtype(pick(rng, ["int64", "float64", "complex64"]))
            terms, pairs = [], []
            for _ in range(pick(rng, [1, 2, 2, 2, 3, 4])):
                letters = list(rng.choice(list(extents), rng.integers(4)))
                shape = [extents[letter] for letter in letters]
                if rng.random() < 0.25:
                    at = rng.integers(len(letters) + 1)
                    letters.insert(at, "...")
                    shape[at:at] = pick(rng, [[], [3], [2, 1], [2, 3]])
                terms.append("".join(letters))
                pairs.append(any_operand(self, rng, dtype, tuple(shape)))
            text = ", ".join(terms)
            if rng.random() < 0.7:
                kept = [letter for letter in extents if letter in text and rng.random() < 0.5]
                text += "->" + "".join(rng.permutation([*kept, "..."]))
            self.check_einsum(text, pairs)

    def test_long_chains_take_a_cheap_order(self):
        """From the left, each would take a terabyte."""
        rng = next(self.rounds(1))
        long = self.make("broadcast_to", self.put(np.ones(1)), [1 << 19])
        self.assert_same(self.tool("by_labels", b"i,j,j,i->", [long] * 4), np.float64(2**38))
        self.assert_same(self.tool("by_labels", b"i,j,k,l,m,m,l,k,j,i->", [long] * 10), 2.0**95)
        letters = "abcdefghijklm"
        text = ",".join(letters[i : i + 2] for i in rng.permutation(12)) + "->am"
        self.check_einsum(
            text, [any_operand(self, rng, np.dtype("int64"), (3, 3)) for _ in range(12)]
        )

    def test_einsum_refuses_what_numpy_refuses(self):
        values = [np.ones((2, 3)), np.ones((3, 4))]
        handles = [self.put(each) for each in values]
        faults = {
            "ij": "1 terms, and there are 2",
            "ij,jk,kl": "3 terms",
            "ijk,jk": "does not fit the shape",
            "i,jk": "does not fit",
            "ij,ik": "extent 3, and 2 elsewhere",
            "ii,jk": "extent 3, and 2",
            "ij,jk->ii": "i twice",
            "ij,jk->x": "no operand has the output's x",
            "i1,jk": "only letters",
            "......,jk": "one ellipsis",
            "...j,jk->k": "needs an ellipsis",
            "ij,jk->i->k": "only letters",
            "i{},jk": "only letters",
        }
        for text, message in faults.items():
            self.assertRaises(ValueError, np.einsum, text, *values)
            with self.assertRaisesRegex(WeftError, message):
                self.tool("by_labels", text.encode(), handles)

    def test_tensordot_kron_and_cov(self):
        for rng in self.rounds(8):
            dtype = np.dtype(pick(rng, ["int16", "float32", "complex128"]))
            a, b = (any_operand(self, rng, dtype, s) for s in [(3, 12, 10), (12, 10, 2, 7)])
            both = [a.values, b.values]
            self.assert_sums(
                self.tool("summed_over_last", a.handle, b.handle, 2), np.tensordot, both
            )
            result = self.tool("summed_over_axes", b.handle, a.handle, [1, 0], [-1, 1])
            self.assert_sums(result, lambda x, y: np.tensordot(y, x, ([1, 0], [-1, 1])), both)
            small = any_operand(self, rng, dtype, pick(rng, [(), (2,), (2, 3), (2, 1, 0, 2)]))
            result = self.tool("kronecker", small.handle, a.handle)
            self.assert_sums(result, np.kron, [small.values, a.values])
            samples = any_operand(self, rng, dtype, pick(rng, [(50,), (3, 40), (20, 33)]))
            lost = pick(rng, [0, 1])
            expected = np.cov(samples.values, ddof=lost)
            result = self.tool("covariance", samples.handle, lost)
            own = np.dtype("float64") if kind(dtype) == 1 else dtype
            self.assert_near(result, expected, own, np.abs(expected).max() + 1e-9, 20)

    def test_they_trace_export_and_differentiate(self):
        rng = next(self.rounds(1))
        self.ask("setting", "WEFT_MATMUL", "vendor")
        shapes = [[(9, 10), (10, 11)], [(2, 1, 9, 10), (3, 10, 11)], [(3, 9, 10), (10, 12)]]
        shapes += [[(9, 10), (10,)], [(9, 10), (12, 10, 1)], [(4, 3, 3), (4, 3, 3)]]
        for pair, dtype in zip(shapes, ["float32", "complex128", "float64"] * 2, strict=True):
            inputs = [noise(rng, dtype, shape) for shape in pair]
            self.check_all_ways(rng, lambda c, *x: c.tool("matmul", *x, 0), jnp.matmul, inputs)
        text = "bij,kkj,bli->lk"
        self.check_all_ways(
            rng,
            lambda c, *x: c.tool("by_labels", text.encode(), [c.op("sin", x[0]), *x[1:]]),
            lambda *x: jnp.einsum(text, jnp.sin(x[0]), *x[1:]),
            [noise(rng, "float64", shape) for shape in [(2, 9, 10), (11, 11, 10), (2, 12, 9)]],
        )
        for dtype in (np.dtype(bool), np.dtype("int8"), np.dtype("float16")):
            inputs = list(random_values(rng, dtype, (2, 20, 20)))
            function = self.recorded(lambda c, *x: c.tool("matmul", *x, 0), inputs)
            exported = self.by_xla([], function, function.parameters)
            self.assert_alike(exported, [self.get(function.results[0])], 2)
