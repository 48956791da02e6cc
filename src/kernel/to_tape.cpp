// Writes the entries for each statement of a portable program.
#include "kernel/to_tape.hpp"

#include "graph/term.hpp"

namespace weft::detail::portable {
namespace {

class TapeWriter {
 public:
  TapeWriter(const Program& program, const std::vector<bool>& is_scalar)
      : program_(program), is_scalar_(is_scalar), arrays_(program.arrays.size()) {}

  KernelTape run() && {
    for (ArrayId id = 0; id < arrays_.size(); ++id) {
      const Array& array = program_.arrays[id];
      if (array.space == Array::Space::operand)
        arrays_[id] = append({Tape::argument, 0, 0, array.type, static_cast<std::int64_t>(id)});
      if (array.space == Array::Space::local) arrays_[id] = own_array(array, Scope::group, false);
    }
    const Grid& grid = program_.grid;
    write_positions(grid.index, Position::index);
    write_positions(grid.group_index, Position::group_index);
    write_positions(grid.local_index, Position::local_index);
    write(program_.body);
    return std::move(tape_);
  }

 private:
  using Tape = KernelTape::Code;
  using Code = Statement::Code;
  using Id = KernelTape::Id;
  using Ids = std::vector<Id>;

  Id append(KernelTape::Entry entry, const Ids& operands = {}) {
    entry.operand_count = static_cast<std::uint16_t>(operands.size());
    tape_.entries.push_back(entry);
    tape_.operands.insert(tape_.operands.end(), operands.begin(), operands.end());
    return static_cast<Id>(tape_.entries.size() - 1);
  }

  template <class Kind>
  static std::uint8_t kind(Kind value) {
    return static_cast<std::uint8_t>(value);
  }

  Id id_of(const Formula& value) {
    const auto* constant = value->as<node::Argument>();
    if (constant == nullptr) return values_.at(value.get());
    tape_.literals.add(constant->bits.data(), size_of(value->type));
    return append({Tape::literal, 0, 0, value->type});
  }
  Ids ids_of(const Formulas& list) {
    Ids ids;
    for (const Formula& value : list) ids.push_back(id_of(value));
    return ids;
  }
  Id sum(Id a, Id b, Type type) { return append({Tape::apply, kind(Op::add), 0, type}, {a, b}); }

  void write_positions(const Formulas& positions, Position what) {
    for (std::int64_t axis = 0; const Formula& position : positions)
      values_[position.get()] = append({Tape::position, kind(what), 0, Type::i64, axis++});
  }

  Id own_array(const Array& array, Scope scope, bool is_zeroed) {
    tape_.shapes.push_back(array.shape);
    return append({Tape::array, kind(scope), 0, array.type, is_zeroed ? 0 : 1});
  }

  void write(const Block& block) {
    for (const Statement& statement : block) {
      const Id id = write(statement);
      if (statement.value) values_[statement.value.get()] = id;
    }
  }

  Id write(const Statement& it) {
    const Formulas& in = it.operands;
    const Type type = it.value ? it.value->type : Type::b8;
    switch (it.code) {
      case Code::compute: return computed(*it.value);
      case Code::declare: return arrays_[it.access.array] = declared(it);
      case Code::load:
        if (it.access.array < is_scalar_.size() && is_scalar_[it.access.array]) {
          const Id whole = arrays_[it.access.array];
          if (tape_.entries[whole].type == type) return whole;
          if (is_complex(tape_.entries[whole].type))
            return append({Tape::apply, kind(it.access.offset == 0 ? Op::real : Op::imag), 0, type},
                          {whole});
          return append({Tape::extract, 0, 0, type, it.access.offset}, {whole});
        }
        return append({Tape::read, 0, 0, type}, {target(it.access, type)});
      case Code::store:
        return append({Tape::store}, {target(it.access, in[0]->type), id_of(in[0])});
      case Code::add: return added(it);
      case Code::atomic:
        return append({Tape::atomic, kind(it.atomic), 0, type},
                      {target(it.access, type), id_of(in[0]), id_of(in[1])});
      case Code::branch: return branch(it);
      case Code::loop: return loop(it);
      case Code::barrier: return append({Tape::barrier});
      case Code::shuffle: return append({Tape::shuffle, 0, 0, type}, ids_of(in));
      case Code::ballot: return append({Tape::ballot, 0, 0, type}, ids_of(in));
      case Code::print:
      case Code::fault: break;
    }
    tape_.formats.push_back(it.text);
    return append({it.code == Code::print ? Tape::print : Tape::fault}, ids_of(in));
  }

  Id computed(const Node& value) {
    KernelTape::Entry entry{Tape::convert, 0, 0, value.type};
    if (const auto* apply = value.as<node::Apply>()) {
      if (is_annotation(apply->op)) return id_of(value.operands[0]);
      entry = {Tape::apply, kind(apply->op), 0, value.type};
    } else if (const auto* part = value.as<node::Extract>()) {
      entry = {Tape::extract, 0, 0, value.type, part->offset};
    } else if (const auto* draw = value.as<node::Draw>()) {
      entry = {Tape::draw, kind(draw->distribution), 0, value.type};
    }
    return append(entry, ids_of(value.operands));
  }

  Id declared(const Statement& it) {
    const Array& array = program_.arrays[it.access.array];
    const Formula zero = scalar(false, array.type, "kernel");
    const Formula& fill = it.operands.empty() ? zero : it.operands[0];
    if (array.is_variable()) return append({Tape::variable, 0, 0, array.type}, {id_of(fill)});
    const Id made = own_array(array, Scope::item, false);
    if (it.operands.empty()) return made;
    Ids element{made};
    for (const std::int64_t extent : array.shape)
      element.push_back(counted_loop(id_of(integer(extent))));
    append({Tape::store}, {append({Tape::element, 1}, element), id_of(fill)});
    for (int axis = 0; axis < array.shape.rank(); ++axis) append({Tape::end});
    return made;
  }

  /// The variable or element of the access.
  Id target(const Access& access, Type type) {
    const Array& array = program_.arrays[access.array];
    Id whole = arrays_[access.array];
    if (array.is_variable()) return whole;
    if (array.type != type) whole = append({Tape::field, 0, 0, type, access.offset}, {whole});
    Ids operands = ids_of(access.indices);
    operands.insert(operands.begin(), whole);
    return append({Tape::element, kind(access.is_checked ? 0 : 1)}, operands);
  }

  Id added(const Statement& it) {
    const Type type = it.operands[0]->type;
    const Id element = target(it.access, type), term = id_of(it.operands[0]);
    if (it.is_shared)
      return append({Tape::atomic, kind(Atomic::add), 0, type}, {element, term, term});
    return append({Tape::store},
                  {element, sum(append({Tape::read, 0, 0, type}, {element}), term, type)});
  }

  Id branch(const Statement& it) {
    const Id first = append({Tape::when}, {id_of(it.operands[0])});
    write(it.body);
    append({Tape::end});
    if (it.otherwise.empty()) return first;
    append({Tape::otherwise}, {first});
    write(it.otherwise);
    return append({Tape::end});
  }

  Id counted_loop(Id count) {
    return append({Tape::loop, 0, 0, Type::i64, 1}, {id_of(integer(0)), count});
  }

  Id loop(const Statement& it) {
    const Formula &count = it.operands[0], &stop = it.operands[1];
    Id& counter = values_[it.value.get()];
    if (count) {
      counter = counted_loop(id_of(count));
    } else {
      const Id variable = append({Tape::variable, 0, 0, Type::i64}, {id_of(integer(0))});
      append({Tape::forever});
      counter = append({Tape::read, 0, 0, Type::i64}, {variable});
      append({Tape::store}, {variable, sum(counter, id_of(integer(1)), Type::i64)});
    }
    write(it.body);
    if (stop) {
      append({Tape::when}, {id_of(stop)});
      append({.code = Tape::jump, .immediate = 1});
      append({Tape::end});
    }
    return append({Tape::end});
  }

  const Program& program_;
  const std::vector<bool>& is_scalar_;
  KernelTape tape_;
  Ids arrays_;
  ByNode<Id> values_;
};

}  // namespace

KernelTape to_tape(const Program& program, const std::vector<bool>& is_scalar) {
  return TapeWriter(program, is_scalar).run();
}

}  // namespace weft::detail::portable
