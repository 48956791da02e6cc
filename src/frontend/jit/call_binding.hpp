// Binds each call of a jit function to an Executable: finds the arrays and scalars that it takes
// among the arguments and captures, and hands its results back.
#pragma once

#include "exec/executable.hpp"
#include "frontend/jit/captures.hpp"

namespace weft::detail {

class CallBinding {
 public:
  /// The literals for which `varies` holds become run-time values. An empty `varies` means none.
  CallBinding(const Recorded& recorded, std::vector<bool> varies);

  /// The recording must have the same structure and constants as the one that was compiled, and
  /// `obstacle_to` must have found nothing. Sets the `fate` of each argument.
  Answer run(const Recorded& recorded, Leaves& arguments, const Captured& captured) const;

  std::string explain() const { return executable_.value().loaded().explain(); }
  std::size_t bytes() const { return executable_ ? executable_->bytes() : 0; }

 private:
  /// A word of a Generator's state that the host can compute: an optional parameter plus `step`.
  struct HostWord {
    Recorded::Location location;
    std::optional<std::size_t> parameter;
    std::uint64_t step;
  };
  class Run;

  static std::optional<HostWord> host_word(const Function& function, std::size_t result,
                                           const Recorded::Location& location);

  std::vector<bool> varies_;
  std::vector<HostWord> host_words_;
  std::vector<std::size_t> computed_;     ///< the results that the executable computes
  std::optional<Executable> executable_;  ///< none if the function uses several devices
};

}  // namespace weft::detail
