// The literals of a function: the scalars and constant arrays that it took from the host, those in
// its bodies and in its kernels included. They are numbered in the order of a walk.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

struct FunctionFingerprint {
  Hash structure;
  /// A constant array is there as the hash of its elements.
  LiteralTable literals;
  /// The constant arrays, each with its number.
  std::vector<std::pair<std::size_t, Formula>> constants;
  /// A hash of the users' kernels as compiled. It changes when one of their literals begins to
  /// vary.
  Hash kernel_code;
};
/// Hashes all but the values of the literals, and adds the nodes that hold those to `literals`.
Hash structure_of(const Function& function, Formulas& literals);
FunctionFingerprint fingerprint_of(const Hash& structure, std::span<const Formula> literals);

/// The function with a `RunTimeLiteral` for each literal that varies. `varies` may be empty.
WEFT_FOR_PARTS Function with_run_time_literals(const Function& function,
                                               const std::vector<bool>& varies);

/// The function with a parameter in place of each of its run-time literals. They follow the others,
/// and their numbers are added to `numbers`.
WEFT_FOR_PARTS Function with_literals_as_parameters(const Function& function,
                                                    std::vector<std::size_t>& numbers);

}  // namespace weft::detail
