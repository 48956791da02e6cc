// Derivatives of products, convolutions and solves.
#include <algorithm>
#include <array>
#include <utility>

#include "graph/term.hpp"
#include "ops/conv/correlation.hpp"
#include "ops/linalg/factoring.hpp"
#include "passes/autodiff/backward.hpp"

namespace weft::detail {
namespace {

/// For a node of which each element reads whole lines of its operands, such as a product.
///
/// If a line holds a NaN, so does every element that reads it. The lines that only dead elements
/// read are therefore set to 0 before they meet the cotangent. Finding those takes a pass over the
/// mask, which is saved where a rectifier or a pool made it, as these never drop a NaN.
class LineLiveness {
 public:
  LineLiveness(const BackwardStep& step, const Cotangent& cotangent)
      : step_(step),
        exact_(cotangent.live.region(step.node->shape)),
        coarse_(exact_.without_comparisons()) {}

  /// `to_operand` takes a region of the node to the elements of the operand that it reads.
  template <class ToOperand>
  Formula operand(std::size_t i, const ToOperand& to_operand) const {
    const Formula& value = step_.node->operands[i];
    if (coarse_.is_all() || step_.sweep.hazard(*step_.node, i) == Hazard::none) return value;
    return to_operand(coarse_).select(value);
  }

  template <class ToOperand>
  Cotangent cotangent(std::size_t i, const Formula& value, const ToOperand& to_operand) const {
    const Region& live = step_.beyond[i] == Hazard::singular ? exact_ : coarse_;
    if (live.is_all() || step_.beyond[i] == Hazard::none) return {value};
    const Region read = to_operand(live);
    return {read.select(value), {value->type, read}};
  }

 private:
  const BackwardStep& step_;
  Region exact_, coarse_;
};

/// The elements of an operand that a region reads, if each reads all along the region's own axis.
auto lines_of(const Formula& operand, int axis) {
  return [&operand, axis](const Region& live) {
    const Shape& shape = operand->shape;
    Shape lines = live.shape();
    for (int i = 0; i < lines.rank(); ++i) lines[i] = i == axis || shape[i] == 1 ? 1 : lines[i];
    return live.reduced_to(lines).broadcast_to(shape);
  };
}

/// The product, summed over the batch axes along which the operand is broadcast. Those axes join
/// the inner one, so that no product of the whole batch is stored.
Formula product_like(const Formula& operand, const Formula& x, const Formula& y,
                     const ProductMethod& method) {
  const int rank = operand->shape.rank();
  Axes kept, summed;
  for (int axis = 0; axis < rank - 2; ++axis)
    (operand->shape[axis] == 1 ? summed : kept).push_back(axis);
  const auto as_rows = [&](const Formula& matrices) {
    const Shape& whole = matrices->shape;
    Shape shape;
    for (const std::int64_t axis : kept) shape.push_back(whole[axis]);
    const IndexMap map =
        permute_map(whole, extended(extended(extended(kept, {rank - 2}), summed), {rank - 1}));
    return reshape(reindex(matrices, map), extended(shape, {whole[rank - 2], -1}));
  };
  if (std::ranges::all_of(summed, [&](std::int64_t axis) { return x->shape[axis] == 1; }))
    return matrix_product(x, y, method);
  return reshape(matrix_product(as_rows(x), swapped(as_rows(swapped(y))), method), operand->shape);
}

Cotangents through_product(const BackwardStep& step, const Cotangent& g) {
  const Formulas& in = step.node->operands;
  const ProductMethod& method = step.node->as<node::Product>()->method;
  const LineLiveness live(step, g);
  const int last = step.node->shape.rank() - 1;
  const auto rows = lines_of(in[0], last);
  const auto columns = lines_of(in[1], last - 1);
  return {live.cotangent(
              0, product_like(in[0], g.value, adjoint_of(live.operand(1, columns)), method), rows),
          live.cotangent(1, product_like(in[1], adjoint_of(live.operand(0, rows)), g.value, method),
                         columns)};
}

Cotangents through_sparse(const BackwardStep& step, const Cotangent& g) {
  const Formulas& in = step.node->operands;
  const Formula rows = SparseRows{in[0], in[1], in[2]}.rows(), columns = convert(in[1], Type::i64);
  const Shape shape{rows->shape[0], g.value->shape[1]};
  // A term is the product of an entry with an element of the dense matrix.
  const auto terms_of = [&](const Region& live) {
    if (live.is_uniform_along(0)) return live.reduced_along(0).broadcast_to(shape);
    return Region::all(shape) & Region::Condition{gather(live.mask(), rows, 0)};
  };
  const Region live = g.live.region(g.value->shape), terms = terms_of(live);
  const Term by_row = gather(g.value, rows, 0);
  const Formula by_values = reduce(
      Reduction::sum, terms.select((by_row * call(Op::conj, gather(in[3], columns, 0))).formula),
      Axes{1}, 0);
  const Formula targets = laid_along(columns, 0, 2);
  const Formula by_dense =
      scattered(zeros_like(in[3]), broadcast(targets, shape, "grad"),
                terms.select((call(Op::conj, laid_along(in[2], 0, 2)) * by_row).formula), 0,
                node::Scatter::Mode::add);
  const Type type = step.node->type;
  Cotangents given{{}, {}, {flattened(by_values)}, {by_dense}};
  const auto terms_for = [&](std::size_t i) {
    return step.beyond[i] == Hazard::singular ? terms : terms_of(live.without_comparisons());
  };
  if (step.beyond[2] != Hazard::none)
    given[2].live = {type, terms_for(2).reduced_along(1).reshaped(in[2]->shape)};
  if (step.beyond[3] != Hazard::none)
    given[3].live = {type, gathered_from(terms_for(3), targets, 0, in[3]->shape)};
  return given;
}

/// The array in the role `wanted`, from the node's result or its cotangent, and the third array.
Formula correlated_for(node::Correlate how, Correlation::Role wanted, const Formula& result,
                       const Formula& third) {
  const int given = std::exchange(how.geometry.result, wanted);
  return given < 3 - wanted - given ? correlated(how, result, third)
                                    : correlated(how, third, result);
}

/// The elements of the operand in a role that a region of the result reads. They are found by a
/// correlation of the mask with ones, in which the channels that need not be told apart are one.
Region correlation_reads(node::Correlate how, Correlation::Role role, const Region& live) {
  Correlation& it = how.geometry;
  const Shape whole = it.shapes[role];
  const std::int64_t groups = it.groups;
  // The extents of the batch, and of a group's input and output channels. Two arrays have each.
  const auto grouped = [&](int of, const std::array<std::int64_t, 3>& sizes) {
    Shape shape = of == Correlation::filter ? Shape{groups, sizes[2], sizes[1]}
                                            : Shape{sizes[0], groups, sizes[1 + of / 2]};
    shape.append(it.shapes[of].data() + 2, it.shapes[of].size() - 2);
    return shape;
  };
  const Shape& filter = it.shapes[Correlation::filter];
  const std::array sizes{it.shapes[Correlation::signal][0], filter[1], filter[0] / groups};
  const int third = 3 - role - it.result;
  const int shared = third == Correlation::filter ? 0 : third == Correlation::output ? 1 : 2;
  std::array<std::int64_t, 3> few{1, 1, 1};
  few[shared] = sizes[shared];
  const Region given = live.reshaped(grouped(it.result, sizes)).reduced_to(grouped(it.result, few));
  const Shape found = grouped(role, few), spread = grouped(role, sizes);
  it.shapes[Correlation::signal][0] = it.shapes[Correlation::output][0] = few[0];
  it.shapes[Correlation::signal][1] = groups * few[1];
  it.shapes[Correlation::filter][1] = few[1];
  it.shapes[Correlation::filter][0] = it.shapes[Correlation::output][1] = groups * few[2];
  how.by_library = false;
  const Formula counts = correlated_for(
      how, role, reshape(convert(given.full_mask(), Type::f32), it.shapes[it.result]),
      broadcast(scalar(1, Type::f32, "grad"), it.shapes[third], "grad"));
  return (Region::all(spread) & Region::Condition{reshape(is_less(0, counts).formula, found)})
      .reshaped(whole);
}

Cotangents through_correlation(const BackwardStep& step, const Cotangent& g) {
  const node::Correlate& how = *step.node->as<node::Correlate>();
  const LineLiveness live(step, g);
  const auto reads = [&](int role) {
    return [&how, role](const Region& region) {
      return correlation_reads(how, static_cast<Correlation::Role>(role), region);
    };
  };
  Cotangents given;
  for (int role = 0; role < 3; ++role) {
    if (role == how.geometry.result) continue;
    const std::size_t i = given.size();
    const Formula other = live.operand(1 - i, reads(3 - role - how.geometry.result));
    given.push_back(live.cotangent(i,
                                   correlated_for(how, static_cast<Correlation::Role>(role),
                                                  g.value, operate(Op::conj, other)),
                                   reads(role)));
  }
  return given;
}

/// I. Murray, "Differentiation of the Cholesky decomposition" (2016).
Formula through_cholesky(const ProductMethod& method, const Formula& factor, const Formula& g) {
  const Formula lower = masked(matrix_product(adjoint_of(factor), g, method), Op::less_equal, 0);
  const Term middle = 0.5 * (Term(lower) + adjoint_of(masked(lower, Op::less, 0)));
  const node::Solution by_adjoint{{Factoring::Kind::triangular_solve, true, true}, method};
  return adjoint_of(
      solved(by_adjoint, factor, adjoint_of(solved(by_adjoint, factor, middle.formula, {})), {}));
}

/// Each column of the solution depends on its own right side, and on all of its matrix.
Cotangents through_solve(node::Solution how, const Formula& node, const Cotangent& g) {
  const Formulas& in = node->operands;
  const Region columns = g.live.region(node->shape).reduced_along(1);
  const Formula x = columns.select(node);
  const Factoring routine = how.routine;
  how.routine.adjoint = !routine.adjoint;
  const Formula by_b = columns.select(solved(how, in[1], g.value, {in.begin() + 3, in.end()}));
  Formula by_a =
      operate(Op::negative, routine.adjoint ? matrix_product(x, adjoint_of(by_b), how.method)
                                            : matrix_product(by_b, adjoint_of(x), how.method));
  Region read = columns.reduced_along(2).broadcast_to(in[1]->shape);
  if (routine.kind == Factoring::Kind::triangular_solve) {
    const int gap = routine.unit_diagonal ? 1 : 0;
    const Term numbers = diagonal_numbers(x->shape[1], x->shape[1]);
    const Term is_read = routine.lower ? is_less(numbers, 1 - gap) : is_less(gap - 1, numbers);
    by_a = choose(is_read, by_a, 0).formula;
    read = read & Region::Condition{is_read.formula};
  }
  return {{}, {by_a, {x->type, read}}, {by_b, {x->type, columns.broadcast_to(x->shape)}}};
}

}  // namespace

Cotangents through_algebra(const BackwardStep& step, const Cotangent& cotangent) {
  const Formula& node = step.node;
  if (node->as<node::Product>() != nullptr) return through_product(step, cotangent);
  if (node->as<node::Correlate>() != nullptr) return through_correlation(step, cotangent);
  const auto* how = node->as<node::Solution>();
  if (how == nullptr) return through_sparse(step, cotangent);
  if (how->routine.kind != Factoring::Kind::cholesky) return through_solve(*how, node, cotangent);
  const Region matrices = cotangent.live.region(node->shape).reduced_to({node->shape[0], 1, 1});
  return {{},
          {matrices.select(through_cholesky(how->method, node, cotangent.value)),
           {node->type, matrices.broadcast_to(node->shape)}}};
}

}  // namespace weft::detail
