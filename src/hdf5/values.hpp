// What datasets and attributes share: dataspaces, and strings.
#pragma once

#include <functional>

#include "hdf5/library.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail::h5 {

/// With `grows`, the first axis is unlimited.
Id dataspace_for(const Shape& shape, const Task& task, bool grows = false);
/// A null dataspace, which has no elements, has the shape (0,).
Shape extents_of(hid_t space, const Task& task);

/// The number of elements, for a value that is read whole. Throws if they exceed the limit on text.
std::size_t bounded_count(hid_t space, std::size_t element_bytes, const Task& task);

/// `read(datatype, buffer)` is `H5Dread` or `H5Aread` of the whole.
std::vector<std::string> read_strings(hid_t stored, hid_t space,
                                      const std::function<herr_t(hid_t, void*)>& read,
                                      const Task& task);

}  // namespace weft::detail::h5
