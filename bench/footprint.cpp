// Prints `name value` rows: peak memory relative to operands and result, and the kernels compiled.
#include <cstdio>
#include <weft/weft.hpp>

namespace {

using namespace weft;

/// The pool keeps every block that a statement frees, so its size afterwards bounds the peak.
template <class Statement>
void report(const char* name, std::int64_t operand_count, const Statement& statement) {
  reclaim();
  const Array<float> result = statement();
  const MemoryInfo memory = memory_info();
  const auto needed = static_cast<double>(sizeof(float) * (operand_count + result.size()));
  std::printf("%s %.4f\n", name, static_cast<double>(memory.used + memory.cached) / needed);
}

}  // namespace

int main() try {
  const Array<float> a = ones<float>({5000, 3001});
  const Array<float> b = 2 * a;
  const std::int64_t operands = a.size() + b.size();
  report("peak_formula", operands, [&] { return eval(sin(a) + 2.5 * roll(b, 1, 0) * exp(a - b)); });
  report("peak_sum", operands, [&] { return sum(square(a - b)); });
  report("peak_sum_rows", operands, [&] { return sum(square(a - b), 1); });
  report("peak_sum_columns", operands, [&] { return sum(square(a - b), 0); });
  std::printf("compiles %lld\n", static_cast<long long>(counters().compiles));
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_footprint: %s\n", error.what());
  return 1;
}
