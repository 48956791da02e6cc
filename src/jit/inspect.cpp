// A traced function as text: its plan, or its StableHLO.
#include "base/text.hpp"
#include "hlo/stablehlo.hpp"
#include "jit/compiled_call.hpp"

namespace weft::detail {

std::string explained(Flat& arguments, Body body) {
  Recorded recorded = record(CallArguments(arguments), body);
  const CompiledCall::Captured captured = CompiledCall::captured_in(recorded);
  const CompiledCall call(std::move(recorded));
  const char* obstacle = call.obstacle(arguments.leaves, captured);
  return obstacle == nullptr ? call.explain()
                             : text("It runs untraced, a statement at a time: {}.\n", obstacle);
}

std::string exported(Flat& arguments, Body body) {
  return stablehlo_of(stateless(record(CallArguments(arguments), body), "to_stablehlo"));
}

}  // namespace weft::detail
