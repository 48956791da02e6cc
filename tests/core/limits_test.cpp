// The limits of docs/limits.md: requests just inside them work, and those far outside are refused
// under a cap on memory and time. The first step outside is often in the topic's own file.
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support.hpp"
#include "support/file.hpp"
#include "toolchain/process.hpp"

namespace test {
namespace {

constexpr std::int64_t max_elements = std::int64_t{1} << 50;

/// Ones, and then `last`.
Shape of_rank(int rank, const Shape& last = {}) {
  Shape shape;
  shape.resize(rank - last.rank(), 1);
  shape.append(last.data(), last.size());
  return shape;
}

/// Has any shape, in the memory of one element.
template <class T = float>
View<const T> vast(const Shape& shape) {
  return broadcast_to(zeros<T>({}), shape);
}

/// As `einsum`, for a count of operands that is chosen at run time.
Array<int> product_of(int count, const Array<int>& vector) {
  std::string subscripts = "i";
  for (int i = 1; i < count; ++i) subscripts += ",i";
  return detail::make_array<int>(detail::summed_by_labels(
      subscripts + "->i", std::vector(count, detail::formula_of(vector)), Precision::full));
}

/// As `launch`, likewise. The kernel adds 1 to the first element of its last argument.
void launch_with_copies(int count, const Array<int>& array) {
  const std::vector<detail::KernelArgument> arguments(count, {detail::Internals::state(array), {}});
  const auto body = [&](const detail::Symbol* symbols) {
    const auto last = detail::Internals::make<Ref<int>>(symbols[count - 1]);
    if (array.rank() == 1) last(0) += 1;
  };
  const Shape one{1};
  detail::launch_kernel({detail::identify_kernel("", nullptr, __FILE__, __LINE__, {}), arguments,
                         body, nullptr, false, &one, nullptr});
}

std::string npy_start(std::string dictionary, std::size_t length) {
  dictionary.resize(length, ' ');
  std::string start("\x93NUMPY\2\0", 8);
  for (int shift = 0; shift < 32; shift += 8) start += static_cast<char>(length >> shift);
  return start + dictionary;
}

std::string npy_dictionary(const std::string& shape) {
  return "{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + "}";
}

const std::string market_banner = "%%MatrixMarket matrix coordinate real general\n";

class WithinLimits : public testing::Test {
 protected:
  /// Zeros, which take no room on the disk, fill it up to `size`.
  const std::string& file_of(const std::string& contents, std::uintmax_t size = 0) const {
    detail::write_file(path_, contents);
    if (size > 0) std::filesystem::resize_file(path_, size);
    return path_;
  }

 private:
  detail::TemporaryFolder folder_;
  std::string path_ = folder_.path() + "/file";
};

/// Lowers a limit of the process for a scope.
class Cap {
 public:
  Cap(int resource, rlim_t most) : resource_(resource) {
    getrlimit(resource, &usual_);
    const rlimit lower{std::min(most, usual_.rlim_cur), usual_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lower), 0);
  }
  Cap(const Cap&) = delete;
  Cap& operator=(const Cap&) = delete;
  ~Cap() { setrlimit(resource_, &usual_); }

 private:
  int resource_;
  rlimit usual_{};
};

/// A test gets 10 s of processor time and 1 GiB of addresses more than the process has had. A GPU's
/// driver reserves addresses as it likes, so there only the time is capped.
class BeyondLimits : public WithinLimits {
 protected:
  void SetUp() override {
    // Threads and libraries take addresses as they start.
    static_cast<void>(eval(transpose(zeros<float>({1024, 1024}, cpu()))));
    static_cast<void>(version_info());
    time_.emplace(RLIMIT_CPU, std::clock() / CLOCKS_PER_SEC + 10);
    if (!is_memory_capped()) return;
    rlim_t pages = 0;
    ASSERT_TRUE(std::ifstream("/proc/self/statm") >> pages);
    memory_.emplace(RLIMIT_AS, pages * getpagesize() + (rlim_t{1} << 30));
  }
  void TearDown() override { EXPECT_ELEMENTS(arange<int>(3), 0, 1, 2); }

  static bool is_memory_capped() {
    return default_device().is_cpu() || default_device().backend() == Backend::sim;
  }

 private:
  std::optional<Cap> time_, memory_;
};

TEST_F(WithinLimits, OfRank) {
  const Array<int> a = counted<int>(of_rank(32, {2, 2}));
  EXPECT_ELEMENTS(transpose(a) + 1, 1, 3, 2, 4);
  EXPECT_ELEMENTS(sum(a, -1), 1, 5);
  EXPECT_ELEMENTS(tile(a, {2}), 0, 1, 0, 1, 2, 3, 2, 3);
  EXPECT_ELEMENTS(matmul(a, a), 2, 3, 6, 11);
  EXPECT_ELEMENTS(einsum("...,...", a, a), 0, 1, 4, 9);
  const Array<int> product = kron(a, array({1, 10}));
  EXPECT_EQ(product.shape(), of_rank(32, {2, 4}));
  EXPECT_ELEMENTS(product, 0, 0, 1, 10, 2, 20, 3, 30);
  const std::string& path = file_of("");
  save(path, a);
  EXPECT_EQ(load<int>(path).shape(), a.shape());
}

TEST_F(BeyondLimits, OfRank) {
  const auto refuses = testing::ThrowsMessage<ShapeError>(testing::HasSubstr("the limit is 32"));
  Array<float> one = zeros<float>({1});
  float number = 0;
  for (const Shape& shape : {of_rank(33), of_rank(100000)}) {
    EXPECT_THAT([&] { return empty<float>(shape); }, refuses);
    EXPECT_THAT([&] { return reshape(one, shape); }, refuses);
    EXPECT_THAT([&] { return broadcast_to(one, shape); }, refuses);
    EXPECT_THAT([&] { return expand_dims(one, shape); }, refuses);
    EXPECT_THAT([&] { return tile(one, shape); }, refuses);
    EXPECT_THAT([&] { return wrap(&number, shape); }, refuses);
    EXPECT_THAT([&] { return random::Generator(1).bits(shape); }, refuses);
    EXPECT_THAT([&] { one.resize(shape); }, refuses);
    EXPECT_THAT([&] { kernel([](Item /*it*/) {}).launch(shape); }, refuses);
  }
  const Array<int> full_rank = zeros<int>(of_rank(32));
  EXPECT_THAT([&] { return full_rank(newaxis); }, refuses);
  EXPECT_THAT([&] { return stack(std::tie(full_rank, full_rank)); }, refuses);
  EXPECT_THAT([&] { return take(full_rank, full_rank, 0); }, refuses);
  EXPECT_THAT([&] { return tensordot(full_rank, full_rank, 0); }, refuses);
}

TEST_F(WithinLimits, OfSize) {
  const auto largest = broadcast_to(array({1, 2}), {max_elements / 2, 2});
  EXPECT_EQ(largest.size(), max_elements);
  EXPECT_ELEMENTS(largest(-1), 1, 2);
  EXPECT_EQ(zeros<float>({0, max_elements}).size(), 0);
}

TEST_F(BeyondLimits, OfSizeInAnArgument) {
  const auto refuses = testing::ThrowsMessage<ShapeError>(testing::HasSubstr("limit is 2^50"));
  Array<float> two = zeros<float>({2});
  const Array<int> indices = zeros<int>({2});
  for (const std::int64_t n : {max_elements + 1, std::int64_t{1} << 62, INT64_MAX}) {
    EXPECT_THAT([&] { return zeros<float>({0, n}); }, refuses);
    EXPECT_THAT([&] { return arange(n); }, refuses);
    EXPECT_THAT([&] { return arange(0.0, 1.0, 0.5 / static_cast<double>(n)); }, refuses);
    EXPECT_THAT([&] { return linspace(0, 1, n); }, refuses);
    EXPECT_THAT([&] { return eye(n); }, refuses);
    EXPECT_THAT([&] { return broadcast_to(two, {n, 2}); }, refuses);
    EXPECT_THAT([&] { return reshape(two, {n, n, -1}); }, refuses);
    EXPECT_THAT([&] { return tile(two, {n}); }, refuses);
    EXPECT_THAT([&] { return repeat(two, n); }, refuses);
    EXPECT_THAT([&] { return repeat(two, full({2}, n)); }, refuses);
    EXPECT_THAT([&] { return pad(two, {n, n}); }, refuses);
    EXPECT_THAT([&] { return pad(two, {n, n}, PadMode::wrap); }, refuses);
    EXPECT_THAT([&] { return bincount(indices, n); }, refuses);
    EXPECT_THAT([&] { return histogram(two, n); }, refuses);
    EXPECT_THAT([&] { return segment_sum(two, indices, n); }, refuses);
    EXPECT_THAT([&] { return random::Generator(1).permutation(n); }, refuses);
    EXPECT_THAT([&] { return fft::irfft(fft::rfft(two), n); }, refuses);
    EXPECT_THAT([&] { return fft::fftfreq(n); }, refuses);
    EXPECT_THAT([&] { return fft::Ragged<float>({n, n}); }, refuses);
    EXPECT_THAT([&] { two.resize({n}); }, refuses);
    EXPECT_THAT([&] { two.reserve(n); }, refuses);
    EXPECT_THAT([&] { kernel([](Item /*it*/) {}).launch({n, n}); }, refuses);
    float number = 0;
    EXPECT_THAT([&] { return wrap(&number, {n}); }, refuses);
    EXPECT_THAT([&] { return wrap(&number, {2}, {-n}); }, refuses);
  }
  EXPECT_ELEMENTS(two, 0, 0);
}

TEST_F(BeyondLimits, OfSizeInAResult) {
  const auto refuses = testing::ThrowsMessage<ShapeError>(testing::HasSubstr("limit is 2^50"));
  const auto row = vast({1, max_elements}), column = vast({max_elements, 1});
  EXPECT_THAT([&] { return row + column; }, refuses);
  EXPECT_THAT([&] { return concatenate(std::vector(10000, row), 1); }, refuses);
  EXPECT_THAT([&] { return stack(std::tie(row, row)); }, refuses);
  EXPECT_THAT([&] { return pad(row, {1, 1}); }, refuses);
  EXPECT_THAT([&] { return take(row, vast<int>({max_elements}), 0); }, refuses);
  EXPECT_THAT([&] { return reinterpret<std::uint8_t>(column); }, refuses);
  EXPECT_THAT([&] { return meshgrid(row, row); }, refuses);
  EXPECT_THAT([&] { return matmul(column, row); }, refuses);
  EXPECT_THAT([&] { return kron(row, row); }, refuses);
  EXPECT_THAT([&] { return einsum("ai,aj", row, row); }, refuses);
}

TEST_F(BeyondLimits, OfMemory) {
  const auto refuses = testing::Throws<OutOfMemory>();
  const auto all_of_it = vast({max_elements});
  Array<float> two = zeros<float>({2});
  using Widest = std::array<double, 256>;
  EXPECT_REFUSED(empty<Widest>({max_elements}), OutOfMemory, "2.0 EiB");
  EXPECT_REFUSED(all_of_it.to_vector(), OutOfMemory, "to_vector: cannot allocate 4.0 PiB");
  EXPECT_THAT([&] { return all_of_it.to(cpu()); }, refuses);
  EXPECT_THAT([&] { return eval(all_of_it + 1); }, refuses);
  EXPECT_THAT([&] { return cumsum(all_of_it); }, refuses);
  EXPECT_THAT([&] { return sort(all_of_it); }, refuses);
  EXPECT_THAT([&] { return median(all_of_it); }, refuses);
  EXPECT_THAT([&] { return tile(two, {max_elements / 2}); }, refuses);
  EXPECT_THAT([&] { return bincount(full({1}, max_elements - 1)); }, refuses);
  EXPECT_THAT([&] { return random::Generator(1).normal({max_elements}); }, refuses);
  EXPECT_THAT([&] { two.resize({max_elements}); }, refuses);
  EXPECT_THAT([&] { two = all_of_it; }, refuses);
  EXPECT_ELEMENTS(two, 0, 0);
  // Less than the machine has, and more than the cap.
  if (is_memory_capped()) {
    EXPECT_THAT([&] { return vast({1 << 29}).to_vector(); }, refuses);
  }
  EXPECT_REFUSED(to_string(vast(std::vector(32, 2))), ShapeError, "the limit is 2^22");
}

TEST_F(BeyondLimits, OfMemoryInATransform) {
  const auto refuses = testing::Throws<OutOfMemory>();
  for (const char* path : {"", "own"}) {
    const ScopedSetting choice("WEFT_FFT", path);
    for (const std::int64_t length : {max_elements, max_elements - 27}) {  // the second is prime
      const auto x = vast({length});
      EXPECT_THAT([&] { return fft::fft(x); }, refuses);
      EXPECT_THAT([&] { return fft::plan_rfft(x); }, refuses);
      EXPECT_THAT([&] { return fft::Ragged<float>({length}).rfft(x); }, refuses);
    }
  }
}

TEST_F(BeyondLimits, OfMatricesAndWindows) {
  const Array<int> index = zeros<int>({1});
  const Array<float> value = zeros<float>({1});
  using Wide = sparse::Csr<float, std::int64_t>;
  EXPECT_EQ(sparse::Csr<float>(value, index, index, {1, INT32_MAX}).nnz(), 1);
  EXPECT_REFUSED(sparse::Csr<float>(value, index, index, {1, INT32_MAX + 1L}), ShapeError,
                 "32-bit");
  EXPECT_REFUSED(Wide(value, index, index, {INT64_MAX, 1}), ShapeError, "limit is 2^50");
  EXPECT_REFUSED(Wide(value, index, index, {1L << 32, 1L << 32}), ShapeError, "2^63 positions");
  EXPECT_THROW(Wide(value, index, index, {max_elements, 1}), OutOfMemory);
  EXPECT_REFUSED(Wide(value, index, index, {2, max_elements}).toarray(), ShapeError, "2^50");

  const auto matrix = vast({1 << 24, 1 << 24});
  EXPECT_REFUSED(linalg::inv(matrix), Unsupported, "fewer than 2^31 elements");
  EXPECT_REFUSED(linalg::svd(matrix), Unsupported, "fewer than 2^31 elements");
  EXPECT_REFUSED(linalg::svd(vast({1 << 30, 1})), Unsupported, "fewer than 2^31 elements");

  const Array<float> signal = zeros<float>({1, 1, 4});
  EXPECT_REFUSED(nn::conv(signal, signal, {.padding = INT64_MAX}), ShapeError, "below 2^30");
  EXPECT_REFUSED(nn::max_pool(signal, {1 << 30}), ShapeError, "below 2^30");
}

TEST_F(WithinLimits, OfEinsum) {
  EXPECT_ELEMENTS(product_of(64, array({1, -1, 0})), 1, 1, 0);
  const Array<int> a = counted<int>(of_rank(26, {3}));
  std::string all_letters = "abcdefghijklmnopqrstuvwxyz,ABCDEFGHIJKLMNOPQRSTUVWXYZ->Z";
  all_letters.resize(8192, ' ');
  EXPECT_ELEMENTS(einsum(all_letters, a, a), 0, 3, 6);
}

TEST_F(BeyondLimits, OfEinsum) {
  const Array<int> one = zeros<int>({1});
  for (const int count : {65, 4000})
    EXPECT_REFUSED(product_of(count, one), ShapeError, "operands, and the limit is 64");
  for (const char filler : {'i', ' ', ','})
    EXPECT_REFUSED(einsum(std::string(1 << 26, filler), one), ShapeError, "the limit is 8192");
}

TEST_F(WithinLimits, OfFiles) {
  EXPECT_ELEMENTS(load<int>(file_of(npy_start(npy_dictionary("(1,)"), 1 << 20) + "A")), 'A');
  // The reader takes 1 MiB at a time. The first comment puts its CRLF across that edge.
  std::string start = market_banner + "%";
  start.resize((1 << 20) - 1, 'x');
  start += "\r\n%" + std::string((1 << 20) - 1, 'x') + "\r\n1 1 1\r\n";
  EXPECT_ELEMENTS(sparse::mmread<float>(file_of(start + "1 1 2.5")).data(), 2.5);
  EXPECT_REFUSED(sparse::mmread<float>(file_of(start + "1 1 x")), IoError, "line 5: ");
}

TEST_F(BeyondLimits, OfFiles) {
  constexpr std::uintmax_t huge = std::uintmax_t{1} << 36;
  EXPECT_REFUSED(load<int>(file_of(npy_start("", 1048577), huge)), IoError, "the limit is 1048576");
  EXPECT_REFUSED(load<int>(file_of(npy_start(npy_dictionary(to_string(of_rank(20000))), 65536))),
                 IoError, "the limit is 32");
  EXPECT_THROW(load<double>(file_of(npy_start(npy_dictionary("(68000000000,)"), 128), huge)),
               OutOfMemory);

  const auto read = [](const std::string& path) {
    return sparse::mmread<float, std::int64_t>(path);
  };
  for (const std::string& start : {std::string(), market_banner + "%", market_banner + "1 1 1\n"})
    EXPECT_REFUSED(read(file_of(start, huge)), IoError, "the limit is 1048576 bytes");
  EXPECT_REFUSED(read(file_of(market_banner + "9 9 1125899906842624\n")), IoError, "ends after 0");
  EXPECT_REFUSED(read(file_of(market_banner + "1125899906842625 1 0\n")), IoError,
                 "to 1125899906842624");
  // A matrix has one offset more than it has rows.
  EXPECT_REFUSED(read(file_of(market_banner + "1125899906842624 1 0\n")), ShapeError, "2^50");
  EXPECT_THROW(read(file_of(market_banner + "1125899906842623 1 0\n")), OutOfMemory);
  const std::string dense = "%%MatrixMarket matrix array real symmetric\n";
  EXPECT_REFUSED(read(file_of(dense + "2147483648 2147483648\n1\n")), IoError, "ends after 1");
  EXPECT_REFUSED(read(file_of(dense + "4294967296 4294967296\n")), IoError, "to 2147483648");
}

TEST_F(WithinLimits, OfAKernel) {
  Array<int> out = zeros<int>({1024});
  kernel([](GroupItem it, Ref<int> x) {
    const Ref<int> shared = it.local<int>({12, 1024}), own = it.private_array<int>({1024});
    const auto i = it.local_index(0);
    own(i) = cast<int>(i);
    shared(11, i) = own(i);
    it.barrier();
    x(i) = shared(11, 1023 - i);
  }).launch({1024}, {1024}, out);
  EXPECT_EQ(out.to_vector(), listed(1024, [](int i) { return 1023 - i; }));
  launch_with_copies(125, out);
  EXPECT_EQ(out(0).item(), 1024);
}

TEST_F(BeyondLimits, OfAKernel) {
  const auto idle = kernel([](GroupItem /*it*/) {});
  for (const Shape& group : {Shape{33, 32}, Shape{1L << 32, 1L << 32}, Shape{INT64_MAX, 1}})
    EXPECT_REFUSED(idle.launch({1, 1}, group), ShapeError, "from 1 to 1024 items");
  using Widest = std::array<double, 256>;
  const auto shares = kernel([](GroupItem it) { it.local<Widest>({max_elements}); });
  EXPECT_REFUSED(shares.launch({1}, {1}), TraceError, "the limit is 49152");
  const auto keeps = kernel([](Item it) { it.private_array<Widest>({max_elements}); });
  EXPECT_REFUSED(keeps.launch({1}), TraceError, "the limit is 4096");
  const auto hoards = kernel([](GroupItem it) {
    for (;;) it.local<int>({0});
  });
  EXPECT_REFUSED(hoards.launch({1}, {1}), TraceError, "the limit is 49152");
  for (const int count : {126, 100000})
    EXPECT_REFUSED(launch_with_copies(count, zeros<int>({1})), TraceError, "at most 125 arguments");
  EXPECT_REFUSED(launch_with_copies(125, zeros<int>(of_rank(32))), TraceError, "the limit is 4096");
}

}  // namespace
}  // namespace test
