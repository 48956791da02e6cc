// The source text of each dialect's built-ins.
#include "codegen/dialects.hpp"

#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

constexpr Words c_words{
    .boolean = "_Bool",
    .function = "static",
    .group_array = "__attribute__((aligned(64)))",
    .group_index = "group",
    .item_index = "0",
    .barrier = "",
    .subgroup_barrier = "",
    .shuffle = "a",
    .ballot = "(u64)a",
    .agreement = "",
    .count_bits = {},
    .atomics = {"__atomic_fetch_add(a, b, __ATOMIC_RELAXED)",
                "({ T old = *a, sum; do sum = old + b; while (!__atomic_compare_exchange(a, &old, "
                "&sum, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); old; })",
                "__atomic_exchange_n(a, b, __ATOMIC_RELAXED)",
                "__sync_val_compare_and_swap(a, c, b)", "__atomic_load_n(a, __ATOMIC_RELAXED)",
                "__atomic_fetch_and(a, b, __ATOMIC_RELAXED)",
                "__atomic_fetch_or(a, b, __ATOMIC_RELAXED)",
                "__atomic_fetch_xor(a, b, __ATOMIC_RELAXED)"},
    .plain_sqrt = "@sqrt(a)",
    .plain_exp2 = "@exp2(a)",
    .plain_fmax = "b > a ? b : a",
    // Scaling by 2^112 moves the exponent's bias, and normalises subnormals.
    .widen_f16 =
        "union { u32 bits; f32 real; } x = {(a & 0x7fffu) << 13};\n"
        "x.real *= 0x1p112f;\n"
        "x.bits |= ((a & 0x7c00u) == 0x7c00u ? 0x7f800000u : 0u) | (a & 0x8000u) << 16;\n"
        "return x.real;",
    // Adding 0.5 rounds a subnormal result into the low bits of the sum.
    .narrow_f16 =
        "union { f32 real; u32 bits; } x = {a}, small = {@fabs(a) + 0.5f};\n"
        "const u32 size = x.bits & 0x7fffffffu;\n"
        "const u32 normal = (size - 0x37fff001u + (size >> 13 & 1)) >> 13;\n"
        "const u32 finite = size < 0x38800000u ? small.bits - 0x3f000000u : normal;\n"
        "const u32 endless = size > 0x7f800000u ? 0x7e00u : 0x7c00u;\n"
        "return (size < 0x47800000u ? finite : endless) | (x.bits >> 16 & 0x8000u);",
};

constexpr Words cuda_words{
    .boolean = "bool",
    .function = "static __device__",
    .group_array = "__shared__ __align__(16)",
    .group_index = "(args.first_group + blockIdx.x)",
    .item_index = "(i32)threadIdx.x",
    .barrier = "__syncthreads();",
    .subgroup_barrier = "__syncwarp();",
    .shuffle = "__shfl_sync(0xffffffffu, a, b)",
    .ballot = "(u64)__ballot_sync(0xffffffffu, a)",
    // Inline PTX takes half as many instructions as the same code in C.
    .agreement =
        "u32 votes;\nasm volatile(\"{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0; "
        "vote.sync.ballot.b32 %0, set, -1; @!set not.b32 %0, %0; }\" : \"=&r\"(votes) : \"r\"(a), "
        "\"r\"(b));\nreturn votes;",
    .count_bits = {"__popc(a)", "__popcll(a)"},
    .atomics = {"atomicAdd(a, b)", "atomicAdd(a, b)", "atomicExch(a, b)", "atomicCAS(a, c, b)",
                "*(volatile T*)a", "atomicAnd(a, b)", "atomicOr(a, b)", "atomicXor(a, b)"},
    // The hardware's add flushes subnormal numbers to zero. That cannot affect a sum whose term is
    // at least 2^-100, so only smaller terms take a compare-and-swap loop.
    .atomic_add_f32 =
        "[](f32* total, f32 term) { "
        "if (!(fabsf(term) < 0x1p-100f)) return atomicAdd(total, term); "
        "u32* bits = (u32*)total; "
        "if (term == 0 && !c && *bits != 0x80000000u) return term; "
        "for (u32 seen = *(volatile u32*)bits;;) { "
        "const u32 old = seen, sum = __float_as_uint(__uint_as_float(old) + term); "
        "if (sum == old || (seen = atomicCAS(bits, old, sum)) == old) return __uint_as_float(old); "
        "} }(a, b)",
    // The correctly rounded sequence of sqrtf, without its branch for special cases.
    .plain_sqrt =
        "f32 inverse;\nasm(\"rsqrt.approx.ftz.f32 %0, %1;\" : \"=f\"(inverse) : \"f\"(a));\n"
        "const f32 root = a * inverse;\nreturn fmaf(fmaf(-root, root, a), 0.5f * inverse, root);",
    .plain_exp2 =
        "f32 power;\nasm(\"ex2.approx.ftz.f32 %0, %1;\" : \"=f\"(power) : \"f\"(a));\nreturn "
        "power;",
    .plain_fmax = "fmaxf(a, b)",
    .widen_f16 = "f32 wide;\nasm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(wide) : \"h\"(a));\nreturn wide;",
    .narrow_f16 =
        "f16 narrow;\nasm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(narrow) : \"f\"(a));\nreturn narrow;",
};

constexpr Words hip_words{
    .boolean = "bool",
    .function = "static __attribute__((device))",
    .group_array = "__attribute__((shared, aligned(16)))",
    .group_index = "(args.first_group + __builtin_amdgcn_workgroup_id_x())",
    .item_index = "(i32)__builtin_amdgcn_workitem_id_x()",
    .barrier =
        "__builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\"); __builtin_amdgcn_s_barrier(); "
        "__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"workgroup\");",
    .subgroup_barrier =
        "__builtin_amdgcn_fence(__ATOMIC_RELEASE, \"wavefront\"); __builtin_amdgcn_wave_barrier(); "
        "__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"wavefront\");",
    .shuffle = "__builtin_amdgcn_ds_bpermute((b & (WAVE - 1)) << 2, a)",
    .ballot = "(u64)__builtin_amdgcn_ballot_wWAVE(a)",
    .agreement = "(__builtin_amdgcn_ballot_wWAVE((a & b) != 0) ^ ((a & b) != 0 ? 0 : -1))",
    .count_bits = {"__builtin_popcount(a)", "__builtin_popcountll(a)"},
    // Scope 4 is the whole device. PCIe does not support the floating add on host memory, nor the
    // bitwise atomics, for which see `Target::has_bitwise_atomics`.
    .atomics =
        {"__hip_atomic_fetch_add(a, b, __ATOMIC_RELAXED, 4)",
         "({ T old; ON_ANY_MEMORY { old = __hip_atomic_fetch_add(a, b, __ATOMIC_RELAXED, 4); } "
         "old; })",
         "__hip_atomic_exchange(a, b, __ATOMIC_RELAXED, 4)",
         "({ T old = c; __hip_atomic_compare_exchange_strong(a, &old, b, __ATOMIC_RELAXED, "
         "__ATOMIC_RELAXED, 4); old; })",
         "__hip_atomic_load(a, __ATOMIC_RELAXED, 4)",
         "__hip_atomic_fetch_and(a, b, __ATOMIC_RELAXED, 4)",
         "__hip_atomic_fetch_or(a, b, __ATOMIC_RELAXED, 4)",
         "__hip_atomic_fetch_xor(a, b, __ATOMIC_RELAXED, 4)"},
    // From ROCm 7, clang assumes by default that an atomic's address is in the GPU's own memory. On
    // gfx90a and gfx11 it then picks a floating add that fails on pinned and unified memory.
    .before_floating_atomics =
        "#if __has_extension(clang_atomic_attributes)\n"
        "#define ON_ANY_MEMORY "
        "[[clang::atomic(fine_grained_memory, remote_memory, no_ignore_denormal_mode)]]\n"
        "#else\n#define ON_ANY_MEMORY\n#endif\n",
    .bitwise_atomic_loop =
        "({ T old = __hip_atomic_load(a, __ATOMIC_RELAXED, 4); "
        "while ((old c b) != old && !__hip_atomic_compare_exchange_strong(a, &old, old c b, "
        "__ATOMIC_RELAXED, __ATOMIC_RELAXED, 4)) {} old; })",
    .plain_sqrt = "@sqrt(a)",
    .plain_exp2 = "@exp2(a)",
    .plain_fmax = "__builtin_fmaxf(a, b)",
    .widen_f16 = "(f32)__builtin_bit_cast(_Float16, (f16)a)",  // a literal is an int
    // The empty asm keeps the compiler from merging this rounding with the operation before it.
    .narrow_f16 = "asm(\"\" : \"+v\"(a));\nreturn __builtin_bit_cast(f16, (_Float16)a);",
};

}  // namespace

const Words& words_of(Dialect dialect) {
  switch (dialect) {
    case Dialect::c: return c_words;
    case Dialect::cuda: return cuda_words;
    case Dialect::hip: return hip_words;
  }
  throw_bug("a dialect has no words");
}

}  // namespace weft::detail::ir
