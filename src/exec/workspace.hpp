// What a compiled function keeps from call to call: the memory of its temporaries, and its replays.
#pragma once

#include "exec/command_graphs.hpp"

namespace weft::detail {

/// One thread has it at a time. An idle one lies in a bounded cache, and gives way to arrays.
class Workspace {
 public:
  /// That of the owner, unless another thread has it.
  static std::shared_ptr<Workspace> take(std::uint64_t owner, std::int64_t bytes, Context& context);
  static void forget(std::uint64_t owner, Context& context);

  Workspace(Context& context, std::int64_t bytes, Holder holder)
      : memory(context.device(), bytes, holder) {}

  Storage memory;
  std::map<StepRange, CommandGraphs> replays;
  /// Recording pays only for what runs again.
  bool has_run = false;

 private:
  std::atomic<bool> is_taken_ = true;
};

}  // namespace weft::detail
