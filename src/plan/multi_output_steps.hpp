// The steps that run a user's kernel, or the bodies of a cond or a loop.
#pragma once

#include "graph/function.hpp"
#include "plan/planner.hpp"

namespace weft::detail {

/// Where the bundle can read its operand of this number: its own buffer, or else a copy.
BufferRef buffer_to_read(const Node& producer, std::size_t number, Graph::Index operand,
                         Planner& planner);

void add_kernel_step(const KernelLaunch& launch, const std::vector<BufferRef>& operands,
                     Plan& plan);

/// Gives the buffers of the results that are not carried.
std::vector<BufferRef> add_control_step(const std::shared_ptr<const ControlFlow>& flow,
                                        const std::vector<BufferRef>& operands, Plan& plan);

}  // namespace weft::detail
