"""What the real compilers make of generated kernels."""

import os
import re

from harness import BIN, Case
from test_examples import EXAMPLES

LLVM = os.environ["WEFT_LLVM"]
AMD = ["gfx90a", "gfx942", "gfx1100"]
WIDE = r"global_%s_(dwordx4|b128)"


class Vendors(Case):
    def test_the_examples_compile_without_spills_and_stream_in_wide_accesses(self):
        targets = ["sm_90", *AMD]
        settings = {
            "WEFT_DEVICE": "sim:64",
            "WEFT_DUMP": self.folder,
            "WEFT_CROSS_COMPILE": ",".join(targets),
        }
        for command in [*([name] for name in [*EXAMPLES, "tour"]), ["weft", "check"]]:
            self.output(BIN / command[0], *command[1:], **settings)
        counts = {len(list(self.folder.glob(f"*.{target}.bin"))) for target in targets}
        self.assertGreater(min(counts), 40)
        for target in AMD:
            for binary in self.folder.glob(f"*.{target}.bin"):
                # The FFT's many scalars overflow into lanes of vector registers, not into memory.
                registers = "vgpr" if binary.name.startswith("fft_f") else "gpr"
                notes = self.output(f"{LLVM}/llvm-readelf", "--notes", binary)
                spills = re.findall(rf"{registers}_spill_count: +(\d+)", notes)
                self.assertEqual(set(spills), {"0"}, binary.name)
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


class Host(Case):
    def test_users_kernels_vectorise(self):
        self.output(BIN / "weft_scenarios", "kernel", WEFT_DEVICE="cpu", WEFT_DUMP=self.folder)
        kernels = list(self.folder.glob("user_kernel-*.bin"))
        self.assertEqual(len(kernels), 3)
        for path in kernels:
            self.assertRegex(
                self.output(f"{LLVM}/llvm-objdump", "-d", path), r"vsqrtps\s.*[yz]mm", path.name
            )
