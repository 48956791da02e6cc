"""Exit, fork and the kernel cache, on the device that WEFT_DEVICE names."""

import os

from harness import BIN, Case

SCENARIOS = BIN / "weft_scenarios"
ON_GPU = os.environ.get("WEFT_DEVICE", "").startswith(("gpu", "cuda", "hip"))


class Lifetime(Case):
    def test_exit_after_the_libraries_ran_on_two_threads_is_silent(self):
        scenarios = ["transform", "multiply", "convolve", "solve"]
        self.assertEqual(self.output(SCENARIOS, *scenarios) + self.errors, "")

    def test_exit_with_live_globals_is_silent(self):
        self.assertEqual(self.output(SCENARIOS, "exit") + self.errors, "")
        self.assertEqual(self.output(SCENARIOS, "transform") + self.errors, "")

    def test_fork_before_first_use(self):
        self.assertEqual(self.output(SCENARIOS, "fork"), "3\n3\n")

    def test_fork_after_use_works_or_is_named(self):
        self.assertRegex(
            self.output(SCENARIOS, "use", "fork"),
            r"^3\n.*after fork.*\n3\n$" if ON_GPU else "^3\n3\n3\n$",
        )

    def test_bits_do_not_depend_on_threads(self):
        self.assertEqual(
            len({self.output(SCENARIOS, "bits", WEFT_THREADS=count) for count in (1, 2, 7)}), 1
        )


class KernelCache(Case):
    def setUp(self):
        super().setUp()
        self.cache = self.folder / "a cache; $(x) 'y'"

    def lines(self, *scenarios, **settings):
        return self.output(
            SCENARIOS, *scenarios, **{"WEFT_CACHE_DIR": self.cache, **settings}
        ).split()

    def test_a_second_process_compiles_nothing(self):
        self.assertEqual(self.lines("old", "compiles"), ["12", "2"])
        self.assertEqual(self.lines("old", "compiles"), ["12", "0"])

    def test_sixteen_processes_race(self):
        racers = [self.start(SCENARIOS, "old", WEFT_CACHE_DIR=self.cache) for _ in range(16)]
        self.assertEqual([self.finish(racer) for racer in racers], [("12\n", "")] * 16)
        self.assertEqual(self.lines("old", "compiles"), ["12", "0"])
        self.assertEqual(len(list(self.cache.iterdir())), 2)

    def test_damage_costs_only_time(self):
        self.lines("old")
        first, second = self.cache.iterdir()
        whole = first.read_bytes()
        for damaged in (
            b"",
            whole[: len(whole) // 2],
            whole[:-9] + b"?" + whole[-8:],
            second.read_bytes(),
        ):
            first.write_bytes(damaged)
            self.assertEqual(self.lines("old", "compiles"), ["12", "1"])
        first.unlink()
        self.assertEqual(self.lines("old", "new"), ["12", "-2"])
        self.assertEqual(self.lines("old", "new", "compiles"), ["12", "-2", "0"])

    def test_an_unusable_folder_costs_only_time(self):
        self.cache.mkdir()
        self.cache.chmod(0o777)
        self.assertEqual(self.lines("old"), ["12"])
        self.assertEqual(list(self.cache.iterdir()), [])
        self.assertEqual(self.lines("old", WEFT_CACHE_DIR="/dev/null/x", TMPDIR="/absent"), ["12"])

    def test_compiling_works_with_sigchld_ignored(self):
        self.assertEqual(self.lines("ignore_children", "old"), ["12"])
