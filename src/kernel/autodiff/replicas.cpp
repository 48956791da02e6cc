// Chooses the operands to replicate, and redirects the additions to them.
#include "kernel/autodiff/replicas.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernel/analysis.hpp"
#include "kernel/autodiff/shadows.hpp"
#include "support/integers.hpp"

namespace weft::detail::portable {
namespace {

/// A guess at the length of a loop whose bounds come from the data.
constexpr double assumed_iterations = 32;
/// Replicas of this many elements in all stay in cache, and take a few microseconds to add up.
constexpr double cheap_elements = 1 << 17;
constexpr double max_elements = 1 << 26;
/// An array this small is contended whatever the indices.
constexpr double small_elements = 1024;
/// Clearing and summing a replica's element costs about as much as this many atomic additions.
constexpr double replica_cost_on_gpu = 8, replica_cost_on_cpu = 0.25;
constexpr double max_lane_replicas = 4096;

/// About how many atomic additions go to the operand, or 0 if anything else accesses it.
double additions_to(const Program& program, const Analysis& analysis, ArrayId id) {
  double count = 0;
  for (const Statement* it : analysis.accesses_of(id)) {
    if (!it->is_shared || !can_vary(it->operands[0]->type)) return 0;
    auto runs = static_cast<double>(count_of(program.grid.items()));
    for (const Statement* loop : analysis.loops_around(*it)) {
      const Analysis::Iterations iterations = analysis.iterations_of(*loop);
      runs *= iterations.is_certain && iterations.most < 1e9 ? iterations.most : assumed_iterations;
    }
    count += runs;
  }
  const Array& array = program.arrays[id];
  return array.space == Array::Space::operand && array.type == shadow_type(array.type) ? count : 0;
}

/// Gives each addition to a replicated operand the index that `replica` computes.
class Redirector final : public Copier {
 public:
  Redirector(Builder& builder, const std::map<ArrayId, int>& axes,
             std::function<Formula(ArrayId)> replica, bool is_shared)
      : Copier(builder), axes_(axes), replica_(std::move(replica)), is_shared_(is_shared) {}

  void copy(const Statement& it) override {
    const auto axis = axes_.find(it.access.array);
    if (!it.has_access() || axis == axes_.end()) return Copier::copy(it);
    Access at = image(it.access);
    at.indices.insert(at.indices.begin() + axis->second, replica_(at.array));
    out.add(at, image(it.operands[0]), is_shared_);
  }

 private:
  const std::map<ArrayId, int>& axes_;
  std::function<Formula(ArrayId)> replica_;
  bool is_shared_;
};

}  // namespace

std::optional<Replicated> replicated_for_lanes(const Program& program) {
  const Analysis analysis(program, Analysis::Among::row);
  const auto is_shared_by_lanes = [&](const Statement* it) {
    return std::ranges::all_of(it->access.indices,
                               [&](const Formula& index) { return analysis.is_uniform(index); });
  };
  Program header = program;
  std::map<ArrayId, int> axes;
  for (ArrayId id = 0; id < program.arrays.size(); ++id) {
    Shape& shape = header.arrays[id].shape;
    const auto size = static_cast<double>(count_of(shape));
    const bool lanes_collide = std::ranges::any_of(analysis.accesses_of(id), is_shared_by_lanes);
    if (size == 0 || (!lanes_collide && size > small_elements)) continue;
    const double count =
        std::min({additions_to(program, analysis, id) / size / replica_cost_on_gpu,
                  std::max<double>(cheap_elements / size, program.grid.subgroup_width),
                  max_elements / size, max_lane_replicas});
    if (count < 2 || shape.rank() == max_rank) continue;
    axes[id] = shape.rank();
    shape.push_back(static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(count))));
  }
  if (axes.empty()) return std::nullopt;
  Builder out(header);
  const auto replica = [&](ArrayId id) {
    return call(Op::bitwise_and, program.grid.flat_index(), out.array(id).shape.back() - 1).formula;
  };
  Redirector(out, axes, replica, true).copy_all(program.body);
  return Replicated{std::move(out).finish(), std::move(axes)};
}

std::optional<Replicated> replicated_for_threads(const Program& program, int threads) {
  const Grid& grid = program.grid;
  if (grid.has_groups()) return std::nullopt;
  const Analysis analysis(program);
  const std::int64_t items = count_of(grid.range), share = divide_up(items, threads);
  const std::int64_t tasks = divide_up(items, share);
  Program header = program;
  header.grid = {{tasks}, {}, grid.subgroup_width};
  std::map<ArrayId, int> axes;
  for (ArrayId id = 0; id < program.arrays.size(); ++id) {
    Array& array = header.arrays[id];
    const double elements = static_cast<double>(count_of(array.shape) * tasks);
    if (elements * replica_cost_on_cpu >= additions_to(program, analysis, id) ||
        elements > max_elements || array.shape.rank() == max_rank)
      continue;
    // Replicas of less than a cache line would share one, so most of them stay unused.
    const std::int64_t bytes = std::max<std::int64_t>(count_of(array.shape) * size_of(array.type), 1);
    axes[id] = 0;
    array.shape = extended({tasks * (bytes < 1024 ? 1 + divide_up(128, bytes) : 1)}, array.shape);
    ++array.replica_axes;
  }
  if (axes.empty()) return std::nullopt;

  Builder out(header);
  const Term task = header.grid.index[0], first = task * share;
  const auto replica = [&](ArrayId id) { return (task * (out.array(id).shape[0] / tasks)).formula; };
  Redirector copier(out, axes, replica, false);
  out.loop(call(Op::minimum, items - first, share), [&](const Formula& number) {
    const Formulas indices = unraveled(first + number, grid.range);
    for (std::size_t axis = 0; axis < indices.size(); ++axis)
      copier.values[grid.index[axis].get()] = out.place(indices[axis]);
    copier.copy_all(program.body);
  });
  return Replicated{std::move(out).finish(), std::move(axes)};
}

Formula plus_replicas(const Formula& array, const Formula& replicas, int axis) {
  const auto along = [&](Reduction how, const Formula& terms) {
    return reshape(reduce(how, terms, Axes{axis}, 0), array->shape);
  };
  return each_real({array, replicas}, [&](const Formulas& both) -> Formula {
    return choose(along(Reduction::max, decoded(both[1]).is_live),
                  both[0] + Term(along(Reduction::sum, both[1])), both[0]);
  });
}

}  // namespace weft::detail::portable
