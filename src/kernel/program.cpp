// Walks and hashes a portable program, and builds the index arithmetic that its passes share.
#include "kernel/program.hpp"

#include <algorithm>
#include <cstring>

#include "graph/key_writer.hpp"
#include "graph/term.hpp"
#include "support/integers.hpp"

namespace weft::detail::portable {
namespace {

Formulas new_positions(int rank) {
  Formulas made;
  for (int axis = 0; axis < rank; ++axis) made.push_back(make_parameter(Type::i64, {}));
  return made;
}

void remove_prints(Block& block) {
  std::erase_if(block, [](const Statement& it) { return it.code == Statement::Code::print; });
  for (Statement& it : block) {
    remove_prints(it.body);
    remove_prints(it.otherwise);
  }
}

class ProgramHasher {
 public:
  explicit ProgramHasher(const Program& program) {
    const Grid& grid = program.grid;
    key_.add_hash(hash_text(program.name));
    key_.add_hash(hash_text(program.label));
    key_.add(program.is_exact, program.is_derived, grid.subgroup_width, program.arrays.size());
    key_.add_list(grid.range);
    key_.add_list(grid.group);
    for (const Formulas* positions : {&grid.index, &grid.group_index, &grid.local_index}) {
      for (const Formula& position : *positions) define(position);
    }
    for (const Array& array : program.arrays) {
      key_.add(array.space, array.type, array.path, array.replica_axes);
      key_.add_list(array.shape);
    }
    add(program.body);
  }

  Hash hash() const { return key_.hash(); }

 private:
  void define(const Formula& value) {
    key_.add_node(*value);
    numbers_.emplace(value.get(), numbers_.size());
  }

  void use(const Formula& value) {
    if (!value) return key_.add(-1);
    if (value->as<node::Argument>() == nullptr) return key_.add(numbers_.at(value.get()));
    key_.add(-2, value->type);
    key_.add_value(*value);
  }

  void add(const Block& block) {
    key_.add(block.size());
    for (const Statement& it : block) {
      key_.add(it.code, it.access.array, it.access.offset, it.access.is_checked, it.atomic,
               it.is_shared, it.operands.size());
      if (!it.text.empty()) key_.add_hash(hash_text(it.text));
      if (it.value) define(it.value);
      add(it.body);
      add(it.otherwise);
      if (it.code == Statement::Code::loop) key_.add(it.operands[0] != nullptr);
      for (const Formula& input : it.inputs()) use(input);
    }
  }

  KeyWriter key_;
  ByNode<std::size_t> numbers_;
};

}  // namespace

Formulas Statement::inputs() const {
  Formulas all = code == Code::compute ? value->operands : operands;
  all.insert(all.end(), access.indices.begin(), access.indices.end());
  std::erase(all, nullptr);
  return all;
}

Grid::Grid(Shape whole, Shape one_group, int width)
    : range(std::move(whole)),
      group(std::move(one_group)),
      subgroup_width(width),
      index(new_positions(range.rank())),
      group_index(new_positions(group.rank())),
      local_index(new_positions(group.rank())) {}

Shape Grid::items() const {
  Shape all = range;
  for (int axis = 0; axis < group.rank(); ++axis) all[axis] = round_up(range[axis], group[axis]);
  return all;
}

Formula Grid::flat_index() const {
  if (!has_groups()) return raveled(index, range);
  return flat_group_index() * Term(count_of(group)) + raveled(local_index, group);
}

Formula Grid::flat_group_index() const {
  Shape groups = range;
  for (int axis = 0; axis < group.rank(); ++axis)
    groups[axis] = divide_up(range[axis], group[axis]);
  return raveled(group_index, groups);
}

Formula Grid::flat_local_index() const { return convert(raveled(local_index, group), Type::i32); }

Formula Grid::is_in_range() const {
  Term inside = truth(true);
  for (int axis = 0; axis < group.rank(); ++axis) {
    if (range[axis] % group[axis] != 0) inside = inside & is_less(index[axis], range[axis]);
  }
  return inside;
}

void for_each_in(const Block& block, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    for_each_in(statement.body, visit);
    for_each_in(statement.otherwise, visit);
  }
}

bool any_within(const Statement& statement, const std::function<bool(const Statement&)>& test) {
  const auto holds = [&](const Statement& inner) { return any_within(inner, test); };
  return test(statement) || std::ranges::any_of(statement.body, holds) ||
         std::ranges::any_of(statement.otherwise, holds);
}

bool holds_collective(const Statement& statement) {
  return any_within(statement, [](const Statement& it) {
    using Code = Statement::Code;
    return it.code == Code::barrier || it.code == Code::shuffle || it.code == Code::ballot;
  });
}

void Program::for_each(const std::function<void(const Statement&)>& visit) const {
  for_each_in(body, visit);
}

std::vector<bool> Program::written() const {
  std::vector<bool> found(arrays.size());
  for_each([&](const Statement& it) {
    if (it.writes()) found[it.access.array] = true;
  });
  return found;
}

Program without_prints(Program program) {
  remove_prints(program.body);
  return program;
}

Hash hash_of(const Program& program) { return ProgramHasher(program).hash(); }

std::vector<RecordField> scalars_of(Type type) {
  std::vector<RecordField> found;
  for (const auto& [offset, field] : fields_of(type)) {
    found.push_back({offset, real_type(field)});
    if (is_complex(field)) found.push_back({offset + size_of(field) / 2, real_type(field)});
  }
  return found;
}

std::optional<std::int64_t> integer_of(const Formula& value) {
  const auto* constant = value->as<node::Argument>();
  if (constant == nullptr || kind_of(value->type) > Kind::integer) return std::nullopt;
  const int unused_bits = 64 - 8 * size_of(value->type);
  std::int64_t number = 0;
  std::memcpy(&number, constant->bits.data(), size_of(value->type));
  if (is_signed(value->type)) return number << unused_bits >> unused_bits;
  return number >= 0 ? std::optional(number) : std::nullopt;
}

Formula integer(std::int64_t value) { return scalar(value, Type::i64, "kernel"); }
Formula truth(bool value) { return scalar(value, Type::b8, "kernel"); }

Formula raveled(const Formulas& indices, const Shape& shape) {
  if (shape.empty()) return integer(0);
  Term position = indices[0];
  for (int axis = 1; axis < shape.rank(); ++axis) position = position * shape[axis] + indices[axis];
  return position;
}

Formulas unraveled(const Formula& position, const Shape& shape) {
  Formulas indices(shape.size());
  Term rest = position;
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    indices[axis] = call(Op::fmod, rest, shape[axis]);
    rest = call(Op::divide, rest, shape[axis]);
  }
  if (!shape.empty()) indices[0] = rest;
  return indices;
}

Formula is_inside(const Formulas& indices, const Shape& shape) {
  Term inside = truth(true);
  for (int axis = 0; axis < shape.rank(); ++axis)
    inside = inside & is_less(convert(indices[axis], Type::u64), shape[axis]);
  return inside;
}

}  // namespace weft::detail::portable
