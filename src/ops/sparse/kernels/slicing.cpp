// Finds the diagonals of each slice of a CSR matrix, on a GPU.
#include "ops/sparse/kernels/product_writer.hpp"
#include "support/text.hpp"

namespace weft::detail {

static_assert(SliceFormat::tile_rows == group_items);

// An item takes a row. The rows of a slice are merged by offset: at each step, those whose next
// entry has the least offset store that entry, and the others store 0.
void schedule_slicing(const std::vector<BufferRef>& buffers, const Target& target, Plan& plan) {
  using ir::Value;
  constexpr int slice_rows = SliceFormat::slice_rows, slices = group_items / slice_rows;
  const Type type = buffers[0].layout.type;
  const std::int64_t height = buffers[2].layout.shape[0] - 1;
  const SliceFormat format(height, buffers[3].layout.shape[0]);
  StepWriter out(text("sparse_slice_{}", ir::short_name(type)), group_items, false, target);
  const ElementMemory diagonals(out, "diagonals", buffers[0], ir::Passing::write_pointer),
      offsets(out, "offsets", buffers[1], ir::Passing::write_pointer);
  const ElementMemory starts(out, "starts", buffers[2]), columns(out, "columns", buffers[3]),
      values(out, "values", buffers[4]);
  const Value fits = out.array("fits", Type::i32, slices);

  const Value item = out.item_index(), rows = out.number("rows", height);
  const Value row = out.group_index() * group_items + out.as_index(item);
  const Value record = row / slice_rows * format.record_length();
  const Value is_leader = ir::equal(item % slice_rows, 0);
  const auto start_of = [&](Value i) {
    return out.as_index(starts.load(ir::minimum(i, rows)).real);
  };
  const Value next = out.variable("next", start_of(row)), end = start_of(row + 1);
  const Value count = out.variable("count", out.constant(Type::i32, 0));
  const auto next_offset = [&] {
    const Value column = columns.load(ir::maximum(ir::minimum(out.read(next), end - 1), 0)).real;
    return ir::select(out.read(next) < end, out.convert(out.as_index(column) - row, Type::i32),
                      INT32_MAX);
  };
  const auto least_of = [&](Value offset) {
    for (int gap = 1; gap < slice_rows; gap *= 2)
      offset = ir::minimum(offset, out.shuffle(offset, item ^ gap));
    return offset;
  };

  out.loop(out.index(0), format.capacity, 1, [&](Value i) {
    const Value offset = next_offset(), least = least_of(offset), exists = least < INT32_MAX;
    const Value takes = exists & ir::equal(offset, least);
    out.when(exists | (i < format.usual), [&] {
      const ir::Number value = values.load(ir::maximum(ir::minimum(out.read(next), end - 1), 0));
      diagonals.store((out.group_index() * format.capacity + i) * group_items + out.as_index(item),
                      ir::choose(takes, value, ir::zero_of(out, type)));
    });
    out.when(is_leader, [&] { offsets.store(record + i + 1, ir::select(exists, least, 0)); });
    out.assign(next, out.read(next) + out.as_index(takes));
    out.assign(count, out.read(count) + out.convert(exists, Type::i32));
  });

  const Value has_ended = ir::equal(least_of(next_offset()), INT32_MAX);
  out.when(is_leader,
           [&] { out.store(fits, item / slice_rows, out.convert(has_ended, Type::i32)); });
  out.barrier();
  Value all_fit = out.load(fits, out.index(0));
  for (int i = 1; i < slices; ++i) all_fit = all_fit & out.load(fits, out.index(i));
  out.when(is_leader, [&] { offsets.store(record, ir::select(all_fit > 0, out.read(count), -1)); });
  out.add_launch(format.tiles);
  out.add_to(plan);
}

void schedule_sliced_product(const std::vector<BufferRef>& buffers, const Target& target,
                             Plan& plan) {
  std::vector<BufferRef> b = buffers;
  b[5].layout = b[0].layout;
  const SliceBuffers slices{b[6], b[7], b[1]};
  const SparseProductTask task(std::array{b[2], b[3], b[4], b[5], b[0], b[6], b[7]}, target);
  schedule_product_with_vector(task, &slices, plan);
}

}  // namespace weft::detail
