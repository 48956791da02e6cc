"""Settings, missing and broken compilers and libraries, and `weft info`."""

import re

from harness import BIN, CXX, ROOT, Case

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
        absent = self.settings(PATH=self.folder)
        self.assertEqual(self.output(SCENARIOS, "copy", **absent), "[[7]\n [7]]\n")
        self.assertIn('cannot run "cc"', self.refusal(SCENARIOS, "old", **absent))
        self.output(SCENARIOS, "old", **self.settings())
        self.assertEqual(self.output(SCENARIOS, "old", **absent), "12\n")

    def test_another_version_compiles_again(self):
        self.output(SCENARIOS, "old", **self.settings())
        other = self.settings(WEFT_CC=self.fake_compiler('exec cc "$@"'))
        self.assertEqual(self.output(SCENARIOS, "old", "compiles", **other), "12\n2\n")

    def test_one_from_before_the_levels_of_x86_64_had_names(self):
        script = 'case "$*" in *-march=x86-64-v*) echo bad value; exit 1; esac; exec cc "$@"'
        old = self.settings(WEFT_CC=self.fake_compiler(script))
        self.assertEqual(self.output(SCENARIOS, "old", **old), "12\n")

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
    def test_a_bad_value_stops_the_first_use_of_any_device(self):
        (self.folder / "file").touch()
        cases = [
            ("DEVICE", "gpu0", "sim:32 or sim:64"),
            ("DEVICE", "cuda:99", "cpu, sim:32 or sim:64"),
            ("THREADS", "many", "from 1 to 4096"),
            ("CC", "no-such-cc", "C compiler"),
            ("CC", "cc -O3", "no arguments"),
            ("CC", "./file", "C compiler"),
            ("INTERPRET", "always", "from 0 to 2"),
            ("DEFER_LAUNCHES", "2", "0 or 1"),
            ("FFT", "cufft", "vendor or own"),
            ("MATMUL", "OWN", "vendor or own"),
            ("CONV", "1", "vendor or own"),
            ("DUMP", "file/below", "a folder"),
            ("PROFILE", "absent/run.json", "a file"),
            ("CHECK_TRACES", "yes", "0 or 1"),
            ("REPLAY", "3", "from 0 to 2"),
            ("PEER_COPIES", "off", "0 or 1"),
            ("MPI_GPU_AWARE", "-1", "0 or 1"),
            ("CROSS_COMPILE", "sm_90,hopper", "sm_90,gfx942"),
        ]
        for device in ("cpu", "sim:32"):
            for name, value, choices in cases:
                settings = {"WEFT_DEVICE": device, f"WEFT_{name}": value}
                self.assertRegex(
                    self.refusal(SCENARIOS, "copy", **settings),
                    f'^WEFT_{name} is "{value}"; .*takes .*{choices}.*\n$',
                )

    def test_good_empty_and_unknown_ones_pass(self):
        settings = {"WEFT_CC": "cc", "WEFT_DUMP": "new/folder", "WEFT_FFT": "", "WEFT_THREDS": "x"}
        self.assertEqual(self.output(SCENARIOS, "old", **settings), "12\n")
        self.assertTrue(list((self.folder / "new/folder").iterdir()))

    def test_info_shows_them_and_flags_mistakes(self):
        settings = {"WEFT_THREADS": 3, "WEFT_THREDS": 4, "WEFT_FFT": "own\r", "WEFT_REPLAY": 7}
        rows = re.findall("(?m)^setting +(.*)", self.output(BIN / "weft", "info", **settings))
        for row in (
            'WEFT_THREADS is "3"',
            'unknown: "WEFT_THREDS" is none of Weft\'s settings',
            r'bad: WEFT_FFT is "own\x0d"; it takes vendor or own.',
            'bad: WEFT_REPLAY is "7"; it takes a whole number from 0 to 2.',
        ):
            self.assertIn(row, rows)

    def test_the_manual_lists_the_table(self):
        page = (ROOT / "docs/settings.md").read_text().replace("`", "")
        rows = re.findall(r"(?m)^\| (WEFT_\w+) \| (.*?) \|", page)
        table = self.output(SCENARIOS, "settings").splitlines()
        self.assertEqual([" ".join(row) for row in rows], table)

    def test_none_is_read_outside_the_table(self):
        for path in (ROOT / "src").rglob("*.[ch]pp"):
            self.assertNotRegex(path.read_text(), r'(setting|getenv)\("WEFT_', path)


class Info(Case):
    def rows(self, **more):
        settings = {"WEFT_LIBRARY_PATH": self.folder, "WEFT_DEVICE": "cpu", **more}
        output = self.output(BIN / "weft", "info", **settings)
        return {line[:16].strip(): line[16:] for line in output.splitlines()}

    def build_library(self, name, source, *options):
        (self.folder / "library.cpp").write_text(source)
        self.output(CXX, "-shared", "-fPIC", "library.cpp", "-o", name, *options)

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
        for choice, message in [("vendor", "absent"), ("best", "vendor or own")]:
            self.assertIn(
                message, self.refusal(SCENARIOS, "multiply", WEFT_MATMUL=choice, **settings)
            )

    def test_cuda_has_one_major_version_from_what_is_loaded_or_named(self):
        """The libraries are empty, so each row names the file that lacks its symbols."""
        old = ["libnvrtc.so.12", "libcublas.so.12", "libcudart.so.12"]
        new = ["libnvrtc.so.13", "libcublas.so.13", "libcufft.so.12"]
        for root, names in {"old": old, "new": new}.items():
            (self.folder / root / "lib64").mkdir(parents=True)
            for name in names:
                self.build_library(f"{root}/lib64/{name}", "int unrelated;", f"-Wl,-soname,{name}")

        def chosen(**settings):
            system = f"{self.folder}/old/lib64:{self.folder}/new/lib64"
            rows = self.rows(LD_LIBRARY_PATH=system, **{"CUDA_HOME": "", **settings})
            return [
                re.search(r"lib\w+\.so\.\d+", rows[row])[0] for row in ("NVRTC", "cuBLAS", "cuFFT")
            ]

        twelve = [*old[:2], "libcufft.so.11"]
        self.assertEqual(chosen(CUDA_HOME=self.folder / "old"), twelve)
        self.assertEqual(chosen(CUDA_HOME=self.folder / "new"), new)
        for name in old:
            self.assertEqual(chosen(CUDA_HOME=self.folder / "new", LD_PRELOAD=name), twelve)

        cudnn = 'extern "C" unsigned long cudnnGetCudartVersion() { return 13000; }'
        self.build_library("libcudnn.so.9", cudnn)
        self.assertIn("is for CUDA 13", self.rows(CUDA_HOME=self.folder / "old")["cuDNN"])

    def test_flexiblas_and_mkl_are_looked_for(self):
        for name in ("libmkl_rt.so.2", "libflexiblas.so.3"):
            self.build_library(name, "int unrelated;")
            self.assertIn(f"{name} lacks the symbol sgemm_", self.rows()["BLAS, LAPACK"])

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
