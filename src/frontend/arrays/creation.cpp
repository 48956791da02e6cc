// Creates filled arrays, ranges, identity matrices, and copies of host data.
#include "weft/creation.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/layout.hpp"
#include "device/runtime/storage.hpp"
#include "graph/function.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {
namespace {

template <class T>
T value_as(const Literal& literal) {
  T value;
  std::memcpy(&value, literal.as(type_of<T>, "arange").data(), sizeof value);
  return value;
}

Tensor computed(Type type, const Shape& shape, Formula formula, Place place) {
  Tensor result = allocate(type, shape, place);
  assign(result, std::move(formula));
  return result;
}

Tensor whole_progression(Type type, std::int64_t start, std::int64_t stop, std::int64_t step,
                         Place place) {
  __extension__ using Wide = __int128;
  const Wide span = step > 0 ? Wide{stop} - start : Wide{start} - stop;
  const Wide size = step > 0 ? Wide{step} : -Wide{step};
  const auto count =
      static_cast<std::int64_t>(std::clamp<Wide>((span + size - 1) / size, 0, INT64_MAX));
  check_shape({count}, "arange");
  const auto last =
      static_cast<std::int64_t>(start + Wide{step} * std::max<std::int64_t>(count - 1, 0));
  if (count > 0 && !(Literal(start).fits(type) && Literal(last).fits(type))) {
    throw Error(text("arange: the values {} to {} are not all in the range of {}.", start, last,
                     name_of(type)));
  }
  return computed(
      type, {count},
      operate(Op::add, operate(Op::multiply, iota(count), Literal(step)), Literal(start)), place);
}

}  // namespace

Tensor filled(const Shape& shape, const Formula& value, Place place) {
  return computed(element_type_of(value), shape, value, place);
}

Tensor progression(Type type, Literal start, Literal stop, Literal step, Place place) {
  const DefaultFloatMode float_mode;
  if (step.equals(0)) throw Error("arange: the step is 0.");
  if (std::max({kind_of(start.type()), kind_of(stop.type()), kind_of(step.type())}) <=
      Kind::integer) {
    return whole_progression(type, value_as<std::int64_t>(start), value_as<std::int64_t>(stop),
                             value_as<std::int64_t>(step), place);
  }
  const auto first = value_as<double>(start);
  const double steps = std::ceil((value_as<double>(stop) - first) / value_as<double>(step));
  if (!(steps < 0x1p62))
    throw ShapeError(
        text("arange: the bounds and step give {} elements, and the limit is 2^50.", steps));
  const auto count = static_cast<std::int64_t>(std::max(steps, 0.0));
  check_shape({count}, "arange");
  const double spacing = (first + value_as<double>(step)) - first;  // as NumPy rounds it
  return computed(
      type, {count},
      operate(Op::add, operate(Op::multiply, iota(count), Literal(spacing)), Literal(first)),
      place);
}

Tensor evenly_spaced(Type type, double start, double stop, std::int64_t count, bool with_stop,
                     Place place) {
  const DefaultFloatMode float_mode;
  check_shape({count}, "linspace");
  const std::int64_t gaps = with_stop ? count - 1 : count;
  const double spacing = gaps > 0 ? (stop - start) / static_cast<double>(gaps) : 0;
  const Formula values =
      operate(Op::add, operate(Op::multiply, iota(count), Literal(spacing)), Literal(start));
  const Formula is_stop = operate(Op::equal, iota(count), Literal(gaps > 0 ? gaps : -1));
  return computed(type, {count}, operate(Op::where, is_stop, Literal(stop), values), place);
}

Tensor identity(Type type, std::int64_t rows, std::int64_t columns, std::int64_t diagonal,
                Place place) {
  check_shape({rows, columns}, "eye");
  const Formula offset =
      operate(Op::subtract, iota(columns), reindex(iota(rows), expand_dims_map({rows}, {1})));
  return computed(type, {rows, columns}, operate(Op::equal, offset, Literal(diagonal)), place);
}

Tensor copied(const void* elements, std::size_t count, Type from, Type type, const Shape& shape,
              Place place, void (*clean)(void*)) {
  const Shape resolved = resolve_reshape({count}, shape);
  if (is_tracing()) {
    const auto* first = static_cast<const std::byte*>(elements);
    std::vector<std::byte> bytes(first, first + count * size_of(from));
    for (std::size_t i = 0; clean != nullptr && i < count; ++i) clean(&bytes[i * size_of(from)]);
    return computed(type, resolved, make_constant(std::move(bytes), from, resolved), place);
  }
  return computed(type, resolved, read(borrow_host(elements, dense_layout(from, resolved))), place);
}

void check_row_length(std::size_t length, std::size_t first) {
  if (length != first)
    throw ShapeError(text("array: one row has {} elements and another has {}.", first, length));
}

}  // namespace weft::detail
