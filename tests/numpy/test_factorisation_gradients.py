"""Derivatives of factorisations, against finite differences of Weft's own results, and JAX."""

import itertools

import jax.numpy as jnp
import numpy as np
from derivatives import Derivatives, noise
from session import subscript

s = np.s_
TYPES = ["float64", "complex128"]
SQUARE, TALL, WIDE = (2, 4, 4), (2, 5, 3), (3, 5)
REDUCED, COMPLETE = 0, 1


def tool(name, *words):
    return lambda c, *x: c.tool(name, *x, *words)


def cut(c, x, *keys):
    return c.make("slice", x, *map(subscript, keys))


def product(c, a, b):
    return c.tool("matmul", a, b, 0)


def adjoint(c, x):
    return c.op("conj", c.make("moveaxis", x, [-1, -2]))


def projector(c, vectors):
    return product(c, vectors, adjoint(c, vectors))


def total(c, x):
    return c.make("reduce", x, "sum", None, 0, 0)


def unitary(rng, dtype, size):
    return np.linalg.qr(noise(rng, dtype, (size, size)))[0]


def hermitian_with(rng, dtype, values):
    q = unitary(rng, dtype, len(values))
    return q * values @ q.conj().T


def with_singular_values(rng, dtype, shape, values):
    u, v = (unitary(rng, dtype, size)[:, : len(values)] for size in shape)
    return u * values @ v.conj().T


def exponential(c, a):
    values, vectors = c.tool("eigh_parts", a, True)
    scales = c.op("exp", cut(c, values, ..., None, s[:]))
    return product(c, c.op("multiply", vectors, scales), adjoint(c, vectors))


class Checks(Derivatives):
    def function_of(self, ours, inputs):
        handles = [self.put(values) for values in inputs]
        with self.recording(handles) as function:
            results = ours(self, *handles)
            function.results = results if isinstance(results, list) else [results]
        return function

    def call(self, how, function, *arguments):
        return self.replay([*how, "jit"], function, [self.put(x) for x in arguments])

    def assert_close(self, actual, expected, tolerance=1e-6):
        for got, wanted in zip(actual, expected, strict=True):
            self.assertTrue(np.isfinite(wanted).all())
            np.testing.assert_allclose(got, wanted, 0, tolerance * (1 + np.abs(wanted).max()))

    def differences(self, run, inputs, directions, step=1e-5):
        ahead, behind = (
            run(*(x + h * d for x, d in zip(inputs, directions, strict=True)))
            for h in (step, -step)
        )
        return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]

    def check_first(self, rng, ours, *inputs, tolerance=1e-6):
        """Forward mode against differences, and reverse mode against forward mode."""
        function = self.function_of(ours, inputs)
        directions = [noise(rng, x.dtype, x.shape) for x in inputs]
        measured = self.differences(lambda *x: self.call([], function, *x), inputs, directions)
        tangents = self.call(["jvp"], function, *inputs, *directions)
        self.assert_close(tangents, measured, tolerance)
        cotangents = [noise(rng, y.dtype, y.shape) for y in tangents]
        pulled = self.call(["vjp"], function, *inputs, *cotangents)
        reverse, forward = (
            sum(np.vdot(a, b).real for a, b in zip(*pair, strict=True))
            for pair in [(pulled, directions), (cotangents, tangents)]
        )
        self.assert_close([reverse], [forward], 1e-10)

    def loss_of(self, ours, inputs):
        def loss(c, *x):
            results, value = ours(c, *x), 0.0
            for y in results if isinstance(results, list) else [results]:
                turned = c.op("real", c.op("multiply", y, 0.4 + 0.3j))
                value = c.op("add", value, total(c, c.op("sin", c.op("add", turned, 0.5))))
            return value

        return self.function_of(loss, inputs)

    def check_second(self, rng, ours, *inputs):
        function = self.loss_of(ours, inputs)
        directions = [noise(rng, x.dtype, x.shape) for x in inputs]
        measured = self.differences(
            lambda *x: self.call(["grad"], function, *x), inputs, directions
        )
        self.assert_close(
            self.call(["grad", "jvp"], function, *inputs, *directions), measured, 1e-5
        )


class Generic(Checks):
    def check_orders(self, ours, *shapes):
        """The shapes take complex and real elements in turn. The first gets both orders."""
        rng = next(self.rounds(1))
        for shape, dtype in zip(shapes, itertools.cycle(TYPES[::-1])):
            with self.subTest(shape=shape, dtype=dtype):
                a = noise(rng, dtype, shape)
                self.check_first(rng, ours, a)
                if shape == shapes[0]:
                    self.check_second(rng, ours, a)

    def test_det(self):
        self.check_orders(tool("determinant"), (2, 3, 3), (2, 2), (1, 1), SQUARE)

    def test_slogdet(self):
        self.check_orders(tool("log_determinant"), SQUARE)

    def test_lu(self):
        self.check_orders(tool("lu_parts"), TALL, WIDE)

    def test_qr(self):
        self.check_orders(tool("qr_parts", REDUCED), WIDE, TALL)

    def test_complete_qr(self):
        self.check_orders(tool("qr_parts", COMPLETE), TALL)

    def test_eigh(self):
        self.check_orders(tool("eigh_parts", True), SQUARE)

    def test_svd(self):
        self.check_orders(tool("svd_parts", REDUCED), WIDE, TALL)

    def test_lstsq(self):
        def ours(c, a, b):
            x, residuals, _, values = c.tool("least_squares", a, b, False)
            return [x, residuals, values]

        rng = next(self.rounds(1))
        self.check_first(rng, ours, noise(rng, "complex128", TALL), noise(rng, "complex128", (5,)))

    def test_floats_against_jax(self):
        def ours(c, a):
            norms = [c.tool("norm_of_order", a, order, [1, 2], False) for order in (b"nuc", b"-2")]
            return c.make("stack", [*norms, c.tool("determinant", a)], 0)

        def theirs(a):
            norms = [jnp.linalg.norm(a, order, (1, 2)) for order in ("nuc", -2)]
            return jnp.stack([*norms, jnp.linalg.det(a)])

        rng = next(self.rounds(1))
        self.check(rng, ours, theirs, [noise(rng, "float32", SQUARE)])


def cofactors(a):
    minor = lambda i, j: np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))  # noqa: E731
    return np.array([[(-1) ** (i + j) * minor(i, j) for j in range(len(a))] for i in range(len(a))])


class Degenerate(Checks):
    def test_det_of_singular_matrices(self):
        rng = next(self.rounds(1))
        repeated, hollow, regular = noise(rng, "complex128", (3, 5, 5))
        repeated[3], hollow[:, [0, 2]] = repeated[1], 0
        low = with_singular_values(rng, "complex128", (5, 5), [2, 1, 1, 0.5, 0])
        a = np.stack([repeated, hollow, low, np.eye(5, k=1), 0 * low, regular])
        function = self.function_of(tool("determinant"), [a])
        arguments = [self.put(a), self.put(np.ones(len(a), a.dtype))]
        expected = [np.conj([cofactors(each) for each in a])]
        self.assert_close(self.replay(["vjp"], function, arguments), expected, 1e-13)
        self.assert_close(self.by_xla(["vjp"], function, arguments), expected, 1e-13)
        self.check_second(rng, tool("determinant"), a.real.copy())

    def test_repeated_eigenvalues(self):
        rng = next(self.rounds(1))
        a = np.stack([hermitian_with(rng, "complex128", [-1, 2, 2, 2]), np.diag([3, 3, 1, 3])])
        self.check_first(rng, exponential, a)
        self.check_second(rng, tool("eigh_parts", False), a)

    def test_vectors_of_simple_and_of_repeated_eigenvalues(self):
        rng = next(self.rounds(1))
        a = hermitian_with(rng, "float64", [-1, 2, 2, 2])

        def spanned_by(keys):
            return lambda c, a: projector(c, cut(c, c.tool("eigh_parts", a, True)[1], ..., keys))

        self.check_first(rng, spanned_by(s[1:]), a)
        self.check_second(rng, spanned_by(s[:1]), a)

    def test_vmap_keeps_the_rules(self):
        rng = next(self.rounds(1))
        a = np.stack([hermitian_with(rng, "float64", values) for values in ([1, 1, 2], [0, 1, 2])])
        stacked = self.call(["grad"], self.loss_of(exponential, [a]), a)
        loss = self.loss_of(exponential, [a[0]])
        self.assert_close(self.call(["grad", "vmap_b"], loss, a), stacked, 1e-12)
        self.assert_close(self.call(["vmap_b", "vjp"], loss, a, np.ones(2)), stacked, 1e-12)

    def test_ties_share_their_derivative(self):
        """Central differences do the same for a pair, and give 0 at a singular value of 0."""
        rng = next(self.rounds(1))
        a = with_singular_values(rng, "float64", (4, 4), [3, 2, 2, 0])
        self.check_first(rng, tool("singular_values"), a, tolerance=1e-4)

    def test_repeated_and_zero_singular_values(self):
        rng = next(self.rounds(1))

        def cubed(c, a):
            u, values, vh = c.tool("svd_parts", a, REDUCED)
            scales = c.op("add", values, c.op("pow", values, 3))
            return product(c, c.op("multiply", u, scales), vh)

        def squares(c, a):
            return c.op("square", c.tool("singular_values", a))

        a = with_singular_values(rng, "float64", (6, 4), [2, 2, 0, 0])
        self.check_first(rng, cubed, a)
        self.check_second(rng, squares, a)

    def test_the_complement_of_a_tall_matrix(self):
        rng = next(self.rounds(1))
        a = np.stack([noise(rng, "float64", (5, 2)), np.eye(5, 2)])

        def ours(c, a):
            return projector(c, cut(c, c.tool("svd_parts", a, COMPLETE)[0], ..., s[2:]))

        self.check_first(rng, ours, a)

    def test_zero_pivots_that_do_not_matter(self):
        rng = next(self.rounds(1))
        a = np.array([[2.0, 1, 4], [1, 3, 2], [4, 1, 8]])
        self.check_first(rng, tool("lu_parts"), a)
        a[:, 2] = 0
        self.check_first(rng, tool("qr_parts", REDUCED), a)
        a[:, 1] = 0
        self.check_first(rng, lambda c, a: cut(c, c.tool("qr_parts", a, REDUCED)[0], ..., 0), a)

    def test_pinv_of_low_rank_and_with_a_cutoff(self):
        rng = next(self.rounds(1))
        a = with_singular_values(rng, "complex128", (4, 5), [2, 2, 0.3, 0.3])
        self.check_first(rng, tool("pseudo_inverse", True, 0.5), a)

        def of_product(c, x, y):
            return c.tool("pseudo_inverse", product(c, x, y), False)

        self.check_second(
            rng, of_product, noise(rng, "float64", (5, 2)), noise(rng, "float64", (2, 4))
        )

    def test_no_derivative_is_nan(self):
        rng = next(self.rounds(1))
        a, direction = hermitian_with(rng, "float64", [1, 1, 3]), noise(rng, "float64", (3, 3))
        function = self.function_of(tool("eigh_parts", True), [a])
        for tangent in self.call(["jvp"], function, a, direction):
            self.assertTrue((np.isnan(tangent) == [True, True, False]).all())
        loss = self.loss_of(tool("eigh_parts", True), [a])
        self.assertTrue(np.isnan(self.call(["grad"], loss, a)[0][np.tril_indices(3)]).all())
        a, direction = noise(rng, "float64", (2, 4, 2))
        function = self.function_of(tool("svd_parts", COMPLETE), [a])
        u, values, vh = self.call(["jvp"], function, a, direction)
        self.assertTrue((np.isnan(u) == [False, False, True, True]).all())
        self.assertTrue(np.isfinite(values).all() and np.isfinite(vh).all())
