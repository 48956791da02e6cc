// How attention's implementations take their operands.
#pragma once

#include "ops/op.hpp"

namespace weft::detail {

/// Where an operand's elements lie within a dense array, counted in elements.
struct MatrixView {
  BufferRef within(BufferRef whole) const;

  Shape shape, strides;
  std::int64_t offset = 0;
};

struct ViewedMatrices {
  Formula whole;
  MatrixView view;
};

ViewedMatrices dense_matrices(const Formula& x);
/// Heads are usually slices or transposes of a product. This reads them where they are, if their
/// rows are contiguous and aligned, and is otherwise `dense_matrices`.
ViewedMatrices matrices_in_place(const Formula& x);

}  // namespace weft::detail
