// Emits maps for GPUs.
#include "loops/emitters.hpp"
#include "loops/gpu/local_tiles.hpp"

namespace weft::detail {

using ir::Value;

void emit_kernels(const Nest& given, const GpuMap& schedule, const Target& target, Plan& plan) {
  const Nest nest = schedule.copies_words ? copy_of_words(given) : given;
  const int inner = nest.rank() - 1;
  const std::int64_t count = nest.point_count(), interleave = schedule.interleave;
  const int width = schedule.vector_width, runs = schedule.vectors_per_item;
  const int spacing = group_items * width;

  NestWriter out(nest, map_name(nest), group_items, target);
  const auto run_at = [&](Value position, int run_width) {
    Run run{out.origin(), inner, run_width};
    out.unravel(position, 0, nest.rank(), run.first);
    return run;
  };
  const std::int64_t share = divide_up(divide_up(count, std::int64_t{spacing} * runs), interleave);
  Value group = out.group_number(nest.backward);
  if (interleave > 1) {
    const Divisor times = out.divisor("repeats", interleave);
    const Value place = times.divide(group);
    group = (group - place * times.value) * out.number("share", share) + place;
  }
  const Value item = out.convert(out.item_index(), out.index_type());
  const Value whole = out.number("whole", count / width * width);
  const Value first = out.named("first", group * (spacing * runs) + item * width);
  out.when(first < whole, [&] {
    // All loads come before any store, which might alias them. A vector past the end repeats the
    // first one, and is not stored.
    std::vector<std::pair<Run, NestWriter::Values>> results;
    for (int i = 0; i < runs; ++i) {
      const Value position = first + i * spacing;
      const Run run = run_at(i == 0 ? first : ir::select(position < whole, position, first), width);
      if (schedule.prefetches_output) out.prefetch(nest.main_write(), run.first);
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
  out.add_launch(share * interleave);
  out.add_to(plan);
}

void emit_kernels(const Nest& given, const GpuTiledMap& schedule, const Target& target,
                  Plan& plan) {
  const Nest nest = schedule.copies_words ? copy_of_words(given) : given;
  const Tiling& tiling = schedule.tiling;
  NestWriter out(nest, (tiling.transposed.empty() ? "" : "tiled_") + map_name(nest), group_items,
                 target);
  out.set_resident_groups(resident_tiles);
  const TileGrid grid(out, tiling.tile, tiling.grid_order);
  TileOrigin origin(out);
  grid.locate(out.group_number(nest.backward), origin);

  const Axes order = AccessOrder(nest, nest.main_write()).loops;
  const TileWalk writing(out, tiling.tile, ThreadLayout(tiling.tile, order, group_items));
  const TransposedLoads transposed(out, tiling, order, origin);
  writing.visit(origin, [&](const TilePoints& points) {
    // All loads come before any store, which might alias them.
    std::vector<NestWriter::Values> values(points.size());
    for (std::size_t i = 0; i < points.size(); ++i)
      values[i] = out.evaluate_outputs({points[i].point}, transposed.at(points[i]));
    out.locate_outputs(points[0].point);
    for (std::size_t i = 0; i < points.size(); ++i)
      out.when(points[i].is_owner, [&] { out.write_outputs({points[i].point}, values[i]); });
  });
  out.add_launch(grid.count());
  out.add_to(plan);
}

}  // namespace weft::detail
