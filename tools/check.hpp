// `weft check`: does Weft work on this device?
#pragma once

#include <string>

namespace weft {

/// Climbs from allocation to the libraries on the named device, or the default one, printing a line
/// for each rung. It stops at the first that fails, and says what to report.
bool check_device(const std::string& name);

}  // namespace weft
