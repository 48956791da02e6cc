// The untyped side of a kernel: its arguments, and recording, launching and showing it.
#pragma once

#include "weft/detail/elements.hpp"
#include "weft/detail/recording.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// A set of the options of `kernel`.
struct KernelOptions {
  bool is_unchecked = false;
  bool is_frozen = false;
  bool is_exact = false;
};

struct KernelIdentity {
  std::shared_ptr<History> history;  ///< copies of a kernel share it
  std::string name;                  ///< may be empty
  KernelOptions options;
};
/// `type` stands for the C++ type of the function. Each of `options` sets some of them.
KernelIdentity identify_kernel(std::string name, const void* type, const char* file, int line,
                               std::initializer_list<KernelOptions> options);

/// An array, or else a scalar.
struct KernelArgument {
  Tensor array;
  Formula scalar;
  /// Where the user wrote it, for errors: a byte for the number of the launch's argument, and then
  /// one for that of each member on the way. All count from 1.
  std::uint64_t path = 0;
  /// The function gets the scalar as a plain value, so a frozen kernel is specialised on it.
  bool is_plain = false;
};
/// A path has room for eight levels, and leaves out any below those.
constexpr std::uint64_t member_path(std::uint64_t path, std::size_t index) {
  return path >> 56 != 0 ? path : path << 8 | ((index + 1) & 255);
}

struct KernelCall {
  const KernelIdentity& identity;
  std::span<const KernelArgument> arguments;
  /// Runs the user's function on an array or a variable for each argument.
  Callback<void(const Symbol*)> body;
  /// Tells apart the C++ types with which a generic function is called.
  const void* signature;
  bool has_groups;
  /// Both are null if the caller only wants the source, and gave neither.
  const Shape* range;
  const Shape* group;
};

void launch_kernel(const KernelCall& call);

std::string inspect_kernel(const KernelCall& call, std::string_view name, Product product);

}  // namespace weft::detail
#pragma GCC visibility pop
