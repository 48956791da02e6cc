// Saves a whole tree as a .npz archive, and loads it again by the names of its members.
#pragma once

#include "weft/detail/tree_entries.hpp"
#include "weft/io.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// Both arguments of `save` are converted to these. That ranks it below any `save` of the program's
/// own that can take them, such as one whose path is a `std::string_view`.
struct SavedPath {
  template <class Path>
  requires std::is_convertible_v<const Path&, std::string> SavedPath(const Path& path)
      : text(path) {}
  std::string text;
};
struct SavedTree {
  template <class T>
  SavedTree(const T& tree) : entries(entries_of(tree)) {}
  std::vector<Entry> entries;
};

}  // namespace detail

/// Writes an entry for each leaf, with names such as `u`, `tracers/0` and `generator/seed`. An
/// existing file is replaced atomically, and the new one is on the disk when the call returns.
template <class = void>
void save(const detail::SavedPath& path, const detail::SavedTree& tree) {
  detail::save_entries(path.text, tree.entries);
}

/// Matches entries to members by name, and puts all arrays and Generators in the place. Throws
/// IoError, naming the entry, if one is missing or surplus or would lose precision.
template <class T>
[[nodiscard]] T load_tree(const std::string& path, Place place = default_device()) {
  return detail::tree_from<T>(*detail::open_entries(path), place);
}

}  // namespace weft
#pragma GCC visibility pop
