// The cache of idle workspaces on each device.
#include "exec/workspace.hpp"

#include "support/lru_cache.hpp"

namespace weft::detail {
namespace {

/// Higher bounds spare more functions from capturing their graphs again, and hold more memory.
constexpr std::size_t max_workspaces = 256;
constexpr std::size_t device_memory_divisor = 4;

struct IdleWorkspaces : LruCache<std::uint64_t, Workspace> {
  explicit IdleWorkspaces(Context& context)
      : LruCache(max_workspaces, context.driver().info().total_memory / device_memory_divisor) {
    context.pool().add_cache([this] { return drop_oldest(); });
  }
};

}  // namespace

std::shared_ptr<Workspace> Workspace::take(std::uint64_t owner, std::int64_t bytes,
                                           Context& context) {
  auto& cache = device_state<IdleWorkspaces>(context);
  std::shared_ptr<Workspace> space = cache.find(owner);
  if (space && space->is_taken_.exchange(true, std::memory_order_acquire))
    return std::make_shared<Workspace>(context, bytes, Holder::array);
  if (!space) {
    const bool is_kept = static_cast<std::size_t>(bytes) <= cache.figures().max_bytes;
    space = std::make_shared<Workspace>(context, bytes, is_kept ? Holder::cache : Holder::array);
    cache.insert(owner, space, bytes);
  }
  return {space.get(),
          [space](Workspace* own) { own->is_taken_.store(false, std::memory_order_release); }};
}

void Workspace::forget(std::uint64_t owner, Context& context) {
  device_state<IdleWorkspaces>(context).erase_if(
      [&](std::uint64_t key, const Workspace& /*space*/) { return key == owner; });
}

}  // namespace weft::detail
