// The choice between a vendor's library and Weft's own kernels.
#pragma once

#include "device/vendor/calls.hpp"
#include "support/settings.hpp"

namespace weft::detail {

/// What the user asked for with a setting such as WEFT_FFT or WEFT_MATMUL. An operation keeps it as
/// an attribute, so that a change of the setting finds another plan.
enum class Preference : std::uint8_t { automatic, own, vendor };
Preference preference_of(Setting which);

/// Loads the library unless the preference is `own`. Throws if it is `vendor` and there is none.
bool chooses_library(Preference preference, Setting which, Service service, Device device);

}  // namespace weft::detail
