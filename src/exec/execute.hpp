// One statement: a formula into elements that exist, anywhere.
#pragma once

#include <functional>

#include "device/runtime/storage.hpp"
#include "graph/graph.hpp"
#include "support/for_parts.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

/// The formula has the destination's type and shape. Overlap between the two sides is safe.
/// Throws before the destination changes if an operand is stale or memory runs out.
WEFT_FOR_PARTS void execute(const Tensor& destination, const Formula& formula);

/// The same for a plain copy, between any two places, but it carries no marks. Both have at least
/// one element.
void copy_elements(const Tensor& destination, const Tensor& source);

/// Runs the graph's kernels; its arrays are on the destination's device. They report in `status`.
void compute(const Tensor& destination, const Graph& graph, std::uint64_t* status);

/// Throws if the input was written since the formula was made.
WEFT_FOR_PARTS void check_fresh(const node::Input& input);
/// Throws TraceError for elements that a trace made, or has yet to write.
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

/// Runs `work`, and is then done with wrapped host memory, even if it throws. `for_each_storage`
/// calls what it is given with each storage that the work uses.
template <class ForEach, class Work>
void as_statement(const ForEach& for_each_storage, const Work& work) {
  const auto is_callers = [](const Storage& storage) {
    return storage.is_borrowed() && storage.place().memory != Memory::device;
  };
  try {
    work();
    for_each_storage([&](Storage& storage) {
      if (is_callers(storage)) storage.wait_for_host(Intent::write);
    });
  } catch (...) {
    for_each_storage([&](Storage& storage) {
      if (is_callers(storage)) storage.settle();
    });
    throw;
  }
}

/// The formula that reads the tensor's elements as they are now.
WEFT_FOR_PARTS Formula input_of(const Tensor& tensor);

/// The elements of a temporary through which a statement passes in parts.
inline std::int64_t slab_elements(Type type) { return (std::int64_t{32} << 20) / size_of(type); }

/// Calls `step(part, buffer, slab)` for each slab of `whole`, with a dense buffer of the part's
/// shape on `device`.
void through_buffer(const Tensor& whole, Device device,
                    const std::function<void(const Tensor&, const Tensor&, const IndexMap&)>& step);

}  // namespace weft::detail
