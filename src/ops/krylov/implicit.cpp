// The derivative of a solution, by the implicit function theorem.
//
// If `f(x, p) = b`, a cotangent `g` of `x` gives `b` the solution `y` of the adjoint system
// `(df/dx)^H y = g`, and gives `p` the pullback of `-y` through `f`. The adjoint solve has the same
// rule, so there are derivatives of every order.
#include <algorithm>

#include "ops/krylov/solve.hpp"
#include "ops/op.hpp"
#include "passes/batching/batching.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

Formula parameter_like(const Formula& model) { return make_parameter(model->type, model->shape); }

/// Its result is its first operand, and its pullback is built only when a derivative needs it.
class ImplicitOp final : public OpDef {
 public:
  /// Takes the step of a sweep, whose node has this result and these operands, and the result's
  /// cotangent. Gives a cotangent for each operand, or null.
  using Pullback = std::function<Formulas(const Formula& result, const Formulas& operands,
                                          const Formula& cotangent, const BackwardStep& step)>;

  static Formula make(const char* name, Pullback pullback, Formulas operands) {
    const Formula x = operands[0];
    return plain_node(node::Primitive{std::make_shared<ImplicitOp>(name, std::move(pullback))},
                      x->type, x->shape, std::move(operands));
  }
  ImplicitOp(const char* name, Pullback pullback) : name_(name), pullback_(std::move(pullback)) {}

  const char* name() const override { return name_; }
  /// The graph of the first operand already holds the whole system.
  void write_attributes(KeyWriter& /*key*/) const override {}
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, in[0]->shape}; }
  Formula decompose(const Formula& node) const override { return node->operands[0]; }

  Cotangents vjp(const BackwardStep& step, const Cotangents& results) const override {
    Cotangents given;
    for (const Formula& value : pullback_(step.node, step.node->operands, results[0].value, step))
      given.push_back({value});
    return given;
  }
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& depends) const override {
    return std::count(depends.begin() + 2, depends.end(), true) == 0;
  }

  /// The mask of active replicas, if there is one, becomes a last operand.
  Formulas batch(const BatchStep& step) const override {
    Formulas operands = step.operands;
    operands[0] = step.batched(0);
    if (step.active) operands.push_back(step.active);
    Function one;
    for (const Formula& operand : step.node->operands)
      one.parameters.push_back(parameter_like(operand));
    const auto pullback = [one, of_one = pullback_, is_batched = step.is_batched](
                              const Formula& result, const Formulas& all, const Formula& cotangent,
                              const BackwardStep& later) {
      return batched_pullback(of_one, one.parameters, is_batched, result, all, cotangent, later);
    };
    return {make(name_, pullback, std::move(operands))};
  }

 private:
  /// `parameters` stand for the operands of one replica.
  static Formulas batched_pullback(const Pullback& of_one, const Formulas& parameters,
                                   const std::vector<bool>& is_batched, const Formula& result,
                                   const Formulas& operands, const Formula& cotangent,
                                   const BackwardStep& step) {
    const std::int64_t count = result->shape[0];
    const Formula active = operands.size() > parameters.size() ? operands.back() : nullptr;
    Function one{parameters, {}};
    const Formula seed = one.parameters.emplace_back(parameter_like(parameters[0]));
    ReplicasList arguments{{result, true}};
    for (std::size_t i = 1; i < parameters.size(); ++i)
      arguments.push_back({operands[i], is_batched[i]});
    arguments.push_back({cotangent, true});

    Formulas given = of_one(parameters[0], parameters, seed, step);
    std::ranges::copy_if(given, std::back_inserter(one.results),
                         [](const Formula& it) { return it != nullptr; });
    const ReplicasList found = batched_call(one, arguments, count, active).results;
    auto next = found.begin();
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!given[i]) continue;
      const Replicas& each = *next++;
      given[i] =
          active ? chosen_by_replica(active, each, {zeros_like(given[i])}) : each.stacked(count);
      if (!is_batched[i]) given[i] = summed_over_replicas(given[i]);
    }
    given.resize(operands.size());
    return given;
  }

  const char* name_;
  Pullback pullback_;
};

/// The adjoint of the map's derivative at `point`, which for a linear map is its adjoint. A null
/// point stands for the adjoint's own input. The output is null if the map has no derivative.
LinearMap adjoint_at(const LinearMap& map, const Formula& point, const Sweep& sweep) {
  const Formula input = parameter_like(map.input);
  const Formula pulled = backward({map.output}, {{input}}, {map.input}, {}, sweep)[0].value;
  return {input, pulled ? substituted({pulled}, {map.input}, {point ? point : input})[0] : nullptr};
}

/// A poor preconditioner only slows a solve down, so one with no adjoint is used as it is.
LinearMap adjoint_preconditioner(const LinearMap& map, const Sweep& sweep) {
  try {
    const LinearMap adjoint = adjoint_at(map, nullptr, sweep);
    return adjoint.output ? adjoint : map;
  } catch (const Unsupported&) {
    return map;
  } catch (const TraceError&) {
    return map;
  }
}

/// Adds the solution `x` to the operands, if the adjoint reads it.
LinearSystem adjoint_system(const LinearSystem& system, Formulas& operands, const Formula& x,
                            const Sweep& sweep) {
  LinearSystem adjoint = system;
  const Formula point = parameter_like(x);
  adjoint.product = adjoint_at(system.product, point, sweep);
  if (!adjoint.product.output) adjoint.product.output = zeros_like(x);
  if (std::ranges::count(free_parameters({adjoint.product.output}, {}), point) > 0) {
    adjoint.parameters.push_back(point);
    operands.push_back(x);
  }
  // A symmetric operator is usually faster than its pullback, which scatters. If it is not quite
  // symmetric, the true residual shows that, and further cycles correct it.
  if (system.method != KrylovMethod::cg) {
    adjoint.iterated = system.original.value_or(system.iterated);
    if (!system.original)
      adjoint.iterated = {adjoint.product,
                          adjoint_preconditioner(system.iterated.preconditioner, sweep)};
  }
  adjoint.original = system.iterated;
  // A cotangent's size has nothing to do with that of b, so only a relative tolerance applies.
  adjoint.tolerance =
      choose(is_less(0, system.tolerance), system.tolerance, default_tolerance(x->type));
  adjoint.absolute_tolerance = zeros_like(system.absolute_tolerance);
  adjoint.accepts_rounding = true;
  return adjoint;
}

/// The operands are the solution, b, and then one for each of the system's parameters.
Formulas implicit_pullback(const LinearSystem& system, const Formula& x, const Formulas& operands,
                           const Formula& cotangent, const BackwardStep& step) {
  const Sweep sweep{.memory = step.sweep.memory};
  const Formulas values(operands.begin() + 2, operands.end());
  Formulas of_adjoint = values;
  const LinearSystem adjoint = adjoint_system(system, of_adjoint, x, sweep);
  const Formula y = with_implicit_derivative(
      adjoint, of_adjoint, cotangent, solve_system(adjoint, of_adjoint, cotangent, nullptr)[0]);

  Formulas sources;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (step.varies[i + 2]) sources.push_back(system.parameters[i]);
  }
  const Formula seed = parameter_like(x);
  const Cotangents found = backward({system.product.output}, {{seed}}, sources, {}, sweep);
  Formulas from = system.parameters, to = values;
  from.insert(from.end(), {system.product.input, seed});
  to.insert(to.end(), {x, -Term(y)});

  Formulas pulled;
  for (const Cotangent& each : found) {
    if (each.value) pulled.push_back(each.value);
  }
  pulled = substituted(pulled, from, to);
  Formulas given{nullptr, y};
  auto source = found.begin();
  auto next = pulled.begin();
  for (std::size_t i = 0; i < values.size(); ++i)
    given.push_back(step.varies[i + 2] && (source++)->value ? *next++ : nullptr);
  return given;
}

}  // namespace

Formula with_implicit_derivative(const LinearSystem& system, const Formulas& operands,
                                 const Formula& b, const Formula& x) {
  Formulas all{x, b};
  all.insert(all.end(), operands.begin(), operands.end());
  return ImplicitOp::make(name_of(system.method), std::bind_front(implicit_pullback, system),
                          std::move(all));
}

}  // namespace weft::detail
