// Compiles kernels in the background, several in each call of the compiler.
//
// Starting a compiler costs as much as compiling a small kernel, so jobs wait briefly for others.
// A thread that needs a result compiles too. A thread finishes its own jobs before it ends, and the
// main thread finishes all, so they reach the disk cache and no compiler is running at shutdown.
#pragma once

#include <atomic>
#include <exception>
#include <memory>

#include "toolchain/compiler.hpp"

namespace weft::detail {

class CompileJob : public std::enable_shared_from_this<CompileJob> {
 public:
  /// The target must last as long as the process.
  CompileJob(CompilerInput source, const Target& target);

  /// Queues it, unless that has been done. Throws Unsupported if there is no compiler.
  void start();
  bool is_started() const { return state_ != State::idle; }
  bool is_done() const { return state_ == State::done; }
  /// Starts it if need be, and waits. If the compiler failed, this throws, and a later call tries
  /// again.
  Binary result();

 private:
  friend class CompileQueue;
  enum class State : std::uint8_t { idle, queued, compiling, done };

  CompilerInput source_;
  const Target& target_;
  std::int64_t lines_;  ///< a measure of the time that it takes
  std::atomic<State> state_ = State::idle;
  Binary binary_;
  std::exception_ptr failure_;
};

}  // namespace weft::detail
