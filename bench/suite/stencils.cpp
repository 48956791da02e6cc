// Time loops and chains of stencils on grids. stencils.py has the peers' versions.
#include <weft/ndimage.hpp>

#include "row.hpp"

namespace bench::suite {
namespace {

void jacobi_2d(Row& row) {
  const Long n = row.size(2800, 20), steps = row.size(50, 18);
  auto sweep = [](D& to, const D& a) {
    to(in, in) = 0.2 * (a(in, in) + a(in, lo) + a(in, hi) + a(hi, in) + a(lo, in));
  };
  auto run = [=](const D& a0, const D& b0) {
    D a = a0, b = b0;
    repeat_n(
        steps, [&](D& x, D& y) { sweep(y, x), sweep(x, y); }, a, b);
    return std::tuple(a, b);
  };
  row.traced(run, row.noise({n, n}, 1), row.noise({n, n}, 2));
}

void fdtd_2d(Row& row) {
  const Long nx = row.size(1000, 14), ny = row.size(1200, 18), steps = row.size(200, 19);
  auto run = [=](const D& ex0, const D& ey0, const D& hz0, const D& source) {
    D ex = ex0, ey = ey0, hz = hz0;
    L t = zeros<Long>({});
    repeat_n(
        steps,
        [&](D& ex, D& ey, D& hz, L& t) {
          ey(0) = take(source, t, 0);
          ey(tail) -= 0.5 * (hz(tail) - hz(head));
          ex(all(), tail) -= 0.5 * (hz(all(), tail) - hz(all(), head));
          hz(head, head) -=
              0.7 * (ex(head, tail) - ex(head, head) + ey(tail, head) - ey(head, head));
          t += 1;
        },
        ex, ey, hz, t);
    return std::tuple(ex, ey, hz);
  };
  row.traced(run, row.noise({nx, ny}, 1), row.noise({nx, ny}, 2), row.noise({nx, ny}, 3),
             row.noise({steps}, 4));
}

void hdiff(Row& row) {
  const Long n = row.size(512, 10), levels = row.size(160, 6);
  auto run = [](const D& u, const D& coefficient) {
    auto c = u(in, in);
    auto lap = 4 * c - (u(hi, in) + u(lo, in) + u(in, hi) + u(in, lo));
    auto limited = [](auto flux, auto slope) { return where(flux * slope > 0, 0.0, flux); };
    auto fx = limited(lap(tail, in) - lap(head, in), c(tail, in) - c(head, in));
    auto fy = limited(lap(in, tail) - lap(in, head), c(in, tail) - c(in, head));
    return eval(c(in, in) -
                coefficient * (fx(tail) - fx(head) + fy(all(), tail) - fy(all(), head)));
  };
  row.traced(run, row.noise({n + 4, n + 4, levels}, 1), row.noise({n, n, levels}, 2));
}

void cavity_flow(Row& row) {
  const Long n = row.size(101, 13), steps = row.size(10, 3), sweeps = row.size(50, 17);
  const double h = 2.0 / static_cast<double>(n - 1), dt = 0.0005, nu = 0.1;
  auto ddx = [=](const D& a) { return (a(in, hi) - a(in, lo)) / (2 * h); };
  auto ddy = [=](const D& a) { return (a(hi, in) - a(lo, in)) / (2 * h); };
  auto around = [](const D& a) { return a(in, hi) + a(in, lo) + a(hi, in) + a(lo, in); };
  auto step = [=](D& u, D& v, D& p) {
    D b = (ddx(u) + ddy(v)) / dt - square(ddx(u)) - 2 * ddy(u) * ddx(v) - square(ddy(v));
    repeat_n(
        sweeps,
        [&](D& p) {
          p(in, in) = 0.25 * around(p) - 0.25 * h * h * b;
          p(all(), -1) = p(all(), -2);
          p(0) = p(1);
          p(all(), 0) = p(all(), 1);
          p(-1) = 0;
        },
        p);
    auto moved = [&](const D& a, auto push) {
      auto c = a(in, in);
      return c - dt / h * (u(in, in) * (c - a(in, lo)) + v(in, in) * (c - a(lo, in))) - dt * push +
             nu * dt / (h * h) * (around(a) - 4 * c);
    };
    D new_u = pad(moved(u, ddx(p)), 1), new_v = pad(moved(v, ddy(p)), 1);
    new_u(-1) = 1;
    u = new_u, v = new_v;
  };
  auto run = [=](const D& u0, const D& v0, const D& p0) {
    D u = u0, v = v0, p = p0;
    repeat_n(steps, step, u, v, p);
    return std::tuple(u, v, p);
  };
  row.traced(run, row.noise({n, n}, 1, 0, 0.01), row.noise({n, n}, 2, 0, 0.01), zeros({n, n}));
}

void lbm_d2q9(Row& row) {
  const Long ny = row.size(1024, 10), nx = row.size(2048, 12), steps = row.size(50, 17);
  static constexpr int ex[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1},
                       ey[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
  const float a = static_cast<float>(4.0 / 9), b = static_cast<float>(1.0 / 9),
              c = static_cast<float>(1.0 / 36);
  const F w = array(std::vector<float>{a, b, b, b, b, c, c, c, c}, {9, 1, 1});
  const F cx = array(std::vector<float>(ex, ex + 9), {9, 1, 1}),
          cy = array(std::vector<float>(ey, ey + 9), {9, 1, 1});
  const L opposite = array<Long>({0, 3, 4, 1, 2, 7, 8, 5, 6});
  auto run = [&](const F& f0, const Array<bool>& solid) {
    F f = f0;
    repeat_n(
        steps,
        [&](F& f) {
          F rho = sum(f, 0), ux = sum(f * cx, 0) / rho, uy = sum(f * cy, 0) / rho;
          auto cu = 3 * (cx * ux + cy * uy);
          auto settled = w * rho * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy));
          F out = where(solid, take(f, opposite, 0), f + 1.2 * (settled - f));
          for (int q = 0; q < 9; ++q) f(q) = roll(out(q), {ey[q], ex[q]}, {0, 1});
        },
        f);
    return f;
  };
  row.traced(run, F(w * row.noise<float>({9, ny, nx}, 1, 0.9, 1.1)),
             Array<bool>(row.noise({ny, nx}, 2) < 0.05));
}

void gaussian_filter(Row& row) {
  const Long n = row.size(8192, 40);
  auto run = [](const F& x) { return ndimage::gaussian_filter(x, 2); };
  row.traced(run, row.noise<float>({n, n}, 1));
}

}  // namespace

std::vector<Program> stencils() {
  return {
      {"jacobi_2d", jacobi_2d},     {"fdtd_2d", fdtd_2d},   {"hdiff", hdiff},
      {"cavity_flow", cavity_flow}, {"lbm_d2q9", lbm_d2q9}, {"gaussian_filter", gaussian_filter},
  };
}

}  // namespace bench::suite
