"""Runs the built programs, each test in a folder of its own."""

import os
import pathlib
import subprocess
import tempfile
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("WEFT_BUILD", ROOT / "build"))
BIN = BUILD / "bin"
CXX = os.environ.get("CXX", "g++")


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
