// A convolution for the CPU, as a matrix product whose windows are never written out.
//
// A register tile holds a few output positions by a panel of output channels. For each tap, it adds
// one signal element for each position, times the panel's weights. Positions and taps are tables of
// offsets, so one kernel serves every rank, stride and dilation.
#include <algorithm>

#include "loops/lowering.hpp"
#include "loops/step_writer.hpp"
#include "ops/conv/correlation.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Passing;
using ir::Value;

/// With two vectors for each position, a tile takes 12 of AVX2's 16 registers.
constexpr int tile_positions = 6;
constexpr int max_task_positions = 16 * tile_positions;
/// The weights of this many taps stay in the L1 cache while all of a task's tiles use them.
constexpr int max_cached_taps = 96;

class HostCorrelation {
 public:
  HostCorrelation(const Correlation& geometry, const std::vector<BufferRef>& buffers,
                  const Target& target, Plan& plan)
      : geometry_(geometry),
        buffers_(buffers),
        target_(target),
        plan_(plan),
        type_(buffers[0].layout.type),
        outputs_(filter_[0] / geometry.groups),
        taps_(count_of(filter_) / filter_[0]),
        lanes_(std::max(target.vector_bytes, 16) / size_of(type_)),
        // Only AVX2 and older have as few as 16 registers.
        vectors_(static_cast<int>(std::min<std::int64_t>(divide_up(outputs_, lanes_),
                                                         target.vector_bytes % 64 == 0 ? 4 : 2))),
        width_(vectors_ * lanes_),
        panels_(divide_up(outputs_, width_)),
        weights_(plan.add_temporary(geometry.groups * panels_ * taps_ * width_ * size_of(type_))),
        offsets_(plan.add_temporary(taps_ * size_of(Type::i64))) {}

  /// Packs the filter as (group, panel, tap, output), and lists the taps' offsets in the signal.
  void arrange_filter() {
    constexpr int block = max_cached_taps;
    StepWriter out(text("conv_weights_{}", ir::short_name(type_)), 1, false, target_);
    const Value filter = bind(out, "filter", Correlation::filter);
    const Value weights = out.bound("weights", type_, Passing::write_pointer, weights_, 0);
    const Value offsets = out.bound("offsets", Type::i64, Passing::write_pointer, offsets_, 0);
    const Value taps = out.number("taps", taps_), outputs = out.number("outputs", outputs_);
    const Value panels = out.number("panels", panels_);
    const Value blocks = out.number("blocks", divide_up(taps_, block));
    const Value panel = out.group_index() / blocks, first = out.group_index() % blocks * block;
    const Value group = panel / panels * outputs, left = panel % panels * width_;
    const Value end = ir::minimum(first + block, taps);
    out.loop(out.index(0), width_, 1, [&](Value lane) {
      const Value output = group + ir::minimum(left + lane, outputs - 1);
      out.loop(first, end, 1, [&](Value tap) {
        out.store(weights, (panel * taps + tap) * width_ + lane,
                  out.load(filter, output * taps + tap));
      });
    });
    out.when(ir::equal(panel, 0), [&] {
      out.loop(first, end, 1, [&](Value tap) {
        out.store(offsets, tap, offset_of(out, tap, filter_, geometry_.dilation, 1));
      });
    });
    out.add_launch(geometry_.groups * panels_ * divide_up(taps_, block));
    out.add_to(plan_);
  }

  void convolve() {
    const Shape& shape = geometry_.shapes[Correlation::output];
    const std::int64_t positions = count_of(shape) / shape[1],
                       all_panels = geometry_.groups * panels_;
    // Larger tasks reuse the weights more, but there should be enough tasks for every thread.
    constexpr int wanted_tasks = 64;
    const std::int64_t per_task =
        tile_positions *
        std::clamp<std::int64_t>(positions * all_panels / tile_positions / wanted_tasks, 2,
                                 max_task_positions / tile_positions);
    StepWriter out(text("conv_{}", ir::short_name(type_)), 1, false, target_);
    const Value result = bind(out, "out", Correlation::output);
    const Value outputs = out.number("outputs", outputs_), panels = out.number("panels", panels_);
    const Value block = out.number("per_block", per_task),
                area = out.number("area", positions / shape[0]);
    const Value across = out.number("across", all_panels);
    const Value panel = out.group_index() % across, first = out.group_index() / across * block;
    const Value count = ir::minimum(out.number("places", positions) - first, block);
    const Value group = panel / panels, left = panel % panels * width_;

    const Value sources = out.array("sources", Type::i64, max_task_positions);
    const Value targets = out.array("targets", Type::i64, max_task_positions);
    const Value totals = out.array("totals", type_, std::int64_t{max_task_positions} * width_);
    const Value group_step =
        out.number("group_step", count_of(signal_) / signal_[0] / geometry_.groups);
    out.loop(0, block, 1, [&](Value i) {
      const Value position = first + ir::minimum(i, count - 1);
      out.store(sources, i,
                group * group_step + offset_of(out, position, shape, geometry_.stride, 0));
      out.store(targets, i,
                position / area * out.number("channels", shape[1]) * area + position % area);
      out.lanes(out.index(width_), width_,
                [&](Value lane) { out.store(totals, i * width_ + lane, out.constant(type_, 0)); });
    });
    add_taps(out, panel, count, sources, totals);
    out.loop(0, ir::minimum(outputs - left, width_), 1, [&](Value lane) {
      const Value channel = (group * outputs + left + lane) * area;
      out.loop(0, count, 1, [&](Value i) {
        out.store(result, channel + out.load(targets, i), out.load(totals, i * width_ + lane));
      });
    });
    out.add_launch(divide_up(positions, per_task) * all_panels);
    out.add_to(plan_);
  }

 private:
  Value bind(StepWriter& out, const std::string& name, Correlation::Role role) const {
    return out.bound(name, type_,
                     role == Correlation::output ? Passing::write_pointer : Passing::read_pointer,
                     buffers_[role].slot, buffers_[role].offset);
  }

  /// The offset in the signal of a position or a tap. `number` is a row-major index over the
  /// signal's `axis` and then the spatial axes of `shape`, which advance by `steps`.
  Value offset_of(StepWriter& out, Value number, const Shape& shape, const Shape& steps,
                  int axis) const {
    Value offset = out.index(0);
    std::int64_t stride = 1;
    for (int space = steps.rank() - 1; space >= 0; --space) {
      const Value extent = out.number("extent", shape[space + 2]);
      offset = offset + number % extent * out.number("step", stride * steps[space]);
      number = number / extent;
      stride *= signal_[space + 2];
    }
    return offset + number * out.number("step", axis == 0 ? stride * signal_[1] : stride);
  }

  Value multiply_add(Value a, Value b, Value total) const {
    const bool has_fma = target_.vector_bytes != 16;
    return has_fma ? ir::call(Op::fma, {a, b, total}) : a * b + total;
  }

  /// `tile` has only constant indices, in loops of one vector, so it stays in registers.
  void add_taps(StepWriter& out, Value panel, Value count, Value sources, Value totals) const {
    const Value signal = bind(out, "signal", Correlation::signal);
    const Value weights = out.bound("weights", type_, Passing::read_pointer, weights_, 0);
    const Value offsets = out.bound("offsets", Type::i64, Passing::read_pointer, offsets_, 0);
    const Value taps = out.number("taps", taps_);
    const Value chunk = out.number("chunk", divide_up(taps_, divide_up(taps_, max_cached_taps)));
    const Value tile = out.array("tile", type_, std::int64_t{tile_positions} * width_);
    const auto for_tile = [&](const ir::Builder::LoopBody& visit) {
      out.lanes(out.index(lanes_), lanes_, [&](Value lane) {
        for (int i = 0; i < tile_positions * vectors_; ++i) visit(lane + i * lanes_);
      });
    };
    out.loop(0, taps, chunk, [&](Value start) {
      out.loop(0, count, tile_positions, [&](Value top) {
        std::array<Value, tile_positions> origins;
        for (int i = 0; i < tile_positions; ++i) origins[i] = out.load(sources, top + i);
        for_tile([&](Value at) { out.store(tile, at, out.constant(type_, 0)); });
        out.loop(start, ir::minimum(start + chunk, taps), 1, [&](Value tap) {
          const Value offset = out.load(offsets, tap), row = (panel * taps + tap) * width_;
          for (int i = 0; i < tile_positions; ++i) {
            const Value element = out.load(signal, origins[i] + offset);
            out.lanes(out.index(lanes_), lanes_, [&](Value lane) {
              for (int v = 0; v < vectors_; ++v) {
                const Value at = lane + (i * width_ + v * lanes_);
                const Value weight = out.load(weights, row + v * lanes_ + lane);
                out.store(tile, at, multiply_add(element, weight, out.load(tile, at)));
              }
            });
          }
        });
        for_tile([&](Value at) {
          const Value in_totals = top * width_ + at;
          out.store(totals, in_totals, out.load(totals, in_totals) + out.load(tile, at));
        });
      });
    });
  }

  const Correlation& geometry_;
  const Shape& signal_ = geometry_.shapes[Correlation::signal];
  const Shape& filter_ = geometry_.shapes[Correlation::filter];
  const std::vector<BufferRef>& buffers_;
  const Target& target_;
  Plan& plan_;
  Type type_;
  std::int64_t outputs_, taps_;  ///< for one group; the taps count all its channels
  int lanes_, vectors_, width_;  ///< of a panel
  std::int64_t panels_;          ///< of a group
  Slot weights_, offsets_;
};

}  // namespace

void schedule_host_correlation(const Correlation& geometry, const std::vector<BufferRef>& buffers,
                               const Target& target, Plan& plan) {
  HostCorrelation correlation(geometry, buffers, target, plan);
  correlation.arrange_filter();
  correlation.convolve();
}

}  // namespace weft::detail
