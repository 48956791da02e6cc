// Searches for a GPU's tile. A larger one wastes less on its halo, but takes more registers and
// leaves fewer groups to hide each other's waits. More steps in a launch save memory traffic, but
// widen the halo.
#include <algorithm>
#include <cmath>
#include <map>

#include "stencil/choose.hpp"
#include "support/integers.hpp"

namespace weft::detail::stencil {
namespace {

constexpr std::int64_t max_items = 1024, max_block = 32;
/// The instructions of one step of an item. More would take over a second to compile.
constexpr double max_code = 5000;
/// Registers of 32 bits. The estimate for an item is rough, so it must stay well below the limit.
constexpr double unit_registers = 65536, max_registers = 168, base_registers = 24;
/// Each plane in flight takes registers, so few steps can be streamed at once.
constexpr std::int64_t max_streamed_steps = 4;

/// An amount for each point, by the axes along which it varies. An item has it once for each point
/// of its block along those.
struct PerPoint : std::array<double, 1 << grid_rank> {
  double in(const Vector& block) const {
    double total = 0;
    for (AxisBits axes = 0; axes < size(); ++axes) total += (*this)[axes] * points_in(block, axes);
    return total;
  }

  static double points_in(const Vector& block, AxisBits axes) {
    std::int64_t count = 1;
    for (int axis = 0; axis < grid_rank; ++axis) count *= has_axis(axes, axis) ? block[axis] : 1;
    return static_cast<double>(count);
  }
};

double words_of(Type type) { return static_cast<double>(divide_up(size_of(type), 4)); }

/// What a program asks of each item, whatever its block.
struct Demands {
  /// The shifts of one value.
  struct Exchange {
    Type type;
    AxisBits varies;
    std::vector<Vector> shifts = {};
    Vector low = {}, high = {};
  };

  Demands(const Program& program, bool streams, const GpuModel& model) {
    const Region interior = interior_of(program);
    const std::vector<bool> is_live_inside = live_within(interior, program);
    std::vector<int> chains(program.size());
    std::vector<bool> is_kept(program.size());
    std::map<Id, Exchange> by_source;
    const auto changes = [&](const Instruction& it) {
      return streams ? has_axis(it.varies, 0) : it.changes || program.variables.empty();
    };
    for (Id id = 0; id < program.size(); ++id) {
      const Instruction& it = program[id];
      const bool is_delay = streams && it.form == Form::shift && it.by[0] != 0;
      for (const Id operand : it.operands) {
        chains[id] = std::max(chains[id], chains[operand] + (it.form == Form::shift ? 1 : 0));
        if (changes(it) && !changes(program[operand])) is_kept[operand] = true;
      }
      if (is_delay) chains[id] = 0;
      rounds = std::max(rounds, chains[id]);
      if (is_delay || it.form == Form::variable) {
        state[it.varies] += words_of(it.type);
      } else if (it.form == Form::shift) {
        Exchange& exchange =
            by_source.try_emplace(it.operands[0], Exchange{it.type, it.varies}).first->second;
        exchange.shifts.push_back(it.by);
        for (int axis = 0; axis < grid_rank; ++axis) {
          exchange.low[axis] = std::max(exchange.low[axis], -it.by[axis]);
          exchange.high[axis] = std::max(exchange.high[axis], it.by[axis]);
        }
      }
      if (!changes(it)) continue;
      const double cost = cost_of(program, it, model) + (is_delay ? words_of(it.type) : 0);
      code[it.varies] += it.form == Form::compute ? std::min(cost, 10.0) : 1;
      cycles[it.varies] += cost;
      if (is_live_inside[id] && operands_within(interior, program, id) == it.operands)
        interior_cycles[it.varies] += cost;
      // Each access and test of a stream finds its plane anew.
      constexpr double per_plane = 8;
      if (streams && (!it.at.empty() || it.form == Form::choose)) {
        cycles[0] += per_plane;
        interior_cycles[0] += per_plane;
        // The address or the test within the plane is kept too.
        state[it.varies] += 0.5;
      }
      waits_for_loads = waits_for_loads || (it.form == Form::load && it.varies != 0);
    }
    for (Id id = 0; id < program.size(); ++id) {
      // A scalar is an argument, or is cheap to compute again, unless it was loaded.
      if (is_kept[id] && (program[id].varies != 0 || program[id].form == Form::load))
        state[program[id].varies] += words_of(program[id].type);
    }
    for (const auto& [source, exchange] : by_source) {
      exchanges.push_back(exchange);
      if (program[source].form != Form::variable && program[source].form != Form::shift)
        stages[exchange.varies] += words_of(exchange.type) / (streams ? 1 : rounds);
    }
    temporaries = most_live_words(program);
  }

  static double cost_of(const Program& program, const Instruction& it, const GpuModel& model) {
    constexpr double per_access = 3, per_accessed_word = 4, per_conversion = 4, per_draw = 100;
    if (it.form == Form::load || it.form == Form::store)
      return per_access + per_accessed_word * words_of(it.type);
    if (it.form == Form::choose) return 1 + words_of(it.type);
    if (it.form != Form::compute || it.operands.empty()) return 0;
    const Type from = program[it.operands.back()].type;
    if (const auto* call = std::get_if<node::Apply>(&it.action))
      return model.cost_of(call->op, from);
    if (std::holds_alternative<node::Draw>(it.action)) return per_draw;
    return from == Type::f64 || it.type == Type::f64 ? per_conversion * model.double_cost : 2;
  }

  /// The most words of computed values that one point has in use at once.
  static double most_live_words(const Program& program) {
    std::vector<bool> is_live(program.size());
    double live = 0, most = 0;
    for (Id id = program.size(); id-- > 0;) {
      if (is_live[id]) live -= words_of(program[id].type);
      for (const Id operand : program[id].operands) {
        const Instruction& it = program[operand];
        if (is_live[operand] || it.varies == 0 || it.form == Form::variable ||
            it.form == Form::shift)
          continue;
        is_live[operand] = true;
        live += words_of(it.type);
      }
      most = std::max(most, live);
    }
    return most;
  }

  PerPoint cycles = {}, interior_cycles = {}, code = {};
  PerPoint state = {};   ///< words that are kept from step to step
  PerPoint stages = {};  ///< words of the other values that are exchanged together
  double temporaries = 0;
  std::vector<Exchange> exchanges;
  int rounds = 0;
  bool waits_for_loads = false;
};

/// What one step costs an item of some tile.
struct ItemCosts {
  double exchange_cycles = 0;
  double barriers = 0;
  double resident = 0;  ///< the groups that fit on a compute unit
};

class GpuSearch {
 public:
  /// A streamed program makes all of its `steps` in one launch.
  GpuSearch(const Program& program, std::int64_t steps, bool streams, const Target& target)
      : program_(program),
        steps_(steps),
        target_(target),
        model_(target),
        demands_(program, streams, model_),
        halos_(program, streams ? 1 : steps),
        interior_(interior_of(program)),
        once_(traffic_of(program, 0)),
        each_step_(traffic_of(program, 1)) {
    each_step_ = {each_step_.read - once_.read, each_step_.written - once_.written};
    candidate_.streams = streams;
    double accesses = 0, unaligned = 0;
    const auto count = [&](const Instruction& it) {
      if (it.form == Form::index || !has_axis(axes_of(it.at), last_axis)) return;
      ++accesses;
      if (it.at.back().axis != last_axis || it.at.back().offset % 2 != 0) ++unaligned;
    };
    std::ranges::for_each(program.code, count);
    std::ranges::for_each(program.variables, count, &Variable::first);
    unaligned_share_ = unaligned / std::max(accesses, 1.0);
    for (const Operand& array : program.arrays) {
      if (count_of(array.shape) * 4 >= product_of(program.extents))
        element_bytes_ = std::max(element_bytes_, size_of(array.type));
    }
  }

  std::optional<Choice> run() {
    lay_out(last_axis, 1, 1);
    if (!best_) return std::nullopt;
    if (candidate_.streams) best_->steps = steps_;
    return Choice{program_, *best_, best_time_ / static_cast<double>(steps_)};
  }

 private:
  /// Tries each number of items and each block along this axis and those before it.
  void lay_out(int axis, std::int64_t items, std::int64_t points) {
    if (axis < (candidate_.streams ? 1 : 0)) return try_tile(items);
    const std::int64_t extent = program_.extents[axis];
    const bool is_shifted = !halos_.of(axis, INT64_MAX);
    // Without shifts, a block only serves to have more loads in flight.
    const std::int64_t longest = is_shifted ? 16 : axis == last_axis ? 4 : 1;
    for (std::int64_t block = 1; block <= longest && block * points <= max_block; block *= 2) {
      const auto with_items = [&](std::int64_t count) {
        if (count * items > max_items) return;
        candidate_.block[axis] = block;
        candidate_.tile[axis] = count * block;
        lay_out(axis - 1, count * items, block * points);
      };
      // A tile that is longer than the grid is of use only if it has a halo.
      const std::int64_t useful = (halos_.is_closed(axis) ? 2 : 4) * extent;
      for (std::int64_t count = 1; count <= max_items && count * block < useful; count *= 2)
        with_items(count);
      const auto whole = static_cast<std::uint64_t>(divide_up(extent, block));
      if (is_shifted && !std::has_single_bit(whole) &&
          (extent % block == 0 || halos_.is_closed(axis)))
        with_items(static_cast<std::int64_t>(whole));
    }
  }

  std::optional<ItemCosts> item_costs(std::int64_t items) const {
    constexpr double per_moved_word = 4;
    const Vector& block = candidate_.block;
    const Vector counts = candidate_.items();
    ItemCosts costs;
    double local_bytes = 0, received_words = 0;
    for (const Demands::Exchange& it : demands_.exchanges) {
      const double points = PerPoint::points_in(block, it.varies);
      Vector unpublished = block, with_halo = block;
      for (int axis = 0; axis < grid_rank; ++axis) {
        if (counts[axis] == 1) continue;
        with_halo[axis] += it.low[axis] + it.high[axis];
        if (!candidate_.shuffles(axis, target_))
          unpublished[axis] = std::max<std::int64_t>(block[axis] - it.low[axis] - it.high[axis], 0);
      }
      double received = 0;
      for (const Vector& by : it.shifts) {
        Vector own = block;
        for (int axis = 0; axis < grid_rank; ++axis)
          own[axis] =
              std::max<std::int64_t>(block[axis] - (counts[axis] > 1 ? std::abs(by[axis]) : 0), 0);
        received += points - PerPoint::points_in(own, it.varies);
      }
      received = std::min(received, PerPoint::points_in(with_halo, it.varies) - points);
      const double published = points - PerPoint::points_in(unpublished, it.varies);
      costs.exchange_cycles += per_moved_word * words_of(it.type) * (received + published);
      received_words += words_of(it.type) * received;
      local_bytes += published * static_cast<double>(size_of(it.type) * items);
    }
    if (local_bytes > 0) costs.barriers = demands_.rounds + 1;
    const double state = demands_.state.in(block), stages = demands_.stages.in(block);
    const double registers = base_registers + std::max(state, stages) +
                             0.3 * std::min(state, stages) + demands_.temporaries +
                             0.3 * received_words / std::max(demands_.rounds, 1);
    const auto slots = static_cast<double>(round_up(items, target_.subgroup_width));
    costs.resident = std::floor(
        std::min({unit_registers / (registers * slots), 2 * max_items / slots, 16.0,
                  static_cast<double>(target_.unit_local_bytes) / std::max(local_bytes, 1.0)}));
    const bool is_single = product_of(block) == 1;
    // A lone point that spills some registers is still faster than a pass through memory.
    if (is_single && items <= 128 && registers < 4 * max_registers)
      costs.resident = std::max(costs.resident, 1.0);
    else if (registers > max_registers || costs.resident < 1 || demands_.code.in(block) > max_code)
      return std::nullopt;
    if (local_bytes > static_cast<double>(target_.group_local_bytes())) return std::nullopt;
    return costs;
  }

  void try_tile(std::int64_t items) {
    constexpr std::int64_t min_items = 64;
    if (items < std::min(min_items, product_of(program_.extents) / max_block)) return;
    const std::optional<ItemCosts> costs = item_costs(items);
    if (!costs) return;
    if (candidate_.streams) {
      const std::int64_t extent = program_.extents[0], warm_up = halos_.of(0, 1)->before;
      for (std::int64_t parts = 1; parts <= extent; parts += std::max<std::int64_t>(parts / 3, 1)) {
        candidate_.tile[0] = divide_up(extent, parts) + warm_up;
        if (set_halos(1)) consider(*costs, 1);
      }
      return;
    }
    for (const std::int64_t steps : halos_.step_counts()) {
      if (!set_halos(steps) || !consider(*costs, divide_up(steps_, steps))) break;
    }
  }

  /// Returns false if they leave nothing of the tile.
  bool set_halos(std::int64_t steps) {
    candidate_.steps = steps;
    for (int axis = 0; axis < grid_rank; ++axis) {
      const std::int64_t tile = candidate_.tile[axis], extent = program_.extents[axis];
      const bool is_whole = !(candidate_.streams && axis == 0) &&
                            (tile == extent || (tile > extent && halos_.is_closed(axis)));
      const std::optional<Reach> reach = is_whole ? Reach{} : halos_.of(axis, steps);
      if (!reach) return false;
      // Tiles start at whole vectors.
      const std::int64_t unit = axis == last_axis ? vector_points() : 1;
      candidate_.before[axis] = round_up(reach->before, unit);
      candidate_.after[axis] = round_up(reach->after, unit);
      if (candidate_.owned(axis) <= 0) return false;
    }
    return true;
  }

  std::int64_t vector_points() const {
    return lowest_bit(
        candidate_.block[last_axis] | program_.extents[last_axis] |
        static_cast<std::int64_t>(std::bit_floor(std::max(16U / element_bytes_, 1U))));
  }

  /// The factors here were fitted to sweeps of schedules on an H100 and an H200.
  double memory_time(double tiles) const {
    // A halo comes partly from the L2 cache, and a short run wastes parts of sectors at its ends.
    constexpr double halo_share = 0.7, wasted_bytes = 40;
    constexpr std::int64_t sector_bytes = 32;
    // Narrow accesses keep fewer bytes in flight. Those that a block makes one after another to
    // neighbouring elements each touch the same sectors.
    constexpr double per_halving = 0.2, per_repeat = 0.4, per_unaligned_repeat = 1.5;
    const auto steps = static_cast<double>(candidate_.steps);
    const double overlap = tiles * static_cast<double>(product_of(candidate_.tile)) /
                           static_cast<double>(product_of(program_.extents));
    const std::int64_t owned = candidate_.owned(last_axis), block = candidate_.block[last_axis];
    const bool has_whole_sectors =
        (owned | candidate_.before[last_axis] | program_.extents[last_axis]) * element_bytes_ %
            sector_bytes ==
        0;
    const double ends = owned >= program_.extents[last_axis] ||
                                (has_whole_sectors && owned * element_bytes_ >= 4 * sector_bytes)
                            ? 0
                            : wasted_bytes / static_cast<double>(owned * element_bytes_);
    const auto slowdown = [&](std::int64_t width, double repeat) {
      const double halvings =
          std::max(std::log2(16.0 / static_cast<double>(width * element_bytes_)), 0.0);
      return 1 + per_halving * halvings +
             repeat * static_cast<double>(block - width) / static_cast<double>(width);
    };
    return (1 + ends) *
           std::lerp(slowdown(vector_points(), per_repeat), slowdown(1, per_unaligned_repeat),
                     unaligned_share_) *
           model_.memory_time((once_.read + steps * each_step_.read) *
                                  (1 + halo_share * (overlap - 1)) +
                              once_.written + steps * each_step_.written);
  }

  /// Returns false if the launch would be too long.
  bool consider(const ItemCosts& costs, std::int64_t launches) {
    // In cycles: of a barrier, and of a load from global memory.
    constexpr double barrier_latency = 60, load_latency = 900;
    constexpr double min_interior_share = 0.5, min_interior_gain = 1.1;
    const Vector counts = candidate_.tile_counts(program_.extents);
    const auto tiles = static_cast<double>(product_of(counts));
    double interior_share = 1;
    for (int axis = 0; axis < grid_rank; ++axis) {
      const std::int64_t inside = candidate_.tiles_within(interior_[axis], axis);
      if (inside > 0)
        interior_share *= static_cast<double>(inside) / static_cast<double>(counts[axis]);
    }
    double cycles = demands_.cycles.in(candidate_.block) + costs.exchange_cycles;
    const double interior = demands_.interior_cycles.in(candidate_.block) + costs.exchange_cycles;
    candidate_.specialises = interior_share >= min_interior_share && interior_share < 1 &&
                             tiles > model_.units && cycles > min_interior_gain * interior;
    if (candidate_.specialises) cycles -= interior_share * (cycles - interior);
    cycles += 4 + 4 * costs.barriers;

    const double per_unit = std::ceil(tiles / model_.units);
    const double resident = std::min(costs.resident, per_unit), waves = per_unit / resident;
    const auto slots = static_cast<double>(round_up(product_of(candidate_.items()), 32));
    const double latency = GpuModel::issue_latency * cycles + barrier_latency * costs.barriers +
                           (demands_.waits_for_loads ? load_latency : 0);
    const auto iterations =
        static_cast<double>(candidate_.streams ? candidate_.tile[0] : candidate_.steps);
    const double compute =
        iterations * std::hypot(per_unit * slots * cycles / GpuModel::lanes, waves * latency) /
        GpuModel::cycles_per_microsecond;
    const double memory =
        std::hypot(memory_time(tiles), waves * load_latency / GpuModel::cycles_per_microsecond);
    // A group that keeps state loads, computes and stores in turn, and only others overlap that.
    const double overlap =
        program_.variables.empty() || demands_.waits_for_loads ? 0.2 : 1 / resident;
    // The parts add up to more than the measured times, by at least this much.
    constexpr double calibration = 0.8;
    const double launch =
        GpuModel::launch_time +
        calibration * (std::max(compute, memory) + overlap * std::min(compute, memory));
    if (launch > max_launch_microseconds && candidate_.steps > 32) return false;
    // Of nearly equal choices, the one with less code compiles faster.
    const double time = ranked(static_cast<double>(launches) * launch *
                                   (1 + 0.002 * static_cast<double>(product_of(candidate_.block))),
                               candidate_);
    if (!best_ || time < best_time_) {
      best_ = candidate_;
      best_->resident_groups = static_cast<int>(resident);
      best_time_ = time;
    }
    return true;
  }

  const Program& program_;
  std::int64_t steps_;
  const Target& target_;
  GpuModel model_;
  Demands demands_;
  Halos halos_;
  Region interior_;
  Traffic once_, each_step_;
  int element_bytes_ = 1;
  double unaligned_share_ = 0;  ///< of the accesses, those that cannot be vectors
  Schedule candidate_;
  std::optional<Schedule> best_;
  double best_time_ = 0;
};

}  // namespace

std::optional<Choice> choose_for_gpu(const Program& program, std::int64_t steps,
                                     const Target& target) {
  return GpuSearch(program, steps, false, target).run();
}

std::optional<Choice> choose_stream_for_gpu(const Program& program, std::int64_t steps,
                                            const Target& target) {
  std::optional<Choice> best;
  const auto shifts_planes = [](const Instruction& it) { return it.by[0] != 0; };
  if (std::ranges::none_of(program.code, shifts_planes)) return best;
  for (std::int64_t each = 1; each <= std::min(steps, max_streamed_steps); ++each) {
    const Program at_once = streamed(program, each);
    std::optional<Choice> choice = GpuSearch(at_once, each, true, target).run();
    if (!choice) break;
    // Steps that are left over take a launch of their own, and a kernel.
    if (steps % each != 0)
      choice->microseconds *= 1 + static_cast<double>(each) / static_cast<double>(steps);
    if (!best || choice->microseconds < best->microseconds) best = std::move(choice);
  }
  return best;
}

}  // namespace weft::detail::stencil
