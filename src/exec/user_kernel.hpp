// A user's kernel with its arguments: recorded for their form, bound to their values, and launched.
#pragma once

#include "trace/kernel_form.hpp"
#include "weft/detail/launch.hpp"

namespace weft::detail {

/// The call must have a range, and a group if it has groups. Throws ShapeError if those are wrong.
KernelForm form_of(const KernelCall& call);

void run_kernel(const KernelCall& call, Device device);

}  // namespace weft::detail
