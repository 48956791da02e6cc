// Captures consecutive steps as a CUDA or HIP graph, and launches that in their place.
#pragma once

#include "exec/dependencies.hpp"
#include "exec/step_binding.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail {

/// The values of `WEFT_REPLAY`.
enum class CommandGraphMode : std::uint8_t { none, chains, branches };
CommandGraphMode command_graph_mode(Context& context);

/// Names a graph among those of one plan: the steps `[first, end)`, or else a batch of iterations
/// of a loop whose body the plan is.
struct GraphKey {
  std::size_t first = 0;
  std::size_t end = 0;
  std::int64_t iterations = 0;
  /// Where the batch starts in the cycle of the loop's flags and buffers, or -1 if it has none.
  std::int64_t phase = -1;
  std::uint64_t test = 0;  ///< the serial of the plan that follows each iteration, if any

  auto operator<=>(const GraphKey&) const = default;
};

/// The steps of one run of a graph, in order, with their arguments.
class StepList {
 public:
  /// Binds the step at once. Its plan and its resources must last until the graph has run.
  void add(const Step& step, const StepBinder& binder);
  /// Orders all the steps so far before all later ones. The steps between two fences must belong to
  /// one plan, and have their arrays in the same roles.
  void fence() { is_fenced_ = true; }

 private:
  friend class CapturedSteps;

  struct BoundStep {
    const Step* step = nullptr;
    const LoadedPlan* loaded = nullptr;
    std::vector<std::byte> arguments;
    bool is_fenced = false;
    bool has_changed = false;
    std::byte* cleared = nullptr;
    const PreparedCall* call = nullptr;
    std::byte* work_area = nullptr;
    std::size_t work_offset = 0;
    /// The serial of its library plan. The graph does not own the plan, so that the bounds of the
    /// FFT cache hold, and is captured again if the serial changes.
    std::uint64_t plan = 0;
    std::size_t entry = 0;  ///< its position in the graph
  };

  StepList(std::vector<BoundStep>& steps, const PrintScope& printing, Submission& work)
      : steps_(steps), printing_(printing), work_(work) {}

  std::vector<BoundStep>& steps_;  ///< those of the previous run, which this one overwrites
  const PrintScope& printing_;
  Submission& work_;
  std::size_t count_ = 0;
  bool is_fenced_ = false;
  bool needs_capture_ = false;  ///< something changed that a graph cannot be updated for
};

class CapturedSteps {
 public:
  /// `list` must add the same steps at each run. This updates the entries whose arguments have
  /// changed, and launches the graph. It returns false, with nothing queued, if the device cannot
  /// capture these steps or capturing does not pay.
  bool run(Context& context, bool prints, Callback<void(StepList&)> list);

 private:
  using BoundStep = StepList::BoundStep;

  /// Returns false, for `run` to return.
  bool note_failure();
  static CommandGraph::Entry entry_for(BoundStep& bound, Submission& work);
  Dependencies dependencies(Context& context) const;
  std::unique_ptr<CommandGraph> capture(Submission& work);

  std::unique_ptr<CommandGraph> graph_;
  std::vector<BoundStep> steps_;
  int failures_ = 0;
  int costly_runs_ = 0;  ///< consecutive runs that had to capture many library calls again
};

}  // namespace weft::detail
