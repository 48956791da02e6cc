// Struct elements.
#include "support.hpp"

namespace test {
namespace {

template <class T>
struct Momentum {
  T e, x, y, z;
  bool operator==(const Momentum&) const = default;
};

struct Colour {
  std::uint8_t red, green, blue;
  bool operator==(const Colour&) const = default;
};

struct Mixed {
  bool flag;
  double wide;
  Colour colour;
  std::array<std::int16_t, 3> list;
  std::complex<float> wave;
  float16 half;
  bool operator==(const Mixed&) const = default;
};

struct Derived : Colour {
  int more;
};
struct WithCArray {
  int first;
  float rest[3];
};
static_assert(!detail::Element<Derived> && !detail::Element<WithCArray> &&
              !detail::Element<std::string>);
static_assert(std::is_same_v<detail::Lifted<Momentum<float>>, Momentum<Val<float>>> &&
              std::is_same_v<detail::Lifted<Colour>, Val<Colour>>);
static_assert(!std::is_convertible_v<Array<Momentum<int>>&, Expr<Momentum<float>>> &&
              !std::is_assignable_v<Array<Colour>&, int>);

Mixed mixed(int i) {
  const auto small = static_cast<std::uint8_t>(i);
  return {i % 2 == 0,
          i + 0.5,
          {small, 2, 3},
          {4, static_cast<std::int16_t>(-i), 6},
          {7, static_cast<float>(i)},
          i % 100};
}

TEST(Structs, AreMadeFilledAndResized) {
  for (const Place place : own_places()) {
    Array<Mixed> a = full({2}, mixed(5), place);
    a.resize({4});
    a(3) = mixed(6);
    EXPECT_ELEMENTS(a, mixed(5), mixed(5), Mixed{}, mixed(6));
    EXPECT_EQ(zeros_like(a)(1).item(), Mixed{});
    EXPECT_EQ(a.place(), place);
  }
  EXPECT_EQ(array<Colour>({{1, 2, 3}, {4, 5, 6}})(1).item(), (Colour{4, 5, 6}));
}

template <class Make>
void check_rearranging(const Make& make) {
  const auto host = listed(40 * 36, make);
  for (const Place place : all_places()) {
    auto a = array(host, {40, 36});
    auto turned = eval(transpose(a)).to(place);
    a = zeros_like(a);
    flip(a, 0) = transpose(turned);
    EXPECT_TRUE(a.to_vector() ==
                listed(40 * 36, [&](int i) { return make((39 - i / 36) * 36 + i % 36); }))
        << place;
  }
  const auto a = array(host)(range(1, 4));
  EXPECT_ELEMENTS(concatenate(std::tuple(roll(a, 1), pad(a(range(1)), {1, 0}, make(9)))), make(3),
                  make(1), make(2), make(9), make(1));
  EXPECT_ELEMENTS(where(array({true, false, true}), a, make(7)), make(1), make(7), make(3));
  EXPECT_TRUE(eval(where(arange(1001) >= 0, array(host)(range(1001)), make(0))).to_vector() ==
              listed(1001, make));
}

TEST(Structs, MoveAsNumbersDo) {
  check_rearranging(mixed);
  check_rearranging([](int i) { return mixed(i).colour; });
  check_rearranging([](int i) { return std::array<float, 3>{1, static_cast<float>(i), 2}; });
  check_rearranging([](int i) { return Momentum<double>{1.0 * i, 2, 3, -1.0 * i}; });
}

TEST(Structs, FieldsAreViews) {
  Array<Mixed> a = array(listed(3, mixed));
  field(a, &Mixed::wide) *= 2;
  field(field(a, &Mixed::colour), &Colour::green) = array<std::uint8_t>({7, 8, 9}, cpu());
  field(field(a, &Mixed::list), 2) = field(field(a, &Mixed::list), 1);
  Mixed expected = mixed(2);
  expected.wide = 5;
  expected.colour.green = 9;
  expected.list[2] = -2;
  EXPECT_EQ(a(2).item(), expected);
  EXPECT_EQ(sum(field(a, &Mixed::wave)).item(), std::complex<float>(21, 3));
  EXPECT_ELEMENTS(field(roll(a, 1), &Mixed::flag), true, true, false);
  EXPECT_EQ(field(a, &Mixed::wide).strides(), Strides{sizeof(Mixed) / sizeof(double)});
  EXPECT_REFUSED(field(a, &Mixed::colour).strides(), Unsupported, "no whole number");
  EXPECT_REFUSED(field(a, &Mixed::colour).span<1>(), Unsupported, "no whole number");
  EXPECT_REFUSED(field(field(a, &Mixed::list), 3), IndexError, "std::array of 3");
}

TEST(Structs, PrintAsNumPysRecordsDo) {
  EXPECT_EQ(to_string(array<Momentum<float>>({{1, 2.5, 3, 4}, {10, 2, 3, 4}})),
            "[( 1., 2.5, 3., 4.) (10., 2. , 3., 4.)]");
  EXPECT_EQ(to_string(full({}, mixed(1))), "(False, 1.5, (1, 2, 3), [4, -1, 6], 7.+1.j, 1.)");
}

TEST(Map, TakesSeveralInputsAndIsOneLaunch) {
  const auto momenta = array<Momentum<float>>({{5, 0, 0, 3}, {13, 1, 2, 5}});
  const Array<float> scales = array<float>({{1}, {2}});
  const auto scaled = [](auto q, auto s) {
    q.e *= s;
    q.z = q.z * s;
    return q;
  };
  Array<float> mass;
  EXPECT_EQ(added(&Counters::launches,
                  [&] {
                    mass = map([](auto q) { return sqrt(q.e * q.e - q.z * q.z); },
                               map(scaled, momenta, scales)) +
                           1;
                  }),
            1);
  EXPECT_ELEMENTS(mass, 5, 13, 9, 25);
  EXPECT_EQ(map(scaled, momenta, scales)(1, 1).item(), (Momentum<float>{26, 1, 2, 10}));

  const Array<Colour> constant = map(
      [](auto /*q*/, auto /*s*/) {
        return Colour{1, 2, 3};
      },
      momenta.to(own_places()[1]), scales.to(own_places()[1]));
  EXPECT_EQ(constant.shape(), (Shape{2, 2}));
  EXPECT_EQ(constant.memory(), Memory::pinned);
  EXPECT_EQ(constant(1, 0).item(), (Colour{1, 2, 3}));
}

TEST(Map, ReadsAndWritesMixedFields) {
  const auto change = [](Val<Mixed> m) {
    field(field(m, &Mixed::colour), &Colour::blue) += cast<std::uint8_t>(field(m, &Mixed::half));
    field(field(m, &Mixed::list), 0) = -field(field(m, &Mixed::list), 1);
    field(m, &Mixed::flag) = imag(field(m, &Mixed::wave)) > 100;
    return m;
  };
  Array<Mixed> a = array(listed(301, mixed));
  a = map(change, a);
  EXPECT_TRUE(a.to_vector() == listed(301, [](int i) {
                Mixed m = mixed(i);
                m.colour.blue += i % 100;
                m.list[0] = static_cast<std::int16_t>(i);
                m.flag = i > 100;
                return m;
              }));
}

TEST(Map, MovesSixteenBytesAtATime) {
  const auto momenta = zeros<Momentum<float>>({8});
  EXPECT_THAT(map([](auto q) { return q; }, momenta).source("sm_90"),
              testing::HasSubstr("*(const u32x4*)"));
  EXPECT_THAT(Expr<Colour>(zeros<Colour>({64})).source("gfx942"), testing::HasSubstr("*(u8x16*)"));
}

TEST(Map, IsStraightLineCode) {
  const auto branching = [](auto x) {
    when(x > 0, [&] { x = 1; });
    return x;
  };
  EXPECT_REFUSED(map(branching, zeros<int>({1})), TraceError, "where(");
  EXPECT_REFUSED(map(std::plus(), zeros<int>({2}), zeros<int>({3})), ShapeError, "map");
}

TEST(ReduceWith, KeepsTheOrderAndUsesInitOnce) {
  // Composing x -> e x + z is associative, and does not commute.
  using Affine = Momentum<std::uint32_t>;
  const auto compose = [](auto f, auto g) {
    return decltype(f){f.e * g.e, f.x + g.x, g.y, g.e * f.z + g.z};
  };
  const Affine init{3, 1000, 0, 5};
  for (const int count : {0, 1, 7, 2048, 2049, 5000, 4200000}) {
    const auto host = listed(count, [](int i) { return Affine{2U * i + 1, 1, 1U * i, 7U * i}; });
    const Array<Affine> total = reduce(array(host), init, compose);
    EXPECT_EQ(total.shape(), Shape{});
    EXPECT_EQ(total.item(), std::accumulate(host.begin(), host.end(), init, compose)) << count;
  }
  EXPECT_EQ(
      reduce(transpose(counted<int>({30, 70})), 0, [](auto /*a*/, auto b) { return b; }).item(),
      2099);
  EXPECT_EQ(reduce(counted<int>({9}) * 6, 0, [](auto a, auto b) { return gcd(a, b); }).item(), 6);
}

}  // namespace
}  // namespace test
