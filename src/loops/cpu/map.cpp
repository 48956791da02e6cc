// Emits maps for the CPU: each task sweeps a block of rows and columns with vectorised loops.
#include <algorithm>

#include "core/shapes.hpp"
#include "loops/emitters.hpp"
#include "loops/nest_writer.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// A task's block. The last loop gives the columns, and the others from `first_row` on the rows.
struct TaskBlock {
  TaskBlock(NestWriter& out, const CpuMap& schedule, int first_row) {
    const Nest& nest = out.nest();
    const std::int64_t height = schedule.height, width = schedule.width;
    const int inner = nest.rank() - 1;
    const std::int64_t row_count = nest.count(first_row, inner);
    const std::int64_t across = divide_up(nest.extents[inner], width),
                       down = divide_up(row_count, height);
    const Value columns = out.number("width", width), rows = out.number("height", height);
    const Value blocks = out.number("across", across);
    Value band = out.group_index() / blocks;
    point = out.origin();
    if (first_row > 0) {
      const Value bands = out.number("down", down);
      out.unravel(band / bands, 0, first_row, point);
      band = band % bands;
    }
    left = out.named("left", out.group_index() % blocks * columns);
    top = out.named("top", band * rows);
    right = ir::minimum(left + columns, out.extent(inner));
    bottom = ir::minimum(top + rows, out.number("rows", row_count));
    groups = nest.count(0, first_row) * down * across;
  }

  Point point;
  Value left, top, right, bottom;
  std::int64_t groups;
};

// These three write the kernel, and return the number of its tasks.

std::int64_t map_by_rows(NestWriter& out, const CpuMap& schedule) {
  const int inner = out.nest().rank() - 1, lanes = schedule.lanes;
  const TaskBlock block(out, schedule, 0);
  out.loop(block.top, block.bottom, 1, [&](Value row) {
    Run run{block.point};
    out.unravel(row, 0, inner, run.first);
    out.loop(block.left, block.right, lanes, [&](Value column) {
      out.lanes(ir::minimum(block.right - column, lanes), lanes, [&](Value lane) {
        run.first[inner] = column + lane;
        out.write_outputs(run, out.evaluate_outputs(run));
      });
    });
  });
  return block.groups;
}

std::int64_t map_by_columns(NestWriter& out, const CpuMap& schedule) {
  const int inner = out.nest().rank() - 1, lanes = schedule.lanes;
  const TaskBlock block(out, schedule, inner - 1);
  out.loop(block.top, block.bottom, lanes, [&](Value row) {
    out.loop(block.left, block.right, 1, [&](Value column) {
      out.lanes(ir::minimum(block.bottom - row, lanes), lanes, [&](Value lane) {
        Run run{block.point};
        run.first[inner - 1] = row + lane;
        run.first[inner] = column;
        out.write_outputs(run, out.evaluate_outputs(run));
      });
    });
  });
  return block.groups;
}

std::int64_t map_by_tiles(NestWriter& out, const CpuMap& schedule) {
  // The padding spreads a column of the tile over the sets of the cache.
  const int inner = out.nest().rank() - 1, side = schedule.lanes, pitch = side + side / 8;
  const TaskBlock block(out, schedule, inner - 1);
  std::map<std::size_t, ir::NumberStore> tiles;
  for (const std::size_t load : schedule.transposed)
    tiles.try_emplace(load, out, "tile", out.nest().program[load].type, side * pitch);
  Run run{block.point};
  out.loop(block.left, block.right, 1, [&](Value column) {
    out.lanes(block.bottom - block.top, side, [&](Value lane) {
      run.first[inner - 1] = block.top + lane;
      run.first[inner] = column;
      for (const auto& [instruction, tile] : tiles)
        tile.store((column - block.left) * pitch + lane, out.evaluate(instruction, run)[0]);
    });
  });
  out.loop(block.top, block.bottom, 1, [&](Value row) {
    out.lanes(block.right - block.left, side, [&](Value lane) {
      run.first[inner - 1] = row;
      run.first[inner] = block.left + lane;
      NestWriter::Given given;
      for (const auto& [instruction, tile] : tiles)
        given[instruction] = tile.load(lane * pitch + (row - block.top));
      out.write_outputs(run, out.evaluate_outputs(run, given));
    });
  });
  return block.groups;
}

}  // namespace

void emit_kernels(const Nest& nest, const CpuMap& schedule, const Target& target, Plan& plan) {
  Nest reordered = nest;
  if (const std::optional<int> loop = schedule.row_loop) {
    Axes order = natural_order(nest.rank());
    std::rotate(&order[*loop], &order[*loop + 1], &order.back());
    reordered.reorder(order);
  }
  NestWriter out(reordered, map_name(nest), 1, target);
  if (!schedule.transposed.empty()) out.add_launch(map_by_tiles(out, schedule));
  else out.add_launch((schedule.by_columns ? map_by_columns : map_by_rows)(out, schedule));
  out.add_to(plan);
}

}  // namespace weft::detail
