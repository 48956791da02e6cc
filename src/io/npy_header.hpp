// The header of a .npy file, as NumPy's "NPY format" document defines it.
#pragma once

#include "support/file.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

struct NpyHeader {
  Type type = Type::u8;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Checks that the file holds all its elements, and leaves `file` at the first of them.
NpyHeader read_npy_header(File& file, const std::string& path);

/// Version 1.0, little-endian, row-major.
std::string npy_header_bytes(Type type, const Shape& shape);

}  // namespace weft::detail
