// The algebra that StableHLO lacks, in terms of other nodes.
#include "ops/conv/correlation.hpp"
#include "ops/linalg/elimination.hpp"
#include "stablehlo/expand.hpp"
#include "support/text.hpp"

namespace weft::detail {

Formula with_plain_algebra(const Formula& node) {
  const Formulas& in = node->operands;
  if (node->as<node::Correlate>() != nullptr) return as_forward(node);
  if (node->as<node::SparseProduct>() != nullptr)
    return scattered_product(in[2], in[3], in[1], SparseRows{in[0], in[1], in[2]}.rows(),
                             node->shape[0]);
  const auto* routine = node->as<Factoring>();
  if (routine == nullptr || routine->kind <= Factoring::Kind::triangular_solve)
    return without_lu(node);
  throw Unsupported(
      text("to_stablehlo: {} has no form in StableHLO. Compute it outside, and pass it in.",
           routine->name()));
}

}  // namespace weft::detail
