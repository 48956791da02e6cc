// Forces between particles, and sums into bins. particles.py has the peers' versions.
#include "row.hpp"

namespace bench::suite {
namespace {

void nbody(Row& row) {
  const Long n = row.size(2048, 21), steps = row.size(20, 4);
  const double dt = 0.01, soft = 0.01;
  auto gap = [](const D& x, int axis) { return x(newaxis, all(), axis) - x(all(), newaxis, axis); };
  auto apart = [=](const D& x) {
    return square(gap(x, 0)) + square(gap(x, 1)) + square(gap(x, 2));
  };
  auto pull = [=](const D& x, const D& m) {
    auto w = pow(apart(x) + soft, -1.5);
    return eval(stack(
        std::tuple(matmul(gap(x, 0) * w, m), matmul(gap(x, 1) * w, m), matmul(gap(x, 2) * w, m)),
        1));
  };
  auto run = [=](const D& x0, const D& v0, const D& m) {
    D x = x0, v = v0, a = pull(x, m), energy = zeros({steps});
    L t = zeros<Long>({});
    repeat_n(
        steps,
        [&](D& x, D& v, D& a, D& energy, L& t) {
          v += dt / 2 * a;
          x += dt * v;
          a = pull(x, m);
          v += dt / 2 * a;
          auto potential = triu(m(all(), newaxis) * m / sqrt(apart(x) + soft), 1);
          scatter(energy, t, 0.5 * sum(m(all(), newaxis) * v * v) - sum(potential), 0);
          t += 1;
        },
        x, v, a, energy, t);
    return std::tuple(x, v, energy);
  };
  row.traced(run, row.noise({n, 3}, 1, -1, 1), row.noise({n, 3}, 2, -1, 1),
             row.noise({n}, 3, 0, 2.0 / static_cast<double>(n)));
}

void azimint_hist(Row& row, bool under_jit) {
  const Long n = row.size(10000000, 600), bins = row.size(1000, 17);
  auto run = [=](const D& data, const D& radius) {
    return eval(histogram(radius, bins, data).counts / histogram(radius, bins).counts);
  };
  const D data = row.noise({n}, 1), radius = row.noise({n}, 2);
  under_jit ? row.traced(run, data, radius) : row.untraced(run, data, radius);
}

void pic_deposit(Row& row) {
  const Long n = row.size(32 << 20, 700), cells = row.size(512, 8);
  const int g = static_cast<int>(cells);
  auto run = [=](const F& x, const F& y, const F& charge) {
    auto i = cast<int>(x), j = cast<int>(y);
    auto fx = x - floor(x), fy = y - floor(y);
    F rho = zeros<float>({g * g});
    for (int di : {0, 1})
      for (int dj : {0, 1})
        scatter_add(rho, (i + di) % g * g + (j + dj) % g,
                    charge * (di ? fx : 1 - fx) * (dj ? fy : 1 - fy));
    return rho;
  };
  row.traced(run, row.noise<float>({n}, 1, 0, g), row.noise<float>({n}, 2, 0, g),
             row.noise<float>({n}, 3));
}

}  // namespace

std::vector<Program> particles() {
  return {
      {"nbody", nbody},
      {"azimint_hist", [](Row& row) { azimint_hist(row, false); }},
      {"azimint_hist.traced", [](Row& row) { azimint_hist(row, true); }},
      {"pic_deposit", pic_deposit},
  };
}

}  // namespace bench::suite
