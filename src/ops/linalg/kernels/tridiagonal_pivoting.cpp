// Eliminates each tridiagonal system in order with partial pivoting, and rounds as LAPACK's `gtsv`.
#include <cmath>

#include "ops/linalg/kernels/bad_matrices.hpp"
#include "ops/linalg/kernels/tridiagonal.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// Three coefficients of neighbouring unknowns, and the right-hand side.
using BandRow = std::array<Number, 4>;

/// A worker, which is an item on a GPU and a group on the CPU, solves a tile of systems at a time.
/// It keeps their upper triangular factors in its own part of a temporary.
struct PivotingShape {
  int lanes;  ///< the systems in a tile; they are neighbours along the last batch axis
  std::int64_t tiles, workers;
  int group_size;
  int fetched_rows;  ///< loaded together, so that a GPU waits for memory once for all of them
};

PivotingShape gpu_pivoting_shape(const TridiagonalSystems& systems) {
  // More workers would not run at once, and each needs memory for its factors.
  constexpr std::int64_t max_workers = 1 << 16;
  constexpr int items = 128;
  return {1, systems.count, std::min(systems.count, max_workers), items,
          is_complex(systems.type()) ? 4 : 8};
}

/// Also moves the batch axis that suits the lanes to the end.
PivotingShape cpu_pivoting_shape(TridiagonalSystems& systems) {
  constexpr std::int64_t min_lanes = 8, worker_rows = 1 << 13;
  std::vector<TridiagonalSystems::Axis>& batch = systems.batch;
  if (batch.back().extent < min_lanes)
    std::swap(batch.back(),
              *std::ranges::max_element(batch, {}, &TridiagonalSystems::Axis::extent));
  const std::int64_t extent = batch.back().extent, rows = systems.rows.extent;
  const int size = size_of(systems.type());

  // Adjacent lanes read up to a page of each row, which the processor can prefetch. Other lanes
  // need only two vectors' worth, to hide the divisions. If they are a multiple of half a page
  // apart, they compete for the same sets of the cache, and the fewest are the fastest.
  constexpr int page_size = 4096, two_vectors = 128, max_factor_bytes = 1 << 22;
  std::int64_t lanes = power_below(max_factor_bytes / (4 * rows * size), page_size / size);
  for (int part = 0; part < TridiagonalSystems::number; ++part) {
    const std::int64_t stride = batch.back().strides[part];
    if (stride == 0 || stride == 1) continue;
    lanes = stride * size % (page_size / 2) == 0
                ? min_lanes
                : std::min<std::int64_t>(lanes, two_vectors / size);
  }
  const std::int64_t threads = thread_count();
  lanes =
      std::clamp<std::int64_t>(power_below(std::min(extent, systems.count / threads), page_size),
                               min_lanes, std::max(lanes, min_lanes));
  if (extent < min_lanes) lanes = 1;
  const std::int64_t tiles = systems.count / extent * divide_up(extent, lanes);
  return {static_cast<int>(lanes), tiles,
          std::min({tiles, threads, divide_up(systems.count * rows, worker_rows)}), 1, 1};
}

class PivotedElimination {
 public:
  PivotedElimination(const TridiagonalSystems& systems, const PivotingShape& shape,
                     const MatrixCheck& check, const Target& target, Plan& plan)
      : shape_(shape),
        on_gpu_(target.has_groups()),
        type_(systems.type()),
        out_("solve_tridiagonal_pivoted", shape.group_size, systems, target),
        bad_(out_, systems.count, check.label, check.count, plan),
        workers_(out_.number("workers", shape.workers)) {
    const Layout layout = dense_layout(type_, {shape.workers, systems.rows.extent, shape.lanes});
    for (const char* name : {"pivots", "first_upper", "second_upper", "reduced_side"})
      factors_.emplace_back(out_, name, BufferRef{plan.add_temporary(byte_count(layout)), layout},
                            ir::Passing::write_pointer);
    if (on_gpu_) write_for_items();
    else write_for_lanes(systems.batch.back().extent);
    const std::int64_t groups = divide_up(shape.workers, shape.group_size);
    bad_.finish_group(groups);
    out_.add_launch(groups);
    out_.add_to(plan);
  }

 private:
  using Part = TridiagonalSystems::Part;

  /// A value that each lane carries from one row to the next.
  class Carried {
   public:
    Carried(PivotedElimination& kernel, const std::string& name, Type type)
        : kernel_(&kernel),
          store_(kernel.shape_.lanes == 1
                     ? ir::NumberStore(name, ir::zero_of(kernel.out_, type))
                     : ir::NumberStore(kernel.out_, name, type, kernel.shape_.lanes)) {}

    Number get() const {
      return kernel_->shape_.lanes == 1 ? store_.read() : store_.load(kernel_->lane_);
    }
    void set(const Number& value) const {
      if (kernel_->shape_.lanes == 1) store_.assign(value);
      else store_.store(kernel_->lane_, value);
    }

   private:
    const PivotedElimination* kernel_;
    ir::NumberStore store_;
  };

  void write_for_items() {
    worker_ =
        out_.as_index(out_.group_index()) * shape_.group_size + out_.as_index(out_.item_index());
    out_.loop(ir::select(worker_ < workers_, worker_, out_.count()), out_.count(), workers_,
              [&](Value system) {
                first_system_ = out_.offsets_of(system);
                const Number found = out_.get(Part::solution, first_system_, out_.index(0));
                out_.when(ir::apply(Op::isnan, std::array{found}).real, [&] { solve_tile(); });
              });
    out_.barrier();
  }

  void write_for_lanes(std::int64_t lane_extent) {
    worker_ = out_.group_index();
    const Value tiles = out_.number("tiles", shape_.tiles);
    const Value extent = out_.number("lane_extent", lane_extent);
    const Value line_tiles = out_.number("line_tiles", divide_up(lane_extent, shape_.lanes));
    out_.loop(worker_ * tiles / workers_, (worker_ + 1) * tiles / workers_, 1, [&](Value tile) {
      const Value first = tile % line_tiles * shape_.lanes;
      first_system_ = out_.offsets_of(tile / line_tiles * extent + first);
      lanes_ = ir::minimum(extent - first, shape_.lanes);
      solve_tile();
    });
  }

  void enter_lane(Value lane) {
    lane_ = lane;
    system_ = out_.advanced(first_system_, lane);
  }
  void for_lanes(const StepWriter::Body& body) {
    const auto in_lane = [&](Value lane) {
      enter_lane(lane);
      body();
    };
    if (shape_.lanes == 1) in_lane(out_.index(0));
    else out_.lanes(lanes_, shape_.lanes, in_lane);
  }

  /// Calls `use` with what `fetch` gives, for each step from 1 to one less than the rows.
  template <class Fetch, class Use>
  void sweep(const Fetch& fetch, const Use& use) {
    const Value rows = out_.rows();
    out_.loop(1, rows, shape_.fetched_rows, [&](Value first) {
      for_lanes([&] {
        std::vector<BandRow> fetched{fetch(first)};
        for (int i = 1; i < shape_.fetched_rows; ++i)
          fetched.push_back(fetch(ir::minimum(first + i, rows - 1)));
        use(first, fetched[0]);
        for (int i = 1; i < shape_.fetched_rows; ++i)
          out_.when(first + i < rows, [&] { use(first + i, fetched[i]); });
      });
    });
  }

  Value factor_offset(Value row) {
    return on_gpu_ ? row * workers_ + worker_
                   : (worker_ * out_.rows() + row) * shape_.lanes + lane_;
  }
  BandRow given_row(Value row) {
    const auto get = [&](Part part) { return out_.get(part, system_, row); };
    // The last row's upper element is only multiplied by 0, so the one before can stand in for it.
    // Choosing 0 instead would make the load conditional, which GCC does not vectorise.
    const Value inner_row = ir::minimum(row, ir::maximum(out_.rows() - 2, 0));
    return {get(Part::lower), get(Part::diagonal), out_.get(Part::upper, system_, inner_row),
            get(Part::side)};
  }
  BandRow factored_row(Value row) {
    BandRow values;
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = factors_[i].load(factor_offset(row));
    return values;
  }

  void solve_tile() {
    // What remains of the row that has not been a pivot row yet.
    const Carried leading(*this, "leading", type_), next(*this, "next", type_),
        side(*this, "side", type_);
    // The two unknowns that were found last.
    const Carried near(*this, "near", type_), far(*this, "far", type_);
    // It has the width of the other numbers, so that all take the same number of vector lanes.
    const Carried is_singular(*this, "is_singular", real_type(type_));
    const auto note_pivot = [&](const Number& pivot) {
      is_singular.set(ir::select(ir::equal(pivot_size(pivot), 0), 1, is_singular.get().real));
    };
    const Value last = out_.rows() - 1;

    for_lanes([&] {
      const BandRow row = given_row(out_.index(0));
      leading.set(row[1]);
      next.set(row[2]);
      side.set(row[3]);
      is_singular.set(out_.element(0).real);
    });
    sweep([&](Value row) { return given_row(row); },
          [&](Value row, const BandRow& given) {
            const BandRow held{leading.get(), next.get(), out_.element(0), side.get()};
            const Value keeps = pivot_size(held[0]) >= pivot_size(given[0]);
            BandRow top, bottom;
            for (std::size_t i = 0; i < top.size(); ++i) {
              top[i] = ir::choose(keeps, held[i], given[i]);
              bottom[i] = ir::choose(keeps, given[i], held[i]);
              factors_[i].store(factor_offset(row - 1), top[i]);
            }
            note_pivot(top[0]);
            const Number multiplier = quotient(bottom[0], top[0]);
            leading.set(minus(bottom[1], times(multiplier, top[1])));
            next.set(minus(bottom[2], times(multiplier, top[2])));
            side.set(minus(bottom[3], times(multiplier, top[3])));
          });

    for_lanes([&] {
      note_pivot(leading.get());
      // Substitution spreads this NaN over the whole solution.
      const Number found = ir::choose(is_singular.get().real > 0, out_.element(NAN),
                                      quotient(side.get(), leading.get()));
      out_.put(system_, last, found);
      near.set(found);
      far.set(out_.element(0));
    });
    sweep([&](Value step) { return factored_row(last - step); },
          [&](Value step, const BandRow& row) {
            const Number known = near.get();
            const Number found = quotient(
                minus(minus(row[3], times(row[1], known)), times(row[2], far.get())), row[0]);
            out_.put(system_, last - step, found);
            far.set(known);
            near.set(found);
          });

    out_.loop(0, shape_.lanes == 1 ? out_.index(1) : lanes_, 1, [&](Value lane) {
      enter_lane(lane);
      out_.when(is_singular.get().real > 0, [&] { bad_.mark(system_[Part::number]); });
    });
  }

  PivotingShape shape_;
  bool on_gpu_;
  Type type_;
  TridiagonalWriter out_;
  BadMatrices bad_;
  std::vector<ElementMemory> factors_;  ///< one for each element of a `BandRow`
  Value workers_, worker_;
  Value lanes_, lane_;
  TridiagonalWriter::Offsets first_system_, system_;  ///< of the tile, and of the lane
};

}  // namespace

void schedule_pivoted_elimination(TridiagonalSystems systems, const MatrixCheck& check,
                                  const Target& target, Plan& plan) {
  const PivotingShape shape =
      target.has_groups() ? gpu_pivoting_shape(systems) : cpu_pivoting_shape(systems);
  const PivotedElimination kernel(systems, shape, check, target, plan);
}

}  // namespace weft::detail
