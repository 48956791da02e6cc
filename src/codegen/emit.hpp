// Kernel IR to source, in C, CUDA or HIP.
#pragma once

#include "codegen/ir.hpp"
#include "core/target.hpp"

namespace weft::detail::ir {

/// Checks the kernel, runs the passes that the target needs, and returns its source.
///
/// On a GPU the entry point takes the struct of arguments by value. On the host it is `void
/// name(const Arguments*, i64 begin, i64 end)`, and runs that range of groups.
std::string emit(Kernel kernel, const Target& target);

/// One source for several kernels, whose names must differ.
std::string emit_together(std::vector<Kernel> kernels, const Target& target);

/// The bytes of local memory that one group of the kernel declares.
std::int64_t local_bytes(const Kernel& kernel);

}  // namespace weft::detail::ir
