// Source to a binary, through the disk cache.
#include "toolchain/compiler.hpp"

#include "support/file.hpp"
#include "support/float_mode.hpp"
#include "support/hash.hpp"
#include "support/injection.hpp"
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

}  // namespace

const Compiler& compiler_for(Dialect dialect) {
  return dialect == Dialect::c ? host_compiler() : rtc_compiler(dialect);
}

std::string binary_for(const std::string& source, const Target& target) {
  const DefaultFloatMode float_mode;
  fail_if_injected("compile a kernel");
  const std::vector<std::string> options =
      target.dialect == Dialect::c ? host_options(target) : rtc_options(target);
  const Hash key = hash_text(text("{}\n{}", join(options, " "), source));
  std::optional<CacheEntry> entry = read_cached(key);

  const Compiler* compiler = nullptr;
  try {
    compiler = &compiler_for(target.dialect);
  } catch (const Error& absence) {
    if (entry) return std::move(entry->binary);
    throw Unsupported(text("Weft needs a compiler to make kernels for {}: {}. {}",
                           target.architecture, absence.what(), why_not_cached()));
  }
  if (entry && entry->compiler_version == compiler->status().version)
    return std::move(entry->binary);

  Compiler::Output output = compiler->compile(source, target);
  if (!output.binary) report_failure(source, target, output.log);
  ++tally.compiles;
  write_cached(key, {compiler->status().version, *output.binary});
  return std::move(*output.binary);
}

}  // namespace weft::detail
