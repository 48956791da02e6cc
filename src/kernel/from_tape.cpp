// Splits structs and complex numbers into scalars, and replaces jumps by flags.
#include "kernel/from_tape.hpp"

#include <algorithm>
#include <variant>

#include "graph/term.hpp"
#include "kernel/program_builder.hpp"
#include "support/text.hpp"

namespace weft::detail::portable {
namespace {

class TapeReader {
 public:
  TapeReader(const KernelTape& tape, const Bindings& bindings, const Program& header)
      : tape_(tape), bindings_(bindings), out_(header), notes_(tape.entries.size()) {
    std::span<const Id> rest = tape.operands;
    KernelTape::Mark next;
    std::vector<Id> open;
    for (Id id = 0; id < notes_.size(); ++id) {
      const Entry& entry = tape.entries[id];
      Note& note = notes_[id];
      note.in = rest.first(entry.operand_count);
      rest = rest.subspan(entry.operand_count);
      if (entry.code == Tape::literal) note.number = next.literals++;
      if (entry.code == Tape::array) note.number = next.shapes++;
      if (entry.code == Tape::print || entry.code == Tape::fault) note.number = next.formats++;
      if (entry.code == Tape::store) notes_[note.in[0]].is_assigned = true;
      if (entry.code >= Tape::when && entry.code < Tape::end) open.push_back(id);
      if (entry.code == Tape::end) notes_[open.back()].end = id, open.pop_back();
    }
  }

  Program run() && {
    read_block(0, static_cast<Id>(notes_.size()));
    return std::move(out_).finish();
  }

 private:
  using Tape = KernelTape::Code;
  using Entry = KernelTape::Entry;
  using Id = KernelTape::Id;
  using Ids = std::span<const Id>;

  /// The real scalars of a value, by their offsets in bytes.
  using Scalars = std::map<int, Formula>;
  /// An array, a variable, a field of either, or with its indices an element.
  struct Memory {
    Type type;
    Shape shape;
    const Binding* argument = nullptr;
    std::map<int, ArrayId> own = {};  ///< without an argument: an array for each scalar
    int offset = 0;
    Formulas indices = {};
  };
  struct Note {
    Ids in;
    std::size_t number = 0;  ///< of its literal, shape or format
    Id end = 0;              ///< of its body
    bool is_assigned = false;
    std::variant<Scalars, Memory> result;
  };
  /// A loop's flags: the rest of this iteration is skipped, and so are all later ones.
  struct Flags {
    ArrayId skips, leaves;
  };

  const Scalars& scalars(Id id) const { return std::get<Scalars>(notes_[id].result); }
  const Memory& memory(Id id) const { return std::get<Memory>(notes_[id].result); }
  Formula number(Id id) const { return joined(scalars(id)); }
  Formulas numbers(Ids ids) const {
    Formulas all;
    for (const Id id : ids) all.push_back(number(id));
    return all;
  }

  static Formula joined(const Scalars& parts) {
    const Formula& first = parts.begin()->second;
    return parts.size() == 1 ? first
                             : call(Op::make_complex, first, parts.rbegin()->second).formula;
  }

  template <class Make>
  Scalars each_scalar(Type type, const Make& make) {
    Scalars parts;
    for (const RecordField& field : scalars_of(type)) parts[field.offset] = out_.place(make(field));
    return parts;
  }

  Scalars split(const Formula& value) {
    return each_scalar(value->type, [&](const RecordField& field) -> Formula {
      if (is_record(value->type)) return extract(value, field.offset, field.type);
      if (!is_complex(value->type)) return value;
      return call(field.offset == 0 ? Op::real : Op::imag, value);
    });
  }

  /// Whether the entries hold a jump out of the loop around them.
  bool has_jump(Id begin, Id end, bool leaves) const {
    for (Id id = begin; id < end; ++id) {
      const Entry& entry = tape_.entries[id];
      if (entry.code == Tape::jump && (entry.immediate != 0) == leaves) return true;
      if (entry.code == Tape::loop || entry.code == Tape::forever) id = notes_[id].end;
    }
    return false;
  }

  void read_block(Id begin, Id end) {
    for (Id id = begin; id < end;) {
      const Id first = id;
      id = read_statement(id);
      if (has_jump(first, id, true) || has_jump(first, id, false)) {
        const Formula goes_on = call(Op::logical_not, out_.read(flags_.back().skips));
        return out_.when(goes_on, [&] { read_block(id, end); });
      }
    }
  }

  /// Returns the entry after it.
  Id read_statement(Id id) {
    const Entry& entry = tape_.entries[id];
    const Id after = notes_[id].end + 1;
    if (entry.code == Tape::loop || entry.code == Tape::forever) return read_loop(id), after;
    if (entry.code != Tape::when) return notes_[id].result = read_entry(id, entry), id + 1;
    const bool has_otherwise =
        after < notes_.size() && tape_.entries[after].code == Tape::otherwise;
    const Id last = has_otherwise ? notes_[after].end : notes_[id].end;
    out_.when(
        number(notes_[id].in[0]), [&] { read_block(id + 1, notes_[id].end); },
        [&] { read_block(after + 1, last); });
    return last + 1;
  }

  void read_loop(Id id) {
    const Formulas bounds = numbers(notes_[id].in);
    const std::int64_t fixed = tape_.entries[id].immediate;
    Formula step, count;
    if (!bounds.empty()) {
      step = bounds.size() == 3 ? bounds[2] : integer(fixed);
      const Term size = fixed < 0 ? integer(-fixed) : step;
      const Term span = fixed < 0 ? bounds[0] - Term(bounds[1]) : bounds[1] - Term(bounds[0]);
      count = integer_of(size) == 1
                  ? span
                  : choose(is_less(0, size) & is_less(0, span), (span - 1) / size + 1, 0);
    }
    const Id end = notes_[id].end;
    const bool breaks = has_jump(id + 1, end, true), continues = has_jump(id + 1, end, false);
    out_.loop_until(count, [&](const Formula& counter) {
      if (count) notes_[id].result = split(bounds[0] + counter * Term(step));
      Flags flags{};
      if (breaks || continues) flags.skips = flags.leaves = out_.variable(truth(false));
      if (breaks && continues) flags.leaves = out_.variable(truth(false));
      flags_.push_back(flags);
      read_block(id + 1, end);
      flags_.pop_back();
      return breaks ? out_.read(flags.leaves) : count ? nullptr : truth(false);
    });
  }

  std::variant<Scalars, Memory> read_entry(Id id, const Entry& entry) {
    const Ids in = notes_[id].in;
    const int immediate = static_cast<int>(entry.immediate);
    const Grid& grid = out_.grid();
    switch (entry.code) {
      case Tape::argument: {
        const Binding& binding = bindings_.arguments[immediate];
        if (binding.is_scalar) return whole({binding.array});
        return Memory{entry.type, binding.shape, &binding};
      }
      case Tape::literal: return literal(notes_[id].number, entry.type);
      case Tape::apply: return applied(static_cast<Op>(entry.kind), entry.type, in);
      case Tape::convert: return split(convert(number(in[0]), entry.type));
      case Tape::extract:
        return each_scalar(entry.type, [&](const RecordField& field) {
          return scalars(in[0]).at(immediate + field.offset);
        });
      case Tape::insert: {
        Scalars parts = scalars(in[0]);
        for (const auto& [offset, part] : scalars(in[1])) parts.at(immediate + offset) = part;
        return parts;
      }
      case Tape::draw:
        return split(plain_node(node::Draw{static_cast<ir::Distribution>(entry.kind)}, entry.type,
                                {}, numbers(in)));

      case Tape::variable:
        if (!notes_[id].is_assigned) return scalars(in[0]);
        return variables(scalars(in[0]), entry.type);
      case Tape::read:
        if (std::holds_alternative<Scalars>(notes_[in[0]].result)) return scalars(in[0]);
        return load(memory(in[0]), bindings_.is_checked);
      case Tape::read_or: return load_or(memory(in[0]), scalars(in[1]));
      case Tape::store: store(memory(in[0]), immediate, scalars(in[1])); break;
      case Tape::atomic:
        return split(out_.atomic(static_cast<Atomic>(entry.kind),
                                 access(memory(in[0]), immediate, bindings_.is_checked),
                                 number(in[1]), number(in[2])));

      case Tape::position: return split(position(static_cast<Position>(entry.kind), immediate));
      case Tape::in_range: return split(grid.is_in_range());
      case Tape::flat_local_index: return split(grid.flat_local_index());
      case Tape::flat_item_index: return split(convert(grid.flat_index(), Type::u64));

      case Tape::array:
        return declared(static_cast<Scope>(entry.kind), entry.type,
                        tape_.shapes[notes_[id].number]);
      case Tape::field: {
        Memory part = memory(in[0]);
        part.offset += immediate;
        part.type = entry.type;
        return part;
      }
      case Tape::extent: return split(integer(memory(in[0]).shape[immediate]));
      case Tape::count: return split(integer(count_of(memory(in[0]).shape)));
      case Tape::element: {
        Memory element = memory(in[0]);
        element.indices = numbers(in.subspan(1));
        return element;
      }

      case Tape::jump:
        out_.assign(flags_.back().skips, truth(true));
        if (entry.immediate != 0 && flags_.back().leaves != flags_.back().skips)
          out_.assign(flags_.back().leaves, truth(true));
        break;
      case Tape::barrier: out_.barrier(); break;
      case Tape::shuffle:
        return each_scalar(entry.type, [&](const RecordField& field) {
          return out_.shuffle(scalars(in[0]).at(field.offset), number(in[1]));
        });
      case Tape::ballot:
        return split(
            out_.append({Statement::Code::ballot, make_parameter(entry.type, {}), numbers(in)}));
      case Tape::print:
        out_.append({.code = Statement::Code::print,
                     .operands = numbers(in),
                     .text = tape_.formats[notes_[id].number]});
        break;
      case Tape::fault:
        out_.append({.code = Statement::Code::fault, .text = tape_.formats[notes_[id].number]});
        break;
      case Tape::copy_tile:
      case Tape::store_sums:
      case Tape::multiply_tiles: return split(truth(true));
      default: throw_bug("a recorded kernel has a block where a statement belongs");
    }
    return {};
  }

  Scalars whole(const Access& element) {
    return each_scalar(out_.array(element.array).type, [&](const RecordField& field) {
      return out_.load({element.array, element.indices, field.offset}, field.type);
    });
  }

  Scalars literal(std::size_t index, Type type) {
    if (const std::optional<Access>& element = bindings_.literals[index]) return whole(*element);
    return each_scalar(type, [&](const RecordField& field) {
      return scalar_at(tape_.literals.bytes_of(index) + field.offset, field.type);
    });
  }

  Scalars applied(Op op, Type type, Ids in) {
    if (!is_record(type)) return split(plain_node(node::Apply{op}, type, {}, numbers(in)));
    return each_scalar(type, [&](const RecordField& field) {
      return choose(number(in[0]), scalars(in[1]).at(field.offset), scalars(in[2]).at(field.offset))
          .formula;
    });
  }

  Formula position(Position what, int axis) const {
    const Grid& grid = out_.grid();
    switch (what) {
      case Position::range: return integer(grid.range[axis]);
      case Position::local_index: return grid.local_index[axis];
      case Position::group_index: return grid.group_index[axis];
      case Position::group_count: return integer(grid.items()[axis] / grid.group[axis]);
      default: return grid.index[axis];
    }
  }

  Memory variables(const Scalars& initial, Type type) {
    Memory made{type, {}};
    for (const auto& [offset, part] : initial) made.own[offset] = out_.variable(part);
    return made;
  }

  Memory declared(Scope scope, Type type, const Shape& shape) {
    if (scope == Scope::collective) {
      if (!for_collectives_.contains(type))
        for_collectives_.emplace(type, declared(Scope::group, type, shape));
      return for_collectives_.at(type);
    }
    Memory made{type, shape};
    for (const auto& [offset, part] : scalars_of(type)) {
      made.own[offset] = scope == Scope::item
                             ? out_.declare(part, shape, scalar(false, part, "private_array"))
                             : out_.add_array({Array::Space::local, part, shape});
    }
    return made;
  }

  static Access access(const Memory& element, int offset, bool is_checked) {
    offset += element.offset;
    is_checked = is_checked && !element.indices.empty();
    const Binding* argument = element.argument;
    if (argument == nullptr) return {element.own.at(offset), element.indices, 0, is_checked};
    if (!argument->strides) return {argument->array, element.indices, offset, is_checked};
    Term at = integer(argument->offset);
    for (std::size_t axis = 0; axis < element.indices.size(); ++axis)
      at = at + element.indices[axis] * Term((*argument->strides)[axis]);
    if (is_checked) at = choose(is_inside(element.indices, element.shape), at, -1);
    return {argument->array, {at}, offset + argument->field, is_checked};
  }

  Scalars load(const Memory& element, bool is_checked) {
    return each_scalar(element.type, [&](const RecordField& field) {
      return out_.load(access(element, field.offset, is_checked), field.type);
    });
  }

  Scalars load_or(const Memory& element, const Scalars& fallback) {
    const Memory result = variables(fallback, element.type);
    out_.when(is_inside(element.indices, element.shape),
              [&] { store(result, 0, load(element, false)); });
    return load(result, false);
  }

  void store(const Memory& element, int at, const Scalars& value) {
    for (const auto& [offset, part] : value)
      out_.store(access(element, at + offset, bindings_.is_checked), part);
  }

  const KernelTape& tape_;
  const Bindings& bindings_;
  Builder out_;
  std::vector<Note> notes_;  ///< by entry
  std::vector<Flags> flags_;
  std::map<Type, Memory> for_collectives_;
};

}  // namespace

Program from_tape(const KernelTape& tape, const Bindings& bindings, const Program& header) {
  return TapeReader(tape, bindings, header).run();
}

}  // namespace weft::detail::portable
