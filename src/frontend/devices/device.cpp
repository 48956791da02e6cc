// Devices, their memory, and counters.
#include "weft/device.hpp"

#include "device/driver/gpu/vendor_api.hpp"
#include "device/runtime/context.hpp"
#include "support/settings.hpp"
#include "support/tally.hpp"
#include "support/text.hpp"
#include "weft/memory.hpp"

namespace weft {
namespace {

using detail::context_of;
using detail::text;

std::atomic<detail::Context*> chosen_default = nullptr;

Device first_choice() {
  const auto name = detail::setting(detail::Setting::device);
  try {
    return name ? device(*name) : devices().front();
  } catch (const PlaceError& error) {
    if (!name) throw;
    std::string present;
    for (const Device each : devices()) present += each.name() + ", ";
    throw PlaceError(text("WEFT_DEVICE is \"{}\"; on this machine it takes {}sim:32 or sim:64. {}",
                          *name, present, error.what()));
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
  if (const auto named = detail::spelled_device(name)) return context_of(*named).device();
  throw PlaceError(
      text("{} names no device. The choices are cpu, gpu, cuda:N, hip:N, sim:32 and sim:64.",
           detail::excerpt(name)));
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
  context_of(device).report();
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
