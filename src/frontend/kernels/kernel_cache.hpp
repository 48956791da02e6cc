// Records a user's kernel at a launch, and finds the code that serves that recording.
#pragma once

#include "frontend/kernels/user_kernel.hpp"
#include "frontend/recording/trial.hpp"

namespace weft::detail {

struct FoundKernel {
  std::shared_ptr<const CompiledKernel> kernel;
  std::shared_ptr<const Fingerprint> fingerprint;  ///< of this launch's recording
  Hash key;                                        ///< equal where the code is
};

/// `outer` is the trial of the function that is being traced around the launch, if any is.
FoundKernel find_kernel(const KernelCall& call, const KernelForm& form, Device device,
                        Trial* outer);

/// For looking at its code: records and checks it, and keeps all its literals as constants.
LoweredKernel lower_kernel(const KernelCall& call, const Target& target);

/// Whether `WEFT_CHECK_TRACES` asks for what is frozen to be recorded again at each call.
bool checks_traces(Device device);

}  // namespace weft::detail
