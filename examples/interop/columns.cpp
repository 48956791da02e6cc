// A routine that Fortran calls with its own column-major array. See columns.f90.
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

/// Sums down each column, in place. Fortran's `a(i, j)` is `columns(i - 1, j - 1)`.
extern "C" int accumulate_columns(double* a, int rows, int count) try {
  const View<double> columns = wrap(a, {rows, count}, column_major);
  copy(columns, cumsum(columns.to(default_device()), 0));
  return 0;
} catch (const std::exception& error) {
  // No exception may pass into Fortran.
  std::cerr << error.what() << '\n';
  return 1;
}
