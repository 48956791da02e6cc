// Finds or makes a plan's tables, and prepares its library calls.
#include "exec/plan_resources.hpp"

#include "core/layout.hpp"
#include "device/vendor/plan_cache.hpp"
#include "exec/execute.hpp"
#include "support/text.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

struct DeviceTable final : CachedPlan {
  DeviceTable(const ConstantTable& table, Device device) {
    const std::vector<std::int64_t> words = table.words([&](std::size_t bytes) {
      storage = std::make_shared<Storage>(device, bytes, Holder::cache);
    });
    const Layout layout = dense_layout(Type::i64, {words.size()});
    copy_elements({storage, storage->address(), layout}, borrow_host(words.data(), layout));
  }
  std::size_t bytes() const override { return storage->capacity(); }

  std::shared_ptr<Storage> storage;
};

}  // namespace

std::shared_ptr<Storage> table_on(Context& context, const ConstantTable& table) try {
  const auto known = std::static_pointer_cast<DeviceTable>(PlanCache::of(context).acquire(
      table.key, [&] { return std::make_unique<DeviceTable>(table, context.device()); }));
  return {known, known->storage.get()};
} catch (const std::bad_alloc&) {
  throw OutOfMemory(
      text("{}: the host has too little memory for the tables of this length.", table.operation));
}

PlanResources::PlanResources(const Plan& plan, Context& context) {
  for (const ConstantTable& table : plan.tables) tables.push_back(table_on(context, table));
  for (const LibraryCall& call : plan.calls) calls.push_back(prepare(call, context));
}

}  // namespace weft::detail
