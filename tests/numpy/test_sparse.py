"""Sparse matrices and Matrix Market files, against SciPy."""

import gzip
import io
import pathlib
import tarfile
import tempfile

import jax.numpy as jnp
import numpy as np
import scipy.io
import scipy.sparse
from derivatives import Derivatives, noise
from random_views import any_operand, pick
from session import WeftError, kind, random_values

DTYPES = [np.dtype(name) for name in ("float32", "float64", "complex128", "int64")]


def stacked(a, b):
    """The sum, in which entries that cancel stay stored."""
    a, b = a.tocoo(), b.tocoo()
    parts = [np.concatenate([getattr(a, it), getattr(b, it)]) for it in ("data", "row", "col")]
    return scipy.sparse.coo_array((parts[0], parts[1:]), a.shape)


class Checks(Derivatives):
    def assert_matrix(self, parts, expected):
        expected = scipy.sparse.csr_array(expected)
        expected.sum_duplicates()
        starts, columns, values = map(self.get, parts)
        np.testing.assert_array_equal(starts, expected.indptr, self.log)
        np.testing.assert_array_equal(columns, expected.indices, self.log)
        self.assert_alike([values], [expected.data])

    def random_matrix(self, rng, dtype, shape, index="int32", count=None):
        """Rows of very different lengths, with repeated positions, in no order."""
        if count is None:
            count = pick(rng, [0, 1, 5 * shape[0], 7 * shape[0], 9000]) if min(shape) else 0
        rows = (rng.random(count) ** pick(rng, [1, 1, 8]) * shape[0]).astype("int32")
        columns = rng.integers(max(shape[1], 1), size=count)
        values = random_values(rng, dtype, (count,))
        handles = map(self.put, (values, rows, columns))
        parts = self.tool("compressed_triplets", *handles, shape, index)
        return [shape, *parts], scipy.sparse.coo_array((values, (rows, columns)), shape).tocsr()


class Matrices(Checks):
    def problems(self, count):
        for rng in self.rounds(count):
            shape = tuple(pick(rng, [0, 1, 3, 40, 40, 257, 257, 700, 3000]) for _ in range(2))
            dtype, index = pick(rng, DTYPES), pick(rng, ["int32", "int32", "int64"])
            yield rng, dtype, index, *self.random_matrix(rng, dtype, shape, index)

    def test_making_and_rearranging(self):
        for rng, dtype, index, ours, theirs in self.problems(16):
            self.assert_matrix(ours[1:], theirs)
            self.assert_matrix(self.tool("sparse_transpose", *ours), theirs.T)
            self.assert_alike([self.get(self.tool("sparse_diagonal", *ours))], [theirs.diagonal()])
            for axis in (0, 1):
                totals = self.get(self.tool("sparse_totals", *ours, axis))
                self.assert_alike([totals], [theirs.sum(axis)], 1000)
            other, more = self.random_matrix(rng, dtype, theirs.shape, index)
            subtracts = bool(rng.integers(2))
            both = self.tool("sparse_sum", *ours, *other, subtracts)
            self.assert_matrix(both, stacked(theirs, -more if subtracts else more))
            if np.prod(theirs.shape) > 2e5:
                continue
            dense = self.tool("sparse_to_dense", *ours)
            self.assert_alike([self.get(dense)], [theirs.toarray()])
            self.assert_matrix(self.tool("compressed_dense", dense, index), self.get(dense))

    def test_matrices_of_many_blocks_of_rows(self):
        """Most positions are shared, and the first rows are long enough to be bisected."""
        rng = next(self.rounds(1))
        shape, count = (900, 120), 40000
        ours, theirs = self.random_matrix(rng, np.dtype("int32"), shape, count=count)
        other, more = self.random_matrix(rng, DTYPES[3], shape, count=count)
        self.assert_matrix(ours[1:], theirs)
        self.assert_matrix(self.tool("sparse_sum", *ours, *other, True), stacked(theirs, -more))
        self.assert_matrix(self.tool("sparse_sum", *other, *other, True), stacked(more, -more))
        self.assert_alike([self.get(self.tool("sparse_diagonal", *ours))], [theirs.diagonal()])

    def test_a_very_wide_matrix_takes_no_memory_for_its_columns(self):
        rows, columns = np.array([1, 0, 1]), np.array([2**40, 0, 1])
        handles = map(self.put, (np.arange(1.0, 4.0), rows, columns))
        ours = [(2, 2**41), *self.tool("compressed_triplets", *handles, (2, 2**41), "int64")]
        parts = [self.get(each).tolist() for each in self.tool("sparse_sum", *ours, *ours, False)]
        self.assertEqual(parts, [[0, 1, 3], [0, 1, 2**40], [4, 6, 2]])
        self.assertEqual(self.get(self.tool("sparse_diagonal", *ours)).tolist(), [2, 3])

    def test_products(self):
        for rng, dtype, _, ours, theirs in self.problems(40):
            is_on_left = rng.random() < 0.6
            width = pick(rng, [(), (), (), (1,), (3,), (9,), (260,)])
            shape = (theirs.shape[1], *width) if is_on_left else (*width, theirs.shape[0])
            handle, x = any_operand(self, rng, dtype, shape)
            result = self.tool("sparse_times", *ours, handle, is_on_left)
            multiply = (lambda a, b: a @ b) if is_on_left else (lambda a, b: b @ a)
            if kind(dtype) == 1:
                self.assert_same(result, multiply(theirs, x))
                continue
            theirs.data = self.get(ours[3])
            exact = multiply(theirs.astype(np.result_type(dtype, "float64")), x)
            self.assert_near(result, exact, dtype, multiply(abs(theirs), np.abs(x)), 50)

    def test_products_where_a_few_rows_hold_most_entries(self):
        """Long rows come first, last, side by side and among empty ones, at the ends of chunks."""
        for rng in self.rounds(2):
            height, length = pick(rng, [1, 9, 700, 20000]), 140000
            lengths = rng.integers(pick(rng, [1, 3, 12]), size=height)
            for row in (0, -1, *(rng.integers(height) - np.arange(3))):
                lengths[row % height] = pick(
                    rng, [0, 100, 2048, 8192, 8193, rng.integers(length // 4)]
                )
            lengths[rng.integers(height)] = length
            starts = np.concatenate([[0], np.cumsum(lengths)]).astype(pick(rng, ["int32", "int64"]))
            columns = np.concatenate([np.sort(rng.choice(length, n, False)) for n in lengths])
            # Small whole numbers make every order of summation exact.
            dtype = pick(rng, DTYPES)
            parts = [rng.integers(-3, 4, len(columns)).astype(dtype), columns.astype(starts.dtype)]
            theirs = scipy.sparse.csr_array((*parts, starts), (height, length))
            ours = [theirs.shape, *map(self.put, (starts, *parts[::-1]))]
            for width in [(), (pick(rng, [2, 5, 35]),)]:
                x = rng.integers(-3, 4, (length, *width)).astype(dtype)
                self.assert_same(self.tool("sparse_times", *ours, self.put(x), True), theirs @ x)

    def test_a_position_outside_is_refused(self):
        one = self.put(np.ones(2))
        for rows, columns, message in [
            ([0, 3], [0, 0], "no row 3"),
            ([0, 0], [-1, 0], "no column -1"),
        ]:
            positions = [self.put(np.array(each)) for each in (rows, columns)]
            with self.assertRaisesRegex(WeftError, message):
                self.tool("compressed_triplets", one, *positions, [3, 3], "int32")

    def test_products_trace_export_and_differentiate(self):
        rng = next(self.rounds(1))
        pattern = scipy.sparse.random_array((9, 7), density=0.3, rng=rng).tocsr()
        structure = [self.put(each) for each in (pattern.indptr, pattern.indices)]
        for dtype, shape, on_left in [
            ("float64", (7,), True),
            ("complex128", (7, 3), True),
            ("float64", (2, 9), False),
        ]:

            def theirs(values, x, on_left=on_left):
                dense = jnp.zeros((9, 7), values.dtype).at[pattern.nonzero()].set(values)
                return dense @ x if on_left else x @ dense

            def ours(c, values, x, on_left=on_left):
                return c.tool("sparse_times", [9, 7], *structure, values, x, on_left)

            inputs = [noise(rng, dtype, each) for each in [(pattern.nnz,), shape]]
            self.check_all_ways(rng, ours, theirs, inputs)

    def test_rearrangements_trace_export_and_differentiate(self):
        rng = next(self.rounds(1))
        pattern = scipy.sparse.random_array((9, 7), density=0.5, rng=rng).tocsr()
        structure = [self.put(each) for each in (pattern.indptr, pattern.indices)]

        def ours(c, values):
            turned = [[7, 9], *c.tool("sparse_transpose", [9, 7], *structure, values)]
            return c.op(
                "add", c.tool("sparse_diagonal", *turned), c.tool("sparse_totals", *turned, 1)
            )

        def theirs(values):
            dense = jnp.zeros((9, 7)).at[pattern.nonzero()].set(values)
            return dense.diagonal() + dense.sum(0)

        self.check_all_ways(rng, ours, theirs, [noise(rng, "float64", (pattern.nnz,))])


class SparseProducts(Checks):
    def assert_product(self, ours, more, a, b):
        """SciPy drops the entries that cancel, so the pattern is that of a product of ones."""
        ones = [type(m)((np.ones(m.nnz), m.indices, m.indptr), m.shape) for m in (a, b)]
        pattern = (ones[0] @ ones[1]).sorted_indices()
        starts, columns, values = map(self.get, self.tool("sparse_matmul", *ours, *more))
        np.testing.assert_array_equal(starts, pattern.indptr, self.log)
        np.testing.assert_array_equal(columns, pattern.indices, self.log)
        a, b = (m.astype(np.result_type(values, "int64")) for m in (a, b))
        found = scipy.sparse.csr_array((values, columns, starts), pattern.shape)
        limits = 1e-5 if values.dtype == "float32" else 1e-13
        self.assertEqual((abs(found - a @ b) > limits * (abs(a) @ abs(b))).nnz, 0, self.log)

    def test_random_factors(self):
        for rng in self.rounds(12):
            m, k, n = (pick(rng, [0, 1, 3, 40, 40, 257, 257, 700]) for _ in range(3))
            index, other = (pick(rng, ["int32", "int32", "int64"]) for _ in range(2))
            ours, a = self.random_matrix(rng, pick(rng, DTYPES[:3]), (m, k), index)
            more, b = self.random_matrix(rng, pick(rng, DTYPES[:3]), (k, n), other)
            a.data, b.data = self.get(ours[3]), self.get(more[3])
            self.assert_product(ours, more, a, b)

    def test_rows_that_are_long_or_wide(self):
        """The rows fit in a GPU's local memory, overflow it, and collide in the CPU's table."""
        rng = next(self.rounds(1))
        for width, count in [(1500, 9000), (9000, 9000), (40000, 20000), (2**30, 50)]:
            ours, a = self.random_matrix(rng, DTYPES[1], (3, 30), count=150)
            rows, columns = rng.integers(30, size=count), rng.integers(width, size=count)
            used, columns_used = np.unique(columns, return_inverse=True)
            b = scipy.sparse.coo_array((rng.random(count), (rows, columns_used)), (30, len(used)))
            b = b.tocsr()
            parts = [b.indptr.astype("int32"), used[b.indices].astype("int32"), b.data]
            more = [(30, width), *map(self.put, parts)]
            _, found, values = map(self.get, self.tool("sparse_matmul", *ours, *more))
            expected = (a @ b).sorted_indices()
            np.testing.assert_array_equal(found, used[expected.indices])
            self.assert_alike([values], [expected.data], 1000)

    def test_a_left_row_that_is_too_long_for_one_item(self):
        rng = next(self.rounds(1))
        ours, a = self.random_matrix(rng, DTYPES[1], (1, 20000), count=80000)
        more, b = self.random_matrix(rng, DTYPES[1], (20000, 9), count=9000)
        a.data, b.data = self.get(ours[3]), self.get(more[3])
        self.assert_product(ours, more, a, b)

    def test_new_patterns_trace_export_and_differentiate(self):
        """Two matrices from lists with repeats, then their product, and its sum with the first."""
        rng = next(self.rounds(1))
        rows, columns = rng.integers(6, size=(2, 14))
        at = [self.put(rows), self.put(columns)]

        def ours(c, x, y):
            a = [[6, 6], *c.tool("compressed_triplets", x, *at, [6, 6], "int32")]
            b = [[6, 6], *c.tool("compressed_triplets", y, *at[::-1], [6, 6], "int32")]
            product = [[6, 6], *c.tool("sparse_matmul", *a, *b)]
            return c.tool("sparse_to_dense", [6, 6], *c.tool("sparse_sum", *product, *a, True))

        def theirs(x, y):
            a, b = (jnp.zeros((6, 6), each.dtype).at[rows, columns].add(each) for each in (x, y))
            return a @ b.T - a

        inputs = [noise(rng, dtype, (14,)) for dtype in ("complex128", "float64")]
        self.check_all_ways(rng, ours, theirs, inputs)


class Constructions(Checks):
    def test_diagonals(self):
        for rng in self.rounds(8):
            shape = tuple(pick(rng, [0, 1, 4, 9, 300]) for _ in range(2))
            offsets = rng.permutation(np.arange(-shape[0], shape[1] + 1))[: pick(rng, [1, 3, 5])]
            lengths = [min(shape[0] + min(k, 0), shape[1] - max(k, 0)) for k in offsets]
            parts = [1.0 + rng.random(pick(rng, [n, n, 1, n + 2])) for n in lengths]
            handles = [self.put(each) for each in parts]
            ours = self.tool("sparse_bands", handles, offsets.tolist(), shape, "float64", "int32")
            self.assert_matrix(ours, scipy.sparse.diags_array(parts, offsets=offsets, shape=shape))

    def test_kronecker_and_elementwise_products(self):
        for rng in self.rounds(5):
            dtype, index = pick(rng, DTYPES), pick(rng, ["int32", "int64"])
            shape = tuple(pick(rng, [0, 1, 7, 7, 30, 30]) for _ in range(2))
            other = tuple(pick(rng, [n, n, 1] if n != 1 else [1, 5]) for n in shape)
            ours, a = self.random_matrix(rng, dtype, shape, index, 40 * (min(shape) > 0))
            more, b = self.random_matrix(rng, dtype, other, index, 25 * (min(other) > 0))
            blocks = scipy.sparse.kron(a, b, "csr").astype(dtype)
            self.assert_matrix(self.tool("sparse_kron", *ours, *more), blocks)
            expected = a.toarray() * b.toarray()
            for parts in [
                self.tool("sparse_multiply", *ours, *more),
                self.tool("sparse_scale", *ours, self.put(b.toarray())),
            ]:
                starts, columns, values = map(self.get, parts)
                found = scipy.sparse.csr_array((values, columns, starts), expected.shape)
                self.assertTrue(found.has_canonical_format)
                self.assert_alike([found.toarray()], [expected])

    def test_they_trace_export_and_differentiate(self):
        rng = next(self.rounds(1))

        def ours(c, side, middle, x):
            def bands(parts, offsets, size):
                shape = [size, size]
                return [shape, *c.tool("sparse_bands", parts, offsets, shape, "float64", "int32")]

            a = bands([side, middle], [1, 0], 3)
            square = [[9, 9], *c.tool("sparse_kron", *a, *a)]
            both = [[9, 9], *c.tool("sparse_multiply", *square, *bands([x, x], [0, 2], 9))]
            return c.tool("sparse_to_dense", [9, 9], *c.tool("sparse_scale", *both, x))

        def theirs(side, middle, x):
            a = jnp.diag(side, 1) + jnp.diag(middle)
            return jnp.kron(a, a) * (jnp.diag(x) + jnp.diag(x[:7], 2)) * x

        self.check_all_ways(rng, ours, theirs, [noise(rng, "float64", (n,)) for n in (2, 3, 9)])


class Files(Checks):
    def read(self, contents, dtype="float64"):
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder) / "a {} matrix.mtx"
            path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
            return self.tool("load_market", bytes(path), dtype, "int32", "device")

    def test_every_kind_that_scipy_writes(self):
        rng = next(self.rounds(1))
        for dtype in DTYPES[1:]:
            a = random_values(rng, dtype, (6, 6)) * (rng.random((6, 6)) < 0.4)
            kinds = {"general": a[:4], "symmetric": a + a.T, "skew-symmetric": a - a.T}
            kinds |= {"hermitian": a + a.conj().T} if kind(dtype) == 3 else {}
            for symmetry, matrix in kinds.items():
                for given in (matrix, scipy.sparse.coo_array(matrix)):
                    file = io.BytesIO()
                    scipy.io.mmwrite(file, given, "two\nlines", symmetry=symmetry)
                    self.assert_matrix(self.read(file.getvalue(), dtype), matrix)

    def test_files_as_they_are_found(self):
        plain = "%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n1 1 1.5\n3 1 -2\n3 3 100\n"
        expected = np.array([[1.5, 0, -2], [0, 0, 0], [-2, 0, 100]])
        for text in [
            plain.replace("\n", "\r\n"),
            plain.replace("\n", "\r"),
            plain.upper(),
            plain.rstrip(),
            "\ufeff" + plain,
            plain[1:].replace("real", "double"),
            "\n" + plain.replace("\n", " \n\n% a comment, in any script: é\n \t"),
            plain.replace(" ", " \t "),
            plain.replace("1.5", "+.15D+01 % a remark").replace("100", "1.E2"),
            plain.replace("3 1 -2", "1 3 -2"),
            plain.replace("3 3 3", "3 3 4").replace("100", "40\n3 3 60"),
            plain.replace("3 3 3", "3 3 4").replace("100", "100\n1 1 1e-400"),
            plain.replace("3 3 3", "3 3 4").replace("100", f"100\n1 1 .{1:0400}"),
        ]:
            self.assert_matrix(self.read(text), expected)
        self.assert_matrix(self.read(plain, "complex64"), expected.astype("complex64"))
        one = "%%MatrixMarket matrix array {} general\n1 1\n{}\n"
        largest = np.full((1, 1), np.finfo("float32").max)
        self.assert_matrix(self.read(one.format("real", "3.4028235e+38"), "float32"), largest)
        self.assert_matrix(self.read(one.format("unsigned-integer", 7), "uint8"), np.uint8([[7]]))
        pattern = "%%MatrixMarket matrix coordinate pattern\n1 2 1\n1 2\n"
        self.assert_matrix(self.read(pattern, "int8"), np.array([[0, 1]], "int8"))

    def test_gzip_is_unpacked_and_checked(self):
        start = "%%MatrixMarket matrix coordinate real general\n"
        # More than one buffer, in two members, as parallel compressors write.
        plain = (start + ("%" * 99 + "\n") * 11000 + "1 2 1\n1 2 2.5\n").encode()
        whole = gzip.compress(plain[:-3]) + gzip.compress(plain[-3:])
        self.assert_matrix(self.read(whole), np.array([[0, 2.5]]))
        stored = gzip.compress(plain, 0)
        tar = tarfile.TarInfo("a/a.mtx").tobuf()
        faults = {whole[:size]: "gzip file is truncated" for size in (3, 100, -12, -1)} | {
            stored.replace(b"2.5", b"3.5"): "gzip file is damaged",
            stored.replace(b"general", b"gemeral"): "gzip file is damaged",
            gzip.compress(plain + b"1 1 1"): "line 11004: there are more entries",
            gzip.compress(f"{start}9 9 999999\n".encode()): "the limit on the ratio is 1032",
            gzip.compress(tar + plain): "a tar archive; unpack it",
        }
        for contents, message in faults.items():
            with self.assertRaisesRegex(WeftError, message):
                self.read(contents)

    def test_a_bad_file_names_its_line(self):
        start = "%%MatrixMarket matrix coordinate real general\n"
        faults = {
            "": "line 1: the file does not begin",
            b"BZh91AY&SY": "line 1: the file is compressed, other than once with gzip",
            start.encode("utf-16"): "UTF-16",
            start.replace("matrix", "vector"): 'line 1: the banner has "vector"',
            start.replace("real", "complex"): "complex numbers, which float32 cannot",
            start + "%\n": "line 2: the file ends before the line of sizes",
            start + "2 2\n": "line 2: the line of sizes takes 3",
            start + "2 -2 0\n": 'line 2: the count of columns is "-2"',
            start + "2 2 99999999999\n1 1 1\n": "line 3: the file ends after 1 of its 99999999999",
            start + "2 2 1\r\n1 1 1\r\n\r\n2 2 1\r\n": "line 5: there are more entries than the 1",
            start
            + "2 2 1\n0 1 1\n": 'line 3: the row is "0", and must be a whole number from 1 to 2',
            start + "2 2 1\n1 3 1\n": 'line 3: the column is "3"',
            start + "2 2 1\n1 1 1,5\n": 'line 3: "1,5" is not a number',
            start + "2 2 1\n1 1 1 0\n": "line 3: an entry takes 3 numbers",
            start + "2 2 1\n1 1 1e39\n": "line 3: .* beyond the range of float32",
            start + f"2 2 1\n1 1 {10**400}e-1\n": "line 3: .* beyond the range of float32",
            start.replace("general", "symmetric") + "2 3 0\n": "line 2: only a square",
            start.replace("general", "symmetric")
            + "2 2 2\n2 1 1\n1 2 1\n": "line 4: .* other triangle",
            start.replace("general", "skew-symmetric") + "2 2 1\n1 1 1\n": "line 3: .* only zeros",
            start + "3000000000 1 0\n": "Use Csr<T, std::int64_t>",
        }
        for contents, message in faults.items():
            with self.assertRaisesRegex(WeftError, message):
                self.read(contents, "float32")
        with self.assertRaisesRegex(WeftError, "a {} matrix.mtx, line 3: .* range of int8"):
            self.read(start.replace("real", "integer") + "1 1 1\n1 1 200\n", "int8")


class Archives(Checks):
    def setUp(self):
        super().setUp()
        self.path = self.temporary_path("a {} matrix.npz")

    def read(self, dtype="float64", index="int32"):
        return self.tool("load_sparse_npz", bytes(self.path), dtype, index, "device")

    def write(self, **changes):
        """A matrix of 2 by 3. An entry that is None is left out."""
        entries = {"format": "csr", "shape": (2, 3), "data": [1.0, 2.0, 3.0]}
        entries |= {"indptr": [0, 1, 3], "indices": [2, 0, 1]} | changes
        np.savez(self.path, **{name: it for name, it in entries.items() if it is not None})

    def test_every_format_that_scipy_writes(self):
        rng = next(self.rounds(1))
        dense = random_values(rng, np.dtype("float64"), (6, 9)) * (rng.random((6, 9)) < 0.3)
        for given in (dense, np.zeros((3, 0))):
            array, matrix = scipy.sparse.coo_array(given), scipy.sparse.coo_matrix(given)
            forms = [array, array.tocsr(), matrix.tocsc(), matrix.todia(), array.tobsr((3, 3))]
            for number, form in enumerate(forms):
                scipy.sparse.save_npz(self.path, form, compressed=number % 2)
                self.assert_matrix(self.read(), scipy.sparse.load_npz(self.path).tocsr())

    def test_entries_in_no_order_and_in_other_spellings(self):
        for changes in [
            {"indices": [2, 1, 0]},
            {"indices": [2, 1, 1], "format": b"csr"},
            {"indptr": [0, 1, 2]},
            {"format": "csc", "indptr": [0, 0, 3, 3], "indices": [1, 0, 1]},
            {"format": "coo", "row": [1, 0, 1], "col": np.uint8([2, 2, 2])},
            {"format": "coo", "coords": [[1, 0, 1], [2, 2, 0]], "_is_array": True},
            {"format": "dia", "data": np.arange(15.0).reshape(3, 5), "offsets": [2, 9, -1]},
            {"format": "dia", "data": [[1.0], [2.0]], "offsets": [-1, 0]},
        ]:
            self.write(**changes)
            self.assert_matrix(self.read(), scipy.sparse.load_npz(self.path).tocsr())

    def test_a_canonical_matrix_keeps_its_zeros_and_its_bits(self):
        data = np.uint32([0, 0x80000000, 0x7F800001]).view("float32")
        self.write(data=data)
        for index in ("int32", "int64"):
            starts, columns, values = map(self.get, self.read("float32", index))
            self.assertEqual((starts.tolist(), columns.tolist()), ([0, 1, 3], [2, 0, 1]))
            self.assertEqual((columns.dtype, values.tobytes()), (index, data.tobytes()))

    def test_a_bad_archive_names_its_fault(self):
        for changes, message in [
            ({"format": None}, 'no entry "format". Its entries are "shape", "data"'),
            ({"format": "lil"}, 'its format is "lil"'),
            ({"indices": None}, 'no entry "indices"'),
            ({"shape": (6,)}, "a sparse array of rank 1"),
            ({"shape": (-1, 3)}, "its shape is .-1, 3."),
            ({"shape": (2, 2**31)}, "Use Csr<T, std::int64_t>"),
            ({"shape": (3, 3)}, '"indptr" has the shape .3,., .* call for .4,.'),
            ({"data": [[1.0, 2.0, 3.0]]}, '"data" has the shape .1, 3., and must have rank 1'),
            ({"data": [1j, 2, 3]}, "it holds complex128"),
            ({"indices": [2, 0]}, '"indices" has the shape'),
            ({"indices": [2, 0, 3]}, '"indices" holds 3, which is outside the shape'),
            ({"indices": [2, -1, 1]}, '"indices" holds -1'),
            ({"indices": [2, 0, 2**32 + 1]}, "4294967297, which int32 cannot hold"),
            ({"indptr": [1, 1, 3]}, '"indptr" has 1 at position 0'),
            ({"indptr": [0, 2, 1]}, '"indptr" has 1 at position 2'),
            ({"indptr": [0, 4, 3]}, '"indptr" has 4 at position 1'),
            ({"format": "csc", "indptr": [0, 1, 2, 3]}, '"indices" holds 2'),
            ({"format": "coo", "row": [0, 1, 2], "col": [0, 0, 0]}, '"row" holds 2'),
            ({"format": "coo", "coords": [[0, 1, 1], [0, 0, -1]]}, '"coords" holds -1'),
            ({"format": "bsr", "data": np.ones((3, 1, 2))}, "blocks of .1, 2. do not tile"),
            ({"format": "bsr", "data": np.ones((3, 0, 1))}, "do not tile"),
            ({"format": "dia", "data": np.ones((2, 3)), "offsets": [0]}, '"offsets" has the shape'),
        ]:
            self.write(**changes)
            with self.assertRaisesRegex(WeftError, message):
                self.read()
