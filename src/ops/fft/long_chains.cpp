// A long line is taken as a matrix. Transforming its columns, multiplying by roots of unity and
// transforming its rows gives the spectrum, transposed. The next transform starts from that order,
// so its first half shares a kernel with the second half of the one before.
#include "ops/fft/long_chains.hpp"

#include <algorithm>
#include <numbers>

#include "graph/term.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {
namespace {

/// On an H100, cuFFT takes one pass up to the first length, where this takes two. Beyond the
/// second, so few columns fit in local memory that there is little gain.
constexpr std::int64_t max_one_pass_length = 1 << 15, max_four_step_length = 1 << 20;

Shape as_matrices(const FourierChain& chain, std::int64_t rows) {
  Shape shape;
  for (int axis = 0; const std::int64_t extent : chain.producer->root->shape) {
    if (axis == chain.axis) shape.push_back(rows);
    shape.push_back(axis++ == chain.axis ? extent / rows : extent);
  }
  return shape;
}

/// Multiplies element `(i, j)` of each matrix by root `i * j` of the number of its elements.
Formula twiddled(const Formula& matrices, int axis, FourierKind kind) {
  const Shape& shape = matrices->shape;
  const std::int64_t order = shape[axis] * shape[axis + 1];
  const auto counter = [&](int along) -> Term {
    return laid_along(convert(iota(shape[along]), Type::i32), along, shape.rank());
  };
  // An angle of at most half a turn has the least rounding error.
  const Term power = counter(axis) * counter(axis + 1);
  const Term nearest = choose(is_less(order / 2, power), power - order, power);
  const double step = (is_inverse(kind) ? 2 : -2) * std::numbers::pi / static_cast<double>(order);
  const Term angle = convert(nearest, real_type(matrices->type)) * step;
  return matrices * call(Op::make_complex, call(Op::cos, angle), call(Op::sin, angle));
}

/// Collects the operands of one of the kernels.
class StepOperands {
 public:
  explicit StepOperands(const Formulas& all) : all_(all) {}

  Formula leaf_for(const Formula& operand) {
    const std::size_t number = std::ranges::find(own_, operand) - own_.begin();
    if (number == own_.size()) own_.push_back(operand);
    return plain_node(node::Traced{number}, operand->type, operand->shape, {});
  }
  /// The formula in terms of this kernel's operands, and of `given` as the transform's value.
  Formula adopt(const Formula& root, const Formula& given) {
    return rewritten({root}, [&](const Formula& part) {
      if (part->as<node::Argument>() != nullptr) return leaf_for(part);
      const auto* leaf = part->as<node::Traced>();
      if (leaf == nullptr) return part;
      return leaf->index == SideFormula::given ? given : leaf_for(all_[leaf->index]);
    })[0];
  }
  Formulas release() { return std::exchange(own_, {}); }

 private:
  const Formulas& all_;
  Formulas own_;
};

}  // namespace

std::optional<std::int64_t> four_step_rows(const FourierChain& chain, const Target& target) {
  if (!target.has_groups() || is_real(chain.links[0].kind) || chain.length <= max_one_pass_length ||
      chain.length > max_four_step_length || chain.producer->root->shape.rank() >= max_rank)
    return std::nullopt;
  // The squarest matrix has the shortest sides.
  std::int64_t rows = 1;
  for (std::int64_t side = 2; side * side <= chain.length; ++side) {
    if (chain.length % side == 0) rows = side;
  }
  const Side matrices = plain_result(complex_type(chain.real()), as_matrices(chain, rows));
  for (const int axis : {chain.axis, chain.axis + 1}) {
    const FourierChain half{axis, matrices->root->shape[axis], matrices, chain.links};
    const std::optional<ChainSchedule> schedule = choose_chain_schedule(half, true, target);
    if (!schedule || schedule->size > schedule->points) return std::nullopt;
  }
  return rows;
}

Formula in_four_steps(const FourierChain& chain, std::int64_t rows, const Formulas& operands) {
  const DefaultFloatMode float_mode;
  const Shape shape = as_matrices(chain, rows);
  const Formula given = plain_result(complex_type(chain.real()), shape)->root;
  const Formula transposed = reindex(given, swap_axes_map(shape, chain.axis, chain.axis + 1));
  const auto side = [](Formula root) { return std::make_shared<SideFormula>(std::move(root)); };

  StepOperands own(operands);
  FourierChain step{
      chain.axis, rows, side(reshape(own.adopt(chain.producer->root, nullptr), shape)), {}, true};
  for (const auto& [kind, scale, consumer] : chain.links) {
    step.links.push_back({kind, scale, side(own.adopt(twiddled(given, chain.axis, kind), given))});
    const int other_axis = 2 * chain.axis + 1 - step.axis;
    const Formula half_done = chained_fourier(step, own.release());
    step = {other_axis, shape[other_axis], side(own.leaf_for(half_done)), {}, true};
    const Formula lines =
        reshape(other_axis == chain.axis ? given : transposed, chain.producer->root->shape);
    step.links.push_back({kind, 1, side(own.adopt(consumer->root, lines))});
  }
  return chained_fourier(step, own.release());
}

}  // namespace weft::detail
