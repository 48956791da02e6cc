"""`weft show`, on files that NumPy, SciPy, h5py and xarray write."""

import re
import shutil

import numpy as np
from harness import BIN, Case
from PIL import Image

# It needs neither the default device nor a compiler.
BARE = {"WEFT_DEVICE": "hip:99", "WEFT_CC": "/bin/false", "WEFT_INTERPRET": 0}


def summary(values):
    """What the line of an array should end with."""
    if values.size == 0:
        return "empty"
    if values.ndim == 0:
        return str(values)
    finite = values[np.isfinite(values)]
    words = f"{finite.min()!s} to {finite.max()!s}" if finite.size else "no finite value"
    if values.dtype.kind == "f":
        words += f", {np.isnan(values).sum()} NaN"
    return words + (f", {np.isinf(values).sum()} infinite" if np.isinf(values).any() else "")


class ShowCase(Case):
    def show(self, *arguments):
        return self.output(
            BIN / "weft", "show", *arguments, WEFT_CACHE_DIR=self.folder / "cache", **BARE
        )

    def refuses(self, message, *arguments):
        self.assertRegex(self.refusal(BIN / "weft", "show", *arguments), message)

    def assert_lists(self, output, arrays):
        self.assertEqual(
            [re.split("  +", line) for line in output.splitlines()],
            [[name, str(a.shape), a.dtype.name, summary(a)] for name, a in arrays.items()],
        )

    def assert_draws(self, values, label, *arguments):
        output = self.show(*arguments, "-o", "out.png", "--cmap", "grey")
        self.assertEqual(output.splitlines()[-1], f"drew {label} in out.png")
        zoom = max(512 // max(values.shape), 1)
        with Image.open(self.folder / "out.png") as picture:
            pixels = np.asarray(picture)[::zoom, ::zoom, 1][: values.shape[0], : values.shape[1]]
        shades = (values - np.nanmin(values)) / (np.nanmax(values) - np.nanmin(values))
        np.testing.assert_allclose(pixels, 255 * np.nan_to_num(shades), atol=0.7)


class NumpyFiles(ShowCase):
    def test_random_arrays(self):
        rng, arrays = np.random.default_rng(1), {}
        for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split():
            for shape in [(), (0, 3), (1,), (5, 7), (3, 4, 5)]:
                dtype = np.dtype(rng.choice(["<", ">"]) + code)
                values = np.frombuffer(rng.bytes(60 * dtype.itemsize), dtype)[
                    : np.prod(shape, dtype=int)
                ]
                if dtype.kind in "bf":
                    choices = [np.nan, np.inf, -np.inf, 0, *rng.normal(size=12)]
                    values = rng.choice(choices, shape).astype(dtype)
                arrays[f"{code}/{len(arrays)}"] = values.reshape(shape).copy(rng.choice(["C", "F"]))
        np.savez_compressed(self.folder / "a.npz", **arrays)
        self.assert_lists(self.show("a.npz"), arrays)
        self.assert_lists(self.show("a.npz", "u8"), {n: a for n, a in arrays.items() if "u8/" in n})
        self.assertEqual({path.name for path in self.folder.glob("*.*")}, {"a.npz"})

    def test_an_array_of_several_slabs(self):
        values = np.random.default_rng(1).random((40, 50, 1100)).astype(">f8", "F")
        values[3, 4, 1099] = np.nan
        np.save(self.folder / "u.npy", values)
        self.assert_draws(values[:, 4, 1000:], "arr_0[:, 4, 1000:1100]", "u.npy", "[:, 4, -100:]")

    def test_structs_texts_and_complex_numbers(self):
        dtype = [("id", ">u8"), ("at", "f4", (3,)), ("inner", [("flag", "?"), ("m", ">f8")], (2,))]
        p = np.zeros(4, dtype)
        p["id"], p["at"].flat, p["inner"]["m"] = 2**64 - 1, range(12), [np.nan, 2.5]
        np.savez(
            self.folder / "a.npz",
            p=p,
            title="né\x1b[2J\u202e\n",
            z=[3 + 4j, 1j, np.nan],
            **{"a\rb": 1},
        )
        fields = {
            "p.id": p["id"],
            "p.at": p["at"],
            "p.inner.flag": p["inner"]["flag"],
            "p.inner.m": p["inner"]["m"],
        }
        lines = self.show("a.npz").splitlines()
        self.assert_lists("\n".join(lines[:4]), fields)
        self.assertEqual(lines[4].split(), ["title", "text", r"né\x1b[2J\xe2\x80\xae\n"])
        self.assertRegex(lines[5], r"complex128 +magnitude 1\.0 to 5\.0, 1 NaN$")
        self.assertEqual(lines[6].split(), [r"a\x0db", "()", "int64", "1"])
        self.assertEqual(self.show("a.npz", "p.at").split("\n", 1)[1], f"{p['at']}\n")
        self.assert_draws(p["at"], "p.at", "a.npz", "p")
        self.refuses(r'no entry "q".*"a\\x0db"', "a.npz", "q")

    def test_it_chooses_what_to_draw_and_says_so(self):
        u = np.random.default_rng(1).random((1, 3, 6, 7))
        np.savez(
            self.folder / "a.npz", x=np.arange(500), small=u[0, 1], u=u, rgb=np.ones((5, 5, 3))
        )
        self.assert_draws(u[0, 0], "u[0, 0, :, :]", "a.npz")
        self.assert_draws(u[0, 1], "small", "a.npz", "small")
        self.assert_draws(u[0, :, :, -1], "u[0, :, :, 6]", "a.npz", "u[..., -1]")
        self.assertIn("drew rgb as colours", self.show("a.npz", "rgb", "-o", "out.png"))

    def test_a_bad_entry_spoils_only_its_line(self):
        np.savez(self.folder / "a.npz", pickled={}, damaged=np.full(9, 0x41, "u1"), good=7)
        self.assertRegex(
            self.show("a.npz"),
            r"^pickled +cannot be read: .*pickle[^\"]*\ndamaged .*\ngood .* 7\n$",
        )
        (self.folder / "b.npz").write_bytes(
            (self.folder / "a.npz").read_bytes().replace(b"A" * 9, b"B" * 9)
        )
        process = self.start(BIN / "weft", "show", "b.npz")
        self.assertRegex(
            self.finish(process)[0], r"\ndamaged +cannot be read: .*checksum.*\ngood .* 7\n$"
        )
        self.assertEqual(process.returncode, 1)

    def test_refusals_write_nothing(self):
        with (self.folder / "a.png").open("wb") as file:
            np.savez(file, u=np.ones((2, 2)), nothing=[])
        (self.folder / "link.png").symlink_to("a.png")
        before = (self.folder / "a.png").read_bytes()
        self.refuses("it is the file to show", "a.png", "-o", "link.png")
        self.refuses(r"must end in \.png", "a.png", "-o", "b.npz")
        self.refuses("no array with a range", "a.png", "nothing", "-o", "b.png")
        self.refuses("no subscript", "a.png", "u[::2]", "-o", "b.png")
        self.refuses("2 is outside axis 0", "a.png", "u[2]", "-o", "b.png")
        self.refuses("No such file", "absent.npy")
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"a.png", "link.png"})
        self.assertEqual((self.folder / "a.png").read_bytes(), before)

    def test_matrix_market(self):
        (self.folder / "a.mtx").write_text(
            "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n1 1 -1.5\n3 2 4\n"
        )
        self.assertEqual(
            self.show("a.mtx"), "matrix  (3, 3)  float64  3 stored: -1.5 to 4.0, 0 NaN\n"
        )
        self.assert_draws(np.array([[-1.5, 0, 0], [0, 0, 4], [0, 4, 0]]), "the matrix", "a.mtx")
        (self.folder / "b.mtx").write_text(
            "%%MatrixMarket matrix coordinate pattern general\n1024000000 2 1\n1024000000 2\n"
        )
        self.assertIn("each block of 1000000 by 1 ", self.show("b.mtx", "-o", "out.png"))

    def test_an_absent_part_is_named(self):
        shutil.copy(BIN / "weft", self.folder)
        for start, part in ((b"\x89HDF\r\n\x1a\n", "hdf5"), (b"CDF\x01", "netcdf")):
            (self.folder / "data").write_bytes(start)
            self.assertIn(f"lacks the part weft::{part}", self.refusal("./weft", "show", "data"))
        self.assertNotRegex(self.output("ldd", "weft"), "hdf5|netcdf")


class Parts(ShowCase):
    def test_hdf5(self):
        import h5py

        u = np.random.default_rng(1).random((3, 70, 80))
        u[1, 2, 3] = np.nan
        with h5py.File(self.folder / "a.h5", "w", userblock_size=512) as file:
            file.create_dataset("fields/u", data=u.astype(">f8"), chunks=(2, 3, 2))
            file.create_dataset("vast", (10**6, 10**6), "f4", chunks=(1000, 1000))[-1, :3] = [
                1,
                2,
                3,
            ]
            file["step"], file["title"] = np.int64(2**62 + 1), "a run"
        lines = self.show("a.h5").splitlines()
        self.assert_lists("\n".join(lines[:2]), {"fields/u": u, "step": np.array(2**62 + 1)})
        self.assertRegex(lines[2], "^title +text +a run$")
        self.assertRegex(lines[3], r"^vast +\(1000000, 1000000\) +float32 +far larger")
        self.assertRegex(self.show("a.h5", "vast[-1, :4]"), r"\n\[1\. 2\. 3\. 0\.\]\n$")
        self.assert_draws(u[1], "fields/u[1, :, :]", "a.h5", "/fields/u[1]")

    def test_netcdf_is_decoded(self):
        import xarray

        t = np.random.default_rng(1).random((2, 6, 7))
        t[0, 2, 3] = np.nan
        packing = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 280.0, "_FillValue": -999}
        for form in ("NETCDF4", "NETCDF3_CLASSIC"):
            data = xarray.Dataset({"t": (("time", "y", "x"), 280 + t)})
            data.to_netcdf(self.folder / "a.nc", format=form, encoding={"t": packing})
            expected = xarray.load_dataset(self.folder / "a.nc")["t"].values
            self.assert_lists(self.show("a.nc"), {"t": expected})
            self.assert_draws(expected[0], "t[0, :, :]", "a.nc")
