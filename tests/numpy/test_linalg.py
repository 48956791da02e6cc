"""Solves against NumPy and SciPy, and factorings by their residuals."""

import itertools

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import scipy.linalg
from derivatives import Derivatives, noise
from random_views import Pair, any_operand, pick, strided_view
from session import WeftError, kind, random_values

DTYPES = [np.dtype(name) for name in ("float32", "float64", "complex64", "complex128")]
# Around the sizes at which a GPU's batched routines give way to the others.
EXTENTS = [1, 2, 3, 7, 20, 32, 33, 70, 130]
BATCHES = [(), (), (1,), (3,), (2, 3), (17,)]


def adjoint(a):
    return np.conj(np.swapaxes(a, -1, -2))


def solver_type(dtype):
    return np.dtype("float64") if kind(dtype) < 2 else np.promote_types(dtype, "float32")


class Checks(Derivatives):
    def problems(self, count, is_square=False):
        for rng in self.rounds(count):
            rows = pick(rng, EXTENTS)
            shape = (*pick(rng, BATCHES), rows, rows if is_square else pick(rng, [rows, *EXTENTS]))
            yield rng, pick(rng, DTYPES), shape

    def matrices(self, rng, dtype, shape):
        """Any view; sometimes of low rank, or zero, or near the ends of the type's range."""
        form = pick(rng, ["view"] * 4 + ["low", "zero", "scaled"])
        if form == "view":
            return any_operand(self, rng, dtype, shape)
        values = random_values(rng, dtype, shape)
        if form == "scaled":
            values = values * np.finfo(dtype).max ** pick(rng, [-0.7, 0.7])
        else:
            values = values[..., :1] * values[..., :1, :] * (form == "low")
        return Pair(self.put(values.astype(dtype)), values.astype(dtype))

    def invertible(self, rng, dtype, shape):
        """Well conditioned, and yet in need of pivoting; sometimes as a transposed view."""
        values = random_values(rng, dtype, shape) / (12 * shape[-1]) + np.eye(
            shape[-1], dtype=dtype
        )
        values = values[..., rng.permutation(shape[-1]), :].astype(dtype)
        if rng.random() < 0.5:
            return Pair(self.put(values), values)
        return Pair(self.make("moveaxis", self.put(np.swapaxes(values, -1, -2)), [-1, -2]), values)

    def parts(self, name, pair, *more):
        results = self.tool(name, pair.handle, *more)
        self.assert_same(pair.handle, pair.values)
        return [self.get(each) for each in (results if isinstance(results, list) else [results])]

    def assert_small(self, actual, expected, dtype, factor=1, rank=2):
        """The error of each item of the batch, which has this rank, against its own largest."""
        self.assertEqual(actual.shape, expected.shape, self.log)
        axes = tuple(range(-min(rank, actual.ndim), 0))
        allowed = factor * np.finfo(dtype).eps * (20 + 2 * max(actual.shape[-2:], default=1))
        errors = np.abs(actual.astype("complex128") - expected).max(axes, initial=0)
        bounds = allowed * np.abs(expected).max(axes, initial=0)
        self.assert_where(errors <= bounds, errors, bounds)

    def assert_orthonormal(self, columns):
        products = adjoint(columns) @ columns
        identity = np.broadcast_to(np.eye(products.shape[-1]), products.shape)
        self.assert_small(products, identity, columns.dtype, 2)


class Solves(Checks):
    def right_side(self, rng, dtype, shape):
        batch = pick(rng, [shape[:-2], shape[:-2], (), (2, *shape[:-2])])
        own = (*batch, shape[-2], pick(rng, [1, 4, 40])) if rng.random() < 0.8 else shape[-2:-1]
        return any_operand(self, rng, dtype, own)

    def test_solve_inv_and_det(self):
        for rng, dtype, shape in self.problems(30, True):
            a, b = self.invertible(rng, dtype, shape), self.right_side(rng, dtype, shape)
            wide = a.values.astype("complex128")
            [x] = self.parts("solution_of", a, b.handle)
            self.assertEqual(x.dtype, dtype)
            self.assert_small(x, np.linalg.solve(wide, b.values), dtype)
            self.assert_same(b.handle, b.values)
            self.assert_small(*self.parts("inverse_matrix", a), np.linalg.inv(wide), dtype)
            self.assert_small(*self.parts("determinant", a), np.linalg.det(wide), dtype, 10, 0)
            sign, logarithm = self.parts("log_determinant", a)
            self.assert_small(sign * np.exp(logarithm), np.linalg.det(wide), dtype, 10, 0)

    def test_triangular(self):
        for rng, dtype, shape in self.problems(20, True):
            lower, unit = (bool(each) for each in rng.integers(2, size=2))
            values = random_values(rng, dtype, shape) / (12 * shape[-1]) + 2 * np.eye(shape[-1])
            triangle = (np.tril if lower else np.triu)(values).astype(dtype)
            given = np.where(triangle == 0, np.nan, triangle).astype(dtype)
            b = self.right_side(rng, dtype, shape)
            [x] = self.parts(
                "triangular_solution_of",
                Pair(self.put(given), given),
                b.handle,
                int(not lower),
                int(unit),
            )
            if unit:
                triangle = np.where(np.eye(shape[-1]), 1, triangle)
            self.assert_small(x, np.linalg.solve(triangle.astype("complex128"), b.values), dtype)

    def test_cholesky(self):
        for rng, dtype, shape in self.problems(20, True):
            root = self.invertible(rng, dtype, shape).values
            whole = root @ adjoint(root)
            given = np.where(np.tri(shape[-1]), whole, np.nan).astype(dtype)
            [factor] = self.parts("cholesky_factor", Pair(self.put(given), given))
            self.assert_small(factor, np.linalg.cholesky(whole.astype("complex128")), dtype)

    def test_lstsq_and_pinv(self):
        for rng, dtype, (*batch, rows, columns) in self.problems(14):
            rank = pick(rng, [1, min(rows, columns)])
            left, right = (
                np.linalg.qr(random_values(rng, dtype, (*batch, n, rank)))[0]
                for n in (rows, columns)
            )
            a = (left * np.linspace(2, 1, rank) @ adjoint(right)).astype(dtype)
            pair, b = Pair(self.put(a), a), any_operand(self, rng, dtype, (rows, 3))
            x, residuals, found, values = self.parts("least_squares", pair, b.handle, True, 1e-3)
            inverse = np.linalg.pinv(a.astype("complex128"), 1e-3)
            self.assert_small(*self.parts("pseudo_inverse", pair, True, 1e-3), inverse, dtype, 4)
            np.testing.assert_allclose(x, inverse @ b.values, 0, 4000 * np.finfo(dtype).eps)
            misses = np.sum(np.abs(a @ x - b.values) ** 2, -2)
            np.testing.assert_allclose(residuals, misses, 1e-4, 1e-4)
            np.testing.assert_array_equal(found, np.full(batch, rank))
            self.assert_small(values, np.linalg.svdvals(a), dtype, rank=1)
        a, b = np.array([[1, 2], [2, 4], [3, 6]]), np.array([1, 0, 2], "int8")
        ours = self.parts("least_squares", Pair(self.put(a), a), self.put(b), False)
        self.assert_small(ours[0], np.linalg.lstsq(a, b)[0], "float64")

    def test_extreme_scales_and_vanishing_pivots(self):
        rng = next(self.rounds(1))
        for dtype, shape in itertools.product(DTYPES, [(40, 40), (3, 17, 17), (3, 5, 5)]):
            a = self.invertible(rng, dtype, shape).values
            for scale in np.finfo(dtype).max ** np.array([-0.7, 0.7], a.real.dtype):
                x = self.get(self.tool("solution_of", self.put(a * scale), self.put(a)))
                self.assert_small(x * scale, np.broadcast_to(np.eye(shape[-1]), shape), dtype)
            flat = self.put(np.full(shape, 1.0183 + (1.59j if kind(dtype) == 3 else 0), dtype))
            self.assertLess(np.abs(self.get(self.tool("determinant", flat))).max(), 1e-30)
            # The pivots of the first block dwindle, and the second block is ordinary.
            size = shape[-1]
            both = np.zeros((*shape[:-2], 2 * size, 2 * size), dtype)
            both[..., :size, :size], both[..., size:, size:] = self.get(flat), a
            p, lower, upper = self.parts("lu_parts", Pair(self.put(both), both))
            self.assert_small(p @ lower @ upper, both, dtype)

    def test_a_bad_matrix_is_named_wherever_it_is(self):
        for rng, dtype, (*_, size) in self.problems(8, True):
            count = pick(rng, [2, 5, 70000 if size < 4 else 9])
            bad = pick(rng, [0, count - 1])
            for name, value, message in [
                ("inverse_matrix", 0, "is singular"),
                ("cholesky_factor", pick(rng, [-1, 0, np.nan]), "is not positive definite"),
                ("singular_values", pick(rng, [np.inf, np.nan]), "holds a NaN or an infinity"),
            ]:
                values = np.tile(np.eye(size, dtype=dtype), (count, 1, 1))
                self.get(self.tool(name, self.put(values)))
                values[bad:, -1, -1] = value
                with self.assertRaisesRegex(WeftError, f"matrix {bad} of the batch .* {message}"):
                    self.get(self.tool(name, self.put(values)))

    def test_they_trace_export_and_differentiate(self):
        rng = next(self.rounds(1))
        for dtype, left, right in [
            ("float64", (2, 1, 9, 9), (3, 9, 2)),
            ("complex128", (9, 9), (2, 9, 10)),
            ("complex128", (2, 17, 17), (2, 17, 3)),
        ]:
            a, b = self.invertible(rng, np.dtype(dtype), left).values, noise(rng, dtype, right)
            self.check_all_ways(
                rng, lambda c, *x: c.tool("solution_of", *x), jnp.linalg.solve, [a, b]
            )
            self.check_all_ways(rng, lambda c, x: c.tool("inverse_matrix", x), jnp.linalg.inv, [a])
            self.check_all_ways(
                rng,
                lambda c, x: c.tool("cholesky_factor", x),
                lambda x: jnp.linalg.cholesky(
                    jnp.tril(x, -1) + jnp.tril(x, -1).mT.conj() + x.real * np.eye(x.shape[-1])
                ),
                [a @ adjoint(a)],
            )
            n = left[-1]
            for lower, unit in [(True, False), (False, True)]:
                self.check_all_ways(
                    rng,
                    lambda c, *x, how=(int(not lower), int(unit)): c.tool(
                        "triangular_solution_of", *x, *how
                    ),
                    lambda *x, how=(0, lower, unit): jax.scipy.linalg.solve_triangular(*x, *how),
                    [noise(rng, dtype, (2, n, n)) / n + np.eye(n), noise(rng, dtype, (2, n, 3))],
                )

    def test_second_derivatives(self):
        rng = next(self.rounds(1))

        def ours(c, x):
            root = c.tool("cholesky_factor", c.tool("by_labels", b"ij,kj", [x, x]))
            return c.make("reduce", c.op("sin", c.tool("solution_of", root, x)), "sum", None, 0, 0)

        gradient = jax.grad(
            lambda x: jnp.sin(jnp.linalg.solve(jnp.linalg.cholesky(x @ x.T), x)).sum()
        )
        x, direction = self.invertible(rng, DTYPES[1], (9, 9)).values, noise(rng, "float64", (9, 9))
        function = self.recorded(ours, [x])
        actual = self.replay(["grad", "jvp"], function, [*function.parameters, self.put(direction)])
        self.assert_alike(actual, [jax.jvp(gradient, [x], [direction])[1]], 1e4)


class ExtremePivots(Checks):
    """Powers of two scale rows or columns of small integers, so the answers are known exactly."""

    def graded(self):
        """Gives unit triangles, and the exponents of pivots that span the whole range."""
        rng = next(self.rounds(1))
        # The smallest run in registers, and the largest takes Weft's own LU on the CPU.
        for dtype, shape in [
            *itertools.product(DTYPES, [(3, 4, 4), (17, 17), (3, 17, 17)]),
            (DTYPES[1], (204, 204)),
        ]:
            info, size = np.finfo(dtype), shape[-1]
            exponents = np.zeros(size, int)
            exponents[:4] = [info.minexp - 10, info.maxexp - 3, 0, info.minexp - 3]
            steps = rng.choice([-1, 1, 1j, -1j] if kind(dtype) == 3 else [-1, 1], shape)
            yield dtype, np.eye(size) + steps * np.eye(size, k=1), exponents

    def result(self, name, dtype, a, *more):
        given = [self.put(each.astype(dtype)) if np.ndim(each) else each for each in (a, *more)]
        results = self.tool(name, *given)
        return [self.get(each) for each in (results if isinstance(results, list) else [results])]

    def test_determinants(self):
        for dtype, upper, exponents in self.graded():
            whole, eps = adjoint(upper) @ upper, np.finfo(dtype).eps
            scales, power = np.ldexp(1.0, exponents), exponents.sum()
            # In the third, no row or column is small as a whole.
            lone = np.where(np.eye(len(scales)), scales, upper)
            for a in (whole * scales, whole * scales[:, None], lone):
                sign, logarithm = self.result("log_determinant", dtype, a)
                np.testing.assert_allclose(sign, 1, 100 * eps)
                np.testing.assert_allclose(logarithm, power * np.log(2), 100 * eps)
            lone[..., 2, 2] = 2.0**40
            [value] = self.result("determinant", dtype, lone)
            np.testing.assert_allclose(value, np.ldexp(1.0, power + 40), 100 * eps)

    def test_solves(self):
        for dtype, upper, exponents in self.graded():
            scales, eps = np.ldexp(1.0, exponents)[:, None], np.finfo(dtype).eps
            x = np.ones((*upper.shape[:-1], 1))
            for a in (upper * scales, (adjoint(upper) @ upper * scales)[..., ::-1]):
                np.testing.assert_allclose(
                    *self.result("solution_of", dtype, a, a @ x), x, 1e4 * eps
                )
            a = upper * scales
            [found] = self.result("triangular_solution_of", dtype, a, a @ x, 1, 0)
            np.testing.assert_allclose(found, x, 100 * eps)

    def test_factors(self):
        for dtype, upper, exponents in self.graded():
            info = np.finfo(dtype)
            # Each column of the lower factor is half of its pivot, so no rows are exchanged.
            lower = (adjoint(upper) + np.eye(upper.shape[-1])) / 2
            scales = np.ldexp(1.0, exponents)
            found = self.result("lu_parts", dtype, lower * scales)
            np.testing.assert_allclose(found[1], lower, 4 * info.eps)
            np.testing.assert_array_equal(found[2], np.broadcast_to(np.diag(scales), lower.shape))
            root = adjoint(upper) * np.ldexp(1.0, exponents // 2)[:, None]
            [factor] = self.result("cholesky_factor", dtype, root @ adjoint(root))
            np.testing.assert_allclose(factor, root, 1e3 * info.eps)


class SmallMatrices(Checks):
    """Up to 16 rows, where one kernel does all the work."""

    def batches(self, count):
        """The batches end within a tile, and the longer ones take several groups."""
        for rng in self.rounds(count):
            size = int(rng.integers(1, 17))
            yield rng, pick(rng, DTYPES), (pick(rng, [1, 5, 67, 2100 // size]), size, size)

    def test_solves_with_any_number_of_sides(self):
        for rng, dtype, (count, size, _) in self.batches(8):
            sides = pick(rng, [1, 2, size + 1, 37])
            left, right = pick(rng, [((count,), (count,)), ((), (count,)), ((count, 1), (3,))])
            a = self.invertible(rng, dtype, (*left, size, size))
            b = any_operand(self, rng, dtype, (*right, size, sides))
            expected = np.linalg.solve(a.values.astype("complex128"), b.values)
            self.assert_small(*self.parts("solution_of", a, b.handle), expected, dtype)

    def test_a_task_takes_many_tiles_of_sides(self):
        rng = next(self.rounds(1))
        a, b = self.invertible(rng, DTYPES[0], (3, 2, 2)), noise(rng, "float32", (3, 2, 180001))
        expected = np.linalg.solve(a.values.astype("float64"), b)
        self.assert_small(*self.parts("solution_of", a, self.put(b)), expected, DTYPES[0])

    def test_the_pivots_are_those_of_lapack(self):
        for rng, dtype, shape in self.batches(5):
            values = noise(rng, dtype, shape)
            # Every element of the first column ties, and the first of them must win.
            values[::2, :, 0] = rng.choice([-1, 1], values[::2, :, 0].shape)
            p, lower, upper = self.parts("lu_parts", Pair(self.put(values), values))
            self.assert_small(p @ lower @ upper, values, dtype, 4)
            np.testing.assert_array_equal(p, scipy.linalg.lu(values)[0])

    def test_one_bad_matrix_spoils_no_other(self):
        for rng, dtype, (count, size, _) in self.batches(3):
            values = self.invertible(rng, dtype, (count + 2, size, size)).values.copy()
            expected = np.linalg.inv(values.astype("complex128"))
            values[1, rng.integers(size), rng.integers(size)] = np.nan
            found = self.get(self.tool("inverse_matrix", self.put(values)))
            self.assertTrue(np.isnan(found[1]).any())
            self.assert_small(np.delete(found, 1, 0), np.delete(expected, 1, 0), dtype)
            singular = rng.integers(2, count + 2, size=3)
            values[singular, :, rng.integers(size)] = 0
            with self.assertRaisesRegex(WeftError, f"matrix {singular.min()} of .* is singular"):
                self.get(self.tool("inverse_matrix", self.put(values)))

    def test_the_textbook_singular_matrices_are_refused(self):
        next(self.rounds(1))
        counted = np.arange(1, 10).reshape(3, 3)
        for dtype in DTYPES[:2]:
            for values in ([[1, 2], [3, 6]], [[49, 5], [49, 5]], counted, counted[:, [0, 1, 0]]):
                with self.assertRaisesRegex(WeftError, "inv: the matrix is singular"):
                    self.get(self.tool("inverse_matrix", self.put(np.array(values, dtype))))

    def test_a_scaled_row_keeps_its_sides_in_range(self):
        a = np.array([[[1e30, 0], [0, 1e-20]]] * 3, "float32")
        b = np.ones((3, 2, 9), "float32")
        b[1, 1, 7] = 1e10
        found = self.get(self.tool("solution_of", self.put(a), self.put(b)))
        np.testing.assert_allclose(found, np.linalg.solve(a.astype("float64"), b), 1e-6)


class Factorings(Checks):
    def test_lu(self):
        for rng, dtype, shape in self.problems(20):
            a = strided_view(self, rng, dtype, shape)[0]
            p, lower, upper = self.parts("lu_parts", a)
            self.assert_small(p @ lower @ upper, a.values, dtype, 4)
            self.assert_orthonormal(p)
            np.testing.assert_array_equal(
                np.triu(lower), np.broadcast_to(np.eye(*lower.shape[-2:]), lower.shape)
            )
            np.testing.assert_array_equal(upper, np.triu(upper))
            self.assertLessEqual(np.abs(lower).max(), 1.42)
        values = rng.normal(size=(6, 4))
        self.assert_alike(
            self.parts("lu_parts", Pair(self.put(values), values)), scipy.linalg.lu(values)
        )

    def test_qr(self):
        for rng, dtype, shape in self.problems(20):
            a, mode = any_operand(self, rng, dtype, shape), int(rng.integers(2))
            q, r = self.parts("qr_parts", a, mode)
            self.assertEqual(
                q.shape, np.linalg.qr(a.values, ["reduced", "complete"][mode])[0].shape
            )
            self.assert_orthonormal(q)
            np.testing.assert_array_equal(r, np.triu(r))
            self.assert_small(q @ r, a.values, dtype)

    def test_eigh(self):
        for rng, dtype, shape in self.problems(24, True):
            a = self.matrices(rng, dtype, shape)
            below = np.tril(a.values, -1).astype("complex128")
            whole = below + adjoint(below) + a.values.real * np.eye(shape[-1])
            values, vectors = self.parts("eigh_parts", a, True)
            self.assert_orthonormal(vectors)
            self.assert_small(vectors * values[..., None, :] @ adjoint(vectors), whole, dtype, 8)
            for found in (values, *self.parts("eigh_parts", a, False)):
                self.assert_small(found, np.linalg.eigvalsh(whole), dtype, 2, 1)

    def test_svd(self):
        for rng, dtype, shape in self.problems(30):
            a, mode = self.matrices(rng, dtype, shape), int(rng.integers(2))
            u, s, vh = self.parts("svd_parts", a, mode)
            theirs = np.linalg.svd(a.values.astype("complex128"), bool(mode))
            self.assertEqual((u.shape, vh.shape), (theirs.U.shape, theirs.Vh.shape))
            self.assert_orthonormal(u)
            self.assert_orthonormal(adjoint(vh))
            rank = s.shape[-1]
            self.assert_small(
                u[..., :rank] * s[..., None, :] @ vh[..., :rank, :], a.values, dtype, 4
            )
            for found in (s, *self.parts("singular_values", a)):
                self.assert_small(found, theirs.S, dtype, 2, 1)

    def test_empty_and_integer_matrices(self):
        functions = {
            ("qr_parts", 1): lambda a: np.linalg.qr(a, "complete"),
            ("svd_parts", 1): np.linalg.svd,
            ("pseudo_inverse", False): lambda a: [np.linalg.pinv(a)],
        }
        of_squares = {
            ("inverse_matrix",): lambda a: [np.linalg.inv(a)],
            ("log_determinant",): np.linalg.slogdet,
            ("cholesky_factor",): lambda a: [np.linalg.cholesky(a)],
            ("eigh_parts", True): np.linalg.eigh,
        }
        for shape in [(0, 0), (2, 0, 0), (0, 3, 3), (3, 0), (0, 2), (1, 1)]:
            values = np.full(shape, 4, "int16")
            chosen = functions | (of_squares if shape[-1] == shape[-2] else {})
            for (name, *more), theirs in chosen.items():
                ours = self.parts(name, Pair(self.put(values), values), *more)
                self.assert_alike(ours, list(theirs(values.astype(float))), note=(name, shape))
        singular = np.array([[1.0, 2], [2, 4]])
        self.assert_alike(
            self.parts("log_determinant", Pair(self.put(singular), singular)), [0.0, -np.inf]
        )

    def test_norms(self):
        orders = [None, 1, -1, 2, -2, np.inf, -np.inf]
        for rng in self.rounds(30):
            dtype = pick(rng, [*DTYPES, np.dtype("int32")])
            shape = pick(rng, [(7,), (5, 6), (3, 4, 5)])
            axes = tuple(int(each) for each in rng.permutation(len(shape))[: rng.integers(1, 3)])
            order = pick(rng, orders + (["fro", "nuc"] if len(axes) == 2 else [0, 0.5, 3]))
            if len(axes) == len(shape) and rng.random() < 0.5:
                axes = None
            a, keep = any_operand(self, rng, dtype, shape), bool(rng.integers(2))
            [ours] = self.parts("norm_of_order", a, str(order).encode(), axes, keep)
            expected = np.linalg.norm(a.values.astype("complex128"), order, axes, keep)
            self.assertEqual(
                (ours.dtype, ours.shape), (np.finfo(solver_type(dtype)).dtype, expected.shape)
            )
            scale = np.abs(a.values).max() * np.finfo(ours.dtype).eps
            np.testing.assert_allclose(ours, expected, 100 * np.finfo(ours.dtype).eps, 100 * scale)

    def test_they_trace_and_refuse_the_rest(self):
        values = next(self.rounds(1)).normal(size=(2, 6, 6))
        for name, *more in [
            ("lu_parts",),
            ("log_determinant",),
            ("qr_parts", 0),
            ("svd_parts", 0),
            ("eigh_parts", True),
        ]:
            with self.recording([self.put(values)]) as function:
                function.results = self.tool(name, *function.parameters, *more)
            expected = [self.get(each) for each in function.results]
            self.assert_alike(self.replay(["jit"], function, function.parameters), expected)
            if name in ("lu_parts", "log_determinant"):
                self.assert_alike(self.by_xla([], function, function.parameters), expected)
                continue
            with self.assertRaisesRegex(WeftError, f"{name[:-6]} has no form in StableHLO"):
                self.by_xla([], function, function.parameters)
