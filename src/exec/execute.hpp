// Runs statements outside a trace: writes a formula to existing elements on any device.
#pragma once

#include <functional>

#include "device/runtime/marked_work.hpp"
#include "graph/graph.hpp"
#include "support/for_parts.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

/// The formula has the destination's type and shape. Overlap between the two sides is safe.
/// Throws before the destination changes if an operand is stale or memory runs out.
WEFT_FOR_PARTS void execute(const Tensor& destination, const Formula& formula);

/// Computes several formulas as one function, into new dense tensors. They may hold any node that a
/// traced function may. Their arrays must be on the place's device.
std::vector<Tensor> execute_together(const std::vector<Formula>& results, Place place);

/// Copies between any two places. Unlike `execute`, it does not propagate marks of errors in the
/// data. Both tensors have at least one element.
void copy_elements(const Tensor& destination, const Tensor& source);

/// Queues the graph's kernels as part of `work`. Its arrays are on the destination's device.
void compute(const Tensor& destination, const Graph& graph, MarkedWork& work);

/// Throws if the input was written since the formula was made.
WEFT_FOR_PARTS void check_fresh(const node::Input& input);
/// Throws TraceError if the elements exist only in a trace, or a trace has a write to them pending.
inline void check_real(const Tensor& tensor) {
  if (tensor.storage->traced().level != 0) throw_escaped();
  if (!tensor.storage->versions().is_behind_a_trace(tensor)) return;
  throw TraceError(
      "This array was written by a function that is being traced, and has no elements until that "
      "ends. A trace records only its own thread.");
}

/// False only where the two have no byte in common.
WEFT_FOR_PARTS bool may_share(const Tensor& a, const Tensor& b);
/// False only where the formula reads none of the tensor's bytes.
bool may_read(const Formula& formula, const Tensor& tensor);

/// Runs `work` and then waits until the device is done with any wrapped host memory, even if `work`
/// throws. `for_each_storage(visit)` must call `visit` on each storage that the work uses.
template <class ForEach, class Work>
void as_statement(const ForEach& for_each_storage, const Work& work) {
  const auto is_wrapped = [](const Storage& storage) {
    return storage.is_borrowed() && storage.place().memory != Memory::device;
  };
  try {
    work();
    for_each_storage([&](Storage& storage) {
      if (is_wrapped(storage)) storage.wait_for_host(Intent::write);
    });
  } catch (...) {
    for_each_storage([&](Storage& storage) {
      if (is_wrapped(storage)) storage.settle();
    });
    throw;
  }
}

/// The formula that reads the tensor's elements as they are now.
WEFT_FOR_PARTS Formula input_of(const Tensor& tensor);

/// The length of the temporary through which a large statement passes slab by slab. At 32 MiB the
/// fixed cost of a slab is negligible, and the memory is still small beside the arrays.
inline std::int64_t slab_elements(Type type) { return (std::int64_t{32} << 20) / size_of(type); }

/// Calls `step(part, buffer, slab)` for each slab of `whole`, with a dense buffer of the part's
/// shape on `device`.
void through_buffer(const Tensor& whole, Device device,
                    const std::function<void(const Tensor&, const Tensor&, const IndexMap&)>& step);

}  // namespace weft::detail
