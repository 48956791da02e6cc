// Runs the primal statements for the reverse pass of a kernel, as its ReplayPlan says.
#pragma once

#include "kernel/autodiff/checkpoints.hpp"
#include "kernel/autodiff/replay_plan.hpp"

namespace weft::detail::portable {

/// Each function leaves the values that the reverse pass reads in `image`.
class Replay final : public SliceCopier {
 public:
  /// `item_bytes` is each item's share of the memory budget.
  Replay(Builder& builder, const Program& program, const Analysis& analysis, const ReplayPlan& plan,
         double item_bytes);

  /// Runs the whole kernel. Returns whether its logs were long enough.
  Formula run_first();
  /// Makes the values of one side of a branch that has run visible again.
  void revisit(const Block& side);
  /// For each iteration of a loop that has run, runs it again and then calls `reverse`. With
  /// `is_staggered`, each item begins at another iteration.
  void revisit(const Statement& loop, bool is_staggered, const Builder::Body& reverse);

  void copy(const Statement& it) override;

 private:
  /// What a run of a loop left for its reverse.
  struct Kept {
    std::vector<ArrayId> arrays;  ///< in `at_start`
    Snapshots at_start;
    std::optional<Checkpoints> checkpoints = {};
    std::optional<ArrayId> count = {};  ///< of the iterations, if the loop may stop early
  };

  /// With `keeps`, the block's values and the states of its loops are kept for its reverse.
  void run(const Block& block, bool keeps);
  void run_loop(const Statement& loop, const LoopPlan& plan);
  void run_logged(const Statement& load, const LogPlan& log);
  std::vector<ArrayId> images_of(std::vector<ArrayId> list) const;

  const Program& program_;
  const Analysis& analysis_;
  const ReplayPlan& plan_;
  const double item_bytes_;
  bool is_first_run_ = true;
  /// The depth of the block in which the current run keeps things, or 0 if it keeps none.
  std::size_t keeping_depth_ = 0;
  ByNode<ArrayId> kept_values_;  ///< the variable for each value that a branch loaded
  std::unordered_map<const Statement*, Kept> kept_loops_;
  std::unordered_map<const Statement*, ArrayId> logs_;
  ArrayId has_room_ = 0;
};

}  // namespace weft::detail::portable
