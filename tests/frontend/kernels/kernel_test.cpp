// The kernel language, without groups.
#include <cmath>

#include "support.hpp"

namespace test {
namespace {

using Index = Val<std::int64_t>;

template <class T>
struct Momentum {
  T e, x, y, z;
};

struct Particle {
  double mass;
  std::int8_t charge;
  std::array<int, 2> hits;
};

template <class M>
M zero() {
  const std::vector<decltype(M::e)> parts(4, 0);
  if (parts.size() != 4)
    throw std::length_error("a momentum has 4 parts, not " + std::to_string(parts.size()));
  return {parts[0], parts[1], parts[2], parts[3]};
}

TEST(Kernel, HostCodeLeavesNoTrace) {
  const auto clear = kernel(
      [](Item it, Ref<Momentum<float>> dest) { dest(it.index(0)) = zero<Momentum<Val<float>>>(); });
  const auto direct =
      kernel([](Item it, Ref<Momentum<float>> dest) { dest(it.index(0)) = Momentum<float>{}; });
  Array<Momentum<float>> momenta = full({300}, Momentum<float>{1, 2, 3, 4});
  clear.launch({299}, momenta);
  EXPECT_EQ(sum(reinterpret<float>(momenta)).item(), 10);
  for (const char* target : {"cpu", "sm_90", "gfx942"}) {
    const std::string source = clear.source(target, momenta);
    const auto statements = [](const std::string& code) {
      return std::count(code.begin() + code.find("user_kernel"), code.end(), ';');
    };
    EXPECT_EQ(statements(source), statements(direct.source(target, momenta))) << source;
    EXPECT_THAT(source, testing::Not(testing::ContainsRegex("vector|parts| x_[0-9]")));
  }
}

TEST(Kernel, TakesStructsAndANewScalarCompilesNothing) {
  const auto scale =
      kernel([](Item it, Ref<Momentum<float>> p, Val<float> s, Momentum<Val<float>> shift) {
        Val<std::int64_t> i = it.index(0);
        Momentum<Val<float>> q = p(i);
        q.e = q.e * s + shift.z;
        p(i) = q;
      });
  Array<Momentum<float>> momenta = full({2}, Momentum<float>{1, 2, 3, 4});
  scale.launch({2}, momenta, 2.0F, Momentum<float>{0, 0, 0, 10});
  EXPECT_EQ(added(&Counters::compiles,
                  [&] { scale.launch({1}, momenta(range(1, none)), 3, Momentum<float>{}); }),
            0);
  EXPECT_ELEMENTS(reinterpret<float>(momenta), 12, 2, 3, 4, 36, 2, 3, 4);

  Array<Particle> particles = zeros<Particle>({2});
  kernel([](Item it, Ref<Particle> p, Val<Particle> model) {
    field(model, &Particle::charge) -= cast<std::int8_t>(it.index(0));
    p(it.index(0)) = model;
    field(p, &Particle::mass)(it.index(0)) += 1;
    atomic_add(field(field(p(it.index(0)), &Particle::hits), 1), 5);
  }).launch({2}, particles, Particle{0.5, -1, {2, 3}});
  const Particle last = particles(1).item();
  EXPECT_THAT(last, testing::FieldsAre(1.5, -2, testing::ElementsAre(2, 8)));
}

template <class T>
struct Spaced {
  T a;
  alignas(16) T b;

  Spaced& operator+=(const Spaced& other) { return *this = {a + other.a, b + other.b}; }
  void scale(T factor) {
    a *= factor;
    b *= factor;
  }
};

TEST(Kernel, UsesAStructsOwnLayoutAndOperators) {
  Array<Spaced<float>> x = array<Spaced<float>>({{1, 2}, {10, 20}, {0, 0}});
  kernel([](Item /*it*/, Ref<Spaced<float>> s, Val<float> factor) noexcept {
    s(0) += s(1);
    auto q = s(1);
    q.scale(factor);
    s(1) = q;
    s(2) = {q.b, 5};
  }).launch({1}, x, 2.0);
  EXPECT_ELEMENTS(field(x, &Spaced<float>::a), 11, 20, 40);
  EXPECT_ELEMENTS(map([](auto& q) { return q.b; }, x), 22, 40, 5);
  EXPECT_REFUSED(kernel([](Item /*it*/, Ref<Spaced<float>> s) { s(0).scale(2); }).launch({1}, x),
                 TraceError, "changes a copy");
}

TEST(Kernel, StepsByAVal) {
  Array<int> x = zeros<int>({10});
  kernel([](Item it, Ref<int> out) {
    Val<int> turn = 0;
    loop(it.index(0), out.size(), it.range(0), [&](Index i) { out(i) = turn++; });
    loop(0, 5, -it.index(0), [&](Index i) { out(i) = -1; });
  }).launch({4}, x);
  EXPECT_ELEMENTS(x, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2);
}

TEST(Kernel, CoversExactlyItsRangeOfAnyRank) {
  const auto mark = kernel([](auto it, auto out) {
    Index flat = 0;
    for (int axis = 0; axis < 5; ++axis) flat = flat * it.range(axis) + it.index(axis);
    out(flat) += flat + 1;
  });
  for (const Shape& shape : {Shape{1, 1, 1, 1, 1}, Shape{2, 3, 1, 5, 7}, Shape{3, 1, 2, 2, 4099},
                             Shape{70001, 1, 1, 1, 1}}) {
    const std::int64_t count = detail::count_of(shape);
    Array<std::int64_t> out = zeros<std::int64_t>({count + 1});
    mark.launch(shape, out);
    std::vector<std::int64_t> expected(count + 1);
    std::iota(expected.begin(), expected.end() - 1, 1);
    EXPECT_TRUE(out.to_vector() == expected) << shape;
  }
}

TEST(Kernel, AnEmptyRangeRunsNothing) {
  Array<int> a = zeros<int>({});
  const auto bump = kernel([](Item /*it*/, Ref<int> x) { x() += 1; });
  for (const Shape& shape : {Shape{0}, Shape{4, 0}, Shape{0, 4}}) bump.launch(shape, a);
  EXPECT_EQ(a.item(), 0);
  bump.launch({}, a);
  EXPECT_EQ(a.item(), 1);
}

TEST(Kernel, CountsBeyond32Bits) {
  Array<std::int64_t> last = zeros<std::int64_t>({});
  constexpr std::int64_t count = (std::int64_t{1} << 32) + 5;
  kernel(
      [](Item it, Ref<std::int64_t> out) {
        when(it.index(0) >= count - 1, [&] { out() += it.index(0); });
      },
      unchecked)
      .launch({count}, last);
  EXPECT_EQ(last.item(), count - 1);
}

TEST(Kernel, TakesAnyViewOrFormula) {
  const auto add = kernel([](Item it, Ref<const int> a, Ref<const int> b, Ref<int> out) {
    const Index i = it.index(0), j = it.index(1);
    out(i, j) = a(i, j) + b(i, j) + a.get_or(100, i, j + 1);
  });
  const Array<int> a = counted<int>({2, 3});
  for (const Place place : own_places()) {
    Array<int> out = zeros<int>({3, 2}, place);
    add.launch({2, 3}, flip(a, 1), a * 10, transpose(out));
    EXPECT_ELEMENTS(out, 3, 39, 11, 47, 120, 153);
  }
  // Its offsets need 64 bits.
  Array<int> out = zeros<int>({2, 3});
  add.launch({2, 3}, a, broadcast_to(a(0, 1), {std::int64_t{1} << 40, 3}), out);
  EXPECT_ELEMENTS(out, 2, 4, 103, 8, 10, 106);
}

TEST(Kernel, ValsAreVariables) {
  Array<int> out = array({1, 0, 0, 0, 0, 0});
  kernel([](Item /*it*/, Ref<int> x) {
    const auto loaded = x(0);
    x(0) = 9;
    Val<int> a = loaded;
    Val<int> b = a;
    Val<int> c = std::move(a);  // NOLINT(performance-move-const-arg): a move is a copy
    ++b;
    std::swap(b, c);
    x(1) = loaded;
    x(2) = b;
    x(3) = c;
    x(4) = Val<int>{} + x(0);
    x(5) = x(4);
  }).launch({1}, out);
  EXPECT_ELEMENTS(out, 9, 1, 1, 2, 9, 9);
}

TEST(Kernel, BranchesAndLoops) {
  constexpr int count = 300;
  Array<std::int64_t> out = zeros<std::int64_t>({3, count});
  kernel([](Item it, Ref<std::int64_t> x) {
    const Index i = it.index(0);
    Index n = i + 1;
    loop_while([&] { return n != 1; },
               [&] {
                 when(n % 2 == 0, [&] { n /= 2; }).otherwise([&] { n = 3 * n + 1; });
                 x(0, i) += 1;
               });
    loop(i, -1, -3, [&](Index k) {
      when(k % 2 == 1, continue_loop);
      loop(0, 5, [&](Index inner) {
        when(inner > 1, break_loop);
        x(1, i) += k;
      });
      when(k < i / 2, break_loop);
    });
    const Ref<std::int64_t> digits = it.private_array<std::int64_t>({2, 5});
    for (const int power : {1, 10, 100}) digits(i / power % 10 / 5, i / power % 5) += 1;
    loop(0, 10, [&](Index d) { x(2, i) += d * digits(d / 5, d % 5); });
  }).launch({count}, out);

  std::vector<std::int64_t> expected(std::size_t{3} * count);
  for (int i = 0; i < count; ++i) {
    for (int n = i + 1; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++expected[i];
    for (int k = i; k > -1; k -= 3) {
      if (k % 2 == 1) continue;
      expected[count + i] += 2 * k;
      if (k < i / 2) break;
    }
    expected[2 * count + i] = i % 10 + i / 10 % 10 + i / 100;
  }
  EXPECT_EQ(out.to_vector(), expected);
}

TEST(Kernel, HasEveryKindOfNumber) {
  const Array<double> x = linspace(0.1, 3, 700);
  Array<std::complex<double>> out = empty<std::complex<double>>({700});
  const auto f = [](const auto& v) {
    return exp(make_complex(erf(v), atan2(v, 2))) *
           where(v > 1, cast<double>(cast<float16>(v)), clip(v, 0.5, none));
  };
  kernel([&](Item it, Ref<const double> in, Ref<std::complex<double>> result) {
    result(it.index(0)) = f(in(it.index(0)));
  }).launch({700}, x, out);
  const auto actual = out.to_vector();
  const auto inputs = x.to_vector();
  for (int i = 0; i < 700; ++i) {
    const double v = inputs[i];
    const auto expected = std::exp(std::complex(std::erf(v), std::atan2(v, 2))) *
                          (v > 1 ? double{float16(v)} : std::max(v, 0.5));
    ASSERT_NEAR(std::abs(actual[i] - expected), 0, 1e-14) << i;
  }
}

TEST(Kernel, FusesAProductIntoItsSumOnEveryDevice) {
  Array<float> x = full({3}, 1 + 0x1p-12F);
  kernel([](Item /*it*/, Ref<float> v) {
    v(1) = v(1) * v(0) - 1;
    v(2) = 1 - v(2) * v(0);
  }).launch({1}, x);
  EXPECT_ELEMENTS(x(range(1, none)), 0x1p-11F + 0x1p-24F, -0x1p-11F - 0x1p-24F);
}

template <class T>
void check_atomics() {
  constexpr int count = 20000;
  Array<T> cells = array<T>({0, 99, 0, 0, 0, 0, 0});
  Array<int> tickets = zeros<int>({count});
  kernel([](Item it, Ref<T> x, Ref<int> taken) {
    const Val<T> value = cast<T>(it.index(0) % 90 + 3);
    taken(cast<int>(atomic_add(x(0), 1))) += 1;
    atomic_min(x(1), value);
    atomic_max(x(2), value);
    atomic_add(x(4), atomic_exchange(x(3), 2));
    when(atomic_compare_exchange(x(5), 0, 7) == 0, [&] { x(6) += 1; });
  }).launch({count}, cells, tickets);
  EXPECT_ELEMENTS(cells, count, 3, 92, 2, 2 * count - 2, 7, 1);
  EXPECT_TRUE(all_equal(tickets, 1));
}

TEST(Kernel, Atomics) {
  check_atomics<int>();
  check_atomics<std::uint32_t>();
  check_atomics<std::int64_t>();
  check_atomics<std::uint64_t>();
  check_atomics<float>();
  check_atomics<double>();

  Array<float> extremes = array<float>({-1, -1});
  kernel([](Item it, Ref<float> x) {
    atomic_min(x(0), -cast<float>(it.index(0)));
    atomic_max(x(1), where(it.index(0) == 5, NAN, cast<float>(it.index(0))));
  }).launch({100}, extremes);
  EXPECT_ELEMENTS(extremes, -99, testing::IsNan());
}

template <class T>
void check_bitwise_atomics() {
  constexpr int bits = 8 * sizeof(T), count = 100 * bits + 3;
  Array<T> cells = array<T>({0, static_cast<T>(-1), 0});
  Array<int> firsts = zeros<int>({bits});
  kernel([](Item it, Ref<T> x, Ref<int> first) {
    const Index position = it.index(0) % bits;
    const Val<T> bit = Val<T>(1) << cast<T>(position);
    when((atomic_or(x(0), bit) & bit) == 0, [&] { first(position) += 1; });
    when(position != 2, [&] { atomic_and(x(1), ~bit); });
    atomic_xor(x(2), bit);
  }).launch({count}, cells, firsts);
  EXPECT_ELEMENTS(cells, static_cast<T>(-1), 4, 7);
  EXPECT_TRUE(all_equal(firsts, 1));

  kernel([](GroupItem it, Ref<T> x) {
    Ref<T> flags = it.local<T>({3});
    const Index i = it.index(0);
    when(i < 3, [&] { flags(i) = 255; });
    it.barrier();
    atomic_or(flags(0), cast<T>(i * 16));
    atomic_and(flags(1), cast<T>(i + 64));
    atomic_xor(flags(2), cast<T>(i));
    it.barrier();
    when(i < 3, [&] { x(i) = flags(i); });
  }).launch({63}, {63}, cells);
  EXPECT_ELEMENTS(cells, 1023, 64, 255 - 63);
}

TEST(Kernel, BitwiseAtomics) {
  check_bitwise_atomics<int>();
  check_bitwise_atomics<std::uint64_t>();
}

TEST(Kernel, AtomicsAddEachPartOfAComplexNumber) {
  using Complex = std::complex<float>;
  struct Mode {
    double weight;
    std::complex<double> amplitude;
  };
  Array<Complex> sums = array<Complex>({{1, 2}, {3, 4}, {5, 6}, {0, 0}});
  Array<Mode> modes = full({1}, Mode{7, {0, 0}});
  kernel([](Item it, Ref<Complex> x, Ref<Mode> m) {
    atomic_add(x(0), make_complex(cast<float>(it.index(0)), -1.0F));
    atomic_add(x(1), 1);
    when(it.index(0) == 9, [&] { x(3) = atomic_add(x(2), Complex(1, 1)); });
    atomic_add(field(m(0), &Mode::amplitude), Complex(2, 3));
  }).launch({1000}, sums, modes);
  EXPECT_ELEMENTS(sums, Complex(499501, -998), Complex(1003, 4), Complex(6, 7), Complex(5, 6));
  EXPECT_ELEMENTS(field(modes, &Mode::amplitude), std::complex<double>(2000, 3000));
  EXPECT_ELEMENTS(field(modes, &Mode::weight), 7);
}

TEST(Kernel, PrintsAtTheNextWait) {
  const auto say = kernel([](Item it, Val<float> x) {
    when(it.index(0) == 2, [&] {
      print("\"); %s\\ {{{}}} {:.2f} {} {}", -it.index(0), x, x > 0, make_complex(x, 2));
    });
  });
  testing::internal::CaptureStdout();
  say.launch({5}, 0.1F);
  synchronize();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "\"); %s\\ {-2} 0.10 true (0.1, 2)\n");

  testing::internal::CaptureStdout();
  kernel([](Item it) { print("{} {}\n", it.index(0) * 0, 1); }).launch({100000});
  synchronize();
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              testing::EndsWith("0 1\n[print: more lines were dropped]\n"));
}

TEST(Kernel, ABadIndexIsNamedAndTouchesNothing) {
  Array<int> whole = zeros<int>({2, 4}, {default_device(), Memory::pinned});
  const int* elements = whole.data();  // which no mark hides
  const auto poke =
      kernel("poke", [](Item /*it*/, Val<std::int64_t> j, Ref<int> x) { x(1, j) = 7; });
  const auto run = [&](std::int64_t j) {
    poke.launch({3}, j, whole(all(), range(1, 3)));
    return whole.to_vector();
  };
  EXPECT_REFUSED(run(2), IndexError, "the kernel poke at kernel_test.cpp:");
  EXPECT_REFUSED(run(-1), IndexError, "index -1 is outside axis 1 of argument 2");
  EXPECT_REFUSED(run(std::int64_t{1} << 32), IndexError, "index 4294967296 is");
  EXPECT_REFUSED(run(INT64_MIN), IndexError, "or beyond");
  EXPECT_EQ(std::count(elements, elements + 8, 0), 8);
  whole = 0;
  EXPECT_THAT(run(1), testing::ElementsAre(0, 0, 0, 0, 0, 0, 7, 0));

  const auto own =
      kernel([](Item it, Ref<int> x) { x(0, 0) = it.private_array<int>({2})(it.index(0)); });
  EXPECT_REFUSED((own.launch({3}, whole), synchronize()), IndexError,
                 "index 2 is outside axis 0 of a private array");
  const auto add = kernel([](Item it, Ref<int> x) { atomic_add(x(it.index(0)), 1); });
  EXPECT_REFUSED((add.launch({1}, zeros<int>({0})), current_stream().synchronize()), IndexError,
                 "index 0");
}

TEST(Kernel, AtomicsAddSubnormalFloats) {
  constexpr float least = std::numeric_limits<float>::denorm_min();
  const auto add = kernel([](Item it, Ref<const float> terms, Ref<float> sums) {
    atomic_add(sums(it.index(1)), terms(it.index(1)));
  });
  Array<float> sums = array<float>({0, least, 0, 1, -0.0F});
  add.launch({1000, 5}, array<float>({least, 0, 0.5, least, 0}), sums);
  EXPECT_ELEMENTS(sums, 1000 * least, least, 500, 1, 0);
  EXPECT_FALSE(std::signbit(sums(4).item()));
}

TEST(Kernel, OnlyChecksThatCannotFailAreDropped) {
  const auto sweep = [](int first, int beyond, std::int64_t factor) {
    const auto add = [=](Item it, Ref<int> x) {
      const Ref<int> own = it.private_array<int>({8});
      loop(first, beyond == 0 ? minimum(x.size(), 8) : x.size() + beyond,
           [&](Index i) { x(i) += own((i * factor) % 8); });
    };
    Array<int> a = zeros<int>({3});
    kernel(add).launch({1}, a);
    synchronize();
  };
  EXPECT_NO_THROW(sweep(0, 0, 1));
  EXPECT_REFUSED(sweep(-1, 0, 0), IndexError, "index -1");
  EXPECT_REFUSED(sweep(0, 1, 0), IndexError, "index 3");
  EXPECT_REFUSED(sweep(0, 0, INT64_MAX), IndexError,
                 "index -2 is outside axis 0 of a private array");
}

TEST(Kernel, ABadIndexOutlivesItsStream) {
  Array<int> a = zeros<int>({1});
  const auto launch_aside = [&] {
    const StreamScope use{Stream()};
    kernel([](Item /*it*/, Ref<int> x) { x(0) = x(1); }).launch({1}, a);
  };
  EXPECT_REFUSED((launch_aside(), synchronize()), IndexError, "index 1");
}

TEST(Kernel, IsOrderedWithOtherWorkAndCountsAsAWrite) {
  Array<int> a = zeros<int>({1000});
  const Array<int> b = ones<int>({1000});
  const Expr<int> of_written = a + 1;
  const Expr<int> of_read = b + 1;
  const Stream side;
  {
    const StreamScope use(side);
    kernel([](Item it, Ref<int> x, Ref<const int> y) {
      x(it.index(0)) = 5 * y(it.index(0));
    }).launch({1000}, a, b);
  }
  EXPECT_TRUE(all_equal(a + of_read, 7));
  EXPECT_REFUSED(eval(of_written), Error, "assigned to after");
}

}  // namespace
}  // namespace test
