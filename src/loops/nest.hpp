// A loop nest: what one kernel computes, before a schedule decides which item computes what.
//
// Every address is linear in the loop counters and in a few derived counters. A view changes only
// coefficients; roll, pad, concatenate, reshape and take add a derived counter. So one rule merges
// the loops of any formula, and all extents and strides can be run-time arguments.
#pragma once

#include "loops/steps.hpp"

namespace weft::detail {

/// An affine expression in a nest's counters.
struct Linear {
  std::int64_t constant = 0;
  std::vector<std::int64_t> loops;    ///< a coefficient for each loop
  std::vector<std::int64_t> derived;  ///< and for each derived counter, without trailing zeros

  /// Adds `factor * other`.
  Linear& add(const Linear& other, std::int64_t factor);
  Linear plus(std::int64_t number) const { return {constant + number, loops, derived}; }

  auto operator<=>(const Linear&) const = default;
};

/// A counter that is computed from the loop counters and from earlier derived counters.
struct Derived {
  enum class Form : std::uint8_t {
    quotient,  ///< `of / bound`, where `of` is never negative
    clamp,     ///< `of`, clamped to `[0, bound]`
    indirect,  ///< the value of the instruction `bound`, as in a gather
  };

  Form form;
  Linear of;
  std::int64_t bound;
  std::int64_t largest;  ///< the counter's largest value

  auto operator<=>(const Derived&) const = default;
};

struct Access {
  Slot slot;
  Type type;
  Linear offset;         ///< in scalars of the memory type: a complex element is two
  int misalignment = 0;  ///< the slot's address modulo `vector_bytes`
};

/// One value of the loop body. Operands come before their users.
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
    counter,  ///< sets `derived[slot]`; that counter's users have this instruction as an operand
    first,    ///< its first operand; the second is evaluated only for its bounds check
    search,   ///< in `reads[slot]`; `numbers` are the length, the stride, and 1 to count equals
    draw,     ///< of the Distribution `slot`

    reduced,  ///< the result of a reduction
    side,     ///< the left (`slot` 0) or right operand of a scan's operation
  };

  Form form;
  Type type;
  std::size_t slot = 0;
  Op op = Op::add;
  std::vector<std::size_t> operands = {};
  std::vector<std::int64_t> numbers = {};  ///< passed to the kernel as arguments
};

struct Output {
  Access access;
  std::size_t value;        ///< the instruction that is stored
  bool is_per_row = false;  ///< stored once for each row, and not at each of its points
};

struct NestReduction {
  Reduction kind;
  std::size_t term;          ///< the instruction that is reduced
  std::size_t position = 0;  ///< for argmin and argmax: the term's row-major position, in `indices`
  std::size_t result = 0;    ///< the `reduced` instruction
};

/// Replaces the values of the nest's only output by their running totals along the last loop.
struct NestScan {
  bool exclusive;
  std::size_t operation;             ///< the instruction that combines the two `side`s
  std::optional<std::size_t> start;  ///< the instruction that gives the initial total
};

/// The addresses of the nest's outputs, which all go to one array, depend on data.
struct NestScatter {
  struct Place {
    std::size_t position;  ///< the instruction that is negative where nothing is written
    std::size_t counter;   ///< the instruction that sets the address's indirect counter
  };

  node::Scatter::Mode mode;
  std::int64_t dense_count;        ///< the elements of the destination, or 0 if it has gaps
  std::vector<Place> places = {};  ///< one for each output; only a GPU takes several
};

struct Nest {
  /// The first `kept` loops are parallel, and the rest are reduced or scanned. A row is the set of
  /// points that share their kept counters.
  Shape extents;
  int kept = 0;

  std::vector<Derived> derived;
  std::vector<Linear> indices;
  std::vector<Access> reads;
  std::vector<Instruction> program;
  std::vector<Output> outputs;  ///< at least one

  // A nest has at most one of these three. With none it is a map.
  std::vector<NestReduction> reductions;  ///< each may use the results of earlier ones
  std::optional<NestScan> scan;
  std::optional<NestScatter> scatter;
  /// Whether each row stays within one group or task, which runs all of its reductions in turn.
  /// Otherwise only outputs that are per row use the results, and a schedule may split the rows.
  bool has_fused_rows = false;

  // Hints from the planner, which affect only speed.
  /// Run the groups from last to first, as the previous kernel left that end in the cache.
  bool backward = false;
  /// The nest does the work of several kernels, which the planner chose to fuse.
  bool is_fusion = false;

  int rank() const { return extents.rank(); }
  /// The number of iterations of the loops `[first_loop, end_loop)`.
  std::int64_t count(int first_loop, int end_loop) const;
  std::int64_t point_count() const { return count(0, rank()); }
  std::int64_t row_count() const { return count(0, kept); }
  std::int64_t row_length() const { return count(kept, rank()); }

  /// Cuts the reductions into runs, within which none needs another's result.
  std::vector<std::span<const NestReduction>> independent_reductions() const;
  /// The result of a reduction that may be split, or else the last output.
  const Output& main_output() const;
  const Access& main_write() const { return main_output().access; }
  /// The read that touches the most memory, or the main write if there is no read.
  const Access& main_read() const;

  /// Lower and upper bounds on the form's values, which need not be tight.
  std::pair<std::int64_t, std::int64_t> range_of(const Linear& form) const;
  bool varies_along(const Linear& form, int loop) const;
  /// Whether neighbours along `loop` are neighbours in memory.
  bool is_contiguous(const Access& access, int loop) const;
  /// Whether every counter and offset fits in a signed 32-bit integer.
  bool fits_32_bits() const;
  /// A rough count of the machine instructions for one point.
  int cost() const;
  /// The magnitude of the access's stride, if it varies along the loop.
  std::optional<std::int64_t> stride_along(const Access& access, int loop) const;
  /// The loop with the smallest such stride.
  std::optional<int> fastest_loop(const Access& access) const;
  /// Whether that is a kept loop, so that neighbours in memory belong to different rows.
  bool runs_across_rows(const Access& access) const {
    return fastest_loop(access).value_or(kept) < kept;
  }

  void reorder(const Axes& order);
};

/// Drops loops of one iteration, sorts the rest by stride, and coalesces adjacent ones. Kept and
/// reduced loops never mix, and one of each kind that the nest has remains. A map's last loop may
/// be reversed.
void simplify(Nest& nest);

/// Makes one loop of `outer` and the next, if every address is linear in their joint counter.
void coalesce_if_possible(Nest& nest, int outer);

/// Rewrites a plain copy of structs as a copy of their words.
Nest copy_of_words(Nest nest);

}  // namespace weft::detail
