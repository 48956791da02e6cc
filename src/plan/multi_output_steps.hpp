// The steps that run a user's kernel, or the bodies of a cond or a loop.
#pragma once

#include "graph/function.hpp"
#include "plan/planner.hpp"

namespace weft::detail {

/// A buffer from which the multi-output node can read its operand `number`: the operand's own if
/// the layout suits, or else a copy.
BufferRef buffer_to_read(const Node& producer, std::size_t number, Graph::Index operand,
                         Planner& planner);

void add_kernel_step(const KernelLaunch& launch, const std::vector<BufferRef>& operands,
                     Plan& plan);

/// A while loop's test writes two flags in turn, which lie this many bytes apart in one buffer.
inline constexpr std::int64_t flag_spacing = vector_bytes;

/// Returns new buffers for the results that the loop does not carry.
std::vector<BufferRef> add_control_step(const std::shared_ptr<const ControlFlow>& flow,
                                        const std::vector<BufferRef>& operands, Plan& plan);

}  // namespace weft::detail
