// Sweeps over a line, for GPUs and for the CPU.
#include "ops/fft/kernels/line_sweeper.hpp"

#include <algorithm>

#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// An item holds all its points of a sweep in registers, so a single buffer suffices. What it puts
/// is stored only when the next sweep begins.
class GroupSweeper final : public LineSweeper {
 public:
  GroupSweeper(StepWriter& out, const ChainSchedule& schedule, Type real, const Target& target)
      : out_(out),
        schedule_(schedule),
        real_(real),
        is_within_subgroup_(!schedule.is_across &&
                            target.subgroup_width % schedule.line_items == 0) {}

  void for_each_line(std::int64_t lines, const std::function<void(Value, Value)>& body) override {
    const Value item = out_.item_index();
    const int inner = schedule_.is_across ? schedule_.group_lines : schedule_.line_items;
    const Value slow = unsigned_quotient(item, inner), fast = item - slow * inner;
    item_ = out_.named("item", schedule_.is_across ? slow : fast);
    own_line_ = schedule_.is_across ? fast : slow;
    if (schedule_.group_lines == 1) own_line_ = out_.constant(Type::i32, 0);
    const Value line =
        out_.as_index(out_.group_index()) * schedule_.group_lines + out_.as_index(own_line_);
    const Value last = out_.number("last_line", lines - 1);
    body(out_.named("line", ir::minimum(line, last)), line <= last);
    out_.add_launch(divide_up(lines, schedule_.group_lines));
  }

  void run(const LineSweep& sweep) override {
    std::vector<SweepStep> steps;
    std::vector<Value> places;
    for (std::int64_t low = 0; low < sweep.count; low += schedule_.line_items) {
      SweepStep& step =
          steps.emplace_back(SweepStep{item_ + low, {}, {}, low, low + schedule_.line_items - 1});
      if (step.high >= sweep.count) {
        step.is_active = step.index < sweep.count;
        step.high = sweep.count - 1;
        step.index = ir::minimum(step.index, step.high);
      }
      step.block = unsigned_quotient(step.index, sweep.run);
      step.offset = step.index - step.block * sweep.run;
      if (sweep.places) std::ranges::copy(sweep.places(step), std::back_inserter(places));
    }
    const std::vector<Phasor> values = exchange(places);
    const std::ptrdiff_t each = std::ssize(values) / std::ssize(steps);
    for (auto first = values.begin(); const SweepStep& step : steps) {
      sweep.body(step, {first, first + each});
      first += each;
    }
  }

  void put(const SweepStep& step, Value place, Phasor value) override {
    puts_.push_back({address_of(place), value, step.is_active});
  }

 private:
  struct Put {
    Value address;
    Phasor value;
    std::optional<Value> is_active;
  };

  Value address_of(Value place) const {
    return schedule_.is_across ? place * schedule_.group_lines + own_line_
                               : own_line_ * schedule_.line_pitch + place;
  }

  void wait() { is_within_subgroup_ ? out_.subgroup_barrier() : out_.barrier(); }

  /// Stores what was put, and loads the places.
  std::vector<Phasor> exchange(const std::vector<Value>& places) {
    std::vector<Phasor> values(places.size());
    const int width = schedule_.splits_parts ? 1 : 2;
    for (int part = 0; part < 2 && !places.empty(); part += width) {
      if (local_) wait();
      else
        local_ = out_.array("local", real_, schedule_.group_lines * schedule_.line_pitch * width);
      for (const Put& put : puts_) {
        const std::array parts{put.value.real, put.value.imaginary};
        const auto store = [&] {
          out_.store_vector(*local_, put.address * width, std::span(parts).subspan(part, width));
        };
        if (put.is_active) out_.when(*put.is_active, store);
        else store();
      }
      wait();
      for (std::size_t i = 0; i < places.size(); ++i) {
        const std::vector<Value> parts =
            out_.load_vector(*local_, address_of(places[i]) * width, width);
        if (part == 0) values[i].real = parts.front();
        values[i].imaginary = parts.back();
      }
    }
    puts_.clear();
    return values;
  }

  StepWriter& out_;
  const ChainSchedule& schedule_;
  Type real_;
  bool is_within_subgroup_;
  Value item_;      ///< among those of its line
  Value own_line_;  ///< among those of its group
  std::optional<Value> local_;
  std::vector<Put> puts_;
};

/// Each buffer has a plane of real parts and one of imaginary parts, so that vectors hold one kind.
class HostSweeper final : public LineSweeper {
 public:
  HostSweeper(StepWriter& out, const ChainSchedule& schedule, Type real, Plan& plan)
      : out_(out), real_(real), plan_(plan), size_(schedule.size) {}

  void for_each_line(std::int64_t lines, const std::function<void(Value, Value)>& body) override {
    // More tasks balance the threads better, but each needs its buffers and enough work.
    constexpr std::int64_t min_task_points = 8192, tasks_per_thread = 4;
    const std::int64_t share = std::max(divide_up(lines, tasks_per_thread * thread_count()),
                                        divide_up(min_task_points, size_));
    const std::int64_t tasks = divide_up(lines, share);
    const Slot scratch = plan_.add_temporary(tasks * 4 * plane() * size_of(real_));
    scratch_ = out_.bound("scratch", real_, ir::Passing::write_pointer, scratch, 0);
    start_ = out_.group_index() * (4 * plane());
    const Value each = out_.number("share", share), first = out_.group_index() * each;
    out_.loop(first, ir::minimum(first + each, out_.number("lines", lines)), 1,
              [&](Value line) { body(line, out_.constant(Type::b8, true)); });
    out_.add_launch(tasks);
  }

  void run(const LineSweep& sweep) override {
    const auto visit = [&](Value block, Value offset) {
      const SweepStep step{block * sweep.run + offset, block, offset, 0, sweep.count - 1};
      std::vector<Phasor> values;
      for (const Value& place : sweep.places ? sweep.places(step) : std::vector<Value>()) {
        const Value address = start_ + (source_ * 2 * plane()) + place;
        values.push_back({out_.load(scratch_, address), out_.load(scratch_, address + plane())});
      }
      sweep.body(step, values);
    };
    if (sweep.run == 1) {
      lanes(sweep.count, [&](Value block) { visit(block, out_.index(0)); });
    } else {
      out_.loop(out_.index(0), sweep.count / sweep.run, 1, [&](Value block) {
        lanes(sweep.run, [&](Value offset) { visit(block, offset); });
      });
    }
    source_ = 1 - source_;
  }

  void put(const SweepStep& /*step*/, Value place, Phasor value) override {
    const Value address = start_ + ((1 - source_) * 2 * plane()) + place;
    out_.store(scratch_, address, value.real);
    out_.store(scratch_, address + plane(), value.imaginary);
  }

 private:
  /// A loop that calls vector functions keeps its values on the stack, so it must be short.
  void lanes(std::int64_t count, const ir::Builder::LoopBody& body) {
    constexpr int max_lanes = 512;
    if (count <= max_lanes) return out_.lanes(out_.index(count), static_cast<int>(count), body);
    out_.loop(out_.index(0), count, max_lanes, [&](Value first) {
      const Value left =
          count % max_lanes == 0 ? out_.index(max_lanes) : ir::minimum(count - first, max_lanes);
      out_.lanes(left, max_lanes, [&](Value lane) { body(first + lane); });
    });
  }

  /// The margin keeps the same point of each plane out of the same set of the cache.
  std::int64_t plane() const { return round_up(size_, 16) + 80; }

  StepWriter& out_;
  Type real_;
  Plan& plan_;
  std::int64_t size_;
  Value scratch_;
  Value start_;
  int source_ = 0;  ///< the buffer that the current sweep reads
};

}  // namespace

std::unique_ptr<LineSweeper> make_line_sweeper(StepWriter& out, const ChainSchedule& schedule,
                                               Type real, const Target& target, Plan& plan) {
  if (target.has_groups()) return std::make_unique<GroupSweeper>(out, schedule, real, target);
  return std::make_unique<HostSweeper>(out, schedule, real, plan);
}

Value unsigned_quotient(Value number, std::int64_t divisor) {
  ir::Builder& out = *number.builder;
  const Type type = number.type();
  return out.convert(out.convert(number, integer_type(false, size_of(type))) / divisor, type);
}

}  // namespace weft::detail
