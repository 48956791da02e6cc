// Sorts, and the operations on sorted elements: top_k, searchsorted, isin and unique.
#include "weft/sort.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "ops/evaluation.hpp"
#include "ops/scatter/scatter.hpp"
#include "ops/sort/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

void require_order(const Formula& keys, const char* operation) {
  if (kind_of(keys->type) <= Kind::floating) return;
  throw Unsupported(
      text("{}: these elements have no order. Sort by a key, such as abs(x).", operation));
}

/// Whether each of some sorted elements differs from the one before it. NaNs are all alike.
Formula starts_of_runs(const Formula& keys) {
  const Formula before = pad(part_along(keys, 0, 0, keys->shape[0] - 1), {1, 0}, PadMode::constant,
                             scalar(false, keys->type, "unique"));
  const Term alike = is_equal(keys, before) | call(Op::isnan, before);
  return call(Op::logical_not, alike) | is_equal(iota(keys->shape[0]), 0);
}

Formula insertion_points(const Formula& sorted, const Formula& values, bool with_equals) {
  // Unlike arithmetic, a search must not round integers to a narrow floating type.
  Type type = promote(sorted->type, values->type);
  if (kind_of(type) == Kind::floating &&
      std::max(kind_of(sorted->type), kind_of(values->type)) == Kind::integer) {
    // No type holds both uint64 and signed numbers, but a value beyond the vector's type is beyond
    // the vector.
    const bool has_sign = is_signed(sorted->type);
    const Term beyond = has_sign ? call(Op::greater, values, INT64_MAX) : is_less(values, 0);
    return choose(beyond, has_sign ? sorted->shape[0] : 0,
                  search(sorted, convert(values, integer_type(has_sign, 8)), with_equals));
  }
  if (!widens(sorted->type, type) || !widens(values->type, type)) type = Type::f64;
  return search(sorted, convert(values, type), with_equals);
}

/// A sorted vector of real numbers.
struct SortedSet {
  SortedSet(const Formula& members, Place place)
      : sorted(materialised(sort_along(members, 0, {false, false}), place)) {}

  Term position(const Formula& x) const { return insertion_points(sorted, x, false); }
  Term has(const Formula& x) const {
    return is_less(position(x), insertion_points(sorted, x, true)) & is_equal(x, x);
  }

  Formula sorted;
};

Formula is_member(const Formula& values, const Formula& set, Place place) {
  if (!is_complex(values->type) && !is_complex(set->type)) return SortedSet(set, place).has(values);
  // Complex numbers have no order, so each becomes the pair of the positions of its two parts.
  const auto re = [](const Formula& x) { return operate(Op::real, x); };
  const auto im = [](const Formula& x) { return operate(Op::imag, x); };
  const SortedSet reals(re(set), place), imaginaries(im(set), place);
  const auto key = [&](const Formula& x) {
    return reals.position(re(x)) * set->shape[0] + imaginaries.position(im(x));
  };
  return reals.has(re(values)) & imaginaries.has(im(values)) &
         SortedSet(key(set), place).has(key(values));
}

}  // namespace

Tensor sorted(Formula keys, Bound axis, bool descending, bool gives_positions) {
  const char* name = gives_positions ? "argsort" : "sort";
  require_order(keys, name);
  const int along = axis_or_flatten(keys, axis, name);
  return evaluate(sort_along(std::move(keys), along, {gives_positions, descending}));
}

std::array<Tensor, 2> sorted_by_key(const Formula& keys, const Formula& values, std::int64_t axis,
                                    bool descending) {
  constexpr const char* name = "sort_by_key";
  require_order(keys, name);
  const Place place = result_place({keys, values}, name);
  const int along = normal_axis(axis, values->shape.rank(), name);
  const bool are_alike = keys->shape == values->shape;
  if (!are_alike && keys->shape != Shape{values->shape[along]}) {
    throw ShapeError(text(
        "{}: the keys {} need the shape of the values {}, or to be a vector as long as axis {}.",
        name, to_string(keys->shape), to_string(values->shape), along));
  }
  const Formula known = materialised(keys, place);
  const int key_axis = are_alike ? along : 0;
  const Formula order = materialised(sort_along(known, key_axis, {true, descending}), place);
  return {evaluate(gather_along(known, order, key_axis), place),
          evaluate((are_alike ? gather_along : gather)(values, order, along), place)};
}

std::array<Tensor, 2> top_k(const Formula& keys, std::int64_t count, std::int64_t axis,
                            bool descending) {
  require_order(keys, "top_k");
  const Place place = place_of(keys);
  const int along = normal_axis(axis, keys->shape.rank(), "top_k");
  if (count < 0 || count > keys->shape[along]) {
    throw ShapeError(text("top_k: k is {}, and axis {} of {} has {} elements.", count, along,
                          to_string(keys->shape), keys->shape[along]));
  }
  const Formula known = materialised(keys, place);
  const Tensor positions = evaluate(first_positions_along(known, along, count, descending), place);
  return {evaluate(gather_along(known, read(positions), along), place), positions};
}

Tensor searched(const Formula& sorted, const Formula& values, bool with_equals) {
  for (const Formula& operand : {sorted, values}) require_order(operand, "searchsorted");
  if (sorted->shape.rank() != 1)
    throw ShapeError(
        text("searchsorted: it searches a vector, and the shape is {}.", to_string(sorted->shape)));
  return evaluate(insertion_points(sorted, values, with_equals));
}

Tensor membership(const Formula& values, const Formula& set) {
  const Place place = result_place({values, set}, "isin");
  return evaluate(is_member(values, flattened(set), place), place);
}

UniqueParts unique_parts(const Formula& keys, bool with_positions, bool with_counts) {
  require_order(keys, "unique");
  const Place place = place_of(keys);
  const std::int64_t count = count_of(keys->shape);
  if (count == 0) {
    return {allocate(keys->type, {0}, place), allocate(Type::i64, {0}, place),
            allocate(Type::i64, keys->shape, place), allocate(Type::i64, {0}, place)};
  }
  const Formula flat = flattened(keys);
  const Formula order =
      with_positions ? materialised(sort_along(flat, 0, {true, false}), place) : nullptr;
  const Formula in_order =
      materialised(order ? gather(flat, order, 0) : sort_along(flat, 0, {false, false}), place);
  const Formula starts = materialised(starts_of_runs(in_order), place);
  const Selection selection(starts, place);

  UniqueParts parts{selection.pick(in_order, place), {}, {}, {}};
  if (with_positions) {
    parts.indices = selection.pick(order, place);
    parts.inverse = allocate(Type::i64, {count}, place);
    const Formula runs = convert(selection.ranks(), Type::i64) - call(Op::logical_not, starts);
    scatter_along(parts.inverse, order, runs, 0, node::Scatter::Mode::distinct);
    parts.inverse.layout = dense_layout(Type::i64, keys->shape);
  }
  if (with_counts) {
    const Formula begins = read(selection.positions(place.device));
    const Formula ends = pad(part_along(begins, 0, 1, selection.count()), {0, 1}, PadMode::constant,
                             scalar(count, Type::i64, "unique"));
    parts.counts = evaluate(ends - begins, place);
  }
  return parts;
}

}  // namespace weft::detail
