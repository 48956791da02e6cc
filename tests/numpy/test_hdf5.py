"""h5py opens what weft::hdf5 writes, and the reverse. tests/hdf5/main.cpp runs Weft's side."""

import os
import pathlib
import subprocess
import tempfile
import unittest

import h5py
import numpy as np
from random_views import pick, random_keys
from session import BFLOAT16, PART, PARTS, ROUNDS, SEED, TYPES, random_values

NUMPYS_TYPES = [dtype for dtype in TYPES if dtype != BFLOAT16]


def spell(key):
    if isinstance(key, slice):
        return f"{key.start}:{key.stop}:{key.step}"
    return "..." if key is ... else str(key)


def random_shape(rng, least_rank=0):
    extents = [0, 1, 2, 3, 5, 5, 8, 8, 13, 21]
    return tuple(pick(rng, extents) for _ in range(rng.integers(least_rank, 5)))


class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = pathlib.Path(folder.name)
        command = [os.environ["WEFT_BUILD"] + "/bin/weft_hdf5_tests", "--serve"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        cls.process = subprocess.Popen(command, cwd=cls.folder, text=True, **pipes)

    @classmethod
    def tearDownClass(cls):
        _, errors = cls.process.communicate()
        assert (cls.process.returncode, errors) == (0, ""), errors

    def setUp(self):
        for path in self.folder.iterdir():
            path.unlink()

    def rounds(self, count):
        for index in range(PART, int(count * ROUNDS), PARTS):
            yield np.random.default_rng([SEED, index, *self._testMethodName.encode()])

    def open(self, name="in.h5", mode="w", **options):
        return h5py.File(self.folder / name, mode, **options)

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        self.assertTrue(reply, f"Weft died at {words}")
        return reply.rstrip("\n")

    def move(self, verb, path, name, dtype, keys=()):
        return self.ask(verb, path, name, TYPES.index(np.dtype(dtype)), *map(spell, keys))

    def load(self, name, dtype, keys=(), verb="load", path="in.h5"):
        self.assertEqual(self.move(verb, path, name, dtype, keys), "")
        return np.load(self.folder / "out.npy")

    def write(self, verb, name, values, keys=(), dtype=None, path="out.h5"):
        np.save(self.folder / "in.npy", values)
        return self.move(verb, path, name, dtype or values.dtype, keys)

    def assert_same(self, actual, expected, *context):
        np.testing.assert_array_equal(actual, expected, repr(context), strict=True)

    def assert_refused(self, name, message, dtype="float64", keys=()):
        reply = self.move("load", "in.h5", name, dtype, keys)
        self.assertRegex(reply, f'^error: .*"in.h5".*{message}')


class Reading(Case):
    def test_random_slices(self):
        for rng in self.rounds(200):
            shape, dtype = random_shape(rng), pick(rng, NUMPYS_TYPES)
            values, keys = random_values(rng, dtype, shape), random_keys(rng, shape)
            options = {"dtype": dtype.newbyteorder(pick(rng, "<>"))}
            if values.ndim and values.size and rng.random() < 0.7:
                options["chunks"] = tuple(int(rng.integers(1, extent + 1)) for extent in shape)
                options["compression"] = pick(rng, [None, "gzip"])
                options["shuffle"], options["fletcher32"] = map(bool, rng.integers(2, size=2))
            with self.open(libver=("earliest", "v110")) as file:
                file.create_dataset("g/u", data=values, **options)
            self.assert_same(self.load("g/u", dtype, keys), values[keys], shape, keys, options)

    def test_slices_of_many_chunks(self):
        """More chunks than one read takes, so that tiles meet inside the slice."""
        values = np.arange(150 * 211, dtype="int32").reshape(150, 211)
        with self.open() as file:
            file.create_dataset("u", data=values, chunks=(4, 3))
        for rng in self.rounds(8):
            steps = [pick(rng, [1, -1, 2, -2, 3]) for _ in range(2)]
            keys = tuple(slice(int(rng.integers(1, 9)) * np.sign(s), None, s) for s in steps)
            self.assert_same(self.load("u", "int32", keys), values[keys], keys)

    def test_a_slice_of_what_could_never_be_held(self):
        with self.open() as file:
            huge = file.create_dataset("u", (2**23, 2**23), "f8", chunks=(2, 2), fillvalue=7)
            huge[-1, -3:] = 1, 2, 3
            file.create_dataset("absurd", (2**31, 2**30), "f8", chunks=(2, 2))
            file.create_dataset("unfilled", (3,), "f8", fill_time="never")
        self.assertEqual(list(self.load("u", "f8", (-1, slice(-4, None)))), [7, 1, 2, 3])
        self.assert_refused("u", "Load it in slices")
        self.assert_refused("absurd", "2147483648")
        self.assertEqual(list(self.load("unfilled", "f8")), [0, 0, 0])

    def test_nothing_is_narrowed(self):
        with self.open() as file:
            file["large"], file["tenth"], file["minus"] = [2**53 + 1], [0.1], np.int8([-1])
            file["long"] = np.ones(2, np.longdouble)
        self.assert_refused("large", "9007199254740993")
        self.assert_refused("tenth", "float64", "float32")
        self.assert_refused("minus", "int8", "uint64")
        self.assert_refused("long", "long double")
        self.assert_same(self.load("tenth", "float32", verb="load_as"), np.float32([0.1]))
        self.assert_same(self.load("minus", "uint8", verb="load_as"), np.uint8([255]))

    def test_rarer_types(self):
        grid = np.arange(12.0).reshape(2, 3, 2)
        with self.open() as file:
            colours = h5py.enum_dtype({"red": 0, "blue": 300}, ">i2")
            file.create_dataset("enum", data=[300, 0, 5], dtype=colours)
            file["matlab"] = np.array([(2, 1)], [("imag", ">f4"), ("real", ">f4")])
            file["null"] = h5py.Empty("f4")
            file.create_dataset("vectors", (2, 3), np.dtype(("f8", 2)), chunks=(1, 2))[...] = grid
            three_bytes = h5py.h5t.STD_I32BE.copy()
            three_bytes.set_size(3)
            pair = h5py.h5s.create_simple((2,))
            odd = h5py.h5d.create(file.id, b"odd", three_bytes, pair)
            odd.write(pair, pair, np.int32([-70000, 5]))
            h5py.h5d.create(file.id, b"bits", h5py.h5t.STD_B8LE, pair)
            file["bits"][...] = np.uint8([1, 200])
        self.assert_same(self.load("enum", "int16"), np.int16([300, 0, 5]))
        self.assert_same(self.load("matlab", "complex64"), np.complex64([1 + 2j]))
        self.assert_same(self.load("null", "float32"), np.float32([]))
        self.assert_same(self.load("vectors", "f8", (1, slice(None, None, -1))), grid[1, ::-1])
        self.assert_refused("vectors", "reads whole", keys=(..., 0))
        self.assert_same(self.load("odd", "int32"), np.int32([-70000, 5]))
        self.assert_same(self.load("bits", "uint8"), np.uint8([1, 200]))

    def test_packing_and_fill_values(self):
        with self.open() as file:
            file.create_dataset("t", data=[[4, -99], [0, 8]], dtype=">i2", chunks=(1, 2))
            file["t"].attrs.update(scale_factor=0.25, add_offset=[10.0], _FillValue=np.int16(-99))
        self.assert_same(self.load("t", "float64"), np.array([[11, np.nan], [10, 12]]))
        self.assert_same(self.load("t", "float32", (..., -1)), np.float32([np.nan, 12]))

    def test_strings(self):
        with self.open() as file:
            file["varying"] = [["a", ""], ["é", "long one"]]
            file["fixed"] = np.array([b"ab", b"c "], "S4")
            file["one"], file["number"] = "text", 1
        self.assertEqual(self.ask("strings in.h5 varying"), "[a, , é, long one]")
        self.assertEqual(self.ask("strings in.h5 fixed"), "[ab, c ]")
        self.assertEqual(self.ask("strings in.h5 one"), "[text]")
        self.assertIn("it holds no text", self.ask("strings in.h5 number"))
        self.assert_refused("one", "hdf5::load_strings")

    def test_links_stay_inside_the_file(self):
        with self.open("other.h5") as file:
            file["secret"] = [42.0]
        np.float64([42]).tofile(self.folder / "raw")
        with self.open() as file:
            file["g/u"] = [1.0]
            file["g/loop"], file["latest"] = file["g"], h5py.SoftLink("/g")
            file["dangling"], file["circle"] = h5py.SoftLink("/none"), h5py.SoftLink("/circle")
            file["outer"] = h5py.ExternalLink("other.h5", "/")
            file["detour"] = h5py.SoftLink("/outer/secret")
            file.create_dataset("raw", (1,), "f8", external="raw")
            layout = h5py.VirtualLayout((1,), "f8")
            layout[:] = h5py.VirtualSource("other.h5", "secret", (1,))
            file.create_virtual_dataset("virtual", layout)
        self.assertEqual(self.ask("names in.h5 /"), "[detour, g/u, outer, raw, virtual]")
        self.assertEqual(self.ask("names in.h5 latest"), "[latest/u]")
        self.assertEqual(self.load("latest/loop/u", "f8"), [1])
        for name in "outer/secret", "detour", "raw", "virtual":
            self.assert_refused(name, "only the file that it is given")
        for name in "dangling", "circle", "g/u/v":
            self.assert_refused(name, 'has no entry .* "g/u"')

    def test_unreadable_elements_are_named(self):
        with self.open() as file:
            filtered = file.create_dataset(
                "u", (4,), "u1", compression=400, allow_unknown_filter=True
            )
            filtered.id.write_direct_chunk((0,), b"1234")
            file.create_dataset("damaged", (4,), "u1", compression="gzip")
            file["damaged"].id.write_direct_chunk((0,), b"1234")
            file.create_dataset("ragged", (2,), h5py.vlen_dtype("f8"))
            file["table"] = np.zeros(1, [("x", "f8"), ("label", "S3")])
        self.assert_refused("u", r"\(number 400\), which this HDF5 lacks")
        self.assert_refused("damaged", "may be damaged")
        self.assert_refused("ragged", "varying length")
        self.assert_refused("table", 'field "label" holds text')


class Writing(Case):
    def test_random_views(self):
        expected = {}
        for rng in self.rounds(60):
            shape, dtype = random_shape(rng), pick(rng, TYPES)
            values, keys = random_values(rng, dtype, shape), random_keys(rng, shape)
            values = values.astype("float32") if dtype == BFLOAT16 else values
            name = f"{pick(rng, ['', 'g/', 'g/é/'])}u{rng.integers(10)}"
            self.assertEqual(self.write("save", name, values, keys, dtype), "")
            expected[name] = np.asarray(values[keys])
            self.assert_same(self.load(name, values.dtype, path="out.h5"), expected[name])
        with self.open("out.h5", "r") as file:
            self.assertEqual(file.attrs["weft_format"], 1)
            for name, values in expected.items():
                self.assert_same(file[name][...], values, name)

    def test_random_records(self):
        for index, rng in enumerate(self.rounds(12)):
            dtype = pick(rng, NUMPYS_TYPES)
            values = random_values(rng, dtype, (6, *random_shape(rng)[:2]))
            for keys in [(0,), (slice(1, 5),), (slice(0),), (-1,)]:
                self.assertEqual(self.write("append", index, values, keys), "")
            with self.open("out.h5", "r") as file:
                self.assert_same(file[str(index)][...], values)
                self.assertIsNone(file[str(index)].maxshape[0])

    def test_h5pys_file_is_extended(self):
        with self.open("out.h5") as file:
            options = {"maxshape": (None, 2), "compression": "gzip", "chunks": (4, 2)}
            file.create_dataset("u", data=[[1, 2]], dtype=">f8", **options)
            file.create_dataset("flags", (0,), h5py.enum_dtype({"a": 1}, "i1"), maxshape=(None,))
        self.assertEqual(self.write("append", "u", np.int16([3, 4])), "")
        self.assertEqual(self.write("save", "v", np.int16([5])), "")
        self.assertIn("such as an enum", self.write("append", "flags", np.int8(2)))
        with self.open("out.h5", "r") as file:
            self.assertEqual(file["u"][...].tolist(), [[1, 2], [3, 4]])
            self.assertEqual((list(file["v"]), dict(file.attrs)), ([5], {}))

    def test_structs_and_strings_go_both_ways(self):
        rows = [(1 + 2j, True, [3, 4]), (-1j, False, [5, 6])]
        particles = np.array(rows, [("z", ">c8"), ("is_alive", "?"), ("x", "<i2", 2)])
        with self.open() as file:
            file["particles"], file["notes/a"] = particles, "grüß"
            file["notes/b"] = np.bytes_("fixed")
        self.assertEqual(self.ask("structs in.h5"), "")
        with self.open("out.h5", "r") as file:
            self.assertEqual(file["particles"].dtype.names, ("x", "is_alive", "z"))
            for name, dtype in [("x", "f4"), ("is_alive", "?"), ("z", "c16")]:
                self.assert_same(file["particles"][name], particles[name].astype(dtype))
            notes = {name: note.asstr()[()] for name, note in file["notes"].items()}
            self.assertEqual(notes, {"a": "grüß", "b": "fixed"})

    def test_attributes_go_both_ways(self):
        rng = np.random.default_rng(SEED)
        attributes = {"units": "µm", "empty": "", "none": np.float32([])}
        for dtype in NUMPYS_TYPES:
            attributes[f"{dtype}"] = random_values(rng, dtype, ())[()]
            attributes[f"{dtype} list"] = random_values(rng, dtype, (3,))
        with self.open() as file:
            file["u"] = [1]
            file["u"].attrs.update(attributes, axes=["y", "x"], fixed=np.bytes_("K"), ref=file.ref)
            file["u"].attrs["swapped"] = np.array([[1, 2], [3, 4]], ">i4")
        self.assertEqual(self.ask("copy in.h5 u"), "")
        attributes.update(
            axes=np.array(["y", "x"], object), fixed="K", swapped=np.int32([1, 2, 3, 4])
        )
        with self.open("out.h5", "r") as file:
            self.assertEqual(set(file["u"].attrs), set(attributes))
            for key, value in attributes.items():
                self.assert_same(file["u"].attrs[key], value, key)
