"""Weft's kernels through the compilers of three versions of ROCm. None needs a GPU."""

import re

from harness import BIN, BUILD, CXX, ROOT, Case

EXTRAS = BUILD / "extras"
SCENARIOS = BIN / "weft_scenarios"


class Compiler(Case):
    rocm = ""  # its folder among the extras
    loader: tuple = ()

    def settings(self, *targets):
        return {
            "WEFT_DEVICE": "sim:64",
            "WEFT_CC": ROOT / "tests/quick-cc",
            "WEFT_CACHE_DIR": self.folder / "cache",
            "WEFT_DUMP": self.folder / "dump",
            "WEFT_CROSS_COMPILE": ",".join(targets),
            "WEFT_LIBRARY_PATH": EXTRAS / self.rocm / "lib",
        }

    def binaries(self, target):
        return list(self.folder.glob(f"dump/*.{target}.bin"))

    def check_names(self, wave_sizes):
        self.output(*self.loader, SCENARIOS, "old", **self.settings(*wave_sizes))
        for target, size in wave_sizes.items():
            binary = self.binaries(target)[0]
            notes = self.output(EXTRAS / "rocm/bin/llvm-readelf", "--notes", binary)
            self.assertRegex(notes, rf"\.wavefront_size: +{size}\n", target)

    def check_refuses(self, target, message):
        self.assertRegex(
            self.refusal(*self.loader, SCENARIOS, "old", **self.settings(target)), message
        )

    def check_atomics(self, hardware_sums):
        """`hardware_sums` has, for each target, the types that may skip the loop in global memory.

        Only gfx942 and gfx12 can add floats in the host's memory, and they keep subnormal numbers.
        PCIe itself carries integer sums, exchanges and compare-and-swaps, but no bitwise atomics.
        """
        self.output(*self.loader, SCENARIOS, "atomics", **self.settings(*hardware_sums))
        for target, types in hardware_sums.items():
            code = self.output(EXTRAS / "rocm/bin/llvm-objdump", "-d", *self.binaries(target))
            with self.subTest(target):
                found = set(re.findall(r"\w_atomic_([a-z]+)(_f\d\d)?", code))
                floating = {("add", f"_{name}") for name in types}
                bitwise = ["and", "or", "xor"] if target in ("gfx942", "gfx1201") else []
                whole = {(name, "") for name in ["add", "swap", "cmpswap", *bitwise]}
                self.assertEqual(found, whole | floating)
                local = set(re.findall(r"ds_add_(?:rtn_)?(\w+)", code))
                doubles = {"f64"} if target.startswith("gfx9") else set()
                self.assertEqual(local, {"u32", "u64", "f32", *doubles})


class Oldest(Compiler):
    """hipRTC 6.1 on ROCm 6.0's clang 17. It always includes its own header."""

    rocm = "rocm6.1"

    def test_it_has_every_built_in_that_weft_uses(self):
        """The header makes it too slow for all the kernels of `weft check`."""
        self.output(SCENARIOS, "atomics", "built_ins", **self.settings("gfx90a"))
        sources = "".join(path.read_text() for path in self.folder.glob("dump/*.hip"))
        words = (ROOT / "src/codegen/dialects.cpp").read_text().replace("WAVE", "64")
        built_ins = set(re.findall(r"__(?:builtin_amdgcn|hip_atomic)_\w+", words))
        self.assertEqual({name for name in {*built_ins, "__ocml_"} if name not in sources}, set())

    def test_atomics_work_on_every_kind_of_memory(self):
        self.check_atomics({"gfx90a": [], "gfx942": ["f32", "f64"], "gfx1100": []})

    def test_a_newer_card_is_refused(self):
        self.check_refuses("gfx950", "does not know the architecture gfx950. A newer ROCm may")


class Rocm63(Compiler):
    """The `generated_code` suite compiles the kernels of `weft check` with this one."""

    rocm = "rocm"

    def test_atomics_work_on_every_kind_of_memory(self):
        self.check_atomics({"gfx90a": [], "gfx942": ["f32", "f64"], "gfx1100": [], "gfx1201": []})

    def test_any_name_that_it_knows_is_taken(self):
        self.check_names({"gfx906": 64, "gfx90a:xnack+:sramecc-": 64, "gfx1151": 32, "gfx1201": 32})

    def test_other_names_are_refused(self):
        self.check_refuses("gfx950", "does not know the architecture gfx950.* knows .* gfx90a ")
        self.check_refuses("gfx1100:xnack+", "gfx1100 lacks one of those features")
        self.check_refuses("gfx11-generic", "has no math library for the architecture gfx11-gen")


class Rocm7(Compiler):
    rocm = "rocm7"
    loader = (EXTRAS / "rocm7/bin/run",)

    def test_it_is_built_on_clang_21_or_later(self):
        """Debian's package is not pinned, and ROCm 6.4's comgr has the same file name."""
        self.output(*self.loader, SCENARIOS, "old", **self.settings("gfx942"))
        version = re.search(rb"clang version (\d+)", self.binaries("gfx942")[0].read_bytes())
        self.assertGreaterEqual(int(version[1]), 21)

    def test_the_kernels_of_weft_check_compile(self):
        targets = ("gfx90a", "gfx942")
        self.output(*self.loader, BIN / "weft", "check", **self.settings(*targets))
        for target in targets:
            self.assertGreater(len(self.binaries(target)), 30)

    def test_atomics_work_on_every_kind_of_memory(self):
        both = ["f32", "f64"]
        self.check_atomics({"gfx90a": [], "gfx942": both, "gfx1100": [], "gfx1201": ["f32"]})

    def test_any_name_that_it_knows_is_taken(self):
        self.check_names({"gfx950:sramecc+:xnack-": 64, "gfx1010:xnack-": 32, "gfx1201": 32})

    def test_other_names_are_refused(self):
        self.check_refuses("gfx999", "does not know the architecture gfx999")


class Changes(Compiler):
    rocm = "rocm6.1"

    def test_cached_kernels_are_made_again_when_only_comgr_changes(self):
        command = (SCENARIOS, "old", "compiles")
        settings = self.settings("gfx90a")
        self.assertEqual(self.output(*command, **settings), "12\n4\n")
        self.assertEqual(self.output(*command, **settings), "12\n0\n")
        newer = EXTRAS / "rocm/lib/libamd_comgr.so.2"
        self.assertEqual(self.output(*command, LD_PRELOAD=newer, **settings), "12\n2\n")

    def test_rocm_5_is_called_too_old(self):
        self.output(CXX, "-shared", "-x", "c++", "/dev/null", "-o", "libamdhip64.so.5")
        info = self.output(BIN / "weft", "info", WEFT_LIBRARY_PATH=self.folder)
        if re.search(r"HIP runtime +\d", info):
            self.skipTest("this machine has a newer ROCm, which Weft takes")
        for row in ("HIP runtime", "hipRTC"):
            self.assertRegex(info, rf"{row} .*ROCm 5 is there, but Weft needs 6.0 or later")
