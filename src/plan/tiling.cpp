// Plans a function or a body without tiles, for the stencil passes to compare with.
#include "plan/tiling.hpp"

#include "core/layout.hpp"
#include "stencil/passes.hpp"

namespace weft::detail {

Function with_tiled_stencils(const Function& function, const Ports& ports, PlanOptions options) {
  options.tiles_stencils = false;
  const auto plan_of = [&](const Function& version, const Ports& its_ports) {
    return make_plan(optimise_and_bind(version, its_ports, options), options);
  };
  const stencil::PassOptions given{
      options.target, options.device,
      [&](const Function& body, std::size_t carried) {
        Ports own;
        const auto add = [&](std::vector<Port>& list, const Formula& node) {
          list.push_back({dense_layout(node->type, node->shape)});
          if (list.size() <= carried) list.back().region = list.size() - 1;
        };
        for (const Formula& parameter : body.parameters) add(own.parameters, parameter);
        for (const Formula& result : body.results) add(own.results, result);
        return plan_of(body, own);
      },
      [&](const Function& version) { return plan_of(version, ports); }};
  return stencil::with_tiled_chains(stencil::with_tiled_loops(function, given), given);
}

}  // namespace weft::detail
