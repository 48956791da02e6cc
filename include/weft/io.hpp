// Printing, and NumPy's .npy files.
#pragma once

#include "weft/array.hpp"
#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

void save_npy(const std::string& path, const Formula& formula);
Tensor load_npy(const std::string& path, Type type, Place place);

template <class Part, class Whole>
void list_parts(const Part& part, const Whole& whole, std::vector<PrintedPart>& parts) {
  if constexpr (Numeric<Part>) {
    parts.back().offset = offset_in(whole, part);
    parts.back().type = type_of<Part>;
    parts.emplace_back();
  } else {
    const char* before = is_std_array<Part> ? "[" : "(";
    for_each_field(part, [&](const auto& inner) {
      parts.back().text += std::exchange(before, ", ");
      list_parts(inner, whole, parts);
    });
    parts.back().text += is_std_array<Part> ? "]" : ")";
  }
}

std::ostream& write_text(std::ostream& stream, const std::string& text);

}  // namespace detail

/// As NumPy's `str`. Above 1,000 elements only the edges are shown, and only they are fetched.
template <detail::ArrayLike A>
std::string to_string(const A& a) {
  if constexpr (detail::Record<detail::ValueOf<A>>) {
    const detail::ValueOf<A> sample{};
    std::vector<detail::PrintedPart> parts(1);
    detail::list_parts(sample, sample, parts);
    return detail::to_text(detail::formula_of(a), parts);
  } else {
    return detail::to_text(detail::formula_of(a));
  }
}
template <detail::ArrayLike A>
std::ostream& operator<<(std::ostream& stream, const A& a) {
  return detail::write_text(stream, weft::to_string(a));
}

/// Writes to exactly `path`. An existing file is replaced atomically, and kept on any failure.
template <detail::ArrayLike A>
void save(const std::string& path, const A& a) {
  static_assert(detail::Numeric<detail::ValueOf<A>>,
                "weft: a .npy file holds numbers; save and load each field(x, &S::m)");
  detail::save_npy(path, detail::formula_of(a));
}

/// Reads versions 1 to 3, in either byte order and either element order. Widens to `T`, and throws
/// IoError rather than narrow.
template <class T>
Array<T> load(const std::string& path, Place place = default_device()) {
  static_assert(detail::Numeric<T>,
                "weft: a .npy file holds numbers; save and load each field(x, &S::m)");
  return detail::make_array<T>(detail::load_npy(path, detail::type_of<T>, place));
}

}  // namespace weft
#pragma GCC visibility pop
