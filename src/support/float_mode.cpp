// Switches the floating-point mode.
#include "support/float_mode.hpp"

#include <fpu_control.h>

namespace weft::detail {
namespace {

/// This check takes a few cycles, whereas saving the whole environment takes a hundred or more.
bool has_default_float_mode() {
  fpu_control_t control = 0;
  _FPU_GETCW(control);
#if defined(__x86_64__)
  constexpr unsigned status_flags = 0x3f, default_mxcsr = 0x1f80;
  if ((__builtin_ia32_stmxcsr() & ~status_flags) != default_mxcsr) return false;
#endif
  return control == _FPU_DEFAULT;
}

}  // namespace

// If these were inlined, the compiler could move arithmetic out of the scope.
[[gnu::noinline]] DefaultFloatMode::DefaultFloatMode() noexcept
    : switched_(!has_default_float_mode()) {
  if (!switched_) return;
  std::fegetenv(&saved_);
  std::fesetenv(FE_DFL_ENV);
}

[[gnu::noinline]] DefaultFloatMode::~DefaultFloatMode() {
  if (switched_) std::fesetenv(&saved_);
}

}  // namespace weft::detail
