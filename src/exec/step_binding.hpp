// Fills in a step's arguments with the addresses and scalars of one run, and queues the step.
#pragma once

#include "exec/loaded_plan.hpp"

namespace weft::detail {

/// An address, and the storage that records its use.
struct Buffer {
  Storage* storage = nullptr;
  std::byte* address = nullptr;
};

inline Buffer buffer_of(const Tensor& tensor) { return {tensor.storage.get(), tensor.address}; }

/// An array, or the bytes of a scalar.
struct ArgumentValue {
  Buffer buffer;
  const std::byte* scalar = nullptr;
};

/// How many iterations of a loop are done, for the bodies that read it as a literal.
struct Iteration {
  std::uint32_t literal = 0;
  std::int64_t number = 0;
  const Iteration* outer = nullptr;
};

/// What the caller supplies for one run.
struct CallValues {
  std::span<const ArgumentValue> arguments;
  std::span<const Buffer> results;
  std::span<const ArgumentValue> literals = {};  ///< indexed by `RunTimeLiteral`
  // These are set only for a body.
  const Iteration* iteration = nullptr;  ///< of the innermost loop
  std::span<const Buffer> flags = {};
};

/// The scalars and constant arrays of a bound function: their values, or where a run finds them.
struct Constants {
  struct Scalar {
    std::optional<std::size_t> parameter;
    RunTimeLiteral literal;
    Bits bits;
  };
  struct Array {
    RunTimeLiteral literal;
    Tensor elements;  ///< empty for a run-time literal
  };

  std::vector<Scalar> scalars;
  std::vector<Array> arrays;
};

/// Queues a library step whose arguments have been bound.
void call_library(const PreparedCall& call, std::span<const std::byte> arguments,
                  std::byte* work_area, Submission& work);

/// Resolves the slots of a plan for one run.
struct StepBinder {
  Buffer buffer(Slot slot) const;
  const std::byte* scalar(Slot slot) const;

  /// Writes the step's arguments, and records in `work` each storage that it uses.
  void bind(const Step& step, const PrintScope& printing, Submission& work,
            std::byte* arguments) const;
  /// Binds and queues a kernel or a library call.
  void run(const Step& step) const;

  const LoadedPlan& loaded;
  const Constants& constants;
  const CallValues& values;
  const PlanResources& resources;
  const WorkAreas& work_areas;
  Storage* workspace;     ///< holds the temporaries and work areas; may be null if there are none
  std::uint64_t* status;  ///< where kernels report errors in the data
  Outlook outlook;
};

}  // namespace weft::detail
