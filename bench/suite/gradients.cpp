// Gradients of a whole model and of pair kernels. gradients.py has JAX's versions.
#include "pairs.hpp"
#include "row.hpp"
#include "shallow_water.hpp"

namespace bench::suite {
namespace {

/// The gradient of the final kinetic energy with respect to the first winds and height.
void sphere_gradient(Row& row) {
  const demo::ShallowWater model(static_cast<int>(row.size(191, 6)));
  const Long steps = row.size(20, 3), points = model.sphere.rings.samples();
  const auto energy = [&](const D& start) {
    demo::Spectra state = model.state_of(start(0), start(1), 10000 + 10 * start(2));
    repeat_n(
        steps, [&](demo::Spectra& s) { model.step(s); }, state);
    const auto [u, v, zeta, h] = model.on_grid(state);
    return model.sphere.average(h * (u * u + v * v) / 2);
  };
  row.traced(grad(energy), row.noise({3, points}, 1, -20, 20));
}

void listed_pairs_gradient(Row& row) {
  const Crystal<float> crystal(row.size(48, 5));
  const auto energies = crystal.listed_energies();
  const auto energy = [&](const F& x, const Array<int>& lists) { return sum(energies(x, lists)); };
  row.traced(grad(energy), crystal.positions(row), crystal.neighbours());
}

void all_pairs_gradient(Row& row) {
  const Crystal<float> crystal(row.size(20, 7));
  const auto energies = crystal.all_energies();
  const auto energy = [&](const F& x) { return sum(energies(x)); };
  row.traced(grad(energy), crystal.positions(row));
}

}  // namespace

std::vector<Program> gradients() {
  return {
      {"sphere_gradient", sphere_gradient},
      {"sphere_gradient_dense", sphere_gradient},  // only JAX's side differs
      {"listed_pairs_gradient", listed_pairs_gradient},
      {"all_pairs_gradient", all_pairs_gradient},
  };
}

}  // namespace bench::suite
