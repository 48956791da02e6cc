// Makes and frees nodes, and tells their kinds apart.
#include "graph/node.hpp"

#include "graph/new_node.hpp"
#include "graph/op_def.hpp"
#include "support/text.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {

bool is_pointwise(const Node& node) {
  return node.as<node::Apply>() != nullptr || node.as<node::Convert>() != nullptr ||
         node.as<node::Extract>() != nullptr || node.as<node::Insert>() != nullptr ||
         node.as<node::Check>() != nullptr || node.as<node::Draw>() != nullptr;
}

bool is_multi_output(const Node& node) {
  return node.as<node::Tuple>() != nullptr || node.as<node::UserKernel>() != nullptr ||
         node.as<node::Control>() != nullptr || node.as<node::Custom>() != nullptr ||
         (op_of(node) != nullptr && op_of(node)->traits().updated_operands > 0);
}

bool is_broadcast(const Node& node) {
  const auto* moved = node.as<node::Reindex>();
  if (moved == nullptr) return false;
  const Shape& source = node.operands[0]->shape;
  const int added = node.shape.rank() - source.rank();
  for (int axis = 0; axis < source.rank() && added >= 0; ++axis) {
    const IndexMap::Source& it = moved->map.sources[axis];
    const bool is_kept = it.start == 0 && it.step == 1 && it.axis == axis + added &&
                         node.shape[it.axis] == source[axis];
    if (source[axis] != 1 && !is_kept) return false;
  }
  return added >= 0;
}

bool keeps_order(const Node& node) {
  const auto* moved = node.as<node::Reindex>();
  if (moved == nullptr) return node.as<node::Reshape>() != nullptr;
  const Shape& source = node.operands[0]->shape;
  std::int64_t last = -1;
  for (int axis = 0; axis < source.rank(); ++axis) {
    const IndexMap::Source& it = moved->map.sources[axis];
    if (source[axis] == 1) continue;
    if (it.step != 1 || it.axis <= last || node.shape[it.axis] != source[axis]) return false;
    last = it.axis;
  }
  return count_of(node.shape) == count_of(source);
}

Op operation_of(Reduction reduction) {
  if (needs_order(reduction)) return seeks_least(reduction) ? Op::minimum : Op::maximum;
  return reduction == Reduction::sum ? Op::add : Op::multiply;
}

Literal identity_of(Reduction reduction, Type type) {
  return needs_order(reduction) ? extreme_value(type, seeks_least(reduction))
                                : Literal(reduction == Reduction::prod);
}

const char* operation_name(const Node& node) {
  if (const auto* apply = node.as<node::Apply>()) return rule_of(apply->op).name;
  if (const auto* reduction = node.as<node::Reduce>()) return name_of(reduction->reduction);
  if (const OpDef* op = op_of(node)) return op->name();
  const std::pair<bool, const char*> names[] = {{node.as<node::Convert>() != nullptr, "cast"},
                                                {node.as<node::Gather>() != nullptr, "take"},
                                                {node.as<node::Scatter>() != nullptr, "scatter"},
                                                {node.as<node::Search>() != nullptr, "search"},
                                                {node.as<node::Scan>() != nullptr, "scan"},
                                                {node.as<node::Draw>() != nullptr, "draw"},
                                                {node.as<node::UserKernel>() != nullptr, "kernel"}};
  for (const auto& [holds, name] : names) {
    if (holds) return name;
  }
  return nullptr;
}

void throw_escaped() {
  throw TraceError(
      "This value escaped from a traced function, or from the body of a cond or a loop, and has no "
      "elements outside it. Return it, or assign it to an array that exists already and has its "
      "shape. Another thread counts as outside.");
}

std::optional<Place> joint_place(const std::vector<Formula>& operands, const char* operation) {
  std::optional<Place> joint;
  for (const Formula& operand : operands) {
    if (!operand->place || joint == operand->place) continue;
    if (joint && joint->device != operand->place->device) {
      throw PlaceError(
          text("{}: one operand is on {} and another is on {}. Move one with b.to(a.place()).",
               operation, joint->device.name(), operand->place->device.name()));
    }
    joint = joint ? Place(joint->device) : operand->place;
  }
  return joint;
}

Node::~Node() {
  if (operands.empty()) return;
  // Below this depth, a destructor hands its operands to the outermost one. A larger depth would
  // need more stack, and a smaller one would make ordinary formulas allocate that list.
  constexpr int max_depth = 32;
  struct Freeing {
    std::vector<Formula> orphans;
    int depth = 0;
  };
  thread_local Freeing* outermost = nullptr;
  if (Freeing* freeing = outermost) {
    if (++freeing->depth < max_depth) operands.clear();
    for (Formula& operand : operands) freeing->orphans.push_back(std::move(operand));
    --freeing->depth;
    return;
  }
  Freeing own{std::move(operands)};
  outermost = &own;
  while (!own.orphans.empty()) {
    const Formula last = std::move(own.orphans.back());
    own.orphans.pop_back();
  }
  outermost = nullptr;
}

Formula make_node(node::Action action, Type type, const Shape& shape, std::vector<Formula> operands,
                  const char* operation) {
  auto node = new_node(std::move(action), type, shape);
  node->place = joint_place(operands, operation);
  node->operands = std::move(operands);
  return node;
}

Formula make_input(const Tensor& tensor, const std::optional<Place>& place, std::uint64_t version,
                   std::shared_ptr<const PartReader> reader) {
  // Converts to an Input directly in the node, which saves a copy of the shape and the strides.
  struct InPlace {
    operator node::Input() const { return {tensor, version, std::move(reader)}; }
    const Tensor& tensor;
    std::uint64_t version;
    std::shared_ptr<const PartReader>& reader;
  };
  auto node = new_node(node::Undef{}, tensor.layout.type, tensor.layout.shape);
  node->action.emplace<node::Input>(InPlace{tensor, version, reader});
  node->place = place;
  return node;
}

Formula make_filled(const Node& model, Literal value, Type type, const Shape& shape) {
  auto node = new_node(node::Argument{value.as(type, "fill")}, type, Shape{});
  node->place = model.place;
  return reindex(node, broadcast_map({}, shape, "fill"));
}

Formula scalar(Literal value, Type type, const char* operation) {
  return new_node(node::Argument{value.as(type, operation)}, type, Shape{});
}

Formula scalar_at(const void* element, Type type) {
  Bits bits;
  bits.append(static_cast<const std::byte*>(element), size_of(type));
  return new_node(node::Argument{std::move(bits)}, type, Shape{});
}

Formula iota(std::int64_t count) { return new_node(node::Iota{}, Type::i64, Shape{count}); }

const Shape& shape_of(const Formula& formula) { return formula->shape; }
Type element_type_of(const Formula& formula) { return formula->type; }

}  // namespace weft::detail
