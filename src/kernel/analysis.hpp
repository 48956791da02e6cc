// What can be known about a portable program before it runs: the ranges of its integers, which
// values all items share, and which elements belong to one item.
#pragma once

#include <map>
#include <unordered_set>

#include "kernel/program.hpp"

namespace weft::detail::portable {

/// It points into the program, which must outlive it.
class Analysis {
 public:
  /// Both ends are included. Doubles cannot overflow, and are exact for any real extent.
  struct Interval {
    double low, high;
  };
  /// An integer as a constant, plus multiples of values that are not sums themselves.
  struct Linear {
    std::map<const Node*, double> terms = {};
    double constant = 0;

    bool operator==(const Linear&) const = default;
  };
  struct Iterations {
    double most;  ///< may be infinite
    /// If false, the bound holds only while no index is outside its array.
    bool is_certain;
  };
  using Statements = std::vector<const Statement*>;

  /// The items that "uniform" compares: those of a group, or without groups all; or only those
  /// that differ along the last axis, as the lanes of a subgroup mostly do.
  enum class Among : std::uint8_t { group, row };

  explicit Analysis(const Program& program, Among among = Among::group);

  Interval range_of(const Node& value) const;
  Linear linear(const Formula& value) const;
  bool is_always_inside(const Access& access) const;
  Iterations iterations_of(const Statement& loop) const;

  /// How often the whole launch runs an access within its array, or 0 if that is not certain.
  double certain_runs(const Statement& access) const;

  /// The loops around a statement, from the outermost.
  const Statements& loops_around(const Statement& statement) const { return loops_.at(&statement); }
  /// Whether a value that is visible in the loop's body is defined outside it.
  bool is_invariant(const Formula& value, const Statement& loop) const;
  const Statements& accesses_of(ArrayId array) const { return accesses_[array]; }
  bool is_written(ArrayId array) const { return is_written_[array]; }

  bool is_uniform(const Formula& value) const { return !varying_.contains(value.get()); }
  /// Whether the items all reach the statement together.
  bool is_uniform(const Statement& statement) const { return !divergent_.contains(&statement); }
  /// Whether the value is the item's lane in its subgroup.
  bool is_lane(const Formula& value) const;

  /// Whether no two items access one element.
  bool is_owned(ArrayId array) const;
  /// Whether these accesses to one array reach no scalar twice.
  bool touch_once(const Statements& accesses) const;
  /// Whether the array has the shape of the range, and each item accesses only its own element.
  bool is_elementwise(ArrayId array) const;

 private:
  void survey(const Block& block, Statements& loops);
  Interval computed_range(const Node& value) const;
  Linear computed_linear(const Formula& value) const;
  bool spread_variation(const Block& block, bool is_divergent);
  bool determines(const Statements& accesses, Formulas unknown) const;
  Formulas positions_for(ArrayId array) const;

  const Program& program_;
  std::vector<bool> is_written_;
  std::vector<Statements> accesses_;
  std::unordered_map<const Statement*, Statements> loops_;
  ByNode<std::size_t> loop_depths_;
  ByNode<Interval> ranges_;
  mutable std::unordered_map<Formula, Linear> linear_forms_;
  std::unordered_set<const Node*> may_wrap_;
  std::unordered_set<const Node*> varying_;
  std::vector<bool> array_varies_;
  std::unordered_set<const Statement*> divergent_;
  std::unordered_set<const Statement*> conditional_;
};

/// The value under any conversions between integers.
Formula unconverted(Formula value);

}  // namespace weft::detail::portable
