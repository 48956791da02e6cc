// Elementwise kernels for GPUs that stream through memory in packs.
#include <algorithm>

#include "loops/gpu/tile_writer.hpp"
#include "loops/schedules.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// Runs for each item, so that it has enough loads in flight to hide their latency.
int runs_per_item(const Nest& nest, int width) {
  constexpr int wanted_bytes = 16;
  constexpr int max_cost = 200;
  int bytes = 0, streams = 0;
  for (const Access& read : nest.reads) {
    if (route_of(nest, read, nest.rank()).moving < nest.rank()) continue;
    bytes += width * size_of(read.type);
    ++streams;
  }
  // Many reads are most likely views of one array, as a stencil's, and mostly come from the cache.
  if (streams > 4) bytes = width * size_of(nest.main_read().type);
  int runs = 1;
  while (runs < 4 && runs * bytes < wanted_bytes && 2 * runs * width * nest.cost() <= max_cost)
    runs *= 2;
  return runs;
}

/// How often the outermost loop goes through a read that is too large to stay in the cache.
std::int64_t repeats_of_large_read(const Nest& nest) {
  constexpr std::int64_t max_repeats = 64, large_bytes = 8 << 20;
  const auto repeats = [&](const Access& read) {
    return !nest.varies_along(read.offset, 0) &&
           route_of(nest, read, nest.rank()).points_in(nest.extents) * size_of(read.type) >=
               large_bytes;
  };
  return nest.extents[0] <= max_repeats && std::ranges::any_of(nest.reads, repeats)
             ? nest.extents[0]
             : 1;
}

/// A GPU is slow to write parts of lines that its cache lacks, where it writes few of their bytes.
bool writes_scraps(const Nest& nest) {
  constexpr std::int64_t sector = 32, longest = 128;
  const int inner = nest.rank() - 1;
  const bool has_runs = nest.is_contiguous(nest.write, inner);
  if (has_runs && inner == 0) return false;
  const std::int64_t run = (has_runs ? nest.extents[inner] : 1) * size_of(nest.write.type);
  const std::int64_t pitch =
      std::abs(nest.write.offset.loops[has_runs ? inner - 1 : inner]) * align_of(nest.write.type);
  return run <= longest && pitch >= run + sector && (run % sector != 0 || pitch % sector != 0);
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
  const std::int64_t repeats = repeats_of_large_read(nest);
  const std::int64_t share = divide_up(divide_up(count, std::int64_t{spacing} * runs), repeats);
  Value group = out.group_number(nest.backward);
  if (repeats > 1) {
    // The groups that read the same memory run together.
    const Divisor times = out.divisor("repeats", repeats);
    const Value place = times.divide(group);
    group = (group - place * times.value) * out.number("share", share) + place;
  }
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
      if (fills_device(nest, target) && writes_scraps(nest)) out.prefetch(nest.write, run.first);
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
  out.add_launch(share * repeats);
  out.add_to(plan);
}

}  // namespace

std::string map_name(const Nest& nest) {
  const Instruction& last = nest.program[nest.result];
  if (last.form == Instruction::Form::apply) return text("map_{}", rule_of(last.op).name);
  if (last.form == Instruction::Form::convert) return "cast";
  if (last.form == Instruction::Form::first) return "take";
  if (last.form == Instruction::Form::search) return "search";
  if (last.form == Instruction::Form::draw) return "draw";
  if (last.form == Instruction::Form::extract || last.form == Instruction::Form::insert)
    return "map";
  return last.form == Instruction::Form::load ? "copy" : "fill";
}

void schedule_group_map(Nest& nest, const Target& target, Plan& plan) {
  if (!schedule_box_map(nest, target, plan)) stream(nest, target, plan);
}

}  // namespace weft::detail
