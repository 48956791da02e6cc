// Programs that spend their time in products, solves, sorts and convolutions.
// library.py has the peers' versions.
#include "row.hpp"

namespace bench::suite {
namespace {

void gemver(Row& row) {
  const Long n = row.size(8000, 70);
  auto run = [](const D& a, const D& u1, const D& v1, const D& u2, const D& v2, const D& y,
                const D& z) {
    D b = a + outer(u1, v1) + outer(u2, v2);
    D x = 1.2 * matmul(y, b) + z;
    return std::tuple(b, x, eval(1.5 * matmul(b, x)));
  };
  row.traced(run, row.noise({n, n}, 1), row.noise({n}, 2), row.noise({n}, 3), row.noise({n}, 4),
             row.noise({n}, 5), row.noise({n}, 6), row.noise({n}, 7));
}

void solve_8x8(Row& row) {
  const Long n = row.size(1 << 20, 20);
  auto run = [](const F& a, const F& b) { return linalg::solve(a, b); };
  row.traced(run, F(row.noise<float>({n, 8, 8}, 1, -1, 1) + 8 * eye<float>(8)),
             row.noise<float>({n, 8, 1}, 2));
}

template <class T, int Axis>
void tridiagonal(Row& row) {
  const Long n = row.size(160, 17), count = row.size(65536, 10);
  const Shape s = Axis == 0 ? Shape{n, count} : Shape{count, n};
  auto run = [](const Array<T>& lower, const Array<T>& diagonal, const Array<T>& upper,
                const Array<T>& b) {
    return linalg::solve_tridiagonal(lower, diagonal, upper, b, Axis);
  };
  row.traced(run, row.noise<T>(s, 1, -1, 1), row.noise<T>(s, 2, 2, 3), row.noise<T>(s, 3, -1, 1),
             row.noise<T>(s, 4));
}

void kmeans(Row& row, bool by_segments) {
  const Long n = row.size(1 << 20, 200), dims = 32, k = row.size(256, 6);
  auto run = [=](const F& x, const F& centres) {
    L nearest = argmin(sum(square(centres), 1) - 2 * matmul(x, transpose(centres)), 1);
    F totals = zeros_like(centres), members = zeros<float>({k});
    scatter_add(totals, nearest, x, 0);
    scatter_add(members, nearest, 1);
    return eval(totals / maximum(members, 1)(all(), newaxis));
  };
  auto segments = [=](const F& x, const F& centres) {
    L nearest = argmin(sum(square(centres), 1) - 2 * matmul(x, transpose(centres)), 1);
    return eval(segment_sum(x, nearest, k) /
                maximum(segment_sum(ones<float>({n}), nearest, k), 1)(all(), newaxis));
  };
  const F x = row.noise<float>({n, dims}, 1), centres = row.noise<float>({k, dims}, 2);
  by_segments ? row.traced(segments, x, centres) : row.traced(run, x, centres);
}

void top_16(Row& row) {
  auto run = [](const F& x) {
    auto [values, positions] = top_k(x, 16);
    return std::pair(values, positions);
  };
  row.traced(run, row.noise<float>({row.size(65536, 3), row.size(1024, 100)}, 1));
}

void resnet(Row& row) {
  const Long n = row.size(8, 2), side = row.size(56, 5), wide = row.size(256, 12),
             narrow = row.size(64, 6);
  auto norm = [](const F& x) {
    return (x - mean(x, {0, 2, 3}, keepdims)) * rsqrt(var(x, {0, 2, 3}, keepdims) + 1e-5);
  };
  auto run = [=](const F& x, const F& w1, const F& w2, const F& w3) {
    F y = nn::relu(norm(nn::conv(x, w1)));
    y = nn::relu(norm(nn::conv(y, w2, {.padding = 1})));
    return eval(nn::relu(norm(nn::conv(y, w3)) + x));
  };
  row.traced(run, row.noise<float>({n, wide, side, side}, 1),
             row.weights({narrow, wide, 1, 1}, 2, wide),
             row.weights({narrow, narrow, 3, 3}, 3, 9 * narrow),
             row.weights({wide, narrow, 1, 1}, 4, narrow));
}

template <class T>
void attention(Row& row) {
  const Shape s{row.size(8, 1), row.size(16, 2), row.size(2048, 24), row.size(64, 16)};
  const double scale = 1 / std::sqrt(static_cast<double>(s[3]));
  auto run = [=](const Array<T>& q, const Array<T>& k, const Array<T>& v) {
    return matmul(nn::softmax(matmul(q, swapaxes(k, -1, -2)) * scale), v);
  };
  row.traced(run, row.noise<T>(s, 1, -2, 2), row.noise<T>(s, 2, -2, 2), row.noise<T>(s, 3, -1, 1));
}

}  // namespace

std::vector<Program> library() {
  return {
      {"gemver", gemver},
      {"solve_8x8", solve_8x8},
      {"kmeans", [](Row& row) { kmeans(row, false); }},
      {"kmeans.segment_sum", [](Row& row) { kmeans(row, true); }},
      {"top_k", top_16},
      {"resnet", resnet},
      {"attention_f32", attention<float>},
      {"attention_f16", attention<float16>},
      {"solve_tridiagonal", tridiagonal<float, 1>},
      {"solve_tridiagonal_first", tridiagonal<float, 0>},
      {"solve_tridiagonal_f64", tridiagonal<double, 1>},
      {"solve_tridiagonal_first_f64", tridiagonal<double, 0>},
  };
}

}  // namespace bench::suite
