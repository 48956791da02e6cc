// A recorded function, compiled, and run on the arguments and captures of each call.
#pragma once

#include "exec/routine.hpp"
#include "frontend/jit/captures.hpp"

namespace weft::detail {

class CompiledCall {
 public:
  /// The literals for which `varies` holds become run-time values; it may be empty, for none.
  CompiledCall(const Recorded& recorded, std::vector<bool> varies);

  /// The recording has the same structure and constants as the first, and `obstacle_to` finds
  /// nothing. Sets the fate of each argument.
  Answer run(const Recorded& recorded, Leaves& arguments, const Captured& captured) const;

  std::string explain() const { return routine_.value().explain(); }
  std::size_t bytes() const { return routine_ ? routine_->bytes() : 0; }

 private:
  /// A Generator's word that the host can work out: a parameter, or else 0, plus a number.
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
  std::vector<std::size_t> computed_;  ///< the numbers of the other results, which the routine has
  std::optional<Routine> routine_;     ///< none on several devices
};

}  // namespace weft::detail
