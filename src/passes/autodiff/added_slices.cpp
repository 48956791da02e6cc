// Recognises sums of dynamic slices, and moves them onto another array.
#include "passes/autodiff/added_slices.hpp"

#include <algorithm>
#include <tuple>

#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

bool is_zeros(const Node& node) {
  const auto* filler =
      node.as<node::Reindex>() != nullptr ? node.operands[0]->as<node::Argument>() : nullptr;
  return filler != nullptr && !filler->literal &&
         filler->bits == Literal(false).as(node.type, "grad");
}

/// One slice has no repeated position, so adding it to a total rounds as a plain sum would.
bool adds_one_slice(const Node& node) {
  const auto* scatter = node.as<node::Scatter>();
  return scatter != nullptr && scatter->mode == node::Scatter::Mode::add &&
         node.operands[0]->shape[scatter->axis] == 1;
}

/// Whether it is `base[map] += slice`, written as a read, a scatter and an update.
bool adds_one_slice_to_view(const Node& node) {
  const auto* update = node.as<node::Update>();
  if (update == nullptr || !adds_one_slice(*node.operands[1])) return false;
  const Node& view = *node.operands[1]->operands[2];
  const auto* read = view.as<node::Reindex>();
  const auto tie = [](const IndexMap::Source& it) { return std::tie(it.start, it.step, it.axis); };
  return read != nullptr && view.operands[0] == node.operands[0] &&
         std::ranges::equal(read->map.sources, update->map.sources, {}, tie, tie);
}

/// The nodes that add the slices of `x`, in order. None if it does not have the form.
Formulas slices_of(Formula x) {
  Formulas slices;
  while (adds_one_slice(*x) || adds_one_slice_to_view(*x)) {
    slices.push_back(x);
    x = x->operands[adds_one_slice(*x) ? 2 : 0];
  }
  std::ranges::reverse(slices);
  return is_zeros(*x) ? slices : Formulas();
}

Formula added_to(const Formula& total, const Formula& scatter) {
  return remade(scatter, {scatter->operands[0], scatter->operands[1], total});
}

Formula added_to_view(const Formula& total, const IndexMap& map, const Formula& scatter) {
  return plain_node(node::Update{map}, total->type, total->shape,
                    {total, added_to(reindex(total, map), scatter)});
}

}  // namespace

Formula plus_slices(const Formula& total, const Formula& x) {
  const Formulas slices = slices_of(x);
  if (slices.empty() || total->shape != x->shape) return nullptr;
  Formula sum = total;
  for (const Formula& slice : slices) {
    const auto* update = slice->as<node::Update>();
    sum = update != nullptr ? added_to_view(sum, update->map, slice->operands[1])
                            : added_to(sum, slice);
  }
  return sum;
}

Formula slices_in_view(const Formula& whole, const IndexMap& map, const Formula& part) {
  const Formulas slices = slices_of(part);
  const auto is_scatter = [](const Formula& slice) { return adds_one_slice(*slice); };
  if (slices.empty() || !std::ranges::all_of(slices, is_scatter)) return nullptr;
  Formula sum = zeros_like(whole);
  for (const Formula& slice : slices) sum = added_to_view(sum, map, slice);
  return sum;
}

}  // namespace weft::detail
