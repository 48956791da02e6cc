// Failures on request, for tests of what Weft does after one. The simulator's driver, the compilers
// and the libraries each ask before a call.
#pragma once

#include <cstdint>

namespace weft::detail {

enum class Injected : std::uint8_t {
  nothing,
  error,      ///< one call fails
  no_memory,  ///< an allocation fails, and all that follow it; other calls are not counted
  loss,       ///< a call to the driver fails, and the device with it; other calls are not counted
};
enum class Callee : std::uint8_t { driver, allocator, other };

/// Makes the `number`-th call from now fail, counting from 1.
void inject(Injected failure, std::int64_t number);
/// Gives the calls that were counted since `inject`.
std::int64_t stop_injecting();

/// Counts a call, and tells what is to become of it.
Injected fate_of_call(Callee callee);
/// The same for a compiler or a library; throws Error.
void fail_if_injected(const char* action);

}  // namespace weft::detail
