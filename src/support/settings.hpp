// Environment variables: Weft's own, which one table describes, and those of others.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/for_parts.hpp"
#include "weft/core/place.hpp"

namespace weft::detail {

/// Each stands for `WEFT_` and its name in capitals.
enum class Setting : std::uint8_t {
  device,
  threads,
  cache_dir,
  cc,
  library_path,
  fft,
  matmul,
  conv,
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
/// The values that it takes, in words.
std::string choices_of(Setting which);

/// The present value, unless it is unset or empty. Throws Error if it is misspelled.
WEFT_FOR_PARTS std::optional<std::string> setting(Setting which);
WEFT_FOR_PARTS std::optional<int> integer_setting(Setting which);
/// The same for a variable that is not Weft's, such as `HOME`, with no check.
WEFT_FOR_PARTS std::optional<std::string> setting(const char* name);

/// Throws at the first bad value, or at a program, folder or file that cannot be used. It runs
/// before any device opens, so that no later reader is the first to find one.
void check_settings();
/// A line for each `WEFT_*` variable that is set, which says so if it is bad or unknown.
std::vector<std::string> describe_settings();

/// The device that `Device::name` spells so, whether or not it exists.
std::optional<Device> spelled_device(std::string_view name);

}  // namespace weft::detail
