// Devices, their memory, and counters.
#include "weft/device.hpp"

#include <charconv>

#include "base/settings.hpp"
#include "base/tally.hpp"
#include "base/text.hpp"
#include "driver/gpu/vendor_api.hpp"
#include "runtime/context.hpp"
#include "weft/memory.hpp"

namespace weft {
namespace {

using detail::context_of;
using detail::text;

std::atomic<detail::Context*> chosen_default = nullptr;

std::optional<Device> parse_numbered(std::string_view name) {
  for (const Backend backend : {Backend::sim, Backend::cuda, Backend::hip}) {
    int number = 0;
    std::from_chars(name.data() + name.find(':') + 1, name.data() + name.size(), number);
    if (Device(backend, number).name() == name) return Device(backend, number);
  }
  return std::nullopt;
}

Device first_choice() {
  const auto name = detail::setting("WEFT_DEVICE");
  try {
    return name ? device(*name) : devices().front();
  } catch (const PlaceError& error) {
    throw PlaceError(text("WEFT_DEVICE: {}", error.what()));
  }
}

}  // namespace

Device device(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "gpu") {
    if (devices().front().is_cpu())
      throw PlaceError("There is no GPU. `weft info` shows what was found.");
    return devices().front();
  }
  if (const auto named = parse_numbered(name)) return context_of(*named).device();
  throw PlaceError(text(
      "\"{}\" names no device. The choices are cpu, gpu, cuda:N, hip:N, sim:32 and sim:64.", name));
}

std::vector<Device> devices() {
  std::vector<Device> found;
  for (const Backend backend : {Backend::cuda, Backend::hip}) {
    for (int ordinal = 0, count = detail::gpu_count(backend); ordinal < count; ++ordinal)
      found.emplace_back(backend, ordinal);
  }
  found.push_back(cpu());
  return found;
}

Device default_device() {
  detail::Context* context = chosen_default.load(std::memory_order_acquire);
  if (context != nullptr) return context->device();
  chosen_default.compare_exchange_strong(context, &context_of(first_choice()));
  return chosen_default.load()->device();
}

void set_default_device(Device device) { chosen_default = &context_of(device); }

void synchronize(Device device) {
  context_of(device).finish_all();
  context_of(device).mailbox().deliver();
}

bool copies_directly(Device from, Device to) {
  return from == to || context_of(from).writes_to(context_of(to));
}

Counters counters() {
  using detail::tally;
  return {tally.launches, tally.compiles, tally.traces, tally.allocations};
}

MemoryInfo memory_info(Device device) { return context_of(device).pool().info(); }

void set_memory_limit(Device device, std::size_t bytes) {
  context_of(device).pool().set_limit(bytes);
}

void reclaim(Device device) {
  context_of(device).pool().drop_idle();
  context_of(device).staging().release();
}

}  // namespace weft
