"""The benchmark's whole programs, against those of the peers."""

import sys

import numpy as np
from harness import BIN, ROOT, Case

sys.path.insert(0, str(ROOT / "bench"))

import programs  # noqa: E402
from peer import Peer  # noqa: E402


class Programs(Case):
    def test_weft_numpy_and_jax_compute_the_same(self):
        names = ["denoise_large", "turbulence_large", "cg"]
        self.output(BIN / "weft_bench", "--small", "--only", ",".join(names), "--results", ".")
        for peer in (Peer("numpy", cpu=True), Peer("jax", cpu=True)):
            for name in names:
                with self.subTest(peer=peer.name, program=name):
                    ours = np.load(self.folder / f"{name}.npy")
                    theirs = np.asarray(programs.program(peer, name, len(ours), steps=10)())
                    if np.iscomplexobj(theirs):
                        theirs = np.fft.irfft2(theirs, norm="forward")
                    tolerance = 1e-4 * np.abs(theirs).max()
                    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)
