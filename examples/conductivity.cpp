// Designs a heat sink. A plate is heated evenly, and cooled only at the middle of one edge. Which
// third of it should be copper? Following the gradient of a linear solve grows a tree.
#include <iostream>
#include <weft/ndimage.hpp>
#include <weft/solvers.hpp>
#include <weft/weft.hpp>

#include "picture.hpp"

using namespace weft;

/// Blurring sets the width of the thinnest branch.
Array<double> copper_of(const Array<double>& design) {
  return ndimage::gaussian_filter(design, 1.0);
}

/// The steady temperature of each cell, from `-div(k grad T) = 1` with `k` given by cell.
Array<double> temperature(const Array<double>& k) {
  const std::int64_t n = k.shape(0);
  const auto step = sparse::diags({-1, 1}, {0, 1}, {n - 1, n});
  const auto conduction = [&](const sparse::Csr<double>& difference) {
    const Array<double> on_faces = 2 / matmul(difference * difference, 1 / ravel(k));
    return matmul(transpose(difference), on_faces(all(), newaxis) * difference);
  };
  Array<double> cooling = zeros({n, n});
  cooling(-1, range(n * 9 / 20, n * 11 / 20)) = 2;
  const auto a = conduction(kron(step, sparse::eye(n))) + conduction(kron(sparse::eye(n), step)) +
                 sparse::diags(ravel(cooling));
  const Array<double> heat = full({n * n}, 1.0 / (n * n));
  return reshape(linalg::cg(a, heat, linalg::multigrid(a), {.tolerance = 1e-6}).x, {n, n});
}

/// Copper conducts 1,000 times better than the plate. The cube makes a mixture a poor bargain.
Array<double> mean_temperature(const Array<double>& design) {
  return mean(temperature(1e-3 + pow(copper_of(design), 3)));
}

int main(int argc, char** argv) try {
  const int size = argc > 1 ? std::atoi(argv[1]) : 256;
  const int rounds = argc > 2 ? std::atoi(argv[2]) : 100;
  if (argc > 3 || size < 20)
    throw Error("usage: conductivity [SIZE [ROUNDS]], with a size from 20");
  constexpr double share = 1.0 / 3;

  // Moves copper to where it cools most, and then restores its total.
  const auto improve = jit([](Array<double>& design) {
    const auto [value, slope] = value_and_grad(mean_temperature)(design);
    const Array<double> gain = maximum(-slope, 0);
    design *= clip(sqrt(gain / mean(gain)), 0.7, 1.4);
    repeat_n(20, [&] { design = clip(design * share / mean(design), 1e-3, 1); });
    return value;
  });

  Array<double> design = full({size, size}, share);
  for (int round = 0; round <= rounds; ++round) {
    const double value = improve(design).item();
    if (round % 10 == 0)
      std::cout << "round " << round << ": mean temperature " << value << std::endl;
  }
  const Array<double> absorbed = array({0.3, 0.65, 0.85})(all(), newaxis, newaxis);
  demo::write_picture("conductivity.png", 1 - absorbed * copper_of(design));
  std::cout << "wrote conductivity.png\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
