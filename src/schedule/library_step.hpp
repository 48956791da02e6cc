// A call of a vendor's library, as a step of a plan.
#pragma once

#include "schedule/lowering.hpp"

namespace weft::detail {

/// The homes are its operands, in order.
inline void add_library_step(LibraryCall call, const std::vector<Home>& homes, Plan& plan) {
  Step step;
  step.call = plan.calls.size();
  for (const Home& home : homes)
    step.bindings.push_back({home.slot, home.offset,
                             static_cast<std::uint32_t>(step.bindings.size() * sizeof(void*)),
                             sizeof(void*)});
  plan.calls.push_back(std::move(call));
  plan.steps.push_back(std::move(step));
}

}  // namespace weft::detail
