// StableHLO's own operations of linear algebra.
#include "ops/linalg/export.hpp"

#include "ops/matmul/products.hpp"
#include "support/text.hpp"

namespace weft::detail::hlo {
namespace {

std::string precision_of(const ProductMethod& method) {
  return text("precision_config = [#stablehlo<precision {0}>, #stablehlo<precision {0}>]",
              method.allows_tf32 ? "DEFAULT" : "HIGHEST");
}

std::string listed(const Shape& numbers) {
  std::vector<std::string> words;
  for (const std::int64_t number : numbers) words.push_back(std::to_string(number));
  return join(words, ", ");
}

/// Weft sums 16-bit floats as floats, which XLA does not promise.
Value widened(const Value& x) {
  return is_half(x.type) ? x.writer->op("convert", {x}, Type::f32, x.shape) : x;
}

Value product(const Node& node, const Value& a, const Value& b) {
  const int rank = node.shape.rank();
  const auto whole = [&](const Value& x) {
    return x.writer->broadcast(
        x, natural_order(rank),
        extended(batch_of(node.shape), {x.shape[rank - 2], x.shape[rank - 1]}));
  };
  const std::string batch =
      rank == 2 ? ""
                : text("lhs_batching_dimensions = [{0}], rhs_batching_dimensions = [{0}], ",
                       listed(natural_order(rank - 2)));
  return a.writer->op(
      "dot_general", {whole(a), whole(b)}, a.type, node.shape,
      text("dot_dimension_numbers = #stablehlo.dot<{}lhs_contracting_dimensions = [{}], "
           "rhs_contracting_dimensions = [{}]>, {}",
           batch, rank - 1, rank - 2, precision_of(node.as<node::Product>()->method)));
}

Value correlation(const Node& node, const Value& signal, const Value& filter) {
  const node::Correlate& how = *node.as<node::Correlate>();
  const Correlation& it = how.geometry;
  std::vector<std::string> pairs;
  for (const std::int64_t width : it.padding) pairs.push_back(text("[{0}, {0}]", width));
  return signal.writer->op(
      "convolution", {signal, filter}, signal.type, node.shape,
      text("window_strides = {0}, rhs_dilation = {1}, padding = dense<[{2}]> : tensor<{3}x2xi64>, "
           "dimension_numbers = #stablehlo.conv<[b, f, {4}]x[o, i, {4}]->[b, f, {4}]>, "
           "feature_group_count = {5} : i64, batch_group_count = 1 : i64, {6}",
           array_attribute(it.stride), array_attribute(it.dilation), join(pairs, ", "),
           pairs.size(), listed(natural_order(it.stride.rank())), it.groups,
           precision_of(how.method)));
}

}  // namespace

Value contraction(const Node& node, const Value& first, const Value& second) {
  const Value result = (node.as<node::Product>() != nullptr ? product : correlation)(
      node, widened(first), widened(second));
  return result.type == node.type ? result
                                  : result.writer->op("convert", {result}, node.type, node.shape);
}

// Each operand is the transpose of the matrix that it stands for, so sides and triangles change
// places.
Value triangular(const Factoring& routine, const Values& operands) {
  const Value& first = operands[0];
  if (routine.kind == Factoring::Kind::cholesky)
    return first.writer->op("cholesky", {first}, first.type, first.shape, "lower = false");
  return first.writer->op(
      "triangular_solve", {operands[2], first}, first.type, first.shape,
      text("left_side = false, lower = {}, unit_diagonal = {}, transpose_a = #stablehlo<transpose "
           "{}>",
           !routine.lower, routine.unit_diagonal, routine.adjoint ? "ADJOINT" : "NO_TRANSPOSE"));
}

}  // namespace weft::detail::hlo
