// Nodes that StableHLO lacks, in terms of those that it has.
#include <cmath>

#include "core/layout.hpp"
#include "graph/bisection.hpp"
#include "graph/dense_views.hpp"
#include "graph/term.hpp"
#include "passes/select_implementation.hpp"
#include "passes/simplify.hpp"
#include "stablehlo/nodes.hpp"
#include "support/text.hpp"

namespace weft::detail::hlo {
namespace {

/// Turns positions along an axis of `shape` into positions in row-major order. The other axes of
/// `shape` are the first and the last of the positions.
Formula flat_along(const Formula& positions, const Shape& shape, int axis) {
  const Shape dense = dense_layout(Type::u8, shape).strides;
  IndexMap others{positions->shape, {}};
  for (int i = 0; i < shape.rank(); ++i) {
    const int in_positions = i < axis ? i : i + positions->shape.rank() - shape.rank();
    others.sources.push_back({0, i == axis ? 0 : 1, i == axis ? 0 : in_positions});
  }
  return positions * dense[axis] + flat_positions_of(others, shape);
}

Formula gathered(const Formula& source, const Formula& flat_positions) {
  return plain_node(node::Gather{0}, source->type, flat_positions->shape,
                    {flattened(source), flat_positions});
}

Formula scattered_flat(const Formula& base, const Formula& positions, const Formula& values,
                       node::Scatter::Mode mode) {
  return reshape(scattered(flattened(base), flattened(positions), flattened(values), 0, mode),
                 base->shape);
}

class Expander {
 public:
  explicit Expander(const Formula& node) : whole_(node), node_(*node), in_(node->operands) {}

  template <class Action>
  Formula operator()(const Action& /*action*/) const {
    return whole_;
  }

  Formula operator()(const node::Reindex& moved) const {
    AxisSet walked;
    for (const IndexMap::Source& source : moved.map.sources) {
      if (source.step != 0 && walked[source.axis])
        return gathered(in_[0], flat_positions_of(moved.map, in_[0]->shape));
      if (source.step != 0) walked.set(source.axis);
    }
    return whole_;
  }

  Formula operator()(const node::Update& update) const {
    if (!takes_box(update.map))
      return scattered_flat(in_[0], flat_positions_of(update.map, node_.shape), in_[1],
                            node::Scatter::Mode::distinct);
    const auto [box, corner] = as_box(in_[1], update.map);
    IndexMap map = identity_map(box->shape);
    for (int axis = 0; axis < corner.rank(); ++axis) map.sources[axis].start = corner[axis];
    return plain_node(node::Update{map}, node_.type, node_.shape, {in_[0], box});
  }

  Formula operator()(const node::Extend& extend) const {
    const std::int64_t extent = node_.shape[extend.axis];
    if (extend.mode == PadMode::wrap && node_.shape == in_[0]->shape) {
      const std::int64_t cut = (extent - extend.shift % extent) % extent;
      return concatenate(
          {part_along(in_[0], extend.axis, cut, extent), part_along(in_[0], extend.axis, 0, cut)},
          extend.axis);
    }
    const Formula positions =
        laid_along(extended_positions(node_), extend.axis, node_.shape.rank());
    return gathered(
        in_[0], flat_along(broadcast(positions, node_.shape, "pad"), in_[0]->shape, extend.axis));
  }

  Formula operator()(const node::Check& check) const {
    const Term index =
        convert(in_[0]->type == Type::u64 ? call(Op::minimum, in_[0], INT64_MAX).formula : in_[0],
                Type::i64);
    const Term position =
        check.wraps ? choose(is_less(index, 0), index + check.extent, index) : index;
    return choose(is_less(-1, position) & is_less(position, check.extent), position, -1);
  }

  Formula operator()(const node::Gather& gather) const {
    return gathered(in_[0], flat_along(call(Op::maximum, in_[1], 0), in_[0]->shape, gather.axis));
  }

  Formula operator()(const node::Scatter& scatter) const {
    const Term positions = choose(is_less(in_[1], 0), count_of(node_.shape),
                                  flat_along(in_[1], node_.shape, scatter.axis));
    return scattered_flat(in_[2], positions, in_[0], scatter.mode);
  }

  Formula operator()(const node::Search& search) const {
    return search_by_gathers(in_[0], in_[1], search.with_equals);
  }

  Formula operator()(const node::Reduce& reduction) const {
    if (reduction.reduction != Reduction::argmin && reduction.reduction != Reduction::argmax)
      return whole_;
    const Formula& terms = in_[0];
    Shape reduced = terms->shape;
    for (int axis = 0; axis < reduced.rank(); ++axis) reduced[axis] /= node_.shape[axis];
    const Formula extreme =
        plain_node(node::Reduce{seeks_least(reduction.reduction) ? Reduction::min : Reduction::max},
                   terms->type, node_.shape, {terms});
    const Term places = choose(is_equal(terms, extreme) | call(Op::isnan, terms),
                               reshape(iota(count_of(reduced)), reduced), INT64_MAX);
    return plain_node(node::Reduce{Reduction::min}, Type::i64, node_.shape, {places});
  }

  /// The Hillis-Steele scan: each round combines totals that are twice as far apart.
  Formula operator()(const node::Scan& scan) const {
    const std::int64_t extent = node_.shape[scan.axis];
    Formula totals = convert(in_[0], in_[1]->type);
    if (in_.size() > 2) {
      Shape edge = node_.shape;
      edge[scan.axis] = 1;
      totals =
          concatenate({broadcast(convert(in_[2], totals->type), edge, "scan"), totals}, scan.axis);
    }
    const std::int64_t length = totals->shape[scan.axis];
    for (std::int64_t gap = 1; gap < length; gap *= 2) {
      const Formula later = with_sides(in_[1], part_along(totals, scan.axis, 0, length - gap),
                                       part_along(totals, scan.axis, gap, length));
      totals = concatenate({part_along(totals, scan.axis, 0, gap), later}, scan.axis);
    }
    const std::int64_t start = scan.exclusive ? 0 : length - extent;
    return convert(part_along(totals, scan.axis, start, start + extent), node_.type);
  }

 private:
  const Formula& whole_;
  const Node& node_;
  const Formulas& in_;
};

/// Null if the node has a StableHLO form of its own.
Formula exportable(const OpDef& op, const Formula& node) {
  if (op.has_hlo(*node)) return nullptr;
  if (Formula image = op.decompose(node)) return image;
  throw Unsupported(text(
      "to_stablehlo: {} has no form in StableHLO. Compute it outside, and pass it in.", op.name()));
}

Formula expanded(const Formula& node) {
  const bool is_empty = count_of(node->shape) == 0 && !is_multi_output(*node) &&
                        node->as<node::Parameter>() == nullptr;
  if (is_empty || node->as<node::Undef>() != nullptr) return zeros_like(node);
  return std::visit(Expander(node), node->action);
}

Formula separate_nan_test(const Formula& node) {
  const auto* reduce = node->as<node::Reduce>();
  if (reduce == nullptr || !needs_order(reduce->reduction) || kind_of(node->type) != Kind::floating)
    return node;
  const Formula has_nan = plain_node(node::Reduce{Reduction::max}, Type::b8, node->shape,
                                     {call(Op::isnan, node->operands[0])});
  return choose(has_nan, std::nan(""), node);
}

}  // namespace

Function expanded_for_export(const Function& function) {
  Function plain = rewritten_deeply(simplified(function), [] { return replacing_ops(exportable); });
  plain = simplified(rewritten_deeply(plain, [] { return expanded; }));
  // Two views may have merged into a diagonal.
  return rewritten_deeply(plain, [] {
    return [](const Formula& node) {
      return node->as<node::Reindex>() != nullptr ? expanded(node) : node;
    };
  });
}

Function with_separate_nan_test(const Function& expanded) {
  return rewritten_deeply(expanded, [] { return separate_nan_test; });
}

}  // namespace weft::detail::hlo
