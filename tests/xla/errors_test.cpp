// A call under XLA throws the errors in the data that it would throw without.
#include "client.hpp"

namespace test {
namespace {

TEST(XlaErrors, ABadIndexLeavesTheArgumentsAsTheyWere) {
  const auto add = [](Array<int>& x, const Array<int>& at) { x += take(x, at); };
  Array<int> x = counted<int>({3});
  const auto compiled = client().compile(add, x, x);
  EXPECT_REFUSED(compiled(x, array({0, 99, -50})), IndexError, "take: index 99 ");
  EXPECT_REFUSED(compiled(x, array({0, -4, 50})), IndexError, "take: index -4 ");
  compiled(x, array({-1, 0, 1}));
  EXPECT_ELEMENTS(x, 2, 1, 3);
  EXPECT_THAT(to_stablehlo(add, x, x), testing::Not(testing::HasSubstr("tensor<ui64>")));
}

TEST(XlaErrors, ABadMatrixIsNamed) {
  const Array<double> good = stack(std::tuple(eye<double>(2), eye<double>(2)));
  Array<double> bad = good;
  bad(1) = 0;
  const auto inverse =
      client().compile([](const Array<double>& a) { return linalg::inv(a); }, good);
  const auto root =
      client().compile([](const Array<double>& a) { return linalg::cholesky(a); }, good);
  EXPECT_REFUSED(inverse(bad), LinalgError, "matrix 1 of the batch");
  EXPECT_REFUSED(root(bad), LinalgError, "not positive definite");
  EXPECT_EQ(inverse(good).to_vector(), good.to_vector());
}

TEST(XlaErrors, LoopsStopAtTheFirst) {
  using Ints = Array<int>;
  const Ints x = array({1, 1, 9, 1});
  const auto in_test = [&](Ints& at) {
    while_loop([&](const Ints& j) { return take(x, j) < 5; }, [](Ints& j) { j += 1; }, at);
  };
  const auto in_body = [&](Ints& at) {
    while_loop([](const Ints& j) { return j != 2; }, [&](Ints& j) { j += take(x, j); }, at);
  };
  const auto in_branch = [&](Ints& at) {
    const auto turn = [&](Ints& j) {
      cond(
          j == 2, [](Ints& /*k*/) {}, [&](Ints& k) { k += take(x, k); }, j);
    };
    repeat_n(2, turn, at);
  };
  const auto expect_checked = [](const auto& loop) {
    Ints at = zeros<int>({});
    const auto compiled = client().compile(loop, at);
    compiled(at);
    EXPECT_EQ(at.item(), 2);
    at = full({}, 3);
    EXPECT_REFUSED(compiled(at), IndexError, "index 4 ");
  };
  expect_checked(in_test);
  expect_checked(in_body);
  expect_checked(in_branch);

  Ints at = zeros<int>({});
  const auto long_loop = [&](Ints& start) {
    repeat_n(
        std::int64_t{1} << 40, [&](Ints& j) { j += take(x, j); }, start);
  };
  EXPECT_REFUSED(client().compile(long_loop, at)(at), IndexError, "index 11 ");
}

TEST(XlaErrors, AMarkedArrayIsNotSent) {
  Array<int> x = counted<int>({2});
  const auto compiled = client().compile([](const Array<int>& y) { return sum(y); }, x);
  EXPECT_THROW((x = take(x, {0, 7}), synchronize()), IndexError);
  EXPECT_REFUSED(compiled(x), IndexError, "index 7 ");
  EXPECT_REFUSED(client().put(x), IndexError, "index 7 ");
}

}  // namespace
}  // namespace test
