// Places values in their blocks, sharing and folding them, and appends statements.
#include "kernel/program_builder.hpp"

#include <algorithm>
#include <utility>

#include "graph/key_writer.hpp"
#include "graph/walk.hpp"
#include "kernel/folding.hpp"
#include "support/text.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail::portable {

using Code = Statement::Code;

Builder::Builder(const Program& model)
    : program_{model.name, model.label, model.is_exact, model.is_derived, model.grid, model.arrays},
      open_{Open{0, false}} {
  for (const Formulas* positions : {&grid().index, &grid().group_index, &grid().local_index}) {
    for (const Formula& position : *positions) define(position, 1);
  }
}

Program Builder::finish() && {
  program_.body = std::move(open_[0].statements);
  return std::move(program_);
}

ArrayId Builder::add_array(Array made) {
  program_.arrays.push_back(std::move(made));
  return program_.arrays.size() - 1;
}

const Builder::Placed* Builder::find(const Node& formula) const {
  const auto found = placed_.find(&formula);
  if (found == placed_.end()) return nullptr;
  const Placed& it = found->second;
  return it.depth <= depth() && open_[it.depth - 1].number == it.block ? &it : nullptr;
}

Formula Builder::define(Formula value, std::size_t at_depth) {
  placed_.insert_or_assign(value.get(), Placed{value, value, at_depth, open_[at_depth - 1].number});
  return value;
}

Formula Builder::place(const Formula& formula) {
  if (const Placed* known = find(*formula)) return known->value;
  const auto is_placed = [&](const Node& node) { return find(node) != nullptr; };
  return walk<Formula>({formula}, is_placed, [&](const Formula& node, std::span<Formula> operands) {
    if (const Placed* known = find(*node)) return known->value;
    Formula value = place_node(with_operands(node, operands));
    Placed alias = placed_.at(value.get());
    alias.formula = node;
    placed_.insert_or_assign(node.get(), std::move(alias));
    return value;
  })[0];
}

Formula Builder::place_node(const Formula& node) {
  if (node->as<node::Parameter>() != nullptr)
    throw_bug("a kernel's value is used out of its block");
  if (const Formula simpler = folded(node)) return place(simpler);
  KeyWriter key;
  key.add_node(*node);
  key.add_value(*node);
  std::size_t earliest = 1;
  for (const Formula& operand : node->operands) {
    key.add(reinterpret_cast<std::intptr_t>(operand.get()));
    earliest = std::max(earliest, placed_.at(operand.get()).depth);
  }
  Formula& equal = equals_[key.hash()];
  if (equal && find(*equal) != nullptr) return equal;
  // A node of its own, as the given one may be a value of a block that has ended.
  equal = plain_node(node->action, node->type, {}, node->operands);
  if (node->operands.empty()) return define(equal, 1);
  std::size_t home = earliest;
  while (home < depth() && !open_[home].is_loop) ++home;
  open_[home - 1].statements.push_back({Code::compute, equal});
  return define(equal, home);
}

std::size_t Builder::depth_of(const Formula& formula) {
  return placed_.at(place(formula).get()).depth;
}

ArrayId Builder::declare(Type type, const Shape& shape, const Formula& fill, std::size_t at_depth) {
  const ArrayId id = add_array({Array::Space::item, type, shape});
  const Formulas operands = fill ? Formulas{place(fill)} : Formulas{};
  Open& block = open_[(at_depth == 0 ? depth() : at_depth) - 1];
  block.statements.push_back({Code::declare, nullptr, operands, {id}});
  if (fill && shape.empty()) block.variables[id] = operands[0];
  return id;
}

ArrayId Builder::variable(const Formula& initial) {
  const bool is_constant = initial->as<node::Argument>() != nullptr;
  const ArrayId id = declare(initial->type, {}, is_constant ? initial : nullptr);
  if (!is_constant) assign(id, initial);
  return id;
}

Formula Builder::append(Statement model) {
  for (Formulas* list : {&model.operands, &model.access.indices}) {
    for (Formula& input : *list) input = place(input);
  }
  Block& statements = open_.back().statements;
  if (model.code == Code::barrier && !statements.empty() && statements.back().code == model.code)
    return nullptr;
  const bool uses_variable = model.has_access() && array(model.access.array).is_variable();
  Formula unused;
  Formula& held = uses_variable ? open_.back().variables[model.access.array] : unused;
  if (model.code == Code::load && held) return held;
  if (model.value) model.value = define(make_parameter(model.value->type, {}), depth());
  held = model.code == Code::store ? model.operands[0] : model.value;
  statements.push_back(std::move(model));
  return statements.back().value;
}

Formula Builder::load(Access access, Type type) {
  return append({Code::load, make_parameter(type, {}), {}, std::move(access)});
}

void Builder::store(Access access, const Formula& value) {
  append({Code::store, nullptr, {value}, std::move(access)});
}

void Builder::add(Access access, const Formula& term, bool is_shared) {
  append({Code::add, nullptr, {term}, std::move(access), Atomic::add, is_shared});
}

Formula Builder::atomic(Atomic what, Access access, const Formula& value, const Formula& expected) {
  return append({Code::atomic, value, {value, expected}, std::move(access), what});
}

Formula Builder::shuffle(const Formula& value, const Formula& lane) {
  // Items that shuffle the same value twice in a row get the same result, so share it.
  const Formulas operands{place(value), place(convert(lane, Type::i64))};
  for (const Statement& earlier : open_.back().statements) {
    if (earlier.code == Code::shuffle && earlier.operands == operands) return earlier.value;
  }
  return append({Code::shuffle, value, operands});
}

void Builder::barrier() { append({Code::barrier}); }

Block Builder::within(Open block, const Body& body) {
  open_.push_back(std::move(block));
  body();
  Block statements = std::move(open_.back().statements);
  open_.pop_back();
  for_each_in(statements, [&](const Statement& it) {
    if (it.writes()) open_.back().variables.erase(it.access.array);
  });
  return statements;
}

void Builder::when(const Formula& condition, const Body& body, const Body& otherwise) {
  Statement made{Code::branch, nullptr, {place(condition)}};
  if (const std::optional<std::int64_t> known = integer_of(made.operands[0]))
    return *known != 0 ? body() : otherwise();
  const std::size_t number = ++blocks_;
  made.body = within({number, false}, body);
  made.otherwise = within({++blocks_, false}, otherwise);
  if (made.body.empty() && made.otherwise.empty()) return;
  open_.back().statements.push_back(std::move(made));
  open_.back().last_branch = number;
}

std::size_t Builder::repeats_in(const Formula& formula) const {
  std::size_t count = 0;
  const auto is_placed = [&](const Node& node) { return find(node) != nullptr; };
  walk<Formula>({formula}, is_placed, [&](const Formula& node, std::span<Formula> /*operands*/) {
    if (placed_.contains(node.get()) && !is_placed(*node)) ++count;
    return node;
  });
  return count;
}

void Builder::also_when(const Formula& condition, const Formula& needed, const Body& body) {
  // Without a limit, each of n branches along a chain of values would compute all those before it.
  constexpr std::size_t max_repeats = 48;
  const Formula known = place(condition);
  Block& statements = open_.back().statements;
  if (statements.empty() || statements.back().code != Code::branch ||
      statements.back().operands[0] != known) {
    if (repeats_in(needed) > max_repeats) place(needed);
    return when(known, body);
  }
  Statement last = std::move(statements.back());
  statements.pop_back();
  last.body = within({open_.back().last_branch, false, std::move(last.body)}, body);
  open_.back().statements.push_back(std::move(last));
}

void Builder::loop_until(const Formula& count, const std::function<Formula(const Formula&)>& body) {
  Statement made{Code::loop, make_parameter(Type::i64, {}), {count ? place(count) : nullptr, {}}};
  made.body = within({++blocks_, true}, [&] {
    if (const Formula stop = body(define(made.value, depth()))) made.operands[1] = place(stop);
  });
  if (!made.body.empty()) open_.back().statements.push_back(std::move(made));
}

void Builder::loop(const Formula& count, const std::function<void(const Formula&)>& body) {
  loop_until(count, [&](const Formula& counter) {
    body(counter);
    return Formula();
  });
}

void Copier::copy(const Statement& statement) {
  const Formula& value = statement.value;
  const Formulas& in = statement.operands;
  if (statement.code == Code::compute) {
    values[value.get()] = out.place(remade(value, image(value->operands)));
  } else if (statement.code == Code::declare) {
    const Array model = out.array(statement.access.array);
    arrays[statement.access.array] =
        out.declare(model.type, model.shape, in.empty() ? nullptr : in[0]);
  } else if (statement.code == Code::branch) {
    out.when(
        image(in[0]), [&] { copy_all(statement.body); }, [&] { copy_all(statement.otherwise); });
  } else if (statement.code == Code::loop) {
    out.loop_until(image(in[0]), [&](const Formula& counter) {
      values[value.get()] = counter;
      copy_all(statement.body);
      return image(in[1]);
    });
  } else {
    Statement made = statement;
    made.operands = image(in);
    if (made.has_access()) made.access = image(made.access);
    if (Formula result = out.append(std::move(made))) values[value.get()] = std::move(result);
  }
}

void Copier::copy_all(const Block& block) {
  for (const Statement& statement : block) copy(statement);
}

Formula Copier::image(const Formula& value) const {
  const auto found = values.find(value.get());
  return found != values.end() ? found->second : value;
}

Formulas Copier::image(Formulas list) const {
  for (Formula& value : list) value = image(value);
  return list;
}

ArrayId Copier::image(ArrayId array) const {
  const auto found = arrays.find(array);
  return found != arrays.end() ? found->second : array;
}

Access Copier::image(const Access& access) const {
  return {image(access.array), image(access.indices), access.offset, access.is_checked};
}

}  // namespace weft::detail::portable
