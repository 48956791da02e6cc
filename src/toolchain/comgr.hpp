// Comgr, AMD's code object manager: the library with clang in it, which hipRTC drives.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/shared_library.hpp"

namespace weft::detail {

class Comgr {
 public:
  /// The one that `hiprtc` has loaded, which it does for its first program. No search of folders
  /// would do, as some package managers give each library a folder of its own.
  static std::optional<Comgr> loaded_by(const SharedLibrary& hiprtc);

  /// Its file's name and size, as some packages keep one name from release to release.
  std::string version() const;
  /// Takes features too, as in `gfx942:xnack-`.
  bool knows(const std::string& architecture) const;
  std::vector<std::string> architectures() const;

 private:
  explicit Comgr(SharedLibrary library) : library_(std::move(library)) {}

  SharedLibrary library_;
};

}  // namespace weft::detail
