// Reads the user's preference, and asks whether a device has a library.
#include "ops/libraries.hpp"

#include "support/text.hpp"

namespace weft::detail {

Preference preference_of(Setting which) {
  const std::optional<std::string> choice = setting(which);
  return !choice ? Preference::automatic : choice == "own" ? Preference::own : Preference::vendor;
}

bool chooses_library(Preference preference, Setting which, Service service, Device device) {
  if (preference == Preference::own) return false;
  if (preference == Preference::automatic) return has_library(service, device.backend());
  try {
    library_status(service, device.backend());
  } catch (const Unsupported& error) {
    throw Unsupported(
        text("{} is vendor, and the library is absent: {}", name_of(which), error.what()));
  }
  return true;
}

}  // namespace weft::detail
