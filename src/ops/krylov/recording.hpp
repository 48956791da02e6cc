// How an iterative method records its operators, and itself.
#pragma once

#include "frontend/jit/trace.hpp"
#include "ops/krylov/iteration.hpp"
#include "weft/detail/linear_operator.hpp"

namespace weft::detail {

/// Records operators, each in a level of its own. What they read from outside becomes parameters.
class OperatorRecorder {
 public:
  /// For errors, `argument` names the array whose type and shape the operators take.
  OperatorRecorder(const char* name, const char* argument, Type type, Place place)
      : name_(name), argument_(argument), type_(type), place_(place), outer_(*Trace::current()) {}

  LinearMap record(const char* role, const LinearOperator& given, const Shape& shape);
  const Trace::Imports& imports() const { return imports_; }

 private:
  void check_effects(const char* role, Trace& level);

  const char *name_, *argument_;
  Type type_;
  Place place_;
  Trace& outer_;
  Trace::Imports imports_;
};

/// Calls `traced` with the arguments. An untraced call makes a trace of its own, so that its loops
/// run on the device. Options should be among the arguments, so that new values compile nothing.
/// The last result is the residual, as a double.
std::vector<Tensor> within_trace(const char* name, TraceCache& cache, const Formulas& arguments,
                                 const std::function<std::vector<Tensor>(const Formulas&)>& traced);

}  // namespace weft::detail
