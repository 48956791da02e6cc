// Chooses the reverse-mode rule of a multi-output node.
#include "passes/autodiff/backward.hpp"
#include "passes/unused_results.hpp"
#include "support/text.hpp"

namespace weft::detail {

Cotangents through_multi_output(const BackwardStep& step, Cotangents cotangents) {
  if (step.node->as<node::Custom>() != nullptr) return through_custom(step, cotangents);
  if (const auto* user = step.node->as<node::UserKernel>())
    throw TraceError(
        text("grad: {} has no derivative. Give it one with custom_vjp.", user->launch->label));
  return is_loop(*step.node->as<node::Control>()->flow)
             ? through_loop(step, std::move(cotangents))
             : through_branches(step, std::move(cotangents));
}

}  // namespace weft::detail
