// The special functions, each written once in the kernel IR.
//
// A function is a `Kernel` whose parameters are its arguments and then a pointer, through which its
// last instruction stores the result. It has only arithmetic, variables, `when` and `forever`. From
// that one form come its source in each dialect, its StableHLO, its derivatives by parameters, and
// its value for plain numbers.
#pragma once

#include <span>
#include <string_view>

#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// The type is float or double.
Kernel special_function(Op op, Type type);

/// `ab` for `betainc_ab`, and so on. It is empty for any other kind of operation.
std::string_view parameters_differentiated(Op op);

inline Id returned_by(const Kernel& function) { return function[function.body.back()].operands[2]; }

/// The derivative by one argument, in forward mode. Branches and loops stay as they are.
Kernel tangent_function(const Kernel& function, std::size_t argument);

/// Runs a function of doubles on the host.
double evaluate_function(const Kernel& function, std::span<const double> arguments);

}  // namespace weft::detail::ir
