// Emits fused rows for GPUs: reductions, with the formulas before, between and after them. Those
// that are independent share a sweep, after which every thread of the row holds their results.
#include <algorithm>

#include "loops/emitters.hpp"
#include "loops/reducer.hpp"

namespace weft::detail {
namespace {

using ir::Value;

class GpuRowsEmitter {
 public:
  GpuRowsEmitter(const Nest& nest, const GpuFusedRows& schedule, const Target& target)
      : nest_(nest),
        lanes_(target.subgroup_width),
        width_(schedule.vector_width),
        vectors_(nest.row_length() / width_),
        threads_(schedule.threads_per_row),
        in_registers_(schedule.in_registers),
        items_(std::max(threads_, group_items)),
        out_(nest, "fused_rows", items_, target) {}

  void emit(Plan& plan) {
    const Value rows = out_.number("rows", nest_.row_count());
    const Value item = out_.as_index(out_.item_index());
    const Value row = out_.named(
        "row", out_.as_index(out_.group_index()) * (items_ / threads_) + item / threads_);
    thread_ = out_.named("member", item % threads_);
    vector_count_ = out_.number("packs", vectors_);
    point_ = out_.origin();
    out_.unravel(ir::minimum(row, rows - 1), 0, nest_.kept, point_);
    for (int loop = nest_.kept; loop < nest_.rank(); ++loop) point_[loop] = out_.index(0);
    out_.keep_loads(in_registers_);
    for (const auto reductions : nest_.independent_reductions()) reduce(reductions);

    // All loads come before any store, which might alias them.
    std::vector<std::function<void()>> stores;
    for (const Output& output : nest_.outputs) {
      if (!output.is_per_row) continue;
      stores.emplace_back([&, values = out_.evaluate(output.value, {point_}, known_)] {
        out_.when((row < rows) & ir::equal(thread_, 0),
                  [&] { out_.write(output.access, {point_}, values); });
      });
    }
    sweep([&](const Run& run, Value is_inside) {
      const auto store = [=, this, values = out_.evaluate_outputs(run, known_)] {
        out_.when((row < rows) & is_inside, [&] { out_.write_outputs(run, values); });
      };
      if (in_registers_) stores.emplace_back(store);
      else store();
    });
    for (const auto& store : stores) store();
    out_.add_launch(divide_up(nest_.row_count(), items_ / threads_));
    out_.add_to(plan);
  }

 private:
  /// Visits this item's vectors, and says whether each is in the row. If not, it repeats the last.
  void sweep(const std::function<void(const Run&, Value)>& visit) {
    const auto take = [&](Value vector, bool is_inside) {
      Run run{point_, nest_.rank() - 1, width_};
      out_.unravel((is_inside ? vector : ir::minimum(vector, vector_count_ - 1)) * width_,
                   nest_.kept, nest_.rank(), run.first);
      visit(run, is_inside ? out_.constant(Type::b8, true) : vector < vector_count_);
    };
    if (!in_registers_)
      return out_.counted_loop(thread_, vector_count_, threads_,
                               [&](Value vector) { take(vector, true); });
    for (std::int64_t i = 0; i * threads_ < vectors_; ++i)
      take(thread_ + i * threads_, (i + 1) * threads_ <= vectors_);
  }

  void reduce(std::span<const NestReduction> reductions) {
    Reducer reducer(out_, reductions);
    const State total = reducer.variables();
    sweep([&](const Run& run, Value is_inside) {
      std::vector<Point> points(width_);
      for (int lane = 0; lane < width_; ++lane) points[lane] = run.at(lane);
      const State state = reducer.lift(out_.evaluate_all(reducer.terms(), run, known_), points);
      reducer.absorb(total, reducer.only_if(is_inside, state));
    });
    State state = across_lanes(reducer, reducer.read(total), std::min(threads_, lanes_));
    if (threads_ > lanes_) {
      const int subgroups = threads_ / lanes_;
      const State shared = reducer.arrays(items_ / lanes_);
      const Value item = out_.item_index();
      out_.when(ir::equal(item % lanes_, 0), [&] { reducer.store(shared, item / lanes_, state); });
      out_.barrier();
      state = across_lanes(
          reducer, reducer.load(shared, item / threads_ * subgroups + item % subgroups), subgroups);
    }
    known_.merge(reducer.finish(state));
  }

  /// A butterfly reduction of each `count` neighbouring items. The first one's result is then
  /// broadcast, so that all have the same bits.
  State across_lanes(Reducer& reducer, State state, int count) {
    const Value item = out_.item_index();
    for (int gap = 1; gap < count; gap *= 2)
      state = reducer.combine(state, reducer.shuffle(state, item ^ gap));
    return count == 1 ? state : reducer.shuffle(state, item - item % count);
  }

  const Nest& nest_;
  int lanes_;
  int width_;
  std::int64_t vectors_;
  int threads_;
  bool in_registers_;
  int items_;
  NestWriter out_;
  Value thread_;
  Value vector_count_;
  Point point_;
  NestWriter::Given known_;  ///< the results of the reductions so far
};

}  // namespace

void emit_kernels(const Nest& nest, const GpuFusedRows& schedule, const Target& target,
                  Plan& plan) {
  GpuRowsEmitter(nest, schedule, target).emit(plan);
}

}  // namespace weft::detail
