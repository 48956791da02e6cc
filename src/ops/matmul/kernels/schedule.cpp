// Describes products, convolutions and factorings to the libraries.
#include "ops/matmul/kernels/schedule.hpp"

#include "core/layout.hpp"
#include "loops/library_step.hpp"
#include "loops/schedules.hpp"
#include "loops/step_writer.hpp"
#include "ops/conv/kernels/cpu_schedule.hpp"

namespace weft::detail {
namespace {

/// Batched routines take a list of addresses, which are known only when the plan runs.
BufferRef list_addresses(const LibraryFactoring& call, const std::vector<BufferRef>& buffers,
                         const Target& target, Plan& plan) {
  const Layout layout = dense_layout(Type::i64, {2, call.batch});
  BufferRef list{plan.add_temporary(byte_count(layout)), layout};
  StepWriter out("list_addresses", group_items, false, target);
  const ir::Value memory = out.bound("list", Type::i64, ir::Passing::write_pointer, list.slot, 0);
  const ir::Value count = out.number("count", call.batch);
  const ir::Value item = out.group_index() * group_items + out.as_index(out.item_index());
  for (const std::size_t half : {0, 1}) {
    const std::size_t operand = buffers.size() > 2 ? 2 * half : 0;
    const ir::Value first = out.bound("first", Type::i64, ir::Passing::value, buffers[operand].slot,
                                      buffers[operand].offset);
    const ir::Value step = out.number("step", call.steps[operand]);
    out.when(item < count, [&] { out.store(memory, item + count * half, first + item * step); });
  }
  out.add_launch(divide_up(call.batch, group_items));
  out.add_to(plan);
  return list;
}

}  // namespace

bool suits_product(const BufferRef& matrices) {
  const Layout& layout = matrices.layout;
  const int size = size_of(layout.type), last = layout.shape.rank() - 1;
  for (int axis = 0; axis <= last; ++axis) {
    if (layout.shape[axis] > 1 && (layout.strides[axis] < 0 || layout.strides[axis] % size != 0))
      return false;
  }
  const auto runs_along = [&](int fast, int slow) {
    const std::int64_t leading = layout.strides[slow] / size;
    return layout.strides[fast] == size && leading >= layout.shape[fast] && leading <= INT32_MAX;
  };
  return (matrices.misalignment + matrices.offset) % size == 0 &&
         (runs_along(last, last - 1) || runs_along(last - 1, last));
}

void schedule_product(const node::Product& product, const BufferRef& a, const BufferRef& b,
                      const BufferRef& result, const Target& target, Plan& plan) {
  const Shape& shape = result.layout.shape;
  const int size = size_of(result.layout.type), last = shape.rank() - 1;
  const auto matrices = [&](const Layout& layout) -> LibraryProduct::Matrices {
    const bool is_row_major = layout.strides[last] == size;
    return {is_row_major, layout.strides[is_row_major ? last - 1 : last] / size, {0}};
  };
  LibraryProduct call{result.layout.type, product.method.allows_tf32, shape[last - 1],
                      shape[last],        a.layout.shape[last],       {1},
                      matrices(a.layout), matrices(b.layout)};
  for (int axis = 0; axis < last - 1; ++axis) {
    if (shape[axis] == 1) continue;
    const auto step_of = [&](const Layout& layout) {
      return layout.shape[axis] == 1 ? 0 : layout.strides[axis] / size;
    };
    const std::int64_t a_step = step_of(a.layout), b_step = step_of(b.layout);
    const bool runs_on =
        call.a.steps.back() == a_step * shape[axis] && call.b.steps.back() == b_step * shape[axis];
    if (!runs_on && call.batch.back() > 1) {
      for (Shape* list : {&call.batch, &call.a.steps, &call.b.steps}) list->push_back(1);
    }
    call.batch.back() *= shape[axis];
    call.a.steps.back() = a_step;
    call.b.steps.back() = b_step;
  }
  if (product.by_library) add_library_step(call, {a, b, result}, plan);
  else schedule_tiled_product(call, {a, b, result}, target, plan);
}

void schedule_correlation(const node::Correlate& how, const std::vector<BufferRef>& buffers,
                          Plan& plan) {
  if (!how.by_library) return schedule_host_correlation(how.geometry, buffers, host_target(), plan);
  add_library_step(LibraryCorrelation{how.geometry, buffers[0].layout.type, how.method.allows_tf32},
                   buffers, plan);
}

void schedule_factoring(const Factoring& routine, std::vector<BufferRef> buffers,
                        const Target& target, Plan& plan) {
  using Routine = Factoring::Kind;
  const Layout layout = buffers[0].layout;
  const auto narrow = [](std::int64_t extent) { return static_cast<int>(extent); };
  LibraryFactoring call{routine,
                        layout.type,
                        narrow(layout.shape[2]),
                        narrow(layout.shape[1]),
                        narrow(buffers.back().layout.shape.back()),
                        layout.shape[0],
                        {},
                        false};
  for (const BufferRef& buffer : buffers)
    call.steps.push_back(byte_count(buffer.layout) / call.batch);
  // Beyond this size a matrix fills the device by itself, unless there are very many.
  const bool is_small = call.rows <= (call.batch < 16 ? 128 : 512);
  call.has_addresses =
      target.has_groups() && call.batch > 1 && is_small &&
      routine.kind <= Routine::triangular_solve &&
      (routine.kind != Routine::lu || call.rows == call.columns) &&
      (routine.kind > Routine::lu_solve || !is_complex(call.type));  // see `with_own_algebra`
  if (call.has_addresses) buffers.push_back(list_addresses(call, buffers, target, plan));
  add_library_step(std::move(call), buffers, plan);
}

}  // namespace weft::detail
