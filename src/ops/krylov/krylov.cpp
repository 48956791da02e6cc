// Checks the arguments of an iterative solve, and adds it to a trace.
#include <algorithm>

#include "frontend/jit/trace_cache.hpp"
#include "ops/evaluation.hpp"
#include "ops/krylov/recording.hpp"
#include "ops/krylov/solve.hpp"
#include "ops/sparse/slices.hpp"
#include "support/fork.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

void check_matrix_of(const char* name, const char* role, const LinearOperator& map,
                     const Shape& b) {
  if (!map.shape) return;
  const Shape& shape = *map.shape;
  if (shape.rank() != 2 || shape[0] != shape[1]) {
    throw ShapeError(
        text("{}: {} must be a square matrix, and its shape is {}.{}", name, role, to_string(shape),
             shape == b ? " A starting guess goes in the options, as {.guess = x}." : ""));
  }
  if (b != Shape{shape[0]} && b != Shape{shape[0], 1}) {
    throw ShapeError(
        text("{}: {} has the shape {}, so b must be a vector of {}, and its shape is "
             "{}. For many right sides use vmap, and for a grid, ravel.",
             name, role, to_string(shape), shape[0], to_string(b)));
  }
}

void check_solve_options(const char* name, const linalg::SolveOptions& options, const Formula& b) {
  const auto require_at_least = [&](const char* option, auto value, int least) {
    if (!(value >= least))
      throw Error(text("{}: {} must be at least {}, and is {}.", name, option, least, value));
  };
  require_at_least("tolerance", options.tolerance.value_or(0), 0);
  require_at_least("absolute_tolerance", options.absolute_tolerance, 0);
  require_at_least("max_iterations", options.max_iterations.value_or(0), 0);
  require_at_least("restart", options.restart, 1);
  const Formula& guess = options.guess.formula;
  if (guess && (guess->shape != b->shape || kind_of(guess->type) > kind_of(b->type))) {
    throw ShapeError(
        text("{}: the solution is {} of the shape {}, and the guess {} of the shape {}.", name,
             name_of(b->type), to_string(b->shape), name_of(guess->type), to_string(guess->shape)));
  }
}

struct KrylovCall {
  KrylovMethod method;
  const LinearOperator& a;
  const LinearOperator& preconditioner;
  std::int64_t restart;
  bool has_tolerance;
  Place place;
};

/// `arguments` are b, the two tolerances, the limit of iterations, and the guess if there is one.
std::vector<Tensor> traced_solve(const KrylovCall& call, const Formulas& arguments) {
  Trace& trace = *Trace::current();
  Formulas given;
  for (const Formula& argument : arguments) given.push_back(trace.resolve(argument));
  const Formula b = given[0], guess = given.size() > 4 ? given[4] : nullptr;
  OperatorRecorder recorder(name_of(call.method), "b", b->type, call.place);
  const LinearMap product = recorder.record("the operator", call.a, b->shape);
  const LinearMap preconditioner =
      recorder.record("the preconditioner", call.preconditioner, b->shape);

  Formulas parameters, operands;
  for (const auto& [cell, parameter] : recorder.imports()) {
    parameters.push_back(parameter);
    operands.push_back(trace.value(cell));
  }
  const bool differentiates = is_differentiating();
  Formulas inputs{product.input, product.output, preconditioner.input, preconditioner.output};
  for (const Formulas* part : {&given, &parameters, &operands})
    inputs.insert(inputs.end(), part->begin(), part->end());
  const TraceTape::Key key(TraceTape::Step::iterative_solve, call.method, call.restart,
                           call.has_tolerance, differentiates, given.size());
  const Formulas results = trace.tape().step(key, inputs, [&] {
    Formulas known = parameters;
    known.insert(known.end(), {product.input, preconditioner.input});
    for (const Formula& outer : free_parameters({product.output, preconditioner.output}, known))
      parameters.push_back(operands.emplace_back(outer));
    const auto option = [&](const Formula& value) {
      operands.push_back(value);
      return parameters.emplace_back(make_parameter(value->type, {}));
    };
    const Formulas options{option(given[1]), option(given[2]), option(given[3])};
    const LinearMap sliced{product.input,
                           with_sliced_matrices(product.output, product.input, call.place.device)};
    const LinearSystem system{call.method,
                              call.restart,
                              parameters,
                              product,
                              {sliced, preconditioner},
                              options[0],
                              options[1],
                              options[2],
                              !call.has_tolerance};
    Formulas made = solve_system(system, operands, b, guess);
    if (differentiates) made[0] = with_implicit_derivative(system, operands, b, made[0]);
    return made;
  });
  std::vector<Tensor> tensors;
  for (const Formula& result : results)
    trace.locate(tensors.emplace_back(trace.holding(result, call.place)));
  return tensors;
}

TraceCache& cache_of(KrylovMethod method) {
  using Caches = std::array<std::shared_ptr<TraceCache>, 3>;
  const Caches& caches = immortal([] {
    return new Caches{make_operation_cache("cg"), make_operation_cache("gmres"),
                      make_operation_cache("bicgstab")};
  });
  return *caches[static_cast<std::size_t>(method)];
}

}  // namespace

std::vector<Tensor> krylov_solution(KrylovMethod method, const LinearOperator& a, const Formula& b,
                                    const LinearOperator& preconditioner,
                                    const linalg::SolveOptions& options) {
  const char* name = name_of(method);
  check_matrix_of(name, "the operator", a, b->shape);
  check_matrix_of(name, "the preconditioner", preconditioner, b->shape);
  check_solve_options(name, options, b);
  const Formula& guess = options.guess.formula;
  const Place place = result_place({b, guess}, name);
  const std::int64_t size = count_of(b->shape);
  if (size == 0)
    return evaluate_together({b, zeros_of(Type::i32, {}), zeros_of(Type::f64, {})}, place);

  const std::int64_t restart = method == KrylovMethod::gmres ? std::min(options.restart, size) : 1;
  const std::int64_t limit =
      std::min<std::int64_t>(options.max_iterations.value_or(10 * size * restart), INT32_MAX);
  Formulas arguments{
      b, scalar(options.tolerance.value_or(default_tolerance(b->type)), Type::f64, name),
      scalar(options.absolute_tolerance, Type::f64, name), scalar(limit, Type::i64, name)};
  if (guess) arguments.push_back(convert(guess, b->type));
  const KrylovCall call{method, a, preconditioner, restart, options.tolerance.has_value(), place};
  return within_trace(name, cache_of(method), arguments,
                      [&](const Formulas& own) { return traced_solve(call, own); });
}

}  // namespace weft::detail
