// Elementwise kernels for GPUs: streamed in packs, or tiled where operands are transposed.
#include <algorithm>

#include "base/text.hpp"
#include "schedule/nest_writer.hpp"
#include "schedule/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// Runs for each item, so that it has enough loads in flight to hide their latency.
int runs_per_item(const Nest& nest, int width) {
  constexpr int wanted_bytes = 16;
  constexpr int most_cost = 200;
  int bytes = 0;
  for (const Access& read : nest.reads) {
    bool streams = true;
    for (int loop = 0; loop < nest.rank(); ++loop)
      streams = streams && nest.varies_along(read.offset, loop);
    if (streams) bytes += width * size_of(read.type);
  }
  int runs = 1;
  while (runs < 4 && runs * bytes < wanted_bytes && 2 * runs * width * nest.cost() <= most_cost)
    runs *= 2;
  return runs;
}

void stream(const Nest& nest, const Target& target, Plan& plan) {
  const int inner = nest.rank() - 1;
  const std::int64_t count = nest.count(0, nest.rank());
  const int width = run_width(nest, nest.write, inner, inner == 0);
  const int runs = runs_per_item(nest, width);
  const int spacing = group_items * width;

  NestWriter out(nest, map_name(nest), group_items, target);
  const auto run_at = [&](Value position, int run_width) {
    Run run{out.origin(), inner, run_width};
    out.unravel(position, 0, nest.rank(), run.first);
    return run;
  };
  const Value group = out.convert(out.group_index(), out.index_type());
  const Value item = out.convert(out.item_index(), out.index_type());
  const Value whole = out.number("whole", count / width * width);
  const Value first = out.named("first", group * (spacing * runs) + item * width);
  out.when(first < whole, [&] {
    // All loads come before any store, which might alias them. A run beyond the end repeats the
    // first.
    std::vector<std::pair<Run, NestWriter::Values>> results;
    for (int i = 0; i < runs; ++i) {
      const Value position = first + i * spacing;
      const Run run = run_at(i == 0 ? first : ir::select(position < whole, position, first), width);
      results.emplace_back(run, out.evaluate_outputs(run));
    }
    out.write_outputs(results[0].first, results[0].second);
    for (int i = 1; i < runs; ++i) {
      out.when(first + i * spacing < whole,
               [&] { out.write_outputs(results[i].first, results[i].second); });
    }
  });
  if (inner == 0 && width > 1) {
    out.when(ir::equal(group, 0) & (item < out.number("tail", count % width)), [&] {
      const Run run = run_at(whole + item, 1);
      out.write_outputs(run, out.evaluate_outputs(run));
    });
  }
  out.add_launch(divide_up(count, std::int64_t{spacing} * runs));
  out.add_to(plan);
}

/// Reads `crossed` along their own fast loop into local memory, and the rest along the write's.
class Tiling {
 public:
  Tiling(const Nest& nest, const Target& target)
      : nest_(nest),
        rows_(nest.rank() - 2),
        columns_(nest.rank() - 1),
        out_(nest, "tiled_" + map_name(nest), group_items, target) {}

  void schedule(const std::vector<std::size_t>& crossed, Plan& plan) {
    const std::int64_t across = divide_up(nest_.extents[columns_], edge);
    const std::int64_t down = divide_up(nest_.extents[rows_], edge);
    const Value group = out_.convert(out_.group_index(), out_.index_type());
    const Divisor tiles_across = out_.divisor("across", across);
    const Divisor tiles_down = out_.divisor("down", down);
    const Value band = tiles_across.divide(group);
    const Value plane = tiles_down.divide(band);
    corner_ = out_.origin();
    out_.unravel(plane, 0, rows_, corner_);
    corner_[rows_] = (band - plane * tiles_down.value) * edge;
    corner_[columns_] = (group - band * tiles_across.value) * edge;
    const Value item = out_.convert(out_.item_index(), out_.index_type());
    fast_ = item % edge;
    slow_ = item / edge;

    fill_tiles(crossed);
    out_.barrier();
    compute();
    out_.add_launch(nest_.count(0, rows_) * down * across);
    out_.add_to(plan);
  }

 private:
  static constexpr int edge = 32;
  static constexpr int pitch = edge + 1;  // so that a column lies in different banks
  static constexpr int sweep = group_items / edge;
  static constexpr int most_local_bytes = 36 << 10;

  /// A point beyond the edge of the range moves to the nearest one inside.
  Run run_at(Value row, Value column) {
    Point point = corner_;
    point[rows_] = ir::minimum(point[rows_] + row, out_.extent(rows_) - 1);
    point[columns_] = ir::minimum(point[columns_] + column, out_.extent(columns_) - 1);
    return {point};
  }

  void fill_tiles(const std::vector<std::size_t>& crossed) {
    int bytes = 0;
    for (std::size_t i = 0; i < nest_.program.size(); ++i) {
      const Statement& statement = nest_.program[i];
      if (statement.form != Statement::Form::load ||
          std::ranges::count(crossed, statement.slot) == 0)
        continue;
      bytes += edge * pitch * size_of(statement.type);
      if (bytes > most_local_bytes) return;
      for (int part = 0; part < ir::parts_of(statement.type); ++part) {
        tiles_[i].push_back(
            out_.array("tile", ir::memory_type(statement.type), std::int64_t{edge} * pitch));
      }
      for (int column = 0; column < edge; column += sweep) {
        std::vector<Value> parts;
        ir::append_memory_parts(out_.evaluate(i, run_at(fast_, slow_ + column))[0], parts);
        for (std::size_t part = 0; part < parts.size(); ++part) {
          out_.store(tiles_[i][part], fast_ * pitch + slow_ + column, parts[part]);
        }
      }
    }
  }

  NestWriter::Values value_at(Value row) {
    NestWriter::Given given;
    for (const auto& [statement, arrays] : tiles_) {
      std::vector<Value> parts;
      for (const Value& array : arrays) parts.push_back(out_.load(array, row * pitch + fast_));
      given[statement] = ir::from_memory(nest_.program[statement].type, parts);
    }
    return out_.evaluate_outputs(run_at(row, fast_), given);
  }

  void compute() {
    const int batch = nest_.cost() <= 100 ? edge / sweep : 1;
    out_.loop(out_.index(0), edge, batch * sweep, [&](Value start) {
      std::vector<NestWriter::Values> values(batch);
      for (int i = 0; i < batch; ++i) values[i] = value_at(start + slow_ + i * sweep);
      for (int i = 0; i < batch; ++i) {
        const Value row = start + slow_ + i * sweep;
        const Value inside = (corner_[rows_] + row < out_.extent(rows_)) &
                             (corner_[columns_] + fast_ < out_.extent(columns_));
        out_.when(inside, [&] { out_.write_outputs(run_at(row, fast_), values[i]); });
      }
    });
  }

  const Nest& nest_;
  int rows_;
  int columns_;
  NestWriter out_;
  Point corner_;
  Value fast_;
  Value slow_;
  std::map<std::size_t, std::vector<Value>> tiles_;  ///< by statement, an array for each part
};

}  // namespace

std::string map_name(const Nest& nest) {
  const Statement& last = nest.program[nest.result];
  if (last.form == Statement::Form::apply) return text("map_{}", rule_of(last.op).name);
  if (last.form == Statement::Form::convert) return "cast";
  if (last.form == Statement::Form::first) return "take";
  if (last.form == Statement::Form::search) return "search";
  if (last.form == Statement::Form::draw) return "draw";
  if (last.form == Statement::Form::extract || last.form == Statement::Form::insert) return "map";
  return last.form == Statement::Form::load ? "copy" : "fill";
}

void schedule_group_map(Nest& nest, const Target& target, Plan& plan) {
  const std::vector<std::size_t> crossed = expose_transpose(nest);
  if (crossed.empty()) stream(nest, target, plan);
  else Tiling(nest, target).schedule(crossed, plan);
}

}  // namespace weft::detail
