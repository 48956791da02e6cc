// A tiled transpose, a tiled matrix product and a histogram, each checked against a formula.
#include <iostream>

#include "classic_kernels.hpp"

int main() try {
  using namespace weft;
  constexpr int rows = 70, inner = 45, columns = 100;
  const Array<float> a = reshape(cast<float>(arange(rows * inner) % 7), {rows, inner});
  const Array<float> b = reshape(cast<float>(arange(inner * columns) % 5), {inner, columns});

  Array<float> turned = empty<float>({inner, rows});
  kernel("transpose", classic::tiled_transpose)
      .launch({(rows + 31) / 32 * 8, inner}, {8, 32}, a, turned);
  const bool transposes = all(turned == transpose(a)).item();

  Array<float> product = empty<float>({rows, columns});
  kernel("matmul", classic::tiled_matmul).launch(product.shape(), {16, 16}, a, b, product);
  const bool multiplies = all(product == sum(a(ellipsis, newaxis) * b, 1)).item();

  const Array<std::uint8_t> values = cast<std::uint8_t>(128 + 127 * sin(arange(50000)));
  Array<int> counts = zeros<int>({256});
  kernel("histogram", classic::histogram)
      .launch({(values.size() + 63) / 64}, {256}, values, counts);
  const bool tallies = all(counts == sum(values == arange(256)(all(), newaxis), 1)).item();

  std::cout << std::boolalpha << "transpose " << transposes << ", matmul " << multiplies
            << ", histogram " << tallies << '\n';
  return transposes && multiplies && tallies ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
