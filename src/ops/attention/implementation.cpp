// Gives Weft's kernels their operands, and combines their partial results.
#include <algorithm>

#include "device/runtime/context.hpp"
#include "ops/attention/kernels/pass.hpp"
#include "ops/matmul/matrices.hpp"

namespace weft::detail {
namespace {

/// (results..., operands..., residuals...): see `PassBuffers`.
class AttentionKernelOp final : public OpDefWith<AttentionKernel> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "attention"; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = result_count()}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    const PassBuffers named(*this, buffers);
    if (!target.has_groups()) schedule_host_attention(named, target, plan);
    else if (is_half(named.terms->layout.type)) schedule_fragment_attention(named, target, plan);
    else schedule_tiled_attention(named, target, plan);
  }
};

/// Into how many parts the streamed axis is split, so that few rows still fill the device.
std::int64_t split_count(Device device, std::int64_t matrices, std::int64_t rows,
                         std::int64_t columns) {
  // Each part costs a partial result, and another pass to add it.
  constexpr std::int64_t min_part = 256;
  const std::int64_t wanted_groups = device.is_cpu() ? 32 : 256;
  const std::int64_t groups = matrices * divide_up(rows, device.is_cpu() ? 48 : 128);
  return std::max<std::int64_t>(std::min(wanted_groups / groups, columns / min_part), 1);
}

bool uses_tensor_cores(Device device, const Attention& it) {
  // The kernel for tensor cores keeps whole rows of its factors in registers.
  constexpr std::int64_t max_fragment_width = 256;
  return is_half(it.q->type) && context_of(device).driver().info().target.has_tensor_cores() &&
         std::max(it.depth(), it.width()) <= max_fragment_width;
}

/// Which gradients come from the keys' pass, so that fewer passes recompute the scores.
SharedPass shared_pass_for(Device device, const Attention& it, std::array<bool, 3> wanted) {
  const std::int64_t width = round_up(it.width(), attention_width_step);
  if (!wanted[1] || !wanted[2] || round_up(it.depth(), attention_width_step) != width) return {};
  // Beside the factors that tensor cores keep in registers, two wider blocks of sums would spill.
  constexpr std::int64_t max_fragment_width = 64;
  if (uses_tensor_cores(device, it)) return {.with_values = width <= max_fragment_width};
  if (!wanted[0] || device.is_cpu()) return {.with_values = true};

  // Each part is a copy of the queries' gradient, and together they must stay below half the size
  // of the scores. If so few groups cannot fill the device, a pass of its own is faster.
  constexpr std::int64_t max_parts = 8, max_block_keys = 128;
  const std::int64_t groups = context_of(device).driver().info().target.parallel_groups;
  const std::int64_t matrices = count_of(it.batch());
  const std::int64_t parts = std::clamp<std::int64_t>(
      std::min(divide_up(groups, matrices), it.keys() / std::max(2 * width, max_block_keys)), 1,
      max_parts);
  return {.with_values = true, .query_parts = 2 * parts * matrices >= groups ? parts : 0};
}

/// Runs one pass. Each result has the axes (parts, matrices, rows, width).
Formulas by_kernel(Device device, Attention it, AttentionPass pass, AttentionResiduals residuals,
                   SharedPass shared = {}) {
  const Shape batch = it.batch();
  const bool by_keys = pass == AttentionPass::key_gradient || pass == AttentionPass::value_gradient;
  const bool has_width = pass == AttentionPass::output || pass == AttentionPass::value_gradient;
  const std::int64_t rows = by_keys ? it.keys() : it.queries();
  const std::int64_t value_width = it.width(), width = has_width ? value_width : it.depth();
  const std::int64_t parts =
      shared.query_parts > 0
          ? 1
          : split_count(device, count_of(batch), rows, by_keys ? it.queries() : it.keys());

  const Type score_type = it.score_type();
  const Shape lines{parts, count_of(batch), rows};
  const std::int64_t padded = round_up(width, attention_width_step);
  // What is summed afterwards, over parts or over a broadcast operand's batch, is not rounded yet.
  const auto result_for = [&](const Formula& operand) {
    const bool is_summed =
        parts > 1 || (pass != AttentionPass::output && batch_of(operand->shape) != batch);
    return unwritten(is_summed ? score_type : operand->type, extended(lines, {padded}));
  };
  Formulas outputs{result_for(!by_keys ? it.q : has_width ? it.v : it.k)};
  if (pass == AttentionPass::output) outputs.resize(3, unwritten(score_type, extended(lines, {1})));
  if (shared.with_values) outputs.push_back(result_for(it.v));
  if (shared.query_parts > 0)
    outputs.push_back(broadcast(scalar(0, score_type, "attention"),
                                {shared.query_parts, count_of(batch), it.queries(), padded},
                                "attention"));

  const bool takes_halves = uses_tensor_cores(device, it);
  AttentionKernel kernel{it.form(), pass, shared, batch, {}};
  const std::array matrices{&it.q, &it.k, &it.v, &residuals.cotangent};
  for (std::size_t i = 0; i < matrices.size() && *matrices[i]; ++i) {
    Formula& x = *matrices[i];
    if (!takes_halves) x = convert(x, score_type);
    Shape widths = filled_shape(2 * x->shape.size(), 0);
    widths.back() = round_up(x->shape.back(), attention_width_step) - x->shape.back();
    if (widths.back() > 0) x = pad(x, widths, PadMode::constant, scalar(0, x->type, "attention"));
    // Rows that lie far apart would conflict in a CPU's cache.
    const ViewedMatrices found = device.is_cpu() ? dense_matrices(x) : matrices_in_place(x);
    x = found.whole;
    kernel.views[i] = found.view;
  }
  Formulas inputs = it.operands();
  if (pass != AttentionPass::output)
    inputs.insert(inputs.end(),
                  {residuals.cotangent, residuals.peak, residuals.share, residuals.delta});

  Formulas results = results_of<AttentionKernelOp>(kernel, outputs, inputs);
  results[0] = part_along(results[0], 3, 0, width);
  if (shared.with_values) results[1] = part_along(results[1], 3, 0, value_width);
  if (shared.query_parts > 0) results[2] = part_along(results[2], 3, 0, width);
  return results;
}

Formula sum_of_parts(const Formula& x) {
  return x->shape[0] == 1 ? x : reduce(Reduction::sum, x, Axes{0}, 0);
}

}  // namespace

Formulas attention_on(Device device, const Attention& given) {
  const Attention it = with_causality_found(given);
  const Shape rows = extended(it.batch(), {it.queries()});
  const Shape shape = extended(rows, {it.width()}), each_row = extended(rows, {1});
  if (Formulas results = attention_by_library(device, it); !results.empty()) return results;

  const Formulas results = by_kernel(device, it, AttentionPass::output, {});
  Formula output = results[0], peak = results[1], total = results[2];
  if (output->shape[0] > 1) {
    // Each part is relative to its own peak, and is not yet divided by its total.
    peak = reduce(Reduction::max, results[1], Axes{0}, 0);
    const Term factors = call(Op::exp, Term(results[1]) - peak);
    total = sum_of_parts(factors * total);
    output = Term(sum_of_parts(factors * output)) / total;
  }
  return {reshape(convert(output, it.q->type), shape), reshape(peak, each_row),
          reshape(total, each_row)};
}

Formula attention_gradient_on(Device device, const Attention& given, AttentionPass pass,
                              const AttentionResiduals& residuals, std::array<bool, 3> wanted) {
  const Attention it = with_causality_found(given);
  const SharedPass shared = shared_pass_for(device, it, wanted);
  const bool is_of_queries = pass == AttentionPass::query_gradient;
  Formula parts;
  if (is_of_queries ? shared.query_parts > 0 : shared.with_values) {
    // Each gradient builds the same node, which the planner then runs once.
    const Formulas all = by_kernel(device, it, AttentionPass::key_gradient, residuals, shared);
    parts = all[is_of_queries ? 2 : pass == AttentionPass::key_gradient ? 0 : 1];
  } else {
    parts = by_kernel(device, it, pass, residuals)[0];
  }
  return reshape(sum_of_parts(parts), extended(it.batch(), {parts->shape[2], parts->shape[3]}));
}

}  // namespace weft::detail
