// Writes the kernel of a chain of transforms, by Stockham's algorithm.
//
// The work on a line is a list of stages, each of which maps the points that one iteration holds.
// Stages join the current sweep until one needs the points grouped differently. The sweep then
// ends, and the points pass through the buffer.
#include <algorithm>
#include <cmath>
#include <map>

#include "loops/side_writer.hpp"
#include "ops/fft/kernels/chain_constants.hpp"
#include "ops/fft/kernels/line_sweeper.hpp"
#include "ops/fft/kernels/roots.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// A point that an iteration holds. Its index in the line lies in `[low, high]`.
struct HeldPoint {
  Value index;
  std::int64_t low;
  std::int64_t high;
  Phasor value = {};
};
using HeldPoints = std::vector<HeldPoint>;

/// Iteration `j` of `count` holds the points `j + i * count`, for `i` below `radix`. With a
/// `mirror`, it holds `j` and `mirror - j` instead.
struct PointGrouping {
  std::int64_t count;
  int radix = 1;
  std::int64_t mirror = 0;

  bool operator==(const PointGrouping&) const = default;
};

class ChainWriter {
 public:
  ChainWriter(const FourierChain& chain, const ChainSchedule& schedule,
              const std::vector<BufferRef>& buffers, const Target& target, Plan& plan)
      : chain_(chain),
        schedule_(schedule),
        has_groups_(target.has_groups()),
        out_(chain.formulas(), buffers, "fft_chain", schedule.line_items * schedule.group_lines,
             target),
        constants_(out_, chain.real(), !has_groups_, plan),
        sweeper_(make_line_sweeper(out_, schedule, chain.real(), target, plan)),
        radices_(schedule.radices) {}

  void add_to(Plan& plan) {
    out_.set_resident_groups(schedule_.resident_groups(chain_.real()));
    sweeper_->for_each_line(chain_.lines(), [&](Value line, Value is_own) {
      locate(line);
      write_line(is_own);
    });
    constants_.add_to(plan);
    out_.add_to(plan);
  }

 private:
  using Stage = std::function<void(const SweepStep&, HeldPoints&)>;

  /// What the points of the line are at one end of a transform.
  enum class Domain : std::uint8_t { complex, bins, samples };

  static Domain domain_after(FourierKind kind) {
    if (!is_real(kind)) return Domain::complex;
    return kind == FourierKind::rfft ? Domain::bins : Domain::samples;
  }
  bool is_paired() const { return schedule_.points < chain_.length; }
  std::int64_t count_in(Domain domain) const {
    return domain == Domain::bins ? bins_of(chain_.length) : schedule_.points;
  }
  Value zero() { return out_.constant(chain_.real(), 0); }

  void locate(Value line) {
    const Shape& shape = chain_.producer->root->shape;
    line_.assign(shape.size(), out_.index(0));
    const int first = chain_.axis == 0 ? 1 : 0;
    for (int axis = shape.rank() - 1; axis >= first; --axis) {
      if (axis == chain_.axis) continue;
      line_[axis] = line;
      if (axis == first) break;
      const Divisor extent = out_.divisor("extent", shape[axis]);
      line = extent.divide(line);
      line_[axis] = line_[axis] - line * extent.value;
    }
  }

  void write_line(Value is_own) {
    apply_formula(0, domain_after(inverse_of(chain_.links[0].kind)));
    for (std::size_t formula = 1; const FourierChain::Link& link : chain_.links) {
      if (link.kind == FourierKind::irfft) bins_to_points();
      transform(is_inverse(link.kind));
      double scale = link.scale;
      if (link.kind == FourierKind::rfft && is_paired()) {
        points_to_bins();
        scale /= 2;
      } else if (link.kind == FourierKind::rfft) {
        map_points([](const HeldPoint& point) { return real_at_start(point, point.value); });
      }
      if (scale != 1) map_points([=](const HeldPoint& point) { return point.value * scale; });
      if (formula < chain_.links.size()) apply_formula(formula++, domain_after(link.kind));
    }
    store_result(domain_after(chain_.links.back().kind), is_own);
  }

  // Sweeps.

  void map_points(std::function<Phasor(const HeldPoint&)> function) {
    stages_.emplace_back([function = std::move(function)](const SweepStep&, HeldPoints& points) {
      for (HeldPoint& point : points) point.value = function(point);
    });
  }

  /// Makes the stages that follow get the points grouped in this way.
  void regroup(const PointGrouping& grouping) {
    if (grouping_ && grouping_ != grouping) end_sweep();
    grouping_ = grouping;
  }

  HeldPoints points_of(const SweepStep& step) const {
    const auto [count, radix, mirror] = grouping_.value();
    HeldPoints points;
    for (std::int64_t start = 0; start < count * radix; start += count)
      points.push_back({step.index + start, step.low + start, step.high + start});
    if (mirror > 0) points.push_back({mirror - step.index, mirror - step.high, mirror - step.low});
    return points;
  }

  /// A layout of the buffer, with a gap after each block of points.
  struct Spacing {
    std::int64_t block = 1;
    std::int64_t gap = 0;
  };

  /// Where there are gaps, the points lie `stride` apart, and either in one block or at the same
  /// offset of their blocks. So their places differ by constants.
  static std::vector<Value> places_of(const HeldPoints& points, std::int64_t stride,
                                      const Spacing& spacing) {
    std::vector<Value> places;
    for (const HeldPoint& point : points) {
      if (spacing.gap == 0) places.push_back(point.index);
      else if (places.empty())
        places.push_back(point.index + unsigned_quotient(point.index, spacing.block) * spacing.gap);
      else
        places.push_back(places[0] +
                         std::ssize(places) * (stride + stride / spacing.block * spacing.gap));
    }
    return places;
  }

  void write_sweep() {
    LineSweep sweep{grouping_.value().count, std::exchange(run_, 1), {}, {}};
    if (buffered_) {
      sweep.places = [&](const SweepStep& step) {
        return places_of(points_of(step), sweep.count, buffered_.value());
      };
    }
    sweep.body = [&](const SweepStep& step, const std::vector<Phasor>& values) {
      HeldPoints points = points_of(step);
      for (std::size_t i = 0; i < values.size(); ++i) points[i].value = values[i];
      for (const Stage& stage : stages_) stage(step, points);
    };
    sweeper_->run(sweep);
    stages_.clear();
    grouping_.reset();
  }

  void end_sweep() { end_sweep({}, 0); }
  void end_sweep(const Spacing& spacing, std::int64_t stride) {
    stages_.emplace_back([&](const SweepStep& step, HeldPoints& points) {
      const std::vector<Value> places = places_of(points, stride, spacing);
      for (std::size_t i = 0; i < points.size(); ++i)
        sweeper_->put(step, places[i], points[i].value);
    });
    write_sweep();
    buffered_ = spacing;
  }

  // Formulas.

  static Value clamped(const HeldPoint& point, std::int64_t count) {
    return point.high < count ? point.index : ir::minimum(point.index, count - 1);
  }

  SideWriter::Coordinates coordinates_of(const HeldPoint& point, Domain domain) {
    SideWriter::Coordinates at = line_;
    at[chain_.axis] = out_.as_index(clamped(point, count_in(domain))) * width_in(domain);
    return at;
  }
  int width_in(Domain domain) const { return domain == Domain::samples && is_paired() ? 2 : 1; }

  SideWriter::Numbers elements_of(Phasor value, Domain domain) const {
    if (domain != Domain::samples) return {Number(value.real, value.imaginary)};
    if (is_paired()) return {value.real, value.imaginary};
    return {value.real};
  }

  /// On the CPU a formula gets a loop of its own, as it may keep that loop from being vectorised.
  void apply_formula(std::size_t formula, Domain domain) {
    if (!has_groups_) regroup({count_in(domain)});
    map_points([=, this](const HeldPoint& point) -> Phasor {
      if (point.low >= count_in(domain)) return {zero(), zero()};
      const SideWriter::Coordinates at = coordinates_of(point, domain);
      const SideWriter::Numbers made =
          formula == 0 ? out_.produce(0, at, chain_.axis, width_in(domain))
                       : out_.consume(formula, at, chain_.axis, elements_of(point.value, domain));
      if (domain != Domain::samples) return {made[0].real, made[0].imaginary};
      return {made[0].real, is_paired() ? made[1].real : zero()};
    });
  }

  void store_result(Domain domain, Value is_own) {
    const std::int64_t count = count_in(domain);
    if (!has_groups_) regroup({count});
    stages_.emplace_back([&](const SweepStep& step, HeldPoints& points) {
      std::erase_if(points, [&](const HeldPoint& point) { return point.low >= count; });
      const auto store_all = [&] {
        // All loads come before any store, which might alias them.
        std::vector<SideWriter::Numbers> results;
        for (const HeldPoint& point : points) {
          results.push_back(elements_of(point.value, domain));
          if (out_.drops_elements()) continue;
          results.back() = out_.consume(chain_.links.size(), coordinates_of(point, domain),
                                        chain_.axis, results.back());
        }
        for (std::size_t i = 0; i < points.size(); ++i) {
          const SideWriter::Coordinates at = coordinates_of(points[i], domain);
          const auto store = [&] {
            if (out_.drops_elements()) out_.store(at, chain_.axis, results[i]);
            else out_.write(out_.run_at(at, chain_.axis, width_in(domain)), results[i]);
          };
          if (points[i].high < count) store();
          else out_.when(points[i].index < count, store);
        }
      };
      if (has_groups_) out_.when(step.is_active ? is_own & *step.is_active : is_own, store_all);
      else store_all();
    });
    write_sweep();
  }

  // Transforms.

  /// Exchanging the real and imaginary parts at both ends makes a forward transform an inverse one.
  void swap_parts() {
    map_points([](const HeldPoint& point) {
      return Phasor{point.value.imaginary, point.value.real};
    });
  }

  void transform(bool is_inverse) {
    if (is_inverse) swap_parts();
    if (schedule_.size == schedule_.points) run_passes();
    else convolve_with_chirp();
    if (is_inverse) swap_parts();
  }

  /// Bluestein's algorithm.
  void convolve_with_chirp() {
    const std::int64_t count = schedule_.points;
    const auto numbers = chirp_and_filter<long double>(count, schedule_.radices);
    const auto chirp = constants_.add({numbers.begin(), numbers.begin() + count});
    const auto filter = constants_.add({numbers.begin() + count, numbers.end()});
    const auto times_chirp = [=, this](const HeldPoint& point) -> Phasor {
      if (point.low >= count) return {zero(), zero()};
      const Phasor product = point.value * constants_.at(chirp, clamped(point, count));
      if (point.high < count) return product;
      return {ir::select(point.index < count, product.real, 0),
              ir::select(point.index < count, product.imaginary, 0)};
    };
    regroup({schedule_.size / radices_[0], radices_[0]});
    map_points(times_chirp);
    run_passes();
    map_points(
        [=, this](const HeldPoint& it) { return it.value * constants_.at(filter, it.index); });
    swap_parts();
    run_passes();
    swap_parts();
    map_points(times_chirp);
  }

  void run_passes() {
    for (std::int64_t done = 1; const int radix : radices_) {
      add_pass(radix, done);
      if (done * radix < schedule_.size)
        end_sweep({done * radix, schedule_.gap_after(radix, done)}, done);
      done *= radix;
    }
    if (has_groups_) std::ranges::reverse(radices_);
  }

  /// Combines `radix` transforms of length `done` into one.
  void add_pass(int radix, std::int64_t done) {
    regroup({schedule_.size / radix, radix});
    if (done > 1) add_twiddles(radix, run_ = done);
    stages_.emplace_back([=, this](const SweepStep& step, HeldPoints& points) {
      std::vector<Phasor> values;
      for (const HeldPoint& point : points) values.push_back(point.value);
      values = butterfly(values);
      for (int i = 0; i < radix; ++i) {
        points[i].value = values[i];
        // The last pass leaves each bin where a point was.
        if (done * radix == schedule_.size) continue;
        const Value first =
            done == 1 ? step.index * radix : step.block * (done * radix) + step.offset;
        points[i] = {first + i * done, 0, schedule_.size - 1, values[i]};
      }
    });
  }

  /// Loads compete with the exchanges for the first cache. So only some factors are loaded, and
  /// each of the others is the product of two of those.
  void add_twiddles(int radix, std::int64_t done) {
    constexpr int fine = 4;
    std::map<int, ChainConstants::List> lists;
    for (int i = 1; i < radix; ++i) {
      if (i < fine || i % fine == 0) lists[i] = constants_.add_roots(done, i, done * radix);
    }
    stages_.emplace_back([=, this](const SweepStep& step, HeldPoints& points) {
      std::vector<Phasor> factors(radix);
      for (int i = 1; i < radix; ++i) {
        factors[i] = lists.contains(i) ? constants_.at(lists.at(i), step.offset)
                                       : factors[i - i % fine] * factors[i % fine];
        points[i].value = points[i].value * factors[i];
      }
    });
  }

  // Real transforms. An even number of samples is transformed as half as many complex points, and
  // bins `k` and `points - k` then depend on the same two of those.

  ChainConstants::List regroup_in_mirror_pairs() {
    const std::int64_t count = schedule_.points / 2 + 1;
    regroup({count, 1, schedule_.points});
    return constants_.add_roots(count, 1, chain_.length);
  }

  /// `first` if the point is the first of its line, and `other` if not.
  static Value at_start(const HeldPoint& point, ir::Term first, Value other) {
    return point.low > 0 ? other : ir::select(ir::equal(point.index, 0), first, other);
  }
  static Phasor real_at_start(const HeldPoint& point, Phasor value) {
    return {value.real, at_start(point, 0, value.imaginary)};
  }

  /// Gives twice the bins.
  void points_to_bins() {
    const auto roots = regroup_in_mirror_pairs();
    stages_.emplace_back([=, this](const SweepStep& step, HeldPoints& points) {
      const Phasor a = points[0].value, mirror = points[1].value;
      // The points are periodic, so the first is its own mirror image.
      const Phasor b = conjugate({at_start(points[0], a.real, mirror.real),
                                  at_start(points[0], a.imaginary, mirror.imaginary)});
      const Phasor odd = times_minus_i((a - b) * constants_.at(roots, step.index));
      points[0].value = a + b + odd;
      points[1].value = conjugate(a + b - odd);
      for (HeldPoint& end : points) end.value = real_at_start(points[0], end.value);
    });
  }

  /// As NumPy does, it ignores the imaginary parts that a real signal cannot produce.
  void bins_to_points() {
    if (!is_paired()) return add_conjugate_bins();
    const auto roots = regroup_in_mirror_pairs();
    stages_.emplace_back([=, this](const SweepStep& step, HeldPoints& points) {
      for (HeldPoint& end : points) end.value = real_at_start(points[0], end.value);
      const Phasor a = points[0].value, b = conjugate(points[1].value);
      const Phasor odd = times_minus_i((a - b) * conjugate(constants_.at(roots, step.index)));
      points[0].value = a + b - odd;
      points[1].value = conjugate(a + b + odd);
    });
  }

  void add_conjugate_bins() {
    regroup({bins_of(chain_.length)});
    stages_.emplace_back([this](const SweepStep& step, HeldPoints& points) {
      const Phasor bin = points[0].value = real_at_start(points[0], points[0].value);
      points.push_back({chain_.length - step.index, 0, chain_.length, conjugate(bin)});
    });
  }

  const FourierChain& chain_;
  const ChainSchedule& schedule_;
  bool has_groups_;
  SideWriter out_;
  ChainConstants constants_;
  std::unique_ptr<LineSweeper> sweeper_;
  SideWriter::Coordinates line_;
  std::vector<int> radices_;  ///< in the order of the next transform

  // The current sweep.
  std::optional<Spacing> buffered_;  ///< none while the points come from the producer
  std::optional<PointGrouping> grouping_;
  std::int64_t run_ = 1;
  std::vector<Stage> stages_;
};

}  // namespace

void write_chain(const FourierChain& chain, const ChainSchedule& schedule,
                 const std::vector<BufferRef>& buffers, const Target& target, Plan& plan) {
  ChainWriter(chain, schedule, buffers, target, plan).add_to(plan);
}

}  // namespace weft::detail
