// Estimates of time, and the choice of a stencil's schedule by them.
//
// The estimates only rank alternatives, which all give the same bits. They describe a current GPU
// with as many compute units as the target has, and a CPU with 16 cores.
#pragma once

#include "stencil/schedule.hpp"

namespace weft::detail::stencil {

struct Choice {
  Program program;  ///< the one that was given, or its single step, or its streamed form
  Schedule schedule;
  double microseconds;  ///< for each step
  /// The time that any plan needs for a step's arithmetic, if `microseconds_of` leaves that out.
  double arithmetic = 0;
};

/// The fastest way to make `steps` steps of an aligned program, if any fits the target.
std::optional<Choice> choose(const Program& program, std::int64_t steps, const Target& target);
std::optional<Choice> choose_for_gpu(const Program& program, std::int64_t steps,
                                     const Target& target);
std::optional<Choice> choose_stream_for_gpu(const Program& program, std::int64_t steps,
                                            const Target& target);
std::optional<Choice> choose_for_cpu(const Program& program, std::int64_t steps);

/// The time of the plan's steps, without the bodies of control flow.
double microseconds_of(const Plan& plan, const Target& target);

/// The time of a launch that copies an array.
double copy_time(const Node& array, const Target& target);

/// The least that one launch reads and writes in global memory.
struct Traffic {
  double read = 0;
  double written = 0;
};

Traffic traffic_of(const Program& program, std::int64_t steps);

/// For tests. While this is set, the thread's passes take every stencil that they can, and each
/// schedule that fits is ranked by this function's result instead of its estimate.
inline thread_local const std::function<double(const Schedule&, double estimate)>* forced_ranking =
    nullptr;

/// A kernel takes longer to compile than the plain ones, so it must save this much in each call.
inline bool is_worthwhile(double microseconds, double otherwise) {
  constexpr double min_gain = 1.1, min_saving = 10;
  return forced_ranking != nullptr || otherwise > min_gain * microseconds + min_saving;
}

// What the two choosers share.

inline double ranked(double estimate, const Schedule& schedule) {
  return forced_ranking != nullptr ? (*forced_ranking)(schedule, estimate) : estimate;
}

/// A longer launch would save nothing, and could trip the watchdog of a GPU that drives a display.
inline constexpr double max_launch_microseconds = 2e4;

struct GpuModel {
  explicit GpuModel(const Target& target);

  double memory_time(double bytes) const;
  /// In cycles of one lane.
  double cost_of(Op op, Type type) const;

  static constexpr double launch_time = 2.5;
  static constexpr double cycles_per_microsecond = 1600;
  static constexpr double issue_latency = 2;  ///< in cycles, of an item that has the unit to itself
  static constexpr double lanes = 128;        ///< of a compute unit
  double units;
  double double_cost;  ///< of an addition of doubles
};

struct CpuModel {
  static double launch_time(double tasks) { return tasks > max_serial_tasks ? 3 : 0.2; }
  static double threads_for(double tasks) {
    return tasks > max_serial_tasks ? std::min(tasks, max_threads) : 1;
  }
  static double memory_time(double bytes, double threads);

  static constexpr double max_threads = 16;
  static constexpr double max_serial_tasks = 4;
};

/// The halos that a program needs, for each number of steps in a launch.
class Halos {
 public:
  Halos(const Program& program, std::int64_t steps);

  /// The numbers of steps that are worth trying, in ascending order.
  const std::vector<std::int64_t>& step_counts() const { return step_counts_; }
  bool is_closed(int axis) const { return reaches_[axis].is_closed; }
  /// None if that many steps reach too far for any tile.
  std::optional<Reach> of(int axis, std::int64_t steps) const;

 private:
  std::array<AxisReach, grid_rank> reaches_;
  std::vector<std::int64_t> step_counts_;
};

}  // namespace weft::detail::stencil
