// The steps that run a user's kernel, or the bodies of a cond or a loop.
#pragma once

#include "graph/function.hpp"
#include "schedule/planner.hpp"

namespace weft::detail {

/// Where the bundle can read its operand of this number: its own home, or else a copy.
Home home_to_read(const Node& bundle, std::size_t number, Graph::Index operand, Planner& planner);

void add_kernel_step(const KernelLaunch& launch, const std::vector<Home>& operands, Plan& plan);

/// Gives the homes of the results that are not carried.
std::vector<Home> add_control_step(const std::shared_ptr<const ControlFlow>& flow,
                                   const std::vector<Home>& operands, Plan& plan);

}  // namespace weft::detail
