// Operations that find a new sparse pattern, and when a traced function can know it.
#include "trace_support.hpp"

namespace test {
namespace {

using SparseMatrix = sparse::Csr<double>;

/// Twos, that far above the diagonal.
SparseMatrix twos_above(int offset) {
  return {full({2}, 2.0), array({0, 1}), array({offset, 1 + offset}), {3, 3}};
}

TEST(SparseProduct, PromotesItsTypesAndKeepsWhatCancels) {
  const sparse::Csr<int> row(array({1, -1}, {1, 2}));
  const sparse::Csr<float, std::int64_t> right(array({2.0F, 0.0F, 2.0F, 3.0F}, {2, 2}));
  const sparse::Csr<float, std::int64_t> product = matmul(row, right);
  EXPECT_ELEMENTS(product.indices(), 0, 1);
  EXPECT_ELEMENTS(product.data(), 0, -3);
  EXPECT_ELEMENTS(matmul(row, transpose(row)).data(), 2);
  const sparse::Csr<float16> halves(ones<float16>({1, 2500}));
  EXPECT_ELEMENTS(cast<float>(matmul(halves, transpose(halves)).data()), 2500);
  EXPECT_REFUSED(matmul(row, row), ShapeError, "(1, 2) and (1, 2) differ");
}

TEST(SparseProduct, RefusesToOverflowItsIndices) {
  const SparseMatrix row(ones({1, 50000}));
  EXPECT_REFUSED(matmul(transpose(row), row), ShapeError, "Csr<T, std::int64_t>");
}

TEST(SparsePatterns, FollowArgumentsAndCapturesFromCallToCall) {
  SparseMatrix captured = twos_above(0);
  const auto times =
      jit([&](const SparseMatrix& a) { return matmul(a, captured).toarray(); }, frozen);
  EXPECT_ELEMENTS(times(twos_above(0)), 4, 0, 0, 0, 4, 0, 0, 0, 0);
  EXPECT_EQ(traces_of([&] { EXPECT_EQ(sum(times(3 * twos_above(0))).item(), 24); }), 0);
  EXPECT_ELEMENTS(times(twos_above(1)), 0, 4, 0, 0, 0, 0, 0, 0, 0);
  captured = twos_above(1);
  EXPECT_ELEMENTS(times(twos_above(1)), 0, 0, 4, 0, 0, 0, 0, 0, 0);
}

TEST(SparsePatterns, AreKnownInLoopsAndBatches) {
  const auto doubled = jit([](SparseMatrix a) {
    repeat_n(
        3, [](SparseMatrix& own) { own = own.with_data((own + own).data()); }, a);
    return a.data();
  });
  EXPECT_ELEMENTS(doubled(twos_above(1)), 16, 16);
  const auto squared = vmap([](const Array<double>& values, const SparseMatrix& pattern) {
    const SparseMatrix a = pattern.with_data(values);
    return eval(matmul(transpose(a), a).data());
  });
  EXPECT_ELEMENTS(squared(counted<double>({2, 2}), unbatched(twos_above(1))), 0, 1, 4, 9);
}

TEST(SparsePatterns, MayComeFromAKernelOrAnotherDevice) {
  const auto list_entries =
      kernel([](Item it, Ref<int> at, Ref<double> values, Ref<const double> x) {
        const auto i = it.index(0);
        at(i) = cast<int>(i / 2);
        values(i) = x(i) * x(i);
      });
  const auto first_entry = [&](const Array<double>& x) {
    Array<int> at = zeros<int>({3});
    Array<double> values = zeros({3});
    list_entries.launch({3}, at, values, x);
    return eval(SparseMatrix(values, at, at, {2, 2}).data()(0));
  };
  EXPECT_ELEMENTS(grad(first_entry)(array({1.0, 2.0, 3.0})), 2, 4, 0);

  const SparseMatrix elsewhere = twos_above(0).to(other_device());
  const auto added_to =
      jit([&](const SparseMatrix& a) { return eval((a + elsewhere.to(a.place())).data()); });
  EXPECT_THAT(warnings_of([&] { EXPECT_ELEMENTS(added_to(twos_above(0)), 4, 4); }),
              testing::HasSubstr("more than one device"));
}

TEST(SparsePatterns, AreRefusedWhereTheyCannotBeKnown) {
  const auto on_diagonal = [](const Array<int>& at) {
    return SparseMatrix(ones({2}), at, at, {9, 9}).diagonal();
  };
  const auto in_a_loop = jit([&](Array<int> at, Array<double>& total) {
    repeat_n(2, [&] {
      total += on_diagonal(at);
      at += 1;
    });
  });
  const auto after_a_loop = jit([&](Array<int> at) {
    repeat_n(2, [&] { at += 1; });
    return on_diagonal(at);
  });
  const auto compressed = jit([](const Array<double>& x) { return SparseMatrix(x).toarray(); });
  const Array<int> first = array({0, 1});
  Array<double> total = zeros({9});
  EXPECT_REFUSED(in_a_loop(first, total), TraceError, "positions that the loop changes");
  EXPECT_REFUSED(after_a_loop(first), TraceError, "give it values by with_data");
  EXPECT_REFUSED(vmap(on_diagonal)(counted<int>({2, 2})), TraceError, "a batch of vmap");
  EXPECT_REFUSED(to_stablehlo(on_diagonal, first), TraceError, "must serve any argument");
  EXPECT_REFUSED(compressed(eye(3)), TraceError, "from a dense one while tracing");
}

}  // namespace
}  // namespace test
