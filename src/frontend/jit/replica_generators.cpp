// Finds how far a call advances a Generator, and shares out its numbers among replicas.
#include "frontend/jit/replica_generators.hpp"

#include "graph/term.hpp"

namespace weft::detail {
namespace {

/// `after - before` as a formula of constants. Null if it depends on anything else.
Formula fixed_distance(const Formula& before, Formula after) {
  Term distance = scalar(0, Type::u64, "vmap");
  while (after != before) {
    if (is_apply(after, Op::add) && free_parameters({after->operands[1]}, {}).empty()) {
      distance = distance + after->operands[1];
      after = after->operands[0];
      continue;
    }
    const auto* picked = after->as<node::GetResult>();
    const auto* control = picked != nullptr ? after->operands[0]->as<node::Control>() : nullptr;
    if (control == nullptr || control->flow->bodies.size() > 1 ||
        picked->index >= control->flow->carried)
      return nullptr;
    const ControlFlow& flow = *control->flow;
    const Function& body = flow.bodies[0];
    const Formula each =
        fixed_distance(body.parameters[picked->index], body.results[picked->index]);
    if (!each) return nullptr;
    distance = distance + Term(each) * (flow.form == ControlFlow::Form::repeat ? flow.count : 1);
    after = after->operands[0]->operands[picked->index];
  }
  return distance;
}

}  // namespace

ReplicaGenerators generators_for_replicas(const Words& original, const Formula& before,
                                          const Formula& after, std::int64_t count) {
  const auto& [seed, stream, position] = original;
  const Term numbers = convert(iota(count), Type::u64);
  if (const Formula distance = fixed_distance(before, after)) {
    return {{{{seed}, {stream}, {position + numbers * distance, true}}},
            position + Term(distance) * count};
  }
  const Formula zero = scalar(0, Type::u64, "vmap");
  constexpr ir::Distribution bits = ir::Distribution::bits;
  const Formula blocks = plain_node(node::Draw{bits}, block_type(bits), {count},
                                    {position + numbers, stream, seed, zero});
  return {{{{extract(blocks, 0, Type::u64), true}, {extract(blocks, 8, Type::u64), true}, {zero}}},
          Term(position) + count};
}

}  // namespace weft::detail
