// Runs a random kernel by plain loops over dual numbers: each step for all items, and then the
// next.
#pragma once

#include <array>
#include <numeric>

#include "kernel/dual.hpp"
#include "kernel/random_kernels.hpp"

namespace test::random_kernel {

/// The kernel's floating arguments, end to end in one vector.
inline constexpr int parameter_at = 0, table_at = 1, pairs_at = table_at + items,
                     own_at = pairs_at + 2 * items, rows_at = own_at + items,
                     bins_at = rows_at + items * columns, numbers = bins_at + bins;

class HostRun {
 public:
  HostRun(std::vector<Dual> arguments, std::vector<int> lengths, std::vector<double> draws)
      : memory_(std::move(arguments)), lengths_(std::move(lengths)), draws_(std::move(draws)) {}

  /// The sum of the sines of all that the kernel may write.
  Dual loss(const std::vector<Step>& kernel) {
    std::vector<int> all(items);
    std::iota(all.begin(), all.end(), 0);
    for (const int i : all) {
      states_[i].values = {memory_[table_at + i], memory_[parameter_at], 0.5};
      tile_[i] = memory_[pairs_at + 2 * i];
    }
    run(kernel, all, 0, 0);
    for (const int i : all) {
      const auto& [a, b, c] = states_[i].values;
      memory_[own_at + i] = memory_[own_at + i] + a * b + c;
    }
    Dual total;
    for (int at = own_at; at < numbers; ++at) total = total + sin(memory_[at]);
    return total;
  }

  /// The outcome of each comparison so far.
  std::vector<bool> path;

 private:
  struct State {
    std::array<Dual, variables> values;
    std::array<Dual, private_sizes[0]> small;
    std::array<Dual, private_sizes[1]> large;
    bool has_left = false, has_skipped = false;
  };

  bool holds(bool condition) { return path.emplace_back(condition); }
  static int at(const Index& index, int i, int counter, int extent) {
    return (index.a * i + index.b * counter + index.c) % extent;
  }

  Dual value(const Expression& it, int i, int counter) {
    using Kind = Expression::Kind;
    const auto place = [&](int extent) { return at(it.index, i, counter, extent); };
    const Dual a = it.operands.empty() ? 0 : value(it.operands.front(), i, counter);
    const Dual b = it.operands.size() < 2 ? 0 : value(it.operands.back(), i, counter);
    switch (it.kind) {
      case Kind::variable: return states_[i].values[it.number % variables];
      case Kind::constant: return 0.031 * it.number - 0.7;
      case Kind::parameter: return memory_[parameter_at];
      case Kind::draw: return draws_[i];
      case Kind::gather: return memory_[table_at + place(items)];
      case Kind::field: return memory_[pairs_at + 2 * place(items) + it.number % 2];
      case Kind::own: return memory_[own_at + i];
      case Kind::row: return memory_[rows_at + i * columns + place(columns)];
      case Kind::small: return states_[i].small[place(private_sizes[0])];
      case Kind::large: return states_[i].large[place(private_sizes[1])];
      case Kind::tile: return tile_[i - i % group_items + place(group_items)];
      case Kind::sine: return sin(a);
      case Kind::root: return holds(a.value > 0.1) ? sqrt(a) : a;
      case Kind::complex: return exp(sin(a)) * (cos(b) * a - sin(b) * b);
      case Kind::sum: return a - b;
      case Kind::product: return a * b;
      case Kind::quotient: return a / (2 + b * b);
      case Kind::larger: return holds(a.value > b.value + 0.01) ? a : b + 0.01;
      case Kind::choice: break;
    }
    return holds(a.value > 0.2) ? b : a;
  }

  void run(const std::vector<Step>& steps, std::vector<int> active, int counter, int depth) {
    for (const Step& step : steps) {
      std::erase_if(active, [&](int i) { return states_[i].has_left || states_[i].has_skipped; });
      std::array<Dual, items> values;
      for (const int i : active) values[i] = 0.6 * sin(value(step.value, i, counter));
      for (const int i : active) run_one(step, values, i, counter, depth);
      for (int k = 0;
           step.kind == Step::Kind::shared_loop && k < length_of(lengths_[0], step.number, depth);
           ++k)
        run(step.body, active, k, depth + 1);
    }
  }

  void run_one(const Step& it, const std::array<Dual, items>& values, int i, int counter,
               int depth) {
    using Kind = Step::Kind;
    State& own = states_[i];
    const auto place = [&](int extent) { return at(it.index, i, counter, extent); };
    const auto total_before = [&](int end) {
      return std::accumulate(values.begin() + i - i % group_items, values.begin() + end, Dual());
    };
    const Dual& v = values[i];
    Dual& variable = own.values[it.number % variables];
    const int lane = i % group_items;
    switch (it.kind) {
      case Kind::assign: variable = v; break;
      case Kind::accumulate: variable = variable + 0.1 * v; break;
      case Kind::own: memory_[own_at + i] = v; break;
      case Kind::row: memory_[rows_at + i * columns + place(columns)] = v; break;
      case Kind::small: own.small[place(private_sizes[0])] = v; break;
      case Kind::large: own.large[place(private_sizes[1])] = v; break;
      case Kind::deposit:
        memory_[bins_at + place(bins)] = memory_[bins_at + place(bins)] + 0.1 * v;
        break;
      case Kind::leave: own.has_left = holds(v.value > 0.45); break;
      case Kind::skip: own.has_skipped = holds(v.value > 0.2); break;
      case Kind::branch:
        run(holds(v.value > 0.05) ? it.body : it.otherwise, {i}, counter, depth);
        break;
      case Kind::loop:
      case Kind::loop_while:
        for (int k = 0; k < length_of(lengths_[i], it.number, depth) && !own.has_left; ++k) {
          run(it.body, {i}, k, depth + 1);
          own.has_skipped = false;
        }
        own.has_left = false;
        break;
      case Kind::fill_tile:
        if (it.number % 2 == 0 || holds(v.value > 0.05)) tile_[i] = v;
        break;
      case Kind::reduce: variable = total_before(i - lane + group_items); break;
      case Kind::scan: variable = total_before(i + 1); break;
      case Kind::shuffle: {
        const int sources[] = {lane + 2, lane ^ 1, 3, place(group_items + 1)};
        const int source = sources[it.number % 4];
        variable = values[source < group_items ? i - lane + source : i];
        break;
      }
      case Kind::shared_loop: break;
    }
  }

  std::vector<Dual> memory_;
  std::vector<int> lengths_;
  std::vector<double> draws_;
  std::array<State, items> states_;
  std::array<Dual, items> tile_;
};

}  // namespace test::random_kernel
