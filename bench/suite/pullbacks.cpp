// Kernels of several kinds, each timed beside its own pullback. They have no peers, so each
// pullback is checked against a central difference.
#include "pairs.hpp"
#include "row.hpp"

namespace bench::suite {
namespace {

using In = Ref<const double>;
using Out = Ref<double>;
using Real = Val<double>;

// The difference moves an array along `direction`, and a number along 1.
D direction(const Row& row, const D& x) { return row.noise(x.shape(), 8); }
D nudged(const Row& row, const D& x, double by) { return x + by * direction(row, x); }
Tracked<double> nudged(const Row& /*row*/, const Tracked<double>& x, double by) {
  return x.item() + by;
}
D slope_terms(const Row& row, const D& gradient) {
  return gradient.rank() == 0 ? gradient : D(gradient * direction(row, gradient));
}

/// Times `forward`, and the gradients of all its inputs for a given cotangent of its result.
template <class Forward, class... Input>
void time_pullback(Row& row, const Forward& forward, const Input&... inputs) {
  const auto pullback = [&](const D& cotangent, const Input&... at) {
    const auto whole = [&](const std::tuple<Input...>& parts) {
      return std::apply(forward, parts);
    };
    return std::apply([](auto&&... part) { return std::tuple(D(std::move(part))...); },
                      vjp(whole, std::tuple(at...)).second(cotangent));
  };
  Shape shape;  // of the result, which tracing finds without running anything
  (void)explain([&](const Input&... at) { shape = forward(at...).shape(); }, inputs...);
  const D cotangent = row.noise(shape, 9);
  row.baseline("forward", forward, inputs...);
  row.traced(pullback, cotangent, inputs...);
  if (row.only_explains()) return;

  constexpr double step = 1e-7;
  const D change = forward(nudged(row, inputs, step)...) - forward(nudged(row, inputs, -step)...);
  double error = sum(cotangent * change).item() / (2 * step), scale = 0;
  const auto subtract = [&](const D& terms) {
    error -= sum(terms).item();
    scale += sum(abs(terms)).item();
  };
  std::apply([&](const auto&... part) { (subtract(slope_terms(row, part)), ...); },
             jit(pullback)(cotangent, inputs...));
  if (!(std::abs(error) <= 1e-5 * scale))
    throw Error("the gradient is " + std::to_string(error / scale) + " from a central difference");
}

void elementwise_pullback(Row& row) {
  const auto pulse =
      kernel("pulse", [](Item it, In x, Val<double> height, Val<double> sharpness, Out y) {
        const Real value = x(it.index(0));
        y(it.index(0)) = height * exp(-sharpness * value * value);
      });
  const auto forward = [&](const D& x, const Tracked<double>& a, const Tracked<double>& b) {
    D y = empty_like(x);
    pulse.launch(x.shape(), x, a, b, y);
    return y;
  };
  time_pullback(row, forward, row.noise({row.size(32 << 20, 700)}, 1), tracked(1.5), tracked(0.7));
}

void stencil_pullback(Row& row) {
  const auto smooth = kernel("smooth", [](Item it, In u, Out next) {
    const Subscript i = it.index(0), j = it.index(1);
    next(i, j) = 0.6 * u(i, j) + 0.1 * (u.get_or(0, i - 1, j) + u.get_or(0, i + 1, j) +
                                        u.get_or(0, i, j - 1) + u.get_or(0, i, j + 1));
  });
  const auto forward = [&](const D& u) {
    D next = empty_like(u);
    smooth.launch(u.shape(), u, next);
    return next;
  };
  const Long n = row.size(6000, 23);
  time_pullback(row, forward, row.noise({n, n}, 1));
}

void listed_pairs_pullback(Row& row) {
  const Crystal<double> crystal(row.size(64, 5));
  const Array<int> lists = crystal.neighbours();
  const auto energies = crystal.listed_energies();
  time_pullback(
      row, [&](const D& x) { return energies(x, lists); }, crystal.positions(row));
}

void all_pairs_pullback(Row& row) {
  const Crystal<double> crystal(row.size(24, 7));
  time_pullback(row, crystal.all_energies(), crystal.positions(row));
}

void tiled_pairs_pullback(Row& row) {
  const Crystal<double> crystal(row.size(24, 7));
  time_pullback(row, crystal.tiled_energies(), crystal.positions(row));
}

void deposit_pullback(Row& row) {
  const Long n = row.size(16 << 20, 700), cells = row.size(512, 8);
  const auto deposit = kernel("deposit", [](Item it, In xs, In ys, In charges, Out grid) {
    const Real x = xs(it.index(0)), y = ys(it.index(0)), charge = charges(it.index(0));
    const Real fx = x - floor(x), fy = y - floor(y);
    for (const int di : {0, 1}) {
      for (const int dj : {0, 1}) {
        atomic_add(grid(cast<int>(x) + di, cast<int>(y) + dj),
                   charge * (di == 1 ? fx : 1 - fx) * (dj == 1 ? fy : 1 - fy));
      }
    }
  });
  const auto forward = [&](const D& x, const D& y, const D& charge) {
    D grid = zeros({cells + 1, cells + 1});
    deposit.launch({n}, x, y, charge, grid);
    return grid;
  };
  const double edge = static_cast<double>(cells) - 0.01;
  time_pullback(row, forward, row.noise({n}, 1, 0.01, edge), row.noise({n}, 2, 0.01, edge),
                row.noise({n}, 3));
}

void ode_pullback(Row& row) {
  const Long n = row.size(1 << 20, 70);
  const Array<int> counts = cast<int>(row.noise({n}, 3, 200, 400));
  const auto swing =
      kernel("swing", [](Item it, In start, In stiffness, Ref<const int> steps, Out end) {
        const Subscript i = it.index(0);
        const Real k = stiffness(i);
        Real angle = start(i), speed = 0;
        loop(0, steps(i), [&](const Subscript&) {
          speed -= 0.01 * (k * sin(angle) + 0.1 * speed);
          angle += 0.01 * speed;
        });
        end(i) = angle;
      });
  const auto forward = [&](const D& start, const D& stiffness) {
    D end = empty_like(start);
    swing.launch({n}, start, stiffness, counts, end);
    return end;
  };
  time_pullback(row, forward, row.noise({n}, 1, -2, 2), row.noise({n}, 2, 1, 2));
}

void thomas_pullback(Row& row) {
  const Long levels = row.size(64, 9), columns = row.size(1 << 18, 40);
  const auto thomas = kernel("thomas", [=](Item it, In lower, In diagonal, In upper, In b, Out x) {
    const Subscript i = it.index(0);
    const Out ratios = it.private_array<double>({levels}),
              values = it.private_array<double>({levels});
    Real ratio = 0, value = 0;
    loop(0, levels, [&](const Subscript& k) {
      const Real below = lower(k, i), scale = 1 / (diagonal(k, i) - below * ratio);
      ratio = upper(k, i) * scale;
      value = (b(k, i) - below * value) * scale;
      ratios(k) = ratio;
      values(k) = value;
    });
    Real above = 0;
    loop(levels - 1, -1, -1, [&](const Subscript& k) {
      above = values(k) - ratios(k) * above;
      x(k, i) = above;
    });
  });
  const auto forward = [&](const D& lower, const D& diagonal, const D& upper, const D& b) {
    D x = empty_like(b);
    thomas.launch({columns}, lower, diagonal, upper, b, x);
    return x;
  };
  const Shape shape{levels, columns};
  time_pullback(row, forward, row.noise(shape, 1), row.noise(shape, 2, 3, 4), row.noise(shape, 3),
                row.noise(shape, 4));
}

void group_sum_pullback(Row& row) {
  const Long groups = row.size(1 << 17, 3), items = 256;
  const auto lengths = kernel("lengths", [](GroupItem it, In x, Out out) {
    const Real total = it.reduce(square(x(it.index(0))), std::plus());
    when(it.local_index(0) == 0, [&] { out(it.group_index(0)) = sqrt(total); });
  });
  const auto forward = [&](const D& x) {
    D out = empty({groups});
    lengths.launch(x.shape(), {items}, x, out);
    return out;
  };
  time_pullback(row, forward, row.noise({groups * items}, 1));
}

}  // namespace

std::vector<Program> pullbacks() {
  return {
      {"elementwise_pullback", elementwise_pullback},
      {"stencil_pullback", stencil_pullback},
      {"listed_pairs_pullback", listed_pairs_pullback},
      {"all_pairs_pullback", all_pairs_pullback},
      {"tiled_pairs_pullback", tiled_pairs_pullback},
      {"deposit_pullback", deposit_pullback},
      {"ode_pullback", ode_pullback},
      {"thomas_pullback", thomas_pullback},
      {"group_sum_pullback", group_sum_pullback},
  };
}

}  // namespace bench::suite
