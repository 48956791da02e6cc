// Applies the elementwise rules of array derivatives to the values of a kernel.
#include "kernel/autodiff/signals.hpp"

#include "passes/autodiff/backward.hpp"
#include "passes/autodiff/derivatives.hpp"

namespace weft::detail::portable {
namespace {

Formula in_sum_type(const Formula& value) { return convert(value, sum_type(value->type)); }

/// A 16-bit operation as it is in float, in which its derivatives are computed.
Formula widened(const Formula& value) {
  Formulas operands = value->operands;
  for (Formula& operand : operands) operand = in_sum_type(operand);
  return plain_node(value->action, sum_type(value->type), {}, std::move(operands));
}

/// The signal after `apply`, which multiplies it by the slope with respect to one operand.
template <class Apply>
Signal scaled(Builder& out, const Formula& value, std::size_t operand, const Signal& signal,
              const Apply& apply) {
  if (!signal.value) return {};
  if (is_apply(value, Op::where)) {
    const Formula& condition = value->operands[0];
    const Term is_chosen = operand == 1 ? Term(condition) : call(Op::logical_not, condition);
    return {out.place(signal.value), out.place(signal.is_live & is_chosen), false};
  }
  const Region chosen = operand_liveness(value, operand, {}).region({});
  const bool is_masked = signal.is_masked && hazard_of(*value, operand) == Hazard::none;
  if (chosen.is_all()) return {apply(), signal.is_live, is_masked};
  return {out.place(apply()), out.place(signal.is_live & Term(chosen.mask())), is_masked};
}

/// The transpose of `operand_cotangent`, with complex numbers taken as pairs of reals.
Formula operand_tangent(const Formula& value, std::size_t operand, const Formula& tangent) {
  const Op op = value->as<node::Apply>()->op;
  const auto cotangent_for = [&](const Formula& g) { return operand_cotangent(value, operand, g); };
  if (op == Op::real || op == Op::imag || op == Op::conj) return call(op, tangent);
  if (op == Op::make_complex)
    return operand == 0 ? call(op, tangent, 0).formula : call(op, 0, tangent).formula;
  if (!is_complex(tangent->type)) return cotangent_for(tangent);
  if (is_complex(value->type) && op != Op::sign)
    return call(Op::conj, cotangent_for(call(Op::conj, tangent)));
  const auto along = [&](Literal direction) {
    const Formula slope = cotangent_for(scalar(direction, value->type, "jvp"));
    return call(Op::real, call(Op::conj, slope) * tangent);
  };
  if (!is_complex(value->type)) return along(1);
  return call(Op::make_complex, along(1), along(std::complex<double>(0, 1)));
}

}  // namespace

Formula Signal::masked() const { return is_masked ? value : choose(is_live, value, 0).formula; }

Signal sum_of(Builder& out, const Signal& a, const Signal& b) {
  if (!a.value || !b.value) return a.value ? a : b;
  if (out.place(a.is_live) == out.place(b.is_live))
    return {a.value + Term(b.value), a.is_live, a.is_masked && b.is_masked};
  return {out.place(a.masked() + Term(b.masked())), out.place(a.is_live | Term(b.is_live))};
}

Signal pulled(Builder& out, const Formula& value, std::size_t operand, const Signal& cotangent) {
  return scaled(out, value, operand, cotangent, [&] {
    const bool is_function = value->as<node::Apply>() != nullptr;
    return convert(
        is_function ? operand_cotangent(widened(value), operand, cotangent.value) : cotangent.value,
        sum_type(value->operands[operand]->type));
  });
}

Signal pushed(Builder& out, const Formula& value, std::size_t operand, const Signal& tangent) {
  return scaled(out, value, operand, tangent, [&] {
    const bool is_function = value->as<node::Apply>() != nullptr;
    return convert(
        is_function ? operand_tangent(widened(value), operand, tangent.value) : tangent.value,
        sum_type(value->type));
  });
}

Formula dead_signal(Type type) { return scalar(-0.0, type, "grad"); }

Formula encoded(const Signal& signal) {
  return choose(signal.is_live, signal.value + Term(0), dead_signal(signal.value->type));
}

Signal decoded(const Formula& stored) {
  return {stored,
          call(Op::not_equal, stored, 0) | call(Op::logical_not, call(Op::signbit, stored))};
}

}  // namespace weft::detail::portable
