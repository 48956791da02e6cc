// The cache of each device's kernels, by their IR.
#include "exec/kernels.hpp"

#include <exception>
#include <unordered_map>

#include "support/fork.hpp"
#include "support/hash.hpp"
#include "support/lru_cache.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

struct Lookup {
  const ir::Kernel* kernel;
  Hash key;
  std::shared_ptr<KernelCode> code;
  std::exception_ptr failure = nullptr;
};

/// The count is bounded because a loaded host kernel takes two of the process's 65,530 mappings.
LruCache<Hash, KernelCode>& cache() {
  constexpr std::size_t max_modules = 2048, max_bytes = std::size_t{256} << 20;
  return immortal([] { return new LruCache<Hash, KernelCode>(max_modules, max_bytes); });
}

void build(Lookup& lookup, Context& context) noexcept try {
  lookup.code = std::make_shared<KernelCode>(*lookup.kernel, context);
  cache().insert(lookup.key, lookup.code, lookup.code->bytes());
} catch (...) {
  lookup.failure = std::current_exception();
}

}  // namespace

std::vector<LoadedKernel> load_kernels(const std::vector<ir::Kernel>& kernels, Context& context,
                                       std::size_t& bytes) {
  std::unordered_map<Hash, Lookup> lookups;
  std::vector<const Lookup*> order;
  std::vector<Lookup*> missing;
  for (const ir::Kernel& kernel : kernels) {
    const Hash key = hash_text(context.device().name() + ir::fingerprint(kernel).hex());
    const auto [entry, is_new] = lookups.try_emplace(key, Lookup{&kernel, key, cache().find(key)});
    if (is_new && !entry->second.code) missing.push_back(&entry->second);
    order.push_back(&entry->second);
  }
  parallel_for(std::ssize(missing), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) build(*missing[i], context);
  });

  for (const auto& [key, lookup] : lookups) {
    if (lookup.failure) std::rethrow_exception(lookup.failure);
    bytes += lookup.code->bytes();
  }
  std::vector<LoadedKernel> loaded;
  for (const Lookup* lookup : order) {
    lookup->code->prepare();
    loaded.push_back({lookup->code, lookup->kernel->group_size, lookup->kernel->name, {}});
    for (const ir::Parameter& parameter : lookup->kernel->parameters) {
      if (parameter.passing == ir::Passing::read_pointer)
        loaded.back().read_only.push_back(parameter.offset);
    }
  }
  return loaded;
}

}  // namespace weft::detail
