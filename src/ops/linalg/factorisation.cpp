// The rules of the factorisations and solves that LAPACK and its counterparts compute.
#include "ops/linalg/factorisation.hpp"

#include "core/reports.hpp"
#include "ops/linalg/eig.hpp"
#include "ops/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// cuBLAS's batched LU is silently wrong where the square of a complex pivot underflows, so small
/// complex batches take Weft's loop. Larger matrices go to the solver one at a time.
bool is_small_complex_batch(const Node& node) {
  constexpr std::int64_t max_loop_rows = 64;
  const Node& matrices = *node.operands[0];
  return is_complex(matrices.type) && matrices.shape[0] > 1 && matrices.shape[2] <= max_loop_rows;
}

/// One of LAPACK's routines, on the operands that `Factoring` lists.
class FactorisationOp final : public OpDefWith<Factoring> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return Factoring::name(); }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = written()}; }

  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    if (kind == Kind::lu_solve)
      return make_multi_output(
          node::Tuple{}, {solved_by_triangles(adjoint, in[0], in[2], in[3]), zeros_like(in[1])});
    if (kind == Kind::eig) return eig_by_kernel(node, with_vectors, false);
    if (kind != Kind::lu) return nullptr;
    const Formulas made = lu_by_loop(in[0]);
    return make_multi_output(node::Tuple{}, {made[0], zeros_like(in[1]), made[1]});
  }

  /// The results get their derivative from the SolutionOp or MatrixRuleOp that wraps them.
  Cotangents vjp(const BackwardStep& /*step*/, const Cotangents& /*results*/) const override {
    throw_bug("a derivative reached a factorisation that has no rule around it");
  }
  /// The wrapping node decides linearity too.
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& /*depends*/) const override {
    return true;
  }

  /// Replicas that share the matrix of a solve give it more right-hand sides.
  Formulas batch(const BatchStep& step) const override {
    const bool solves = kind == Kind::lu_solve || kind == Kind::triangular_solve;
    const bool shares =
        solves && std::count(step.is_batched.begin() + 1, step.is_batched.end(), true) == 0;
    const int axis = shares ? 1 : 0;
    Formulas in{merged_into(step.batched(0), axis)};
    for (std::size_t i = 2; i < step.operands.size(); ++i)
      in.push_back(shares ? step.operands[i] : merged_into(step.batched(i), 0));
    Formulas results = call_routine(*this, in);
    for (std::size_t i = 0; i < (shares ? 1 : results.size()); ++i)
      results[i] = split_from(results[i], axis, step.count);
    return results;
  }

  Formula select_implementation(const Formula& node, Device device) const override {
    if (kind == Kind::eig) return eig_for(device, node, with_vectors);
    return !device.is_cpu() && is_small_complex_batch(*node) ? decompose(node) : nullptr;
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_factorisation(*this, buffers, target, plan);
  }

  bool has_hlo(const Node& /*node*/) const override {
    return kind == Kind::cholesky || kind == Kind::triangular_solve;
  }
  /// Each operand is the transpose of the matrix that it stands for, so left and right are swapped,
  /// as are upper and lower. The status stays 0, and a failure shows as NaN.
  hlo::Arrays to_hlo(const Node& /*node*/, const hlo::Arrays& in) const override {
    const hlo::Value x = hlo::packed(in[0]);
    const std::string options = text(
        "left_side = false, lower = {}, unit_diagonal = {}, transpose_a = #stablehlo<transpose {}>",
        !lower, unit_diagonal, adjoint ? "ADJOINT" : "NO_TRANSPOSE");
    const hlo::Value made =
        kind == Kind::cholesky
            ? x.writer->op("cholesky", {x}, x.type, x.shape, "lower = false")
            : x.writer->op("triangular_solve", {hlo::packed(in[2]), x}, x.type, x.shape, options);
    return {hlo::unpacked(made, made.type, made.shape), in[1]};
  }
};

}  // namespace

Formula diagonals_of(const Formula& matrices) {
  return reindex(matrices, diagonal_map(matrices->shape, 0, -2, -1));
}

Formula identities_like(const Formula& matrices) {
  const Shape& shape = matrices->shape;
  return broadcast(identity_matrix(matrices->type, shape[1], shape[1]), shape, "inv");
}

Formulas call_routine(const Factoring& routine, Formulas operands) {
  const Shape shape = operands[0]->shape;
  for (const Formula& operand : operands) {
    // A complete factor may be far larger than its matrix.
    const Shape& extents = operand->shape;
    if (extents.rank() != 3 || (operand != operands[0] && operand->as<node::Undef>() == nullptr))
      continue;
    if (extents[1] > INT32_MAX / std::max<std::int64_t>(extents[2], 1))
      throw Unsupported(text(
          "{}: the libraries take matrices of fewer than 2^31 elements, and these are {} by {}.",
          routine.name(), extents[2], extents[1]));
    check_shape(extents, routine.name());
  }
  operands.insert(operands.begin() + 1, unwritten(Type::i32, {shape[0]}));
  const Formula whole = make_op<FactorisationOp>(routine, operands);
  Formulas results;
  for (std::size_t i = 0; i < routine.written(); ++i)
    results.push_back(count_of(shape) == 0
                          ? zeros_like(operands[i])
                          : get_result(whole, i, operands[i]->type, operands[i]->shape));
  return results;
}

Formulas lu_factors(const Formula& a) {
  const Shape& shape = a->shape;
  const Formulas all =
      call_routine({Factoring::Kind::lu},
                   {swapped(a), unwritten(Type::i32, {shape[0], std::min(shape[1], shape[2])})});
  return {all[0], all[2]};
}

Formula pivoted_rows(const Formula& pivots, std::int64_t rows) {
  const Shape shape{pivots->shape[0], rows};
  const std::int64_t steps = pivots->shape[1];
  Formula start = broadcast(iota(rows), shape, "lu");
  if (count_of(pivots->shape) == 0) return start;
  const Formula row = make_parameter(Type::i64, shape), step = make_parameter(Type::i64, {});
  const Formula pivot = make_parameter(Type::i32, {shape[0]});
  const Formula other = laid_along(convert(pivot, Type::i64) - 1, 0, 2);
  const Formula next = choose(is_equal(row, step), other, choose(is_equal(row, other), step, row));
  return make_control({ControlFlow::Form::repeat, {{{row, step, pivot}, {next}}}, 1, 2, steps},
                      {start, iota(steps), swapped(pivots)})
      .results[0];
}

MatrixCheck matrix_check(std::int64_t count, const char* operation, const char* fault) {
  const std::string message = text(
      "{}: {} {}", operation,
      count == 1 ? "the matrix" : "matrix {} of the batch (from 0, in row-major order)", fault);
  return {label_number(message, Fault::matrix), count};
}

Formula reported(const Formula& is_bad, const MatrixCheck& check) {
  const std::int64_t count = is_bad->shape[0];
  if (count == 0 || check.label == 0) return is_bad;
  const Term first = reduce(Reduction::min, choose(is_bad, iota(count), count), std::nullopt, 0);
  const Formula number = choose(is_less(first, count), call(Op::mod, first, check.count) + 1, 0);
  const Formula checked = plain_node(node::Check{1, false, check.label}, Type::i64, {1}, {number});
  return is_bad & is_less(checked, 0);
}

}  // namespace weft::detail
