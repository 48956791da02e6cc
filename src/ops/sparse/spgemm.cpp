// Finds the pattern of a product of sparse matrices, and holds the rules of its values.
#include "ops/sparse/spgemm.hpp"

#include "frontend/jit/known.hpp"
#include "ops/evaluation.hpp"
#include "ops/matmul/contraction.hpp"
#include "ops/sparse/host_pattern.hpp"
#include "ops/sparse/matrix.hpp"
#include "ops/statistics/bin_sums.hpp"

namespace weft::detail {
namespace {

struct ProductSizes {
  std::int64_t width, terms, longest_left_row;
};

/// The operands are those of `schedule_product_values`. Its derivatives, batches and export are
/// those of its decomposition.
class ProductValuesOp final : public OpDefWith<ProductSizes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "matmul"; }
  Inferred infer(std::span<const Formula> in) const override {
    const Type type = in[2]->type;
    return {kind_of(type) >= Kind::floating ? wide_type(type) : type, in[7]->shape};
  }

  /// Lists the terms, and adds each to the entry at its position.
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    const SparseRows a{in[0], in[1], in[2]}, b{in[3], in[4], in[5]}, c{in[6], in[7], nullptr};
    const auto at = [](const Formula& indices, const Formula& entries) -> Term {
      return convert(gather(indices, convert(entries, Type::i64), 0), Type::i64);
    };
    const Term row_ends = at(b.starts, a.columns + 1);
    const Formula ends = scan_along(row_ends - at(b.starts, a.columns), 0, Reduction::sum, false);
    const Formula left = search(ends, iota(terms), true);
    const Formula right = iota(terms) + at(row_ends - ends, left);
    const Formula entries = search(c.rows() * width + c.columns,
                                   at(a.rows(), left) * width + at(b.columns, right), false);
    const Formula products = convert(gather(a.values, left, 0), node->type) *
                             convert(gather(b.values, right, 0), node->type);
    return flattened(bin_sums(entries, laid_along(products, 0, 2), node->shape[0], node->type));
  }

  /// On a GPU, one item walks a whole row of the left factor for each entry. If a row is very long,
  /// sorting the terms is faster, provided that they take little more memory than the matrices.
  Formula select_implementation(const Formula& node, Device device) const override {
    constexpr std::int64_t max_walk = 1 << 13, max_terms_per_entry = 8;
    const auto& in = node->operands;
    const std::int64_t entries = in[1]->shape[0] + in[4]->shape[0] + in[7]->shape[0];
    const bool sorts =
        !device.is_cpu() && longest_left_row > max_walk && terms <= max_terms_per_entry * entries;
    return sorts ? decompose(node) : nullptr;
  }
  Traits traits() const override { return {.has_known_traffic = false}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_product_values(buffers, terms, target, plan);
  }
};

struct LongestAndSize {
  std::int64_t longest, size;
  Type index;
};

/// The operands are those of `schedule_product_rows`. It runs only untraced, so it needs no other
/// rules.
class ProductRowsOp final : public OpDefWith<LongestAndSize> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "matmul"; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {index, {size}}; }
  Traits traits() const override { return {.has_known_traffic = false}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_product_rows(buffers, longest, target, plan);
  }
};

[[noreturn]] void refuse_product_size() {
  throw ShapeError(
      "matmul: the product has more entries than 32-bit indices can count. Make either factor a "
      "Csr<T, std::int64_t>.");
}

/// The sum and the maximum of a vector of counts, with one wait.
std::array<std::int64_t, 2> total_and_most(const Formula& counts, Place place) {
  const Formula wide = convert(counts, Type::i64);
  const Formula both = concatenate({reduce(Reduction::sum, wide, std::nullopt, 0),
                                    reduce(Reduction::max, wide, std::nullopt, 0)},
                                   0);
  std::array<std::int64_t, 2> found{};
  read_out(materialised(both, place), found.data());
  return found;
}

/// None if a row is too long for local memory, or a factor has no entries.
std::optional<ProductPattern> pattern_on_gpu(Formulas parts, std::int64_t width, Type index,
                                             Place place) {
  if (width > INT32_MAX || parts[1]->shape[0] == 0 || parts[3]->shape[0] == 0) return std::nullopt;
  const std::int64_t height = parts[0]->shape[0] - 1;
  const Term inner = convert(parts[1], Type::i64);
  const auto [terms, longest_of_b] =
      total_and_most(Term(gather(parts[2], inner + 1, 0)) - gather(parts[2], inner, 0), place);
  if (terms == 0 || longest_of_b > max_hashed_row) return std::nullopt;
  const std::int64_t longest_of_a = total_and_most(
      Term(part_along(parts[0], 0, 1, height + 1)) - part_along(parts[0], 0, 0, height), place)[1];

  const Formula lengths = materialised(
      make_op<ProductRowsOp>({std::min(longest_of_a * longest_of_b, width), height, index}, parts),
      place);
  const auto [count, longest] = total_and_most(lengths, place);
  if (index == Type::i32 && count > INT32_MAX) refuse_product_size();
  if (longest > max_hashed_row) return std::nullopt;
  const Tensor starts = capturable(
      scan_along(concatenate({lengths, zeros_of(index, {1})}, 0), 0, Reduction::sum, true), place);
  parts.push_back(read(starts));
  return ProductPattern{starts,
                        capturable(make_op<ProductRowsOp>({longest, count, index}, parts), place),
                        width, terms, longest_of_a};
}

/// `parts` are the starts and the columns of each factor.
template <class Index>
ProductPattern pattern_on_host(const Formulas& parts, std::int64_t width, Place place) {
  const HostPattern<Index> b{{parts[2], place}, {parts[3], place}, width};
  const HostPattern<Index> a{{parts[0], place}, {parts[1], place}, b.height()};
  const auto made = pattern_of_product(a, b, std::numeric_limits<Index>::max());
  if (!made) refuse_product_size();
  return {made->starts.at(place), made->columns.at(place), width, terms_of_product(a, b),
          a.longest_row()};
}

}  // namespace

SparseRows product_with_pattern(const SparseRows& a, const SparseRows& b,
                                const ProductPattern& pattern) {
  const Type type = a.values->type, computed = is_half(type) ? Type::f32 : type;
  const Formula starts = read(pattern.starts), columns = read(pattern.columns);
  if (pattern.terms == 0) return {starts, columns, zeros_of(type, {0})};
  const Formula sums =
      make_op<ProductValuesOp>({pattern.width, pattern.terms, pattern.longest_left_row},
                               {a.starts, a.columns, convert(a.values, computed), b.starts,
                                b.columns, convert(b.values, computed), starts, columns});
  return {starts, columns, convert(sums, type)};
}

SparseTensors sparse_matmul(const SparseFormulas& a, const SparseFormulas& b) {
  SparseRows left = rows_of(a), right = rows_of(b);
  const Place place = place_of_all(a, b.values, "matmul");
  if (a.shape[1] != b.shape[0])
    throw ShapeError(text("matmul: the inner extents of the sparse matrices {} and {} differ.",
                          to_string(a.shape), to_string(b.shape)));
  const Shape shape{a.shape[0], b.shape[1]};
  const Type index = promote(a.starts->type, b.starts->type);
  check_extents(shape, index);
  const Type type = promote(a.values->type, b.values->type);
  left.values = convert(a.values, type);
  right.values = convert(b.values, type);

  const auto find_pattern = [&](const Formulas& parts) {
    const std::optional<ProductPattern> found =
        place.device.is_cpu() ? std::nullopt : pattern_on_gpu(parts, shape[1], index, place);
    if (found) return *found;
    return index == Type::i32 ? pattern_on_host<std::int32_t>(parts, shape[1], place)
                              : pattern_on_host<std::int64_t>(parts, shape[1], place);
  };
  const Formulas parts{a.starts, a.columns, b.starts, b.columns};
  if (!is_tracing()) {
    const ProductPattern pattern = find_pattern(parts);
    return {shape, pattern.starts, pattern.columns,
            evaluate(product_with_pattern(left, right, pattern).values, place)};
  }
  const SparseRows made = product_with_pattern(
      left, right,
      *derived_once(hash_text(text("matmul {}", shape[1])), parts, place, "matmul", find_pattern));
  return {shape, evaluate(made.starts, place), evaluate(made.columns, place),
          evaluate(made.values, place)};
}

}  // namespace weft::detail
