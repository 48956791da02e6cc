// Copies the code of one kernel into another.
#pragma once

#include <variant>

#include "codegen/builder.hpp"

namespace weft::detail::ir {

/// A place in a parameter's memory or in an array. The IR itself has no arithmetic on pointers.
struct Address {
  Address plus(std::int64_t bytes) const { return {memory, offset + bytes, row}; }
  /// The memory as elements of this type, and the index there of element `index` from this place.
  std::pair<Value, Value> element(Type type, Value index) const;

  Value memory;
  std::int64_t offset = 0;        ///< in bytes, as `row` is
  std::optional<Value> row = {};  ///< a further offset, which is known only as the kernel runs
};

/// For each parameter of a kernel, its value or the address that it points to.
using InlinedArguments = std::vector<std::variant<Value, Address>>;

/// The local memory that `inline_group` needs for the kernel's own arrays.
std::int64_t scratch_bytes(const Kernel& kernel);

/// Whether the items of a group share memory or wait for each other.
bool has_collectives(const Kernel& kernel);

/// Appends what one group of the kernel does. Its local arrays lie in `scratch` if that is given,
/// and are otherwise declared anew.
void inline_group(Builder& out, const Kernel& kernel, const InlinedArguments& arguments,
                  Value group, const std::optional<Value>& scratch);

}  // namespace weft::detail::ir
