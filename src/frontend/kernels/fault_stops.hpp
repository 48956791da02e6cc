// Ends a kernel's open-ended loops after a bad index. That reads zero, so the loop might never end.
#pragma once

#include "frontend/kernels/kernel_frame.hpp"

namespace weft::detail {

enum class FaultStop : std::uint8_t {
  none,
  by_item,   ///< an item leaves at its first turn after its own fault
  by_group,  ///< all the group's items leave together, so that they still meet at its barriers
};

class FaultStops {
 public:
  /// One for each of the kernel's open-ended loops, in order. Make it at the start of an item.
  FaultStops(KernelFrame& frame, std::vector<FaultStop> stops);

  /// Writes the next loop, and gives its instruction.
  ir::Id forever(const ir::Builder::Body& body);

 private:
  void leave_if(ir::Value condition);
  ir::Value has_any_item_faulted();

  KernelFrame& frame_;
  std::vector<FaultStop> stops_;
  std::size_t next_ = 0;
  ir::Value has_faulted_;
  ir::Value vote_;
};

/// For a kernel with collectives, lowered with no stops: those that keep its control uniform.
std::vector<FaultStop> uniform_stops(const ir::Kernel& kernel, const std::vector<ir::Id>& loops);

}  // namespace weft::detail
