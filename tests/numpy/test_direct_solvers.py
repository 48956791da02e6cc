"""Tridiagonal solves, reusable factors and matrix functions, against SciPy and differences."""

import numpy as np
import scipy.linalg
import test_factorisation_gradients
import test_linalg
from derivatives import noise
from random_views import any_operand, pick
from session import WeftError
from test_linalg import DTYPES, adjoint


def by_gtsv(lower, diagonal, upper, b):
    """Along the last axis, in the precision of the operands."""
    parts = np.broadcast_arrays(lower, diagonal, upper, b)
    if parts[3].shape[-1] == 1:
        return parts[3] / parts[1]
    gtsv = scipy.linalg.get_lapack_funcs("gtsv", parts)
    x = np.empty_like(parts[3])
    for at in np.ndindex(x.shape[:-1]):
        x[at] = gtsv(parts[0][at][1:], parts[1][at], parts[2][at][:-1], parts[3][at])[3]
    return x


def mixed_systems(rng, dtype, shape):
    """Each system is dominant, or needs pivoting, or lies between the two."""
    lower, diagonal, upper, b = (noise(rng, dtype, shape) for _ in range(4))
    shifts = rng.choice([0, 0.5, 1, 1.5, 4, 4], (*shape[:-1], 1))
    diagonal = (diagonal + shifts).astype(dtype)
    if shape[-1] > 2:
        diagonal[..., :1] *= shifts != 0
    lower[..., 0] = upper[..., -1] = np.nan
    return [lower, diagonal, upper, b]


class Checks(test_linalg.Checks, test_factorisation_gradients.Checks):
    def check_transformations(self, rng, ours, *inputs):
        """Derivatives of both orders, export, and vmap over the first input."""
        self.check_first(rng, ours, *inputs)
        self.check_second(rng, ours, *inputs)
        function = self.function_of(ours, inputs)
        expected = self.call([], function, *inputs)
        self.assert_close(self.by_xla([], function, function.parameters), expected, 1e-11)
        other = [3 * inputs[0], *inputs[1:]]
        both = np.stack([inputs[0], other[0]])
        batched = self.call(["vmap_b" + "u" * len(inputs[1:])], function, both, *inputs[1:])
        stacked = np.stack([*expected, *self.call([], function, *other)])
        self.assert_close(batched, [stacked], 1e-11)

    def assert_singular(self, number, name, *arguments):
        with self.assertRaisesRegex(WeftError, f"matrix {number} of the batch.*is singular"):
            self.get(self.tool(name, *arguments))


class Tridiagonal(Checks):
    def check(self, parts, axis=-1, handles=None):
        """The error may be a few times that of LAPACK, whose own varies by luck."""
        handles = handles or [self.put(np.moveaxis(part, -1, axis)) for part in parts]
        x = np.moveaxis(self.get(self.tool("tridiagonal_solution", handles, axis)), axis, -1)
        lower, diagonal, upper, b = (part.astype(np.clongdouble) for part in parts)
        lower, diagonal, upper, b = np.broadcast_arrays(lower, diagonal, upper, b)
        self.assertEqual((x.dtype, x.shape), (parts[3].dtype, b.shape))

        def backward_error(x):
            terms = np.zeros((4, *b.shape), b.dtype)
            terms[0, ..., 1:] = lower[..., 1:] * x[..., :-1]
            terms[1, ..., :-1] = upper[..., :-1] * x[..., 1:]
            terms[2:] = diagonal * x, -b
            return np.abs(terms.sum(0)).max(-1) / np.abs(terms).sum(0).max(-1)

        ours, theirs = backward_error(x), backward_error(by_gtsv(*parts))
        self.assert_where(ours <= 4 * theirs + 16 * np.finfo(x.dtype).eps, ours, theirs)

    def test_along_each_axis(self):
        """The lengths give a GPU part of a chunk, whole chunks, and several levels of them."""
        cases = [((70, 160), 1), ((70, 160), 0), ((3, 9, 37), 1), ((6, 9001), 1), ((9, 2100), 0)]
        cases += [((40, 1), 1), ((300, 2), 0), ((5,), 0), ((11, 2, 3), 1)]
        for index, rng in self.numbered_rounds(4 * len(cases)):
            shape, axis = cases[index // 4 % len(cases)]
            self.check(mixed_systems(rng, DTYPES[(index + index // 4) % 4], shape), axis)

    def test_views_and_broadcasts(self):
        for rng in self.rounds(16):
            dtype, axis = pick(rng, DTYPES), int(rng.integers(3))
            shape = tuple(pick(rng, [1, 4, 10, 24]) for _ in range(3))
            pairs = [any_operand(self, rng, dtype, shape)]
            for _ in range(3):
                own = tuple(pick(rng, [1, extent, extent]) for extent in shape)
                pairs.insert(0, any_operand(self, rng, dtype, own[pick(rng, [0, 0, 1, 3]) :]))
            parts = [np.moveaxis(np.broadcast_to(it.values, shape), axis, -1) for it in pairs]
            self.check(parts, axis, [it.handle for it in pairs])

    def test_extreme_scales(self):
        for index, rng in self.numbered_rounds(4):
            dtype = DTYPES[index % 4]
            info = np.finfo(dtype)
            scales = np.array(
                [[info.tiny], [info.tiny**0.55], [1], [info.max**0.55], [info.max / 1e4]]
            )
            self.check([(it * scales).astype(dtype) for it in mixed_systems(rng, dtype, (5, 24))])

    def test_nearly_triangular(self):
        """No pivot changes, and yet rounding errors grow from each unknown to the next."""
        for rng in self.rounds(1):
            lower, upper, x = rng.uniform(-1, 1, (3, 70, 160)) * [[[0.02]], [[3]], [[1]]]
            b = x.copy()
            b[:, 1:] += lower[:, 1:] * x[:, :-1]
            b[:, :-1] += upper[:, :-1] * x[:, 1:]
            self.check([lower, np.ones_like(x), upper, b])

    def test_singular(self):
        """Diffusion with no flux at its ends is singular, however the conductances are graded."""
        for index, _ in self.numbered_rounds(8):
            rows, dtype = [48, 2500][index // 4 % 2], DTYPES[index % 4]
            exponents = np.minimum(np.arange(rows - 1), 40) * (index // 2 % 2)
            faces = np.pad(3 * 2.0**exponents, 1)[:: (-1) ** index]
            b = np.sign(np.arange(rows) - (rows - 1) / 2)  # for which there are many solutions
            parts = np.stack([-faces[:-1], faces[:-1] + faces[1:], -faces[1:], b])
            parts = np.repeat(parts[:, None], 5, 1).astype(dtype)
            parts[1, :3] *= 2
            self.assert_singular(3, "tridiagonal_solution", [self.put(it) for it in parts], -1)

    def test_transformations(self):
        for index, rng in self.numbered_rounds(2):
            dtype = ["float64", "complex128"][index % 2]
            shapes = [[(5, 2), (5, 1), (), (5, 2)], [(5, 1), (1, 2), (5, 2), (5, 2)]][index % 2]
            self.check_transformations(
                rng,
                lambda c, *x: c.tool("tridiagonal_solution", list(x), 0),
                *(noise(rng, dtype, shape) for shape in shapes),
            )


class Factors(Checks):
    def test_against_scipy(self):
        for rng, dtype, shape in self.problems(16, True):
            a = self.invertible(rng, dtype, shape)
            b = test_linalg.Solves.right_side(self, rng, dtype, shape)
            wide = a.values.astype(np.promote_types(dtype, "float64"))
            factors = self.tool("lu_factor_parts", a.handle)
            self.assert_small(self.get(factors[0]), scipy.linalg.lu_factor(wide)[0], dtype)
            for trans, matrix in enumerate([wide, np.swapaxes(wide, -1, -2), adjoint(wide)]):
                x = self.get(self.tool("lu_solution", factors, b.handle, trans))
                self.assert_small(x, np.linalg.solve(matrix, b.values), dtype)
            whole = wide @ adjoint(wide)
            lower = np.where(np.tri(shape[-1]), np.linalg.cholesky(whole), np.nan).astype(dtype)
            x = self.get(self.tool("cholesky_solution", self.put(lower), b.handle))
            self.assert_small(x, np.linalg.solve(whole, b.values), dtype)

    def test_extreme_scales(self):
        """Subnormal, huge, and with rows so unlike that their multipliers would underflow."""
        for index, rng in self.numbered_rounds(4):
            rows, dtype = [5, 20][index % 2], DTYPES[index // 2 % 2]
            info = np.finfo(dtype)
            a = rng.integers(-2, 3, (rows, rows)) + 4 * rows * rng.permutation(np.eye(rows))
            x = rng.integers(1, 4, (rows, 1)).astype(dtype)
            exponents = np.full((3, rows, 1), info.minexp - info.nmant)
            exponents[1] = info.maxexp - 10
            exponents[2, ::2] = info.maxexp - 10
            scaled, b = (np.ldexp(it, exponents).astype(dtype) for it in (a, a @ x))
            factors = self.tool("lu_factor_parts", self.put(scaled))
            found = self.get(self.tool("lu_solution", factors, self.put(b), 0))
            self.assert_small(found[:2], np.stack([x, x]), dtype)
            np.testing.assert_allclose(found[2], x, 1e4 * info.eps)

    def test_singular(self):
        for index, _ in self.numbered_rounds(2):
            rows = [3, 20][index % 2]
            a = np.stack([np.eye(rows), np.diag(np.arange(rows) - 1.0)])
            b = self.put(np.ones(rows))
            self.assert_singular(1, "lu_solution", self.tool("lu_factor_parts", self.put(a)), b, 0)
            self.assert_singular(1, "cholesky_solution", self.put(a), b)

    def test_transformations(self):
        def by_lu(trans):
            return lambda c, a, b: c.tool("lu_solution", c.tool("lu_factor_parts", a), b, trans)

        def by_cholesky(c, lower, b):
            return c.tool("cholesky_solution", lower, b)

        cases = [(by_lu(0), 3, "float64"), (by_lu(1), 18, "complex128")]
        cases += [(by_cholesky, 3, "complex128"), (by_cholesky, 18, "float64")]
        for index, rng in self.numbered_rounds(len(cases)):
            ours, rows, dtype = cases[index % len(cases)]
            a = noise(rng, dtype, (rows, rows)) + 4 * np.eye(rows)
            a = a if ours is by_cholesky else rng.permutation(a)
            self.check_transformations(rng, ours, a, noise(rng, dtype, (rows, 2)))


class Functions(Checks):
    def exponentials(self, a):
        return self.get(self.tool("matrix_exponential", self.put(a)))

    def test_expm_of_each_size(self):
        for index, rng in self.numbered_rounds(4):
            rows, dtype = [1, 4, 7, 20][index % 4], DTYPES[index % 4]
            a = noise(rng, dtype, (6, rows, rows)) / rows
            a = (a * np.reshape([0, 1e-9, 0.1, 3, 20, 50], (6, 1, 1))).astype(dtype)
            found = self.exponentials(a)
            self.assertEqual(found.dtype, dtype)
            self.assert_small(found, scipy.linalg.expm(a.astype("complex128")), dtype, 4)

    def test_expm_of_hard_matrices(self):
        next(self.rounds(1))
        e, turn = np.e, 1e5
        cases = [
            ([[1, 1e8], [0, -1]], [[e, 1e8 * np.sinh(1)], [0, 1 / e]], 1e-14),
            ([[1, 0], [1e200, 1]], [[e, 0], [1e200 * e, e]], 1e-13),
            ([[-1e200, 1], [0, -1]], [[0, 1e-200 / e], [0, 1 / e]], 1e-13),
            ([[-1e300, 1e299], [1e299, -1e300]], [[0, 0], [0, 0]], 0),
            ([[0, turn], [-turn, 0]], scipy.linalg.expm([[0, turn], [-turn, 0]]), 1e-8),
            ([[-49, 24], [-64, 31]], scipy.linalg.expm([[-49, 24], [-64, 31]]), 1e-12),
            ([[300, -300], [300, -300]], [[301, -300], [300, -299]], 1e-10),
            (
                [[0, 1e10], [1e-10, 0]],
                [[np.cosh(1), 1e10 * np.sinh(1)], [1e-10 * np.sinh(1), np.cosh(1)]],
                1e-14,
            ),
            ([[1, np.nan], [2, 3]], np.full((2, 2), np.nan), 0),
            ([[1, np.inf], [2, 3]], np.full((2, 2), np.nan), 0),
        ]
        found = self.exponentials(np.array([case[0] for case in cases]))
        for actual, (a, expected, tolerance) in zip(found, cases, strict=True):
            np.testing.assert_allclose(actual, expected, tolerance, err_msg=str(a))

    def test_expm_transformations(self):
        """The matrices need different numbers of squarings, and one is triangular."""
        for index, rng in self.numbered_rounds(2):
            a = noise(rng, ["float64", "complex128"][index % 2], (3, 3, 3))
            a = np.stack([a[0], 9 * (a[1] - adjoint(a[1])), np.tril(a[2]) - 6 * np.tri(3)])
            self.check_transformations(rng, lambda c, x: c.tool("matrix_exponential", x), a)

    def test_matrix_power(self):
        for index, rng in self.numbered_rounds(2):
            a = self.invertible(rng, DTYPES[1 + index % 2], (2, *[[4] * 2, [20] * 2][index % 2]))
            for power in (-5, 0, 1, 6):
                expected = np.linalg.matrix_power(a.values.astype("complex128"), power)
                [found] = self.parts("power_of_matrices", a, power)
                self.assert_small(found, expected, a.values.dtype, 4)
            whole = rng.integers(-1, 2, (5, 5)).astype(["int32", "bool"][index % 2])
            for power in (0, 77):
                found = self.tool("power_of_matrices", self.put(whole), power)
                self.assert_same(found, np.linalg.matrix_power(whole, power))

    def test_matrix_rank(self):
        for index, rng in self.numbered_rounds(2):
            dtype, shape = DTYPES[1 + index % 2], [(5, 3), (4, 6)][index % 2]
            left, right = (rng.integers(-3, 4, (4, extent, 3)) for extent in shape)
            a = (left * np.tri(4, 3, -1)[:, None] @ adjoint(right)).astype(dtype)
            huge = (a * (np.finfo(dtype).max / 32)).astype(dtype)
            for given in (a, huge):
                found = self.tool("rank_of_matrices", self.put(given), None)
                self.assert_same(found, np.linalg.matrix_rank(a))
            limits = np.array([0.5, 100, 6.1, 6.1])
            found = self.tool("rank_of_matrices", self.put(a), self.put(limits))
            self.assert_same(found, np.linalg.matrix_rank(a, limits))
