// Jacobi's method, in the parallel order of R. Brent and F. Luk (1985). One group takes a matrix.
#include "ops/lobpcg/small_eigh.hpp"

#include <cfloat>

#include "device/runtime/context.hpp"
#include "kernel/program_builder.hpp"
#include "ops/kernel/op.hpp"
#include "ops/linalg/factorisation.hpp"
#include "passes/autodiff/special_functions.hpp"
#include "support/integers.hpp"

namespace weft::detail {
namespace {

class JacobiKernel {
 public:
  /// With no target, one item does all the work, and the kernel can be exported.
  JacobiKernel(const Formula& matrices, const Target* target)
      : type_(matrices->type),
        count_(matrices->shape[0]),
        n_(matrices->shape[1]),
        pairs_(divide_up(n_, 2)),
        items_(target != nullptr ? std::min<std::int64_t>(round_up(pairs_ * pairs_, 64), 512) : 1),
        operands_{matrices, unwritten(type_, {count_, n_ + 1, n_})},
        out_({"jacobi_eigh", "lobpcg", false, false,
              target != nullptr
                  ? portable::Grid({count_, items_}, {1, items_}, target->subgroup_width)
                  : portable::Grid({count_}, {}, 32)}),
        matrix_(out_.grid().index[0]),
        item_(target != nullptr ? out_.grid().local_index[1] : portable::integer(0)) {
    for (const Formula& x : operands_)
      out_.add_array({portable::Array::Space::operand, x->type, x->shape});
    // The planes hold the matrix, the vectors, and the cosines and sines of one round.
    const Shape shape{4 * pairs_ + 2, 2 * pairs_};
    const bool is_local = target != nullptr && count_of(shape) * size_of(type_) <= 32 << 10;
    if (!is_local) operands_.push_back(unwritten(type_, stacked_shape(count_, shape)));
    out_.add_array(is_local ? portable::Array{portable::Array::Space::local, type_, shape}
                            : portable::Array{portable::Array::Space::operand, type_,
                                              operands_.back()->shape});
  }

  Formula result() && {
    const std::int64_t size = 2 * pairs_;
    // An odd size gets one more row and column, of zeros, which no rotation touches.
    in_parallel(size, size, [&](const Term& i, const Term& j) {
      const Term inside = is_less(call(Op::maximum, i, j), n_);
      set(i, j,
          choose(inside, load({given, {matrix_, choose(inside, i, 0), choose(inside, j, 0)}}), 0));
      set(i + size, j, convert(is_equal(i, j), type_));
    });
    constexpr int max_sweeps = 30;
    out_.loop_until(portable::integer(max_sweeps), [&](const Formula& /*sweep*/) {
      set(2 * size + 1, 0, scalar(0, type_, "lobpcg"));
      synchronise();
      out_.loop(portable::integer(size - 1), [&](const Formula& round) { rotate(round); });
      Formula is_diagonal = is_equal(get(2 * size + 1, 0), 0);
      synchronise();
      return is_diagonal;
    });
    in_parallel(1, n_, [&](const Term& /*row*/, const Term& j) { write_column(j); });
    return launched(std::move(out_).finish(), operands_, {results}).results[results];
  }

 private:
  enum Id : portable::ArrayId { given, results, scratch };

  void synchronise() {
    if (items_ > 1) out_.barrier();
  }
  /// Shares the points among the items, and waits for them all.
  void in_parallel(std::int64_t rows, std::int64_t columns,
                   const std::function<void(const Term&, const Term&)>& body) {
    out_.loop(portable::integer(divide_up(rows * columns, items_)), [&](const Formula& turn) {
      const Term point = Term(turn) * items_ + item_;
      out_.when(is_less(point, rows * columns), [&] {
        body(call(Op::floor_divide, point, columns), call(Op::mod, point, columns));
      });
    });
    synchronise();
  }

  Term load(portable::Access access) {
    const Term real = out_.load(access, Type::f64);
    access.offset = sizeof(double);
    return is_complex(type_) ? call(Op::make_complex, real, out_.load(access, Type::f64)) : real;
  }
  void store(portable::Access access, const Term& z) {
    out_.store(access, call(Op::real, z));
    access.offset = sizeof(double);
    if (is_complex(type_)) out_.store(access, call(Op::imag, convert(z, type_)));
  }
  portable::Access element(const Term& i, const Term& j) const {
    portable::Access access{scratch, {portable::integer(0) + i, portable::integer(0) + j}};
    if (out_.array(scratch).shape.rank() == 3)
      access.indices.insert(access.indices.begin(), matrix_);
    return access;
  }
  Term get(const Term& i, const Term& j) { return load(element(i, j)); }
  Term get_real(const Term& i, const Term& j) { return out_.load(element(i, j), Type::f64); }
  void set(const Term& i, const Term& j, const Term& z) { store(element(i, j), z); }

  /// The two rows that meet at a table of a round-robin tournament.
  std::array<Term, 2> rows_of(const Term& round, const Term& table) const {
    const std::int64_t last = 2 * pairs_ - 1;
    const auto wrapped = [&](const Term& x) { return choose(is_less(x, last), x, x - last); };
    return {wrapped(round + table),
            choose(is_equal(table, 0), last, wrapped(round + last - table))};
  }

  /// Applies one rotation for each table, which clears the element that joins its rows.
  void rotate(const Term& round) {
    const std::int64_t size = 2 * pairs_;
    in_parallel(1, pairs_, [&](const Term& /*row*/, const Term& table) {
      const auto [p, q] = rows_of(round, table);
      const Term a = get_real(p, p), d = get_real(q, q), b = get(p, q);
      const Term square = squared_magnitude(b), half = 0.5 * (d - a);
      const Term is_needed =
          is_less(DBL_EPSILON * DBL_EPSILON * call(Op::abs, a * d) + 1e-40, square);
      const Term root = call(Op::copysign, call(Op::sqrt, half * half + square), half);
      const Term ratio = choose(is_needed, 1 / (half + root), 0);
      const Term cosine = call(Op::rsqrt, 1 + square * ratio * ratio);
      set(2 * size, table, cosine);
      set(2 * size, table + pairs_, b * (ratio * cosine));
      out_.when(is_needed, [&] { set(2 * size + 1, 0, scalar(1, type_, "lobpcg")); });
    });
    in_parallel(pairs_, pairs_, [&](const Term& down, const Term& across) {
      const auto turned = [&](const Term& table, const Term& u, const Term& v, bool are_rows) {
        const Term c = get_real(2 * size, table), sine = get(2 * size, table + pairs_);
        const Term s = are_rows ? call(Op::conj, sine) : sine;
        return std::array{c * u - call(Op::conj, s) * v, s * u + c * v};
      };
      const auto rows = rows_of(round, down), columns = rows_of(round, across);
      const auto turned_row = [&](const Term& i) {
        const Term u = get(i, columns[0]), v = get(i, columns[1]);
        return turned(across, u, v, false);
      };
      const auto upper = turned_row(rows[0]), lower = turned_row(rows[1]);
      const std::array vectors{turned_row(rows[0] + size), turned_row(rows[1] + size)};
      for (int j = 0; j < 2; ++j) {
        const auto both = turned(down, upper[j], lower[j], true);
        for (int i = 0; i < 2; ++i) {
          set(rows[i], columns[j], i == j ? both[i] : choose(is_equal(down, across), 0, both[i]));
          set(rows[i] + size, columns[j], vectors[i][j]);
        }
      }
    });
  }

  /// The column goes to its place in the ascending order, with its value below it.
  void write_column(const Term& j) {
    const Term value = get_real(j, j);
    const portable::ArrayId before = out_.variable(portable::integer(0));
    out_.loop(portable::integer(n_), [&](const Formula& i) {
      const Term other = get_real(i, i);
      const Term is_before = is_less(other, value) | (is_equal(other, value) & is_less(i, j));
      out_.assign(before, out_.read(before) + convert(is_before, Type::i64));
    });
    const Formula place = out_.read(before);
    out_.loop(portable::integer(n_), [&](const Formula& i) {
      store({results, {matrix_, i, place}}, get(Term(i) + 2 * pairs_, j));
    });
    store({results, {matrix_, portable::integer(n_), place}}, value);
  }

  Type type_;
  std::int64_t count_, n_, pairs_, items_;
  Formulas operands_;
  portable::Builder out_;
  Formula matrix_, item_;
};

struct SmallEighAttributes {};

/// (matrices): for each, its vectors as columns, and its values in one more row.
class SmallEighOp final : public OpDefWith<SmallEighAttributes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "eigh"; }
  Inferred infer(std::span<const Formula> in) const override {
    const Shape& shape = in[0]->shape;
    return {in[0]->type, {shape[0], shape[1] + 1, shape[2]}};
  }
  Formula decompose(const Formula& node) const override {
    return JacobiKernel(node->operands[0], nullptr).result();
  }
  Formulas batch(const BatchStep& step) const override {
    return {split_from(make_op<SmallEighOp>({}, {merged_into(step.batched(0), 0)}), 0, step.count)};
  }

  Formula select_implementation(const Formula& node, Device device) const override {
    // Beyond this, the library's use of the whole device outweighs a wait for it.
    constexpr std::int64_t max_jacobi_rows = 96;
    const Formula& a = node->operands[0];
    const std::int64_t count = a->shape[0], rows = a->shape[1];
    const bool suits_library = device.is_cpu() || rows > max_jacobi_rows;
    if (!suits_library || !has_library(Service::factorings, device.backend())) {
      const Target& target = context_of(device).driver().info().target;
      return JacobiKernel(a, device.is_cpu() ? nullptr : &target).result();
    }
    const Formulas made = call_routine({.kind = Factoring::Kind::eigh, .with_vectors = true},
                                       {swapped(a), unwritten(Type::f64, {count, rows})});
    return concatenate({swapped(made[0]), convert(reshape(made[2], {count, 1, rows}), a->type)}, 1);
  }
};

}  // namespace

Eigenpairs small_eigh(const Formula& matrix) {
  const std::int64_t n = matrix->shape[0];
  const Formula finite = choose(call(Op::isfinite, matrix), matrix, 0);
  const Formula hermitian = 0.5 * (finite + adjoint_of(finite));
  const Formula both = reshape(make_op<SmallEighOp>({}, {with_rank(hermitian, 3)}), {n + 1, n});
  return {flattened(call(Op::real, part_along(both, 0, n, n + 1))), part_along(both, 0, 0, n)};
}

}  // namespace weft::detail
