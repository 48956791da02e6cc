// Tells the user of a terminal why the program has paused.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "support/noncopyable.hpp"

namespace weft::detail {

struct Compiling {
  std::string kernel;  ///< one of them; empty if none has begun
  std::int64_t count;  ///< all that are queued or being compiled
};

/// Exists while a thread waits for a compiler. If standard error is a terminal and the pause has
/// lasted two seconds, it shows there what is being compiled, and erases that when it ends. Waits
/// that follow each other closely count as one pause. The caller must delay forks.
class WaitNotice : NonCopyable {
 public:
  explicit WaitNotice(std::function<Compiling()> describe);
  ~WaitNotice();

 private:
  std::atomic<bool> is_over_ = false;
  std::thread painter_;
};

}  // namespace weft::detail
