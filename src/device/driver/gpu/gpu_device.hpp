// What the GPU driver and its command graphs share: the device, and scopes that make it current.
#pragma once

#include "device/driver/driver.hpp"
#include "device/driver/gpu/vendor_api.hpp"
#include "support/fork.hpp"
#include "support/noncopyable.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

/// It lasts as long as the process.
struct Gpu {
  Driver& driver;
  const VendorApi& api;
  VendorApi::Current current = {};
  Mutex own_capture_lock = {};
  NativeStream recorder = nullptr;

  /// Held while `recorder` is capturing, because waiting for the whole device would then fail.
  Mutex& capture_lock() {
    Mutex* shared = api.graph_rules.capture_lock;
    return shared != nullptr ? *shared : own_capture_lock;
  }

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

  /// The device must be current.
  int wait_for_device() {
    const std::lock_guard lock(capture_lock());
    return api.wait_for_device();
  }
};

/// Clears any last error that Weft or a library leaves on this thread. If one of the user's was
/// already pending, nothing is cleared, because HIP has no call to restore an error.
class LastErrorGuard : NonCopyable {
 public:
  explicit LastErrorGuard(const VendorApi& api)
      : api_(api), was_pending_(api.has_pending_error()) {}
  ~LastErrorGuard() {
    if (!was_pending_) api_.clear_pending_error();
  }

 private:
  const VendorApi& api_;
  bool was_pending_;
};

/// Makes the device current on this thread, and then restores the user's device and last error.
class GpuScope final : public DeviceScope {
 public:
  explicit GpuScope(const Gpu& gpu)
      : api_(gpu.api),
        last_error_(api_),
        other_(gpu.current),
        displaced_(api_.exchange_current(other_)) {}
  ~GpuScope() override {
    if (displaced_) api_.exchange_current(other_);
  }

 private:
  const VendorApi& api_;
  LastErrorGuard last_error_;
  VendorApi::Current other_;
  bool displaced_;
};

/// A GpuScope that throws if the device cannot be used.
class CheckedGpuScope {
 public:
  explicit CheckedGpuScope(const Gpu& gpu) : scope_(usable(gpu)) {}

  [[noreturn]] static void refuse_fork() {
    throw Unsupported(
        "A GPU cannot be used after fork, if the parent had already started it. Fork first, exec, "
        "or use cpu().");
  }

 private:
  static const Gpu& usable(const Gpu& gpu) {
    if (forked_after_gpu_start()) refuse_fork();
    gpu.driver.check_alive();
    return gpu;
  }

  GpuScope scope_;
};

/// Runs `body`, which frees something. Its errors are ignored: either the process is ending, or a
/// later call reports them.
template <class Release>
void release(const Gpu& gpu, const Release& body) noexcept {
  if (forked_after_gpu_start()) return;
  const GpuScope scope(gpu);
  body();
}

/// A loaded binary, which its kernels share.
struct GpuImage : NonCopyable {
  explicit GpuImage(Gpu& owner) : gpu(owner) {}
  ~GpuImage() {
    if (module == nullptr) return;
    release(gpu, [&] {
      gpu.wait_for_device();
      gpu.api.unload_module(module);
    });
  }

  Gpu& gpu;
  std::string bytes;  ///< HIP may read them for as long as the module is loaded
  void* module = nullptr;
};

struct GpuModule final : Module, NonCopyable {
  GpuModule(std::shared_ptr<const GpuImage> loaded, const std::string& name)
      : image(std::move(loaded)) {
    const Gpu& gpu = image->gpu;
    const CheckedGpuScope scope(gpu);
    gpu.check(gpu.api.module_function(&function, image->module, name.c_str()), "find a kernel");
  }

  std::shared_ptr<Module> sibling(const std::string& name) const override {
    return std::make_shared<GpuModule>(image, name);
  }

  std::shared_ptr<const GpuImage> image;
  void* function = nullptr;
};

/// Null if the graph cannot be made. The device has graphs.
std::unique_ptr<CommandGraph> make_gpu_command_graph(Gpu& gpu,
                                                     std::span<const CommandGraph::Entry> entries);

}  // namespace weft::detail
