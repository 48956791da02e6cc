"""The denoiser, on a real photograph, against scikit-image's own."""

import imageio.v3 as imageio
import numpy as np
from harness import BIN, Case
from skimage import data, restoration

DENOISE = BIN / "denoise"


def reference(image, **options):
    # scikit-image counts the unchanged start as its first iteration.
    weight = 0.1 * np.ptp(image)
    return restoration.denoise_tv_chambolle(
        image.astype(float), weight, eps=0, max_num_iter=201, **options
    )


class Demo(Case):
    def test_a_photograph(self):
        photograph = data.astronaut()[60:200, 150:301]
        opacity = data.camera()[:140, :151, None]
        imageio.imwrite(
            self.folder / "my photo.PNG", np.concatenate([photograph, opacity], 2), extension=".png"
        )
        self.assertRegex(
            self.output(DENOISE, "my photo.PNG", "clean.png"), r"device: +\S+\nthroughput: \d"
        )
        expected = reference(photograph / 255, channel_axis=2)
        error = np.abs(np.load(self.folder / "clean.npy") - expected)
        # Near saturated pixels rounding grows: scikit-image's own float result is off by 1.5e-4.
        self.assertLess(error.max(), 5e-4)
        self.assertLess(error.mean(), 1e-6)
        picture = imageio.imread(self.folder / "clean.png")
        np.testing.assert_allclose(
            picture[..., :3], 255 * np.load(self.folder / "clean.npy"), atol=0.501
        )
        np.testing.assert_array_equal(picture[..., 3:], opacity)

    def test_a_field_keeps_its_units(self):
        field = np.asfortranarray(data.camera()[100:190, 200:333], ">i2") * 40 - 3000
        np.save(self.folder / "field.npy", field)
        self.output(DENOISE, "field.npy")
        np.testing.assert_allclose(
            np.load(self.folder / "denoised.npy"), reference(field), atol=0.2
        )
        self.assertEqual(np.ptp(imageio.imread(self.folder / "denoised.png")), 255)

    def test_extreme_units_cost_no_digits(self):
        field = data.camera()[:20, :30] / 255
        for offset, scale in [(1e8, 1), (0, 1e25), (0, 1e-60)]:
            np.save(self.folder / "field.npy", offset + scale * field)
            self.output(DENOISE, "field.npy")
            result = (np.load(self.folder / "denoised.npy") - offset) / scale
            np.testing.assert_allclose(result, reference(field), atol=1e-6)

    def test_a_sixteen_bit_picture_keeps_its_depth(self):
        levels = np.arange(600, dtype="uint16").reshape(20, 30) % 37 + 30000
        imageio.imwrite(self.folder / "deep.png", levels)
        self.output(DENOISE, "deep.png")
        np.testing.assert_allclose(
            np.load(self.folder / "denoised.npy"), reference(levels / 65535), atol=1e-6
        )

    def test_with_no_input_it_removes_the_noise_that_it_made(self):
        self.assertRegex(self.output(DENOISE, WEFT_DEVICE="cpu"), r"removed: +0\.09")
        self.assertIn("200/200", self.errors)

    def test_bad_input_is_named_and_nothing_is_written(self):
        np.save(self.folder / "line.npy", np.zeros(5))
        np.save(self.folder / "holes.npy", np.array([[1, np.nan]]))
        (self.folder / "text.png").write_text("no picture")
        for arguments, cause in [
            (["line.npy"], r"shape \(5,\)"),
            (["holes.npy"], "NaN"),
            (["text.png"], "as a picture"),
            (["absent.png"], "no such file"),
            (["holes.npy", "holes.png"], "would replace the input"),
            (["holes.npy", "absent/out"], "no folder"),
            (["a", "b", "c"], "usage"),
        ]:
            self.assertRegex(self.refusal(DENOISE, *arguments), cause)
        self.assertEqual(len(list(self.folder.iterdir())), 3)
