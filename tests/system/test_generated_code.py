"""What the real compilers make of generated kernels."""

import os
import re

from harness import BIN, Case
from test_examples import EXAMPLES

LLVM = os.environ["WEFT_LLVM"]
TARGETS = os.environ.get("WEFT_TEST_TARGETS", "sm_90,gfx90a,gfx942,gfx1100").split(",")
AMD = [target for target in TARGETS if target.startswith("gfx")]
UNIT_LOCAL_BYTES = 64 << 10
WIDE = r"global_%s_(dwordx4|b128)"


class Vendors(Case):
    def notes(self, binary):
        """The numbers in an AMD code object's metadata."""
        text = self.output(f"{LLVM}/llvm-readelf", "--notes", binary)
        return {name: int(number) for name, number in re.findall(r"\.(\w+): +(\d+)\n", text)}

    def check_residence(self, notes, name):
        self.assertLessEqual(2 * notes["group_segment_fixed_size"], UNIT_LOCAL_BYTES, name)
        self.assertEqual(notes["vgpr_spill_count"], 0, name)

    def test_the_examples_compile_without_spills_and_stream_in_wide_accesses(self):
        settings = {
            "WEFT_DEVICE": "sim:64",
            "WEFT_DUMP": self.folder,
            "WEFT_CROSS_COMPILE": ",".join(TARGETS),
        }
        for command in [*([name] for name in [*EXAMPLES, "tour"]), ["weft", "check"]]:
            self.output(BIN / command[0], *command[1:], **settings)
        counts = {len(list(self.folder.glob(f"*.{target}.bin"))) for target in TARGETS}
        self.assertGreater(min(counts), 40)
        for target in AMD:
            for binary in self.folder.glob(f"*.{target}.bin"):
                notes = self.notes(binary)
                self.check_residence(notes, binary.name)
                # The FFT's many scalars overflow into lanes of vector registers, not into memory.
                if not binary.name.startswith("fft_f"):
                    self.assertEqual(notes["sgpr_spill_count"], 0, binary.name)
            streaming = [
                source
                for source in self.folder.glob(f"map_*.{target}.hip")
                if re.search(r"(?s)\*\(const [uf]32x4\*\).*\*\([uf]32x4\*\)", source.read_text())
            ]
            self.assertGreaterEqual(sum("map_struct" in source.name for source in streaming), 2)
            for source in streaming:
                code = self.output(f"{LLVM}/llvm-objdump", "-d", source.with_suffix(".bin"))
                for access in ("load", "store"):
                    self.assertTrue(
                        re.search(WIDE % access, code), f"{source.name}: no wide {access}"
                    )

    def test_two_groups_of_each_schedule_fit_a_compute_unit(self):
        self.output(
            BIN / "weft_kernel_samples",
            "largest_tiles",
            WEFT_DEVICE="sim:64",
            WEFT_DUMP=self.folder,
            WEFT_CROSS_COMPILE="gfx90a",
            WEFT_MATMUL="own",
        )
        tiled = set()
        for binary in self.folder.glob("*.gfx90a.bin"):
            notes = self.notes(binary)
            self.check_residence(notes, binary.name)
            if notes["group_segment_fixed_size"] > UNIT_LOCAL_BYTES / 4:
                tiled.add(binary.name.rpartition("_")[0])
        schedules = "scan_rows scan_tiles radix_move fft tiled_map_add sum_rows scatter_add matmul"
        self.assertLessEqual(set(schedules.split()), tiled)

    def test_remainders_by_constants_stay_inline(self):
        self.output(
            BIN / "weft_kernel_samples",
            "remainders",
            WEFT_DEVICE="sim:64",
            WEFT_DUMP=self.folder,
            WEFT_CROSS_COMPILE="sm_90,gfx942",
        )
        for pattern in ("user_kernel*.cu", "user_kernel*.hip"):
            (source,) = self.folder.glob(pattern)
            self.assertNotIn("noinline", source.read_text())


class Host(Case):
    def test_users_kernels_vectorise(self):
        self.output(BIN / "weft_scenarios", "kernel", WEFT_DEVICE="cpu", WEFT_DUMP=self.folder)
        kernels = list(self.folder.glob("user_kernel-*.bin"))
        self.assertEqual(len(kernels), 3)
        for path in kernels:
            self.assertRegex(
                self.output(f"{LLVM}/llvm-objdump", "-d", path), r"vsqrtps\s.*[yz]mm", path.name
            )
