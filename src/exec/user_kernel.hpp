// A user's kernel with its arguments: recorded for their form, bound to their values, and launched.
#pragma once

#include "graph/function.hpp"
#include "trace/kernel_form.hpp"
#include "weft/detail/launch.hpp"

namespace weft::detail {

/// The call must have a range, and a group if it has groups. Throws ShapeError if those are wrong.
KernelForm form_of(const KernelCall& call);

void run_kernel(const KernelCall& call, Device device);

struct DescribedKernel {
  KernelLaunch launch;  ///< with an operand for each argument, at the offset that its address gives
  bool prints;
};
DescribedKernel describe_kernel(const KernelCall& call, Device device);

/// Whether `WEFT_CHECK_TRACES` asks for each call to be recorded again.
bool checks_traces(Device device);

}  // namespace weft::detail
