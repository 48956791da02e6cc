"""What a run with an empty cache compiles, when it waits, and what it shows meanwhile."""

import os
import pty
import re
import subprocess

from harness import BIN, Case

SCENARIOS = BIN / "weft_scenarios"


class FirstRunCase(Case):
    def settings(self, **more):
        defaults = {"WEFT_INTERPRET": "", "WEFT_DEFER_LAUNCHES": "", "WEFT_THREADS": 2}
        return {**defaults, "WEFT_CACHE_DIR": self.folder / "cache", "TMPDIR": self.folder, **more}

    def lines(self, *scenarios, **more):
        return self.output(SCENARIOS, *scenarios, **self.settings(**more)).split()

    def cached(self, kind):
        return list(self.folder.glob(f"cache/*.weft-{kind}"))

    def compiler(self, script):
        path = self.folder / "cc"
        path.write_text(f'#!/bin/sh\n[ "$1" = --version ] || {{ {script}; }}\nexec cc "$@"\n')
        path.chmod(0o755)
        return path


class FirstRun(FirstRunCase):
    """On the device that WEFT_DEVICE names."""

    def test_statements_are_compiled_together_and_only_once(self):
        self.assertEqual(self.lines("chain", "end_of_chain", "compiles"), ["5", "4"])
        self.assertEqual(self.lines("chain", "end_of_chain", "compiles"), ["5", "0"])
        self.assertEqual(len(self.cached("kernel")), 4)
        bundle = self.cached("bundle")[0]
        bundle.write_bytes(bundle.read_bytes()[:-1] + b"?")
        value, compiles = self.lines("chain", "end_of_chain", "compiles")
        self.assertEqual(value, "5")
        self.assertGreater(int(compiles), 1)
        self.output(BIN / "weft", "cache", "clear", **self.settings())
        self.assertEqual(list(self.folder.glob("cache/*")), [])

    def test_what_should_compile_nothing_needs_no_kernel_of_another_test(self):
        """Among other tests, or with a warm cache, these would pass even if they compiled more."""
        tests = BIN / "weft_tests"
        listed = self.output(tests, "--gtest_list_tests", "--gtest_filter=*CompilesNothing*")
        names = re.findall(r"^  (\w+)", listed, re.MULTILINE)
        self.assertGreater(len(names), 4)
        for name in [*names, "ANumberWhereverItIsKept"]:
            with self.subTest(name):
                cold = self.settings(WEFT_INTERPRET=0, WEFT_CACHE_DIR=self.folder / name)
                printed = self.output(tests, f"--gtest_filter=*.{name}", **cold)
                self.assertIn("1 test from 1 test suite ran", printed)

    def test_uploads_keep_their_place_behind_kernels_that_are_not_ready(self):
        printed = self.output(SCENARIOS, "chain", "uploads", **self.settings())
        self.assertEqual(re.findall(r"\d+", printed), ["10", "11", "12", "13", "14", "15", "5"])

    def test_no_work_on_a_lent_array_is_deferred(self):
        self.assertEqual(self.lines("lend"), ["0", "15"])

    def test_exit_finishes_what_was_begun(self):
        for chain, threads in (("chain", 1), ("chain", 2), ("pooled_chain", 2)):
            cache = self.folder / f"{chain}{threads}"
            self.assertEqual(self.lines(chain, WEFT_THREADS=threads, WEFT_CACHE_DIR=cache), [])
            self.assertEqual(self.errors, "")
            self.assertEqual(len(list(cache.glob("*.weft-kernel"))), 4)
        self.assertEqual(list(self.folder.glob("weft-*")), [])


class OnTheHost(FirstRunCase):
    def test_only_kernels_that_are_used_enough_are_compiled(self):
        for compiles in ("1", "0"):
            self.assertEqual(
                self.lines("old", "new", "compiles", "loop", "compiles", WEFT_DEVICE="cpu"),
                ["12", "-2", "0", "10000", compiles],
            )

    def test_only_new_large_work_needs_a_compiler(self):
        self.lines("use", WEFT_DEVICE="cpu")
        bare = {"WEFT_DEVICE": "cpu", "PATH": self.folder, "WEFT_CC": ""}
        self.assertEqual(self.lines("use", "old", "loop", **bare), ["3", "12", "10000"])
        self.assertIn("needs a compiler", self.refusal(SCENARIOS, "chain", **self.settings(**bare)))

    def test_a_child_goes_on_with_what_its_parent_began(self):
        for device in ("cpu", "sim:32"):
            printed = self.lines("chain", "fork_chain", "end_of_chain", WEFT_DEVICE=device)
            self.assertEqual(printed, ["5", "5"])

    def test_a_program_that_forks_never_finds_a_compiler_among_its_children(self):
        steps = ["brief_fork", "chain", "pause", "children", "end_of_chain", "children"]
        printed = self.lines(*steps, WEFT_DEVICE="sim:32", WEFT_CC=self.compiler("sleep 0.4"))
        self.assertEqual(printed, ["0", "5", "0"])

    def test_work_outlasts_a_failure_of_the_compiler(self):
        cc = self.compiler('[ -e "$0.mended" ] || { echo it broke; exit 1; }')
        settings = self.settings(WEFT_DEVICE="sim:32", WEFT_CC=cc)
        printed = self.output(SCENARIOS, "chain", "mend_compiler", **settings)
        self.assertRegex(printed, r"(?s)bug in Weft.*it broke.*\n5\n$")

    def shown_on_a_terminal(self, **more):
        reader, terminal = pty.openpty()
        settings = {**os.environ, **self.settings(WEFT_DEVICE="sim:32", TERM="xterm", **more)}
        process = subprocess.Popen(
            [SCENARIOS, "old"],
            env={name: str(value) for name, value in settings.items()},
            stdout=subprocess.PIPE,
            stderr=terminal,
        )
        self.assertEqual(self.finish(process)[0], b"12\n")
        os.write(terminal, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(reader, 4096)
        os.close(terminal)
        os.close(reader)
        return shown.decode().removesuffix("end")

    def test_a_long_wait_is_shown_on_a_terminal_and_erased(self):
        slow = self.compiler("sleep 2.3")
        piped = self.start(
            SCENARIOS,
            "old",
            **self.settings(WEFT_DEVICE="sim:32", WEFT_CC=slow, WEFT_CACHE_DIR="b"),
        )
        shown = self.shown_on_a_terminal(WEFT_CC=slow)
        self.assertRegex(shown, r"weft: compiling \w+_i\d\d")
        self.assertEqual(re.sub(r"\x1b7.*?\x1b8", "", shown).replace("\x1b[K", ""), "")
        self.assertTrue(shown.endswith("\x1b[K"))
        self.assertEqual(self.finish(piped), ("12\n", ""))
        self.assertEqual(self.shown_on_a_terminal(), "")
