// A plan with its kernels loaded on a device: found by the graph's key, bound, and run.
#pragma once

#include "exec/fourier_plans.hpp"
#include "runtime/storage.hpp"
#include "schedule/plan.hpp"

namespace weft::detail {

class Program {
 public:
  /// Plans and compiles only what the caches lack.
  static std::shared_ptr<const Program> find(const Graph& graph, const Tensor& result);

  Program(Plan plan, Context& context);

  const Plan& plan() const { return plan_; }
  bool runs_in_place(std::size_t input) const { return plan_.in_place[input]; }
  /// Queues the steps on the current stream. Whatever is allocated is so before `result` changes.
  void run(const Graph& graph, const Tensor& result) const;

 private:
  struct Loaded {
    std::shared_ptr<Module> module;
    int group_size;
  };

  void launch(const Step& step, const Graph& graph, const Tensor& result,
              std::span<std::optional<Storage>> temporaries, const FourierPlans& fourier) const;

  Plan plan_;  ///< without its kernels' IR
  std::vector<Loaded> kernels_;
  std::size_t bytes_ = 0;
};

}  // namespace weft::detail
