// Saves a whole tree as a .npz archive, and loads it again by the names of its members.
#pragma once

#include "weft/detail/tree_entries.hpp"
#include "weft/io.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Writes an entry for each leaf, with names such as `u`, `tracers/0` and `generator/seed`. An
/// existing file is replaced atomically, and the new one is on the disk when the call returns.
template <class T>
requires(!detail::ArrayLike<T>) void save(const std::string& path, const T& tree) {
  detail::save_entries(path, detail::entries_of(tree));
}

/// Matches entries to members by name, and puts all arrays and Generators in the place. Throws
/// IoError, naming the entry, if one is missing or surplus or would lose precision.
template <class T>
[[nodiscard]] T load_tree(const std::string& path, Place place = default_device()) {
  return detail::tree_from<T>(*detail::open_entries(path), place);
}

}  // namespace weft
#pragma GCC visibility pop
