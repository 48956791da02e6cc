// Keeps the program's floating-point mode out of Weft's results.
#pragma once

#include <cfenv>

#include "support/noncopyable.hpp"

namespace weft::detail {

/// While it exists, this thread rounds to nearest, keeps subnormal numbers and does not trap. The
/// program may have chosen otherwise, with `fesetround`, `feenableexcept` or `-ffast-math`.
class DefaultFloatMode : NonCopyable {
 public:
  DefaultFloatMode() noexcept;
  ~DefaultFloatMode();

 private:
  bool switched_;
  std::fenv_t saved_;
};

}  // namespace weft::detail
