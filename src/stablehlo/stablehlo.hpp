// A function as StableHLO text.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "graph/function.hpp"
#include "support/for_parts.hpp"

namespace weft::detail {

namespace hlo {
/// How a module's arrays are split over devices, in the notation of Shardy, XLA's partitioner.
struct Shardings {
  /// As `@grid = <["a"=2]>`.
  std::set<std::string> meshes;
  /// As `@grid, [{"a"}, {}]`. A list is empty, or has one for each array.
  std::vector<std::string> parameters;
  std::vector<std::string> results;
};
}  // namespace hlo

/// Replaces each user's kernel by formulas over its range. Their index checks become effects, which
/// only `with_status` reads. Throws Unsupported at a kernel that has groups, or prints. It is
/// defined with the kernel primitive, in ops/kernel.
WEFT_FOR_PARTS Function with_kernels_as_formulas(const Function& function);

/// StableHLO cannot report an error, so a function that checks its data gets one more result: its
/// status word, a 0-d u64 as in `core/reports.hpp`. Its loops then end at the first error.
WEFT_FOR_PARTS Function with_status(const Function& function);

/// The dense layout of an argument or a result. A struct becomes a last axis of unsigned words.
WEFT_FOR_PARTS Layout exported_layout(Type type, const Shape& shape);

/// The function has no kernels left.
WEFT_FOR_PARTS std::string stablehlo_of(const Function& function,
                                        const hlo::Shardings& shardings = {});

}  // namespace weft::detail
