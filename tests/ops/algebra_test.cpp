// The typed interface of products, factorings, sparse matrices and layers. Their results on random
// problems are compared with NumPy's, SciPy's and JAX's in numpy/.
#include <thread>

#include "ops/fft_support.hpp"

namespace test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

TEST(Matmul, OfNothingIsZero) {
  const Array<double> a = ones({2, 0}), b = ones({0, 3}), c = ones({2, 3});
  Array<double> out = full({2, 3}, double{NAN});
  out(all()) = matmul(a, b);
  EXPECT_TRUE(all_equal(out, 0));
  EXPECT_TRUE(all_equal(matmul(a, b) + 2 * c, 2));
}

TEST(Matmul, TakesViewsWithNoCopy) {
  const Array<float> a = counted<float>({4, 40, 50}) / 8000;
  const auto part = a(range(none, none, 2), range(1, 31), range(3, 23));
  const auto turned = permute(part, {0, 2, 1});
  EXPECT_EQ(added(&Counters::launches, [&] { static_cast<void>(matmul(part, turned)); }), 1);
  EXPECT_LT(distance(matmul(part, turned), matmul(eval(part), eval(turned))), 1e-5);
  const auto gram = [](const Array<float>& x) {
    const Array<float> y = sin(x);
    return matmul(transpose(y), y);
  };
  EXPECT_THAT(explain(gram, eval(a(0))), StartsWith("2 kernels"));
}

TEST(Matmul, MayOverwriteItsOperand) {
  const auto cube = jit([](Array<double>& a) { a = matmul(matmul(a, a), a); });
  Array<double> a = ones({20, 20});
  cube(a);
  EXPECT_TRUE(all_equal(a, 400));
}

TEST(Matmul, KeepsAllBitsOfAFloatUnlessAskedNotTo) {
  const Array<float> a = full<float>({256, 256}, 1 + 0x1p-20), unit = eye<float>(256);
  EXPECT_TRUE(all_equal(matmul(a, unit), 1 + 0x1p-20F));
  EXPECT_LT(distance(matmul(a, unit, Precision::tf32), a), 1e-3);
  EXPECT_LT(distance(einsum(Precision::tf32, "ij,jk", a, unit), a), 1e-3);
  const Array<float> pictures = reshape(a, {4, 64, 16, 16}),
                     filter = reshape(eye<float>(64), {64, 64, 1, 1});
  EXPECT_TRUE(all_equal(nn::conv(pictures, filter), 1 + 0x1p-20F));
  EXPECT_LT(distance(nn::conv(pictures, filter, {.precision = Precision::tf32}), pictures), 1e-3);
}

TEST(Matmul, HasItsKinAndTheirTypes) {
  const Array<int> a = counted<int>({2, 2});
  static_assert(std::is_same_v<decltype(matmul(a, ones<float>({2}))), Array<float>>);
  EXPECT_ELEMENTS(einsum("ij,jk->ik", a, a), 2, 3, 6, 11);
  EXPECT_EQ(tensordot(a, a).item(), 14);
  EXPECT_ELEMENTS(tensordot(a, a, {0}, {0}), 4, 6, 6, 10);
  EXPECT_ELEMENTS(outer(transpose(a), array<int>({1, 2})), 0, 0, 2, 4, 1, 2, 3, 6);
  EXPECT_ELEMENTS(kron(a(1), a(0)), 0, 2, 0, 3);
  EXPECT_EQ(trace(a, -1).item(), 2);
  EXPECT_ELEMENTS(cov(a, ddof(0)), 0.25, 0.25, 0.25, 0.25);
  for (const Place place : own_places()) {
    EXPECT_EQ(matmul(ones({9, 9}, place), ones({9, 9}, place)).place(), place);
    EXPECT_EQ(linalg::qr(ones({9, 9}, place)).r.place(), place);
  }
}

TEST(Matmul, SaysWhatDoesNotFit) {
  EXPECT_REFUSED(matmul(ones({3, 4}), ones({5, 4})), ShapeError,
                 "(3, 4) by (5, 4). Did you mean transpose(b)?");
  EXPECT_REFUSED(matmul(ones({}), ones({5})), ShapeError, "0-d");
  EXPECT_REFUSED(matmul(ones({2, 3, 3}), ones({4, 3, 3})), ShapeError, "matmul");
  EXPECT_REFUSED(matmul(ones({3}), ones({3}, other_device())), PlaceError, "matmul");
  EXPECT_REFUSED(tensordot(ones({2, 3}), ones({2, 3}), 1), ShapeError, "do not match");
  EXPECT_REFUSED(linalg::inv(ones({2, 3})), ShapeError, "square");
  EXPECT_REFUSED(linalg::qr(ones({2})), ShapeError, "takes matrices");
  EXPECT_REFUSED(linalg::solve(ones({5, 2, 2}), ones({5, 2})), ShapeError, "b(ellipsis, newaxis)");
  EXPECT_REFUSED(linalg::norm(ones({2, 2}), 3), Error, "no norm of order 3");
  EXPECT_REFUSED(nn::conv(ones({1, 4, 5}), ones({2, 3, 1})), ShapeError, "channels / groups");
  EXPECT_REFUSED(nn::conv(ones({1, 1, 5}), ones({1, 1, 3}), {.dilation = 3}), ShapeError,
                 "does not fit");
  EXPECT_REFUSED(nn::conv(ones({1, 1, 5}), ones({1, 1, 3}), {.stride = 0}), ShapeError,
                 "the stride is (0,)");
  EXPECT_REFUSED(nn::max_pool(ones({1, 1, 5}), 2, {.padding = 2}), ShapeError, "more than half");
  EXPECT_REFUSED(nn::layer_norm(ones({2, 5}), 2), ShapeError, "must end in (2,)");
}

TEST(Linalg, ASingularMatrixIsReportedAndTheDeviceGoesOn) {
  const Array<double> singular = array<double>({{1, 2}, {2, 4}}), b = ones({2});
  EXPECT_REFUSED(linalg::solve(singular, b).to_vector(), LinalgError,
                 "solve: the matrix is singular.");
  const auto solve =
      jit([](const Array<double>& a, const Array<double>& rhs) { return linalg::solve(a, rhs); });
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_REFUSED(solve(singular, b).to_vector(), LinalgError, "singular");
    EXPECT_ELEMENTS(solve(eval(2 * eye(2)), b), 0.5, 0.5);
  }
  EXPECT_REFUSED(
      grad([&](const auto& a) { return sum(linalg::solve(a, b)); })(singular).to_vector(),
      LinalgError, "singular");
  EXPECT_REFUSED(linalg::solve_triangular(zeros({2, 2}), b).to_vector(), LinalgError, "singular");
  EXPECT_ELEMENTS(singular, 1, 2, 2, 4);
}

TEST(Linalg, APivotMayBeSubnormalOrHuge) {
  EXPECT_NEAR(linalg::det(array<double>({{1e-310, 0}, {0, 1e300}})).item(), 1e-10, 1e-23);
  EXPECT_NEAR(linalg::det(array<double>({{1e308, 1e308}, {0, 1e-310}})).item(), 1e-2, 1e-15);
  const Array<float> a = array<float>({{1e-39F, 0}, {0, 1}}), b = array<float>({1e-39F, 0});
  EXPECT_LT(distance(linalg::solve(a, b), array({1, 0})), 1e-6);
  EXPECT_LT(distance(linalg::solve_triangular(a, b), array({1, 0})), 1e-6);
  // Its reciprocal is in range, though it is subnormal.
  EXPECT_NEAR(linalg::inv(array<float>({{1e-38F, 0}, {0, 1}}))(0, 0).item(), 1e38, 1e32);
  // The second pivot is beyond the range.
  const Array<float> large = array<float>({{3e38F, 3e38F}, {-3e38F, 3e38F}});
  EXPECT_LT(distance(linalg::solve(large, array<float>({3e38F, 0})), array({0.5, 0.5})), 1e-6);
  EXPECT_NEAR(linalg::slogdet(large).logabsdet.item(), std::log(1.8e77), 1e-4);
}

TEST(Linalg, ScalingARowDoesNotOverflowItsRightSide) {
  using testing::DoubleEq, testing::FloatEq;
  const Array<double> wide = array<double>({{1e300, 0}, {0, 1}});
  EXPECT_ELEMENTS(linalg::solve(wide, array({1.0, 1e300})), DoubleEq(1e-300), 1e300);
  EXPECT_ELEMENTS(linalg::inv(array<double>({{1e300, 0}, {0, 1e-300}})), DoubleEq(1e-300), 0, 0,
                  DoubleEq(1e300));
  EXPECT_ELEMENTS(linalg::solve(array<float>({{1e30F, 0}, {0, 1e-20F}}), array({1.0F, 1e10F})),
                  FloatEq(1e-30F), FloatEq(1e30F));
  const auto last = [&](const Array<double>& b) {
    return eval(linalg::solve(wide, b)(1) * 1e-200);
  };
  EXPECT_ELEMENTS(grad(last)(ones({2})), 0, DoubleEq(1e-200));
}

TEST(Linalg, QrTakesHugeTinyAndGradedColumns) {
  const auto has_size = [](float magnitude) {
    return testing::ResultOf([](float x) { return std::abs(x); },
                             testing::FloatNear(magnitude, 2e-6F * magnitude));
  };
  // The columns are multiples of (3, 4) and (4, 3), whose `r` is (5, 4.8; 0, 1.4) but for signs.
  for (const auto& [left, right] : {std::pair(1e30F, 1e-30F), std::pair(6e37F, 1.0F)}) {
    const auto [q, r] =
        linalg::qr(array(std::vector{3 * left, 4 * right, 4 * left, 3 * right}, {2, 2}));
    EXPECT_ELEMENTS(q, has_size(0.6F), has_size(0.8F), has_size(0.8F), has_size(0.6F));
    EXPECT_ELEMENTS(r, has_size(5 * left), has_size(4.8F * right), 0, has_size(1.4F * right));
  }
  EXPECT_ELEMENTS(linalg::qr(array(std::vector<float>{1, 1e25, 0, 3, 0, 4}, {3, 2})).r, has_size(1),
                  has_size(1e25F), 0, has_size(5));
}

TEST(Linalg, ResultsHaveNamesAndAreTrees) {
  const Array<int> a = array<int>({{4, 0}, {0, 9}});
  const auto [q, r] = jit([](const Array<int>& m) { return linalg::qr(m); })(a);
  EXPECT_LT(distance(matmul(q, r), a), 1e-14);
  EXPECT_LT(distance(linalg::eigh(a).eigenvalues, array({4.0, 9.0})), 1e-14);
  EXPECT_LT(distance(linalg::svd(cast<float16>(a)).s, array({9.0, 4.0})), 1e-5);
  EXPECT_ELEMENTS(linalg::lu(a).u, 4, 0, 0, 9);
  EXPECT_ELEMENTS(linalg::cholesky(a), 2, 0, 0, 3);
  EXPECT_EQ(linalg::slogdet(flip(a, 0)).sign.item(), -1);
  EXPECT_EQ(linalg::lstsq(a, ones({2})).rank.item(), 2);
  EXPECT_NEAR(linalg::norm(a, linalg::MatrixNorm::nuclear).item(), 13, 1e-14);
  EXPECT_ELEMENTS(linalg::norm(a, none, 1, keepdims), 4, 9);
}

TEST(Linalg, SmallMatricesTakeOneKernel) {
  const Array<float> a = eye<float>(5) * (1 + counted<float>({70, 1, 1})), one = a(1);
  const Array<float> b = ones<float>({70, 5, 1}), shared = ones<float>({5});
  const auto launches = [](const auto& work) { return added(&Counters::launches, work); };
  EXPECT_EQ(launches([&] { EXPECT_EQ(linalg::solve(a, b)(63, 4, 0).item(), 0x1p-6); }), 1);
  EXPECT_EQ(launches([&] { EXPECT_EQ(linalg::solve(a, shared)(63, 4).item(), 0x1p-6); }), 1);
  EXPECT_EQ(launches([&] { EXPECT_TRUE(all_equal(linalg::solve(one, b), 0.5)); }), 1);
  EXPECT_EQ(launches([&] { EXPECT_EQ(linalg::inv(swapaxes(a, 1, 2))(3, 1, 1).item(), 0.25); }), 1);
  EXPECT_EQ(launches([&] { EXPECT_EQ(linalg::cholesky(a)(48, 2, 2).item(), 7); }), 1);
  EXPECT_EQ(launches([&] { EXPECT_EQ(linalg::det(a)(2).item(), 243); }), 1);
  const auto solve = [](const Array<float>& m, const Array<float>& v) {
    return linalg::solve(m, v);
  };
  EXPECT_THAT(explain(vmap(solve), a, b), StartsWith("1 kernel,"));
}

TEST(Linalg, ThreadsAndStreamsShareTheLibraries) {
  std::vector<std::jthread> threads(4);
  for (int number = 0; number < 4; ++number) {
    threads[number] = std::jthread([number] {
      const Stream own;
      const StreamScope use(own);
      const Array<double> a = (number + 2) * eye(150) + 1.0 / 150;
      Array<double> x = counted<double>({150, 20});
      for (int turn = 0; turn < 10; ++turn) x = linalg::solve(a, matmul(a, x));
      EXPECT_LT(distance(x, counted<double>({150, 20})), 1e-9);
    });
  }
}

TEST(Linalg, WorkAreasComeFromThePoolAndGoBack) {
  const Array<double> a = eye(300) + 1;
  static_cast<void>(linalg::eigh(a));
  reclaim();
  const std::size_t used = memory_info().used;
  {
    const MemoryLimit bound(1 << 20);
    EXPECT_REFUSED(linalg::eigh(a), OutOfMemory, "limit");
  }
  EXPECT_NEAR(linalg::eigh(a).eigenvalues(-1).item(), 301, 1e-10);
  EXPECT_EQ(memory_info().used, used);
}

TEST(Linalg, ALineFitOfManyFloatsKeepsItsRank) {
  const Array<float> t = linspace<float>(0, 1000, 10000), unit = ones_like(t);
  const auto fit = linalg::lstsq(stack(std::tie(unit, t), 1), 50 + 2 * t);
  EXPECT_LT(distance(fit.x, array({50, 2})), 1e-4);
  EXPECT_EQ(linalg::lstsq(stack(std::tuple(t, eval(t / 3)), 1), t).rank.item(), 1);
}

TEST(Matmul, NoPartialSumIsRoundedNarrow) {
  EXPECT_NEAR(einsum("i,j->j", ones<float16>({100000}), full({1}, float16(0.01))).item(), 1000, 1);
  const Array<float16> large = full({64, 64}, float16(40)),
                       small = full({64, 64}, float16(0x1p-13));
  EXPECT_TRUE(all_equal(einsum("ij,jk,kl", small, large, large), 800));
  const sparse::Csr row(full({1, 1000000}, 0.1F));
  for (const int columns : {1, 2, 8})
    EXPECT_NEAR(matmul(row, ones<float>({1000000, columns}))(0, 0).item(), 1e5, 1);
}

TEST(Matmul, WhatIsSharedIsNotCopiedForEachUse) {
  const Array<float> w = eye<float>(128), many = ones<float>({300, 128, 2}),
                     both = ones<float>({2, 1, 1}) * w;
  const Array<float> pictures = ones<float>({1, 3, 64, 64}), patches = ones<float>({32, 3, 16, 16});
  const ScopedSetting portable("WEFT_CONV", "own");
  // A GPU's BLAS takes a work area.
  const MemoryLimit bound((default_device().backend() == Backend::cuda ? 40 : 8) << 20);
  EXPECT_TRUE(all_equal(grad([&](const auto& a) { return sum(matmul(a, many)); })(w), 600));
  EXPECT_TRUE(all_equal(linalg::solve(both, many(all(), newaxis)), 1));
  EXPECT_TRUE(all_equal(
      grad([&](const auto& x) { return sum(nn::conv(x, patches, {.stride = 16})); })(pictures),
      32));
}

TEST(Layers, ALargeSignalIsConvolvedInParts) {
  const ScopedSetting portable("WEFT_CONV", "own");
  const Array<int> x = reshape(arange<int>(2 * 500 * 620) / 620, {2, 1, 500, 620});
  const Array<std::int8_t> filter = ones<std::int8_t>({2, 1, 21, 23});
  const Array<std::int8_t> y = nn::conv(cast<std::int8_t>(x), filter, {.stride = {2, 1}});
  const Array<int> middle = x(all(), all(), range(10, -10, 2), range(22, none));
  EXPECT_TRUE(all_equal(y == cast<std::int8_t>(21 * 23 * middle), true));
}

TEST(Sparse, IsAValueAndATree) {
  sparse::Csr<double> a(array({1.0, 2.0, 3.0, 4.0}), array({1, 0, 1, 1}), array({2, 1, 0, 2}),
                        {2, 3});
  EXPECT_ELEMENTS(a.indptr(), 0, 1, 3);
  EXPECT_ELEMENTS(a.toarray(), 0, 2, 0, 3, 0, 5);
  EXPECT_ELEMENTS((2 * a - a + -a / 2).data(), 1, 1.5, 2.5);
  EXPECT_ELEMENTS(matmul(transpose(a), array({1, 10})), 30, 2, 50);
  EXPECT_ELEMENTS(sum(a, 1), 2, 8);
  EXPECT_EQ(sum(a).item(), 10);
  EXPECT_EQ(a.to(cpu()).indices().device(), cpu());
  const auto total = [](const sparse::Csr<double>& m, const Array<double>& x) {
    return sum(matmul(m, x));
  };
  EXPECT_ELEMENTS(jit(grad(total))(a, array({7.0, 8.0, 9.0})).toarray(), 0, 8, 0, 7, 0, 9);
  const sparse::Csr<double> copy = a;
  jit([](sparse::Csr<double>& m) { m.data() *= 2; })(a);
  EXPECT_ELEMENTS(a.data(), 4, 6, 10);
  EXPECT_ELEMENTS(copy.data(), 2, 3, 5);
  EXPECT_EQ((sparse::Csr<float, std::int64_t>(eye<float>(5)).nnz()), 5);
  EXPECT_REFUSED(matmul(a, ones({2})), ShapeError, "(2, 3) by (2,)");
  EXPECT_REFUSED(a + transpose(a), ShapeError, "differ");
  EXPECT_REFUSED(matmul(sparse::Csr<double>(), ones({2})), Error, "empty");
  EXPECT_REFUSED(sparse::mmread<double>("/no/such.mtx"), IoError, "/no/such.mtx");
}

TEST(Layers, SoftmaxAndLayerNormAreOneKernelUntraced) {
  const Array<float> x = sin(counted<float>({64, 300})), gain = ones<float>({300});
  EXPECT_EQ(added(&Counters::launches, [&] { static_cast<void>(nn::softmax(nn::gelu(x))); }), 1);
  EXPECT_EQ(added(&Counters::launches, [&] { static_cast<void>(nn::layer_norm(x, gain, gain)); }),
            1);
}

TEST(Layers, TakeTheirOptionsByName) {
  const Array<float> x = counted<float>({1, 1, 2, 4});
  EXPECT_ELEMENTS(nn::conv(x, ones<float>({1, 1, 1, 2}), array({0.5F}), {.stride = {1, 2}}), 1.5,
                  5.5, 9.5, 13.5);
  EXPECT_ELEMENTS(nn::max_pool(x, 2), 5, 7);
  EXPECT_ELEMENTS(nn::mean_pool(x, {2, 3}, {.stride = 1}), 3, 4);
  EXPECT_ELEMENTS(nn::leaky_relu(array({-2.0, 2.0}), 0.25), -0.5, 2);
  EXPECT_EQ(nn::conv(ones({0, 2, 5}), ones({3, 2, 2})).shape(), Shape(0, 3, 4));
  EXPECT_THAT(to_stablehlo([](const auto& a) { return nn::conv(a, a); }, x),
              HasSubstr("stablehlo.convolution"));
}

TEST(Convolution, OfOneTapMixesTheChannelsAtEachPoint) {
  constexpr std::int64_t inputs = 20, outputs = 24, points = std::int64_t{17} * 19;
  const Array<float> x = counted<float>({2, inputs, 17, 19}) % 5;
  const Array<float> w = counted<float>({outputs, inputs, 1, 1}) % 7 - 3;
  const std::vector<float> signal = x.to_vector(), filter = w.to_vector();
  const auto mixed = [&](std::int64_t i) {
    const std::int64_t image = i / points / outputs, output = i / points % outputs;
    float total = 0;
    for (std::int64_t k = 0; k < inputs; ++k)
      total += filter[output * inputs + k] * signal[(image * inputs + k) * points + i % points];
    return total;
  };
  EXPECT_EQ(nn::conv(x, w).to_vector(), listed(2 * outputs * points, mixed));
}

}  // namespace
}  // namespace test
