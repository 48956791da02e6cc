// Solves a long tridiagonal system that needs pivoting with a whole group of a GPU.
//
// Each item takes a stretch of rows, and eliminates the unknowns that appear in no other stretch.
// Two rows remain of each, in the two unknowns at either end, and one item eliminates those. This
// is partial pivoting with the columns in another order: S. Wright, "Parallel Algorithms for Banded
// Linear Systems" (1991). In that order elements may grow, and a singular matrix need not give a
// pivot of exactly 0. So the solution stands only if its residual is small, and no pivot is.
#include <cmath>

#include "ops/linalg/equilibration.hpp"
#include "ops/linalg/kernels/tridiagonal.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

struct Equation {
  /// The coefficients, of which the first is eliminated next, and then the right-hand side.
  TridiagonalWriter::Numbers terms;
  /// Its rounding errors are about epsilon times this. That grows as the root of the number of rows
  /// that went into it, and fades with small multipliers.
  Value scale;
};

class LongElimination {
 public:
  LongElimination(const TridiagonalSystems& systems, const Target& target, Plan& plan)
      : type_(systems.type()),
        items_(size_of(type_) < 16 ? 256 : 128),  // so that their equations fit local memory
        out_("solve_tridiagonal_long", items_, systems, target),
        item_(out_.as_index(out_.item_index())),
        zero_(out_.element(0)) {
    const std::int64_t rows = systems.rows.extent, stretch = rows / items_;
    const Layout layout = dense_layout(type_, {systems.count, rows});
    while (factors_.size() < factor_terms)
      factors_.emplace_back(out_, "factors",
                            BufferRef{plan.add_temporary(byte_count(layout)), layout},
                            ir::Passing::write_pointer);
    const Value length = out_.number("stretch", stretch);
    const Value longer = out_.number("longer_stretches", rows % items_);
    begin_ = item_ * length + ir::minimum(item_, longer);
    end_ = (item_ + 1) * length + ir::minimum(item_ + 1, longer);
    system_ = out_.offsets_of(out_.as_index(out_.group_index()));

    const Number found = out_.get(Part::solution, system_, out_.index(0));
    const Value is_unsolved = ir::apply(Op::isnan, std::array{found}).real;
    const Value is_leader = is_unsolved & ir::equal(item_, 0);
    out_.when(is_unsolved, [&] { eliminate_stretch(); });
    out_.barrier();
    out_.when(is_leader, [&] { solve_for_ends(); });
    out_.barrier();
    out_.when(is_unsolved, [&] { substitute_stretch(); });
    out_.barrier();
    out_.when(is_unsolved, [&] { measure_residuals(); });
    out_.barrier();
    out_.when(is_leader, [&] {
      reject_if_above(noise() * ir::call(Op::sqrt, {out_.convert(length, real_type(type_))}));
    });
    out_.add_launch(systems.count);
    out_.add_to(plan);
  }

 private:
  using Part = TridiagonalSystems::Part;
  using Numbers = TridiagonalWriter::Numbers;
  /// A row of a stretch's factor has three neighbouring unknowns, the two at the stretch's
  /// beginning, and the side. An equation that remains has one neighbour fewer.
  static constexpr int factor_terms = 6, remaining_terms = 5;

  /// An equation in variables.
  struct HeldEquation {
    explicit HeldEquation(const Equation& first) : scale("scale", first.scale) {
      for (const Number& term : first.terms) terms.emplace_back("term", term);
    }
    Equation read() const {
      Equation now{{}, scale.read().real};
      for (const ir::NumberStore& term : terms) now.terms.push_back(term.read());
      return now;
    }
    void assign(const Equation& next) const {
      for (std::size_t i = 0; i < terms.size(); ++i) terms[i].assign(next.terms[i]);
      scale.assign(next.scale);
    }

    std::vector<ir::NumberStore> terms;
    ir::NumberStore scale;
  };

  /// What may be no more than rounding error, relative to a scale.
  double noise() const { return std::ldexp(16.0, 1 - exponent_range(type_).digits); }

  Equation given(Value row) {
    const auto get = [&](Part part) { return out_.get(part, system_, row); };
    const Number lower = ir::choose(row > 0, get(Part::lower), zero_), middle = get(Part::diagonal);
    const Number upper = ir::choose(row + 1 < out_.rows(), get(Part::upper), zero_);
    return {{lower, middle, upper, get(Part::side)},
            pivot_size(lower) + pivot_size(middle) + pivot_size(upper)};
  }

  /// Takes the pivot row out of the equations, and its unknown out of the others. If the pivot may
  /// be only rounding errors, the side of its row becomes NaN. `added_scale` is that of the
  /// equations that have just joined.
  Numbers eliminate(std::vector<Equation>& equations, Value added_scale) {
    Equation top = equations.back();
    equations.pop_back();
    for (Equation& other : equations) {
      const Value swaps = pivot_size(other.terms[0]) >= pivot_size(top.terms[0]);
      const auto exchange = [&](const Number& a, const Number& b) {
        return std::pair(ir::choose(swaps, b, a), ir::choose(swaps, a, b));
      };
      for (std::size_t i = 0; i < top.terms.size(); ++i)
        std::tie(top.terms[i], other.terms[i]) = exchange(top.terms[i], other.terms[i]);
      const auto [top_scale, other_scale] = exchange(top.scale, other.scale);
      top.scale = top_scale.real;
      other.scale = other_scale.real;
    }
    top.terms.back() = ir::choose(pivot_size(top.terms[0]) > noise() * top.scale, top.terms.back(),
                                  out_.element(NAN));
    for (Equation& other : equations) {
      const Number multiplier = quotient(other.terms[0], top.terms[0]);
      for (std::size_t i = 1; i < top.terms.size(); ++i)
        other.terms[i - 1] = minus_product(other.terms[i], multiplier, top.terms[i]);
      other.terms.pop_back();
      // Both equations hold the older errors, so adding those up would count them many times.
      const Value share = pivot_size(multiplier);
      other.scale = ir::call(
          Op::hypot, {ir::call(Op::fmax, {other.scale, share * top.scale}), share * added_scale});
    }
    return top.terms;
  }

  /// The first unknown of a pivot row, given the others.
  static Number substituted(const Numbers& row, const Numbers& known) {
    Number rest = row.back();
    for (std::size_t i = 0; i < known.size(); ++i) rest = minus_product(rest, row[i + 1], known[i]);
    return quotient(rest, row[0]);
  }

  /// The items' rows are interleaved. The first two rows of a stretch give no row of the factor.
  Value factor_offset(Value row) {
    return out_.as_index(out_.group_index()) * out_.rows() + (row - begin_ - 2) * items_ + item_;
  }
  void store_remaining(Value slot, const Numbers& terms) const {
    for (int i = 0; const Number& term : terms)
      remaining_.store(slot * remaining_terms + i++, term);
  }
  Numbers load_remaining(Value slot, int count = remaining_terms) const {
    Numbers terms(count);
    for (int i = 0; i < count; ++i) terms[i] = remaining_.load(slot * remaining_terms + i);
    return terms;
  }

  /// Before row `i` joins them, the two held equations have the unknowns `i - 1`, `i`, `begin - 1`
  /// and `begin`.
  void eliminate_stretch() {
    const auto [a, a_scale] = given(begin_);
    const auto [b, b_scale] = given(begin_ + 1);
    const std::array held{HeldEquation({{a[2], zero_, a[0], a[1], a[3]}, a_scale}),
                          HeldEquation({{b[1], b[2], zero_, b[0], b[3]}, b_scale})};
    out_.loop(begin_ + 2, end_, 1, [&](Value row) {
      std::vector<Equation> equations{held[0].read(), held[1].read()};
      for (Equation& each : equations) each.terms.insert(each.terms.begin() + 2, zero_);
      Numbers& added = equations.emplace_back(given(row)).terms;
      added.insert(added.end() - 1, 2, zero_);
      for (std::size_t i = 0; const Number& term : eliminate(equations, equations.back().scale))
        factors_[i++].store(factor_offset(row), term);
      for (const int i : {0, 1}) held[i].assign(equations[i]);
    });
    for (const int i : {0, 1}) {
      const auto [terms, scale] = held[i].read();
      store_remaining(2 * item_ + i, {terms[2], terms[3], terms[0], terms[1], terms[4]});
      sizes_.store(2 * item_ + i, scale);
    }
  }

  /// Afterwards, each stretch's first slot holds the two unknowns at its beginning, and then the
  /// two at its end. The unknowns before the first row and after the last are 0.
  void solve_for_ends() {
    const HeldEquation held({{out_.element(1), zero_, zero_}, zero_.real});
    out_.loop(out_.index(0), 2 * items_, 2, [&](Value slot) {
      std::vector<Equation> equations{held.read()};
      equations[0].terms.insert(equations[0].terms.end() - 1, 2, zero_);
      for (const int i : {0, 1})
        equations.push_back({load_remaining(slot + i), sizes_.load(slot + i).real});
      const Value added = ir::maximum(equations[1].scale, equations[2].scale);
      for (const int i : {0, 1}) store_remaining(slot + i, eliminate(equations, added));
      held.assign(equations[0]);
    });
    std::vector<Equation> last{held.read()};
    const ir::NumberStore near("near", substituted(eliminate(last, zero_.real), {})),
        far("far", zero_);
    out_.loop(out_.index(1), items_ + 1, 1, [&](Value step) {
      const Value slot = 2 * (items_ - step);
      Numbers known{near.read(), far.read()};
      for (const int i : {1, 0})
        known.insert(known.begin(),
                     substituted(load_remaining(slot + i, remaining_terms - i), known));
      store_remaining(slot, known);
      near.assign(known[0]);
      far.assign(known[1]);
    });
  }

  void substitute_stretch() {
    const Numbers ends = load_remaining(2 * item_, 4);
    out_.put(system_, begin_, ends[1]);
    out_.put(system_, end_ - 1, ends[2]);
    const ir::NumberStore near("near", ends[2]), far("far", ends[3]);
    out_.loop(1, end_ - begin_ - 1, 1, [&](Value step) {
      Numbers row;
      for (const ElementMemory& term : factors_)
        row.push_back(term.load(factor_offset(end_ - step)));
      const Number known = near.read();
      const Number found = substituted(row, {known, far.read(), ends[0], ends[1]});
      out_.put(system_, end_ - step - 1, found);
      far.assign(known);
      near.assign(found);
    });
  }

  /// Each item finds the largest residual of some rows, and the largest of their terms.
  void measure_residuals() {
    const Value residual = out_.variable("residual", zero_.real);
    const Value largest = out_.variable("largest", zero_.real);
    out_.loop(item_, out_.rows(), items_, [&](Value row) {
      const Numbers terms = given(row).terms;
      Number rest = terms.back();
      Value size = pivot_size(rest);
      for (const int i : {0, 1, 2}) {
        const Value column = ir::minimum(ir::maximum(row + (i - 1), 0), out_.rows() - 1);
        const Number term = times(terms[i], out_.get(Part::solution, system_, column));
        rest = minus(rest, term);
        size = size + pivot_size(term);
      }
      out_.assign(residual, ir::maximum(out_.read(residual), pivot_size(rest)));
      out_.assign(largest, ir::maximum(out_.read(largest), size));
    });
    sizes_.store(2 * item_, out_.read(residual));
    sizes_.store(2 * item_ + 1, out_.read(largest));
  }

  void reject_if_above(Value tolerance) {
    const std::array sizes{out_.variable("residual", zero_.real),
                           out_.variable("largest", zero_.real)};
    out_.loop(out_.index(0), 2 * items_, 2, [&](Value slot) {
      for (const int i : {0, 1})
        out_.assign(sizes[i], ir::maximum(out_.read(sizes[i]), sizes_.load(slot + i).real));
    });
    const Value largest = out_.read(sizes[1]);
    out_.when(!(ir::call(Op::isfinite, {largest}) & (out_.read(sizes[0]) <= tolerance * largest)),
              [&] { out_.put(system_, out_.index(0), out_.element(NAN)); });
  }

  Type type_;
  int items_;
  TridiagonalWriter out_;
  Value item_;
  Number zero_;
  Value begin_, end_;  ///< of this item's stretch
  TridiagonalWriter::Offsets system_;
  std::vector<ElementMemory> factors_;
  /// These two have two slots for each item.
  ir::NumberStore remaining_{out_, "remaining", type_, std::int64_t{2} * items_* remaining_terms};
  ir::NumberStore sizes_{out_, "sizes", real_type(type_), std::int64_t{2} * items_};
};

}  // namespace

void schedule_long_elimination(const TridiagonalSystems& systems, const Target& target,
                               Plan& plan) {
  // With shorter systems or more of them, one item for each is as fast.
  constexpr std::int64_t min_rows = 2048, min_rows_per_system = 4;
  if (systems.rows.extent < std::max(min_rows, min_rows_per_system * systems.count)) return;
  const LongElimination kernel(systems, target, plan);
}

}  // namespace weft::detail
