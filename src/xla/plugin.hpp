// A PJRT plugin's table of functions, and the way to call one.
#pragma once

#include <array>
#include <string>

// The header is C, and has members with the same names as their types.
__extension__ extern "C" {
#include <pjrt_c_api.h>
}

namespace weft::detail::xla {

/// A function's argument struct, padded with zeros. A plugin that is newer than the header reads
/// more members than the header declares, and treats zero as their default.
template <class Known>
struct Padded : Known {
  Padded() : Known{} { this->struct_size = sizeof *this; }
  std::array<char, 512> later_members{};
};

class Plugin {
 public:
  /// Loads and initialises the plugin on first use, and never unloads it. Throws Unsupported.
  explicit Plugin(const std::string& path);

  const PJRT_Api* operator->() const { return api_; }

  /// Throws Error or OutOfMemory with the plugin's message, unless `error` is null.
  void check(PJRT_Error* error, const char* action) const;
  /// Destroys an error without reporting it, for functions that release something.
  void ignore(PJRT_Error* error) const noexcept;
  /// Waits for the event, destroys it, and returns its error.
  PJRT_Error* await(PJRT_Event* event) const noexcept;

 private:
  const PJRT_Api* api_ = nullptr;
};

}  // namespace weft::detail::xla
