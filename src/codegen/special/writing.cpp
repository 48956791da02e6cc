// Coefficients are prepared in long double, so that each is rounded once.
#include "codegen/special/writing.hpp"

#include <algorithm>
#include <cmath>

namespace weft::detail::ir {
namespace {

/// A term of this relative size changes a sum by a small part of a rounding.
long double negligible_in(Type type) { return type == Type::f32 ? 0x1p-28L : 0; }

double rounded_to(Type type, double number) {
  return type == Type::f32 ? static_cast<float>(number) : number;
}

void assign_piece(const Mutable& result, std::span<const Piece> pieces,
                  const std::function<Value()>& otherwise) {
  if (pieces.empty()) {
    result.set(otherwise());
    return;
  }
  pieces[0].condition.builder->when(
      pieces[0].condition, [&] { result.set(pieces[0].value()); },
      [&] { assign_piece(result, pieces.subspan(1), otherwise); });
}

}  // namespace

// Horner's rule about the middle of the interval takes half the work of Clenshaw's.
Value fitted(const Fit& fit, Value x) {
  std::size_t count = fit.terms.size();
  while (std::abs(fit.terms[count - 1]) < negligible_in(x.type()) * std::abs(fit.terms[0])) --count;
  const long double radius = (static_cast<long double>(fit.high) - fit.low) / 2;
  const double middle = rounded_to(x.type(), (fit.low + fit.high) / 2);
  const long double offset = middle - (fit.low + radius);

  // Two consecutive Chebyshev polynomials, in powers of `x - middle`.
  std::vector<long double> sum(count), current(count), before(count);
  current[0] = 1;
  for (std::size_t k = 0; k < count; ++k) {
    for (std::size_t i = 0; i < count; ++i) {
      sum[i] += fit.terms[k] * current[i];
      const long double product = (offset * current[i] + (i > 0 ? current[i - 1] : 0)) / radius;
      before[i] = (k > 0 ? 2 : 1) * product - before[i];
    }
    std::swap(current, before);
  }
  return polynomial(sum, x - middle);
}

Value polynomial(std::span<const long double> coefficients, Value x) {
  Value total = number_like(x, static_cast<double>(coefficients.back()));
  for (std::size_t i = coefficients.size() - 1; i-- > 0;)
    total = total * x + static_cast<double>(coefficients[i]);
  return total;
}

Value power_series(Value x, double reach, long double first, long double (*ratio)(long double k)) {
  const long double tolerance = std::max(negligible_in(x.type()), 0x1p-57L);
  std::vector<long double> coefficients{first};
  for (long double term = first, sum = first;;) {
    const long double factor = ratio(static_cast<long double>(coefficients.size()));
    term *= factor * reach;
    if (std::abs(term) < tolerance * std::abs(sum)) return polynomial(coefficients, x);
    sum += term;
    coefficients.push_back(coefficients.back() * factor);
  }
}

Value distance_from(const Zero& zero, Value x) {
  const double high = rounded_to(x.type(), zero.high);
  return (x - high) - ((zero.high - high) + zero.low);
}

Value piecewise(Type type, std::initializer_list<Piece> pieces,
                const std::function<Value()>& otherwise) {
  const Mutable result(pieces.begin()->condition.builder->constant(type, 0));
  assign_piece(result, {pieces.begin(), pieces.size()}, otherwise);
  return result.get();
}

// The counter is an integer, so that derivatives know it to be constant.
void iterate(Builder& out, const std::function<Value(Value)>& step) {
  const Mutable counter(out.constant(Type::i32, 0));
  out.forever([&] {
    const Value number = out.convert(counter.set(counter.get() + 1), Type::f64);
    out.when(step(number), [&] { out.jump(true); });
  });
}

}  // namespace weft::detail::ir
