// Elementwise kernels for the CPU: a group is a block of rows and columns, swept by vector loops.
#include <algorithm>

#include "schedule/nest_writer.hpp"
#include "schedule/schedules.hpp"

namespace weft::detail {

using ir::Value;

std::int64_t host_task_points(const Nest& nest) {
  constexpr int lanes = 512;
  return std::int64_t{lanes} * std::clamp(512 / nest.cost(), 1, 64);
}

void schedule_host_map(Nest& nest, const Target& target, Plan& plan) {
  constexpr std::int64_t transposed_width = 64;  // each column is a cache line that must stay
  const bool transposed = !expose_transpose(nest).empty();
  const int inner = nest.rank() - 1;
  const std::int64_t row_count = nest.count(0, inner);
  const std::int64_t width =
      std::min(nest.extents[inner], transposed ? transposed_width : host_task_points(nest));
  const std::int64_t height = std::max<std::int64_t>(host_task_points(nest) / width, 1);
  const std::int64_t across = divide_up(nest.extents[inner], width);

  NestWriter out(nest, map_name(nest), 1, target);
  const Value columns = out.number("width", width);
  const Value rows = out.number("height", height);
  const Value blocks = out.number("across", across);
  const Value left = out.named("left", out.group_index() % blocks * columns);
  const Value top = out.named("top", out.group_index() / blocks * rows);
  const Value right = ir::minimum(left + columns, out.extent(inner));
  out.loop(top, ir::minimum(top + rows, out.number("rows", row_count)), 1, [&](Value row) {
    Run run{out.origin()};
    out.unravel(row, 0, inner, run.first);
    out.loop(left, right, host_lanes(nest), [&](Value column) {
      out.lanes(ir::minimum(right - column, host_lanes(nest)), host_lanes(nest), [&](Value lane) {
        run.first[inner] = column + lane;
        out.write_outputs(run, out.evaluate_outputs(run));
      });
    });
  });
  out.add_launch(divide_up(row_count, height) * across);
  out.add_to(plan);
}

}  // namespace weft::detail
