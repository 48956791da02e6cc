// Turns kernel IR into loaded modules.
#include "exec/kernels.hpp"

#include <exception>
#include <filesystem>
#include <unordered_map>

#include "codegen/emit.hpp"
#include "support/file.hpp"
#include "support/fork.hpp"
#include "support/hash.hpp"
#include "support/lru_cache.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "support/thread_pool.hpp"
#include "toolchain/compiler.hpp"

namespace weft::detail {
namespace {

struct Cached {
  std::shared_ptr<Module> module;
  std::size_t bytes;
};

struct Job {
  const ir::Kernel* kernel;
  Hash key;
  std::shared_ptr<const Cached> loaded;
  std::exception_ptr failure = nullptr;
};

/// The count is bounded because a loaded host kernel takes two of the process's 65,530 mappings.
LruCache<Hash, const Cached>& cache() {
  constexpr std::size_t max_modules = 2048, max_bytes = std::size_t{256} << 20;
  return immortal([] { return new LruCache<Hash, const Cached>(max_modules, max_bytes); });
}

/// Also saves the source and the binary in the folder `WEFT_DUMP`, if that is set.
std::string compiled(const ir::Kernel& kernel, const Target& target) {
  const std::string source = ir::emit(kernel, target);
  const std::optional<std::string> folder = setting(Setting::dump);
  if (!folder) return binary_for(source, target);
  std::error_code ignored;
  std::filesystem::create_directories(*folder, ignored);
  const std::string stem = text("{}/{}-{}.{}", *folder, kernel.name,
                                hash_text(source).hex().substr(0, 8), target.architecture);
  constexpr const char* extensions[] = {".c", ".cu", ".hip"};
  write_file(stem + extensions[static_cast<int>(target.dialect)], source);
  std::string binary = binary_for(source, target);
  write_file(stem + ".bin", binary);
  return binary;
}

/// Puts a simulated kernel through the real compilers of the architectures in `WEFT_CROSS_COMPILE`.
void cross_compile(const ir::Kernel& kernel) {
  for (const std::string& architecture : split(setting(Setting::cross_compile).value_or(""), ',')) {
    try {
      compiled(kernel, gpu_target(architecture));
    } catch (const Unsupported& error) {
      throw Unsupported(text("WEFT_CROSS_COMPILE names {}: {}", architecture, error.what()));
    }
  }
}

void build(Job& job, Context& context) noexcept try {
  if (context.device().backend() == Backend::sim) cross_compile(*job.kernel);
  const std::string binary = compiled(*job.kernel, context.driver().info().target);
  job.loaded = std::make_shared<const Cached>(
      Cached{context.driver().load(binary, job.kernel->name), binary.size()});
  cache().insert(job.key, job.loaded, binary.size());
} catch (...) {
  job.failure = std::current_exception();
}

}  // namespace

std::vector<LoadedKernel> load_kernels(const std::vector<ir::Kernel>& kernels, Context& context,
                                       std::size_t& bytes) {
  std::unordered_map<Hash, Job> jobs;
  std::vector<const Job*> order;
  std::vector<Job*> missing;
  for (const ir::Kernel& kernel : kernels) {
    const Hash key = hash_text(context.device().name() + ir::fingerprint(kernel).hex());
    const auto [job, is_new] = jobs.try_emplace(key, Job{&kernel, key, cache().find(key)});
    if (is_new && !job->second.loaded) missing.push_back(&job->second);
    order.push_back(&job->second);
  }
  parallel_for(std::ssize(missing), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) build(*missing[i], context);
  });

  for (const auto& [key, job] : jobs) {
    if (job.failure) std::rethrow_exception(job.failure);
    bytes += job.loaded->bytes;
  }
  std::vector<LoadedKernel> loaded;
  for (const Job* job : order) {
    loaded.push_back({job->loaded->module, job->kernel->group_size, job->kernel->name, {}});
    for (const ir::Parameter& parameter : job->kernel->parameters) {
      if (parameter.passing == ir::Passing::read_pointer)
        loaded.back().read_only.push_back(parameter.offset);
    }
  }
  return loaded;
}

}  // namespace weft::detail
