"""save_picture: Pillow decodes its files, and NumPy says what they should show."""

import numpy as np
from PIL import Image
from random_views import pick, strided_view
from session import TYPES, Case, WeftError, kind, plain

SEQUENTIAL, DIVERGING, GREY = range(3)
NAN = [255, 0, 255]


def shades(values, low=None, high=None):
    """Each value's position between the limits."""
    x = plain(values)
    x = (np.abs(x.astype("complex128")) if kind(x.dtype) == 3 else x).astype(np.longdouble)
    finite = np.array([0, 1], np.longdouble) if values.dtype == bool else x[np.isfinite(x)]
    low, high = finite.min() if low is None else low, finite.max() if high is None else high
    return np.clip((x - low) / (high - low) if high > low else np.sign(x - low) + 0.5, 0, 1)


def block_means(values, rows, columns):
    def sums(x):
        x = np.add.reduceat(x, range(0, x.shape[0], rows), 0)
        return np.add.reduceat(x, range(0, x.shape[1], columns), 1)

    return sums(values) / sums(np.ones_like(values))


def lightness(pixels):
    """CIE L*, which is not the space that Weft interpolates in."""
    levels = pixels / 255
    light = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    return 116 * np.cbrt(light @ [0.2126, 0.7152, 0.0722]) - 16


class Pictures(Case):
    def setUp(self):
        super().setUp()
        self.path = self.temporary_path("a picture é.PNG")

    def draw(self, values, vmin=None, vmax=None, cmap=GREY, lower=0, bar=False, path=None):
        handle = self.put(values) if isinstance(values, np.ndarray) else values
        limits = [
            word for x in (vmin, vmax) for word in ([False] if x is None else [True, float(x)])
        ]
        self.tool("draw_picture", bytes(path or self.path), handle, *limits, cmap, lower, bar)
        with Image.open(self.path) as picture:
            return np.asarray(picture).astype(int)

    def assert_shows(self, pixels, expected):
        """Each cell is a rectangle of whole pixels, in grey or in the colour of NaN."""
        cells = 255 * np.atleast_3d(expected).astype(float) * np.ones(pixels.shape[2])
        cells[np.isnan(cells).any(2)] = [*NAN, 255][: pixels.shape[2]]
        for axis in (0, 1):
            cells = cells.repeat(pixels.shape[axis] // cells.shape[axis], axis)
        self.assertEqual(pixels.shape, cells.shape, self.log)
        self.assertLess(np.abs(pixels - cells).max(), 0.7, self.log)

    def test_random_views(self):
        for index, rng in self.numbered_rounds(len(TYPES)):
            dtype, shape = (
                TYPES[index % len(TYPES)],
                (pick(rng, [1, 2, 7]), pick(rng, [1, 30, 600])),
            )
            handle, values = strided_view(self, rng, dtype, shape)[0]
            limits, lower = pick(rng, [(None, None), (-2, 3.5)]), rng.integers(2)
            expected = shades(values, *limits)
            self.assert_shows(self.draw(handle, *limits, lower=lower), expected[:: 1 - 2 * lower])

    def test_hard_ranges_whole_and_reduced(self):
        ramp = np.linspace(0, 1, 4100)
        steps = np.arange(4100) // 800
        rows = [
            1e9 + ramp,
            1.7e308 * (2 * ramp - 1),
            5e-324 * steps,
            np.full(4100, 3.0),
            np.where(steps == 1, np.inf, np.where(steps == 3, -np.inf, ramp)),
            np.where(np.arange(4100) % 1000 == 0, np.nan, ramp),
            2**62 + steps,
            np.uint64(2**64 - 9) + steps.astype("uint64"),
        ]
        for row in rows:
            self.assert_shows(self.draw(row[::100]), shades(row[None, ::100]))
            self.assert_shows(self.draw(row), block_means(shades(row[None]), 1, 3))
        times = np.where(steps == 2, -(2**63), steps)
        self.assert_shows(self.draw(times, 1, 4), block_means(shades(times[None], 1, 4), 1, 3))

    def test_a_large_formula_is_reduced_and_keeps_its_nan(self):
        rng = next(self.rounds(1))
        column, row = rng.random((2051, 1), "float32"), rng.random(259, "float32")
        row[0], column[2050] = 0, 0
        pixels = self.draw(self.op("divide", self.put(column), self.put(row)), 0, 2)
        self.assert_shows(pixels, block_means(shades(column / row, 0, 2), 2, 2))
        self.assertEqual(np.argwhere((pixels == NAN).all(2)).tolist(), [[1025, 0]])

    def test_colours(self):
        rng = next(self.rounds(1))
        photograph = rng.integers(20, 200, (5, 6, 3), "uint8")
        self.assert_shows(self.draw(photograph, bar=True), photograph / 255)
        self.assert_shows(
            self.draw(photograph[None] * np.float32(2)), photograph / photograph.max()
        )
        translucent = rng.random((2100, 3, 4))
        translucent[7, 1, 2] = np.nan
        self.assert_shows(self.draw(translucent), block_means(translucent, 2, 1))

    def test_the_maps_are_even_in_lightness(self):
        ramp = np.linspace(-1, 1, 601)
        colours = self.draw(ramp, cmap=SEQUENTIAL)[0]
        np.testing.assert_allclose(lightness(colours), np.linspace(15, 91, 601), atol=2.5)
        colours = self.draw(ramp, cmap=DIVERGING)[0]
        np.testing.assert_allclose(lightness(colours), 96.5 - 67 * np.abs(ramp), atol=2.5)
        np.testing.assert_array_equal(
            np.sign(colours[::20, 0] - colours[::20, 2]), np.sign(range(-15, 16))
        )
        # Zero keeps the centre, whatever the data and the limits.
        np.testing.assert_allclose(self.draw(ramp[100:], cmap=DIVERGING)[0], colours[100:], atol=1)
        np.testing.assert_allclose(
            self.draw(ramp, -0.5, 1, DIVERGING)[0, 150:], colours[150:], atol=1
        )
        np.testing.assert_array_equal(self.draw(ramp, None, 1, DIVERGING)[0], colours)

    def test_the_bar_runs_through_the_map_and_shows_nan(self):
        for values in ([[0, 1]], [[0, 1, np.nan]], [[np.nan]], [[np.inf, -np.inf]]):
            values = np.array(values, float)
            alone, whole = self.draw(values), self.draw(values, bar=True)
            np.testing.assert_array_equal(whole[: alone.shape[0], : alone.shape[1]], alone)
            bar, labels = whole[:, alone.shape[1] + 20], whole[:, alone.shape[1] + 40 :]
            self.assertEqual((bar == NAN).all(1).any(), np.isnan(values).any())
            self.assertGreater(len(set(bar[:, 0])), 190)
            self.assertTrue(bar[12, 0] == 255 and (np.diff(bar[12:200, 0]) <= 0).all())
            self.assertEqual(set(labels.flat), {0, 255})

    def test_a_refusal_keeps_the_old_file(self):
        self.path.write_text("old")
        square = np.ones((2, 2))
        for message, values, options in [
            ("no elements", np.ones((0, 3)), {}),
            (r"\(3, 5, 5\).*slice.*permute", np.ones((3, 5, 5)), {}),
            ("above vmax", square, {"vmin": 2, "vmax": 1}),
            ("must be finite", square, {"vmax": np.inf}),
            (r"u\.jpg.*end in \.png", square, {"path": self.path.with_name("u.jpg")}),
            ("cannot write", square, {"path": self.path / "u.png"}),
        ]:
            with self.assertRaisesRegex(WeftError, message):
                self.draw(values, **options)
        self.assertEqual([path.read_text() for path in self.path.parent.iterdir()], ["old"])
