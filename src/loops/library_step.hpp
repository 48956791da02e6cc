// A call of a vendor's library, as a step of a plan.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

/// The buffers are its operands, in order.
inline void add_library_step(LibraryCall call, const std::vector<BufferRef>& buffers, Plan& plan) {
  Step step;
  step.call = plan.calls.size();
  for (const BufferRef& buffer : buffers)
    step.bindings.push_back({buffer.slot, buffer.offset,
                             static_cast<std::uint32_t>(step.bindings.size() * sizeof(void*)),
                             sizeof(void*)});
  plan.calls.push_back(std::move(call));
  plan.steps.push_back(std::move(step));
}

}  // namespace weft::detail
