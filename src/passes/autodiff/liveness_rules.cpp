// Which slopes may be NaN or infinite, and how liveness passes from a node to its operands.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/dense_views.hpp"
#include "graph/op_def.hpp"
#include "graph/term.hpp"
#include "passes/autodiff/liveness.hpp"
#include "weft/core/element_type.hpp"

namespace weft::detail {
namespace {

using Condition = Region::Condition;

/// The magnitude of the floating constant that fills the node; NaN if there is none.
double constant_magnitude(const Formula& node) {
  if (node->as<node::Reindex>() != nullptr) return constant_magnitude(node->operands[0]);
  const auto* constant = node->as<node::Argument>();
  if (constant == nullptr || constant->literal || is_record(node->type) ||
      kind_of(node->type) < Kind::floating)
    return NAN;
  return with_native(node->type, [&]<class T>(T number) -> double {
    std::memcpy(static_cast<void*>(&number), constant->bits.data(), sizeof number);
    if constexpr (is_complex_number<T>)
      return std::abs(double{number.real()}) + std::abs(number.imag());
    else return std::abs(static_cast<double>(number));
  });
}

Hazard hazard_of_operation(Op op, const Formulas& operands, std::size_t operand) {
  // clang-format off
  switch (op) {
    case Op::multiply: case Op::fma:
      return operand == 2 || std::isfinite(constant_magnitude(operands[1 - operand]))
                 ? Hazard::none : Hazard::operands;
    case Op::divide: case Op::true_divide:
      return constant_magnitude(operands[1]) > 0 ? Hazard::none : Hazard::singular;
    case Op::with_slope:
      return operand != 1 || std::isfinite(constant_magnitude(operands[2])) ? Hazard::none : Hazard::singular;
    case Op::detach: case Op::with_square:
    case Op::add: case Op::subtract: case Op::negative: case Op::positive: case Op::where:
    case Op::minimum: case Op::maximum: case Op::fmin: case Op::fmax: case Op::deg2rad:
    case Op::rad2deg: case Op::real: case Op::imag: case Op::conj: case Op::make_complex:
      return Hazard::none;
    case Op::square: case Op::abs: case Op::fabs: case Op::exp: case Op::exp2: case Op::expm1:
    case Op::sin: case Op::cos: case Op::sinh: case Op::cosh: case Op::tanh: case Op::erf:
    case Op::erfc: case Op::logaddexp: case Op::logaddexp2:
      return Hazard::operands;
    default: return Hazard::singular;
  }
  // clang-format on
}

Hazard hazard_within(const ControlFlow& flow) {
  Hazard worst = Hazard::none;
  for (const Function& body : flow.bodies) {
    for (const Formula& node : in_order(body.results)) {
      if (!is_multi_output(*node) && kind_of(node->type) < Kind::floating) continue;
      for (std::size_t i = 0; i < node->operands.size(); ++i) {
        if (std::isnan(constant_magnitude(node->operands[i])))
          worst = std::max(worst, hazard_of(*node, i));
        if (is_multi_output(*node)) break;
      }
    }
  }
  return worst;
}

/// Gives extent 1 to the axes along which `x` is only broadcast.
Formula unbroadcast(const Formula& x) {
  const auto* moved = x->as<node::Reindex>();
  if (moved == nullptr) return x;
  return reindex_without_broadcast(unbroadcast(x->operands[0]), moved->map);
}

/// The evenly spaced elements that an Extend reads from the position `at` on, and their count.
std::pair<IndexMap::Source, std::int64_t> run_of(const node::Extend& extend, std::int64_t at,
                                                 std::int64_t extent) {
  const int axis = extend.axis;
  if (extend.mode == PadMode::edge && at < 0) return {{0, 0, axis}, -at};
  if (extend.mode == PadMode::edge && at >= extent) return {{extent - 1, 0, axis}, INT64_MAX};
  const std::int64_t mirror = 2 * extent - (extend.mode == PadMode::reflect ? 2 : 1);
  const std::int64_t period = extend.mode == PadMode::reflect     ? mirror
                              : extend.mode == PadMode::symmetric ? mirror + 1
                                                                  : extent;
  const std::int64_t phase = (at % period + period) % period;
  if (phase < extent) return {{phase, 1, axis}, extent - phase};
  return {{mirror - phase, -1, axis}, period - phase};
}

Formula filled_truth(bool truth, const Shape& shape) {
  return broadcast(scalar(truth, Type::b8, "grad"), shape, "grad");
}

/// Given the region of a node's result, each gives that of one operand.
class RegionRules {
 public:
  RegionRules(const Formula& node, std::size_t operand, const Region& live)
      : node_(node),
        operand_(operand),
        input_(node->operands[operand]),
        shape_(input_->shape),
        live_(live) {}

  template <class Action>
  Region operator()(const Action& /*action*/) const {
    return Region::all(shape_);
  }

  Region operator()(const node::Mark& /*mark*/) const { return live_; }
  Region operator()(const node::Convert& /*convert*/) const { return live_; }
  Region operator()(const node::Extract& /*part*/) const { return live_; }
  Region operator()(const node::Insert& /*part*/) const { return live_.reduced_to(shape_); }
  Region operator()(const node::Reshape& /*reshape*/) const { return live_.reshaped(shape_); }
  Region operator()(const node::Reindex& moved) const { return live_.placed(moved.map, shape_); }

  Region operator()(const node::Apply& apply) const {
    const std::optional<Condition> chosen = choice_by(apply.op);
    return (chosen ? live_ & *chosen : live_).reduced_to(shape_);
  }

  Region operator()(const node::Update& update) const {
    return operand_ == 0 ? live_.without(update.map) : live_.reindexed(update.map);
  }

  Region operator()(const node::Concatenate& joined) const {
    IndexMap map = identity_map(shape_);
    map.sources[joined.axis] = {0, 1, joined.axis};
    for (std::size_t i = 0; i < operand_; ++i)
      map.sources[joined.axis].start += node_->operands[i]->shape[joined.axis];
    return live_.reindexed(map);
  }

  Region operator()(const node::Extend& extend) const {
    const int axis = extend.axis;
    if (live_.is_uniform_along(axis)) return live_.reduced_along(axis).broadcast_to(shape_);
    if (extend.mode == PadMode::wrap && node_->shape == shape_ && !live_.is_static_along(axis)) {
      return Region::all(shape_) &
             Condition{roll(live_.mask(), {-extend.shift}, Axes{axis}), true, live_.keeps_nan()};
    }
    const std::int64_t length = node_->shape[axis];
    // Each period adds a box to the region, so many periods take a mask instead.
    constexpr std::int64_t max_periods = 3;
    if (length > max_periods * shape_[axis] && extend.mode != PadMode::edge) {
      return gathered_from(live_, laid_along(extended_positions(*node_), axis, shape_.rank()), axis,
                           shape_);
    }
    Region any = Region::none(shape_);
    for (std::int64_t first = 0; first < length;) {
      IndexMap from = identity_map(shape_), to = from;
      const auto [source, count] = run_of(extend, first - extend.shift, shape_[axis]);
      from.shape[axis] = to.shape[axis] = std::min(count, length - first);
      from.sources[axis] = source;
      to.sources[axis] = {first, 1, axis};
      any = any | live_.reindexed(to).placed(from, shape_);
      first += to.shape[axis];
    }
    return any;
  }

  Region operator()(const node::Gather& gather) const {
    const int axis = gather.axis, end = axis + node_->shape.rank() - shape_.rank() + 1;
    // The axes that replace the gathered one are merged.
    const Formula positions = unbroadcast(node_->operands[1]);
    Shape spread = positions->shape, flat, points = shape_;
    points[axis] = 1;
    for (int i = axis; i < end; ++i) points[axis] *= spread[i] = node_->shape[i];
    for (int i = 0; i < shape_.rank(); ++i)
      flat.push_back(i == axis ? points[axis] : spread[i < axis ? i : i + end - axis - 1]);
    const Region live = live_.reshaped(points), plain = live.without_comparisons();
    const auto exact = [&] {
      return gathered_from(live, reshape(broadcast(positions, spread, "grad"), flat), axis, shape_);
    };
    const std::optional<std::int64_t> reach = reach_of_windows(*node_);
    if (!reach || !plain.is_uniform_along(axis)) return exact();
    IndexMap covered = identity_map(shape_);
    covered.shape[axis] = *reach;
    const Region taken =
        plain.reduced_along(axis).broadcast_to(covered.shape).placed(covered, shape_);
    return live.is_all() ? taken : taken & Condition{exact().mask(), true, true};
  }

  Region operator()(const node::Scatter& scatter) const {
    const Formula& positions = node_->operands[1];
    const int axis = scatter.axis;
    if (operand_ == 0) {
      const Region read =
          live_.is_uniform_along(axis)
              ? live_.reduced_along(axis).broadcast_to(shape_)
              : Region::all(shape_) & Condition{gather_along(live_.mask(), positions, axis)};
      return read & Condition{is_less(unbroadcast(positions), 0), false};
    }
    if (scatter.mode == node::Scatter::Mode::add) return live_;
    const Region written =
        gathered_from(Region::all(positions->shape), unbroadcast(positions), axis, shape_);
    return live_ & Condition{written.mask(), false};
  }

  Region operator()(const node::Reduce& reduction) const {
    Region spread = live_.broadcast_to(shape_);
    if (!needs_order(reduction.reduction)) return spread;
    Axes axes;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      if (node_->shape[axis] != shape_[axis]) axes.push_back(axis - shape_.rank());
    }
    return spread & Condition{is_equal(input_, node_) | call(Op::isnan, input_), true, true, axes};
  }

 private:
  /// Where the operation chooses this operand; none if it makes no choice.
  std::optional<Condition> choice_by(Op op) const {
    const Formulas& all = node_->operands;
    if (op == Op::where) {
      const auto* test = all[0]->as<node::Apply>();
      const bool compares_it = test != nullptr && test->op >= Op::less &&
                               test->op <= Op::greater_equal &&
                               std::ranges::count(all[0]->operands, input_) > 0;
      return Condition{all[0], operand_ == 1, operand_ == 2 && compares_it};
    }
    if (op == Op::maximum || op == Op::minimum) {
      return Condition{
          operate(op == Op::maximum ? Op::less : Op::greater, input_, all[1 - operand_]), false,
          true};
    }
    if (op == Op::fmax || op == Op::fmin)
      return Condition{is_equal(input_, node_) | call(Op::isnan, node_)};
    if (op == Op::heaviside) return Condition{is_equal(all[0], 0)};
    return std::nullopt;
  }

  const Formula& node_;
  std::size_t operand_;
  const Formula& input_;
  const Shape& shape_;
  const Region& live_;
};

/// The ranges of the operand's bytes that become these bytes of the result.
std::vector<std::pair<int, int>> operand_bytes(const Node& node, std::size_t operand, int begin,
                                               int end) {
  const Type type = node.operands[operand]->type;
  const int size = size_of(type);
  const auto field_at = [&](int offset) -> std::pair<int, int> {
    return {std::max(begin - offset, 0), std::min(end - offset, size)};
  };
  if (const auto* part = node.as<node::Extract>())
    return {{part->offset + begin, part->offset + end}};
  if (const auto* part = node.as<node::Insert>()) {
    if (operand == 1) return {field_at(part->offset)};
    return {{begin, std::min(end, part->offset)},
            {std::max(begin, part->offset + size_of(node.operands[1]->type)), end}};
  }
  if (const auto* apply = node.as<node::Apply>()) {
    if (apply->op == Op::make_complex) return {field_at(operand == 0 ? 0 : size)};
    if (apply->op == Op::real && is_complex(type)) return {{0, size / 2}};
    if (apply->op == Op::imag && is_complex(type)) return {{size / 2, size}};
    if (apply->op != Op::where) return {{0, size}};
  }
  const bool mixes = type != node.type || node.as<node::Reduce>() != nullptr;
  return {mixes ? std::pair(0, size) : std::pair(begin, end)};
}

}  // namespace

Hazard hazard_of(const Node& node, std::size_t operand) {
  if (const auto* apply = node.as<node::Apply>())
    return hazard_of_operation(apply->op, node.operands, operand);
  if (const auto* control = node.as<node::Control>()) return hazard_within(*control->flow);
  if (const auto* reduction = node.as<node::Reduce>())
    return reduction->reduction == Reduction::prod ? Hazard::operands : Hazard::none;
  if (node.as<node::Scan>() != nullptr)
    return is_apply(node.operands[1], Op::add) ? Hazard::none : Hazard::singular;
  if (const OpDef* op = op_of(node)) return op->hazard();
  if (node.as<node::Recurrence>() != nullptr) return Hazard::operands;
  return is_multi_output(node) ? Hazard::singular : Hazard::none;
}

Hazard OpDef::hazard() const { return Hazard::singular; }

Liveness operand_liveness(const Formula& node, std::size_t operand, const Liveness& live) {
  Liveness made = Liveness::dead();
  const int size = size_of(node->operands[operand]->type);
  for (const Liveness::Part& part : live.parts_of(node->type, node->shape)) {
    const Region region = std::visit(RegionRules(node, operand, part.region), node->action);
    for (const auto& [begin, end] : operand_bytes(*node, operand, part.begin, part.end)) {
      if (region.is_all() && end - begin == size) return {};
      made.add({begin, end, region});
    }
  }
  return made;
}

Region gathered_from(const Region& region, const Formula& positions, int axis, const Shape& shape) {
  const bool is_uniform = region.is_uniform_along(axis);
  const Formula named = is_uniform ? positions : choose(region.mask(), positions, -1).formula;
  Shape lines = named->shape;
  lines[axis] = shape[axis];
  const Formula taken =
      scattered(filled_truth(false, lines), named, filled_truth(true, named->shape), axis,
                node::Scatter::Mode::distinct);
  if (!is_uniform) return Region::all(shape) & Condition{taken};
  return region.reduced_along(axis).broadcast_to(shape) &
         Condition{taken, true, false, Axes{axis - shape.rank()}};
}

}  // namespace weft::detail
