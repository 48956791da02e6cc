// The affinity and initial state of worker threads, both Weft's and those that a library starts.
#pragma once

#include <array>
#include <bitset>
#include <csignal>

#include "support/float_mode.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail {

/// An affinity mask. `cpu_set_t` holds only 1,024 processors, but Linux supports 8,192.
using CpuMask = std::bitset<8192>;

/// The processors of the whole process, even if this thread is pinned to one of them.
CpuMask worker_cpus();

inline constexpr const char* worker_name = "weft-worker";

/// A new thread inherits its creator's affinity, floating-point mode, signal mask and name. While
/// this exists, the calling thread has those of a worker, so that threads which it starts get them.
class WorkerSetup : NonCopyable {
 public:
  WorkerSetup();
  ~WorkerSetup();

 private:
  DefaultFloatMode float_mode_;
  CpuMask cpus_;
  sigset_t signals_{};
  std::array<char, 16> name_{};
};

}  // namespace weft::detail
