// Eigen's matrices and blocks as Views. Only the copies to the device and back move any data.
#include <Eigen/Core>
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

/// For any storage order, and any block or Map.
template <class Matrix>
auto view_of(Matrix&& m) {
  return wrap(m.data(), {m.rows(), m.cols()}, {m.rowStride(), m.colStride()});
}

int main() try {
  const Eigen::MatrixXd a = Eigen::MatrixXd::Random(40, 30);
  Eigen::Matrix<double, 20, 20, Eigen::RowMajor> gram;

  const Array<double> block = view_of(a.block(5, 5, 30, 20)).to(default_device());
  view_of(gram) = matmul(transpose(block), block);

  const Eigen::MatrixXd expected = a.block(5, 5, 30, 20).transpose() * a.block(5, 5, 30, 20);
  std::cout << "matches Eigen: " << std::boolalpha << gram.isApprox(expected) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
