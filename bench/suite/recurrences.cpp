// Loops that read one slice of an array at each iteration. recurrences.py has the peers' versions.
#include "row.hpp"

namespace bench::suite {
namespace {

/// Tridiagonal systems along one axis, by the Thomas recurrence.
D thomas(const D& lower, const D& middle, const D& upper, const D& right, int axis) {
  D cs = zeros_like(right), ds = zeros_like(right), x = zeros_like(right);
  D c = zeros_like(take(right, 0, axis)), d = c, next = c;
  L k = zeros<Long>({});
  repeat_n(
      right.shape(axis),
      [&](D& cs, D& ds, D& c, D& d, L& k) {
        D a = take(lower, k, axis), scale = 1 / (take(middle, k, axis) - a * c);
        c = take(upper, k, axis) * scale;
        d = (take(right, k, axis) - a * d) * scale;
        scatter(cs, k, c, axis);
        scatter(ds, k, d, axis);
        k += 1;
      },
      cs, ds, c, d, k);
  repeat_n(
      right.shape(axis),
      [&](D& x, D& next, L& k) {
        k -= 1;
        next = take(ds, k, axis) - take(cs, k, axis) * next;
        scatter(x, k, next, axis);
      },
      x, next, k);
  return x;
}

/// The same with C++ loops, which jit unrolls.
D thomas_unrolled(const D& lower, const D& middle, const D& upper, const D& right, int axis) {
  D cs = zeros_like(right), x = zeros_like(right);
  auto at = [=](auto& array, Long k) { return moveaxis(array, axis, 0)(k); };
  at(cs, 0) = at(upper, 0) * (1 / at(middle, 0));
  at(x, 0) = at(right, 0) * (1 / at(middle, 0));
  for (Long k = 1; k < right.shape(axis); ++k) {
    D scale = 1 / (at(middle, k) - at(lower, k) * at(cs, k - 1));
    at(cs, k) = at(upper, k) * scale;
    at(x, k) = (at(right, k) - at(lower, k) * at(x, k - 1)) * scale;
  }
  for (Long k = right.shape(axis) - 2; k >= 0; --k) at(x, k) -= at(cs, k) * at(x, k + 1);
  return x;
}
using Solver = D (*)(const D&, const D&, const D&, const D&, int);

void vadv(Row& row, Solver solve) {
  const Long n = row.size(256, 5), levels = row.size(160, 17);
  auto run = [=](const D& stage_tendency, const D& stage, const D& wind, const D& u,
                 const D& tendency) {
    const double rate = 0.15;
    // This is at the faces between levels.
    auto g = 0.125 * (wind(tail, all(), tail) + wind(head, all(), tail));
    auto flux = g * (stage(ellipsis, tail) - stage(ellipsis, head));
    D lower = zeros_like(u), upper = zeros_like(u), right = rate * u + tendency + stage_tendency;
    lower(ellipsis, tail) = -g;
    upper(ellipsis, head) = g;
    right(ellipsis, tail) -= flux;
    right(ellipsis, head) -= flux;
    return eval(rate * (solve(lower, rate - lower - upper, upper, right, 2) - u));
  };
  const Shape s{n, n, levels};
  row.traced(run, row.noise(s, 1), row.noise(s, 2), row.noise({n + 1, n, levels}, 3, 0, 0.2),
             row.noise(s, 4), row.noise(s, 5));
}

void floyd_warshall(Row& row) {
  const Long n = row.size(2048, 19);
  auto run = [=](const Array<int>& edges) {
    Array<int> path = edges;
    L k = zeros<Long>({});
    repeat_n(
        n,
        [](Array<int>& path, L& k) {
          path = minimum(path, take(path, k, 1)(all(), newaxis) + take(path, k, 0));
          k += 1;
        },
        path, k);
    return path;
  };
  row.traced(run, row.noise<int>({n, n}, 1, 1, 10000));
}

}  // namespace

std::vector<Program> recurrences() {
  return {
      {"vadv", [](Row& row) { vadv(row, thomas); }},
      {"vadv.unrolled", [](Row& row) { vadv(row, thomas_unrolled); }},
      {"floyd_warshall", floyd_warshall},
  };
}

}  // namespace bench::suite
