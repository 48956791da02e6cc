// A user's fold along axes, as a tree of elementwise formulas. So it needs no rules of its own to
// be traced, differentiated or exported.
#include "weft/fold.hpp"

#include "ops/evaluation.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

/// One pass combines runs of this many neighbours. Longer runs take fewer launches and less memory,
/// but repeat the operation's code, and spread a subgroup's loads over more cache lines.
constexpr std::int64_t fold_radix = 8;

/// Combines each run along the axis, in order. The last run may be short.
Formula fold_of_runs(const Formula& operation, const Formula& terms, int axis) {
  const int rank = terms->shape.rank();
  const std::int64_t extent = terms->shape[axis], length = std::min(extent, fold_radix);
  const std::int64_t runs = divide_up(extent, length);
  Shape widths = filled_shape(2 * terms->shape.size(), 0);
  widths[2 * axis + 1] = runs * length - extent;
  const Formula padded = pad(terms, widths, PadMode::edge, nullptr);

  Formulas parts;
  IndexMap map = identity_map(terms->shape);
  map.shape[axis] = runs;
  for (std::int64_t i = 0; i < length; ++i) {
    map.sources[axis] = {i, length, axis};
    parts.push_back(reindex(padded, map));
  }
  const Term remaining = extent - laid_along(iota(runs), axis, rank) * length;
  for (std::int64_t gap = 1; gap < length; gap *= 2) {
    for (std::int64_t i = 0; i + gap < length; i += 2 * gap) {
      const Term both = with_sides(operation, parts[i], parts[i + gap]);
      parts[i] = extent % length == 0 ? both : choose(is_less(i + gap, remaining), both, parts[i]);
    }
  }
  return parts[0];
}

/// The result of a pass, in memory. A trace records it as an update of a new array, because the
/// planner would otherwise fuse several passes into one large kernel with scattered loads.
Formula stored(const Formula& pass, Place place) {
  if (!is_tracing()) return materialised(pass, place);
  const Formula room = read(allocate(pass->type, pass->shape, place.device));
  return plain_node(node::Update{identity_map(pass->shape)}, pass->type, pass->shape, {room, pass});
}

}  // namespace

Tensor folded(Formula terms, const Axes& axes, bool keep, const Formula& start,
              const Formula& operation) {
  const Place place = place_of(terms);
  const AxisSet reduced = axis_set(axes, terms->shape.rank(), "reduce");
  const Shape shape = reduced_shape(terms->shape, reduced, keep);
  if (count_of(terms->shape) == 0) return filled(shape, start, place);
  // Taking the last axis first keeps the terms in row-major order.
  bool is_first_pass = true;
  for (int axis = terms->shape.rank(); axis-- > 0;) {
    while (reduced[axis] && terms->shape[axis] > 1) {
      if (!std::exchange(is_first_pass, false)) terms = stored(terms, place);
      terms = fold_of_runs(operation, terms, axis);
    }
  }
  const Formula total = with_sides(operation, broadcast(start, terms->shape, "reduce"), terms);
  return evaluate(reshape(total, shape), place);
}

std::optional<Tensor> folded_if_formula(const Formula& terms, const Formula& start,
                                        Callback<Formula()> record_operation) {
  Formula operation;
  try {
    operation = record_operation();
  } catch (const TraceError&) {
    // Recording it as a kernel reports any fault other than a branch or a loop.
    return std::nullopt;
  }
  return folded(flattened(terms), {0}, false, start, operation);
}

}  // namespace weft::detail
