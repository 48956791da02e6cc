"""Weft's own declarations against the vendors' real libraries and headers. None needs a GPU."""

import os
import pathlib
import re

from harness import BIN, BUILD, CXX, ROOT, Case


class Libraries(Case):
    def test_every_hip_symbol_resolves(self):
        """Weft binds its whole table before it reports a version."""
        folders = os.environ.get("WEFT_LIBRARY_PATH", "")
        info = self.output(BIN / "weft", "info", LD_LIBRARY_PATH=folders)
        self.assertRegex(info, r"HIP runtime +[67]\.\d+, .*libamdhip64")

    def test_hip_has_every_graph_symbol(self):
        """Weft does without them in silence."""
        table = (ROOT / "src/device/driver/gpu/gpu_functions.hpp").read_text()
        wanted = set(re.findall(r"\b(hip(?:Graph\w+|Stream\w+Capture)),", table))
        library = BUILD / "extras/rocm/lib/libamdhip64.so.6"
        found = set(re.findall(r" T (\w+)", self.output("nm", "-D", library)))
        self.assertEqual((len(wanted), wanted - found), (11, set()))

    def test_cross_compiling_reaches_the_real_compilers(self):
        settings = {
            "WEFT_DEVICE": "sim:64",
            "WEFT_CACHE_DIR": self.folder,
            "WEFT_CROSS_COMPILE": "sm_90,gfx90a,gfx942",
        }
        self.assertEqual(
            self.output(BIN / "weft_scenarios", "old", "compiles", **settings), "12\n8\n"
        )
        entries = [path.read_bytes() for path in self.folder.iterdir()]
        for marker in (rb"-arch sm_90", rb"amdhsa--gfx90a", rb"amdhsa--gfx942"):
            self.assertEqual(sum(bool(re.search(marker, entry)) for entry in entries), 2, marker)


class Headers(Case):
    def check(self, header, macro):
        roots = os.environ["WEFT_HEADER_PATH"].split(":")
        folders = [root for root in roots if (pathlib.Path(root) / header).exists()]
        self.assertTrue(folders, f"no {header} in {roots}")
        for folder in folders:
            options = [
                "-std=c++20",
                "-fsyntax-only",
                "-w",
                f"-D{macro}",
                f"-I{ROOT}/src",
                f"-I{folder}",
                *(f"-idirafter{root}" for root in roots),
            ]
            self.output(CXX, *options, ROOT / "tests/system/declarations.cpp")

    def test_cuda(self):
        self.check("cuda.h", "WEFT_CHECK_CUDA")

    def test_cufft(self):
        self.check("cufft.h", "WEFT_CHECK_CUFFT")

    def test_cublas_and_cusolver(self):
        self.check("cusolverDn.h", "WEFT_CHECK_CUSOLVER")

    def test_cublas_lt(self):
        self.check("cublasLt.h", "WEFT_CHECK_CUBLAS_LT")

    def test_cudnn(self):
        self.check("cudnn.h", "WEFT_CHECK_CUDNN")

    def test_blas_and_lapack(self):
        self.check("lapack.h", "WEFT_CHECK_LAPACK")

    def test_fftw(self):
        self.check("fftw3.h", "WEFT_CHECK_FFTW")

    def test_hip(self):
        self.check("hip/hip_runtime_api.h", "WEFT_CHECK_HIP")
