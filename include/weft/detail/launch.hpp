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
};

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
