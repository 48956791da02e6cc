// Runs the suite's programs. Beside each time it prints `workload side.figure value` rows, with the
// first call's seconds, a warm call's launches, and the checksum that compare.py verifies.
#include "row.hpp"

#include <cstdio>

#include "../timing.hpp"

namespace bench::suite {

Expr<double> Row::hashed(const Shape& shape, Long seed, double low, double high) {
  constexpr Long prime = 2147483647;
  Long count = 1;
  for (const Long extent : shape) count *= extent;
  Expr<Long> h = ((arange<Long>(count) + 1000003 * seed) * 48271 + 11) % prime;
  for (const Long shift : {12345, 6789}) h = (h * h + shift) % prime;
  return reshape(cast<double>(h) * ((high - low) / prime) + low, shape);
}

double Row::measure(const char* side, const Call& call) const {
  const auto print = [&](const char* figure, double value) {
    std::printf("%s %s.%s %.12g\n", name_.c_str(), side, figure, value);
  };
  Checksum result;
  synchronize();
  const double cold = seconds_for([&] { result = call(); }, 1);
  const double first = result();
  result = nullptr;
  print("cold", cold);
  print("checksum", first);
  if (options_.once) return 1e6 * cold;

  const double microseconds = microseconds_for_long([&] { call(); });
  const std::int64_t launches = counters().launches;
  result = call();
  print("launches", static_cast<double>(counters().launches - launches));
  // Warm calls take another path, such as a CUDA graph. Atomic sums may change the last digits.
  if (const double last = result(); !(std::abs(first - last) <= 1e-5 * first))
    throw Error("the checksum changed from " + std::to_string(first) + " to " +
                std::to_string(last) + " between calls");
  if (options_.profile) {
    Profile profile;
    call();
    profile.stop();
    std::fprintf(stderr, "Profile of %s (%s):\n%s\n", name_.c_str(), side, profile.table().c_str());
  }
  return microseconds;
}

void Row::print_time(const char* side, const Call& call) const {
  std::printf("%s %s %.2f\n", name_.c_str(), side, measure(side, call));
}

void Row::print_plan(const std::string& plan) const {
  std::printf("Plan of %s:\n%s\n", name_.c_str(), plan.c_str());
}

}  // namespace bench::suite

void bench::add_suite(const Options& options, std::vector<Workload>& table) {
  using namespace suite;
  const auto add = [&](const std::vector<Program>& programs, Section section) {
    for (const Program& program : programs) {
      const auto measure = [=] {
        Row row(program.name, options);
        program.run(row);
        return row.microseconds();
      };
      table.push_back(
          {.name = program.name, .measure = measure, .runs_unasked = false, .section = section});
    }
  };
  for (const auto& programs : {stencils(), recurrences(), particles(), library(), models()})
    add(programs, Section::suite);
  for (const auto& programs : {gradients(), pullbacks()}) add(programs, Section::gradients);
}
