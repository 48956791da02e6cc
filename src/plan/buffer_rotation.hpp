// Lets the buffers of a loop's state change places, where that saves copying them.
#pragma once

#include "plan/control_plan.hpp"

namespace weft::detail {

/// `planned` is the loop's step `body`, with each value in its own buffer. If a rotation needs
/// fewer steps, this returns it, and replaces `planned` by what `replan` made for its ports.
BufferRotation rotate_buffers(std::size_t carried, const Function& body, PlannedBody& planned,
                              const std::function<PlannedBody(Ports)>& replan);

/// Appends the rotation's spare buffers to the bindings of a loop's step, and then the one for
/// exchanges.
void bind_spare_buffers(const BufferRotation& rotation, Step& step, Plan& plan);

}  // namespace weft::detail
