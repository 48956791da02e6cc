// Work in a child process, which a driver may crash or hang.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace weft::check {

/// Takes what the child prints, as it comes, with the descriptor that it was printed to.
using Listener = std::function<void(int descriptor, std::string_view bytes)>;

struct Ending {
  /// What the body gave, if it returned.
  std::optional<int> result;
  /// Otherwise, what happened.
  std::string accident = {};
};

/// Comes before any child. From then on Ctrl-C stops the child, and this process goes on.
void prepare_to_supervise();

/// The body gives a number from 0 to 15. The child is killed if it prints nothing for `patience`,
/// or if this process is asked to stop. This process must not have started a device or a thread.
Ending run_in_child(const std::function<int()>& body, const Listener& listener,
                    std::chrono::seconds patience);

/// Whether this process was asked to stop, as by Ctrl-C.
bool was_interrupted();

}  // namespace weft::check
