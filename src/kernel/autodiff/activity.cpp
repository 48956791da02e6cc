// Spreads variation forward and usefulness backward, each to a fixed point.
#include "kernel/autodiff/activity.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "passes/autodiff/backward.hpp"
#include "passes/autodiff/derivatives.hpp"
#include "support/text.hpp"
#include "weft/core/error.hpp"

namespace weft::detail::portable {
namespace {

std::vector<bool> operands_with_slopes(const Formula& value) {
  std::vector<bool> found;
  const bool is_function = value->as<node::Apply>() != nullptr;
  for (const Formula& operand : value->operands) {
    const bool is_real_map = can_vary(value->type) && can_vary(operand->type) &&
                             !is_record(value->type) && !is_record(operand->type);
    found.push_back(is_real_map && operand->as<node::Argument>() == nullptr &&
                    (!is_function || operand_cotangent(value, found.size(), zeros_like(value))));
  }
  return found;
}

}  // namespace

Activity::Activity(const Program& program, const std::set<ArrayId>& inputs,
                   const std::set<ArrayId>& outputs)
    : arrays_(inputs) {
  program.for_each([&](const Statement& it) {
    if (it.code == Statement::Code::compute)
      has_slope_[it.value.get()] = operands_with_slopes(it.value);
  });
  while (spread(program, true)) {
  }
  const std::unordered_set<const Node*> varied_values = std::exchange(values_, {});
  const std::set<ArrayId> varied_arrays = std::exchange(arrays_, outputs);
  while (spread(program, false)) {
  }
  std::erase_if(values_, [&](const Node* it) { return !varied_values.contains(it); });
  std::erase_if(arrays_, [&](ArrayId it) { return !varied_arrays.contains(it); });
  mark_statements(program.body);

  program.for_each([&](const Statement& it) {
    if (it.code != Statement::Code::atomic || !is_active(it)) return;
    if (it.atomic == Atomic::compare_exchange) {
      throw TraceError(
          text("grad: {} has no derivative through atomic_compare_exchange. Use "
               "atomic_add, atomic_min or atomic_max, or custom_vjp.",
               program.label));
    }
    throw TraceError(
        text("grad: {} has a derivative through atomic_min or atomic_max only into an argument "
             "that it uses for nothing else. Within a group, use it.reduce.",
             program.label));
  });
}

/// Returns whether it marked anything new.
bool Activity::spread(const Program& program, bool is_forward) {
  std::vector<const Statement*> order;
  program.for_each([&](const Statement& it) { order.push_back(&it); });
  if (!is_forward) std::ranges::reverse(order);
  const std::size_t before = values_.size() + arrays_.size();
  const auto mark = [&](const auto& place) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(place)>>) arrays_.insert(place);
    else values_.insert(place.get());
  };
  const auto link = [&](const auto& from, const auto& to) {
    if (is_forward && is_active(from)) mark(to);
    if (!is_forward && is_active(to)) mark(from);
  };
  for (const Statement* it : order) {
    if (it->code == Statement::Code::compute) {
      for (std::size_t i = 0; i < it->value->operands.size(); ++i) {
        if (has_slope_.at(it->value.get())[i]) link(it->value->operands[i], it->value);
      }
    }
    if (it->reads() && can_vary(it->value->type)) link(it->access.array, it->value);
    if (it->writes() && can_vary(it->operands[0]->type)) link(it->operands[0], it->access.array);
    if (it->code == Statement::Code::shuffle) link(it->operands[0], it->value);
  }
  return values_.size() + arrays_.size() > before;
}

bool Activity::mark_statements(const Block& block) {
  bool any = false;
  for (const Statement& it : block) {
    const bool in_body = mark_statements(it.body), in_otherwise = mark_statements(it.otherwise);
    const bool changes = it.code == Statement::Code::add
                             ? is_active(it.operands[0])
                             : it.writes() && can_vary(it.operands[0]->type);
    if (in_body || in_otherwise || is_active(it.value) || (changes && is_active(it.access.array))) {
      statements_.insert(&it);
      any = true;
    }
  }
  return any;
}

bool Activity::passes(const Formula& value, std::size_t operand) const {
  return has_slope_.at(value.get())[operand] && is_active(value->operands[operand]);
}

std::optional<Formulas> Activity::values_read_by(const Statement& statement) const {
  if (!is_active(statement)) return std::nullopt;
  if (statement.code == Statement::Code::shuffle) return Formulas{statement.operands[1]};
  if (statement.code != Statement::Code::compute) return statement.access.indices;
  const Formula& value = statement.value;
  const Formulas& in = value->operands;
  const auto* apply = value->as<node::Apply>();
  // clang-format off
  switch (apply != nullptr ? apply->op : Op::positive) {
    case Op::positive: case Op::negative: case Op::add: case Op::subtract:
    case Op::real: case Op::conj: case Op::imag: case Op::make_complex:
      return Formulas{};
    case Op::where: return Formulas{in[0]};
    case Op::multiply: case Op::fma:
      return Formulas{passes(value, 0) ? in[1] : nullptr, passes(value, 1) ? in[0] : nullptr};
    case Op::divide: case Op::true_divide:
      return Formulas{passes(value, 1) ? value : in[1]};
    default: return Formulas{value};
  }
  // clang-format on
}

}  // namespace weft::detail::portable
