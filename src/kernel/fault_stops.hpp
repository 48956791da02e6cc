// Ends a kernel's open-ended loops after a bad index. Such a read gives zero, so the loop might
// otherwise never end.
#pragma once

#include "kernel/frame.hpp"

namespace weft::detail {

enum class FaultStop : std::uint8_t {
  none,
  by_item,   ///< an item leaves at its first iteration after its own fault
  by_group,  ///< all the group's items leave together, so that they still meet at its barriers
};

class FaultStops {
 public:
  /// `stops` has an entry for each open-ended loop, in order. Construct it at the start of an item.
  FaultStops(KernelFrame& frame, std::vector<FaultStop> stops);

  /// Emits the next loop, and returns its instruction.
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

/// Chooses stops that keep control flow uniform, given the kernel as lowered without any.
std::vector<FaultStop> uniform_stops(const ir::Kernel& kernel, const std::vector<ir::Id>& loops);

}  // namespace weft::detail
