"""weft::netcdf against xarray and netCDF4, in both directions, through tests/netcdf/server.hpp."""

import resource
import subprocess
import warnings

import netCDF4
import numpy as np
import xarray as xr
from harness import BIN, Case
from session import PART, PARTS, ROUNDS, SEED, WeftError, random_values, subscript

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
FORMATS = [*CLASSIC, "NETCDF4_CLASSIC", "NETCDF4", "NETCDF4", "NETCDF4"]
CLASSIC_TYPES = ["i1", "i2", "i4", "f4", "f8"]
TYPES = [*CLASSIC_TYPES, "i8", "u1", "u2", "u4", "u8"]


def rounds(count):
    for number in range(PART, int(count * ROUNDS), PARTS):
        yield np.random.default_rng([SEED, number])


def random_coding(rng, values):
    """Attributes that pack the values, and mark some of them as missing."""
    attributes = {}
    some = lambda count: rng.choice(values.ravel(), count)  # noqa: E731
    if rng.random() < 0.5:
        attributes["_FillValue"] = some(1)[0]
    if values.dtype.kind == "i" and values.itemsize < 4 and rng.random() < 0.3:
        attributes["_Unsigned"] = "true"
    elif rng.random() < 0.3:
        attributes["missing_value"] = some(rng.integers(1, 4))
    # xarray unpacks wide numbers to float32 if scale_factor is one, and Weft does not.
    real = rng.choice([np.float32, np.float64]) if np.can_cast(values.dtype, "f4") else np.float64
    for key in ("scale_factor", "add_offset"):
        if rng.random() < 0.4:
            attributes[key] = real(rng.uniform(0.01, 3))
    return attributes


def write_random_file(rng, path, file_format):
    """Gives the names of its variables. In NetCDF-4, some lack their last records."""
    is_full = file_format == "NETCDF4"
    lengths = {name: rng.integers(1, 8) for name in ("time", "z", "y", "x")}
    names = []
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        file.setncatts({"title": "°C" * rng.integers(4), "levels": np.arange(2, 5, dtype="i2")})
        for name, length in lengths.items():
            file.createDimension(name, None if name == "time" else length)
        for number in range(rng.integers(1, 5)):
            axes = [name for name in lengths if rng.random() < 0.6]
            dtype = np.dtype(rng.choice(TYPES if is_full else CLASSIC_TYPES))
            values = abs(random_values(rng, np.dtype("f8"), [lengths[name] for name in axes]) * 9)
            values = np.asarray(values - 30 * (dtype.kind != "u")).astype(dtype)
            attributes = random_coding(rng, values)
            options = {"fill_value": attributes.pop("_FillValue", None)}
            if is_full and axes:
                options |= {"zlib": rng.random() < 0.5}
                options |= {"chunksizes": [rng.integers(1, lengths[name] + 1) for name in axes]}
            if is_full and rng.random() < 0.3:
                dtype, options["endian"] = dtype.newbyteorder(">"), "big"
            names.append(f"sea/v{number}" if is_full and rng.random() < 0.3 else f"v{number}")
            variable = file.createVariable(names[-1], dtype, axes, **options)
            variable.set_auto_maskandscale(False)
            variable.setncatts({"units": "m", **attributes})
            if "time" in axes and options["fill_value"] is not None:
                values = values[: rng.integers(len(values)) + 1]
            variable[tuple(map(slice, values.shape))] = values
    return names


def random_key(rng, shape):
    def along(length):
        if rng.random() < 0.3:
            return int(rng.integers(-length, length))
        bounds = [rng.choice([None, None, *range(-length - 1, length + 2)]) for _ in range(2)]
        return slice(*bounds, rng.choice([1, 1, 2, 3, -1, -2]))

    return tuple(map(along, shape))


def in_xarray(path, name, **options):
    group, _, leaf = name.rpartition("/")
    return xr.load_dataset(path, group=group or None, engine="netcdf4", **options)[leaf]


class Netcdf(Case):
    def setUp(self):
        super().setUp()
        self.enterContext(
            warnings.catch_warnings(action="ignore", category=xr.SerializationWarning)
        )
        self.path, self.copy = self.folder / "a.nc", self.folder / "copy.nc"
        self.server = self.serve()

    def serve(self, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        command = [BIN / "weft_netcdf_tests", "serve"]
        return self.enterContext(subprocess.Popen(command, cwd=self.folder, **pipes, **options))

    def ask(self, *words):
        print(*words, file=self.server.stdin)
        answer = self.server.stdout.readline()
        if answer != "ok\n":
            raise WeftError(answer)

    def load(self, name, dtype, key=(), how="load"):
        added = 5 - len(key)
        self.ask(how, "a.nc", name, np.dtype(dtype).name, *map(subscript, (None,) * added + key))
        return np.load(self.folder / "result.npy")[(0,) * added + (...,)]

    def refuses(self, cause):
        return self.assertRaisesRegex(WeftError, cause)

    def test_random_slices_are_decoded_as_by_xarray(self):
        for rng in rounds(16):
            for name in write_random_file(rng, self.path, rng.choice(FORMATS)):
                for how, decodes in (("load", True), ("load_stored", False)):
                    whole = in_xarray(self.path, name, mask_and_scale=decodes).values
                    for key in ((), random_key(rng, whole.shape), random_key(rng, whole.shape)):
                        np.testing.assert_array_equal(
                            self.load(name, whole.dtype, key, how),
                            whole[(*key, ...)],
                            f"{how} {name}{key} in round {rng.bit_generator.seed_seq.entropy}",
                            strict=True,
                        )

    def test_xarray_reads_the_values_and_attributes_that_weft_writes(self):
        for rng in rounds(8):
            names = write_random_file(rng, self.path, rng.choice(FORMATS))
            self.ask("copy", "a.nc", "copy.nc")
            for name in names:
                ours, theirs = in_xarray(self.copy, name), in_xarray(self.path, name)
                xr.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-5)
                self.assertEqual(ours.attrs, {"units": "m"})
            ours, theirs = (xr.load_dataset(path).attrs for path in (self.copy, self.path))
            np.testing.assert_equal(ours, theirs)

    def test_a_dataset_of_xarrays_is_the_same_after_weft(self):
        waves = np.arange(6).reshape(3, 2) * (1 + 2j)
        dataset = xr.Dataset(
            {
                "z": (("time", "x"), waves, {"names": ["é", "b"]}),
                "small": (("time", "x"), waves.astype("c8")),
                "land": ("x", [True, False]),
                "t2m": (("time", "x"), [[270.0, np.nan], [280.5, 290], [300, 310]]),
            },
            {"time": np.datetime64("2020-01-01", "ns") + np.arange(3) * np.timedelta64(6, "h")},
        )
        era5 = {"dtype": "i2", "scale_factor": 0.0017, "add_offset": 281.3, "_FillValue": -32767}
        options = {"engine": "netcdf4", "auto_complex": True}
        dataset.to_netcdf(self.path, unlimited_dims=["time"], encoding={"t2m": era5}, **options)
        self.ask("copy", "a.nc", "copy.nc")
        ours, theirs = (xr.load_dataset(path, **options) for path in (self.copy, self.path))
        xr.testing.assert_identical(ours, theirs)
        self.assertEqual(ours.dtypes, theirs.dtypes)
        self.assertEqual(
            (ours.t2m.encoding["dtype"], ours.encoding["unlimited_dims"]), ("i2", {"time"})
        )
        np.testing.assert_array_equal(self.load("t2m", "f4"), theirs.t2m.astype("f4"))

    def test_records_that_were_never_written_are_missing(self):
        for file_format in ("NETCDF3_CLASSIC", "NETCDF4"):
            with netCDF4.Dataset(self.path, "w", format=file_format) as file:
                file.createDimension("time", None)
                for name, count in (("f8", 5), ("f4", 3), ("i4", 3)):
                    file.createVariable(name, name, "time")[:count] = range(count)
            for name in ("f4", "i4"):
                found = self.load(name, "f8", (slice(None, None, 2),))
                np.testing.assert_array_equal(found, [0, 2, np.nan])
            with self.refuses("missing, and are stored as -2147483647"):
                self.load("i4", "i4")

    def test_short_variables_along_any_unlimited_dimensions(self):
        for rng in rounds(10):
            shape, written = rng.integers(3, 6, 3), rng.integers(1, 4, 3)
            is_unlimited = rng.random(3) < 0.6
            written = np.where(is_unlimited, written, shape)
            block = tuple(map(slice, written))
            expected = np.full(shape, np.nan)
            expected[block] = rng.random(written)
            with netCDF4.Dataset(self.path, "w") as file:
                for name, length, grows in zip("zyx", shape, is_unlimited, strict=True):
                    file.createDimension(name, None if grows else length)
                file.createVariable("long", "f8", tuple("zyx"))[:] = np.ones(shape)
                file.createVariable("short", "f8", tuple("zyx"))[block] = expected[block]
            for key in ((), random_key(rng, shape), random_key(rng, shape)):
                np.testing.assert_array_equal(self.load("short", "f8", key), expected[key])

    def test_a_truncated_file_is_refused(self):
        for rng in rounds(16):
            name = write_random_file(rng, self.path, rng.choice([*CLASSIC, "NETCDF4"]))[0]
            self.load(name, "f8", how="load_as")
            whole = self.path.read_bytes()
            # The last three bytes may be padding.
            for length in (len(whole) - 4, rng.integers(8, len(whole) - 4)):
                self.path.write_bytes(whole[:length])
                with self.refuses("truncated"):
                    self.load(name, "f8", how="load_as")

    def test_what_is_no_array_is_refused_and_a_vast_one_is_sliced(self):
        with netCDF4.Dataset(self.path, "w") as file:
            file.createDimension("n", 2**30)
            file.createVariable("vast", "f4", ("n", "n"), chunksizes=(4, 4))[-1, -1] = 7
            file.createVariable("names", str, ())
            file.createVariable("pair", file.createCompoundType(np.dtype("f4,f4"), "pairs"), ())
        self.assertEqual(self.load("vast", "f4", (-1, -1)), 7)
        for name, cause in {"vast": "elements", "names": "holds text", "pair": "structs"}.items():
            with self.refuses(cause):
                self.load(name, "f4")

    def test_strings_and_characters_are_read(self):
        stations = ["Oslo", "", "Tromsø"]
        for file_format in ("NETCDF3_CLASSIC", "NETCDF4"):
            xr.Dataset({"station": ("n", stations)}).to_netcdf(self.path, format=file_format)
            print("strings a.nc station", file=self.server.stdin)
            self.assertEqual(self.server.stdout.readline().split("|"), [*stations, "ok\n"])

    def test_truncating_is_xarrays_slicing(self):
        values = np.arange(10, dtype="i2").reshape(5, 2)
        variables = {"u": (("time", "x"), values), "across": (("x", "time"), values.T)}
        for coordinates in ({}, {"time": np.arange(5.0)}):
            whole = xr.Dataset(variables, coordinates)
            whole.to_netcdf(self.path, unlimited_dims=["time"])
            self.ask("truncate", "a.nc", "time", 2)
            xr.testing.assert_identical(xr.load_dataset(self.path), whole.isel(time=slice(2)))
        whole[["u"]].to_netcdf(self.path, format="NETCDF3_CLASSIC", unlimited_dims=["time"])
        with self.refuses("nccopy"):
            self.ask("truncate", "a.nc", "time", 2)

    def test_appended_records_outlive_a_kill(self):
        for file_format in (None, "NETCDF3_CLASSIC", "NETCDF4"):
            if file_format:
                old = xr.Dataset({"u": (("time", "x"), [[9.0, 9.0]])})
                old.to_netcdf(self.path, format=file_format, unlimited_dims=["time"])
            self.ask("append", "a.nc", "u", 3, 2)
            self.server.kill()
            self.server.wait()
            expected = [9] * bool(file_format) + [0, 1, 2]
            np.testing.assert_array_equal(in_xarray(self.path, "u")[:, 1], expected)
            self.server = self.serve()

    def test_a_file_whose_end_was_not_yet_noted_is_continued(self):
        """The superblock, which a kill may leave stale, is the file's first 48 bytes."""
        self.ask("append", "a.nc", "u", 1, 1000)
        stale = self.path.read_bytes()[:48]
        self.ask("append", "a.nc", "u", 2, 1000)
        self.copy.write_bytes(stale + self.path.read_bytes()[48:])
        self.ask("append", "copy.nc", "v", 3, 500)
        self.server.communicate()
        np.testing.assert_array_equal(in_xarray(self.copy, "u")[:3].T, [[0, 0, 1]] * 1000)

    def test_a_full_disk_is_an_error_that_keeps_the_old_file_and_the_records(self):
        xr.Dataset({"u": (("time", "x"), np.ones((1, 2**18)))}).to_netcdf(self.path)
        self.copy.write_text("old")
        self.server = self.serve(
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
        )
        with self.refuses('"copy.nc": File too large'):
            self.ask("copy", "a.nc", "copy.nc")
        with self.refuses('"run.nc": File too large'):
            self.ask("append", "run.nc", "u", 100, 2**14)
        self.server.communicate()
        self.assertEqual(self.server.returncode, 0)
        self.assertEqual(self.copy.read_text(), "old")
        np.testing.assert_array_equal(in_xarray(self.folder / "run.nc", "u")[:, -1], range(5))
        self.assertEqual(len(list(self.folder.iterdir())), 3)
