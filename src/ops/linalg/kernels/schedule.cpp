// Describes a factorisation or a solve to the libraries.
#include "core/layout.hpp"
#include "loops/library_step.hpp"
#include "loops/schedules.hpp"
#include "loops/step_writer.hpp"
#include "ops/linalg/factorisation.hpp"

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

void schedule_factorisation(const Factoring& routine, std::vector<BufferRef> buffers,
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
  // A larger matrix fills the device by itself, so batched routines gain only if there are many.
  constexpr int many_matrices = 16, max_rows_of_few = 128, max_rows_of_many = 512;
  const bool is_small =
      call.rows <= (call.batch < many_matrices ? max_rows_of_few : max_rows_of_many);
  call.has_addresses =
      target.has_groups() && call.batch > 1 && is_small &&
      routine.kind <= Routine::triangular_solve &&
      (routine.kind != Routine::lu || call.rows == call.columns) &&
      (routine.kind > Routine::lu_solve || !is_complex(call.type));  // see `is_small_complex_batch`
  if (call.has_addresses) buffers.push_back(list_addresses(call, buffers, target, plan));
  add_library_step(std::move(call), buffers, plan);
}

}  // namespace weft::detail
