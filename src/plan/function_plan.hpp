// A whole function to a plan.
#pragma once

#include "plan/bound_function.hpp"
#include "plan/plan.hpp"

namespace weft::detail {

/// A result that replaces a parameter is written in place where nothing later reads the old
/// elements, and else is copied there at the end.
Plan make_plan(const BoundFunction& function, const Target& target);

}  // namespace weft::detail
