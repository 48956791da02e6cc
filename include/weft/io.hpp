// Printing, and NumPy's .npy files.
#pragma once

#include "weft/array.hpp"
#include "weft/device.hpp"

namespace weft {
namespace detail {

void save_npy(const std::string& path, const Formula& formula);
Tensor load_npy(const std::string& path, Type type, Place place);

}  // namespace detail

/// As NumPy's `str`. Above 1,000 elements only the edges are shown, and only they are fetched.
template <detail::ArrayLike A>
std::string to_string(const A& a) {
  return detail::to_text(detail::formula_of(a));
}
template <detail::ArrayLike A>
std::ostream& operator<<(std::ostream& stream, const A& a) {
  return detail::print(stream, detail::formula_of(a));
}

/// Writes exactly `path`, which is replaced whole or, at any failure, not at all.
template <detail::ArrayLike A>
void save(const std::string& path, const A& a) {
  detail::save_npy(path, detail::formula_of(a));
}

/// Reads versions 1 to 3, in either byte order and either element order. Widens to `T`, and throws
/// IoError rather than narrow.
template <class T>
Array<T> load(const std::string& path, Place place = default_device()) {
  return detail::make_array<T>(detail::load_npy(path, detail::type_of<T>, place));
}

}  // namespace weft
