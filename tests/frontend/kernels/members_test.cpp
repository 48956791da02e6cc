// The members of nested structs and of std::array, in map, kernels, reduce and scan.
#include <random>

#include "support.hpp"

namespace test {
namespace {
namespace members {

template <class T>
struct V3 {
  T x, y, z;
  bool operator==(const V3&) const = default;
};
template <class T>
V3<T> operator+(const V3<T>& a, const V3<T>& b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z};
}
template <class T>
T dot(const V3<T>& a, const V3<T>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}
template <class T>
T kinetic(const V3<T>& v, T m) {
  return where(m > 0, T(0.5) * m * dot(v, v), T(0));
}

template <class T>
struct Body {
  V3<T> r, v;
  T m;
  std::array<V3<T>, 2> trail;
  std::complex<T> phase;
  bool operator==(const Body&) const = default;
};

template <class A, class B>
struct Pair {
  A first;
  B second;
  bool operator==(const Pair&) const = default;
};
template <class T, int Rows, int Columns>
struct Grid {
  std::array<std::array<T, Columns>, Rows> at;
};
template <class T, class Unit>
struct Quantity {
  T value;
};
struct Metre;
struct Colour {
  std::uint8_t red, green, blue;
  bool operator==(const Colour&) const = default;
};
/// Its `int` cannot become a Val, so it is never instantiated with one.
template <class T>
struct Tagged {
  static_assert(std::is_floating_point_v<T>);
  V3<T> r;
  int tag;
};
template <std::floating_point T>
struct Constrained {
  V3<T> r;
};

template <class T, class Expected>
constexpr bool arrives_as = std::is_same_v<detail::Lifted<T>, Expected>;
static_assert(arrives_as<Body<float>, Body<Val<float>>> &&
              arrives_as<V3<V3<int>>, V3<V3<Val<int>>>> &&
              arrives_as<Pair<float, Colour>, Pair<Val<float>, Val<Colour>>> &&
              arrives_as<Grid<float, 2, 3>, Grid<Val<float>, 2, 3>> &&
              arrives_as<Quantity<float, Metre>, Quantity<Val<float>, Metre>> &&
              arrives_as<Tagged<float>, Val<Tagged<float>>> &&
              arrives_as<Constrained<float>, Val<Constrained<float>>>);

/// Small whole numbers, so that no sum or product rounds.
std::vector<Body<double>> random_bodies(int count) {
  const char* seed = std::getenv("WEFT_TEST_SEED");
  std::mt19937_64 engine(seed != nullptr ? std::strtoull(seed, nullptr, 10) : 1);
  const auto number = [&] { return static_cast<double>(engine() % 19) - 9; };
  const auto vector = [&] { return V3<double>{number(), number(), number()}; };
  return listed(count, [&](int /*i*/) {
    return Body<double>{vector(), vector(), number(), {vector(), vector()}, {number(), number()}};
  });
}

template <class T>
Body<T> advanced(Body<T> b) {
  b.trail = {b.r, b.trail[0]};
  b.r = b.r + b.v;
  b.v.x -= b.phase.imag();
  b.phase *= std::complex<T>(b.m, 1);
  b.m = kinetic(b.v, b.m);
  b.trail[1] = where(b.m > 50, b.trail[1], b.v);
  return b;
}

TEST(Members, OfNestedStructsAreReadWrittenAndReturned) {
  const auto host = random_bodies(300);
  const auto expected = listed(300, [&](int i) { return advanced(host[i]); });
  Array<Body<double>> bodies = array(host);
  EXPECT_TRUE(map([](auto b) { return advanced(b); }, bodies).to_vector() == expected);
  EXPECT_EQ(map([](auto b) { return b.trail[1].z; }, bodies).to_vector(),
            listed(300, [&](int i) { return host[i].trail[1].z; }));

  kernel([](Item it, Ref<Body<double>> b) {
    b(it.index(0)) = advanced(b(it.index(0)));
  }).launch({300}, bodies);
  EXPECT_TRUE(bodies.to_vector() == expected);
}

TEST(Members, ServeReduceAndScan) {
  const auto merge = [](auto a, auto b) {
    return decltype(a){a.r + b.r, b.v, max(a.m, b.m), {a.trail[0], b.trail[1]}, a.phase + b.phase};
  };
  const auto host = random_bodies(2500);
  std::vector<Body<double>> totals(host.size());
  std::inclusive_scan(host.begin(), host.end(), totals.begin(), merge, host[7]);
  EXPECT_TRUE(reduce(array(host), host[7], merge).item() == totals.back());
  EXPECT_TRUE(scan(array(host), host[7], merge).to_vector() == totals);
}

TEST(Members, OfAnElementAreWrittenByField) {
  using B = Body<double>;
  const auto host = random_bodies(2);
  Array<B> bodies = array(host);
  kernel([](Item /*it*/, Ref<B> b, Body<Val<double>> model) {
    field(field(b(0), &B::r), &V3<double>::y) = model.v.z + b(1).r.x;
    field(b(0), &B::trail)[1] = model.r;
    field(b(0), &B::phase) += model.phase;
  }).launch({1}, bodies, host[1]);
  B expected = host[0];
  expected.r.y = host[1].v.z + host[1].r.x;
  expected.trail[1] = host[1].r;
  expected.phase += host[1].phase;
  EXPECT_TRUE(bodies(0).item() == expected);

  const auto loses = kernel([](Item /*it*/, Ref<B> b) { b(0).r = b(1).v; });
  EXPECT_REFUSED(loses.launch({1}, bodies), TraceError, "changes a copy");
}

TEST(Members, MayStillBeReachedThroughValAndField) {
  using B = Body<double>;
  const auto host = random_bodies(5);
  const auto expected = listed(5, [&](int i) {
    B b = host[i];
    b.v = b.r;
    b.r.z += b.m;
    b.trail[1].x = 4;
    return b;
  });
  const auto change = [](auto& b) {
    const auto& mass = field(b, &B::m);
    field(b, &B::m) = 0;
    field(b, &B::v) = field(b, &B::r);
    field(field(b, &B::r), &V3<double>::z) += mass;
    field(field(field(b, &B::trail), 1), &V3<double>::x) = 4;
    field(b, &B::m) = mass;
    return b;
  };
  const Array<B> bodies = array(host);
  EXPECT_TRUE(map(change, bodies).to_vector() == expected);
  EXPECT_TRUE(map([&](Val<B> b) { return change(b); }, bodies).to_vector() == expected);
  EXPECT_TRUE(map([&](Val<B>& b) { return change(b); }, bodies).to_vector() == expected);

  Array<B> stored = zeros_like(bodies);
  kernel([&](Item it, Ref<const B> in, Ref<B> out) {
    Val<B> b = in(it.index(0));
    out(it.index(0)) = change(b);
  }).launch({5}, bodies, stored);
  EXPECT_TRUE(stored.to_vector() == expected);
}

TEST(Members, MayHaveSeveralTypes) {
  using P = Pair<Pair<float, std::int8_t>, Colour>;
  const auto change = [](auto p) {
    p.first.first += cast<float>(p.first.second);
    field(field(p, &P::second), &Colour::green) = 9;
    field(p.second, &Colour::blue) += 1;
    return p;
  };
  EXPECT_TRUE((map(change, array({P{{0.5, -3}, {1, 2, 3}}})).item() == P{{-2.5, -3}, {1, 9, 4}}));

  const auto corner = [](auto grid, auto tagged) {
    return grid.at[1][2] + field(tagged, &Tagged<float>::r).y;
  };
  const Grid<float, 2, 3> grid{{{{1, 2, 3}, {4, 5, 6}}}};
  EXPECT_EQ(map(corner, full({}, grid), full({}, Tagged<float>{{10, 20, 30}, 1})).item(), 26);
}

template <class T, std::size_t Count>
T total_of(const std::array<T, Count>& values) {
  return std::accumulate(values.begin(), values.end(), T(0));
}

TEST(Members, OfAnArrayAreReferences) {
  using Triple = std::array<float, 3>;
  const auto change = [](auto a) {
    const auto before = a;
    std::swap(a[0], a[2]);
    for (auto& element : a) element *= 2;
    auto& middle = a[1];
    auto copy = a[1];
    middle += total_of(before);
    copy += 100;
    const auto [x, y, z] = a;
    return decltype(a){x + before[0], y, z + copy};
  };
  const Triple start{1, 2, 4};
  EXPECT_EQ(map(change, full({}, start)).item(), change(start));

  const auto add = [](auto a, const auto& b) {
    for (std::size_t k = 0; k < a.size(); ++k) a[k] += b[k];
    return a;
  };
  EXPECT_EQ(reduce(full({3000}, start), Triple{}, add).item(), (Triple{3000, 6000, 12000}));
}

TEST(Members, OfAnArrayAreWrittenInBranchesAndInMemory) {
  using Triple = std::array<int, 3>;
  Array<Triple> x = array<Triple>({{1, 2, 3}, {4, 5, 6}, {0, 0, 0}});
  kernel([](Item it, Ref<Triple> r) {
    const Val<std::int64_t> i = it.index(0);
    Val<Triple> a = r(i);
    when(a[0] > 1, [&] { a[1] = -a[1]; });
    loop(0, 3, [&](const Val<std::int64_t>& /*turn*/) { a[2] += a[0]; });
    r(i) = a;
    r(i)[0] = max(r(i)[1], r(i)[2]);
    atomic_add(r(2)[1], a[2]);
  }).launch({2}, x);
  EXPECT_ELEMENTS(x, (Triple{6, 2, 6}), (Triple{18, -5, 18}), (Triple{0, 24, 0}));

  EXPECT_REFUSED(kernel([](Item /*it*/, Ref<Triple> r) { r(0).fill(1); }).launch({1}, x),
                 TraceError, "changes a copy");
  EXPECT_REFUSED(kernel([](Item /*it*/, Ref<Triple> r) { r(0)[3] = 1; }).launch({1}, x), IndexError,
                 "std::array of 3");
}

TEST(Members, OfAnArrayOfStructsAreReferencesToo) {
  using Path = std::array<V3<double>, 2>;
  const auto change = [](auto path) {
    path[1].y += path[0].z;
    path[0] = path[0] + path[1];
    return path;
  };
  const Path start{{{1, 2, 3}, {4, 5, 6}}};
  EXPECT_TRUE(map(change, full({}, start)).item() == change(start));
}

TEST(Members, AChangeToAFieldsCopyIsNotLostInSilence) {
  const auto lost = [](auto tagged) {
    auto r = field(tagged, &Tagged<float>::r);
    r.x = 5;
    return tagged;
  };
  EXPECT_REFUSED(map(lost, zeros<Tagged<float>>({1})), TraceError, "changes a copy");
}

}  // namespace members
}  // namespace
}  // namespace test
