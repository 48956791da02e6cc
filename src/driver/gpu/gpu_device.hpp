// What the GPU's driver and its replays share: the device, and the way to make it current.
#pragma once

#include "base/fork.hpp"
#include "driver/driver.hpp"
#include "driver/gpu/vendor_api.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

/// It lasts as long as the process.
struct Gpu {
  Driver& driver;
  const VendorApi& api;
  VendorApi::Current current = {};
  /// Held while `recorder` captures, when a wait for the whole device would fail.
  Mutex capturing = {};
  NativeStream recorder = nullptr;

  /// Throws DeviceLost if the result is fatal, and so does every later call.
  void check_fatal(int result, const char* action) const {
    if (!api.is_fatal(result)) return;
    driver.note_loss(api.failure_text(result, action) +
                     " The cause may be any earlier kernel; one made `unchecked`, or a raw "
                     "pointer, is the likeliest.");
    driver.check_alive();
  }
  void check(int result, const char* action) const {
    if (result == 0) return;
    check_fatal(result, action);
    api.check(result, action);
  }

  /// The device is current.
  int wait_for_device() {
    const std::lock_guard lock(capturing);
    return api.wait_for_device();
  }
};

/// Makes the device current on this thread, and puts back the user's own choice afterwards.
class Entered {
 public:
  explicit Entered(const Gpu& gpu) : api_(gpu.api), other_(gpu.current) {
    if (forked_after_gpu_start()) refuse_fork();
    gpu.driver.check_alive();
    displaced_ = api_.exchange_current(other_);
  }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() {
    if (displaced_) api_.exchange_current(other_);
  }

  [[noreturn]] static void refuse_fork() {
    throw Unsupported(
        "A GPU cannot be used after fork, if the parent had already started it. Fork first, exec, "
        "or use cpu().");
  }

 private:
  const VendorApi& api_;
  VendorApi::Current other_;
  bool displaced_ = false;
};

/// Errors are ignored: they mean that the process is ending, or that a later call reports them.
template <class Release>
void release(const Gpu& gpu, const Release& body) noexcept {
  if (forked_after_gpu_start()) return;
  VendorApi::Current other = gpu.current;
  const bool displaced = gpu.api.exchange_current(other);
  body();
  if (displaced) gpu.api.exchange_current(other);
}

struct GpuModule final : Module {
  explicit GpuModule(Gpu& owner) : gpu(owner) {}
  GpuModule(const GpuModule&) = delete;
  GpuModule& operator=(const GpuModule&) = delete;
  ~GpuModule() override {
    if (module == nullptr) return;
    release(gpu, [&] {
      gpu.wait_for_device();
      gpu.api.unload_module(module);
    });
  }

  Gpu& gpu;
  std::string image;  ///< HIP may read it for as long as the module is loaded
  void* module = nullptr;
  void* function = nullptr;
};

/// Null if the graph cannot be made. The device has graphs.
std::unique_ptr<Replay> make_gpu_replay(Gpu& gpu, std::span<const Replay::Entry> entries);

}  // namespace weft::detail
