// What the bodies of one cond or loop are called with, at each iteration.
#pragma once

#include "exec/step_binding.hpp"

namespace weft::detail {

class BodyValues : NonCopyable {
 public:
  /// `outer` binds the plan that has the step.
  BodyValues(const Step& step, const ControlSchedule& schedule, const StepBinder& outer);

  /// It refers to this object, and so follows `select` and `select_test`.
  const CallValues& call() const { return call_; }
  /// The flag of a cond, or the one that says whether a while loop runs this iteration.
  Buffer flag(std::int64_t iteration = 0) const;
  /// The iterations after which the flags and the buffers are in the same places again.
  std::int64_t period() const { return period_; }

  /// Prepares for the iteration that follows so many others.
  void select(std::int64_t iteration);
  /// Prepares for the test that decides on that iteration.
  void select_test(std::int64_t iteration);
  /// After a loop of so many iterations, queues the copies that return its state to its own
  /// buffers.
  void restore_state(std::int64_t iterations) const;

 private:
  /// Which buffer of the rotation holds value `number` after so many iterations.
  std::size_t holder_of(std::size_t number, std::int64_t iterations) const;
  Buffer state_buffer(std::size_t holder) const;
  Buffer bound(std::size_t binding, std::int64_t row = 0) const;

  const Step& step_;
  const ControlFlow& flow_;
  const ControlSchedule& schedule_;
  const StepBinder& outer_;
  std::int64_t period_;
  std::vector<ArgumentValue> arguments_;
  std::vector<Buffer> results_;
  std::vector<Buffer> flags_;
  Iteration iteration_;
  CallValues call_;
};

}  // namespace weft::detail
