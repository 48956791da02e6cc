// Searches for the CPU's tile. A larger one wastes less on its halo, but must fit the cache, and
// leave enough tasks for the threads.
#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/spelling.hpp"
#include "stencil/choose.hpp"
#include "support/integers.hpp"

namespace weft::detail::stencil {
namespace {

/// A tile's buffers should fit in the smallest L2 cache of a current core. They are faster in L1.
constexpr double max_tile_bytes = 512 << 10, first_cache_bytes = 28 << 10;
constexpr double cycles_per_microsecond = 3000, register_bytes = 32;

class CpuSearch {
 public:
  CpuSearch(const Program& program, std::int64_t steps)
      : program_(program),
        steps_(steps),
        halos_(program, steps),
        once_(traffic_of(program, 0)),
        each_step_(traffic_of(program, 1)) {
    each_step_ = {each_step_.read - once_.read, each_step_.written - once_.written};
    for (const Operand& array : program.arrays)
      footprint_ += static_cast<double>(count_of(array.shape) * size_of(array.type));
    const Stages stages(program);
    sweeps_ = 1 + std::ranges::max(stages.depths);
    for (Id id = 0; id < program.size(); ++id) {
      const Instruction& it = program[id];
      if (it.varies != program.axes()) continue;
      const auto* call = std::get_if<node::Apply>(&it.action);
      const Type type = call != nullptr ? program[it.operands.back()].type : it.type;
      const double cost = call != nullptr ? ir::cost_of(call->op, type) : 1;
      // Up to two vector instructions start in each cycle.
      cycles_ += cost * std::max(size_of(real_type(type)), 4) / register_bytes / 1.7;
      if (stages.is_buffered[id]) buffer_bytes_ += size_of(it.type);
      if (it.form == Form::load) loaded_bytes_ += size_of(it.type);
    }
    for (const Variable& variable : program.variables) {
      if (axes_of(variable.first.at) == program.axes())
        state_bytes_ += size_of(variable.first.type);
    }
  }

  std::optional<Choice> run() {
    lay_out(last_axis, std::max(2 * state_bytes_ + buffer_bytes_ + loaded_bytes_, 1.0));
    if (!best_) return std::nullopt;
    const auto tasks = static_cast<double>(product_of(best_->tile_counts(program_.extents)));
    return Choice{program_, *best_, best_time_ / static_cast<double>(steps_),
                  cycles_ * static_cast<double>(product_of(program_.extents)) /
                      cycles_per_microsecond / CpuModel::threads_for(tasks)};
  }

 private:
  /// Tries each room along this axis and those before it. They are few, so that kernels are reused.
  void lay_out(int axis, double bytes) {
    if (axis < 0) return try_room();
    const std::int64_t useful = (halos_.is_closed(axis) ? 2 : 4) * program_.extents[axis];
    // 1, 2, 3, 4, 6, 8, 12, ...
    for (std::int64_t room = 1; room < useful; room += room % 3 == 0 ? room / 3 : (room + 1) / 2) {
      if (bytes * static_cast<double>(room) > max_tile_bytes) break;
      candidate_.room[axis] = room;
      lay_out(axis - 1, bytes * static_cast<double>(room));
    }
  }

  void try_room() {
    for (const std::int64_t steps : halos_.step_counts()) {
      candidate_.steps = steps;
      for (int axis = 0; axis < grid_rank; ++axis) {
        const std::int64_t room = candidate_.room[axis], extent = program_.extents[axis];
        const std::optional<Reach> reach =
            room >= extent && halos_.is_closed(axis) ? Reach{} : halos_.of(axis, steps);
        const std::int64_t halo = reach ? reach->before + reach->after : room;
        if (halo >= room) return;
        candidate_.before[axis] = reach->before;
        candidate_.after[axis] = reach->after;
        candidate_.tile[axis] = divide_up(extent, divide_up(extent, room - halo)) + halo;
      }
      if (!consider()) return;
    }
  }

  /// Returns false if the launch would be too long.
  bool consider() {
    // In cycles: to start a sweep of a row, and for each byte of a buffer in L1 and in L2.
    constexpr double row_cycles = 40, per_near_byte = 1.0 / 64, per_far_byte = 1.0 / 16;
    // A short run of memory defeats the prefetcher.
    constexpr double run_overhead_points = 24;
    const auto tasks = static_cast<double>(product_of(candidate_.tile_counts(program_.extents)));
    const auto points = static_cast<double>(product_of(candidate_.tile));
    const auto length = static_cast<double>(candidate_.tile[last_axis]);
    const auto steps = static_cast<double>(candidate_.steps);
    const double touched = 2 * state_bytes_ + 2 * buffer_bytes_ + loaded_bytes_;
    const double per_byte = touched * points <= first_cache_bytes ? per_near_byte : per_far_byte;
    const double step =
        points * std::max(cycles_, touched * per_byte) + sweeps_ * row_cycles * points / length;
    const double copies = 2 * (state_bytes_ * points * per_far_byte + row_cycles * points / length);
    const double work = (steps * step + copies) / cycles_per_microsecond;

    const double threads = CpuModel::threads_for(tasks);
    const double overlap = tasks * points / static_cast<double>(product_of(program_.extents));
    const bool is_row = candidate_.owned(last_axis) >= program_.extents[last_axis];
    const double bytes = (once_.read + steps * each_step_.read) * (1 + 0.5 * (overlap - 1)) +
                         once_.written + steps * each_step_.written;
    const double launch = CpuModel::launch_time(tasks) + std::ceil(tasks / threads) * work +
                          CpuModel::memory_time(footprint_, threads) * bytes / footprint_ *
                              (is_row ? 1 : 1 + run_overhead_points / length);
    if (launch > max_launch_microseconds && candidate_.steps > 32) return false;
    const auto launches = static_cast<double>(divide_up(steps_, candidate_.steps));
    // Work in halos costs more on a machine with fewer cores.
    const double score =
        ranked(launches * (launch + 0.5 * tasks * work / CpuModel::max_threads), candidate_);
    if (!best_ || score < best_score_) {
      best_ = candidate_;
      best_score_ = score;
      best_time_ = launches * launch;
    }
    return true;
  }

  const Program& program_;
  std::int64_t steps_;
  Halos halos_;
  Traffic once_, each_step_;
  double footprint_ =
      0;  ///< the bytes of all the arrays, which decide whether they stay in the cache
  // For each point.
  double cycles_ = 0, state_bytes_ = 0, buffer_bytes_ = 0, loaded_bytes_ = 0;
  double sweeps_ = 0;
  Schedule candidate_;
  std::optional<Schedule> best_;
  double best_score_ = 0, best_time_ = 0;
};

}  // namespace

std::optional<Choice> choose_for_cpu(const Program& program, std::int64_t steps) {
  return CpuSearch(program, steps).run();
}

}  // namespace weft::detail::stencil
