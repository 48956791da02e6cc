// Records a function at a call, or finds its frozen recording, and finds the code that serves it.
#pragma once

#include "frontend/jit/captures.hpp"

namespace weft::detail {

/// What a compiler made of a recording; only that compiler knows its type.
struct CompiledCode {
  std::shared_ptr<const void> code;
  std::size_t bytes;
};
/// `varies` is as for `with_run_time_literals`.
using Compile = Callback<CompiledCode(const Recorded&, const std::vector<bool>& varies)>;

struct TracedCall {
  std::shared_ptr<const Recorded> recorded;
  Captured captured;
  std::shared_ptr<const void> code;
};

/// For an operation of Weft's that traces itself when it is called untraced. All its callers share
/// the cache, so having many traces is no cause for a warning.
std::shared_ptr<TraceCache> make_operation_cache(const char* operation);

/// `signature` stands for the C++ types of the arguments. All calls with one cache must have the
/// same compiler.
WEFT_FOR_PARTS TracedCall prepare_call(TraceCache& cache, const void* signature,
                                       const CallArguments& arguments, Body body, Compile compile);

/// With a `CallBinding` as its code.
TracedCall prepare_call(TraceCache& cache, const void* signature, const CallArguments& arguments,
                        Body body);
Answer run_prepared(const TracedCall& call, Leaves& arguments);

}  // namespace weft::detail
