// A statement or a function, compiled for one device and for the layouts of its arrays.
#pragma once

#include "device/runtime/marked_work.hpp"
#include "exec/step_binding.hpp"
#include "plan/pipeline.hpp"

namespace weft::detail {

/// A plan, together with the values of the constants that it reads.
class Executable {
 public:
  /// Looks the statement up by the graph's key, and plans it only on a miss. The executable takes
  /// the arguments and literals that `function_of_statement` describes.
  static std::shared_ptr<const Executable> of_statement(const Graph& graph,
                                                        const Tensor& destination);

  /// The function must have been simplified. Its plan comes from the cache if it is there.
  Executable(const Function& function, Ports ports, Context& context);
  Executable(const BoundFunction& function, const PlanOptions& options, Context& context);
  Executable(const PlannedBody& body, const Predicates& predicates, Context& context);

  /// Starts `work`, which has been told what is read and written, and queues the steps on the
  /// current stream. It waits only for the flags of some conds and loops, and for wrapped host
  /// memory. If memory runs out, no argument has changed.
  void run(MarkedWork& work, const CallValues& values) const;
  /// Only queues the steps, as part of work that has already started.
  void enqueue(MarkedWork& work, const CallValues& values) const;

  const LoadedPlan& loaded() const { return *loaded_; }
  const Plan& plan() const { return loaded_->plan; }
  const Constants& constants() const { return constants_; }
  /// Whether any result depends on the elements of this parameter.
  bool reads(std::size_t parameter) const { return reads_[parameter]; }
  /// Whether a statement's result may be written over this parameter.
  bool can_overwrite(std::size_t parameter) const { return can_overwrite_[parameter]; }
  std::size_t bytes() const { return bytes_; }

 private:
  Executable(const BoundFunction& function, std::shared_ptr<const LoadedPlan> loaded);

  std::shared_ptr<const LoadedPlan> loaded_;
  Constants constants_;
  std::vector<bool> reads_;
  std::vector<bool> can_overwrite_;
  std::size_t bytes_;
};

/// A copy of a Constant node's elements on the device.
Tensor uploaded(const Formula& constant, Device device);

}  // namespace weft::detail
