// Decides how the reverse pass of a kernel gets back the values that its loops overwrote.
//
// Outside loops, those values stay in variables. A loop instead runs each iteration again, just
// before reversing it, and so needs the state that the iteration began with. Variables, small
// private arrays and the local arrays of a loop with barriers are restored from checkpoints. Other
// memory cannot be restored cheaply, so the first run logs what it loads from there.
#pragma once

#include "kernel/analysis.hpp"
#include "kernel/autodiff/activity.hpp"
#include "kernel/slices.hpp"

namespace weft::detail::portable {

struct LoopPlan {
  enum class Order : std::uint8_t {
    any,       ///< it only adds to its results, so its iterations are reversed first to last
    backward,  ///< an iteration needs nothing from those before it
    checkpointed,
  };

  Order order;
  Slice slice;  ///< what must run again
  /// The arrays that this reads and changes, and those that it only reads but that change later.
  std::vector<ArrayId> carried = {};
  std::vector<ArrayId> preserved = {};
};

struct LogPlan {
  Shape shape;  ///< the iterations that it holds of each loop around the load
  bool may_overflow;
};

struct ReplayPlan {
  Slice first_run;
  std::unordered_map<const Statement*, LoopPlan> loops = {};  ///< the active ones
  std::unordered_map<const Statement*, LogPlan> logs = {};    ///< by load
};

/// `memory` is the budget of the whole launch, in bytes.
ReplayPlan plan_replay(const Program& program, const Analysis& analysis, const Activity& activity,
                       std::int64_t memory);

}  // namespace weft::detail::portable
