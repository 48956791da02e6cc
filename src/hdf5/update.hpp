// Changes an HDF5 file so that a failure leaves it as it was.
//
// HDF5 has no journal, so only a new file that is renamed over the old one is atomic. That is done
// wherever a copy of the old file is cheap. A larger file is changed in place, or else a series of
// saves would take quadratic time. Its new elements then go to unused space, and its structure is
// written last, in one flush. A caller that throws must first undo its changes to that structure.
#pragma once

#include <optional>

#include "hdf5/file.hpp"
#include "support/file.hpp"

namespace weft::detail::h5 {

class Update : NonCopyable {
 public:
  /// Starts a new file, which will replace any old one.
  explicit Update(const std::string& path);
  /// Keeps the contents of any old file. `bytes` is roughly how many will be written.
  Update(const std::string& path, std::int64_t bytes);
  ~Update();

  const OpenFile& file() const { return *file_; }
  bool is_in_place() const { return !replacement_; }

  /// Claims the space for this many more bytes, and for the structure that describes them. HDF5
  /// cannot even close a file once it has failed to write that structure.
  void reserve(std::int64_t bytes);
  /// Puts on the disk what was written so far.
  void flush();
  void commit();

 private:
  /// The old file, locked against other writers.
  class Original : NonCopyable {
   public:
    Original(const std::string& path, const Task& task);
    ~Original();

    /// The path, if there was no file, so that an empty one was made to hold the lock.
    std::string placeholder;
    File file;
  };

  void create(const std::string& path);
  void claim_space(int descriptor, std::int64_t size) const;

  Task task_;
  std::optional<Original> original_;
  std::optional<Replacement> replacement_;
  std::optional<OpenFile> file_;
  std::int64_t reserved_size_ = 0;
};

/// The file's attribute that gives the version of the layout of trees.
inline constexpr const char* version_key = "weft_format";

}  // namespace weft::detail::h5
