"""The heat solver on several ranks, which checks itself against the exact solution."""

from harness import BIN, Case


class Heat(Case):
    def solved(self, ranks):
        command = ["mpirun", "-n", str(ranks), BIN / "heat", "21", "12"]
        result, times = self.output(*command, WEFT_CACHE_DIR=self.folder / "cache").splitlines()
        self.assertRegex(times, f"^{ranks} ranks on .* halos alone")
        return result

    def test_ranks_fill_one_cache_at_once_and_any_number_gives_the_same_bits(self):
        on_four = self.solved(4)
        self.assertRegex(on_four, r"^sum of the bits \d{10,}")
        entries = {path.name: path.stat().st_ino for path in (self.folder / "cache").iterdir()}
        self.assertTrue(entries)
        self.assertEqual([self.solved(ranks) for ranks in (4, 2, 1)], [on_four] * 3)
        # A damaged entry would have been written again.
        for name, inode in entries.items():
            self.assertEqual((self.folder / "cache" / name).stat().st_ino, inode, name)
