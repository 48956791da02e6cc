// Tells the nodes that update an array, and searches their values for reads of it.
#include "passes/in_place.hpp"

#include <set>
#include <utility>

#include "core/layout.hpp"
#include "graph/dense_views.hpp"
#include "graph/op_def.hpp"

namespace weft::detail {
namespace {

/// A longer search would find deeper stencils, and make planning slower for every update.
constexpr std::size_t max_visits = 256;
/// A read through a node this many times smaller than the values is cheap to store beforehand.
constexpr std::int64_t min_narrowing = 4;

bool may_select_same(const Node& array, const IndexMap& a, const IndexMap& b) {
  const Layout whole = dense_layout(Type::u8, array.shape);
  const auto part = [&](IndexMap map) {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < map.sources.size(); ++axis)
      offset += std::exchange(map.sources[axis].start, 0) * whole.strides[axis];
    return std::pair(reindexed({nullptr, nullptr, whole}, map).layout, offset);
  };
  const auto [first, second] = std::pair(part(a), part(b));
  return may_overlap(first.first, second.first, second.second - first.second);
}

}  // namespace

bool is_change(const Node& node) {
  return node.as<node::Update>() != nullptr || node.as<node::Scatter>() != nullptr ||
         node.as<node::GetResult>() != nullptr;
}

bool changes_operand(const Node& producer, std::size_t number) {
  if (const auto* user = producer.as<node::UserKernel>()) return user->launch->writes[number];
  if (const OpDef* op = op_of(producer)) return number < op->traits().updated_operands;
  const auto* control = producer.as<node::Control>();
  return control != nullptr && number < control->flow->carried;
}

std::size_t base_number(const Node& change) {
  return change.as<node::Scatter>() != nullptr ? 2 : 0;
}

Formula updated_base(const Node& node) {
  if (!is_change(node)) return nullptr;
  const Formula& base = node.operands[base_number(node)];
  const auto* output = node.as<node::GetResult>();
  if (output == nullptr) return base;
  return changes_operand(*base, output->index) ? base->operands[output->index] : nullptr;
}

bool is_elementwise(const Node& node) {
  return is_pointwise(node) || node.as<node::Reindex>() != nullptr ||
         node.as<node::Reshape>() != nullptr || node.as<node::Extend>() != nullptr ||
         node.as<node::Concatenate>() != nullptr || node.as<node::Gather>() != nullptr;
}

bool reads_across(const Formula& values, const Formula& array, const IndexMap* map) {
  using Visit = std::pair<const Node*, bool>;  // and whether each point reads only its own element
  std::set<Visit> seen;
  for (std::vector<Visit> pending{{values.get(), true}};
       !pending.empty() && seen.size() < max_visits;) {
    const auto [node, is_own] = pending.back();
    pending.pop_back();
    if (min_narrowing * count_of(node->shape) < count_of(values->shape) ||
        !seen.emplace(node, is_own).second)
      continue;
    const auto* moved = node->as<node::Reindex>();
    if (node == array.get()) {
      if (map == nullptr || !is_own || !is_identity(*map, array->shape)) return true;
    } else if (map != nullptr && moved != nullptr && node->operands[0] == array) {
      if (!(is_own && are_equal(moved->map, *map)) && may_select_same(*array, moved->map, *map))
        return true;
    } else if (is_elementwise(*node)) {
      for (const Formula& operand : node->operands)
        pending.emplace_back(operand.get(), is_own && is_pointwise(*node));
    }
  }
  return false;
}

}  // namespace weft::detail
