// Greedy aggregation along strong connections.
// P. Vanek, J. Mandel and M. Brezina, "Algebraic multigrid by smoothed aggregation for second and
// fourth order elliptic problems" (1996).
#include "ops/multigrid/coarsening.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/sparse/host_pattern.hpp"

namespace weft::detail {
namespace {

/// An entry is strong if it pulls with this part of its row's strongest pull. Less gives larger
/// aggregates, but the corners of stretched bilinear elements, at 0.25, must stay weak.
constexpr float strong_part = 0.3F;
/// This part of a row's sum counts as a pull toward 0. A row that it dominates, such as one that
/// fixes a boundary value, joins no aggregate and is left to the smoother.
constexpr float anchor_part = 0.5F;
/// From these degrees of asymmetry on, Chebyshev's weights and then a smoothed prolongation make
/// the cycle diverge. Measured on advection, where they are cell Peclet numbers of about 0.4 and 2.
constexpr double advective_skew = 0.15, unsmoothed_skew = 0.45;

template <class Index>
class Coarsener {
 public:
  Coarsener(const SparseRows& pulls, const Formula& norms, Place place)
      : a_{{pulls.starts, place}, {pulls.columns, place}, pulls.height()},
        pulls_(pulls.values, place),
        norms_(norms, place),
        place_(place),
        thresholds_(a_.width),
        aggregate_of_(a_.width, -1) {
    find_thresholds();
    seed_aggregates();
    attach_the_rest();
  }

  Coarsening coarsening() const {
    const double asymmetry = skew();
    std::optional<Coarsening> made = asymmetry > unsmoothed_skew ? std::nullopt : patterns(true);
    if (!made) made = patterns(false);
    made->is_advective = asymmetry > advective_skew;
    return *made;
  }

 private:
  bool is_strong(Index row, Index entry) const {
    return pulls_[entry] >= thresholds_[row] && a_.columns[entry] != row;
  }
  /// Whether it is also large beside the entries of its column's row.
  bool is_mutual(Index row, Index entry) const {
    const Index other = a_.columns[entry];
    return is_strong(row, entry) &&
           pulls_[entry] * norms_[row] >= thresholds_[other] * norms_[other];
  }

  /// A row with no strong entry gets an infinite threshold.
  void find_thresholds() {
    for (Index row = 0; row < a_.width; ++row) {
      float strongest = 0, total = 0;
      for (Index entry = a_.starts[row]; entry < a_.starts[row + 1]; ++entry) {
        if (a_.columns[entry] != row) strongest = std::max(strongest, pulls_[entry]);
        total += pulls_[entry];
      }
      const float threshold = strong_part * std::max(strongest, -anchor_part * total);
      thresholds_[row] = strongest > 0 && strongest >= threshold ? threshold : INFINITY;
    }
  }

  /// Each row whose mutual neighbours are all free forms an aggregate with them.
  void seed_aggregates() {
    std::vector<Index> members;
    for (Index row = 0; row < a_.width; ++row) {
      if (aggregate_of_[row] >= 0) continue;
      members.assign(1, row);
      for (Index entry = a_.starts[row]; entry < a_.starts[row + 1]; ++entry) {
        if (is_mutual(row, entry)) members.push_back(a_.columns[entry]);
      }
      const auto is_taken = [&](Index member) { return aggregate_of_[member] >= 0; };
      if (members.size() == 1 || std::ranges::any_of(members, is_taken)) continue;
      for (const Index member : members) aggregate_of_[member] = count_;
      ++count_;
    }
  }

  /// The other rows join the aggregate that pulls them most. They do so in rounds, so that no
  /// aggregate grows along the order of the rows.
  void attach_the_rest() {
    std::vector<std::pair<Index, Index>> waiting;  // a row, and its choice
    for (Index row = 0; row < a_.width; ++row) {
      if (aggregate_of_[row] < 0 && std::isfinite(thresholds_[row])) waiting.emplace_back(row, -1);
    }
    do {
      for (auto& [row, choice] : waiting) {
        float strongest = 0;
        for (Index entry = a_.starts[row]; entry < a_.starts[row + 1]; ++entry) {
          const Index aggregate = aggregate_of_[a_.columns[entry]];
          if (aggregate < 0 || !is_strong(row, entry) || pulls_[entry] <= strongest) continue;
          strongest = pulls_[entry];
          choice = aggregate;
        }
      }
      for (const auto& [row, choice] : waiting) aggregate_of_[row] = choice;
    } while (std::erase_if(waiting, [](const auto& it) { return it.second >= 0; }) > 0);
  }

  /// The mean norm of a row of `a - transpose(a)` over that of `a`, from a sample of the rows.
  double skew() const {
    constexpr std::int64_t max_samples = 4093;
    const std::int64_t samples = std::min(a_.width, max_samples);
    double total = 0;
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      const std::int64_t row = sample * a_.width / samples;
      if (!std::isfinite(thresholds_[row])) continue;
      for (Index entry = a_.starts[row]; entry < a_.starts[row + 1]; ++entry) {
        const Index other = a_.columns[entry];
        if (!std::isfinite(thresholds_[other])) continue;
        const std::span<const Index> columns = a_.row(other);
        const auto at = std::ranges::lower_bound(columns, row);
        const bool is_stored = at != columns.end() && *at == row;
        const double mirrored = is_stored ? pulls_[a_.starts[other] + (at - columns.begin())] : 0;
        total += std::min(std::abs(pulls_[entry] - mirrored * norms_[other] / norms_[row]), 1.0);
      }
    }
    return total / static_cast<double>(samples);
  }

  /// One Jacobi step spreads each aggregate's indicator along the strong entries. The weak ones are
  /// added to the diagonal. Fills in the runs, and returns the pattern.
  HostPattern<Index> prolongation(bool is_smoothed, Coarsening& made) const {
    std::vector<Index> starts{0}, columns, runs, order;
    std::vector<std::uint8_t> is_own;
    order.reserve(a_.columns.size());
    std::vector<std::pair<Index, Index>> terms;  // an aggregate, and an entry
    for (Index row = 0; row < a_.width; ++row) {
      const Index own = aggregate_of_[row];
      terms.clear();
      for (Index entry = a_.starts[row]; own >= 0 && entry < a_.starts[row + 1]; ++entry) {
        const bool spreads = is_smoothed && is_strong(row, entry);
        const Index aggregate = spreads ? aggregate_of_[a_.columns[entry]] : own;
        if (aggregate >= 0) terms.emplace_back(aggregate, entry);
      }
      // Its own aggregate has an entry, even if the diagonal is not stored.
      if (own >= 0) terms.emplace_back(own, -1);
      std::ranges::sort(terms);
      for (Index last = -1; const auto& [aggregate, entry] : terms) {
        if (std::exchange(last, aggregate) != aggregate) {
          columns.push_back(aggregate);
          is_own.push_back(aggregate == own ? 1 : 0);
          runs.push_back(static_cast<Index>(order.size()));
        }
        if (entry >= 0) order.push_back(entry);
      }
      starts.push_back(static_cast<Index>(columns.size()));
    }
    runs.push_back(static_cast<Index>(order.size()));
    made.is_own = HostVector(is_own).at(place_);
    made.runs = HostVector(runs).at(place_);
    made.order = HostVector(order).at(place_);
    return {HostVector(starts), HostVector(columns), count_};
  }

  /// A counting sort. Fills in the order, and returns the pattern.
  HostPattern<Index> restriction(const HostPattern<Index>& p, Coarsening& made) const {
    std::vector<Index> next(count_ + 1);
    for (const Index column : p.columns) ++next[column + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    const HostPattern<Index> r{HostVector(next), HostVector<Index>(p.columns.size()), a_.width};
    const HostVector<Index> order(p.columns.size());
    for (Index row = 0; row < a_.width; ++row) {
      for (Index entry = p.starts[row]; entry < p.starts[row + 1]; ++entry) {
        const Index at = next[p.columns[entry]]++;
        r.columns[at] = row;
        order[at] = entry;
      }
    }
    made.transposed_order = order.at(place_);
    return r;
  }

  /// None if smoothing would fill the coarse matrix in, as it does around the hubs of a graph.
  /// Without smoothing, no pattern has more entries than the matrix.
  std::optional<Coarsening> patterns(bool is_smoothed) const {
    // Meshes stay well below these limits, for each entry of the matrix.
    constexpr std::int64_t max_terms = 32, max_image = 4, max_coarse = 2;
    const std::int64_t entries = a_.columns.size();
    const auto limit = [&](std::int64_t factor) {
      return std::min<std::int64_t>(factor * entries, std::numeric_limits<Index>::max());
    };
    Coarsening made{};
    const HostPattern<Index> p = prolongation(is_smoothed, made);
    const std::int64_t terms = terms_of_product(a_, p);
    if (terms > max_terms * entries) return std::nullopt;
    const auto image = pattern_of_product(a_, p, limit(max_image));
    if (!image) return std::nullopt;
    const HostPattern<Index> r = restriction(p, made);
    const auto coarse = pattern_of_product(r, *image, limit(max_coarse));
    if (!coarse) return std::nullopt;
    made.is_smoothed = is_smoothed;
    made.starts = p.starts.at(place_);
    made.columns = p.columns.at(place_);
    made.transposed_starts = r.starts.at(place_);
    made.transposed_columns = r.columns.at(place_);
    made.image = {image->starts.at(place_), image->columns.at(place_), count_, terms,
                  a_.longest_row()};
    made.coarse = {coarse->starts.at(place_), coarse->columns.at(place_), count_,
                   terms_of_product(r, *image), r.longest_row()};
    return made;
  }

  HostPattern<Index> a_;
  HostVector<float> pulls_;
  HostVector<double> norms_;
  Place place_;
  std::vector<float> thresholds_;    ///< the least strong pull, by row
  std::vector<Index> aggregate_of_;  ///< by row, or -1
  Index count_ = 0;                  ///< of the aggregates
};

}  // namespace

Coarsening coarsening_of(const SparseRows& pulls, const Formula& norms, Place place) {
  return pulls.starts->type == Type::i32
             ? Coarsener<std::int32_t>(pulls, norms, place).coarsening()
             : Coarsener<std::int64_t>(pulls, norms, place).coarsening();
}

}  // namespace weft::detail
