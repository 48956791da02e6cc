// Sparse matrices from diagonals, and from Kronecker and elementwise products.
#include <algorithm>

#include "frontend/jit/known.hpp"
#include "ops/evaluation.hpp"
#include "ops/scatter/scatter.hpp"
#include "ops/sparse/matrix.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

SparseTensors stored_matrix(const SparseFormulas& a, Type index, Place place) {
  const std::vector<Tensor> parts =
      evaluate_together({convert(a.starts, index), convert(a.columns, index), a.values}, place);
  return {a.shape, parts[0], parts[1], parts[2]};
}

SparseFormulas without_entries(const Shape& shape, Type type, Type index) {
  return {shape, zeros_of(index, {shape[0] + 1}), zeros_of(index, {0}), zeros_of(type, {0})};
}

/// The row of each of `count` entries.
Formula entry_rows(const Formula& starts, std::int64_t count) {
  return SparseRows{starts, iota(count), nullptr}.rows();
}

std::int64_t diagonal_length(const Shape& shape, std::int64_t offset) {
  return std::min(shape[0] + std::min<std::int64_t>(offset, 0),
                  shape[1] - std::max<std::int64_t>(offset, 0));
}

/// A diagonal. Its values are a vector of its length, or of one element that fills it.
struct Band {
  std::int64_t offset;
  Formula values;
};

/// The bands are not empty, and their offsets ascend.
SparseTensors from_bands(const std::vector<Band>& bands, const Shape& shape, Type type, Type index,
                         Place place) {
  if (bands.empty()) return stored_matrix(without_entries(shape, type, index), index, place);
  std::vector<std::int64_t> offsets, firsts{0};
  Formulas parts;
  std::int64_t count = 0;
  for (const Band& band : bands) {
    offsets.push_back(band.offset);
    firsts.push_back(firsts.back() + band.values->shape[0]);
    parts.push_back(band.values);
    count += diagonal_length(shape, band.offset);
  }
  check_fits(count, index);
  const auto table = [&](const std::vector<std::int64_t>& list) {
    return read(copied(list.data(), list.size(), Type::i64, {list.size()}, place));
  };
  const Formula offset_of = table(offsets), first_of = table(firsts);

  // Each row has the entries of a range of bands.
  const Term each_row = iota(shape[0] + 1);
  const Formula first_band = search(offset_of, -each_row, false);
  const Formula lengths = search(offset_of, shape[1] - each_row, false) - first_band;
  const Formula starts = convert(scan_along(lengths, 0, Reduction::sum, true), index);

  const Formula rows = entry_rows(starts, count);
  const Formula band = iota(count) + gather(first_band - starts, rows, 0);
  const Formula columns = rows + gather(offset_of, band, 0);
  const Formula at = call(Op::minimum, gather(first_of, band, 0) + call(Op::minimum, rows, columns),
                          gather(first_of, band + 1, 0) - 1);
  return stored_matrix({shape, starts, columns, gather(concatenate(parts, 0), at, 0)}, index,
                       place);
}

/// A vector for each offset, from any of the forms that `diags` takes.
Formulas listed_diagonals(Formulas given, std::size_t count) {
  const auto is_number = [](const Formula& x) { return x->shape.empty(); };
  if (count == 1 && given.size() > 1 && std::ranges::all_of(given, is_number))
    return {stack(given, 0)};
  const int rank = given.size() == 1 ? given[0]->shape.rank() : 0;
  if ((rank == 1 || rank == 2) && given[0]->shape[0] == static_cast<std::int64_t>(count)) {
    const Formula whole = given[0];
    given.clear();
    for (std::int64_t i = 0; i < whole->shape[0]; ++i)
      given.push_back(flattened(part_along(whole, 0, i, i + 1)));
  }
  if (given.size() != count)
    throw ShapeError(text("diags: there are {} offsets for {} diagonals. Give one for each.", count,
                          given.size()));
  for (Formula& diagonal : given) {
    if (diagonal->shape.rank() > 1)
      throw ShapeError(text("diags: a diagonal is a number or a vector, and one has the shape {}.",
                            to_string(diagonal->shape)));
    diagonal = flattened(diagonal);
  }
  return given;
}

std::int64_t checked_product(std::int64_t a, std::int64_t b, const char* operation) {
  if (b > 0 && a > INT64_MAX / b)
    throw ShapeError(text("{}: {} times {} is beyond 64-bit indices.", operation, a, b));
  return a * b;
}

/// Row `i` of `a` and row `p` of `b` give one row, which has a copy of `p` for each entry of `i`.
SparseFormulas kronecker_of(const SparseFormulas& a, const SparseFormulas& b,
                            const char* operation) {
  const Type type = promote(a.values->type, b.values->type), index = a.starts->type;
  const Shape shape{checked_product(a.shape[0], b.shape[0], operation),
                    checked_product(a.shape[1], b.shape[1], operation)};
  const std::int64_t count = checked_product(a.values->shape[0], b.values->shape[0], operation);
  check_extents(shape, index);
  check_fits(count, index);
  if (count == 0) return without_entries(shape, type, index);
  const auto start = [](const SparseFormulas& of, const Term& row) -> Term {
    return convert(gather(of.starts, row, 0), Type::i64);
  };
  const auto start_of_row = [&](const Term& i, const Term& p) {
    const Term length = start(a, call(Op::minimum, i + 1, a.shape[0])) - start(a, i);
    return start(a, i) * b.values->shape[0] + length * start(b, p);
  };
  const Term each_row = iota(shape[0] + 1);
  const Formula starts =
      convert(start_of_row(each_row / b.shape[0], call(Op::fmod, each_row, b.shape[0])), index);

  const Term rows = entry_rows(starts, count);
  const Term i = rows / b.shape[0], p = rows - i * b.shape[0];
  const Term within = iota(count) - gather(starts, rows, 0), length = start(b, p + 1) - start(b, p);
  const Term copy = within / length;
  const Term left = start(a, i) + copy, right = start(b, p) + within - copy * length;
  return {shape, starts, gather(a.columns, left, 0) * b.shape[1] + gather(b.columns, right, 0),
          convert(gather(a.values, left, 0), type) * convert(gather(b.values, right, 0), type)};
}

/// The shape of an elementwise product.
Shape joint_shape(const SparseFormulas& a, const Shape& other) {
  rows_of(a);
  if (other.rank() > 2)
    throw ShapeError(text("multiply: a sparse matrix has two axes, and the other shape is {}.",
                          to_string(other)));
  return broadcast_shapes(a.shape, other, "multiply");
}

/// Repeats the one row or column of a matrix, as broadcasting to the shape would.
SparseFormulas stretched(const SparseFormulas& a, const Shape& shape) {
  if (a.shape == shape) return a;
  const Type index = a.starts->type;
  const Shape copies{a.shape[0] == 1 ? shape[0] : 1, a.shape[1] == 1 ? shape[1] : 1};
  const std::int64_t count = checked_product(copies[0], copies[1], "multiply");
  // The copies carry the entries' numbers, as a product with 1 could change a complex infinity.
  const SparseFormulas ones{copies, convert(iota(copies[0] + 1) * copies[1], index),
                            convert(call(Op::fmod, iota(count), copies[1]), index),
                            zeros_of(Type::i64, {count}) + 1};
  SparseFormulas made =
      kronecker_of(ones, {a.shape, a.starts, a.columns, iota(a.values->shape[0])}, "multiply");
  made.values = gather(a.values, made.values, 0);
  return made;
}

/// The positions that two matrices share, and the number of each among the entries of both.
struct Intersection {
  Tensor starts, columns, left, right;
};

/// Takes the keys of both matrices, and waits for the count.
Intersection intersection_of(const Formulas& keys, const Shape& shape, Type index, Place place) {
  const Formula own = materialised(keys[0], place), other = materialised(keys[1], place);
  const Formula at =
      materialised(call(Op::minimum, search(other, own, false), other->shape[0] - 1), place);
  const Selection shared(is_equal(gather(other, at, 0), own), place);
  const Formula found = read(shared.pick(own, place));
  const Formula starts = search(found, iota(shape[0] + 1) * shape[1], false);
  return {capturable(convert(starts, index), place),
          capturable(convert(call(Op::fmod, found, shape[1]), index), place),
          capturable(read(shared.positions(place)), place),
          capturable(read(shared.pick(at, place)), place)};
}

}  // namespace

SparseTensors sparse_bands(const std::vector<Formula>& diagonals, const Shape& offsets,
                           const Shape& shape, Type type, Type index) {
  const Place place = result_place(diagonals, "diags");
  const Formulas vectors = listed_diagonals(diagonals, offsets.size());
  Shape whole = shape;
  if (whole.empty() && !vectors.empty()) {
    const std::int64_t size = vectors[0]->shape[0] + std::abs(offsets[0]);
    whole = {size, size};
  }
  check_extents(whole, index);
  std::vector<Band> bands;
  for (std::size_t i = 0; i < vectors.size(); ++i) {
    const std::int64_t offset = offsets[i], given = vectors[i]->shape[0];
    const std::int64_t length = diagonal_length(whole, offset);
    if (length < 0)
      throw ShapeError(text("diags: the offset {} is outside a matrix of the shape {}.{}", offset,
                            to_string(whole), shape.empty() ? " Give the shape." : ""));
    if (given < length && given != 1)
      throw ShapeError(
          text("diags: the diagonal at offset {} of the shape {} has {} elements, and "
               "{} were given. Give that many, or one number.",
               offset, to_string(whole), length, given));
    if (std::count(offsets.begin(), offsets.end(), offset) > 1)
      throw ShapeError(text("diags: the offset {} is given twice. Add those diagonals.", offset));
    if (length > 0)
      bands.push_back({offset, part_along(vectors[i], 0, 0, std::min(given, length))});
  }
  std::ranges::sort(bands, {}, &Band::offset);
  return from_bands(bands, whole, type, index, place);
}

SparseTensors sparse_identity(Type type, const Shape& shape, std::int64_t offset, Type index,
                              Place place) {
  check_extents(shape, index);
  const std::int64_t count = diagonal_length(shape, offset);
  if (count <= 0) return stored_matrix(without_entries(shape, type, index), index, place);
  return stored_matrix(
      {shape, clamped(iota(shape[0] + 1) + std::min<std::int64_t>(offset, 0), 0, count),
       iota(count) + std::max<std::int64_t>(offset, 0),
       broadcast(scalar(true, type, "eye"), {count}, "eye")},
      index, place);
}

SparseTensors sparse_kron(const SparseFormulas& a, const SparseFormulas& b) {
  rows_of(a);
  const Place place = place_of_all(a, rows_of(b).values, "kron");
  return stored_matrix(kronecker_of(a, b, "kron"), a.starts->type, place);
}

SparseTensors sparse_multiply(const SparseFormulas& a, const SparseFormulas& b) {
  const Place place = place_of_all(a, rows_of(b).values, "multiply");
  const Shape shape = joint_shape(a, b.shape);
  const SparseFormulas left = stretched(a, shape), right = stretched(b, shape);
  const Type type = promote(a.values->type, b.values->type), index = a.starts->type;
  const SparseFormulas nothing = without_entries(shape, type, index);
  if (left.values->shape[0] == 0 || right.values->shape[0] == 0)
    return stored_matrix(nothing, index, place);
  const Formulas keys{keys_of(left), keys_of(right)};
  const auto find = [&](const Formulas& known) {
    return intersection_of(known, shape, index, place);
  };
  const Intersection both =
      is_tracing()
          ? *derived_once(hash_text(text("intersection {} {}", to_string(shape), name_of(index))),
                          keys, place, "multiply", find)
          : find(keys);
  if (both.left.layout.shape[0] == 0) return stored_matrix(nothing, index, place);
  return stored_matrix({shape, read(both.starts), read(both.columns),
                        convert(gather(left.values, read(both.left), 0), type) *
                            convert(gather(right.values, read(both.right), 0), type)},
                       index, place);
}

SparseTensors sparse_scale(const SparseFormulas& a, const Formula& dense) {
  const Place place = place_of_all(a, dense, "multiply");
  SparseFormulas made = stretched(a, joint_shape(a, dense->shape));
  const Type type = promote(a.values->type, dense->type);
  made.values = convert(made.values, type);
  if (made.values->shape[0] > 0) {
    const Shape extents = with_rank(dense, 2)->shape;
    Formula at = zeros_of(Type::i64, made.columns->shape);
    if (extents[0] > 1) at = rows_of(made).rows() * extents[1];
    if (extents[1] > 1) at = at + made.columns;
    made.values = made.values * convert(gather(flattened(dense), at, 0), type);
  }
  return stored_matrix(made, a.starts->type, place);
}

}  // namespace weft::detail
