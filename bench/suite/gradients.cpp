// Gradients of a whole model, of pair kernels and of attention. gradients.py has JAX's versions.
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

/// The gradient of an attention that is written out, with respect to all three operands.
template <class T>
void attention_gradient(Row& row) {
  using Three = std::tuple<Array<T>, Array<T>, Array<T>>;
  const Shape s{row.size(8, 1), row.size(16, 2), row.size(2048, 24), row.size(64, 16)};
  const double scale = 1 / std::sqrt(static_cast<double>(s[3]));
  const auto loss = [=](const Three& x, const Array<T>& weights) {
    const auto& [q, k, v] = x;
    const Array<T> out = matmul(nn::softmax(matmul(q, swapaxes(k, -1, -2)) * scale), v);
    return sum(cast<float>(out * weights));
  };
  const Three x(row.noise<T>(s, 1, -2, 2), row.noise<T>(s, 2, -2, 2), row.noise<T>(s, 3, -1, 1));
  row.traced(grad(loss), x, row.noise<T>(s, 4, -1, 1));
}

}  // namespace

std::vector<Program> gradients() {
  return {
      {"sphere_gradient", sphere_gradient},
      {"sphere_gradient_dense", sphere_gradient},  // only JAX's side differs
      {"listed_pairs_gradient", listed_pairs_gradient},
      {"all_pairs_gradient", all_pairs_gradient},
      {"attention_gradient_f32", attention_gradient<float>},
      {"attention_gradient_f16", attention_gradient<float16>},
  };
}

}  // namespace bench::suite
