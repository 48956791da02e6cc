// The reverse-mode rule of each core kind of array node.
#include "graph/dense_views.hpp"
#include "graph/term.hpp"
#include "passes/autodiff/added_slices.hpp"
#include "passes/autodiff/backward.hpp"
#include "passes/autodiff/derivatives.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using Mode = node::Scatter::Mode;

class ArrayRules {
 public:
  ArrayRules(const BackwardStep& step, const Cotangent& cotangent)
      : step_(step),
        node_(*step.node),
        first_(node_.operands[0]),
        g_(cotangent.value),
        live_(cotangent.live) {}

  template <class Action>
  Formulas operator()(const Action& /*action*/) const {
    throw_bug("a node that varies has no rule for its derivative");
  }

  Formulas operator()(const node::Mark& /*mark*/) const { return {g_}; }
  Formulas operator()(const node::Convert& /*convert*/) const {
    return {convert(g_, first_->type)};
  }
  Formulas operator()(const node::Reshape& /*reshape*/) const {
    return {reshape(g_, first_->shape)};
  }

  Formulas operator()(const node::Apply& /*apply*/) const {
    Formulas given(node_.operands.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (step_.varies[i]) given[i] = operand_cotangent(step_.node, i, g_);
      if (given[i]) given[i] = summed_to(where_live(given[i], i), node_.operands[i]->shape);
    }
    return given;
  }

  Formulas operator()(const node::Extract& part) const {
    check_same_floats(first_->type, part.offset, node_.type);
    return {insert(scalar(false, first_->type, "grad"), part.offset, g_)};
  }
  Formulas operator()(const node::Insert& part) const {
    const Formula& field = node_.operands[1];
    if (step_.varies[1]) check_same_floats(node_.type, part.offset, field->type);
    return {
        step_.varies[0]
            ? summed_to(insert(g_, part.offset, scalar(false, field->type, "grad")), first_->shape)
            : nullptr,
        step_.varies[1] ? summed_to(extract(g_, part.offset, field->type), field->shape) : nullptr};
  }

  Formulas operator()(const node::Reindex& moved) const {
    IndexMap map = moved.map;
    Shape walked;
    walked.resize(map.shape.size(), 1);
    for (const IndexMap::Source& source : map.sources) {
      if (source.step != 0) walked[source.axis] = map.shape[source.axis];
    }
    map.shape = walked;
    const Formula part = summed_to(g_, walked);
    if (Formula slices = slices_in_view(first_, map, part)) return {std::move(slices)};
    if (!takes_box(map))
      return {
          plain_node(node::Update{map}, first_->type, first_->shape, {zeros_like(first_), part})};
    // Unlike an update, a border of zeros fuses with the sum that it joins.
    const auto [box, corner] = as_box(part, map);
    Shape widths;
    for (int axis = 0; axis < corner.rank(); ++axis) {
      widths.push_back(corner[axis]);
      widths.push_back(first_->shape[axis] - corner[axis] - box->shape[axis]);
    }
    return {pad(box, widths, PadMode::constant, scalar(false, box->type, "grad"))};
  }

  Formulas operator()(const node::Update& update) const {
    return {plain_node(update, g_->type, node_.shape, {g_, zeros_of(g_->type, update.map.shape)}),
            reindex(g_, update.map)};
  }

  Formulas operator()(const node::Extend& extend) const {
    if (extend.mode == PadMode::wrap && node_.shape == first_->shape)
      return {roll(g_, {-extend.shift}, Axes{extend.axis})};
    const Formula positions =
        laid_along(extended_positions(node_), extend.axis, node_.shape.rank());
    return {added_at(broadcast(positions, node_.shape, "grad"), g_, extend.axis)};
  }

  Formulas operator()(const node::Concatenate& joined) const {
    Formulas given;
    for (std::int64_t start = 0; const Formula& part : node_.operands) {
      given.push_back(part_along(g_, joined.axis, start, start + part->shape[joined.axis]));
      start += part->shape[joined.axis];
    }
    return given;
  }

  Formulas operator()(const node::Gather& gather) const {
    Shape points = first_->shape;
    points[gather.axis] = count_of(node_.shape) / (count_of(points) / points[gather.axis]);
    return {added_at(reshape(node_.operands[1], points), reshape(g_, points), gather.axis)};
  }

  Formulas operator()(const node::Scatter& scatter) const {
    if (scatter.is_extremum())
      throw Unsupported("grad: scatter_min or scatter_max was recorded without its derivative.");
    const Formula& positions = node_.operands[1];
    const Formula zero = scalar(false, node_.type, "grad");
    const Formula taken =
        choose(is_less(positions, 0), zero, gather_along(g_, positions, scatter.axis));
    if (scatter.mode == Mode::add) return {taken, nullptr, g_};
    return {
        taken, nullptr,
        scattered(g_, positions, zeros_of(g_->type, first_->shape), scatter.axis, Mode::distinct)};
  }

  Formulas operator()(const node::Reduce& reduction) const {
    const Formula g = convert(g_, first_->type);
    if (reduction.reduction == Reduction::sum) return {broadcast(g, first_->shape, "grad")};
    if (reduction.reduction == Reduction::prod)
      return {where_live(g * call(Op::conj, product_of_others()), 0)};
    const Term is_chosen = is_equal(first_, step_.node) | call(Op::isnan, first_);
    const Term ties = summed_to(convert(is_chosen, first_->type), node_.shape);
    return {choose(is_chosen, g / ties, 0)};
  }

 private:
  /// The cotangent times the slope by an operand, but 0 for dead elements whatever the slope.
  Formula where_live(const Formula& product, std::size_t operand) const {
    if (live_.is_all() || step_.sweep.hazard(node_, operand) == Hazard::none) return product;
    return live_.region(node_.shape).select(product);
  }

  /// Sums over the axes along which `shape` is broadcast.
  Formula summed_to(const Formula& x, const Shape& shape) const {
    const Shape whole = broadcast_shapes(x->shape, shape, "grad");
    Axes axes;
    for (int axis = 0, skipped = whole.rank() - shape.rank(); axis < whole.rank(); ++axis) {
      if (whole[axis] != (axis < skipped ? 1 : shape[axis - skipped])) axes.push_back(axis);
    }
    const auto total = [&](const Formulas& one) { return reduce(Reduction::sum, one[0], axes, 0); };
    const Formula all = broadcast(x, whole, "grad");
    return reshape(axes.empty() ? all : apply_linear({all}, total), shape);
  }

  Formula added_at(const Formula& positions, const Formula& values, int axis) const {
    return apply_linear({values}, [&](const Formulas& one) {
      return scattered(zeros_of(one[0]->type, first_->shape), positions, one[0], axis, Mode::add);
    });
  }

  /// For each element, the product of all the others. It comes from prefix and suffix products, so
  /// a zero needs no special case.
  Formula product_of_others() const {
    Axes order;
    for (const bool reduced : {false, true}) {
      for (int axis = 0; axis < node_.shape.rank(); ++axis) {
        if ((node_.shape[axis] == 1) == reduced) order.push_back(axis);
      }
    }
    const IndexMap map = permute_map(first_->shape, order);
    const Formula rows = reshape(reindex(first_, map), {count_of(node_.shape), -1});
    const Term others = scan_along(rows, 1, Reduction::prod, true) *
                        flipped(scan_along(flipped(rows, 1), 1, Reduction::prod, true), 1);
    return as_box(reshape(others, map.shape), map).first;
  }

  const BackwardStep& step_;
  const Node& node_;
  const Formula& first_;
  const Formula& g_;
  const Liveness& live_;
};

}  // namespace

Cotangents through_array_node(const BackwardStep& step, const Cotangent& cotangent) {
  Cotangents given;
  for (const Formula& value : std::visit(ArrayRules(step, cotangent), step.node->action)) {
    const std::size_t i = given.size();
    const bool is_followed = value && step.beyond[i] != Hazard::none;
    given.push_back(
        {value, is_followed ? operand_liveness(step.node, i, cotangent.live) : Liveness()});
  }
  return given;
}

}  // namespace weft::detail
