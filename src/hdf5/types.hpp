// Maps HDF5's datatypes to Weft's and back, as h5py maps them to NumPy's.
#pragma once

#include "hdf5/library.hpp"
#include "weft/detail/entries.hpp"

namespace weft::detail::h5 {

/// The datatype of these elements, both in memory and in a new dataset.
Id datatype_for(const Dtype& dtype, const Task& task);

/// How a file's elements are read. HDF5 converts them to `datatype`, which changes no value.
struct MemoryType {
  Dtype dtype;
  Id datatype;
};

/// A compound of "r" and "i" is a complex number, except where `wanted` has a struct. Throws for a
/// type that Weft lacks.
MemoryType memory_type_for(hid_t stored, const Dtype& wanted, const Task& task);

/// Whether two datatypes differ at most in byte order and in the positions of their fields.
bool holds_same_values(hid_t a, hid_t b, const Task& task);

/// A string of any length in UTF-8, held in memory as a `char*`.
Id string_datatype(const Task& task);

}  // namespace weft::detail::h5
