// Describes an attention to cuDNN, where that can serve it.
#include <algorithm>
#include <bit>

#include "device/runtime/context.hpp"
#include "loops/library_step.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/operands.hpp"
#include "ops/matmul/matrices.hpp"

namespace weft::detail {
namespace {

struct AttentionCall {
  LibraryAttention call;
  std::array<MatrixView, 3> views;
};

/// (output, log-sum-exp, q, k, v).
class AttentionCallOp final : public OpDefWith<AttentionCall> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "attention"; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = 2}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& /*target*/,
                Plan& plan) const override {
    std::vector<BufferRef> viewed = buffers;
    for (std::size_t i = 0; i < views.size(); ++i) viewed[2 + i] = views[i].within(viewed[2 + i]);
    add_library_step(call, viewed, plan);
  }
};

/// The strides of samples, heads and rows, where the heads begin at the axis `first_head`. None if
/// the view's axes cannot be merged into those three.
std::optional<Shape> library_strides(const MatrixView& view, int first_head) {
  const int rows = view.shape.rank() - 2;
  const int bounds[] = {0, first_head, rows, rows + 1};
  Shape strides = filled_shape(3, 0);
  // An axis of extent 1 takes the stride that it would have in a dense array.
  std::int64_t next = view.shape.back();
  for (int merged = 2; merged >= 0; --merged) {
    std::int64_t count = 1;
    for (int axis = bounds[merged + 1] - 1; axis >= bounds[merged]; --axis) {
      if (view.shape[axis] == 1) continue;
      if (count == 1) next = view.strides[axis];
      if (next == 0 || view.strides[axis] != next * count) return std::nullopt;
      count *= view.shape[axis];
    }
    strides[merged] = next;
    next *= count;
    if (next > INT32_MAX) return std::nullopt;
  }
  return strides;
}

/// The first axis of the heads, if the batch splits into samples and heads, of which adjacent ones
/// may share their keys and values.
std::optional<int> first_head_axis(const Attention& it) {
  const Shape batch = it.batch(), of_keys = batch_of(it.k->shape);
  int own = batch.rank();
  while (own > 0 && of_keys[own - 1] == 1) --own;
  if (batch_of(it.q->shape) != batch || batch_of(it.v->shape) != of_keys ||
      !std::equal(of_keys.begin(), of_keys.begin() + own, batch.begin()))
    return std::nullopt;
  return own == 1 && batch.rank() > 1 ? 1 : std::max(own - 1, 0);
}

}  // namespace

Formulas attention_by_library(Device device, const Attention& it) {
  // cuDNN takes about a second to load and to compile its kernel, which few scores would not repay.
  constexpr double min_scores = 1 << 24;
  const Shape rows = extended(it.batch(), {it.queries()});
  const double scores = static_cast<double>(count_of(rows)) * static_cast<double>(it.keys());
  // It may find the peak before it scales the scores, so the scale must be positive.
  const auto scale = static_cast<float>(known_number(it.scale).value_or(0));
  const std::optional<int> first_head = first_head_axis(it);
  if (!is_half(it.q->type) || it.bias || it.mask || !(scale > 0) || !first_head ||
      (it.preference == Preference::automatic && scores < min_scores) ||
      !chooses_library(it.preference, Setting::attention, Service::correlations, device))
    return {};

  AttentionCall made{};
  LibraryAttention& call = made.call;
  call.type = it.q->type;
  call.samples = 1;
  for (int axis = 0; axis < *first_head; ++axis) call.samples *= rows[axis];
  call.heads = count_of(it.batch()) / call.samples;
  call.key_heads = count_of(batch_of(it.k->shape)) / call.samples;
  call.queries = it.queries();
  call.keys = it.keys();
  call.depth = it.depth();
  call.width = it.width();
  call.causal = it.causal;
  call.scale_bits = std::bit_cast<std::uint32_t>(scale);
  Formulas inputs{it.q, it.k, it.v};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    ViewedMatrices found = matrices_in_place(inputs[i]);
    if (!library_strides(found.view, *first_head)) found = dense_matrices(inputs[i]);
    const std::optional<Shape> strides = library_strides(found.view, *first_head);
    if (!strides) return {};
    inputs[i] = found.whole;
    made.views[i] = found.view;
    call.strides[i] = *strides;
  }
  if (!has_cudnn_plan(call, context_of(device))) return {};

  const Shape each_row = extended(rows, {1});
  Formulas results = results_of<AttentionCallOp>(
      made, {unwritten(call.type, extended(rows, {it.width()})), unwritten(Type::f32, each_row)},
      inputs);
  // The log-sum-exp serves as a peak, relative to which the total is 1.
  results.push_back(broadcast(scalar(1, Type::f32, "attention"), each_row, "attention"));
  return results;
}

}  // namespace weft::detail
