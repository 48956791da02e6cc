// Turns steps into the entries of a command graph, and keeps their arguments up to date.
#include "exec/command_graphs.hpp"

#include <utility>

#include "device/vendor/fft.hpp"
#include "support/settings.hpp"

namespace weft::detail {
namespace {

/// Capturing is retried, as it can fail by chance, such as when another thread waits for the
/// device.
constexpr int max_failures = 3;
/// A library call must be captured again whenever its addresses change, which costs about this many
/// plain launches. After `max_costly_runs` in a row that cost more than they saved, the graph is
/// dropped for good.
constexpr std::size_t launches_per_capture = 4;
constexpr int max_costly_runs = 8;

Dependencies dependencies_in(const StepRange& range, const StepBinder& binder) {
  std::vector<MemoryUses> uses;
  for (std::size_t number = range.first; number < range.end; ++number) {
    const Step& step = binder.loaded.plan.steps[number];
    uses.push_back(memory_uses_of(step, binder.loaded, binder.loaded.memory));
    if (const std::size_t bytes = step.call ? binder.resources.calls[*step.call].work_bytes : 0) {
      const std::size_t first = binder.work_areas.offsets[*step.call];
      uses.back().push_back({MemoryUse::Space::workspace, first, first + bytes - 1, true});
    }
  }
  std::vector<MemoryUses> unrolled;
  for (std::int64_t iteration = 0; iteration < range.iterations; ++iteration)
    unrolled.insert(unrolled.end(), uses.begin(), uses.end());
  if (command_graph_mode(binder.loaded.context) == CommandGraphMode::branches) {
    if (Dependencies branches = dependencies_of(unrolled); is_wide(branches)) return branches;
  }
  Dependencies chain(unrolled.size());
  for (std::size_t i = 1; i < chain.size(); ++i) chain[i] = {i - 1};
  return chain;
}

}  // namespace

CommandGraphMode command_graph_mode(Context& context) {
  static const std::optional<int> chosen = integer_setting(Setting::replay);
  const Driver& driver = context.driver();
  if (!driver.has_command_graphs()) return CommandGraphMode::none;
  if (chosen) return static_cast<CommandGraphMode>(*chosen);
  return driver.command_graphs_by_default() ? CommandGraphMode::branches : CommandGraphMode::none;
}

bool CapturedSteps::run(const StepRange& range, const StepBinder& binder) {
  if (failures_ == max_failures || costly_runs_ == max_costly_runs) return false;
  Context& context = binder.loaded.context;
  const PrintScope printing(context, binder.loaded.plan.prints);
  Submission work(context);
  work.use(*binder.workspace, Intent::write);

  // Take the graph out, so that an exception drops it and does not leave it half updated.
  std::unique_ptr<CommandGraph> graph = std::move(graph_);
  if (graph && graph->needs_rebuilding()) graph.reset();
  steps_.resize(range.end - range.first);
  const std::span steps(&binder.loaded.plan.steps[range.first], steps_.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i].call) continue;
    LibraryPlan& plan = *binder.resources.calls[*steps[i].call].plan;
    plan.outlive(work);
    if (std::exchange(steps_[i].plan, plan.serial) != plan.serial) graph.reset();
  }
  std::size_t captures = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    alignas(16) std::byte now[max_argument_bytes];
    binder.bind(step, printing, work, now);
    CapturedStep& known = steps_[i];
    const std::size_t size =
        step.call ? step.bindings.size() * sizeof(void*) : step.arguments.size();
    if (graph && std::memcmp(known.arguments.data(), now, size) == 0) continue;
    known.arguments.assign(now, now + size);
    if (step.call) ++captures;
    for (std::int64_t iteration = 0; graph && iteration < range.iterations; ++iteration) {
      if (graph->change(known.entry + iteration * entries_per_iteration_,
                        entry_for(step, known, binder, work)))
        continue;
      return note_failure();
    }
  }
  graph_ = graph ? std::move(graph) : capture(range, binder, work);
  if (!graph_) return note_failure();
  graph_->run(work.stream());
  costly_runs_ = captures * launches_per_capture > steps.size() ? costly_runs_ + 1 : 0;
  if (costly_runs_ == max_costly_runs) graph_.reset();
  tally.launches.fetch_add(std::ssize(steps) * range.iterations, std::memory_order_relaxed);
  tally.graph_launches.fetch_add(1, std::memory_order_relaxed);
  return true;
}

bool CapturedSteps::note_failure() {
  ++failures_;
  tally.failed_graphs.fetch_add(1, std::memory_order_relaxed);
  return false;
}

CommandGraph::Entry CapturedSteps::entry_for(const Step& step, CapturedStep& known,
                                             const StepBinder& binder, Submission& work) {
  if (!step.call) {
    const LoadedKernel& kernel = binder.loaded.kernels[step.kernel];
    return {kernel.module, {step.groups, kernel.group_size, known.arguments}};
  }
  const auto queue = [&](NativeStream recorder) {
    work.divert(recorder, [&] { binder.call_library(step, known.arguments.data(), work); });
  };
  return {nullptr, {}, queue};
}

std::unique_ptr<CommandGraph> CapturedSteps::capture(const StepRange& range,
                                                     const StepBinder& binder, Submission& work) {
  Driver& driver = work.context().driver();
  const Dependencies dependencies = dependencies_in(range, binder);
  std::vector<CommandGraph::Entry> entries;
  std::vector<std::size_t> last_entries;  // of each step
  for (std::size_t i = 0; i < dependencies.size(); ++i) {
    const Step& step = binder.loaded.plan.steps[range.first + i % steps_.size()];
    CapturedStep& known = steps_[i % steps_.size()];
    std::vector<std::size_t> after = dependencies[i];
    for (std::size_t& earlier : after) earlier = last_entries[earlier];
    if (step.cleared) {
      const auto clear = [&](NativeStream recorder) {
        driver.fill(binder.buffer({Slot::Role::temporary, *step.cleared}).address, std::byte{},
                    binder.loaded.plan.temporaries[*step.cleared].bytes, recorder);
      };
      entries.push_back({nullptr, {}, clear, after});
      after = {entries.size() - 1};
    }
    if (i < steps_.size()) known.entry = entries.size();
    last_entries.push_back(entries.size());
    entries.emplace_back(entry_for(step, known, binder, work)).after = std::move(after);
  }
  entries_per_iteration_ = entries.size() / range.iterations;
  return driver.make_command_graph(entries);
}

}  // namespace weft::detail
