// Captures consecutive steps as a CUDA or HIP graph, and launches that in their place.
#pragma once

#include "exec/dependencies.hpp"
#include "exec/step_binding.hpp"

namespace weft::detail {

/// The values of `WEFT_REPLAY`.
enum class CommandGraphMode : std::uint8_t { none, chains, branches };
CommandGraphMode command_graph_mode(Context& context);

/// The steps `[first, end)`, repeated for a number of iterations.
struct StepRange {
  std::size_t first;
  std::size_t end;
  std::int64_t iterations = 1;

  auto operator<=>(const StepRange&) const = default;
};

class CapturedSteps {
 public:
  /// Updates the entries whose arguments have changed, and launches the graph. Returns false, with
  /// nothing queued, if the device cannot capture these steps or capturing does not pay.
  bool run(const StepRange& range, const StepBinder& binder);

 private:
  struct CapturedStep {
    std::vector<std::byte> arguments;
    /// The serial of its library plan. The graph does not own the plan, so that the bounds of the
    /// FFT cache hold, and is captured again if the serial changes.
    std::uint64_t plan = 0;
    std::size_t entry = 0;  ///< its position in the graph, in the first iteration
  };

  /// Returns false, for `run` to return.
  bool note_failure();
  static CommandGraph::Entry entry_for(const Step& step, CapturedStep& known,
                                       const StepBinder& binder, Submission& work);
  std::unique_ptr<CommandGraph> capture(const StepRange& range, const StepBinder& binder,
                                        Submission& work);

  std::unique_ptr<CommandGraph> graph_;
  std::vector<CapturedStep> steps_;
  std::size_t entries_per_iteration_ = 0;
  int failures_ = 0;
  int costly_runs_ = 0;  ///< consecutive runs that had to capture many library calls again
};

}  // namespace weft::detail
