// Sparse matrices, which are built by sorting. Only their product has a kernel of its own.
#include "weft/sparse.hpp"

#include "ops/evaluation.hpp"
#include "ops/matmul/matrices.hpp"
#include "ops/scatter/scatter.hpp"
#include "ops/sort/op.hpp"
#include "ops/sparse/product.hpp"
#include "support/text.hpp"
#include "weft/indexing.hpp"
#include "weft/statistics.hpp"

namespace weft::detail {
namespace {

SparseRows rows_of(const SparseFormulas& a) {
  if (a.shape.rank() != 2 || a.starts->shape != Shape{a.shape[0] + 1} ||
      a.columns->shape != a.values->shape)
    throw Error("sparse::Csr: this one is empty, or was moved from. Assign it a matrix.");
  return {a.starts, a.columns, a.values};
}

Place place_of_all(const SparseFormulas& a, const Formula& more, const char* operation) {
  return result_place({a.starts, a.columns, a.values, more}, operation);
}

void check_fits(std::int64_t count, Type index) {
  if (index == Type::i32 && count > INT32_MAX)
    throw ShapeError(text("Csr: {} is beyond 32-bit indices. Use Csr<T, std::int64_t>.", count));
}

void check_extents(const Shape& shape, Type index) {
  if (shape.rank() != 2)
    throw ShapeError(text("Csr: a matrix has two extents, and the shape is {}.", to_string(shape)));
  for (const std::int64_t extent : shape) {
    check_shape({extent}, "Csr");
    check_fits(extent, index);
  }
  if (shape[1] > 0 && shape[0] > INT64_MAX / shape[1])
    throw ShapeError(text("Csr: the shape {} has more than 2^63 positions.", to_string(shape)));
}

void refuse_in_trace(const char* operation) {
  if (!is_tracing()) return;
  throw TraceError(text(
      "{}: a sparse matrix cannot be made while tracing, as its number of entries depends on data. "
      "Make it outside and pass it in; with_data gives it new values at the same positions.",
      operation));
}

/// The keys are ascending positions in row-major order.
SparseTensors from_keys(const Formula& keys, const Formula& values, const Shape& shape, Type index,
                        Place place) {
  check_fits(keys->shape[0], index);
  const Formula starts = search(keys, iota(shape[0] + 1) * shape[1], false);
  return {shape, evaluate(convert(starts, index), place),
          evaluate(convert(call(Op::fmod, keys, shape[1]), index), place), evaluate(values, place)};
}

SparseTensors from_unsorted(const Formula& unsorted, const Formula& given, const Shape& shape,
                            Type index, Place place, const char* operation) {
  const std::int64_t count = unsorted->shape[0];
  if (count == 0) return from_keys(unsorted, given, shape, index, place);
  refuse_in_trace(operation);
  Formula keys = materialised(unsorted, place);
  const Formula order = materialised(sort_along(keys, 0, {true, false}), place);
  keys = materialised(gather(keys, order, 0), place);
  Formula values = gather(given, order, 0);
  const Formula changes =
      operate(Op::not_equal, part_along(keys, 0, 1, count), part_along(keys, 0, 0, count - 1));
  const Formula is_last =
      concatenate({changes, broadcast(scalar(true, Type::b8, "Csr"), {1}, "Csr")}, 0);
  const Selection distinct(is_last, place);
  if (distinct.count() == count) return from_keys(keys, values, shape, index, place);
  values = convert(read(segment_sums(values, distinct.ranks(), distinct.count())), values->type);
  return from_keys(read(distinct.pick(keys, place)), values, shape, index, place);
}

Formula keys_of(const SparseFormulas& a) { return rows_of(a).rows() * a.shape[1] + a.columns; }

SparseRows transposed(const SparseFormulas& a) {
  const SparseRows matrix = rows_of(a);
  const Type index = a.starts->type;
  const Formula order = sort_along(a.columns, 0, {true, false});
  return {convert(search(gather(a.columns, order, 0), iota(a.shape[1] + 1), false), index),
          convert(gather(matrix.rows(), order, 0), index), gather(a.values, order, 0)};
}

Tensor placed_values(const SparseFormulas& a, const Formula& positions, const Shape& shape,
                     const char* operation) {
  check_shape(shape, operation);
  Formula all = zeros_of(a.values->type, {count_of(shape)});
  if (positions->shape[0] > 0)
    all = scattered(all, positions, a.values, 0, node::Scatter::Mode::distinct);
  return evaluate_together({reshape(all, shape)}, place_of_all(a, nullptr, operation))[0];
}

}  // namespace

SparseTensors compressed_triplets(const Formula& values, const Formula& rows,
                                  const Formula& columns, const Shape& shape, Type index) {
  const Place place = result_place({values, rows, columns}, "Csr");
  check_extents(shape, index);
  if (values->shape.rank() != 1 || rows->shape != values->shape ||
      columns->shape != values->shape) {
    throw ShapeError(text(
        "Csr: the values, rows and columns must be vectors of one length, and are {}, {} and {}.",
        to_string(values->shape), to_string(rows->shape), to_string(columns->shape)));
  }
  const Term keys = checked(rows, shape[0], false, "Csr: the matrix has no row {}.") * shape[1] +
                    checked(columns, shape[1], false, "Csr: the matrix has no column {}.");
  return from_unsorted(keys, values, shape, index, place, "Csr");
}

SparseTensors compressed_dense(const Formula& dense, Type index) {
  check_extents(dense->shape, index);
  refuse_in_trace("Csr");
  const Place place = place_of(dense);
  const Formula keys = read(flat_positions(dense));
  return from_keys(keys, gather(flattened(dense), keys, 0), dense->shape, index, place);
}

SparseTensors sparse_transpose(const SparseFormulas& a) {
  const SparseRows matrix = transposed(a);
  const std::vector<Tensor> parts = evaluate_together(
      {matrix.starts, matrix.columns, matrix.values}, place_of_all(a, nullptr, "transpose"));
  return {{a.shape[1], a.shape[0]}, parts[0], parts[1], parts[2]};
}

SparseTensors sparse_sum(const SparseFormulas& a, const SparseFormulas& b, bool subtracts) {
  const char* name = subtracts ? "a - b" : "a + b";
  const Place place = place_of_all(a, b.values, name);
  const Formula keys = concatenate({keys_of(a), keys_of(b)}, 0);
  if (a.shape != b.shape)
    throw ShapeError(
        text("{}: the shapes {} and {} differ.", name, to_string(a.shape), to_string(b.shape)));
  const Formula more = convert(b.values, promote(a.values->type, b.values->type));
  return from_unsorted(keys,
                       concatenate({a.values, subtracts ? operate(Op::negative, more) : more}, 0),
                       a.shape, a.starts->type, place, name);
}

SparseTensors sparse_with(const SparseFormulas& a, const Formula& values) {
  const Place place = place_of_all(a, values, "with_data");
  if (values->shape != rows_of(a).columns->shape)
    throw ShapeError(text("with_data: the matrix has {} entries, and the values have the shape {}.",
                          a.columns->shape[0], to_string(values->shape)));
  return {a.shape, evaluate(a.starts, place), evaluate(a.columns, place), evaluate(values, place)};
}

Tensor sparse_times(const SparseFormulas& a, const Formula& dense, bool is_on_left) {
  const Place place = place_of_all(a, dense, "matmul");
  SparseRows matrix = is_on_left ? rows_of(a) : transposed(a);
  const Shape& other = dense->shape;
  if (other.empty() || other.rank() > 2 ||
      (is_on_left ? other[0] != a.shape[1] : other.back() != a.shape[0])) {
    throw ShapeError(
        text("matmul: a sparse matrix takes a vector or a matrix with the same inner extent, and "
             "got {} by {}.",
             to_string(is_on_left ? a.shape : other), to_string(is_on_left ? other : a.shape)));
  }
  const Type type = promote(a.values->type, dense->type);
  matrix.values = convert(matrix.values, type);
  const Formula columns = other.rank() == 1 ? reshape(dense, {other[0], 1})
                          : is_on_left      ? dense
                                            : swapped(dense);
  const Formula product = sparse_product(matrix, convert(columns, type));
  const Tensor result =
      evaluate(is_on_left || other.rank() == 1 ? product : swapped(product), place);
  return other.rank() == 1 ? reshaped(result, {matrix.height()}) : result;
}

Tensor sparse_to_dense(const SparseFormulas& a) {
  return placed_values(a, keys_of(a), a.shape, "toarray");
}

Tensor sparse_diagonal(const SparseFormulas& a) {
  const Formula rows = rows_of(a).rows();
  return placed_values(a, choose(is_equal(rows, a.columns), rows, -1),
                       {std::min(a.shape[0], a.shape[1])}, "diagonal");
}

Tensor sparse_totals(const SparseFormulas& a, std::int64_t axis) {
  const Formula rows = rows_of(a).rows();
  const int along = normal_axis(axis, 2, "sum");
  return segment_sums(a.values, along == 0 ? a.columns : rows, a.shape[1 - along]);
}

}  // namespace weft::detail
