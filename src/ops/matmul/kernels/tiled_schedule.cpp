// A matrix product for the types that no library takes. On a GPU a group computes a square
// tile_side through local memory, and each item a 4 by 4 lattice within it. The CPU computes a row
// at a time.
#include "loops/element_memory.hpp"
#include "ops/matmul/kernels/schedule.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

constexpr int side = 16;  ///< of the items, and the depth of a step
constexpr int lattice = 4;
constexpr int tile_side = side * lattice;

/// The length of a panel's rows in local memory. An odd one spreads a column over the banks, which
/// matters less than leaving room for a second group.
int panel_pitch(Type type, const Target& target) {
  return 2 * side * (tile_side + 1) * size_of(type) <= target.group_local_bytes() ? tile_side + 1
                                                                                  : tile_side;
}

/// One operand, seen as (outer, depth): the rows of `a` or the columns of `b`, by the summed axis.
struct Panel {
  Panel(StepWriter& out, const std::string& name, const BufferRef& buffer,
        std::int64_t leading_elements, bool runs_along_depth, int row_length)
      : pitch(row_length),
        memory(out, name, buffer),
        staged(out, name + "_tile", buffer.layout.type, std::int64_t{side} * pitch),
        leading(out.number(name + "_leading", leading_elements)),
        is_depth_fast(runs_along_depth),
        origin(out.index(0)) {}

  /// Beyond the edges it holds zeros.
  void stage(StepWriter& out, Value first, Value extent, Value start, Value depth) const {
    for (int turn = 0; turn < lattice; ++turn) {
      const Value item = out.as_index(out.item_index()) + turn * side * side;
      const Value outer = is_depth_fast ? item / side : item % tile_side;
      const Value inner = is_depth_fast ? item % side : item / tile_side;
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

/// Where the matrices of `a` and `b` of this number begin.
std::array<Value, 2> origins_of(StepWriter& out, const LibraryProduct& it, Value matrix) {
  std::array origins{out.index(0), out.index(0)};
  for (std::size_t axis = it.batch.size(); axis-- > 0;) {
    const Value extent = out.number("batch", it.batch[axis]);
    origins[0] = origins[0] + matrix % extent * out.number("a_step", it.a.steps[axis]);
    origins[1] = origins[1] + matrix % extent * out.number("b_step", it.b.steps[axis]);
    matrix = matrix / extent;
  }
  return origins;
}

/// The rows of `b` are contiguous, and a few columns of it stay in the cache for a block of rows.
void schedule_on_host(const LibraryProduct& it, const std::array<BufferRef, 3>& buffers,
                      const Target& target, Plan& plan) {
  constexpr int lanes = 128;
  StepWriter out(text("matmul_{}", ir::short_name(it.type)), 1, false, target);
  const ElementMemory a(out, "a", buffers[0]), b(out, "b", buffers[1]),
      result(out, "out", buffers[2], ir::Passing::write_pointer);
  const Value rows = out.number("rows", it.rows), columns = out.number("columns", it.columns),
              depth = out.number("depth", it.depth);
  const Value down = out.number("down", it.a.is_row_major ? it.a.leading : 1),
              along = out.number("along", it.a.is_row_major ? 1 : it.a.leading);
  const Value leading = out.number("b_leading", it.b.leading);
  const std::int64_t each = std::max<std::int64_t>((1 << 14) / (it.columns * it.depth), 8);
  const Value block = out.number("per_block", each),
              blocks = out.number("blocks", divide_up(it.rows, each));
  const Value matrix = out.group_index() / blocks, top = out.group_index() % blocks * block;
  const std::array<Value, 2> origins = origins_of(out, it, matrix);
  const ir::NumberStore totals(out, "totals", it.type, lanes);
  out.loop(0, columns, lanes, [&](Value left) {
    const Value count = ir::minimum(columns - left, lanes);
    out.loop(top, ir::minimum(top + block, rows), 1, [&](Value row) {
      out.lanes(count, lanes, [&](Value lane) { totals.store(lane, ir::zero_of(out, it.type)); });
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
  out.add_launch(count_of(it.batch) * divide_up(it.rows, each));
  out.add_to(plan);
}

}  // namespace

void schedule_tiled_product(const LibraryProduct& it, const std::array<BufferRef, 3>& buffers,
                            const Target& target, Plan& plan) {
  if (!target.has_groups()) return schedule_on_host(it, buffers, target, plan);
  StepWriter out(text("matmul_{}", ir::short_name(it.type)), side * side, false, target);
  const int pitch = panel_pitch(it.type, target);
  Panel a(out, "a", buffers[0], it.a.leading, it.a.is_row_major, pitch);
  Panel b(out, "b", buffers[1], it.b.leading, !it.b.is_row_major, pitch);
  const ElementMemory result(out, "out", buffers[2], ir::Passing::write_pointer);
  const Value rows = out.number("rows", it.rows), columns = out.number("columns", it.columns),
              depth = out.number("depth", it.depth);
  const Value across = out.number("across", divide_up(it.columns, tile_side)),
              down = out.number("down", divide_up(it.rows, tile_side));
  const Value left = out.group_index() % across * tile_side,
              top = out.group_index() / across % down * tile_side;
  const Value matrix = out.group_index() / across / down;
  const std::array<Value, 2> origins = origins_of(out, it, matrix);
  a.origin = origins[0];
  b.origin = origins[1];
  const Value row = out.item_index() / side, column = out.item_index() % side;
  std::vector<ir::NumberStore> totals;
  totals.reserve(std::size_t{lattice} * lattice);
  for (int i = 0; i < lattice * lattice; ++i)
    totals.emplace_back("total", ir::zero_of(out, it.type));

  out.loop(0, depth, side, [&](Value start) {
    a.stage(out, top, rows, start, depth);
    b.stage(out, left, columns, start, depth);
    out.barrier();
    out.unrolled(side, [&](Value k) {
      std::array<Number, lattice> from_a, from_b;
      for (int i = 0; i < lattice; ++i) {
        from_a[i] = a.staged.load(k * pitch + row + i * side);
        from_b[i] = b.staged.load(k * pitch + column + i * side);
      }
      for (int i = 0; i < lattice * lattice; ++i)
        totals[i].assign(plus(totals[i].read(), times(from_a[i / lattice], from_b[i % lattice])));
    });
    out.barrier();
  });
  for (int i = 0; i < lattice * lattice; ++i) {
    const Value y = top + out.as_index(row + i / lattice * side),
                x = left + out.as_index(column + i % lattice * side);
    out.when((y < rows) & (x < columns),
             [&] { result.store((matrix * rows + y) * columns + x, totals[i].read()); });
  }
  out.add_launch(count_of(it.batch) * divide_up(it.rows, tile_side) *
                 divide_up(it.columns, tile_side));
  out.add_to(plan);
}

}  // namespace weft::detail
