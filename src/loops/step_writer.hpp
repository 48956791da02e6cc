// Writes a kernel together with the arguments of its launch.
#pragma once

#include "codegen/builder.hpp"
#include "loops/steps.hpp"

namespace weft::detail {

/// A run-time divisor of numbers that are not negative.
struct Divisor {
  ir::Value value;
  /// Below 2^31, and on a GPU, a quotient is a multiplication by `magic` and a shift.
  std::optional<std::pair<ir::Value, ir::Value>> magic_and_shift;

  ir::Value divide(ir::Value number) const;
};

// T. Granlund and P. Montgomery, "Division by Invariant Integers using Multiplication" (1994).
int division_shift(std::int64_t divisor);
std::int64_t division_magic(std::int64_t divisor);

/// The largest power of two up to `count` and to `most`, and at least 1.
int power_below(std::int64_t count, int most);

/// i32 where that is safe and faster, else i64.
inline Type index_type_for(bool narrow, const Target& target) {
  return narrow && target.has_groups() ? Type::i32 : Type::i64;
}

class StepWriter : public ir::Builder {
 public:
  /// `narrow` promises that every index is below 2^31.
  StepWriter(std::string name, int group_size, bool narrow, const Target& target);

  Type index_type() const { return index_type_; }
  ir::Value index(std::int64_t value) { return constant(index_type_, value); }

  ir::Value as_index(ir::Value value) { return convert(value, index_type_); }

  /// An argument that has `value` at this launch, and is no part of the source.
  ir::Value number(const std::string& name, std::int64_t value) {
    return number(name, value, index_type_);
  }
  ir::Value number(const std::string& name, std::int64_t value, Type type);
  Divisor divisor(const std::string& name, std::int64_t value);
  ir::Value bound(const std::string& name, Type type, ir::Passing passing, Slot slot,
                  std::int64_t offset);

  /// The group's number, counted from the end of the launch if it runs `backward`.
  ir::Value group_number(bool backward);

  /// Changes a number for the launches that follow.
  void set(ir::Value number, std::int64_t value);
  /// The same for the slot of an address.
  void rebind(ir::Value pointer, Slot slot);
  /// The launches that follow find the temporary all zero.
  void clear_first(Slot temporary) { next_.cleared = temporary.index; }
  void add_launch(std::int64_t groups);
  void add_to(Plan& plan);

 private:
  bool narrow_;
  bool has_groups_;
  Type index_type_;
  std::optional<ir::Value> last_group_;  ///< of a launch that runs backward
  Step next_;
  std::vector<Step> launches_;
};

}  // namespace weft::detail
