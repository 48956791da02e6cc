// The recording of a kernel.
#include "frontend/kernels/kernel_recording.hpp"

#include <utility>

#include "graph/key_writer.hpp"
#include "graph/new_node.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// A GPU reserves this much for every resident item, so a higher limit would cost much memory.
constexpr std::int64_t max_private_bytes = 4 << 10;

}  // namespace

KernelRecording& KernelRecording::current(const char* what) {
  if (auto* kernel = dynamic_cast<KernelRecording*>(&Recording::current())) return *kernel;
  throw TraceError(
      text("{} belongs in a kernel. The function of map is straight-line code: choose with "
           "where(...), and repeat with a plain for.",
           what));
}

KernelTape KernelRecording::record(Callback<void(const Symbol*)> body) && {
  std::vector<Symbol> arguments;
  arguments.reserve(form_.arguments.size());
  for (int number = 0; const ArgumentForm& it : form_.arguments) {
    const Id id = append({.code = Code::argument, .type = it.type, .immediate = number});
    arguments.push_back(it.rank >= 0 ? define({id, it.type, it.rank, number})
                                     : declare(formula_of(id)));
    ++number;
  }
  in_block([&] { body(arguments.data()); });
  trial_.repeat_refusal();
  // If a body was skipped, it may have been the one that uses the copy.
  if (!trial_.is_altered()) check_nothing_lost();
  return std::move(tape_);
}

KernelTape::Id KernelRecording::append(Entry entry, std::span<const Id> operands) {
  entry.operand_count = static_cast<std::uint16_t>(operands.size());
  tape_.entries.push_back(entry);
  tape_.operands.insert(tape_.operands.end(), operands.begin(), operands.end());
  ++trial_.operations;
  if (trial_.keeps_digests()) {
    KeyWriter writer;
    writer.add(entry.code, entry.kind, entry.type, entry.immediate);
    for (const Id operand : operands) writer.add(names_[operand]);
    trial_.note(writer.hash());
    names_.resize(tape_.entries.size());
    names_.back() = trial_.new_name();
  }
  return static_cast<Id>(tape_.entries.size() - 1);
}

void KernelRecording::OwnMemory::add(Scope scope, Type type, const Shape& shape) {
  if (scope == Scope::collective && !collective_types.insert(type).second) return;
  const bool is_local = scope != Scope::item;
  const char* name = is_local ? "local" : "private_array";
  check_shape(shape, name);
  std::int64_t& total = is_local ? local_bytes : private_bytes;
  const std::int64_t bytes = std::max<std::int64_t>(count_of(shape) * size_of(type), 1);
  total += divide_up(bytes, vector_bytes) * vector_bytes;
  if (const std::int64_t limit = is_local ? max_local_bytes : max_private_bytes; total > limit) {
    throw TraceError(
        text("{}: the kernel's arrays of this kind{} take {} bytes, and the limit is {}.", name,
             is_local ? ", with those of reduce and scan," : "", total, limit));
  }
}

KernelTape::Id KernelRecording::append_array(Scope scope, Type type, const Shape& shape) {
  own_memory_.add(scope, type, shape);
  trial_.note(hash_words(tape_.shapes.emplace_back(shape)));
  return append({.code = Code::array, .kind = static_cast<std::uint8_t>(scope), .type = type});
}

void KernelRecording::append_print(std::string_view format, std::span<const Id> values) {
  trial_.note(hash_text(tape_.formats.emplace_back(format)));
  append({Code::print}, values);
}

KernelTape::Id KernelRecording::append_integer(Type type, std::int64_t value) {
  tape_.literals.add(&value, size_of(type));
  if (trial_.keeps_digests()) trial_.note(hash_words(std::span(&value, 1)));
  return append({.code = Code::literal, .type = type});
}

void KernelRecording::append_fault(std::string_view message) {
  trial_.note(hash_text(tape_.formats.emplace_back(message)));
  append({Code::fault});
}

// Each operation on Vals declares a variable, so formulas here are shallow but for a struct's
// fields.
KernelTape::Id KernelRecording::append_formula(const Formula& formula) {
  if (const auto* traced = formula->as<node::Traced>()) return static_cast<Id>(traced->index);
  Entry entry{.code = Code::convert, .type = formula->type};
  if (const auto* argument = formula->as<node::Argument>()) {
    entry.code = Code::literal;
    tape_.literals.add(argument->bits.data(), size_of(formula->type));
    if (trial_.keeps_digests()) trial_.note(hash_words(argument->bits));
  } else if (const auto* apply = formula->as<node::Apply>()) {
    entry.code = Code::apply;
    entry.kind = static_cast<std::uint8_t>(apply->op);
  } else if (const auto* read = formula->as<node::Extract>()) {
    entry.code = Code::extract;
    entry.immediate = read->offset;
  } else if (const auto* written = formula->as<node::Insert>()) {
    entry.code = Code::insert;
    entry.immediate = written->offset;
  } else if (const auto* draw = formula->as<node::Draw>()) {
    entry.code = Code::draw;
    entry.kind = static_cast<std::uint8_t>(draw->distribution);
  } else if (formula->as<node::Convert>() == nullptr) {
    throw_bug("an array's formula reached a kernel's recording");
  }
  SmallVector<Id, 4> operands;
  for (const Formula& operand : formula->operands) operands.push_back(append_formula(operand));
  return append(entry, operands);
}

Formula KernelRecording::formula_of(Id id) const {
  return new_node(node::Traced{id}, tape_.entries[id].type, Shape{});
}

Symbol KernelRecording::define(const Meaning& meaning) {
  symbols_.push_back({meaning, block_, loops_});
  return symbol_for(symbols_.size() - 1);
}

const KernelRecording::Meaning& KernelRecording::meaning_of(Symbol symbol) const {
  const Defined& defined = symbols_[index_of(symbol)];
  if (open_[defined.block]) return defined.meaning;
  throw TraceError(
      "A Val or Ref is used outside the when or loop that declared it. Declare it before that "
      "block, and assign to it inside.");
}

Symbol KernelRecording::declare(const Formula& initial) {
  const Type type = initial->type;
  return define({append({.code = Code::variable, .type = type}, {append_formula(initial)}), type});
}

Formula KernelRecording::value_of(Symbol symbol) {
  const Meaning& meaning = meaning_of(symbol);
  note_access(symbol, Access::use);
  return formula_of(append({.code = Code::read, .type = meaning.type}, {meaning.id}));
}

void KernelRecording::store(Symbol symbol, int offset, const Formula& value) {
  const Id target = meaning_of(symbol).id;
  append({.code = Code::store, .immediate = offset}, {target, append_formula(value)});
  // A later iteration of a loop may read what is stored in a variable from outside it.
  note_access(symbol, symbols_[symbol.index].loops == loops_ ? Access::change : Access::use);
}

void KernelRecording::in_block(Callback<void()> body) {
  const std::size_t outer = std::exchange(block_, open_.size());
  const std::size_t own = block_;
  open_.push_back(true);
  body();
  // An inner block that never ended was left by an exception, and is only half recorded.
  if (block_ != own) {
    throw TraceError(
        "An exception left a when or loop and was caught inside the kernel. Let it leave the "
        "kernel.");
  }
  refuse_if_branch_is_empty();
  open_[std::exchange(block_, outer)] = false;
}

bool KernelRecording::record_side(const Trial::Block& block, int side, Callback<void()> body) {
  const std::size_t start = tape_.entries.size();
  const bool records = trial_.records(block, side, body.type());
  if (records) {
    const Trial::Inside inside(trial_, block, side);
    in_block(body);
  }
  return append({Code::end}) == start && records;
}

Symbol KernelRecording::when(Id condition, const BlockSite& site, Callback<void()> body) {
  refuse_if_branch_is_empty();
  const Id id = append({Code::when}, {condition});
  const Trial::Block block = trial_.begin_block(site);
  const bool is_empty = record_side(block, 0, body);
  branch_ = {block, id, tape_.entries.size(), is_empty};
  return define({id, Type::b8});
}

void KernelRecording::otherwise(Symbol when, Callback<void()> body) {
  if (!branch_ || branch_->id != meaning_of(when).id || branch_->end != tape_.entries.size())
    throw TraceError("otherwise must follow its when at once.");
  const Branch branch = *std::exchange(branch_, std::nullopt);
  append({Code::otherwise}, {branch.id});
  if (record_side(branch.block, 1, body)) refuse_empty(branch.block);
}

void KernelRecording::loop_body(const BlockSite& site, std::int64_t count, std::uintptr_t body_type,
                                Callback<void()> body) {
  refuse_if_branch_is_empty();
  const Trial::Block block = trial_.begin_block(site);
  if (trial_.records(block, 0, body_type)) {
    const Trial::Inside inside(trial_, block, 0, count);
    const KernelTape::Mark start = tape_.end();
    const OwnMemory memory_before = own_memory_;
    const std::int64_t before = trial_.operations;
    const auto iteration = [&] {
      tape_.rewind(start);
      own_memory_ = memory_before;
      ++loops_;
      in_block(body);
      --loops_;
      return std::pair(tape_.structure_from(start), tape_.literals_from(start));
    };
    const auto first = iteration();
    const std::int64_t iterations = trial_.iterations_for(block, trial_.operations - before);
    const Trial::Unobserved repeats(trial_);
    for (std::int64_t number = 2; number <= iterations; ++number) {
      if (iteration() != first) trial_.refuse_iteration(block, number);
    }
  }
  append({Code::end});
}

void KernelRecording::own_body(Callback<void()> body) {
  refuse_if_branch_is_empty();
  in_block(body);
  append({Code::end});
}

// An empty first body is allowed if `otherwise` follows, so this is called once none can.
void KernelRecording::refuse_if_branch_is_empty() {
  const std::optional<Branch> branch = std::exchange(branch_, std::nullopt);
  if (branch && branch->is_empty) refuse_empty(branch->block);
}

void KernelRecording::refuse_empty(const Trial::Block& block) const {
  trial_.refuse(
      text("A body of {} records nothing. The host runs it whatever the data, so `return` skips "
           "nothing after it, and a plain variable cannot depend on it. Put the rest of the work "
           "under the opposite condition, keep what changes in a Val, and test a plain condition "
           "outside the when.",
           trial_.name_of(block)));
}

void KernelRecording::refuse_result(const BlockSite& site) const {
  trial_.refuse(
      text("The body of {} returns a value, which would be lost: `return` leaves only that body. "
           "Assign to a Val that is declared before it, or choose with where(...).",
           trial_.name_of({site, 0, 0})));
}

}  // namespace weft::detail
