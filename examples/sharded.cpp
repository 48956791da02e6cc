// Waves on a membrane, run by Weft and then by XLA over all the devices of a PJRT plugin.
//
//   sharded PLUGIN.so [CPU_DEVICES]
#include <iostream>
#include <weft/weft.hpp>
#include <weft/xla.hpp>

using namespace weft;

struct Membrane {
  Array<double> height, speed;
};

void step(Membrane& m, const Expr<double>& dt) {
  const Array<double>& h = m.height;
  m.speed += dt * (roll(h, 1, 0) + roll(h, -1, 0) + roll(h, 1, 1) + roll(h, -1, 1) - 4 * h);
  m.height += dt * m.speed;
}

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw Error("usage: sharded PLUGIN.so [CPU_DEVICES]");
  xla::Options options;
  if (argc > 2) options["cpu_device_count"] = std::stoi(argv[2]);
  const xla::Client client(argv[1], options);
  const xla::Mesh mesh{{"rows", client.device_count()}};

  const int edge = 32 * mesh.size();
  const Array<double> x = linspace<double>(-8, 8, edge);
  Membrane here{exp(-square(x) - square(x(all(), newaxis))), zeros({edge, edge})};
  auto there = client.put(here, xla::Sharding(mesh, {"rows", none}));

  const auto by_weft = jit(step);
  const auto by_xla = client.compile(step, there, 0.25);
  for (int turn = 0; turn < 200; ++turn) {
    by_weft(here, 0.25);
    by_xla(there, 0.25);
  }

  const double difference = max(abs(there.get().height - here.height)).item();
  std::cout << mesh.size() << " " << client.platform() << " devices differ from "
            << default_device().name() << " by " << difference << '\n';
  return difference < 1e-12 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
