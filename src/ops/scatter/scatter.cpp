// Writing at positions and under masks.
#include "ops/scatter/scatter.hpp"

#include "core/layout.hpp"
#include "ops/evaluation.hpp"
#include "support/text.hpp"
#include "weft/indexing.hpp"

namespace weft::detail {

using Mode = node::Scatter::Mode;

namespace {

/// In a trace the mask is not known yet, so a wrong count is reported like a bad index.
void place_traced(const Tensor& destination, const Formula& mask, const Formula& values) {
  const std::int64_t count = count_of(values->shape);
  if (count == 1) return put_where(destination, mask, reshape(values, {}));
  const Formula chosen =
      flattened(convert(mask_for(destination.layout.shape, mask, "place"), Type::i64));
  const Formula surplus = reshape(reduce(Reduction::sum, chosen, std::nullopt, 0), {}) - count;
  const Formula checked_zero =
      checked(surplus, 1, false, "place: the mask chooses {} elements more than there are values.");
  const Formula ranks = call(Op::minimum, scan_along(chosen, 0, Reduction::sum, true), count - 1);
  const Formula source =
      count > 0 ? gather(flattened(values), reshape(ranks, destination.layout.shape), 0)
                : read(destination);
  put_where(destination, reshape(chosen, destination.layout.shape) & is_equal(checked_zero, 0),
            source);
}

/// Sums of 16-bit floats stall once a term is below half a unit in the last place, so the values
/// for each element are added up as floats, and rounded once.
void add_as_floats(const Tensor& destination, const Formula& positions, const Formula& values,
                   const Shape& points, int axis) {
  const Type type = destination.layout.type;
  const std::int64_t extent = destination.layout.shape[axis];
  const Formula terms = convert(broadcast(values, points, "scatter"), Type::f32);
  // A float copy of the destination costs less than a sort, unless the destination is far larger
  // than the values. The sort's segmented sum is a scan of structs, which has no derivative.
  constexpr std::int64_t max_copied_per_value = 16;
  if (extent <= max_copied_per_value * points[axis] || is_differentiating()) {
    const Tensor sums =
        evaluate(convert(read(destination), Type::f32), Place(place_of(destination).device));
    scatter_along(sums, positions, terms, axis, Mode::add);
    return assign(destination, convert(read(sums), type));
  }
  const PositionRuns runs = runs_of(positions, extent, axis);
  const Formula sums = gather_along(read(destination), runs.ends, axis) +
                       sums_of_runs(runs.sorted, gather_along(terms, runs.order, axis), axis);
  scatter_along(destination, runs.ends, convert(sums, type), axis, Mode::distinct);
}

/// The derivative of a scatter's minima or maxima is that of the mean of the values which tie.
Formula differentiable_extrema(const Formula& base, const Formula& positions, const Formula& values,
                               int axis, Mode mode) {
  const Term best = detach(scattered(detach(base), positions, detach(values), axis, mode));
  const auto ties = [](const Term& x, const Term& with) {
    return is_equal(x, with) | call(Op::isnan, x);
  };
  const Term kept = ties(base, best), won = ties(values, gather_along(best, positions, axis));
  const auto total = [&](const Term& of_base, const Term& of_values) -> Term {
    const Type type = promote(base->type, Type::f32);
    return scattered(convert(of_base, type), positions, convert(of_values, type), axis, Mode::add);
  };
  const Term mean = total(choose(kept, base, 0), choose(won, values, 0)) / total(kept, won);
  return with_derivatives_of(best, convert(mean, base->type));
}

}  // namespace

void scatter_along(const Tensor& destination, Formula positions, Formula values, int axis,
                   Mode mode) {
  Shape points = destination.layout.shape;
  points[axis] = positions->shape[axis];
  if (count_of(points) == 0 || count_of(destination.layout.shape) == 0) return;
  if (mode == Mode::add && is_half(destination.layout.type) && points[axis] > 1)
    return add_as_floats(destination, positions, values, points, axis);
  const Place place = place_of(destination);
  for (Formula* operand : {&positions, &values}) {
    if (!is_tracing() && may_read(*operand, destination))
      *operand = read(evaluate(*operand, Place(place.device)));
  }
  // Repeated positions do no harm if all values are equal, but a derivative must count each once.
  const bool may_conflict =
      points[axis] > 1 && (count_of(values->shape) > 1 || is_differentiating());
  if (mode == Mode::in_order && !may_conflict && (is_tracing() || !place.device.is_cpu()))
    mode = Mode::distinct;
  values = broadcast(values, points, "scatter");
  if (node::Scatter{axis, mode}.is_extremum() && is_differentiating() &&
      kind_of(values->type) == Kind::floating) {
    return run_statement(
        destination,
        differentiable_extrema(read(destination), broadcast(positions, points, "scatter"), values,
                               axis, mode));
  }
  if (mode == Mode::in_order && is_tracing()) {
    return run_statement(destination,
                         scattered_in_order(read(destination), positions, values, axis));
  }
  if (mode == Mode::in_order && !place.device.is_cpu()) {
    const PositionRuns runs = runs_of(positions, destination.layout.shape[axis], axis);
    return scatter_along(destination, runs.ends, gather_along(values, runs.order, axis), axis,
                         Mode::distinct);
  }
  run_statement(
      destination,
      make_node(node::Scatter{axis, mode}, destination.layout.type, destination.layout.shape,
                {values, broadcast(positions, points, "scatter")}, "scatter"));
}

void scatter(Scattering kind, const Tensor& destination, Formula indices, Formula values,
             Bound axis) {
  constexpr std::pair<const char*, Mode> kinds[] = {
      {"scatter", Mode::in_order},        {"scatter_add", Mode::add},
      {"put_along_axis", Mode::in_order}, {"add_along_axis", Mode::add},
      {"scatter_min", Mode::minimum},     {"scatter_max", Mode::maximum}};
  const auto [name, mode] = kinds[static_cast<int>(kind)];
  check_writable(destination, name);
  result_place({read(destination), indices, values}, name);
  const Shape flat{count_of(destination.layout.shape)};
  if (!axis && !reshaped_layout(destination.layout, flat)) {
    const Tensor dense = evaluate(read(destination), Place(place_of(destination).device));
    scatter(kind, dense, std::move(indices), std::move(values), axis);
    return assign(destination, read(dense));
  }
  const Tensor target = axis ? destination : reshaped(destination, flat);
  const Shape& whole = target.layout.shape;
  const int along = normal_axis(axis.value_or(0), whole.rank(), name);

  Shape points = whole;
  if (kind != Scattering::put_along && kind != Scattering::add_along) {
    points[along] = count_of(indices->shape);
    const Shape taken = taken_shape(whole, indices->shape, along);
    check_shape(taken, name);
    const Formula each = broadcast(values, taken, name);
    values = count_of(values->shape) == 1 ? reshape(values, {}) : reshape(each, points);
    indices = laid_along(flattened(indices), along, whole.rank());
  } else if (indices->shape.rank() != whole.rank()) {
    throw ShapeError(text("{}: the indices {} need the rank of the array {}. Did you mean scatter?",
                          name, to_string(indices->shape), to_string(whole)));
  } else {
    points[along] = indices->shape[along];
    check_shape(points, name);
    for (const Formula& operand : {indices, values}) broadcast_map(operand->shape, points, name);
  }
  scatter_along(target, checked(indices, whole, along, false, name), values, along, mode);
}

void put_where(const Tensor& destination, const Formula& mask, const Formula& values) {
  result_place({read(destination), mask, values}, "putmask");
  assign(destination,
         choose(mask_for(destination.layout.shape, mask, "putmask"),
                broadcast(values, destination.layout.shape, "putmask"), read(destination)));
}

void place_values(const Tensor& destination, const Formula& mask, const Formula& values) {
  check_writable(destination, "place");
  const Place place = result_place({read(destination), mask, values}, "place");
  if (is_tracing()) return place_traced(destination, mask, values);
  const Selection selection(mask_for(destination.layout.shape, mask, "place"), place);
  const std::int64_t count = count_of(values->shape);
  if (count != selection.count() && count != 1) {
    throw ShapeError(text("place: the mask chooses {} elements, and there are {} values.",
                          selection.count(), count));
  }
  if (selection.count() == 0) return;
  const Formula ranks = convert(call(Op::minimum, selection.ranks(), count - 1), Type::i64);
  put_where(destination, mask,
            gather(flattened(values), reshape(ranks, destination.layout.shape), 0));
}

}  // namespace weft::detail
