// Reads and writes a few elements of a cotangent and of its masks, in forms that can run in place.
#include <set>

#include "graph/term.hpp"
#include "passes/autodiff/sparse_access.hpp"

namespace weft::detail {
namespace {

using ScatterMode = node::Scatter::Mode;

/// The ranges of an element's bytes within which neither liveness changes.
std::vector<std::pair<int, int>> uniform_bytes(const Liveness& a, const Liveness& b, Type type) {
  std::set<int> edges{0, size_of(type)};
  for (const Liveness* live : {&a, &b}) {
    for (const Liveness::Part& part : live->parts_of(type, {}))
      edges.insert({part.begin, part.end});
  }
  std::vector<std::pair<int, int>> ranges;
  for (auto edge = edges.begin(); *edge < size_of(type); ++edge)
    ranges.emplace_back(*edge, *std::next(edge));
  return ranges;
}

/// The mask keeps extent 1 along each other axis on which neither region depends.
Region region_after(const SparseAccess& access, const Region& before, const Region& values) {
  const bool adds = access.mode == ScatterMode::add;
  if (adds ? before.is_all() || values.is_empty()
           : (before.is_all() && values.is_all()) || (before.is_empty() && values.is_empty()))
    return before;
  const Formula old = before.mask(), fresh = values.mask();
  Shape points = broadcast_shapes(access.positions->shape, fresh->shape, "grad");
  for (int axis = 0; axis < points.rank(); ++axis)
    points[axis] = std::max(points[axis], old->shape[axis]);
  Shape lines = points;
  lines[access.axis] = access.shape[access.axis];
  points[access.axis] = access.points[access.axis];
  const Formula positions = adds ? choose(fresh, access.positions, -1).formula : access.positions;
  const Formula truth = adds ? scalar(true, Type::b8, "grad") : fresh;
  const Formula mask = scattered(
      broadcast(old, lines, "grad"), broadcast(positions, points, "grad"),
      broadcast(truth, points, "grad"), access.axis, adds ? ScatterMode::distinct : access.mode);
  return Region::all(access.shape) & Region::Condition{mask};
}

Formula value_after(const SparseAccess& access, const Formula& base, const Formula& values) {
  const Formula positions = broadcast(access.positions, access.points, "grad");
  const auto scatter = [&](const Formulas& both) {
    return scattered(both[0], positions, both[1], access.axis, access.mode);
  };
  if (access.mode != ScatterMode::add || !is_record(base->type)) return scatter({base, values});
  if (access.points[access.axis] > 1) return apply_linear({base, values}, scatter);
  // Structs have no atomic addition, but one slice repeats no position.
  const Formula sum = add_to_sum({gather_along(base, positions, access.axis)}, values)[0];
  return scattered(base, positions, sum, access.axis, ScatterMode::distinct);
}

}  // namespace

Cotangent reshaped(const Cotangent& cotangent, const Shape& shape) {
  if (!cotangent.value) return {};
  Cotangent made{reshape(cotangent.value, shape), cotangent.live};
  if (!made.live.parts) return made;
  for (Liveness::Part& part : *made.live.parts) part.region = part.region.reshaped(shape);
  return made;
}

Cotangent read_at(const SparseAccess& access, const Cotangent& whole, const Shape& shape) {
  if (!whole.value) return {};
  const auto [value, live] = reshaped(whole, access.shape);
  const int axis = access.axis;
  Cotangent taken{gather_along(value, access.positions, axis), Liveness::dead()};
  // A gather reads element 0 at position -1, but a scatter writes nothing there.
  Region named = Region::all(access.points);
  if (access.values) {
    named = named & Region::Condition{is_less(access.positions, 0), false};
    taken.value = named.select(taken.value);
  }
  for (const auto& [begin, end, region] : live.parts_of(access.whole->type, access.shape)) {
    const Formula mask = region.mask();
    const Formula read = mask->shape[axis] > 1 ? gather_along(mask, access.positions, axis) : mask;
    taken.live.add({begin, end, region.is_all() ? named : named & Region::Condition{read}});
  }
  if (live.is_all() && named.is_all()) taken.live = {};
  return reshaped(taken, shape);
}

Cotangent written_at(const SparseAccess& access, const Cotangent& whole, const Cotangent& values) {
  if (!values.value && (!whole.value || access.mode == ScatterMode::add))
    return reshaped(whole, access.whole->shape);
  const Type type = sum_type(access.whole->type);
  const Cotangent base = reshaped(whole, access.shape), fresh = reshaped(values, access.points);
  const auto value_of = [&](const Cotangent& cotangent, const Shape& shape) {
    return cotangent.value ? convert(cotangent.value, type) : zeros_of(type, shape);
  };
  Cotangent made{value_after(access, value_of(base, access.shape), value_of(fresh, access.points)),
                 Liveness::dead()};
  bool is_all = true;
  for (const auto& [begin, end] :
       uniform_bytes(base.liveness(), fresh.liveness(), access.whole->type)) {
    Region region = region_after(access, base.liveness().region(access.shape, begin, end),
                                 fresh.liveness().region(access.points, begin, end));
    is_all = is_all && region.is_all();
    made.live.add({begin, end, std::move(region)});
  }
  if (is_all) made.live = {};
  return reshaped(made, access.whole->shape);
}

}  // namespace weft::detail
