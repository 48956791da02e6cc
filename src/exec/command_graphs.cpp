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

}  // namespace

CommandGraphMode command_graph_mode(Context& context) {
  static const std::optional<int> chosen = integer_setting(Setting::replay);
  const Driver& driver = context.driver();
  if (!driver.has_command_graphs()) return CommandGraphMode::none;
  if (chosen) return static_cast<CommandGraphMode>(*chosen);
  return driver.command_graphs_by_default() ? CommandGraphMode::branches : CommandGraphMode::none;
}

void StepList::add(const Step& step, const StepBinder& binder) {
  BoundStep& bound = count_ < steps_.size() ? steps_[count_] : steps_.emplace_back();
  ++count_;
  bound.step = &step;
  bound.loaded = &binder.loaded;
  bound.is_fenced = std::exchange(is_fenced_, false);
  if (step.call || step.cleared) work_.use(*binder.workspace, Intent::write);
  if (step.cleared) {
    std::byte* const cleared = binder.buffer({Slot::Role::temporary, *step.cleared}).address;
    if (std::exchange(bound.cleared, cleared) != cleared) needs_capture_ = true;
  }
  if (step.call) {
    bound.call = &binder.resources.calls[*step.call];
    bound.work_offset = binder.work_areas.offsets[*step.call];
    bound.work_area = binder.workspace->address() + bound.work_offset;
    LibraryPlan& plan = *bound.call->plan;
    plan.outlive(work_);
    if (std::exchange(bound.plan, plan.serial) != plan.serial) needs_capture_ = true;
  }
  alignas(16) std::byte now[max_argument_bytes];
  binder.bind(step, printing_, work_, now);
  const std::size_t size = step.call ? step.bindings.size() * sizeof(void*) : step.arguments.size();
  bound.has_changed =
      bound.arguments.size() != size || std::memcmp(bound.arguments.data(), now, size) != 0;
  if (bound.has_changed) bound.arguments.assign(now, now + size);
}

bool CapturedSteps::run(Context& context, bool prints, Callback<void(StepList&)> list) {
  if (failures_ == max_failures || costly_runs_ == max_costly_runs) return false;
  const PrintScope printing(context, prints);
  Submission work(context);

  // Take the graph out, so that an exception drops it and does not leave it half updated.
  std::unique_ptr<CommandGraph> graph = std::move(graph_);
  StepList listed(steps_, printing, work);
  list(listed);
  if (steps_.empty()) return true;
  if (graph && (listed.needs_capture_ || graph->needs_rebuilding())) graph.reset();
  std::size_t captures = 0;
  for (BoundStep& bound : steps_) {
    if (graph && !bound.has_changed) continue;
    if (bound.call != nullptr) ++captures;
    if (graph && !graph->change(bound.entry, entry_for(bound, work))) return note_failure();
  }
  graph_ = graph ? std::move(graph) : capture(work);
  if (!graph_) return note_failure();
  graph_->run(work.stream());
  costly_runs_ = captures * launches_per_capture > steps_.size() ? costly_runs_ + 1 : 0;
  if (costly_runs_ == max_costly_runs) graph_.reset();
  tally.launches.fetch_add(std::ssize(steps_), std::memory_order_relaxed);
  tally.graph_launches.fetch_add(1, std::memory_order_relaxed);
  return true;
}

bool CapturedSteps::note_failure() {
  ++failures_;
  tally.failed_graphs.fetch_add(1, std::memory_order_relaxed);
  return false;
}

CommandGraph::Entry CapturedSteps::entry_for(BoundStep& bound, Submission& work) {
  if (bound.call == nullptr) {
    const LoadedKernel& kernel = bound.loaded->kernels[bound.step->kernel];
    return {kernel.code->module(), {bound.step->groups, kernel.group_size, bound.arguments}};
  }
  const auto queue = [&](NativeStream recorder) {
    work.divert(recorder,
                [&] { call_library(*bound.call, bound.arguments, bound.work_area, work); });
  };
  return {nullptr, {}, queue};
}

Dependencies CapturedSteps::dependencies(Context& context) const {
  if (command_graph_mode(context) == CommandGraphMode::branches) {
    std::vector<MemoryUses> uses;
    for (const BoundStep& bound : steps_) {
      MemoryUses& own =
          uses.emplace_back(memory_uses_of(*bound.step, *bound.loaded, bound.loaded->memory));
      own.push_back({MemoryUse::Space::fence, 0, 0, bound.is_fenced});
      if (const std::size_t bytes = bound.call != nullptr ? bound.call->work_bytes : 0) {
        own.push_back(
            {MemoryUse::Space::workspace, bound.work_offset, bound.work_offset + bytes - 1, true});
      }
    }
    if (Dependencies branches = dependencies_of(uses); is_wide(branches)) return branches;
  }
  Dependencies chain(steps_.size());
  for (std::size_t i = 1; i < chain.size(); ++i) chain[i] = {i - 1};
  return chain;
}

std::unique_ptr<CommandGraph> CapturedSteps::capture(Submission& work) {
  Driver& driver = work.context().driver();
  Dependencies all = dependencies(work.context());
  std::vector<CommandGraph::Entry> entries;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    BoundStep& bound = steps_[i];
    std::vector<std::size_t>& after = all[i];
    for (std::size_t& earlier : after) earlier = steps_[earlier].entry;
    if (const std::optional<std::uint32_t> cleared = bound.step->cleared) {
      const std::int64_t bytes = bound.loaded->plan.temporaries[*cleared].bytes;
      const auto clear = [&, bytes](NativeStream recorder) {
        driver.fill(bound.cleared, std::byte{}, bytes, recorder);
      };
      entries.push_back({nullptr, {}, clear, after});
      after = {entries.size() - 1};
    }
    bound.entry = entries.size();
    entries.emplace_back(entry_for(bound, work)).after = std::move(after);
  }
  return driver.make_command_graph(entries);
}

}  // namespace weft::detail
