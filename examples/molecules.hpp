// Lennard-Jones particles in a periodic square, in units of their mass, diameter and well depth.
#pragma once

#include <weft/weft.hpp>

namespace demo {

using namespace weft;

/// Each array has the axes (particle, coordinate).
struct Particles {
  Array<double> positions, velocities;
};

/// The particles in each cell of a grid, whose cells are at least as wide as the forces reach.
struct CellLists {
  Array<int> counts;   ///< (x, y)
  Array<int> members;  ///< (x, y, slot)
};

class Box {
 public:
  static constexpr double cutoff = 2.5, dt = 0.005;

  /// The width must be at least three times the cutoff.
  explicit Box(double width) : width_(width), cells_(static_cast<int>(width / cutoff)) {}

  CellLists cell_lists(const Array<double>& positions) const {
    const auto enlist = [this](Item it, Ref<const double> x, Ref<int> counts, Ref<int> members) {
      const Index i = it.index(0), cx = cell_of(x(i, 0)), cy = cell_of(x(i, 1));
      const Val<int> slot = atomic_add(counts(cx, cy), 1);
      members(cx, cy, slot) = cast<int>(i);  // a full cell would be an IndexError
    };
    CellLists lists{zeros<int>({cells_, cells_}), zeros<int>({cells_, cells_, capacity})};
    kernel("enlist", enlist).launch({positions.shape(0)}, positions, lists.counts, lists.members);
    return lists;
  }

  /// Each particle visits the nine cells around it, and takes half of the energy of each pair.
  Array<double> potential_energy(const Array<double>& positions, const CellLists& lists) const {
    const auto visit = [this](Item it, Ref<const double> x, Ref<const int> counts,
                              Ref<const int> members, Ref<double> energies) {
      const Index i = it.index(0);
      const Val<double> px = x(i, 0), py = x(i, 1);
      Val<double> total = 0;
      loop(0, 9, [&](const Index& k) {
        const Index cx = mod(cell_of(px) + k / 3 - 1, cells_);
        const Index cy = mod(cell_of(py) + k % 3 - 1, cells_);
        loop(0, counts(cx, cy), [&](const Index& slot) {
          const Index j = members(cx, cy, slot);
          const Val<double> r2 = square(nearest(px - x(j, 0))) + square(nearest(py - x(j, 1)));
          when((j != i) & (r2 < cutoff * cutoff),
               [&] { total += lennard_jones(r2) - lennard_jones(cutoff * cutoff); });
        });
      });
      energies(i) = total / 2;
    };
    Array<double> energies = empty({positions.shape(0)});
    kernel("visit", visit)
        .launch(energies.shape(), positions, lists.counts, lists.members, energies);
    return sum(energies);
  }

  /// There is no kernel for the forces: they are the derivative of the one above.
  Array<double> forces(const Array<double>& positions) const {
    const CellLists lists = cell_lists(positions);
    return -grad([&](const Array<double>& x) { return potential_energy(x, lists); })(positions);
  }

  /// Leapfrog steps, which conserve the total energy.
  void advance(Particles& particles, int steps) const {
    const auto step = [this](Particles& p) {
      p.positions += dt / 2 * p.velocities;
      p.velocities += dt * forces(p.positions);
      p.positions += dt / 2 * p.velocities;
    };
    repeat_n(steps, step, particles);
  }

  /// In two dimensions, this is also the kinetic energy of the average particle.
  static Array<double> temperature(const Particles& p) { return mean(square(p.velocities)); }

  /// The total energy, for each particle.
  Array<double> energy(const Particles& p) const {
    return temperature(p) +
           potential_energy(p.positions, cell_lists(p.positions)) / p.positions.shape(0);
  }

 private:
  using Index = Val<std::int64_t>;
  static constexpr int capacity = 24;  ///< of a cell, which is under 3.4 diameters wide

  template <class T>
  static T lennard_jones(const T& r2) {
    const T attraction = 1 / (r2 * r2 * r2);
    return 4 * attraction * (attraction - 1);
  }
  Index cell_of(const Val<double>& x) const {
    return mod(cast<std::int64_t>(floor(x * (cells_ / width_))), cells_);
  }
  /// The separation from the nearest periodic image.
  Val<double> nearest(const Val<double>& gap) const {
    return gap - width_ * rint(gap * (1 / width_));
  }

  double width_;
  int cells_;  ///< along each axis
};

}  // namespace demo
