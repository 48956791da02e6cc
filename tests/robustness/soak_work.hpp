// The operations of the soak.
#pragma once

#include <cstdint>
#include <memory>

namespace soak {

/// One thread's streams, arrays and traced functions.
class Worker {
 public:
  explicit Worker(std::uint64_t seed);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// A random operation, mostly of a shape that it has not met. Throws std::logic_error if the
  /// result is wrong; false if the memory limit refused it.
  bool step();

 private:
  class Operations;
  std::unique_ptr<Operations> operations_;
};

}  // namespace soak
