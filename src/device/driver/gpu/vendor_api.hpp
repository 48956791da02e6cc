// One table of functions, filled from CUDA or from HIP. The few real differences are virtual.
#pragma once

#include <cstdint>
#include <optional>

#include "device/driver/gpu/gpu_functions.hpp"
#include "support/fork.hpp"
#include "support/shared_library.hpp"
#include "weft/core/place.hpp"

namespace weft::detail {

struct GraphFunctions {
  WEFT_GPU_GRAPH_FUNCTIONS(WEFT_DECLARE_PAIR)
};

/// The ways in which a vendor's graphs differ. The defaults are CUDA's.
struct GraphRules {
  /// Whether they are used when `WEFT_REPLAY` is unset.
  bool on_by_default = true;
  /// Whether an executable graph may be destroyed while it runs.
  bool outlives_its_handle = true;
  /// Whether a child graph waits for the nodes that it depends on in other branches.
  bool children_in_branches = true;
  /// How many updates an executable graph takes before it should be rebuilt.
  std::size_t max_updates = SIZE_MAX;
  /// Set if waiting for any device invalidates a capture on any other. All then share this lock.
  Mutex* capture_lock = nullptr;
};

class VendorApi {
 public:
  /// What makes a device current: a context in CUDA, an ordinal in HIP.
  union Current {
    void* context;
    int ordinal;
  };

  virtual ~VendorApi() = default;

  WEFT_GPU_FUNCTIONS(WEFT_DECLARE_PAIR)

  virtual std::string architecture(int device) const = 0;
  virtual Current open(int device) const = 0;
  /// Makes `wanted` current on this thread. If that displaces another device, it stores that one in
  /// `wanted` and returns true.
  virtual bool exchange_current(Current& wanted) const = 0;
  virtual int copy(void* to, const void* from, std::size_t bytes, void* stream) const = 0;
  /// Lets the current device reach the peer's memory.
  virtual int reach_peer(Current peer) const = 0;
  /// Whether `launch_early` works on the device.
  virtual bool starts_early(int /*device*/) const { return false; }
  /// A programmatic dependent launch: the kernel may start before the previous one has finished,
  /// and must wait for it itself.
  virtual int launch_early(void* function, unsigned groups, unsigned items, void* stream,
                           void** arguments) const {
    return launch(function, groups, 1, 1, items, 1, 1, 0, stream, arguments, nullptr);
  }
  virtual gpu::KernelNode kernel_node(void* function, unsigned groups, unsigned items,
                                      void** arguments) const = 0;
  virtual unsigned pinned_flags() const = 0;
  virtual std::int64_t max_groups(int group_size) const = 0;

  // HIP keeps a last error for each thread, which Weft's calls share with the user's own. CUDA
  // keeps it in its runtime API, which Weft does not call.

  /// Whether the thread has a last error that successful calls do not clear.
  virtual bool has_pending_error() const { return false; }
  virtual void clear_pending_error() const {}

  /// Whether this result means that the device is lost.
  virtual bool is_fatal(int result) const;

  void check(int result, const char* action) const {
    if (result != 0) fail(result, action);
  }
  std::string describe(int result) const;
  std::string failure_text(int result, const char* action) const;

  std::optional<GraphFunctions> graphs;
  GraphRules graph_rules;
  LibraryStatus status;
  int devices = 0;
  std::string no_device_reason;

 private:
  [[noreturn]] void fail(int result, const char* action) const;
};

/// Loads and initialises the library on first use. Throws Unsupported if it or a symbol is missing.
const VendorApi& vendor_api(Backend backend);

/// 0 where the library is missing or broken.
int gpu_count(Backend backend);

/// Whether this process was forked from one that had started a GPU.
bool forked_after_gpu_start();

}  // namespace weft::detail
