// Chooses the algorithm for each operation.
#include "codegen/special/special.hpp"

#include "codegen/dead_code.hpp"
#include "codegen/special/algorithms.hpp"

namespace weft::detail::ir {
namespace {

Value special_of_one(Op op, Value x) {
  const int order = rule_of(op).name[1] - '0';
  // clang-format off
  switch (op) {
    case Op::j0:  case Op::j1:  return bessel_j(order, x);
    case Op::y0:  case Op::y1:  return bessel_y(order, x);
    case Op::i0:  case Op::i1:  return bessel_i(order, x, false);
    case Op::i0e: case Op::i1e: return bessel_i(order, x, true);
    case Op::k0:  case Op::k1:  return bessel_k(order, x, false);
    case Op::k0e: case Op::k1e: return bessel_k(order, x, true);
    case Op::digamma:           return digamma(x);
    case Op::erfinv:            return erfinv(x);
    default:                    return erfcinv(x);
  }
  // clang-format on
}

Value special_of_several(Op op, std::vector<Value> in) {
  Builder& out = *in[0].builder;
  const Type type = in[0].type();
  const double tolerance = type == Type::f32 ? 0x1p-32 : 0x1p-56;
  for (Value& argument : in) argument = out.convert(argument, Type::f64);
  Quantity quantity = Quantity::below;
  if (op == Op::gammaincc || op == Op::betaincc) quantity = Quantity::above;
  if (op == Op::gamma_density || op == Op::beta_density) quantity = Quantity::density;
  const Value result = in.size() == 2 ? gamma_distribution(quantity, in[0], in[1], tolerance)
                                      : beta_distribution(quantity, in[0], in[1], in[2], tolerance);
  // With a subnormal parameter, rounding may take a probability just below 0.
  return out.convert(parameters_differentiated(op).empty() ? call(Op::abs, {result}) : result,
                     type);
}

}  // namespace

Kernel special_function(Op op, Type type) {
  Builder out(rule_of(op).name, 1);
  std::vector<Value> in(rule_of(op).arity);
  for (Value& argument : in) argument = out.parameter("argument", type, Passing::value);
  const Value result = out.parameter("result", type, Passing::write_pointer);
  out.store(result, out.constant(Type::i32, 0),
            in.size() == 1 ? special_of_one(op, in[0]) : special_of_several(op, in));
  Kernel function = out.finish();
  eliminate_dead_code(function);
  for (const char parameter : parameters_differentiated(op))
    function = tangent_function(function, parameter - 'a');
  return function;
}

std::string_view parameters_differentiated(Op op) {
  const std::string_view name = rule_of(op).name;
  const std::size_t end = name.find("inc_");
  return end == std::string_view::npos ? "" : name.substr(end + 4);
}

}  // namespace weft::detail::ir
