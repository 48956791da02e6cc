// The interface that each device implements. Everything above it is the same for all devices.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/target.hpp"
#include "support/noncopyable.hpp"
#include "weft/core/place.hpp"

namespace weft::detail {

struct DeviceInfo {
  std::string model;
  Target target;
  std::uint64_t total_memory = 0;
};

/// A loaded kernel. Destroying it must not disturb launches that are still queued.
class Module {
 public:
  virtual ~Module() = default;
  /// Another kernel of the same binary.
  virtual std::shared_ptr<Module> sibling(const std::string& name) const = 0;
};

struct Launch {
  std::int64_t groups;
  int group_size;
  /// Copied before `launch` returns. The driver may change its header.
  std::span<std::byte> arguments;
};

using NativeStream = void*;
using NativeEvent = void*;

/// Work that is submitted to the device as a whole, like a CUDA graph. Its entries may run in any
/// order that their `after` lists allow.
class CommandGraph {
 public:
  /// A launch if there is a module, and otherwise the work that `queue` puts on a stream. `queue`
  /// is called at once, with a stream that only captures, and is not kept.
  struct Entry {
    std::shared_ptr<Module> module;
    Launch launch = {};
    std::function<void(NativeStream)> queue = {};
    std::vector<std::size_t> after = {};  ///< earlier entries
  };

  virtual ~CommandGraph() = default;
  /// Changes the arguments of one entry for later runs, but not its `after`. If this returns false,
  /// the graph must not run again.
  [[nodiscard]] virtual bool change(std::size_t index, const Entry& entry) = 0;
  /// Each run is ordered after the previous one, even on another stream.
  virtual void run(NativeStream stream) = 0;
  /// Whether its changes have used so much memory that it should be rebuilt.
  virtual bool needs_rebuilding() const { return false; }
};

/// While it exists, a GPU is this thread's current device in the vendor's runtime.
class DeviceScope : NonCopyable {
 public:
  virtual ~DeviceScope() = default;
};

/// Any thread may call any function. Work that names a stream may run later, in that stream's
/// order. A failure throws Error, except in the functions that release something.
class Driver {
 public:
  explicit Driver(Device device) : device_(device) {}
  virtual ~Driver() = default;

  /// Throws DeviceLost if the device has failed permanently. Its queued work then never runs.
  void check_alive() const {
    if (loss_.load(std::memory_order_acquire) != nullptr) [[unlikely]]
      throw_loss();
  }
  /// ErrorMarks the device as lost. Only the first cause is reported.
  void note_loss(const std::string& cause);

  virtual const DeviceInfo& info() const = 0;
  virtual std::uint64_t free_memory() = 0;

  /// Aligned to at least 64 bytes; null if the memory has run out.
  virtual void* allocate(std::size_t bytes, Memory memory) = 0;
  virtual void deallocate(void* address, Memory memory) noexcept = 0;
  /// Whether kernels can use this address.
  virtual bool reaches(const void* address) = 0;
  /// Tries to enable peer access: `copy` can then write the peer's memory, and the streams of each
  /// can wait for the other's events.
  virtual bool connect(Driver& /*peer*/) { return false; }
  /// The device must reach both ranges, except that `to` may be in a connected peer's memory.
  virtual void copy(void* to, const void* from, std::size_t bytes, NativeStream stream) = 0;
  virtual void fill(void* to, std::byte value, std::size_t bytes, NativeStream stream) = 0;

  virtual std::shared_ptr<Module> load(const std::string& binary, const std::string& name) = 0;
  virtual void launch(const std::shared_ptr<Module>& module, const Launch& launch,
                      NativeStream stream) = 0;

  virtual bool has_command_graphs() const { return false; }
  /// Whether command graphs are used when `WEFT_REPLAY` is unset.
  virtual bool command_graphs_by_default() const { return true; }
  /// Null if the device cannot make a graph of these entries.
  virtual std::unique_ptr<CommandGraph> make_command_graph(
      std::span<const CommandGraph::Entry> /*entries*/) {
    return nullptr;
  }
  /// Calls a library that queues its own work on `stream`, with the device current. The simulator's
  /// libraries are synchronous, so it queues the call itself.
  virtual void call_library(const std::function<void()>& call, NativeStream stream) = 0;

  /// Makes the device current for other code, such as MPI. Null if the back end has no current
  /// device. It works on a lost device too.
  virtual std::unique_ptr<DeviceScope> enter() { return nullptr; }
  /// Makes the device current permanently, like `hipSetDevice` and `cudaSetDevice`.
  virtual void make_current() {}

  virtual NativeStream create_stream() = 0;
  virtual void destroy_stream(NativeStream stream) noexcept = 0;
  virtual void wait_for_stream(NativeStream stream) = 0;
  /// Waits for the streams that other code in this process has created on the device.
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

/// Owns an event, and destroys it.
struct OwnedEvent : NonCopyable {
  OwnedEvent(Driver& owner, bool timed) : driver(owner), native(owner.create_event(timed)) {}
  ~OwnedEvent() { driver.destroy_event(native); }

  Driver& driver;
  NativeEvent native;
};

std::unique_ptr<Driver> make_cpu_driver();
std::unique_ptr<Driver> make_sim_driver(int subgroup_width);
/// `ordinal` is below `gpu_count(backend)`.
std::unique_ptr<Driver> make_gpu_driver(Backend backend, int ordinal);

}  // namespace weft::detail
