// Fills the table from CUDA or from HIP.
#include "device/driver/gpu/vendor_api.hpp"

#include <array>
#include <atomic>

#include "support/fork.hpp"
#include "support/text.hpp"
#include "support/toolkit.hpp"

namespace weft::detail {
namespace {

using gpu::LaunchOptions;

std::atomic<bool> forked = false;

#define WEFT_BIND(member, symbol, parameters) library.bind(own_.member, #symbol);

/// None if the library lacks one of the functions.
std::optional<GraphFunctions> graph_functions(const SharedLibrary& library, Vendor vendor) try {
  GraphFunctions found;
#define WEFT_BIND_GRAPH(member, cuda, hip, parameters) \
  library.bind(found.member, vendor == Vendor::nvidia ? #cuda : #hip);
  WEFT_GPU_GRAPH_FUNCTIONS(WEFT_BIND_GRAPH)
#undef WEFT_BIND_GRAPH
  return found;
} catch (const Unsupported&) {
  return std::nullopt;
}

/// Binds the shared functions and counts the devices. A failure to initialise means no devices.
void start(VendorApi& api, const SharedLibrary& library, Vendor vendor) {
#define WEFT_BIND_SHARED(member, cuda, hip, parameters) \
  library.bind(api.member, vendor == Vendor::nvidia ? #cuda : #hip);
  WEFT_GPU_FUNCTIONS(WEFT_BIND_SHARED)
#undef WEFT_BIND_SHARED
  api.graphs = graph_functions(library, vendor);
  int result = api.init(0);
  if (result == 0) result = api.device_count(&api.devices);
  if (result != 0) {
    api.devices = 0;
    api.no_device_reason = api.describe(result);
  }
  if (api.devices > 0) add_fork_hooks({.in_child = [] { forked = true; }});
  int number = 0;
  api.version(&number);
  api.status = {vendor == Vendor::nvidia ? text("{}.{}", number / 1000, number % 1000 / 10)
                                         : text("{}.{}", number / 10000000, number / 100000 % 100),
                library.path()};
}

class CudaApi final : public VendorApi {
 public:
  CudaApi() {
    // The driver is a system library. A toolkit's folders hold at most a stub of it.
    const SharedLibrary library(Vendor::host, {"libcuda.so.1"});
    WEFT_CUDA_FUNCTIONS(WEFT_BIND)
    start(*this, library, Vendor::nvidia);
  }

  std::string architecture(int device) const override {
    int major = 0;
    int minor = 0;
    check(own_.attribute(&major, gpu::cuda_major, device), "ask for the architecture");
    check(own_.attribute(&minor, gpu::cuda_minor, device), "ask for the architecture");
    return text("sm_{}{}", major, minor);
  }

  // The primary context is the one that the CUDA runtime, and so the user's own kernels, use.
  Current open(int device) const override {
    Current current{};
    check(own_.retain_context(&current.context, device), "open the device");
    return current;
  }

  bool exchange_current(Current& wanted) const override {
    void* before = nullptr;
    own_.get_context(&before);
    if (before == wanted.context) return false;
    own_.set_context(wanted.context);
    wanted.context = before;
    return before != nullptr;
  }

  int copy(void* to, const void* from, std::size_t bytes, void* stream) const override {
    return own_.copy(to, from, bytes, stream);
  }
  int reach_peer(Current peer) const override { return own_.reach_peer(peer.context, 0); }
  // A driver before 12.3 refuses such a launch on a stream that the user is capturing.
  bool starts_early(int device) const override {
    int major = 0, release = 0;
    return own_.attribute(&major, gpu::cuda_major, device) == 0 && major >= 9 &&
           version(&release) == 0 && release >= 12030;
  }
  int launch_early(void* function, unsigned groups, unsigned items, void* stream,
                   void** arguments) const override {
    gpu::LaunchAttribute early{gpu::cuda_starts_early, {1}};
    const LaunchOptions options{{groups, 1, 1}, {items, 1, 1}, 0, stream, &early, 1};
    return own_.launch_with(&options, function, arguments, nullptr);
  }
  gpu::KernelNode kernel_node(void* function, unsigned groups, unsigned items,
                              void** arguments) const override {
    return {.cuda = {function, {groups, 1, 1}, {items, 1, 1}, 0, arguments, {}}};
  }
  unsigned pinned_flags() const override { return gpu::pinned_portable | gpu::pinned_mapped; }
  std::int64_t max_groups(int /*group_size*/) const override { return INT32_MAX; }
  bool is_fatal(int result) const override {
    return VendorApi::is_fatal(result) ||
           (result >= gpu::cuda_first_trap && result <= gpu::cuda_last_trap) ||
           result == gpu::cuda_contained_error || result == gpu::cuda_tensor_memory_leak ||
           result == gpu::cuda_client_ended || result == gpu::cuda_external_device;
  }

 private:
  struct {
    WEFT_CUDA_FUNCTIONS(WEFT_DECLARE_FUNCTION)
  } own_;
};

class HipApi final : public VendorApi {
 public:
  HipApi() {
    const SharedLibrary library = toolkit_library(Vendor::amd, ToolkitPart::runtime);
    WEFT_HIP_FUNCTIONS(WEFT_BIND)
    start(*this, library, Vendor::amd);
    int release = 0;
    errors_persist_ = version(&release) == 0 && release / 10000000 >= 7;
    graph_rules = {
        // Weft's command graphs have not been run on an AMD GPU.
        .on_by_default = false,
        // Whether HIP keeps a destroyed graph alive while it runs has varied between releases.
        .outlives_its_handle = false,
        // ROCm 6.2 and early 6.3 ignore the dependencies of a child graph that is itself a chain.
        .children_in_branches = false,
        // Each update allocates memory for the kernel's arguments, which only destroying the graph
        // frees. Arguments take a few hundred bytes, so this many updates hold a few megabytes.
        .max_updates = 16384,
        .capture_lock = &capturing_,
    };
  }

  std::string architecture(int device) const override {
    alignas(8) std::array<char, gpu::hip_properties_bytes> properties{};
    check(own_.properties(properties.data(), device), "ask for the architecture");
    return &properties[gpu::hip_architecture_offset];
  }

  Current open(int device) const override { return {.ordinal = device}; }

  bool exchange_current(Current& wanted) const override {
    int before = 0;
    own_.get_device(&before);
    if (before == wanted.ordinal) return false;
    own_.set_device(wanted.ordinal);
    wanted.ordinal = before;
    return true;
  }

  int copy(void* to, const void* from, std::size_t bytes, void* stream) const override {
    return own_.copy(to, from, bytes, gpu::hip_copy_default, stream);
  }
  int reach_peer(Current peer) const override { return own_.reach_peer(peer.ordinal, 0); }
  gpu::KernelNode kernel_node(void* function, unsigned groups, unsigned items,
                              void** arguments) const override {
    return {.hip = {{items, 1, 1}, nullptr, function, {groups, 1, 1}, arguments, 0}};
  }
  bool has_pending_error() const override { return errors_persist_ && own_.peek_error() != 0; }
  void clear_pending_error() const override { own_.take_error(); }
  // Without the last flag, the host may not see what a kernel wrote.
  unsigned pinned_flags() const override {
    return gpu::pinned_portable | gpu::pinned_mapped | gpu::hip_pinned_coherent;
  }
  // HIP counts a launch's items in 32 bits.
  std::int64_t max_groups(int group_size) const override {
    return std::min<std::int64_t>(UINT32_MAX / group_size, INT32_MAX);
  }

 private:
  struct {
    WEFT_HIP_FUNCTIONS(WEFT_DECLARE_FUNCTION)
  } own_;
  /// HIP 7 keeps a thread's last failure until it is read. HIP 6 keeps the last call's result.
  bool errors_persist_ = false;
  Mutex capturing_;
};

#undef WEFT_BIND

}  // namespace

std::string VendorApi::describe(int result) const {
  const char* words = nullptr;
  return text("{} (error {})",
              error_text(result, &words) == 0 && words != nullptr ? words : "unknown", result);
}

bool VendorApi::is_fatal(int result) const {
  return result == gpu::uncorrectable_memory || result == gpu::illegal_address ||
         result == gpu::kernel_timed_out || result == gpu::kernel_asserted ||
         result == gpu::kernel_failed;
}

std::string VendorApi::failure_text(int result, const char* action) const {
  return text("The GPU's driver failed to {}: {}.", action, describe(result));
}

void VendorApi::fail(int result, const char* action) const {
  const std::string message = failure_text(result, action);
  if (result == gpu::out_of_memory) throw OutOfMemory(message);
  throw Error(message);
}

const VendorApi& vendor_api(Backend backend) {
  if (backend == Backend::cuda) {
    return immortal([] { return new CudaApi; });
  }
  return immortal([] { return new HipApi; });
}

int gpu_count(Backend backend) try {
  return vendor_api(backend).devices;
} catch (const Unsupported&) {
  return 0;
}

bool forked_after_gpu_start() { return forked.load(std::memory_order_relaxed); }

}  // namespace weft::detail
