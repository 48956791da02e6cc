// The simplifier. Each node is made through `intern`, so equal nodes are one.
#include "passes/simplify.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory_resource>

#include "graph/dense_views.hpp"
#include "graph/key_writer.hpp"
#include "graph/term.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {
namespace {

/// A Recurrence, as a scan of structs that hold its operands.
Formula as_scan(const Formulas& operands, int axis) {
  const Type type = operands[1]->type;
  const int size = size_of(type);
  const bool has_links = operands.size() > 2;
  const Type fields[] = {type, type, Type::b8};
  const Type record = record_of({fields, operands.size()});
  const auto make = [&](const Formula& a, const Formula& b, const Formula& link) {
    const Formula pair = insert(insert(scalar(false, record, "scan"), 0, a), size, b);
    return has_links ? insert(pair, 2 * size, link) : pair;
  };
  const auto factor_of = [&](const Formula& all) { return extract(all, 0, type); };
  const auto term_of = [&](const Formula& all) { return extract(all, size, type); };
  const auto link_of = [&](const Formula& all) { return extract(all, 2 * size, Type::b8); };
  const Formula left = scan_side(0, record);
  const Formula right = scan_side(1, record);
  const Formula term = term_of(left) * factor_of(right) + term_of(right);
  const Formula factor = factor_of(left) * factor_of(right);
  const Formula step = has_links ? make(factor, choose(link_of(right), term, term_of(right)),
                                        link_of(left) & link_of(right))
                                 : make(factor, term, nullptr);
  return term_of(
      scan_along(make(operands[0], operands[1], operands.back()), axis, step, nullptr, false));
}

Formula without_derivative_nodes(const Formula& node) {
  const Formulas& operands = node->operands;
  if (node->as<node::Mark>() != nullptr) return operands[0];
  if (const auto* apply = node->as<node::Apply>(); apply != nullptr && is_annotation(apply->op))
    return operands[0];
  if (const auto* recurrence = node->as<node::Recurrence>())
    return as_scan(operands, recurrence->axis);
  const auto* picked = node->as<node::GetResult>();
  if (picked != nullptr && operands[0]->as<node::Custom>() != nullptr)
    return operands[0]->operands[picked->index];
  return node;
}

/// Gives all sources that do not advance one form, so that equal maps compare equal.
IndexMap canonical(IndexMap map) {
  for (IndexMap::Source& source : map.sources) {
    if (source.step == 0 || map.shape[source.axis] == 1) source = {source.start, 0, 0};
  }
  return map;
}

/// The reshape as an index map, if the two shapes differ only in axes of extent 1.
std::optional<IndexMap> unit_axes_map(const Shape& from, const Shape& to) {
  IndexMap map{to, {}};
  int next = 0;
  for (const std::int64_t extent : from) {
    while (extent != 1 && next < to.rank() && to[next] == 1) ++next;
    if (extent != 1 && (next == to.rank() || to[next] != extent)) return std::nullopt;
    map.sources.push_back(extent == 1 ? IndexMap::Source{0, 0, 0} : IndexMap::Source{0, 1, next++});
  }
  return map;
}

/// Null unless the node is a scalar with the same value at every call.
const Bits* constant_bits(const Formula& node) {
  const auto* scalar = node->as<node::Argument>();
  return scalar != nullptr && !scalar->literal ? &scalar->bits : nullptr;
}

class Simplifier {
 public:
  Formula operator()(const Formula& node) {
    const Formulas& operands = node->operands;
    if (node->as<node::Parameter>() != nullptr) return node;
    if (node->as<node::Reshape>() != nullptr) return reshaped(operands[0], node->shape);
    if (const auto* moved = node->as<node::Reindex>()) return rearranged(operands[0], moved->map);
    if (const auto* update = node->as<node::Update>())
      return make(node::Update{canonical(update->map)}, node->type, node->shape, operands);
    if (node->as<node::Concatenate>() != nullptr && operands.size() == 1) return operands[0];
    if (node->as<node::Extend>() != nullptr && is_uniform(operands[0]))
      return spread(operands[0]->operands[0], node->shape);
    return is_pointwise(*node) ? pointwise(*node, operands) : intern(node);
  }

 private:
  static bool is_uniform(const Formula& node) {
    return node->as<node::Reindex>() != nullptr && node->operands[0]->shape.empty();
  }

  Formula intern(const Formula& node) {
    KeyWriter writer;
    writer.add_node(*node);
    writer.add_value(*node);
    for (const Formula& operand : node->operands)
      writer.add(reinterpret_cast<std::intptr_t>(operand.get()));
    return known_.try_emplace(writer.hash(), node).first->second;
  }

  Formula make(node::Action action, Type type, const Shape& shape, Formulas operands) {
    return intern(plain_node(std::move(action), type, shape, std::move(operands)));
  }

  Formula spread(const Formula& source, const Shape& shape) {
    return rearranged(source, broadcast_map(source->shape, shape, "broadcast"));
  }

  Formula reshaped(Formula source, const Shape& shape) {
    while (keeps_order(*source)) source = source->operands[0];
    if (is_uniform(source)) return spread(source->operands[0], shape);
    if (auto map = count_of(shape) > 0 ? unit_axes_map(source->shape, shape) : std::nullopt)
      return rearranged(source, *map);
    return make(node::Reshape{}, source->type, shape, {source});
  }

  Formula rearranged(Formula source, IndexMap map) {
    if (const auto* inner = source->as<node::Reindex>()) {
      IndexMap both{map.shape, inner->map.sources};
      for (IndexMap::Source& each : both.sources) {
        if (each.step == 0) continue;
        const IndexMap::Source& outer = map.sources[each.axis];
        each = {each.start + each.step * outer.start, each.step * outer.step, outer.axis};
      }
      map = std::move(both);
      source = source->operands[0];
    }
    map = canonical(std::move(map));
    if (is_identity(map, source->shape)) return source;
    const Formula result = plain_node(node::Reindex{map}, source->type, map.shape, {source});
    return source->as<node::Reshape>() != nullptr && keeps_order(*result)
               ? reshaped(source, map.shape)
               : intern(result);
  }

  /// The rearrangement that all operands but the scalars share, if it loses no element.
  static const Node* shared_rearrangement(const Formulas& operands) {
    const Node* shared = nullptr;
    for (const Formula& operand : operands) {
      if (operand->shape.empty() && !keeps_order(*operand)) continue;
      const auto* moved = operand->as<node::Reindex>();
      if ((moved == nullptr && operand->as<node::Reshape>() == nullptr) ||
          count_of(operand->shape) != count_of(operand->operands[0]->shape) ||
          (moved != nullptr && !takes_box(moved->map)))
        return nullptr;
      if (shared == nullptr) shared = operand.get();
      const auto* first = shared->as<node::Reindex>();
      if (operand->shape != shared->shape ||
          operand->operands[0]->shape != shared->operands[0]->shape ||
          (moved == nullptr) != (first == nullptr) ||
          (moved != nullptr && !are_equal(moved->map, first->map)))
        return nullptr;
    }
    return shared;
  }

  /// Moves rearrangements out of the operation, so that they meet and cancel.
  Formula pointwise(const Node& model, Formulas operands) {
    Shape shape;
    Shape whole;
    for (Formula& operand : operands) {
      whole = broadcast_shapes(whole, operand->shape, "formula");
      if (is_broadcast(*operand)) operand = operand->operands[0];
      shape = broadcast_shapes(shape, operand->shape, "formula");
    }
    const Node* shared = shared_rearrangement(operands);
    if (shared == nullptr) return spread(folded(model, shape, operands), whole);
    Formulas sources = operands;
    for (Formula& source : sources) {
      if (!source->shape.empty() || keeps_order(*source)) source = source->operands[0];
    }
    const Formula inner = folded(model, shared->operands[0]->shape, sources);
    const auto* moved = shared->as<node::Reindex>();
    return spread(moved != nullptr ? rearranged(inner, moved->map) : reshaped(inner, shape), whole);
  }

  Formula folded(const Node& model, const Shape& shape, Formulas operands) {
    if (const auto* part = model.as<node::Extract>()) {
      while (const auto* put = operands[0]->as<node::Insert>()) {
        const Formula field = operands[0]->operands[1];
        if (put->offset == part->offset && field->type == model.type) return spread(field, shape);
        if (put->offset < part->offset + size_of(model.type) &&
            part->offset < put->offset + size_of(field->type))
          break;
        operands[0] = operands[0]->operands[0];
      }
      return spread(make(model.action, model.type, operands[0]->shape, operands), shape);
    }
    if (const auto* apply = model.as<node::Apply>()) {
      if (const Formula simpler = applied(apply->op, operands)) return spread(simpler, shape);
    }
    return make(model.action, model.type, shape, std::move(operands));
  }

  /// Applies algebraic identities. Null if none matches.
  Formula applied(Op op, const Formulas& operands) {
    const Formula& a = operands[0];
    if (op == Op::positive || ((op == Op::real || op == Op::conj) && !is_complex(a->type)))
      return a;
    if (op == Op::where && constant_bits(a) != nullptr) return operands[is_number(a, 0) ? 2 : 1];
    if (is_apply(a, op) && (op == Op::negative || op == Op::conj || op == Op::logical_not))
      return a->operands[0];
    if (is_apply(a, Op::make_complex) && (op == Op::real || op == Op::imag))
      return a->operands[op == Op::real ? 0 : 1];
    if (operands.size() != 2 || is_complex(a->type)) return nullptr;
    const Formula& b = operands[1];
    const bool is_exact = kind_of(a->type) == Kind::integer;
    if ((op == Op::multiply || op == Op::divide) && is_number(b, 1)) return a;
    if (op == Op::multiply && is_number(a, 1)) return b;
    if (op == Op::divide && constant_bits(a) == nullptr && has_exact_reciprocal(b)) {
      const Formula factor = computed(op, intern(scalar(1, b->type, "divide")), b);
      return make(node::Apply{Op::multiply}, a->type, a->shape, {a, factor});
    }
    if ((op == Op::subtract || (op == Op::add && is_exact)) && is_number(b, 0)) return a;
    if (op == Op::add && is_exact && is_apply(a, op)) {
      if (const Formula sum = computed(op, a->operands[1], b))
        return make(node::Apply{op}, a->type, a->shape, {a->operands[0], sum});
    }
    return computed(op, a, b);
  }

  /// Whether it is a power of two, by which dividing and multiplying by the reciprocal round alike.
  static bool has_exact_reciprocal(const Formula& node) {
    const auto as = [&]<class T>(T value) {
      std::memcpy(&value, constant_bits(node)->data(), sizeof value);
      int exponent = 0;
      return std::abs(std::frexp(value, &exponent)) == 0.5 && std::isnormal(1 / value);
    };
    return constant_bits(node) != nullptr &&
           (node->type == Type::f32 ? as(0.0F) : node->type == Type::f64 && as(0.0));
  }

  static bool is_number(const Formula& node, int number) {
    const Bits* bits = constant_bits(node);
    return bits != nullptr && *bits == Literal(number != 0).as(node->type, "constant");
  }

  /// Folds only the four basic operations, which the host rounds as every device does.
  Formula computed(Op op, const Formula& a, const Formula& b) {
    if (constant_bits(a) == nullptr || constant_bits(b) == nullptr || op > Op::divide)
      return nullptr;
    const auto as = [&]<class T>(T x) -> Formula {
      T y;
      std::memcpy(&x, constant_bits(a)->data(), sizeof x);
      std::memcpy(&y, constant_bits(b)->data(), sizeof y);
      const T z = op == Op::add        ? x + y
                  : op == Op::subtract ? x - y
                  : op == Op::multiply ? x * y
                                       : x / y;
      return intern(scalar_at(&z, a->type));
    };
    if (a->type == Type::f32) return as(0.0F);
    if (a->type == Type::f64) return as(0.0);
    const bool is_word = a->type == Type::i64 || a->type == Type::u64;
    return is_word && op != Op::divide ? as(std::uint64_t{0}) : nullptr;
  }

  /// The table has an arena, because entries allocated among the nodes would fragment the heap, and
  /// slow all that follows.
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<Hash, Formula> known_{&arena_};
};

}  // namespace

Function simplified(const Function& function) {
  const DefaultFloatMode float_mode;
  const Function bare = rewritten_deeply(function, [] { return without_derivative_nodes; });
  return rewritten_deeply(bare, [] {
    return [simplifier = std::make_shared<Simplifier>()](const Formula& node) {
      return (*simplifier)(node);
    };
  });
}

}  // namespace weft::detail
