// Array as a value: creation, assignment, moves and growth.
#include "support.hpp"

namespace test {
namespace {

TEST(Creation, Fills) {
  EXPECT_ELEMENTS(zeros<float>({2}), 0, 0);
  EXPECT_ELEMENTS(ones<std::complex<double>>({2}), 1.0, 1.0);
  EXPECT_ELEMENTS(full<std::int16_t>({1, 3}, -1), -1, -1, -1);
  EXPECT_ELEMENTS(full<float16>({}, 0.5), 0.5F);
  EXPECT_ELEMENTS(full_like(zeros<int>({2}), 7), 7, 7);
  static_assert(std::is_same_v<decltype(full({2}, 1.5F)), Array<float>>);
  EXPECT_EQ(empty<bool>({std::size_t{4}, 3, short{4}}).shape(), (Shape{4, 3, 4}));
  EXPECT_EQ(empty<bool>(std::vector<int>{2, 5}).shape(-1), 5);
}

TEST(Creation, Progressions) {
  EXPECT_ELEMENTS(arange<int>(3), 0, 1, 2);
  EXPECT_ELEMENTS(arange(10, 0, -4), 10, 6, 2);
  EXPECT_ELEMENTS(arange(INT64_MAX - 2, INT64_MAX), INT64_MAX - 2, INT64_MAX - 1);
  EXPECT_ELEMENTS(arange<float>(1, 2, 0.25), 1, 1.25, 1.5, 1.75);
  EXPECT_EQ(arange(5, 2).size(), 0);
  EXPECT_ELEMENTS(linspace(0, 1, 5), 0, 0.25, 0.5, 0.75, 1);
  EXPECT_ELEMENTS(linspace<float>(0, 1, 2, false), 0, 0.5);
  EXPECT_ELEMENTS(linspace(3, 9, 1), 3);
  EXPECT_EQ(linspace(0, 1, 50)(-1).item(), 1);
  EXPECT_ELEMENTS(eye<int>(2), 1, 0, 0, 1);
  EXPECT_ELEMENTS(eye<int>(2, 3, 1), 0, 1, 0, 0, 0, 1);
}

TEST(Creation, FromHostValues) {
  EXPECT_ELEMENTS(array<float>({1, 2, 3}), 1, 2, 3);
  EXPECT_ELEMENTS(array<float>({3}), 3);
  EXPECT_EQ(array<float>({}).shape(), Shape{0});
  EXPECT_ELEMENTS(array<float>({1, 2, 3, 4}, {2, 2})(1), 3, 4);
  EXPECT_ELEMENTS(array<double>(std::vector<int>{4, 5}), 4, 5);
  EXPECT_ELEMENTS(array({true, false}), true, false);
  const auto matrix = array<int>({{1, 2, 3}, {4, 5, 6}});
  EXPECT_EQ(matrix.shape(), (Shape{2, 3}));
  EXPECT_ELEMENTS(matrix(1), 4, 5, 6);
}

TEST(Creation, RefusesBadArguments) {
  EXPECT_REFUSED(zeros<float>({3, -1}), ShapeError, "(3, -1) has a negative extent");
  EXPECT_REFUSED(zeros<float>({INT64_MAX, 4}), ShapeError, "too large");
  EXPECT_REFUSED(zeros<float>({SIZE_MAX}), ShapeError, "too large");
  EXPECT_REFUSED(zeros<float>(std::vector<int>(33, 1)), ShapeError, "the limit is 32");
  EXPECT_REFUSED(arange(0, 5, 0), Error, "step is 0");
  EXPECT_REFUSED(arange(0.0, NAN), ShapeError, "arange");
  EXPECT_REFUSED(arange<std::uint8_t>(300), Error, "range of uint8");
  EXPECT_REFUSED(full<std::uint8_t>({1}, -1), Error, "range of uint8");
  EXPECT_REFUSED(array<int>({{1, 2}, {3, 4, 5}}), ShapeError, "row");
  EXPECT_REFUSED(zeros<int>({2}).item(), ShapeError, "exactly one");
}

TEST(Array, EverythingKeepsTheKindOfMemory) {
  struct Pair {
    Array<float> a;
    Array<int> b;
  };
  for (const Place place : own_places()) {
    const Pair original{ones<float>({4}, place), arange<int>(4, place)};
    Pair pair = original;
    for (const Place seen : {pair.a.place(), pair.b.place(), empty_like(pair.a).place(),
                             zeros_like<int>(pair.a).place(), eval(pair.a * pair.b + 1).place(),
                             eval(flip(pair.a)).place(), sum(pair.a).place(),
                             sum(pair.a(range(0))).place(), eval(pad(pair.a, 1)).place()}) {
      EXPECT_EQ(seen, place);
    }
    pair.a.resize({8});
    EXPECT_EQ(pair.a.place(), place);
    EXPECT_ELEMENTS(pair.a, 1, 1, 1, 1, 0, 0, 0, 0);
    pair.b = 9;
    EXPECT_ELEMENTS(original.b, 0, 1, 2, 3);
  }
}

TEST(Array, MixedKindsGiveDeviceMemory) {
  const Array<float> pinned = ones<float>({2}, own_places()[1]);
  const Array<float> mixed = pinned + ones<float>({2}, own_places()[2]) + pinned;
  EXPECT_EQ(mixed.memory(), Memory::device);
  EXPECT_ELEMENTS(mixed, 3, 3);
}

TEST(Array, AssignmentTakesTheShapeAndKeepsThePlace) {
  for (const Place place : all_places()) {
    Array<int> a = zeros<int>({2}, place);
    const Array<int> longer = arange<int>(3);
    a = longer;
    EXPECT_ELEMENTS(a, 0, 1, 2);
    a = arange<int>(1000);
    a = longer(range(2)) + 5;
    EXPECT_ELEMENTS(a, 5, 6);
    a = Array<int>();
    EXPECT_EQ(a.shape(), Shape{0});
    EXPECT_EQ(a.place(), place);
  }
}

TEST(Array, TakesAPlaceOnlyWhenEmptyHandedOrFromTo) {
  Array<int> a;
  a = arange<int>(2, other_device());
  EXPECT_EQ(a.device(), other_device());
  a = a.to(default_device());
  EXPECT_EQ(a.device(), default_device());
  const Array<int> elsewhere = a.to(other_device());
  a = elsewhere;
  EXPECT_EQ(a.device(), default_device());
  const Array<int> taken = std::move(a);
  a = elsewhere;
  EXPECT_EQ(a.device(), other_device());
  EXPECT_ELEMENTS(taken, 0, 1);
}

TEST(Array, AMoveStealsOnlyWhereNoViewCouldTell) {
  Array<int> a = zeros<int>({2});
  Array<int> b = ones<int>({2});
  const int* storage = b.data();
  a = std::move(b);
  EXPECT_EQ(a.data(), storage);

  const View<int> watcher = a;
  a = arange<int>(2);
  EXPECT_ELEMENTS(watcher, 0, 1);
  a = arange<int>(3);  // a new shape detaches it
  a = 7;
  EXPECT_ELEMENTS(watcher, 0, 1);

  Array<int> c = ones<int>({3});
  const View<int> of_source = c;
  a = std::move(c);
  a = 8;
  EXPECT_ELEMENTS(of_source, 1, 1, 1);
}

TEST(Array, SwapMovesNoElementsAndViewsFollow) {
  Array<int> a = zeros<int>({2});
  Array<int> b = ones<int>({3}, other_device());
  const View<int> of_a = a;
  EXPECT_EQ(added(&Counters::allocations, [&] { std::swap(a, b); }), 0);
  EXPECT_EQ(a.device(), other_device());
  b = 5;
  EXPECT_ELEMENTS(of_a, 5, 5);
  EXPECT_ELEMENTS(a, 1, 1, 1);
}

TEST(Array, MayBeAssignedFromItself) {
  Array<int> a = counted<int>({2, 3});
  a = transpose(a);
  EXPECT_ELEMENTS(a, 0, 3, 1, 4, 2, 5);
  a = a(range(1, none));
  a = transpose(a) + a;
  EXPECT_ELEMENTS(a, 2, 6, 6, 10);
  a = reshape(std::move(a), {-1});
  EXPECT_EQ(a.shape(), Shape{4});
}

TEST(Array, GrowthIsAmortisedAndZeroes) {
  Array<int> a;
  EXPECT_LT(added(&Counters::allocations,
                  [&] {
                    for (int size = 1; size <= 3000; ++size) a.resize({size});
                  }),
            15);
  a = 1;
  a.resize({1});
  a.resize({2, 2});
  EXPECT_ELEMENTS(a, 1, 0, 0, 0);

  a.reserve(100000);
  const int* storage = a.data();
  a.resize({100000});
  EXPECT_EQ(a.data(), storage);

  const View<int> before = a(range(2));
  a.resize({1});
  a.resize({2});
  a = 3;
  EXPECT_ELEMENTS(before, 1, 0);
}

TEST(Array, GivesBackRoomButNeverAViewsElements) {
  const std::size_t used = memory_info().used;
  Array<int> a = zeros<int>({1 << 20});
  a = Array<int>();
  EXPECT_EQ(memory_info().used, used);

  a = zeros<int>({2});
  const View<int> view = a;
  a.reserve(1000);
  view = 5;
  EXPECT_ELEMENTS(a, 5, 5);
}

TEST(Array, ForgetsThatToMadeItOnceAssignedTo) {
  Array<int> here = zeros<int>({2});
  Array<int> there = here.to(other_device());
  there = there + 1;
  here = std::move(there);
  EXPECT_EQ(here.device(), default_device());
}

TEST(FixedArray, MovesAndCopiesAsAMember) {
  struct State {
    FixedArray<int> mask;
  };
  std::vector<State> states(1);
  states.push_back(states[0]);
  states[1].mask = zeros<int>({2});
  const View<int> view = states[1].mask;
  EXPECT_EQ(added(&Counters::allocations, [&] { states.resize(50); }), 0);
  view = 7;
  EXPECT_ELEMENTS(states[1].mask, 7, 7);

  State moved{states[1].mask.to(other_device())};
  State again = std::move(moved);
  states[1] = std::move(again);
  EXPECT_EQ(states[1].mask.device(), other_device());
}

TEST(FixedArray, KeepsItsShapeAndAddress) {
  FixedArray<float> f = zeros<float>({3});
  const float* address = f.data();
  f = arange<float>(3);
  f = roll(f, 1) + 1;
  EXPECT_EQ(f.data(), address);
  Array<float>& plain = f;
  EXPECT_REFUSED(f = zeros<float>({4}), ShapeError, "(3,) for life");
  EXPECT_REFUSED(plain = f(range(2)), ShapeError, "for life");
  EXPECT_REFUSED(plain.resize({4}), ShapeError, "for life");
  f = f.to(other_device());
  EXPECT_EQ(f.device(), other_device());
  FixedArray<float> duplicate = f;
  EXPECT_REFUSED(duplicate.resize({1}), ShapeError, "for life");
  Array<float> loose = f;
  loose.resize({1});
  EXPECT_ELEMENTS(f, 3, 1, 2);
}

}  // namespace
}  // namespace test
