// Stand-ins for a GPU, in which the additions of a subgroup go to neighbouring addresses.
#include <algorithm>
#include <bit>

#include "kernel/autodiff/replicas.hpp"
#include "kernel/autodiff/shadows.hpp"

namespace weft::detail::portable {
namespace {

/// Replicas of this many elements in all stay in cache, and take a few microseconds to add up.
constexpr double cheap_elements = 1 << 17;
/// An array this small is contended whatever the indices.
constexpr double small_elements = 1024;
/// Clearing and merging an element of a stand-in costs about as much as this many additions.
constexpr double additions_per_merge = 8;
constexpr double max_lane_replicas = 4096;
/// A last axis this short holds the components of a vector.
constexpr std::int64_t max_components = 16;

/// If the lanes would add to one element, each gets its own replica of it.
std::optional<StandIn> replicas_for(const Program& program, const Analysis& analysis, ArrayId id) {
  const auto is_shared_by_lanes = [&](const Statement* it) {
    return std::ranges::all_of(it->access.indices,
                               [&](const Formula& index) { return analysis.is_uniform(index); });
  };
  Array array = program.arrays[id];
  const auto size = static_cast<double>(count_of(array.shape));
  const double most =
      std::min({additions_to(program, analysis, id) / size / additions_per_merge,
                std::max<double>(cheap_elements / size, program.grid.subgroup_width),
                max_replica_elements / size, max_lane_replicas});
  if (most < 2 ||
      (size > small_elements && std::ranges::none_of(analysis.accesses_of(id), is_shared_by_lanes)))
    return std::nullopt;
  const auto count = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(most)));
  array.shape.push_back(count);
  return StandIn{array,
                 [count](Builder& out, Access at, const Formula& term) {
                   at.indices.push_back(call(Op::bitwise_and, out.grid().flat_index(), count - 1));
                   out.add(std::move(at), term, true);
                 },
                 [](const Formula& old, const Formula& sums) {
                   return plus_replicas(old, sums, old->shape.rank());
                 }};
}

/// The lanes add to one component of their vectors or structs at a time, so each component gets a
/// plane of its own.
std::optional<StandIn> planes_for(const Program& program, const Analysis& analysis, ArrayId id) {
  const Array& array = program.arrays[id];
  const std::vector<RecordField> reals = reals_of(array.type);
  const auto has_uniform_last = [&](const Statement* it) {
    return analysis.is_uniform(it->access.indices.back());
  };
  const bool has_vectors = array.shape.rank() > 1 && array.shape.back() <= max_components &&
                           std::ranges::all_of(analysis.accesses_of(id), has_uniform_last);
  const std::int64_t width = has_vectors ? array.shape.back() : 1,
                     planes = width * std::ssize(reals);
  const auto scalars = static_cast<double>(count_of(array.shape) * std::ssize(reals));
  if (planes < 2 || additions_to(program, analysis, id) < additions_per_merge * scalars ||
      std::ranges::count(reals, reals[0].type, &RecordField::type) < std::ssize(reals))
    return std::nullopt;

  Array planar = array;
  planar.type = reals[0].type;
  if (has_vectors) planar.shape.pop_back();
  planar.shape = extended({planes}, planar.shape);
  ++planar.replica_axes;
  const auto add = [=](Builder& out, Access at, const Formula& term) {
    const std::int64_t real =
        std::ranges::find(reals, at.offset, &RecordField::offset) - reals.begin();
    Formula plane = integer(real * width);
    if (has_vectors) {
      const Formula component = at.indices.back();
      at.indices.pop_back();
      plane = plane + Term(component);
      if (at.is_checked) plane = choose(is_inside({component}, {width}), plane, -1);
    }
    at.indices.insert(at.indices.begin(), plane);
    out.add({at.array, at.indices, 0, at.is_checked}, term, true);
  };
  const auto merge = [width](const Formula& old, const Formula& sums) {
    Axes order = natural_order(sums->shape.rank());
    std::rotate(order.begin(), order.begin() + 1, order.end());
    std::int64_t first = 0;
    return each_real({old}, [&](const Formulas& one) -> Formula {
      first += width;
      return one[0] +
             Term(reshape(permuted(part_along(sums, 0, first - width, first), order), old->shape));
    });
  };
  return StandIn{planar, add, merge};
}

}  // namespace

std::optional<Replicated> replicated_for_lanes(const Program& program) {
  const Analysis analysis(program, Analysis::Among::row);
  Program header = program;
  std::map<ArrayId, StandIn> stand_ins;
  for (ArrayId id = 0; id < program.arrays.size(); ++id) {
    if (additions_to(program, analysis, id) == 0) continue;
    std::optional<StandIn> chosen = replicas_for(program, analysis, id);
    if (!chosen) chosen = planes_for(program, analysis, id);
    if (!chosen) continue;
    header.arrays[id] = chosen->array;
    stand_ins.emplace(id, std::move(*chosen));
  }
  if (stand_ins.empty()) return std::nullopt;
  Builder out(header);
  StandInCopier(out, stand_ins).copy_all(program.body);
  return Replicated{std::move(out).finish(), std::move(stand_ins)};
}

}  // namespace weft::detail::portable
