// Elementwise kernels for the CPU: a group is a block of rows and columns, swept by vector loops.
#include <algorithm>

#include "loops/nest_writer.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// Cuts the last loop into columns, and those from `first_row` into rows, and gives each group a
/// block of them.
struct Block {
  Block(NestWriter& out, const Nest& nest, int first_row, std::int64_t height, std::int64_t width) {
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

std::int64_t by_rows(const Nest& nest, NestWriter& out, std::int64_t widest) {
  // Between long calls of the math library, a short run of lanes lets memory be fetched meanwhile.
  const int inner = nest.rank() - 1,
            lanes = std::min(host_lanes(nest), nest.cost() < 30 ? 512 : 128);
  const std::int64_t width = std::min(nest.extents[inner], widest);
  const Block block(out, nest, 0, std::max<std::int64_t>(host_task_points(nest) / width, 1), width);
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

/// For rows too short for a vector, the lanes run down the columns.
std::int64_t by_columns(const Nest& nest, NestWriter& out) {
  const int inner = nest.rank() - 1, lanes = std::min(host_lanes(nest), 128);
  const std::int64_t width = nest.extents[inner];
  const Block block(out, nest, inner - 1, divide_up(host_task_points(nest), width * lanes) * lanes,
                    width);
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

/// The `crossed` loads run down the columns. They are first copied to tiles, since with a round
/// stride the columns would share a few sets of the cache.
std::int64_t by_tiles(const Nest& nest, NestWriter& out, const std::vector<std::size_t>& crossed,
                      int side) {
  const int inner = nest.rank() - 1, pitch = side + side / 8;
  const Block block(out, nest, inner - 1, side, side);
  std::map<std::size_t, ir::NumberStore> tiles;
  for (const std::size_t instruction : crossed)
    tiles.try_emplace(instruction, out, "tile", nest.program[instruction].type, side * pitch);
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

std::int64_t write_map(const Nest& nest, NestWriter& out, const std::vector<std::size_t>& reads) {
  const int inner = nest.rank() - 1;
  if (reads.empty()) {
    const bool is_narrow = inner > 0 && nest.extents[inner] < 8 && nest.extents[inner - 1] >= 32;
    return is_narrow ? by_columns(nest, out) : by_rows(nest, out, host_task_points(nest));
  }
  std::vector<std::size_t> crossed;
  int bytes = 0;
  for (std::size_t i = 0; i < nest.program.size(); ++i) {
    const Instruction& it = nest.program[i];
    if (it.form != Instruction::Form::load || std::ranges::count(reads, it.slot) == 0) continue;
    const std::int64_t stride = nest.reads[it.slot].offset.loops[inner];
    if (stride * size_of(ir::memory_type(it.type)) % 512 != 0) continue;
    crossed.push_back(i);
    bytes += size_of(it.type);
  }
  constexpr int untiled_width = 64;  // each column is a cache line that must stay
  if (crossed.empty() || bytes > 64 || nest.cost() > 200) return by_rows(nest, out, untiled_width);
  return by_tiles(nest, out, crossed, bytes <= 8 ? 128 : 64);
}

}  // namespace

std::int64_t host_task_points(const Nest& nest) {
  constexpr int lanes = 512;
  return std::int64_t{lanes} * std::clamp(512 / nest.cost(), 1, 64);
}

void schedule_host_map(Nest& nest, const Target& target, Plan& plan) {
  const std::vector<std::size_t> crossed = expose_transpose(nest);
  NestWriter out(nest, map_name(nest), 1, target);
  out.add_launch(write_map(nest, out, crossed));
  out.add_to(plan);
}

}  // namespace weft::detail
