// The gamma and Poisson samplers, whose loops run until a draw is accepted.
#include <numbers>

#include "frontend/kernels/tape_value.hpp"
#include "ops/random/distributions.hpp"
#include "ops/random/source.hpp"

namespace weft::detail {
namespace {

KernelRecording& sampler_recording() { return KernelRecording::current("A draw"); }

void only_if(const Term& condition, Callback<void()> body) {
  TapeValue(sampler_recording(), condition).when(body);
}
void until_left(Callback<void()> body) {
  sampler_recording().append({KernelTape::Code::forever});
  sampler_recording().own_body(body);
}
void leave_loop() { sampler_recording().append({.code = KernelTape::Code::jump, .immediate = 1}); }

/// The coefficient of the highest power comes first.
Term sampler_polynomial(const Term& x, std::initializer_list<double> coefficients) {
  Term total = *coefficients.begin();
  for (const double next : std::span(coefficients).subspan(1)) total = total * x + next;
  return total;
}

/// `log(1 + w) - w`. Near 0, where those cancel, it sums the series of `2 atanh(w / (2 + w))`.
Term log1p_beyond_tangent(const Term& w) {
  const Term s = on_tape(w / (2 + w)), square = on_tape(s * s);
  const Term series =
      sampler_polynomial(square, {2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3});
  return choose(is_less(call(Op::abs, w), 0.1), s * (square * series - w), call(Op::log1p, w) - w);
}

/// Searches the cumulative probabilities from 0 upward.
void poisson_by_inversion(Symbol source, const Term& rate, Symbol count) {
  const Term quantile =
      on_tape(extract(next_block(source, ir::Distribution::uniform_double), 0, Type::f64));
  const Symbol term = declare(call(Op::exp, -rate));
  const Symbol total = declare(scalar(0, Type::f64, "poisson"));
  until_left([&] {
    const Term before = value_of(total), after = on_tape(before + value_of(term));
    // The rounded total may stop growing just below the quantile.
    only_if(is_less(quantile, after) | is_equal(before, after), [] { leave_loop(); });
    store(total, 0, after);
    store(count, 0, value_of(count) + Term(1));
    store(term, 0, value_of(term) * rate / convert(value_of(count), Type::f64));
  });
}

/// The logarithm of the probability of `k`, where `gap` is `rate - k`. For a large `k` it uses
/// Stirling's series, in a form whose terms are no larger than the result.
Term poisson_log_probability(const Term& rate, const Term& k, const Term& gap) {
  constexpr int first_by_series = 16;
  const Term inverse = on_tape(1 / k);
  const Term correction =
      inverse * sampler_polynomial(on_tape(inverse * inverse),
                                   {1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12});
  const Symbol result = declare(k * log1p_beyond_tangent(on_tape(gap * inverse)) -
                                0.5 * call(Op::log, 2 * std::numbers::pi * k) - correction);
  only_if(is_less(k, first_by_series),
          [&] { store(result, 0, k * call(Op::log, rate) - rate - call(Op::lgamma, k + 1)); });
  return value_of(result);
}

// W. Hormann's transformed rejection, PTRS (1993). With its published constants, the probabilities
// exceed the hat by up to 0.58%, and fall below the squeeze by up to 0.61%, at rates from 10 to a
// few hundred. So the hat here is 1% higher, and the squeeze is 2% lower relative to it.
void poisson_by_rejection(Symbol source, const Term& rate, Symbol count) {
  const Term b = on_tape(0.931 + 2.53 * call(Op::sqrt, rate)), a = on_tape(0.02483 * b - 0.059);
  const Term hat = on_tape(1.01 * (1.1239 + 1.1328 / (b - 3.4)));
  const Term squeeze = on_tape(0.98 * (0.9277 - 3.6224 / (b - 2)));
  // A candidate is an offset from the rate's whole part, and so is exact even beyond 2^53.
  const Term whole = on_tape(call(Op::floor, rate)), fraction = on_tape(rate - whole);
  until_left([&] {
    const Formula block = next_block(source, ir::Distribution::uniform_double);
    const Term u = on_tape(extract(block, 0, Type::f64) - Term(0.5));
    const Term v = on_tape(1 - Term(extract(block, 8, Type::f64)));
    const Term margin = on_tape(0.5 - call(Op::abs, u));
    const Term offset = on_tape(call(Op::floor, (2 * a / margin + b) * u + (fraction + 0.43)));
    const auto accept = [&] {
      store(count, 0, convert(whole, Type::i64) + Term(convert(offset, Type::i64)));
      leave_loop();
    };
    only_if(is_less(0.07, margin) & is_less(v, squeeze), accept);
    const Term k = on_tape(whole + offset);
    only_if(is_less(-1, k), [&] {
      const Term height = call(Op::log, v * hat / (a / (margin * margin) + b));
      only_if(is_less(height, poisson_log_probability(rate, k, fraction - offset)), accept);
    });
  });
}

}  // namespace

// G. Marsaglia and W. Tsang's method (2000) proposes `d (1 + w)^3` for a normal `w`. A shape below
// 1 is raised by 1, and the draw is then multiplied by a uniform one to the power `1 / a`.
Formula sample_gamma(Symbol source, const Term& a) {
  const Type real = a.formula->type;
  const ir::Distribution normal =
      real == Type::f64 ? ir::Distribution::normal_double : ir::Distribution::normal_single;
  const Term is_raised = on_tape(is_less(a, 1));
  const Term d = on_tape(choose(is_raised, a + 2.0 / 3, a - 1.0 / 3));
  const Term deviation = on_tape(1 / (3 * call(Op::sqrt, d)));
  const Symbol result = declare(d);
  until_left([&] {
    const Term w = on_tape(deviation * extract(next_block(source, normal), 0, real));
    const Formula words = next_block(source, ir::Distribution::bits);
    const auto exponential = [&](int i) {
      return exponential_of(on_tape(extract(words, 8 * i, Type::u64)), real);
    };
    // The published test, with the terms that cancel for a large `d` taken out.
    const Term log_ratio = d * (3 * log1p_beyond_tangent(w) + w * w * (1.5 - w));
    only_if(is_less(-1, w) & is_less(-exponential(0), log_ratio), [&] {
      // Rounding `1 + w` would skip most of the numbers near a large `d`.
      const Term root = on_tape(1 + w);
      store(result, 0,
            choose(is_less(w, -0.25), d * root * root * root, d + d * w * (3 + w * (3 + w))));
      only_if(is_raised, [&] {
        store(result, 0, value_of(result) * call(Op::exp, -exponential(1) / call(Op::abs, a)));
      });
      leave_loop();
    });
  });
  return value_of(result);
}

Formula sample_poisson(Symbol source, const Term& rate) {
  constexpr int least_for_rejection = 10;
  const Symbol count = declare(scalar(0, Type::i64, "poisson"));
  only_if(is_less(rate, least_for_rejection), [&] { poisson_by_inversion(source, rate, count); });
  only_if(call(Op::greater_equal, rate, least_for_rejection),
          [&] { poisson_by_rejection(source, rate, count); });
  return value_of(count);
}

}  // namespace weft::detail
