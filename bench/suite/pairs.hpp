// Lennard-Jones energies in a periodic cube, as kernels. gradients.py has JAX's versions.
#pragma once

#include "row.hpp"

namespace bench::suite {

using Subscript = Val<Long>;

/// `side`^3 particles near the sites of a cubic lattice. Each `energies` returns a function of the
/// positions, which gives an element for each item.
template <class T>
class Crystal {
 public:
  explicit Crystal(Long side) : side_(side), count_(side * side * side) {}

  Array<T> positions(const Row& row) const {
    const L i = arange(count_);
    const L sites = stack(std::tuple(i / (side_ * side_), i / side_ % side_, i % side_), 1);
    return cast<T>(spacing * sites + row.noise({count_, 3}, 1, -0.08, 0.08));
  }

  /// For each particle, along the last axis, the 80 whose sites are nearest.
  Array<int> neighbours() const {
    const L i = arange(count_), k = arange(125)(all(), newaxis);
    const L a = k / 25 - 2, b = k / 5 % 5 - 2, c = k % 5 - 2;
    const L squared = ravel(a * a + b * b + c * c);
    const auto moved = [&](const Expr<Long>& site, const L& by) {
      return (site + by + side_) % side_;
    };
    const Array<int> cube = cast<int>(
        (moved(i / (side_ * side_), a) * side_ + moved(i / side_, b)) * side_ + moved(i, c));
    return cube((squared > 0) & (squared <= 6));
  }

  auto listed_energies() const {
    const auto body = [this](Item it, Ref<const T> x, Ref<const int> near, Ref<T> out) {
      const Subscript i = it.index(0);
      const Point own = point(x, i);
      Val<T> total = 0;
      loop(0, near.shape(0),
           [&](const Subscript& k) { add_pair(total, own, point(x, near(k, i))); });
      out(i) = total;
    };
    return
        [this, pairs = kernel("listed_pairs", body)](const Array<T>& x, const Array<int>& lists) {
          Array<T> energies = empty<T>({count_});
          pairs.launch({count_}, x, lists, energies);
          return energies;
        };
  }

  /// An item takes one particle and one span of its partners, so that there are enough items.
  auto all_energies() const {
    const auto body = [this](Item it, Ref<const T> x, Ref<T> out) {
      const Subscript i = it.index(1), first = span * it.index(0);
      const Point own = point(x, i);
      Val<T> total = 0;
      loop(first, minimum(first + span, count_),
           [&](const Subscript& j) { add_pair(total, own, point(x, j)); });
      out(it.index(0), i) = total;
    };
    return [this, pairs = kernel("all_pairs", body)](const Array<T>& x) {
      Array<T> energies = empty<T>({(count_ + span - 1) / span, count_});
      pairs.launch(energies.shape(), x, energies);
      return energies;
    };
  }

  /// The same, with a group's span of partners in local memory.
  auto tiled_energies() const {
    const auto body = [this](GroupItem it, Ref<const T> x, Ref<T> out) {
      const Ref<T> tile = it.local<T>({span, 3});
      const Subscript i = it.index(1), lane = it.local_index(1), first = span * it.index(0);
      for (int axis = 0; axis < 3; ++axis) tile(lane, axis) = x.get_or(0, first + lane, axis);
      it.barrier();
      when(it.in_range(), [&] {
        const Point own = point(x, i);
        Val<T> total = 0;
        loop(0, minimum(count_ - first, span),
             [&](const Subscript& j) { add_pair(total, own, point(tile, j)); });
        out(it.index(0), i) = total;
      });
    };
    return [this, pairs = kernel("tiled_pairs", body)](const Array<T>& x) {
      Array<T> energies = empty<T>({(count_ + span - 1) / span, count_});
      pairs.launch(energies.shape(), {1, span}, x, energies);
      return energies;
    };
  }

 private:
  using Point = std::array<Val<T>, 3>;
  static constexpr double spacing = 1.1, cutoff = 2.5;
  /// Makes the energy continuous at the cutoff, which a check by differences needs.
  static inline const double shift = 2 * (std::pow(cutoff, -12) - std::pow(cutoff, -6));
  static constexpr Long span = 256;

  static Point point(const auto& x, const Subscript& i) { return {x(i, 0), x(i, 1), x(i, 2)}; }

  /// Adds half of the pair's energy. A particle has none with itself.
  void add_pair(Val<T>& total, const Point& p, const Point& q) const {
    const double box = spacing * static_cast<double>(side_);
    Val<T> r2 = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const Val<T> d = p[axis] - q[axis];
      r2 += square(d - box * rint(d * (1 / box)));
    }
    when((r2 > 0) & (r2 < cutoff * cutoff), [&] {
      const Val<T> attraction = 1 / (r2 * r2 * r2);
      total += 2 * attraction * (attraction - 1) - shift;
    });
  }

  Long side_, count_;
};

}  // namespace bench::suite
