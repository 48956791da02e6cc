"""Runs the built programs, each test in a folder of its own."""

import os
import pathlib
import re
import subprocess
import tempfile
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("WEFT_BUILD", ROOT / "build"))
BIN = BUILD / "bin"
CXX = os.environ.get("CXX", "g++")
EIGEN = "-isystem" + os.environ.get("WEFT_EIGEN_DIR", "/usr/include/eigen3")
INCLUDED_FROM = re.compile(r"(In file included| +) from ")


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)

    def start(self, *command, **settings):
        environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=environment, cwd=self.folder, **pipes)

    def finish(self, process):
        try:
            return process.communicate(timeout=300)
        finally:
            process.kill()

    def output(self, *command, **settings):
        """Of a command that must succeed."""
        process = self.start(*command, **settings)
        output, errors = self.finish(process)
        self.assertEqual(process.returncode, 0, output + errors)
        self.errors = errors
        return output

    def refusal(self, *command, **settings):
        """What a command that must fail, and not crash, says."""
        process = self.start(*command, **settings)
        output, errors = self.finish(process)
        self.assertGreater(process.returncode, 0, output + errors)
        return errors


class CompilerCase(Case):
    """Checks what the compiler says of code that Weft refuses."""

    def precompile(self, prelude, *options):
        self.compiler = [CXX, "-std=c++20", f"-I{ROOT}/include", *options]
        (self.folder / "prelude.hpp").write_text(prelude)
        self.output(*self.compiler, "-x", "c++-header", "prelude.hpp", "-o", "prelude.hpp.gch")

    def errors_in(self, code):
        (self.folder / "main.cpp").write_text(f'#include "prelude.hpp"\n{code}')
        return self.refusal(*self.compiler, "-fsyntax-only", "main.cpp")

    def check_short(self, errors, message, max_lines=16):
        """The chain of includes is not counted."""
        lines = [line for line in errors.splitlines() if not INCLUDED_FROM.match(line)]
        reported = [line for line in lines if " error: " in line]
        self.assertEqual(len(reported), 1, errors)
        self.assertRegex(reported[0], message)
        self.assertLessEqual(len(lines), max_lines, errors)
