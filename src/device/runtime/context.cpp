// Opens devices, and keeps their contexts.
#include "device/runtime/context.hpp"

#include "device/driver/gpu/vendor_api.hpp"
#include "device/runtime/error_state.hpp"
#include "device/runtime/profiler.hpp"
#include "support/backends.hpp"
#include "support/fork.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr int max_device_number = 128;

std::unique_ptr<Driver> open_driver(Device device) {
  if (device == cpu()) return make_cpu_driver();
  if (device.backend() == Backend::sim && (device.number() == 32 || device.number() == 64))
    return make_sim_driver(device.number());
  if (device.backend() != Backend::cuda && device.backend() != Backend::hip) {
    throw PlaceError(
        text("There is no device {}; the simulators are sim:32 and sim:64.", device.name()));
  }
  std::string reason;
  try {
    const VendorApi& api = vendor_api(device.backend());
    if (device.number() < api.devices) return make_gpu_driver(device.backend(), device.number());
    reason = api.no_device_reason.empty() ? text("its driver counts {}", api.devices)
                                          : api.no_device_reason;
  } catch (const Unsupported& error) {
    reason = error.what();
  }
  throw PlaceError(
      text("There is no device {}: {}. `weft info` shows what was found.", device.name(), reason));
}

}  // namespace

constinit thread_local ScopeLink* innermost_scope = nullptr;

Context::Context(Device device, std::unique_ptr<Driver> driver)
    : device_(device),
      driver_(std::move(driver)),
      default_stream_(make_stream(std::nullopt)),
      pool_(*driver_, device),
      staging_(*driver_) {}

std::shared_ptr<StreamState> Context::make_stream(std::optional<NativeStream> adopted) {
  auto queue = std::make_shared<Queue>(*driver_, order_, adopted, streams_made_++);
  const std::lock_guard lock(order_);
  std::erase_if(queues_, [](const std::weak_ptr<Queue>& other) { return other.expired(); });
  queues_.push_back(queue);
  return std::make_shared<StreamState>(*this, std::move(queue));
}

const std::shared_ptr<StreamState>& Context::current_stream() const {
  for (const ScopeLink* scope = innermost_scope; scope != nullptr; scope = scope->outer) {
    if (&scope->stream->context == this) return scope->stream;
  }
  return default_stream_;
}

Queue& Context::current_queue() const { return *current_stream()->queue; }

void Context::finish_all() {
  std::unique_lock lock(order_);
  const std::vector<std::weak_ptr<Queue>> queues = queues_;
  lock.unlock();
  for (const std::weak_ptr<Queue>& known : queues) {
    if (const auto queue = known.lock()) queue->finish();
  }
}

void Context::report() {
  print_buffer_.deliver();
  ErrorState::update_all();
  DataError::raise_own();
}

bool Context::writes_to(Context& peer) {
  if (integer_setting(Setting::peer_copies) == 0) return false;
  const std::lock_guard lock(connecting_);
  if (!peers_.contains(&peer)) peers_.emplace(&peer, driver_->connect(peer.driver()));
  return peers_.at(&peer);
}

Context& context_of(Device device) {
  static std::atomic<Context*> contexts[backend_count][max_device_number];
  if (device.number() < 0 || device.number() >= max_device_number)
    throw PlaceError(text("There is no device {}.", device.name()));
  std::atomic<Context*>& known = contexts[static_cast<int>(device.backend())][device.number()];
  if (Context* context = known.load(std::memory_order_acquire)) {
    context->driver().check_alive();
    return *context;
  }
  static Mutex opening;
  const std::lock_guard lock(opening);
  check_settings();
  start_profile_by_setting();
  if (known == nullptr) known = new Context(device, open_driver(device));
  return *known;
}

}  // namespace weft::detail
