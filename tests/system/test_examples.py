"""The examples, which check their own results, and `weft check`, on the device WEFT_DEVICE."""

import math
import re
from collections import defaultdict

from harness import BIN, Case

EXAMPLES = {
    "momenta": "total energy: 1562.5",
    "kernels": "histogram true",
    "nbody": "energy -0.",
    "sparse_state": "still pinned: true",
    "zonal_spectrum": "192 rings of 8 layers in 1 launch",
    "fit_diffusion": "round 9: coefficient 0.1",
    "conjugate_gradients": "4096 unknowns, 20224 entries",
    "classifier": "accuracy on new pictures",
}


class Examples(Case):
    def test_each_runs(self):
        for name, line in EXAMPLES.items():
            self.assertIn(line, self.output(BIN / name))

    def test_the_sparse_state_matches_a_dictionary(self):
        state = {0: 1.0}
        for step in range(60):
            qubit, angle, terms = step * step % 40, 0.1 + 0.002 * step, defaultdict(float)
            for key, value in state.items():
                turned = math.sin(angle) * (-value if key >> qubit & 1 else value)
                for new, part in [(key, math.cos(angle) * value), (key ^ 1 << qubit, turned)]:
                    terms[new ^ (new >> qubit & 1) << (qubit + 1) % 40] += part
            state = dict(sorted(terms.items(), key=lambda term: (-abs(term[1]), term[0]))[:5000])
        kept = re.search(r"norm kept: (\S+)", self.output(BIN / "sparse_state"))[1]
        self.assertAlmostEqual(float(kept), math.hypot(*state.values()), delta=1e-6)

    def test_conjugate_gradients_read_a_file(self):
        banner = "%%MatrixMarket matrix coordinate real symmetric\n"
        (self.folder / "a.mtx").write_text(banner + "3 3 4\n1 1 2\n2 1 -1\n2 2 3\n3 3 5\n")
        self.assertIn("3 unknowns, 5 entries", self.output(BIN / "conjugate_gradients", "a.mtx"))
        (self.folder / "a.mtx").write_text(banner + "2 2 2\n1 1 1\n2 2 -1\n")
        self.assertIn("did not converge", self.refusal(BIN / "conjugate_gradients", "a.mtx"))

    def test_the_designed_plate_is_much_cooler(self):
        output = self.output(BIN / "conductivity", "24", "10")
        first, last = map(float, re.findall(r"mean temperature (\S+)", output))
        self.assertLess(last, first / 3)
        self.assertEqual((self.folder / "conductivity.png").read_bytes()[:4], b"\x89PNG")

    def test_every_stage_of_the_check_holds(self):
        self.assertRegex(self.output(BIN / "weft", "check"), r"convolutions +ok .*\nWeft works on")
