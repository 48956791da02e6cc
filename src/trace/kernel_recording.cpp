// The recording of a kernel.
#include "trace/kernel_recording.hpp"

#include <utility>

#include "base/tally.hpp"
#include "base/text.hpp"
#include "kernel/random.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

KernelRecording& KernelRecording::current(const char* what) {
  if (auto* kernel = dynamic_cast<KernelRecording*>(&Recording::current())) return *kernel;
  throw TraceError(
      text("{} belongs in a kernel. The function of map is straight-line code: choose with "
           "where(...), and repeat with a plain for.",
           what));
}

Symbol KernelRecording::define(Meaning meaning) {
  symbols_.emplace_back(std::move(meaning), block_);
  return symbol_for(symbols_.size() - 1);
}

const KernelRecording::Meaning& KernelRecording::meaning_of(Symbol symbol) const {
  const auto& [meaning, block] = symbols_[index_of(symbol)];
  if (open_[block]) return meaning;
  throw TraceError(
      "A Val or Ref is used outside the when or loop that declared it. Declare it before that "
      "block, and assign to it inside.");
}

void KernelRecording::in_block(bool is_loop, const std::function<void()>& body) {
  const std::size_t outer = std::exchange(block_, open_.size());
  const std::size_t own = block_;
  open_.push_back(true);
  loops_ += is_loop ? 1 : 0;
  body();
  // An inner block that never ended was left by an exception, and is only half recorded.
  if (block_ != own) {
    throw TraceError(
        "An exception left a when or loop and was caught inside the kernel. Let it leave the "
        "kernel.");
  }
  loops_ -= is_loop ? 1 : 0;
  open_[std::exchange(block_, outer)] = false;
}

Formula KernelRecording::raise(const Number& number) {
  numbers_.push_back(number);
  return std::make_shared<Node>(node::Traced{numbers_.size() - 1}, number.type(), Shape{});
}

// Each operation on Vals declares a variable, so formulas here are shallow but for a struct's
// fields.
Number KernelRecording::lower(const Formula& formula) {
  if (const auto* traced = formula->as<node::Traced>()) return numbers_[traced->index];
  if (const auto* argument = formula->as<node::Argument>()) {
    const Type unit = ir::memory_type(formula->type);
    std::vector<Value> parts(ir::parts_of(formula->type));
    for (std::size_t i = 0; i < parts.size(); ++i)
      parts[i] = frame.constant_at(unit, &argument->bits[i * size_of(unit)]);
    return ir::from_memory(formula->type, parts);
  }
  std::vector<Number> operands;
  for (const Formula& operand : formula->operands) operands.push_back(lower(operand));
  if (const auto* apply = formula->as<node::Apply>()) return ir::apply(apply->op, operands);
  if (const auto* part = formula->as<node::Extract>())
    return ir::extract(operands[0], part->offset, formula->type);
  if (const auto* part = formula->as<node::Insert>())
    return ir::insert(operands[0], part->offset, operands[1]);
  if (const auto* draw = formula->as<node::Draw>()) return ir::draw(draw->distribution, operands);
  if (formula->as<node::Convert>() == nullptr)
    throw_bug("an array's formula reached a kernel's recording");
  return ir::convert(operands[0], formula->type);
}

Number KernelRecording::read(const Variable& variable) {
  std::vector<Value> parts = variable.parts;
  for (Value& part : parts) part = frame.read(part);
  return {variable.type, std::move(parts)};
}

Symbol KernelRecording::declare(const Formula& initial) {
  std::vector<Value> parts = lower(initial).parts();
  for (Value& part : parts) part = frame.variable("x", part);
  return define(Variable{initial->type, std::move(parts), loops_});
}

Formula KernelRecording::value_of(Symbol symbol) {
  const Meaning& meaning = meaning_of(symbol);
  last_use_[symbol.index] = ++clock_;
  if (const auto* variable = std::get_if<Variable>(&meaning)) return raise(read(*variable));
  return raise(memory.load(std::get<KernelElement>(meaning), std::nullopt));
}

void KernelRecording::store(Symbol symbol, int offset, const Formula& value) {
  const Meaning& meaning = meaning_of(symbol);
  const Number number = lower(value);
  const auto* variable = std::get_if<Variable>(&meaning);
  if (variable == nullptr) return memory.store(std::get<KernelElement>(meaning), offset, number);
  last_use_[symbol.index] = ++clock_ * (variable->loops == loops_ ? -1 : 1);
  const Number old = read(*variable);
  const std::vector<Value> before = old.parts();
  const std::vector<Value> after =
      (value->type == variable->type ? number : ir::insert(old, offset, number)).parts();
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (after[i].id != before[i].id) frame.assign(variable->parts[i], after[i]);
  }
}

void KernelRecording::retire(std::span<const Symbol> fields) noexcept {
  std::int64_t last = 0;
  for (const Symbol field : fields) {
    const auto use = owns(field) ? last_use_.find(field.index) : last_use_.end();
    if (use != last_use_.end() && std::abs(use->second) > std::abs(last)) last = use->second;
  }
  lost_a_change_ = lost_a_change_ || last < 0;
}

void KernelRecording::check_nothing_lost() const {
  if (!lost_a_change_) return;
  throw TraceError(
      "The kernel changes a copy of x(i) and never uses it; x(i) is a load, not a reference. Write "
      "`auto q = x(i); q.change(); x(i) = q;`.");
}

void retire_copy(std::span<const Symbol> fields) noexcept {
  if (auto* kernel = dynamic_cast<KernelRecording*>(Recording::find())) kernel->retire(fields);
}

RecordedKernel record_kernel(const KernelForm& form, const Target& target,
                             Callback<void(const Symbol*)> body) {
  ++tally.traces;
  KernelRecording recording(form, target);
  return recording.frame.record([&] {
    std::vector<Symbol> symbols;
    for (int number = 0; number < std::ssize(form.arguments); ++number) {
      const Type type = form.arguments[number].type;
      if (form.arguments[number].rank >= 0) {
        symbols.push_back(recording.define(recording.memory.argument(number)));
        continue;
      }
      std::vector<Value> parts;
      for (int offset = 0; offset < size_of(type); offset += size_of(ir::memory_type(type))) {
        parts.push_back(recording.frame.supplied("scalar", {Supply::Of::scalar, number, offset},
                                                 ir::memory_type(type)));
      }
      symbols.push_back(recording.declare(recording.raise(ir::from_memory(type, parts))));
    }
    recording.in_block(false, [&] { body(symbols.data()); });
    recording.check_nothing_lost();
  });
}

}  // namespace weft::detail
