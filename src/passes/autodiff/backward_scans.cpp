// Derivatives of scans, which are linear recurrences that run the other way.
#include <algorithm>

#include "graph/term.hpp"
#include "passes/autodiff/backward.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

/// Shifts by one position along the axis, up or down, and fills the gap with `filler`.
Formula shifted(const Formula& x, int axis, bool up, const Formula& filler) {
  Shape edge = x->shape;
  edge[axis] = 1;
  const Formula end = broadcast(filler, edge, "grad");
  const Formula rest = part_along(x, axis, up ? 0 : 1, x->shape[axis] - (up ? 1 : 0));
  return concatenate(up ? Formulas{end, rest} : Formulas{rest, end}, axis);
}

Formula shifted_down(const Formula& x, int axis) {
  return shifted(x, axis, false, scalar(false, x->type, "grad"));
}

/// `h[i] = g[i] + conj(a[i + 1]) * h[i + 1]`, without the product where `i + 1` is not linked.
Formula carried_back(const Formula& a, const Formula& g, const Region& links, int axis) {
  const Type type = sum_type(g->type);
  Formulas operands{flipped(shifted_down(convert(operate(Op::conj, a), type), axis), axis),
                    flipped(convert(g, type), axis)};
  if (!links.is_all()) operands.push_back(flipped(shifted_down(links.full_mask(), axis), axis));
  return convert(flipped(plain_node(node::Recurrence{axis}, type, g->shape, operands), axis),
                 g->type);
}

/// The totals that the live ones depend on. Each depends on the one before it where it is linked.
Region reaching(const Region& live, const Region& links, int axis) {
  if (live.is_uniform_along(axis)) return live;
  const Shape& shape = live.shape();
  if (links.is_all() && live.is_static_along(axis)) return live.with_prefixes(axis);
  if (links.is_all()) {
    const Formula any = scan_along(flipped(live.mask(), axis), axis, Reduction::max, false);
    return Region::all(shape) & Region::Condition{flipped(any, axis)};
  }
  const Formula paths = carried_back(broadcast(scalar(1, Type::f32, "grad"), shape, "grad"),
                                     convert(live.full_mask(), Type::f32), links, axis);
  return Region::all(shape) & Region::Condition{is_less(0, paths)};
}

/// The links that the cotangent of a live total passes through.
Region live_links(const Region& links, const Region& reached) {
  return reached.is_all() ? links : links & Region::Condition{reached.mask()};
}

Cotangents through_recurrence(const Formula& node, const Cotangent& g) {
  const Formulas& in = node->operands;
  const int axis = node->as<node::Recurrence>()->axis;
  const Region all = Region::all(node->shape);
  const Region links = in.size() > 2 ? all & Region::Condition{in[2]} : all;
  const Region reached = reaching(g.live.region(node->shape), links, axis);
  const Region passed = live_links(links, reached);
  const Formula h = carried_back(in[0], g.value, passed, axis);
  const Formula before = shifted(node, axis, true, scalar(false, node->type, "grad"));
  return {{passed.select(h * call(Op::conj, before)), {node->type, passed}},
          {h, {node->type, reached}}};
}

/// `g` and `live` are those of the inclusive totals.
Cotangent through_operation(const BackwardStep& step, const Formula& g, const Region& live) {
  const Formula& node = step.node;
  const node::Scan& scan = *node->as<node::Scan>();
  const Formula& terms = node->operands[0];
  const Formula& operation = node->operands[1];
  const Type type = operation->type;
  const Shape& shape = node->shape;
  const bool has_start = node->operands.size() > 2;
  // With no start the first total is the first term, and the operation's slopes there go unused.
  const Formula start =
      has_start ? convert(node->operands[2], node->type) : part_along(terms, scan.axis, 0, 1);
  const Formula before = scan.exclusive ? node : shifted(node, scan.axis, true, start);
  const Formulas sides{plain_node(node::Mark{}, type, shape, {convert(before, type)}),
                       plain_node(node::Mark{}, type, shape, {convert(terms, type)})};
  // Where a side is dead, the operation has not chosen it.
  const Cotangents found = backward({with_sides(operation, sides[0], sides[1])},
                                    {{broadcast(scalar(true, type, "grad"), shape, "grad")}}, sides,
                                    {Hazard::singular, Hazard::singular}, {});
  const auto slope = [&](int side) {
    return found[side].value ? convert(found[side].value, type) : zeros_of(type, shape);
  };
  const Region links = found[0].liveness().region(shape);
  const Region reached = reaching(live, links, scan.axis);
  const Term h = carried_back(operate(Op::conj, slope(0)), convert(g, type),
                              live_links(links, reached), scan.axis);
  const Term is_first = is_equal(laid_along(iota(shape[scan.axis]), scan.axis, shape.rank()), 0);
  Region chosen = found[1].liveness().region(shape);
  if (!has_start) chosen = chosen | (Region::all(shape) & Region::Condition{is_first});
  chosen = live_links(chosen, reached);
  const Term given = has_start ? h * slope(1) : choose(is_first, h, h * slope(1));
  return {convert(chosen.select(given), node->type), {node->type, chosen}};
}

/// An inclusive scan as a tree of elementwise formulas: it combines pairs, scans those, and fills
/// in the totals between. That applies the operation fewer than twice for each term.
Formula scan_by_pairs(const Formula& operation, const Formula& terms, int axis) {
  const std::int64_t extent = terms->shape[axis];
  if (extent == 1) return terms;
  const auto alternate = [&](std::int64_t first, std::int64_t count) {
    IndexMap map = identity_map(terms->shape);
    map.shape[axis] = count;
    map.sources[axis] = {first, 2, axis};
    return map;
  };
  const auto updated = [&](const Formula& base, const IndexMap& map, const Formula& values) {
    return plain_node(node::Update{map}, terms->type, terms->shape, {base, values});
  };
  const IndexMap odd = alternate(1, extent / 2), even = alternate(2, (extent - 1) / 2);
  const Formula pairs =
      with_sides(operation, reindex(terms, alternate(0, extent / 2)), reindex(terms, odd));
  const Formula totals = scan_by_pairs(operation, pairs, axis);
  Formula partial = updated(terms, odd, totals);
  if (extent == 2) return partial;
  return updated(
      partial, even,
      with_sides(operation, part_along(totals, axis, 0, even.shape[axis]), reindex(terms, even)));
}

/// Differentiates the scan as a tree, for an operation whose slope is not one number.
Cotangents through_tree(const BackwardStep& step, const Cotangent& cotangent) {
  const Formulas& in = step.node->operands;
  const node::Scan& scan = *step.node->as<node::Scan>();
  const Type type = in[1]->type;
  const Formula source = plain_node(node::Mark{}, in[0]->type, in[0]->shape, {in[0]});
  Formula terms = convert(source, type);
  if (in.size() > 2) {
    const std::int64_t extent = terms->shape[scan.axis];
    const Formula first = part_along(terms, scan.axis, 0, 1);
    const Formula start = broadcast(convert(in[2], type), first->shape, "grad");
    terms = scan.exclusive ? shifted(terms, scan.axis, true, start)
                           : concatenate({with_sides(in[1], start, first),
                                          part_along(terms, scan.axis, 1, extent)},
                                         scan.axis);
  }
  const Formula totals = convert(scan_by_pairs(in[1], terms, scan.axis), step.node->type);
  return backward({totals}, {cotangent}, {source}, {step.beyond[0]}, step.sweep);
}

}  // namespace

Cotangents through_scan(const BackwardStep& step, const Cotangent& cotangent) {
  const Formula& node = step.node;
  const auto* scan = node->as<node::Scan>();
  if (scan == nullptr) return through_recurrence(node, cotangent);
  const Formula& operation = node->operands[1];
  const Type type = operation->type;
  const auto* apply = operation->as<node::Apply>();
  const auto is_side = [](const Formula& side) { return side->as<node::Traced>() != nullptr; };
  const bool is_plain = apply != nullptr && std::ranges::all_of(operation->operands, is_side) &&
                        operation->operands.front()->as<node::Traced>()->index !=
                            operation->operands.back()->as<node::Traced>()->index;
  if (step.varies[1])
    throw Unsupported(
        "grad: the operation of a scan captures a value that is being differentiated. Scan structs "
        "that hold it as a field.");
  if (is_record(type) || (is_complex(type) && !is_plain)) return through_tree(step, cotangent);
  const int axis = scan->axis;
  const Shape& shape = node->shape;
  Formula g = cotangent.value;
  Region live = cotangent.live.region(shape);
  if (scan->exclusive) {
    if (shape[axis] == 1) return {};
    g = shifted_down(g, axis);
    IndexMap earlier = identity_map(shape);
    --earlier.shape[axis];
    IndexMap later = earlier;
    later.sources[axis] = {1, 1, axis};
    live = live.reindexed(later).placed(earlier, shape);
  }
  if (!is_plain || apply->op != Op::add) return {through_operation(step, g, live)};
  return {{flipped(scan_along(flipped(g, axis), axis, Reduction::sum, false), axis),
           {node->type, reaching(live, Region::all(shape), axis)}}};
}

}  // namespace weft::detail
