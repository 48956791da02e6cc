// The rules of `solve_tridiagonal`.
#include "ops/linalg/kernels/tridiagonal.hpp"

#include <cmath>

#include "ops/linalg/batch.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Element `i` is element `i + step` of `x`, for a step of 1 or -1, and 0 where there is none.
Formula neighbours_along(const Formula& x, int axis, int step) {
  const std::int64_t extent = x->shape[axis];
  Shape end = x->shape;
  end[axis] = 1;
  Formula zeros = zeros_of(x->type, end);
  if (extent == 1) return zeros;
  return step > 0 ? concatenate({part_along(x, axis, 1, extent), zeros}, axis)
                  : concatenate({zeros, part_along(x, axis, 0, extent - 1)}, axis);
}

/// LAPACK's `gtsv` as two loops over the first axis. The operands have one shape.
Formula eliminated_by_loops(const Formulas& in) {
  const Type type = in[0]->type;
  const std::int64_t rows = in[0]->shape[0];
  const Shape shape = taken_shape(in[0]->shape, {}, 0);
  const Formula zero = zeros_of(type, shape);
  const auto parameters = [&](std::size_t count) {
    Formulas made(count);
    for (Formula& parameter : made) parameter = make_parameter(type, shape);
    return made;
  };
  const auto size = [](const Formula& x) {
    if (!is_complex(x->type)) return call(Op::abs, x);
    return call(Op::abs, call(Op::real, x)) + call(Op::abs, call(Op::imag, x));
  };

  // Step `i` takes row `i + 1`, and gives row `i` of the factor. A last row of zeros ends it.
  const Formula upper =
      choose(is_less(laid_along(iota(rows), 0, shape.rank() + 1), rows - 1), in[2], 0);
  Formulas operands;
  for (const Formula& part : {in[1], upper, in[3]})
    operands.push_back(reshape(part_along(part, 0, 0, 1), shape));
  for (const Formula& part : {in[0], in[1], upper, in[3]})
    operands.push_back(neighbours_along(part, 0, 1));
  const Formulas p = parameters(7), held{p[0], p[1], zero, p[2]}, given{p[3], p[4], p[5], p[6]};
  const Term swaps = is_less(size(held[0]), size(given[0]));
  const auto top = [&](int i) { return choose(swaps, given[i], held[i]); };
  const auto bottom = [&](int i) { return choose(swaps, held[i], given[i]); };
  const auto rest = [&](int i) { return bottom(i) - bottom(0) / top(0) * top(i); };
  const Formulas factor =
      make_control({ControlFlow::Form::repeat,
                    {{p, {rest(1), rest(2), rest(3), top(0), top(1), top(2), top(3)}}},
                    3,
                    4,
                    rows},
                   operands)
          .results;

  const Formulas q = parameters(6);
  const Formula found = (q[5] - q[3] * q[0] - q[4] * q[1]) / choose(is_equal(q[2], 0), NAN, q[2]);
  return make_control({ControlFlow::Form::repeat, {{q, {found, q[0], found}}}, 2, 4, rows, true},
                      {zero, zero, factor[3], factor[4], factor[5], factor[6]})
      .results[2];
}

struct TridiagonalAttributes {
  int axis;
  MatrixCheck check;
};

/// (lower, diagonal, upper, b). They broadcast, and each has the rank of the result or is 0-d.
class TridiagonalOp final : public OpDefWith<TridiagonalAttributes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "solve_tridiagonal"; }
  Inferred infer(std::span<const Formula> in) const override {
    Shape shape;
    for (const Formula& operand : in) shape = broadcast_shapes(shape, operand->shape, name());
    return {in[0]->type, shape};
  }

  Formula decompose(const Formula& node) const override {
    Formulas in = node->operands;
    for (Formula& part : in)
      part = reindex(broadcast(part, node->shape, name()), move_axis_map(node->shape, axis, 0));
    return reindex(eliminated_by_loops(in), move_axis_map(in[0]->shape, 0, axis));
  }

  bool is_linear(const Formula& /*node*/, const std::vector<bool>& depends) const override {
    return !depends[0] && !depends[1] && !depends[2];
  }
  /// The cotangent of `b` solves the adjoint system. That of the matrix is minus its outer product
  /// with the solution.
  Cotangents vjp(const BackwardStep& step, const Cotangents& g) const override {
    const Formula& x = step.node;
    const Formulas& in = x->operands;
    const auto shifted = [&](const Formula& part, int by) {
      const bool is_uniform = part->shape.empty() || part->shape[axis] == 1;
      return conjugated(is_uniform ? part : neighbours_along(part, axis, by));
    };
    const Formula by_b =
        make_op<TridiagonalOp>(*this, {shifted(in[2], -1), conjugated(in[1]), shifted(in[0], 1),
                                       broadcast(g[0].value, x->shape, name())});

    const Region systems = g[0].live.region(x->shape).reduced_along(axis).broadcast_to(x->shape);
    const std::int64_t rows = x->shape[axis];
    const Formula row = laid_along(iota(rows), axis, x->shape.rank());
    const Region read[] = {systems & Region::Condition{is_less(0, row)}, systems,
                           systems & Region::Condition{is_less(row, rows - 1)}, systems};
    Cotangents given(in.size());
    for (int part = 0; part < std::ssize(in); ++part) {
      if (!step.varies[part]) continue;
      const Formula terms =
          part == 3
              ? by_b
              : Formula(-(by_b * conjugated(part == 1 ? x : neighbours_along(x, axis, part - 1))));
      const Shape& shape = in[part]->shape;
      given[part] = {summed_to_shape(read[part].select(terms), shape),
                     {x->type, read[part].reduced_to(shape)}};
    }
    return given;
  }

  /// An inactive replica solves the identity, which passes the check.
  Formulas batch(const BatchStep& step) const override {
    const int rank = step.node->shape.rank() + 1;
    Formulas in = step.operands;
    for (std::size_t part = 0; part < in.size(); ++part) {
      if (step.is_batched[part]) in[part] = aligned_to(in[part], rank);
      else if (!in[part]->shape.empty()) in[part] = with_rank(in[part], rank);
      if (step.active && part < 3)
        in[part] = choose(aligned_to(step.active, rank), in[part], part == 1 ? 1 : 0);
    }
    return {make_op<TridiagonalOp>({axis + 1, check}, std::move(in))};
  }

  Formula select_implementation(const Formula& /*node*/, Device /*device*/) const override {
    return nullptr;
  }
  Traits traits() const override { return {.evaluates_formulas = true}; }
  bool accepts(std::span<const BufferRef> buffers, const Target& /*target*/) const override {
    const Layout& layout = buffers.back().layout;
    return std::ranges::all_of(layout.strides,
                               [&](std::int64_t it) { return it % size_of(layout.type) == 0; });
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    const TridiagonalSystems systems(buffers, axis);
    if (target.has_groups()) {
      schedule_partitioned_elimination(systems, target, plan);
      schedule_long_elimination(systems, target, plan);
    }
    schedule_pivoted_elimination(systems, check, target, plan);
  }
};

}  // namespace

Tensor tridiagonal_solution(std::vector<Formula> parts, std::int64_t axis) {
  constexpr const char* name = "solve_tridiagonal";
  const Place place = result_place(parts, name);
  const Shape sides = parts[3]->shape;
  if (sides.empty())
    throw ShapeError(text("{}: b needs an axis to solve along, and is 0-d.", name));
  const int from_end = sides.rank() - normal_axis(axis, sides.rank(), name);
  const std::int64_t rows = sides[sides.rank() - from_end];

  Shape shape = sides;
  for (std::size_t i = 0; const char* diagonal : {"lower", "diagonal", "upper"}) {
    const Shape& own = parts[i++]->shape;
    const std::int64_t extent = own.rank() < from_end ? 1 : own[own.rank() - from_end];
    if (extent != rows && extent != 1)
      throw ShapeError(text(
          "{}: b has the shape {}, so {} needs {} elements along axis {}, or 1, and its shape is "
          "{}.{}",
          name, to_string(sides), diagonal, rows, axis, to_string(own),
          extent + 1 == rows ? " Put any number before lower, and after upper." : ""));
    shape = broadcast_shapes(shape, own, name);
  }
  check_shape(shape, name);
  if (count_of(shape) == 0) return evaluate_together({zeros_of(parts[3]->type, shape)}, place)[0];
  for (Formula& part : parts) {
    if (!part->shape.empty()) part = with_rank(part, shape.rank());
    // A time step may differ at each call, and should not then need a new plan.
    if (const auto* number = part->as<node::Argument>(); number != nullptr && !is_tracing())
      part = plain_node(node::Argument{.bits = number->bits, .varies = true}, part->type, {}, {});
  }
  const MatrixCheck check = matrix_check(count_of(shape) / rows, name, "is singular.");
  return evaluate_together(
      {make_op<TridiagonalOp>({shape.rank() - from_end, check}, std::move(parts))}, place)[0];
}

}  // namespace weft::detail
