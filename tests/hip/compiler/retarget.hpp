// Rewrites LLVM's text for an AMD GPU as text for the host.
#pragma once

#include <istream>
#include <string>

namespace stand_in {

/// The result defines the `HostKernel` of the one kernel in `module`.
std::string retarget(std::istream& module, const std::string& architecture);

}  // namespace stand_in
