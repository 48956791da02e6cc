// Writes kernel IR as ordinary C++ expressions.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>

#include "codegen/ir.hpp"
#include "weft/core/literal.hpp"

namespace weft::detail::ir {

class Builder;

struct Value {
  Builder* builder = nullptr;
  Id id = 0;

  Type type() const;
};

/// An operand: a value, or a C++ number that takes the type of the other operand.
struct Term {
  Term(Value known) : value(known) {}
  template <Scalar T>
  Term(T number) : literal(number) {}

  Value value;
  Literal literal;
};

class Builder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(Value)>;

  Builder(std::string name, int group_size);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Kernel& kernel() const { return kernel_; }
  Kernel finish();
  void set_resident_groups(int count) { kernel_.resident_groups = count; }

  Value constant(Type type, Literal value);
  /// A constant read from host memory.
  Value constant_at(Type type, const void* bytes);
  Value parameter(const std::string& name, Type type, Passing passing);
  Value array(std::string name, Type type, std::int64_t count);
  Value private_array(Type type, std::int64_t count);
  Value alias(Value memory, Type type);
  Value group_index() { return pure({Code::group_index, Type::i64}); }
  Value item_index() { return pure({Code::item_index, Type::i32}); }
  Value named(std::string name, Value value);

  Value apply(Op op, std::span<const Value> operands);
  Value arithmetic(Op op, Value a, Value b);
  /// A faster square root for a float from 2^-100 to 2^100, which needs no special cases.
  Value plain_sqrt(Value value) {
    return pure({Code::operation, Type::f32, operand_list({value.id}), 1, Op::sqrt});
  }
  /// A faster `exp2` of a float, which may give 0 in place of a subnormal number.
  Value plain_exp2(Value value) {
    return pure({Code::operation, Type::f32, operand_list({value.id}), 1, Op::exp2});
  }
  /// A faster `fmax` of floats, for an `a` that is not NaN. It may give either of two zeros.
  Value plain_fmax(Value a, Value b) {
    return pure({Code::operation, Type::f32, operand_list({a.id, b.id}), 1, Op::fmax});
  }
  Value convert(Value value, Type type);
  Value bitcast(Value value, Type type);

  Value variable(std::string name, Value initial);
  Value read(Value variable);
  void assign(Value variable, Value value);
  Value load(Value memory, Value index);
  void store(Value memory, Value index, Value value);
  std::vector<Value> load_vector(Value memory, Value index, int count);
  void store_vector(Value memory, Value index, std::span<const Value> values);
  /// Starts a copy of 16 aligned bytes, which ends by the group's next barrier, or a later one.
  void copy_to_local(Value local, Value to, Value memory, Value from, std::uint64_t barriers = 1) {
    append({Code::copy_to_local, local.type(), operand_list({local.id, to.id, memory.id, from.id}),
            barriers});
  }
  Value address(Value memory, Value index) {
    return pure({Code::address, Type::u64, operand_list({memory.id, index.id})});
  }
  /// Appends an instruction that gives a vector, and takes that apart.
  std::vector<Value> elements_of(Instruction instruction, int count);

  Value atomic(AtomicKind kind, Value memory, Value index, const std::vector<Value>& operands);

  Id when(Value condition, const Body& body, const Body& if_not = {});
  void otherwise(Id branch, const Body& body);
  /// Marks a branch whose `otherwise` only reports an error; see `Code::when`.
  void mark_as_guard(Id branch) { kernel_[branch].immediate = 1; }
  Id forever(const Body& body);
  void jump(bool leaves_loop) { append({Code::jump, Type::b8, {}, leaves_loop ? 1U : 0U}); }
  /// A user's loop. It counts down if the step is a negative literal, and may be unrolled.
  void counted_loop(Term begin, Term end, Term step, const LoopBody& body);
  void loop(Term begin, Term end, Term step, const LoopBody& body);
  /// A GPU unrolls it fully, so that private arrays indexed by its i32 counter stay in registers.
  void unrolled(int count, const LoopBody& body);
  void set_unrolling(Value counter, Unrolling unrolling) {
    kernel_[counter.id].immediate = static_cast<std::uint64_t>(unrolling);
  }
  void lanes(Value count, int max_count, const LoopBody& body);
  void barrier() { append({Code::barrier}); }
  /// All items of the group must reach it, but only those of a subgroup wait for each other.
  void subgroup_barrier() { append({Code::barrier, Type::b8, {}, 1}); }
  /// Reads `value` from another item of this subgroup. `item` is that item's index in the group.
  Value shuffle(Value value, Value item);
  Value ballot(Value condition) {
    return append({Code::ballot, Type::u64, operand_list({condition.id})});
  }

  Value match(Value byte) { return append({Code::match, Type::u64, operand_list({byte.id})}); }

  /// Appends a copy of another kernel's instruction, whose operands have been replaced by values of
  /// this one. The two functions write its blocks.
  Value adopt(Instruction instruction, const LoopBody& body, const Body& otherwise);

 private:
  using Key = std::array<std::uint64_t, 4>;
  struct Scope {
    Block block;
    std::vector<Key> keys;
  };

  Value append(Instruction instruction);
  /// Appends an instruction with no side effects, or reuses an equal one that is in scope.
  Value pure(Instruction instruction);
  Block record(const Body& body);
  bool is_constant(Value value, std::uint64_t bits) const;

  Kernel kernel_;
  std::vector<Scope> scopes_;
  std::map<Key, Id> known_;
};

/// An operation on terms, at least one of which is a value.
Value call(Op op, std::initializer_list<Term> terms);
Value select(Value condition, Term if_true, Term if_false);

// On integers the five arithmetic operators are C's, so the caller must rule out overflow.
Value operator+(Term a, Term b);
Value operator-(Term a, Term b);
Value operator*(Term a, Term b);
Value operator/(Term a, Term b);
Value operator%(Term a, Term b);
Value operator>>(Term a, Term b);
inline Value operator-(Value a) { return call(Op::negative, {a}); }
inline Value operator!(Value a) { return call(Op::logical_not, {a}); }
inline Value operator&(Term a, Term b) { return call(Op::bitwise_and, {a, b}); }
inline Value operator|(Term a, Term b) { return call(Op::bitwise_or, {a, b}); }
inline Value operator^(Term a, Term b) { return call(Op::bitwise_xor, {a, b}); }
inline Value operator<<(Term a, Term b) { return call(Op::left_shift, {a, b}); }
inline Value operator<(Term a, Term b) { return call(Op::less, {a, b}); }
inline Value operator<=(Term a, Term b) { return call(Op::less_equal, {a, b}); }
inline Value operator>(Term a, Term b) { return call(Op::greater, {a, b}); }
inline Value operator>=(Term a, Term b) { return call(Op::greater_equal, {a, b}); }
inline Value equal(Term a, Term b) { return call(Op::equal, {a, b}); }
inline Value minimum(Term a, Term b) { return call(Op::minimum, {a, b}); }
inline Value maximum(Term a, Term b) { return call(Op::maximum, {a, b}); }

}  // namespace weft::detail::ir
