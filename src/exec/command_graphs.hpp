// Neighbouring steps of a function, recorded once and then replayed.
#pragma once

#include "exec/dependencies.hpp"

namespace weft::detail {

/// The values of `WEFT_REPLAY`.
enum class ReplayMode : std::uint8_t { none, chains, branches };
ReplayMode replay_mode(Context& context);

/// The steps `[first, end)`, so many times over.
struct StepRange {
  std::size_t first;
  std::size_t end;
  std::int64_t turns = 1;

  auto operator<=>(const StepRange&) const = default;
};

/// What `bind_step` takes.
class StepSource {
 public:
  virtual ~StepSource() = default;
  virtual Buffer buffer(Slot slot) const = 0;
  virtual const std::byte* scalar(Slot slot) const = 0;
  virtual std::uint64_t* status() const = 0;
};

class CommandGraphs {
 public:
  /// One call of the function.
  struct Call {
    const LoadedPlan& loaded;
    const Regions& regions;
    const MemoryPlan& memory;
    const WorkAreas& work_areas;
    const Provisions& provisions;
    Storage& workspace;
    const StepSource& source;
  };

  /// Only the steps whose arguments changed are told so. False, with nothing queued, if the device
  /// cannot replay them, or if it does not pay.
  bool run(const StepRange& stretch, const Call& call);

 private:
  struct Recorded {
    std::vector<std::byte> arguments;
    /// The serial of its library plan. The replay does not own that, so the FFT cache's bounds
    /// hold.
    std::uint64_t plan = 0;
    std::size_t entry = 0;  ///< in the first turn
  };

  /// Gives false, for `run` to return.
  bool note_failure();
  static CommandGraph::Entry entry_for(const Step& step, Recorded& known, const Call& call,
                                       Submission& work);
  std::unique_ptr<CommandGraph> record(const StepRange& stretch, const Call& call,
                                       Submission& work);

  std::unique_ptr<CommandGraph> replay_;
  std::vector<Recorded> steps_;
  std::size_t turn_entries_ = 0;
  int failures_ = 0;
  int costly_runs_ = 0;  ///< in a row
};

}  // namespace weft::detail
