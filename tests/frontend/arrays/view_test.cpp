// Views: slicing, rearranging, overlap, and raw access.
#include "support.hpp"

namespace test {
namespace {

static_assert(!std::is_assignable_v<View<float>&, View<float>> &&
              std::is_assignable_v<View<float>, View<float>>);
static_assert(!std::is_assignable_v<View<float>&, View<const float>> &&
              !std::is_swappable_v<View<float>>);
static_assert(std::is_assignable_v<View<float>&, Array<float>> &&
              !std::is_assignable_v<View<const float>, float>);
static_assert(!std::is_convertible_v<const Array<float>&, View<float>> &&
              std::is_convertible_v<View<float>, View<const float>>);
static_assert(!std::is_constructible_v<Shape, double> &&
              !std::is_invocable_v<Array<float>, double>);

TEST(View, SlicesAsNumPyDoes) {
  Array<int> a = counted<int>({2, 3, 4});
  EXPECT_ELEMENTS(a(all(), range(1, -1), 0), 4, 16);
  EXPECT_ELEMENTS(a(-1, 0, range(none, none, -2)), 15, 13);
  EXPECT_ELEMENTS(a(0, 0, range(1, 99, INT64_MAX)), 1);
  EXPECT_EQ(a(ellipsis, newaxis, std::size_t{1}).shape(), (Shape{2, 3, 1}));
  EXPECT_EQ(a(1, 2, 3).item(), 23);
  EXPECT_EQ(transpose(a).strides(), (Strides{1, 4, 12}));
  EXPECT_TRUE(a(1).is_contiguous());
  EXPECT_FALSE(a(all(), 1).is_contiguous());
  EXPECT_EQ(swapaxes(a, 0, -1).shape(), (Shape{4, 3, 2}));
  EXPECT_EQ(expand_dims(squeeze(a(range(1))), {0, -1}).shape(), (Shape{1, 3, 4, 1}));
  EXPECT_ELEMENTS(diagonal(a(0), 1), 1, 6, 11);
}

TEST(View, RefusesBadArguments) {
  Array<int> a = counted<int>({2, 3});
  EXPECT_REFUSED(a(2), IndexError, "2 is outside axis 0 of the shape (2, 3)");
  EXPECT_REFUSED(a(SIZE_MAX), IndexError, "outside");
  EXPECT_REFUSED(a(0, 0, 0), IndexError, "too many");
  EXPECT_REFUSED(a(ellipsis, ellipsis), IndexError, "one ellipsis");
  EXPECT_REFUSED(a(range(0, 2, 0)), IndexError, "step is 0");
  EXPECT_REFUSED(a.shape(2), ShapeError, "axis 2");
  EXPECT_REFUSED(reshape(a, {4, -1}), ShapeError, "do not fill");
  EXPECT_REFUSED(reshape(transpose(a), {6}), ShapeError, "eval");
  EXPECT_REFUSED(permute(a, {0, 0}), ShapeError, "twice");
  EXPECT_REFUSED(squeeze(a, 0), ShapeError, "extent 1");
  EXPECT_REFUSED(broadcast_to(a(range(1)), {3}), ShapeError, "does not broadcast");
  EXPECT_REFUSED(roll(a, -std::size_t{2}), ShapeError, "unsigned");
  EXPECT_REFUSED(pad(a, -1), ShapeError, "negative");
  EXPECT_REFUSED(pad(a(range(0)), 1, PadMode::wrap), ShapeError, "empty");
  EXPECT_REFUSED(concatenate(std::tuple(a(), transpose(a))), ShapeError, "(2, 3) and (3, 2)");
  EXPECT_REFUSED(stack(std::vector<Array<int>>()), ShapeError, "at least one");
  EXPECT_REFUSED(a(0) = a, ShapeError, "(2, 3) does not broadcast to (3,)");
  EXPECT_REFUSED(reshape(std::move(a), {5}), ShapeError, "do not fill");
  EXPECT_ELEMENTS(a, 0, 1, 2, 3, 4, 5);  // NOLINT(bugprone-use-after-move): a refusal loses nothing
}

TEST(View, WritesThroughAndKeepsElementsAlive) {
  Array<float> a = zeros<float>({2, 3});
  const View<float> column = a(all(), 1);
  column = 2;
  column += 1;
  column = 2 * column;
  a(0) += array<float>({10});
  EXPECT_ELEMENTS(a, 10, 16, 10, 0, 6, 0);
  a = zeros<float>({7});
  const Array<float> reuser = full<float>({2, 3}, -1);
  EXPECT_ELEMENTS(column, 16, 6);
}

TEST(View, RefusesWritesThroughABroadcast) {
  Array<float> one = ones<float>({1});
  const View<float> many = broadcast_to(one, {1000});
  EXPECT_REFUSED(many += 1, ShapeError, "broadcast");
  EXPECT_REFUSED(many = 0, ShapeError, "broadcast");
  EXPECT_ELEMENTS(one, 1);
  std::vector<float> memory(5);
  EXPECT_REFUSED(wrap(memory.data(), {3, 3}, {1, 1}) = 1, ShapeError, "share memory");
}

TEST(View, OverlapIsSafe) {
  Array<int> a = reshape(arange<int>(1, 10), {3, 3});
  a *= ravel(a)(range(none, none, 4), newaxis);
  EXPECT_ELEMENTS(a, 1, 2, 3, 20, 25, 30, 63, 72, 81);

  for (const int size : {5, 1 << 20}) {
    std::vector<int> expected(size);
    std::iota(expected.begin() + 1, expected.end(), 0);
    Array<int> b = arange<int>(size);
    b(range(1, none)) = b(range(none, -1));
    EXPECT_EQ(b.to_vector(), expected);
    b = arange<int>(size);
    b(range(1, none)) = b(range(none, -1)) * 1;
    EXPECT_EQ(b.to_vector(), expected);
  }
}

TEST(View, OverlapIsJudgedByAddress) {
  std::vector<int> memory{0, 1, 2, 3, 4};
  wrap(memory.data() + 1, {4}) = wrap(memory.data(), {4}) + 0;
  EXPECT_THAT(memory, testing::ElementsAre(0, 0, 1, 2, 3));

  Array<int> pinned = counted<int>({5}, own_places()[1]);
  pinned(range(1, none)) = wrap(pinned.data(), {4});
  EXPECT_ELEMENTS(pinned, 0, 0, 1, 2, 3);
}

TEST(View, UpdatesThatCannotCollideNeedNoTemporary) {
  Array<int> a = counted<int>({2, 4});
  EXPECT_EQ(added(&Counters::allocations,
                  [&] {
                    a = a * a;
                    a(all(), range(2)) += a(all(), range(2, none));
                    a(all(), range(0, 4, 2)) = a(all(), range(1, 4, 2));
                  }),
            0);
  EXPECT_ELEMENTS(a, 10, 10, 9, 9, 74, 74, 49, 49);
}

TEST(View, WrapsTheCallersMemory) {
  std::vector<double> memory{0, 1, 2, 3, 4, 5};
  EXPECT_ELEMENTS(wrap(memory.data(), {2, 3}, column_major), 0, 2, 4, 1, 3, 5);
  EXPECT_ELEMENTS(wrap(std::as_const(memory).data() + 5, {3}, {-2}), 5, 3, 1);
  EXPECT_EQ(wrap(memory.data(), {6}).device(), cpu());
  EXPECT_EQ(wrap(static_cast<int*>(nullptr), {0, 3}).size(), 0);
  EXPECT_REFUSED(wrap(static_cast<int*>(nullptr), {1}), PlaceError, "null");
  EXPECT_REFUSED(wrap(memory.data(), {2, 3}, {1}), ShapeError, "do not match");
  EXPECT_REFUSED(wrap(memory.data(), {6}, other_device()), PlaceError, "cannot reach");

  for (const Place place : own_places()) {
    Array<int> owner = counted<int>({4}, place);
    wrap(owner.data() + 1, {2}, place) += 10;
    EXPECT_ELEMENTS(owner, 0, 11, 12, 3);
  }
}

TEST(View, AStatementIsDoneWithWrappedHostMemory) {
  Array<int> owner = ones<int>({1000}, own_places()[1]);
  int* memory = owner.data();
  const View<int> wrapped = wrap(memory, {1000}, owner.place());
  const Array<int> doubled = wrapped * 2;
  memory[999] = 50;
  wrapped += 1;
  EXPECT_EQ(memory[999], 51);
  EXPECT_TRUE(all_equal(doubled, 2));
}

TEST(View, SpansSeeFinishedWork) {
  for (const Place place : {own_places()[1], own_places()[2]}) {
    Array<int> a = zeros<int>({2, 3}, place);
    a += 4;
    const Array<int> before = a * 1;
    const Span<int, 2> span = transpose(a).host_span<2>();
    span(2, 1) += 1;
    EXPECT_ELEMENTS(a, 4, 4, 4, 4, 4, 5);
    EXPECT_TRUE(all_equal(before, 4));
    EXPECT_EQ(a.span<2>().pointer, span.pointer);
    EXPECT_REFUSED(a.span<3>(), ShapeError, "rank 2");
  }
  EXPECT_REFUSED(zeros<int>({1}, other_device()).host_span<1>(), PlaceError, "device memory");
}

TEST(View, Reinterprets) {
  Array<std::complex<float>> z = array<std::complex<float>>({{1, 2}, {3, 4}});
  reinterpret<float>(z)(range(1, none, 2)) *= -1;
  EXPECT_ELEMENTS(imag(z), -2, -4);
  EXPECT_ELEMENTS(reinterpret<std::uint32_t>(ones<float>({})), 0x3f800000U);
  Array<std::uint8_t> bytes = counted<std::uint8_t>({9});
  EXPECT_EQ(sum(reinterpret<bool>(bytes)).item(), 8);
  EXPECT_REFUSED(reinterpret<float>(bytes), ShapeError, "whole number");
  EXPECT_REFUSED(reinterpret<float>(bytes(range(1, none))), ShapeError, "aligned");
  EXPECT_REFUSED(reinterpret<std::int16_t>(bytes(range(0, 8, 2))), ShapeError, "not contiguous");
}

}  // namespace
}  // namespace test
