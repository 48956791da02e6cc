// A sparse quantum state of 40 qubits, as (key, coefficient) terms in growing vectors.
//
// Each step rotates one qubit, which branches every term in two. The terms are then sorted, equal
// keys are merged, and small terms are dropped. The same code runs on pinned and on device memory.
#include <cmath>
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

namespace {

constexpr int qubits = 40;
constexpr std::int64_t max_terms = 5000;

struct State {
  Array<std::uint64_t> keys;  ///< a bit for each qubit
  Array<double> coefficients;
};

/// Rotates the qubit, and then flips the next one wherever this one is set.
void branch(State& state, int qubit, double angle) {
  const std::uint64_t bit = std::uint64_t{1} << qubit;
  const std::int64_t count = state.keys.size();
  const Range old = range(count), added = range(count, none);
  state.keys.resize({2 * count});
  state.coefficients.resize({2 * count});
  state.keys(added) = state.keys(old) ^ bit;
  state.coefficients(added) =
      where(state.keys(old) & bit, -std::sin(angle), std::sin(angle)) * state.coefficients(old);
  state.coefficients(old) *= std::cos(angle);
  state.keys ^= (state.keys & bit) >> qubit << (qubit + 1) % qubits;
}

void merge(State& state) {
  auto [keys, coefficients] = sort_by_key(state.keys, state.coefficients);
  const Array<bool> is_new = append(ones<bool>({1}, keys.place()), diff(keys) != 0);
  state.keys = extract(is_new, keys);
  state.coefficients = segment_sum(coefficients, cumsum(is_new) - 1, state.keys.size());
}

/// Keeps the largest terms, in the order of their keys.
void truncate(State& state) {
  if (state.keys.size() <= max_terms) return;
  const auto kept = sort(top_k(abs(state.coefficients), max_terms).indices);
  state.keys = take(state.keys, kept);
  state.coefficients = take(state.coefficients, kept);
}

State evolve(Place place) {
  State state{zeros<std::uint64_t>({1}, place), ones<double>({1}, place)};
  for (int step = 0; step < 60; ++step) {
    branch(state, step * step % qubits, 0.1 + 0.002 * step);
    merge(state);
    truncate(state);
  }
  return state;
}

}  // namespace

int main() try {
  const State pinned = evolve({default_device(), Memory::pinned});
  const State resident = evolve(default_device());
  const bool agree = array_equal(pinned.keys, resident.keys).item() &&
                     array_equal(pinned.coefficients, resident.coefficients).item();
  std::cout << "terms: " << pinned.keys.size()
            << "\nnorm kept: " << norm(pinned.coefficients).item()
            << "\nstill pinned: " << std::boolalpha << (pinned.keys.memory() == Memory::pinned)
            << "\nthe same in device memory: " << agree << '\n';
  return agree ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "sparse_state: " << error.what() << '\n';
  return 1;
}
