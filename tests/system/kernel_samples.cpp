// Makes kernels for test_generated_code.py to read. Other suites check what they compute.
#include <iostream>
#include <weft/weft.hpp>

namespace {

using namespace weft;
using Complex = std::complex<double>;

template <class T>
void keep(const Array<T>& /*result*/) {}

template <class T>
void scan_and_transpose() {
  const Array<T> a = zeros<T>({512, 512});
  keep(eval(cumsum(reshape(a, {-1}))));
  keep(eval(cumsum(a, 1)));
  keep(eval(cumsum(transpose(a), 1)));
  keep(eval(cumsum(reshape(a, {-1, 16}), 1)));
  keep(eval(a + transpose(a) + transpose(eval(a))));
  keep(eval(sum(a + transpose(a) + transpose(eval(a)), 1)));
  keep(eval(var(a + transpose(a), 1)));
}

template <class T>
void sort_rows() {
  for (const int length : {2000, 50000}) {
    keep(eval(sort(zeros<T>({length}))));
    keep(eval(argsort(zeros<T>({length}))));
  }
}

/// Each schedule that uses local memory, with the types and layouts for which it takes the most.
void largest_tiles() {
  scan_and_transpose<float>();
  scan_and_transpose<Complex>();
  sort_rows<float>();
  sort_rows<double>();
  keep(eval(fft::fft(zeros<std::complex<float>>({2, 134}))));
  keep(eval(fft::fft(zeros<Complex>({2, 134}))));
  const Array<std::int64_t> whole = zeros<std::int64_t>({512, 512});
  Array<double> bins = zeros<double>({4096});
  scatter_add(bins, reshape(whole, {-1}), ones<double>({512 * 512}));
  keep(eval(matmul(zeros<Complex>({70, 70}), zeros<Complex>({70, 70}))));
  keep(eval(argmax(whole + transpose(whole), 0)));
}

/// Each of these is a few instructions, however often it is used.
void remainders() {
  Array<std::int64_t> a = zeros<std::int64_t>({256});
  kernel([](GroupItem it, Ref<std::int64_t> x) {
    for (int i = 0; i < 12; ++i)
      x(it.index(0)) += it.lane() + it.subgroup_index() + (x(it.index(0)) + i) % 7;
  }).launch({256}, {256}, a);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string sample = argc > 1 ? argv[1] : "";
  if (sample == "largest_tiles") largest_tiles();
  if (sample == "remainders") remainders();
  synchronize();
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
