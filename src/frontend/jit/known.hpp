// Lets an operation read elements while a function is traced, if its result's size depends on them.
//
// A function is recorded at every call, when its arguments and captures are at hand. So whatever it
// computes from those alone can also be computed at once. The function keeps what an operation
// derives from such elements, and later recordings capture the same arrays.
#pragma once

#include "frontend/jit/trace.hpp"

namespace weft::detail {

/// What the recordings of one function have derived. Thread-safe.
class DerivedCache {
 public:
  std::shared_ptr<const void> find(const Hash& key);
  /// Keeps the first value for a key, and returns it. Frees the values that recent calls left idle.
  std::shared_ptr<const void> insert(const Hash& key, std::shared_ptr<const void> value);

  void begin_call() { ++calls_; }
  std::uint64_t calls() const { return calls_; }

 private:
  struct Entry {
    std::shared_ptr<const void> value;
    std::uint64_t last_call;
  };

  std::atomic<std::uint64_t> calls_ = 0;
  Mutex mutex_;
  std::unordered_map<Hash, Entry> entries_;
};

/// What one recording knows about the elements of its parameters.
struct KnownParameters {
  /// An argument of `vmap`, as the caller has it.
  struct Mapped {
    Formula parameter;
    Formula value;
    bool is_batched;
  };

  DerivedCache& cache;
  /// The caller's elements for a parameter, or null if it is not an argument's.
  std::function<Formula(const Formula&)> argument;
  std::vector<Mapped> mapped = {};
  /// The imports of bodies whose elements were read, and which a loop must therefore not change.
  Formulas fixed_imports = {};
  bool has_read_arguments = false;
};

/// While it lasts, this thread's statements run at once, and cannot use traced arrays.
class Untraced {
 public:
  Untraced();
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced();

 private:
  Trace* trace_;
  std::uint64_t body_;
};

/// Computes the formula into an array that a trace can capture.
Tensor capturable(const Formula& formula, Place place);

// The rest is for use while tracing.

/// The same elements as a formula for `evaluate_together` under `Untraced`, or null if only running
/// the function can find them. Where they differ between iterations or replicas, it has the first.
Formula example_of(const Formula& formula);

using Derive = Callback<std::shared_ptr<const void>(const Formulas&)>;
std::shared_ptr<const void> derived_untyped(const Hash& purpose, const Formulas& sources,
                                            Place place, const char* operation, Derive derive);

/// Calls `derive`, untraced, with the elements of the sources, unless the function has its result
/// for this purpose and equal elements. Arrays in that result must be `capturable`. Throws a
/// TraceError if the elements are not known, which speaks of them as a sparse matrix's positions.
template <class Make>
auto derived_once(const Hash& purpose, const Formulas& sources, Place place, const char* operation,
                  const Make& derive) {
  using Result = std::invoke_result_t<Make, const Formulas&>;
  return std::static_pointer_cast<const Result>(
      derived_untyped(purpose, sources, place, operation,
                      [&](const Formulas& known) -> std::shared_ptr<const void> {
                        return std::make_shared<const Result>(derive(known));
                      }));
}

}  // namespace weft::detail
