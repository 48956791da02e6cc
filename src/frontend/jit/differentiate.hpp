// The steps that every kind of derivative of a user's function is made of.
#pragma once

#include "frontend/jit/trace.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {

/// The function's outputs, as formulas of marks that stand for its argument's leaves.
struct ForwardPass {
  const char* name;
  Leaves argument;  ///< for their kinds and places
  Formulas marks;   ///< null for a Generator
  Leaves result;
  Formulas outputs;
  std::shared_ptr<const void> builder;
  /// For a pullback: the values from outside that the outputs use, and copies of them.
  Formulas frontier = {};
  Leaves saved = {};
  std::string argument_keys = {}, result_keys = {};
  std::string plain_results = {};
  std::int64_t memory = 0;  ///< the budget of a pullback
};

/// The leaves that a derivative gives, and the forward pass that they came from.
struct Computed {
  Leaves leaves;
  std::shared_ptr<ForwardPass> pass;
};
using Work = Callback<Computed(Trace&)>;

/// How many derivatives are being taken of the function that this thread is recording.
int derivative_order();

/// For work that runs the user's function.
Computed computed(const char* name, TraceCache& cache, Work work);

/// Runs the function on marked copies of the leaves of `x`.
ForwardPass run_forward(const char* name, Trace& trace, const Flat& x, Body body);

/// Returns the values, taken from the forward passes that the gradient runs, and then a gradient
/// for each mark. A leaf that is not floating gets a copy of its value, as a plain member does.
Formulas gradients(const Formulas& outputs, const Formulas& cotangents, Formulas marks,
                   std::int64_t memory, const Formulas& values = {});

/// A step of the trace's tape that differentiates what the function computed.
Formulas derivative_step(Trace& trace, TraceTape::Key key, const ForwardPass& pass, Formulas seeds,
                         Callback<Formulas()> make);

/// The outputs, and then their tangents.
Formulas tangents_of(const ForwardPass& pass, const Formulas& direction);

/// The budget that was asked for, or else a share of the memory of the device that the trace uses.
/// The replicas of a `vmap` divide it among them.
std::int64_t memory_budget(Trace& trace, const char* name, std::optional<std::int64_t> memory);

}  // namespace weft::detail
