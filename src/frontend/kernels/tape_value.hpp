// Writes Weft's own statements straight on a kernel's tape. An operation takes one entry, where one
// on Vals takes several, and every launch pays for them.
#pragma once

#include "frontend/kernels/kernel_recording.hpp"

namespace weft::detail {

/// An entry's value. The two operands of an operation have one type, which an integer takes too.
class TapeValue {
 public:
  using Code = KernelTape::Code;

  TapeValue(KernelRecording& recording, KernelTape::Id id, Type type)
      : recording_(&recording), id_(id), type_(type) {}
  TapeValue(KernelRecording& recording, const Formula& formula)
      : TapeValue(recording, recording.append_formula(formula), formula->type) {}

  KernelTape::Id id() const { return id_; }
  Formula formula() const { return recording_->formula_of(id_); }

  /// An entry that has this value as its first operand.
  template <class... Others>
  TapeValue then(const KernelTape::Entry& entry, const Others&... others) const {
    return {*recording_, recording_->append(entry, {id_, others.id()...}), entry.type};
  }
  TapeValue as(Type type) const {
    return type == type_ ? *this : then({.code = Code::convert, .type = type});
  }
  /// An integer of this value's type.
  TapeValue like(std::int64_t number) const {
    return {*recording_, recording_->append_integer(type_, number), type_};
  }
  TapeValue with(Op op, const TapeValue& other) const {
    return then({Code::apply, static_cast<std::uint8_t>(op), 0, result_type(op, type_)}, other);
  }
  TapeValue with(Op op, std::int64_t number) const { return with(op, like(number)); }

  TapeValue operator+(const auto& other) const { return with(Op::add, other); }
  TapeValue operator-(const auto& other) const { return with(Op::subtract, other); }
  TapeValue operator*(const auto& other) const { return with(Op::multiply, other); }
  TapeValue operator/(const auto& other) const { return with(Op::floor_divide, other); }
  TapeValue operator%(const auto& other) const { return with(Op::mod, other); }
  TapeValue operator&(const auto& other) const { return with(Op::bitwise_and, other); }
  TapeValue operator>>(const auto& other) const { return with(Op::right_shift, other); }
  TapeValue operator<(const auto& other) const { return with(Op::less, other); }
  TapeValue operator>=(const auto& other) const { return with(Op::greater_equal, other); }
  friend TapeValue operator*(int number, const TapeValue& value) { return value * number; }

  /// Records `body` under this condition.
  void when(Callback<void()> body) const {
    then({Code::when});
    recording_->own_body(body);
  }
  /// Appends a loop that starts at this i64, and gives its counter. The body must follow.
  TapeValue begin_loop(std::int64_t end, std::int64_t step, bool is_unrolled = false) const {
    return then({Code::loop, is_unrolled, 0, Type::i64, step}, like(end));
  }

 private:
  KernelRecording* recording_;
  KernelTape::Id id_;
  Type type_;
};

}  // namespace weft::detail
