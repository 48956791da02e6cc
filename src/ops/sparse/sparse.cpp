// Sparse matrices, which are built by sorting.
#include "weft/sparse.hpp"

#include "frontend/jit/known.hpp"
#include "ops/evaluation.hpp"
#include "ops/matmul/matrices.hpp"
#include "ops/scatter/scatter.hpp"
#include "ops/sort/op.hpp"
#include "ops/sparse/matrix.hpp"
#include "ops/sparse/merge.hpp"
#include "ops/sparse/pattern.hpp"
#include "ops/statistics/bin_sums.hpp"
#include "support/text.hpp"
#include "weft/indexing.hpp"
#include "weft/statistics.hpp"

namespace weft::detail {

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

Formula keys_of(const SparseFormulas& a) { return rows_of(a).rows() * a.shape[1] + a.columns; }

Formula sums_of_picks(const Formula& runs, const Formula& order, const Formula& values) {
  const Formula ones = broadcast(scalar(true, values->type, "Csr"), order->shape, "Csr");
  return flattened(sparse_product({runs, order, ones}, laid_along(values, 0, 2)));
}

namespace {

/// The keys are ascending positions in row-major order.
SparseTensors from_keys(const Formula& keys, const Formula& values, const Shape& shape, Type index,
                        Place place) {
  check_fits(keys->shape[0], index);
  const Formula starts = search(keys, iota(shape[0] + 1) * shape[1], false);
  return {shape, evaluate(convert(starts, index), place),
          evaluate(convert(call(Op::fmod, keys, shape[1]), index), place), evaluate(values, place)};
}

/// At least one key, in ascending order.
struct SortedKeys {
  SortedKeys(const Formula& unsorted, Place place)
      : keys(materialised(unsorted, place)),
        order(materialised(sort_along(keys, 0, {true, false}), place)) {
    keys = materialised(gather(keys, order, 0), place);
  }

  /// Marks the last of each run of equal keys.
  Formula is_last() const {
    const std::int64_t count = keys->shape[0];
    const Formula changes =
        operate(Op::not_equal, part_along(keys, 0, 1, count), part_along(keys, 0, 0, count - 1));
    return concatenate({changes, broadcast(scalar(true, Type::b8, "Csr"), {1}, "Csr")}, 0);
  }

  Formula keys;
  Formula order;  ///< the original index of each
};

/// A pattern, and the values that each of its entries sums: those from `runs[i]` on in `order`.
struct AssemblyPlan {
  Tensor starts, columns, runs, order;
};

AssemblyPlan assembly_of(const Formula& unsorted, const Shape& shape, Type index, Place place) {
  const SortedKeys sorted(unsorted, place);
  const Selection distinct(sorted.is_last(), place);
  const Formula keys = read(distinct.pick(sorted.keys, place));
  const SparseTensors pattern = from_keys(keys, zeros_of(Type::b8, {0}), shape, index, place);
  const Type wide = sorted.keys->shape[0] > INT32_MAX ? Type::i64 : index;
  const Formula runs =
      concatenate({zeros_of(Type::i64, {1}), read(distinct.positions(place)) + 1}, 0);
  return {capturable(read(pattern.starts), place), capturable(read(pattern.columns), place),
          capturable(convert(runs, wide), place), capturable(convert(sorted.order, wide), place)};
}

/// While tracing, the keys are sorted at once, and the trace only sums the values.
SparseTensors from_known_keys(const Formula& keys, const Formula& values, const Shape& shape,
                              Type index, Place place, const char* operation) {
  const auto plan = derived_once(
      hash_text(text("assembly {} {}", to_string(shape), name_of(index))), {keys}, place, operation,
      [&](const Formulas& known) { return assembly_of(known[0], shape, index, place); });
  return {shape, evaluate(read(plan->starts), place), evaluate(read(plan->columns), place),
          evaluate(sums_of_picks(read(plan->runs), read(plan->order), values), place)};
}

SparseTensors from_unsorted(const Formula& unsorted, const Formula& given, const Shape& shape,
                            Type index, Place place, const char* operation) {
  const std::int64_t count = unsorted->shape[0];
  if (count == 0) return from_keys(unsorted, given, shape, index, place);
  if (is_tracing()) return from_known_keys(unsorted, given, shape, index, place, operation);
  const SortedKeys sorted(unsorted, place);
  const Formula& keys = sorted.keys;
  Formula values = gather(given, sorted.order, 0);
  const Selection distinct(sorted.is_last(), place);
  if (distinct.count() == count) return from_keys(keys, values, shape, index, place);
  values = convert(read(segment_sums(values, distinct.ranks(), distinct.count())), values->type);
  return from_keys(read(distinct.pick(keys, place)), values, shape, index, place);
}

SparseTensors from_merged(const MergedRows& merged, const Shape& shape) {
  const std::int64_t count = merged.entry_count();
  check_fits(count, merged.columns.layout.type);
  const std::vector<Tensor> parts = merged.packed(count);
  return {shape, parts[0], parts[1], parts[2]};
}

/// Whether the CPU should sort the entries by counting, which takes a counter for every column.
bool suits_counting(std::int64_t count, const Shape& shape, Type index) {
  constexpr std::int64_t max_columns_per_entry = 16;
  return count > 0 && shape[0] > 0 && shape[1] > 0 &&
         shape[1] / max_columns_per_entry <= count + shape[0] &&
         (index == Type::i64 || count <= INT32_MAX);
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
  const Term row = checked(rows, shape[0], false, "Csr: the matrix has no row {}."),
             column = checked(columns, shape[1], false, "Csr: the matrix has no column {}.");
  if (is_tracing() || !place.device.is_cpu() || !suits_counting(values->shape[0], shape, index))
    return from_unsorted(row * shape[1] + column, values, shape, index, place, "Csr");
  // A bad position is -1, and is reported only after it has been used.
  const auto in_range = [&](const Term& x) { return convert(call(Op::maximum, x, 0), index); };
  return from_merged(
      merged_repeats(sorted_by_counting(in_range(row), in_range(column), values, shape), place),
      shape);
}

SparseTensors compressed_dense(const Formula& dense, Type index) {
  check_extents(dense->shape, index);
  if (is_tracing()) {
    throw TraceError(
        "Csr: a sparse matrix cannot be made from a dense one while tracing, as its number of "
        "entries depends on data. Give it rows and columns, or make it outside and use with_data.");
  }
  const Place place = place_of(dense);
  const Formula keys = read(flat_positions(dense));
  return from_keys(keys, gather(flattened(dense), keys, 0), dense->shape, index, place);
}

SparseTensors sparse_transpose(const SparseFormulas& a) {
  const SparseRows matrix = transposed(rows_of(a), a.shape[1]);
  const std::vector<Tensor> parts = evaluate_together(
      {matrix.starts, matrix.columns, matrix.values}, place_of_all(a, nullptr, "transpose"));
  return {{a.shape[1], a.shape[0]}, parts[0], parts[1], parts[2]};
}

SparseTensors sparse_sum(const SparseFormulas& a, const SparseFormulas& b, bool subtracts) {
  const char* name = subtracts ? "a - b" : "a + b";
  const Place place = place_of_all(a, b.values, name);
  SparseRows left = rows_of(a), right = rows_of(b);
  if (a.shape != b.shape)
    throw ShapeError(
        text("{}: the shapes {} and {} differ.", name, to_string(a.shape), to_string(b.shape)));
  const Type type = promote(a.values->type, b.values->type), index = a.starts->type;
  left.values = convert(a.values, type);
  right.values = convert(b.values, type);
  const Formula more = subtracts ? operate(Op::negative, right.values) : right.values;
  if (more->shape[0] == 0) return sparse_with(a, left.values);
  if (a.values->shape[0] == 0) return sparse_with(b, more);
  if (is_tracing() || !place.device.is_cpu()) {
    return from_unsorted(concatenate({keys_of(a), keys_of(b)}, 0),
                         concatenate({left.values, more}, 0), a.shape, index, place, name);
  }
  return from_merged(merged_sum(left, right, subtracts, place), a.shape);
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
  SparseRows matrix = rows_of(a);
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
  const Formula factor = convert(columns, type);
  // Only after transposing can a GPU add in a fixed order.
  const Formula product = is_on_left ? sparse_product(matrix, factor)
                          : place.device.is_cpu()
                              ? transposed_product(matrix, a.shape[1], factor)
                              : sparse_product(transposed(matrix, a.shape[1]), factor);
  const Tensor result =
      evaluate(is_on_left || other.rank() == 1 ? product : swapped(product), place);
  return other.rank() == 1 ? reshaped(result, {product->shape[0]}) : result;
}

Tensor sparse_to_dense(const SparseFormulas& a) {
  const Formula keys = keys_of(a);
  check_shape(a.shape, "toarray");
  Formula all = zeros_of(a.values->type, {count_of(a.shape)});
  if (keys->shape[0] > 0) all = scattered(all, keys, a.values, 0, node::Scatter::Mode::distinct);
  return evaluate_together({reshape(all, a.shape)}, place_of_all(a, nullptr, "toarray"))[0];
}

Tensor sparse_diagonal(const SparseFormulas& a) {
  const SparseRows matrix = rows_of(a);
  Formula diagonal = zeros_of(a.values->type, {std::min(a.shape[0], a.shape[1])});
  if (a.values->shape[0] > 0) {
    const Formula entries = diagonal_entries(matrix, diagonal->shape[0]);
    diagonal = choose(is_less(entries, 0), diagonal, gather(a.values, entries, 0));
  }
  return evaluate_together({diagonal}, place_of_all(a, nullptr, "diagonal"))[0];
}

Tensor sparse_totals(const SparseFormulas& a, std::int64_t axis) {
  const SparseRows matrix = rows_of(a);
  const int along = normal_axis(axis, 2, "sum");
  return sums_in_bins(along == 0 ? convert(a.columns, Type::i64) : matrix.rows(), a.values,
                      a.shape[1 - along], place_of_all(a, nullptr, "sum"));
}

}  // namespace weft::detail
