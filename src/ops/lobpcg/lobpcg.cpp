// Checks the arguments of `lobpcg`, records its operators for blocks, and adds it to a trace.
#include "weft/lobpcg.hpp"

#include "frontend/jit/trace_cache.hpp"
#include "ops/evaluation.hpp"
#include "ops/krylov/recording.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/lobpcg/search.hpp"
#include "passes/batching/batching.hpp"
#include "support/fork.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

void check_lobpcg(const LinearOperator& a, const Shape& start, const LinearOperator& preconditioner,
                  const linalg::LobpcgOptions& options) {
  if (start.rank() != 2 || start[1] > start[0]) {
    throw ShapeError(
        text("lobpcg: start must be n by k, with a column for each of k <= n eigenvectors, and its "
             "shape is {}.{}",
             to_string(start), start.rank() == 1 ? " For one, pass start(all(), newaxis)." : ""));
  }
  for (const LinearOperator* map : {&a, &preconditioner}) {
    if (!map->shape || *map->shape == Shape{start[0], start[0]}) continue;
    throw ShapeError(
        text("lobpcg: start has {0} rows, so the {1} must be {0} by {0}, and its shape is {2}.",
             start[0], map == &a ? "operator" : "preconditioner", to_string(*map->shape)));
  }
  if (options.tolerance && !(*options.tolerance > 0))
    throw Error(text("lobpcg: tolerance must be positive, and is {}.", *options.tolerance));
  if (options.max_iterations.value_or(0) < 0)
    throw Error(
        text("lobpcg: max_iterations must be at least 0, and is {}.", *options.max_iterations));
}

/// A function of a vector might take a block without complaint and mix its columns, as `roll` does.
/// So a callable gets the block only if it refuses a vector, as one written for SciPy may.
LinearMap record_for_block(OperatorRecorder& recorder, const char* role,
                           const LinearOperator& given, const Shape& block) {
  if (given.shape || !given.apply) return recorder.record(role, given, block);
  std::string refusal;
  try {
    const Batching columns(Trace::current()->root(), block[1]);
    return recorder.record(role, given, {block[0]});
  } catch (const Error& error) {
    refusal = error.what();
  }
  try {
    return recorder.record(role, given, block);
  } catch (const ShapeError& error) {
    throw ShapeError(text(
        "lobpcg: {} takes neither one column of start nor all of them. For one: {} For all: {}",
        role, refusal, error.what()));
  }
}

LinearMap for_each_column(const LinearMap& map, const Shape& block) {
  if (map.input->shape == block) return map;
  const Formula input = make_parameter(map.input->type, block);
  const BatchedResults made =
      batched_call({{map.input}, {map.output}}, {{swapped(input), true}}, block[1]);
  return {input, swapped(made.results[0].stacked(block[1]))};
}

/// Makes a sum of each column with fixed positive weights real and positive. Irregular weights keep
/// that sum away from 0 for a symmetric problem, so the phase moves smoothly with the operator.
Formula with_smooth_phases(const Formula& vectors) {
  const Term weights =
      1.5 + Term(irregular_block(real_type(vectors->type), {vectors->shape[0], 1}, 0));
  const Term sums = convert(reduce(Reduction::sum, vectors * weights, Axes{0}, 0), vectors->type);
  return vectors * conjugated(call(Op::sign, choose(is_equal(sums, 0), 1, sums)));
}

/// The arguments are the start, the tolerance, the limit of iterations, and the sign that makes the
/// wanted values the smallest.
std::vector<Tensor> traced_lobpcg(const LinearOperator& a, const LinearOperator& preconditioner,
                                  const Formulas& arguments, Place place) {
  Trace& trace = *Trace::current();
  Formulas given;
  for (const Formula& argument : arguments) given.push_back(trace.resolve(argument));
  const Shape block = given[0]->shape;
  OperatorRecorder recorder("lobpcg", "start", given[0]->type, place);
  const LinearMap product = record_for_block(recorder, "the operator", a, block);
  const LinearMap inverse = record_for_block(recorder, "the preconditioner", preconditioner, block);

  Formulas parameters, operands;
  for (const auto& [cell, parameter] : recorder.imports()) {
    parameters.push_back(parameter);
    operands.push_back(trace.value(cell));
  }
  Formulas inputs{product.input, product.output, inverse.input, inverse.output};
  for (const Formulas* part : {&given, &parameters, &operands})
    inputs.insert(inputs.end(), part->begin(), part->end());
  const int order = trace.root().differentiations;
  const TraceTape::Key key(TraceTape::Step::iterative_solve, order, place.device.is_cpu());
  const Formulas results = trace.tape().step(key, inputs, [&] {
    LinearMap signed_product = for_each_column(product, block);
    signed_product.output = times(given[3], signed_product.output);
    const LinearMap block_inverse = for_each_column(inverse, block);
    Formulas known = parameters;
    known.insert(known.end(), {signed_product.input, block_inverse.input});
    for (const Formula& outer :
         free_parameters({signed_product.output, block_inverse.output}, known))
      parameters.push_back(operands.emplace_back(outer));
    const EigenProblem problem{signed_product, block_inverse, parameters, operands,
                               given[0],       given[1],      given[2],   place.device};
    EigenSolution found = search_eigenpairs(problem);
    if (order > 0) add_derivatives(problem, order, found);
    return Formulas{times(given[3], found.values), with_smooth_phases(found.vectors),
                    found.iterations, found.residual};
  });
  std::vector<Tensor> tensors;
  for (const Formula& result : results)
    trace.locate(tensors.emplace_back(trace.holding(result, place)));
  return tensors;
}

}  // namespace

std::vector<Tensor> lobpcg_parts(const LinearOperator& a, const Formula& start,
                                 const LinearOperator& preconditioner,
                                 const linalg::LobpcgOptions& options) {
  check_lobpcg(a, start->shape, preconditioner, options);
  const Place place = result_place({start}, "lobpcg");
  const Type real = real_type(start->type);
  if (start->shape[1] == 0) {
    return evaluate_together(
        {zeros_of(real, {0}), start, zeros_of(Type::i32, {}), zeros_of(Type::f64, {})}, place);
  }
  const std::int64_t limit =
      options.max_iterations.value_or(default_lobpcg_iterations(start->shape[0]));
  const Formulas arguments{
      start,
      scalar(options.tolerance.value_or(real == Type::f32 ? 1e-4 : 1e-8), Type::f64, "lobpcg"),
      scalar(std::min<std::int64_t>(limit, INT32_MAX), Type::i64, "lobpcg"),
      scalar(options.largest ? -1 : 1, Type::f64, "lobpcg")};
  const auto& cache = immortal([] { return new std::shared_ptr(make_operation_cache("lobpcg")); });
  return within_trace("lobpcg", *cache, arguments, [&](const Formulas& own) {
    return traced_lobpcg(a, preconditioner, own, place);
  });
}

}  // namespace weft::detail
