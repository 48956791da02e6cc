// The compiled forms of all traced functions, in one bounded cache.
#include "frontend/jit/trace_cache.hpp"

#include <cstdio>

#include "frontend/jit/call_binding.hpp"
#include "frontend/jit/known.hpp"
#include "frontend/kernels/kernel_cache.hpp"
#include "frontend/recording/history.hpp"
#include "graph/key_writer.hpp"
#include "support/fork.hpp"
#include "support/lru_cache.hpp"
#include "support/tally.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// How many frozen traces are kept that differ only in their captures, as when a caller rotates a
/// few buffers. More would allow longer rotations, and make each look-up slower.
constexpr std::uint64_t frozen_variants = 4;
/// High enough that a program which uses a few shapes gets no warning.
constexpr int traces_before_warning = 16;

struct Entry {
  std::uint64_t owner;
  std::shared_ptr<const void> code;
  // The rest is for a frozen function, whose calls have no recording of their own.
  Recorded recorded = {};  ///< without its function
  WeakCaptures captures = {};
  std::vector<std::shared_ptr<const void>> kept = {};
};

/// Larger limits would recompile less in programs with many shapes, and hold more memory.
constexpr std::size_t max_traces = 1024;
constexpr std::size_t max_trace_bytes = 256 << 20;

LruCache<Hash, const Entry>& entries() {
  return immortal([] { return new LruCache<Hash, const Entry>(max_traces, max_trace_bytes); });
}

void notify(const std::string& message) {
  std::fputs(text("weft: {}.\n", message).c_str(), stderr);
}

}  // namespace

/// One function's part of the cache.
class TraceCache {
 public:
  explicit TraceCache(const TracedFunction& function, bool warns = true)
      : history_({function.file != nullptr ? text("the {} at {}", function.operation,
                                                  source_position(function.file, function.line))
                                           : text("the function of {}", function.operation),
                  Subject::Language::arrays},
                 origin_of(function.type, function.file, function.line)),
        warns_(warns),
        skips_function_(function.is_frozen) {}
  TraceCache(const TraceCache&) = delete;
  TraceCache& operator=(const TraceCache&) = delete;
  ~TraceCache() {
    if (traces_ == 0) return;
    entries().erase_if(
        [&](const Hash& /*key*/, const Entry& entry) { return entry.owner == history_.number(); });
  }

  TracedCall prepare(const void* signature, const CallArguments& arguments, Body body,
                     Compile compile) {
    return skips_function_ ? prepare_frozen(signature, arguments, body, compile)
                           : prepare_following(arguments, body, compile);
  }

  /// Warns once for the source line that made the function, however often that line runs.
  void say_untraced(const char* obstacle) {
    auto& said = immortal([] { return new LruCache<Hash, const bool>(max_traces, SIZE_MAX); });
    const auto own = std::make_shared<const bool>(true);
    said.insert(history_.origin(), own, 0);
    if (said.find(history_.origin()) == own)
      notify(text("{} runs untraced, a statement at a time: {}", label(), obstacle));
  }

 private:
  const std::string& label() const { return history_.subject().label; }

  std::unique_ptr<TraceTape> take_tape() {
    const std::lock_guard lock(mutex_);
    if (idle_tapes_.empty()) idle_tapes_.push_back(std::make_unique<TraceTape>());
    std::unique_ptr<TraceTape> tape = std::move(idle_tapes_.back());
    idle_tapes_.pop_back();
    tape->rewind();
    return tape;
  }

  TracedCall prepare_following(const CallArguments& arguments, Body body, Compile compile) {
    std::shared_ptr<Recorded> recorded;
    std::unique_ptr<TraceTape> tape;
    DerivedCache derived(derived_);
    const std::shared_ptr<const Specialization> specialization =
        history_.follow([&](Trial& trial) -> const Fingerprint& {
          // Trials that keep digests belong to the host-state check, and use no tape.
          tape = trial.keeps_digests() ? nullptr : take_tape();
          recorded.reset();
          recorded =
              std::make_shared<Recorded>(record(arguments, body, trial, tape.get(), &derived));
          return recorded->fingerprint;
        });
    KeyWriter writer;
    writer.add(history_.number());
    writer.add_hash(specialization->key);
    writer.add_hash(recorded->kernel_code);
    const Hash key = writer.hash();
    std::shared_ptr<const Entry> entry = entries().find(key);
    if (!entry) {
      const CompiledCode compiled = compile(*recorded, specialization->varies);
      note_trace(arguments, *recorded);
      entry = std::make_shared<const Entry>(Entry{history_.number(), compiled.code});
      entries().insert(key, entry, compiled.bytes);
    } else if (tape && tape->finish()) {
      // Compiled code may share the graph's nodes, so a tape that was compiled is not kept.
      const std::lock_guard lock(mutex_);
      idle_tapes_.push_back(std::move(tape));
    }
    Captured captured = take_captures(*recorded);
    return {std::move(recorded), std::move(captured), entry->code};
  }

  TracedCall prepare_frozen(const void* signature, const CallArguments& arguments, Body body,
                            Compile compile) {
    KeyWriter writer;
    // Arrays that the function makes from nothing go to the default device.
    writer.add(history_.number(), reinterpret_cast<std::intptr_t>(signature),
               default_device().backend(), default_device().number());
    for (const Hash& key : arguments.keys()) writer.add_hash(key);
    const Hash first = writer.hash();

    std::uint64_t free = traces_ % frozen_variants;
    for (std::uint64_t variant = 0; variant < frozen_variants; ++variant) {
      const std::shared_ptr<const Entry> entry = entries().find({first.low + variant, first.high});
      if (!entry) {
        free = variant;
        break;
      }
      std::optional<Captured> captured = entry->captures.lock(entry->recorded);
      if (!captured) continue;
      if (checks_traces(entry->recorded.devices[0]))
        check_promise(entry->recorded, arguments, body);
      return {{entry, &entry->recorded}, std::move(*captured), entry->code};
    }

    Recorded recorded = record_checked(history_.subject(), arguments, body);
    if (recorded.needs_rerun) {
      skips_function_ = false;
      return prepare_following(arguments, body, compile);
    }
    const CompiledCode compiled = compile(recorded, {});
    note_trace(arguments, recorded);
    Captured captured = take_captures(recorded);
    recorded.function = {};
    recorded.constants = {};
    const auto entry =
        std::make_shared<const Entry>(Entry{history_.number(), compiled.code, std::move(recorded),
                                            WeakCaptures(captured), arguments.flat().kept});
    entries().replace({first.low + free, first.high}, entry, compiled.bytes);
    return {{entry, &entry->recorded}, std::move(captured), entry->code};
  }

  void check_promise(const Recorded& recorded, const CallArguments& arguments, Body body) const {
    Trial trial(history_.subject());
    if (record(arguments, body, trial).fingerprint == recorded.fingerprint) return;
    throw TraceError(text(
        "{} records differently than it did before, and is frozen. Drop `frozen`, or pass what "
        "changes as an argument, or as tracked(x).",
        label()));
  }

  void note_trace(const CallArguments& arguments, const Recorded& recorded) {
    ++tally.traces;
    ++traces_;
    if (!warns_) return;
    const std::vector<Hash> keys = arguments.keys();
    const std::lock_guard lock(mutex_);
    // A number that begins to vary is compiled for once, and is no cause for a warning.
    const Hash structure = recorded.fingerprint.structure;
    if (std::exchange(last_structure_, structure) == structure && !skips_function_) return;
    const auto differs = std::ranges::mismatch(keys, last_keys_).in1;
    last_keys_ = keys;
    if (++restructurings_ != traces_before_warning) return;
    const std::string argument = text(
        "argument {} keeps changing in shape, layout or a plain value", differs - keys.begin() + 1);
    std::string cause;
    if (skips_function_) {
      cause = differs != keys.end() ? argument + ". Pass a number as tracked(x)"
                                    : "an array that it captures is replaced between calls. Pass "
                                      "that array as an argument";
    } else {
      cause = (differs != keys.end() ? argument : "something that it reads keeps changing") +
              ", which decides a shape, a subscript, a count or a branch. Keep that in an array, "
              "for take, repeat_n or cond";
    }
    notify(text("{} has been traced {} times: {}", label(), traces_before_warning, cause));
  }

  History history_;
  bool warns_;  ///< of a function that keeps being traced again
  DerivedStore derived_;
  /// The function is frozen, and has read nothing that only running it can find.
  std::atomic<bool> skips_function_;
  std::atomic<std::uint64_t> traces_ = 0;
  Mutex mutex_;
  /// At most one for each thread that has been in a call at the same time.
  std::vector<std::unique_ptr<TraceTape>> idle_tapes_;
  int restructurings_ = 0;
  Hash last_structure_;
  std::vector<Hash> last_keys_;
};

std::shared_ptr<TraceCache> make_trace_cache(const TracedFunction& function) {
  return std::make_shared<TraceCache>(function);
}

std::shared_ptr<TraceCache> make_operation_cache(const char* operation) {
  return std::make_shared<TraceCache>(TracedFunction{operation, operation}, false);
}

TracedCall prepare_call(TraceCache& cache, const void* signature, const CallArguments& arguments,
                        Body body, Compile compile) {
  return cache.prepare(signature, arguments, body, compile);
}

TracedCall prepare_call(TraceCache& cache, const void* signature, const CallArguments& arguments,
                        Body body) {
  const auto compile = [](const Recorded& recorded, const std::vector<bool>& varies) {
    const auto call = std::make_shared<const CallBinding>(recorded, varies);
    return CompiledCode{call, call->bytes()};
  };
  return cache.prepare(signature, arguments, body, compile);
}

Answer run_prepared(const TracedCall& call, Leaves& arguments) {
  const std::vector<Recorded::Rebinding>& rebindings = call.recorded->rebindings;
  std::vector<Tensor> moved;
  moved.reserve(rebindings.size());
  for (const Recorded::Rebinding& it : rebindings)
    moved.push_back(it.from ? arguments[*it.from].tensor : Tensor());
  Answer answer = static_cast<const CallBinding*>(call.code.get())
                      ->run(*call.recorded, arguments, call.captured);
  for (std::size_t i = 0; i < rebindings.size(); ++i) {
    const bool is_result = rebindings[i].to.among == Recorded::Location::Among::results;
    Leaf& leaf = (is_result ? answer.results : arguments)[rebindings[i].to.index];
    if (rebindings[i].from)
      leaf.tensor = {std::move(moved[i].storage), moved[i].address, rebindings[i].layout};
    if (!is_result) leaf.fate = Leaf::Fate::rebound;
  }
  return answer;
}

std::optional<Answer> call_traced(TraceCache& cache, const void* signature, Flat& arguments,
                                  Body body) {
  const TracedCall call = prepare_call(
      cache, signature, CallArguments(arguments, CallArguments::Swaps::by_rebinding), body);
  const char* obstacle = obstacle_to(*call.recorded, arguments.leaves, call.captured);
  if (obstacle == nullptr) return run_prepared(call, arguments.leaves);
  cache.say_untraced(obstacle);
  return std::nullopt;
}

}  // namespace weft::detail
