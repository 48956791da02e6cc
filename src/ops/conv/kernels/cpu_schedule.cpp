// A convolution for the CPU, as a matrix product whose windows are never written out.
//
// A tile of registers holds a few places of the output, by a panel of its channels. Each tap adds
// one element of the signal for each place, times the panel's weights. Places and taps are tables
// of offsets, so one kernel serves every rank, stride and dilation.
#include "ops/conv/kernels/cpu_schedule.hpp"

#include <algorithm>

#include "loops/step_writer.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Passing;
using ir::Value;

constexpr int tile_places = 6;
constexpr int max_places = 16 * tile_places;  ///< of a task
/// The weights of so many taps stay in the first cache for all of a task's tiles.
constexpr int max_taps = 96;

class HostCorrelation {
 public:
  HostCorrelation(const Correlation& it, const std::vector<BufferRef>& buffers,
                  const Target& target, Plan& plan)
      : it_(it),
        buffers_(buffers),
        target_(target),
        plan_(plan),
        type_(buffers[0].layout.type),
        outputs_(filter_[0] / it.groups),
        taps_(count_of(filter_) / filter_[0]),
        lanes_(std::max(target.vector_bytes, 16) / size_of(type_)),
        // Only AVX2 and older have as few as 16 registers.
        vectors_(static_cast<int>(std::min<std::int64_t>(divide_up(outputs_, lanes_),
                                                         target.vector_bytes % 64 == 0 ? 4 : 2))),
        width_(vectors_ * lanes_),
        panels_(divide_up(outputs_, width_)),
        weights_(plan.add_temporary(it.groups * panels_ * taps_ * width_ * size_of(type_))),
        offsets_(plan.add_temporary(taps_ * size_of(Type::i64))) {}

  /// Lays the filter out as (group, panel, tap, output), and lists the taps' offsets.
  void arrange_filter() {
    constexpr int block = 96;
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
        out.store(offsets, tap, offset_of(out, tap, filter_, it_.dilation, 1));
      });
    });
    out.add_launch(it_.groups * panels_ * divide_up(taps_, block));
    out.add_to(plan_);
  }

  void convolve() {
    const Shape& shape = it_.shapes[Correlation::output];
    const std::int64_t places = count_of(shape) / shape[1], all_panels = it_.groups * panels_;
    const std::int64_t each =
        tile_places * std::clamp<std::int64_t>(places * all_panels / tile_places / 64, 2,
                                               max_places / tile_places);
    StepWriter out(text("conv_{}", ir::short_name(type_)), 1, false, target_);
    const Value result = bind(out, "out", Correlation::output);
    const Value outputs = out.number("outputs", outputs_), panels = out.number("panels", panels_);
    const Value block = out.number("per_block", each), area = out.number("area", places / shape[0]);
    const Value across = out.number("across", all_panels);
    const Value panel = out.group_index() % across, first = out.group_index() / across * block;
    const Value count = ir::minimum(out.number("places", places) - first, block);
    const Value group = panel / panels, left = panel % panels * width_;

    const Value sources = out.array("sources", Type::i64, max_places);
    const Value targets = out.array("targets", Type::i64, max_places);
    const Value totals = out.array("totals", type_, std::int64_t{max_places} * width_);
    const Value group_step = out.number("group_step", count_of(signal_) / signal_[0] / it_.groups);
    out.loop(0, block, 1, [&](Value i) {
      const Value place = first + ir::minimum(i, count - 1);
      out.store(sources, i, group * group_step + offset_of(out, place, shape, it_.stride, 0));
      out.store(targets, i, place / area * out.number("channels", shape[1]) * area + place % area);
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
    out.add_launch(divide_up(places, each) * all_panels);
    out.add_to(plan_);
  }

 private:
  Value bind(StepWriter& out, const std::string& name, Correlation::Role role) const {
    return out.bound(name, type_,
                     role == Correlation::output ? Passing::write_pointer : Passing::read_pointer,
                     buffers_[role].slot, buffers_[role].offset);
  }

  /// The offset in the signal of a place or a tap. Its `number` runs along the signal's `axis`, and
  /// then through the space of `shape`, by `steps`.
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

  /// `tile` has only fixed indices, in loops of one vector, so the compiler keeps it in registers.
  void add_taps(StepWriter& out, Value panel, Value count, Value sources, Value totals) const {
    const Value signal = bind(out, "signal", Correlation::signal);
    const Value weights = out.bound("weights", type_, Passing::read_pointer, weights_, 0);
    const Value offsets = out.bound("offsets", Type::i64, Passing::read_pointer, offsets_, 0);
    const Value taps = out.number("taps", taps_);
    const Value chunk = out.number("chunk", divide_up(taps_, divide_up(taps_, max_taps)));
    const Value tile = out.array("tile", type_, std::int64_t{tile_places} * width_);
    const auto for_tile = [&](const ir::Builder::LoopBody& visit) {
      out.lanes(out.index(lanes_), lanes_, [&](Value lane) {
        for (int i = 0; i < tile_places * vectors_; ++i) visit(lane + i * lanes_);
      });
    };
    out.loop(0, taps, chunk, [&](Value start) {
      out.loop(0, count, tile_places, [&](Value top) {
        std::array<Value, tile_places> origins;
        for (int i = 0; i < tile_places; ++i) origins[i] = out.load(sources, top + i);
        for_tile([&](Value at) { out.store(tile, at, out.constant(type_, 0)); });
        out.loop(start, ir::minimum(start + chunk, taps), 1, [&](Value tap) {
          const Value offset = out.load(offsets, tap), row = (panel * taps + tap) * width_;
          for (int i = 0; i < tile_places; ++i) {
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
          const Value own = top * width_ + at;
          out.store(totals, own, out.load(totals, own) + out.load(tile, at));
        });
      });
    });
  }

  const Correlation& it_;
  const Shape& signal_ = it_.shapes[Correlation::signal];
  const Shape& filter_ = it_.shapes[Correlation::filter];
  const std::vector<BufferRef>& buffers_;
  const Target& target_;
  Plan& plan_;
  Type type_;
  std::int64_t outputs_, taps_;  ///< of a group; the taps of all its channels
  int lanes_, vectors_, width_;  ///< of a panel
  std::int64_t panels_;          ///< of a group
  Slot weights_, offsets_;
};

}  // namespace

void schedule_host_correlation(const Correlation& it, const std::vector<BufferRef>& buffers,
                               const Target& target, Plan& plan) {
  HostCorrelation correlation(it, buffers, target, plan);
  correlation.arrange_filter();
  correlation.convolve();
}

}  // namespace weft::detail
