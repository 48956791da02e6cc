// The host time of a warm jit call or kernel launch, which is recorded, against the same frozen.
// The arrays are tiny, so that the kernels take almost no time.
#include <cstdio>

#include "measure.hpp"

namespace bench {
namespace {

using Field = Array<float>;

void print_row(const char* name, int operations, double warm, double fixed) {
  std::printf("| %s | %d | %.1f | %.1f | %.1f | %.0f |\n", name, operations, warm, fixed,
              warm / fixed, 1e3 * (warm - fixed) / operations);
}

template <class Step>
void report(const char* name, int operations, const Step& step) {
  Field u = zeros<float>({8, 8});
  const auto time_of = [&](const auto& function) {
    for (int call = 0; call < 3; ++call) function(u);
    return microseconds_for([&] { function(u); });
  };
  print_row(name, operations, time_of(jit(step)), time_of(jit(step, frozen)));
}

void report_kernel() {
  const auto body = [](Item it, Ref<float> u) {
    Val<float> x = u(it.index(0));
    for (int i = 0; i < 50; ++i) x = 0.5F * x + x * x;
    u(it.index(0)) = x;
  };
  Field u = zeros<float>({64});
  const auto time_of = [&](const auto& made) {
    return microseconds_for([&] { made.launch({64}, u); });
  };
  print_row("a kernel", 150, time_of(kernel(body)), time_of(kernel(body, frozen)));
}

void formulas(Field& u, int statements) {
  for (int i = 0; i < statements; ++i) u = 0.5 * u + u * u;
}

void report_all() {
  std::puts("| function | operations | warm, µs | frozen, µs | ratio | ns an operation |");
  std::puts("|---|--:|--:|--:|--:|--:|");
  report("one addition", 1, [](Field& u) { u += 1; });
  report("rolls and means", 150, [](Field& u) {
    for (int i = 0; i < 15; ++i) {
      u = u + 0.1 * (roll(u, 1, 0) + roll(u, -1, 0) - 2 * u);
      u = 0.5 * u - mean(u);
    }
  });
  report("stencils on slices", 153, [](Field& u) {
    const Range in = range(1, -1), up = range(2, none), down = range(-2);
    for (int i = 0; i < 17; ++i)
      u(in, in) = 0.25 * (u(up, in) + u(down, in) + u(in, up) + u(in, down));
  });
  report("one fused formula", 150, [](Field& u) { formulas(u, 50); });
  report("the body of `repeat_n`", 150, [](Field& u) { repeat_n(2, [&] { formulas(u, 50); }); });
  const auto slope = grad([](const Field& x) {
    Field y = x;
    for (int i = 0; i < 49; ++i) y = tanh(0.5 * y + x);
    return sum(y);
  });
  report("`grad`", 150, [&](Field& u) { u -= 0.1 * slope(u); });
  report_kernel();
}

}  // namespace
}  // namespace bench

int main() { bench::report_all(); }
