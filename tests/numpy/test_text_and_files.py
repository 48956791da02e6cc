"""Printing, .npy and .npz files, against what NumPy prints, writes and reads."""

import contextlib
import gzip
import io
import itertools
import pickle
import warnings
import zipfile

import numpy as np
from random_views import pick, random_shape, strided_view
from session import BFLOAT16, TYPES, Case, Handle, WeftError, kind, random_values

NUMPY_TYPES = [dtype for dtype in TYPES if dtype != BFLOAT16]


class Printing(Case):
    def test_random_arrays(self):
        for rng in self.rounds(600):
            dtype, shape = (
                pick(rng, NUMPY_TYPES),
                random_shape(rng, pick(rng, [1, 8, 100, 100, 6000])),
            )
            values = random_values(rng, dtype, shape)
            if kind(dtype) > 1:
                wide = np.round(values.astype("complex128"), pick(rng, [0, 1, 3, 20]))
                wide = np.asarray(
                    wide * 10.0 ** pick(rng, [0, 0, 0, 0, 2, 3, 5, 7, 15, -3, -6, 120])
                )
                wide[rng.random(shape) < pick(rng, [0, 0, 0.2])] = pick(
                    rng, [np.nan, np.inf, -np.inf, -0.0]
                )
                values = (wide if kind(dtype) == 3 else wide.real).astype(dtype)
            printed = bytes.fromhex(self.ask("str", self.put(values))[1:]).decode()
            self.assertEqual(printed, str(values), self.log)


class FileCase(Case):
    def setUp(self):
        super().setUp()
        self.path = self.temporary_path("an array; $(with) 'odd' é.npy")
        self.npz = self.path.with_suffix(".npz")

    def load(self, dtype, path=None):
        return self.make("load", dtype, "device", bytes(path or self.path))


class Files(FileCase):
    def test_numpy_reads_what_weft_writes(self):
        for rng in self.rounds(40):
            shape = pick(rng, [(0,), (0, 3), (2, 0, 4), (), random_shape(rng), random_shape(rng)])
            handle, values = strided_view(self, rng, pick(rng, TYPES), shape, "cpu")[0]
            self.ask("save", handle, bytes(self.path))
            loaded = np.load(self.path)
            self.assertEqual((loaded.shape, loaded.tobytes()), (values.shape, values.tobytes()))
            self.assertEqual(loaded.dtype, "V2" if values.dtype == BFLOAT16 else values.dtype)

    def test_weft_reads_what_numpy_writes(self):
        rng = next(self.rounds(1))
        shapes = itertools.cycle([(3, 4, 5), (), (0, 3), (7,), (2, 3)])
        for dtype, version, byte_order, order in itertools.product(TYPES, (1, 2, 3), "<>", "CF"):
            values = random_values(rng, dtype, next(shapes))
            with self.path.open("wb") as file:
                stored = dtype if dtype == BFLOAT16 else dtype.newbyteorder(byte_order)
                np.lib.format.write_array(file, values.astype(stored, order), (version, 0))
            self.assert_same(self.load(dtype), values)

    def test_loading_allows_numpys_safe_casts_only(self):
        for old, new in itertools.product(NUMPY_TYPES, NUMPY_TYPES):
            values = np.array([1, 0, 100][: 3 if new == "float64" else 0]).astype(old)
            np.save(self.path, values)
            if np.can_cast(old, new):
                self.assert_same(self.load(new), values.astype(new))
            else:
                with self.assertRaisesRegex(WeftError, f"as {new}: it holds {old}"):
                    self.load(new)

    def test_what_weft_lacks_is_named(self):
        for values, cause in [
            (np.array(["text"]), "it holds strings"),
            (np.array([b"text"]), "it holds strings"),
            (np.array([None]), "it holds pickled Python objects"),
            (np.zeros(2, np.longdouble), "it holds long doubles"),
            (np.zeros(2, np.clongdouble), "it holds complex long doubles"),
            (np.zeros(2, "M8[ns]"), "it holds dates"),
            (np.zeros(2, "m8[s]"), "it holds durations"),
            (np.zeros(2, "V5"), "it holds raw bytes"),
            (np.zeros(2, [("a", "f4"), ("b", "O")]), 'its field "b" holds pickled'),
            (np.zeros(2, [("a", "f4")]), "a: float32"),
        ]:
            np.save(self.path, values)
            with self.assertRaisesRegex(WeftError, cause):
                self.load("float64")

    def test_other_formats_are_named(self):
        torch = io.BytesIO()
        with zipfile.ZipFile(torch, "w") as archive:
            archive.writestr("model/data.pkl", pickle.dumps({}))
        for contents, cause in [
            (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5.*hdf5::load.*netcdf::load"),
            (b"CDF\1" + bytes(99), "NetCDF.*netcdf::load"),
            (gzip.compress(b"data"), "gzip.*mmread"),
            (b"%%MatrixMarket matrix array real general\n", "Matrix Market.*mmread"),
            (torch.getvalue(), "PyTorch"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
            (b"1,2,3\n", 'does not begin as.*"1,2,3'),
            *[(pickle.dumps(np.ones(2), protocol), "pickle") for protocol in range(6)],
        ]:
            self.path.write_bytes(contents)
            with self.assertRaisesRegex(WeftError, cause):
                self.load("float64")

    def test_what_the_first_release_wrote_opens_under_any_name(self):
        for name in ("a.npy", "a.npz", "a.nc", "a.h5", "a.png", "a"):
            for (descr, shape, payload), values in [
                (("<f4", "(2, 1)", b"\0\0\x80?\0\0\0\xc0"), np.array([[1], [-2]], "f4")),
                (("<V2", "()", b"\xc0?"), np.array(1.5, BFLOAT16)),
                (("|b1", "(0,)", b""), np.zeros(0, bool)),
            ]:
                header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}"
                released = b"\x93NUMPY\1\0v\0" + header.ljust(117).encode() + b"\n" + payload
                self.path.with_name(name).write_bytes(released)
                loaded = self.load(values.dtype, self.path.with_name(name))
                self.assert_same(loaded, values)
                self.ask("save", loaded, bytes(self.path))
                self.assertEqual(self.path.read_bytes(), released)


CHARGE = [("on", "?"), ("z", "<c8")]
PARTICLE = [("kind", "i1"), ("x", "<f8", (2, 3)), ("charges", CHARGE, (2,)), ("größe", "<u2")]


class Conversions(FileCase):
    @staticmethod
    def edges(dtype):
        whole = [0, 1, -1, 200, -129, 2049, 2**24 + 1, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1]
        if kind(dtype) < 2:
            return np.array([number % 2**64 for number in whole], "uint64").astype(dtype)
        others = [0.1, -2.5, 1e-40, 1e300, 2.0**31, np.nan, -np.inf]
        return np.array(whole + others + [1j, 2 + 0.1j] * (kind(dtype) == 3)).astype(dtype)

    @staticmethod
    def cast(values, dtype):
        """As NumPy casts, but a floating number saturates an integer, and NaN gives 0."""
        if kind(values.dtype) < 2 or kind(dtype) != 1:
            return values.astype(dtype)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        reals = np.nan_to_num(values.real.astype("float64")).tolist()
        return np.array([min(max(int(number), low), high) for number in reals], dtype)

    def converted(self, conversion, values, dtype):
        np.save(self.path, values.astype(values.dtype.newbyteorder(">")))
        return Handle(self.ask("file", conversion, bytes(self.path), b"arr_0", dtype).strip())

    def test_every_pair_of_types(self):
        rng = next(self.rounds(1))
        for old, new in itertools.product(NUMPY_TYPES, NUMPY_TYPES):
            with warnings.catch_warnings(action="ignore"):
                values = self.edges(old)
                expected = self.cast(values, new)
            self.assert_same(self.converted("cast", values, new), expected)
            # Python compares its integers and floats exactly.
            pairs = zip(values.tolist(), expected.tolist(), strict=True)
            same = np.array([a == b or (a != a and b != b) for a, b in pairs])
            self.assert_same(self.converted("exact", values[same], new), expected[same])
            for value in rng.permutation(values[~same])[:2]:
                with self.assertRaisesRegex(WeftError, f"the {old} .*, which {new} cannot hold"):
                    self.converted("exact", value, new)

    def test_a_double_takes_only_the_integers_that_it_has(self):
        fitting = np.array([2**53, 2**53 + 2, -(2**63)])
        self.assert_same(self.converted("load", fitting, "float64"), fitting.astype("float64"))
        for number in (2**53 + 1, 2**63 - 1, 2**64 - 1):
            for dtype in ("float64", "complex128"):
                with self.assertRaisesRegex(WeftError, f"{number}, which would be .* load_as"):
                    self.converted("load", np.array([0] * 600 + [number], "uint64"), dtype)


class Structs(FileCase):
    """PARTICLE is the interpreter's struct of that name."""

    def test_fields_are_matched_by_name_and_written_with_their_padding(self):
        rng = next(self.rounds(1))
        aligned = np.dtype(PARTICLE, align=True)
        values = np.zeros((3, 2), aligned)
        for field in (values["kind"], values["x"], values["größe"], values["charges"]["z"]):
            field[...] = rng.integers(100, size=field.shape)
        values["charges"]["on"][1] = True
        titled = [(("what it is", "kind"), "i1"), *PARTICLE[1:]]
        for dtype, order, version in [
            (aligned, "C", None),
            (np.dtype(PARTICLE[::-1]).newbyteorder(">"), "F", (2, 0)),
            (np.dtype(titled), "C", (3, 0)),
        ]:
            stored = np.zeros(values.shape, dtype, order)
            for name in aligned.names:
                stored[name] = values[name]
            with self.path.open("wb") as file:
                np.lib.format.write_array(file, stored, version)
            self.ask("file", "copy_particles", bytes(self.path), bytes(self.npz))
            with np.load(self.npz) as archive:
                self.assertEqual(archive.files, ["arr_0"])
                self.assertEqual(archive["arr_0"].dtype, aligned)
                np.testing.assert_array_equal(archive["arr_0"], values)


def npy_bytes(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


class Archives(FileCase):
    TEXTS = {"empty": "", "plain": "two\nlines ", "wide": "é漢😀\0'"}

    def entry(self, name, dtype="float64"):
        return Handle(self.ask("file", "load", bytes(self.npz), name.encode(), dtype).strip())

    def text(self, name):
        return bytes.fromhex(self.ask("file", "text", bytes(self.npz), name.encode())[1:]).decode()

    def names(self):
        words = self.ask("file", "names", bytes(self.npz)).split()
        return [bytes.fromhex(word[1:]).decode() for word in words]

    def save(self, entries):
        words = []
        for name, value in entries.items():
            is_text = not isinstance(value, Handle)
            words += [name.encode(), *(["text", value.encode()] if is_text else ["array", value])]
        self.ask("file", "save", bytes(self.npz), len(entries), *words)

    def zip_up(self, members, method=zipfile.ZIP_STORED, comment=b""):
        with zipfile.ZipFile(self.npz, "w", method) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a repeated name
            archive.comment = comment
            for name, contents in members:
                archive.writestr(name, contents)

    def patch_directory(self, offset, value):
        """Overwrites part of the last member's record in the archive's directory."""
        data = bytearray(self.npz.read_bytes())
        start = data.rindex(b"PK\1\2") + offset
        data[start : start + len(value)] = value
        self.npz.write_bytes(data)

    def test_numpy_reads_what_weft_writes(self):
        for rng in self.rounds(6):
            views = {
                name: strided_view(self, rng, pick(rng, TYPES), shape, "cpu")[0]
                for name, shape in [("u", random_shape(rng)), ("a/0", ()), ("ü x", (0, 2))]
            }
            self.save({name: handle for name, (handle, _) in views.items()} | self.TEXTS)
            with np.load(self.npz, allow_pickle=False) as archive:
                self.assertEqual(archive.files, [*views, *self.TEXTS])
                self.assertEqual(archive.zip.comment, b"weft format 1")
                for member in archive.zip.infolist():
                    self.assertEqual(member.date_time, (1980, 1, 1, 12, 0, 0))
                    self.assertEqual(member.compress_type, zipfile.ZIP_STORED)
                for name, (_, values) in views.items():
                    found = archive[name]
                    self.assertEqual(
                        (found.shape, found.tobytes()), (values.shape, values.tobytes())
                    )
                self.assertEqual({name: archive[name].item() for name in self.TEXTS}, self.TEXTS)

    def test_weft_reads_what_numpy_writes(self):
        for index, rng in self.numbered_rounds(6):
            arrays = {
                name: random_values(rng, pick(rng, TYPES), shape).copy(pick(rng, "CF"))
                for name, shape in [("u", random_shape(rng)), ("a/0", ()), ("ü x", (0, 2))]
            }
            (np.savez_compressed if index % 2 else np.savez)(self.npz, **arrays, **self.TEXTS)
            self.assertEqual(self.names(), [*arrays, *self.TEXTS])
            for name, values in arrays.items():
                self.assert_same(self.entry(name, values.dtype), values)
            self.assertEqual({name: self.text(name) for name in self.TEXTS}, self.TEXTS)

    def test_a_text_is_one_string_of_any_kind(self):
        np.savez(self.npz, a=np.array(b"csr", "S9"), b=np.array(["é"], ">U3"), c=["x", "y"], d=1)
        self.assertEqual([*map(self.text, "abcd")], ["csr", "é", "no text", "no text"])

    def test_an_archive_may_be_empty(self):
        np.savez(self.npz)
        self.assertEqual(self.names(), [])

    def test_a_refusal_lists_the_entries_and_spares_them(self):
        np.savez(self.npz, meta={"a": 1}, u=[1.5], n=[2**53 + 1])
        for name, cause in [("meta", '"meta" in .*pickle'), ("v", '"v"'), ("n", "int64")]:
            with self.assertRaisesRegex(WeftError, f'{cause}.*"meta".*"u".*"n"'):
                self.entry(name)
        with self.assertRaisesRegex(WeftError, '"meta".*"u".*"n"'):
            self.load("float64", self.npz)
        self.assert_same(self.entry("u"), [1.5])

    def test_an_archive_that_a_zip_program_made(self):
        one, two = npy_bytes([1.0]), npy_bytes([2.0])
        members = [("run/", b""), ("run/u.npy", one), ("__MACOSX/run/._u.npy", b"\0\5\x16\7 Mac")]
        members += [("README", b"some words"), ("bare", one), ("run/u.npy", two)]
        self.zip_up(members, zipfile.ZIP_DEFLATED, b"a comment")
        self.assertEqual(self.names(), ["run/u", "bare"])
        with np.load(self.npz) as archive:
            for name in ("run/u", "run/u.npy", "bare"):
                self.assert_same(self.entry(name), archive[name])
        with self.assertRaisesRegex(WeftError, "not a .npy file"):
            self.entry("README")

    def test_damage_is_always_noticed(self):
        next(self.rounds(1))  # one shard is enough
        values = np.arange(3.0)
        for save in (np.savez, np.savez_compressed):
            save(self.npz, u=values)
            whole = self.npz.read_bytes()
            for at in range(len(whole)):
                self.npz.write_bytes(whole[:at])
                self.assertRaises(WeftError, self.entry, "u")
                self.npz.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
                with contextlib.suppress(WeftError):
                    self.assert_same(self.entry("u"), values)
        self.zip_up([("u.npy", npy_bytes(values) + b"trailing bytes")])
        self.assert_same(self.entry("u"), values)
        self.npz.write_bytes(self.npz.read_bytes().replace(b"bytes", b"bytez"))
        self.assertRaisesRegex(WeftError, "checksum", self.entry, "u")

    def test_false_sizes_are_refused_and_zeros_are_not(self):
        np.savez_compressed(self.npz, u=np.zeros(1 << 23, "u1"))
        self.assertLess(self.npz.stat().st_size, (1 << 23) / 980)
        self.entry("u", "uint8")
        for offset, value, cause in [
            (24, (1 << 31).to_bytes(4, "little"), "compression ratio is 1032"),
            (20, (1 << 30).to_bytes(4, "little"), "overlap"),
            (8, b"\1", "encrypted"),
            (10, b"\x62", "method of compression"),
        ]:
            np.savez_compressed(self.npz, u=np.zeros(9))
            self.patch_directory(offset, value)
            self.assertRaisesRegex(WeftError, cause, self.entry, "u")

    def test_a_later_format_is_refused(self):
        self.zip_up([("u.npy", npy_bytes([1.0]))], comment=b"weft format 2")
        self.assertRaisesRegex(WeftError, "format version 2", self.entry, "u")
