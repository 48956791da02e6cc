// netCDF-C reads the missing end of a classic file as zeros, and does not tell where the data lie.
#pragma once

#include <cstdint>
#include <string>

namespace weft::detail::netcdf {

/// Throws IoError unless a file of the formats CDF-1, CDF-2 or CDF-5 is as long as its header says.
/// It is opened as `source`, and called `path` in messages.
void check_classic_size(const std::string& source, std::int64_t size, const std::string& path);

}  // namespace weft::detail::netcdf
