// A traced function as text: its plan, or its StableHLO.
#include "base/text.hpp"
#include "exec/execute.hpp"
#include "hlo/stablehlo.hpp"
#include "jit/compiled_call.hpp"

namespace weft::detail {

using Among = Recorded::Location::Among;

std::string explained(Flat& arguments, Body body) {
  Recorded recorded = record(CallArguments(arguments), body);
  const CompiledCall::Captured captured = CompiledCall::captured_in(recorded);
  const CompiledCall call(std::move(recorded));
  const char* obstacle = call.obstacle(arguments.leaves, captured);
  return obstacle == nullptr ? call.explain()
                             : text("It runs untraced, a statement at a time: {}.\n", obstacle);
}

std::string exported(Flat& arguments, Body body) {
  const Recorded recorded = record(CallArguments(arguments), body);
  const auto is_captured = [](const Recorded::Sink& sink) {
    return sink.location.among == Among::captures;
  };
  if (!recorded.generators.empty() || std::ranges::any_of(recorded.sinks, is_captured)) {
    throw TraceError(
        "to_stablehlo: the function draws from a Generator, or writes to an array, that it "
        "captures. A module "
        "has no state: pass that as an argument.");
  }
  // A captured array is a constant of the module.
  Formulas captures;
  Formulas constants;
  for (const Capture& capture : recorded.captures) {
    const Layout& layout = capture.whole.layout;
    captures.push_back(capture.parameter);
    constants.push_back(
        make_constant(bytes_now(input_of(capture.whole)), layout.type, layout.shape));
  }
  Function function =
      recorded.function.with_roots(substituted(recorded.function.roots(), captures, constants));
  function.parameters.resize(function.parameters.size() - captures.size());
  return stablehlo_of(function);
}

}  // namespace weft::detail
