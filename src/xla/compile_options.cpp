// Writes protobuf's wire format directly, to avoid depending on that library and XLA's schemas.
#include "xla/compile_options.hpp"

namespace weft::detail::xla {
namespace {

std::string varint(std::size_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(std::size_t number, int value) { return varint(number << 3) + varint(value); }
std::string field(std::size_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string switched_off(const std::string& flag) {
  constexpr int overrides = 7, key = 1, value = 2, truth = 2;
  return field(overrides, field(key, flag) + field(value, field(truth, 0)));
}

}  // namespace

std::string compile_options(const std::string& platform, int partitions) {
  constexpr int build_options = 3, replicas = 4, parts = 5, partitioned = 6, by_shardy = 19;
  std::string build = field(replicas, 1) + field(parts, partitions);
  if (partitions > 1) build += field(partitioned, 1) + field(by_shardy, 1);
  std::string options = field(build_options, build);
  // The fast minimum and maximum drop NaN.
  if (platform == "cpu") options += switched_off("xla_cpu_enable_fast_min_max");
  if (platform == "cuda" || platform == "rocm")
    options += switched_off("xla_gpu_enable_fast_min_max");
  return options;
}

}  // namespace weft::detail::xla
