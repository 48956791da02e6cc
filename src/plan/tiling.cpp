// Plans a function or a body without tiles, for the stencil passes to compare with.
#include "plan/tiling.hpp"

#include "passes/select_implementation.hpp"
#include "plan/control_plan.hpp"
#include "stencil/passes.hpp"

namespace weft::detail {

Function with_tiled_stencils(const Function& function, const Ports& ports, PlanOptions options) {
  options.tiles_stencils = false;
  const auto plan_of = [&](const Function& version, const Ports& its_ports) {
    return make_plan(optimise_and_bind(version, its_ports, options), options);
  };
  const stencil::PassOptions given{
      options.target, options.runs,
      [&](const Function& body, std::size_t carried) {
        return plan_of(body, ports_of_body(body, carried));
      },
      [&](const Function& version) { return plan_of(version, ports); }};
  Function tiled = stencil::with_tiled_loops(function, given);
  if (tiled.results != function.results) tiled = select_implementation(tiled, options.device);
  return stencil::with_tiled_chains(tiled, given);
}

}  // namespace weft::detail
