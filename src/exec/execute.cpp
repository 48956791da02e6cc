// Chooses between a fill, a copy and kernels for a statement, and guards against overlap.
#include "exec/execute.hpp"

#include <algorithm>

#include "core/host_copy.hpp"
#include "core/layout.hpp"
#include "device/runtime/profiler.hpp"
#include "device/runtime/write_locks.hpp"
#include "exec/code_cache.hpp"
#include "exec/executable.hpp"
#include "graph/key_writer.hpp"
#include "passes/simplify.hpp"
#include "weft/core/error.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

const node::Argument* fill_value(const Node& root) {
  return (root.as<node::Reindex>() != nullptr ? *root.operands[0] : root).as<node::Argument>();
}

/// Fills the destination without a kernel. Returns false if the device cannot.
bool fill_directly(const Tensor& destination, Bits value) {
  Storage& storage = *destination.storage;
  if (storage.place().device.is_cpu()) {
    Tensor source{nullptr, value.data(), destination.layout};
    std::ranges::fill(source.layout.strides, 0);
    timed(
        nullptr, "fill", [&] { return byte_count(destination.layout); },
        [&] { host_copy(destination, std::move(source)); });
    return true;
  }
  const int size = size_of(destination.layout.type);
  if (storage.place().memory != Memory::device || !is_dense(destination.layout) ||
      std::count(value.begin(), value.begin() + size, value[0]) != size) {
    return false;
  }
  Submission work(storage.context());
  work.use(storage, Intent::write);
  timed_fill(work, destination.address, value[0], byte_count(destination.layout));
  return true;
}

/// Computes on the operands' device and sends the result, slab by slab if the formula allows.
void compute_elsewhere(const Tensor& destination, const Formula& formula, const Graph& graph,
                       Device device, MarkedWork& work) {
  const auto overlaps = [&](const node::Input* input) {
    return may_overlap(input->tensor, destination);
  };
  if (!fuses_whole(graph) || std::ranges::any_of(graph.inputs(), overlaps)) {
    const Tensor whole = allocate_dense(formula->type, formula->shape, device);
    compute(whole, graph, work);
    return copy_elements(destination, whole);
  }
  through_buffer(destination, device,
                 [&](const Tensor& part, const Tensor& buffer, const IndexMap& slab) {
                   const Formula piece = reindex(formula, slab);
                   compute(buffer, Graph(piece), work);
                   copy_elements(part, buffer);
                 });
}

void check_inputs(const Graph& graph) {
  for (const node::Input* input : graph.inputs()) {
    check_real(input->tensor);
    check_fresh(*input);
  }
}

/// The inline capacity matches the graph's, so a small statement allocates nothing.
using ArgumentList = SmallVector<ArgumentValue, Graph::inline_leaves + 1>;

ArgumentList inputs_of(const Graph& graph) {
  ArgumentList arguments;
  for (const node::Input* input : graph.inputs()) arguments.push_back({buffer_of(input->tensor)});
  return arguments;
}

/// Passes the arguments in the order of `function_of_statement`.
void enqueue_statement(const Executable& executable, const Graph& graph, const Tensor& destination,
                       MarkedWork& work) {
  const Buffer result = buffer_of(destination);
  ArgumentList arguments = inputs_of(graph), scalars;
  if (graph[graph.root()].as<node::Scatter>() != nullptr) arguments.push_back({result});
  for (const node::Argument* scalar : graph.arguments())
    scalars.push_back({{}, scalar->bits.data()});
  executable.enqueue(work, {arguments, {&result, 1}, scalars});
}

}  // namespace

Formula input_of(const Tensor& tensor) {
  Storage& storage = *tensor.storage;
  if (storage.traced().level != 0 || !storage.has_more_than(tensor))
    return make_input(tensor, storage.place(), storage.versions().current(), nullptr);
  auto reader = std::make_shared<const PartReader>(storage.versions(), tensor);
  const std::uint64_t version = reader->first_version();
  return make_input(tensor, storage.place(), version, std::move(reader));
}

void check_fresh(const node::Input& input) {
  if (input.version == input.tensor.storage->versions().current() ||
      (input.reader && input.reader->is_fresh()))
    return;
  throw Error(
      "This formula reads an array that was assigned to after the formula was made. A formula runs "
      "when it is used, not where it is written: store it in an Array, as in `Array<float> r = a + "
      "b;`, rather than in `auto`.");
}

bool may_share(const Tensor& a, const Tensor& b) {
  return (a.storage == b.storage || a.storage->is_borrowed() || b.storage->is_borrowed()) &&
         may_overlap(a, b);
}

bool may_read(const Formula& formula, const Tensor& tensor) {
  const Graph graph(formula);
  return std::ranges::any_of(
      graph.inputs(), [&](const node::Input* input) { return may_share(input->tensor, tensor); });
}

void through_buffer(
    const Tensor& whole, Device device,
    const std::function<void(const Tensor&, const Tensor&, const IndexMap&)>& step) {
  const Type type = whole.layout.type;
  const std::int64_t count = std::min(count_of(whole.layout.shape), slab_elements(type));
  Tensor buffer = allocate_dense(type, {count}, device);
  for_each_slab(whole.layout.shape, count, [&](const IndexMap& slab) {
    buffer.layout = dense_layout(type, slab.shape);
    step(reindexed(whole, slab), buffer, slab);
  });
}

void compute(const Tensor& destination, const Graph& graph, MarkedWork& work) {
  std::shared_ptr<const Executable> executable;
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    const Tensor& input = graph.inputs()[i]->tensor;
    if (!may_share(input, destination)) continue;
    if (coincide(input, destination)) {
      if (!executable) executable = Executable::of_statement(graph, destination);
      if (executable->can_overwrite(i)) continue;
    }
    const Tensor temporary = allocate_dense(destination.layout.type, destination.layout.shape,
                                            destination.storage->place().device);
    enqueue_statement(*Executable::of_statement(graph, temporary), graph, temporary, work);
    return copy_elements(destination, temporary);
  }
  if (!executable) executable = Executable::of_statement(graph, destination);
  enqueue_statement(*executable, graph, destination, work);
}

void execute(const Tensor& destination, const Formula& formula) {
  const Graph graph(formula);
  check_real(destination);
  check_inputs(graph);
  if (count_of(formula->shape) == 0) return;

  const bool scatters = formula->as<node::Scatter>() != nullptr;
  WriteLocks locks;
  if (scatters || destination.storage->has_more_than(destination)) locks.add_shared(destination);
  locks.wait();
  const Tensor& first = graph.inputs().empty() ? destination : graph.inputs()[0]->tensor;
  MarkedWork work(first.storage->context(), graph.checks_indices());
  for (const node::Input* input : graph.inputs()) work.reads(input->tensor);
  if (scatters) work.reads(destination);
  work.writes(destination);

  const auto for_each_storage = [&](const auto& visit) {
    visit(*destination.storage);
    for (const node::Input* input : graph.inputs()) visit(*input->tensor.storage);
  };
  const auto write = [&] {
    const Device device = first.storage->place().device;
    const node::Argument* value = fill_value(*formula);
    if (const auto* source = formula->as<node::Input>()) {
      copy_elements(destination, source->tensor);
    } else if (device != destination.storage->place().device) {
      compute_elsewhere(destination, formula, graph, device, work);
    } else if (value == nullptr || !fill_directly(destination, value->bits)) {
      compute(destination, graph, work);
    }
    destination.storage->note_write(destination);
  };
  as_statement(for_each_storage, [&] { work.run(write); });
  work.raise_if_due();
}

std::vector<Tensor> execute_together(const Formulas& results, Place place) {
  const Formula tuple = make_multi_output(node::Tuple{}, results);
  const Graph graph(tuple);
  check_inputs(graph);
  std::vector<Tensor> made;
  std::vector<Buffer> buffers;
  for (const Formula& result : results)
    buffers.push_back(
        buffer_of(made.emplace_back(allocate_dense(result->type, result->shape, place))));

  // Most scalars are constants that the simplifier may fold, so their values belong in the key.
  KeyWriter writer;
  writer.add_hash(graph.key({}, place.device));
  ArgumentList scalars;
  for (const node::Argument* scalar : graph.arguments()) {
    writer.add_hash(scalar->varies ? Hash{} : hash_words(scalar->bits));
    scalars.push_back({{}, scalar->bits.data()});
  }
  const Hash key = writer.hash();
  Context& context = context_of(place.device);
  std::shared_ptr<const Executable> executable = CodeCache<Executable>::find(key);
  if (!executable) {
    auto [function, ports] = function_of_tuple(graph);
    executable =
        CodeCache<Executable>::emplace(key, simplified(function), std::move(ports), context);
  }

  MarkedWork work(context, executable->plan().checks);
  for (const node::Input* input : graph.inputs()) work.reads(input->tensor);
  for (const Tensor& tensor : made) work.writes(tensor);
  const ArgumentList arguments = inputs_of(graph);
  executable->run(work, {arguments, buffers, scalars});
  work.raise_if_due();
  return made;
}

}  // namespace weft::detail
