// Decides when transforms and the formulas around them become chains, and builds those.
#include <algorithm>
#include <cmath>

#include "ops/fft/fourier.hpp"
#include "ops/fft/long_chains.hpp"
#include "passes/neighbours.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {
namespace {

/// Each transform of a chain adds to the time that its kernel takes to compile.
constexpr std::size_t max_chain_links = 4;
/// Enough for a complex exponential, as in a split-step method.
constexpr int max_formula_instructions = 320;
/// A chain that has this many operands takes no further transform, so that its arguments fit.
constexpr std::size_t max_chain_operands = 16;
/// A chain is compiled for its length. An untraced transform may never run again, so it must be
/// this large to repay that.
constexpr std::int64_t min_untraced_elements = 1 << 22;

bool is_transposition(const Formula& node) {
  const auto* moved = node->as<node::Reindex>();
  if (moved == nullptr) return false;
  Axes order;
  for (const IndexMap::Source& source : moved->map.sources) {
    if (source.step != 0 && node->shape[source.axis] > 1) order.push_back(source.axis);
  }
  return !std::ranges::is_sorted(order);
}

/// One of a node's single-axis transforms, with no formulas.
FourierChain bare_chain(const Node& node, const Transform& step) {
  const bool gives_samples = transform_of(node)->kind == FourierKind::irfft;
  const Side bins = plain_result(node.type, gives_samples ? node.operands[0]->shape : node.shape);
  return {static_cast<int>(step.axes[0]), step.rows->samples, bins, {{step.kind, 1, bins}}};
}

/// How a transform can take its neighbours.
struct FourierRoute {
  std::vector<Transform> steps;                  ///< axis by axis; empty if it cannot
  std::optional<std::int64_t> matrix_rows = {};  ///< set if it needs the four-step algorithm
};

class ChainBuilder {
 public:
  explicit ChainBuilder(const Neighbours& around) : around_(around) {}

  std::vector<Substitution> build(Formula node) {
    FourierRoute route = route_of(*node);
    if (route.steps.empty()) return {};
    add_producer(*node, route.steps[0]);
    for (;;) {
      add_transform(*node, route.steps);
      const Formula middle = around_.consumer(node, Views::none, max_formula_instructions);
      const Formula next = around_.only_user(middle);
      FourierRoute next_route = next ? route_of(*next) : FourierRoute{};
      if (next_route.steps.empty() || !can_follow(next_route.steps[0]) ||
          real_type(next->type) != chain_.real() || next_route.matrix_rows != route.matrix_rows ||
          operands_.size() >= max_chain_operands)
        break;
      chain_.links.back().consumer = around_.cut(middle, node, operands_);
      saves_pass_ = true;
      node = next;
      route = std::move(next_route);
    }
    const Formula last = add_consumer(node);
    // Otherwise the scaling would have been part of a later formula.
    saves_pass_ |= library_leaves_scaling_ && around_.is_stored(last);
    if (!saves_pass_) return {};
    if (route.matrix_rows) return {{last, in_four_steps(chain_, *route.matrix_rows, operands_)}};
    return {{last, end_chain()}};
  }

 private:
  FourierRoute route_of(const Node& node) const {
    const Transform* whole = transform_of(node);
    if (whole == nullptr || whole->rows->lengths.size() > 1 ||
        whole->preference == Preference::vendor ||
        (around_.is_statement() && count_of(node.shape) < min_untraced_elements))
      return {};
    FourierRoute route{axis_by_axis(*whole, node.operands[0]->shape)};
    std::vector<Transform>& steps = route.steps;
    const bool is_alone = steps.size() == 1;
    for (const Transform& step : steps) {
      const FourierChain bare = bare_chain(node, step);
      if (suits_dense_lines(bare, is_alone, around_.target())) continue;
      if (is_alone) route.matrix_rows = four_step_rows(bare, around_.target());
      if (!route.matrix_rows) return {};
    }
    // The steps of a complex transform may run in any order, so the current chain can go on.
    if (!is_real(whole->kind) && !chain_.links.empty())
      std::ranges::stable_partition(steps, [&](auto& step) { return step.axes[0] == chain_.axis; });
    return route;
  }

  bool can_follow(const Transform& step) const {
    const FourierKind last = chain_.links.back().kind;
    return step.axes[0] == chain_.axis && step.rows->samples == chain_.length &&
           (is_real(last) ? step.kind == inverse_of(last) : !is_real(step.kind)) &&
           chain_.links.size() < max_chain_links;
  }

  void add_producer(const Node& node, const Transform& first) {
    Formula source = node.operands[0];
    const Side producer = around_.cut(source, nullptr, operands_, max_formula_instructions);
    // A formula that transposes has a tiled kernel, which beats reading along each line.
    if (std::ranges::any_of(in_order({producer->root}), is_transposition) &&
        !choose_chain_schedule(bare_chain(node, first), true, around_.target()))
      return start_chain(source);
    chain_.producer = producer;
    // A library would need a dense copy of a formula, or of a view with gaps.
    while (keeps_order(*source)) source = source->operands[0];
    saves_pass_ = source->as<node::Reindex>() != nullptr ||
                  (!producer->is_trivial() && std::ranges::count(operands_, source) == 0);
  }

  /// Gives the node in which it ends.
  Formula add_consumer(const Formula& node) {
    Formula last = around_.consumer(node, Views::all, max_formula_instructions);
    chain_.links.back().consumer = around_.cut(last, node, operands_);
    // A consumer that is not stored would have been part of a later formula.
    const bool only_reshapes = last == node || (keeps_order(*last) && last->operands[0] == node);
    saves_pass_ |= !only_reshapes && around_.is_stored(last);
    return last;
  }

  /// Each axis after the first begins a new chain.
  void add_transform(const Node& node, const std::vector<Transform>& steps) {
    const DefaultFloatMode float_mode;
    Formula values = node.operands[0];
    for (const Transform& step : steps) {
      if (&step != &steps.front()) start_chain(values = end_chain());
      chain_.axis = static_cast<int>(step.axes[0]);
      chain_.length = step.rows->samples;
      const double scale = std::pow(chain_.length, -0.5 * scale_power(step.kind, step.norm));
      const auto [type, shape] = transformed_like(step, *values);
      chain_.links.push_back({step.kind, scale, plain_result(type, shape)});
    }
    // A library does not scale, and gets a copy of the operand of an inverse real transform.
    const Transform& whole = *transform_of(node);
    const bool has_library = uses_library(whole, node.operands[0]->shape, around_.device());
    library_leaves_scaling_ = has_library && scale_power(whole.kind, whole.norm) != 0;
    saves_pass_ |= has_library && whole.kind == FourierKind::irfft;
  }

  /// With a producer that only reads the array.
  void start_chain(const Formula& array) {
    operands_ = {array};
    chain_.producer =
        std::make_shared<SideFormula>(plain_node(node::Traced{0}, array->type, array->shape, {}));
  }

  Formula end_chain() {
    return chained_fourier(std::exchange(chain_, {}), std::exchange(operands_, {}));
  }

  const Neighbours& around_;
  FourierChain chain_{};
  Formulas operands_;  ///< of `chain_`
  bool saves_pass_ = false;
  bool library_leaves_scaling_ = false;  ///< of the latest transform
};

}  // namespace

std::vector<Substitution> fused_fourier(const Formula& node, const Neighbours& around) {
  return ChainBuilder(around).build(node);
}

}  // namespace weft::detail
