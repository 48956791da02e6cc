// A matrix product for the types that no library takes. On a GPU a group computes a square tile
// through local memory, and each item a strided 4 by 4 part of it. The CPU computes a row at a
// time.
#include "loops/element_memory.hpp"
#include "ops/matmul/products.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

constexpr int group_side = 16;  ///< a group is a square of items; also a step's depth
constexpr int item_side = 4;    ///< more reuses each load better, and takes more registers
constexpr int tile_side = group_side * item_side;

/// The length of a panel's rows in local memory. An odd one avoids bank conflicts, but that matters
/// less than leaving room for a second group.
int panel_pitch(Type type, const Target& target) {
  return 2 * group_side * (tile_side + 1) * size_of(type) <= target.group_local_bytes()
             ? tile_side + 1
             : tile_side;
}

/// One operand, seen as (outer, depth): the rows of `a` or the columns of `b`, by the summed axis.
struct Panel {
  Panel(StepWriter& out, const std::string& name, const BufferRef& buffer,
        std::int64_t leading_elements, bool runs_along_depth, int row_length)
      : pitch(row_length),
        memory(out, name, buffer),
        staged(out, name + "_tile", buffer.layout.type, std::int64_t{group_side} * pitch),
        leading(out.number(name + "_leading", leading_elements)),
        is_depth_fast(runs_along_depth),
        origin(out.index(0)) {}

  /// Copies one step's part of the operand to local memory, with zeros beyond the summed axis.
  void stage(StepWriter& out, Value first, Value extent, Value start, Value depth) const {
    for (int load = 0; load < item_side; ++load) {
      const Value item = out.as_index(out.item_index()) + load * group_side * group_side;
      const Value outer = is_depth_fast ? item / group_side : item % tile_side;
      const Value inner = is_depth_fast ? item % group_side : item / tile_side;
      const Value i = ir::minimum(first + outer, extent - 1),
                  k = ir::minimum(start + inner, depth - 1);
      const Number element =
          memory.load(origin + (is_depth_fast ? i * leading + k : k * leading + i));
      staged.store(inner * pitch + outer,
                   ir::choose(start + inner < depth, element, ir::zero_of(out, element.type())));
    }
  }

  int pitch;
  ElementMemory memory;
  ir::NumberStore staged;
  Value leading;
  bool is_depth_fast;
  Value origin;
};

/// The offsets in `a` and `b` of one matrix of the batch.
std::array<Value, 2> origins_of(StepWriter& out, const LibraryProduct& product, Value matrix) {
  std::array origins{out.index(0), out.index(0)};
  for (std::size_t axis = product.batch.size(); axis-- > 0;) {
    const Value extent = out.number("batch", product.batch[axis]);
    origins[0] = origins[0] + matrix % extent * out.number("a_step", product.a.steps[axis]);
    origins[1] = origins[1] + matrix % extent * out.number("b_step", product.b.steps[axis]);
    matrix = matrix / extent;
  }
  return origins;
}

/// The rows of `b` are contiguous, so vectors run along them.
void schedule_on_host(const LibraryProduct& product, const std::vector<BufferRef>& buffers,
                      const Target& target, Plan& plan) {
  // A task has enough rows to repay its overhead, and to reuse the `lanes` columns in the cache.
  constexpr int lanes = 128, min_task_products = 1 << 14, min_task_rows = 8;
  StepWriter out(text("matmul_{}", ir::short_name(product.type)), 1, false, target);
  const ElementMemory a(out, "a", buffers[0]), b(out, "b", buffers[1]),
      result(out, "out", buffers[2], ir::Passing::write_pointer);
  const Value rows = out.number("rows", product.rows),
              columns = out.number("columns", product.columns),
              depth = out.number("depth", product.depth);
  const Value down = out.number("down", product.a.is_row_major ? product.a.leading : 1),
              along = out.number("along", product.a.is_row_major ? 1 : product.a.leading);
  const Value leading = out.number("b_leading", product.b.leading);
  const std::int64_t task_rows =
      std::max<std::int64_t>(min_task_products / (product.columns * product.depth), min_task_rows);
  const Value block = out.number("per_block", task_rows),
              blocks = out.number("blocks", divide_up(product.rows, task_rows));
  const Value matrix = out.group_index() / blocks, top = out.group_index() % blocks * block;
  const std::array<Value, 2> origins = origins_of(out, product, matrix);
  const ir::NumberStore totals(out, "totals", product.type, lanes);
  out.loop(0, columns, lanes, [&](Value left) {
    const Value count = ir::minimum(columns - left, lanes);
    out.loop(top, ir::minimum(top + block, rows), 1, [&](Value row) {
      out.lanes(count, lanes,
                [&](Value lane) { totals.store(lane, ir::zero_of(out, product.type)); });
      out.loop(0, depth, 1, [&](Value k) {
        const Number factor = a.load(origins[0] + row * down + k * along);
        const Value from = origins[1] + k * leading + left;
        out.lanes(count, lanes, [&](Value lane) {
          totals.store(lane, plus(totals.load(lane), times(factor, b.load(from + lane))));
        });
      });
      out.lanes(count, lanes, [&](Value lane) {
        result.store((matrix * rows + row) * columns + left + lane, totals.load(lane));
      });
    });
  });
  out.add_launch(count_of(product.batch) * divide_up(product.rows, task_rows));
  out.add_to(plan);
}

}  // namespace

void schedule_tiled_product(const LibraryProduct& product, const std::vector<BufferRef>& buffers,
                            const Target& target, Plan& plan) {
  if (!target.has_groups()) return schedule_on_host(product, buffers, target, plan);
  StepWriter out(text("matmul_{}", ir::short_name(product.type)), group_side * group_side, false,
                 target);
  const int pitch = panel_pitch(product.type, target);
  Panel a(out, "a", buffers[0], product.a.leading, product.a.is_row_major, pitch);
  Panel b(out, "b", buffers[1], product.b.leading, !product.b.is_row_major, pitch);
  const ElementMemory result(out, "out", buffers[2], ir::Passing::write_pointer);
  const Value rows = out.number("rows", product.rows),
              columns = out.number("columns", product.columns),
              depth = out.number("depth", product.depth);
  const Value across = out.number("across", divide_up(product.columns, tile_side)),
              down = out.number("down", divide_up(product.rows, tile_side));
  const Value left = out.group_index() % across * tile_side,
              top = out.group_index() / across % down * tile_side;
  const Value matrix = out.group_index() / across / down;
  const std::array<Value, 2> origins = origins_of(out, product, matrix);
  a.origin = origins[0];
  b.origin = origins[1];
  const Value row = out.item_index() / group_side, column = out.item_index() % group_side;
  std::vector<ir::NumberStore> totals;
  totals.reserve(std::size_t{item_side} * item_side);
  for (int i = 0; i < item_side * item_side; ++i)
    totals.emplace_back("total", ir::zero_of(out, product.type));

  out.loop(0, depth, group_side, [&](Value start) {
    a.stage(out, top, rows, start, depth);
    b.stage(out, left, columns, start, depth);
    out.barrier();
    out.unrolled(group_side, [&](Value k) {
      std::array<Number, item_side> from_a, from_b;
      for (int i = 0; i < item_side; ++i) {
        from_a[i] = a.staged.load(k * pitch + row + i * group_side);
        from_b[i] = b.staged.load(k * pitch + column + i * group_side);
      }
      for (int i = 0; i < item_side * item_side; ++i)
        totals[i].assign(
            plus(totals[i].read(), times(from_a[i / item_side], from_b[i % item_side])));
    });
    out.barrier();
  });
  for (int i = 0; i < item_side * item_side; ++i) {
    const Value y = top + out.as_index(row + i / item_side * group_side),
                x = left + out.as_index(column + i % item_side * group_side);
    out.when((y < rows) & (x < columns),
             [&] { result.store((matrix * rows + y) * columns + x, totals[i].read()); });
  }
  out.add_launch(count_of(product.batch) * divide_up(product.rows, tile_side) *
                 divide_up(product.columns, tile_side));
  out.add_to(plan);
}

}  // namespace weft::detail
