// Elementwise kernels for GPUs that stream through memory in packs.
#include <algorithm>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "schedule/nest_writer.hpp"
#include "schedule/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// Runs for each item, so that it has enough loads in flight to hide their latency.
int runs_per_item(const Nest& nest, int width) {
  const int wanted_bytes = integer_setting("X_WANT", 1, 1000).value_or(16);
  const int most_cost = integer_setting("X_COST", 1, 1000).value_or(200);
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
  if (!schedule_box_map(nest, target, plan)) stream(nest, target, plan);
}

}  // namespace weft::detail
