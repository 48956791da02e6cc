// Each workload as a user would write it, and a plain loop that checks samples of its result.
#include "workloads.hpp"

#include <numeric>

#include "first_call.hpp"
#include "measure.hpp"

namespace bench {
namespace {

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

double broadcast(Index rows, Index m) {
  const Array<float> x = random({rows, m}), row = random({1, m}, 1), column = random({rows, 1}, 2);
  return timed([&] { return eval((x - row) * column); },
               [&](Index i) { return (noise(i) - noise(i % m, 1)) * noise(i / m, 2); });
}

double transpose_add(Index rows, Index m) {
  const Array<float> a = random({rows, m}), b = random({m, rows}, 1);
  return timed([&] { return eval(a + transpose(b)); },
               [&](Index i) { return noise(i) + noise(i % m * rows + i / m, 1); });
}

double channels_last(Index n, Index growth) {
  constexpr Index plane = Index{512} * 512;
  const Array<float> a = random({growth * std::max<Index>(n / (3 * plane), 1), 3, 512, 512});
  return timed(
      [&] {
        return eval(permute(a, {0, 2, 3, 1}));
      },
      [](Index i) { return noise((i / (3 * plane) * 3 + i % 3) * plane + i / 3 % plane); });
}

double stencil(Index edge, Index growth) {
  const Array<float> u = random({growth * (edge - 2) + 2, edge, edge});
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

template <class T>
struct Momentum {
  T e, x, y, z;
};

double boost(Index n) {
  const Array<Momentum<float>> momenta = reinterpret<Momentum<float>>(random({n}));
  const auto boosted = [](auto q) {
    return decltype(q){1.25 * q.e - 0.75 * q.z, q.x, q.y, 1.25 * q.z - 0.75 * q.e};
  };
  return timed([&] { return reinterpret<float>(eval(map(boosted, momenta))); },
               [](Index i) {
                 return i % 4 == 1 || i % 4 == 2 ? noise(i) : 1.25 * noise(i) - 0.75 * noise(i ^ 3);
               });
}

/// The sum of the noise up to and including element `i`, computed from its periodicity.
double noise_up_to(Index i) {
  static const std::vector<double> totals = [] {
    std::vector<double> sums(noise_period);
    std::inclusive_scan(noise_table().begin(), noise_table().end(), sums.begin(), std::plus(), 0.0);
    return sums;
  }();
  const Index periods = i / noise_period;
  return static_cast<double>(periods) * totals.back() + totals[i % noise_period];
}

double sum_all(Index n) {
  const Array<float> a = random({n});
  return timed([&] { return sum(a); }, [&](Index /*i*/) { return noise_up_to(n - 1); });
}

double sum_columns(Index rows, Index m) {
  const Array<float> a = random({rows, m});
  return timed([&] { return sum(a, 0); },
               [&](Index i) { return total(rows, [&](Index k) { return noise(k * m + i); }); });
}

double sum_short_rows(Index n) {
  const Array<float> a = random({n / 7, 7});
  return timed([&] { return sum(a, 1); },
               [](Index i) { return total(7, [&](Index k) { return noise(7 * i + k); }); });
}

double distance(Index rows, Index m) {
  const Array<float> a = random({rows, m}), b = random({rows, m}, 1);
  return timed([&] { return sum(pow(a - b, 2), 1); },
               [&](Index i) {
                 return total(m, [&](Index k) {
                   return std::pow(noise(i * m + k) - noise(i * m + k, 1), 2);
                 });
               });
}

double softmax_rows(Index n) {
  constexpr Index width = 4096;
  const Array<float> a = random({n / width, width});
  const auto softmax = jit([](const Array<float>& x) {
    const Array<float> e = exp(x - max(x, {1}, keepdims));
    return eval(e / sum(e, 1, keepdims));
  });
  check(eval(width * softmax(a)), [](Index i) {
    return width /
           total(width, [&](Index k) { return std::exp(noise(i - i % width + k) - noise(i)); });
  });
  return microseconds_for([&] { softmax(a); });
}

double small_step() {
  constexpr Index edge = 128, size = edge * edge;
  const Array<float> a = random({edge, edge});
  const auto step = jit([](Array<float> u) {
    for (int round = 0; round < 10; ++round) {
      u = u + 0.1 * (roll(u, 1, 0) + roll(u, -1, 0) - 2 * u);
      u = u - mean(u);
    }
    return u;
  });
  std::vector<double> u(noise_table().begin(), noise_table().begin() + size);
  for (int round = 0; round < 10; ++round) {
    const std::vector<double> old = u;
    const double average = std::reduce(old.begin(), old.end()) / size;
    for (Index i = 0; i < size; ++i)
      u[i] += 0.1 * (old[(i + size - edge) % size] + old[(i + edge) % size] - 2 * old[i]) - average;
  }
  return timed([&] { return step(a); }, [&](Index i) { return u[i]; });
}

double running_sum(Index n) {
  const Array<float> a = random({n});
  return timed([&] { return cumsum(a); }, noise_up_to);
}

/// The noise is periodic and would give equal keys, so draw new ones. Sorting them on the host
/// would be slow, so the check counts the keys that belong before each sample.
double sort_all(Index n) {
  const Array<float> a = weft::random::Generator(1).normal<float>({n});
  const Array<float> sorted = sort(a);
  bool is_right = all(sorted(range(-1)) <= sorted(range(1, none))).item();
  for (Index sample = 0; sample <= 16; ++sample) {
    const Index i = (n - 1) * sample / 16;
    is_right &= sum(a < sorted(i)).item() <= i && i < sum(a <= sorted(i)).item();
  }
  if (!is_right) throw Error("the result is not the keys in order");
  return microseconds_for([&] { static_cast<void>(sort(a)); });
}

double sort_rows(Index rows) {
  constexpr Index length = 1024;
  const Array<float> a = random({rows, length});
  return timed([&] { return sort(a); },
               [](Index i) {
                 std::vector<double> row(length);
                 for (Index at = 0; at < length; ++at) row[at] = noise(i - i % length + at);
                 std::ranges::sort(row);
                 return row[i % length];
               });
}

double normal(Index n) {
  weft::random::Generator generator(0);
  const Array<float> draws = generator.normal<float>({n});
  const double margin = 6 / std::sqrt(n);
  if (!(std::abs(mean(draws).item()) < margin && std::abs(stddev(draws).item() - 1) < margin))
    throw Error("the normal draws have the wrong mean or deviation");
  return microseconds_for([&] { static_cast<void>(generator.normal<float>({n})); });
}

double small_add() {
  const Array<float> a = random({1024}), b = random({1024}, 1);
  return timed([&] { return eval(a + b); }, [](Index i) { return noise(i) + noise(i, 1); });
}

/// The result is meaningful only if the kernel cache is empty.
double first_call() {
  constexpr Index edge = first_call_edge;
  const Array<float> x = random({edge, edge});
  Array<float> result = earlier_formula(x);
  synchronize();
  const double seconds = seconds_for([&] { result = unseen_formula(x); }, 1);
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

/// A copy to or from pinned memory, which is the lower bound for the transfers.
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

std::vector<Workload> workloads(const Options& options) {
  const bool on_cpu = default_device().is_cpu();
  const Index m = (on_cpu ? 4096 : 16384) / options.shrink;
  const Index growth = options.growth, rows = growth * m, n = rows * m;
  const Index cube = (on_cpu ? 256 : 512) / options.shrink;
  std::vector<Workload> table = {
      {"triad", [=] { return triad(n); }},
      {"sincos", [=] { return sincos(n / 2); }},
      {"broadcast", [=] { return broadcast(rows, m); }},
      {"transpose_add", [=] { return transpose_add(rows, m); }},
      {"permute", [=] { return channels_last(m * m, growth); }},
      {"stencil", [=] { return stencil(cube, growth); }},
      {"boost", [=] { return boost(n); }},
      {"sum", [=] { return sum_all(n); }},
      {"sum_columns", [=] { return sum_columns(rows, m); }},
      {"sum_short_rows", [=] { return sum_short_rows(n); }},
      {"distance", [=] { return distance(rows, m); }},
      {"softmax", [=] { return softmax_rows(n); }},
      {"cumsum", [=] { return running_sum(n); }},
      {"sort", [=] { return sort_all(n / 4); }},
      {"normal", [=] { return normal(n); }},
  };
  if (growth > 1) return table;
  table.insert(table.begin(), {"first_call", first_call});
  table.push_back({"sort_rows", [=] { return sort_rows(std::max<Index>(n / 4096, 1)); }});
  table.push_back({"small_add", small_add});
  table.push_back({"small_step", small_step});
  add_transforms(n, options.shrink, table);
  add_algebra(m, options.shrink, table);
  if (!on_cpu) {
    add_transfers(m, table);
    add_kernels(m, table);
  }
  add_programs(options, table);
  add_suite(options, table);
  return table;
}

}  // namespace bench
