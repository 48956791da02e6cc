// A user's kernel as a node of the trace.
#include "jit/traced_kernel.hpp"

#include <algorithm>
#include <utility>

#include "exec/user_kernel.hpp"
#include "graph/key_writer.hpp"

namespace weft::detail {

void trace_kernel(Trace& trace, const KernelCall& call, Device device) {
  std::vector<KernelArgument> arguments(call.arguments.begin(), call.arguments.end());
  std::vector<CellNumber> cells;
  std::vector<std::optional<std::size_t>> operand_of(arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Tensor& array = arguments[i].array;
    if (arguments[i].scalar || count_of(array.layout.shape) == 0) {
      array.address = nullptr;
      continue;
    }
    const auto [cell, window] = trace.locate(array);
    operand_of[i] = std::ranges::find(cells, cell) - cells.begin();
    if (operand_of[i] == cells.size()) cells.push_back(cell);
    // A cell's memory will be aligned, so its offset has the alignment that its address will have.
    array.address =
        reinterpret_cast<std::byte*>(window.offset);  // NOLINT(performance-no-int-to-ptr)
  }
  KernelCall placed = call;
  placed.arguments = arguments;
  auto [launch, prints] = describe_kernel(placed, device);
  if (launch.groups == 0) return;

  const std::vector<bool> written = std::exchange(launch.writes, std::vector<bool>(cells.size()));
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!written[i] || !operand_of[i]) continue;
    launch.writes[operand_of[i].value_or(0)] = true;
    arguments[i].array.storage->note_write();
  }
  std::erase_if(launch.pointers,
                [&](const KernelLaunch::Pointer& it) { return !operand_of[it.operand]; });
  KeyWriter writer;
  writer.add_hash(launch.hash);
  writer.add(prints ? ++trace.root().prints : 0);
  for (KernelLaunch::Pointer& pointer : launch.pointers)
    writer.add(pointer.operand = operand_of[pointer.operand].value_or(0));
  launch.hash = writer.hash();

  Formulas operands;
  for (const CellNumber cell : cells) operands.push_back(trace.value(cell));
  const auto shared = std::make_shared<const KernelLaunch>(std::move(launch));
  const Formula whole = make_bundle(node::UserKernel{shared}, operands);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (shared->writes[i])
      trace.set(cells[i], pick(whole, i, operands[i]->type, operands[i]->shape));
  }
  if (prints) trace.effects.push_back(whole);
}

}  // namespace weft::detail
