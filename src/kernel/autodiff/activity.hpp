// Activity analysis: which values and arrays of a kernel carry a derivative.
#pragma once

#include <set>
#include <unordered_set>

#include "kernel/program.hpp"

namespace weft::detail::portable {

/// A value or an array is active if it varies with the inputs, and the outputs vary with it.
class Activity {
 public:
  /// Throws TraceError if an atomic without a derivative is active.
  Activity(const Program& program, const std::set<ArrayId>& inputs,
           const std::set<ArrayId>& outputs);

  bool is_active(const Formula& value) const { return values_.contains(value.get()); }
  bool is_active(ArrayId array) const { return arrays_.contains(array); }
  /// Whether it defines an active value, changes an active scalar, or holds a statement that does.
  bool is_active(const Statement& statement) const { return statements_.contains(&statement); }
  /// Whether the derivative of an active computed value passes to this operand.
  bool passes(const Formula& value, std::size_t operand) const;

  /// The values that the derivative of the statement reads; none if it is inactive.
  std::optional<Formulas> values_read_by(const Statement& statement) const;

 private:
  bool spread(const Program& program, bool is_forward);
  bool mark_statements(const Block& block);

  std::unordered_set<const Node*> values_;
  std::set<ArrayId> arrays_;
  std::unordered_set<const Statement*> statements_;
  ByNode<std::vector<bool>> has_slope_;
};

}  // namespace weft::detail::portable
