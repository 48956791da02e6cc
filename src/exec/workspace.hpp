// What a function keeps between calls: the memory of its temporaries, and its command graphs.
#pragma once

#include "exec/command_graphs.hpp"

namespace weft::detail {

/// One thread uses it at a time. Idle ones stay in a bounded cache, and are freed when an array
/// needs their memory.
class Workspace {
 public:
  /// The owner's cached workspace, or a temporary one if another thread is using that.
  static std::shared_ptr<Workspace> take(std::uint64_t owner, std::int64_t bytes, Context& context);
  static void forget(std::uint64_t owner, Context& context);

  Workspace(Context& context, std::int64_t bytes, Holder holder)
      : memory(context.device(), bytes, holder) {}

  Storage memory;
  std::map<GraphKey, CapturedSteps> captured;
  /// Steps are captured on the second run, as capturing pays only for those that run again.
  bool has_run = false;

 private:
  std::atomic<bool> is_taken_ = true;
};

}  // namespace weft::detail
