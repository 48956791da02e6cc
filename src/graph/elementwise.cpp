// Elementwise nodes: promotion and broadcasting.
#include "graph/new_node.hpp"
#include "support/text.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

Formula as_type(Operand& operand, Type type, const char* operation) {
  if (!operand.formula) return scalar(operand.literal, type, operation);
  if (operand.formula->type == type) return std::move(operand.formula);
  return convert(std::move(operand.formula), type);
}

Formula make_apply(Op op, std::vector<Formula> operands) {
  const char* name = rule_of(op).name;
  const Type type = result_type(op, operands.back()->type);
  auto made = new_node(node::Apply{op}, type, operands[0]->shape);
  for (std::size_t i = 1; i < operands.size(); ++i) {
    const Shape& shape = operands[i]->shape;
    if (made->shape.empty()) made->shape = shape;
    else if (!shape.empty() && shape != made->shape)
      made->shape = broadcast_shapes(made->shape, shape, name);
  }
  made->place = joint_place(operands, name);
  made->operands = std::move(operands);
  return made;
}

/// Compares integers that have no common integer type, by value.
Formula compare_exactly(Op op, std::span<Operand> operands) {
  const char* name = rule_of(op).name;
  const auto widest = [&](Operand& operand) {
    const bool huge =
        operand.formula ? operand.formula->type == Type::u64 : !operand.literal.fits(Type::i64);
    return as_type(operand, huge ? Type::u64 : Type::i64, name);
  };
  const Formula a = widest(operands[0]);
  const Formula b = widest(operands[1]);
  if (a->type == b->type) return make_apply(op, {a, b});
  // A negative number is below every unsigned one, and so compares with it as it does with 0.
  const Formula zero = scalar(0, Type::i64, name);
  const bool first_signed = a->type == Type::i64;
  return operate(Op::where, make_apply(Op::less, {first_signed ? a : b, zero}),
                 make_apply(op, {first_signed ? a : zero, first_signed ? zero : b}),
                 make_apply(op, {convert(a, Type::u64), convert(b, Type::u64)}));
}

bool needs_exact_comparison(std::span<const Operand> operands, std::span<const Role> roles,
                            Type common) {
  if (kind_of(roles[0].type) > Kind::integer || kind_of(roles[1].type) > Kind::integer)
    return false;
  return kind_of(common) == Kind::floating || !operands[0].literal.fits(common) ||
         !operands[1].literal.fits(common);
}

}  // namespace

Formula convert(Formula formula, Type type) {
  if (formula->type == type) return formula;
  const Shape shape = formula->shape;
  return make_node(node::Convert{}, type, shape, {std::move(formula)}, "cast");
}

Formula extract(Formula records, int offset, Type type) {
  const Shape shape = records->shape;
  return make_node(node::Extract{offset}, type, shape, {std::move(records)}, "field");
}

Formula insert(Formula records, int offset, Formula fields) {
  const Shape shape = broadcast_shapes(records->shape, fields->shape, "field");
  const Type type = records->type;
  return make_node(node::Insert{offset}, type, shape, {std::move(records), std::move(fields)},
                   "field");
}

Formula elementwise(Op op, std::span<Operand> operands) {
  const OpRule& rule = rule_of(op);
  SmallVector<Role, 3> roles;
  for (const Operand& operand : operands) {
    const Type type = operand.formula ? operand.formula->type : operand.literal.type();
    // A tracked integer may not fit the type beside it, and a comparison must still be exact.
    const bool stays_wide =
        operand.formula && rule.operands == OperandRule::compared && kind_of(type) == Kind::integer;
    roles.push_back({type, operand.is_weak && !stays_wide});
  }
  const Type type = operand_type(op, roles);
  if (!accepts(op, roles))
    throw Unsupported(text("{}: it does not take {} elements.", rule.name, name_of(type)));

  if (rule.operands == OperandRule::compared && needs_exact_comparison(operands, roles, type)) {
    return compare_exactly(op, operands);
  }
  if (op == Op::pow && !operands[1].formula && operands[1].literal.equals(2)) {
    return make_apply(Op::square, {as_type(operands[0], type, rule.name)});
  }
  if (op == Op::ldexp && is_half(type)) {  // not every useful exponent is a 16-bit float
    return convert(make_apply(op, {as_type(operands[0], Type::f32, rule.name),
                                   as_type(operands[1], Type::f32, rule.name)}),
                   type);
  }
  std::vector<Formula> typed;
  typed.reserve(operands.size());
  for (Operand& operand : operands) {
    typed.push_back(
        as_type(operand, op == Op::where && typed.empty() ? Type::b8 : type, rule.name));
  }
  return make_apply(op, std::move(typed));
}

}  // namespace weft::detail
