// The eigenvalues and eigenvectors of general matrices, by a kernel in which each item takes one
// matrix through LAPACK's stages. See G. H. Golub and C. F. Van Loan, "Matrix Computations", 7.5.
#include <cfloat>

#include "kernel/program_builder.hpp"
#include "ops/kernel/op.hpp"
#include "ops/linalg/eig.hpp"
#include "support/integers.hpp"

namespace weft::detail {
namespace {

class QrAlgorithm {
 public:
  /// The operands are those of the routine `eig`, and the last two are added here.
  enum Id : portable::ArrayId { given, status, values, vectors, schur, basis };

  QrAlgorithm(Formulas operands, bool with_vectors, Shape group)
      : operands_(std::move(operands)),
        count_(operands_[given]->shape[0]),
        n_(operands_[given]->shape[1]),
        lanes_(std::min<std::int64_t>(count_, 32)),
        with_vectors_(with_vectors),
        is_real_(!is_complex(operands_[given]->type)),
        has_real_elements_(is_real_),
        out_({"eig", "eig", false, false, {{count_}, std::move(group), 32}}),
        item_(out_.grid().index[0]) {
    // The real and imaginary parts are separate planes, and neighbouring items' elements adjoin.
    const Shape shape{divide_up(count_, lanes_), is_real_ && !with_vectors ? 1 : 2, n_, n_, lanes_};
    operands_.insert(operands_.end(), 2, unwritten(Type::f64, shape));
    for (const Formula& x : operands_)
      out_.add_array({portable::Array::Space::operand, x->type, x->shape});
  }

  Formulas results() && {
    out_.when(out_.grid().is_in_range(), [&] {
      start();
      balance();
      reduce_to_hessenberg();
      iterate();
      if (with_vectors_ && is_real_) make_complex();
      split_blocks();
      if (with_vectors_) for_down(n_ - 1, 0, [&](const Term& k) { write_vector(k); });
    });
    Formulas made =
        launched(std::move(out_).finish(), operands_, {status, values, vectors}).results;
    made.resize(schur);
    return made;
  }

 private:
  using LoopBody = std::function<void(const Term&)>;

  /// The eigenvalues of a block of two rows. `(offset, c)` is an eigenvector for `far`.
  struct Pair {
    Term near, far;  ///< from the block's last element
    Term offset;
  };

  static Formula index(const Term& i) {
    return i.formula ? i.formula : scalar(i.literal, Type::i64, "eig");
  }
  static Term number(double x) { return scalar(x, Type::f64, "eig"); }
  static Term re(const Term& z) { return call(Op::real, z); }
  static Term im(const Term& z) {
    return is_complex(z.formula->type) ? call(Op::imag, z) : number(0);
  }
  static Term conj(const Term& z) { return is_complex(z.formula->type) ? call(Op::conj, z) : z; }
  static Term size(const Term& z) { return call(Op::abs, re(z)) + call(Op::abs, im(z)); }
  static Term squared(const Term& z) { return re(z) * re(z) + im(z) * im(z); }
  static Term times(const Term& z, const Term& x) {
    return by_parts(z, [&](const Term& part) { return part * x; });
  }
  static Term at_most(const Term& a, const Term& b) { return call(Op::less_equal, a, b); }

  /// Both ends are included.
  void for_up(const Term& first, const Term& last, const LoopBody& body) {
    out_.loop(index(last) - first + 1, [&](const Formula& step) { body(first + step); });
  }
  void for_down(const Term& first, const Term& last, const LoopBody& body) {
    out_.loop(index(first) - last + 1, [&](const Formula& step) { body(first - step); });
  }
  Term read(portable::ArrayId variable) { return out_.read(variable); }
  void add_to(portable::ArrayId variable, const Term& x) {
    out_.assign(variable, read(variable) + x);
  }
  Term sum_over(const Term& first, const Term& last, const std::function<Term(const Term&)>& term) {
    const auto real = out_.variable(number(0)), imaginary = out_.variable(number(0));
    bool has_two_parts = false;
    for_up(first, last, [&](const Term& i) {
      const Term x = term(i);
      has_two_parts = is_complex(x.formula->type);
      add_to(real, re(x));
      if (has_two_parts) add_to(imaginary, im(x));
    });
    return has_two_parts ? call(Op::make_complex, read(real), read(imaginary)) : read(real);
  }

  portable::Access part_of(Id matrix, int part, const Term& i, const Term& j) const {
    return {matrix,
            {call(Op::floor_divide, item_, lanes_), index(part), index(i), index(j),
             call(Op::mod, item_, lanes_)}};
  }
  Term get(Id matrix, const Term& i, const Term& j) {
    Term real = out_.load(part_of(matrix, 0, i, j), Type::f64);
    if (has_real_elements_) return real;
    return call(Op::make_complex, real, out_.load(part_of(matrix, 1, i, j), Type::f64));
  }
  void set(Id matrix, const Term& i, const Term& j, const Term& z) {
    out_.store(part_of(matrix, 0, i, j), re(z));
    if (!has_real_elements_) out_.store(part_of(matrix, 1, i, j), im(z));
  }
  Term h(const Term& i, const Term& j) { return get(schur, i, j); }
  void write(Id result, const Formulas& indices, const Term& z) {
    out_.store({result, indices, 0}, re(z));
    out_.store({result, indices, sizeof(double)}, im(z));
  }
  std::vector<Id> with_columns() const {
    return with_vectors_ ? std::vector{schur, basis} : std::vector{schur};
  }

  /// From here on `a basis = basis schur` holds.
  void start() {
    for_up(0, n_ - 1, [&](const Term& j) {
      for_up(0, n_ - 1, [&](const Term& i) {
        const auto part = [&](int offset) {
          return out_.load({given, {item_, j, i}, offset}, Type::f64);
        };
        set(schur, i, j, is_real_ ? part(0) : call(Op::make_complex, part(0), part(8)).formula);
        if (with_vectors_) set(basis, i, j, convert(is_equal(i, j), Type::f64));
      });
    });
  }

  /// Moves each row or column that exposes an eigenvalue to its corner, so that a triangular matrix
  /// has exact values. Then it scales the rest by powers of two, until each row is about as large
  /// as its column.
  void balance() {
    const auto first = out_.variable(index(0)), last = out_.variable(index(n_ - 1));
    const auto sizes_of = [&](const Term& k) {
      const Term from = read(first), to = read(last);
      const Term sums = sum_over(from, to, [&](const Term& i) {
        return call(Op::make_complex, choose(is_equal(i, k), 0, size(h(k, i))),
                    choose(is_equal(i, k), 0, size(h(i, k))));
      });
      return std::pair(re(sums), im(sums));
    };
    const auto until_settled =
        [&](const std::function<void(const Term&, portable::ArrayId)>& step) {
          out_.loop_until(index(n_ + 64), [&](const Formula& /*round*/) {
            const auto is_settled = out_.variable(portable::truth(true));
            const Term from = read(first), to = read(last);
            for_up(from, to, [&](const Term& k) { step(k, is_settled); });
            return out_.read(is_settled);
          });
        };
    until_settled([&](const Term& k, portable::ArrayId is_settled) {
      const auto sizes = sizes_of(k);
      const Term from = read(first), to = read(last), is_row = is_equal(sizes.first, 0);
      out_.when(at_most(from, k) & at_most(k, to) & (is_row | is_equal(sizes.second, 0)), [&] {
        exchange(k, choose(is_row, to, from));
        out_.assign(first, choose(is_row, from, from + 1));
        out_.assign(last, choose(is_row, to - 1, to));
        out_.assign(is_settled, portable::truth(false));
      });
    });
    until_settled([&](const Term& k, portable::ArrayId is_settled) {
      const auto sizes = sizes_of(k);
      const Term own = size(h(k, k)), row = sizes.first + own, column = sizes.second + own;
      const Term power = convert(clamped(call(Op::log2, row / column) * 0.5, -64, 64), Type::i32);
      const Term factor = call(Op::ldexp, number(1), power), inverse = 1 / factor;
      out_.when(is_less(0, row * column) &
                    is_less(column * factor + row * inverse, 0.95 * (column + row)),
                [&] {
                  for_up(0, n_ - 1, [&](const Term& i) {
                    set(schur, k, i, times(h(k, i), inverse));
                    for (const Id m : with_columns()) set(m, i, k, times(get(m, i, k), factor));
                  });
                  out_.assign(is_settled, portable::truth(false));
                });
    });
  }

  void exchange(const Term& p, const Term& q) {
    for_up(0, n_ - 1, [&](const Term& j) {
      const Term u = h(p, j), v = h(q, j);
      set(schur, p, j, v);
      set(schur, q, j, u);
    });
    for_up(0, n_ - 1, [&](const Term& i) {
      for (const Id m : with_columns()) {
        const Term u = get(m, i, p), v = get(m, i, q);
        set(m, i, p, v);
        set(m, i, q, u);
      }
    });
  }

  /// Which part of `schur` a rotation changes.
  struct Reach {
    Term first_column, last_column, first_row, last_row;
  };

  /// Applies to rows and columns `p` and `p + 1` the rotation that takes `(x, y)` to `(r, 0)`, and
  /// gives `r`.
  Term rotate(const Term& p, const Term& x, const Term& y, const Reach& reach) {
    const Term lift = choose(is_less(size(x) + size(y), 0x1p-480), number(0x1p600), 1);
    const Term length = call(Op::sqrt, squared(times(x, lift)) + squared(times(y, lift)));
    const Term is_needed = is_less(0, size(y));
    out_.when(is_needed, [&] {
      const Term c = times(times(x, lift), 1 / length), s = times(times(y, lift), 1 / length);
      for_up(reach.first_column, reach.last_column, [&](const Term& j) {
        const Term u = h(p, j), v = h(p + 1, j);
        set(schur, p, j, conj(c) * u + conj(s) * v);
        set(schur, p + 1, j, c * v - s * u);
      });
      for (const Id m : with_columns()) {
        for_up(m == schur ? reach.first_row : 0, m == schur ? reach.last_row : n_ - 1,
               [&](const Term& i) {
                 const Term u = get(m, i, p), v = get(m, i, p + 1);
                 set(m, i, p, u * c + v * s);
                 set(m, i, p + 1, v * conj(c) - u * conj(s));
               });
      }
    });
    return choose(is_needed, length * choose(is_equal(lift, 1), number(1), 0x1p-600), x);
  }

  void reduce_to_hessenberg() {
    for_up(0, n_ - 3, [&](const Term& j) {
      for_down(n_ - 1, j + 2, [&](const Term& i) {
        const Term x = h(i - 1, j), y = h(i, j);
        rotate(i - 1, x, y, {j, n_ - 1, 0, n_ - 1});
        set(schur, i, j, number(0));
      });
    });
  }

  /// Of `[[a, b], [c, d]]`, where `c` is not 0. Those of a real block are real, or exact
  /// conjugates.
  Pair pair_of(const Term& a, const Term& b, const Term& c, const Term& d) const {
    const Term half = times(a - d, 0.5);
    const Term scale =
        call(Op::maximum, size(half) + call(Op::sqrt, size(b)) * call(Op::sqrt, size(c)), 0x1p-900);
    const Term p = times(half, 1 / scale);
    const Term square = p * p + times(b, 1 / scale) * times(c, 1 / scale);
    const Term is_negative = is_less(re(square), 0), modulus = call(Op::sqrt, size(square));
    const Term root = is_real_ ? call(Op::make_complex, choose(is_negative, 0, modulus),
                                      choose(is_negative, modulus, 0))
                               : call(Op::sqrt, square);
    const Term offset = times(p + choose(is_less(re(conj(p) * root), 0), -root, root), scale);
    const Term far = d + offset;
    const Term near = choose(is_equal(size(offset), 0), d, d - b / offset * c);
    return {is_real_ ? choose(is_negative, conj(far), near) : near, far, offset};
  }

  /// Whether the element to the left of the diagonal in row `k` is as small as a rounding error.
  Term is_negligible(const Term& k, const Term& last) {
    const Term diagonal = size(h(k - 1, k - 1)) + size(h(k, k));
    const Term above = size(h(k - 1, call(Op::maximum, k - 2, 0)));
    const Term below = size(h(call(Op::minimum, k + 1, last), k));
    const Term beside = choose(is_less(1, k), above, 0) + choose(is_less(k, last), below, 0);
    const Term scale = choose(at_most(diagonal, beside * DBL_EPSILON), beside, diagonal);
    return at_most(size(h(k, k - 1)), call(Op::maximum, scale * DBL_EPSILON, 0x1p-900));
  }

  /// Sweeps until only blocks of one or two rows remain on the diagonal.
  void iterate() {
    const auto last = out_.variable(index(n_ - 1)), sweeps = out_.variable(index(0));
    out_.loop_until(index(40 * std::max<std::int64_t>(n_, 10)), [&](const Formula& /*round*/) {
      const Term high = read(last);
      const auto first = out_.variable(high);
      out_.loop_until(high, [&](const Formula& step) {
        const Term k = high - step, splits = is_negligible(k, high);
        out_.when(
            splits, [&] { set(schur, k, k - 1, number(0)); }, [&] { out_.assign(first, k - 1); });
        return splits.formula;
      });
      const Term low = read(first);
      out_.when(
          is_less(high - low, 2),
          [&] {
            out_.assign(last, low - 1);
            out_.assign(sweeps, index(0));
          },
          [&] {
            add_to(sweeps, 1);
            sweep(low, high, is_equal(call(Op::mod, read(sweeps), 10), 0));
          });
      return is_less(read(last), 1).formula;
    });
    out_.store({status, {item_}}, convert(is_less(0, read(last)), Type::i32));
  }

  /// One implicit QR step. A real matrix takes the shift and its conjugate at once, and stays real.
  /// An exceptional shift breaks the cycles in which some matrices, such as permutations, are
  /// caught.
  void sweep(const Term& low, const Term& high, const Term& is_exceptional) {
    const Term c = h(high, high - 1), d = h(high, high);
    const Term a = h(high - 1, high - 1), b = h(high - 1, high);
    const Term stray = size(c) + size(h(high - 1, high - 2));
    const Term shift =
        choose(is_exceptional, d + call(Op::make_complex, 0.75 * stray, 0.6614 * stray),
               pair_of(a, b, c, d).near);
    const Term top = h(low, low) - shift, under = h(low + 1, low);
    std::vector<Term> start{top, under};
    if (is_real_) {
      const Term inverse = 1 / (size(top) + size(under)), ratio = under * inverse;
      start = {
          ratio * h(low, low + 1) + re(top) * (re(top) * inverse) + im(top) * (im(top) * inverse),
          ratio * (re(top) + (h(low + 1, low + 1) - re(shift))), ratio * h(low + 2, low + 1)};
    }
    for_up(low, high - 1, [&](const Term& k) {
      const Term is_first = is_equal(k, low), column = call(Op::maximum, k - 1, low);
      const Reach reach{column, with_vectors_ ? n_ - 1 : high, with_vectors_ ? 0 : low,
                        call(Op::minimum, k + std::ssize(start), high)};
      const auto bulge = [&](int i) {
        const Term row = call(Op::minimum, k + i, high);
        return choose(is_first, start[i], choose(is_equal(row, k + i), h(row, column), 0));
      };
      const Term x = bulge(0);
      Term y = bulge(1);
      if (is_real_) y = rotate(k + 1, y, bulge(2), reach);
      rotate(k, x, y, reach);
      out_.when(is_less(low, k), [&] {
        for (int i = 1; i < std::ssize(start); ++i)
          set(schur, call(Op::minimum, k + i, high), column, number(0));
      });
    });
  }

  void make_complex() {
    has_real_elements_ = false;
    for_up(0, n_ - 1, [&](const Term& i) {
      for_up(0, n_ - 1, [&](const Term& j) {
        for (const Id m : with_columns()) out_.store(part_of(m, 1, i, j), number(0));
      });
    });
  }

  /// Writes the values, and for the vectors makes `schur` triangular.
  void split_blocks() {
    for_up(0, n_ - 1, [&](const Term& k) { write(values, {item_, k}, h(k, k)); });
    for_up(0, n_ - 2, [&](const Term& k) {
      // Rotating other blocks leaves this one as it was.
      const auto at = [&](int i, int j) {
        return is_real_ ? re(h(k + i, k + j)) : h(k + i, k + j);
      };
      const Term c = at(1, 0);
      out_.when(is_less(0, size(c)), [&] {
        const Term a = at(0, 0), b = at(0, 1), d = at(1, 1);
        const Pair pair = pair_of(a, b, c, d);
        write(values, {item_, k}, pair.far);
        write(values, {item_, k + 1}, pair.near);
        if (!with_vectors_) return;
        rotate(k, pair.offset, c, {k, n_ - 1, 0, k + 1});
        set(schur, k, k, pair.far);
        set(schur, k + 1, k + 1, pair.near);
      });
    });
  }

  /// Back substitution leaves an eigenvector of `schur` in its column `k`, which no earlier one
  /// reads. A divisor of 0 becomes a rounding error, as in LAPACK.
  void write_vector(const Term& k) {
    const Term value = h(k, k), least = call(Op::maximum, size(value) * DBL_EPSILON, 0x1p-400);
    set(schur, k, k, number(1));
    for_down(k - 1, 0, [&](const Term& i) {
      const Term corner = h(i, k) * h(k, k), gap = value - h(i, i);
      const Term total =
          corner + sum_over(i + 1, k - 1, [&](const Term& j) { return h(i, j) * h(j, k); });
      const Term x = total / choose(is_less(size(gap), least), least, gap);
      set(schur, i, k, x);
      out_.when(is_less(0x1p20, size(x)), [&] {
        for_up(i, k, [&](const Term& j) { set(schur, j, k, times(h(j, k), 1 / size(x))); });
      });
    });
    const auto largest = out_.variable(number(0));
    // The product replaces column `k` of `basis`, which no earlier one reads either.
    for_up(0, n_ - 1, [&](const Term& i) {
      Term z = sum_over(0, k, [&](const Term& j) { return get(basis, i, j) * h(j, k); });
      if (is_real_) z = choose(is_equal(im(value), 0), re(z), z);
      set(basis, i, k, z);
      out_.assign(largest, call(Op::maximum, read(largest), size(z)));
    });
    const Term inverse = 1 / read(largest);
    // Elements that span hundreds of orders of magnitude can take a vector out of range.
    out_.when(call(Op::logical_not, call(Op::isfinite, inverse + read(largest))), [&] {
      out_.store({status, {item_}}, scalar(1, Type::i32, "eig"));
    });
    for_up(0, n_ - 1, [&](const Term& i) {
      write(vectors, {item_, k, i}, times(get(basis, i, k), inverse));
    });
  }

  Formulas operands_;
  std::int64_t count_, n_;
  std::int64_t lanes_;  ///< the matrices that are interleaved in memory
  bool with_vectors_;
  bool is_real_;
  bool has_real_elements_;  ///< at the stage that is being written
  portable::Builder out_;
  Formula item_;
};

}  // namespace

Formula eig_by_kernel(const Formula& node, bool with_vectors, bool has_groups) {
  // Small groups spread a batch of a few thousand matrices over the whole device.
  return make_multi_output(
      node::Tuple{},
      QrAlgorithm(node->operands, with_vectors, has_groups ? Shape{64} : Shape{}).results());
}

}  // namespace weft::detail
