// A few bandwidth measurements for the report. They show whether a working device is also about as
// fast as it should be.
#include <chrono>
#include <iostream>

#include "expect.hpp"
#include "stages.hpp"
#include "support/text.hpp"

namespace weft::check {
namespace {

using Work = std::function<void()>;

double seconds_of(const Work& work, int repeats) {
  synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) work();
  synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats;
}

/// Prints the rate of work that moves `passes` arrays of floats. The arrays grow until they are
/// beyond any cache, unless the device is slow or short of memory.
void measure(int passes, Memory other_memory,
             const std::function<void(Array<float>& own, Array<float>& other)>& work) {
  constexpr double enough_seconds = 0.005;
  constexpr int repeats = 3;
  const auto max_bytes =
      static_cast<std::int64_t>(std::min<std::uint64_t>(1 << 29, memory_info().free / 8));
  for (std::int64_t bytes = 1 << 17;; bytes *= 8) {
    const Shape shape{bytes / static_cast<std::int64_t>(sizeof(float))};
    Array<float> own = zeros<float>(shape);
    Array<float> other = zeros<float>(shape, {default_device(), other_memory});
    const Work once = [&] { work(own, other); };
    once();  // compiles the kernels
    const double seconds = seconds_of(once, repeats);
    if (seconds < enough_seconds && bytes * 8 <= max_bytes) continue;
    const double rate = static_cast<double>(passes * bytes) / seconds / 1e9;
    std::cout << detail::text("{:8.2f} GB/s on {:<11}", rate, detail::byte_text(bytes));
    return;
  }
}

}  // namespace

std::vector<Stage> bandwidth_stages() {
  const auto stage = [](const char* title, int passes, Memory memory, auto work) {
    return Stage{title, [=] { measure(passes, memory, work); }, OnFailure::go_on};
  };
  using Floats = Array<float>&;
  return {
      stage("copy", 2, Memory::device, [](Floats a, Floats b) { copy(a, b); }),
      stage("formula", 3, Memory::device, [](Floats a, Floats b) { a += 2 * b; }),
      stage("reduction", 1, Memory::device, [](Floats a, Floats b) { a(0) = sum(b); }),
      stage("scan", 2, Memory::device, [](Floats a, Floats b) { a = cumsum(b); }),
      stage("pinned to device", 1, Memory::pinned, [](Floats a, Floats host) { copy(a, host); }),
      stage("device to pinned", 1, Memory::pinned, [](Floats a, Floats host) { copy(host, a); }),
  };
}

}  // namespace weft::check
