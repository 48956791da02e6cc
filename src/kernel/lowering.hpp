// Lowers a kernel's tape to kernel IR, for one target and one form of its arguments.
#pragma once

#include "kernel/form.hpp"
#include "kernel/tape.hpp"

namespace weft::detail {

/// The literals for which `varies` holds become run-time values; it may be empty, for none.
LoweredKernel lower_kernel(const KernelTape& tape, const std::vector<bool>& varies,
                           const KernelForm& form, const Target& target);

/// Whether literals of this size might not fit among the kernel's launch arguments.
bool may_need_literal_table(std::size_t bytes, const KernelForm& form);

}  // namespace weft::detail
