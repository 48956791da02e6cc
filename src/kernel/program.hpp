// The portable form of one launch of a user's kernel, which derivatives, batching and export
// rewrite.
//
// A program is structured code for one item. Its values are 0-d formulas, each defined once, and
// visible in the rest of its block. Memory holds only real scalars: structs and complex numbers are
// loaded and stored part by part, and a variable is a 0-d private array. There are no jumps. All
// shapes are known.
#pragma once

#include <functional>

#include "graph/function.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail::portable {

/// A position in `Program::arrays`.
using ArrayId = std::size_t;

struct Array {
  enum class Space : std::uint8_t {
    operand,  ///< a dense array of the graph, of any element type
    local,    ///< shared by a group, and uninitialised
    item,     ///< private; it exists from its `declare` to the end of that block
  };

  bool is_variable() const { return space == Space::item && shape.empty(); }

  Space space;
  Type type;
  Shape shape;
  std::uint64_t path = 0;  ///< of the user's argument that errors name; see `KernelArgument`
  int replica_axes = 0;    ///< leading axes that `vmap` added, which errors do not count
};

/// One real scalar, at `offset` bytes into an element.
struct Access {
  ArrayId array = 0;
  Formulas indices = {};  ///< i64, one for each axis
  int offset = 0;
  /// If set, an index outside the array is reported. A load then gives 0, and a write is dropped.
  bool is_checked = false;
};

struct Statement;
using Block = std::vector<Statement>;

/// The operands are in brackets.
struct Statement {
  enum class Code : std::uint8_t {
    /// `value` is an Apply, Convert, Draw or Extract node, whose own operands are constants or
    /// earlier values. The values of all other statements are Parameter nodes.
    compute,
    declare,  ///< ([constant]): begins the private array of `access`, and fills it
    load,
    store,   ///< (value)
    add,     ///< (term): adds to an element, and gives nothing
    atomic,  ///< (value, expected): gives the old value
    branch,  ///< (condition): runs `body`, or else `otherwise`
    /// (count, stop): runs `body` with the `value` 0, 1, 2, ... below the i64 count. It ends after
    /// an iteration in which the body's value `stop` holds. One of the two may be null.
    loop,
    barrier,
    shuffle,  ///< (value, lane)
    ballot,   ///< (condition)
    print,    ///< (values...), in the format `text`
    fault,    ///< reports an IndexError whose message is `text`
  };

  bool reads() const { return code == Code::load || code == Code::atomic; }
  bool writes() const { return code == Code::store || code == Code::add || code == Code::atomic; }
  bool has_access() const { return reads() || writes(); }
  /// The values that it uses, apart from those that its blocks use.
  Formulas inputs() const;

  Code code;
  Formula value = {};
  Formulas operands = {};
  Access access = {};
  Atomic atomic = Atomic::add;
  bool is_shared = false;  ///< an `add` that must be atomic, as other items may add there too
  std::string text = {};
  Block body = {};
  Block otherwise = {};
};

/// Where and how a program runs. The positions are i64 Parameter nodes, one for each axis.
struct Grid {
  /// `range` has at least one axis. `group` is empty if the kernel has no groups.
  Grid(Shape whole, Shape one_group, int width);

  bool has_groups() const { return !group.empty(); }
  /// The items along each axis, which with groups may be more than the range.
  Shape items() const;
  /// A number below `count_of(items())` that no other item has, and the same for a group.
  Formula flat_index() const;
  Formula flat_group_index() const;
  /// The item's place in its group, as an i32.
  Formula flat_local_index() const;
  Formula is_in_range() const;

  Shape range;
  Shape group;
  int subgroup_width;
  Formulas index;
  Formulas group_index;  ///< empty without groups, as `local_index` is
  Formulas local_index;
};

struct Program {
  /// Calls `visit` with every statement, each before those in its blocks.
  void for_each(const std::function<void(const Statement&)>& visit) const;
  /// By array.
  std::vector<bool> written() const;

  std::string name;   ///< for the generated source; may be empty
  std::string label;  ///< for errors
  bool is_exact = false;
  bool is_derived = false;  ///< it computes a derivative
  Grid grid;
  std::vector<Array> arrays = {};
  Block body = {};
};

void for_each_in(const Block& block, const std::function<void(const Statement&)>& visit);
/// Whether the test holds for the statement, or for any in its blocks.
bool any_within(const Statement& statement, const std::function<bool(const Statement&)>& test);
/// Whether all the items of a group must reach the statement together.
bool holds_collective(const Statement& statement);

Program without_prints(Program program);

/// Equal for programs that do the same.
Hash hash_of(const Program& program);

/// The real scalars in an element. A complex number has two.
std::vector<RecordField> scalars_of(Type type);
/// The value of an integer or bool constant.
std::optional<std::int64_t> integer_of(const Formula& value);
Formula integer(std::int64_t value);
Formula truth(bool value);
/// The row-major position of the indices in an array of the shape, and its inverse.
Formula raveled(const Formulas& indices, const Shape& shape);
Formulas unraveled(const Formula& position, const Shape& shape);
Formula is_inside(const Formulas& indices, const Shape& shape);

}  // namespace weft::detail::portable
