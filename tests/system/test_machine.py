"""Settings, missing and broken compilers and libraries, and `weft info`."""

import re

from harness import BIN, CXX, Case

SCENARIOS = BIN / "weft_scenarios"


class Compilers(Case):
    def settings(self, **more):
        return {"WEFT_DEVICE": "cpu", "WEFT_CACHE_DIR": self.folder / "cache", **more}

    def fake_compiler(self, action):
        path = self.folder / "my cc"
        path.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo fake 1.0 && exit\n{action}\n')
        path.chmod(0o755)
        return path

    def test_copies_and_cached_kernels_need_none(self):
        absent = self.settings(WEFT_CC="no-such-cc")
        self.assertEqual(self.output(SCENARIOS, "copy", **absent), "[[7]\n [7]]\n")
        self.assertIn('cannot run "no-such-cc"', self.refusal(SCENARIOS, "old", **absent))
        self.output(SCENARIOS, "old", **self.settings())
        self.assertEqual(self.output(SCENARIOS, "old", **absent), "12\n")

    def test_another_version_compiles_again(self):
        self.output(SCENARIOS, "old", **self.settings())
        other = self.settings(WEFT_CC=self.fake_compiler('exec cc "$@"'))
        self.assertEqual(self.output(SCENARIOS, "old", "compiles", **other), "12\n2\n")

    def test_a_failure_keeps_the_source(self):
        failing = self.settings(
            WEFT_CC=self.fake_compiler("echo it broke; exit 1"), TMPDIR=self.folder
        )
        message = self.refusal(SCENARIOS, "old", **failing)
        self.assertRegex(message, "(?s)bug in Weft.*it broke")
        self.assertIn(
            "Arguments", (self.folder / re.search(r"weft-\w+\.txt", message)[0]).read_text()
        )


class Settings(Case):
    def test_a_bad_value_names_itself(self):
        self.assertRegex(self.refusal(SCENARIOS, "old", WEFT_DEVICE="gpu0"), "WEFT_DEVICE.*sim:32")
        self.assertRegex(
            self.refusal(SCENARIOS, "old", WEFT_THREADS="many"), "WEFT_THREADS.*from 1"
        )
        self.assertIn(
            "sm_90",
            self.refusal(SCENARIOS, "old", WEFT_DEVICE="sim:32", WEFT_CROSS_COMPILE="hopper"),
        )


class Info(Case):
    def rows(self):
        output = self.output(BIN / "weft", "info", WEFT_LIBRARY_PATH=self.folder, WEFT_DEVICE="cpu")
        return {line[:16].strip(): line[16:] for line in output.splitlines()}

    def build_library(self, name, source):
        (self.folder / "library.cpp").write_text(source)
        self.output(CXX, "-shared", "-fPIC", "library.cpp", "-o", name)

    def test_ffts_need_no_library(self):
        self.build_library("libfftw3.so.3", "int unrelated;")
        self.assertRegex(self.rows()["FFTW"], "libfftw3.so.3 lacks the symbol fftw_")
        settings = {"WEFT_LIBRARY_PATH": self.folder, "WEFT_DEVICE": "cpu"}
        self.assertEqual(self.output(SCENARIOS, "transform", "first", **settings), "1.0\n")
        self.assertRegex(
            self.refusal(SCENARIOS, "transform", WEFT_FFT="vendor", **settings),
            "WEFT_FFT is vendor.*absent.*libfftw3.so.3",
        )

    def test_products_need_no_library_and_solves_name_theirs(self):
        self.build_library("libopenblas.so.0", "int unrelated;")
        self.assertRegex(self.rows()["BLAS, LAPACK"], "lacks the symbol sgemm_")
        settings = {"WEFT_LIBRARY_PATH": self.folder, "WEFT_DEVICE": "cpu"}
        self.assertEqual(self.output(SCENARIOS, "multiply", "first", **settings), "4.0\n")
        self.assertIn("needs OpenBLAS", self.refusal(SCENARIOS, "multiply", "solve", **settings))
        for choice, message in [("vendor", "absent"), ("best", "vendor and own")]:
            self.assertIn(
                message, self.refusal(SCENARIOS, "multiply", WEFT_MATMUL=choice, **settings)
            )

    def test_a_broken_library_is_a_row(self):
        self.build_library("libcuda.so.1", "int unrelated;")
        self.build_library("libnvrtc.so.13", "int crash = (__builtin_trap(), 0);")
        (self.folder / "libhiprtc.so.7").write_bytes(
            (self.folder / "libcuda.so.1").read_bytes()[:5000]
        )
        rows = self.rows()
        self.assertRegex(rows["CUDA driver"], "libcuda.so.1 lacks the symbol cu")
        self.assertRegex(rows["NVRTC"], "^broken")
        self.assertRegex(rows["hipRTC"], "^broken|^cannot load")
        self.assertRegex(rows["cpu"], r"threads.*\d GiB")
