// Evaluates formulas of constants and positions symbolically, to find the causal masks among them.
#include <cmath>
#include <cstring>

#include "ops/attention/attention.hpp"

namespace weft::detail {
namespace {

/// An array whose elements depend only on their row and column, in one of two ways.
struct Pattern {
  static Pattern uniform(double value) { return {value, value}; }
  bool is_step() const { return per_row == 0 && per_column == 0; }
  bool is_affine() const { return lower == upper; }
  bool is_uniform() const { return is_step() && is_affine(); }

  /// A step has one value on and below the diagonal, and another above it. In an affine function,
  /// both are the value at the origin.
  double lower, upper;
  double per_row = 0, per_column = 0;
};

/// What each index of a node is, as an affine function of the row and the column.
using IndexPatterns = std::vector<Pattern>;

double rounded_to(Type type, double value) {
  if (type == Type::b8) return value != 0 ? 1 : 0;
  if (type == Type::f16) return static_cast<float>(float16(value));
  if (type == Type::bf16) return static_cast<float>(bfloat16(value));
  return type == Type::f32 ? static_cast<float>(value) : value;
}

std::optional<Pattern> pattern_of_scalar(const node::Argument& scalar, Type type) {
  const auto as = [&]<class T>(T value) {
    std::memcpy(static_cast<void*>(&value), scalar.bits.data(), sizeof value);
    return Pattern::uniform(static_cast<double>(value));
  };
  if (scalar.literal || scalar.varies) return std::nullopt;
  switch (type) {
    case Type::b8: return as(std::uint8_t{});
    case Type::i32: return as(std::int32_t{});
    case Type::i64: return as(std::int64_t{});
    case Type::f16: return as(float16());
    case Type::bf16: return as(bfloat16());
    case Type::f32: return as(float{});
    case Type::f64: return as(double{});
    default: return std::nullopt;
  }
}

/// `a < b`, or `a <= b`, if that holds exactly on one side of the diagonal.
std::optional<Pattern> compared(const Pattern& a, const Pattern& b, bool or_equal) {
  // In integers, it is `slope * (column - row) + offset < 0`.
  const double slope = a.per_column - b.per_column, offset = a.lower - b.lower - (or_equal ? 1 : 0);
  if (!a.is_affine() || !b.is_affine() || a.per_row - b.per_row != -slope) return std::nullopt;
  if (slope == 1 && offset == -1) return Pattern{1, 0};
  if (slope == -1 && offset == 0) return Pattern{0, 1};
  return std::nullopt;
}

std::optional<double> applied_to_numbers(Op op, double a, double b, double c) {
  switch (op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide:
    case Op::true_divide: return a / b;
    case Op::negative: return -a;
    case Op::sqrt: return std::sqrt(a);
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::logical_not: return a == 0;
    case Op::where: return a != 0 ? b : c;
    default: return std::nullopt;
  }
}

std::optional<Pattern> applied_to_patterns(Op op, Type type, const std::vector<Pattern>& in) {
  const Pattern &a = in.front(), &b = in[in.size() > 1 ? 1 : 0], &c = in.back();
  if (a.is_step() && b.is_step() && c.is_step()) {
    const std::optional lower = applied_to_numbers(op, a.lower, b.lower, c.lower),
                        upper = applied_to_numbers(op, a.upper, b.upper, c.upper);
    if (!lower || !upper || (kind_of(type) == Kind::integer && op != Op::where))
      return std::nullopt;
    return Pattern{rounded_to(type, *lower), rounded_to(type, *upper)};
  }
  if (op == Op::less || op == Op::less_equal) return compared(a, b, op == Op::less_equal);
  if (op == Op::greater || op == Op::greater_equal) return compared(b, a, op == Op::greater_equal);
  if (!a.is_affine() || !b.is_affine()) return std::nullopt;
  const auto combined = [](const Pattern& x, double factor, const Pattern& y) {
    const double origin = x.lower + factor * y.lower;
    return Pattern{origin, origin, x.per_row + factor * y.per_row,
                   x.per_column + factor * y.per_column};
  };
  if (op == Op::add || op == Op::subtract) return combined(a, op == Op::add ? 1 : -1, b);
  return std::nullopt;
}

/// `depth` bounds the time, as shared nodes are visited again.
std::optional<Pattern> pattern_of(const Formula& node, const IndexPatterns& at, int depth = 12) {
  if (const auto* scalar = node->as<node::Argument>())
    return pattern_of_scalar(*scalar, node->type);
  if (node->as<node::Iota>() != nullptr) return at[0];
  if (depth == 0) return std::nullopt;
  if (const auto* moved = node->as<node::Reindex>()) {
    IndexPatterns sources;
    for (const IndexMap::Source& source : moved->map.sources) {
      const Pattern index = source.step == 0 ? Pattern::uniform(0) : at[source.axis];
      const auto step = static_cast<double>(source.step);
      const double origin = static_cast<double>(source.start) + step * index.lower;
      sources.push_back({origin, origin, step * index.per_row, step * index.per_column});
    }
    return pattern_of(node->operands[0], sources, depth - 1);
  }
  const auto* apply = node->as<node::Apply>();
  if (apply == nullptr && node->as<node::Convert>() == nullptr) return std::nullopt;
  std::vector<Pattern> in;
  for (const Formula& operand : node->operands) {
    IndexPatterns own(at.end() - operand->shape.rank(), at.end());
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      if (operand->shape[axis] == 1) own[axis] = Pattern::uniform(0);
    }
    const std::optional<Pattern> found = pattern_of(operand, own, depth - 1);
    // Positions are followed only in the integers that hold them exactly.
    if (!found || (!found->is_step() && operand->type != Type::i32 && operand->type != Type::i64))
      return std::nullopt;
    in.push_back(*found);
  }
  if (apply != nullptr) return applied_to_patterns(apply->op, node->type, in);
  if (kind_of(node->type) == Kind::integer)
    return kind_of(node->operands[0]->type) == Kind::floating || size_of(node->type) < 4 ||
                   !is_signed(node->type)
               ? std::nullopt
               : std::optional(in[0]);
  if (!in[0].is_step()) return std::nullopt;
  return Pattern{rounded_to(node->type, in[0].lower), rounded_to(node->type, in[0].upper)};
}

/// Whether it is one whole matrix, with these values up to the diagonal and beyond it.
bool is_step_of(const Formula& x, const Attention& it, double lower, double upper) {
  const Shape matrix = extended(filled_shape(x->shape.size() - 2, 1), {it.queries(), it.keys()});
  if (x->shape != matrix || std::max(it.queries(), it.keys()) > INT32_MAX / 2) return false;
  IndexPatterns at(x->shape.size() - 2, Pattern::uniform(0));
  at.insert(at.end(), {{0, 0, 1, 0}, {0, 0, 0, 1}});
  const std::optional<Pattern> found = pattern_of(x, at);
  return found && found->is_step() && found->lower == lower && found->upper == upper;
}

}  // namespace

std::optional<double> known_number(const Formula& x) {
  const std::optional<Pattern> found = pattern_of(x, {});
  return found && found->is_uniform() ? std::optional(found->lower) : std::nullopt;
}

Attention with_causality_found(Attention it) {
  // A finite fill still has weight where the other scores are as low, so it must stay.
  const bool has_finite_fill = it.mask && known_number(it.fill) != -HUGE_VAL;
  if (has_finite_fill) return it;
  if (it.mask && is_step_of(it.mask, it, 1, 0)) {
    it.mask = it.fill = nullptr;
    it.causal = true;
  }
  if (it.bias && is_step_of(it.bias, it, 0, -HUGE_VAL)) {
    it.bias = nullptr;
    it.causal = true;
  }
  return it;
}

}  // namespace weft::detail
