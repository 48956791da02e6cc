// Array's rules for assignment, moves and growth.
#include <algorithm>

#include "core/layout.hpp"
#include "frontend/arrays/statements.hpp"
#include "frontend/jit/trace.hpp"
#include "support/text.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {
namespace {

using Imposes = Owner::Imposes;

/// Whether the storage can be reused or handed over without any view or formula noticing. This only
/// saves a copy: returning false is always safe, and gives the same elements.
bool is_unshared(const Tensor& array) { return !is_tracing() && array.storage.use_count() == 1; }

void check_fixed(const Owner& array, const Shape& shape) {
  if (!array.fixed || !array.storage || shape == array.layout.shape) return;
  throw ShapeError(text("FixedArray: its shape is {} for life, and cannot become {}.",
                        to_string(array.layout.shape), to_string(shape)));
}

void take(Owner& array, Tensor tensor) {
  const Trace* trace = Trace::current();
  if (trace != nullptr && array.storage && !trace->owns(*array.storage)) {
    throw TraceError(
        "A traced function or body changes the shape or place of an Array that it captures, which "
        "a later run would not repeat. Pass that Array as an argument.");
  }
  disown(array);

  static_cast<Tensor&>(array) = std::move(tensor);
  array.imposes = Imposes::nothing;
  if (!array.storage) return;
  array.storage->pass_to(&array);
  array.storage->set_form(array.address, array.layout.type, array.layout.shape);
}

/// An Array that a finished trace left behind has no elements, but may be assigned to.
void forget_if_escaped(Owner& array) {
  const std::uint64_t level = array.storage ? array.storage->traced().level : 0;
  if (level == 0 || (Trace::current() != nullptr && Trace::current()->knows(level))) return;
  if (Trace::is_open(level)) throw_escaped();
  array.storage = nullptr;
}

/// Elements `[begin, end)` of a dense tensor's storage.
Tensor run_of(const Tensor& tensor, std::int64_t begin, std::int64_t end) {
  const Type type = tensor.layout.type;
  return {tensor.storage, tensor.address + begin * size_of(type),
          dense_layout(type, {end - begin})};
}

std::int64_t capacity_of(const Tensor& array) {
  return array.storage
             ? static_cast<std::int64_t>(array.storage->capacity()) / size_of(array.layout.type)
             : 0;
}

/// New storage for `capacity` elements, which begins with the array's first `count`.
Tensor moved_to_room(const Tensor& array, std::int64_t capacity, std::int64_t count) {
  Tensor room = allocate(array.layout.type, {capacity}, place_of(array));
  if (count > 0) run_statement(run_of(room, 0, count), read(run_of(array, 0, count)));
  return room;
}

}  // namespace

void disown(const Tensor& array) noexcept {
  if (array.storage) array.storage->take_from(&array);
}

void count_views(const Tensor& tensor, int change) noexcept {
  if (tensor.storage) tensor.storage->views.fetch_add(change, std::memory_order_relaxed);
}

Tensor release(Tensor& source) noexcept {
  if (Trace* trace = source.storage ? Trace::current() : nullptr;
      trace != nullptr && !trace->owns(*source.storage))
    trace->note_foreign_move();
  disown(source);
  Tensor taken = std::move(source);
  source = {nullptr, nullptr, {taken.layout.type, {0}, {size_of(taken.layout.type)}}};
  return taken;
}

void assign_array(Owner& array, const Formula& formula) {
  forget_if_escaped(array);
  array.imposes = Imposes::nothing;
  if (!array.storage) {
    if (formula->place || formula->shape != array.layout.shape) take(array, evaluate(formula));
    return;
  }
  if (formula->shape == array.layout.shape) return run_statement(array, formula);
  check_fixed(array, formula->shape);
  // Unlike `resize`, assignment does not keep a block of which it would use less than a quarter.
  const std::int64_t count = count_of(formula->shape);
  if (!is_unshared(array) || count > capacity_of(array) || count < capacity_of(array) / 4)
    return take(array, evaluate(formula, place_of(array)));
  Tensor reshaped{array.storage, array.address, dense_layout(formula->type, formula->shape)};
  run_statement(reshaped, formula);
  take(array, std::move(reshaped));
}

void move_array(Owner& array, Owner& source) {
  if (&array == &source) return;
  forget_if_escaped(array);
  if (!array.storage) {
    take(array, release(source));
    if (source.imposes == Imposes::place) array.imposes = Imposes::place;
    return;
  }
  check_fixed(array, source.layout.shape);
  const bool same_place = source.storage && place_of(source) == place_of(array);
  const bool changes_place = source.storage && source.imposes == Imposes::place && !same_place;
  const bool keeps_address =
      array.fixed || (!is_unshared(array) && source.layout.shape == array.layout.shape);
  if (source.imposes == Imposes::storage || changes_place ||
      (same_place && !keeps_address && is_unshared(source)))
    return take(array, release(source));
  assign_array(array, read(source));
  release(source);
}

void resize(Owner& array, const Shape& shape) {
  check_shape(shape, "resize");
  if (array.storage && shape == array.layout.shape) return;
  check_fixed(array, shape);
  const std::int64_t count = count_of(shape);
  const std::int64_t kept = std::min(count, count_of(array.layout.shape));
  const bool stays = is_unshared(array) && count <= capacity_of(array);
  Tensor room = array;
  if (!stays) {
    try {
      room = moved_to_room(
          array, count > capacity_of(array) ? std::max(count, kept + kept / 2) : count, kept);
    } catch (const OutOfMemory&) {
      room = moved_to_room(array, count, kept);  // with no room to spare
    }
  }
  assign(run_of(room, kept, count), scalar(false, array.layout.type, "resize"));
  room.layout = dense_layout(array.layout.type, shape);
  take(array, std::move(room));
}

void reserve(Owner& array, std::int64_t count) {
  check_shape({count}, "reserve");
  if (count <= capacity_of(array) || array.fixed || is_tracing()) return;
  if (array.storage && !is_unshared(array)) return;
  Tensor room = moved_to_room(array, count, count_of(array.layout.shape));
  room.layout = array.layout;
  take(array, std::move(room));
}

}  // namespace weft::detail
