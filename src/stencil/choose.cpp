// The estimates that do not depend on a tile.
#include "stencil/choose.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/spelling.hpp"
#include "support/integers.hpp"

namespace weft::detail::stencil {
namespace {

/// The cycles of one item of a kernel that has no loop. A loaded byte counts too, because the
/// neighbours of a stencil often miss the first cache.
double cycles_of(const ir::Kernel& kernel, const GpuModel& model) {
  constexpr double per_loaded_byte = 2;
  double total = 0;
  ir::walk(kernel, kernel.body, [&](ir::Id id) {
    const ir::Instruction& it = kernel[id];
    if (it.code == ir::Code::load || it.code == ir::Code::load_vector) {
      total += per_loaded_byte * size_of(it.type) *
               static_cast<double>(std::max<std::uint64_t>(it.immediate, 1));
    } else if (it.code == ir::Code::arithmetic) {
      total += 1;
    } else if (it.code == ir::Code::operation) {
      total += model.cost_of(it.op, kernel[it.operands.back()].type);
    }
  });
  return total;
}

}  // namespace

// The GPUs for computing add doubles at half the rate of floats, and the others far more slowly.
GpuModel::GpuModel(const Target& target) : units(target.parallel_groups / 8.0), double_cost(32) {
  for (const char* prefix : {"sm_80", "sm_9", "sm_100", "gfx9", "x86", "arm"}) {
    if (target.architecture.starts_with(prefix)) double_cost = 2;
  }
}

double GpuModel::memory_time(double bytes) const {
  // For each compute unit. Arrays that fit in the L2 cache move faster.
  constexpr double bytes_per_microsecond = 24e3, cached_bytes = 2e5, cached_gain = 1.7;
  return bytes / units / bytes_per_microsecond / (bytes < cached_bytes * units ? cached_gain : 1);
}

double GpuModel::cost_of(Op op, Type type) const {
  const bool computes_doubles = real_type(type) == Type::f64 && op != Op::where;
  return ir::cost_of(op, type) * (computes_doubles ? double_cost : size_of(type) > 4 ? 2 : 1);
}

double CpuModel::memory_time(double bytes, double threads) {
  // In bytes for each microsecond: of a thread from its own caches and from memory, and of all.
  constexpr double own_cache = 40e3, own_memory = 12e3, all_memory = 80e3, cached_bytes = 1e6;
  if (bytes < cached_bytes * threads) return bytes / threads / own_cache;
  return bytes / std::min(threads * own_memory, all_memory);
}

double microseconds_of(const Plan& plan, const Target& target) {
  const GpuModel gpu(target);
  double total = 0;
  for (std::size_t step = 0; const Note& note : plan.notes) {
    double launches = 0, cycles = 0, threads = 1;
    for (; step < note.end_step; ++step) {
      const Step& it = plan.steps[step];
      const auto groups = static_cast<double>(it.groups);
      launches += target.has_groups() ? GpuModel::launch_time : CpuModel::launch_time(groups);
      threads = std::max(threads, CpuModel::threads_for(groups));
      if (it.call || it.control || note.microseconds || !target.has_groups()) continue;
      const ir::Kernel& kernel = plan.kernels[it.kernel];
      const double each = cycles_of(kernel, gpu);
      cycles += each * kernel.group_size * groups;
      launches += GpuModel::issue_latency * each / GpuModel::cycles_per_microsecond;
    }
    if (launches == 0) continue;
    const auto bytes = static_cast<double>(note.bytes_read + note.bytes_written);
    const double work =
        target.has_groups()
            ? std::max(gpu.memory_time(bytes),
                       cycles / GpuModel::lanes / gpu.units / GpuModel::cycles_per_microsecond)
            : CpuModel::memory_time(bytes, threads);
    total += note.microseconds.value_or(launches + work);
  }
  return total;
}

double copy_time(const Node& array, const Target& target) {
  const auto bytes = static_cast<double>(2 * count_of(array.shape) * size_of(array.type));
  return target.has_groups() ? GpuModel::launch_time + GpuModel(target).memory_time(bytes)
                             : CpuModel::memory_time(bytes, CpuModel::max_threads);
}

Traffic traffic_of(const Program& program, std::int64_t steps) {
  Traffic total;
  std::set<std::tuple<std::size_t, Coordinates, std::vector<Id>>> seen;
  const auto count = [&](const Instruction& it, std::int64_t times) {
    std::int64_t elements = 1;
    Coordinates at = it.at;
    for (std::size_t own = 0; own < at.size(); ++own) {
      if (at[own].is_mapped()) elements *= program.arrays[it.slot].shape[own] / at[own].scale;
      at[own].offset = 0;
    }
    const double bytes =
        static_cast<double>(elements * size_of(it.type)) * static_cast<double>(times);
    if (it.form == Form::store) total.written += bytes;
    else if (seen.emplace(it.slot, at, it.operands).second) total.read += bytes;
  };
  for (const Instruction& it : program.code) {
    if (it.form == Form::load || it.form == Form::store) count(it, it.changes ? steps : 1);
  }
  for (const Variable& variable : program.variables) {
    count(variable.first, 1);
    count(variable.last, 1);
  }
  return total;
}

Halos::Halos(const Program& program, std::int64_t steps) {
  // More steps than these would leave little of any tile inside its halo.
  const std::int64_t limit = std::popcount(program.axes()) > 1 ? 32 : 256;
  for (int axis = 0; axis < grid_rank; ++axis)
    reaches_[axis] = reach_along(program, axis, std::min(steps, limit));
  for (std::int64_t most = 1; step_counts_.empty() || step_counts_.back() < steps;
       most += most < limit ? std::max<std::int64_t>(most / 5, 1) : most) {
    // The least that needs no more launches than `most` does.
    const std::int64_t even = divide_up(steps, divide_up(steps, std::min(most, steps)));
    if (even > INT32_MAX) break;
    if (step_counts_.empty() || step_counts_.back() < even) step_counts_.push_back(even);
  }
}

std::optional<Reach> Halos::of(int axis, std::int64_t steps) const {
  const std::vector<Reach>& known = reaches_[axis].by_steps;
  if (steps <= std::ssize(known)) return known[steps - 1];
  return reaches_[axis].is_independent ? std::optional(Reach{}) : std::nullopt;
}

std::optional<Choice> choose(const Program& program, std::int64_t steps, const Target& target) {
  const auto search = [&](const Program& form, std::int64_t count) {
    return target.has_groups() ? choose_for_gpu(form, count, target) : choose_for_cpu(form, count);
  };
  std::optional<Choice> choice = search(program, steps);
  const auto keep_better = [&](std::optional<Choice> other) {
    if (other && (!choice || other->microseconds < choice->microseconds)) choice = std::move(other);
  };
  if (!program.variables.empty() && program.has(Instruction::Form::shift))
    keep_better(search(single_step(program), 1));
  if (target.has_groups()) keep_better(choose_stream_for_gpu(program, steps, target));
  if (!choice) return choice;
  // Only writing the kernel tells how many arguments it takes.
  Plan plan;
  emit(choice->program, choice->schedule, choice->schedule.steps,
       std::vector<BufferRef>(program.arrays.size()), target, plan);
  return plan.steps[0].arguments.size() <= max_argument_bytes ? choice : std::nullopt;
}

}  // namespace weft::detail::stencil
