// The parts of attention's kernels that do not depend on how the products are computed.
#include "ops/attention/kernels/pass.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "codegen/number.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

std::string pass_name(const PassBuffers& pass) {
  constexpr const char* suffixes[] = {"", "_dq", "_dk", "_dv"};
  const char* const shared = pass.with_queries() ? "_dv_dq" : pass.with_values() ? "_dv" : "";
  return text("attention{}{}_{}", suffixes[static_cast<int>(pass.pass)], shared,
              ir::short_name(pass.terms->layout.type));
}

/// The margin leaves room for the indices of a tile that extends past the end.
bool has_narrow_indices(const PassBuffers& pass) {
  return std::ranges::all_of(pass.all, [](const BufferRef& buffer) {
    const Layout& layout = buffer.layout;
    std::int64_t reach = 0;
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis)
      reach += (layout.shape[axis] - 1) * layout.strides[axis];
    return std::max(reach / size_of(layout.type), count_of(layout.shape)) < INT32_MAX / 2;
  });
}

/// `2^x` as a polynomial that vectorises in line. The C library's vector form takes a slow path at
/// each masked score. A result near the subnormal range becomes 0, as those are slow too.
/// A GPU has no instruction for doubles, and its library branches for special cases.
Value polynomial_exp2(Value x) {
  ir::Builder& out = *x.builder;
  const bool is_single = x.type() == Type::f32;
  const int fraction_bits = is_single ? 23 : 52, bias = is_single ? 127 : 1023;
  // The sum rounds to an integer, and has the biased exponent in its low bits.
  const double shift = std::ldexp(1.5, fraction_bits) + bias;
  const Value shifted = x + shift, rest = x - (shifted - shift);
  const Type word = integer_type(false, size_of(x.type()));
  const Value whole = out.bitcast(out.bitcast(shifted, word) << fraction_bits, x.type());
  std::vector<double> taylor{1};
  for (int n = 1; n <= (is_single ? 7 : 13); ++n)
    taylor.push_back(taylor.back() * std::numbers::ln2 / n);
  Value power = out.constant(x.type(), taylor.back());
  for (std::size_t n = taylor.size() - 1; n-- > 0;)
    power = ir::call(Op::fma, {power, rest, taylor[n]});
  return ir::select(x < 2 - bias, 0, power * whole);
}

}  // namespace

PassBuffers::PassBuffers(const AttentionKernel& kernel, std::vector<BufferRef> buffers)
    : AttentionKernel(kernel), all(std::move(buffers)) {
  BufferRef* next = &all[result_count()];
  const auto viewed = [&](std::size_t number) -> const BufferRef* {
    *next = views[number].within(*next);
    return next++;
  };
  const BufferRef *q = viewed(0), *k = viewed(1), *v = viewed(2), *g = nullptr;
  scale = next++;
  if (form.has_bias) bias = next++;
  if (form.has_mask) mask = next++, fill = next++;
  if (pass != AttentionPass::output) g = viewed(3), peak = next++, share = next++, delta = next;
  scores = rows_are_keys() ? std::array{k, q} : std::array{q, k};
  if (has_slopes()) slopes = rows_are_keys() ? std::array{v, g} : std::array{g, v};
  terms = std::array{v, k, q, g}[static_cast<int>(pass)];
}

PassWriter::PassWriter(const PassBuffers& buffers, int group_size, int group_rows, int group_width,
                       const Target& target)
    : StepWriter(pass_name(buffers), group_size, has_narrow_indices(buffers), target),
      pass(buffers),
      rows(number("rows", pass.rows())),
      columns(number("columns", pass.columns())),
      on_host_(!target.has_groups()),
      group_rows_(group_rows) {
  find_task(group_width);
  for (int side = 0; side < 2; ++side) {
    scores[side] = matrix_in("factor", *pass.scores[side]);
    if (pass.has_slopes()) slopes[side] = matrix_in("slope_factor", *pass.slopes[side]);
  }
  terms = matrix_in("terms", *pass.terms);
  scale_ = load(pointer("scale", *pass.scale), index(0));
  if (pass.bias != nullptr) bias_ = overlay_in("bias", *pass.bias);
  if (pass.mask != nullptr) {
    mask_ = overlay_in("mask", *pass.mask);
    fill_ = load(pointer("fill", *pass.fill), index(0));
  }
  if (pass.peak != nullptr)
    residuals_ = {pointer("peak", *pass.peak), pointer("share", *pass.share),
                  pointer("delta", *pass.delta)};
  for (std::size_t i = 0; i < pass.result_count(); ++i)
    results_[i] = pointer("out", pass.all[i], ir::Passing::write_pointer);
}

void PassWriter::find_task(int group_width) {
  Value rest = as_index(group_index());
  groups_ = 1;
  const auto next_digit = [&](const char* name, std::int64_t count) {
    const Value extent = number(name, count), digit = rest % extent;
    rest = rest / extent;
    groups_ *= count;
    return digit;
  };
  left = pass.width() > group_width
             ? next_digit("strips", divide_up(pass.width(), group_width)) * group_width
             : index(0);
  // The longest tasks of a causal pass start first.
  block_ = next_digit("blocks", pass.with_queries() ? pass.shared.query_parts
                                                    : divide_up(pass.rows(), group_rows_));
  top = (pass.rows_are_keys() ? block_ : (rows - 1) / group_rows_ - block_) * group_rows_;
  const Value part = next_digit("parts", pass.parts());
  matrix_ = rest;
  first_result_row_ = (part * number("matrices", count_of(pass.batch)) + matrix_) * rows;
  position_.resize(pass.batch.size());
  for (std::size_t axis = position_.size(); axis-- > 0;)
    position_[axis] = next_digit("batch", pass.batch[axis]);

  const Value span =
      number("span", round_up(divide_up(pass.columns(), pass.parts()), attention_tile));
  begin = part * span;
  end = ir::minimum(begin + span, columns);
  if (pass.rows_are_keys()) skip_hidden_queries();
  else if (pass.form.causal) end = ir::minimum(end, top + group_rows_);
}

void PassWriter::skip_hidden_queries() {
  if (pass.form.causal) begin = ir::maximum(begin, top / attention_tile * attention_tile);
}

void PassWriter::for_own_blocks(const Body& body) {
  if (!pass.with_queries()) return body();
  loop(top, rows, number("turn", pass.shared.query_parts * group_rows_), [&](Value first_row) {
    top = first_row;
    skip_hidden_queries();
    body();
  });
}

PassWriter::Matrix PassWriter::query_sums() {
  const Value pitch = index(pass.width());
  const Value matrix = block_ * number("matrices", count_of(pass.batch)) + matrix_;
  return {results_[2], matrix * columns * pitch, columns - 1, pitch, terms.width};
}

void PassWriter::finish_pass(Plan& plan) {
  add_launch(groups_);
  add_to(plan);
}

Value PassWriter::pointer(const char* name, const BufferRef& buffer, ir::Passing passing) {
  return bound(name, ir::memory_type(buffer.layout.type), passing, buffer.slot, buffer.offset);
}

Value PassWriter::step_of(const BufferRef& buffer, std::size_t axis) {
  const Layout& layout = buffer.layout;
  return number("step", layout.shape[axis] == 1 ? 0 : layout.strides[axis] / size_of(layout.type));
}

Value PassWriter::origin_in(const BufferRef& buffer) {
  Value origin = index(0);
  for (std::size_t axis = 0; axis < position_.size(); ++axis)
    origin = origin + position_[axis] * step_of(buffer, axis);
  return origin;
}

PassWriter::Matrix PassWriter::matrix_in(const char* name, const BufferRef& buffer) {
  const Shape& shape = buffer.layout.shape;
  const std::size_t down = position_.size();
  // Dense rows have a constant pitch, which saves registers.
  const bool is_packed = buffer.layout.strides[down] == shape.back() * size_of(buffer.layout.type);
  return {pointer(name, buffer), origin_in(buffer), number("last", shape[down] - 1),
          is_packed ? index(shape.back()) : step_of(buffer, down), static_cast<int>(shape.back())};
}

PassWriter::Overlay PassWriter::overlay_in(const char* name, const BufferRef& buffer) {
  const Shape& shape = buffer.layout.shape;
  Overlay overlay{pointer(name, buffer), origin_in(buffer), {}};
  const std::size_t of_keys = pass.rows_are_keys() ? 1 : 0;
  if (shape.back() > 1) overlay.steps[of_keys] = index(1);
  if (shape[shape.size() - 2] > 1) overlay.steps[1 - of_keys] = number("pitch", shape.back());
  return overlay;
}

PassWriter::Line PassWriter::line(Value at, bool is_row) {
  const Value count = is_row ? rows : columns, inside = ir::minimum(at, count - 1);
  const auto offset_in = [&](const Overlay& overlay) {
    const std::optional<Value>& step = overlay.steps[is_row ? 1 : 0];
    return (is_row ? overlay.origin : index(0)) + (step ? inside * *step : index(0));
  };
  Line made{at};
  if (pass.bias != nullptr) made.bias_offset = offset_in(bias_);
  if (pass.mask != nullptr) made.mask_offset = offset_in(mask_);
  if (pass.peak == nullptr || is_row == pass.rows_are_keys()) return made;
  const Value query = matrix_ * count + inside;
  made.peak = load(residuals_[0], query);
  made.share = load(residuals_[1], query);
  made.delta = load(residuals_[2], query);
  return made;
}

Value PassWriter::is_allowed(const Line& row, const Line& column) {
  return convert(load(mask_.memory, row.mask_offset + column.mask_offset), Type::b8);
}

Value PassWriter::score(Value product, const Line& row, const Line& column) {
  Value score = product * scale_;
  if (pass.bias != nullptr)
    score = score + convert(load(bias_.memory, row.bias_offset + column.bias_offset), score.type());
  return pass.mask != nullptr ? ir::select(is_allowed(row, column), score, fill_) : score;
}

Value PassWriter::is_edge(Value first_column) {
  const Value after = first_column + attention_tile, is_last = after > columns;
  if (!pass.form.causal) return is_last;
  return is_last | (pass.rows_are_keys() ? first_column < top + group_rows_ : after > top);
}

Value PassWriter::bounded(Value score, Value row, Value column) {
  Value is_visible = column < columns;
  if (pass.form.causal)
    is_visible = is_visible & (pass.rows_are_keys() ? row <= column : column <= row);
  return ir::select(is_visible, score, -HUGE_VAL);
}

Value PassWriter::decay(Value x) {
  const Value exponent = x * std::numbers::log2e;
  return on_host_ || x.type() == Type::f64 ? polynomial_exp2(exponent) : plain_exp2(exponent);
}

Value PassWriter::higher(Value peak, Value score) {
  if (!on_host_ && score.type() == Type::f32) return plain_fmax(peak, score);
  return ir::select(score > peak, score, peak);
}

Value PassWriter::probability(Value score, const Line& row, const Line& column) {
  const Line& query = pass.rows_are_keys() ? column : row;
  return ir::select(!ir::equal(query.share, 0), decay(score - query.peak) * query.share, 0);
}

Value PassWriter::sloped(Value probability, Value slope, const Line& row, const Line& column) {
  if (pass.mask != nullptr) probability = ir::select(is_allowed(row, column), probability, 0);
  return probability * (slope - (pass.rows_are_keys() ? column : row).delta);
}

Value PassWriter::lowest_peak() {
  return real(pass.score_type() == Type::f32 ? -FLT_MAX : -DBL_MAX);
}

Value PassWriter::final_factor(Value total) {
  if (pass.has_slopes()) return scale_;
  return pass.pass == AttentionPass::output && pass.parts() == 1 ? 1 / total : real(1);
}

void PassWriter::store_sums(Value row, Value first, std::vector<Value> sums, int result) {
  for (Value& sum : sums) sum = convert(sum, results_[result].type());
  store_vector(results_[result], (first_result_row_ + row) * pass.width() + first, sums);
}

void PassWriter::store_statistics(Value row, Value peak, Value total) {
  store(results_[1], first_result_row_ + row, peak);
  store(results_[2], first_result_row_ + row, total);
}

}  // namespace weft::detail
