// Launches the derivatives of a portable program. Tangents and cotangents are passed as shadows.
#pragma once

#include <map>

#include "ops/kernel/op.hpp"

namespace weft::detail {

struct ShadowArray {
  Formula value;
  bool is_encoded;
};
/// By operand.
using ShadowArrays = std::map<portable::ArrayId, ShadowArray>;

/// The cotangent of each operand among the `inputs`, given those of some that the program writes.
/// `inputs` says whether each is to be encoded. `memory` is the budget for logs and checkpoints.
std::map<portable::ArrayId, Formula> launch_adjoint(const portable::Program& program,
                                                    Formulas operands, ShadowArrays cotangents,
                                                    const std::map<portable::ArrayId, bool>& inputs,
                                                    std::int64_t memory);

/// The encoded tangent of each of the outputs that varies.
std::map<portable::ArrayId, Formula> launch_tangent(const portable::Program& program,
                                                    Formulas operands, const ShadowArrays& tangents,
                                                    const std::set<portable::ArrayId>& outputs);

}  // namespace weft::detail
