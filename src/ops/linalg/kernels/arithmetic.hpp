// Arithmetic that the kernels of the solvers share.
#pragma once

#include <algorithm>

#include "core/layout.hpp"
#include "loops/element_memory.hpp"

namespace weft::detail {

inline ir::Number minus(const ir::Number& a, const ir::Number& b) {
  return ir::apply(Op::subtract, std::array{a, b});
}
inline ir::Number quotient(const ir::Number& a, const ir::Number& b) {
  return ir::apply(Op::divide, std::array{a, b});
}
/// `x - a * b`, by fused multiply-adds.
inline ir::Number minus_product(const ir::Number& x, const ir::Number& a, const ir::Number& b) {
  const auto fma = [](ir::Value p, ir::Value q, ir::Value r) {
    return ir::call(Op::fma, {p, q, r});
  };
  if (!x.is_pair()) return fma(-a.real, b.real, x.real);
  return {fma(a.imaginary, b.imaginary, fma(-a.real, b.real, x.real)),
          fma(-a.imaginary, b.real, fma(-a.real, b.imaginary, x.imaginary))};
}
/// The size by which LAPACK chooses pivots: the sum of the magnitudes of the parts.
inline ir::Value pivot_size(const ir::Number& x) {
  const ir::Value size = ir::call(Op::abs, {x.real});
  return x.is_pair() ? size + ir::call(Op::abs, {x.imaginary}) : size;
}

/// Whether every offset fits in 31 bits, with room for a last tile that is partly empty.
inline bool has_narrow_offsets(const std::vector<BufferRef>& buffers) {
  return std::ranges::all_of(buffers, [](const BufferRef& buffer) {
    const Extent extent = extent_of(buffer.layout);
    return std::max((extent.end - extent.begin) / align_of(buffer.layout.type),
                    count_of(buffer.layout.shape)) < INT32_MAX / 2;
  });
}

}  // namespace weft::detail
