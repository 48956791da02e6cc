"""The molecular dynamics example, against all pairs in NumPy."""

import re

import imageio.v3 as imageio
import numpy as np
from harness import BIN, Case

SIDE, WIDTH, CUTOFF, DT = 6, 1.8 * 6, 2.5, 0.005
TEMPERATURES = (0.3, 2.0)


def forces_and_energy(x):
    """The force on each particle, and the potential energy of the average one."""
    gaps = x[:, None] - x
    gaps -= WIDTH * np.rint(gaps / WIDTH)
    r2 = (gaps**2).sum(-1) + np.diag(np.full(len(x), np.inf))
    is_near = r2 < CUTOFF**2
    forces = ((is_near * (48 * r2**-7 - 24 * r2**-4))[..., None] * gaps).sum(1)
    return forces, (is_near * 2 * (r2**-6 - r2**-3 - CUTOFF**-12 + CUTOFF**-6)).sum() / len(x)


class Molecules(Case):
    def run_at(self, *temperatures):
        printed = self.output(BIN / "molecules", str(SIDE), "4", "m", *map(str, temperatures))
        energies = [line.split() for line in re.findall(r"energies \[(.*)\]", printed)]
        return np.load(self.folder / "m.npy"), np.array(energies, float)

    def test_each_replica_follows_newtons_laws(self):
        ensemble, (before, after) = self.run_at(*TEMPERATURES)
        np.testing.assert_allclose(after, before, atol=5e-3, rtol=0)
        for (x, v, forces), temperature, energy in zip(ensemble, TEMPERATURES, after, strict=True):
            expected, potential = forces_and_energy(x)
            np.testing.assert_allclose(forces, expected, atol=1e-10, rtol=0)
            self.assertAlmostEqual(potential + np.mean(v**2), energy, delta=1e-6)
            # Retracing the 50 free steps must lead to where the thermostat left it.
            for _ in range(50):
                x = x - DT / 2 * v
                v = v - DT * forces_and_energy(x)[0]
                x = x - DT / 2 * v
            self.assertAlmostEqual(np.mean(v**2), temperature, delta=1e-9)
        self.assertEqual(imageio.imread(self.folder / "m.png").shape, (400, 2 * 408, 3))

        (alone,), _ = self.run_at(TEMPERATURES[1])
        np.testing.assert_allclose(ensemble[1], alone, atol=1e-6, rtol=0)

    def test_bad_arguments(self):
        for arguments in (["4"], ["6", "4", "m", "-1"]):
            self.assertIn("usage", self.refusal(BIN / "molecules", *arguments))
