// Eigen's matrices over Val, against the same template on plain numbers.
#include <Eigen/Geometry>
#include <Eigen/LU>
#include <random>
#include <weft/eigen.hpp>

#include "../support.hpp"

namespace test {
namespace {

using Complex = std::complex<double>;

template <class T, int Rows, int Columns = 1>
using Matrix = Eigen::Matrix<T, Rows, Columns>;

template <class T, std::size_t Count>
std::vector<std::array<T, Count>> random_inputs() {
  const char* seed = std::getenv("WEFT_TEST_SEED");
  std::mt19937_64 engine(seed != nullptr ? std::strtoull(seed, nullptr, 10) : 1);
  std::uniform_real_distribution<double> draw(-1, 1);
  std::vector<std::array<T, Count>> inputs(100);
  for (auto& input : inputs) {
    for (T& number : input) {
      number = draw(engine);
      if constexpr (std::is_same_v<T, Complex>) number.imag(draw(engine));
    }
  }
  inputs[0] = {};
  return inputs;
}

/// `function` takes a std::array of numbers, and gives one of results.
template <class T, std::size_t Count, class Function>
void expect_agreement(const Function& function) {
  const auto inputs = random_inputs<T, Count>();
  const auto actual = map(function, array(inputs)).to_vector();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto expected = function(inputs[i]);
    for (std::size_t k = 0; k < expected.size(); ++k)
      ASSERT_LE(std::abs(actual[i][k] - expected[k]), 1e-12 * (1 + std::abs(expected[k])))
          << "result " << k << " of input " << i;
  }
}

/// What real and complex coefficients both have. The diagonal is made to dominate, so that the
/// inverse is well conditioned.
const auto algebra = []<class T>(const std::array<T, 15>& numbers) {
  const Matrix<T, 3> u(numbers.data()), v(numbers.data() + 3);
  const Matrix<T, 3, 3> m = Matrix<T, 3, 3>(numbers.data() + 6) + 5 * Matrix<T, 3, 3>::Identity();
  Matrix<T, 3> w = m.adjoint() * u;
  w += (u - v).normalized();
  w.normalize();
  return std::array<T, 10>{u.dot(v),
                           u.cross(v)(1),
                           u.squaredNorm(),
                           v.norm(),
                           w(2),
                           (m * m.adjoint()).trace(),
                           m.determinant(),
                           m.inverse()(0, 2),
                           (u.adjoint() * m * v.conjugate()).value(),
                           w.real().sum()};
};

TEST(Eigen, DoesRealAlgebra) { expect_agreement<double, 15>(algebra); }

TEST(Eigen, DoesComplexAlgebra) {
  expect_agreement<Complex, 15>(algebra);
  const auto squared = [](auto z) {
    const Matrix<decltype(z), 2> v(z, 0);
    return v.dot(v);
  };
  EXPECT_EQ(map(squared, array({Complex(0, 1)})).item(), 1.0);
}

TEST(Eigen, MixesWithPlainAndComplexCoefficients) {
  expect_agreement<double, 4>([]<class T>(const std::array<T, 4>& numbers) {
    using C = std::complex<T>;
    const Matrix<double, 2, 2> plain{{1, 2}, {-3, 4}};
    const Matrix<Complex, 2> wave(Complex(1, 2), Complex(0, -1));
    const Matrix<T, 2> x(numbers.data());
    Matrix<C, 2> z(C(numbers[0], numbers[1]), C(numbers[2], numbers[3]));
    const Matrix<T, 2> y = plain * x + plain.col(0) * numbers[2] - 0.5 * x;
    return std::array<C, 8>{y(1) + z.imag()(1) * z.real()(0),
                            wave.dot(x),
                            z.dot(wave),
                            x.dot(z),
                            (plain * z)(0),
                            (z * numbers[3]).norm(),
                            (plain.template cast<T>() * y).maxCoeff(),
                            (x.array().exp() * y.array().abs()).sum()};
  });
}

TEST(Eigen, MultipliesMatricesThatItWouldOtherwiseBlockForTheCache) {
  const Matrix<double, 8, 8> plain = Matrix<double, 64>::LinSpaced(-1, 2).reshaped(8, 8);
  expect_agreement<double, 8>([&]<class T>(const std::array<T, 8>& numbers) {
    const Matrix<T, 8> y = plain * Matrix<T, 8>(numbers.data());
    return std::array{y(0), y(7)};
  });
}

TEST(Eigen, ServesAKernelWithLoops) {
  const Matrix<float, 2, 2> turn{{0, -1}, {1, 0}};
  Array<float> points = array<float>({{1, 2}, {3, 4}});
  kernel([&](Item it, Ref<float> p) {
    const Val<std::int64_t> i = it.index(0);
    Matrix<Val<float>, 2> v(p(i, 0), p(i, 1));
    loop(0, i + 1, [&](const Val<std::int64_t>& /*step*/) { v = turn * v; });
    v = p(i, 0) * v;
    p(i, 0) = v.x();
    p(i, 1) = v.y();
  }).launch({2}, points);
  EXPECT_ELEMENTS(points, -2, 1, -9, -12);
}

}  // namespace
}  // namespace test
