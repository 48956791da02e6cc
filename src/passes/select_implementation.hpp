// Replaces primitive operations by other nodes, for a device or for export.
#pragma once

#include "graph/op_def.hpp"

namespace weft::detail {

/// A rule that replaces each primitive by what `replace` gives for it, and then the primitives in
/// that, until `replace` gives null for all that are left.
Rule replacing_ops(std::function<Formula(const OpDef&, const Formula&)> replace);

/// The pass that makes a device's choices: a library or Weft's own kernel, and in what form. It
/// does not enter the bodies of control flow, as each of those is planned as a function.
Function select_implementation(const Function& function, Device device);

}  // namespace weft::detail
