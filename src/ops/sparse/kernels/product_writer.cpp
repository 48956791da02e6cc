// The operands of a sparse product's kernels, and the choice among those kernels.
#include "ops/sparse/kernels/product_writer.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "support/text.hpp"

namespace weft::detail {

SparseProductTask::SparseProductTask(std::span<const BufferRef> buffers, const Target& processor)
    : starts(buffers[0]),
      columns(buffers[1]),
      values(buffers[2]),
      dense(buffers[3]),
      result(buffers[4]),
      target(processor),
      type(result.layout.type),
      wide(kind_of(type) >= Kind::floating ? wide_type(type) : type),
      replicas(result.layout.shape.rank() == 3 ? result.layout.shape[0] : 1),
      height(starts.layout.shape[0] - 1),
      width(result.layout.shape.back()),
      entries(columns.layout.shape[0]),
      max_length(std::min(entries, dense.layout.shape[dense.layout.shape.rank() - 2])),
      mean_length(divide_up(entries, height)),
      is_narrow(std::ranges::all_of(buffers, [](const BufferRef& buffer) {
        return count_of(buffer.layout.shape) * ir::parts_of(buffer.layout.type) < INT32_MAX - 4096;
      })) {}

BufferRef SparseProductTask::scratch(Plan& plan, Type element, std::int64_t count) const {
  const Layout layout = dense_layout(element, {count * replicas});
  return {plan.add_temporary(byte_count(layout)), layout};
}

SparseProductWriter::SparseProductWriter(const char* name, const SparseProductTask& given)
    : StepWriter(text("sparse_{}_{}", name, ir::short_name(given.type)),
                 given.target.has_groups() ? group_items : 1, given.is_narrow, given.target),
      task(given),
      rows(number("rows", task.height)),
      across(task.width == 1 ? index(1) : number("width", task.width)),
      group(as_index(group_index())),
      starts_(*this, "starts", task.starts),
      columns_(*this, "columns", task.columns),
      values_(*this, "values", task.values),
      dense_(*this, "dense", task.dense),
      result_(*this, "out", task.result, ir::Passing::write_pointer) {
  if (task.replicas == 1) return;
  // Neighbouring groups take the same rows for each replica, which are then in the cache.
  replicas_ = number("replicas", task.replicas);
  replica_ = group % *replicas_;
  group = group / *replicas_;
  const auto start_in = [&](const char* step, const BufferRef& buffer) {
    return *replica_ * number(step, count_of(buffer.layout.shape) / task.replicas);
  };
  if (task.values.layout.shape.rank() == 2) first_value_ = start_in("values_step", task.values);
  if (task.dense.layout.shape.rank() == 3) first_dense_ = start_in("dense_step", task.dense);
  first_result_ = start_in("out_step", task.result);
}

void SparseProductWriter::launch(std::int64_t groups, Plan& plan) {
  add_launch(task.replicas * groups);
  add_to(plan);
}

SparseProductWriter::Span SparseProductWriter::entries_of(ir::Value row, int count) {
  return {start_of(ir::minimum(row, rows)), start_of(ir::minimum(row + count, rows))};
}

ir::Number SparseProductWriter::sum_of(const Span& span, ir::Value column) {
  const ir::NumberStore total("total", ir::zero_of(*this, task.wide));
  counted_loop(span.begin, span.end, 1, [&](ir::Value entry) {
    total.assign(plus(total.read(), widened(term(entry, column))));
  });
  return narrowed(total.read());
}

ir::Number SparseProductWriter::sum_among(ir::Number part, int count) {
  for (int gap = 1; gap < count; gap *= 2) {
    std::vector<ir::Value> moved = part.parts();
    for (ir::Value& each : moved) each = shuffle(each, item_index() ^ gap);
    part = plus(part, ir::Number(part.type(), moved));
  }
  return part;
}

void schedule_sparse_product(const std::vector<BufferRef>& buffers, const Target& target,
                             Plan& plan) {
  const SparseProductTask task(buffers, target);
  if (!target.has_groups()) schedule_product_on_host(task, plan);
  else if (task.width == 1) schedule_product_with_vector(task, nullptr, plan);
  else schedule_product_with_columns(task, plan);
}

}  // namespace weft::detail
