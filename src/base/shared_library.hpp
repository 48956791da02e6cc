// Vendor libraries, loaded at run time and never unloaded.
#pragma once

#include <string>
#include <vector>

namespace weft::detail {

enum class Vendor { nvidia, amd, host };

/// One row of `weft info`.
struct LibraryStatus {
  std::string version;
  std::string path;
};

class SharedLibrary {
 public:
  /// Tries each file name in `WEFT_LIBRARY_PATH`, on the loader's path, then in the vendor's usual
  /// folders. Throws Unsupported, listing what it tried.
  SharedLibrary(Vendor vendor, const std::vector<std::string>& names);

  const std::string& path() const { return path_; }
  /// The file's name once links are followed, which holds the full version.
  std::string real_name() const;

  /// Throws Unsupported if the library lacks the symbol.
  template <class Function>
  void bind(Function*& function, const std::string& symbol) const {
    function = reinterpret_cast<Function*>(find(symbol));
  }

 private:
  void* find(const std::string& symbol) const;

  void* handle_ = nullptr;
  std::string path_;
};

}  // namespace weft::detail
