// Vendor libraries, loaded at run time and never unloaded.
#pragma once

#include <string>
#include <string_view>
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
  /// Whose function a library calls, if it and the program have one of the same name.
  enum class Precedence { program, library };

  /// Tries each file name in `WEFT_LIBRARY_PATH`, among the libraries that are loaded, in
  /// `CUDA_HOME` or `ROCM_PATH`, on the loader's path, then in the vendor's usual folder. Throws
  /// Unsupported, listing what it tried.
  SharedLibrary(Vendor vendor, const std::vector<std::string>& names,
                Precedence precedence = Precedence::program);
  /// Those that the process has loaded and whose file names begin so, in the order of their
  /// loading.
  static std::vector<SharedLibrary> loaded(std::string_view prefix);
  static bool is_loaded(const std::string& soname);

  /// Another instance, whose global state the program cannot reach or change.
  SharedLibrary private_copy() const;

  const std::string& path() const { return path_; }
  /// The one of `names` that was found.
  const std::string& name() const { return name_; }
  /// The file's name once links are followed, which holds the full version.
  std::string real_name() const;

  bool has(const std::string& symbol) const;
  /// Throws Unsupported if the library lacks the symbol.
  template <class Function>
  void bind(Function*& function, const std::string& symbol) const {
    function = reinterpret_cast<Function*>(find(symbol));
  }

 private:
  SharedLibrary() = default;
  bool open(const std::string& folder, const std::string& name, int flags);
  void* find(const std::string& symbol) const;

  void* handle_ = nullptr;
  std::string name_;
  std::string path_;
};

/// As `dlopen`, for the bytes of a library. It needs no folder that allows code. Throws Error.
void* load_from_memory(const std::string& binary, const std::string& name);

}  // namespace weft::detail
