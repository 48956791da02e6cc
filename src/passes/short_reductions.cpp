// Unrolls reductions over short leading axes.
#include "passes/short_reductions.hpp"

#include "graph/term.hpp"
#include "passes/simplify.hpp"

namespace weft::detail {
namespace {

/// Each term repeats the reduction's operand in the kernel, and takes longer to compile.
constexpr std::int64_t max_planes = 16;
/// The elements of a plane must lie in runs of this many, so that its loads stay coalesced.
constexpr std::int64_t min_plane_run = 32;

bool is_short(const Node& node, Reduction reduction) {
  const Shape& whole = node.operands[0]->shape;
  std::int64_t run = 1;
  for (int axis = whole.rank() - 1; axis >= 0 && node.shape[axis] == whole[axis]; --axis)
    run *= whole[axis];
  return reduction != Reduction::argmin && reduction != Reduction::argmax && run >= min_plane_run &&
         count_of(whole) <= max_planes * count_of(node.shape);
}

Formula as_formula_of_planes(const Node& node, Reduction reduction, const Target& target) {
  Formulas terms{node.operands[0]};
  for (int axis = 0; axis < node.shape.rank(); ++axis) {
    if (node.shape[axis] == terms[0]->shape[axis]) continue;
    Formulas planes;
    for (const Formula& term : terms) {
      for (std::int64_t i = 0; i < term->shape[axis]; ++i)
        planes.push_back(part_along(term, axis, i, i + 1));
    }
    terms = std::move(planes);
  }
  // As in a GPU's reduction kernels, a few floats are added in their own type and widened once.
  const bool widens_last = target.has_groups() && kind_of(terms[0]->type) >= Kind::floating;
  for (Formula& term : terms) term = widens_last ? term : convert(term, node.type);
  for (std::size_t gap = 1; gap < terms.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < terms.size(); i += 2 * gap)
      terms[i] = call(operation_of(reduction), terms[i], terms[i + gap]);
  }
  return convert(terms[0], node.type);
}

}  // namespace

Function with_short_reductions_unrolled(const Function& function, const Target& target) {
  const Formulas roots = function.roots();
  const Formulas unrolled = rewritten(roots, [&](const Formula& node) {
    const auto* reduce = node->as<node::Reduce>();
    if (reduce == nullptr || !is_short(*node, reduce->reduction)) return node;
    return as_formula_of_planes(*node, reduce->reduction, target);
  });
  return unrolled == roots ? function : simplified(function.with_roots(unrolled));
}

}  // namespace weft::detail
