// The array IR: immutable nodes, each an array of known type, shape and place.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "codegen/distribution.hpp"
#include "core/shapes.hpp"
#include "support/for_parts.hpp"
#include "support/hash.hpp"
#include "weft/core/literal.hpp"
#include "weft/core/operation.hpp"
#include "weft/core/place.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

struct ControlFlow;
struct CustomRule;
struct KernelLaunch;
class OpDef;
class PartReader;

/// If set, this is the number of the literal that supplies the value at each call. The value in the
/// node is then only an example, and must not be used for constant folding.
using RunTimeLiteral = std::optional<std::uint32_t>;

namespace node {

/// Elements in memory, as they were when their storage had been written `version` times.
struct Input {
  Tensor tensor;
  std::uint64_t version;
  /// Set if it reads only part of the storage. It then stays valid when another thread writes a
  /// different part.
  std::shared_ptr<const PartReader> reader = {};
};
/// A scalar that reaches kernels as an argument, so that a new value compiles nothing.
struct Argument {
  Bits bits;
  RunTimeLiteral literal = {};
  /// It is known to differ between runs, so even `execute_together` does not fold it.
  bool varies = false;
};
/// 0, 1, 2, ... along its one axis.
struct Iota {};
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
/// A value in the kernel that is being recorded. In a scan's operation, it is the left (0) or right
/// (1) operand.
struct Traced {
  std::size_t index;
};
struct Reindex {
  IndexMap map;
};
struct Reshape {};
/// The operand shifted up by `shift` along `axis`, and padded at both ends according to `mode`.
struct Extend {
  int axis;
  std::int64_t shift;
  PadMode mode;
};
/// No operand is empty.
struct Concatenate {
  int axis;
};
/// Reduces the axes on which the node has extent 1, which are never empty in the operand. Only
/// `sum` to `argmax` occur. A floating sum or product has the wide type in which it accumulates.
struct Reduce {
  Reduction reduction;
};

/// Converts an index to an i64 in `[0, extent)`. One outside is reported under `label`, and gives
/// -1.
struct Check {
  std::int64_t extent;
  bool wraps;  ///< a negative one counts from the end
  std::uint64_t label;
};
/// (source, positions): the i64 positions have the node's shape, and choose along `axis` of the
/// source, whose other axes are the node's first and last. A position of -1 reads element 0.
struct Gather {
  int axis;
};
/// (values, positions[, base]), the first two of one shape: the reverse of Gather. It changes only
/// the elements that it names, of the base or else of a statement's destination. -1 names none.
/// Inside the planner, more pairs of values and positions may follow the base.
struct Scatter {
  enum class Mode : std::uint8_t {
    distinct,  ///< no element gets two different values
    in_order,  ///< the last value stays; only a CPU has a schedule for it
    add,
    minimum,  ///< these two have no derivative of their own; see `scatter_along`
    maximum,
  };

  /// A view of the base. Its offset and strides count the base's elements in row-major order.
  struct Window {
    std::int64_t offset;
    Shape shape;
    Shape strides;

    bool operator==(const Window&) const = default;
  };

  int axis;
  Mode mode;
  /// If set, the axis and the positions refer to this view. It occurs only inside the planner.
  std::optional<Window> window = {};

  bool is_extremum() const { return mode == Mode::minimum || mode == Mode::maximum; }
  /// What combines an element with a value; nothing if the value replaces it.
  std::optional<Op> combiner() const {
    if (is_extremum()) return mode == Mode::minimum ? Op::minimum : Op::maximum;
    return mode == Mode::add ? std::optional(Op::add) : std::nullopt;
  }
};
/// (sorted vector, values): how many of the vector come before each value, and `with_equals`, those
/// that equal it too. The vector is compared in the type of the values.
struct Search {
  bool with_equals;
};
/// (terms, operation[, start]): the operation is a 0-d formula of two Traced sides, which may be of
/// a wider type than the terms. An exclusive scan has a start.
struct Scan {
  int axis;
  bool exclusive;
};
/// (counter, stream, seed[, count]), all u64: one block of Philox, as a struct of draws.
struct Draw {
  ir::Distribution distribution;
};

/// An operation that is defined in ops/.
struct Primitive {
  std::shared_ptr<const OpDef> op;
};

// The rest occur only in traces and inside the planner, and never in a formula that runs untraced.

/// A parameter is identified by its address. `trace` is 0, except in a stand-in that users'
/// formulas hold, where it is the level in which the stand-in is valid.
struct Parameter {
  std::uint64_t trace;
};
/// Elements of a parameter or a constant whose layout is known. Binding a function for the planner
/// makes these its only array leaves.
struct ParameterView {
  std::size_t source;   ///< the number of a parameter; constants are numbered after them
  std::int64_t offset;  ///< in bytes, from the source's address
  Layout layout;
  int misalignment;                   ///< of its first element
  std::optional<std::size_t> region;  ///< the source's; see `Port`
};
/// Dense elements that are part of the program.
struct Constant {
  std::shared_ptr<const std::vector<std::byte>> bytes;
  Hash hash;
  RunTimeLiteral literal = {};
};
/// Elements that were never written.
struct Undef {};
/// (base, values): a copy of the base, with the values at the elements that the map selects.
struct Update {
  IndexMap map;
};
/// Equals its operand. It marks a value to differentiate by, or with `stops`, one that derivatives
/// do not pass.
struct Mark {
  bool stops = false;
};
/// (a, b[, links]): `y[i] = a[i] * y[i - 1] + b[i]`, which is the derivative of a scan. Where a
/// link is false, `y[i]` is `b[i]` whatever came before.
struct Recurrence {
  int axis;
};
/// One result of a multi-output operation: a Primitive, or any of the four kinds that follow.
struct GetResult {
  std::size_t index;
};
struct Tuple {};
struct UserKernel {
  std::shared_ptr<const KernelLaunch> launch;
};
struct Control {
  std::shared_ptr<const ControlFlow> flow;
};
/// (results..., arguments...): the results themselves, with a derivative of the user's.
struct Custom {
  std::shared_ptr<const CustomRule> rule;
};

using Action =
    std::variant<Input, Argument, Iota, Apply, Convert, Extract, Insert, Traced, Reindex, Reshape,
                 Extend, Concatenate, Reduce, Check, Gather, Scatter, Search, Scan, Draw, Primitive,
                 Parameter, Constant, Undef, Update, Mark, Recurrence, GetResult, Tuple, UserKernel,
                 Control, Custom, ParameterView>;

}  // namespace node

/// The level of the innermost body of a cond or a loop that this thread is tracing, or 0.
inline constinit thread_local std::uint64_t body_level = 0;

struct Node {
  template <class Action>
  Node(Action&& what, Type element, const Shape& extents)
      : action(std::forward<Action>(what)), type(element), shape(extents) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  /// Its depth of recursion is bounded, however long a chain it frees.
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
  std::uint64_t made_in = body_level;
};

/// Whether it is a leaf whose elements are in memory already.
inline bool is_array_leaf(const Node& node) {
  return node.as<node::Input>() != nullptr || node.as<node::ParameterView>() != nullptr;
}
/// Whether each element is computed from those at the same place in the broadcast operands.
bool is_pointwise(const Node& node);
bool is_multi_output(const Node& node);
/// Whether it is a Reindex that only broadcasts, as a pointwise node would by itself.
bool is_broadcast(const Node& node);
/// Whether it only gives its operand's elements another shape.
bool keeps_order(const Node& node);

// For the reductions that a Reduce node may have.
constexpr bool seeks_least(Reduction reduction) {
  return reduction == Reduction::min || reduction == Reduction::argmin;
}
/// The reduction's binary operation, and its identity element.
Op operation_of(Reduction reduction);
Literal identity_of(Reduction reduction, Type type);

/// The operation's public name. It is null for a leaf, and for a node that only moves elements.
const char* operation_name(const Node& node);

[[noreturn]] WEFT_FOR_PARTS void throw_escaped();

/// Throws PlaceError if they are on two devices.
std::optional<Place> joint_place(const std::vector<Formula>& operands, const char* operation);
/// Gives the node the place of its operands.
Formula make_node(node::Action action, Type type, const Shape& shape, std::vector<Formula> operands,
                  const char* operation);
Formula make_input(const Tensor& tensor, const std::optional<Place>& place, std::uint64_t version,
                   std::shared_ptr<const PartReader> reader);
/// An array with no elements, or with all elements `value`, in the place of `model`.
Formula make_filled(const Node& model, Literal value, Type type, const Shape& shape);

}  // namespace weft::detail
