// Kernel IR to loaded modules.
#include "exec/kernels.hpp"

#include <exception>
#include <unordered_map>

#include "base/hash.hpp"
#include "base/lru_cache.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"
#include "compiler/compiler.hpp"
#include "kernel/emit.hpp"

namespace weft::detail {
namespace {

struct Cached {
  std::shared_ptr<Module> module;
  std::size_t bytes;
};

struct Job {
  const ir::Kernel* kernel;
  std::string source;
  Hash key;
  std::shared_ptr<const Cached> loaded;
  std::exception_ptr failure = nullptr;
};

/// A loaded host kernel takes two of the process's 65,530 mappings.
LruCache<Hash, const Cached>& cache() {
  static auto& instance = *new LruCache<Hash, const Cached>(2048, std::size_t{256} << 20);
  return instance;
}

/// Puts a simulated kernel through the real compilers of the architectures in `WEFT_CROSS_COMPILE`.
void cross_compile(const ir::Kernel& kernel) {
  for (const std::string& architecture : split(setting("WEFT_CROSS_COMPILE").value_or(""), ',')) {
    const Target target = gpu_target(architecture);
    binary_for(ir::emit(kernel, target), target);
  }
}

void build(Job& job, Context& context) noexcept try {
  if (context.device().backend() == Backend::sim) cross_compile(*job.kernel);
  const std::string binary = binary_for(job.source, context.driver().info().target);
  job.loaded = std::make_shared<const Cached>(
      Cached{context.driver().load(binary, job.kernel->name), binary.size()});
  cache().insert(job.key, job.loaded, binary.size());
} catch (...) {
  job.failure = std::current_exception();
}

}  // namespace

LoadedKernels load_kernels(const std::vector<ir::Kernel>& kernels, Context& context) {
  std::unordered_map<Hash, Job> jobs;
  std::vector<const Job*> order;
  std::vector<Job*> missing;
  for (const ir::Kernel& kernel : kernels) {
    std::string source = ir::emit(kernel, context.driver().info().target);
    const Hash key = hash_text(context.device().name() + source);
    const auto [job, is_new] =
        jobs.try_emplace(key, Job{&kernel, std::move(source), key, cache().find(key)});
    if (is_new && !job->second.loaded) missing.push_back(&job->second);
    order.push_back(&job->second);
  }
  parallel_for(std::ssize(missing), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) build(*missing[i], context);
  });

  LoadedKernels result;
  for (const auto& [key, job] : jobs) {
    if (job.failure) std::rethrow_exception(job.failure);
    result.bytes += job.loaded->bytes;
  }
  for (const Job* job : order) result.modules.push_back(job->loaded->module);
  return result;
}

}  // namespace weft::detail
