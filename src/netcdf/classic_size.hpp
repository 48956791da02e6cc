// netCDF-C reads the missing end of a classic file as zeros, and does not tell where the data lie.
#pragma once

#include "support/file.hpp"

namespace weft::detail::netcdf {

/// Throws IoError unless a file of the formats CDF-1, CDF-2 or CDF-5 is as long as its header says.
void check_classic_size(const File& file, const std::string& label);

}  // namespace weft::detail::netcdf
