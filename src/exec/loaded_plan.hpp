// A plan made ready to run on one device.
#pragma once

#include <map>

#include "exec/kernels.hpp"
#include "exec/memory_plan.hpp"
#include "plan/control_plan.hpp"
#include "plan/predication.hpp"

namespace weft::detail {

class Executable;

struct LoadedControl {
  std::vector<Executable> bodies;
  ControlSchedule schedule;
};

/// It has its kernels loaded and their IR dropped. Functions that differ only in the values of
/// their constants share one.
class LoadedPlan {
 public:
  /// The plan has been through `plan_bodies`.
  LoadedPlan(Plan unloaded, Context& owner, bool of_statement, const Predicates& predicates = {});
  LoadedPlan(const LoadedPlan&) = delete;
  LoadedPlan& operator=(const LoadedPlan&) = delete;
  ~LoadedPlan();

  /// The name of the step's kernel or library call.
  std::string_view name_of(const Step& step) const;
  /// A line for each kernel, with the operations fused into it and the bytes that it moves.
  std::string explain(const std::string& indent = "") const;
  /// The bytes that one run reads and writes. That counts every iteration of a `repeat_n`, one of a
  /// `while_loop`, and the costlier branch of a `cond`.
  double bytes_moved() const;
  /// Starts to compile those of its kernels that so many runs would use too much to interpret. They
  /// are then compiled together, and not one by one as they are reached.
  void expect_runs(double count) const;
  std::size_t bytes() const { return bytes_; }

  Context& context;
  /// A statement keeps nothing between runs. A function keeps a `Workspace`.
  bool is_statement;
  std::uint64_t serial;
  Plan plan;  ///< its `checks` and `prints` cover the bodies too
  std::vector<LoadedKernel> kernels;
  MemoryPlan memory;
  std::map<std::size_t, LoadedControl> controls;  ///< conds and loops, by step

 private:
  void load_bodies(std::size_t step, const Predicates& outer);

  std::size_t bytes_ = 0;
};

}  // namespace weft::detail
