// The stand-in runtime's last error, and the faults that tests inject.
//
// HIP 6 keeps the result of a thread's last call, success included. HIP 7 keeps its last failure
// until hipGetLastError reads it, and does not count hipErrorNotReady as one.
#include <unistd.h>

#include <string_view>
#include <utility>

#include "state.hpp"

namespace stand_in {
namespace {

thread_local int last_error = 0;

}  // namespace

void begin_call() {
  REQUIRE(state().started);
  if (rocm_version() == 6) last_error = 0;
}

int finish(int result) {
  if (rocm_version() == 6 || (result != 0 && result != not_ready)) last_error = result;
  return result;
}

int injected_fault(const char* function) {
  const char* setting = std::getenv("HIP_STAND_IN_FAULT");
  const std::string prefix = std::string(function) + "=";
  if (setting == nullptr || !std::string_view(setting).starts_with(prefix)) return 0;
  const std::string fault = setting + prefix.size();
  if (fault == "abort") breach(__FILE__, __LINE__, "no injected fault");
  if (fault != "hang") return std::stoi(fault);
  while (true) pause();
}

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

int hipPeekAtLastError() { return last_error; }
int hipGetLastError() { return std::exchange(last_error, 0); }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
