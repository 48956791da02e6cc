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

// Mostly they cannot, and then no call has to compare each capture with each argument.
bool captures_may_meet(const Leaves& arguments, const Captured& captured) {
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
  // One reference is the Array's, and one this call's.
  for (const Recorded::Location& at : recorded.rebound) {
    if (tensor_at(at).storage.use_count() > 2)
      return "it swaps or resizes an Array of which there are other views";
  }
  // Captures are distinct blocks, so two of them can meet only if one is wrapped memory.
  const bool wraps = wraps_memory(captured);
  const bool may_meet = captures_may_meet(arguments, captured);
  for (const Recorded::Sink& sink : recorded.sinks) {
    if (!may_meet || sink.location.word || sink.location.among == Among::results) continue;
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
