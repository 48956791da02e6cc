// A traced function as text: its plan, or its StableHLO.
#include "frontend/jit/call_binding.hpp"
#include "stablehlo/stablehlo.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

Recorded record_for(const char* operation, const CallArguments& arguments, Body body) {
  return record_checked({text("the function of {}", operation), Subject::Language::arrays},
                        arguments, body);
}

}  // namespace

std::string explained(Flat& arguments, Body body) {
  Recorded recorded =
      record_for("explain", CallArguments(arguments, CallArguments::Swaps::by_rebinding), body);
  const Captured captured = take_captures(recorded);
  const char* obstacle = obstacle_to(recorded, arguments.leaves, captured);
  return obstacle == nullptr ? CallBinding(recorded, {}).explain()
                             : text("It runs untraced, a statement at a time: {}.\n", obstacle);
}

std::string exported(Flat& arguments, Body body) {
  const Recorded recorded = record_for("to_stablehlo", CallArguments(arguments), body);
  require_stateless(recorded, "to_stablehlo");
  return stablehlo_of(with_kernels_as_formulas(with_constant_captures(recorded)));
}

}  // namespace weft::detail
