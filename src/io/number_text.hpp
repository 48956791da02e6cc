// Elements as text, by the rules of NumPy's default print options.
#pragma once

#include <string>
#include <vector>

#include "weft/core/element_type.hpp"

namespace weft::detail {

/// One word for each element, all of one width and in one notation.
std::vector<std::string> element_words(Type type, const std::byte* elements, std::size_t count);

/// A 0-d array, with as many digits as tell it from its neighbours.
std::string scalar_word(Type type, const std::byte* element);

}  // namespace weft::detail
