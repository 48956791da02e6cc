// A kernel built by nvcc runs between two of Weft's, on Weft's stream, with no wait and no copy.
#include <iostream>
#include <weft/weft.hpp>

bool add_row_numbers(weft::Span<float, 2> matrix, void* stream);

int main() try {
  using namespace weft;
  const Device gpu = device("cuda:0");
  Array<float> a = ones<float>({1000, 300}, gpu);
  if (!add_row_numbers(transpose(a).span<2>(), current_stream(gpu).native()))
    throw Error("the native launch failed");
  const bool right = all(a == 1 + arange<float>(300, gpu)).item();
  std::cout << a(0, range(4)) << '\n';
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
