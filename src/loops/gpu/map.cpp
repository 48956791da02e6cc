// Emits maps for GPUs.
#include "loops/emitters.hpp"
#include "loops/gpu/local_tiles.hpp"

namespace weft::detail {

using ir::Value;

namespace {

/// The group's number, where `interleave` ranges of `share` groups each advance side by side.
Value interleaved_group(NestWriter& out, std::int64_t interleave, std::int64_t share) {
  const Value group = out.group_number(out.nest().backward);
  if (interleave == 1) return group;
  const Divisor times = out.divisor("repeats", interleave);
  const Value place = times.divide(group);
  return (group - place * times.value) * out.number("share", share) + place;
}

}  // namespace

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
  const Value group = interleaved_group(out, interleave, share);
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

void emit_kernels(const Nest& nest, const GpuRaggedMap& schedule, const Target& target,
                  Plan& plan) {
  const int inner = nest.rank() - 1;
  const int width = schedule.vector_width, runs = schedule.vectors_per_item;
  const Access& write = nest.main_write();
  const int parts = ir::parts_of(write.type);
  // Moving back by `inverse * n` elements moves the address back by n scalars, modulo the width.
  int inverse = 1;
  while (inverse * parts % width != 1) inverse += 2;
  const std::int64_t row_vectors = divide_up(nest.extents[inner] + width - 1, width);
  const std::int64_t count = nest.count(0, inner) * row_vectors;

  NestWriter out(nest, "ragged_" + map_name(nest), group_items, target);
  out.pad_loop(inner, row_vectors);
  const Value lead = out.number(
      "lead", (write.misalignment / align_of(write.type) + write.offset.constant) & (width - 1));
  const Value end = out.number("vectors", count);
  const Value last_start = out.number("last_start", nest.extents[inner] - width);
  const std::int64_t share =
      divide_up(divide_up(count, std::int64_t{group_items} * runs), schedule.interleave);
  const Value first =
      out.named("first", interleaved_group(out, schedule.interleave, share) * (group_items * runs) +
                             out.as_index(out.item_index()));
  struct Vector {
    Run run;
    Value shift;  ///< how far it was moved, to lie within its row
    std::vector<ir::Number> values;
  };
  // All loads come before any store, which might alias them.
  std::vector<Vector> vectors;
  for (int i = 0; i < runs; ++i) {
    Run run{out.origin(), inner, width, true};
    out.unravel(ir::minimum(first + i * group_items, end - 1), 0, nest.rank(), run.first);
    const Value number = std::exchange(run.first[inner], out.index(0));
    const Value row_lead = (out.offset_in(write, run.first) + lead) & (width - 1);
    const Value start = number * width - ((row_lead * inverse) & (width - 1));
    run.first[inner] = ir::minimum(ir::maximum(start, 0), last_start);
    vectors.push_back({run, run.first[inner] - start, out.evaluate(nest.main_output().value, run)});
  }
  for (int i = 0; i < runs; ++i) {
    const Vector& it = vectors[i];
    const auto write_end = [&] {
      const Value offset = out.convert(out.offset_in(write, it.run.first), Type::i64);
      // A bit for each lane that lies within the vector as it was before the shift.
      const Value all = out.constant(Type::u64, ((std::uint64_t{1} << width) - 1) << 2 * width);
      const Value own = out.convert(all >> out.convert(it.shift + 2 * width, Type::u64), Type::u32);
      for (int lane = 0; lane < width; ++lane) {
        out.when((own & 1 << lane) > 0, [&] {
          for (int part = lane * parts; const Value& bits : ir::memory_parts(it.values[lane]))
            out.store(out.pointer(write), offset + part++, bits);
        });
      }
    };
    out.when(first + i * group_items < end, [&] {
      out.when(
          ir::equal(it.shift, 0), [&] { out.write_aligned(it.run, it.values); }, write_end);
    });
  }
  out.add_launch(share * schedule.interleave);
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
