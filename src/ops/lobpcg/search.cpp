// LOBPCG with an orthonormal basis, after J. Duersch, M. Shao, C. Yang and M. Gu, "A robust and
// efficient implementation of LOBPCG" (2018).
//
// The basis has three blocks of k columns: the Ritz vectors, their last steps, and the
// preconditioned residuals. Shapes cannot change in a loop, so a direction that depends on the
// others becomes a column of zeros, which the Rayleigh-Ritz step ignores.
#include "ops/lobpcg/search.hpp"

#include <cmath>

#include "core/reports.hpp"
#include "ops/krylov/solve.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/lobpcg/small_eigh.hpp"
#include "passes/autodiff/special_functions.hpp"

namespace weft::detail {
namespace {

/// Rounding errors alone may leave a residual of this many epsilons of the operator's norm.
constexpr double lobpcg_roundings = 16;

Formula columns_of(const Formula& x, std::int64_t begin, std::int64_t end) {
  return part_along(x, 1, begin, end);
}
Term largest_magnitude(const Term& x) {
  return reshape(reduce(Reduction::max, call(Op::abs, x), std::nullopt, 0), {});
}

class LobpcgSearch {
 public:
  explicit LobpcgSearch(const EigenProblem& problem)
      : it_(problem),
        type_(problem.start->type),
        shape_(problem.start->shape),
        k_(shape_[1]),
        epsilon_(epsilon_of(type_)),
        unit_(one_if_zero(largest_magnitude(it_.product(irregular_block(type_, shape_, 0))))),
        start_(perturbed_start()) {}

  EigenSolution run() const {
    const Formula none = zeros_of(type_, {shape_[0], 2 * k_}), zero = zeros_of(Type::f64, {});
    const Formulas end =
        iterate({none, none, zeros_of(Type::f64, {k_}), zero, zero, zero,
                 scalar(-2, Type::i64, "lobpcg"), scalar(true, Type::b8, "lobpcg")},
                {unit_, start_}, [&](const Formulas& state) { return step(state); });
    const Term is_finite = is_equal(end[residual], end[residual]);
    const Term has_failed = reported_failure(
        label_number("lobpcg: it did not converge: {}. The operator must be linear and symmetric "
                     "(or Hermitian).",
                     Fault::solver),
        call(Op::logical_not, call(Op::less_equal, end[residual], it_.tolerance)),
        choose(is_finite, scalar(int{SolverFault::iteration_limit}, Type::i64, "lobpcg"),
               int{SolverFault::not_finite}),
        end[residual], call(Op::maximum, end[iterations], 0));
    // Every result depends on the check. An exported module has no errors, and gives these values.
    return {convert(choose(has_failed, double{NAN}, end[values] * unit_), real_type(type_)),
            choose(has_failed, double{NAN}, columns_of(end[basis], 0, k_)),
            convert(choose(has_failed, -1, end[iterations]), Type::i32),
            choose(has_failed, double{NAN}, end[residual]),
            end[scale] * unit_,
            end[norm] * unit_};
  }

 private:
  /// `basis` has the first two blocks, and `images` their products.
  enum Part : std::uint8_t { basis, images, values, norm, scale, residual, iterations };

  /// The operator is scaled to a size near 1, so that no square overflows or underflows.
  Formula product(const Formula& x) const { return divided_by_reals(it_.product(x), unit_); }
  Formula residuals(const Formula& x, const Formula& image, const Formula& ritz_values) const {
    return image - x * convert(ritz_values, real_type(type_));
  }
  Formula combined(const Formula& block, const Formula& coefficients) const {
    return it_.times(block, convert(coefficients, block->type));
  }

  static Formula with_unit_maxima(const Formula& block) {
    return divided_by_reals(block,
                            one_if_zero(reduce(Reduction::max, call(Op::abs, block), Axes{0}, 0)));
  }

  /// Any eigenvector has a residual of 0, so a search that starts at one would accept it, however
  /// far it is from the extreme. This adds a little of every eigenvector to each column: the root
  /// of the tolerance, or as much as a random start has if that is less.
  Formula perturbed_start() const {
    const Formula x = with_unit_maxima(it_.start);
    const Term squares =
        reduce(Reduction::sum, squared_magnitude(convert(x, wide_type(type_))), Axes{0}, 0);
    const Term part = call(Op::minimum, it_.tolerance, 1 / static_cast<double>(shape_[0]));
    return x + times(call(Op::sqrt, part * squares), irregular_block(type_, shape_, -3));
  }

  /// The matrix that makes columns orthonormal, from their Gram matrix. Directions whose squared
  /// length is below `floor` come out shorter, and those below `cutoff` become 0.
  static Formula orthonormaliser(const Formula& gram, double floor, double cutoff) {
    const Eigenpairs pairs = small_eigh(gram);
    return pairs.vectors * choose(is_less(pairs.values, cutoff), 0,
                                  call(Op::rsqrt, call(Op::maximum, pairs.values, floor)));
  }
  /// The same, after each column is scaled to length 1.
  Formula scaled_orthonormaliser(const Formula& gram, double floor, double cutoff) const {
    const Term squares = call(Op::real, diagonals_of(gram));
    const Formula factors =
        choose(is_less(std::pow(epsilon_, 4), squares), call(Op::rsqrt, squares), 0);
    const Formula by_rows = laid_along(factors, 0, 2);
    return by_rows * orthonormaliser(by_rows * gram * factors, floor, cutoff);
  }

  /// Orthonormal directions for what the candidates add to the basis. The first pass magnifies
  /// whatever the projection leaves, even rounding errors. So the second keeps only the directions
  /// that it does not shrink again.
  Formula new_directions(const Formula& known, const Formula& candidates) const {
    const auto projected = [&](const Formula& w) -> Formula {
      return w - combined(known, it_.gram(known, w));
    };
    Formula w = projected(with_unit_maxima(candidates));
    const double floor = 64 * std::max(epsilon_ * epsilon_, DBL_EPSILON);
    w = projected(combined(w, scaled_orthonormaliser(it_.gram(w, w), floor, -1)));
    return combined(w, orthonormaliser(it_.gram(w, w), 0.01, 0.01));
  }

  struct RitzPairs {
    Formula values;
    Formula vectors, steps;  ///< as coefficients in the basis
    Formula rank, norm;
  };

  RitzPairs rayleigh_ritz(const Formula& all, const Formula& products) const {
    const std::int64_t size = 3 * k_;
    const Formula overlaps = it_.gram(all, all);
    const Formula is_live = is_less(0.5, call(Op::real, diagonals_of(overlaps)));
    const Formula rank = reshape(reduce(Reduction::sum, is_live, std::nullopt, 0), {});
    // To first order this is the inverse square root, which keeps rounding errors in the basis's
    // orthogonality from building up.
    const Formula identity = identity_matrix(overlaps->type, size, size);
    const Formula fix = 1.5 * identity - 0.5 * overlaps;
    const Formula projection = it_.times(fix, it_.times(it_.gram(all, products), fix));
    // The columns of zeros get values above all the others.
    const Term largest = largest_magnitude(projection);
    const Eigenpairs pairs =
        small_eigh(projection + identity * choose(is_live, 0, (size + 1) * one_if_zero(largest)));
    const Formula vectors =
        choose(laid_along(is_live, 0, 2) & is_less(iota(size), rank), pairs.vectors, 0);
    // The steps span the part of the old Ritz vectors that the new ones lack.
    const Formula others = columns_of(vectors, k_, size);
    const Formula lost = adjoint_of(part_along(others, 0, 0, k_));
    const Formula steps =
        it_.times(lost, scaled_orthonormaliser(it_.times(adjoint_of(lost), lost), 1e-8, 1e-8));
    return {part_along(pairs.values, 0, 0, k_), it_.times(fix, columns_of(vectors, 0, k_)),
            it_.times(fix, it_.times(others, steps)), rank, largest};
  }

  /// Two steps come before the first iteration. One takes the start into the empty basis. The next
  /// offers irregular directions, which replace dependent columns and show the operator's norm.
  Formulas step(const Formulas& s) const {
    const Formula misses =
        residuals(columns_of(s[basis], 0, k_), columns_of(s[images], 0, k_), s[values]);
    const Term is_incomplete = is_less(s[iterations], 0) | call(Op::isinf, s[residual]);
    const Formula w = new_directions(
        s[basis], choose(is_equal(s[iterations], -2), start_,
                         choose(is_incomplete, irregular_block(type_, shape_, s[iterations]),
                                it_.preconditioner(misses))));
    const Formula all = concatenate({s[basis], w}, 1);
    const Formula products = concatenate({s[images], product(w)}, 1);
    const RitzPairs ritz = rayleigh_ritz(all, products);

    // A true product, and not one by recurrence, decides whether the vectors have converged.
    const Formula next = combined(all, concatenate({ritz.vectors, ritz.steps}, 1));
    const Formula x = columns_of(next, 0, k_), image = product(x);
    const Formula wide = convert(residuals(x, image, ritz.values), wide_type(type_));
    const Term worst = call(
        Op::sqrt, largest_magnitude(reduce(Reduction::sum, squared_magnitude(wide), Axes{0}, 0)));
    const Term is_complete = call(Op::less_equal, k_, ritz.rank);
    const Term next_norm = call(Op::maximum, s[norm], ritz.norm);
    const Term next_scale = one_if_zero(
        call(Op::maximum, largest_magnitude(ritz.values),
             next_norm * call(Op::minimum, lobpcg_roundings * epsilon_ / it_.tolerance, 1)));
    const Term relative = choose(is_complete, worst, worst + INFINITY) / next_scale;
    const Term done = s[iterations] + Term(1);
    return {
        next,
        concatenate({image, combined(products, ritz.steps)}, 1),
        ritz.values,
        next_norm,
        next_scale,
        relative,
        done,
        is_less(done, 0) | (is_less(it_.tolerance, relative) & is_less(done, it_.max_iterations))};
  }

  const EigenProblem& it_;
  Type type_;
  Shape shape_;
  std::int64_t k_;
  double epsilon_;
  Formula unit_;  ///< about the size of the operator's largest elements
  Formula start_;
};

}  // namespace

Formula irregular_block(Type type, const Shape& shape, const Term& round) {
  Term bits = convert(reshape(iota(count_of(shape)), shape) + round * 0x3c6ef372 + 1, Type::u32);
  for (const int factor : {0x2c1b3c6d, 0x297a2d39, 0x2545f491})
    bits = call(Op::bitwise_xor, bits, call(Op::right_shift, bits, 15)) * factor;
  return convert(Term(convert(convert(bits, Type::i32), real_type(type))) * 0x1p-31, type);
}

Formula EigenProblem::times(const Formula& a, const Formula& b) const {
  return matrix_product(a, b,
                        {.preference = device.is_cpu() ? Preference::automatic : Preference::own});
}

Formula EigenProblem::gram(const Formula& a, const Formula& b) const {
  // Weft's own product would leave the whole height to one group. A plain sum reads each element
  // many times, which beyond this costs far more than the wait for a library.
  constexpr std::int64_t max_summed_terms = std::int64_t{1} << 27;
  const Type wide = wide_type(a->type);
  const Formula left = convert(a, wide), right = convert(b, wide);
  if (device.is_cpu() || count_of(a->shape) * b->shape[1] > max_summed_terms)
    return matrix_product(adjoint_of(left), right, {.preference = Preference::automatic});
  const Term terms = as_column(conjugated(left)) * as_row(right);
  return reshape(reduce(Reduction::sum, terms, Axes{0}, 0), {a->shape[1], b->shape[1]});
}

EigenSolution search_eigenpairs(const EigenProblem& problem) {
  EigenProblem fixed = problem;
  const auto stopped = [](const Formula& x) {
    return plain_node(node::Mark{.stops = true}, x->type, x->shape, {x});
  };
  fixed.parameters.push_back(fixed.start =
                                 make_parameter(problem.start->type, problem.start->shape));
  fixed.operands.push_back(problem.start);
  for (Formula& operand : fixed.operands) operand = stopped(operand);
  const EigenSolution it = LobpcgSearch(fixed).run();
  const Formulas made =
      substituted({it.values, it.vectors, it.iterations, it.residual, it.scale, it.norm},
                  fixed.parameters, fixed.operands);
  return {made[0], made[1], made[2], made[3], made[4], made[5]};
}

}  // namespace weft::detail
