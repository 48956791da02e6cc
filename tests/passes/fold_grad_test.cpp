// Derivatives of reductions and scans by a user's operation, against finite differences of loops.
#include <algorithm>
#include <complex>

#include "trace_support.hpp"

namespace test::fold_derivatives {
namespace {

/// The map `y -> scale * y + shift`. Composing two is associative, and does not commute.
template <class T>
struct Affine {
  T scale, shift;
};
using LinearMap = Affine<double>;

const auto then = [](auto f, auto g) {
  return decltype(f){f.scale * g.scale, f.shift * g.scale + g.shift};
};

Array<LinearMap> maps_of(const Array<double>& x) {
  Array<LinearMap> maps = empty<LinearMap>(x.shape());
  field(maps, &LinearMap::scale) = 1 + x / 8;
  field(maps, &LinearMap::shift) = x * x;
  return maps;
}

/// What each prefix of those maps makes of 3, starting with the empty one.
std::vector<double> images_of(const std::vector<double>& x) {
  std::vector<double> images{3};
  for (const double each : x) images.push_back(images.back() * (1 + each / 8) + each * each);
  return images;
}

/// Compares the gradient, and the tangent along a line, with differences of a plain loop.
template <class Loss, class Plain>
void expect_slopes_of_loop(std::int64_t count, const Loss& loss, const Plain& plain) {
  const Array<double> x = sin(arange<double>(count) + 1);
  const std::vector<double> at = x.to_vector(), gradient = grad(loss)(x).to_vector();
  double total = 0;
  for (std::size_t i = 0; i < at.size(); ++i) {
    std::vector<double> ahead = at, behind = at;
    ahead[i] += 1e-6;
    behind[i] -= 1e-6;
    const double measured = (plain(ahead) - plain(behind)) / 2e-6;
    EXPECT_NEAR(gradient[i], measured, 1e-6 * (1 + std::abs(measured))) << i << " of " << count;
    total += measured;
  }
  const auto [value, tangent] = jvp(loss, x, ones({count}));
  EXPECT_NEAR(value.item(), plain(at), 1e-12 * (1 + std::abs(plain(at))));
  EXPECT_NEAR(tangent.item(), total, 1e-6 * (1 + std::abs(total)));
}

TEST(FoldGrad, AReductionOfStructsKeepsItsOrder) {
  const auto loss = [](const Array<double>& x) {
    const Array<LinearMap> whole = reduce(maps_of(x), LinearMap{0, 3}, then);
    return eval(field(whole, &LinearMap::shift));
  };
  for (const std::int64_t count : {1, 21})
    expect_slopes_of_loop(count, loss, [](const auto& x) { return images_of(x).back(); });
}

TEST(FoldGrad, ComplexNumbersReduceAndScan) {
  using Complex = std::complex<double>;
  const auto op = [](auto a, auto b) { return a + b + a * b; };
  const auto loss = [&](const Array<double>& x) {
    const Array<Complex> z = x * Complex(0.3, 0.4);
    return eval(imag(reduce(z, Complex(0, 1), op)) + sum(real(scan(z, Complex(1, 0), op))));
  };
  expect_slopes_of_loop(6, loss, [&](const std::vector<double>& x) {
    Complex whole(0, 1), running(1, 0);
    double total = 0;
    for (const double each : x) {
      whole = op(whole, each * Complex(0.3, 0.4));
      running = op(running, each * Complex(0.3, 0.4));
      total += running.real();
    }
    return whole.imag() + total;
  });
}

TEST(FoldGrad, AScanOfStructsDifferentiates) {
  for (const Inclusion inclusion : {inclusive, exclusive}) {
    const auto loss = [&](const Array<double>& x) {
      const Array<LinearMap> totals = scan(maps_of(x), LinearMap{0, 3}, then, inclusion);
      return sum(sin(field(totals, &LinearMap::shift)));
    };
    expect_slopes_of_loop(11, loss, [&](const std::vector<double>& x) {
      const std::vector<double> images = images_of(x);
      double total = 0;
      for (std::size_t i = 0; i < x.size(); ++i)
        total += std::sin(images[i + (inclusion == inclusive ? 1 : 0)]);
      return total;
    });
  }
}

TEST(FoldGrad, AReductionMayBranch) {
  const auto larger = [](const Val<double>& a, const Val<double>& b) {
    Val<double> chosen = a;
    when(abs(b) > abs(a), [&] { chosen = b; });
    return chosen;
  };
  const auto loss = [&](const Array<double>& x) { return reduce(x * x * x, 0.0, larger); };
  expect_slopes_of_loop(21, loss, [](const std::vector<double>& x) {
    return std::pow(std::ranges::max(x, {}, [](double each) { return std::abs(each); }), 3);
  });

  // This many elements take several groups, and a second pass.
  Array<double> x = ones({5000});
  x(3210) = -2;
  const Array<double> slope = grad(loss)(x);
  EXPECT_EQ(slope(3210).item(), 12);
  EXPECT_EQ(sum(abs(slope)).item(), 12);
}

TEST(FoldGrad, AResultMayHoldStructs) {
  const auto whole = [](const Array<double>& x) {
    return reduce(maps_of(x), LinearMap{1, 0}, then);
  };
  // The scale is (1 + a/8)(1 + b/8), and the shift is a^2 (1 + b/8) + b^2.
  const Array<double> x = array({4.0, 8.0});
  const LinearMap tangent = jvp(whole, x, array({1.0, 0.0})).second.item();
  EXPECT_EQ(tangent.scale, 0.25);
  EXPECT_EQ(tangent.shift, 16);
  const Array<double> pulled = vjp(whole, x).second(full<LinearMap>({}, LinearMap{8, 1}));
  EXPECT_EQ(pulled.to_vector(), (std::vector<double>{2 + 16, 1.5 + 18}));
}

TEST(FoldGrad, AReductionHasASecondDerivative) {
  const auto op = [](auto a, auto b) { return a * b; };
  const auto product = [&](const Array<double>& x) { return reduce(x, 2.0, op); };
  const Array<double> x = array({3.0, 0.0, 5.0});
  EXPECT_EQ(jvp(grad(product), x, array({0.0, 1.0, 0.0})).second.to_vector(),
            (std::vector<double>{10, 0, 6}));
}

}  // namespace
}  // namespace test::fold_derivatives
