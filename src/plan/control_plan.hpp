// Plans the bodies of conds and loops, and decides how each will run.
#pragma once

#include "plan/pipeline.hpp"

namespace weft::detail {

/// The launches of steps that need nothing from the host but to be queued.
struct LaunchCount {
  /// About how long they take if every kernel returns at once.
  double skipped_microseconds() const;

  std::int64_t launches = 0;
  std::int64_t groups = 0;
  std::size_t argument_bytes = 0;  ///< the most that one launch takes, with its flags
};

/// The buffers in which a loop keeps its state: one for each carried value, and then any spare
/// ones. They may change places at each iteration, which saves copying the state back.
struct BufferRotation {
  /// The iterations after which every buffer is in its own place again.
  std::int64_t period() const;

  /// An iteration writes value `i` to the buffer that held value `targets[i]` before it. This is
  /// empty if every value stays in its buffer.
  std::vector<std::size_t> targets;
  std::vector<std::int64_t> bytes;  ///< of each buffer
  /// The size of one more buffer, through which the values return to their own after the loop.
  std::int64_t exchange_bytes = 0;
};

/// How a cond or a loop runs.
struct ControlSchedule {
  /// Its kernels test a flag, so the host queues them without knowing whether they will run.
  bool is_predicated = false;
  /// A while loop's step also computes the test, as its last result.
  bool step_tests = false;
  BufferRotation rotation = {};
  /// Set if several iterations can share a command graph.
  std::optional<LaunchCount> iteration = {};
  /// Set if the whole is so short that it can join the command graph of the steps around it.
  std::optional<LaunchCount> whole = {};
};

struct PlannedBody {
  BoundFunction function;
  Plan plan;
};

struct ControlPlan {
  std::vector<PlannedBody> bodies;
  ControlSchedule schedule = {};
};

/// Every port of a body is dense and aligned, and the carried values are updated in place.
Ports ports_of_body(const Function& body, std::size_t carried);

/// Gives each control step its `control_plan`, and the buffers of its rotation as further bindings.
/// A loop of tiny steps becomes a single launch instead.
Plan plan_bodies(Plan plan, const PlanOptions& options);

}  // namespace weft::detail
