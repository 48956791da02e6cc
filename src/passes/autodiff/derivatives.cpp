// The chain rule for each elementwise operation.
#include "passes/autodiff/derivatives.hpp"

#include "passes/autodiff/special_functions.hpp"

namespace weft::detail {
namespace {

Term as_type_of(const Term& x, const Term& model) { return convert(x, model.formula->type); }

/// Operands that tie share the cotangent.
Term of_extreme(const Term& operand, const Term& other, const Term& y, const Term& g) {
  return choose(is_equal(operand, y), choose(is_equal(other, y), 0.5 * g, g), 0);
}

/// For `imag`, `angle` and `sign`.
Term of_complex_part(Op op, const Term& z, const Term& y, const Term& g) {
  const Term size = one_if_zero(call(Op::abs, z));
  if (op == Op::imag) return times_i(as_type_of(g, z));
  if (op == Op::angle) return times_i(z / size) * (g / size);
  return times_i(y) * (call(Op::imag, g * call(Op::conj, y)) / size);
}

/// For the operations that multiply the cotangent by something that they have to compute.
Term scaled_cotangent(const Formula& node, std::size_t operand, const Term& g) {
  const Op op = node->as<node::Apply>()->op;
  if (is_special(op)) return g * special_slope(node, operand);
  const bool first = operand == 0;
  const Term y = node;
  const Term a = node->operands.front();
  const Term b = node->operands.back();
  // clang-format off
  switch (op) {
    case Op::square: return 2 * (g * call(Op::conj, a));
    case Op::divide: case Op::true_divide:
                     return first ? g / call(Op::conj, b) : -g * call(Op::conj, y / b);
    case Op::fmod:   return -g * call(Op::rint, (a - y) / b);
    case Op::mod:    return -g * call(Op::floor_divide, a, b);
    default: break;
  }
  // clang-format on
  return g * call(Op::conj,
                  node->operands.size() == 1 ? slope_of(op, a, y) : slope_of(op, first, a, b, y));
}

/// A 16-bit operation is recomputed in float. Its slope then neither overflows nor rounds before it
/// is multiplied by the cotangent, and does not depend on the rounded result.
Formula scaled_cotangent_in_float(const Formula& node, std::size_t operand,
                                  const Formula& cotangent) {
  if (!is_half(node->type)) return scaled_cotangent(node, operand, cotangent);
  Formulas operands = node->operands;
  for (Formula& each : operands) each = convert(each, Type::f32);
  const Formula wide = plain_node(node->action, Type::f32, node->shape, std::move(operands));
  return convert(scaled_cotangent(wide, operand, convert(cotangent, Type::f32)), node->type);
}

}  // namespace

Formula operand_cotangent(const Formula& node, std::size_t operand, const Formula& cotangent) {
  const Op op = node->as<node::Apply>()->op;
  const Formulas& all = node->operands;
  const bool first = operand == 0;
  const Term g = cotangent;
  const Term y = node;
  const Term a = all.front();
  const Term b = all.back();
  // clang-format off
  switch (op) {
    case Op::add: case Op::positive: return cotangent;
    case Op::subtract:     return first ? cotangent : (-g).formula;
    case Op::negative:     return -g;
    case Op::multiply:     return g * call(Op::conj, all[1 - operand]);
    case Op::fmod: case Op::mod:
                           return first ? cotangent : scaled_cotangent_in_float(node, operand, cotangent);
    case Op::fma:          return operand == 2 ? cotangent : (g * all[1 - operand]).formula;
    case Op::abs: case Op::fabs:
                           return g * call(Op::sign, a);
    case Op::minimum: case Op::maximum: case Op::fmin: case Op::fmax:
                           return of_extreme(all[operand], all[1 - operand], y, g);
    case Op::where: {
      const Formula zero = scalar(false, node->type, "where");
      return (operand == 1 ? choose(a, g, zero) : choose(a, zero, g)).formula;
    }
    case Op::copysign:     return first ? (g * call(Op::sign, a) * call(Op::copysign, 1, b)).formula : nullptr;
    case Op::nextafter:    return first ? cotangent : nullptr;
    case Op::ldexp:        return first ? plain_node(node::Apply{op}, node->type, node->shape, {cotangent, all[1]}) : nullptr;
    case Op::heaviside:    return first ? nullptr : choose(is_equal(a, 0), g, 0).formula;
    case Op::deg2rad: case Op::rad2deg: case Op::conj:
                           return call(op, g);
    case Op::real:         return as_type_of(g, a);
    case Op::imag: case Op::angle: case Op::sign:
                           return is_complex(all[0]->type) ? of_complex_part(op, a, y, g).formula : nullptr;
    case Op::make_complex: return call(first ? Op::real : Op::imag, g).formula;
    case Op::floor: case Op::ceil: case Op::trunc: case Op::round: case Op::rint: case Op::floor_divide:
    case Op::detach:       return nullptr;
    case Op::with_slope:   return first ? cotangent : operand == 1 ? (g * b).formula : nullptr;
    case Op::with_square:  return first ? cotangent : nullptr;
    default:               return scaled_cotangent_in_float(node, operand, cotangent);
  }
  // clang-format on
}

}  // namespace weft::detail
