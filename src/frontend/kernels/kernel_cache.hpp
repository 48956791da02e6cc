// Records a user's kernel at a launch, and finds the compiled code for that recording.
#pragma once

#include "frontend/kernels/user_kernel.hpp"
#include "frontend/recording/trial.hpp"
#include "kernel/source.hpp"

namespace weft::detail {

struct FoundKernel {
  std::shared_ptr<const CompiledKernel> kernel;
  std::shared_ptr<const Fingerprint> fingerprint;  ///< of this launch's recording
  Hash key;                                        ///< identifies the compiled code
  std::shared_ptr<const RecordedKernel> recorded;  ///< null unless a function is being traced
};

/// `outer` is the trial of the function that is being traced around the launch, if any is.
/// `derivatives` counts those being taken of it. A gamma draw records as many slopes, so a frozen
/// kernel has a recording for each count.
FoundKernel find_kernel(const KernelCall& call, const KernelForm& form, Device device, Trial* outer,
                        int derivatives = 0);

/// Lowers a kernel for inspection, after checking it. All its literals stay constants.
LoweredKernel lower_kernel(const KernelCall& call, const Target& target);

/// Whether frozen functions are recorded again at each call, as `WEFT_CHECK_TRACES` asks.
bool checks_traces(Device device);

}  // namespace weft::detail
