"""Weft beside other software: NumPy, Eigen, Fortran, and programs that link an optional part."""

import gc
import os
import sys
import weakref

import jax.numpy as jnp
import manual
import numpy as np
from harness import BIN, BUILD, CXX, EIGEN, ROOT, Case

sys.path.append(str(BIN))
import weft_example  # noqa: E402


class NumPy(Case):
    def test_a_view_is_changed_in_place_and_let_go(self):
        x = np.arange(-12, 12, dtype="float32").reshape(4, 6)
        expected = x.copy()
        expected[:, 1::2] = expected[:, 1::2].clip(0)
        weft_example.clip_negatives(x[::-1, 1::2].T)
        np.testing.assert_array_equal(x, expected)
        reference = weakref.ref(x)
        del x
        self.assertIsNone(reference())

    def test_a_result_is_shared_and_outlives_its_maker(self):
        x = np.broadcast_to(np.arange(7, dtype="float32"), (3, 7))
        result = weft_example.smoothed(x)
        first, second = np.from_dlpack(result), np.from_dlpack(result)
        result.__dlpack__()
        del result
        gc.collect()
        weft_example.smoothed(x + 100)
        first += 1
        np.testing.assert_array_equal(
            second, (np.roll(x, 1, 1) + 2 * x + np.roll(x, -1, 1)) / 4 + 1
        )
        self.assertEqual(np.from_dlpack(weft_example.smoothed(x[:0])).shape, (0, 7))

    def test_a_consumers_wishes_are_followed(self):
        result = weft_example.smoothed(np.ones(4, "float32"))
        copied = np.from_dlpack(result, copy=True)
        self.assertEqual(list(copied), [1] * 4)
        self.assertFalse(np.shares_memory(copied, np.from_dlpack(result, device="cpu")))
        self.assertRaises(BufferError, result.__dlpack__, dl_device=(2, 0))

    def test_jax_speaks_the_older_form(self):
        result = weft_example.smoothed(jnp.array([4.0, 0, 0, 0]))
        self.assertEqual(list(jnp.from_dlpack(result)), [2, 1, 0, 1])

    def test_a_refused_array_is_let_go(self):
        constant = np.ones(3, "float32")
        constant.flags.writeable = False
        for x, message in [(np.ones(3), "holds float64"), (constant, "read-only")]:
            references = sys.getrefcount(x)
            self.assertRaisesRegex(ValueError, message, weft_example.clip_negatives, x)
            self.assertEqual(sys.getrefcount(x), references)
        self.assertRaises(AttributeError, weft_example.smoothed, [1.0])


class Examples(Case):
    def test_eigen_and_fortran(self):
        self.assertEqual(self.output(BIN / "eigen"), "matches Eigen: true\n")
        self.assertEqual(self.output(BIN / "columns"), "sums: 1 3 6 4 9 15\n")

    def test_four_xla_devices_match_weft(self):
        output = self.output(BIN / "sharded", os.environ["WEFT_PJRT_PLUGIN"], "4")
        self.assertIn("4 cpu devices differ from sim:32 by", output)


class Awareness(Case):
    def test_cuda_must_be_both_built_in_and_switched_on(self):
        """The program stands in for an Open MPI that was built with CUDA."""
        (self.folder / "main.cpp").write_text(
            manual.PRELUDE
            + """#include <weft/mpi.hpp>
            extern "C" { int MPIX_Query_cuda_support() { return 1; } bool opal_cuda_support; }
            int main(int argc, char** argv) {
              MPI_Init(&argc, &argv);
              opal_cuda_support = argc > 1;
              for (Backend each : {Backend::cuda, Backend::hip})
                std::cout << mpi::is_gpu_aware(Device(each, 0));
              MPI_Finalize();
            }"""
        )
        options = ["-std=c++20", f"-I{ROOT}/include", "-rdynamic", "-lweft_mpi", *manual.LIBRARY]
        self.output("mpicxx", "main.cpp", *options)
        self.assertEqual(self.output("mpirun", "-n", "1", "./a.out"), "00")
        self.assertEqual(self.output("mpirun", "-n", "1", "./a.out", "on"), "10")


class Installed(Case):
    def test_the_manuals_examples_build_on_the_parts_and_run(self):
        """They take the system's DLPack, which on Debian has no versions."""
        self.output("cmake", "--install", BUILD, "--prefix", self.folder / "prefix")
        lines = [
            "cmake_minimum_required(VERSION 3.22)",
            "project(user CXX)",
            "find_package(weft REQUIRED COMPONENTS hdf5 netcdf mpi xla)",
            "link_libraries(weft::hdf5 weft::netcdf weft::mpi weft::xla)",
            f"add_compile_options({' '.join(manual.STRICT)} {EIGEN})",
        ]
        names = []
        for page in manual.OPTIONAL_PAGES:
            for number, example in enumerate(manual.examples(ROOT / "docs" / page)):
                names.append(f"{page[:-3]}{number}")
                (self.folder / f"{names[-1]}.cpp").write_text(example.program)
                lines.append(f"add_executable({names[-1]} {names[-1]}.cpp)")
        (self.folder / "CMakeLists.txt").write_text("\n".join(lines))
        self.output(
            "cmake", "-G", "Ninja", ".", f"-DCMAKE_PREFIX_PATH={self.folder}/prefix", CXX=CXX
        )
        self.output("cmake", "--build", ".")
        for name in names:
            launcher = ["mpirun", "-n", "4"] if name.startswith("mpi") else []
            self.output(*launcher, f"./{name}", os.environ["WEFT_PJRT_PLUGIN"])

        # The manual's first program prints each rank's card.
        two_cards = [ROOT / "scripts/on-hip", "gfx942,gfx942", "env", "WEFT_DEVICE=gpu"]
        output = self.output(*two_cards, "mpirun", "-n", "3", "./mpi0")
        self.assertEqual(
            sorted(line for line in output.splitlines() if line.startswith("rank")),
            ["rank 0 has hip:0", "rank 1 has hip:1", "rank 2 has hip:0"],
        )
