// Keeps the program's floating-point mode out of Weft's results.
#pragma once

#include <cfenv>

namespace weft::detail {

/// For a scope, this thread rounds to nearest, keeps subnormal numbers and traps on nothing. The
/// program may have chosen otherwise, with `fesetround`, `feenableexcept` or `-ffast-math`.
class DefaultFloatMode {
 public:
  DefaultFloatMode() noexcept;
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode();

 private:
  bool switched_;
  std::fenv_t saved_;
};

}  // namespace weft::detail
