// A statement's plan on a device: found by the graph's key, bound, and run.
#pragma once

#include "exec/step_binding.hpp"

namespace weft::detail {

class Program {
 public:
  /// Plans and compiles only what the caches lack.
  static std::shared_ptr<const Program> find(const Graph& graph, const Tensor& result);

  Program(Plan plan, Context& context) : loaded_(std::move(plan), context) {}

  const Plan& plan() const { return loaded_.plan; }
  bool runs_in_place(std::size_t input) const { return plan().in_place[input]; }
  /// Queues the steps on the current stream. Whatever is allocated is so before `result` changes.
  void run(const Graph& graph, const Tensor& result, std::uint64_t* status) const;

 private:
  LoadedPlan loaded_;
};

}  // namespace weft::detail
