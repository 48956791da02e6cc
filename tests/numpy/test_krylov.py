"""cg, gmres and bicgstab, against SciPy's, dense solves and JAX's derivatives of those."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from derivatives import Derivatives, noise
from random_views import pick
from session import WeftError

METHODS = ["cg", "gmres", "bicgstab"]
DTYPES = [np.dtype(name) for name in ("float32", "float64", "complex64", "complex128")]


def random_system(rng, method, dtype, size):
    """A sparse matrix with a dominant diagonal of uneven size, which is Hermitian for cg."""
    part = noise(rng, dtype, (size, size)) * (rng.random((size, size)) < 3 / size)
    if method == "cg":
        part = part + part.conj().T
    dense = part + np.diag(np.abs(part).sum(1) + rng.uniform(0.5, 4, size))
    return scipy.sparse.csr_array(dense.astype(dtype))


def laplacian(edge, ends=2.0):
    """With 1 at the ends, no heat leaves the square, and the matrix is singular."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(edge, edge))
    line = line.tolil()
    line[0, 0] = line[-1, -1] = ends
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))


class Solves(Derivatives):
    def structure_of(self, a):
        return [a.shape, self.put(a.indptr), self.put(a.indices)]

    def solve(self, method, a, b, *, dense=False, by=None, guess=None, tolerance=-1, restart=20):
        arrays = [a.toarray() if dense else None, b, by, guess]
        handles = [None if each is None else self.put(each) for each in arrays]
        matrix = [*self.structure_of(a), self.put(a.data)]
        results = self.tool(
            "by_iteration", METHODS.index(method), *matrix, *handles, tolerance, restart
        )
        return [self.get(each) for each in results]

    def assert_solves(self, a, x, b, tolerance):
        exact = a.astype(np.result_type(a.dtype, "float64"))
        miss = np.linalg.norm(exact @ x - b) / np.linalg.norm(b)
        self.assertLessEqual(miss, tolerance, self.log)
        return miss


class Values(Solves):
    def test_random_systems_take_as_long_as_in_scipy(self):
        for index, rng in self.numbered_rounds(12):
            method, dtype = METHODS[index % 3], DTYPES[index % 4]
            size, restart = pick(rng, [1, 2, 37, 37, 300, 300]), pick(rng, [3, 20])
            a, b = random_system(rng, method, dtype, size), noise(rng, dtype, (size,))
            by = pick(rng, [None, a.diagonal(), np.diag(1 / a.diagonal())])
            guess = pick(rng, [None, noise(rng, dtype, (size,))])
            tolerance = 1000 * np.finfo(dtype).eps
            x, iterations, residual = self.solve(
                method, a, b, dense=rng.random() < 0.3, by=by, guess=guess,
                tolerance=float(tolerance), restart=restart,
            )  # fmt: skip
            self.assertEqual(x.dtype, dtype)
            miss = self.assert_solves(a, x, b, 1.01 * tolerance)
            self.assertAlmostEqual(residual, miss, delta=0.01 * tolerance)

            steps = []
            extra = {"restart": restart, "callback_type": "pr_norm"} if method == "gmres" else {}
            inverse = None if by is None else np.diag(1 / a.diagonal())
            theirs = getattr(scipy.sparse.linalg, method)
            theirs(a, b, guess, rtol=tolerance, M=inverse, callback=steps.append, **extra)
            self.assertLessEqual(abs(iterations - len(steps)), 2 + len(steps) // 4, self.log)

    def test_gmres_with_no_restart_needs_at_most_a_step_for_each_unknown(self):
        rng = next(self.rounds(1))
        a, b = scipy.sparse.csr_array(noise(rng, "complex128", (70, 70))), noise(rng, "D", (70,))
        x, iterations, _ = self.solve("gmres", a, b, tolerance=1e-11, restart=1000)
        self.assert_solves(a, x, b, 1e-11)
        self.assertEqual(iterations, 70)

    def test_exact_solutions_are_no_breakdown(self):
        for index, rng in self.numbered_rounds(3):
            a, b = scipy.sparse.csr_array(2 * np.eye(37)), noise(rng, "float64", (37,))
            for size in (1, 1e-310, 1e308):
                x, iterations, _ = self.solve(METHODS[index], a, size * b)
                np.testing.assert_allclose(x, size * b / 2, 1e-11)
                self.assertEqual(iterations, 1)

    def test_a_singular_system_is_solved_only_if_it_is_consistent(self):
        for index, rng in self.numbered_rounds(3):
            a, b = laplacian(6, ends=1), noise(rng, "float64", (36,))
            x, _, _ = self.solve(METHODS[index], a, b - b.mean())
            self.assert_solves(a, x, b - b.mean(), 1e-8)
            # A slight excess makes x so large that its rounding errors would explain the residual.
            for excess in (1, 1e-4, 1e-6, 1e-7):
                with self.assertRaisesRegex(WeftError, "did not converge"):
                    self.solve(METHODS[index], a, b - b.mean() + excess)

    def test_only_the_default_tolerance_yields_to_rounding(self):
        next(self.rounds(1))
        a, b = laplacian(96).astype("float32"), np.ones(96 * 96, "float32")
        x, _, residual = self.solve("cg", a, b)
        self.assertGreater(residual, 1e-5)
        np.testing.assert_allclose(x, scipy.sparse.linalg.spsolve(laplacian(96), b), 1e-5)
        with self.assertRaisesRegex(WeftError, "rounding errors keep it there"):
            self.solve("cg", a, b, tolerance=1e-5)

    def test_refinement_does_not_chase_what_a_singular_operator_cannot_remove(self):
        next(self.rounds(1))
        a = laplacian(128, ends=1).astype("float32")
        b = np.tile(np.linspace(-1, 1, 128, dtype="float32"), 128)
        x, iterations, _ = self.solve("cg", a, b)
        self.assert_solves(a, x, b, 1e-3)
        self.assertLess(iterations, 150)

    def test_cg_is_right_or_fails_on_a_matrix_that_is_not_for_it(self):
        rng = next(self.rounds(1))
        b, rotation = noise(rng, "float64", (36,)), np.roll(np.eye(36), 1, 0)
        indefinite = scipy.sparse.csr_array(laplacian(6) - 1.5 * np.eye(36))
        self.assert_solves(indefinite, self.solve("cg", indefinite, b)[0], b, 1e-8)
        with self.assertRaisesRegex(WeftError, "symmetric"):
            self.solve("cg", scipy.sparse.csr_array(rotation), b)


class Transformations(Solves):
    def problem(self, rng, method, dtype, is_symmetric):
        """Weft's solve and a dense one in JAX, as functions of the matrix's values and of b."""
        a = random_system(rng, "cg", dtype, 8)
        if not is_symmetric:
            a.data += (0.01 if method == "cg" else 0.3) * noise(rng, dtype, a.data.shape)
        structure = self.structure_of(a)
        by = np.linalg.inv(np.tril(a.toarray())) if method != "cg" else a.diagonal().real
        by = self.put(by.astype(dtype))

        def ours(c, values, b):
            number = METHODS.index(method)
            return c.tool("by_iteration", number, *structure, values, None, b, by, None, 1e-14, 4)[
                0
            ]

        def theirs(values, b):
            return jnp.linalg.solve(jnp.zeros(a.shape, dtype).at[a.nonzero()].set(values), b)

        return ours, theirs, [a.data, noise(rng, dtype, (8,))]

    def test_derivatives_and_export(self):
        """The adjoint of cg must be right even for a matrix that is only nearly symmetric."""
        for index, rng in self.numbered_rounds(3):
            dtype = "float64" if index % 3 == 0 else "complex128"
            self.check_all_ways(rng, *self.problem(rng, METHODS[index % 3], dtype, False))

    def test_batches_and_their_derivatives(self):
        for index, rng in self.numbered_rounds(2):
            ours, theirs, (values, b) = self.problem(rng, METHODS[index % 3], "float64", True)
            function = self.recorded(ours, [values, b])
            many = [np.outer([1, 3, 0.5], values), np.stack([b, 0 * b, b[::-1]])]
            inputs, marks, axes = [(many, "bb", 0), ([values, many[1]], "ub", (None, 0))][index % 2]
            cotangent = noise(rng, "float64", (3, 8))
            x, pull = jax.vjp(jax.vmap(theirs, axes), *inputs)
            handles = [self.put(each) for each in (*inputs, cotangent)]
            self.assert_alike(self.replay([f"vmap_{marks}"], function, handles[:2]), [x], 1000)
            found = self.replay([f"vmap_{marks}", "vjp"], function, handles)
            self.assert_alike(found, pull(cotangent), 1000)
