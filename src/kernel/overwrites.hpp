// Finds the arguments that a user's kernel overwrites completely.
#pragma once

#include "kernel/form.hpp"
#include "kernel/tape.hpp"

namespace weft::detail {

/// By argument: whether the kernel never reads it, and each item in the range stores the whole
/// element at the item's own indices.
std::vector<bool> overwritten_arguments(const KernelTape& tape, const KernelForm& form,
                                        const LoweredKernel& lowered);

}  // namespace weft::detail
