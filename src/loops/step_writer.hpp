// Writes a kernel together with the arguments of its launch.
#pragma once

#include "codegen/builder.hpp"
#include "loops/steps.hpp"

namespace weft::detail {

/// A divisor that is a kernel argument. The dividends must not be negative.
struct Divisor {
  ir::Value value;
  /// Set where division is by a multiplication and a shift: below 2^31, and on any GPU.
  std::optional<std::pair<ir::Value, ir::Value>> magic_and_shift;

  ir::Value divide(ir::Value number) const;
};

// T. Granlund and P. Montgomery, "Division by Invariant Integers using Multiplication" (1994).
int division_shift(std::int64_t divisor);
std::int64_t division_magic(std::int64_t divisor);

/// The largest power of two that exceeds neither `count` nor `limit`, and at least 1.
int power_below(std::int64_t count, int limit);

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

  /// A kernel argument with this value. It is not in the source, so a new value needs no compile.
  ir::Value number(const std::string& name, std::int64_t value) {
    return number(name, value, index_type_);
  }
  ir::Value number(const std::string& name, std::int64_t value, Type type);
  Divisor divisor(const std::string& name, std::int64_t value);
  /// A kernel argument that takes the slot's address or value when the plan runs.
  ir::Value bound(const std::string& name, Type type, ir::Passing passing, Slot slot,
                  std::int64_t offset);

  /// The group's number, counted from the end of the launch if it runs `backward`.
  ir::Value group_number(bool backward);

  /// Changes a `number` for the launches that are added later.
  void set(ir::Value number, std::int64_t value);
  /// Changes the slot of a `bound` pointer likewise.
  void rebind(ir::Value pointer, Slot slot, std::optional<std::int64_t> offset = {});
  /// Zeroes the temporary before each launch that is added later.
  void clear_first(Slot temporary) { next_.cleared = temporary.index; }
  void add_launch(std::int64_t groups);
  void add_to(Plan& plan);

 private:
  bool narrow_;
  bool has_groups_;
  Type index_type_;
  std::optional<ir::Value> last_group_;  ///< the argument that a backward launch counts down from
  Step next_;
  std::vector<Step> launches_;
};

}  // namespace weft::detail
