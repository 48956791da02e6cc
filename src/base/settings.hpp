// Environment variables.
#pragma once

#include <optional>
#include <string>

namespace weft::detail {

/// The variable's value, unless it is unset or empty.
std::optional<std::string> setting(const char* name);
/// The same as a number; throws if it is none, or is outside `[low, high]`.
std::optional<int> integer_setting(const char* name, int low, int high);

}  // namespace weft::detail
