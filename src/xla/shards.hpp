// An array on a plugin's devices. Elements come and go through the host.
#pragma once

#include "device/runtime/storage.hpp"
#include "xla/engine.hpp"
#include "xla/tiling.hpp"

namespace weft::detail::xla {

/// A buffer on each device, which never changes.
class Shards final : public Keeper {
 public:
  /// With null buffers, for the plugin to set.
  Shards(std::shared_ptr<Engine> owner, Type element, Tiling boxes);
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;
  ~Shards() override;

  static std::unique_ptr<Shards> upload(const std::shared_ptr<Engine>& engine, const Formula& value,
                                        const Tiling& tiling);
  /// Into a new dense tensor.
  Tensor download(Place place) const;

  const std::shared_ptr<Engine> engine;
  const Type type;
  const Tiling tiling;
  std::vector<PJRT_Buffer*> buffers;
};

/// A tensor with no memory that keeps the shards. `place` is where a download goes by default.
Tensor resident_tensor(std::unique_ptr<Shards> shards, Place place);
/// Null for a leaf that is not resident.
const Shards* shards_of(const Leaf& leaf);
/// False for a Generator, a run-time number, and an Array that has no place yet.
bool holds_array(const Leaf& leaf);

}  // namespace weft::detail::xla
