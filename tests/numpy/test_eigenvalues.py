"""`eig` and `lobpcg` against SciPy, and their derivatives against finite differences."""

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
import test_factorisation_gradients as gradients
from derivatives import noise
from random_views import pick
from session import WeftError
from test_factorisation_gradients import adjoint, cut, hermitian_with, projector, tool, total

s = np.s_
EIG, EIGVALS = tool("eig_parts", True), tool("eig_parts", False)


def in_order(a):
    """SciPy's results, in Weft's order and phase."""
    values, vectors = scipy.linalg.eig(a.astype(np.promote_types(a.dtype, "float64")))
    order = np.lexsort([values.imag, np.round(values.real / (np.abs(values).max() or 1), 11)])
    vectors = vectors[:, order]
    sizes = np.abs(vectors)
    pivots = vectors[np.argmax(sizes > sizes.max(0) * (1 - 1e-8), 0), np.arange(len(a))]
    return values[order], vectors * np.abs(pivots) / pivots


def similar_to(rng, matrix):
    basis = np.eye(len(matrix)) + noise(rng, "float64", matrix.shape) / len(matrix)
    return basis @ matrix @ np.linalg.inv(basis)


def structured(rng, dtype, n):
    """Matrices with simple eigenvalues, which need each of the algorithm's safeguards."""
    a, scales = noise(rng, dtype, (n, n)), np.logspace(-8, 8, n)
    return [
        a - a.conj().T,
        np.roll(np.eye(n), 1, 0),
        np.tril(a),
        a * scales / scales[:, None],
        a * 1e-290,
        a * 1e290,
        scipy.linalg.companion(np.poly(np.arange(1, n + 1) / n)),
        np.eye(n, k=1) + np.eye(n, k=-1),
    ]


def repeated(rng, dtype, n):
    jordan = np.eye(n) + np.eye(n, k=1)
    sparse = noise(rng, dtype, (4, n, n)) * (rng.random((4, n, n)) < 0.25)
    fixed = [np.zeros((n, n)), np.eye(n), np.ones((n, n)), jordan, jordan.T, np.eye(n, k=1)]
    return [*fixed, similar_to(rng, jordan), *sparse, *np.sign(sparse.real)]


class Values(gradients.Checks):
    def check_pairs(self, a):
        values, vectors = map(self.get, EIG(self, self.put(a)))
        self.assertEqual({values.dtype, vectors.dtype}, {np.result_type(a, "complex64")})
        error = 30 * a.shape[-1] * np.finfo(values.dtype).eps
        scales = np.maximum(np.abs(a).max((-2, -1), keepdims=True), 1e-30 * (a == 0).all())
        misses = np.abs(a @ vectors - vectors * values[..., None, :])
        self.assertTrue((misses <= error * scales).all(), self.log)
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=-2), 1, error)
        return values, vectors

    def compare(self, a, tolerance):
        values, vectors = self.check_pairs(a)
        alone = self.get(EIGVALS(self, self.put(a)))
        for i in np.ndindex(a.shape[:-2]):
            wanted, columns = in_order(a[i] / np.abs(a[i]).max().astype("float64"))
            wanted = wanted * np.abs(a[i]).max()
            for got in (values[i], alone[i]):
                np.testing.assert_allclose(got, wanted, 0, tolerance * np.abs(wanted).max())
                if a.dtype.kind == "f":
                    np.testing.assert_array_equal(np.sort(got), np.sort(got.conj()))
            np.testing.assert_allclose(vectors[i], columns, 0, 100 * tolerance)
            if a.dtype.kind == "f":
                self.assertFalse(vectors[i][:, values[i].imag == 0].imag.any())

    def test_random_matrices(self):
        for rng in self.rounds(16):
            dtype = pick(rng, ["float32", "float64", "complex64", "complex128"])
            n = pick(rng, [1, 2, 3, 4, 9, 16, 17, 70])
            a = noise(rng, dtype, (*pick(rng, [(), (2, 3), (70,)][: 2 if n > 17 else 3]), n, n))
            self.compare(a, max(4 * np.finfo(dtype).eps, 1e-12))

    def test_hard_matrices(self):
        for rng in self.rounds(8):
            dtype, n = pick(rng, gradients.TYPES), pick(rng, [3, 4, 6, 8])
            simple = np.array(structured(rng, dtype, n), dtype)
            self.compare(simple, 1e-9)
            others = np.array(repeated(rng, dtype, n), dtype)
            # Batches of one size share their kernels.
            values, _ = self.check_pairs(others[: len(simple)])
            np.testing.assert_array_equal(values[[1, 3, 4]], 1)
            self.check_pairs(others[-len(simple) :])

    def test_elements_that_only_balancing_brings_into_range(self):
        for count in (1, 4096):
            a = np.tile([[1, 1e200], [1e-200, 1]], (count, 1, 1))
            np.testing.assert_allclose(self.get(EIGVALS(self, self.put(a)))[-1], [0, 2], 0, 1e-15)

    def test_a_large_batch_and_its_bad_matrix(self):
        a = noise(next(self.rounds(1)), "float64", (4100, 3, 3))
        values, _ = self.check_pairs(a)
        np.testing.assert_allclose(values, np.sort(np.linalg.eigvals(a)), 0, 1e-11)
        a[4097, 1, 2] = np.inf
        with self.assertRaisesRegex(WeftError, "eig: matrix 4097 of the batch .* an infinity"):
            self.get(EIG(self, self.put(a))[1])


class Transformations(gradients.Checks):
    def test_derivatives(self):
        rng = next(self.rounds(1))
        self.check_first(rng, EIG, noise(rng, "complex128", (2, 4, 4)))
        self.check_first(rng, EIGVALS, noise(rng, "float64", (20, 20)))
        self.check_second(rng, EIG, noise(rng, "float64", (4, 4)))

    def test_batches_and_export(self):
        a = noise(next(self.rounds(1)), "float64", (3, 4, 4))
        wanted = [np.array(each) for each in zip(*map(in_order, a), strict=True)]
        function = self.function_of(EIG, [a[0]])
        self.assert_close(self.call(["vmap_1"], function, a), wanted, 1e-12)
        self.assert_close(self.by_xla(["vmap_1"], function, [self.put(a)]), wanted, 1e-12)

    def test_repeated_and_defective_values(self):
        rng = next(self.rounds(1))
        double = similar_to(rng, np.diag([1.0, 1, 2, 3]))
        defective = similar_to(rng, np.diag([1.0, 1, 2, 3]) + np.diag([1.0, 0, 0], 1))
        direction = noise(rng, "float64", (4, 4))
        function = self.function_of(EIG, [double])
        for a in (double, defective):
            values, vectors = self.call(["jvp"], function, a, direction)
            measured = self.differences(lambda x: self.call([], function, x), [a], [direction])
            self.assert_close(
                [values[2:], vectors[:, 2:]], [each[..., 2:] for each in measured], 1e-5
            )
            self.assertTrue(np.isnan(vectors[:, :2]).all())
            if a is double:
                self.assert_close([values[:2]], [measured[0][:2].mean()], 1e-5)
            else:
                self.assertTrue(np.isnan(values[:2]).all())

        def last_pair(c, a):
            values, vectors = EIG(c, a)
            return total(
                c,
                c.op("real", c.op("multiply", *(cut(c, x, ..., s[3:]) for x in (values, vectors)))),
            )

        loss = self.function_of(last_pair, [double])
        for a in (double, defective):
            measured = self.differences(lambda x: self.call([], loss, x), [a], [direction])
            self.assert_close([np.vdot(*self.call(["grad"], loss, a), direction)], measured, 1e-5)


def laplacian(n, ends=2.0):
    a = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    a[0, 0] = a[-1, -1] = ends
    return a


class Lobpcg(gradients.Checks):
    def search(self, a, start, largest, by=None):
        """Checks the pairs against a dense decomposition, and gives the iterations."""
        tolerance = 1e-5 if start.real.dtype == "float32" else 1e-10
        a, k = a.astype(start.dtype), start.shape[1]
        handles = [None if x is None else self.put(x.astype(a.dtype)) for x in (a, start, by)]
        values, vectors, iterations, residual = map(
            self.get, self.tool("extreme_pairs", *handles, tolerance, largest)
        )
        self.assertEqual((values.dtype, vectors.dtype), (a.real.dtype, a.dtype))
        wide = a.astype("complex128")
        every = scipy.linalg.eigvalsh(wide)[:: -1 if largest else 1]
        epsilon, norm = np.finfo(a.dtype).eps, np.abs(every).max()
        error = max(tolerance * np.abs(every[:k]).max(), 16 * epsilon * norm) + 4 * epsilon * norm
        np.testing.assert_allclose(values, every[:k], 0, error)
        misses = (wide @ vectors - vectors * values) / (error or 1)
        self.assertLessEqual(np.linalg.norm(misses, axis=0).max(), 1)
        np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(k), 0, 50 * epsilon)
        self.assertLessEqual(residual, tolerance)
        return iterations

    def test_random_problems(self):
        for index, rng in self.numbered_rounds(8):
            dtype = ["float64", "float32", "complex64", "complex128"][index % 4]
            n, k = [(90, 4), (7, 3), (60, 1), (5, 5), (1, 1), (40, 17), (8, 7), (50, 2)][index]
            a = noise(rng, dtype, (n, n))
            for largest in (False, True):
                self.search(a + a.conj().T, noise(rng, dtype, (n, k)), largest)

    def test_hard_problems_and_poor_starts(self):
        n, k = 36, 3
        for index, rng in self.numbered_rounds(2):
            dtype = np.dtype(["float64", "float32"][index])
            grid = np.kron(laplacian(6, 1), np.eye(6)) + np.kron(np.eye(6), laplacian(6, 1))
            huge = float(np.finfo(dtype).max) ** 0.8
            start = noise(rng, dtype, (n, k))
            simple = [np.zeros((n, n)), np.eye(n), np.ones((n, n)), np.diag(np.arange(n))]
            for a in [grid, grid * huge, grid / huge, laplacian(n), *simple]:
                for given in (start, 0 * start, np.ones_like(start), np.eye(n, k, dtype=dtype)):
                    self.search(a, given * dtype.type(pick(rng, [1, huge])), rng.random() < 0.5)

    def test_iterations(self):
        rng = next(self.rounds(1))
        a, start = laplacian(90), noise(rng, "float64", (90, 4))
        values, vectors = np.linalg.eigh(a)
        *_, history = scipy.sparse.linalg.lobpcg(
            a, start.copy(), tol=1e-10 * values[3], maxiter=2000, largest=False,
            retResidualNormsHistory=True,
        )  # fmt: skip
        self.assertLess(self.search(a, start, False), 1.25 * len(history))
        self.assertLess(self.search(a, start, False, np.linalg.inv(a)), 30)
        self.assertLess(self.search(a, vectors[:, :4], False), 0.7 * len(history))
        self.search(a, vectors[:, 1:5], False)

    def pairs_of(self, start, largest):
        start = self.put(start)

        def pairs(c, a):
            hermitian = c.op("add", a, adjoint(c, a))
            return c.tool("extreme_pairs", hermitian, start, None, 1e-13, largest)[:2]

        return pairs

    def test_derivatives(self):
        rng = next(self.rounds(1))
        real, start = noise(rng, "float64", (12, 12)), noise(rng, "float64", (12, 2))
        self.check_first(rng, self.pairs_of(start + 0j, True), noise(rng, "complex128", (12, 12)))
        self.check_second(rng, self.pairs_of(start, False), real)

    def test_derivatives_at_repeated_values(self):
        rng = next(self.rounds(1))
        a = hermitian_with(rng, "float64", np.array([1.0, 1, *range(2, 12)]))
        pairs, direction = self.pairs_of(noise(rng, "float64", (12, 2)), False), a * a
        self.check_first(rng, lambda c, x: projector(c, pairs(c, x)[1]), a)
        values, vectors = self.call(["jvp"], self.function_of(pairs, [a]), a, direction)
        self.assertTrue(np.isnan(vectors).all())

    def test_batches_and_export(self):
        rng = next(self.rounds(1))
        a = noise(rng, "float64", (3, 12, 12))
        function = self.function_of(self.pairs_of(noise(rng, "float64", (12, 2)), False), [a[0]])
        values, vectors = self.call(["vmap_1"], function, a)
        self.assert_close([values], [np.linalg.eigvalsh(a + a.mT)[:, :2]], 1e-12)
        self.assert_close(self.by_xla([], function, [self.put(a[1])]), [values[1], vectors[1]])
