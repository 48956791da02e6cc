// The runs of one executable within one call: of the whole function, or of a body inside it.
#pragma once

#include "exec/executable.hpp"
#include "exec/flag_reader.hpp"
#include "exec/workspace.hpp"

namespace weft::detail {

/// Everything that one run of a plan must allocate. It is all taken before the first step.
struct Allocations {
  explicit Allocations(const LoadedPlan& loaded);

  PlanResources resources;
  WorkAreas work_areas;
  std::shared_ptr<Workspace> workspace;  ///< a function's, which is kept for its next call
  std::optional<Storage> scratch;        ///< a statement's, which goes back to the pool
  Storage* memory = nullptr;
};

/// What a run shares with the runs of the bodies inside it.
struct SharedState {
  /// Allocates for the bodies, and for those within them, until the call ends.
  void reserve(const Step& step, const LoadedControl& control);
  FlagReader& flag_reader(Context& context) { return reader ? *reader : reader.emplace(context); }

  MarkedWork& work;
  std::map<const LoadedPlan*, Allocations> reserved = {};
  std::optional<FlagReader> reader = {};
};

class Invocation : NonCopyable {
 public:
  /// The values may change between runs.
  Invocation(const Executable& executable, const CallValues& values, SharedState& shared);

  /// Call it before a run or a batch of them. Returns whether these should use command graphs.
  bool begin_batch();
  /// Queues the steps once.
  void run(bool captures);
  /// Adds the steps to a graph instead. They must all be launches, or controls that have a `whole`.
  void list(StepList& list) const { list_steps(0, steps_.size(), list); }
  /// The graph of this key, which the workspace keeps. Only after `begin_batch` returned true.
  CapturedSteps& graph(const GraphKey& key) const { return allocations_.workspace->captured[key]; }

 private:
  /// Which steps may go into a command graph.
  enum class Capture : std::uint8_t { nothing, launches, everything };

  bool may_capture(std::size_t number, Capture capture) const;
  void run_steps(std::size_t first, std::size_t last, Capture capture);
  void list_steps(std::size_t first, std::size_t last, StepList& list) const;

  const LoadedPlan& loaded_;
  const std::vector<Step>& steps_;
  SharedState& shared_;
  std::optional<Allocations> own_;  ///< unless they were reserved
  const Allocations& allocations_;
  StepBinder binder_;
};

}  // namespace weft::detail
