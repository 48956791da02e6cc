// The untyped functions behind `a(...)` when a subscript is an array of indices or a mask.
#pragma once

#include "weft/core/place.hpp"
#include "weft/detail/formula.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// One subscript: an array of integers or of bool, or else a plain one.
struct Key {
  Key(Subscript subscript) : plain(subscript) {}
  Key(Formula indices) : array(std::move(indices)) {}

  Subscript plain = all();
  Formula array;
};
using Keys = std::vector<Key>;

/// NumPy's `source[keys]`. It is lazy, except that with a mask it runs at once, and waits.
Formula elements_at(const Formula& source, const Keys& keys);
/// NumPy's `destination[keys] = values`.
void assign_at(const Tensor& destination, const Keys& keys, const Formula& values);
/// The same for a compound assignment. Addition and subtraction apply every value for an index that
/// repeats.
void update_at(const Tensor& destination, const Keys& keys, Op op, const Operand& values);

/// The state of an Indexed.
class IndexedState {
 public:
  IndexedState(const Tensor& array, Keys subscripts);
  /// Has elements to read, and no destination.
  explicit IndexedState(Formula elements) : source_(elements), elements_(std::move(elements)) {}

  /// A mask is applied at the first call, so that an assignment never has to count its elements.
  const Formula& elements() const;
  Place place() const;
  void assign(const Formula& values) const;
  void update(Op op, const Operand& values) const;

 private:
  const Tensor& destination() const;

  Tensor destination_;
  Keys keys_;
  Formula source_;
  mutable Formula elements_;
};

}  // namespace weft::detail
#pragma GCC visibility pop
