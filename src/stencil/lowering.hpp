// Lowers nodes of a graph to the instructions of a stencil program.
#pragma once

#include <map>

#include "stencil/program.hpp"

namespace weft::detail::stencil {

/// The longest axis whose elements may be kept apart, as the components of one point.
inline constexpr std::int64_t max_components = 32;

/// A program, and a formula for each of its arrays.
struct Lowered {
  Program program;
  Formulas operands;
};

/// For each axis of the grid, the only position at which a value is needed, if there is only one.
/// That turns a fixed index near it into a shift, as in `p(0) = p(1)`.
using Pins = std::array<std::optional<std::int64_t>, grid_rank>;

class Lowering {
 public:
  // The exceptions that end an attempt.
  struct NoStencil {};
  struct NeedsGrid {
    int axis;
    std::int64_t extent;
  };
  struct NeedsPin {
    int axis;
    std::int64_t position;
  };

  enum class Role : std::uint8_t {
    field,   ///< it depends on the loop's state, or belongs to the chain, so it must be computed
    stored,  ///< another kernel writes it, so it must be loaded
    given,   ///< it may be computed or loaded
  };
  using RoleOf = std::function<Role(const Node&)>;

  /// Tries `build` for each way to tell the short axes of the shapes from the grid's, and on as
  /// large a grid as the arrays that it meets need. Returns the attempts that succeed.
  static std::vector<Lowered> attempts(const std::vector<Shape>& shapes, const RoleOf& role_of,
                                       const std::function<void(Lowering&)>& build);

  /// Adds an array that the program writes. All those must be added before any other.
  std::size_t add_result(const Formula& base);
  /// The parameter is state, which ends in the array `result`.
  void carry(const Formula& parameter, std::size_t result);
  /// The parameter is the array `result`, of which each step reads or writes slices along `axis`.
  void keep_history(const Formula& parameter, std::size_t result, int axis);

  void set_next(const Formula& parameter, const Formula& next);
  /// Stores the slices that a chain of scatters into a history writes.
  void store_slices(const Formula& scatter);
  void store_whole(const Formula& node, std::size_t result);

 private:
  struct History {
    std::size_t array;
    int axis;
  };
  struct State {
    std::size_t first_variable;
    Coordinates pattern;
  };
  /// A run of positions along an axis that come from consecutive ones of an operand.
  struct Piece {
    std::int64_t begin;
    std::int64_t length;
    Formula source;
    std::int64_t source_begin;
  };

  Lowering(const Vector& extents, std::int64_t short_extent, const RoleOf& role_of);

  // In roots.cpp.
  /// The coordinates of an array that lies on the grid. Its short axes are fixed at 0.
  std::optional<Coordinates> pattern_of(const Shape& shape) const;
  /// The pattern with each value of its short axes, in row-major order.
  std::vector<Coordinates> components_of(const Shape& shape) const;
  Instruction store_of(std::size_t array, const Coordinates& at, const Pins& pins) const;

  // In lowering.cpp.
  bool is_field(const Node& node) const { return role_of_(node) == Role::field; }
  std::size_t array_for(const Formula& node);
  Id value(const Formula& node, Coordinates at, Pins pins);
  void require_grid_for(const Shape& shape, const Coordinates& at) const;
  void map_pinned_axes(const Formula& node, Coordinates& at, const Pins& pins) const;
  std::optional<Id> computed(const Formula& formula, const Coordinates& at, const Pins& pins);
  Id load(std::size_t array, const Coordinates& at, std::vector<Id> index = {});
  Id variable(const Node& parameter, const Coordinates& at);
  Id history_element(const Formula& node, Coordinates at, Id index);
  Id pointwise(const Node& node, const Coordinates& at, const Pins& pins);
  /// The coordinates in a Reindex node's operand.
  std::optional<Coordinates> reindexed(const Node& node, const Coordinates& at) const;
  Id load_at_index(const Formula& source, Coordinates at, int axis, Id index);
  std::optional<Id> reshaped(const Node& node, const Coordinates& at, const Pins& pins);
  std::optional<Id> extended(const Node& node, const Coordinates& at, const Pins& pins);
  std::optional<Id> pieced(const std::vector<Piece>& pieces, int axis, const Coordinates& at,
                           const Pins& pins);
  std::optional<Id> updated(const Node& node, const Coordinates& at, Pins pins);
  std::optional<Id> gathered(const Node& node, const Coordinates& at, const Pins& pins);
  std::optional<Id> reduced(const Node& node, const Coordinates& at, const Pins& pins);
  Id floating_sum(std::vector<Id> terms, Type total_type);
  const History* history_of(const Node& node) const;

  Id number(Type type, Literal value);
  Id apply(Op op, std::vector<Id> operands);
  Id converted(Id id, Type type);
  Id choose(const Box& box, Id inside, Id outside);

  Lowered made_;
  Program& program_ = made_.program;
  std::int64_t short_extent_;
  const RoleOf& role_of_;
  ByNode<std::size_t> arrays_;
  ByNode<State> states_;
  ByNode<History> histories_;
  std::map<std::tuple<const Node*, Coordinates, Pins>, Id> known_;
  int depth_ = 0;
};

}  // namespace weft::detail::stencil
