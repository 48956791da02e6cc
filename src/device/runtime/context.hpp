// The state that Weft keeps for one device. Contexts are never destroyed, so nothing runs at exit.
#pragma once

#include <map>

#include "device/runtime/pool.hpp"
#include "device/runtime/print_buffer.hpp"
#include "device/runtime/staging.hpp"
#include "support/for_parts.hpp"
#include "support/fork.hpp"
#include "support/noncopyable.hpp"
#include "weft/stream.hpp"

namespace weft::detail {

class Context {
 public:
  Context(Device device, std::unique_ptr<Driver> driver);

  Device device() const { return device_; }
  Driver& driver() { return *driver_; }
  Pool& pool() { return pool_; }
  Staging& staging() { return staging_; }
  PrintBuffer& print_buffer() { return print_buffer_; }
  /// Guards the tickets of the device's queues and the usage of its blocks; see `Queue`.
  Mutex& order() { return order_; }

  std::shared_ptr<StreamState> make_stream(std::optional<NativeStream> adopted);
  /// The stream of this thread's innermost `StreamScope` for the device, or the default stream.
  const std::shared_ptr<StreamState>& current_stream() const;
  Queue& current_queue() const;
  void finish_all();
  /// Call after the user's `synchronize`. It writes out what kernels printed, and throws any data
  /// error from this thread's work.
  void report();
  /// Whether the driver can copy directly into the peer's memory. The first call enables that.
  bool writes_to(Context& peer);

 private:
  Device device_;
  std::unique_ptr<Driver> driver_;
  Mutex order_;
  std::vector<std::weak_ptr<Queue>> queues_;
  std::atomic<std::uint32_t> streams_made_ = 0;
  std::shared_ptr<StreamState> default_stream_;
  Pool pool_;
  Staging staging_;
  PrintBuffer print_buffer_{*this};
  Mutex connecting_;
  std::map<const Context*, bool> peers_;
};

/// Opens the device on first use. Throws PlaceError if this machine lacks it, or DeviceLost.
WEFT_FOR_PARTS Context& context_of(Device device);

/// The device's singleton `T`, constructed from its context on first use and never destroyed.
template <class T>
T& device_state(Context& context) {
  auto& states = immortal([] { return new std::map<const Context*, T>; });
  static Mutex mutex;
  const std::lock_guard lock(mutex);
  return states.try_emplace(&context, context).first->second;
}

/// What the copies of a `Stream` share. The last of them closes the queue.
struct StreamState : NonCopyable {
  StreamState(Context& owner, std::shared_ptr<Queue> own_queue)
      : context(owner), queue(std::move(own_queue)) {}
  ~StreamState() { queue->close(); }

  Context& context;
  std::shared_ptr<Queue> queue;
};

/// This thread's innermost `StreamScope`.
extern constinit thread_local ScopeLink* innermost_scope;

}  // namespace weft::detail
