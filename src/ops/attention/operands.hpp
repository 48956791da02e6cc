// How attention's implementations take their operands and make their results.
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

inline Formula unwritten(Type type, const Shape& shape) {
  return plain_node(node::Undef{}, type, shape, {});
}

/// Makes a multi-output operation whose first operands are `outputs`, and gives its results.
template <class Def>
Formulas results_in(Formulas outputs, typename Def::Attributes attributes, const Formulas& inputs) {
  Formulas operands = outputs;
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  const Formula node = make_op<Def>(std::move(attributes), std::move(operands));
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = get_result(node, i, outputs[i]->type, outputs[i]->shape);
  return outputs;
}

}  // namespace weft::detail
