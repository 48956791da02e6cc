// Reads and checks environment variables: Weft's own settings, and those of other software.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/for_parts.hpp"
#include "weft/core/place.hpp"

namespace weft::detail {

/// Each stands for the variable `WEFT_` followed by its name in capitals.
enum class Setting : std::uint8_t {
  device,
  threads,
  cache_dir,
  cc,
  interpret,
  defer_launches,
  library_path,
  fft,
  matmul,
  conv,
  attention,
  dump,
  profile,
  check_traces,
  replay,
  peer_copies,
  mpi_gpu_aware,
  cross_compile,
};
inline constexpr int setting_count = static_cast<int>(Setting::cross_compile) + 1;

const char* name_of(Setting which);
/// Describes the values that the setting accepts.
std::string choices_of(Setting which);

/// The current value, or nothing if it is unset or empty. Throws Error if it is malformed.
WEFT_FOR_PARTS std::optional<std::string> setting(Setting which);
WEFT_FOR_PARTS std::optional<int> integer_setting(Setting which);
/// Reads a variable that is not Weft's, such as `HOME`, with no check.
WEFT_FOR_PARTS std::optional<std::string> setting(const char* name);

/// Throws for the first malformed value, or unusable program, folder or file. It runs before any
/// device is opened, so that a bad setting is reported at the start and not at its first use.
void check_settings();
/// A line for each `WEFT_*` variable that is set, with a note if it is bad or unknown.
std::vector<std::string> describe_settings();

/// Parses a name in the form of `Device::name`. The device need not exist.
std::optional<Device> spelled_device(std::string_view name);

}  // namespace weft::detail
