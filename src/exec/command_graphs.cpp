// Turns steps into the entries of a replay, and keeps those up to date.
#include "exec/command_graphs.hpp"

#include <utility>

#include "device/vendor/fft.hpp"
#include "support/settings.hpp"

namespace weft::detail {
namespace {

/// A failure may be chance, such as another thread's wait for the device during a capture.
constexpr int max_failures = 3;
/// Capturing a call again costs some plain launches, so a short stretch whose calls keep moving is
/// better off with no replay.
constexpr std::size_t launches_per_capture = 4;
constexpr int max_costly_runs = 8;

Dependencies dependencies_in(const StepRange& stretch, const CommandGraphs::Call& call) {
  std::vector<Claims> claims;
  for (std::size_t number = stretch.first; number < stretch.end; ++number) {
    const Step& step = call.loaded.plan.steps[number];
    claims.push_back(claims_of(step, call.loaded, call.regions, call.memory));
    if (const std::size_t bytes = step.call ? call.provisions.calls[*step.call].work_bytes : 0) {
      const std::size_t first = call.work_areas.offsets[*step.call];
      claims.back().push_back({Claim::In::workspace, first, first + bytes - 1, true});
    }
  }
  std::vector<Claims> turns;
  for (std::int64_t turn = 0; turn < stretch.turns; ++turn)
    turns.insert(turns.end(), claims.begin(), claims.end());
  if (replay_mode(call.workspace.context()) == ReplayMode::branches) {
    if (Dependencies branches = dependencies_of(turns); is_wide(branches)) return branches;
  }
  Dependencies chain(turns.size());
  for (std::size_t i = 1; i < chain.size(); ++i) chain[i] = {i - 1};
  return chain;
}

}  // namespace

ReplayMode replay_mode(Context& context) {
  static const std::optional<int> chosen = integer_setting(Setting::replay);
  const Driver& driver = context.driver();
  if (!driver.has_command_graphs()) return ReplayMode::none;
  if (chosen) return static_cast<ReplayMode>(*chosen);
  return driver.command_graphs_by_default() ? ReplayMode::branches : ReplayMode::none;
}

bool CommandGraphs::run(const StepRange& stretch, const Call& call) {
  if (failures_ == max_failures || costly_runs_ == max_costly_runs) return false;
  Context& context = call.workspace.context();
  std::shared_lock<SharedMutex> open;
  std::uint64_t* print_buffer = call.loaded.plan.prints ? context.print_buffer().words() : nullptr;
  if (print_buffer != nullptr) open = context.print_buffer().hold_open();
  Submission work(context);
  work.use(call.workspace, Intent::write);

  // An exception leaves no replay, rather than one that missed a change.
  std::unique_ptr<CommandGraph> replay = std::move(replay_);
  if (replay && replay->needs_rebuilding()) replay.reset();
  steps_.resize(stretch.end - stretch.first);
  const std::span steps(&call.loaded.plan.steps[stretch.first], steps_.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i].call) continue;
    LibraryPlan& plan = *call.provisions.calls[*steps[i].call].plan;
    plan.outlive(work);
    if (std::exchange(steps_[i].plan, plan.serial) != plan.serial) replay.reset();
  }
  std::size_t captures = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    alignas(16) std::byte now[max_argument_bytes];
    bind_step(step, call.source, call.provisions, print_buffer, work, now);
    Recorded& known = steps_[i];
    const std::size_t size =
        step.call ? step.bindings.size() * sizeof(void*) : step.arguments.size();
    if (replay && std::memcmp(known.arguments.data(), now, size) == 0) continue;
    known.arguments.assign(now, now + size);
    if (step.call) ++captures;
    for (std::int64_t turn = 0; replay && turn < stretch.turns; ++turn) {
      if (replay->change(known.entry + turn * turn_entries_, entry_for(step, known, call, work)))
        continue;
      return note_failure();
    }
  }
  replay_ = replay ? std::move(replay) : record(stretch, call, work);
  if (!replay_) return note_failure();
  replay_->run(work.stream());
  costly_runs_ = captures * launches_per_capture > steps.size() ? costly_runs_ + 1 : 0;
  if (costly_runs_ == max_costly_runs) replay_.reset();
  tally.launches.fetch_add(std::ssize(steps) * stretch.turns, std::memory_order_relaxed);
  tally.graph_launches.fetch_add(1, std::memory_order_relaxed);
  return true;
}

bool CommandGraphs::note_failure() {
  ++failures_;
  tally.failed_graphs.fetch_add(1, std::memory_order_relaxed);
  return false;
}

CommandGraph::Entry CommandGraphs::entry_for(const Step& step, Recorded& known, const Call& call,
                                             Submission& work) {
  if (!step.call) {
    const LoadedPlan::Kernel& kernel = call.loaded.kernel_of(step);
    return {kernel.module, {step.groups, kernel.group_size, known.arguments}};
  }
  const auto queue = [&](NativeStream recorder) {
    void* operands[max_library_operands];
    std::memcpy(operands, known.arguments.data(), known.arguments.size());
    std::byte* area = call.workspace.address() + call.work_areas.offsets[*step.call];
    work.divert(recorder, [&] { call.provisions.calls[*step.call].run(operands, area, work); });
  };
  return {nullptr, {}, queue};
}

std::unique_ptr<CommandGraph> CommandGraphs::record(const StepRange& stretch, const Call& call,
                                                    Submission& work) {
  Driver& driver = work.context().driver();
  const Dependencies dependencies = dependencies_in(stretch, call);
  std::vector<CommandGraph::Entry> entries;
  std::vector<std::size_t> last_entries;  // of each step
  for (std::size_t i = 0; i < dependencies.size(); ++i) {
    const Step& step = call.loaded.plan.steps[stretch.first + i % steps_.size()];
    Recorded& known = steps_[i % steps_.size()];
    std::vector<std::size_t> after = dependencies[i];
    for (std::size_t& earlier : after) earlier = last_entries[earlier];
    if (step.cleared) {
      const auto clear = [&](NativeStream recorder) {
        driver.fill(call.source.buffer({Slot::Role::temporary, *step.cleared}).address, std::byte{},
                    call.loaded.plan.temporaries[*step.cleared].bytes, recorder);
      };
      entries.push_back({nullptr, {}, clear, after});
      after = {entries.size() - 1};
    }
    if (i < steps_.size()) known.entry = entries.size();
    last_entries.push_back(entries.size());
    entries.emplace_back(entry_for(step, known, call, work)).after = std::move(after);
  }
  turn_entries_ = entries.size() / stretch.turns;
  return driver.make_command_graph(entries);
}

}  // namespace weft::detail
