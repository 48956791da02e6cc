// Printing, and NumPy's .npy and .npz files.
#pragma once

#include "weft/array.hpp"
#include "weft/detail/entries.hpp"
#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

void save_array(const std::string& path, const Formula& values, Dtype dtype);
/// Writes a .npz archive, or a lone leaf as .npy. Throws if the extension names another format.
void save_entries(const std::string& path, const std::vector<Entry>& entries);
/// Opens a .npy or .npz file, whatever its name. The former has the one entry "arr_0".
std::unique_ptr<EntryReader> open_entries(const std::string& path);

template <class T>
Array<T> load_array(const std::string& path, const std::optional<std::string>& name, Place place,
                    Conversion conversion) {
  return make_array<T>(load_entry(*open_entries(path), name, request_for<T>(place, conversion)));
}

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

/// Writes to exactly `path`: an archive if that ends in .npz, and otherwise a .npy file. An
/// existing file is replaced atomically, and kept on any failure.
template <detail::ArrayLike A>
void save(const std::string& path, const A& a) {
  detail::save_array(path, detail::formula_of(a), detail::dtype_of<detail::ValueOf<A>>());
}

/// Reads a .npy file, or the only entry of a .npz. Widens to `T`, and throws IoError rather than
/// round or narrow. A struct's fields are matched by name.
template <class T>
Array<T> load(const std::string& path, Place place = default_device()) {
  return detail::load_array<T>(path, std::nullopt, place, detail::Conversion::widen);
}
template <class T>
Array<T> load(const std::string& path, const std::string& name, Place place = default_device()) {
  return detail::load_array<T>(path, name, place, detail::Conversion::widen);
}

/// As `load`, but converts any numbers to `T`, as `cast` does.
template <class T>
Array<T> load_as(const std::string& path, Place place = default_device()) {
  return detail::load_array<T>(path, std::nullopt, place, detail::Conversion::cast);
}
template <class T>
Array<T> load_as(const std::string& path, const std::string& name, Place place = default_device()) {
  return detail::load_array<T>(path, name, place, detail::Conversion::cast);
}

}  // namespace weft
#pragma GCC visibility pop
