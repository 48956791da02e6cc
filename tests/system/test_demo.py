"""The denoiser, on real photographs and fields, against scikit-image's own."""

import io
import struct
import zlib

import numpy as np
from harness import BIN, Case
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin
from skimage import data, restoration

DENOISE = BIN / "denoise"
# Each new shape costs a compilation, so the tests share these.
COLOUR = data.astronaut()[100:120, 200:230]
GREY = data.camera()[100:120, 200:230]
FIELD = (
    0.2
    + 0.6 * (GREY - GREY.min()) / np.ptp(GREY)
    + np.random.default_rng(1).normal(0, 0.02, GREY.shape)
)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def reference(image):
    # scikit-image counts the unchanged start as its first iteration.
    image = image.astype(float)
    return restoration.denoise_tv_chambolle(
        image,
        0.1 * np.ptp(image),
        eps=0,
        max_num_iter=201,
        channel_axis=2 if image.ndim == 3 else None,
    )


def encoded(samples, kind="PNG", **options):
    file = io.BytesIO()
    image = samples if isinstance(samples, Image.Image) else Image.fromarray(samples)
    image.save(file, kind, **options)
    return file.getvalue()


def deep_png(samples):
    """16 bits with any channels, interlaced. Pillow writes neither."""
    height, width, channels = samples.shape
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [row for y, x, dy, dx in passes for row in samples[y::dy, x::dx].astype(">u2")]
    file = io.BytesIO(b"\x89PNG\r\n\x1a\n")
    file.seek(8)
    header = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 1)
    PngImagePlugin.putchunk(file, b"IHDR", header)
    PngImagePlugin.putchunk(
        file, b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    )
    PngImagePlugin.putchunk(file, b"IEND")
    return file.getvalue()


def deep_samples(path):
    """Pillow keeps one byte of a 16-bit colour sample, so this decodes the file for each byte."""

    def decoded(raw_mode):
        with Image.open(path) as image:
            image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
            return np.array(image)

    with Image.open(path) as image:
        mode = image.tile[0].args
    if mode == "I;16B":
        return decoded(mode)[..., None]
    if mode == "LA;16B":
        return decoded("RGBA").view(">u2")
    return 256 * decoded(mode).astype(int) + decoded(mode.replace("16B", "16L"))


class DemoCase(Case):
    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def picture(self, name):
        return Image.open(io.BytesIO((self.folder / name).read_bytes()))

    def denoised_picture(self, contents):
        (self.folder / "in.png").write_bytes(contents)
        self.output(DENOISE, "in.png", "out.png")
        return self.picture("out.png")

    def denoised_field(self, field):
        np.save(self.folder / "in.npy", field)
        self.report = self.output(DENOISE, "in.npy", "out.npy")
        return np.load(self.folder / "out.npy")

    def assert_denoised(self, result, noisy):
        np.testing.assert_allclose(result, reference(np.asarray(noisy)), rtol=0, atol=0.6)


class Pictures(DemoCase):
    def test_a_photograph(self):
        photograph = data.astronaut()[60:200, 150:301]
        opacity = data.camera()[:140, :151, None]
        (self.folder / "my photo.PNG").write_bytes(encoded(np.dstack([photograph, opacity])))
        self.assertRegex(
            self.output(DENOISE, "my photo.PNG", "clean"), r"device: +\S+\nthroughput: \d"
        )
        self.assertIn("200/200", self.errors)
        clean = np.load(self.folder / "clean.npy")
        error = np.abs(clean - reference(photograph / 255))
        # Near saturated pixels rounding grows: scikit-image's own float result is off by 1.5e-4.
        self.assertLess(error.max(), 5e-4)
        self.assertLess(error.mean(), 1e-6)
        picture = np.array(self.picture("clean.png"))
        np.testing.assert_allclose(picture[..., :3], 255 * clean, atol=0.501)
        np.testing.assert_array_equal(picture[..., 3:], opacity)

    def test_with_no_input_it_removes_the_noise_that_it_made(self):
        self.assertRegex(self.output(DENOISE, WEFT_DEVICE="cpu"), r"removed: +0\.09")
        self.assertEqual(set(self.files()), {"denoised.npy", "denoised.png"})

    def test_twelve_bit_data_keep_sixteen_bits(self):
        opacity = 257 * GREY[..., None].astype(int) + 1
        for colours in 16 * GREY[..., None].astype(int) + 3, 16 * COLOUR.astype(int) + 3:
            for samples in colours, np.dstack([colours, opacity]):
                self.denoised_picture(deep_png(samples))
                result, count = deep_samples(self.folder / "out.png"), colours.shape[2]
                self.assert_denoised(result[..., :count], colours)
                np.testing.assert_array_equal(result[..., count:], samples[..., count:])

    def test_a_hot_pixel_does_not_flatten_a_dim_picture(self):
        samples = GREY.astype("uint16") + 500
        samples[:, -1] = 65535
        result = np.array(self.denoised_picture(encoded(samples)))
        self.assert_denoised(result[:, :-1], samples[:, :-1])
        self.assertTrue((result[:, -1] == 65535).all())

    def test_palettes_and_low_depths_give_eight_bits(self):
        palette = Image.fromarray(COLOUR).quantize(16)
        for image, options, mode in [
            (palette, {"bits": 4}, "RGB"),
            (palette, {"transparency": bytes(range(100, 116))}, "RGBA"),
            (Image.fromarray(GREY > GREY.mean()), {}, "L"),
        ]:
            contents = encoded(image, **options)
            result, source = (
                self.denoised_picture(contents),
                Image.open(io.BytesIO(contents)).convert(mode),
            )
            self.assertEqual((result.mode, (self.folder / "out.png").read_bytes()[24]), (mode, 8))
            result, source = np.atleast_3d(result, source)
            self.assert_denoised(result[..., :3], source[..., :3])
            np.testing.assert_array_equal(result[..., 3:], source[..., 3:])

    def test_a_hidden_colour_does_not_bleed(self):
        samples = COLOUR.copy()
        samples[:, 20:] = 255, 0, 255
        result = np.array(self.denoised_picture(encoded(samples, transparency=(255, 0, 255))))
        self.assert_denoised(result[:, :20, :3], COLOUR[:, :20])
        self.assertTrue((result[:, :20, 3] == 255).all())
        self.assertTrue((result[:, 20:] == (255, 0, 255, 0)).all())

    def test_every_orientation_comes_out_upright(self):
        for kind, orientation in [*(("JPEG", k) for k in range(1, 9)), ("PNG", 3), ("PNG", 6)]:
            exif = Image.Exif()
            exif.endian = "<>"[orientation % 2]
            exif[ExifTags.Base.Orientation] = orientation
            stored = GREY.T if orientation > 4 else GREY
            contents = encoded(stored, kind, exif=exif, dpi=(100, 300), progressive=orientation > 6)
            result = self.denoised_picture(contents)
            self.assert_denoised(result, ImageOps.exif_transpose(Image.open(io.BytesIO(contents))))
            self.assertNotIn(ExifTags.Base.Orientation, result.getexif())
            dpi = (300, 100) if orientation > 4 else (100, 300)
            np.testing.assert_allclose(result.info["dpi"], dpi, atol=0.02)

    def test_the_meaning_of_colours_is_kept(self):
        # This profile is too long for one of a JPEG's markers.
        tail = np.random.default_rng(2).bytes(70000)
        long_profile = struct.pack(">I", len(PROFILE) + len(tail)) + PROFILE[4:] + tail
        for kind, profile in ("PNG", PROFILE), ("JPEG", PROFILE), ("JPEG", long_profile):
            contents = encoded(COLOUR, kind, icc_profile=profile)
            result = self.denoised_picture(contents)
            self.assertEqual(result.info, {"icc_profile": profile})
            self.assert_denoised(result, Image.open(io.BytesIO(contents)))
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"sRGB", b"\1")
        chunks.add(b"gAMA", struct.pack(">I", 45455))
        chunks.add(
            b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
        )
        contents = encoded(COLOUR, pnginfo=chunks, dpi=(50800, 25400))
        result = self.denoised_picture(contents)
        self.assertEqual(len(result.info), 4)
        self.assertEqual(result.info, Image.open(io.BytesIO(contents)).info)
        self.assert_denoised(result, COLOUR)

    def test_a_camera_s_resolution_is_kept(self):
        exif, tags = Image.Exif(), ExifTags.Base
        exif.update({tags.XResolution: 400.0, tags.YResolution: 200.0, tags.ResolutionUnit: 3})
        result = self.denoised_picture(encoded(GREY, "JPEG", exif=exif))
        np.testing.assert_allclose(result.info["dpi"], (1016, 508))


class Fields(DemoCase):
    def test_a_field_keeps_its_units(self):
        field = np.asfortranarray(GREY, ">i2") * 40 - 3000
        np.save(self.folder / "field.npy", field)
        self.output(DENOISE, "field.npy")
        np.testing.assert_allclose(
            np.load(self.folder / "denoised.npy"), reference(field), atol=0.2
        )
        self.assertEqual(np.ptp(self.picture("denoised.png")), 255)

    def test_an_archive_of_one_array(self):
        field = COLOUR.astype("int64")
        np.savez_compressed(self.folder / "in.npz", counts=field)
        self.output(DENOISE, "in.npz", "out.npy")
        np.testing.assert_allclose(np.load(self.folder / "out.npy"), reference(field), atol=0.1)

    def test_extreme_units_cost_no_digits(self):
        for offset, scale in [(1e8, 1), (0, 1e25), (0, 1e-60)]:
            result = (self.denoised_field(offset + scale * FIELD) - offset) / scale
            np.testing.assert_allclose(result, reference(FIELD), atol=1e-5)

    def test_a_masked_region_is_a_border(self):
        for fills, field, width in [
            ([-9999], FIELD, 20),
            ([-9999, -8888, 1e20], FIELD, 5),
            ([9.96921e36], FIELD.astype("float32"), 20),
            ([np.nan, np.inf, -np.inf], FIELD, 20),
            ([0], 280 + 30 * FIELD, 20),
            ([-32768], GREY.astype("int16"), 5),
            ([-9999], np.full_like(FIELD, 0.5) + np.eye(20, 30), 20),
        ]:
            with self.subTest(fills=fills):
                masked = field.copy()
                masked[:, width:] = np.resize(fills, 30 - width)
                result = self.denoised_field(masked)
                np.testing.assert_array_equal(result[:, width:], masked[:, width:])
                data = field[:, :width]
                np.testing.assert_allclose(
                    result[:, :width], reference(data), rtol=0, atol=1e-4 * np.ptp(data)
                )

    def test_fill_values_and_hot_pixels_spoil_nothing(self):
        rng = np.random.default_rng(3)
        clean = reference(FIELD)
        for outliers in [-9999], [np.nan], [6], rng.uniform(10, 60, 12), [-999, 40, 1e20]:
            field, rest = FIELD.copy(), np.ones(FIELD.shape, bool)
            spots = rng.choice(field.size, len(outliers), replace=False)
            field.flat[spots], rest.flat[spots] = outliers, False
            np.save(self.folder / "in.npy", field)
            self.assertRegex(
                self.output(DENOISE, "in.npy", "out"), f"unchanged: +{len(outliers)} of 600"
            )
            result = np.load(self.folder / "out.npy")
            np.testing.assert_array_equal(result.flat[spots], outliers)
            # A missing pixel no longer pulls at its neighbours.
            self.assertLess(np.abs(result - clean)[rest].mean(), 3e-4 * len(outliers))
            shades = 255 * (result[rest] - result[rest].min()) / np.ptp(result[rest])
            np.testing.assert_allclose(np.array(self.picture("out.png"))[rest], shades, atol=0.501)

    def test_an_honest_field_has_no_outliers(self):
        rng = np.random.default_rng(4)
        y, x = np.indices(FIELD.shape)
        for name, field in {
            "a long tail": rng.lognormal(0, 2, FIELD.shape),
            "a decade in each column": FIELD * 10.0**x,
            "a star": FIELD + 1000 * np.exp(-((x - 9) ** 2 + (y - 7) ** 2) / 2),
            "a bright patch": FIELD + 100 * ((x < 4) & (y < 4)),
            "a cliff": FIELD + 1e4 * (x < 15),
            "a phantom": data.shepp_logan_phantom()[::20, :390:13],
        }.items():
            with self.subTest(name):
                result = self.denoised_field(field)
                self.assertNotIn("unchanged", self.report)
                np.testing.assert_allclose(
                    result, reference(field), rtol=0, atol=1e-4 * np.ptp(field)
                )

    def test_a_field_with_nothing_to_denoise_stays(self):
        for field in np.ones_like(FIELD), np.nan * FIELD, np.where(FIELD > 0.5, 0.5, -9999):
            np.testing.assert_array_equal(self.denoised_field(field), field)


class Files(DemoCase):
    def setUp(self):
        super().setUp()
        np.save(self.folder / "in.npy", FIELD)

    def test_it_writes_only_the_named_file(self):
        for name, start in ("x.png", b"\x89PNG"), ("x.npy", b"\x93NUM"), ("in.PNG", b"\x89PNG"):
            for own in "x.png", "x.npy":
                (self.folder / own).write_text("my own")
            before = self.files()
            self.output(DENOISE, "in.npy", name)
            after = self.files()
            self.assertEqual(after.pop(name)[:4], start)
            before.pop(name, None)
            self.assertEqual(after, before)

    def test_a_file_that_was_not_named_is_backed_up(self):
        (self.folder / "x0.5.npy").write_text("my own")
        self.assertIn("x0.5.npy.~1~", self.output(DENOISE, "in.npy", "x0.5"))
        self.output(DENOISE, "in.npy", "x0.5")
        files = self.files()
        self.assertEqual(files["x0.5.npy.~1~"], b"my own")
        self.assertEqual(files["x0.5.npy.~2~"], files["x0.5.npy"])
        self.assertEqual(files["x0.5.png.~1~"], files["x0.5.png"])

    def test_a_picture_is_replaced_whole_or_not_at_all(self):
        old, link = self.folder / "old.png", self.folder / "link.png"
        old.write_text("my own")
        old.chmod(0o600)
        link.symlink_to(old)
        ballast = np.random.default_rng(5).bytes(1_000_000)
        (self.folder / "in.png").write_bytes(encoded(GREY, icc_profile=ballast))
        before = self.files()
        little_room = ["sh", "-c", 'trap "" XFSZ; ulimit -f 900; exec "$@"', "sh"]
        errors = self.refusal(*little_room, DENOISE, "in.png", "link.png")
        self.assertIn('cannot write "link.png": File too large', errors)
        self.assertEqual(self.files(), before)
        self.output(DENOISE, "in.png", "link.png")
        self.assertEqual(self.picture("old.png").size, (30, 20))
        self.assertEqual(old.stat().st_mode & 0o777, 0o600)

    def test_bad_input_is_named_and_nothing_is_written(self):
        np.save(self.folder / "line.npy", np.zeros(5))
        np.save(self.folder / "complex.npy", 1j * FIELD)
        np.savez(self.folder / "two.npz", depth=FIELD, salt=FIELD)
        png, jpeg = encoded(COLOUR), encoded(COLOUR, "JPEG")
        for name, contents in {
            "text.png": b"no picture",
            "short.png": png[:-200],
            "flipped.png": png[:200] + bytes([png[200] ^ 1]) + png[201:],
            "short.jpg": jpeg[:-50],
            "holed.jpg": jpeg[:-100] + jpeg[-2:],
            "inks.jpg": encoded(Image.fromarray(COLOUR).convert("CMYK"), "JPEG"),
        }.items():
            (self.folder / name).write_bytes(contents)
        (self.folder / "alias.npy").symlink_to("in.npy")
        before = self.files()
        for arguments, cause in [
            (["line.npy"], r"shape \(5,\)"),
            (["complex.npy"], "complex"),
            (["two.npz"], "depth.*salt"),
            (["text.png"], "neither a PNG nor a JPEG"),
            (["short.png"], "short.png.* truncated"),
            (["flipped.png"], "damaged"),
            (["short.jpg"], "short.jpg.*Premature end"),
            (["holed.jpg"], "damaged"),
            (["inks.jpg"], "CMYK"),
            (["absent.png"], "no such file"),
            (["in.npy", "in.npy"], "would replace the input"),
            (["in.npy", "in"], "would replace the input"),
            (["in.npy", "alias.npy"], "would replace the input"),
            (["in.npy", "out.jpg"], r"formats are \.png and \.npy"),
            (["in.npy", "absent/out"], "no folder"),
            (["a", "b", "c"], "usage"),
        ]:
            self.assertRegex(self.refusal(DENOISE, *arguments), cause)
        self.assertEqual(self.files(), before)
