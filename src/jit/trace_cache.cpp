// The traces of all jitted functions, in one bounded cache.
#include <cstdio>

#include "base/fork.hpp"
#include "base/lru_cache.hpp"
#include "base/tally.hpp"
#include "base/text.hpp"
#include "exec/user_kernel.hpp"
#include "graph/key_writer.hpp"
#include "jit/compiled_call.hpp"

namespace weft::detail {
namespace {

/// Traces that differ only in their captures, as when a caller swaps a few buffers in turn.
constexpr std::uint64_t variants = 4;
constexpr int traces_before_warning = 16;

struct Entry {
  std::uint64_t owner;
  CompiledCall call;
  std::vector<std::shared_ptr<const void>> kept;
};

LruCache<Hash, const Entry>& entries() {
  return lasting([] { return new LruCache<Hash, const Entry>(1024, std::size_t{256} << 20); });
}

std::atomic<std::uint64_t> owners = 0;

}  // namespace

/// One function's part of the cache.
class TraceCache {
 public:
  TraceCache(std::string_view file, int line)
      : label_(text("the jit at {}:{}", file.substr(file.rfind('/') + 1), line)) {}
  TraceCache(const TraceCache&) = delete;
  TraceCache& operator=(const TraceCache&) = delete;
  ~TraceCache() {
    entries().erase_if(
        [&](const Hash& /*key*/, const Entry& entry) { return entry.owner == number_; });
  }

  std::optional<Answer> call(const void* signature, Flat& flat, Body body) {
    const CallArguments arguments(flat);
    const std::vector<Hash> keys = arguments.keys();
    KeyWriter writer;
    // Arrays that the function makes from nothing go to the default device.
    writer.add(number_, reinterpret_cast<std::intptr_t>(signature), default_device().backend(),
               default_device().number());
    for (const Hash& key : keys) writer.add_hash(key);
    const Hash first = writer.hash();

    std::uint64_t free = turn_ % variants;
    for (std::uint64_t variant = 0; variant < variants; ++variant) {
      const std::shared_ptr<const Entry> entry = entries().find({first.low + variant, first.high});
      if (!entry) {
        free = variant;
        break;
      }
      const auto captured = entry->call.captured();
      if (!captured) continue;
      if (checks_traces(entry->call.device())) check(entry->call, *captured, arguments, body);
      return run(entry->call, flat, *captured);
    }

    Recorded recorded = record(arguments, body);
    note_trace(keys);
    const bool is_kept = !recorded.is_passing;
    const CompiledCall::Captured captured = CompiledCall::captured_in(recorded);
    const auto entry =
        std::make_shared<const Entry>(Entry{number_, CompiledCall(std::move(recorded)), flat.kept});
    const Hash key{first.low + free, first.high};
    if (is_kept) entries().replace(key, entry, entry->call.bytes());
    return run(entry->call, flat, captured);
  }

 private:
  static std::optional<Answer> run(const CompiledCall& call, Flat& flat,
                                   const CompiledCall::Captured& captured) {
    if (call.obstacle(flat.leaves, captured) != nullptr) return std::nullopt;
    return call.run(flat.leaves, captured);
  }

  void check(const CompiledCall& call, const CompiledCall::Captured& captured,
             const CallArguments& arguments, Body body) const {
    if (call.matches(record(arguments, body), captured)) return;
    throw TraceError(
        text("{} records differently than it did before. A captured plain value is read only when "
             "tracing: pass it as an argument, or as tracked(x).",
             label_));
  }

  void note_trace(const std::vector<Hash>& keys) {
    ++tally.traces;
    const std::lock_guard lock(mutex_);
    const auto differs = std::ranges::mismatch(keys, last_keys_).in1;
    last_keys_ = keys;
    if (++turn_ != traces_before_warning) return;
    const std::string cause = differs == keys.end()
                                  ? "an array that it captures or wraps is replaced between calls. "
                                    "Pass that array as an argument"
                                  : text(
                                        "argument {} keeps changing in shape, layout or a plain "
                                        "value. Pass a number as tracked(x)",
                                        differs - keys.begin() + 1);
    std::fputs(
        text("weft: {} has been traced {} times: {}.\n", label_, traces_before_warning, cause)
            .c_str(),
        stderr);
  }

  const std::uint64_t number_ = ++owners;
  const std::string label_;
  std::atomic<std::uint64_t> turn_ = 0;  ///< the traces so far
  Mutex mutex_;
  std::vector<Hash> last_keys_;
};

std::shared_ptr<TraceCache> make_trace_cache(const char* file, int line) {
  return std::make_shared<TraceCache>(file, line);
}

std::optional<Answer> call_traced(TraceCache& cache, const void* signature, Flat& arguments,
                                  Body body) {
  return cache.call(signature, arguments, body);
}

}  // namespace weft::detail
