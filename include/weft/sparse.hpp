// Sparse matrices in compressed sparse row (CSR) format, with SciPy's names.
#pragma once

#include "weft/creation.hpp"
#include "weft/detail/entries.hpp"
#include "weft/products.hpp"
#include "weft/tree.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

struct SparseFormulas {
  Shape shape;
  Formula starts, columns, values;
};
struct SparseTensors {
  Shape shape;
  Tensor starts, columns, values;
};

SparseTensors compressed_triplets(const Formula& values, const Formula& rows,
                                  const Formula& columns, const Shape& shape, Type index);
SparseTensors compressed_dense(const Formula& dense, Type index);
SparseTensors load_market(const std::string& path, Type type, Type index, Place place);
/// From the entries of SciPy's `save_npz`, in any of its formats. `prefix` is empty or ends in "/".
SparseTensors load_sparse(EntryReader& file, const std::string& prefix, Type type, Type index,
                          Place place, Conversion conversion);
SparseTensors load_sparse_npz(const std::string& path, Type type, Type index, Place place);
void save_sparse_npz(const std::string& path, const SparseFormulas& a);
SparseTensors sparse_transpose(const SparseFormulas& a);
SparseTensors sparse_sum(const SparseFormulas& a, const SparseFormulas& b, bool subtracts);
SparseTensors sparse_with(const SparseFormulas& a, const Formula& values);
Tensor sparse_times(const SparseFormulas& a, const Formula& dense, bool is_on_left);
SparseTensors sparse_matmul(const SparseFormulas& a, const SparseFormulas& b);
Tensor sparse_to_dense(const SparseFormulas& a);
Tensor sparse_diagonal(const SparseFormulas& a);
Tensor sparse_totals(const SparseFormulas& a, std::int64_t axis);
SparseTensors sparse_bands(const std::vector<Formula>& diagonals, const Shape& offsets,
                           const Shape& shape, Type type, Type index);
SparseTensors sparse_identity(Type type, const Shape& shape, std::int64_t offset, Type index,
                              Place place);
SparseTensors sparse_kron(const SparseFormulas& a, const SparseFormulas& b);
SparseTensors sparse_multiply(const SparseFormulas& a, const SparseFormulas& b);
SparseTensors sparse_scale(const SparseFormulas& a, const Formula& dense);

/// One diagonal in a list of them: a number, a vector, or a braced list.
template <class T>
struct Diagonal {
  template <ArrayOrScalar A>
  requires FitsWithoutCast<A, T> Diagonal(const A& source) : values(formula_as<T>(source)) {}
  Diagonal(std::initializer_list<T> list) : values(formula_of(array(list))) {}

  Formula values;
};
/// The element type of a matrix with such diagonals. Whole numbers in C++ give double.
template <class D>
using DiagonalValue = std::conditional_t<Integer<D>, double, Native<role_of<D>().type>>;

template <class Matrix, class List>
Matrix banded(const List& diagonals, const Shape& offsets, const Shape& shape) {
  using T = typename Matrix::value_type;
  std::vector<Formula> all;
  all.reserve(diagonals.size());
  for (const auto& each : diagonals) all.push_back(Diagonal<T>(each).values);
  return Internals::make<Matrix>(
      sparse_bands(all, offsets, shape, type_of<T>, type_of<typename Matrix::index_type>));
}

template <class Matrix>
SparseFormulas formulas_of(const Matrix& a) {
  return {a.shape(), formula_of(a.indptr()), formula_of(a.indices()), formula_of(a.data())};
}

}  // namespace detail

namespace sparse {

/// A CSR matrix with value semantics, which can be passed to `jit`. Each row's column indices are
/// sorted and unique. `Index` must be able to hold both extents and the number of entries.
template <class T, class Index = std::int32_t>
class Csr {
  static_assert(detail::Numeric<T>, "weft: a sparse matrix holds numbers");
  static_assert(std::is_same_v<Index, std::int32_t> || std::is_same_v<Index, std::int64_t>,
                "weft: the indices of a sparse matrix are std::int32_t or std::int64_t");

 public:
  using value_type = T;
  using index_type = Index;

  /// It cannot be used until another is assigned to it.
  Csr() = default;
  /// From three vectors, in any order. Entries at one position are summed. Waits for their count.
  template <detail::ArrayLike Values, detail::ArrayLike Rows, detail::ArrayLike Columns>
  requires detail::FitsWithoutCast<Values, T> Csr(const Values& values, const Rows& rows,
                                                  const Columns& columns, const Shape& shape)
      : Csr(detail::Internals{}, detail::compressed_triplets(
                                     detail::formula_as<T>(values), detail::indices_of(rows),
                                     detail::indices_of(columns), shape, detail::type_of<Index>)) {}
  /// From the elements that are not 0. Waits for their count.
  template <detail::ArrayLike Dense>
  requires detail::FitsWithoutCast<Dense, T>
  explicit Csr(const Dense& dense)
      : Csr(detail::Internals{},
            detail::compressed_dense(detail::formula_as<T>(dense), detail::type_of<Index>)) {}

  const Shape& shape() const { return shape_; }
  std::int64_t shape(detail::Int axis) const {
    return shape_[detail::normal_axis(axis, shape_.rank(), "shape")];
  }
  /// The stored entries, of which some may be 0.
  std::int64_t nnz() const { return data_.size(); }
  Place place() const { return data_.place(); }
  Device device() const { return data_.device(); }

  /// Row `i` has the entries from `indptr()(i)` up to `indptr()(i + 1)`.
  View<const Index> indptr() const { return indptr_(all()); }
  View<const Index> indices() const { return indices_(all()); }
  View<const T> data() const { return data_(all()); }
  /// The values may be written; the positions may not.
  View<T> data() { return data_(all()); }

  /// The same positions, with other values.
  template <detail::NumericArrays Values>
  [[nodiscard]] auto with_data(const Values& values) const {
    return detail::Internals::make<Csr<detail::ValueOf<Values>, Index>>(
        detail::sparse_with(detail::formulas_of(*this), detail::formula_of(values)));
  }
  [[nodiscard]] Csr to(Place place) const { return weft::to(*this, place); }
  [[nodiscard]] Array<T> toarray() const {
    return detail::make_array<T>(detail::sparse_to_dense(detail::formulas_of(*this)));
  }
  /// The main diagonal, as a dense vector.
  [[nodiscard]] Array<T> diagonal() const {
    return detail::make_array<T>(detail::sparse_diagonal(detail::formulas_of(*this)));
  }
  /// The elementwise product with a number, a dense array or a Csr, as `*` gives it.
  template <class Other>
  [[nodiscard]] auto multiply(const Other& other) const {
    return *this * other;
  }

 private:
  friend struct detail::Internals;
  friend struct Tree<Csr>;

  Csr(detail::Internals /*tag*/, detail::SparseTensors parts)
      : shape_(parts.shape),
        indptr_(detail::make_array<Index>(std::move(parts.starts))),
        indices_(detail::make_array<Index>(std::move(parts.columns))),
        data_(detail::make_array<T>(std::move(parts.values))) {}

  Shape shape_;
  Array<Index> indptr_, indices_;
  Array<T> data_;
};

template <detail::ArrayLike Values, class... More>
Csr(const Values&, const More&...) -> Csr<detail::ValueOf<Values>>;

/// Reads a Matrix Market file, which may be compressed with gzip. Throws IoError, naming the line,
/// at anything that is wrong in it or that `T` cannot hold.
template <class T, class Index = std::int32_t>
[[nodiscard]] Csr<T, Index> mmread(const std::string& path, Place place = default_device()) {
  return detail::Internals::make<Csr<T, Index>>(
      detail::load_market(path, detail::type_of<T>, detail::type_of<Index>, place));
}

/// Reads what SciPy's `save_npz` writes, in any of its formats. Widens to `T`, and throws IoError
/// rather than narrow.
template <class T = double, class Index = std::int32_t>
[[nodiscard]] Csr<T, Index> load_npz(const std::string& path, Place place = default_device()) {
  return detail::Internals::make<Csr<T, Index>>(
      detail::load_sparse_npz(path, detail::type_of<T>, detail::type_of<Index>, place));
}

/// Writes the archive that SciPy's `load_npz` reads. `save(path, a)` does the same.
template <class T, class Index>
void save_npz(const std::string& path, const Csr<T, Index>& a) {
  detail::save_sparse_npz(path, detail::formulas_of(a));
}

/// A matrix with the given diagonals, of which those with positive offsets lie above the main one.
/// A number fills its diagonal. With no shape, it is the square that the first diagonal fits.
/// A list that mixes numbers, Arrays and Exprs gives double, unless `T` is named.
template <class T = double, class Index = std::int32_t>
[[nodiscard]] Csr<T, Index> diags(
    std::initializer_list<detail::Diagonal<std::type_identity_t<T>>> diagonals,
    const Shape& offsets = {0}, const Shape& shape = {}) {
  return detail::banded<Csr<T, Index>>(diagonals, offsets, shape);
}
template <class T = void, class Index = std::int32_t, detail::ArrayOrScalar D>
[[nodiscard]] auto diags(const std::vector<D>& diagonals, const Shape& offsets = {0},
                         const Shape& shape = {}) {
  return detail::banded<Csr<detail::Or<T, detail::DiagonalValue<D>>, Index>>(diagonals, offsets,
                                                                             shape);
}
template <class T = void, class Index = std::int32_t, detail::ArrayOrScalar D>
[[nodiscard]] auto diags(std::initializer_list<D> diagonals, const Shape& offsets = {0},
                         const Shape& shape = {}) {
  return detail::banded<Csr<detail::Or<T, detail::DiagonalValue<D>>, Index>>(diagonals, offsets,
                                                                             shape);
}
/// One diagonal; or, for several offsets, an array with an element or a row for each.
template <class T = void, class Index = std::int32_t, detail::ArrayOrScalar D>
[[nodiscard]] auto diags(const D& diagonals, const Shape& offsets = {0}, const Shape& shape = {}) {
  return detail::banded<Csr<detail::Or<T, detail::DiagonalValue<D>>, Index>>(
      std::span(&diagonals, 1), offsets, shape);
}

/// Ones on a diagonal, which lies above the main one if `diagonal` is positive.
template <class T = double, class Index = std::int32_t>
[[nodiscard]] Csr<T, Index> eye(detail::Int rows, detail::Int columns, detail::Int diagonal = 0,
                                Place place = default_device()) {
  return detail::Internals::make<Csr<T, Index>>(detail::sparse_identity(
      detail::type_of<T>, {rows.value, columns.value}, diagonal, detail::type_of<Index>, place));
}
template <class T = double, class Index = std::int32_t>
[[nodiscard]] Csr<T, Index> eye(detail::Int size, Place place = default_device()) {
  return eye<T, Index>(size, size, 0, place);
}
template <class T = double, class Index = std::int32_t>
[[nodiscard]] Csr<T, Index> identity(detail::Int size, Place place = default_device()) {
  return eye<T, Index>(size, place);
}

/// The Kronecker product, with an entry for each pair of entries.
template <class T, class U, class Index>
[[nodiscard]] auto kron(const Csr<T, Index>& a, const Csr<U, Index>& b) {
  return detail::Internals::make<Csr<detail::Common<Array<T>, Array<U>>, Index>>(
      detail::sparse_kron(detail::formulas_of(a), detail::formulas_of(b)));
}

}  // namespace sparse

template <class T, class Index>
struct Tree<sparse::Csr<T, Index>> {
  static auto parts(const sparse::Csr<T, Index>& a) {
    return std::tuple(a.shape(), a.indptr(), a.indices(), a.data());
  }
  static sparse::Csr<T, Index> build(const Shape& shape, Array<Index> indptr, Array<Index> indices,
                                     Array<T> data) {
    sparse::Csr<T, Index> made;
    made.shape_ = shape;
    made.indptr_ = std::move(indptr);
    made.indices_ = std::move(indices);
    made.data_ = std::move(data);
    return made;
  }
};

/// With a vector or a dense matrix, on either side; a GPU transposes a sparse right side first.
template <class T, class Index, detail::NumericArrays B>
[[nodiscard]] auto matmul(const sparse::Csr<T, Index>& a, const B& b) {
  return detail::make_array<detail::Common<Array<T>, B>>(
      detail::sparse_times(detail::formulas_of(a), detail::formula_of(b), true));
}
template <detail::NumericArrays A, class T, class Index>
[[nodiscard]] auto matmul(const A& a, const sparse::Csr<T, Index>& b) {
  return detail::make_array<detail::Common<A, Array<T>>>(
      detail::sparse_times(detail::formulas_of(b), detail::formula_of(a), false));
}

/// It has an entry wherever there is a term, and the wider of the two types of index. Waits for
/// their count. To be traced, it needs positions that follow from arguments and captures.
template <class T, class I, class U, class J>
[[nodiscard]] auto matmul(const sparse::Csr<T, I>& a, const sparse::Csr<U, J>& b) {
  return detail::Internals::make<
      sparse::Csr<detail::Common<Array<T>, Array<U>>, std::common_type_t<I, J>>>(
      detail::sparse_matmul(detail::formulas_of(a), detail::formulas_of(b)));
}

/// Returns a new matrix rather than a view, because the entries must be sorted again.
template <class T, class Index>
[[nodiscard]] sparse::Csr<T, Index> transpose(const sparse::Csr<T, Index>& a) {
  return detail::Internals::make<sparse::Csr<T, Index>>(
      detail::sparse_transpose(detail::formulas_of(a)));
}

/// A dense Array, with the types of the dense `sum`.
template <class T, class Index>
[[nodiscard]] auto sum(const sparse::Csr<T, Index>& a) {
  return sum(a.data());
}
template <class T, class Index>
[[nodiscard]] decltype(sum(std::declval<Array<T>>())) sum(const sparse::Csr<T, Index>& a,
                                                          detail::Int axis) {
  return detail::make_array<detail::ValueOf<decltype(sum(a))>>(
      detail::sparse_totals(detail::formulas_of(a), axis));
}

namespace sparse {

/// Entries that cancel remain stored as 0. Both operators wait for the count.
template <class T, class U, class Index>
[[nodiscard]] auto operator+(const Csr<T, Index>& a, const Csr<U, Index>& b) {
  return detail::Internals::make<Csr<detail::Common<Array<T>, Array<U>>, Index>>(
      detail::sparse_sum(detail::formulas_of(a), detail::formulas_of(b), false));
}
template <class T, class U, class Index>
[[nodiscard]] auto operator-(const Csr<T, Index>& a, const Csr<U, Index>& b) {
  return detail::Internals::make<Csr<detail::Common<Array<T>, Array<U>>, Index>>(
      detail::sparse_sum(detail::formulas_of(a), detail::formulas_of(b), true));
}
template <class T, class Index>
[[nodiscard]] auto operator-(const Csr<T, Index>& a) {
  return a.with_data(-a.data());
}
/// Only stored entries are scaled, so the others stay 0 even for a NaN factor or a zero divisor.
template <class T, class Index, detail::Weak Number>
[[nodiscard]] auto operator*(const Csr<T, Index>& a, const Number& factor) {
  return a.with_data(a.data() * factor);
}
template <class T, class Index, detail::Weak Number>
[[nodiscard]] auto operator/(const Csr<T, Index>& a, const Number& divisor) {
  return a.with_data(a.data() / divisor);
}
template <detail::Weak Number, class T, class Index>
[[nodiscard]] auto operator*(const Number& factor, const Csr<T, Index>& a) {
  return a * factor;
}

/// The elementwise product, at the positions that both matrices store. Waits for their count.
template <class T, class U, class Index>
[[nodiscard]] auto operator*(const Csr<T, Index>& a, const Csr<U, Index>& b) {
  return detail::Internals::make<Csr<detail::Common<Array<T>, Array<U>>, Index>>(
      detail::sparse_multiply(detail::formulas_of(a), detail::formulas_of(b)));
}
/// The elementwise product with a dense array. The two broadcast, and only stored entries count.
template <class T, class Index, detail::NumericArrays B>
requires(!detail::Weak<B>) [[nodiscard]] auto operator*(const Csr<T, Index>& a, const B& b) {
  return detail::Internals::make<Csr<detail::Common<Array<T>, B>, Index>>(
      detail::sparse_scale(detail::formulas_of(a), detail::formula_of(b)));
}
template <detail::NumericArrays A, class T, class Index>
requires(!detail::Weak<A>) [[nodiscard]] auto operator*(const A& a, const Csr<T, Index>& b) {
  return b * a;
}

}  // namespace sparse

using sparse::kron;

}  // namespace weft
#pragma GCC visibility pop
