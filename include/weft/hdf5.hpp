// HDF5 files. Link `weft::hdf5`.
//
// Each call opens the file and closes it again. A name may lead through groups, as "fields/u" does.
#pragma once

#include "weft/attribute.hpp"
#include "weft/detail/slice_request.hpp"
#include "weft/detail/tree_entries.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// The datasets at or below `root`, decoded. It holds the lock on HDF5 until it is destroyed, which
/// must be on the thread that made it.
std::unique_ptr<EntryReader> open_hdf5(const std::string& path, const std::string& root = "");

namespace h5 {

/// Given no name, it loads the file's only dataset.
Tensor load(const std::string& path, const std::optional<std::string>& name,
            const SliceRequest& slice, bool decodes);
Attribute attribute(const std::string& path, const std::string& name, const std::string& key);

void save_file(const std::string& path, const std::vector<Entry>& entries);
// The entries are at or below `name`.
void save(const std::string& path, const std::string& name, const std::vector<Entry>& entries,
          const Attributes& attributes);
void append(const std::string& path, const std::string& name, const std::vector<Entry>& entries,
            const Attributes& attributes);

template <class T, SliceArgument... Arguments>
Array<T> load_array(const std::string& path, Conversion conversion, bool decodes,
                    const Arguments&... arguments) {
  return make_array<T>(load(path, {}, slice_request<T>(conversion, arguments...), decodes));
}
template <class T, SliceArgument... Arguments>
Array<T> load_array(const std::string& path, Conversion conversion, bool decodes,
                    const std::string& name, const Arguments&... arguments) {
  return make_array<T>(load(path, name, slice_request<T>(conversion, arguments...), decodes));
}

}  // namespace h5
}  // namespace detail

namespace hdf5 {

/// Writes a new file, with a dataset for each leaf. An old file is replaced atomically.
template <class T>
void save(const std::string& path, const T& tree) {
  detail::h5::save_file(path, detail::entries_of(tree));
}

/// Writes an array or a number as a dataset, or a tree as a group. That replaces what had the name,
/// and keeps the rest of the file. The file is created if there is none.
template <class T>
void save(const std::string& path, const std::string& name, const T& tree,
          const Attributes& attributes = {}) {
  detail::h5::save(path, name, detail::entries_of(tree, name), attributes);
}

/// Adds a record along a dataset's first axis, or several if `record` has that axis too. The first
/// call creates the dataset. A tree adds to a dataset for each leaf.
template <class T>
void append(const std::string& path, const std::string& name, const T& record,
            const Attributes& attributes = {}) {
  detail::h5::append(path, name, detail::entries_of(record, name), attributes);
}

/// Keeps only the first records of a dataset, or of each unlimited dataset below a group. A restart
/// calls it with the count at its checkpoint. If that is 0, the name and the file need not exist.
void truncate(const std::string& path, const std::string& name, detail::Int records);

/// Reads a dataset, or only a slice of it. The arguments are its name, unless it is the only one;
/// then any subscripts; and then maybe a place. CF's `scale_factor`, `add_offset` and `_FillValue`
/// are applied. Widens to `T`, and throws IoError rather than narrow.
template <detail::Element T, class... Arguments>
[[nodiscard]] Array<T> load(const std::string& path, const Arguments&... arguments) {
  return detail::h5::load_array<T>(path, detail::Conversion::widen, true, arguments...);
}
/// The same, converted as by `cast`.
template <detail::Element T, class... Arguments>
[[nodiscard]] Array<T> load_as(const std::string& path, const Arguments&... arguments) {
  return detail::h5::load_array<T>(path, detail::Conversion::cast, true, arguments...);
}
/// The numbers as they are stored, whatever the attributes say.
template <detail::Element T, class... Arguments>
[[nodiscard]] Array<T> load_stored(const std::string& path, const Arguments&... arguments) {
  return detail::h5::load_array<T>(path, detail::Conversion::widen, false, arguments...);
}

/// Matches the datasets below a group to members by name. Throws IoError, naming the dataset, if
/// one is missing or surplus. For a number or a string, `name` is that of its dataset.
template <class T>
[[nodiscard]] T load_tree(const std::string& path, const std::string& name,
                          Place place = default_device()) {
  return detail::tree_from<T>(*detail::open_hdf5(path, name), place, name);
}
template <class T>
[[nodiscard]] T load_tree(const std::string& path, Place place = default_device()) {
  return hdf5::load_tree<T>(path, "", place);
}

/// A dataset of strings, in row-major order.
std::vector<std::string> load_strings(const std::string& path, const std::string& name);

/// The full names of the datasets at any depth below a group, in alphabetical order.
std::vector<std::string> names(const std::string& path, const std::string& group = "");
Shape shape(const std::string& path, const std::string& name);

// In these, `name` is that of a dataset or a group. With none, they are the file's attributes.

/// Leaves out any that are neither numbers nor text.
Attributes attributes(const std::string& path, const std::string& name = "");
template <class T>
T attribute(const std::string& path, const std::string& name, const std::string& key) {
  return detail::h5::attribute(path, name, key).as<T>();
}
template <class T>
T attribute(const std::string& path, const std::string& key) {
  return hdf5::attribute<T>(path, "", key);
}

/// Adds or replaces attributes, and keeps the others.
void set_attributes(const std::string& path, const std::string& name, const Attributes& attributes);
inline void set_attributes(const std::string& path, const Attributes& attributes) {
  set_attributes(path, "", attributes);
}
inline void set_attribute(const std::string& path, const std::string& name, const std::string& key,
                          const Attribute& value) {
  set_attributes(path, name, {{key, value}});
}
inline void set_attribute(const std::string& path, const std::string& key, const Attribute& value) {
  set_attribute(path, "", key, value);
}

}  // namespace hdf5
}  // namespace weft
#pragma GCC visibility pop
