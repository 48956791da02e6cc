// Views that an index map cannot make: reshaped, reinterpreted and wrapped.
#include <algorithm>
#include <cmath>

#include "core/layout.hpp"
#include "frontend/jit/trace.hpp"
#include "support/text.hpp"
#include "weft/detail/tracing.hpp"
#include "weft/record.hpp"

namespace weft::detail {
namespace {

bool is_aligned(const void* address, Type type) {
  return reinterpret_cast<std::uintptr_t>(address) % align_of(type) == 0;
}

Shape byte_strides(const Shape& shape, const Strides& strides, Type type, const char* operation) {
  if (strides.size() != shape.size()) {
    throw ShapeError(text("{}: the strides {} do not match the shape {}.", operation,
                          to_string(strides), to_string(shape)));
  }
  Shape bytes;
  double reach = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    reach += std::fabs(static_cast<double>(strides[axis])) *
             static_cast<double>(std::max<std::int64_t>(shape[axis], 1));
    if (reach > 0x1p50)
      throw ShapeError(
          text("{}: the strides {} reach beyond any memory; the limit is 2^50 elements.", operation,
               to_string(strides)));
    bytes.push_back(strides[axis] * size_of(type));
  }
  return bytes;
}

}  // namespace

Tensor slice_of(const Tensor& tensor, std::span<const Subscript> subscripts) {
  return reindexed(tensor, slice_map(tensor.layout.shape, subscripts));
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  const Shape resolved = resolve_reshape(tensor.layout.shape, shape);
  if (auto layout = reshaped_layout(tensor.layout, resolved))
    return {tensor.storage, tensor.address, std::move(*layout)};
  throw ShapeError(
      text("reshape: no strides give a view of shape {} the shape {}. reshape(eval(view), shape) "
           "makes a copy.",
           to_string(tensor.layout.shape), to_string(resolved)));
}

Tensor field_of(const Tensor& tensor, int offset, Type type) {
  Tensor part = tensor;
  part.layout.type = type;
  if (count_of(part.layout.shape) > 0) part.address += offset;
  return part;
}

void check_field_index(std::int64_t index, std::size_t count) {
  if (static_cast<std::size_t>(index) >= count)
    throw IndexError(text("field: {} is outside a std::array of {}.", index, count));
}

Tensor reinterpreted(const Tensor& tensor, Type type) {
  const auto refuse = [&](const char* reason) {
    throw ShapeError(text("reinterpret: {} of shape {} cannot be viewed as {}: {}.",
                          name_of(tensor.layout.type), to_string(tensor.layout.shape),
                          name_of(type), reason));
  };
  Tensor result = tensor;
  Layout& layout = result.layout;
  const int old_size = size_of(layout.type);
  layout.type = type;
  if (size_of(type) != old_size) {
    if (layout.shape.empty()) refuse("a 0-d array has no axis to resize");
    if (layout.shape.back() > 1 && layout.strides.back() != old_size)
      refuse("the last axis is not contiguous");
    if (layout.shape.back() * old_size % size_of(type) != 0)
      refuse("the last axis does not hold a whole number of them");
    layout.shape.back() = layout.shape.back() * old_size / size_of(type);
    layout.strides.back() = size_of(type);
    check_shape(layout.shape, "reinterpret");
  }
  if (count_of(layout.shape) == 0)
    return {result.storage, nullptr, dense_layout(type, layout.shape)};
  bool aligned = is_aligned(result.address, type);
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 1) layout.strides[axis] = size_of(type);
    aligned = aligned && layout.strides[axis] % align_of(type) == 0;
  }
  if (!aligned) refuse("the elements would not be aligned");
  return result;
}

Tensor wrapped(const void* address, Type type, const Shape& shape, const Strides* strides,
               Place place, const char* operation) {
  check_shape(shape, operation);
  Tensor tensor{std::make_shared<Storage>(place),
                static_cast<std::byte*>(const_cast<void*>(address)), dense_layout(type, shape)};
  if (strides != nullptr) tensor.layout.strides = byte_strides(shape, *strides, type, operation);
  if (count_of(shape) == 0) return tensor;
  if (address == nullptr)
    throw PlaceError(text("{}: the pointer is null, and the shape {} has elements.", operation,
                          to_string(shape)));
  if (!is_aligned(address, type))
    throw PlaceError(text("{}: the pointer is not aligned for {}.", operation, name_of(type)));
  const Extent extent = extent_of(tensor.layout);
  Driver& driver = tensor.storage->context().driver();
  if (!driver.reaches(tensor.address + extent.begin) ||
      !driver.reaches(tensor.address + extent.end - 1)) {
    throw PlaceError(text(
        "{}: {} cannot reach this memory. Wrap ordinary host memory with no place, and copy it.",
        operation, place.device.name()));
  }
  if (is_tracing()) return tensor;
  tensor.storage->set_form(
      tensor.address + extent.begin, type,
      is_dense(tensor.layout) ? shape : Shape{(extent.end - extent.begin) / size_of(type)});
  return tensor;
}

Strides column_major_strides(const Shape& shape) {
  check_shape(shape, "wrap");
  Strides strides;
  std::int64_t stride = 1;
  for (const std::int64_t extent : shape) {
    strides.push_back(stride);
    stride *= std::max<std::int64_t>(extent, 1);
  }
  return strides;
}

Layout true_layout(const Tensor& tensor) {
  const Trace* trace = Trace::current();
  if (trace == nullptr || !tensor.storage || !trace->knows(tensor.storage->traced().level))
    return tensor.layout;
  const Cell& cell = trace->root().cells[tensor.storage->traced().cell];
  if (!cell.callers_strides) return tensor.layout;
  if (tensor.layout == dense_layout(cell.type, cell.shape))
    return {cell.type, cell.shape, *cell.callers_strides};
  throw TraceError(
      "strides: while tracing, they are not known for a view of an argument that is not "
      "contiguous. Ask the argument itself, or take the view outside.");
}

Strides strides_of(const Tensor& tensor) {
  Strides strides = true_layout(tensor).strides;
  const int size = size_of(tensor.layout.type);
  for (std::int64_t& stride : strides) {
    if (stride % size != 0)
      throw Unsupported(text("strides: a stride of {} bytes is no whole number of {} elements.",
                             stride, name_of(tensor.layout.type)));
    stride /= size;
  }
  return strides;
}

}  // namespace weft::detail
