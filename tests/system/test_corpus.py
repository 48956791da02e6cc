"""Compiles the kernels of corpus.cpp with NVRTC and hipRTC, and checks what they cover.

The instructions, operations and types are read from Weft's headers. So a new one fails these tests
until the corpus has it.
"""

import pathlib
import re

from harness import BIN, ROOT, Case

# Each architecture, with the suffix of its sources.
TARGETS = {"sm_90": "cu", "gfx942": "hip", "gfx1100": "hip"}

# For each GPU schedule, a pattern for the names of its kernels.
SCHEDULES = {
    "map": r"map_multiply_",
    "map over tiles": r"tiled_map_",
    "map of ragged rows": r"ragged_map_",
    "cast": r"cast_",
    "tridiagonal systems": r"solve_tridiagonal_pivoted",
    "copy": r"copy_",
    "fill": r"fill_",
    "gather": r"take_",
    "binary search": r"search_",
    "random draws": r"draw_",
    "reduction of rows": r"argmin_rows_",
    "reduction of columns": r"max_columns_",
    # Only the reduction over tiles leaves its partial results to a second kernel.
    "reduction over tiles": r"merge_sum_",
    "fused rows": r"fused_rows_",
    "scan of rows": r"scan_rows_",
    "scan of columns": r"scan_columns_",
    "scan over tiles": r"scan_(boxes|tiles)_",
    "sort of short rows": r"sort_network_",
    "selection within tiles": r"select_in_tiles_",
    "selection across tiles": r"select_across_tiles_",
    "radix sort's count": r"radix_count_",
    "radix sort's move": r"radix_move_",
    "scatter": r"scatter_f32",
    "scatter that adds": r"scatter_add_",
    "sums in bins": r"bin_sums_",
    "filter of columns": r"filter_down_f",
    "filter in tiles": r"filter_down_across_",
    "matrix product": r"matmul_",
    "reduced matrix product": r"matmul_argmin_",
    "splits of a reduced product": r"matmul_splits_",
    "attention": r"attention_f32",
    "attention on tensor cores": r"attention_f16",
    "sparse product": r"sparse_matmul_",
    "pieces of a sparse product": r"sparse_add_pieces_",
    "slices of a sparse matrix": r"sparse_slice_",
    "diagonal of a sparse matrix": r"sparse_diagonal_",
    "pattern of a product of sparse matrices": r"sparse_product_columns",
    "values of a product of sparse matrices": r"sparse_product_values_",
    "small solve": r"small_solve_",
    "small Cholesky factor": r"small_cholesky_",
    "addresses for a batched solver": r"list_addresses",
    "Fourier transform": r"fft_f32",
    "chain of transforms": r"fft_chain_",
    "symmetry for a library's transform": r"fft_mirror_",
    "whole loop": r"while_loop",
    "tiled stencil": r"stencil_",
    "independent columns": r"columns_f32",
    "steps that share a launch": r"max_rows_f32_and_",
    "user's kernel": r"kernel_",
}

# For each instruction of the kernel IR, patterns for the forms that it takes in CUDA or HIP.
INSTRUCTIONS = {
    "constant": [r"\b\d+LL\b", r"\b\d+\.\d+f\b"],
    "parameter": [r"\bargs\.\w+"],
    "array": [r"(__shared__|\(\(shared,).*\[\d+\];"],
    "private_array": [r"(?m)^  \w+ own_\d+\[\d+\];"],
    "alias": [r"\(\(\w+\*\)args\.\w+\)"],
    "group_index": [r"blockIdx|workgroup_id"],
    "item_index": [r"threadIdx|workitem_id"],
    "operation": [r"= \w+_f32\(", r"= \w+_f32_call\(", r"= plain_sqrt\(|= __builtin_sqrtf\("],
    "arithmetic": [r"const i(32|64) \w+ = \w+ \* \w+;"],
    "convert": [r"= \(f64\)\w+;", r"= f32_to_i32\(", r"f32_to_f16\(", r"= f32_to_bf16\("],
    "bitcast": [r"= \w+_as_\w+\("],
    "variable": [r"(?m)^ +f32 \w+ = \S+;"],
    "read": [r"const \w+ \w+ = [a-z_]+\d+;"],
    "assign": [r"(?m)^ +\w+ = \w+;"],
    "load": [r"= args\.\w+\[\w+\];"],
    "store": [r"(?m)^ +args\.\w+\[\w+\] = "],
    "load_vector": [r"= \*\(const \w+x\d+\*\)"],
    "element": [r"\.at\[\d+\];"],
    "store_vector": [r"(?m)^ +\*\(\w+x\d+\*\)\(.*\) = "],
    "atomic": [
        r"atomicAdd|atomic_fetch_add",
        r"atomicExch|atomic_exchange",
        r"atomicCAS|atomic_compare_exchange",
        r"atomicAnd|atomic_fetch_and",
        r"atomicOr|atomic_fetch_or",
        r"atomicXor|atomic_fetch_xor",
        r"= \*\(volatile \w+\*\)\(|atomic_load",
    ],
    "when": [r"if \(\w+\) \{", r"\} else \{"],
    "forever": [r"for \(;;\) \{"],
    "loop": [r"#pragma unroll 1\n +for", r"#pragma unroll\n +for \(i"],
    "jump": [r"\bbreak;", r"\bcontinue;"],
    "barrier": [r"__syncthreads|s_barrier", r"__syncwarp|wave_barrier"],
    "ballot": [r"= \(u64\)__\w*ballot"],
    "match": [r"= match\("],
    "shuffle": [r"__shfl_sync|ds_bpermute"],
    "copy_to_local": [r"cp\.async\.cg|\*\(u32x4\*\)\(local"],
    "address": [r"= \(u64\)\(args\.\w+ \+"],
    "multiply_fragments": [r"= multiply_fragments_f16\(", r"= multiply_fragments_bf16\("],
}
# The corpus runs with subgroups of 64, and the last is only for those of 32.
OTHER_INSTRUCTIONS = {"lanes", "items", "vector_call", "load_fragments"}


def enumerators(folder, member):
    """The names in the enumeration that has `member`, among the headers under `folder`."""
    for header in (ROOT / folder).rglob("*.hpp"):
        code = re.sub(r"//.*", "", header.read_text())
        for body in re.findall(r"enum class [^{;]+\{(.*?)\}", code, re.DOTALL):
            if member in (names := set(re.findall(r"\w+", body))):
                return names
    raise LookupError(f"No enumeration under {folder} has {member}.")


class Corpus(Case):
    def compiled_sources(self, target):
        """The text of each kernel that became a binary, with the kernel's name."""
        sources = []
        for binary in self.folder.glob(f"*.{target}.bin"):
            self.assertEqual(binary.read_bytes()[:4], b"\x7fELF", binary.name)
            text = binary.with_suffix(f".{TARGETS[target]}").read_text()
            sources.append((binary.name.partition("-")[0], text))
        return sources

    def check_schedules(self, names):
        missing = [
            schedule
            for schedule, pattern in SCHEDULES.items()
            if not any(re.match(pattern, name) for name in names)
        ]
        self.assertEqual(missing, [])

    def check_types(self, names):
        wanted = {f"map_multiply_{name}" for name in enumerators("include", "bf16")}
        self.assertEqual(wanted - names, set())

    def check_instructions(self, text):
        missing = [
            (instruction, pattern)
            for instruction, patterns in INSTRUCTIONS.items()
            for pattern in patterns
            if not re.search(pattern, text)
        ]
        self.assertEqual(missing, [])

    def test_it_compiles_and_has_every_schedule_type_and_instruction(self):
        self.output(
            BIN / "weft_corpus",
            WEFT_DEVICE="sim:64",
            WEFT_DUMP=self.folder,
            WEFT_CROSS_COMPILE=",".join(TARGETS),
        )
        for target in TARGETS:
            with self.subTest(target):
                sources = self.compiled_sources(target)
                names = {name for name, _ in sources}
                self.check_schedules(names)
                self.check_types(names)
                self.check_instructions("".join(text for _, text in sources))

    def test_every_instruction_has_patterns(self):
        self.assertEqual(enumerators("src", "item_index"), {*INSTRUCTIONS, *OTHER_INSTRUCTIONS})

    def test_it_calls_every_elementwise_operation(self):
        header = (ROOT / "include/weft/core/operation.hpp").read_text()
        operations = set(re.findall(r"\bX\((\w+), +\d", header))
        corpus = pathlib.Path(__file__).with_name("corpus.cpp").read_text()
        self.assertGreater(len(operations), 80)
        self.assertEqual(operations - set(re.findall(r"(\w+)\(", corpus)), set())
