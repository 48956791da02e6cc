// Chooses how to read, assign and update the elements that index arrays and masks select.
#include "weft/detail/subscripts.hpp"

#include "ops/evaluation.hpp"
#include "ops/subscripts/selector.hpp"
#include "support/fork.hpp"
#include "weft/indexing.hpp"

namespace weft::detail {
namespace {

/// Throws PlaceError unless all the arrays are on one device.
Place place_with(const Keys& keys, Formulas arrays) {
  for (const Key& key : keys) arrays.push_back(key.array);
  return result_place(std::move(arrays), "subscript");
}

/// Writes `values`, or if there is an operation, its result for the old elements and `values`.
void write_at(const Tensor& destination, const Keys& keys, std::optional<Op> op, Operand values) {
  using Mode = node::Scatter::Mode;
  const Formula source = read(destination);
  const Place place = place_with(keys, {source, values.formula});
  const auto new_values = [&](const Formula& old) {
    return op ? convert(operate(*op, old, values), source->type) : values.formula;
  };
  Selector selector(source->shape, keys);
  std::optional<std::int64_t> count;
  if (selector.has_lone_mask())
    count = values.formula ? selector.extent_along_mask(values.formula->shape) : 1;

  // If the same values go wherever the mask is set, nothing needs to be counted.
  if (count == 1) {
    const Formula given = values.formula ? values.formula : scalar(false, Type::b8, "subscript");
    const auto [mask, arranged] = selector.drop_mask(given);
    if (values.formula) values.formula = arranged;
    const Formula old = selector.read(source);
    return selector.write(destination, choose(mask, new_values(old), old), Mode::distinct);
  }

  selector.resolve_masks(place, count);
  const bool is_distinct = selector.is_distinct();
  if (!is_distinct && (op == Op::add || op == Op::subtract)) {
    const Formula terms = values.formula ? convert(values.formula, source->type)
                                         : scalar(values.literal, source->type, "subscript");
    return selector.write(destination, op == Op::add ? terms : operate(Op::negative, terms),
                          Mode::add);
  }
  selector.write(destination, new_values(op ? selector.read(source) : nullptr),
                 is_distinct ? Mode::distinct : Mode::in_order);
}

}  // namespace

Formula elements_at(const Formula& source, const Keys& keys) {
  const Place place = place_with(keys, {source});
  Selector selector(source->shape, keys);
  if (!selector.has_mask()) return selector.read(source);
  if (selector.has_whole_mask() && !is_tracing())
    return read(extracted(selector.mask(), selector.view_of(source)));
  selector.resolve_masks(place);
  return read(evaluate(selector.read(source), place));
}

void assign_at(const Tensor& destination, const Keys& keys, const Formula& values) {
  write_at(destination, keys, std::nullopt, values);
}

void update_at(const Tensor& destination, const Keys& keys, Op op, const Operand& values) {
  write_at(destination, keys, op, values);
}

IndexedState::IndexedState(const Tensor& array, Keys subscripts)
    : destination_(array), keys_(std::move(subscripts)), source_(read(array)) {
  place_with(keys_, {source_});
  const Selector selector(source_->shape, keys_);
  if (!selector.has_mask()) elements_ = selector.read(source_);
}

// Threads may share a const Indexed. The lock is not held while the device works.
const Formula& IndexedState::elements() const {
  Mutex& mutex = immortal([] { return new Mutex; });
  if (const std::lock_guard lock(mutex); elements_) return elements_;
  Formula made = elements_at(source_, keys_);
  const std::lock_guard lock(mutex);
  if (!elements_) elements_ = std::move(made);
  return elements_;
}

Place IndexedState::place() const { return place_with(keys_, {source_}); }

const Tensor& IndexedState::destination() const {
  if (keys_.empty())
    throw TraceError(
        "A traced function cannot assign to an argument a(indices). Pass both arrays.");
  return destination_;
}

void IndexedState::assign(const Formula& values) const { assign_at(destination(), keys_, values); }

void IndexedState::update(Op op, const Operand& values) const {
  update_at(destination(), keys_, op, values);
}

}  // namespace weft::detail
