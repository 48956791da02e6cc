// Results do not depend on the calling thread's floating-point mode, and leave it as it was.
#include <cfenv>
#include <cfloat>

#include "support.hpp"

namespace test {
namespace {

#if defined(__x86_64__)
constexpr unsigned flush_to_zero = 0x8040;
unsigned vector_mode() { return __builtin_ia32_stmxcsr() & ~0x3fU; }
void set_vector_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
constexpr unsigned flush_to_zero = 1 << 24;
unsigned vector_mode() { return __builtin_aarch64_get_fpcr(); }
void set_vector_mode(unsigned mode) { __builtin_aarch64_set_fpcr(mode); }
#endif

/// The bytes of inexact, subnormal and invalid results. A new size makes new plans and tables.
std::vector<std::string> delicate_results(int size) {
  std::vector<std::string> results;
  const auto add = [&](const auto& values) {
    const auto elements = values.to_vector();
    results.emplace_back(reinterpret_cast<const char*>(elements.data()),
                         elements.size() * sizeof elements[0]);
  };
  const Array<double> x = linspace(0.1, 0.8, size * size);
  const Array<double> square = reshape(x, {size, size});
  add(x);
  add(arange(0.1, 3.0, 0.1));
  add(x / 3);
  add(x * 1e-310);
  add(1 / (x * 0) + sqrt(-x));
  add(cast<float>(x) * 0.7 * 1e-41);
  add(full({1}, float16(0.7)));
  add(matmul(square, square));
  add(linalg::inv(square + eye<double>(size)));
  add(fft::fft(square, 1, fft::Norm::ortho));
  add(fft::Ragged<double>({size}).rfft(square));
  add(fft::fftfreq(size, 0.3));
  add(random::Generator(1).uniform<float>(0.1, 0.8, {size}));
  add(jit([](const Array<double>& y) { return y * 0.7 / 3; })(x));
  const auto loss = [](const Array<double>& y) {
    return eval(sum(1 / y + nn::gelu(y) + sinc(y) + lgamma(y) + nn::softmax(y, 0)) + norm(y) +
                stddev(y));
  };
  add(grad(loss)(eval(square(0))));
  add(nn::layer_norm(square, {size}, 0));
  add(nn::layer_norm(square, {size}, 0.3));
  add(percentile(x, 33));
  add(linalg::det(square(range(3), range(3)) + eye<double>(3)));
  results.push_back(to_string(array({0.1F, 1e-41F, 1e30F})));
  return results;
}

TEST(FloatMode, ChangesNoResult) {
  void (*const modes[])() = {
      [] { std::fesetround(FE_UPWARD); },
      [] { std::fesetround(FE_DOWNWARD); },
      [] { set_vector_mode(vector_mode() | flush_to_zero); },
      [] { feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW); },
  };
  int size = 70;
  for (const auto enter : modes) {
    std::feclearexcept(FE_ALL_EXCEPT);
    enter();
    const unsigned mode = vector_mode();
    const std::vector<std::string> results = delicate_results(size);
    const unsigned mode_after = vector_mode();
    std::fesetenv(FE_DFL_ENV);
    EXPECT_EQ(mode_after, mode);
    reclaim();
    const std::vector<std::string> expected = delicate_results(size);
    for (std::size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(results[i] == expected[i])
          << "result " << i << " in the mode " << std::hex << mode;
    size += 20;
  }
}

}  // namespace
}  // namespace test
