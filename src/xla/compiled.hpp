// A traced function for XLA: the arguments that it takes, and a module for each of its recordings.
#pragma once

#include "frontend/jit/trace_cache.hpp"
#include "xla/module.hpp"

namespace weft::detail::xla {

class Compiled {
 public:
  /// Compiles the first module.
  Compiled(Placement where, const TracedFunction& function, Flat arguments, Body body);

  /// Records the function unless it is frozen. The code is a `Module`.
  TracedCall prepare(Body body) const;

  const Placement placement;
  /// The arguments for which it is traced, without their elements.
  const Flat model;

  const std::string& text() const { return text_; }

 private:
  std::shared_ptr<TraceCache> cache_;
  std::string text_;
};

inline const Module& module_of(const TracedCall& call) {
  return *static_cast<const Module*>(call.code.get());
}

}  // namespace weft::detail::xla
