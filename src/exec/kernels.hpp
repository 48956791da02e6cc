// Finds kernels in the cache of loaded code, or adds them, and launches them.
#pragma once

#include <shared_mutex>

#include "codegen/ir.hpp"
#include "device/runtime/profiler.hpp"
#include "exec/kernel_code.hpp"
#include "support/tally.hpp"

namespace weft::detail {

struct LoadedKernel {
  /// Only a profile calls `count_bytes`.
  template <class Count>
  void launch(const Submission& work, std::int64_t groups, std::span<std::byte> arguments,
              const Count& count_bytes) const {
    tally.launches.fetch_add(1, std::memory_order_relaxed);
    if (is_profiling()) [[unlikely]]
      code->module();  // a profile shows the time of compiled code
    timed(&work, name, count_bytes, [&] { code->launch(work, {groups, group_size, arguments}); });
  }

  std::shared_ptr<KernelCode> code;
  int group_size = 0;
  std::string name;
  std::vector<std::uint32_t> read_only;  ///< where its pointers to const are among its arguments
};

/// It does not wait for a compiler. Adds the size of the distinct kernels to `bytes`.
std::vector<LoadedKernel> load_kernels(const std::vector<ir::Kernel>& kernels, Context& context,
                                       std::size_t& bytes);

/// Holds the device's print buffer open while kernels that print are being queued.
struct PrintScope {
  PrintScope(Context& context, bool prints) {
    if (!prints) return;
    words = context.print_buffer().words();
    lock = context.print_buffer().hold_open();
  }

  std::uint64_t* words = nullptr;
  std::shared_lock<SharedMutex> lock;
};

}  // namespace weft::detail
