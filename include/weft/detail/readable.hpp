// The members that Array, View and Expr share.
#pragma once

#include "weft/core/span.hpp"
#include "weft/detail/operand.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// `Self` has `shape()` and `place()`.
template <class Self, class T>
class Readable {
 public:
  using value_type = T;

  int rank() const { return self().shape().rank(); }
  std::int64_t size() const { return count_of(self().shape()); }
  Device device() const { return self().place().device; }
  Memory memory() const { return self().place().memory; }

  /// The only element, at any rank; ShapeError if there is not exactly one. Waits for it.
  T item() const {
    T value;
    read_item(formula_of(self()), &value);
    return value;
  }

  /// The elements in row-major order. Waits for them.
  std::vector<T> to_vector() const {
    require_host_room(static_cast<std::size_t>(size()) * sizeof(T), "to_vector");
    std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> values(
        static_cast<std::size_t>(size()));
    read_out(formula_of(self()), values.data());
    if constexpr (std::is_same_v<T, bool>) return {values.begin(), values.end()};
    else return values;
  }

  /// A copy in another place. Assigning it to an Array moves that Array there.
  [[nodiscard]] Array<T> to(Place place) const {
    Array<T> moved = make_array<T>(evaluate(formula_of(self()), place));
    Internals::state(moved).imposes = Owner::Imposes::place;
    return moved;
  }

 protected:
  std::int64_t extent(std::int64_t axis) const {
    return self().shape()[static_cast<std::size_t>(normal_axis(axis, rank(), "shape"))];
  }

 private:
  const Self& self() const { return static_cast<const Self&>(*this); }
};

template <class T>
T* pointer_to(const Tensor& tensor, Exposure exposure, int rank = -1) {
  return static_cast<T*>(expose(tensor, exposure, !std::is_const_v<T>, rank));
}

template <class T, int Rank>
Span<T, Rank> span_of(const Tensor& tensor, Exposure exposure) {
  const Strides strides = strides_of(tensor);
  Span<T, Rank> span{pointer_to<T>(tensor, exposure, Rank), {}, {}};
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    span.extents[axis] = tensor.layout.shape[axis];
    span.strides[axis] = strides[axis];
  }
  return span;
}

}  // namespace weft::detail
#pragma GCC visibility pop
