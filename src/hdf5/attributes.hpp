// The attributes of an open file, group or dataset. `owner` names that object.
#pragma once

#include "hdf5/library.hpp"
#include "weft/attribute.hpp"

namespace weft::detail::h5 {

/// Throws if it is missing, or holds neither numbers nor text.
Attribute read_attribute(hid_t object, const std::string& key, const Task& owner);
/// Those that hold numbers or text.
Attributes read_attributes(hid_t object, const Task& owner);
/// Only those that CF's conventions apply to the elements.
Attributes read_cf_attributes(hid_t object, const Task& owner);

/// Writes all of them, or throws with the old ones in place.
void write_attributes(hid_t object, const Attributes& attributes, const Task& owner);
/// An upper bound on what they take in a file.
std::int64_t space_for(const Attributes& attributes);

}  // namespace weft::detail::h5
