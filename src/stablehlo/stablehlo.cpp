// A function as a module: the passes before export, and the arguments and results of `@main`.
#include "stablehlo/stablehlo.hpp"

#include "codegen/number.hpp"
#include "core/layout.hpp"
#include "stablehlo/nodes.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {

Layout exported_layout(Type type, const Shape& shape) {
  return is_record(type)
             ? dense_layout(ir::memory_type(type), extended(shape, {ir::parts_of(type)}))
             : dense_layout(type, shape);
}

std::string stablehlo_of(const Function& function, const hlo::Shardings& shardings) {
  const DefaultFloatMode float_mode;
  Function plain = hlo::expanded_for_export(function);
  if (!shardings.meshes.empty()) plain = hlo::with_separate_nan_test(plain);
  hlo::Writer out;
  hlo::Values arguments;
  for (const Formula& parameter : plain.parameters) {
    const Layout layout = exported_layout(parameter->type, parameter->shape);
    arguments.push_back(out.like(layout.type, layout.shape));
  }
  const auto body = [&](const hlo::Values& given) {
    hlo::Arrays arrays;
    for (const Formula& parameter : plain.parameters)
      arrays.push_back(hlo::unpacked(given[arrays.size()], parameter->type, parameter->shape));
    hlo::Values results;
    for (const hlo::Parts& result : hlo::print_function(out, plain, arrays))
      results.push_back(hlo::packed(result));
    return results;
  };
  return out.module(arguments, body, shardings);
}

}  // namespace weft::detail
