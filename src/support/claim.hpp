// Tells the temporary files of running saves from those that killed processes left behind.
#pragma once

#include <string>
#include <string_view>

#include "support/noncopyable.hpp"

namespace weft::detail {

/// How the name of every temporary file begins.
inline constexpr std::string_view unpublished_prefix = ".weft-";

/// Reserves a name for a temporary file in a folder, for as long as this object and its process
/// live. The claim is a lock on the folder, as HDF5 wants the lock on the file for itself.
class Claim : NonCopyable {
 public:
  /// Also removes the folder's temporary files that no process claims.
  explicit Claim(std::string folder);
  ~Claim();

  const std::string& name() const { return name_; }
  /// Waits until the folder's list of names is on the disk. If that fails, it sets `errno`.
  bool flush_folder() const;

 private:
  bool is_abandoned(const std::string& name) const;
  void remove_abandoned() const;

  std::string folder_;
  int descriptor_;
  std::string name_;
};

}  // namespace weft::detail
