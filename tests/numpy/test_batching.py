"""vmap gives what a loop of untraced calls gives, and so do its derivatives in either order."""

import itertools

import array_functions as table
import numpy as np
from derivatives import noise
from programs import Programs, script
from random_programs import Author
from random_views import Pair, pick
from session import ROUNDS, kind, random_values

REPLICAS = 3
# Derivatives take most of the time, so a round checks them with this probability.
DIFFERENTIATED = min(ROUNDS / 4, 1)


def tool(name, *words, part=None):
    def ours(c, *x):
        results = c.tool(name, *x, *words)
        return results if part is None else results[part]

    return ours


def positive(c, a):
    return c.op("add", c.tool("by_labels", b"...ij,...kj->...ik", [a, a]), c.put(np.eye(4)))


def conv(*options):
    return lambda c, x, w: c.tool("convolved", x, w, None, *options)


def sparse(is_on_left):
    starts, columns = np.array([0, 2, 2, 5], "int32"), np.array([0, 3, 1, 2, 3], "int32")
    return lambda c, values, x: c.tool(
        "sparse_times", [3, 4], c.put(starts), c.put(columns), values, x, is_on_left
    )


def indices(c, x, extent):
    return c.make("cast", c.op("multiply", c.op("abs", x), extent), np.dtype("int64"))


def scattered(how):
    def ours(c, base, at, values):
        own = c.make("evaluate", base)
        c.tool("scatter", how, own, indices(c, at, 3), values, 1)
        return own

    return ours


def subscripted(c, base, at, values):
    own, keys = c.make("evaluate", base), ["range 1 None 1", "value", indices(c, at, 3)]
    c.ask("assign_at", own, values, *keys)
    return c.op("add", own, c.make("reduce", c.make("elements_at", base, *keys), "sum", None, 0, 0))


# Each has the shapes of its arguments, any of which may be unbatched.
OF_SEVERAL = {
    "broadcasting": (lambda c, a, b: c.op("atan2", a, b), [(3,), (2, 1)]),
    "concatenate": (lambda c, a, b: c.make("concatenate", [a, b], 1), [(2, 3), (2, 1)]),
    "take": (lambda c, a, i: c.make("take", a, indices(c, i, 3), 0), [(3, 2), (4, 5)]),
    "take_inner": (lambda c, a, i: c.make("take", a, indices(c, i, 3), 1), [(2, 3, 2), (4,)]),
    "scatter": (scattered(0), [(2, 3), (4,), (2, 4)]),
    "add_along_axis": (scattered(3), [(2, 3), (2, 4), (2, 4)]),
    "subscripts": (subscripted, [(3, 3), (2,), (2, 2)]),
    "segment_sum": (
        lambda c, x, i: c.tool("segment_sums", x, indices(c, i, 4), 4),
        [(9, 2), (9,)],
    ),
    "searchsorted": (
        lambda c, a, x: c.op(
            "multiply", x, c.tool("searched", c.tool("sorted", a, 0, False, False), x, False)
        ),
        [(7,), (2, 3)],
    ),
    "matmul": (tool("matmul", 0), [(2, 9, 10), (10, 11)]),
    "matrix_vector": (tool("matmul", 0), [(11, 10), (10,)]),
    "vector_matrix": (tool("matmul", 0), [(10,), (2, 10, 11)]),
    "einsum": (lambda c, *x: c.tool("by_labels", b"bji,bkj->ik", list(x)), [(2, 5, 3), (2, 4, 5)]),
    "conv": (conv([2, 1], [1, 0], [1, 2], 2), [(2, 4, 5, 6), (6, 2, 3, 2)]),
    "max_pool": (tool("max_pooled", [3, 3], [2, 2], [1, 1]), [(2, 2, 5, 6)]),
    "softmax": (tool("softmax", 0, False), [(3, 4)]),
    "layer_norm": (lambda c, x, w: c.tool("normalised", x, [4], w, w, 0.01), [(3, 4), (4,)]),
    "attention": (
        lambda c, q, k, v: c.tool(
            "matmul", c.tool("softmax", c.tool("matmul", q, k, 0), 1, False), v, 0
        ),
        [(16, 3), (3, 17), (17, 2)],
    ),
    "sparse": (sparse(True), [(5,), (4, 2)]),
    "sparse_vector": (sparse(True), [(5,), (4,)]),
    "sparse_wide": (sparse(True), [(5,), (4, 9)]),
    "sparse_on_right": (sparse(False), [(5,), (3,)]),
    "solve": (lambda c, a, b: c.tool("solution_of", positive(c, a), b), [(2, 4, 4), (2, 4, 3)]),
    "solve_triangular": (
        lambda c, a, b: c.tool("triangular_solution_of", positive(c, a), b, 0, 0),
        [(4, 4), (4,)],
    ),
    "cholesky": (lambda c, a: c.tool("cholesky_factor", positive(c, a)), [(2, 4, 4)]),
    "det": (tool("determinant"), [(2, 4, 4)]),
    "lu": (tool("lu_parts", part=2), [(4, 3)]),
    "qr": (tool("qr_parts", 0, part=0), [(4, 3)]),
    "eigh": (lambda c, a: c.op("square", c.tool("eigh_parts", positive(c, a), True)[1]), [(4, 4)]),
    "svd": (lambda c, a: c.op("square", c.tool("svd_parts", a, 0)[0]), [(3, 3)]),
    "lstsq": (tool("least_squares", False, part=0), [(5, 3), (5, 2)]),
    "pinv": (tool("pseudo_inverse", False), [(3, 5)]),
}


class DivergingAuthor(Author):
    """Its branches and its loops' counts depend on the data, and so differ between replicas."""

    def condition(self):
        return self.case.make("evaluate", self.case.op("greater", self.operand(()), 0.123))

    def statement(self, depth=2):
        if depth == 0 or self.rng.random() < 0.8:
            return super().statement(depth)
        case, whole = self.case, np.dtype("int64")
        flags = [case.make("cast", self.condition(), whole) for _ in range(2)]
        return case.ask("while", case.make("evaluate", case.op("add", *flags)), self.body(depth))


class Batching(Programs):
    def run_on(self, how, function, inputs):
        return self.replay(how, function, [self.put(np.asarray(x)) for x in inputs])

    def by_loop(self, how, function, marks, inputs):
        calls = [
            self.run_on(
                how, function, [x[i] if m == "b" else x for m, x in zip(marks, inputs, strict=True)]
            )
            for i in range(REPLICAS)
        ]
        return [np.stack(each) for each in zip(*calls, strict=True)]

    def check(self, rng, function, marks, inputs, note, differentiates=True):
        expected = self.by_loop([], function, marks, inputs)
        self.assert_alike(self.run_on([f"vmap_{marks}"], function, inputs), expected, 1e5, note)
        if not differentiates or rng.random() >= DIFFERENTIATED:
            return
        inputs = [*inputs, *(noise(rng, each.dtype, each.shape) for each in expected)]
        more = marks + "b" * len(expected)
        each = self.by_loop(["vjp", "jit"], function, more, inputs)
        self.assert_alike(self.run_on(["vjp", f"vmap_{more}"], function, inputs), each, 1e6, note)
        totals = [g if m == "b" else g.sum(0) for m, g in zip(marks, each, strict=True)]
        self.assert_alike(
            self.run_on([f"vmap_{marks}", "vjp"], function, inputs), totals, 1e6, note
        )

    def check_function(self, rng, name, ours, shapes, marks, dtype, differentiates):
        """In half the rounds it runs in a branch, which the last replica does not take. That
        replica's arguments are then bad indices, bad matrices and a source of NaN."""
        inputs = [noise(rng, dtype, (REPLICAS, *shape)) for shape in shapes]
        handles = [self.put(x[0]) for x in inputs]
        if rng.random() < 0.5:
            with self.recording(handles) as function:
                function.results = [ours(self, *handles)]
        else:
            start, flag = self.put(self.get(ours(self, *handles))), self.put(np.array(True))
            with self.recording([*handles, flag]) as function:
                function.results = [self.make("evaluate", start)]
                with self.body() as branch:
                    self.ask("assign", function.results[0], ours(self, *handles))
                self.ask("cond", flag, script(branch.lines), script([]))
            for x in inputs:
                x[-1] = pick(rng, [np.nan, np.inf])
            inputs, marks = [*inputs, np.arange(REPLICAS) < REPLICAS - 1], marks + "b"
        inputs = [x if m == "b" else x[0] for m, x in zip(marks, inputs, strict=True)]
        self.check(rng, function, marks, inputs, f"{name} {marks}", differentiates)

    def test_functions_of_one_array(self):
        cases = [
            (name, ours, dtype, functions is not table.WITHOUT_DERIVATIVE)
            for functions, dtype in [
                (table.OF_ANY | table.OF_REALS | table.REAL_TRANSFORMS, "float64"),
                (table.COMPLEX_TRANSFORMS, "complex128"),
                (table.WITHOUT_DERIVATIVE, "float64"),
            ]
            for name, (ours, _) in functions.items()
        ]
        for index, rng in self.numbered_rounds(len(cases)):
            name, ours, dtype, is_smooth = cases[index % len(cases)]
            with self.subTest(name):
                self.check_function(rng, name, ours, [table.SHAPE], "b", dtype, is_smooth)

    def test_functions_with_any_arguments_unbatched(self):
        cases = [
            (name, ours, shapes, "".join(marks))
            for name, (ours, shapes) in OF_SEVERAL.items()
            for marks in itertools.product("bu", repeat=len(shapes))
            if "b" in marks
        ]
        for index, rng in self.numbered_rounds(len(cases)):
            case = cases[index % len(cases)]
            with self.subTest(case[0]):
                self.check_function(rng, *case, "float64", True)

    def test_random_programs(self):
        for rng in self.rounds(12):
            dtype = np.dtype(pick(rng, ["int32", "float64"]))
            shape = pick(rng, [(5,), (4, 6), (3, 4, 5), (6, 1)])
            draw = noise if kind(dtype) == 2 else random_values
            inputs = [draw(rng, dtype, (REPLICAS, *shape)) for _ in range(rng.integers(1, 4))]
            marks = "b" + "".join(pick(rng, ["b", "u"]) for _ in inputs[1:])
            parameters = [self.put(x[0]) for x in inputs]
            with self.recording(parameters) as function:
                # It writes to the batched arguments, and to copies of the others.
                own = [
                    Pair(handle if m == "b" else self.make("evaluate", handle), x[0])
                    for m, handle, x in zip(marks, parameters, inputs, strict=True)
                ]
                author = DivergingAuthor(self, rng, dtype, own)
                for _ in range(rng.integers(2, 6)):
                    author.statement()
                function.results = [author.view().handle, *(pair.handle for pair in own)]
            inputs = [x if m == "b" else x[0] for m, x in zip(marks, inputs, strict=True)]
            note = "\n".join(function.lines)
            self.check(rng, function, marks, inputs, note, kind(dtype) == 2)

            expected = self.by_loop([], function, marks, inputs)
            handles = [self.put(x) for x in inputs]
            results = self.replay([f"vmap_{marks}", "jit"], function, handles)
            self.assert_alike(results, expected, 1e5, note)
            after = [
                y if m == "b" else x for m, x, y in zip(marks, inputs, expected[1:], strict=True)
            ]
            self.assert_alike([self.get(handle) for handle in handles], after, 1e5, note)
