// The rules of an FFT: its shape, its derivative and its StableHLO form.
#include "ops/fft/fourier.hpp"

#include <algorithm>
#include <cmath>

#include "ops/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// How often each bin of a real transform occurs in the full spectrum: 1 or 2.
Formula multiplicity(const std::vector<std::int64_t>& lengths, Type real) {
  if (lengths.size() == 1) {
    const Term bin = iota(bins_of(lengths[0]));
    return convert(choose(is_equal(bin, 0) | is_equal(2 * bin, lengths[0]), 1, 2), real);
  }
  std::vector<std::byte> counts;
  for (const std::int64_t length : lengths) {
    for (std::int64_t bin = 0; bin < bins_of(length); ++bin)
      counts.push_back(bin == 0 || 2 * bin == length ? std::byte{1} : std::byte{2});
  }
  const Shape shape{counts.size()};
  return convert(make_constant(std::move(counts), Type::u8, shape), real);
}

class FourierOp final : public OpDefWith<Transform> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "fft"; }
  Inferred infer(std::span<const Formula> in) const override {
    return transformed_like(*this, *in[0]);
  }
  Formula select_implementation(const Formula& node, Device device) const override {
    return fourier_on(device, *this, node->operands[0]);
  }
  std::vector<Substitution> fuse(const Formula& node, const Neighbours& around) const override {
    return fused_fourier(node, around);
  }

  Hazard hazard() const override { return Hazard::none; }
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& /*depends*/) const override {
    return true;
  }
  Cotangents vjp(const BackwardStep& step, const Cotangents& g) const override {
    const Shape& shape = step.node->operands[0]->shape;
    return {cotangent_of(step, 0, adjoint(g[0].value), g[0], [&](const Region& live) {
      Shape lines = live.shape();
      for (const std::int64_t axis : axes) lines[axis] = 1;
      return live.reduced_to(lines).broadcast_to(shape);
    })};
  }

  Formulas batch(const BatchStep& step) const override {
    Transform moved = *this;
    for (std::int64_t& axis : moved.axes) ++axis;
    return {fourier(step.operands[0], moved)};
  }

  /// Splits it into transforms that `has_hlo` accepts.
  Formula decompose(const Formula& node) const override {
    Formula x = node->operands[0];
    for (const Transform& step : axis_by_axis(*this, x->shape)) {
      const int axis = static_cast<int>(step.axes[0]);
      Formulas parts;
      for (std::int64_t start = 0; const std::int64_t length : step.rows->lengths) {
        const std::int64_t end =
            start + (step.kind == FourierKind::irfft ? bins_of(length) : length);
        parts.push_back(one_row(part_along(x, axis, start, end), step, length));
        start = end;
      }
      x = concatenate(std::move(parts), axis);
    }
    return x;
  }
  bool has_hlo(const Node& node) const override {
    return axes == Axes{node.shape.rank() - 1} && rows->lengths.size() == 1 &&
           norm == fft::Norm::backward;
  }
  hlo::Arrays to_hlo(const Node& node, const hlo::Arrays& in) const override {
    constexpr const char* kinds[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
    const hlo::Value source = hlo::packed(in[0]);
    const std::string options =
        text("fft_type = #stablehlo<fft_type {}>, fft_length = {}", kinds[static_cast<int>(kind)],
             hlo::array_attribute({rows->samples}));
    return {hlo::unpacked(source.writer->op("fft", {source}, node.type, node.shape, options),
                          node.type, node.shape)};
  }

 private:
  /// The inverse transform with this one's scale. Most bins of a real transform stand for two, so
  /// they are weighted.
  Formula adjoint(const Formula& g) const {
    Transform inverse = *this;
    inverse.kind = inverse_of(kind);
    inverse.norm = opposite_of(norm);
    if (!is_real(kind)) return fourier(g, inverse);
    const Term counts = laid_along(multiplicity(rows->lengths, real_type(g->type)),
                                   static_cast<int>(axes.back()), g->shape.rank());
    if (kind == FourierKind::rfft) return fourier(g * (1 / counts), inverse);
    return fourier(g, inverse) * counts;
  }

  /// A single-axis transform of one row, moved to the last axis and scaled afterwards.
  static Formula one_row(const Formula& source, const Transform& step, std::int64_t length) {
    const std::int64_t axis = step.axes[0], last = source->shape.rank() - 1;
    const auto row = std::make_shared<FourierRows>(std::vector{length});
    Formula result = fourier(reindex(source, move_axis_map(source->shape, axis, last)),
                             {step.kind, fft::Norm::backward, {last}, row, step.preference});
    const int power =
        scale_power(step.kind, step.norm) - scale_power(step.kind, fft::Norm::backward);
    if (power != 0) result = result * std::pow(length, -0.5 * power);
    return reindex(result, move_axis_map(result->shape, last, axis));
  }
};

}  // namespace

FourierRows::FourierRows(std::vector<std::int64_t> row_lengths)
    : lengths(std::move(row_lengths)), hash(hash_words(lengths)) {
  for (const std::int64_t length : lengths) {
    samples += length;
    bins += bins_of(length);
  }
}

int scale_power(FourierKind kind, fft::Norm norm) {
  if (norm == fft::Norm::ortho) return 1;
  return is_inverse(kind) == (norm == fft::Norm::backward) ? 2 : 0;
}

OpDef::Inferred transformed_like(const Transform& transform, const Node& operand) {
  Shape shape = operand.shape;
  const FourierRows& rows = *transform.rows;
  shape[transform.axes.back()] = transform.kind == FourierKind::rfft ? rows.bins : rows.samples;
  return {type_after(transform.kind, operand.type), shape};
}

const Transform* transform_of(const Node& node) {
  return dynamic_cast<const FourierOp*>(op_of(node));
}

Formula fourier(Formula operand, Transform transform) {
  if (count_of(operand->shape) == 0 && !transform.axes.empty()) {
    const auto [type, shape] = transformed_like(transform, *operand);
    return make_filled(*operand, false, type, shape);
  }
  const auto has_one_point = [&](std::int64_t axis) { return operand->shape[axis] == 1; };
  if (!is_real(transform.kind) && std::ranges::all_of(transform.axes, has_one_point))
    return operand;
  return make_op<FourierOp>(std::move(transform), {std::move(operand)});
}

}  // namespace weft::detail
