// Comgr, AMD's code object manager: the library that contains clang, and that hipRTC calls.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/shared_library.hpp"

namespace weft::detail {

class Comgr {
 public:
  /// Finds the comgr that `hiprtc` loaded for its first program. Searching folders could find
  /// another, as some package managers give each library its own folder.
  static std::optional<Comgr> loaded_by(const SharedLibrary& hiprtc);

  /// The file's name and size. Some packages keep the same name from release to release.
  std::string version() const;
  /// The architecture may include features, as in `gfx942:xnack-`.
  bool knows(const std::string& architecture) const;
  std::vector<std::string> architectures() const;

 private:
  explicit Comgr(SharedLibrary library) : library_(std::move(library)) {}

  SharedLibrary library_;
};

}  // namespace weft::detail
