// The array IR: immutable nodes, each an array of known type, shape and place.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/shapes.hpp"
#include "weft/core/literal.hpp"
#include "weft/core/operation.hpp"
#include "weft/core/place.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {
namespace node {

/// Elements in memory, as they were when their storage had been written `version` times.
struct Input {
  Tensor tensor;
  std::uint64_t version;
};
/// A scalar that reaches kernels as an argument, so that a new value compiles nothing.
struct Argument {
  Bits bits;
};
/// 0, 1, 2, ... along its one axis.
struct Counting {};
/// An operation on operands that broadcast, and that already have the types it takes.
struct Apply {
  Op op;
};
struct Convert {};
/// A struct's field, and a struct with that field replaced by the second operand.
struct Extract {
  int offset;
};
struct Insert {
  int offset;
};
/// A value in the kernel that is being recorded. It is in no array's formula.
struct Traced {
  std::size_t index;
};
struct Reindex {
  IndexMap map;
};
struct Reshape {};
/// The operand moved up by `shift` along `axis`, and continued past both its ends by `mode`.
struct Extend {
  int axis;
  std::int64_t shift;
  PadMode mode;
};
/// No operand is empty.
struct Concatenate {
  int axis;
};
/// Over the axes on which the node has extent 1; `sum` to `argmax` only, and never of nothing.
/// A floating sum or product has the wide type in which it accumulates.
struct Reduce {
  Reduction reduction;
};

using Action = std::variant<Input, Argument, Counting, Apply, Convert, Extract, Insert, Traced,
                            Reindex, Reshape, Extend, Concatenate, Reduce>;

}  // namespace node

struct Node {
  Node(node::Action&& what, Type element, const Shape& extents)
      : action(std::move(what)), type(element), shape(extents) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  /// Does not recurse, however long a chain it frees.
  ~Node();

  template <class Action>
  const Action* as() const {
    return std::get_if<Action>(&action);
  }

  node::Action action;
  Type type;
  Shape shape;
  /// None if it reads no array.
  std::optional<Place> place;
  std::vector<Formula> operands;
};

/// Throws PlaceError if they are on two devices.
std::optional<Place> joint_place(const std::vector<Formula>& operands, const char* operation);
/// Gives the node the place of its operands.
Formula make_node(node::Action action, Type type, const Shape& shape, std::vector<Formula> operands,
                  const char* operation);
Formula make_input(const Tensor& tensor, Place place, std::uint64_t version);
/// An array with no elements, or with all elements `value`, in the place of `model`.
Formula make_filled(const Node& model, Literal value, Type type, const Shape& shape);

}  // namespace weft::detail
