// Elements as text, by the rules of NumPy's default print options.
#pragma once

#include <string>
#include <vector>

#include "weft/core/element_type.hpp"

namespace weft::detail {

/// The text of each element, all with the same width and notation.
std::vector<std::string> element_words(Type type, const std::byte* elements, std::size_t count);

/// The text of a 0-d array, with just enough digits to identify its value.
std::string scalar_word(Type type, const std::byte* element);

}  // namespace weft::detail
