// One table of functions, filled from CUDA or from HIP. The few real differences are virtual.
#pragma once

#include <cstdint>
#include <optional>

#include "base/shared_library.hpp"
#include "driver/gpu/gpu_functions.hpp"
#include "weft/core/place.hpp"

namespace weft::detail {

struct GraphFunctions {
  using GraphKernel = gpu::GraphKernel;
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_DECLARE(member, symbol, parameters) int(*member) parameters = nullptr;
  WEFT_CUDA_GRAPH_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
};

class VendorApi {
 public:
  /// What makes a device current: a context in CUDA, an ordinal in HIP.
  union Current {
    void* context;
    int ordinal;
  };

  virtual ~VendorApi() = default;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_DECLARE(member, nvidia, amd, parameters) int(*member) parameters = nullptr;
  WEFT_GPU_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE

  virtual std::string architecture(int device) const = 0;
  virtual Current open(int device) const = 0;
  /// Makes `wanted` current on this thread. True if it displaced another, which is then in
  /// `wanted`.
  virtual bool exchange_current(Current& wanted) const = 0;
  virtual int copy(void* to, const void* from, std::size_t bytes, void* stream) const = 0;
  /// Lets the current device reach the peer's memory.
  virtual int reach_peer(Current peer) const = 0;
  /// Whether `launch_early` works on the device.
  virtual bool starts_early(int /*device*/) const { return false; }
  /// The kernel may start before the one ahead has finished, and must wait for it by itself.
  virtual int launch_early(void* function, unsigned groups, unsigned items, void* stream,
                           void** arguments) const {
    return launch(function, groups, 1, 1, items, 1, 1, 0, stream, arguments, nullptr);
  }
  virtual unsigned pinned_flags() const = 0;
  virtual std::int64_t most_groups(int group_size) const = 0;

  /// Whether the device can do nothing more after this result.
  virtual bool is_fatal(int result) const;

  void check(int result, const char* action) const {
    if (result != 0) fail(result, action);
  }
  std::string describe(int result) const;
  std::string failure_text(int result, const char* action) const;

  std::optional<GraphFunctions> graphs;
  LibraryStatus status;
  int devices = 0;
  std::string no_device_reason;

 private:
  [[noreturn]] void fail(int result, const char* action) const;
};

/// Loads and starts the library on first use. Throws Unsupported if it is missing or lacks a
/// symbol.
const VendorApi& vendor_api(Backend backend);

/// 0 where the library is missing or broken.
int gpu_count(Backend backend);

/// Whether this process was forked from one that had started a GPU.
bool forked_after_gpu_start();

}  // namespace weft::detail
