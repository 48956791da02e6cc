// Vendor libraries, loaded at run time and never unloaded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

// These declare a function pointer for each row of a table of a library's functions. A row has one
// symbol or a pair of them. A typed function has a variant for each of BLAS's s, d, c and z.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_DECLARE_FUNCTION(member, symbol, parameters) int(*member) parameters = nullptr;
#define WEFT_DECLARE_PAIR(member, first, second, parameters) int(*member) parameters = nullptr;
#define WEFT_DECLARE_TYPED(member, symbol, parameters) int(*member[4]) parameters = {};
#define WEFT_DECLARE_TYPED_PAIR(member, first, second, parameters) int(*member[4]) parameters = {};
// NOLINTEND(bugprone-macro-parentheses)

namespace weft::detail {

enum class Vendor { nvidia, amd, host };

/// One row of `weft info`.
struct LibraryStatus {
  std::string version;
  std::string path;
};

class SharedLibrary {
 public:
  /// Whose definition a library calls when both it and the program define a symbol.
  enum class Precedence { program, library };

  /// Looks for each file name in `WEFT_LIBRARY_PATH`, among the loaded libraries, in `CUDA_HOME` or
  /// `ROCM_PATH`, on the loader's path, and then in the vendor's usual folder. Throws Unsupported,
  /// listing what it tried.
  SharedLibrary(Vendor vendor, const std::vector<std::string>& names,
                Precedence precedence = Precedence::program);
  /// The loaded libraries whose file names begin with `prefix`, in the order they were loaded.
  static std::vector<SharedLibrary> loaded(std::string_view prefix);
  static bool is_loaded(const std::string& soname);

  /// Loads a second instance of the library, whose global state the program cannot reach.
  SharedLibrary private_copy() const;

  const std::string& path() const { return path_; }
  /// The one of `names` that was found.
  const std::string& name() const { return name_; }
  /// The file's name after resolving links, which includes the full version.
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

/// Like `dlopen`, for a library in memory, so no executable folder is needed. Throws Error.
void* load_from_memory(const std::string& binary, const std::string& name);

}  // namespace weft::detail
