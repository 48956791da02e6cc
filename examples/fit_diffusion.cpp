// Finds a diffusion coefficient from a noisy picture of where the heat went, by differentiating
// through the time loop.
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

/// 200 explicit steps in a periodic square, in units of the cell and the step.
Array<double> diffused(Array<double> heat, const Array<double>& coefficient) {
  const auto step = [&](Array<double>& u) {
    u += coefficient * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u);
  };
  repeat_n(200, step, heat);
  return heat;
}

int main() {
  const Array<double> x = linspace(-1, 1, 64);
  const Array<double> start = exp(-40 * (square(x) + square(x(all(), newaxis))));
  const Array<double> seen =
      diffused(start, full({}, 0.17)) + 1e-3 * random::Generator(3).normal<double>(start.shape());

  const auto misfit = [&](const Array<double>& coefficient) {
    return mean(square(diffused(start, coefficient) - seen));
  };
  // Newton's method, with the first and second derivatives.
  const auto improve = jit([&](Array<double>& coefficient) {
    const auto [slope, curvature] = jvp(grad(misfit), coefficient, ones_like(coefficient));
    coefficient -= slope / curvature;
  });

  Array<double> coefficient = full({}, 0.03);
  for (int round = 1; round <= 9; ++round) {
    improve(coefficient);
    std::cout << "round " << round << ": coefficient " << coefficient.item() << ", misfit "
              << misfit(coefficient).item() << '\n';
  }
  return std::abs(coefficient.item() - 0.17) < 1e-3 ? 0 : 1;
}
