"""Exit, fork and a fatal error, on the device that WEFT_DEVICE names."""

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

    if ON_GPU:

        def test_after_a_wild_write_every_call_says_that_the_gpu_is_lost(self):
            self.assertRegex(
                self.output(SCENARIOS, "lose") + self.errors,
                r"^(\w+:\d+ is lost.*error 700.*\n){5}3\n$",
            )

    else:

        def test_exit_while_threads_are_at_work_is_silent(self):
            for pauses in ([], ["pause"], ["mixed"], ["mixed", "pause"]):
                printed = self.output(SCENARIOS, "busy", *pauses) + self.errors
                self.assertEqual(printed, "9\n" * pauses.count("mixed"))
            self.assertEqual(self.output(SCENARIOS, "products", "pause") + self.errors, "")

        def test_exit_while_threads_compile_leaves_no_files(self):
            self.output(SCENARIOS, "busy", "pause", TMPDIR=self.folder, WEFT_CACHE_DIR="cache")
            self.assertEqual(list(self.folder.glob("weft-*")), [])

        def test_fork_while_openblas_loads(self):
            self.assertEqual(self.output(SCENARIOS, "early_fork") + self.errors, "1\n")

        def test_fork_with_a_handler_that_waits_for_a_thread(self):
            self.assertEqual(self.output(SCENARIOS, "handler") + self.errors, "1\n")

        def test_fork_while_threads_are_at_work(self):
            self.assertEqual(self.output(SCENARIOS, "busy", "forks") + self.errors, "30\n")
