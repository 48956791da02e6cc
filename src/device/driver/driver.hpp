// What a device must do. Everything above this interface is the same for all devices.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/target.hpp"
#include "weft/core/place.hpp"

namespace weft::detail {

struct DeviceInfo {
  std::string model;
  Target target;
  std::uint64_t total_memory = 0;
};

/// A loaded kernel. Dropping it must not disturb launches that are still queued.
class Module {
 public:
  virtual ~Module() = default;
};

struct Launch {
  std::int64_t groups;
  int group_size;
  std::span<std::byte>
      arguments;  ///< copied before `launch` returns; the driver may change its header
};

using NativeStream = void*;
using NativeEvent = void*;

/// Pieces of work that the device takes as one, and runs in any order that their `after` allows.
class CommandGraph {
 public:
  /// A launch; or with no module, whatever `queue` puts on the stream that it is given. That is
  /// called at once and never kept, and the stream only records.
  struct Entry {
    std::shared_ptr<Module> module;
    Launch launch = {};
    std::function<void(NativeStream)> queue = {};
    std::vector<std::size_t> after = {};  ///< earlier entries
  };

  virtual ~CommandGraph() = default;
  /// Gives one entry other arguments, for the runs that follow; its `after` stays. If that fails,
  /// the replay must not run again.
  [[nodiscard]] virtual bool change(std::size_t index, const Entry& entry) = 0;
  /// Each run is ordered after the one before, whatever their streams.
  virtual void run(NativeStream stream) = 0;
  /// Whether its changes hold so much memory that it should be made anew.
  virtual bool needs_rebuilding() const { return false; }
};

/// While it lasts, a GPU is the current one of the vendor's runtime on this thread.
class DeviceScope {
 public:
  DeviceScope() = default;
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  virtual ~DeviceScope() = default;
};

/// Any thread may call any function. Work that names a stream may run later, in that stream's
/// order. A failure throws Error, but for the functions that release something.
class Driver {
 public:
  explicit Driver(Device device) : device_(device) {}
  virtual ~Driver() = default;

  /// Throws DeviceLost if the device has failed for good. Nothing that was queued on it runs then.
  void check_alive() const {
    if (loss_.load(std::memory_order_acquire) != nullptr) [[unlikely]]
      throw_loss();
  }
  /// The first cause is the one that is told.
  void note_loss(const std::string& cause);

  virtual const DeviceInfo& info() const = 0;
  virtual std::uint64_t free_memory() = 0;

  /// Aligned to at least 64 bytes; null if the memory has run out.
  virtual void* allocate(std::size_t bytes, Memory memory) = 0;
  virtual void deallocate(void* address, Memory memory) noexcept = 0;
  /// Whether kernels can use this address.
  virtual bool reaches(const void* address) = 0;
  /// Tries to let `copy` write the peer's memory, and each one's streams wait for the other's
  /// events.
  virtual bool connect(Driver& /*peer*/) { return false; }
  /// Both ranges are ones that the device reaches, but `to` may be a connected peer's.
  virtual void copy(void* to, const void* from, std::size_t bytes, NativeStream stream) = 0;
  virtual void fill(void* to, std::byte value, std::size_t bytes, NativeStream stream) = 0;

  virtual std::shared_ptr<Module> load(const std::string& binary, const std::string& name) = 0;
  virtual void launch(const std::shared_ptr<Module>& module, const Launch& launch,
                      NativeStream stream) = 0;

  virtual bool has_command_graphs() const { return false; }
  /// Whether they are used when `WEFT_REPLAY` is unset.
  virtual bool command_graphs_by_default() const { return true; }
  /// Null if the device cannot make this one.
  virtual std::unique_ptr<CommandGraph> make_command_graph(
      std::span<const CommandGraph::Entry> /*entries*/) {
    return nullptr;
  }
  /// Calls a library that queues its own work on `stream`, with the device current. The simulator's
  /// libraries work at once, so it holds the call itself back.
  virtual void call_library(const std::function<void()>& call, NativeStream stream) = 0;

  /// For calls of other code, such as MPI, that uses the current device. Null if there is no such
  /// notion. It works on a lost device too.
  virtual std::unique_ptr<DeviceScope> enter() { return nullptr; }
  /// The same for good, as `hipSetDevice` and `cudaSetDevice` do it.
  virtual void make_current() {}

  virtual NativeStream create_stream() = 0;
  virtual void destroy_stream(NativeStream stream) noexcept = 0;
  virtual void wait_for_stream(NativeStream stream) = 0;
  /// For the streams that other code in this process has made on the device.
  virtual void wait_for_foreign_streams() {}

  virtual NativeEvent create_event(bool timed) = 0;
  virtual void destroy_event(NativeEvent event) noexcept = 0;
  virtual void record(NativeEvent event, NativeStream stream) = 0;
  /// Later work on `stream` waits for what the event has recorded by now.
  virtual void order_after(NativeStream stream, NativeEvent event) = 0;
  /// Whether the recorded work is done, after waiting for it if `wait` is set.
  virtual bool is_done(NativeEvent event, bool wait) = 0;
  virtual double seconds_between(NativeEvent start, NativeEvent end) = 0;

 private:
  [[noreturn]] void throw_loss() const;

  Device device_;
  std::atomic<const std::string*> loss_ = nullptr;
  std::unique_ptr<const std::string> kept_loss_;
};

/// An event that is destroyed with this.
struct OwnedEvent {
  OwnedEvent(Driver& owner, bool timed) : driver(owner), native(owner.create_event(timed)) {}
  OwnedEvent(const OwnedEvent&) = delete;
  OwnedEvent& operator=(const OwnedEvent&) = delete;
  ~OwnedEvent() { driver.destroy_event(native); }

  Driver& driver;
  NativeEvent native;
};

std::unique_ptr<Driver> make_cpu_driver();
std::unique_ptr<Driver> make_sim_driver(int subgroup_width);
/// `ordinal` is below `gpu_count(backend)`.
std::unique_ptr<Driver> make_gpu_driver(Backend backend, int ordinal);

}  // namespace weft::detail
