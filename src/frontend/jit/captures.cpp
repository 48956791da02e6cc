// Finds a function's captures, and the ways in which they may clash with its arguments.
#include "frontend/jit/captures.hpp"

#include <algorithm>
#include <utility>

#include "exec/execute.hpp"

namespace weft::detail {
namespace {

bool wraps_memory(const Captured& captured) {
  return std::ranges::any_of(captured.arrays,
                             [](const Tensor& it) { return it.storage->is_borrowed(); });
}

// A quick test that usually fails, and then saves comparing each capture with each argument.
bool captures_may_overlap(const Leaves& arguments, const Captured& captured) {
  if (captured.arrays.empty()) return false;
  SmallVector<const Storage*, 32> storages;
  for (const Tensor& it : captured.arrays) storages.push_back(it.storage.get());
  std::ranges::sort(storages);
  const auto is_suspect = [&](const Tensor& it) {
    return it.storage &&
           (it.storage->is_borrowed() || std::ranges::binary_search(storages, it.storage.get()));
  };
  return wraps_memory(captured) || std::ranges::any_of(arguments, is_suspect, &Leaf::tensor);
}

// The trace has a separate Array object for each way of reaching one, and only one of those
// changed.
bool rebinds_an_alias(const Recorded& recorded, const Leaves& arguments) {
  const auto has_alias = [&](const Recorded::Location& at) {
    if (at.among != Recorded::Location::Among::arguments) return false;
    const Leaf& leaf = arguments[at.index];
    const std::shared_ptr<Storage>& storage = leaf.tensor.storage;
    if (!storage) {
      return leaf.object != nullptr &&
             (std::ranges::count(arguments, leaf.object, &Leaf::object) > 1 ||
              std::ranges::count(recorded.empty_arrays, leaf.object) > 0);
    }
    const auto holds = [&](const Leaf& it) {
      return (it.is_owner || (it.is_part && leaf.is_owner)) && it.tensor.storage == storage;
    };
    const auto watches = [&](const Watched& it) { return it.storage.lock() == storage; };
    return std::ranges::count_if(arguments, holds) > (leaf.is_owner ? 1 : 0) ||
           std::ranges::any_of(recorded.watched, watches);
  };
  const auto is_replaced_alias = [&](const auto& it) {
    return has_alias({Recorded::Location::Among::arguments, it.first});
  };
  return std::ranges::any_of(recorded.swapped_by_copy, has_alias) ||
         std::ranges::any_of(recorded.rebindings, has_alias, &Recorded::Rebinding::to) ||
         std::ranges::any_of(recorded.emptied, is_replaced_alias);
}

// Whether that is allowed depends on how the function does it, which the trace does not keep.
bool reshapes_a_fixed_array(const Recorded& recorded, const Leaves& arguments) {
  return std::ranges::any_of(recorded.rebindings, [&](const Recorded::Rebinding& it) {
    if (it.to.among != Recorded::Location::Among::arguments) return false;
    const Leaf& leaf = arguments[it.to.index];
    return leaf.is_fixed && leaf.tensor.storage && it.layout.shape != leaf.tensor.layout.shape;
  });
}

}  // namespace

Captured take_captures(Recorded& recorded) {
  Captured all;
  for (Capture& it : recorded.captures)
    all.arrays.push_back({std::move(it.whole.storage), it.whole.address, it.whole.layout});
  for (CapturedGenerator& it : recorded.generators) all.generators.push_back(std::move(it.state));
  return all;
}

WeakCaptures::WeakCaptures(const Captured& captured) {
  for (const Tensor& it : captured.arrays) storages_.emplace_back(it.storage);
  for (const GeneratorHandle& it : captured.generators) generators_.emplace_back(it, it->place);
}

std::optional<Captured> WeakCaptures::lock(const Recorded& recorded) const {
  if (!std::ranges::all_of(recorded.watched, &Watched::is_unchanged)) return std::nullopt;
  Captured now;
  for (std::size_t i = 0; i < storages_.size(); ++i) {
    const Tensor& then = recorded.captures[i].whole;
    if (!now.arrays.emplace_back(Tensor{storages_[i].lock(), then.address, then.layout}).storage)
      return std::nullopt;
  }
  for (const auto& [generator, place] : generators_) {
    const GeneratorHandle& state = now.generators.emplace_back(generator.lock());
    if (!state || state->place != place) return std::nullopt;
  }
  return now;
}

const char* obstacle_to(const Recorded& recorded, const Leaves& arguments,
                        const Captured& captured) {
  using Among = Recorded::Location::Among;
  if (recorded.devices.size() > 1) return "it uses arrays on more than one device";
  const auto tensor_at = [&](const Recorded::Location& at) -> const Tensor& {
    return at.among == Among::captures ? captured.arrays[at.index] : arguments[at.index].tensor;
  };
  for (const Recorded::Location& at : recorded.swapped_by_copy) {
    if (tensor_at(at).storage->views > 0)
      return "it swaps an Array that has a View, within a block or a class";
  }
  if (rebinds_an_alias(recorded, arguments))
    return "it swaps or resizes an Array that it reaches in two ways";
  if (reshapes_a_fixed_array(recorded, arguments)) return "it changes the shape of a FixedArray";
  // Captures are distinct blocks, so two of them can overlap only if one is wrapped memory.
  const bool wraps = wraps_memory(captured);
  const bool may_clash = captures_may_overlap(arguments, captured);
  for (const Recorded::Sink& sink : recorded.sinks) {
    if (!may_clash || sink.location.word || sink.location.among == Among::results) continue;
    const Tensor& written = tensor_at(sink.location);
    const bool is_capture = sink.location.among == Among::captures;
    const auto meets = [&](const Tensor& other) {
      return &other != &written && other.storage && written.storage && may_share(written, other);
    };
    if (((!is_capture || wraps) && std::ranges::any_of(captured.arrays, meets)) ||
        (is_capture && std::ranges::any_of(arguments, meets, &Leaf::tensor)))
      return "it writes memory that it reaches in two ways, one of them a capture";
  }
  for (const Leaf& leaf : arguments) {
    if (leaf.generator && std::ranges::count(captured.generators, leaf.generator) +
                                  std::ranges::count(arguments, leaf.generator, &Leaf::generator) >
                              1)
      return "it reaches one Generator in two ways";
  }
  return nullptr;
}

}  // namespace weft::detail
