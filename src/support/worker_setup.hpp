// Where worker threads run, and the state that they start with. This serves Weft's own workers and
// those that a library starts for it.
#pragma once

#include <array>
#include <bitset>
#include <csignal>

#include "support/float_mode.hpp"

namespace weft::detail {

/// An affinity mask. `cpu_set_t` ends at 1,024 processors, and Linux at 8,192.
using CpuMask = std::bitset<8192>;

/// The processors of the whole process, even if this thread is pinned to one of them.
CpuMask worker_cpus();

inline constexpr const char* worker_name = "weft-worker";

/// A new thread inherits its creator's affinity, floating-point mode, signal mask and name. For a
/// scope, this gives the calling thread those of a worker.
class WorkerSetup {
 public:
  WorkerSetup();
  WorkerSetup(const WorkerSetup&) = delete;
  WorkerSetup& operator=(const WorkerSetup&) = delete;
  ~WorkerSetup();

 private:
  DefaultFloatMode float_mode_;
  CpuMask cpus_;
  sigset_t signals_{};
  std::array<char, 16> name_{};
};

}  // namespace weft::detail
