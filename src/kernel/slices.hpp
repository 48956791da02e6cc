// Program slicing: finds the statements on which some results depend.
#pragma once

#include <set>
#include <unordered_set>

#include "kernel/program_builder.hpp"

namespace weft::detail::portable {

struct Slice {
  bool keeps(const Statement& statement) const { return statements.contains(&statement); }

  std::unordered_set<const Statement*> statements;
  /// The arrays whose contents at the start it may read.
  std::set<ArrayId> inputs;
};

struct SliceGoals {
  /// The arrays whose contents at the end are wanted.
  std::set<ArrayId> outputs = {};
  /// The values that are wanted at a statement, if any are. The branches and loops around it are
  /// then kept.
  std::function<std::optional<Formulas>(const Statement&)> values_at = {};
  /// The arrays whose loads need no earlier write.
  std::set<ArrayId> replaced = {};
  bool keeps_reports = false;  ///< `print` and `fault`
};

Slice slice_of(const Program& program, std::span<const Statement> block, const SliceGoals& goals);

/// Copies the statements of a slice, and the barriers among them.
class SliceCopier : public Copier {
 public:
  SliceCopier(Builder& builder, const Slice& kept) : Copier(builder), slice(&kept) {}
  void copy(const Statement& statement) override;

  const Slice* slice;
};

/// Whether the statement is a barrier, or holds one.
bool holds_barrier(const Statement& statement);

/// Keeps what prints, reports a fault, or leads to the outputs. An atomic whose result is unused
/// becomes an `add`, if it is one.
Program without_dead_code(const Program& program, std::set<ArrayId> outputs);

}  // namespace weft::detail::portable
