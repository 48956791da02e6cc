// Folds index arithmetic, conditions, and the parts of complex numbers.
#include "kernel/folding.hpp"

#include "graph/term.hpp"

namespace weft::detail::portable {
namespace {

/// The low bytes of the number, as a conversion between integers keeps them.
Formula wrapped(std::int64_t number, Type type) { return scalar_at(&number, type); }

Formula folded_conversion(const Formula& source, Type type) {
  if (kind_of(type) != Kind::integer || kind_of(source->type) != Kind::integer) return nullptr;
  if (const std::optional<std::int64_t> known = integer_of(source)) return wrapped(*known, type);
  const bool undoes_widening = source->as<node::Convert>() != nullptr &&
                               source->operands[0]->type == type &&
                               size_of(source->type) >= size_of(type);
  return undoes_widening ? source->operands[0] : nullptr;
}

Formula folded_constants(Op op, std::int64_t a, std::int64_t b, Type type) {
  const auto x = static_cast<std::uint64_t>(a), y = static_cast<std::uint64_t>(b);
  switch (op) {
    case Op::add: return wrapped(static_cast<std::int64_t>(x + y), type);
    case Op::subtract: return wrapped(static_cast<std::int64_t>(x - y), type);
    case Op::multiply: return wrapped(static_cast<std::int64_t>(x * y), type);
    case Op::divide: return b > 0 ? wrapped(a / b, type) : nullptr;
    case Op::minimum: return wrapped(std::min(a, b), type);
    case Op::maximum: return wrapped(std::max(a, b), type);
    case Op::less: return truth(a < b);
    case Op::equal: return truth(a == b);
    default: return nullptr;
  }
}

Formula folded_integers(Op op, const Formula& a, const Formula& b) {
  const std::optional<std::int64_t> x = integer_of(a), y = integer_of(b);
  if (x && y) return folded_constants(op, *x, *y, a->type);
  if ((op == Op::add || op == Op::subtract) && y == 0) return a;
  if ((op == Op::multiply || op == Op::divide) && y == 1) return a;
  if ((op == Op::add && x == 0) || (op == Op::multiply && x == 1)) return b;
  return nullptr;
}

Formula folded_logic(Op op, const Formula& a, const Formula& b) {
  const std::optional<std::int64_t> x = integer_of(a), y = integer_of(b);
  if (op == Op::logical_not && x) return truth(*x == 0);
  if (op == Op::logical_not) return is_apply(a, op) ? a->operands[0] : nullptr;
  const int identity = op == Op::logical_and ? 1 : 0;
  if (x) return *x == identity ? b : a;
  if (y) return *y == identity ? a : b;
  return a == b ? a : nullptr;
}

/// Takes the part inside a sum, so that adding to a complex element is two real additions.
Formula folded_part(Op part, const Formula& z) {
  if (!is_complex(z->type)) return part == Op::real ? z : nullptr;
  if (is_apply(z, Op::make_complex)) return z->operands[part == Op::real ? 0 : 1];
  if (!is_apply(z, Op::add) && !is_apply(z, Op::subtract)) return nullptr;
  return call(z->as<node::Apply>()->op, call(part, z->operands[0]), call(part, z->operands[1]));
}

}  // namespace

Formula folded(const Formula& node) {
  const Formulas& in = node->operands;
  if (node->as<node::Reshape>() != nullptr || node->as<node::Reindex>() != nullptr) return in[0];
  if (node->as<node::Convert>() != nullptr) return folded_conversion(in[0], node->type);
  const auto* apply = node->as<node::Apply>();
  if (apply == nullptr) return nullptr;
  const Formula &a = in.front(), &b = in.back();
  switch (apply->op) {
    case Op::where:
      if (const std::optional<std::int64_t> known = integer_of(a)) return in[*known != 0 ? 1 : 2];
      return in[1] == b ? b : nullptr;
    case Op::logical_and:
    case Op::logical_or:
    case Op::logical_not: return folded_logic(apply->op, a, b);
    case Op::real:
    case Op::imag: return folded_part(apply->op, a);
    case Op::conj: return is_complex(a->type) ? nullptr : a;
    case Op::make_complex:
      return is_apply(a, Op::real) && is_apply(b, Op::imag) && a->operands == b->operands
                 ? a->operands[0]
                 : nullptr;
    default:
      return in.size() == 2 && kind_of(a->type) == Kind::integer ? folded_integers(apply->op, a, b)
                                                                 : nullptr;
  }
}

}  // namespace weft::detail::portable
