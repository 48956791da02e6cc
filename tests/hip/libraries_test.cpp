// What is particular to hipBLAS and hipSOLVER. The stand-in aborts at a call that breaks their
// rules, such as one on a handle that allows atomics.
#include <cmath>
#include <filesystem>

#include "support.hpp"

namespace test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Matrices of the shape (count, n, n) with twos on the diagonal.
template <class T>
Array<T> doubled_identities(int count, int n) {
  const auto element = [n](int i) { return T(i / n % n == i % n ? 2 : 0); };
  return array(listed(std::int64_t{count} * n * n, element), {count, n, n});
}

/// Weft solves and factors any smaller matrix with no library.
constexpr int rows = 17;

/// A product of ones, whose elements are all `depth`. Any smaller one would be a fused formula.
constexpr int depth = 65;
Array<double> library_product(Device device = default_device()) {
  const Array<double> a = ones({depth, depth}, device);
  return matmul(a, a);
}

TEST(HipLibraries, ABatchOfSvdsKeepsSmallSingularValues) {
  // The rows are orthogonal, so the singular values are their lengths. AᵀA would lose the smaller.
  const std::vector<double> elements{3e-10, 4e-10, -4, 3, -8, 6, 3e-12, 4e-12};
  const auto values = linalg::svdvals(array(elements, {2, 2, 2})).to_vector();
  EXPECT_THAT(values, testing::Pointwise(testing::DoubleNear(1e-14), {5.0, 5e-10, 10.0, 5e-12}));
}

// The stand-in asks for a little over 1 MiB, and aborts if it gets less. Bytes that were taken for
// elements would make that 8 MiB.
TEST(HipLibraries, WorkAreasHaveTheSizeThatTheSolverAsksFor) {
  const Array<double> a = doubled_identities<double>(1, rows),
                      batch = doubled_identities<double>(3, rows);
  reclaim();
  const MemoryLimit limit(6 << 20);
  EXPECT_EQ(linalg::solve(a, a).to_vector(), eye(rows).to_vector());
  EXPECT_EQ(linalg::qr(a).r.to_vector(), a.to_vector());
  EXPECT_TRUE(all_equal(linalg::svdvals(a), 2));
  for (const Array<double>& matrices : {a, batch}) {
    EXPECT_DOUBLE_EQ(linalg::cholesky(matrices).to_vector().back(), std::sqrt(2));
    EXPECT_TRUE(all_equal(linalg::eigvalsh(matrices), 2));
  }
}

TEST(HipLibraries, TheSolverAllocatesNoWorkAreaOfItsOwn) {
  const Array<double> a = doubled_identities<double>(1, rows),
                      batch = doubled_identities<double>(3, rows);
  const auto work = [&] {
    static_cast<void>(linalg::solve(a, a));
    static_cast<void>(linalg::cholesky(batch));
  };
  EXPECT_THAT(log_of(work), testing::AllOf(HasSubstr("getrs\n"), HasSubstr("potrfBatched\n"),
                                           Not(HasSubstr("allocates"))));
}

TEST(HipLibraries, StreamsTakeTurnsAtAHandle) {
  const Array<double> a = doubled_identities<double>(1, 2);
  const std::array<Stream, 2> streams;
  std::vector<Array<double>> products, values;
  for (const Stream& stream : streams) {
    const StreamScope use(stream);
    products.push_back(library_product());
    values.push_back(linalg::svdvals(a));
  }
  // The stand-in runs a stream's work only when it is waited for, so the later goes first.
  for (const int i : {1, 0}) {
    const StreamScope use(streams[i]);
    EXPECT_TRUE(all_equal(products[i], depth));
    EXPECT_ELEMENTS(values[i], 2, 2);
  }
}

TEST(HipLibraries, NoHandleKeepsAStreamThatItsOwnerDestroys) {
  const auto use_libraries = [] {
    EXPECT_TRUE(all_equal(library_product(), depth));
    EXPECT_ELEMENTS(linalg::svdvals(doubled_identities<double>(1, 2)), 2, 2);
  };
  const Device card = default_device();
  void* const runtime = dlopen(std::getenv("HIP_STAND_IN_RUNTIME"), RTLD_NOW);
  const auto create =
      reinterpret_cast<int (*)(void**, unsigned)>(dlsym(runtime, "hipStreamCreateWithFlags"));
  const auto destroy = reinterpret_cast<int (*)(void*)>(dlsym(runtime, "hipStreamDestroy"));
  void* native = nullptr;
  ASSERT_EQ(create(&native, 0), 0);
  {
    const StreamScope use(Stream::adopt(card, native));
    use_libraries();
  }
  ASSERT_EQ(destroy(native), 0);
  use_libraries();
}

TEST(HipLibraries, EachDeviceHasItsOwnHandles) {
  for (const Device card : {device("hip:0"), device("hip:1")}) {
    EXPECT_THAT(log_of([&] { EXPECT_TRUE(all_equal(library_product(card), depth)); }),
                HasSubstr("gemm\n"));
    EXPECT_ELEMENTS(linalg::svdvals(doubled_identities<double>(1, 2).to(card)), 2, 2);
  }
}

TEST(HipLibraries, HipblasMayHaveBeenLoadedUnderAnotherName) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, which has not loaded it yet
  const auto multiply = [] {
    std::filesystem::path file = std::getenv("HIP_STAND_IN_RUNTIME");
    if (dlopen(file.replace_filename("libhip_blas.so").c_str(), RTLD_NOW) == nullptr) std::exit(2);
    std::exit(all_equal(library_product(), depth) ? 0 : 1);
  };
  EXPECT_EXIT(multiply(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace test
