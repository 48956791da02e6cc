// Counts calls up to the one that is to fail.
#include "support/injection.hpp"

#include <atomic>

#include "support/text.hpp"

namespace weft::detail {
namespace {

constinit std::atomic<Injected> injected = Injected::nothing;
constinit std::atomic<std::int64_t> failing_call = 0;
constinit std::atomic<std::int64_t> counted_calls = 0;

}  // namespace

void inject(Injected failure, std::int64_t number) {
  counted_calls = 0;
  failing_call = number;
  injected = failure;
}

std::int64_t stop_injecting() {
  injected = Injected::nothing;
  return counted_calls;
}

Injected fate_of_call(Callee callee) {
  const Injected failure = injected;
  if (failure == Injected::nothing ||
      (failure == Injected::no_memory && callee != Callee::allocator) ||
      (failure == Injected::loss && callee == Callee::other))
    return Injected::nothing;
  const std::int64_t number = ++counted_calls;
  const bool fails =
      failure == Injected::no_memory ? number >= failing_call : number == failing_call;
  return fails ? failure : Injected::nothing;
}

void fail_if_injected(const char* action) {
  if (fate_of_call(Callee::other) != Injected::nothing)
    throw Error(text("Weft failed to {}: the failure was injected.", action));
}

}  // namespace weft::detail
