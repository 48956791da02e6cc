// Runs work in a child process, because a driver may crash or hang it.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace weft::check {

/// Receives the child's output as it arrives, with the descriptor that it was written to.
using Listener = std::function<void(int descriptor, std::string_view bytes)>;

struct Ending {
  /// What the body gave, if it returned.
  std::optional<int> result;
  /// Otherwise, what happened.
  std::string accident = {};
};

/// Call this before starting any child. Ctrl-C then stops the child, and this process continues.
void prepare_to_supervise();

/// The body gives a number from 0 to 15. The child is killed if it prints nothing for `patience`,
/// or if this process is asked to stop. This process must not have started a device or a thread.
Ending run_in_child(const std::function<int()>& body, const Listener& listener,
                    std::chrono::seconds patience);

/// Whether this process was asked to stop, as by Ctrl-C.
bool was_interrupted();

}  // namespace weft::check
