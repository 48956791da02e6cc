// An array on a plugin's devices. Its elements are transferred through the host.
#pragma once

#include "device/runtime/storage.hpp"
#include "support/noncopyable.hpp"
#include "xla/engine.hpp"
#include "xla/tiling.hpp"

namespace weft::detail::xla {

/// One immutable buffer on each device.
class Shards final : public Keeper, NonCopyable {
 public:
  /// The buffers start out null, for the plugin to set.
  Shards(std::shared_ptr<Engine> owner, Type element, Tiling tiles);
  ~Shards() override;

  static std::unique_ptr<Shards> upload(const std::shared_ptr<Engine>& engine, const Formula& value,
                                        const Tiling& tiling);
  /// Copies the elements into a new dense tensor.
  Tensor download(Place place) const;

  const std::shared_ptr<Engine> engine;
  const Type type;
  const Tiling tiling;
  std::vector<PJRT_Buffer*> buffers;
};

/// A tensor with no memory that owns the shards. `place` is the default destination of a download.
Tensor resident_tensor(std::unique_ptr<Shards> shards, Place place);
/// Null for a leaf that is not resident.
const Shards* shards_of(const Leaf& leaf);
/// False for a Generator, a run-time number, and an Array that has no place yet.
bool holds_array(const Leaf& leaf);

}  // namespace weft::detail::xla
