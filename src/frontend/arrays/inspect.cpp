// The source or the binary of a kernel or a formula, for any target and with no device.
#include <algorithm>

#include "codegen/emit.hpp"
#include "core/layout.hpp"
#include "frontend/kernels/kernel_cache.hpp"
#include "plan/pipeline.hpp"
#include "support/text.hpp"
#include "toolchain/compiler.hpp"
#include "weft/kernel.hpp"

namespace weft::detail {
namespace {

Target named_target(std::string_view name) {
  return name == "cpu" ? host_target() : gpu_target(name);
}

std::string produce(const ir::Kernel& kernel, const Target& target, Product product) {
  std::string source = ir::emit(kernel, target);
  return product == Product::source ? source : binary_for(source, target);
}

/// A group of `default_group_items` that is square in the last two axes.
Shape default_group(int rank) {
  Shape group = filled_shape(rank, 1);
  group.back() = rank == 1 ? default_group_items : 16;
  if (rank > 1) group[rank - 2] = default_group_items / 16;
  return group;
}

}  // namespace

std::string inspect_kernel(const KernelCall& call, std::string_view name, Product product) {
  const Target target = named_target(name);
  const auto record_for = [&](const Shape& group) {
    KernelCall shaped = call;
    shaped.range = shaped.group = &group;
    return lower_kernel(shaped, target);
  };
  if (call.group != nullptr) return produce(record_for(*call.group).kernel, target, product);
  return produce(
      record_for(default_group(std::max(record_for(default_group(max_rank)).axes_used, 1))).kernel,
      target, product);
}

std::string inspect_formula(const Formula& formula, std::string_view name, Product product) {
  const Target target = named_target(name);
  if (count_of(formula->shape) == 0) throw ShapeError("An empty formula has no kernel.");
  // A binary holds one kernel, so it has no separate one for a shared value.
  const PlanOptions options{
      .target = target, .is_statement = true, .materialises_shared = product != Product::binary};
  auto [function, ports] =
      function_of_statement(Graph(formula), {dense_layout(formula->type, formula->shape)});
  const Plan plan =
      make_plan(optimise_and_bind(std::move(function), std::move(ports), options), options);
  if (product == Product::binary && plan.kernels.size() > 1) {
    throw Unsupported(
        text("binary: this formula takes {} kernels. WEFT_DUMP saves each.", plan.kernels.size()));
  }
  std::string whole;
  for (const ir::Kernel& kernel : plan.kernels) whole += produce(kernel, target, product);
  return whole;
}

}  // namespace weft::detail
