// An open HDF5 file, and the way from a name to an object in it.
#pragma once

#include <vector>

#include "hdf5/library.hpp"

namespace weft::detail::h5 {

enum class Access : std::uint8_t { read, write, create };

class OpenFile : NonCopyable {
 public:
  /// Opens the file at `location`, which messages call `path`.
  OpenFile(const std::string& path, const std::string& location, Access access);
  explicit OpenFile(const std::string& path) : OpenFile(path, path, Access::read) {}
  ~OpenFile();

  operator hid_t() const { return id_; }
  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }

  /// A dataset or a group; invalid if there is none. Throws for a link to another file.
  Id find(const std::string& name, const Task& task) const;
  /// The same, but throws an error that lists the datasets if there is none.
  Id object(const std::string& name, const Task& task) const;
  /// The full names of the datasets, and of the links to other files, at or below `root`.
  std::vector<std::string> names(const std::string& root = "") const;

  /// Writes out what HDF5 holds back, and throws if that fails. No object may be open.
  void close(const Task& task);

 private:
  Id open_link(hid_t group, const std::string& link, const Task& task) const;
  void unlock() const;

  std::string path_;
  Id id_;
  int descriptor_ = -1;
};

inline bool is_dataset(hid_t object) { return H5Iget_type(object) == H5I_DATASET; }

/// The cause of the error for a file that is in use.
inline constexpr const char* locked_cause =
    "it is locked, because this or another program has it open. Close it there";

}  // namespace weft::detail::h5
