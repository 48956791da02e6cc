"""The turbulence example, against the same equations in NumPy."""

import imageio.v3 as imageio
import numpy as np
from harness import BIN, Case


def advance(vorticity, steps):
    """In flux form, and by plain Runge-Kutta with no integrating factor."""
    size = len(vorticity)
    kx, ky = np.meshgrid(*[np.fft.fftfreq(size, 1 / size)] * 2)
    k2, dt = kx**2 + ky**2, 1 / size

    def rate(w):
        stream = w / np.maximum(k2, 1)
        u, v, field = (np.fft.ifft2(f).real for f in (1j * ky * stream, -1j * kx * stream, w))
        flux = 1j * kx * np.fft.fft2(u * field) + 1j * ky * np.fft.fft2(v * field)
        return -flux * (np.maximum(abs(kx), abs(ky)) < size / 3) - 64 / size**2 * k2 * w

    w = np.fft.fft2(vorticity.astype(float))
    for _ in range(steps):
        a = rate(w)
        b = rate(w + dt / 2 * a)
        c = rate(w + dt / 2 * b)
        w = w + dt / 6 * (a + 2 * b + 2 * c + rate(w + dt * c))
    return np.fft.ifft2(w).real


class Turbulence(Case):
    def test_it_follows_the_equations(self):
        for size in (48, 45):
            self.assertIn(
                "step 0: energy 0.5,", self.output(BIN / "turbulence", str(size), "40", "w")
            )
            first, last = (np.load(self.folder / f"w-{frame}.npy") for frame in (0, 4))
            self.assertGreater(np.abs(last - first).max(), 0.5)
            np.testing.assert_allclose(last, advance(first, 40), atol=2e-3, rtol=0)
            picture = imageio.imread(self.folder / "w-4.png").astype(int)
            zoom = 512 // size
            picture = picture[::zoom, ::zoom][:size, :size]
            clear = np.abs(last) > 0.2
            np.testing.assert_array_equal(
                (picture[..., 0] > picture[..., 2])[clear], last[clear] > 0
            )

    def test_bad_arguments(self):
        self.assertIn("usage", self.refusal(BIN / "turbulence", "large"))
        self.assertIn("cannot write", self.refusal(BIN / "turbulence", "16", "4", "absent/w"))
