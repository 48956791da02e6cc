"""The examples, which check their own results, and `weft check`, on the device WEFT_DEVICE."""

from harness import BIN, Case

EXAMPLES = {
    "momenta": "total energy: 1562.5",
    "kernels": "histogram true",
    "nbody": "energy -0.",
    "sparse_state": "still pinned: true",
}


class Examples(Case):
    def test_each_runs(self):
        for name, line in EXAMPLES.items():
            self.assertIn(line, self.output(BIN / name))

    def test_every_rung_of_the_check_holds(self):
        self.assertRegex(
            self.output(BIN / "weft", "check"), r"random numbers +ok .*\nWeft works on"
        )
