// Source to a binary, through the disk cache.
#include "toolchain/compiler.hpp"

#include <algorithm>

#include "codegen/emit.hpp"
#include "support/file.hpp"
#include "support/float_mode.hpp"
#include "support/hash.hpp"
#include "support/injection.hpp"
#include "support/lru_cache.hpp"
#include "support/tally.hpp"
#include "support/text.hpp"
#include "toolchain/disk_cache.hpp"
#include "toolchain/process.hpp"

namespace weft::detail {
namespace {

[[noreturn]] void report_failure(const std::string& source, const Target& target,
                                 const std::string& log) {
  std::string saved = text("{}/weft-{}.txt", temporary_root(), hash_text(source).hex());
  try {
    write_file(saved, source);
  } catch (const IoError& error) {
    saved = error.what();
  }
  throw Error(text(
      "The compiler for {} failed on a kernel that Weft wrote. Unless its output below names a "
      "fault of this machine, that is a bug in Weft; please report it with the source: {}\n{}",
      target.architecture, saved, log));
}

std::string why_not_cached() try {
  return text("The cache in \"{}\" lacks this kernel.", cache_folder());
} catch (const IoError& error) {
  return text("The kernel cache is off: {}.", error.what());
}

Hash key_of(const std::string& source, const Target& target) {
  const std::vector<std::string> options =
      target.dialect == Dialect::c ? host_options(target) : rtc_options(target);
  return hash_text(text("{}\n{}", join(options, " "), source));
}

std::optional<CacheEntry> current_entry(const std::string& source, const Target& target) {
  std::optional<CacheEntry> entry = read_cached(key_of(source, target));
  try {
    if (entry && entry->compiler_version != compiler_for(target.dialect).status().version)
      entry.reset();
  } catch (const Error&) {
    // There is no compiler to do better.
  }
  return entry;
}

/// A program soon asks for the other kernels of a bundle, so the last few are kept.
std::shared_ptr<const std::string> bundle_named(const std::string& name) {
  constexpr std::size_t max_bundles = 16, max_bytes = std::size_t{8} << 20;
  auto& recent =
      immortal([] { return new LruCache<std::string, const std::string>(max_bundles, max_bytes); });
  std::shared_ptr<const std::string> image = recent.find(name);
  if (image) return image;
  if (std::optional<std::string> bytes = read_bundle(name)) {
    image = std::make_shared<const std::string>(std::move(*bytes));
    recent.insert(name, image, image->size());
  }
  return image;
}

std::string compiled(const std::string& source, const Target& target) {
  Compiler::Output output = compiler_for(target.dialect).compile(source, target);
  if (!output.binary) report_failure(source, target, output.log);
  return std::move(*output.binary);
}

std::string compiled_and_cached(const std::string& source, const Target& target) {
  CacheEntry entry{compiler_for(target.dialect).status().version, compiled(source, target)};
  write_cached(key_of(source, target), entry);
  return std::move(entry.binary);
}

}  // namespace

const Compiler& compiler_for(Dialect dialect) {
  return dialect == Dialect::c ? host_compiler() : rtc_compiler(dialect);
}

void require_compiler(const Target& target) try {
  const DefaultFloatMode float_mode;
  compiler_for(target.dialect);
} catch (const Error& absence) {
  throw Unsupported(text("Weft needs a compiler to make kernels for {}: {}. {}",
                         target.architecture, absence.what(), why_not_cached()));
}

std::string binary_for(const std::string& source, const Target& target) {
  const DefaultFloatMode float_mode;
  fail_if_injected("compile a kernel");
  if (std::optional<CacheEntry> entry = current_entry(source, target); entry && !entry->in_bundle)
    return std::move(entry->binary);
  require_compiler(target);
  std::string binary = compiled_and_cached(source, target);
  ++tally.compiles;
  return binary;
}

std::optional<Binary> cached_binary(const std::string& source, const std::string& name,
                                    const Target& target) {
  const DefaultFloatMode float_mode;
  fail_if_injected("compile a kernel");
  std::optional<CacheEntry> entry = current_entry(source, target);
  if (!entry) return std::nullopt;
  if (!entry->in_bundle)
    return Binary{std::make_shared<const std::string>(std::move(entry->binary)), name};
  const auto& [bundle, symbol] = *entry->in_bundle;
  if (auto image = bundle_named(bundle)) return Binary{std::move(image), symbol, bundle};
  return std::nullopt;
}

std::vector<Binary> compile_kernels(std::span<const CompilerInput* const> sources,
                                    const Target& target) {
  const DefaultFloatMode float_mode;
  if (sources.size() == 1) {
    return {{std::make_shared<const std::string>(compiled_and_cached(sources[0]->text, target)),
             sources[0]->kernel.name}};
  }
  // A vendor's profiler shows the symbols, so a kernel keeps its name unless another has it.
  std::vector<ir::Kernel> kernels;
  std::vector<Binary> binaries;
  for (const CompilerInput* source : sources) {
    ir::Kernel& kernel = kernels.emplace_back(source->kernel);
    for (int number = 2; std::ranges::count(binaries, kernel.name, &Binary::entry) > 0; ++number)
      kernel.name = text("{}_{}", source->kernel.name, number);
    binaries.push_back({nullptr, kernel.name});
  }
  const auto image = std::make_shared<const std::string>(
      compiled(ir::emit_together(std::move(kernels), target), target));
  const std::string bundle = write_bundle(*image);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    binaries[i].image = image;
    binaries[i].bundle = bundle;
    write_cached(
        key_of(sources[i]->text, target),
        {compiler_for(target.dialect).status().version, "", {{bundle, binaries[i].entry}}});
  }
  return binaries;
}

}  // namespace weft::detail
