// Each workload as a user would write it, and a plain loop that checks samples of its result.
#include "workloads.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <weft/weft.hpp>

namespace bench {
namespace {

using namespace weft;
using Clock = std::chrono::steady_clock;
using Index = std::int64_t;

constexpr Index noise_period = (Index{1} << 22) + 1;

const std::vector<float>& noise_table() {
  static const std::vector<float> table = [] {
    std::mt19937 engine(1);
    std::normal_distribution<float> normal;
    std::vector<float> values(noise_period);
    for (float& value : values) value = normal(engine);
    return values;
  }();
  return table;
}

/// Element `i`, in row-major order, of `random(shape, seed)`.
double noise(Index i, int seed = 0) {
  return noise_table()[(i + Index{1009} * seed) % noise_period];
}

template <class T = float>
Array<T> random(const Shape& shape, int seed = 0, Place place = default_device()) {
  Array<T> result = empty<T>(shape, place);
  const Array<T> period = roll(array<T>(noise_table(), place), -1009 * seed);
  const Index periods = result.size() / noise_period;
  reshape(ravel(result)(range(periods * noise_period)), {periods, noise_period}) = period;
  ravel(result)(range(periods * noise_period, none)) = period(range(result.size() % noise_period));
  return result;
}

double seconds_for(const std::function<void()>& call, Index count) {
  const auto start = Clock::now();
  for (Index i = 0; i < count; ++i) call();
  synchronize();
  return std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(count);
}

/// The median of five batches, with one wait a batch, after a warm-up.
double microseconds_for(const std::function<void()>& call) {
  seconds_for(call, 1);
  const auto count = static_cast<Index>(std::clamp(0.03 / seconds_for(call, 1), 1.0, 2000.0));
  std::vector<double> batches(5);
  for (double& batch : batches) batch = seconds_for(call, count);
  std::ranges::sort(batches);
  return 1e6 * batches[2];
}

using Expected = std::function<double(Index)>;

template <class A>
void check(const A& result, const Expected& expected) {
  constexpr Index samples = 64;
  for (Index sample = 0; sample <= std::min(samples, result.size() - 1); ++sample) {
    const Index i = result.size() <= samples ? sample : (result.size() - 1) * sample / samples;
    const double actual = ravel(result)(i).item();
    const double wanted = expected(i);
    if (std::abs(actual - wanted) <= 2e-4 * (1 + std::abs(wanted))) continue;
    throw Error("element " + std::to_string(i) + " is " + std::to_string(actual) + ", not " +
                std::to_string(wanted));
  }
}

/// Each call makes a new result.
template <class Call>
double timed(const Call& call, const Expected& expected) {
  check(call(), expected);
  return microseconds_for([&] { call(); });
}

double total(Index count, const Expected& term) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += term(i);
  return sum;
}

double triad(Index n) {
  const Array<float> a = random({n}), b = random({n}, 1);
  return timed([&] { return eval(a + 2.5 * b); },
               [](Index i) { return noise(i) + 2.5 * noise(i, 1); });
}

double sincos(Index n) {
  const Array<double> x = random<double>({n}), y = random<double>({n}, 1);
  return timed([&] { return eval(sin(x) + cos(y)); },
               [](Index i) { return std::sin(noise(i)) + std::cos(noise(i, 1)); });
}

double broadcast(Index m) {
  const Array<float> x = random({m, m}), row = random({1, m}, 1), column = random({m, 1}, 2);
  return timed([&] { return eval((x - row) * column); },
               [&](Index i) { return (noise(i) - noise(i % m, 1)) * noise(i / m, 2); });
}

double transpose_add(Index m) {
  const Array<float> a = random({m, m}), b = random({m, m}, 1);
  return timed([&] { return eval(a + transpose(b)); },
               [&](Index i) { return noise(i) + noise(i % m * m + i / m, 1); });
}

double channels_last(Index n) {
  constexpr Index plane = Index{512} * 512;
  const Array<float> a = random({std::max<Index>(n / (3 * plane), 1), 3, 512, 512});
  return timed(
      [&] {
        return eval(permute(a, {0, 2, 3, 1}));
      },
      [](Index i) { return noise((i / (3 * plane) * 3 + i % 3) * plane + i / 3 % plane); });
}

double stencil(Index edge) {
  const Array<float> u = random({edge, edge, edge});
  const Range c = range(1, -1), low = range(none, -2), high = range(2, none);
  const auto laplacian = [&] {
    return eval(u(low, c, c) + u(high, c, c) + u(c, low, c) + u(c, high, c) + u(c, c, low) +
                u(c, c, high) - 6 * u(c, c, c));
  };
  return timed(laplacian, [&](Index i) {
    const Index inner = edge - 2;
    const Index at =
        ((i / inner / inner + 1) * edge + i / inner % inner + 1) * edge + i % inner + 1;
    double sum = -6 * noise(at);
    for (const Index step : {Index{1}, edge, edge * edge})
      sum += noise(at - step) + noise(at + step);
    return sum;
  });
}

double sum_all(Index n) {
  const Array<float> a = random({n});
  return timed([&] { return sum(a); },
               [&](Index /*i*/) { return total(n, [](Index k) { return noise(k); }); });
}

double sum_columns(Index m) {
  const Array<float> a = random({m, m});
  return timed([&] { return sum(a, 0); },
               [&](Index i) { return total(m, [&](Index k) { return noise(k * m + i); }); });
}

double sum_short_rows(Index n) {
  const Array<float> a = random({n / 7, 7});
  return timed([&] { return sum(a, 1); },
               [](Index i) { return total(7, [&](Index k) { return noise(7 * i + k); }); });
}

double distance(Index m) {
  const Array<float> a = random({m, m}), b = random({m, m}, 1);
  return timed([&] { return sum(pow(a - b, 2), 1); },
               [&](Index i) {
                 return total(m, [&](Index k) {
                   return std::pow(noise(i * m + k) - noise(i * m + k, 1), 2);
                 });
               });
}

double small_add() {
  const Array<float> a = random({1024}), b = random({1024}, 1);
  return timed([&] { return eval(a + b); }, [](Index i) { return noise(i) + noise(i, 1); });
}

/// It means what it says only with an empty kernel cache.
double first_call() {
  constexpr Index edge = 1024;
  const Array<float> x = random({edge, edge});
  Array<float> result = cos(x) * x;
  synchronize();
  const double seconds = seconds_for([&] { result = sum(tanh(x) * 1.5 + x * x, 1); }, 1);
  check(result, [](Index i) {
    return total(edge, [&](Index k) {
      return std::tanh(noise(i * edge + k)) * 1.5 + std::pow(noise(i * edge + k), 2);
    });
  });
  return 1e6 * seconds;
}

/// A view of pageable memory, and where in that memory each of its elements is.
struct HostPart {
  const char* name;
  std::function<View<float>(const View<float>&)> select;
  std::function<Index(Index)> position;
};

double transfer(Index m, const HostPart& part, bool upward) {
  std::vector<float> memory = random({m * m / 2}, 0, cpu()).to_vector();
  const View<float> host = part.select(wrap(memory.data(), {m / 2, m / 4, 4}));
  Array<float> gpu = random(host.shape(), 1);
  const double time = microseconds_for([&] { upward ? copy(gpu, host) : copy(host, gpu); });
  if (upward) check(gpu, [&](Index i) { return noise(part.position(i)); });
  else check(Expr<float>(host), [](Index i) { return noise(i, 1); });
  return time;
}

/// The floor of the transfers.
double pinned_copy(Index m, bool upward) {
  Array<float> host = random({m * m / 2}, 0, {default_device(), Memory::pinned});
  Array<float> gpu = random(host.shape(), 1);
  const double time = microseconds_for([&] { upward ? copy(gpu, host) : copy(host, gpu); });
  check(upward ? gpu : host, [&](Index i) { return noise(i, upward ? 0 : 1); });
  return time;
}

void add_transfers(Index m, std::vector<Workload>& table) {
  const HostPart parts[] = {
      {"dense", [](const View<float>& a) { return a; }, [](Index i) { return i; }},
      {"rows", [m](const View<float>& a) { return a(all(), range(m / 8)); },
       [m](Index i) { return i / (m / 2) * m + i % (m / 2); }},
      {"column", [](const View<float>& a) { return a(all(), all(), 1); },
       [](Index i) { return 4 * i + 1; }},
  };
  for (const bool upward : {true, false}) {
    const std::string way = upward ? "upload_" : "download_";
    for (const HostPart& part : parts)
      table.push_back({way + part.name, [=] { return transfer(m, part, upward); }});
    table.push_back({way + "pinned", [=] { return pinned_copy(m, upward); }});
  }
}

}  // namespace

std::vector<Workload> workloads(int shrink) {
  const bool on_cpu = default_device().is_cpu();
  const Index m = (on_cpu ? 4096 : 16384) / shrink;
  const Index n = m * m;
  const Index cube = (on_cpu ? 256 : 512) / shrink;
  std::vector<Workload> table = {
      {"first_call", first_call},
      {"triad", [=] { return triad(n); }},
      {"sincos", [=] { return sincos(n / 2); }},
      {"broadcast", [=] { return broadcast(m); }},
      {"transpose_add", [=] { return transpose_add(m); }},
      {"permute", [=] { return channels_last(n); }},
      {"stencil", [=] { return stencil(cube); }},
      {"sum", [=] { return sum_all(n); }},
      {"sum_columns", [=] { return sum_columns(m); }},
      {"sum_short_rows", [=] { return sum_short_rows(n); }},
      {"distance", [=] { return distance(m); }},
      {"small_add", small_add},
  };
  if (!on_cpu) add_transfers(m, table);
  return table;
}

}  // namespace bench
