// Decaying turbulence in a periodic square, by the pseudo-spectral method.
//
//   turbulence [SIZE [STEPS [OUTPUT]]]
//
// It writes the vorticity at five times, as OUTPUT-0.png to OUTPUT-4.png and as .npy files.
#include "turbulence.hpp"

#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

/// Draws one sense of rotation in red, and the other in blue.
void write_frame(const std::string& name, const Array<float>& vorticity) {
  const double limit = 3 * stddev(vorticity).item();
  save_picture(name + ".png", vorticity, {.vmax = limit, .cmap = Colormap::diverging});
  save(name + ".npy", vorticity);
}

int main(int argc, char** argv) try {
  const int size = argc > 1 ? std::atoi(argv[1]) : 512;
  const int steps = argc > 2 ? std::atoi(argv[2]) : 4 * size;
  const std::string output = argc > 3 ? argv[3] : "turbulence";
  if (argc > 4 || size < 16 || steps < 4)
    throw Error("usage: turbulence [SIZE [STEPS [OUTPUT]]], with a size from 16 and steps from 4");

  const demo::Flow flow(size);
  demo::Spectrum w = flow.stirred(random::Generator(7).normal<float>({size, size}));
  auto advance = jit([&flow](demo::Spectrum& state) { flow.step(state); });
  for (int frame = 0, step = 0; frame <= 4; ++frame) {
    for (; step < std::int64_t{steps} * frame / 4; ++step) advance(w);
    const std::string name = output + "-" + std::to_string(frame);
    write_frame(name, flow.vorticity(w));
    std::cout << "step " << step << ": energy " << flow.energy(w) << ", " << name << ".png"
              << std::endl;
  }
  return std::isfinite(flow.energy(w)) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
