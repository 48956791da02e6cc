// A crystal melts and boils: molecular dynamics at several temperatures, run as one ensemble.
//
//   molecules [SIDE [ROUNDS [OUTPUT [TEMPERATURE...]]]]
//
// Each replica has SIDE^2 particles. It is held at its temperature for ROUNDS of 50 steps, and then
// runs free for a quarter as long. OUTPUT.png shows the replicas side by side, and OUTPUT.npy holds
// their positions, velocities and forces.
#include "molecules.hpp"

#include <iostream>

#include "picture.hpp"
#include "progress.hpp"

using namespace demo;

constexpr int round_steps = 50;

/// A hexagonal crystal in the middle of the box, with random velocities.
Particles crystal(int side, double width) {
  const Array<std::int64_t> row = arange(side * side) / side, column = arange(side * side) % side;
  const Array<double> sites =
      1.12 * stack(std::tuple(column + 0.5 * (row % 2), std::sqrt(0.75) * row), 1);
  const Array<double> kicks = random::Generator(1).normal<double>(sites.shape());
  return {sites - mean(sites, 0) + width / 2, kicks - mean(kicks, 0)};
}

/// Draws each particle as a disc, which is blue if it is slow and red if it is fast.
Array<double> drawn(const Particles& p, double width) {
  constexpr int size = 400;
  const double scale = size / width;
  const int reach = static_cast<int>(scale / 2) + 2;
  const auto paint = kernel([&](Item it, Ref<const double> centres, Ref<const double> colours,
                                Ref<double> picture) {
    const auto i = it.index(0);
    const Val<double> x = floor(centres(i, 0)) + (it.index(2) - reach);
    const Val<double> y = floor(centres(i, 1)) + (it.index(1) - reach);
    const Val<double> cover = clip(scale / 2 - hypot(x - centres(i, 0), y - centres(i, 1)), 0, 1);
    for (int c = 0; c < 3; ++c) {
      atomic_add(picture(c, mod(cast<int>(y), size), mod(cast<int>(x), size)),
                 cover * (colours(i, c) - 0.96));
    }
  });
  const Array<double> heat = tanh(sum(square(p.velocities), 1, keepdims) / 2);
  const Array<double> colours =
      (1 - heat) * array({0.1, 0.35, 0.65}) + heat * array({0.85, 0.2, 0.15});
  Array<double> picture = full({3, size, size}, 0.96);
  paint.launch({heat.shape(0), 2 * reach, 2 * reach}, scale * p.positions, colours, picture);
  return pad(clip(picture, 0, 1), {{0, 0}, {0, 0}, {4, 4}}, 1.0);
}

int main(int argc, char** argv) try {
  const int side = argc > 1 ? std::atoi(argv[1]) : 24;
  const int rounds = argc > 2 ? std::atoi(argv[2]) : 400;
  const std::string output = argc > 3 ? argv[3] : "molecules";
  std::vector<double> chosen;
  for (int i = 4; i < argc; ++i) chosen.push_back(std::atof(argv[i]));
  if (chosen.empty()) chosen = {0.2, 0.45, 1.0};
  const Array<double> temperatures = array(chosen);
  if (side < 5 || side > 1000 || rounds < 4 || !all(temperatures > 0).item()) {
    throw Error(
        "usage: molecules [SIDE [ROUNDS [OUTPUT [TEMPERATURE...]]]], with a side from 5 to 1000, "
        "rounds from 4, and temperatures above 0");
  }

  // Each function is written for one replica, and vmap applies it to all of them at once.
  const double width = 1.8 * side;
  const Box box(width);
  const auto heated = [](Particles p, const Array<double>& temperature) {
    p.velocities *= sqrt(temperature / Box::temperature(p));
    return p;
  };
  const auto advanced = [&](Particles p) {
    box.advance(p, round_steps);
    return p;
  };
  const auto heat = jit(vmap(heated));
  const auto advance = jit(vmap(advanced));
  const auto energy = jit(vmap([&](const Particles& p) { return box.energy(p); }));

  Particles ensemble = vmap(heated)(unbatched(crystal(side, width)), temperatures);
  with_progress("heating", rounds, [&](int) { ensemble = heat(advance(ensemble), temperatures); });
  std::cout << "temperatures " << temperatures << "\nenergies " << energy(ensemble) << std::endl;
  with_progress("running free", rounds / 4, [&](int) { ensemble = advance(ensemble); });
  std::cout << "energies " << energy(ensemble) << " after running free\n";

  std::vector<Array<double>> pictures(chosen.size());
  for (int k = 0; k < temperatures.size(); ++k)
    pictures[k] = drawn({ensemble.positions(k), ensemble.velocities(k)}, width);
  write_picture(output + ".png", concatenate(pictures, 2));
  const Array<double> forces =
      vmap([&](const Array<double>& x) { return box.forces(x); })(ensemble.positions);
  save(output + ".npy", stack(std::tie(ensemble.positions, ensemble.velocities, forces), 1));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
