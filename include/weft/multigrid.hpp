// Smoothed-aggregation algebraic multigrid, as a preconditioner for the iterative solvers.
#pragma once

#include "weft/linalg.hpp"
#include "weft/rearrange.hpp"
#include "weft/reduce.hpp"
#include "weft/sparse.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// A smoother makes two Jacobi steps, with Chebyshev's weights for the eigenvalues from 1/6 to 1.
/// The larger would amplify the complex eigenvalues of advection, which gets a milder one.
inline constexpr double small_jacobi_weight = 1.139, large_jacobi_weight = 3.464,
                        mild_jacobi_weight = 1.5;

/// The members of a `linalg::Multigrid`.
struct MultigridTensors {
  struct Level {
    SparseTensors matrix, prolongation, restriction;
    Tensor scale;
    bool is_advective;
  };

  std::vector<Level> levels;
  Tensor inverse;
};
MultigridTensors multigrid_hierarchy(const SparseFormulas& a, Type type);
/// The residual's shape as a matrix.
Shape multigrid_columns(const Shape& residual, std::int64_t rows);

}  // namespace detail

namespace linalg {

/// A hierarchy of ever coarser matrices. Calling it runs one cycle, which approximates the inverse
/// of the first. That is linear, and is Hermitian and definite if the matrix is.
template <class T, class Index = std::int32_t>
struct Multigrid {
  struct Level {
    sparse::Csr<T, Index> matrix;
    sparse::Csr<T, Index> prolongation, restriction;  ///< from and to the next level
    Array<T> scale;     ///< the smoother's factor for each row, as a column
    bool is_advective;  ///< the matrix is far from symmetric
  };

  /// Takes a vector, or a matrix with a residual in each column.
  template <detail::NumericArrays R>
  [[nodiscard]] auto operator()(const R& residual) const {
    using Value = detail::Common<Array<T>, R>;
    const std::int64_t rows = levels.empty() ? inverse.shape(0) : levels[0].matrix.shape(0);
    const Array<Value> b =
        reshape(cast<Value>(residual), detail::multigrid_columns(residual.shape(), rows));
    return reshape(cycle(0, b), residual.shape());
  }

  std::vector<Level> levels;
  Array<T> inverse;  ///< of the coarsest matrix, which follows the last level

 private:
  template <class Value>
  Array<Value> cycle(std::size_t depth, const Array<Value>& b) const {
    if (depth == levels.size()) return sum(inverse(all(), all(), newaxis) * b, 1);
    const Level& level = levels[depth];
    const double first = detail::small_jacobi_weight;
    const double second =
        level.is_advective ? detail::mild_jacobi_weight : detail::large_jacobi_weight;
    Array<Value> x = first * level.scale * b;
    const auto smooth = [&](double weight) {
      x += weight * level.scale * (b - matmul(level.matrix, x));
    };
    smooth(second);
    if (level.prolongation.shape(1) > 0) {
      const Array<Value> coarse = matmul(level.restriction, b - matmul(level.matrix, x));
      Array<Value> correction = cycle(depth + 1, coarse);
      // A second visit keeps the iteration count from growing with the depth. Below the first two
      // levels it would add more launches than it saves.
      if (depth < 2 && depth + 1 < levels.size()) {
        const Array<Value> rest = coarse - matmul(levels[depth + 1].matrix, correction);
        correction += cycle(depth + 1, rest);
      }
      x += matmul(level.prolongation, correction);
    }
    smooth(second);
    smooth(first);
    return x;
  }
};

/// Suits matrices like those of diffusion, whose slowest errors vary smoothly along their large
/// entries. In a traced function the values may be traced, and the positions must follow from
/// arguments and captures.
template <class T, class Index>
[[nodiscard]] auto multigrid(const sparse::Csr<T, Index>& a) {
  using Value = detail::Solved<Array<T>>;
  detail::MultigridTensors parts =
      detail::multigrid_hierarchy(detail::formulas_of(a), detail::type_of<Value>);
  const auto matrix = [](detail::SparseTensors& tensors) {
    return detail::Internals::make<sparse::Csr<Value, Index>>(std::move(tensors));
  };
  Multigrid<Value, Index> made{{}, detail::make_array<Value>(std::move(parts.inverse))};
  made.levels.reserve(parts.levels.size());
  for (detail::MultigridTensors::Level& level : parts.levels) {
    made.levels.push_back({matrix(level.matrix), matrix(level.prolongation),
                           matrix(level.restriction),
                           detail::make_array<Value>(std::move(level.scale)), level.is_advective});
  }
  return made;
}
template <detail::NumericArrays A>
[[nodiscard]] auto multigrid(const A& dense) {
  return multigrid(sparse::Csr<detail::ValueOf<A>>(dense));
}

}  // namespace linalg
}  // namespace weft
#pragma GCC visibility pop
