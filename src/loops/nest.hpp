// A loop nest: what one kernel computes, before it is decided which item computes what.
//
// Every address is linear in the loop counters and in a few derived counters. A view changes only
// coefficients; roll, pad, concatenate, reshape and take add a derived counter. So one rule merges
// the loops of any formula, and all extents and strides can be run-time arguments.
#pragma once

#include "loops/steps.hpp"

namespace weft::detail {

struct Linear {
  std::int64_t constant = 0;
  std::vector<std::int64_t> loops;    ///< a coefficient for each loop
  std::vector<std::int64_t> derived;  ///< and for the derived counters, without trailing zeros

  /// Adds `factor * other`.
  Linear& add(const Linear& other, std::int64_t factor);
  Linear plus(std::int64_t number) const { return {constant + number, loops, derived}; }

  auto operator<=>(const Linear&) const = default;
};

/// A counter that follows from the loops and from earlier derived counters.
struct Derived {
  enum class Form : std::uint8_t {
    quotient,  ///< `of / bound`, where `of` is never negative
    clamp,     ///< `of`, held within `[0, bound]`
    chosen,    ///< the value of the instruction `bound`
  };

  Form form;
  Linear of;
  std::int64_t bound;
  std::int64_t largest;  ///< of its values

  auto operator<=>(const Derived&) const = default;
};

struct Access {
  Slot slot;
  Type type;
  Linear offset;         ///< in scalars of the memory type: a complex element is two
  int misalignment = 0;  ///< of the slot's address
};

/// One value of the scalar program. Operands come before their users.
struct Instruction {
  enum class Form : std::uint8_t {
    load,      ///< of `reads[slot]`
    argument,  ///< the graph's scalar `slot`
    index,     ///< `indices[slot]`
    negative,  ///< whether `indices[slot]` is below 0
    apply,
    convert,
    extract,  ///< the field at byte `slot`
    insert,
    check,    ///< `numbers` are the extent, what to add to a negative index, and the label
    counter,  ///< sets `derived[slot]`; what uses that has this instruction as an operand
    first,    ///< its first operand, after the second, which it needs only for its check
    search,   ///< in `reads[slot]`; `numbers` are the length, the stride, and 1 to count equals
    draw,     ///< of the Distribution `slot`

    reduced,  ///< the finished reduction
    side,     ///< the left (`slot` 0) or right side of a scan's operation
  };

  Form form;
  Type type;
  std::size_t slot = 0;
  Op op = Op::add;
  std::vector<std::size_t> operands = {};
  std::vector<std::int64_t> numbers = {};  ///< reach the kernel as arguments
};

/// Of the nest's `term`, along its last loop.
struct NestScan {
  bool exclusive;
  std::size_t operation;  ///< a instruction, as is the start
  std::optional<std::size_t> start;
};

struct NestScatter {
  node::Scatter::Mode mode;
  std::size_t position;      ///< the instruction that is negative where nothing is written
  std::size_t counter;       ///< the instruction that the write's address needs
  std::int64_t dense_count;  ///< of the destination's elements; 0 if it has gaps
};

/// A reduction, whose result is the `instruction`.
struct Stage {
  Reduction reduction;
  std::size_t term;
  std::size_t position = 0;  ///< as `Nest::position`
  std::size_t instruction = 0;
};

struct Output {
  Access access;
  std::size_t instruction;
  bool is_per_row;  ///< it does not vary along the reduced loops
};

struct Nest {
  /// The first `kept` loops run over the result; any others are reduced or scanned.
  Shape extents;
  int kept = 0;

  std::vector<Derived> derived;
  std::vector<Linear> indices;
  std::vector<Access> reads;
  Access write;

  std::vector<Instruction> program;
  std::size_t result = 0;  ///< the instruction that is written

  std::optional<Reduction> reduction;
  std::size_t term = 0;  ///< the instruction that is reduced
  std::size_t position =
      0;  ///< in `indices`, for argmin and argmax: the term's place in row-major order

  std::optional<NestScan> scan;
  std::optional<NestScatter> scatter;

  /// Where several nodes share the nest: all that it writes, with `write` among them, and its
  /// reductions in order, each of which may use those before it.
  std::vector<Output> outputs;
  std::vector<Stage> stages;

  /// Groups may take the points from the last to the first: the kernel before went the other way,
  /// so the cache holds that end of what it touched.
  bool backward = false;

  int rank() const { return extents.rank(); }
  std::int64_t count(int first_loop, int end_loop) const;
  /// Bounds on its values, which it need not reach.
  std::pair<std::int64_t, std::int64_t> range_of(const Linear& form) const;
  bool varies_along(const Linear& form, int loop) const;
  /// Whether neighbours along `loop` are neighbours in memory.
  bool is_contiguous(const Access& access, int loop) const;
  /// Whether 32 bits hold every counter and offset.
  bool is_narrow() const;
  /// Roughly the instructions for one point.
  int cost() const;
  /// The read that touches the most memory; else the write.
  const Access& main_read() const;
  /// The length of a step through the access's memory, if it moves along the loop.
  std::optional<std::int64_t> stride_along(const Access& access, int loop) const;
  /// The loop with the shortest step through the access's memory, if it has any.
  std::optional<int> fastest_loop(const Access& access) const;

  void reorder(const Axes& order);
};

/// Drops loops of one turn, sorts the rest by stride, and merges those that run on from each other,
/// kept and reduced loops apart. At least one kept loop remains, and one reduced loop if it
/// reduces.
void simplify(Nest& nest);

/// For a nest with one stage, which only its one output per row uses. The other outputs remain, and
/// are written as the terms go by.
void make_stage_the_reduction(Nest& nest);

/// Makes one loop of `outer` and the next, if they run on from each other.
void merge_if_possible(Nest& nest, int outer);

/// Finds a loop along which some reads are contiguous while the write is not, and both are long
/// enough to tile. Makes it the second innermost and gives those reads.
std::vector<std::size_t> expose_transpose(Nest& nest);

}  // namespace weft::detail
