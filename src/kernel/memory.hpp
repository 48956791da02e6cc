// Arrays in a user's kernel: checked loads, stores and atomics.
#pragma once

#include "kernel/frame.hpp"

namespace weft::detail {

/// An argument, a local or private array, or a field of one.
struct KernelArray {
  Type type;
  int argument;  ///< its number, or one of the two below
  ir::Value memory;
  std::vector<ir::Value> extents;   ///< i64
  std::vector<ir::Value> strides;   ///< in scalars of the memory
  int alignment;                    ///< of each whole element
  int offset = 0;                   ///< of the field, in bytes
  Type whole_type = type;           ///< of the elements that the field is part of
  std::optional<Shape> shape = {};  ///< if it is dense, and its shape is in the source

  static constexpr int local = -1, private_to_item = -2;
};

struct KernelElement {
  KernelArray array;
  std::vector<ir::Value> indices;  ///< i64
  bool is_inside = false;          ///< its indices need no check
};

class KernelMemory {
 public:
  explicit KernelMemory(KernelFrame& frame) : frame_(frame) {}

  KernelArray argument(int number);
  /// Only a private array can be zeroed.
  KernelArray declare(Scope scope, Type type, const Shape& shape, bool is_zeroed);

  /// For an index outside the array, returns `fallback`, or if there is none, reports it and gives
  /// zero.
  ir::Number load(const KernelElement& element, const std::optional<ir::Number>& fallback);
  // These two act at `offset` bytes into the element.
  void store(const KernelElement& element, int offset, const ir::Number& value);
  ir::Value atomic(Atomic what, const KernelElement& element, int offset, ir::Value value,
                   ir::Value expected);

  /// Where scalars of `type` begin, and how many one access may move.
  struct Address {
    ir::Value memory;
    ir::Value index;
    int width;
  };
  Address address_of(const KernelElement& element, int offset, Type type);

  /// Permutes the vectors within each row of the local arrays of 16-bit floats, so that the same
  /// vector of eight consecutive rows lies in different banks. Call it before any access.
  void swizzle_half_arrays() { swizzles_ = true; }
  static constexpr int swizzle_period = 8;  ///< in rows

 private:
  KernelArray with_dense_shape(KernelArray array, const Shape& shape);
  ir::Value swizzled_column(const KernelElement& element);
  /// Emits `access` under a bounds check. With `only_reads`, the check is removed along with the
  /// access if the value is unused.
  void guard(const KernelElement& element, bool reports, bool only_reads,
             const ir::Builder::Body& access);
  ir::Value extremum(Op op, const Address& address, ir::Value value);

  KernelFrame& frame_;
  std::map<Type, KernelArray> for_collectives_;
  bool swizzles_ = false;
};

}  // namespace weft::detail
