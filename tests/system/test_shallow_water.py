"""The model on the sphere, against an exact solution and the same equations in NumPy."""

import importlib.util
import os
import re
import resource
import signal
import subprocess

import h5py
import imageio.v3 as imageio
import numpy as np
from harness import BIN, Case
from scipy import special

RADIUS, ROTATION, GRAVITY = 6.37122e6, 7.292e-5, 9.80616


class Reference:
    """On a full Gaussian grid, with SciPy's Legendre functions and their derivatives."""

    def __init__(self, truncation):
        self.mu, self.weights = special.roots_legendre(2 * truncation + 2)
        tables = special.assoc_legendre_p_all(truncation, truncation, self.mu, norm=True, diff_n=1)
        self.m, self.n = np.ogrid[: truncation + 1, : truncation + 1]
        # SciPy's have the Condon-Shortley phase, and a mean square of a half.
        signs = 2**0.5 * (-1.0) ** self.m[..., None]
        self.p, self.slopes = signs * tables[:, :, : truncation + 1].transpose(0, 2, 1, 3)
        self.cos2 = 1 - self.mu[:, None] ** 2
        self.laplacian = -self.n * (self.n + 1) / RADIUS**2

    def grid(self, x, table):
        waves = np.einsum("mn,mnj->jm", x, table)
        return np.fft.irfft(waves, 2 * len(self.mu), norm="forward")

    def spectrum(self, field, table):
        waves = np.fft.rfft(field, norm="forward")[:, : len(table)]
        return np.einsum("jm,mnj->mn", waves * self.weights[:, None] / 2, table)

    def div(self, east, north):
        """Of a field whose components are multiplied by the cosine of the latitude."""
        along = 1j * self.m * self.spectrum(east / self.cos2, self.p)
        return (along - self.spectrum(north, self.slopes)) / RADIUS

    def rate(self, state):
        stream, potential = state[:2] / np.where(self.n > 0, self.laplacian, np.inf) / RADIUS
        u = self.grid(1j * self.m * potential, self.p) - self.cos2 * self.grid(stream, self.slopes)
        v = self.grid(1j * self.m * stream, self.p) + self.cos2 * self.grid(potential, self.slopes)
        spin = self.grid(state[0], self.p) + 2 * ROTATION * self.mu[:, None]
        h = self.grid(state[2], self.p)
        head = self.spectrum((u * u + v * v) / (2 * self.cos2) + GRAVITY * h, self.p)
        curl = self.div(spin * v, -spin * u)
        return np.stack(
            [-self.div(spin * u, spin * v), curl - self.laplacian * head, -self.div(h * u, h * v)]
        )

    def after_a_day(self, state, steps):
        dt = 86400 / steps
        for _ in range(steps):
            stage = state
            for k in (4, 3, 2, 1):
                stage = state + dt / k * self.rate(stage)
            state = stage * np.exp(-dt / 3600 * (self.laplacian / self.laplacian.min()) ** 4)
        return state


class ShallowWater(Case):
    def figures(self, *arguments):
        printed = self.output(BIN / "shallow_water", *arguments)
        return lambda name: np.array(re.findall(rf"{name} ([-+.e\d]+)", printed), float)

    def test_a_balanced_flow_is_steady_at_any_tilt(self):
        figures = self.figures("steady", "5")
        for norm in ("l1", "l2", "max"):
            np.testing.assert_allclose(figures(norm), np.zeros(3), atol=1e-12, strict=True)

    def test_the_jet_follows_the_equations(self):
        figures = self.figures("jet", "10")
        states = np.load(self.folder / "jet.npy")[..., :-1]
        reference = Reference(10)
        expected = reference.after_a_day(states[1], 24)
        for ours, theirs, before in zip(states[2], expected, states[1], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6 * abs(theirs - before).max(), rtol=0)
        # The bump adds a third of a metre to the mean height.
        np.testing.assert_allclose(states[:, 2, 0, 0], 10000.333, atol=0.1)
        np.testing.assert_allclose(states[:, 2, 0, 0], states[0, 2, 0, 0], rtol=1e-14)
        self.assertLessEqual(np.diff(figures("energy")).max(), 0, "damping only removes energy")
        self.assertEqual(imageio.imread(self.folder / "jet.png").shape, (400, 1200, 4))
        with self.subTest("xarray"):
            self.check_in_xarray(reference, states[2])

    def check_in_xarray(self, reference, last_state):
        if not importlib.util.find_spec("netCDF4"):
            self.skipTest("xarray needs netCDF4")
        run = importlib.import_module("xarray").load_dataset(self.folder / "jet.nc")
        self.assertEqual((run.h.dims, run.h.units), (("time", "lat", "lon"), "m"))
        np.testing.assert_array_equal(run.time, np.datetime64("2000-01-01") + np.arange(7))
        np.testing.assert_allclose(run.lat, np.degrees(np.arcsin(reference.mu)), atol=2.2)
        expected = reference.grid(last_state[2], reference.p)
        np.testing.assert_allclose(run.h[-1], expected, atol=0.1 * np.ptp(expected))

    def test_the_adjoint_recovers_a_state(self):
        figures = self.figures("recover", "8")
        for name, gain in [("misfit", 100), ("wind error", 5), ("height error", 5)]:
            before, after = figures(name)
            self.assertLess(after, before / gain, name)
        first, found, truth = np.load(self.folder / "recover.npy")
        self.assertLess(
            np.linalg.norm(found[0] - truth[0]), np.linalg.norm(first[0] - truth[0]) / 5
        )

    def test_bad_arguments(self):
        for arguments in (["storm"], ["jet", "fine"]):
            self.assertIn("usage", self.refusal(BIN / "shallow_water", *arguments))


class Restart(Case):
    def kill_the_jet(self, printed):
        """The system kills it when it prints more than so many bytes, by a limit on file sizes."""
        limit = 2**30

        def set_limits():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            os.lseek(1, limit - printed, os.SEEK_SET)

        with (self.folder / "log").open("w") as log:
            command = [BIN / "shallow_water", "jet", "10", "broken"]
            ended = subprocess.run(command, cwd=self.folder, stdout=log, preexec_fn=set_limits)
        self.assertEqual(ended.returncode, -signal.SIGXFSZ)

    def test_a_killed_run_restarts_and_gives_the_same_bits(self):
        lines = self.output(BIN / "shallow_water", "jet", "10").splitlines(keepends=True)
        self.kill_the_jet(len("".join(lines[:5])))
        checkpoint = self.folder / "broken.checkpoint.npz"
        with np.load(checkpoint) as saved, h5py.File(self.folder / "broken.nc") as file:
            self.assertEqual((saved["next_day"], len(file["h"])), (5, 6), "one record is redone")

        refusal = self.refusal(BIN / "shallow_water", "jet", "5", "broken")
        self.assertIn("unfinished run at truncation 10", refusal)
        again = self.output(BIN / "shallow_water", "jet", "10", "broken")
        self.assertEqual(again, f"restarting from {checkpoint.name}\n" + "".join(lines[5:]))
        self.assertFalse(checkpoint.exists())
        whole, broken = (self.folder / name for name in ("jet.npy", "broken.npy"))
        self.assertEqual(whole.read_bytes(), broken.read_bytes())
        with h5py.File(whole.with_suffix(".nc")) as a, h5py.File(broken.with_suffix(".nc")) as b:
            for name in ("time", "lat", "lon", "u", "v", "zeta", "h"):
                self.assertEqual(a[name][:].tobytes(), b[name][:].tobytes(), name)
