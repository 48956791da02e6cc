// Reads a variable's stored numbers, also those that were never written.
#pragma once

#include "netcdf/reader.hpp"

namespace weft::detail::netcdf {

/// What the library gives for an element that was never written, unless there is a `_FillValue`.
Attribute default_fill(Type type);

/// Empty if the variable has no chunks.
Shape chunk_shape(const Variable& variable);

/// How many records there are, up to the last that holds more than the fill value.
std::int64_t records_before_fill(const Variable& variable, Type type);

/// Reads the numbers in their own type, as the library's conversions would narrow them silently.
ReadHyperslab hyperslab_reader(const Variable& variable, Type type);

}  // namespace weft::detail::netcdf
