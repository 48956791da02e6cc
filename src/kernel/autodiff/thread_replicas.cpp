// Stand-ins for the CPU, where an atomic addition takes as long as some twenty plain ones.
#include <algorithm>

#include "kernel/autodiff/replicas.hpp"
#include "kernel/autodiff/shadows.hpp"
#include "support/integers.hpp"

namespace weft::detail::portable {
namespace {

constexpr std::int64_t cache_line_bytes = 128;

/// Each task adds to a whole replica of its own.
StandIn replica_for_each(Array array, std::int64_t tasks) {
  // Small replicas would share cache lines, so unused ones stand between them.
  const std::int64_t bytes = count_of(array.shape) * size_of(array.type);
  const std::int64_t spacing =
      bytes < 8 * cache_line_bytes ? 1 + divide_up(cache_line_bytes, bytes) : 1;
  array.shape = extended({tasks * spacing}, array.shape);
  ++array.replica_axes;
  return {array,
          [spacing](Builder& out, Access at, const Formula& term) {
            at.indices.insert(at.indices.begin(), out.grid().index[0] * Term(spacing));
            out.add(std::move(at), term, false);
          },
          [](const Formula& old, const Formula& sums) { return plus_replicas(old, sums, 0); }};
}

/// Items mostly add near their own index. Each task therefore owns a slab of one replica, along the
/// axis that is most like the range's first, and adds elsewhere with atomics, in a second.
StandIn slab_for_each(Array array, std::int64_t tasks, const Shape& range) {
  const std::int64_t rows = *std::ranges::find_if(range.begin(), range.end() - 1,
                                                  [](std::int64_t extent) { return extent > 1; });
  const auto distance = [&](std::int64_t extent) { return std::abs(extent - rows); };
  const auto axis = std::ranges::min_element(array.shape, {}, distance) - array.shape.begin();
  const std::int64_t thickness = divide_up(array.shape[axis], tasks);
  array.shape = extended({2}, array.shape);
  ++array.replica_axes;
  const auto add = [=](Builder& out, const Access& at, const Formula& term) {
    const auto to_replica = [&](int replica) {
      return [&, replica] {
        Access own = at;
        own.indices.insert(own.indices.begin(), integer(replica));
        out.add(std::move(own), term, replica == 1);
      };
    };
    const Formula within = at.indices[axis] - out.grid().index[0] * Term(thickness);
    out.when(is_inside({within}, {thickness}), to_replica(0), to_replica(1));
  };
  const auto merge = [](const Formula& old, const Formula& sums) {
    const auto replica = [&](int i) { return reshape(part_along(sums, 0, i, i + 1), old->shape); };
    return each_real({old, replica(0), replica(1)},
                     [](const Formulas& all) -> Formula { return all[0] + Term(all[1]) + all[2]; });
  };
  return {array, add, merge};
}

}  // namespace

std::optional<Replicated> replicated_for_threads(const Program& program, int threads) {
  const Grid& grid = program.grid;
  if (grid.has_groups()) return std::nullopt;
  const Analysis analysis(program);
  const std::int64_t items = count_of(grid.range), share = divide_up(items, threads);
  const std::int64_t tasks = divide_up(items, share);
  Program header = program;
  header.grid = {{tasks}, {}, grid.subgroup_width};
  std::map<ArrayId, StandIn> stand_ins;
  for (ArrayId id = 0; id < program.arrays.size(); ++id) {
    const Array& array = program.arrays[id];
    const auto size = static_cast<double>(count_of(array.shape));
    const double replicated = size * static_cast<double>(tasks);
    const double additions = additions_to(program, analysis, id);
    // Each element of a stand-in must be cleared and merged, so it needs additions to repay that.
    if (additions > replicated && replicated <= max_replica_elements)
      stand_ins.emplace(id, replica_for_each(array, tasks));
    else if (additions > size / 2 && !array.shape.empty())
      stand_ins.emplace(id, slab_for_each(array, tasks, grid.range));
    else continue;
    header.arrays[id] = stand_ins.at(id).array;
  }
  if (stand_ins.empty()) return std::nullopt;

  // A task runs its items row by row, so that only the last index changes in the inner loop.
  Builder out(header);
  StandInCopier copier(out, stand_ins);
  Shape outer = grid.range;
  const std::int64_t width = outer.back();
  outer.pop_back();
  const Term first = header.grid.index[0] * Term(share),
             end = call(Op::minimum, first + share, items);
  out.loop((end - 1) / width - first / width + 1, [&](const Formula& done) {
    const Term row = first / width + done, left = call(Op::maximum, first - row * width, 0);
    out.loop(call(Op::minimum, end - row * width, width) - left, [&](const Formula& column) {
      Formulas indices = unraveled(row, outer);
      indices.push_back(left + column);
      for (std::size_t axis = 0; axis < indices.size(); ++axis)
        copier.values[grid.index[axis].get()] = out.place(indices[axis]);
      copier.copy_all(program.body);
    });
  });
  return Replicated{std::move(out).finish(), std::move(stand_ins)};
}

}  // namespace weft::detail::portable
