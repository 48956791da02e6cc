// Emits kernel IR for each entry of a kernel's tape.
#include "kernel/lowering.hpp"

#include <algorithm>
#include <bit>
#include <variant>

#include "codegen/random.hpp"
#include "kernel/fault_stops.hpp"
#include "kernel/memory.hpp"
#include "kernel/overwrites.hpp"
#include "kernel/tiles.hpp"
#include "support/tally.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

class TapeLowering {
 public:
  TapeLowering(const KernelTape& tape, const std::vector<bool>& varies, const KernelForm& form,
               const Target& target)
      : tape_(tape), varies_(varies), frame_(form, target), results_(tape.entries.size()) {
    std::size_t bytes = 0;
    for (std::size_t i = 0; i < varies.size(); ++i)
      bytes += varies[i] ? tape.literals[i].size_bytes() : 0;
    reads_table_ = bytes > 0 && may_need_literal_table(bytes, form);
  }

  LoweredKernel run(const std::vector<FaultStop>& stops) {
    LoweredKernel kernel = frame_.around([&] {
      stops_.emplace(frame_, stops);
      tiles_.emplace(frame_, memory_,
                     std::ranges::count(tape_.entries, Code::multiply_tiles, &Entry::code) > 0);
      lower_body();
      tiles_->finish();
    });
    kernel.reads_literal_table = reads_table_;
    return kernel;
  }

  /// The instructions of the tape's open-ended loops, in order.
  const std::vector<ir::Id>& open_loops() const { return open_loops_; }

 private:
  using Code = KernelTape::Code;
  using Entry = KernelTape::Entry;
  using Ids = std::span<const KernelTape::Id>;

  struct Variable {
    Type type;
    std::vector<Value> parts;
  };
  /// What an entry is lowered to. For a `when`, that is the id of its instruction.
  using Result = std::variant<std::monostate, Number, Variable, KernelArray, KernelElement, ir::Id>;

  /// Lowers the entries up to the next `end` at this depth, or to the end of the tape.
  void lower_body() {
    while (next_.entries < tape_.entries.size()) {
      const std::size_t id = next_.entries++;
      const Entry& entry = tape_.entries[id];
      if (entry.code == Code::end) return;
      const Ids operands = Ids(tape_.operands).subspan(next_.operands, entry.operand_count);
      next_.operands += operands.size();
      results_[id] = lower(id, entry, operands);
    }
  }

  template <class T>
  const T& get(KernelTape::Id id) const {
    return std::get<T>(results_[id]);
  }
  const Number& number(KernelTape::Id id) const { return get<Number>(id); }
  Value real(KernelTape::Id id) const { return number(id).real; }
  std::vector<Number> numbers(Ids ids) const {
    std::vector<Number> all;
    all.reserve(ids.size());
    for (const KernelTape::Id id : ids) all.push_back(number(id));
    return all;
  }

  Result lower(std::size_t id, const Entry& entry, Ids in) {
    const int immediate = static_cast<int>(entry.immediate);
    const auto body = [&] { lower_body(); };
    switch (entry.code) {
      case Code::argument: return argument(immediate);
      case Code::literal: return literal(next_.literals++, entry.type);
      case Code::apply: return ir::apply(static_cast<Op>(entry.kind), numbers(in));
      case Code::convert: return ir::convert(number(in[0]), entry.type);
      case Code::extract: return ir::extract(number(in[0]), immediate, entry.type);
      case Code::insert: return ir::insert(number(in[0]), immediate, number(in[1]));
      case Code::draw: return ir::draw(static_cast<ir::Distribution>(entry.kind), numbers(in));

      case Code::variable: return variable(number(in[0]));
      case Code::read: return read(in[0]);
      case Code::read_or: return memory_.load(get<KernelElement>(in[0]), number(in[1]));
      case Code::store: store(in[0], immediate, number(in[1])); break;
      case Code::atomic:
        return Number(memory_.atomic(static_cast<Atomic>(entry.kind), get<KernelElement>(in[0]),
                                     immediate, real(in[1]), real(in[2])));

      case Code::position:
        return Number(frame_.position(static_cast<Position>(entry.kind), entry.immediate));
      case Code::in_range: return Number(frame_.is_in_range());
      case Code::flat_local_index: return Number(frame_.item_index());
      case Code::flat_item_index: return Number(frame_.convert(frame_.flat_index(), Type::u64));

      case Code::array:
        return memory_.declare(static_cast<Scope>(entry.kind), entry.type,
                               tape_.shapes[next_.shapes++], immediate == 0);
      case Code::field: return field(get<KernelArray>(in[0]), immediate, entry.type);
      case Code::extent: return Number(get<KernelArray>(in[0]).extents[immediate]);
      case Code::count: return Number(count(get<KernelArray>(in[0])));
      case Code::element: return element(get<KernelArray>(in[0]), in.subspan(1), entry.kind != 0);

      case Code::when: return frame_.when(real(in[0]), body);
      case Code::otherwise: frame_.otherwise(get<ir::Id>(in[0]), body); break;
      case Code::loop: loop(id, entry, in); break;
      case Code::forever: forever(); break;
      case Code::end: break;

      case Code::jump: frame_.jump(immediate != 0); break;
      case Code::barrier: frame_.barrier(); break;
      case Code::shuffle: return shuffle(number(in[0]), real(in[1]));
      case Code::ballot: return Number(frame_.ballot(real(in[0])));
      case Code::fault: frame_.report_fault(tape_.formats[next_.formats++]); break;
      case Code::print: frame_.print(tape_.formats[next_.formats++], numbers(in)); break;

      case Code::copy_tile:
        return Number(tiles_.value().copy(std::bit_cast<TileGeometry>(entry.immediate),
                                          get<KernelElement>(in[0]), get<KernelElement>(in[1])));
      case Code::store_sums:
        return Number(tiles_.value().store(std::bit_cast<TileGeometry>(entry.immediate),
                                           get<KernelElement>(in[0]), get<KernelArray>(in[1])));
      case Code::multiply_tiles:
        return Number(tiles_.value().multiply(std::bit_cast<TileGeometry>(entry.immediate),
                                              get<KernelElement>(in[0]), get<KernelElement>(in[1]),
                                              get<KernelArray>(in[2])));
    }
    return {};
  }

  /// A number of the type, from the scalars that `part_at` gives for their offsets in bytes.
  template <class PartAt>
  static Number assembled(Type type, const PartAt& part_at) {
    const Type unit = ir::memory_type(type);
    std::vector<Value> parts;
    for (int offset = 0; offset < size_of(type); offset += size_of(unit))
      parts.push_back(part_at(unit, offset));
    return ir::from_memory(type, parts);
  }

  Result argument(int position) {
    const ArgumentForm& form = frame_.form().arguments[position];
    if (form.rank >= 0) return memory_.argument(position);
    return assembled(form.type, [&](Type unit, int offset) {
      return frame_.supplied("scalar", {Supply::Of::scalar, position, offset}, unit);
    });
  }

  Number literal(std::size_t index, Type type) {
    return assembled(type, [&](Type unit, int offset) {
      if (varies_.empty() || !varies_[index])
        return frame_.constant_at(unit, tape_.literals.bytes_of(index) + offset);
      if (!reads_table_)
        return frame_.supplied("literal", {Supply::Of::literal, static_cast<int>(index), offset},
                               unit);
      const Supply address{Supply::Of::address, static_cast<int>(frame_.form().arguments.size())};
      const Value table =
          frame_.supplied("literals", address, Type::u64, ir::Passing::write_pointer);
      const std::size_t byte = tape_.literals.first_word(index) * sizeof(std::uint64_t) + offset;
      return frame_.load(frame_.alias(table, unit),
                         frame_.constant(frame_.index_type(), byte / size_of(unit)));
    });
  }

  Variable variable(const Number& initial) {
    std::vector<Value> parts = initial.parts();
    for (Value& part : parts) part = frame_.variable("x", part);
    return {initial.type(), std::move(parts)};
  }

  Number read(KernelTape::Id source) {
    const auto* known = std::get_if<Variable>(&results_[source]);
    if (known == nullptr) return memory_.load(get<KernelElement>(source), std::nullopt);
    std::vector<Value> parts = known->parts;
    for (Value& part : parts) part = frame_.read(part);
    return {known->type, std::move(parts)};
  }

  void store(KernelTape::Id target, int offset, const Number& value) {
    const auto* known = std::get_if<Variable>(&results_[target]);
    if (known == nullptr) return memory_.store(get<KernelElement>(target), offset, value);
    const Number old = read(target);
    const std::vector<Value> before = old.parts();
    const std::vector<Value> after =
        (value.type() == known->type ? value : ir::insert(old, offset, value)).parts();
    for (std::size_t i = 0; i < after.size(); ++i) {
      if (after[i].id != before[i].id) frame_.assign(known->parts[i], after[i]);
    }
  }

  static KernelArray field(KernelArray array, int offset, Type type) {
    array.offset += offset;
    array.type = type;
    return array;
  }

  Value count(const KernelArray& array) {
    Value product = frame_.constant(Type::i64, 1);
    for (const Value& extent : array.extents) product = product * extent;
    return product;
  }

  KernelElement element(const KernelArray& array, Ids indices, bool is_inside) const {
    KernelElement made{array, {}, is_inside};
    for (const KernelTape::Id index : indices) made.indices.push_back(real(index));
    return made;
  }

  void loop(std::size_t id, const Entry& entry, Ids bounds) {
    const std::int64_t step = entry.immediate;
    const auto body = [&](Value counter) {
      if (entry.kind != 0) frame_.set_unrolling(counter, ir::Unrolling::always);
      results_[id] = Number(counter);
      lower_body();
    };
    const Value first = real(bounds[0]);
    if (bounds.size() == 2) return frame_.counted_loop(first, real(bounds[1]), step, body);
    const Value stride = real(bounds[2]);
    frame_.counted_loop(first, ir::select(stride > 0, real(bounds[1]), first), stride, body);
  }

  void forever() {
    const std::size_t number = open_loops_.size();
    open_loops_.emplace_back();
    const ir::Id loop = stops_.value().forever([&] { lower_body(); });
    open_loops_[number] = loop;
  }

  /// An item that asks for a lane which its subgroup lacks gets its own value.
  Number shuffle(const Number& value, Value lane) {
    const Value item = frame_.item_index();
    const Value start = item - item % frame_.subgroup_width();
    const Value lanes = ir::minimum(frame_.kernel().group_size - start, frame_.subgroup_width());
    const Value exists = frame_.convert(lane, Type::u64) < frame_.convert(lanes, Type::u64);
    const Value source = start + ir::select(exists, frame_.convert(lane, Type::i32), item - start);
    std::vector<Value> parts = value.parts();
    for (Value& part : parts) part = frame_.shuffle(part, source);
    return {value.type(), std::move(parts)};
  }

  const KernelTape& tape_;
  const std::vector<bool>& varies_;
  KernelFrame frame_;
  KernelMemory memory_{frame_};
  std::vector<Result> results_;  ///< by entry
  std::optional<FaultStops> stops_;
  std::optional<TileLowering> tiles_;
  std::vector<ir::Id> open_loops_;
  KernelTape::Mark next_;
  bool reads_table_;
};

std::vector<FaultStop> choose_stops(const KernelTape& tape, const std::vector<bool>& varies,
                                    const KernelForm& form, const Target& target) {
  using Code = KernelTape::Code;
  const auto count = [&](Code code) {
    return static_cast<std::size_t>(
        std::ranges::count(tape.entries, code, &KernelTape::Entry::code));
  };
  std::vector stops(count(Code::forever), FaultStop::none);
  if (stops.empty() || !form.checked) return stops;
  if (count(Code::barrier) + count(Code::shuffle) + count(Code::ballot) == 0)
    return std::vector(stops.size(), FaultStop::by_item);
  TapeLowering plain(tape, varies, form, target);
  const LoweredKernel lowered = plain.run(stops);
  return uniform_stops(lowered.kernel, plain.open_loops());
}

}  // namespace

bool may_need_literal_table(std::size_t bytes, const KernelForm& form) {
  // The frame's own parameters: a few for each axis of the range, and some for reports.
  constexpr std::size_t word = sizeof(std::uint64_t);
  bytes += (4 * form.rank + 32) * word;
  for (const ArgumentForm& it : form.arguments)
    bytes += word + (it.rank < 0 ? size_of(it.type) : 2 * word * it.rank);
  return bytes > max_argument_bytes;
}

LoweredKernel lower_kernel(const KernelTape& tape, const std::vector<bool>& varies,
                           const KernelForm& form, const Target& target) {
  ++tally.traces;
  LoweredKernel kernel =
      TapeLowering(tape, varies, form, target).run(choose_stops(tape, varies, form, target));
  kernel.overwrites = overwritten_arguments(tape, form, kernel);
  return kernel;
}

}  // namespace weft::detail
