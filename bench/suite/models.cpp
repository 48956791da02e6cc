// Textbook methods from several fields. They have no targets, and show whether gains on the other
// programs carry over. models.py has the peers' versions.
#include <complex>

#include "row.hpp"

namespace bench::suite {
namespace {

/// Leapfrog steps in a medium of varying speed, with fixed walls and a point source.
void wave_3d(Row& row) {
  const Long n = row.size(256, 9), steps = row.size(60, 18);
  auto run = [=](const F& start, const F& courant, const F& wavelet) {
    F u = start, previous = start;
    L t = zeros<Long>({});
    repeat_n(
        steps,
        [&](F& u, F& previous, L& t) {
          auto laplacian = u(lo, in, in) + u(hi, in, in) + u(in, lo, in) + u(in, hi, in) +
                           u(in, in, lo) + u(in, in, hi) - 6 * u(in, in, in);
          previous(in, in, in) =
              2 * u(in, in, in) - previous(in, in, in) + square(courant(in, in, in)) * laplacian;
          previous(n / 2, n / 2, n / 2) += take(wavelet, t, 0);
          std::swap(u, previous);
          t += 1;
        },
        u, previous, t);
    return u;
  };
  row.traced(run, row.noise<float>({n, n, n}, 1, -1, 1), row.noise<float>({n, n, n}, 2, 0.3, 0.5),
             row.noise<float>({steps}, 3, -10, 10));
}

/// The Gray-Scott pair on a periodic square.
void reaction_diffusion(Row& row) {
  const Long n = row.size(1536, 11), steps = row.size(200, 19);
  const double feed = 0.04, kill = 0.06;
  auto laplacian = [](const D& a) {
    return roll(a, 1, 0) + roll(a, -1, 0) + roll(a, 1, 1) + roll(a, -1, 1) - 4 * a;
  };
  auto step = [=](D& u, D& v) {
    D reaction = u * v * v;
    u += 0.16 * laplacian(u) - reaction + feed * (1 - u);
    v += 0.08 * laplacian(v) + reaction - (feed + kill) * v;
  };
  auto run = [=](const D& u0, const D& v0) {
    D u = u0, v = v0;
    repeat_n(steps, step, u, v);
    return std::tuple(u, v);
  };
  row.traced(run, row.noise({n, n}, 1, 0.4, 1), row.noise({n, n}, 2, 0, 0.4));
}

/// American puts by explicit finite differences. Each row is one option's grid of prices.
void black_scholes(Row& row) {
  const Long options = row.size(16384, 5), nodes = row.size(128, 14), steps = row.size(400, 18);
  const double rate = 0.05, dt = 0.125 / 400, spacing = 200.0 / static_cast<double>(nodes - 1);
  auto run = [=](const D& strike, const D& volatility) {
    D j = arange<double>(nodes);
    D payoff = maximum(strike(all(), newaxis) - spacing * j, 0);
    D diffusion = 0.5 * dt * square(volatility(all(), newaxis) * j(in));
    D drift = 0.5 * dt * rate * j(in);
    D value = payoff;
    repeat_n(
        steps,
        [&](D& v) {
          v(all(), in) = (diffusion - drift) * v(all(), lo) +
                         (1 - 2 * diffusion - rate * dt) * v(all(), in) +
                         (diffusion + drift) * v(all(), hi);
          v(all(), -1) = 2 * v(all(), -2) - v(all(), -3);
          v = maximum(v, payoff);
        },
        value);
    return value;
  };
  row.traced(run, row.noise({options}, 1, 80, 120), row.noise({options}, 2, 0.1, 0.4));
}

/// Tracks targets in a plane. Each state is a position and a velocity, and the position is
/// measured.
void kalman_bank(Row& row) {
  const Long n = row.size(1 << 17, 7), steps = row.size(50, 5);
  const D motion =
      array(std::vector<double>{1, 0, 0.1, 0, 0, 1, 0, 0.1, 0, 0, 1, 0, 0, 0, 0, 1}, {4, 4});
  const Range seen = range(2);
  auto inverse = [](const D& s) {
    auto a = s(all(), 0, 0), b = s(all(), 0, 1), c = s(all(), 1, 0), d = s(all(), 1, 1);
    D adjugate = stack(std::tuple(d, -b, -c, a), 1);
    return eval(reshape(adjugate, {-1, 2, 2}) / (a * d - b * c)(all(), newaxis, newaxis));
  };
  auto run = [&](const D& measurements, const D& variance) {
    D x = zeros({n, 4, 1}), p = broadcast_to(eye<double>(4), {n, 4, 4});
    L t = zeros<Long>({});
    repeat_n(
        steps,
        [&](D& x, D& p, L& t) {
          x = matmul(motion, x);
          p = matmul(matmul(motion, p), transpose(motion)) + 0.01 * eye<double>(4);
          D innovation = take(measurements, t, 0) - x(all(), seen);
          D s = p(all(), seen, seen) + variance * eye<double>(2);
          D gain = matmul(p(all(), all(), seen), inverse(s));
          x += matmul(gain, innovation);
          p -= matmul(gain, p(all(), seen));
          t += 1;
        },
        x, p, t);
    return std::tuple(x, p);
  };
  row.traced(run, row.noise({steps, n, 2, 1}, 1, -1, 1), row.noise({n, 1, 1}, 2, 0.1, 1));
}

/// One V-cycle for -laplacian(u) = f on a square of 2^k + 1 points a side, with a spacing of h.
void v_cycle(D& u, const D& f, double h) {
  auto residual = [&] {
    return f(in, in) + (u(lo, in) + u(hi, in) + u(in, lo) + u(in, hi) - 4 * u(in, in)) / (h * h);
  };
  auto smooth = [&](int sweeps) {
    for (int sweep = 0; sweep < sweeps; ++sweep) u(in, in) += 0.2 * h * h * residual();
  };
  if (u.shape(0) <= 9) return smooth(6);
  smooth(2);
  const Range even = range(none, none, 2), odd = range(1, none, 2);
  const Range before = range(1, -2, 2), centre = range(2, -1, 2), after = range(3, none, 2);
  D r = pad(residual(), 1);
  D rows = 0.25 * r(before) + 0.5 * r(centre) + 0.25 * r(after);
  D coarse =
      pad(0.25 * rows(all(), before) + 0.5 * rows(all(), centre) + 0.25 * rows(all(), after), 1);
  D e = zeros_like(coarse);
  v_cycle(e, coarse, 2 * h);
  u(even, even) += e;
  u(odd, even) += 0.5 * (e(head) + e(tail));
  u(even, odd) += 0.5 * (e(all(), head) + e(all(), tail));
  u(odd, odd) += 0.25 * (e(head, head) + e(head, tail) + e(tail, head) + e(tail, tail));
  smooth(2);
}

void multigrid(Row& row) {
  const Long n = row.size(1025, 17), cycles = row.size(10, 2);
  auto run = [=](const D& f) {
    D u = zeros_like(f);
    repeat_n(
        cycles, [&](D& u) { v_cycle(u, f, 1 / static_cast<double>(n - 1)); }, u);
    return u;
  };
  row.traced(run, row.noise({n, n}, 1));
}

/// Counts the iterations before each point escapes.
void mandelbrot(Row& row) {
  using Z = Array<std::complex<double>>;
  const Long height = row.size(1536, 10), width = row.size(2048, 13), steps = row.size(200, 20);
  auto run = [=](const D& x, const D& y) {
    Z c = x + std::complex<double>(0, 1) * y(all(), newaxis), z = zeros_like(c);
    Array<int> count = zeros<int>({height, width});
    repeat_n(
        steps,
        [&](Z& z, Array<int>& count) {
          Array<bool> inside = square(real(z)) + square(imag(z)) <= 4;
          z = where(inside, z * z + c, z);
          count += cast<int>(inside);
        },
        z, count);
    return count;
  };
  row.traced(run, D(linspace<double>(-2.1, 0.7, width)), D(linspace<double>(-1.2, 1.2, height)));
}

}  // namespace

std::vector<Program> models() {
  return {
      {"wave_3d", wave_3d},
      {"reaction_diffusion", reaction_diffusion},
      {"black_scholes", black_scholes},
      {"kalman_bank", kalman_bank},
      {"multigrid", multigrid},
      {"mandelbrot", mandelbrot},
  };
}

}  // namespace bench::suite
