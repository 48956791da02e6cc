// Turns each check into a status word, and passes the first that is not 0 out of bodies and loops.
#include <algorithm>

#include "core/reports.hpp"
#include "graph/term.hpp"
#include "stablehlo/stablehlo.hpp"

namespace weft::detail {
namespace {

bool checks_data(const Function& function) {
  return std::ranges::any_of(in_order(function.roots()), [](const Formula& node) {
    const auto* control = node->as<node::Control>();
    return control != nullptr ? std::ranges::any_of(control->flow->bodies, checks_data)
                              : node->as<node::Check>() != nullptr;
  });
}

Formula no_fault() { return zeros_of(Type::u64, {}); }

Formula first_fault(const Formula& earlier, const Formula& later) {
  return choose(is_equal(earlier, 0), later, earlier);
}

Formula fault_of(const Formula& check) {
  const Formula& given = check->operands[0];
  const Term index = convert(
      given->type == Type::u64 ? call(Op::minimum, given, INT64_MAX).formula : given, Type::i64);
  const Term near = clamped(index, -largest_fault_index, largest_fault_index);
  const std::uint64_t name = check->as<node::Check>()->label << fault_label_shift |
                             std::uint64_t{message_array_number} << fault_array_shift;
  const Term word = call(
      Op::bitwise_or, convert(call(Op::bitwise_and, near, 2 * largest_fault_index + 1), Type::u64),
      scalar_at(&name, Type::u64));
  const auto over_all = [](Reduction reduction, const Term& terms) {
    return reshape(reduce(reduction, terms, std::nullopt, 0), {});
  };
  const std::int64_t count = count_of(check->shape);
  const Formula places = reshape(iota(count), check->shape);
  const Formula first_bad = over_all(Reduction::min, choose(is_less(check, 0), places, count));
  return over_all(Reduction::max, choose(is_equal(places, first_bad), word, no_fault()));
}

class StatusWriter {
 public:
  /// The function with its status before its other results, given that of what came earlier.
  static Function rewrite(const Function& function, Formula earlier) {
    StatusWriter writer(std::move(earlier));
    // The effects go first, so that a kernel's fault is found before those that it causes.
    Formulas roots = function.roots();
    std::ranges::rotate(roots, roots.begin() + std::ssize(function.results));
    roots = rewritten(roots, [&](const Formula& node) { return writer.visit(node); });
    Function changed{function.parameters,
                     {roots.begin() + std::ssize(function.effects), roots.end()}};
    changed.results.insert(changed.results.begin(), writer.status_);
    return changed;
  }

 private:
  explicit StatusWriter(Formula earlier) : status_(std::move(earlier)) {}

  Formula visit(const Formula& node) {
    if (node->as<node::Check>() != nullptr && count_of(node->shape) > 0)
      status_ = first_fault(status_, fault_of(node));
    if (const auto* control = node->as<node::Control>();
        control != nullptr && std::ranges::any_of(control->flow->bodies, checks_data))
      return through(*control->flow, node->operands);
    if (const auto* picked = node->as<node::GetResult>();
        picked != nullptr && results_.contains(node->operands[0].get()))
      return results_.at(node->operands[0].get())[picked->index + 1];
    return node;
  }

  Formula through(ControlFlow flow, Formulas operands) {
    using Form = ControlFlow::Form;
    Formula predicate;
    if (flow.form == Form::branch) {
      predicate = operands.back();
      operands.pop_back();
    }
    const Function test = flow.bodies.back();
    const Formula earlier = make_parameter(Type::u64, {});
    for (Function& body : flow.bodies) {
      body = rewrite(body, earlier);
      body.parameters.insert(body.parameters.begin(), earlier);
    }
    if (flow.form == Form::while_loop) {
      Formulas& results = flow.bodies[1].results;
      results = {is_equal(results[0], 0) & results[1]};
    }
    if (flow.form == Form::while_loop || flow.form == Form::repeat) ++flow.carried;
    flow.stops_at_status = flow.form == Form::repeat;

    Formulas given = operands;
    given.insert(given.begin(), status_);
    const Form form = flow.form;
    Controlled made = make_control(std::move(flow), std::move(given), predicate);
    status_ = made.results[0];
    if (form == Form::while_loop) {
      // A loop's test returns only a bool, so the last test runs again for its status.
      std::copy(made.results.begin() + 1, made.results.end(), operands.begin());
      const Formula last = rewrite(test, no_fault()).results[0];
      status_ = first_fault(status_, substituted({last}, test.parameters, operands)[0]);
    }
    results_[made.node.get()] = std::move(made.results);
    return made.node;
  }

  Formula status_;
  ByNode<Formulas> results_;  ///< of each rewritten Control node, with its status first
};

}  // namespace

Function with_status(const Function& function) {
  if (!checks_data(function)) return function;
  Function changed = StatusWriter::rewrite(function, no_fault());
  std::ranges::rotate(changed.results, changed.results.begin() + 1);
  return changed;
}

}  // namespace weft::detail
