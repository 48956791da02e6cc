// Replaces each kernel in a function by formulas, before the function is exported.
#include "graph/walk.hpp"
#include "ops/kernel/export/vectorise.hpp"
#include "ops/kernel/op.hpp"
#include "passes/select_implementation.hpp"
#include "passes/simplify.hpp"
#include "stablehlo/stablehlo.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

void check_exportable(const portable::Program& program) {
  if (program.grid.has_groups()) {
    throw Unsupported(
        text("to_stablehlo: {} has groups, and StableHLO has no local memory or barriers. Write it "
             "for an Item, or with formulas.",
             program.label));
  }
  program.for_each([&](const portable::Statement& it) {
    if (it.code != portable::Statement::Code::print) return;
    throw Unsupported(text("to_stablehlo: {} prints, which StableHLO cannot do. Remove the print.",
                           program.label));
  });
}

Formula result_of_tuple(const Formula& node) {
  const auto* picked = node->as<node::GetResult>();
  const bool is_of_tuple = picked != nullptr && node->operands[0]->as<node::Tuple>() != nullptr;
  return is_of_tuple ? node->operands[0]->operands[picked->index] : node;
}

/// Turns each UserKernel into a KernelOp.
Formula portable_launch(const Formula& node) {
  if (node->as<node::UserKernel>() == nullptr) return result_of_tuple(node);
  const Controlled made = as_operation(node);
  check_exportable(static_cast<const KernelOp&>(*op_of(*made.node)).program());
  return make_multi_output(node::Tuple{}, made.results);
}

/// The pullback of a kernel decomposes into kernels. Other decompositions check their data, which
/// `with_status` must see.
Formula decomposed_for_export(const OpDef& op, const Formula& node) {
  return op.has_hlo(*node) ? nullptr : op.decompose(node);
}

class KernelExpander {
 public:
  /// The new effects are the kernels' checks, and the control flow that may hold such.
  static Function expand(const Function& function) {
    KernelExpander expander;
    const Formulas roots =
        rewritten(function.roots(), [&](const Formula& node) { return expander.visit(node); });
    return {function.parameters, function.with_roots(roots).results, expander.effects_};
  }

 private:
  Formula visit(const Formula& node) {
    if (const auto* control = node->as<node::Control>()) return through(*control->flow, node);
    const auto* kernel = dynamic_cast<const KernelOp*>(op_of(*node));
    if (kernel == nullptr) return result_of_tuple(node);
    check_exportable(kernel->program());
    const Function whole = portable::vectorised(kernel->program());
    const Function made =
        whole.with_roots(substituted(whole.roots(), whole.parameters, node->operands));
    effects_.insert(effects_.end(), made.effects.begin(), made.effects.end());
    return make_multi_output(node::Tuple{}, made.results);
  }

  Formula through(ControlFlow flow, const Formula& node) {
    bool has_changed = false;
    for (Function& body : flow.bodies) {
      const Function next = expand(body);
      has_changed = has_changed || next.roots() != body.roots();
      body = next;
    }
    if (!has_changed) return node;
    const bool is_branch = flow.form == ControlFlow::Form::branch;
    return effects_.emplace_back(
        make_control(std::move(flow), node->operands, is_branch ? node->operands.back() : nullptr)
            .node);
  }

  Formulas effects_;
};

}  // namespace

// It simplifies first to drop what only derivatives need, which may include kernels.
Function with_kernels_as_formulas(const Function& function) {
  const Function launches = rewritten_deeply(simplified(function), [] { return portable_launch; });
  return KernelExpander::expand(
      rewritten_deeply(launches, [] { return replacing_ops(decomposed_for_export); }));
}

}  // namespace weft::detail
