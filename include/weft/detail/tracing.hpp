// The untyped functions behind `jit`, control flow and derivatives.
#pragma once

#include "weft/core/opaque.hpp"
#include "weft/detail/elements.hpp"
#include "weft/detail/recording.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// An array, a formula or a Generator in a tree. A formula that has been evaluated also has a
/// tensor.
struct Leaf {
  enum class Kind : std::uint8_t { array, formula, generator };
  /// What a call did to an argument.
  enum class Fate : std::uint8_t {
    kept,
    changed,   ///< it was written in place
    replaced,  ///< the leaf is a new array, to be assigned to the argument
    rebound,   ///< the argument must take the leaf's storage, and leave its views behind
  };

  Kind kind = Kind::array;
  Tensor tensor = {};
  Formula formula = {};
  std::shared_ptr<GeneratorState> generator = {};
  Fate fate = Fate::kept;
  bool is_owner = false;  ///< it is an Array, and not a View or a part of a user's class
  bool is_part = false;   ///< it is part of a user's class
  bool is_fixed = false;  ///< it is a FixedArray
  /// The Array's address, which identifies it even if it has no storage. Never dereferenced.
  const void* object = nullptr;
};
using Leaves = std::vector<Leaf>;

/// Trees that have been flattened to leaves and plain values.
struct Flat {
  void add_bytes(const void* bytes, std::size_t count);
  /// Marks the end of an argument, for error messages.
  void end_argument();

  Leaves leaves;
  std::string plain;                              ///< the plain values, and the containers' sizes
  std::string keys;                               ///< of the maps
  std::vector<std::shared_ptr<const void>> kept;  ///< what `plain` holds the addresses of
  std::vector<std::array<std::size_t, 2>> ends;   ///< in `leaves` and `plain`, for each argument
  /// A builder gives NaN for each floating plain value from this offset in `plain` on.
  std::size_t nan_from = SIZE_MAX;
};

/// The arguments' numbers, in the order of their plain bytes.
std::vector<std::size_t> order_of_arguments(const Flat& flat);

/// The leaf's elements as an Array can own them.
Owner owned(const Leaf& leaf);
void move_leaves(Leaves& leaves, Place place);

/// The flattened arguments and result of one run of a user's function.
struct Outcome {
  Flat arguments;  ///< after the run
  Flat results;
  std::shared_ptr<const void> builder;  ///< rebuilds the result from leaves
};
/// Runs the user's function on arguments that are rebuilt from the leaves.
using Body = Callback<Outcome(const Leaf*)>;

struct Answer {
  Leaves results;
  std::shared_ptr<const void> builder;
};

bool is_tracing() noexcept;
bool is_differentiating() noexcept;

struct TracedFunction {
  const char* operation;  ///< that traces it
  const void* type;       ///< its `signature_tag`
  const char* file = nullptr;
  int line = 0;
  bool is_frozen = false;
};
std::shared_ptr<TraceCache> make_trace_cache(const TracedFunction& function);
/// Sets the fate of each argument. If it returns nothing, the function must be run untraced.
std::optional<Answer> call_traced(TraceCache& cache, const void* signature, Flat& arguments,
                                  Body body);
std::string explained(Flat& arguments, Body body);
std::string exported(Flat& arguments, Body body);

// While tracing only.
void trace_cond(const Formula& predicate, Flat& state, Body if_true, Body if_false);
void trace_while(Flat& state, Body keep_going, Body body);
void trace_repeat(std::int64_t count, Flat& state, Body body);
Answer trace_checkpoint(Body body);
/// The leaves of `backward` are the arguments', and then a cotangent for each of the results.
Answer trace_custom(Flat& arguments, Body forward,
                    Callback<Outcome(const Leaf*, const Answer&)> backward);

/// The iteration's number in `for_n`. It belongs to no device. In a trace it is an ordinary 0-d
/// array that the loop carries, and otherwise a scalar that kernels take as an argument.
class LoopCounter {
 public:
  LoopCounter();
  Formula value() const;
  void advance();

 private:
  Tensor traced_;
  std::int64_t number_ = 0;
};

/// Checks that a condition has one element, and waits for it.
bool truth_of(const Formula& condition, const char* operation);
Tensor without_derivative(const Formula& formula);

struct Derivative {
  Answer value;
  Leaves leaves;  ///< a gradient or a tangent
  std::shared_ptr<const ForwardPass> pass;
};
Derivative gradient_of(TraceCache& cache, Flat& x, Body body, bool with_value,
                       std::optional<std::int64_t> memory);
Derivative tangent_of(TraceCache& cache, Flat& x, const Flat& direction, Body body);
Derivative forward_pass_of(TraceCache& cache, Flat& x, Body body,
                           std::optional<std::int64_t> memory);
Leaves pulled_back(const ForwardPass& pass, const Flat& cotangent);

}  // namespace weft::detail
#pragma GCC visibility pop
