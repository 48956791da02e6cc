// Writes kernel IR.
#include "codegen/builder.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

using Values = SmallVector<Value, 3>;

Operands ids(std::span<const Value> values) {
  Operands result;
  for (const Value& value : values) result.push_back(value.id);
  return result;
}

Operands ids(std::initializer_list<Value> values) {
  return ids(std::span(values.begin(), values.size()));
}

Values resolve(std::initializer_list<Term> terms) {
  const Term* known =
      std::ranges::find_if(terms, [](const Term& term) { return term.value.builder != nullptr; });
  if (known == terms.end()) throw_bug("a kernel operation has only literals");
  Values values;
  for (const Term& term : terms) {
    values.push_back(term.value.builder != nullptr
                         ? term.value
                         : known->value.builder->constant(known->value.type(), term.literal));
  }
  return values;
}

Value plain(Op op, Term a, Term b) {
  const Values values = resolve({a, b});
  Builder& builder = *values[0].builder;
  if (kind_of(values[0].type()) == Kind::integer)
    return builder.arithmetic(op, values[0], values[1]);
  return builder.apply(op, values);
}

}  // namespace

Type Value::type() const { return builder->kernel()[id].type; }

Builder::Builder(std::string name, int group_size) : scopes_(1) {
  kernel_.name = std::move(name);
  kernel_.group_size = group_size;
}

Kernel Builder::finish() {
  kernel_.body = std::move(scopes_.front().block);
  kernel_.argument_bytes = static_cast<std::uint32_t>(round_up(kernel_.argument_bytes, 8));
  return std::move(kernel_);
}

Value Builder::append(Instruction instruction) {
  const bool global = is_global(instruction.code);
  const Id id = kernel_.add(std::move(instruction));
  if (!global) scopes_.back().block.push_back(id);
  return {this, id};
}

Value Builder::pure(Instruction instruction) {
  Key key{static_cast<std::uint64_t>(instruction.code) << 16 |
              static_cast<std::uint64_t>(instruction.op) << 8 |
              static_cast<std::uint64_t>(instruction.type),
          instruction.immediate};
  std::memcpy(&key[2], instruction.operands.data(), instruction.operands.size() * sizeof(Id));
  const auto [entry, is_new] = known_.try_emplace(key);
  if (is_new) {
    if (!is_global(instruction.code)) scopes_.back().keys.push_back(key);
    entry->second = append(std::move(instruction)).id;
  }
  return {this, entry->second};
}

Block Builder::record(const Body& body) {
  scopes_.emplace_back();
  if (body) body();
  Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const Key& key : scope.keys) known_.erase(key);
  return std::move(scope.block);
}

bool Builder::is_constant(Value value, std::uint64_t bits) const {
  return kernel_[value.id].code == Code::constant && kernel_[value.id].immediate == bits;
}

Value Builder::constant(Type type, Literal value) {
  return constant_at(type, value.as(type, "constant").data());
}

Value Builder::constant_at(Type type, const void* bytes) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes, size_of(type));
  return pure({Code::constant, type, {}, bits});
}

Value Builder::parameter(const std::string& name, Type type, Passing passing) {
  const std::uint32_t size = passing == Passing::value ? size_of(type) : sizeof(void*);
  const auto offset = static_cast<std::uint32_t>(round_up(kernel_.argument_bytes, size));
  const std::size_t number = kernel_.parameters.size();
  kernel_.parameters.push_back({text("{}_{}", name, number), type, passing, offset});
  kernel_.argument_bytes = offset + size;
  return append({Code::parameter, type, {}, number});
}

Value Builder::array(std::string name, Type type, std::int64_t count) {
  return named(std::move(name), append({Code::array, type, {}, static_cast<std::uint64_t>(count)}));
}

Value Builder::private_array(Type type, std::int64_t count) {
  return named("own", append({Code::private_array, type, {}, static_cast<std::uint64_t>(count)}));
}

Value Builder::alias(Value memory, Type type) {
  return memory.type() == type ? memory : pure({Code::alias, type, ids({memory})});
}

Value Builder::named(std::string name, Value value) {
  if (kernel_[value.id].name.empty()) kernel_[value.id].name = std::move(name);
  return value;
}

Value Builder::apply(Op op, std::span<const Value> operands) {
  // Floored division by a power of two is a shift whatever the sign, which compilers do not see.
  const Value last = operands.back();
  if ((op == Op::mod || op == Op::floor_divide) && kind_of(last.type()) == Kind::integer &&
      kernel_[last.id].code == Code::constant) {
    const std::uint64_t divisor = kernel_[last.id].immediate;
    const int shift = std::countr_zero(divisor);
    if (std::has_single_bit(divisor) && shift + 1 < 8 * size_of(last.type()))
      return op == Op::mod ? operands[0] & (divisor - 1)
                           : call(Op::right_shift, {operands[0], shift});
  }
  return pure({Code::operation, result_type(op, operands.back().type()), ids(operands), 0, op});
}

Value Builder::arithmetic(Op op, Value a, Value b) {
  if ((op == Op::add || op == Op::subtract) && is_constant(b, 0)) return a;
  if ((op == Op::multiply || op == Op::divide) && is_constant(b, 1)) return a;
  if ((op == Op::add && is_constant(a, 0)) || (op == Op::multiply && is_constant(a, 1))) return b;
  if (op == Op::multiply && (is_constant(a, 0) || is_constant(b, 0))) return constant(a.type(), 0);
  return pure({Code::arithmetic, a.type(), ids({a, b}), 0, op});
}

Value Builder::convert(Value value, Type type) {
  if (value.type() == type) return value;
  if (is_half(value.type()) && type != Type::f32) return convert(convert(value, Type::f32), type);
  if (is_half(type) && value.type() != Type::f32) {
    // Round to odd first, which avoids the error of rounding twice. It keeps 14 bits, so that the
    // conversion to float is exact unless the result is 0, even among bfloat16's subnormals.
    constexpr std::uint64_t dropped = (std::uint64_t{1} << 39) - 1;
    const Value bits = bitcast(convert(value, Type::f64), Type::u64);
    const Value odd = (bits | ((bits & dropped) + dropped)) & ~dropped;
    return convert(convert(bitcast(odd, Type::f64), Type::f32), type);
  }
  return pure({Code::convert, type, ids({value})});
}

Value Builder::bitcast(Value value, Type type) {
  return value.type() == type ? value : pure({Code::bitcast, type, ids({value})});
}

Value Builder::variable(std::string name, Value initial) {
  return named(std::move(name), append({Code::variable, initial.type(), ids({initial})}));
}

Value Builder::read(Value variable) {
  return append({Code::read, variable.type(), ids({variable})});
}

void Builder::assign(Value variable, Value value) {
  append({Code::assign, value.type(), ids({variable, value})});
}

Value Builder::load(Value memory, Value index) {
  return append({Code::load, memory.type(), ids({memory, index})});
}

void Builder::store(Value memory, Value index, Value value) {
  append({Code::store, memory.type(), ids({memory, index, value})});
}

std::vector<Value> Builder::load_vector(Value memory, Value index, int count) {
  if (count == 1) return {load(memory, index)};
  return elements_of(
      {Code::load_vector, memory.type(), ids({memory, index}), static_cast<std::uint64_t>(count)},
      count);
}

std::vector<Value> Builder::elements_of(Instruction instruction, int count) {
  const Value vector = append(std::move(instruction));
  std::vector<Value> values(count);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = pure({Code::element, vector.type(), ids({vector}), i});
  return values;
}

void Builder::store_vector(Value memory, Value index, std::span<const Value> values) {
  if (values.size() == 1) return store(memory, index, values[0]);
  Instruction instruction{Code::store_vector, memory.type(), ids({memory, index}), values.size()};
  for (const Value& value : values) instruction.operands.push_back(value.id);
  append(std::move(instruction));
}

Value Builder::atomic(AtomicKind kind, Value memory, Value index,
                      const std::vector<Value>& operands) {
  Instruction instruction{Code::atomic, memory.type(), ids({memory, index}),
                          static_cast<std::uint64_t>(kind)};
  for (const Value& operand : operands) instruction.operands.push_back(operand.id);
  return append(std::move(instruction));
}

Id Builder::when(Value condition, const Body& body, const Body& if_not) {
  Instruction instruction{Code::when, Type::b8, ids({condition})};
  instruction.body = record(body);
  instruction.otherwise = record(if_not);
  return append(std::move(instruction)).id;
}

void Builder::otherwise(Id branch, const Body& body) {
  Block block = record(body);
  kernel_[branch].otherwise = std::move(block);
}

Id Builder::forever(const Body& body) {
  Instruction instruction{Code::forever};
  instruction.body = record(body);
  return append(std::move(instruction)).id;
}

void Builder::counted_loop(Term begin, Term end, Term step, const LoopBody& body) {
  loop(begin, end, step, [&](Value counter) {
    set_unrolling(counter, Unrolling::allowed);
    if (!step.literal.fits(Type::u64)) kernel_[counter.id].op = Op::greater;
    body(counter);
  });
}

void Builder::unrolled(int count, const LoopBody& body) {
  loop(constant(Type::i32, 0), count, 1, [&](Value counter) {
    set_unrolling(counter, Unrolling::always);
    body(counter);
  });
}

void Builder::loop(Term begin, Term end, Term step, const LoopBody& body) {
  const Values bounds = resolve({begin, end, step});
  const Value counter =
      named("i", append({Code::loop, bounds[0].type(), ids(bounds), 0, Op::less}));
  Block block = record([&] { body(counter); });
  kernel_[counter.id].body = std::move(block);
}

void Builder::lanes(Value count, int max_count, const LoopBody& body) {
  const Value lane = named("lane", append({Code::lanes, count.type(), ids({count}),
                                           static_cast<std::uint64_t>(max_count)}));
  Block block = record([&] { body(lane); });
  kernel_[lane.id].body = std::move(block);
}

Value Builder::adopt(Instruction instruction, const LoopBody& body, const Body& otherwise) {
  const Value made = append(std::move(instruction));
  Block first = record([&] { body(made); }), second = record(otherwise);
  kernel_[made.id].body = std::move(first);
  kernel_[made.id].otherwise = std::move(second);
  return made;
}

Value Builder::shuffle(Value value, Value item) {
  const Type type = value.type();
  const auto word = [&](Value part) {
    return append({Code::shuffle, Type::u32, ids({convert(part, Type::u32), item})});
  };
  if (type == Type::b8) return convert(word(value), type);
  const Value bits = bitcast(value, integer_type(false, size_of(type)));
  Value moved = convert(word(bits), bits.type());
  if (size_of(type) == 8)
    moved = moved | call(Op::left_shift, {convert(word(bits >> 32), Type::u64), 32});
  return bitcast(moved, type);
}

Value call(Op op, std::initializer_list<Term> terms) {
  const Values values = resolve(terms);
  return values[0].builder->apply(op, values);
}

Value select(Value condition, Term if_true, Term if_false) {
  const Values values = resolve({if_true, if_false});
  return condition.builder->apply(Op::where, std::array{condition, values[0], values[1]});
}

Value operator+(Term a, Term b) { return plain(Op::add, a, b); }
Value operator-(Term a, Term b) { return plain(Op::subtract, a, b); }
Value operator*(Term a, Term b) { return plain(Op::multiply, a, b); }
Value operator/(Term a, Term b) { return plain(Op::divide, a, b); }
Value operator%(Term a, Term b) { return plain(Op::fmod, a, b); }
Value operator>>(Term a, Term b) { return plain(Op::right_shift, a, b); }

}  // namespace weft::detail::ir
