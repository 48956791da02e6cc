// A user's kernel as a node of the trace.
#include "frontend/jit/traced_kernel.hpp"

#include <algorithm>
#include <utility>

#include "frontend/kernels/kernel_cache.hpp"
#include "frontend/recording/history.hpp"
#include "graph/key_writer.hpp"
#include "kernel/lowering.hpp"

namespace weft::detail {
namespace {

/// Hashes everything about the launch except its literals and its memory.
Hash launch_structure(const KernelCall& call, const Fingerprint& recording) {
  KeyWriter writer;
  writer.add_hash(call.identity.history->origin());
  writer.add_hash(recording.structure);
  writer.add_list(*call.range);
  writer.add_list(call.has_groups ? *call.group : Shape{});
  for (const KernelArgument& argument : call.arguments) {
    writer.add(reinterpret_cast<std::intptr_t>(argument.array.address));
    writer.add_list(argument.array.layout.shape);
    writer.add_list(argument.array.layout.strides);
  }
  return writer.hash();
}

}  // namespace

void trace_kernel(Trace& trace, const KernelCall& call, Device device) {
  std::vector<KernelArgument> arguments(call.arguments.begin(), call.arguments.end());
  std::vector<CellNumber> cells;
  // The last is for the table of literals.
  std::vector<std::optional<std::size_t>> operand_of(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Tensor& array = arguments[i].array;
    if (arguments[i].scalar || count_of(array.layout.shape) == 0) {
      array.address = nullptr;
      continue;
    }
    const auto [cell, offset] = trace.locate(array);
    trace.root().transcript.note(array);
    operand_of[i] = std::ranges::find(cells, cell) - cells.begin();
    if (operand_of[i] == cells.size()) cells.push_back(cell);
    // A cell's memory will be aligned, so its offset has the alignment that its address will have.
    array.address = reinterpret_cast<std::byte*>(offset);  // NOLINT(performance-no-int-to-ptr)
  }
  KernelCall placed = call;
  placed.arguments = arguments;
  const KernelForm form = form_of(placed);
  Trial& trial = trace.root().trial;
  const FoundKernel found =
      find_kernel(placed, form, device, &trial, trace.root().differentiations);
  const LiteralTable& literals = found.fingerprint->literals;
  KernelLaunch launch = found.kernel->describe(placed, literals);
  if (launch.groups == 0) return;

  Formulas operands;
  for (const CellNumber cell : cells) operands.push_back(trace.value(cell));
  // Pass the table even if it is unused, so that the structure stays the same when it is used.
  if (may_need_literal_table(literals.words().size_bytes(), form)) {
    operand_of.back() = operands.size();
    const Trial::Unobserved noted_below(trial);
    operands.push_back(trace.resolve(literal_table_of(literals)));
  }
  const std::vector<bool> written =
      std::exchange(launch.writes, std::vector<bool>(operands.size()));
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!written[i] || !operand_of[i]) continue;
    launch.writes[operand_of[i].value_or(0)] = true;
    trace.note_write(call.arguments[i].array);
  }
  std::erase_if(launch.pointers,
                [&](const KernelLaunch::Pointer& it) { return !operand_of[it.operand]; });
  for (KernelLaunch::Pointer& pointer : launch.pointers)
    pointer.operand = operand_of[pointer.operand].value_or(0);

  KeyWriter writer;
  writer.add_hash(launch_structure(placed, *found.fingerprint));
  for (const std::optional<std::size_t>& operand : operand_of)
    writer.add(operand.value_or(SIZE_MAX));
  trial.note(writer.hash());
  trial.note(hash_words(launch.literals.words()));
  const bool prints = found.kernel->prints();
  writer.add(prints ? ++trace.root().prints : 0);
  launch.structure = writer.hash();
  launch.code = found.key;
  KernelSource source{found.recorded, *call.range, {}};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& array = arguments[i].array;
    source.arguments.push_back(
        {operand_of[i], {reinterpret_cast<std::intptr_t>(array.address), array.layout}});
  }
  launch.source = std::make_shared<const KernelSource>(std::move(source));

  const auto shared = std::make_shared<const KernelLaunch>(std::move(launch));
  const Formula whole =
      trace.tape().node_like(Node(node::UserKernel{shared}, Type::u8, {0}), operands);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (!shared->writes[i]) continue;
    const Node result(node::GetResult{i}, operands[i]->type, operands[i]->shape);
    trace.set(cells[i], trace.tape().node_like(result, {&whole, 1}));
  }
  if (prints) trace.effects.push_back(whole);
}

}  // namespace weft::detail
