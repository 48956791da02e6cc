// Making and freeing nodes.
#include "graph/node.hpp"

#include "base/text.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {

std::optional<Place> joint_place(const std::vector<Formula>& operands, const char* operation) {
  std::optional<Place> joint;
  for (const Formula& operand : operands) {
    if (!operand->place) continue;
    if (joint && joint->device != operand->place->device) {
      throw PlaceError(
          text("{}: one operand is on {} and another is on {}. Move one with b.to(a.place()).",
               operation, joint->device.name(), operand->place->device.name()));
    }
    joint = !joint || joint == operand->place ? operand->place : Place(joint->device);
  }
  return joint;
}

Node::~Node() {
  // The outermost destructor on this thread frees what the inner ones hand to it.
  thread_local std::vector<Formula>* orphans = nullptr;
  if (orphans != nullptr) {
    for (Formula& operand : operands) orphans->push_back(std::move(operand));
    return;
  }
  orphans = &operands;
  while (!operands.empty()) {
    const Formula last = std::move(operands.back());
    operands.pop_back();
  }
  orphans = nullptr;
}

Formula make_node(node::Action action, Type type, const Shape& shape, std::vector<Formula> operands,
                  const char* operation) {
  auto node = std::make_shared<Node>(std::move(action), type, shape);
  node->place = joint_place(operands, operation);
  node->operands = std::move(operands);
  return node;
}

Formula make_input(const Tensor& tensor, Place place, std::uint64_t version) {
  auto node =
      std::make_shared<Node>(node::Input{tensor, version}, tensor.layout.type, tensor.layout.shape);
  node->place = place;
  return node;
}

Formula make_filled(const Node& model, Literal value, Type type, const Shape& shape) {
  auto node = std::make_shared<Node>(node::Argument{value.as(type, "fill")}, type, Shape{});
  node->place = model.place;
  return reindex(node, broadcast_map({}, shape, "fill"));
}

Formula scalar(Literal value, Type type, const char* operation) {
  return std::make_shared<Node>(node::Argument{value.as(type, operation)}, type, Shape{});
}

Formula scalar_at(const void* element, Type type) {
  Bits bits;
  bits.append(static_cast<const std::byte*>(element), size_of(type));
  return std::make_shared<Node>(node::Argument{std::move(bits)}, type, Shape{});
}

Formula counting(std::int64_t count) {
  return std::make_shared<Node>(node::Counting{}, Type::i64, Shape{count});
}

const Shape& shape_of(const Formula& formula) { return formula->shape; }
Type element_type_of(const Formula& formula) { return formula->type; }

}  // namespace weft::detail
