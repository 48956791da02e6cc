// A PJRT plugin's table of functions, and the way to call one.
#pragma once

#include <array>
#include <string>

// The header is C, and has members that are named as their types.
__extension__ extern "C" {
#include <pjrt_c_api.h>
}

namespace weft::detail::xla {

/// A function's arguments. A plugin that is newer than the header reads more members than that
/// declares, and takes zero for their defaults.
template <class Known>
struct Padded : Known {
  Padded() : Known{} { this->struct_size = sizeof *this; }
  std::array<char, 512> later_members{};
};

class Plugin {
 public:
  /// Loads and starts it on first use, and never unloads it. Throws Unsupported.
  explicit Plugin(const std::string& path);

  const PJRT_Api* operator->() const { return api_; }

  /// Throws Error or OutOfMemory with the plugin's words, unless `error` is null.
  void check(PJRT_Error* error, const char* action) const;
  /// For a function that releases something.
  void ignore(PJRT_Error* error) const noexcept;
  /// Waits for the event and destroys it; gives its error.
  PJRT_Error* await(PJRT_Event* event) const noexcept;

 private:
  const PJRT_Api* api_ = nullptr;
};

}  // namespace weft::detail::xla
