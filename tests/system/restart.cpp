// restart FILE STEPS: a simulation that goes on from its checkpoint, and saves one at every step.
#include <filesystem>
#include <iostream>
#include <map>
#include <weft/weft.hpp>

using namespace weft;

namespace {

struct Walker {
  std::int8_t kind;
  double position;
};

struct Settings {
  double dt = 0.125;
  std::string title = "Übung";
  std::map<std::string, int> sizes{{"a/b", 3}};
};

struct Simulation {
  Array<double> u = linspace<double>(0, 1, 64);
  std::vector<Array<float>> tracers{ones<float>({64})};
  Array<Walker> walkers = full({64}, Walker{1, 0.5});
  sparse::Csr<double> laplacian = sparse::diags({1.0, -2.0, 1.0}, {-1, 0, 1}, {64, 64});
  random::Generator generator{7};
  std::vector<double> energies;
  std::vector<Array<float>> retired;
  std::optional<Array<float>> mask;
  Settings settings;
  int step = 0;
};

void advance(Simulation& s) {
  const double dt = s.settings.dt, time = dt * s.step;
  const auto heat = kernel([&](Item it, Ref<double> u) {
    when(it.index(0) % 2 == 0, [&] { u(it.index(0)) += cbrt(Val<double>(time + 0.11)); });
  });
  repeat_n(3, [&] { s.u += dt * matmul(s.laplacian, s.u); });
  heat.launch({64}, s.u);
  s.tracers[0] += cast<float>(sin(s.u * time));
  field(s.walkers, &Walker::position) += s.generator.normal({64});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: restart FILE STEPS");
  const std::string path = argv[1];
  Simulation s = std::filesystem::exists(path) ? load_tree<Simulation>(path) : Simulation{};
  const auto step = jit([&] { advance(s); });
  while (s.step < std::stoi(argv[2])) {
    step();
    s.energies.push_back(sum(s.u * s.u).item());
    ++s.step;
    std::cout << s.step << std::endl;
    save(path, s);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
