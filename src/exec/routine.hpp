// A whole function, compiled for one device and for the layouts of its ports.
#pragma once

#include "device/runtime/marked_work.hpp"
#include "exec/step_binding.hpp"
#include "plan/bound_function.hpp"

namespace weft::detail {

class Routine {
 public:
  /// An array, or the bytes of a scalar.
  struct Argument {
    Buffer buffer;
    const std::byte* scalar = nullptr;
  };

  /// The function has been simplified. Functions that differ only in constants share one plan.
  Routine(const Function& function, Ports ports, Context& context);

  /// Queues the work on the current stream. It waits only where a cond or a loop needs a value, and
  /// for wrapped host memory. If memory runs out, no argument has changed. `literals` has the value
  /// of each `RunTimeLiteral` at its number. `work` knows what is read and written, and is run
  /// here.
  void run(MarkedWork& work, std::span<const Argument> arguments, std::span<const Buffer> results,
           std::span<const Argument> literals = {}) const;

  /// A line for each kernel, with what is fused into it and the bytes that it moves.
  std::string explain(const std::string& indent = "") const;
  Context& context() const { return context_; }
  bool checks() const { return checks_; }
  bool prints() const { return prints_; }
  /// Whether any result depends on the elements of this parameter.
  bool reads(std::size_t parameter) const { return reads_[parameter]; }
  std::size_t bytes() const { return bytes_; }

  struct Prepared;

 private:
  struct Scalar {
    std::optional<std::size_t> parameter;
    RunTimeLiteral literal;
    Bits bits;
  };
  struct Constant {
    RunTimeLiteral literal;
    Tensor elements = {};  ///< unless it is a run-time literal
  };
  struct Supplies;
  class Call;

  Context& context_;
  std::shared_ptr<const Prepared> compiled_;
  std::vector<BoundFunction::Source> inputs_;
  std::vector<Scalar> scalars_;
  std::vector<Constant> constants_;
  std::vector<bool> reads_;
  bool checks_ = false;
  bool prints_ = false;
  std::size_t bytes_ = 0;
};

/// A copy of a Constant node's elements on the device.
Tensor uploaded(const Formula& constant, Device device);

}  // namespace weft::detail
