// AMD's intrinsics, as its instruction set manuals define them. compiler/retarget.cpp turns a call
// of `llvm.amdgcn.NAME` into one of `amdgcn.NAME`, and a kernel that needs another does not link.
#include <algorithm>
#include <bit>
#include <cmath>

#include "engine.hpp"

namespace stand_in {
namespace {

/// The approximating instructions on floats take and give a subnormal number as zero.
float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

/// The approximating instructions on doubles give only a first guess, with a float's precision.
double rough(double x) {
  int exponent = 0;
  const auto fraction = static_cast<float>(std::frexp(x, &exponent));
  return std::ldexp(double{fraction}, exponent);
}

template <class T>
T fraction_of(T x) {
  int exponent = 0;
  return std::frexp(x, &exponent);
}

template <class T>
int exponent_of(T x) {
  int exponent = 0;
  std::frexp(x, &exponent);
  return std::isfinite(x) ? exponent : 0;
}

/// The first 1,201 bits of 2/pi after the point, which is all that the hardware holds, and then
/// zeros. They were computed with mpmath.
bool bit_of_two_over_pi(int position) {
  constexpr std::uint64_t words[] = {
      0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
      0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
      0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
      0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
      0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  return position < 1201 && (words[position / 64] >> (63 - position % 64) & 1) != 0;
}

using FourHalves = std::uint16_t __attribute__((vector_size(8)));
using FourFloats = float __attribute__((vector_size(16)));

float from_float16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float finite = std::ldexp(static_cast<float>(exponent > 0 ? 1024 + fraction : fraction),
                                  std::max(exponent, 1) - 25);
  const float size = exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

/// A 16 x 16 x 16 product. Element `k % 4` of lane `i + 16 * (k / 4)` is a(i, k) and b(k, i), and
/// element `i % 4` of lane `j + 16 * (i / 4)` is the sum (i, j).
FourFloats matrix_product(int site, FourHalves a, FourHalves b, FourFloats sums,
                          float (*widened)(std::uint16_t)) {
  const auto of_lane = [&](FourHalves own, unsigned lane) {
    return std::bit_cast<FourHalves>(exchange(site, std::bit_cast<std::uint64_t>(own), lane));
  };
  const unsigned lane = item_index() % 64;
  for (unsigned part = 0; part < 4; ++part) {
    const FourHalves column = of_lane(b, lane % 16 + 16 * part);
    for (unsigned i = 0; i < 4; ++i) {
      const FourHalves row = of_lane(a, lane / 16 * 4 + i + 16 * part);
      for (int k = 0; k < 4; ++k) sums[i] += widened(row[k]) * widened(column[k]);
    }
  }
  return sums;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define INTRINSIC(name, result, function, parameters)        \
  extern "C" result function parameters asm("amdgcn." name); \
  extern "C" result function parameters
// NOLINTEND(bugprone-macro-parentheses)

INTRINSIC("workgroup.id.x", unsigned, workgroup_id, ()) { return group_index(); }
INTRINSIC("workitem.id.x", unsigned, workitem_id, ()) { return item_index(); }
INTRINSIC("wavefrontsize", unsigned, wavefront_size, ()) { return wave_size(); }

// Where items meet, the call has gained its site as a first argument. Only the lowest bit of a
// vote is defined.
INTRINSIC("s.barrier", void, group_barrier, (int site)) { meet_group(site); }
INTRINSIC("wave.barrier", void, wave_barrier, (int site)) { exchange(site, 0, 0); }
INTRINSIC("ds.bpermute", unsigned, permute, (int site, unsigned byte, unsigned value)) {
  return exchange(site, value, byte / 4 % wave_size());
}
// From LLVM 21, the optimiser makes these of a permutation whose lanes all read the same one.
INTRINSIC("readlane.i32", unsigned, read_lane_i32, (int site, unsigned value, unsigned lane)) {
  return exchange(site, value, lane);
}
INTRINSIC("readlane.i64", std::uint64_t, read_lane_i64,
          (int site, std::uint64_t value, unsigned lane)) {
  return exchange(site, value, lane);
}
INTRINSIC("readlane.f32", float, read_lane_f32, (int site, float value, unsigned lane)) {
  return std::bit_cast<float>(read_lane_i32(site, std::bit_cast<unsigned>(value), lane));
}
INTRINSIC("readlane.f64", double, read_lane_f64, (int site, double value, unsigned lane)) {
  return std::bit_cast<double>(exchange(site, std::bit_cast<std::uint64_t>(value), lane));
}
INTRINSIC("ballot.i32", std::uint32_t, ballot_32, (int site, unsigned vote)) {
  return ballot(site, (vote & 1) != 0);
}
INTRINSIC("ballot.i64", std::uint64_t, ballot_64, (int site, unsigned vote)) {
  return ballot(site, (vote & 1) != 0);
}
INTRINSIC("mfma.f32.16x16x16f16", FourFloats, product_f16,
          (int site, FourHalves a, FourHalves b, FourFloats sums)) {
  return matrix_product(site, a, b, sums, from_float16);
}
INTRINSIC("mfma.f32.16x16x16bf16.1k", FourFloats, product_bf16,
          (int site, FourHalves a, FourHalves b, FourFloats sums)) {
  return matrix_product(site, a, b, sums, from_bfloat16);
}

// A card's results on floats may be 1 ulp off. These are the host's, which are closer.
INTRINSIC("rcp.f32", float, rcp_f32, (float x)) { return flushed(1 / flushed(x)); }
INTRINSIC("rsq.f32", float, rsq_f32, (float x)) { return 1 / std::sqrt(double{flushed(x)}); }
INTRINSIC("sqrt.f32", float, sqrt_f32, (float x)) { return std::sqrt(flushed(x)); }
INTRINSIC("exp2.f32", float, exp2_f32, (float x)) { return flushed(std::exp2(x)); }
INTRINSIC("log.f32", float, log2_f32, (float x)) { return std::log2(flushed(x)); }
INTRINSIC("rcp.f64", double, rcp_f64, (double x)) { return rough(1 / x); }
INTRINSIC("rsq.f64", double, rsq_f64, (double x)) { return rough(1 / std::sqrt(x)); }
INTRINSIC("sqrt.f64", double, sqrt_f64, (double x)) { return rough(std::sqrt(x)); }

INTRINSIC("frexp.mant.f32", float, fraction_f32, (float x)) { return fraction_of(x); }
INTRINSIC("frexp.mant.f64", double, fraction_f64, (double x)) { return fraction_of(x); }
INTRINSIC("frexp.exp.i32.f32", int, exponent_f32, (float x)) { return exponent_of(x); }
INTRINSIC("frexp.exp.i32.f64", int, exponent_f64, (double x)) { return exponent_of(x); }

/// A segment of 53 bits of 2/pi, counted from the first bit that matters in reducing the angle `x`.
/// For the largest angles it is scaled by 2^128, to keep it from being subnormal.
INTRINSIC("trig.preop.f64", double, trig_preop, (double x, int segment)) {
  const int biased_exponent = std::bit_cast<std::uint64_t>(x) >> 52 & 0x7ff;
  const int first = (segment & 31) * 53 + std::max(biased_exponent - 1077, 0);
  std::uint64_t bits = 0;
  for (int i = first; i < first + 53; ++i) bits = 2 * bits + (bit_of_two_over_pi(i) ? 1 : 0);
  return std::ldexp(static_cast<double>(bits), (biased_exponent >= 1968 ? 128 : 0) - 53 - first);
}

}  // namespace stand_in
