// Lets an operation read elements while a function is traced, if its result's size depends on them.
//
// A function is recorded at every call, when its arguments and captures are at hand. So whatever it
// computes from those alone can also be computed at once. The function keeps what an operation
// derives from such elements, and later recordings capture the same arrays.
#pragma once

#include "frontend/jit/trace.hpp"

namespace weft::detail {

using DerivedValue = std::shared_ptr<const void>;

/// What the recordings of one function have derived. Thread-safe.
class DerivedStore {
 public:
  DerivedValue find(const Hash& key);
  /// Keeps the first value for a key, and returns it. Frees the values that recent calls left idle.
  DerivedValue insert(const Hash& key, DerivedValue value);

  /// Returns the call's number, from 1.
  std::uint64_t begin_call() { return ++calls_; }

 private:
  struct Entry {
    DerivedValue value;
    std::uint64_t last_call;
  };

  std::atomic<std::uint64_t> calls_ = 0;
  Mutex mutex_;
  std::unordered_map<Hash, Entry> entries_;
};

/// What all the recordings of one call share. They must capture the same arrays, whatever other
/// threads' calls do to the store meanwhile.
class DerivedCache {
 public:
  explicit DerivedCache(DerivedStore& of_function)
      : store(of_function), number(store.begin_call()) {}

  DerivedStore& store;
  std::uint64_t number;
  std::unordered_map<Hash, DerivedValue> values;
};

/// What one recording knows about the elements of its parameters.
struct KnownParameters {
  /// An argument of `vmap`, as the caller has it.
  struct Mapped {
    Formula parameter;
    Formula value;
    bool is_batched;
  };

  DerivedCache& derived;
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
Formula example_of(const Formula& formula, Place place);

DerivedValue derived_untyped(const Hash& purpose, const Formulas& sources, Place place,
                             const char* operation, Callback<DerivedValue(const Formulas&)> derive);
DerivedValue once_in_call_untyped(const void* owner, Callback<DerivedValue(std::uint64_t)> make);

/// Calls `derive`, untraced, with the elements of the sources, unless the function has its result
/// for this purpose and equal elements. Arrays in that result must be `capturable`. Throws a
/// TraceError if the elements are not known, which speaks of them as a sparse matrix's positions.
template <class Make>
auto derived_once(const Hash& purpose, const Formulas& sources, Place place, const char* operation,
                  const Make& derive) {
  using Result = std::invoke_result_t<Make, const Formulas&>;
  const auto shared = [&](const Formulas& known) -> DerivedValue {
    return std::make_shared<const Result>(derive(known));
  };
  return std::static_pointer_cast<const Result>(
      derived_untyped(purpose, sources, place, operation, shared));
}

/// Calls `make`, untraced and with the call's number, unless this call has its result for the
/// owner.
template <class Make>
auto once_in_call(const void* owner, const Make& make) {
  using Result = std::invoke_result_t<Make, std::uint64_t>;
  const auto shared = [&](std::uint64_t number) -> DerivedValue {
    return std::make_shared<const Result>(make(number));
  };
  return std::static_pointer_cast<const Result>(once_in_call_untyped(owner, shared));
}

}  // namespace weft::detail
