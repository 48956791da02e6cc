// Fault injection, to test recovery from failures. The simulator's driver, the compilers and the
// vendor libraries consult it before each call.
#pragma once

#include <cstdint>

namespace weft::detail {

enum class Injected : std::uint8_t {
  nothing,
  error,      ///< one call fails
  no_memory,  ///< an allocation and all later ones fail; other calls are not counted
  loss,       ///< a driver call fails and the device is lost; other calls are not counted
};
enum class Callee : std::uint8_t { driver, allocator, other };

/// Makes the `number`-th call from now fail, counting from 1.
void inject(Injected failure, std::int64_t number);
/// Returns the number of calls that were counted since `inject`.
std::int64_t stop_injecting();

/// Counts a call, and returns the failure to inject into it, if any.
Injected fate_of_call(Callee callee);
/// Counts a call to a compiler or a library, and throws Error if it is to fail.
void fail_if_injected(const char* action);

}  // namespace weft::detail
