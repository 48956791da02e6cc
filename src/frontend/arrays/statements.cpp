// The untyped functions behind reading, evaluating and assigning arrays.
#include "frontend/arrays/statements.hpp"

#include <sys/mman.h>

#include "core/layout.hpp"
#include "device/driver/cpu/host.hpp"
#include "device/runtime/marked_work.hpp"
#include "frontend/jit/trace.hpp"
#include "support/text.hpp"
#include "weft/detail/elements.hpp"

namespace weft::detail {

namespace {

Tensor new_tensor(Type type, const Shape& shape, Place place) {
  Trace* trace = Trace::current();
  return trace != nullptr ? trace->allocate(type, shape, place)
                          : allocate_dense(type, shape, place);
}

}  // namespace

void refuse_while_tracing(const char* what) {
  if (Trace::current() == nullptr) return;
  throw TraceError(
      text("{} while tracing, when no element is known yet. Return the array, and read it outside; "
           "to decide by it, use where, cond or while_loop.",
           what));
}

void run_statement(const Tensor& destination, const Formula& formula) {
  if (Trace* trace = Trace::current()) trace->execute(destination, formula);
  else execute(destination, formula);
}

std::vector<Tensor> evaluate_together(const Formulas& results, Place place) {
  Trace* trace = Trace::current();
  if (trace == nullptr) return execute_together(results, place);
  std::vector<Tensor> made;
  const Formula all = trace->resolve(make_multi_output(node::Tuple{}, results));
  for (const Formula& value : all->operands) {
    // An operation on nothing but constants still has a device.
    trace->locate(made.emplace_back(trace->holding(value, place)));
  }
  return made;
}

const Shape& shape_of(const Owner& array) {
  if (Trace* trace = Trace::current()) trace->watch(array);
  return array.layout.shape;
}

Place place_of(const Tensor& tensor) {
  return tensor.storage ? tensor.storage->place() : default_device();
}

Place place_of(const Formula& formula) {
  return formula->place ? *formula->place : default_device();
}

Formula read(const Tensor& tensor) {
  if (Trace* trace = Trace::current()) trace->watch(tensor);
  if (tensor.storage) return input_of(tensor);
  // An array with no storage yet has no place, so it can be combined with an array on any device.
  return reindex(scalar(false, tensor.layout.type, "read"),
                 broadcast_map({}, tensor.layout.shape, "read"));
}

Tensor allocate(Type type, const Shape& shape, Place place) {
  check_shape(shape, "Array");
  return new_tensor(type, shape, place);
}

Tensor evaluate(const Formula& formula, std::optional<Place> place) {
  Tensor result = new_tensor(formula->type, formula->shape, place ? *place : place_of(formula));
  run_statement(result, formula);
  return result;
}

void check_writable(const Tensor& destination, const char* operation) {
  if (!may_overlap_itself(destination.layout)) return;
  throw ShapeError(
      text("{}: elements of the destination may share memory, as in a broadcast view (shape {}, "
           "strides {} bytes). Write to a copy.",
           operation, to_string(destination.layout.shape), to_string(destination.layout.strides)));
}

void assign(const Tensor& destination, Formula formula) {
  const Layout& layout = destination.layout;
  check_writable(destination, "assign");
  formula = convert(std::move(formula), layout.type);
  if (formula->shape != layout.shape) {
    IndexMap map = broadcast_map(formula->shape, layout.shape, "assign");
    formula = reindex(std::move(formula), std::move(map));
  }
  run_statement(destination, formula);
}

void require_host_room(std::size_t bytes, const char* operation) {
  // The probe takes two system calls, which only a large request can afford.
  constexpr std::size_t min_checked_bytes = std::size_t{16} << 20;
  if (bytes < min_checked_bytes) return;
  // The system may grant more than it has, and then kill the process as the container is filled.
  void* trial = bytes > host_total_memory() ? MAP_FAILED
                                            : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) {
    throw OutOfMemory(text("{}: cannot allocate {} on the host, which has {} in all.", operation,
                           byte_text(bytes), byte_text(host_total_memory())));
  }
  munmap(trial, bytes);
}

void read_out(const Formula& formula, void* elements) {
  refuse_while_tracing("An array is read (by item, to_vector, printing or save)");
  execute(borrow_host(elements, dense_layout(formula->type, formula->shape)), formula);
  if (formula->type != Type::b8) return;
  // A reinterpreted byte may be neither 0 nor 1, and such a C++ bool is undefined behaviour.
  const std::span bytes(static_cast<unsigned char*>(elements), count_of(formula->shape));
  for (unsigned char& byte : bytes) byte = byte != 0 ? 1 : 0;
}

void read_item(const Formula& formula, void* element) {
  if (count_of(formula->shape) != 1) {
    throw ShapeError(
        text("item: it needs exactly one element, and the shape is {}. Use to_vector().",
             to_string(formula->shape)));
  }
  read_out(formula, element);
}

void* expose(const Tensor& tensor, Exposure exposure, bool writes, int rank) {
  if (rank >= 0 && rank != tensor.layout.shape.rank()) {
    throw ShapeError(text("span<{}>: the shape {} has rank {}.", rank,
                          to_string(tensor.layout.shape), tensor.layout.shape.rank()));
  }
  refuse_while_tracing("An array's address is taken (by span, host_span or data)");
  if (!tensor.storage) return nullptr;
  check_real(tensor);
  Storage& storage = *tensor.storage;
  const Intent intent = writes ? Intent::write : Intent::read;
  const bool host_reaches = storage.is_reached_by_host();
  if (exposure == Exposure::host && !host_reaches) {
    throw PlaceError(
        text("host_span: the host cannot reach the device memory of {}. Use to(cpu()), or pinned "
             "or unified memory.",
             storage.place().device.name()));
  }
  if (exposure != Exposure::stream && host_reaches) storage.wait_for_host(intent);
  raise_if_marked(tensor);
  if (exposure != Exposure::host) Submission(storage.context()).expose(storage, intent);
  if (writes) storage.note_write(tensor);
  storage.is_exposed = true;
  return tensor.address;
}

}  // namespace weft::detail
