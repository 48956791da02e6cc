// Checks CUDA and HIP graphs. On HIP they are off by default until users have seen these pass.
#include "expect.hpp"
#include "stages.hpp"
#include "support/tally.hpp"

namespace weft::check {
namespace {

/// Calls the traced function with new addresses each time, and reads nothing until all calls are
/// queued, so that graph updates overlap earlier launches. The function must be linear.
void replay(Array<float> (*function)(const Array<float>&), int rows = 64) {
  constexpr int calls = 6;
  const std::int64_t replays = detail::tally.graph_launches, failures = detail::tally.failed_graphs;
  std::vector<Array<float>> arguments, results;
  for (int call = 1; call <= calls; ++call)
    arguments.emplace_back(cast<float>(reshape(counted(rows * 4096), {rows, 4096}) % 7 * call));
  const std::vector<float> plain = function(arguments[0]).to_vector();
  {
    const auto traced = jit(function);
    for (const Array<float>& x : arguments) results.emplace_back(traced(x));
  }
  for (int call = 1; call <= calls; ++call)
    expect(
        results[call - 1], [&](int i) { return call * plain[i]; }, 1e-4);
  if (detail::tally.failed_graphs > failures)
    throw Error("the runtime refused a graph, so Weft launched plainly");
  if (detail::tally.graph_launches == replays) throw Error("the runtime has no graphs");
}

Array<float> in_a_chain(const Array<float>& x) {
  const Array<float> y = x + max(x);
  return y + max(y);
}

/// The sums have different lengths, so each has kernels of its own.
Array<float> in_branches(const Array<float>& x) {
  Array<float> y = x;
  for (int rows = 8; rows < 14; ++rows) y += sum(x(range(rows)));
  return y;
}

/// A long scan first clears its workspace, which adds a fill to the graph.
Array<float> with_a_fill(const Array<float>& x) { return cumsum(reshape(x, {-1}) + max(x)); }

/// With no scaling after it, the last transform writes the result. That has a new address at each
/// call, so its captured graph must be updated.
Array<float> with_ffts(const Array<float>& x) {
  constexpr int length = 12 * 4096;  // too long to fuse into a kernel of Weft's own
  const Array<float> rows = reshape(in_a_chain(in_a_chain(x)), {-1, length});
  return fft::irfft(fft::rfft(rows), length, -1, fft::Norm::forward);
}

}  // namespace

std::vector<Stage> graph_stages() {
  return {
      {"a chain of kernels", [] { replay(in_a_chain); }, OnFailure::go_on},
      {"parallel branches", [] { replay(in_branches); }, OnFailure::go_on},
      {"captured fills", [] { replay(with_a_fill); }, OnFailure::go_on},
      // This many rows use the vendor's FFT library, if it is installed.
      {"captured FFTs", [] { replay(with_ffts, 300); }, OnFailure::go_on},
  };
}

}  // namespace weft::check
