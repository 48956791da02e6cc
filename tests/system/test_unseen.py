"""What a program is told at exit, on the device that WEFT_DEVICE names."""

import os

from harness import BIN, Case


class Unseen(Case):
    def test_each_error_is_thrown_or_printed_once_and_no_line_is_lost(self):
        output = self.output(BIN / "weft_unseen")
        self.assertIn("caught take: index 11 ", output)
        self.assertIn("item 0\n", output)
        on_cpu = os.environ.get("WEFT_DEVICE") == "cpu"
        for message in ("inv: the matrix is singular.", "take: index 22 "):
            self.assertEqual((output if on_cpu else self.errors).count(message), 1)
        self.assertEqual(self.errors.count("\n"), 0 if on_cpu else 2)
