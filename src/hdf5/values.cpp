// Converts between shapes and dataspaces, and reads strings of fixed and varying length.
#include "hdf5/values.hpp"

#include <algorithm>

#include "io/limits.hpp"
#include "support/text.hpp"
#include "weft/core/index.hpp"

namespace weft::detail::h5 {
namespace {

/// The strings that HDF5 allocates.
struct AllocatedStrings {
  std::vector<char*> pointers;

  ~AllocatedStrings() {
    for (char* const string : pointers) H5free_memory(string);
  }
};

}  // namespace

Id dataspace_for(const Shape& shape, const Task& task, bool grows) {
  if (shape.empty()) return task.own(H5Screate(H5S_SCALAR));
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  std::vector<hsize_t> limits = extents;
  if (grows) limits[0] = H5S_UNLIMITED;
  return task.own(H5Screate_simple(shape.rank(), extents.data(), limits.data()));
}

Shape extents_of(hid_t space, const Task& task) {
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> extents(task.check(H5Sget_simple_extent_ndims(space)));
  task.check(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
  double count = 1;
  for (const hsize_t extent : extents) count *= static_cast<double>(std::max<hsize_t>(extent, 1));
  if (count > 0x1p62) task.refuse("its shape claims more than 2^62 elements");
  return extents;
}

std::size_t bounded_count(hid_t space, std::size_t element_bytes, const Task& task) {
  const std::size_t count = count_of(extents_of(space, task));
  if (count > max_text_characters / std::max<std::size_t>(element_bytes, 1)) {
    task.refuse(text("it claims {} values of {} bytes, and the limit is {} MiB", count,
                     element_bytes, max_text_characters >> 20));
  }
  return count;
}

std::vector<std::string> read_strings(hid_t stored, hid_t space,
                                      const std::function<herr_t(hid_t, void*)>& read,
                                      const Task& task) {
  const std::size_t size = H5Tget_size(stored);
  std::vector<std::string> strings(bounded_count(space, size, task));
  if (strings.empty()) return strings;
  if (task.check(H5Tis_variable_str(stored)) > 0) {
    AllocatedStrings allocated{std::vector<char*>(strings.size())};
    task.check(read(stored, allocated.pointers.data()));
    for (std::size_t i = 0; i < strings.size(); ++i) {
      if (allocated.pointers[i] != nullptr) strings[i] = allocated.pointers[i];
    }
    return strings;
  }
  std::string bytes(strings.size() * size, '\0');
  task.check(read(stored, bytes.data()));
  const H5T_str_t padding = H5Tget_strpad(stored);
  for (std::size_t i = 0; i < strings.size(); ++i) {
    const std::string_view padded = std::string_view(bytes).substr(i * size, size);
    strings[i] = padded.substr(
        0, padding == H5T_STR_NULLTERM
               ? padded.find('\0')
               : padded.find_last_not_of(padding == H5T_STR_SPACEPAD ? ' ' : '\0') + 1);
  }
  return strings;
}

}  // namespace weft::detail::h5
